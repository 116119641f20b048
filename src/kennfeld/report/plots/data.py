"""Plots of a dataset."""

from collections.abc import Callable, Sequence

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import time_channel
from kennfeld.report.figure import ROW_POINTS, Figure, Panel, label, subsample

MAX_CHANNELS = 7
MAX_TRACE_POINTS = 5000
MAX_SCATTER_POINTS = 4000  # shared among the channels


def pair_grid(channels: Sequence[Channel], draw: Callable[[Panel, str, str, bool], None]) -> Figure:
    """A panel for each pair of channels. `draw` gets the panel, the names, and whether it is the first."""
    channels = channels[:MAX_CHANNELS]
    size = len(channels) - 1
    figure = Figure(height=max(360, 170 * size + 60), rows=size, columns=size, gaps=(0.02, 0.03))
    for row, y in enumerate(channels[1:]):
        for column, x in enumerate(channels[: row + 1]):
            panel = figure.outer_panel(row, column, x=label(x.header, 24), y=label(y.header, 22))
            draw(panel, x.name, y.name, row == 0)
    return figure


def scatter_matrix(data: Dataset, names: Sequence[str]) -> Figure:
    """Each of these channels against each other one; a single channel against its row."""
    shown = data.select(subsample(len(data), MAX_SCATTER_POINTS // max(len(names), 2)))
    if len(names) == 1:
        figure = Figure()
        figure.panel(x="Row", y=label(data.channel(names[0]).header)).points(shown.rows, shown[names[0]])
        return figure

    def draw(panel: Panel, x: str, y: str, _: bool) -> None:
        panel.points(shown[x], shown[y], size=4.5, customdata=shown.rows, **ROW_POINTS)

    return pair_grid([data.channel(name) for name in names], draw)


def trace_figure(data: Dataset, names: Sequence[str]) -> Figure | None:
    """These channels of a log over its clock; None for a table that has none."""
    try:
        clock = time_channel(data)
    except InputError:
        return None
    rows = np.linspace(0, len(data) - 1, min(len(data), MAX_TRACE_POINTS)).astype(int)
    shown = data.select(np.unique(rows))
    names = [name for name in names if name != clock.name][:MAX_CHANNELS] or [clock.name]
    figure = Figure(height=130 * len(names) + 70, rows=len(names), gaps=(0, 0.03))
    for row, name in enumerate(names):
        panel = figure.outer_panel(row, 0, x=label(clock.header), y=label(data.channel(name).header, 16))
        if row > 0:
            panel.axis("x")["matches"] = "x"
        panel.line(shown[clock.name], shown[name], customdata=shown.rows, **ROW_POINTS)
    return figure
