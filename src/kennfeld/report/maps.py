"""The report on a calibration: the maps, what holds each cell, the margins and the cost of smoothness."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.calibrate.audit import Audit, LimitAudit
from kennfeld.calibrate.calibration import Calibration
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import listing
from kennfeld.core.maps import Map, grid_points
from kennfeld.report.budgets import cycle_blocks, gain_blocks, gain_tile, plan_blocks, price_blocks
from kennfeld.report.fields import HEIGHT, change_figures, field, map_figures, map_table
from kennfeld.report.figure import BLUE, GREY, INK, RED, SERIES, Figure, label
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Tabs, Text, count, number

_OTHER_CAUSES = {"": "#EEF2F6", "boundary": "#B9C3CE", "max_step": GREY, "range": "#4A5663"}
_MARGIN_COLOURS = [[0, "#8C2D04"], [0.4999, "#F6A15B"], [0.5, "#FFF6DF"], [0.56, "#CFE4F2"], [1, BLUE]]


def calibration_section(
    calibration: Calibration, settings: Calibrate, plan: Dataset | None, reservation: str = ""
) -> Section:
    """Everything about the maps. Maps that failed their audit are not shown.

    Args:
        reservation: What the verdict must add about the data.
    """
    audit, tables, over_cells = calibration.audit, calibration.tables, settings.goal_is_over_cells
    goal = f"{'Minimise' if settings.minimize else 'Maximise'} {settings.goal}"
    confidence = (
        "on the predicted mean"
        if settings.confidence == 0.5
        else f"at {100 * settings.confidence:g}% confidence"
    )
    if settings.confidence > 0.5 and any("==" in limit for limit in settings.limits):
        confidence += " (equalities on the prediction)"
    points = count(audit.extrapolated.size, "point")
    blocks: list[Block] = [
        Text(goal + (", as the mean over the cells inside the measured region." if over_cells else "."))
    ]
    if audit.passed:
        blocks += [*gain_blocks(calibration, settings), *_map_blocks(calibration)]
    blocks += cycle_blocks(calibration)
    blocks += [Heading("What holds each cell back"), Figures(_cell_figures(calibration, settings))]
    if audit.limits:
        blocks += [
            Heading("Margins"),
            Text(
                f"The distance from each limit {confidence}, for the rounded maps "
                f"interpolated at {points}. It is negative where a limit is broken."
            ),
            margin_table(audit, calibration.axes),
            Tabs(
                [
                    (limit.text, [Figures([_margin_figure(audit, limit, calibration.axes)])])
                    for limit in audit.limits
                ]
            ),
        ]
    blocks += price_blocks(calibration, settings)
    if plan is None:
        details = calibration.failure.split("\n", 1)[1]
        return Section("Maps", blocks, ("bad", "The limits cannot be met: no maps were written", details))

    blocks += [Heading("What smoothness cost"), _cost_table(calibration, settings), *plan_blocks(plan)]
    limits = len(audit.limits) + len(audit.budgets)
    held = f"hold {count(limits, 'limit')} {confidence}" if limits else "have no limits to hold"
    where = f"at all {points} of the audit" if audit.limits else f"and were audited at {points}"
    if audit.budgets:
        where = f"over the cycle and {where}" if audit.limits else "over the cycle"
    if limits and any((limit.caution < 1).any() for limit in audit.limits):
        where = "wherever the models are sure enough to say so"
    labels = listing(table.label for table in tables)
    sentence = f"{goal}. Rounded and interpolated as in an ECU, the maps ({labels}) {held} {where}."
    sentence = f"{sentence} {reservation}".rstrip()
    tiles = [
        (number(calibration.objective), f"{'mean ' * over_cells}{settings.goal}, predicted"),
        (
            f"{(~calibration.extrapolated).sum()} of {calibration.extrapolated.size}",
            "cells inside the measured region",
        ),
    ]
    if calibration.base:
        tiles.insert(1, gain_tile(calibration, calibration.base))
    return Section(
        "Maps", blocks, ("good", "The maps passed their audit", sentence), tiles, cautions(calibration)
    )


def cautions(calibration: Calibration) -> list[str]:
    """Where the maps rest on less than measurements at the stated confidence."""
    audit, found = calibration.audit, []
    if outside := int(calibration.extrapolated.sum()):
        found.append(
            f"Outside the measured region{'' if calibration.base else ', following their neighbours'}: "
            f"{count(outside, 'cell')} ({count(int(audit.extrapolated.sum()), 'audit point')}). "
            f"They are marked as extrapolated.{_unmeasured_changes(calibration)}"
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
    found += [
        f"The models extrapolate for {cycle.outside:.1%} of {cycle.source}, which was not measured."
        for cycle in calibration.cycles.values()
        if cycle.outside
    ]
    if calibration.edits:
        found.append(
            f"Changed by hand after the optimisation, and audited again: {count(calibration.edits, 'cell')}."
        )
    if not calibration.converged:
        found.append(
            "The solver stopped before an optimum: the maps hold the limits, but better ones may exist."
        )
    return found


def _unmeasured_changes(calibration: Calibration) -> str:
    if calibration.base is None:
        return ""
    changes = []
    for table, before in zip(calibration.tables, calibration.base.tables, strict=True):
        outside = calibration.marks_of(table) == "extrapolated"
        if most := abs(table.values - before.values)[outside].max(initial=0):
            changes.append(f"{table.label} by up to {number(most)} {table.quantity.unit}".rstrip())
    return f" There, these differ from the base: {', '.join(changes)}." if changes else " They keep the base."


def _map_blocks(calibration: Calibration) -> list[Block]:
    blocks: list[Block] = []
    for at, table in enumerate(calibration.tables):
        own = calibration.marks_of(table)
        marks = {"Extrapolated": own == "extrapolated", "Hole in the data": own == "hole"}
        views: list[Block] = [Figures(map_figures(table, marks)), map_table(table, own != "")]
        if calibration.base:
            before = calibration.base.tables[at]
            change = replace(table, values=(table.values - before.values).round(9))
            others: list[Block] = [Figures(change_figures(before, table)), map_table(change, own != "")]
            views = [Tabs([("New map", views), ("Change from the base", others)])]
        blocks += [Heading(f"{table.label}: {table.quantity.header}"), *views]
    return blocks


def _cell_figures(calibration: Calibration, settings: Calibrate) -> list[Figure]:
    binding, (x, y, *_) = calibration.binding, (*calibration.breakpoints, None)
    assert x is not None
    table = Map("cells", x, y, np.zeros(binding.shape), axes=calibration.axes)
    colours = {limit.text: SERIES[at % len(SERIES)] for at, limit in enumerate(calibration.audit.limits)}
    figure = Figure(HEIGHT)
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
    shown = settings.goal if settings.goal_is_over_cells else f"In each cell: {next(iter(calibration.means))}"
    title = label(f"{shown}, predicted", 40)
    objective = field(table.axes, table.breakpoints, calibration.cell_objective, title, colorscale="Cividis")
    return [figure, objective[0]]


def margin_table(audit: Audit, axes: Sequence[Channel]) -> Table:
    """Where each limit is tightest."""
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
    figure, panel = field(axes, audit.breakpoints, limit.margin.astype(np.float32), "Margin", **scale)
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
        "With the rules for steps and the curvature penalty": calibration.smooth_objective,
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
    return Table(["Maps", "Objective", "Cost", "Cost, %"], rows)
