"""The course of a live test.

1. Take a reading at the safe settings.
2. Make the runs of the plan. `driver` goes to each in steps, and stops short of a limit.
3. Fit the models, choose the batch that helps the maps most, and make its runs. Repeat this until the
   budget is spent, or the maps' expected loss is below the target.
4. Ask for the safe settings. This is done whatever ends the test.

Reference runs are spread over the budget.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.calibrate.live.driver import Driver
from kennfeld.calibrate.live.interrupts import signals_as_interrupts, signals_deferred
from kennfeld.calibrate.live.journal import Batch, End, Fault, Journal, Point, Reading
from kennfeld.calibrate.live.result import LiveTest, factor_channels, open_journal, run_table
from kennfeld.calibrate.live.settings import LiveBench, require_single_points
from kennfeld.calibrate.next_runs.suggestion import Suggestion, next_batch
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.design.design import Design
from kennfeld.design.plan import REFERENCE, ROLE, Plan, has_role
from kennfeld.engines.external.simulator import RunError
from kennfeld.models.model import Model

logger = logging.getLogger(__name__)

DEFAULT_CHOSEN_RUNS = 60
DEFAULT_REFERENCE_RUNS = 3

_TASK = "Running the live test"
_CONFIRMED = "The bench has confirmed the safe settings."
_MAX_FAULTS_PER_RUN = 2  # a run on the way to which the bench failed this often is left out
_MAX_RUNS_IN_PLACE = 4
_MAX_UNMEASURED_SHARE = 0.01  # of the operating points' weight, for the test to end early
_SEEDS_PER_TEST = 1_000_000


def run_live_test(
    bench: LiveBench,
    design: Design,
    journal: PathLike,
    *,
    fit: Callable[[Dataset], Model] | None = None,
    settings: Calibrate | None = None,
    plan: Plan | None = None,
    boundary: Any = None,
    check_run: Callable[[Dataset], object] | None = None,
    folder: PathLike = ".",
    seed: int = 0,
    progress: Progress = silent,
) -> LiveTest:
    """Drive the bench through the design's plan, and then through the runs that help the maps most.

    Args:
        bench: The bench, its safe settings, its limits and the budget.
        design: The factors, their constraints, and the first runs.
        journal: The file that takes every reading at once. If it holds an unfinished test, that test goes
            on. If it holds a finished one, the bench is not touched.
        fit: From the runs so far to a model. Without `fit` and `settings`, only the plan is run.
        settings: The calibration that the later runs are to improve.
        plan: The design's plan, if it has been worked out already.
        boundary: The measured boundary of the design, if it has one.
        check_run: Called with the first completed run. It may raise InputError, which ends the test.
        folder: Where relative paths start, and where a command runs.
        seed: Of the plan, of the choice of runs, and of a virtual engine's noise.
        progress: Told of each run.

    Returns:
        The runs, all readings, and how the limits were kept.

    Raises:
        InputError: A setting is wrong, or the bench failed. The message says whether the bench has
            confirmed the safe settings.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> def engine(settings):
        ...     return {"knock": settings["spark"] / 25, "origin": "simulated"}
        >>> bench = LiveBench(function=engine, start={"spark": 10}, protect=["knock <= 1.2"])
        >>> with TemporaryDirectory() as folder:
        ...     test = run_live_test(bench, Design(runs=6, factors={"spark": [0, 40]}), f"{folder}/j.jsonl")
        >>> len(test.runs), bool(test.readings["spark"].max() <= 30)
        (9, True)
    """
    if (fit is None) != (settings is None):
        raise InputError("runs are chosen with both fit and settings", remedy="give both, or neither")
    require_single_points(design)
    folder = Path(folder).resolve()
    chooser = None
    if fit is not None and settings is not None:
        chooser = _Chooser(fit=fit, settings=settings, design=design, boundary=boundary, seed=seed)
    procedure = _Procedure(
        bench,
        design,
        journal=open_journal(Path(journal), bench, design, folder),
        plan=plan or design.plan(seed, boundary=boundary),
        chooser=chooser,
        boundary=boundary,
    )
    if procedure.budget_is_spent and not procedure.journal.is_complete:
        procedure.journal.add(End(runs=procedure.budget))
    if not procedure.is_finished:
        procedure.drive(folder, seed, check_run, progress)
    return LiveTest.of(procedure.journal, bench, design)


@dataclass(frozen=True, eq=False)
class _Chooser:
    """What the runs after the plan are chosen for."""

    fit: Callable[[Dataset], Model]
    settings: Calibrate
    design: Design
    boundary: Any
    seed: int

    def batch(self, runs: Dataset, count: int, is_safe: Callable[[Floats], Flags]) -> Suggestion:
        """The best `count` runs among the settings of the factors that `is_safe` accepts."""
        model = self.fit(runs)
        names = list(self.design.factors)

        def allowed(x: Floats) -> Flags:
            return is_safe(model.as_data(x).matrix(names))

        return next_batch(
            model,
            self.settings,
            count,
            design=self.design,
            runs=runs,
            boundary=self.boundary,
            allowed=allowed,
            seed=self.seed + len(runs),
        )


class _Procedure:
    """Decides what to do next from the journal alone, so a resumed test goes on as if it had not stopped."""

    def __init__(
        self,
        bench: LiveBench,
        design: Design,
        *,
        journal: Journal,
        plan: Plan,
        chooser: _Chooser | None,
        boundary: Any,
    ) -> None:
        self.journal = journal
        self._bench = bench
        self._chooser = chooser
        self._factors = factor_channels(design)
        self._region = design.allowed_region(boundary)
        self._start = bench.start_point(self._region)
        self._step_limits = bench.step_limits(self._region)

        is_reference = has_role(plan.runs, REFERENCE)
        self._planned = _batch_of(plan.runs.select(~is_reference), list(design.factors), None)
        self._reference = self._start
        self._reference_count = DEFAULT_REFERENCE_RUNS
        if design.reference:
            self._reference_count = design.reference.repeats
            if design.reference.at:
                self._reference = plan.runs.matrix(list(design.factors))[is_reference][0]
        self.budget = self._checked_budget()
        self._target_number: int | None = None  # of the run that was begun last

    @property
    def budget_is_spent(self) -> bool:
        return len(self._runs) >= self.budget

    @property
    def is_finished(self) -> bool:
        """A finished test is taken up again only if the user asks for more than it was to do."""
        if not self.journal.is_complete:
            return False
        if self.budget_is_spent:
            return True
        end = self.journal.of_kind(End)[-1]
        if end.reached_target is None:
            return self.budget <= end.runs
        return (self._bench.target_loss_percent or 0) >= end.reached_target

    def drive(
        self, folder: Path, seed: int, check_run: Callable[[Dataset], object] | None, progress: Progress
    ) -> None:
        """Run the rest of the test."""
        noise_seed = seed * _SEEDS_PER_TEST + len(self.journal.events)
        try:
            adapter = self._bench.connect(self._factors, folder, noise_seed)
        except RunError as error:
            raise InputError(str(error)) from None
        driver = Driver(
            adapter,
            self.journal,
            factors=self._factors,
            region=self._region,
            start=self._start,
            step_limits=self._step_limits,
        )
        with signals_as_interrupts(), self._ending_safely(driver), one_blas_thread():
            driver.begin(self._bench.protect)
            end = None
            while end is None:
                progress(_TASK, len(self._runs), self.budget)
                end = self._advance(driver)
                if check_run and self._completed_runs:
                    check_run(run_table(self._completed_runs[-1:], self._factors))
                    check_run = None
            self._target_number = None
            driver.return_to_start()
            self.journal.add(end)
        progress(_TASK, self.budget, self.budget)

    def _advance(self, driver: Driver) -> End | None:
        """Make one run, or add one batch. Returns the end if the test is over."""
        if self.budget_is_spent:
            return End(runs=self.budget)
        if self._is_reference_due:
            self._run_reference(driver)
            return None
        pending = self._pending()
        if not pending:
            return self._add_batch(driver)
        self._target_number, target, role = pending[0]
        logger.info("Run %d of %d", len(self._runs) + 1, self.budget)
        driver.run(self._region.nearest(np.array([target]))[0], role)
        self._require_movement()
        return None

    def _add_batch(self, driver: Driver) -> End | None:
        """Add the plan's runs, or else chosen ones. Returns the end if no more are needed."""
        planned = self._unqueued_plan()
        if planned.targets:
            self.journal.add(planned)
            return None
        if self._chooser is None:  # some of the plan's runs were left out
            self._run_reference(driver)
            return End(runs=self.budget)

        references_left = max(self._reference_count - self._references_done, 0)
        count = max(min(self._bench.batch, self.budget - len(self._runs) - references_left), 1)
        runs = run_table(self.journal.of_kind(Reading), self._factors)
        suggestion = self._chooser.batch(runs, count, driver.safe_region.likely_safe())
        loss = suggestion.expected_loss_percent
        target = self._bench.target_loss_percent
        if target is not None and loss <= target and suggestion.unmeasured_share <= _MAX_UNMEASURED_SHARE:
            self._run_reference(driver)
            return End(runs=self.budget, reached_target=target, expected_loss_percent=loss)
        names = [factor.name for factor in self._factors]
        batch = _batch_of(suggestion.runs, names, loss if np.isfinite(loss) else None)
        self.journal.add(self._beginning_near(batch, driver.position))
        return None

    def _unqueued_plan(self) -> Batch:
        """At first, the whole plan. That of an edited design only fills up to its count of runs."""
        queued = [target for batch in self.journal.of_kind(Batch) for target in batch.targets]
        new = [at for at, target in enumerate(self._planned.targets) if target not in queued]
        count = np.clip(len(self._planned.targets) - len(queued), 0, len(new))
        # Evenly spread, since the plan may be sorted by a slow factor.
        chosen = [new[at] for at in np.linspace(0, len(new) - 1, count).round().astype(int)]
        return Batch(
            targets=tuple(self._planned.targets[at] for at in chosen),
            roles=tuple(self._planned.roles[at] for at in chosen),
        )

    def _beginning_near(self, batch: Batch, position: Floats) -> Batch:
        """The batch is a path that spares the slow factors. It is entered at its nearer end."""
        ends = np.array([batch.targets[0], batch.targets[-1]])
        to_first, to_last = np.sum(abs(ends - position) / self._step_limits * self._is_slow, axis=1)
        if to_first <= to_last:
            return batch
        return Batch(batch.targets[::-1], batch.roles[::-1], batch.expected_loss_percent)

    @property
    def _is_slow(self) -> Flags:
        slow = self._chooser.design.slow if self._chooser else ()
        return np.array([factor.name in slow for factor in self._factors])

    def _run_reference(self, driver: Driver) -> None:
        self._target_number = None
        driver.run(self._reference, REFERENCE)

    @property
    def _runs(self) -> list[Reading]:
        return [reading for reading in self.journal.of_kind(Reading) if reading.purpose == "run"]

    @property
    def _completed_runs(self) -> list[Reading]:
        return [run for run in self._runs if not run.aborted]

    @property
    def _references_done(self) -> int:
        return sum(run.role == REFERENCE for run in self._runs)

    @property
    def _is_reference_due(self) -> bool:
        """The first run is one, the last too, and the others lie evenly between."""
        places = np.linspace(0, self.budget - 1, self._reference_count).round()
        return len(self._runs) in places

    def _pending(self) -> list[tuple[int, Point, str]]:
        """The number, the target and the role of each run of the batches that is still to be made."""
        faults = [fault.target_number for fault in self.journal.of_kind(Fault)]
        batches = self.journal.of_kind(Batch)
        queued = [pair for batch in batches for pair in zip(batch.targets, batch.roles, strict=True)]
        remaining = [
            (number, target, role)
            for number, (target, role) in enumerate(queued)
            if faults.count(number) < _MAX_FAULTS_PER_RUN
        ]
        return remaining[len(self._runs) - self._references_done :]

    def _checked_budget(self) -> int:
        planned = len(self._planned.targets) + self._reference_count
        if self._chooser is not None:
            return self._bench.runs or planned + DEFAULT_CHOSEN_RUNS
        if self._bench.target_loss_percent:
            raise InputError("target_loss_percent needs maps to calibrate", remedy="add them, or remove it")
        if self._bench.runs and self._bench.runs > planned:
            raise InputError(
                f"runs = {self._bench.runs} is more than the {planned} of the plan and its reference runs",
                remedy="plan more runs, or add a calibration for which further runs can be chosen",
            )
        return self._bench.runs or planned

    def _require_movement(self) -> None:
        """An engine that cannot leave its place would spend the budget on repeats."""
        latest = [run for run in self._runs if run.role != REFERENCE][-_MAX_RUNS_IN_PLACE:]
        is_stuck = len({run.settings for run in latest}) == 1 and all(run.stopped_by for run in latest)
        if len(latest) == _MAX_RUNS_IN_PLACE and is_stuck:
            raise InputError(
                f"no safe step leads toward {_MAX_RUNS_IN_PLACE} runs, because of {latest[-1].stopped_by}",
                remedy="give a start with more margin to the limits, or a smaller max_step",
            )

    @contextmanager
    def _ending_safely(self, driver: Driver) -> Iterator[None]:
        """Ask for the safe settings however the block ends, and say how that went.

        No signal cuts that request short: people press Ctrl-C twice.
        """
        try:
            yield
        except (RunError, InputError) as error:
            state = _stop_early(driver)
            cause = str(error)
            if isinstance(error, RunError):
                self._record_fault(cause, driver.position)
                cause = f"the bench failed at {self._in_words(driver.position)}: {cause}"
            raise InputError(
                f"{cause.rstrip('.')}.\n{state}\n"
                f"All readings are in {self.journal.path}. Run the test again to resume it."
            ) from None
        except BaseException as error:
            state = _stop_early(driver)
            logger.warning(state)
            error.add_note(state)
            raise
        with signals_deferred() as signals:
            state = _request_safe_settings(driver)
        if state != _CONFIRMED:
            raise InputError(f"the test is complete, and all readings are in {self.journal.path}.\n{state}")
        if signals:
            raise KeyboardInterrupt(state)

    def _record_fault(self, cause: str, position: Floats) -> None:
        """A fault counts against a run only if that run is still to be made."""
        pending_numbers = [number for number, _, _ in self._pending()]
        target_number = self._target_number if self._target_number in pending_numbers else None
        with suppress(InputError):  # a full disk must not hide the state of the engine
            self.journal.add(
                Fault(cause=cause, settings=tuple(position.tolist()), target_number=target_number)
            )

    def _in_words(self, point: Floats) -> str:
        pairs = zip(self._factors, point, strict=True)
        return ", ".join(f"{factor.name} = {value:g}" for factor, value in pairs)


def _stop_early(driver: Driver) -> str:
    """As `_request_safe_settings`, after telling the user why the program does not end at once."""
    with signals_deferred():
        try:
            logger.warning("The live test is stopping. Waiting for the bench to reach the safe settings.")
        finally:  # the terminal may be gone
            state = _request_safe_settings(driver)
    return state


def _request_safe_settings(driver: Driver) -> str:
    """Returns `_CONFIRMED`, or a warning."""
    try:
        driver.request_safe_settings()
    except (Exception, KeyboardInterrupt) as error:
        cause = str(error) or type(error).__name__
        return f"CHECK THE ENGINE: the bench has not confirmed that it is safe ({cause})."
    return _CONFIRMED


def _batch_of(run_sheet: Dataset, names: list[str], expected_loss_percent: float | None) -> Batch:
    return Batch(
        targets=tuple(map(tuple, run_sheet.matrix(names).tolist())),
        roles=tuple(str(role) for role in run_sheet[ROLE]),
        expected_loss_percent=expected_loss_percent,
    )
