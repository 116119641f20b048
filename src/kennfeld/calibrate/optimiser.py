"""The map optimiser: a global start, a smooth optimum, then rounding and auditing until the maps pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.audit import Audit, audit, excesses
from kennfeld.calibrate.problem import Problem
from kennfeld.calibrate.repair import repair
from kennfeld.calibrate.settings import Calibrate
from kennfeld.calibrate.start import search
from kennfeld.calibrate.working_set import Outcome, WorkingSet
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import InfeasibleError, InputError, suggestion
from kennfeld.core.maps import Map
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.models.model import Model

_NEAR = 0.15  # of a limit's scale: a cell this close to the limit is shown to the solver
_NEGLIGIBLE = 0.01  # of a limit's scale or a control's range: left for the audit to settle
_MOST_ROUNDS = 30
_LEAST_FORCE = 1e-3
_DISTINCT_STARTS = 0.35  # of a control's range


@dataclass(frozen=True, eq=False)
class Calibration:
    """Optimised maps and their audit. `calibration["KF_IVO"]` is one map. Arrays are indexed `[iy, ix]`.

    Attributes:
        tables: The map values, whether or not they passed. Flash only `maps`.
        objective: The mean objective of the final maps over the cells in the measured region.
        unsmoothed_objective: The same if each cell took its own optimum under the limits.
        smooth_objective: The same with `max_step` and the curvature penalty, before the audit and rounding.
        cell_objective: The objective in each cell.
        extrapolated: Cells outside the measured region; they follow their neighbours.
        holes: Cells inside it where a model is less certain than at any measured point left out.
        binding: What holds each cell back: a limit, "boundary", "max_step", "range" or "".
        converged: Whether the last solve reached an optimum. The audit holds either way.
    """

    tables: tuple[Map, ...]
    audit: Audit
    objective: float
    unsmoothed_objective: float
    smooth_objective: float
    cell_objective: Floats
    extrapolated: Flags
    holes: Flags
    binding: NDArray[np.str_]
    converged: bool

    @property
    def maps(self) -> tuple[Map, ...]:
        """The maps to flash. Raises InfeasibleError if they did not pass the audit."""
        if not self.audit.passed:
            raise InfeasibleError(self.failure)
        return self.tables

    @property
    def failure(self) -> str:
        """Which limits cannot be met, where and by how much; empty if the audit passed."""
        if self.audit.passed:
            return ""
        remedy = (
            "The maps must stay within the measured settings, so first check whether those reach far enough "
            "there. Else narrow the axes, allow larger steps, or relax the limit or the confidence."
        )
        return "\n".join(["The limits cannot be met.", *(f"{v}." for v in self.audit.violations), remedy])

    @property
    def marks(self) -> NDArray[np.str_]:
        """For each cell "extrapolated", "hole" or ""."""
        return np.select([self.extrapolated, self.holes], ["extrapolated", "hole"], "")

    def __getitem__(self, name: str) -> Map:
        known = {table.quantity.name: table for table in self.maps} | {
            table.label: table for table in self.maps
        }
        if name not in known:
            raise InputError(f'there is no map "{name}"; {suggestion(name, known)}')
        return known[name]


def optimise_maps(model: Model, settings: Calibrate, *, progress: Progress = silent) -> Calibration:
    """The best maps that pass the audit or, if there are none, those that come closest.

    Example:
        >>> settings = Calibrate(minimize="fuel", limits=["knock <= 1"], axes={"speed": [1000, 3000, 5000]},
        ...                      maps={"spark": MapSettings(resolution=0.75)})  # fmt: skip
        >>> optimise_maps(model, settings)["spark"].values  # doctest: +SKIP
    """
    with one_blas_thread():
        return _optimise(Problem.of(model, settings), progress)


def _optimise(problem: Problem, progress: Progress) -> Calibration:
    task = "Optimising the maps"
    progress(task, 0, 5)
    start = search(problem)
    work = WorkingSet(problem, start.scale)
    work.fence(problem.region.supported, start.best)
    progress(task, 1, 5)
    pointwise = _settle(work, start.best, coupled=False)
    progress(task, 2, 5)
    smooth = _settle(work, pointwise.values)
    if (abs(start.consensus - pointwise.values) > _DISTINCT_STARTS * problem.grid.span).any():
        smooth = min(smooth, _settle(work, start.consensus), key=_merit)
    progress(task, 3, 5)
    outcome, values, faulty = _finish(work, smooth)
    if faulty.any() and pointwise.shortfall < _NEGLIGIBLE:
        # Neighbours on opposite sides of a peak break a limit between them, and no small step mends that.
        for end in start.extremes:
            other = WorkingSet(problem, start.scale)
            other.fence(problem.region.supported, end)
            retry = _finish(other, settled := _settle(other, end))
            if not retry[2].any() and (faulty.any() or _merit(retry[0]) < _merit(outcome)):
                work, smooth, (outcome, values, faulty) = other, settled, retry
    progress(task, 4, 5)

    problem, shape = work.problem, problem.grid.shape
    supported, checked = problem.region.supported, audit(problem, values)
    objectives = [problem.cell_objective(v) for v in (values, pointwise.values, smooth.values)]
    final, unsmoothed, smoothed = (float(objective[supported].mean()) for objective in objectives)
    progress(task, 5, 5)
    return Calibration(
        tables=problem.grid.maps(values),
        audit=checked,
        objective=final,
        unsmoothed_objective=unsmoothed,
        smooth_objective=smoothed,
        cell_objective=objectives[0].reshape(shape),
        extrapolated=~supported.reshape(shape),
        holes=checked.holes.ravel()[problem.grid.cell_points].reshape(shape),
        binding=_binding(problem, outcome).reshape(shape),
        converged=outcome.solution.converged,
    )


def _merit(outcome: Outcome) -> float:
    return outcome.solution.objective


def _finish(work: WorkingSet, smooth: Outcome) -> tuple[Outcome, Floats, Flags]:
    """`_round_and_audit`, with cells on the region's very rim released if they stand in the way."""
    outcome, values, faulty = _round_and_audit(work, smooth)
    while (slivers := faulty & work.problem.region.slivers).any():
        work.problem = work.problem.releasing(slivers)
        outcome, values, faulty = _round_and_audit(work, work.solve(outcome.values))
    return outcome, values, faulty


def _settle(work: WorkingSet, values: Floats, *, coupled: bool = True) -> Outcome:
    """Solve until the solver has seen every limit and face that matters at the cells themselves."""
    problem, grid = work.problem, work.problem.grid
    cells = grid.cell_points if coupled else grid.cell_points[problem.region.supported]

    def learn(values: Floats) -> float:
        excess = np.full(work.watched.shape, -np.inf)
        excess[:, cells] = excesses(problem, values, cells)
        unseen = float(excess[~work.watched].max(initial=0))
        work.watch(excess > -_NEAR)
        return max(unseen, work.fence(problem.region.strays(values), values))

    learn(values)
    for _ in range(_MOST_ROUNDS):
        outcome = work.solve(values, coupled=coupled)
        if learn(values := outcome.values) < _NEGLIGIBLE:
            break
    return outcome


def _round_and_audit(work: WorkingSet, outcome: Outcome) -> tuple[Outcome, Floats, Flags]:
    """Feed the places where the rounded maps fail back into the solve, until there are none.

    Returns the last solve, the rounded values, and the cells near a violation that remains.
    """
    problem, grid = work.problem, work.problem.grid
    for round_number in range(_MOST_ROUNDS + 1):
        values = grid.rounded(outcome.values)
        excess, strays = excesses(problem, values), problem.region.strays(values)
        broken = excess > 0
        if not broken.any() and not strays.any():
            return outcome, values, strays
        # More points cannot rescue such a limit. The others are still settled, so that only it is blamed.
        hopeless = _hopeless(work, outcome)
        excess[hopeless] = -np.inf
        # A watched point that the unrounded maps meet needs more margin than its slope suggested.
        short = broken & work.watched & (round_number > 0) & (not outcome.shortfall)
        work.margins[short] += 1.5 * excess[short]
        news = [work.watch(_worst_places(excess, work)), work.fence(strays, values) > 0, short.any()]
        if round_number == _MOST_ROUNDS or (round_number and not any(news)):
            break
        work.allow_for_rounding(outcome.values)
        outcome = work.solve(outcome.values)

    if grid.resolution.any() and not hopeless.any():
        values = repair(problem, values)
    faults = (excesses(problem, values) > 0).sum(axis=0)
    faulty = (grid.weights.T @ faults > 0) | problem.region.strays(values)
    return outcome, values, faulty | (abs(grid.steps).T @ (abs(grid.steps) @ faulty.astype(float)) > 0)


def _hopeless(work: WorkingSet, outcome: Outcome) -> Flags:
    """The constraints that the solver missed by more than the allowances for rounding could explain."""
    ends = np.cumsum([len(term.points) for term in outcome.programme.terms[1:]], dtype=int)
    missed = np.split(outcome.programme.shortfalls(outcome.solution.x), ends)[:-1]
    explained = 2 * (work.margins.max(initial=0) + _NEGLIGIBLE)
    return np.array([part.max(initial=0) > explained for part in missed], dtype=bool)


def _worst_places(excess: Floats, work: WorkingSet) -> Flags:
    """The unwatched points that are broken or within rounding of it, and the worst of their surroundings."""
    from scipy.ndimage import maximum_filter1d

    shaped = np.where(work.watched, -np.inf, excess).reshape(len(excess), *work.problem.grid.fine_shape)
    peaks = [shaped == maximum_filter1d(shaped, 3, axis=axis) for axis in range(1, shaped.ndim)]
    near = excess > -work.margins.max(axis=1, keepdims=True, initial=0)
    return np.asarray(near & np.any(peaks, axis=0).reshape(excess.shape))


def _binding(problem: Problem, outcome: Outcome) -> NDArray[np.str_]:
    """The limit that pushes hardest on each cell or, where none does, whatever else holds it."""
    grid, values = problem.grid, outcome.values
    *limits, hull, steps = outcome.programme.forces(outcome.solution.x, outcome.solution.multipliers)
    at_bound = (np.minimum(values - grid.low, grid.high - values) < 1e-4 * grid.span).any(axis=1)
    strongest = np.max(limits, axis=0, initial=_LEAST_FORCE) if limits else 0
    conditions = [
        *(force == strongest for force in limits),
        hull > _LEAST_FORCE,
        steps > _LEAST_FORCE,
        at_bound,
    ]
    return np.select(
        conditions, [*(c.limit.text for c in problem.constraints), "boundary", "max_step", "range"], ""
    )
