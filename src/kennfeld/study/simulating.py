"""The `[simulate]` section: set a simulator beside the bench, fit it, and run the plan on it."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.engines import Comparison, Engine, Simulate, Simulation, compare, fit, load
from kennfeld.engines.virtual.engine_file import BUNDLED
from kennfeld.formats.reading import read
from kennfeld.formats.writing import write_table
from kennfeld.report.sections.simulate import comparison_section, fit_section, simulation_section
from kennfeld.study.job import Job
from kennfeld.study.measurements import ORIGIN, SIMULATED, DataFile


class BenchSection(DataFile):
    """Measured points to set the simulator beside.

    Attributes:
        inputs: The simulator's names, or a table from each of those to the file's column.
        responses: The same for what is compared.
        fit: For a virtual engine, the bounds of each constant to be fitted to these points.
        leave_one_out: Also score each point by a fit that did not see it.
    """

    inputs: tuple[str, ...] | dict[str, str] = Field(min_length=1)
    responses: tuple[str, ...] | dict[str, str] = Field(min_length=1)
    fit: dict[str, tuple[float, float]] = Field(default_factory=dict)
    leave_one_out: bool = False

    @model_validator(mode="before")
    @classmethod
    def _join_dotted_keys(cls, given: Any) -> Any:
        """TOML reads an unquoted `friction.constant_bar` as a table within a table."""
        if not isinstance(given, dict) or not isinstance(given.get("fit"), dict):
            return given
        bounds: dict[str, Any] = {}
        for name, entry in given["fit"].items():
            is_table = isinstance(entry, dict)
            bounds |= {f"{name}.{key}": ends for key, ends in entry.items()} if is_table else {name: entry}
        return given | {"fit": bounds}

    @model_validator(mode="after")
    def _has_a_fit(self) -> Self:
        if self.leave_one_out and not self.fit:
            raise InputError("leave_one_out scores a fit; name the constants in fit, or remove it")
        return self


class SimulateSection(Simulate):
    """A simulator, and what to run on it.

    Attributes:
        plan: A run sheet, relative to the study. Default: the plan of `[design]`.
    """

    plan: str | None = None
    bench: BenchSection | None = None

    @model_validator(mode="after")
    def _fits_an_engine(self) -> Self:
        if self.bench and self.bench.fit and self.engine is None:
            raise InputError(
                "bench.fit changes the constants of a virtual engine; remove it, or name an engine"
            )
        return self


def simulate(job: Job) -> None:
    """Compare and fit first, so that the plan runs on the fitted engine."""
    if (section := job.study.simulate) is None:
        return
    with job.within("simulate"):
        for name in _files(section):
            job.input(str(name))
        if isinstance(section.engine, str | Path):
            job.result.engine = load(section.engine, folder=job.path.parent)
    if section.bench:
        with job.within("simulate.bench"):
            _check_against_bench(job, section, section.bench)
    with job.within("simulate"):
        if section.plan:
            _run(job, read(job.input(section.plan)))
        elif job.result.plan:
            _run(job, job.result.plan.runs)


def _files(section: SimulateSection) -> list[str | Path]:
    """The files that make up the simulator, as far as the study names them."""
    script = section.function.rpartition(":")[0] if isinstance(section.function, str) else ""
    engine = None if section.engine in BUNDLED or isinstance(section.engine, Engine) else section.engine
    named = [engine, section.fmu, script if script.endswith(".py") else None, *section.depends_on]
    return [name for name in named if name]


def _simulator(job: Job, section: SimulateSection) -> SimulateSection:
    """With the fitted engine. The study and its tables of points are no part of an outside simulator."""
    own = [job.path.name, section.plan, section.bench.file if section.bench else None]
    patterns = [glob.escape(name) for name in own if name]
    update = {"engine": job.result.engine, "independent_of": (*section.independent_of, *patterns)}
    return section.model_copy(update=update)


def _where(job: Job) -> dict[str, Any]:
    return {"folder": job.path.parent, "store": job.folder.runs, "progress": job.progress}


def _check_against_bench(job: Job, section: SimulateSection, bench: BenchSection) -> None:
    measured, engine = bench.read(job, job.input(bench.file)), job.result.engine
    channels: dict[str, Any] = {"inputs": bench.inputs, "responses": bench.responses}
    comparison = compare(engine or _simulator(job, section), measured, **channels, **_where(job))
    if engine is None or not bench.fit:
        job.record("comparison", _errors(comparison), comparison_section(comparison))
    else:
        search: dict[str, Any] = {"constants": bench.fit, "leave_one_out": bench.leave_one_out}
        fitted = fit(engine, measured, **channels, **search, progress=job.progress)
        fitted.engine.save(job.output("engine-fitted.toml"))
        scored = [c for c in (comparison, fitted.training, fitted.left_out) if c]
        summary = {
            "constants": fitted.constants,
            "at_bounds": fitted.at_bounds,
            "converged": fitted.converged,
        }
        summary |= {"errors": [_errors(each) for each in scored]}
        job.record("engine_fit", summary, fit_section(fitted, engine, bench.fit, comparison))
        job.result.engine, job.result.engine_fit, comparison = fitted.engine, fitted, scored[-1]
    job.result.comparison = comparison
    table = comparison.table().with_column(Channel("kind_of_error"), comparison.label)
    write_table(job.output("comparison.csv"), table)


def _errors(comparison: Comparison) -> dict[str, Any]:
    responses = {
        name: {"unit": errors.channel.unit, "rmse": errors.rmse, "worst_percent": errors.worst_percent}
        for name, errors in comparison.responses.items()
    }
    return {"kind": comparison.label, "responses": responses, "failures": comparison.failures}


def run_plan(job: Job, plan: Dataset, seed: int) -> Simulation:
    """The plan on the study's simulator, with its rows labelled as simulated."""
    assert job.study.simulate is not None
    simulation = _simulator(job, job.study.simulate).run(plan, seed=seed, **_where(job))
    return replace(simulation, data=simulation.data.with_column(Channel(ORIGIN), SIMULATED))


def _run(job: Job, plan: Dataset) -> None:
    simulation = run_plan(job, plan, job.study.seed)
    if len(simulation.failures) == len(plan):
        raise InputError(f"every run failed, first at {simulation.failures[0]}")
    job.result.simulation, job.result.data, job.result.simulated = simulation, simulation.data, True


def describe_simulation(job: Job) -> None:
    """Write and report all runs that were simulated."""
    if (section := job.study.simulate) is None or (simulation := job.result.simulation) is None:
        return
    write_table(job.output("simulated.csv"), data := simulation.data)
    others = (*section.keep, *simulation.responses)
    inputs = [
        name for name in data if data.is_numeric(name) and name not in others and np.ptp(data[name]) != 0
    ]
    summary = {"source": data.source, "runs": len(data), "failures": simulation.failures}
    job.record("simulation", summary, simulation_section(simulation, inputs, _disturbances(section)))


def _disturbances(section: SimulateSection) -> str:
    added = [f"{name} = {value:g}" for name in ("noise", "drift") if (value := getattr(section, name))]
    return f"The virtual bench added {' and '.join(added)}." if added else ""
