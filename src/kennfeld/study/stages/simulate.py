"""The `[simulate]` section: set a simulator beside the bench, fit it, and run the plan on it."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.settings import join_dotted_keys
from kennfeld.design import Plan
from kennfeld.design.plan import ORIGIN, SIMULATED
from kennfeld.engines import Comparison, Engine, Simulate, Simulation, compare, fit
from kennfeld.engines.bench.dynamometer import TORQUE
from kennfeld.formats.source import Source
from kennfeld.formats.writing import write_table
from kennfeld.models.model import Model
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.report.sections.simulate import comparison_section, fit_section, simulation_section
from kennfeld.study.loading import open_engine
from kennfeld.study.source import load_table, with_notes
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements

SIMULATED_RUNS = "simulated.csv"


class BenchSection(Source):
    """Measured points to set the simulator beside.

    Attributes:
        inputs: The simulator's inputs that the file holds: their names, or a table from each name to the
            file's column.
        responses: The responses that are compared, in the same form as `inputs`.
        fit: For a virtual engine, the bounds of each constant to be fitted to these points.
        leave_one_out: Also score each point by a fit that did not see it.
    """

    inputs: tuple[str, ...] | dict[str, str] = Field(min_length=1)
    responses: tuple[str, ...] | dict[str, str] = Field(min_length=1)
    fit: Annotated[dict[str, tuple[float, float]], BeforeValidator(join_dotted_keys)] = Field(
        default_factory=dict
    )
    leave_one_out: bool = False

    @model_validator(mode="after")
    def _has_a_fit(self) -> Self:
        if self.leave_one_out and not self.fit:
            raise InputError("leave_one_out scores a fit", remedy="name the constants in fit, or remove it")
        return self


class SimulateSection(Simulate):
    """A simulator, and what to run on it.

    Attributes:
        plan: A run sheet, relative to the study. Default: the plan of `[design]`.
        bench: Measured points, to compare the simulator with or to fit it to.
    """

    plan: Source | None = None
    bench: BenchSection | None = None

    @model_validator(mode="after")
    def _fits_an_engine(self) -> Self:
        if self.bench and self.bench.fit and self.engine is None:
            raise InputError(
                "bench.fit changes the constants of a virtual engine", remedy="remove it, or name an engine"
            )
        return self


@dataclass(frozen=True, eq=False)
class TrueEngine:
    """The virtual engine behind a study's data, without its noise.

    Attributes:
        constant_inputs: Those that the plan did not vary, with their values.
        features: Outputs of the model that only whole sweeps give. They are left empty.
    """

    engine: Engine
    constant_inputs: Mapping[Channel, float]
    features: tuple[Channel, ...] = ()

    def __call__(self, points: Dataset) -> Dataset:
        responses = self.engine.run(dict(points.items()) | dict(self.constant_inputs))
        return responses.with_columns(dict.fromkeys(self.features, np.nan))


def load_engine(job: Job, section: SimulateSection) -> StageOutput | None:
    """Protect the simulator's files, and load it if it is a virtual engine."""
    with job.within("simulate"):
        engine = open_simulator(job, section)
    return StageOutput(results=[engine]) if engine else None


def compare_with_bench(job: Job, section: SimulateSection, engine: Engine | None) -> StageOutput | None:
    """Set the simulator beside the measurements. A fitted engine replaces the loaded one."""
    bench = section.bench
    if bench is None:
        return None
    with job.within("simulate.bench"):
        measured, notes = load_table(job, bench)
        comparison = compare(
            engine or _simulator(job, section, engine),
            measured,
            inputs=bench.inputs,
            responses=bench.responses,
            folder=job.home,
            store=job.folder.runs,
            progress=job.progress,
        )
        if engine and bench.fit:
            return _fit_engine(job, bench, engine, measured, comparison, notes)
        _write_comparison(job, comparison)
    entry = ReportEntry("comparison", _errors(comparison), with_notes(comparison_section(comparison), notes))
    return StageOutput(results=[comparison], entries=[entry])


def simulate_plan(
    job: Job, section: SimulateSection, plan: Plan | None, engine: Engine | None
) -> StageOutput | None:
    """Run the run sheet, or the plan of `[design]`. The runs become the study's data."""
    with job.within("simulate"):
        if section.plan:
            runs, notes = load_table(job, section.plan)
        elif plan:
            runs = plan.runs
            notes = []
        else:
            return None
        simulation = simulate_runs(job, section, engine, runs, job.seed)
        if len(simulation.failures) == len(runs):
            raise InputError(f"every run failed, first at {simulation.failures[0]}")
    return StageOutput(results=[simulation, Measurements(simulation.data, simulated=True, notes=notes)])


def describe_simulation(job: Job, section: SimulateSection, simulation: Simulation) -> StageOutput:
    """Write and report all runs that were simulated."""
    data = simulation.data
    write_table(job.output(SIMULATED_RUNS), data)
    others = (*section.keep, *simulation.responses)
    numeric = [name for name in data if data.is_numeric(name) and name not in others]
    varied = [name for name in numeric if np.ptp(data[name]) != 0]
    summary = {"source": data.source, "runs": len(data), "failures": simulation.failures}
    report = simulation_section(simulation, varied, _disturbances(section))
    return StageOutput(entries=[ReportEntry("simulation", summary, report)])


def find_true_engine(
    section: SimulateSection | None,
    engine: Engine,
    simulation: Simulation,
    model: Model,
    sweeps: FittedSweeps | None,
    calibrate: Calibrate | None,
    optimize: Optimize | None,
) -> StageOutput | None:
    """Optima can be checked on the engine if the model's inputs are all that the plan varied on it."""
    if section and section.rules:
        return None
    runs = simulation.data
    planned = [name for name in (*engine.inputs, TORQUE) if name in runs and name not in simulation.responses]
    unmodelled = [name for name in planned if runs.channel(name).name not in model.inputs]
    if len(planned) - len(unmodelled) != len(model.inputs):  # the model has an input that the engine lacks
        return None
    if any(np.ptp(runs[name]) for name in unmodelled):
        return None
    constant_inputs = {runs.channel(name): runs[name][0] for name in unmodelled}
    features: tuple[Channel, ...] = ()
    if sweeps:
        features = tuple(channel for channel in sweeps.features if channel.name in model.outputs)
    # The engine runs single points, so it cannot judge an objective or a limit that uses a feature.
    if features and optimize:
        return None
    named = {name.casefold() for name in calibrate.names_used} if calibrate else set()
    if any(channel.name.casefold() in named for channel in features):
        return None
    return StageOutput(results=[TrueEngine(engine, constant_inputs, features)])


def simulate_runs(
    job: Job, section: SimulateSection, engine: Engine | None, runs: Dataset, seed: int
) -> Simulation:
    """These runs on the study's simulator, with their rows labelled as simulated."""
    simulator = _simulator(job, section, engine)
    simulation = simulator.run(runs, seed=seed, folder=job.home, store=job.folder.runs, progress=job.progress)
    return replace(simulation, data=simulation.data.with_column(Channel(ORIGIN), SIMULATED))


def open_simulator(job: Job, section: Simulate) -> Engine | None:
    """Note the simulator's files as inputs of the run. Returns its virtual engine, if it is one."""
    engine = None if section.engine is None else open_engine(job, section.engine)
    files = [section.fmu]
    if isinstance(section.function, str):
        script = section.function.rpartition(":")[0]
        if script.endswith(".py"):
            files.append(script)
    for name in (*files, *section.depends_on):
        if name:
            job.input(str(name))
    return engine


def _simulator(job: Job, section: SimulateSection, engine: Engine | None) -> SimulateSection:
    """With the fitted engine. The study and its tables of points are no part of an outside simulator."""
    own_files = [job.name]
    for source in (section.plan, section.bench):
        if source:
            own_files += source.patterns
    independent_of = (*section.independent_of, *map(glob.escape, own_files))
    return section.model_copy(update={"engine": engine, "independent_of": independent_of})


def _fit_engine(
    job: Job, bench: BenchSection, engine: Engine, measured: Dataset, before: Comparison, notes: Sequence[str]
) -> StageOutput:
    fitted = fit(
        engine,
        measured,
        inputs=bench.inputs,
        responses=bench.responses,
        constants=bench.fit,
        leave_one_out=bench.leave_one_out,
        progress=job.progress,
    )
    fitted.engine.save(job.output("engine-fitted.toml"))
    comparisons = [each for each in (before, fitted.training, fitted.left_out) if each]
    after = comparisons[-1]  # the left-out errors if there are any, or else the training errors
    _write_comparison(job, after)
    summary = {
        "constants": fitted.constants,
        "at_bounds": fitted.at_bounds,
        "converged": fitted.converged,
        "errors": [_errors(each) for each in comparisons],
    }
    report = with_notes(fit_section(fitted, engine, bench.fit, before), notes)
    return StageOutput(
        results=[fitted.engine, fitted, after], entries=[ReportEntry("engine_fit", summary, report)]
    )


def _write_comparison(job: Job, comparison: Comparison) -> None:
    table = comparison.table().with_column(Channel("kind_of_error"), comparison.label)
    write_table(job.output("comparison.csv"), table)


def _errors(comparison: Comparison) -> dict[str, Any]:
    responses = {
        name: {"unit": errors.channel.unit, "rmse": errors.rmse, "worst_percent": errors.worst_percent}
        for name, errors in comparison.responses.items()
    }
    return {"kind": comparison.label, "responses": responses, "failures": comparison.failures}


def _disturbances(section: SimulateSection) -> str:
    sizes = {"noise": section.noise, "drift": section.drift}
    added = [f"{name} = {size:g}" for name, size in sizes.items() if size]
    if not added:
        return ""
    return f"The virtual bench added {' and '.join(added)}."
