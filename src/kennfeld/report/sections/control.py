"""The report on `[control]`: the controller, and its trial on a virtual engine."""

import numpy as np

from kennfeld.combustion import Controller, ControlTrial, Scenario
from kennfeld.combustion.control.inverse import MARGIN
from kennfeld.combustion.control.trial import CONTROLLER, MAP, MAP_WITH_PI
from kennfeld.core.errors import listing
from kennfeld.report.page import (
    Block,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Tile,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.control import schedule_figure, tracking_figure

TITLE = "Combustion control"
MAX_ERROR_RATIO = 1.25  # to the better baseline, which was tuned with hindsight
MAX_SATURATED_SHARE = 0.05  # of the cycles
MIN_USED_SHARE = 0.8  # of the readings that arrived from cycles that fired


def control_section(controller: Controller, scenario: Scenario | None, trial: ControlTrial | None) -> Section:
    """Which actuator holds which target; and the scores and curves of the trial, if there was one."""
    blocks: list[Block] = [
        Text(
            "Each cycle the controller estimates the disturbance from the earlier errors, and inverts the "
            "model for the commands. An actuator at its limit gives up its own target only."
        ),
        _pair_table(controller),
    ]
    cautions = _limit_cautions(controller)
    if scenario is None or trial is None:
        cautions.append("The controller was not tried. [control.trial] runs it on a virtual engine.")
        return Section(TITLE, blocks, cautions=cautions)

    names = [channel.name for channel in trial.targets]
    gains = zip(names, trial.proportional_gains, trial.integral_gains, strict=True)
    blocks += [
        Heading("On the virtual engine"),
        Text(_describe(scenario, trial)),
        _score_table(trial),
        Text(
            "Errors are of the engine's true outputs, in all cycles that fired. The map is the model's exact "
            "inverse. The PI controller's gains are the best of a grid on this very run, and it is told "
            "which cycles misfired. Its proportional and integral gains are "
            f"{listing(f'{p:g} and {i:g} for {name}' for name, p, i in gains)}."
        ),
        Tabs([(name, [Figures([tracking_figure(trial, at)])]) for at, name in enumerate(names)]),
        Heading("Conditions and estimated disturbances"),
        Figures([schedule_figure(trial)]),
    ]
    tiles = [
        Tile(
            with_unit(trial.rms(CONTROLLER, channel.name), channel.unit, 2),
            f"simulated RMS error of {channel.name} in closed loop; "
            f"{number(trial.rms(MAP, channel.name), 3)} with the map alone",
        )
        for channel in trial.targets
    ]
    cautions += _saturation_cautions(controller, trial) + _trial_cautions(trial)
    return Section(TITLE, blocks, tiles=tiles, cautions=cautions)


def _pair_table(controller: Controller) -> ReportTable:
    settings = controller.settings
    rows: list[Row] = []
    for at, (target, actuator) in enumerate(controller.pairs.items()):
        headers = [controller.channel(target).header, controller.channel(actuator).header]
        slope = float(controller.inverse.slopes[at, at])
        rows.append([*headers, slope, *settings.actuators[actuator], settings.rate_limits.get(actuator)])
    return ReportTable(
        ["Target", "Actuator", "Typical slope", "Lowest", "Highest", "Largest change per cycle"], rows
    )


def _describe(scenario: Scenario, trial: ControlTrial) -> str:
    steps = count(scenario.step_count, "step")
    text = f"The trial has {steps} of {count(scenario.cycles, 'cycle')}, {trial.source}."
    if scenario.changes:
        changes = listing(f"{name} = {value:g}" for name, value in scenario.changes.items())
        text += f" The model does not know of these changes to the engine: {changes}."
    return (
        f"{text} The noise is {scenario.noise:g} times that of a good bench. The readings are lost in "
        f"{count(int(trial.lost.sum()), 'cycle')}, and the engine misfires in {trial.misfired.sum():,}."
    )


def _score_table(trial: ControlTrial) -> ReportTable:
    header = ["Strategy"]
    for channel in trial.targets:
        header += [f"RMS error of {channel.header}", f"Worst error of {channel.header}"]
    rows: list[Row] = []
    for strategy in trial.truth:
        errors = []
        for channel in trial.targets:
            errors += [trial.rms(strategy, channel.name), trial.worst(strategy, channel.name)]
        rows.append([strategy, *errors, trial.failures(strategy)])
    return ReportTable([*header, "Cycles that the engine could not run"], rows)


def _limit_cautions(controller: Controller) -> list[str]:
    box = controller.model.boundary
    cautions = []
    for name, (low, high) in controller.settings.actuators.items():
        at = controller.model.inputs.index(name)
        margin = MARGIN * box.span[at]
        if low < box.low[at] - margin or high > box.high[at] + margin:
            cautions.append(
                f'The controller may set "{name}" from {low:g} to {high:g}, but it was measured only from '
                f"{number(box.low[at])} to {number(box.high[at])}."
            )
    return cautions


def _saturation_cautions(controller: Controller, trial: ControlTrial) -> list[str]:
    """A target that cannot be reached spoils the scores of all strategies alike."""
    cautions = []
    for at, (target, actuator) in enumerate(controller.pairs.items()):
        limits = controller.settings.actuators[actuator]
        share = np.isin(trial.commands[CONTROLLER][:, at], limits).mean()
        if share > MAX_SATURATED_SHARE:
            cautions.append(
                f'In {share:.0%} of the trial\'s cycles, "{actuator}" was at a limit and "{target}" was not '
                f"held. Check the limits, and the targets of {controller.channel(target).header}."
            )
    return cautions


def _trial_cautions(trial: ControlTrial) -> list[str]:
    cautions = []
    failures = trial.failures(CONTROLLER)
    if failures:
        cautions.append(
            f"The virtual engine could not run with the controller's commands in {count(failures, 'cycle')}. "
            "Narrow the actuators' limits, or ask for other targets."
        )
    # The last cycle's reading has no step after it.
    arrived = ~(trial.lost | trial.misfired)[:-1]
    for at, name in enumerate(channel.name for channel in trial.targets):
        if arrived.any() and trial.used[:-1][arrived, at].mean() < MIN_USED_SHARE:
            cautions.append(f'The controller rejected many readings of "{name}" as too far from the model.')
        best = min((MAP, MAP_WITH_PI), key=lambda strategy: trial.rms(strategy, name))
        if trial.rms(CONTROLLER, name) > MAX_ERROR_RATIO * trial.rms(best, name):
            cautions.append(f'In the trial, the {best} held "{name}" clearly better than the controller.')
    return cautions
