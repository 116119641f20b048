"""The report on a calibration: the maps, what holds each cell, the margins and the cost of smoothness."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.calibrate.audit import Audit, LimitAudit
from kennfeld.calibrate.optimiser import Calibration
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import listing
from kennfeld.core.maps import Map, grid_points
from kennfeld.report.figure import BLUE, GREY, INK, RED, SERIES, Figure, Panel, label
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Tabs, Text, count, number

_HEIGHT = 420
_HOVER = "%{x:.5g}, %{y:.5g}: %{z:.5g}<extra></extra>"
_OTHER_CAUSES = {"": "#EEF2F6", "boundary": "#B9C3CE", "max_step": GREY, "range": "#4A5663"}
_MARGIN_COLOURS = [[0, "#8C2D04"], [0.4999, "#F6A15B"], [0.5, "#FFF6DF"], [0.56, "#CFE4F2"], [1, BLUE]]


def map_figures(table: Map, marks: dict[str, Flags] | None = None) -> list[Figure]:
    """A map as a heat map and a surface; a curve as a line."""
    title = label(table.quantity.header, 40)
    flat, panel = _field(table.axes, table.breakpoints, table.values, title, colorscale="Viridis")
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
    return [flat, Figure(_HEIGHT, data=[{"type": "surface", "showscale": False, **trace}], layout=layout)]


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


def calibration_section(calibration: Calibration, settings: Calibrate) -> Section:
    """Everything about the maps. Maps that failed their audit are not shown."""
    audit, tables = calibration.audit, calibration.tables
    goal = f"{'Minimise' if settings.minimize else 'Maximise'} {settings.minimize or settings.maximize}"
    confidence = (
        "on the predicted mean"
        if settings.confidence == 0.5
        else f"at {100 * settings.confidence:g}% confidence"
    )
    points = count(audit.extrapolated.size, "point")
    blocks: list[Block] = [Text(f"{goal}, as the mean over the cells inside the measured region.")]
    if audit.passed:
        marks = {"Extrapolated": calibration.extrapolated, "Hole in the data": calibration.holes}
        for table in tables:
            blocks += [Heading(f"{table.label}: {table.quantity.header}"), Figures(map_figures(table, marks))]
            blocks.append(map_table(table, calibration.extrapolated | calibration.holes))
    blocks += [Heading("What holds each cell back"), Figures(_cell_figures(calibration, settings))]
    if audit.limits:
        blocks += [
            Heading("Margins"),
            Text(
                f"The distance from each limit {confidence} (equalities on the mean), for the rounded maps "
                f"interpolated at {points}. It is negative where a limit is broken."
            ),
            _margin_table(audit, tables[0].axes),
            Tabs(
                [
                    (limit.text, [Figures([_margin_figure(audit, limit, tables[0].axes)])])
                    for limit in audit.limits
                ]
            ),
        ]
    if not audit.passed:
        details = calibration.failure.split("\n", 1)[1]
        return Section("Maps", blocks, ("bad", "The limits cannot be met: no maps were written", details))

    blocks += [Heading("What smoothness cost"), _cost_table(calibration, settings)]
    limits = len(audit.limits)
    held = f"hold {count(limits, 'limit')} {confidence}" if limits else "have no limits to hold"
    where = f"at all {points} of the audit" if limits else f"and were audited at {points}"
    if limits and any((limit.caution < 1).any() for limit in audit.limits):
        where = "wherever the models are sure enough to say so"
    labels = listing(table.label for table in tables)
    sentence = f"{goal}. Rounded and interpolated as in an ECU, the maps ({labels}) {held} {where}."
    tiles = [
        (number(calibration.objective), f"mean {settings.minimize or settings.maximize}, predicted"),
        (
            f"{(~calibration.extrapolated).sum()} of {calibration.extrapolated.size}",
            "cells inside the measured region",
        ),
    ]
    return Section(
        "Maps", blocks, ("good", "The maps passed their audit", sentence), tiles, cautions(calibration)
    )


def cautions(calibration: Calibration) -> list[str]:
    """Where the maps rest on less than measurements at the stated confidence."""
    audit, found = calibration.audit, []
    if outside := int(calibration.extrapolated.sum()):
        found.append(
            f"Outside the measured region, following their neighbours: {count(outside, 'cell')} "
            f"({count(int(audit.extrapolated.sum()), 'audit point')}). They are marked as extrapolated."
        )
    if holes := int(audit.holes.sum()):
        found.append(
            f"In holes of the data, where a model is less sure than at any measured point: "
            f"{count(int(calibration.holes.sum()), 'cell')} ({count(holes, 'audit point')})."
        )
    for limit in audit.limits:
        if unsure := int((limit.caution < 1).sum()):
            found.append(
                f'"{limit.text}" is not assured at {count(unsure, "extrapolated audit point")}, '
                "where the model knows too little."
            )
    if not calibration.converged:
        found.append(
            "The solver stopped before an optimum: the maps hold the limits, but better ones may exist."
        )
    return found


def _field(
    axes: Sequence[Channel], breakpoints: Sequence[Floats], values: Any, title: str, **style: Any
) -> tuple[Figure, Panel]:
    """Values over one axis as a line, over two as a heat map."""
    figure = Figure(_HEIGHT)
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


def _cell_figures(calibration: Calibration, settings: Calibrate) -> list[Figure]:
    table, binding = calibration.tables[0], calibration.binding
    colours = {limit.text: SERIES[at % len(SERIES)] for at, limit in enumerate(calibration.audit.limits)}
    figure = Figure(_HEIGHT)
    panel = figure.panel(
        x=label(table.axes[0].header), y="" if table.y is None else label(table.axes[1].header)
    )
    panel.axis("y")["visible"] = table.y is not None
    for cause, colour in (colours | _OTHER_CAUSES).items():
        if (cells := binding == cause).any():
            name, scale = label(cause or "nothing", 60), [[0, colour], [1, colour]]
            where = {
                "x": table.x,
                "y": table.y,
                "z": np.atleast_2d(np.where(cells, 1, np.nan)),
                "xgap": 1,
                "ygap": 1,
            }
            panel.add(
                "heatmap", colorscale=scale, showscale=False, hoverinfo="x+y", hoverongaps=False, **where
            )
            panel.points([None], [None], colour, 13, name=name, marker={"symbol": "square", "opacity": 1})
    figure.legend()
    title = label(f"{settings.minimize or settings.maximize}, predicted", 40)
    objective = _field(table.axes, table.breakpoints, calibration.cell_objective, title, colorscale="Cividis")
    return [figure, objective[0]]


def _margin_table(audit: Audit, axes: Sequence[Channel]) -> Table:
    points = grid_points(audit.breakpoints)
    rows = [
        [limit.text, limit.margin.min(), *points[limit.margin.argmin()], int((limit.margin < 0).sum())]
        for limit in audit.limits
    ]
    flagged = frozenset((at, 1) for at, limit in enumerate(audit.limits) if limit.margin.min() < 0)
    return Table(
        ["Limit", "Least margin", *(f"at {axis.header}" for axis in axes), "Points broken"], rows, flagged
    )


def _margin_figure(audit: Audit, limit: LimitAudit, axes: Sequence[Channel]) -> Figure:
    reach = float(np.max(abs(limit.margin), where=np.isfinite(limit.margin), initial=1e-300))
    scale = {"colorscale": _MARGIN_COLOURS, "zmin": -reach, "zmax": reach}
    figure, panel = _field(axes, audit.breakpoints, limit.margin.astype(np.float32), "Margin", **scale)
    points = grid_points(audit.breakpoints)
    heights = limit.margin if len(axes) == 1 else points[:, 1]
    if len(axes) == 1:
        panel.line(points[[0, -1], 0], [0, 0], RED, "dash")
    unsure = limit.caution < 1
    marks = {
        "Extrapolated": audit.extrapolated & ~unsure,
        "Not assured": unsure,
        "Hole in the data": audit.holes,
    }
    for (name, marked), symbol in zip(marks.items(), ("circle", "x", "circle-open"), strict=True):
        if (at := marked.ravel()).any():
            panel.points(
                points[at, 0], heights[at], INK, 5, name=name, marker={"symbol": symbol}, hoverinfo="skip"
            )
            figure.legend()
    return figure


def _cost_table(calibration: Calibration, settings: Calibrate) -> Table:
    sign, free = 1 if settings.minimize else -1, calibration.unsmoothed_objective
    stages = {
        "Each cell at its own optimum, within the limits": free,
        "With max_step and the curvature penalty": calibration.smooth_objective,
        "Rounded, with the limits held between the breakpoints too": calibration.objective,
    }
    # A percentage says nothing where the objective passes through zero.
    inside = calibration.cell_objective[~calibration.extrapolated]
    has_share = bool(inside.min() > 0 or inside.max() < 0)
    rows = [
        [
            stage,
            number(value, 6),
            sign * (value - free),
            100 * sign * (value - free) / abs(free) if has_share else None,
        ]
        for stage, value in stages.items()
    ]
    return Table(["Maps", "Mean objective", "Cost", "Cost, %"], rows)
