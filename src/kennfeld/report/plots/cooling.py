"""The plot of a cooling strategy in closed loop."""

from itertools import cycle

from kennfeld.report.figure import INK, SERIES, Figure, extremes, label
from kennfeld.thermal.predictive.trials import CoolingTrial


def cooling_figure(trial: CoolingTrial) -> Figure:
    """The outputs with their limits, and the actuators below them, under each strategy."""
    settings = trial.settings
    names = [*trial.predictive.peaks, *settings.actuators]
    table = trial.predictive.table
    time = table["time"]
    figure = Figure(height=170 * len(names) + 70, rows=len(names), gaps=(0, 0.03))
    for row, name in enumerate(names):
        panel = figure.outer_panel(row, 0, x="Time [s]", y=label(table.channel(name).header, 16))
        if row > 0:
            panel.axis("x")["matches"] = "x"
        for (strategy, run), colour in zip(trial.runs.items(), cycle(SERIES)):
            shown = extremes(run.table[name])
            values = run.table[name][shown]
            panel.line(time[shown], values, colour, name=strategy, legendgroup=strategy, showlegend=row == 0)
        if name in settings.limits:
            panel.line(time[[0, -1]], [settings.limits[name]] * 2, INK, "dash", hoverinfo="skip")
    figure.legend()
    return figure
