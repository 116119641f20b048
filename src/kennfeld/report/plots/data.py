"""Plots of a dataset."""

from collections.abc import Callable, Sequence

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import listing
from kennfeld.report.figure import ROW_POINTS, Figure, Panel, label, subsample

MAX_CHANNELS = 12
MAX_SAMPLED_POINTS = 4000  # shared among the channels
GRID_CELLS = 30  # along each side of a panel, which makes a cell about as large as a marker

_NOTE_WIDTH = 110  # characters
_NOTE_LINE_HEIGHT = 16  # pixels


def pair_grid(channels: Sequence[Channel], draw: Callable[[Panel, str, str, bool], None]) -> Figure:
    """A panel for each pair of channels. `draw` gets the panel, the names, and whether it is the first.

    Where there are more channels than fit, the figure names those that it leaves out.
    """
    shown = channels[:MAX_CHANNELS]
    size = len(shown) - 1
    figure = Figure(height=max(360, 170 * size + 60), rows=size, columns=size, gaps=(0.02, 0.03))
    for row, y in enumerate(shown[1:]):
        for column, x in enumerate(shown[: row + 1]):
            panel = figure.outer_panel(row, column, x=label(x.header, 24), y=label(y.header, 22))
            draw(panel, x.name, y.name, row == 0)
    if len(channels) > MAX_CHANNELS:
        left_out = listing(channel.name for channel in channels[MAX_CHANNELS:])
        _add_note(figure, f"Only {MAX_CHANNELS} channels fit. Not shown: {left_out}.")
    return figure


def scatter_matrix(data: Dataset, names: Sequence[str]) -> Figure:
    """Each of these channels against each other one; a single channel against its row.

    Of many rows, it draws a sample and every point that lies apart from the sample, and says so.
    """
    sample = subsample(len(data), MAX_SAMPLED_POINTS // max(len(names), 2))

    def draw_points(panel: Panel, x: Floats, y: Floats) -> None:
        shown = _with_isolated_points(sample, x, y)
        panel.points(x[shown], y[shown], size=4.5, customdata=data.rows[shown], **ROW_POINTS)

    def draw_pair(panel: Panel, x: str, y: str, _: bool) -> None:
        draw_points(panel, data[x], data[y])

    if len(names) == 1:
        figure = Figure()
        panel = figure.panel(x="Row", y=label(data.channel(names[0]).header))
        draw_points(panel, data.rows.astype(float), data[names[0]])
    else:
        figure = pair_grid([data.channel(name) for name in names], draw_pair)
    if len(sample) < len(data):
        _add_note(
            figure, f"This is a sample of the {len(data):,} rows, with every point that lies apart from it."
        )
    return figure


def _with_isolated_points(sample: Integers, x: Floats, y: Floats) -> Integers:
    """The sample's positions, and one more for each cell of a grid that holds points but none of the sample.

    Every point that is not drawn then shares a cell with one that is, so no outlier is lost.
    """
    known = np.flatnonzero(~np.isnan(x + y))
    if len(sample) == len(x) or not len(known):
        return sample
    cells = _grid_cells(x[known]) * GRID_CELLS + _grid_cells(y[known])
    is_covered = np.isin(cells, cells[np.isin(known, sample)])
    _, first_in_cell = np.unique(cells[~is_covered], return_index=True)
    return np.union1d(sample, known[~is_covered][first_in_cell])


def _grid_cells(values: Floats) -> Integers:
    inner_edges = np.linspace(values.min(), values.max(), GRID_CELLS + 1)[1:-1]
    return np.searchsorted(inner_edges, values)


def _add_note(figure: Figure, text: str) -> None:
    """Add a sentence to the figure's title, and make room for it."""
    lines = label(text, _NOTE_WIDTH)
    if "title" in figure.layout:
        lines = f"{figure.layout['title']['text']}<br>{lines}"
    figure.layout["title"] = {
        "text": lines,
        "font": {"size": 12},
        "x": 1,
        "xanchor": "right",
        "y": 1,
        "yanchor": "top",
        "pad": {"t": _NOTE_LINE_HEIGHT, "r": 15},
    }
    height = _NOTE_LINE_HEIGHT * (lines.count("<br>") + 1)
    figure.layout["margin"] = {"l": 50, "r": 15, "t": 25 + height, "b": 45}
