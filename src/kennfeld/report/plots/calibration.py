"""Plots of a calibration: its active constraints, its margins, its cycles and the trade-off of a limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit, LimitAudit
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.maps.tables import place
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import listing
from kennfeld.core.maps import grid_points
from kennfeld.report.figure import BLUE, GREY, INK, RED, SERIES, Figure, label
from kennfeld.report.plots.maps import HEIGHT, field

_OTHER_CONSTRAINTS = {"": "#EEF2F6", "boundary": "#B9C3CE", "max_step": GREY, "range": "#4A5663"}
_MARGIN_COLOURS = [[0, "#8C2D04"], [0.4999, "#F6A15B"], [0.5, "#FFF6DF"], [0.56, "#CFE4F2"], [1, BLUE]]


def layers(axes: Sequence[Channel], breakpoints: Sequence[Floats]) -> list[str]:
    """In words, each combination of the breakpoints of the axes after x and y; [""] if there are none."""
    if len(axes) <= 2:
        return [""]
    return [place(axes[2:], position) for position in grid_points(tuple(breakpoints[2:]))]


def by_layer(values: NDArray[Any]) -> NDArray[Any]:
    """An array over all axes, as one over x and y for each of the `layers`."""
    return values.reshape(-1, *values.shape[-2:])


def constraint_figure(calibration: Calibration, layer: int = 0) -> Figure:
    """The constraint that is active in each cell."""
    figure = Figure(height=HEIGHT)
    panel = figure.panel(x=label(calibration.axes[0].header))
    x = calibration.breakpoints[0]
    y = None
    if len(calibration.axes) > 1:
        y = calibration.breakpoints[1]
        panel.axis("y")["title"]["text"] = label(calibration.axes[1].header)
        panel.axis("y")["autorange"] = "reversed"  # as in the maps
    panel.axis("y")["visible"] = y is not None
    colours = {limit.text: SERIES[at % len(SERIES)] for at, limit in enumerate(calibration.audit.limits)}
    for constraint, colour in (colours | _OTHER_CONSTRAINTS).items():
        cells = by_layer(calibration.binding)[layer] == constraint
        if not cells.any():
            continue
        panel.add(
            "heatmap",
            x=x,
            y=y,
            z=np.atleast_2d(np.where(cells, 1, np.nan)),
            xgap=1,
            ygap=1,
            colorscale=[[0, colour], [1, colour]],
            showscale=False,
            hoverinfo="x+y",
            hoverongaps=False,
        )
        panel.legend_square(label(constraint or "none", 60), colour, 13)
    figure.legend()
    return figure


def objective_figure(calibration: Calibration, name: str, layer: int = 0) -> Figure:
    """The predicted objective in each cell."""
    title = label(f"{name}, predicted", 40)
    figure, _ = field(
        calibration.axes,
        calibration.breakpoints,
        by_layer(calibration.cell_objective)[layer],
        title,
        colorscale="Cividis",
    )
    return figure


def margin_figure(audit: Audit, limit: LimitAudit, axes: Sequence[Channel]) -> Figure:
    """The margin of one limit at every point of the audit; the least over any axes after x and y."""
    margin = by_layer(limit.margin).min(axis=0)
    title = (
        "Margin" if len(axes) <= 2 else label(f"Least margin over {listing(a.name for a in axes[2:])}", 40)
    )
    largest = float(np.max(abs(limit.margin), where=np.isfinite(limit.margin), initial=1e-300))
    scale = {"colorscale": _MARGIN_COLOURS, "zmin": -largest, "zmax": largest}
    figure, panel = field(axes, audit.breakpoints, margin.astype(np.float32), title, **scale)
    points = grid_points(audit.breakpoints[:2])
    if len(axes) == 1:
        heights = limit.margin
        panel.line(points[[0, -1], 0], [0, 0], RED, "dash")
    else:
        heights = points[:, 1]
    unassured = limit.caution < 1
    marks = [
        ("Extrapolated", audit.extrapolated & ~unassured, "circle"),
        ("Not assured", unassured, "x"),
        ("Hole in the data", audit.holes, "circle-open"),
    ]
    for name, marked, symbol in marks:
        at = by_layer(marked).any(axis=0).ravel()
        if at.any():
            panel.points(
                points[at, 0], heights[at], INK, 5, name=name, marker={"symbol": symbol}, hoverinfo="skip"
            )
            figure.legend()
    return figure


def cycle_figures(calibration: Calibration) -> list[Figure]:
    """For each cycle, the share of its time that it spends in each cell."""
    figures = []
    for cycle in calibration.cycles.values():
        title = label(f"% of {cycle.source}", 40)
        figure, _ = field(
            calibration.axes,
            calibration.breakpoints,
            100 * by_layer(cycle.by_cell).sum(axis=0),
            title,
            colorscale="Blues",
            reversescale=True,
        )
        figures.append(figure)
    return figures


def trade_off_figure(calibration: Calibration, limited: str, goal: str) -> Figure:
    """The objective against the bound on the `limited` quantity."""
    passed = [point for point in calibration.sweep if point.passed]
    bounds = np.array([point.bound for point in passed], dtype=float)
    objectives = np.array([point.objective for point in passed], dtype=float)
    chosen = objectives == calibration.objective
    figure = Figure(height=HEIGHT)
    panel = figure.panel(x=label(f"Bound on {limited}", 80), y=label(goal, 50))
    panel.line(bounds, objectives, BLUE, mode="lines+markers", name="Maps that pass their audit")
    panel.points(bounds[chosen], objectives[chosen], RED, 12, name="These maps")
    figure.legend()
    return figure
