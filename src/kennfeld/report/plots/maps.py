"""Values over the axes of a map, as figures and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.maps import Map, grid_points
from kennfeld.report.figure import BLUE, INK, RED, Figure, Panel, label
from kennfeld.report.page import ReportTable, number

HEIGHT = 420
_HOVER = "%{x:.5g}, %{y:.5g}: %{z:.5g}<extra></extra>"


def map_figures(table: Map, marks: dict[str, Flags] | None = None) -> list[Figure]:
    """A map as a heat map and a surface; a curve as a line. `marks` names up to two sets of cells."""
    title = label(table.quantity.header, 40)
    flat, panel = field(table.axes, table.breakpoints, table.values, title, colorscale="Viridis")
    cells = grid_points(table.breakpoints)
    heights = table.values if table.y is None else cells[:, 1]
    for (name, marked), symbol in zip((marks or {}).items(), ("x", "circle"), strict=False):
        at = marked.ravel()
        if at.any():
            marker = {"symbol": symbol, "opacity": 1, "line": {"color": INK, "width": 1}}
            panel.points(cells[at, 0], heights[at], "white", 10, name=name, marker=marker, hoverinfo="skip")
            flat.legend()
    if table.y is None:
        return [flat]
    return [flat, _surface_figure(table)]


def _surface_figure(table: Map) -> Figure:
    surface = {
        "type": "surface",
        "showscale": False,
        "x": table.x,
        "y": table.y,
        "z": table.values,
        "colorscale": "Viridis",
        "hovertemplate": _HOVER,
    }
    scene = {
        "xaxis": {"title": {"text": label(table.axes[0].header)}},
        "yaxis": {"title": {"text": label(table.axes[1].header)}, "autorange": "reversed"},
        "zaxis": {"title": {"text": label(table.label)}},
        "aspectratio": {"x": 1, "y": 1, "z": 0.6},
        # Seen from the front: x rises to the right, and y towards the viewer, as down the table.
        "camera": {"eye": {"x": -1.1, "y": -1.6, "z": 0.95}, "center": {"z": -0.15}},
    }
    return Figure(height=HEIGHT, data=[surface], layout={"scene": scene, "margin": dict.fromkeys("lrtb", 0)})


def overview_figure(tables: Sequence[Map]) -> Figure:
    """Several maps and curves in one figure, one below the other."""
    rows = len(tables)
    figure = Figure(height=60 + 320 * rows, rows=rows, gaps=(0, 0.22 / rows))
    for row, table in enumerate(tables):
        title = label(f"{table.label}: {table.quantity.header}", 40)
        panel = _draw_field(
            figure, row, table.axes, table.breakpoints, table.values, title, colorscale="Viridis"
        )
        if table.y is not None:
            bottom, top = panel.axis("y")["domain"]
            figure.data[-1]["colorbar"] |= {"y": (bottom + top) / 2, "len": top - bottom}
    return figure


def change_figures(before: Map, after: Map, names: tuple[str, str] = ("Base", "New")) -> list[Figure]:
    """The base and the new map on one colour scale, and their difference."""
    both = np.append(before.values, after.values)
    change = after.values - before.values
    largest = float(abs(change).max()) or 1
    common = {"colorscale": "Viridis", "zmin": both.min(), "zmax": both.max()}
    signed = {"colorscale": [[0, BLUE], [0.5, "white"], [1, RED]], "zmin": -largest, "zmax": largest}
    views = [(names[0], before.values, common), (names[1], after.values, common), ("Change", change, signed)]
    figures = []
    for name, values, style in views:
        title = label(f"{name}: {after.quantity.header}", 40)
        figure, _ = field(after.axes, after.breakpoints, values, title, **style)
        figures.append(figure)
    return figures


def field(
    axes: Sequence[Channel], breakpoints: Sequence[Floats], values: Any, title: str, **style: Any
) -> tuple[Figure, Panel]:
    """Values over one axis as a line, over two as a heat map."""
    figure = Figure(height=HEIGHT)
    return figure, _draw_field(figure, 0, axes, breakpoints, values, title, **style)


def _draw_field(
    figure: Figure,
    row: int,
    axes: Sequence[Channel],
    breakpoints: Sequence[Floats],
    values: Any,
    title: str,
    **style: Any,
) -> Panel:
    if len(axes) == 1:
        panel = figure.panel(row, x=label(axes[0].header), y=title)
        panel.line(breakpoints[0], values, mode="lines+markers")
        return panel
    panel = figure.panel(row, x=label(axes[0].header), y=label(axes[1].header))
    panel.axis("y")["autorange"] = "reversed"  # y runs down, as in the table and the calibration file
    bar = {"title": {"text": title, "side": "right"}, "thickness": 12}
    panel.add(
        "heatmap", x=breakpoints[0], y=breakpoints[1], z=values, colorbar=bar, hovertemplate=_HOVER, **style
    )
    return panel


def map_table(table: Map, flagged: Flags) -> ReportTable:
    """The stored values, with x across and y down as in the calibration file."""
    heads = [table.label] if table.y is None else [number(y, 8) for y in table.y]
    values = np.atleast_2d(table.values)
    decimals = _exact_decimals(values)

    def text(value: float) -> str:
        return number(value, 5) if decimals is None else f"{value:.{decimals}f}"

    return ReportTable(
        header=[corner_label(table.axes), *(number(x, 8) for x in table.x)],
        rows=[[head, *map(text, row)] for head, row in zip(heads, values, strict=True)],
        flagged=flagged_cells(flagged),
        is_grid=True,
    )


def _exact_decimals(values: Floats) -> int | None:
    """The fewest decimals that show every value exactly; None if five do not."""
    for decimals in range(6):
        if np.array_equal(values.round(decimals), values):
            return decimals
    return None


def corner_label(axes: Sequence[Channel]) -> str:
    """The first cell of a grid's header, which names the rows and then the columns."""
    return " \\ ".join(axis.header for axis in reversed(axes))


def flagged_cells(marked: Flags) -> frozenset[tuple[int, int]]:
    """Where the marked values stand in a table whose first column holds the rows' names."""
    return frozenset((int(row), int(column) + 1) for row, column in np.argwhere(np.atleast_2d(marked)))
