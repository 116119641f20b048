"""The `[control]` section: a cycle-to-cycle controller from the study's model, and its trial."""

from typing import Any

import numpy as np

from kennfeld.combustion import Controller, ControlTrial, Scenario, try_controller
from kennfeld.combustion.control.plant import changed_engine
from kennfeld.combustion.control.settings import ControlSettings
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.core.units import convert
from kennfeld.engines import Engine
from kennfeld.formats.writing import write_table
from kennfeld.models.base.training import Training
from kennfeld.models.model import Model
from kennfeld.report.sections.control import control_section
from kennfeld.study.loading import open_engine
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.simulate import TrueEngine


class TrialSection(Scenario):
    """The virtual engine that the controller is tried on, and what it meets there.

    Attributes:
        engine: A bundled engine, or a TOML file. Default: that of `[simulate]`, with the inputs that its plan
            held constant.
    """

    engine: str | None = None


class ControlSection(ControlSettings):
    """A controller that inverts the study's model.

    Attributes:
        trial: Try it on a virtual engine, beside the open-loop map and the map with a PI controller.
    """

    trial: TrialSection | None = None


def check_control(job: Job, section: ControlSection, training: Training, engine: Engine | None) -> None:
    """Refuse a wrong name before the fit."""
    inputs = [channel.name for channel in training.inputs]
    with job.within("control"):
        section.check_names(inputs, [channel.name for channel in training.outputs])
    if section.trial:
        with job.within("control.trial"):
            changed_engine(
                _trial_engine(job, section.trial, engine),
                section.trial,
                inputs=inputs,
                actuators=list(section.actuators),
                targets=section.targets,
            )


def build_controller(
    job: Job, section: ControlSection, model: Model, engine: Engine | None, true_engine: TrueEngine | None
) -> StageOutput:
    """Make the controller, and run its trial or take that from the cache."""
    settings = ControlSettings(**section.model_dump(exclude={"trial"}))
    with job.within("control"):
        controller = Controller(model, **dict(settings))
    summary: dict[str, Any] = {"settings": settings, "pairs": controller.pairs}
    if section.trial is None:
        entry = ReportEntry("control", summary, control_section(controller, None, None))
        return StageOutput(results=[controller], entries=[entry])

    with job.within("control.trial"):
        scenario = job.seeded(section.trial)
        if true_engine and not scenario.engine:
            scenario = _with_constant_inputs(scenario, true_engine)
        plant = _trial_engine(job, scenario, engine)
        trial = job.cache.call("control", _try, model, settings, plant, scenario)
    write_table(job.output("control.csv"), trial.table())
    summary |= {"scenario": scenario} | _scores(trial)
    entry = ReportEntry("control", summary, control_section(controller, scenario, trial))
    return StageOutput(results=[controller, trial], entries=[entry])


def _trial_engine(job: Job, section: TrialSection, simulated: Engine | None) -> Engine:
    if section.engine:
        return open_engine(job, section.engine)
    if simulated is None:
        raise InputError("the study has no virtual engine", remedy='name one, as in engine = "diesel"')
    return simulated


def _with_constant_inputs(section: TrialSection, true_engine: TrueEngine) -> TrialSection:
    """What the test plan held constant stays so, unless the steps say otherwise."""
    inputs = true_engine.engine.inputs
    constants = {}
    for channel, value in true_engine.constant_inputs.items():
        if channel.name in inputs:
            (converted,) = convert(np.array([value]), channel.unit, inputs[channel.name].unit)
            constants[channel.name] = inputs[channel.name].sign(channel.unit) * float(converted)
    return section.model_copy(update={"steps": constants | section.steps})


def _try(
    model: Model, settings: ControlSettings, engine: Engine, scenario: Scenario, *, progress: Progress
) -> ControlTrial:
    return try_controller(Controller(model, **dict(settings)), engine, scenario, progress=progress)


def _scores(trial: ControlTrial) -> dict[str, Any]:
    names = [channel.name for channel in trial.targets]
    gains = zip(names, trial.proportional_gains, trial.integral_gains, strict=True)
    return {
        "source": trial.source,
        "rms": {strategy: {name: trial.rms(strategy, name) for name in names} for strategy in trial.truth},
        "worst": {
            strategy: {name: trial.worst(strategy, name) for name in names} for strategy in trial.truth
        },
        "failed_cycles": {strategy: trial.failures(strategy) for strategy in trial.truth},
        "pi_gains": {name: {"proportional": p, "integral": i} for name, p, i in gains},
    }
