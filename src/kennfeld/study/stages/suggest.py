"""The `[suggest]` section: the next runs to measure, and the loop that runs them on a simulator."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from kennfeld.calibrate.next_runs.suggestion import MAX_COUNT, suggest
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.channels import ChannelSettings, define_channels, derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.core.progress import Progress
from kennfeld.core.settings import Settings
from kennfeld.design.plan import DESIGN, ROLE, VALIDATION, has_role
from kennfeld.engines import Engine, Simulation
from kennfeld.formats.writing import write_table
from kennfeld.models.base.training import Training
from kennfeld.models.model import Model
from kennfeld.report.sections.suggest import suggestion_section
from kennfeld.study.folder import SUGGESTED
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.design import DesignSection, load_points
from kennfeld.study.stages.model import ModelSection
from kennfeld.study.stages.simulate import SimulateSection, simulate_runs

logger = logging.getLogger(__name__)

DEFAULT_ROUNDS = 3

_TASK = "Suggesting and simulating"


class SuggestSection(Settings):
    """Further runs for the study's `[calibrate]`.

    Attributes:
        count: The runs of one batch; at most 500.
        rounds: How many batches `[simulate]` runs by itself, refitting after each. Default: 3.
        protect: Limits on the model's channels, such as `"knock <= 1.2"`. The model must be 99% sure that a
            run keeps each.
    """

    count: int = Field(default=20, ge=1, le=MAX_COUNT)
    rounds: int | None = Field(default=None, ge=0, le=100)
    protect: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class SuggestedRuns:
    """The batch to measure next."""

    runs: Dataset


@dataclass(frozen=True)
class SimulatedRounds:
    """How many suggested runs the simulator has added to the study's data."""

    runs: int


@dataclass(frozen=True, eq=False)
class _Planner:
    """What every batch of a study is chosen for and within."""

    calibrate: Calibrate
    section: SuggestSection
    design: DesignSection | None
    boundary: Dataset | None

    @classmethod
    def of(
        cls, job: Job, calibrate: Calibrate, section: SuggestSection, design: DesignSection | None
    ) -> "_Planner":
        boundary, _ = load_points(job, design.boundary if design else None)
        return cls(
            calibrate=calibrate.with_paths(job.input), section=section, design=design, boundary=boundary
        )

    def batch(self, model: Model, data: Dataset | None, seed: int) -> Dataset:
        return suggest(
            model,
            self.calibrate,
            self.section.count,
            design=self.design,
            runs=data,
            boundary=self.boundary,
            protect=self.section.protect,
            seed=seed,
        )


def check_rounds(job: Job, section: SuggestSection, simulation: Simulation | None) -> None:
    """Refuse rounds that nothing could run."""
    if section.rounds and simulation is None:
        with job.within("suggest"):
            raise InputError("rounds need a simulator to run them", remedy="add [simulate], or remove rounds")


def simulate_rounds(
    job: Job,
    section: SuggestSection,
    simulate: SimulateSection,
    simulation: Simulation,
    measurements: Measurements,
    model: ModelSection,
    calibrate: Calibrate,
    design: DesignSection | None,
    engine: Engine | None,
) -> StageOutput:
    """Fit, suggest and simulate in turn, and add the runs to the study's data."""
    rounds = DEFAULT_ROUNDS if section.rounds is None else section.rounds
    with job.within("suggest"):
        # A further round must not change the cache keys of the earlier ones.
        planner = _Planner.of(job, calibrate, section.model_copy(update={"rounds": None}), design)
        model = model.model_copy(update={"recipe": model.recipe_for(job)})
        tables = dict(job.base or {})
        for done in range(rounds):
            logger.info("Round %d of %d, from %d runs", done + 1, rounds, len(simulation.data))
            job.progress(_TASK, done, rounds)
            columns = job.cache.call(
                f"batch{done}",
                _fit_and_suggest,
                planner,
                model,
                job.channels,
                tables,
                simulation.data,
                job.seed + done,
            )
            rows = simulation.data.rows[-1] + 1 + np.arange(section.count)
            batch = Dataset(columns | {ROLE: DESIGN}, rows=rows, source="suggested runs")
            simulated = simulate_runs(job, simulate, engine, batch, job.seed + 1 + done)
            simulation = _joined(simulation, simulated)
            job.progress(_TASK, done + 1, rounds)
    added = SimulatedRounds(runs=rounds * section.count)
    return StageOutput(results=[simulation, replace(measurements, data=simulation.data), added])


def suggest_runs(
    job: Job,
    section: SuggestSection,
    calibrate: Calibrate,
    model: Model,
    measurements: Measurements | None,
    design: DesignSection | None,
    rounds: SimulatedRounds | None,
) -> StageOutput:
    """Write the batch to measure next."""
    measured = measurements.data if measurements else None
    with job.within("suggest"):
        runs = _Planner.of(job, calibrate, section, design).batch(model, measured, job.seed)
    write_table(job.output(SUGGESTED), runs)

    if measured is None:
        data = _rows_of(model)
    else:
        data = derive(measured, model.inputs + model.outputs, model.derivations)
    aborted = np.asarray(np.isnan(data.matrix(model.outputs)).all(axis=1))
    added = rounds.runs if rounds else 0
    summary = {"runs": len(runs), "aborted": int(aborted.sum()), "added_by_the_loop": added}
    report = suggestion_section(runs, data, aborted, added, design is not None, section.protect)
    return StageOutput(results=[SuggestedRuns(runs)], entries=[ReportEntry("suggestion", summary, report)])


def fit_to_runs(
    section: ModelSection,
    runs: Dataset,
    channels: Mapping[str, ChannelSettings],
    tables: Mapping[str, Map],
    design: DesignSection | None,
) -> Model:
    """The model between two batches: without validation, and without the runs that are kept for it."""
    data, derivations = define_channels(runs, channels, base=tables)
    fitted_rows = data.select(~has_role(data, VALIDATION))
    training = Training.collect(fitted_rows, section.inputs, section.outputs, design=design)
    return replace(section.recipe.train(training), derivations=derivations)


def _rows_of(model: Model) -> Dataset:
    """The rows that the model was fitted on."""
    inputs = dict(zip(model.input_channels, model.boundary.points.T, strict=True))
    outputs = {response.channel: response.measured for response in model.responses}
    return Dataset(inputs | outputs, rows=model.rows)


def _fit_and_suggest(
    planner: _Planner,
    section: ModelSection,
    channels: Mapping[str, ChannelSettings],
    tables: Mapping[str, Map],
    simulated: Dataset,
    seed: int,
    *,
    progress: Progress,
) -> dict[str, Any]:
    """The columns of the next batch, by their headers. Only whole rounds count as progress."""
    model = fit_to_runs(section, simulated, channels, tables, planner.design)
    runs = planner.batch(model, simulated, seed)
    return {channel.header: column for channel, column in runs.items() if channel.name != ROLE}


def _joined(first: Simulation, second: Simulation) -> Simulation:
    """A column that only the first plan had is left empty for the later runs."""
    old = first.data
    new = second.data
    columns = {}
    for channel, column in old.items():
        continuation = new[channel.name] if channel.name in new else np.full(len(new), np.nan)
        columns[channel] = np.r_[column, continuation]
    later_failures = [replace(failure, index=len(old) + failure.index) for failure in second.failures]
    return Simulation(
        data=Dataset(columns, rows=np.r_[old.rows, new.rows], source=old.source),
        responses=first.responses,
        failures=(*first.failures, *later_failures),
        reused=first.reused + second.reused,
    )
