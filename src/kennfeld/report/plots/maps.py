"""Values over the axes of a map, as figures and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.maps import Map, grid_points
from kennfeld.report.page import Table, number
from kennfeld.report.plots.figure import BLUE, INK, RED, Figure, Panel, label

HEIGHT = 420
_HOVER = "%{x:.5g}, %{y:.5g}: %{z:.5g}<extra></extra>"


def map_figures(table: Map, marks: dict[str, Flags] | None = None) -> list[Figure]:
    """A map as a heat map and a surface; a curve as a line."""
    title = label(table.quantity.header, 40)
    flat, panel = field(table.axes, table.breakpoints, table.values, title, colorscale="Viridis")
    cells = grid_points(table.breakpoints)
    heights = table.values if table.y is None else cells[:, 1]
    for (name, marked), symbol in zip((marks or {}).items(), ("x", "circle"), strict=False):
        if (at := marked.ravel()).any():
            marker = {"symbol": symbol, "opacity": 1, "line": {"color": INK, "width": 1}}
            panel.points(cells[at, 0], heights[at], "white", 10, name=name, marker=marker, hoverinfo="skip")
            flat.legend()
    if table.y is None:
        return [flat]
    trace = {"x": table.x, "y": table.y, "z": table.values, "colorscale": "Viridis", "hovertemplate": _HOVER}
    titles = [*(label(axis.header) for axis in table.axes), label(table.label)]
    scene: dict[str, Any] = {f"{n}axis": {"title": {"text": t}} for n, t in zip("xyz", titles, strict=True)}
    scene |= {
        "aspectratio": {"x": 1, "y": 1, "z": 0.6},
        "camera": {"eye": {"x": -1.25, "y": -1.45, "z": 0.8}, "center": {"z": -0.15}},
    }
    layout = {"scene": scene, "margin": dict.fromkeys("lrtb", 0)}
    return [flat, Figure(HEIGHT, data=[{"type": "surface", "showscale": False, **trace}], layout=layout)]


def map_table(table: Map, flagged: Flags) -> Table:
    """The stored values, with x across and y down as in the calibration file."""
    corner = " \\ ".join(axis.header for axis in reversed(table.axes))
    heads = [table.label] if table.y is None else [number(y, 8) for y in table.y]
    values = np.atleast_2d(table.values)
    decimals = next((d for d in range(6) if np.array_equal(values.round(d), values)), None)
    rows = [
        [head, *(number(v, 5) if decimals is None else f"{v:.{decimals}f}" for v in row)]
        for head, row in zip(heads, values, strict=True)
    ]
    cells = frozenset((int(row), int(column) + 1) for row, column in np.argwhere(np.atleast_2d(flagged)))
    return Table([corner, *(number(x, 8) for x in table.x)], rows, cells, is_grid=True)


def change_figures(before: Map, after: Map) -> list[Figure]:
    """The base on the scale of both, and the difference from it."""
    both, change = np.append(before.values, after.values), after.values - before.values
    reach, header = float(abs(change).max()) or 1, after.quantity.header
    same = {"colorscale": "Viridis", "zmin": both.min(), "zmax": both.max()}
    signed = {"colorscale": [[0, BLUE], [0.5, "white"], [1, RED]], "zmin": -reach, "zmax": reach}
    shown = (("Base", before.values, same), ("New", after.values, same), ("Change", change, signed))
    return [
        field(after.axes, after.breakpoints, v, label(f"{n}: {header}", 40), **style)[0]
        for n, v, style in shown
    ]


def field(
    axes: Sequence[Channel], breakpoints: Sequence[Floats], values: Any, title: str, **style: Any
) -> tuple[Figure, Panel]:
    """Values over one axis as a line, over two as a heat map."""
    figure = Figure(HEIGHT)
    if len(axes) == 1:
        panel = figure.panel(x=label(axes[0].header), y=title)
        panel.line(breakpoints[0], values, mode="lines+markers")
    else:
        panel = figure.panel(x=label(axes[0].header), y=label(axes[1].header))
        bar = {
            "colorbar": {"title": {"text": title, "side": "right"}, "thickness": 12},
            "hovertemplate": _HOVER,
        }
        panel.add("heatmap", x=breakpoints[0], y=breakpoints[1], z=values, **bar | style)
    return figure, panel
