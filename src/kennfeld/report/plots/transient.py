"""Figures of transient plans, and of cycles in time."""

from collections.abc import Mapping, Sequence
from typing import Any

from kennfeld.calibrate.maps.cycle_run import CycleRun
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.timebase import TIME
from kennfeld.report.figure import RED, SERIES, Figure, extremes, label
from kennfeld.report.plots.limit_lines import limit_lines

Curves = Mapping[str, Mapping[Channel, Floats]]


def time_table_figure(table: Dataset, names: Sequence[str]) -> Figure:
    """Some columns of a table over its `time`."""
    return over_time_figure(table[TIME.name], {"": {table.channel(name): table[name] for name in names}})


def trace_figure(runs: Mapping[str, CycleRun], limits: Sequence[str]) -> Figure:
    """The inputs and the predictions of one cycle for each set of maps, and the levels of these limits."""
    curves = {
        name: dict(zip((*run.input_channels, *run.output_channels), (*run.x.T, *run.y.T), strict=True))
        for name, run in runs.items()
    }
    first = next(iter(runs.values()))
    levels = limit_lines(limits, (*first.input_channels, *first.output_channels))
    return over_time_figure(first.time, curves, levels)


def cumulative_curves(run: CycleRun) -> dict[Channel, Floats]:
    """Each integral up to each step, under a channel with its unit."""
    return {Channel(f"{name}, cumulative", total.unit): total.curve for name, total in run.cumulative.items()}


def over_time_figure(
    time: Floats, curves: Curves, limits: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """A panel for each channel, with a line for each name. Long traces are thinned."""
    channels = list(next(iter(curves.values())))
    figure = Figure(height=120 * len(channels) + 90, rows=len(channels), gaps=(0, 0.02))
    for row, channel in enumerate(channels):
        panel = figure.outer_panel(row, 0, x="Time [s]", y=label(channel.header, 14))
        if row:
            panel.axis("x")["matches"] = "x"
        for number, (name, own) in enumerate(curves.items()):
            colour = SERIES[number % len(SERIES)]
            legend: dict[str, Any] = {"name": label(name), "legendgroup": str(number), "showlegend": row == 0}
            shown = extremes(own[channel])
            panel.line(time[shown], own[channel][shown], colour, **legend)
        for level in (limits or {}).get(channel.name, ()):
            panel.line(time[[0, -1]], [level, level], RED, "dash", name=label(f"Limit of {channel.name}"))
    if len(curves) > 1 or limits:
        figure.legend()
    return figure
