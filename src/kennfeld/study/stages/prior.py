"""`[model] prior`: open the earlier engine's model, or make one from a simulator's runs."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from kennfeld.core.arrays import Floats
from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.progress import Progress
from kennfeld.core.settings import settings_error
from kennfeld.design.design import Design
from kennfeld.engines import Engine, Simulate
from kennfeld.engines.bench.dynamometer import TORQUE
from kennfeld.engines.virtual.engine_file import BUNDLED
from kennfeld.formats.source import Source
from kennfeld.models.base.training import Training
from kennfeld.models.gp.prior.earlier_process import MAX_EARLIER_ROWS
from kennfeld.models.gp.prior.matching import position_of
from kennfeld.models.model import Model
from kennfeld.models.selection.auto import Auto
from kennfeld.models.sweeps.recipe import Sweeps
from kennfeld.study.loading import open_steady_model
from kennfeld.study.source import load_table
from kennfeld.study.stage import Job
from kennfeld.study.stages.simulate import open_simulator


class SimulatedPrior(Simulate):
    """A simulator as the prior. Its runs fill the ranges of `[design]`, or else those of the rows.

    Attributes:
        runs: How many points it is run at.
    """

    runs: int = Field(default=300, ge=10, le=MAX_EARLIER_ROWS)


def simulator_of(prior: object) -> SimulatedPrior | None:
    """The simulator that a `prior` names; None if it is a model or the name of a model's file."""
    if isinstance(prior, str) and (prior in BUNDLED or prior.lower().endswith(".toml")):
        return SimulatedPrior(engine=prior)
    if not isinstance(prior, dict):
        return None
    with located("prior"):
        try:
            return SimulatedPrior.model_validate(prior)
        except ValidationError as error:
            raise settings_error(error, prior) from None


def describe_source(prior: object) -> str:
    """What a `prior` names, in words."""
    simulator = simulator_of(prior)
    if simulator is None:
        return prior if isinstance(prior, str) else "a model given in Python"
    if isinstance(simulator.engine, Engine):
        return f"the virtual engine {simulator.engine.constants.name}"
    if simulator.engine:
        return f"the virtual engine {simulator.engine}"
    if simulator.command:
        return f"the simulator {' '.join(simulator.command)}"
    name = simulator.fmu or simulator.function
    return f"the simulator {getattr(name, '__name__', name)}"


def open_prior(job: Job, name: str) -> Model:
    """The model in this file."""
    with located("prior"):
        path = job.locate(name)
        if not path.suffix and not path.is_file():
            raise InputError(
                f'"{name}" is no file and no bundled engine',
                value=name,
                remedy=f"name a .kfm file, an engine's .toml file, or one of {listing(BUNDLED)}",
            )
        return open_steady_model(job, name)


def simulate_prior(
    job: Job, simulator: SimulatedPrior, inputs: Sequence[str], outputs: Sequence[str], rows: Training | None
) -> Model:
    """A model of the simulator, with those of the channels that it has."""
    with located("prior"):
        _refuse_only_features(job, outputs)
        engine = open_simulator(job, simulator)
        plan = _plan(job, simulator.runs, inputs, rows)
        if engine:
            plan = _settings_of(engine, plan)

        own_files = [glob.escape(job.name), *_table_patterns(job)]
        independent_of = (*simulator.independent_of, *own_files)
        simulator = simulator.model_copy(update={"engine": engine, "independent_of": independent_of})
        simulation = simulator.run(
            plan, seed=job.seed, folder=job.home, store=job.folder.runs, progress=job.progress
        )
        if len(simulation.failures) == len(plan):
            raise InputError(f"every run failed, first at {simulation.failures[0]}")

        data = _with_channels(job, simulation.data)
        own_inputs = _shared("inputs", inputs, data)
        own_outputs = _shared("responses", outputs, data)
        training = Training.collect(data, own_inputs, own_outputs)
        return job.cache.call("prior", _fit, training, job.seed)


def _refuse_only_features(job: Job, outputs: Sequence[str]) -> None:
    """A simulator is run at single points, which give no feature of sweeps."""
    sweeps: Sweeps | None = getattr(job.settings, "sweeps", None)
    if sweeps is None:
        return
    if all(position_of(name, list(sweeps.features)) is not None for name in outputs):
        raise InputError(
            f"a simulator runs single points, which give no feature of sweeps such as {listing(outputs)}",
            remedy="simulate the sweeps in a study of their own, and name its model.kfm as the prior",
        )


def _plan(job: Job, runs: int, inputs: Sequence[str], rows: Training | None) -> Dataset:
    """A Sobol sequence that covers the new test."""
    design: Design | None = getattr(job.settings, "design", None)
    region: dict[str, Any]
    if design is None:
        region = {"factors": _factors(job, _points(job, inputs, rows))}
    else:
        region = {name: getattr(design, name) for name in ("factors", "constraints", "full_load")}
    # Factors with few levels may allow fewer different points than are asked for.
    allowed, _ = (
        Design(runs=runs, **region).allowed_region().sample(8 * runs, np.random.default_rng(job.seed))
    )
    runs = min(runs, len(np.unique(allowed, axis=0)))
    plan = Design(kind="sobol", runs=runs, **region).plan(job.seed)
    return Dataset({plan.runs.channel(name): plan.runs[name] for name in plan.factors}, source="its plan")


def _points(job: Job, inputs: Sequence[str], rows: Training | None) -> dict[Channel, Floats]:
    """The inputs of a study without `[design]`: in its rows or, before those exist, in its run sheet."""
    if rows is not None:
        return dict(zip(rows.inputs, rows.x.T, strict=True))
    run_sheet = getattr(getattr(job.settings, "simulate", None), "plan", None)
    if run_sheet is None:
        raise InputError("a simulator needs the ranges of the inputs", remedy="add [design]")
    table, _ = load_table(job, run_sheet)
    return {table.channel(name): table.numbers(name) for name in inputs if name in table}


def _factors(job: Job, points: dict[Channel, Floats]) -> dict[str, dict[str, Any]]:
    """The factors of a design, for those inputs that vary. A category has no values between its own."""
    factors: dict[str, dict[str, Any]] = {}
    for channel, values in points.items():
        levels = np.unique(values[~np.isnan(values)]).tolist()
        if len(levels) < 2:
            continue
        if channel.name in job.channels and job.channels[channel.name].categories:
            factors[channel.name] = {"levels": levels, "unit": channel.unit}
        else:
            factors[channel.name] = {"range": [levels[0], levels[-1]], "unit": channel.unit}
    return factors


def _settings_of(engine: Engine, plan: Dataset) -> Dataset:
    """The columns that this engine can set. A torque stands for the load, unless that is given too."""
    names = list(engine.inputs)
    if engine.constants.LOAD not in plan:
        names.append(TORQUE)
    columns = {plan.channel(name): plan[name] for name in names if name in plan}
    if not columns:
        raise InputError(
            f"{engine.constants.name} has the inputs {listing(engine.inputs)}, not {listing(plan.names)}",
            remedy="give the study's inputs these names",
        )
    return Dataset(columns, source=plan.source)


def _table_patterns(job: Job) -> list[str]:
    """The study's tables of measurements and points, which are no part of an outside simulator."""
    patterns: list[str] = []
    for _, section in job.settings:
        if isinstance(section, Source):
            patterns += section.patterns
    return patterns


def _with_channels(job: Job, data: Dataset) -> Dataset:
    """The runs with the study's `[channels]`, but for those that need a column of the bench's files."""
    for name, entry in job.channels.items():
        with suppress(InputError):
            data, _ = define_channels(data, {name: entry}, base=job.base)
    return data


def _shared(role: str, names: Sequence[str], data: Dataset) -> list[str]:
    shared = [name for name in names if name in data]
    if not shared:
        raise InputError(
            f"its runs have {listing(data.names)}, and so none of the {role} {listing(names)}",
            remedy="give the channels the simulator's names in [channels]",
        )
    return shared


def _fit(training: Training, seed: int, *, progress: Progress) -> Model:
    model = Auto(seed=seed, region="hull").train(training, progress=progress)
    return replace(model, simulated=True)
