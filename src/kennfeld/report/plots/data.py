"""Plots of a dataset."""

from collections.abc import Callable, Sequence

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import time_channel
from kennfeld.report.plots.figure import ROW_POINTS, Figure, Panel, label, some

_MOST_PAIRED, _MOST_TRACED = 7, 5000


def pair_grid(channels: Sequence[Channel], draw: Callable[[Panel, str, str, bool], None]) -> Figure:
    """A panel for each pair of channels. `draw` gets the panel, the names, and whether it is the first."""
    channels = channels[:_MOST_PAIRED]
    size = len(channels) - 1
    figure = Figure(max(360, 170 * size + 60), size, size, (0.02, 0.03))
    for row, y in enumerate(channels[1:]):
        for column, x in enumerate(channels[: row + 1]):
            is_last = row == size - 1
            titles = label(x.header, 24) if is_last else "", "" if column else label(y.header, 22)
            panel = figure.panel(row, column, *titles)
            panel.axis("x")["showticklabels"], panel.axis("y")["showticklabels"] = is_last, not column
            draw(panel, x.name, y.name, not row)
    return figure


def scatter_matrix(data: Dataset, names: Sequence[str]) -> Figure:
    """Each of these channels against each other one; a single channel against its row."""
    shown = data.select(some(len(data), 4000 // max(len(names), 2)))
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
    shown = data.select(np.unique(np.linspace(0, len(data) - 1, min(len(data), _MOST_TRACED)).astype(int)))
    names = [name for name in names if name != clock.name][:_MOST_PAIRED] or [clock.name]
    figure = Figure(130 * len(names) + 70, len(names), gaps=(0, 0.03))
    for row, name in enumerate(names):
        is_last = row == len(names) - 1
        panel = figure.panel(row, 0, label(clock.header) * is_last, label(data.channel(name).header, 16))
        panel.axis("x").update({"showticklabels": is_last} | ({"matches": "x"} if row else {}))
        panel.line(shown[clock.name], shown[name], customdata=shown.rows, **ROW_POINTS)
    return figure
