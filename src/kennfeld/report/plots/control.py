"""Plots of a controller's trial."""

import numpy as np

from kennfeld.combustion import ControlTrial
from kennfeld.combustion.control.trial import CONTROLLER, MAP, MAP_WITH_PI
from kennfeld.report.figure import BLUE, GREY, INK, ORANGE, Figure, extremes, label, unit_suffix

_COLOURS = {MAP: GREY, MAP_WITH_PI: ORANGE, CONTROLLER: BLUE}


def tracking_figure(trial: ControlTrial, target: int) -> Figure:
    """Cycle by cycle: one target's true value, its error, and the commands of its actuator."""
    channel = trial.targets[target]
    shown = extremes(np.column_stack([trial.errors(strategy, channel.name) for strategy in _COLOURS]))
    cycles = shown + 1
    figure = Figure(height=620, rows=3, gaps=(0, 0.04))
    titles = (f"True {channel.header}", f"Error{unit_suffix(channel.unit)}", trial.actuators[target].header)
    values, errors, commands = (
        figure.outer_panel(row, 0, x="Cycle", y=label(title, 24)) for row, title in enumerate(titles)
    )
    for panel in (errors, commands):
        panel.axis("x")["matches"] = "x"
    for strategy, colour in _COLOURS.items():
        values.line(cycles, trial.truth[strategy][shown, target], colour, name=strategy, legendgroup=strategy)
        errors.line(cycles, trial.errors(strategy, channel.name)[shown], colour, legendgroup=strategy)
        commands.line(cycles, trial.commands[strategy][shown, target], colour, legendgroup=strategy)
    values.line(cycles, trial.schedule[shown, len(trial.conditions) + target], INK, "dash", name="target")
    figure.legend()
    return figure


def schedule_figure(trial: ControlTrial) -> Figure:
    """The conditions, and below them the controller's estimate of each disturbance."""
    titles = [channel.header for channel in trial.conditions]
    titles += [f"Disturbance of {channel.header}" for channel in trial.targets]
    columns = np.hstack([trial.schedule[:, : len(trial.conditions)], trial.disturbances])
    figure = Figure(height=140 * len(titles) + 70, rows=len(titles), gaps=(0, 0.12 / len(titles)))
    for row, title in enumerate(titles):
        shown = extremes(columns[:, row])
        figure.outer_panel(row, 0, x="Cycle", y=label(title, 16)).line(shown + 1, columns[shown, row])
    return figure
