"""The report on a calibration: the maps, what holds each cell, the margins and the cost of smoothness."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.calibrate.audit import Audit, LimitAudit
from kennfeld.calibrate.calibration import Base, Calibration
from kennfeld.calibrate.settings import Calibrate
from kennfeld.calibrate.truth import TrueLoss
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import listing
from kennfeld.core.maps import Map, grid_points
from kennfeld.report.page import Block, Bullets, Figures, Heading, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.figure import BLUE, GREY, INK, RED, SERIES, Figure, label
from kennfeld.report.plots.maps import HEIGHT, change_figures, field, map_figures, map_table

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


def cycle_blocks(calibration: Calibration, *, with_figures: bool = True) -> list[Block]:
    """Where each cycle spends its time, and how each budget stands."""
    if not calibration.cycles:
        return []
    cycles = calibration.cycles.values()
    figures = [
        field(
            calibration.axes,
            calibration.breakpoints,
            100 * c.by_cell,
            label(f"% of {c.source}", 40),
            colorscale="Blues",
            reversescale=True,
        )[0]
        for c in cycles
    ]
    blocks: list[Block] = [
        Heading("Cycles"),
        Text("While the engine is motored, its fuel is cut: every cycle_mean counts zero for that time."),
        Table(
            ["Cycle", "Motoring, % of the time", "Outside the measured region, %"],
            [[cycle.source, 100 * cycle.motoring, 100 * cycle.outside] for cycle in cycles],
        ),
        Figures(figures * with_figures),
    ]
    if not calibration.base:
        blocks.append(
            Table(["Mean", "Expected"], [[text, value] for text, value in calibration.means.items()])
        )
    if budgets := calibration.audit.budgets:
        blocks.append(
            Table(
                ["Budget", "Expected margin", "Allowance for uncertainty", "Margin left"],
                [[b.text, b.margin + b.allowance, b.allowance, b.margin] for b in budgets],
                frozenset((at, 3) for at, budget in enumerate(budgets) if budget.margin < 0),
            )
        )
    return blocks


def gain_tile(calibration: Calibration, base: Base) -> tuple[str, str]:
    """The objective's change from the base with its interval, in per cent where that has a meaning."""
    change = calibration.objective - base.objective
    low, high = calibration.change_interval or (change, change)
    if base.objective * calibration.objective > 0:
        shown = [f"{100 * value / abs(base.objective):+.2f}%" for value in (change, low, high)]
    else:
        shown = [f"{value:+.3g}" for value in (change, low, high)]
    doubt = ", so it may be no gain" if low < 0 < high else ""
    return shown[0], f"against the base, predicted; 90% interval {shown[1]} to {shown[2]}{doubt}"


def gain_blocks(calibration: Calibration, settings: Calibrate) -> list[Block]:
    """The base's figures beside those of the new maps."""
    if (base := calibration.base) is None:
        return []
    pairs = {settings.goal: (base.objective, calibration.objective)}
    pairs |= {text: (base.means[text], value) for text, value in calibration.means.items()}
    rows: list[list[str | float | None]] = [
        [text, old, new, new - old, 100 * (new - old) / abs(old) if old * new > 0 else None]
        for text, (old, new) in pairs.items()
    ]
    blocks: list[Block] = [
        Heading("Against the base"),
        Table(["Predicted", "Base", "New", "Change", "%"], rows),
        Text(f"{settings.goal}: {' '.join(gain_tile(calibration, base))}."),
    ]
    if base.strays:
        blocks.append(
            Text(
                f"The base's settings lie outside the measured ones in {count(base.strays, 'cell')}, "
                "so its figures are extrapolated."
            )
        )
    if base.audit.violations:
        blocks += [
            Text("The base itself would not pass the audit:"),
            Bullets([f"{v}." for v in base.audit.violations]),
        ]
    return blocks


def price_blocks(calibration: Calibration, settings: Calibrate) -> list[Block]:
    """What each limit costs, and the sweep of one."""
    blocks: list[Block] = []
    if calibration.prices:
        blocks += [
            Heading("What each limit costs"),
            Text(f"The gain in {settings.goal} for each unit by which a limit is relaxed, to first order."),
            Table(
                ["Limit", "Gain for one unit"], [[text, gain] for text, gain in calibration.prices.items()]
            ),
        ]
    if calibration.relaxations:
        rows: list[list[str | float | None]] = [
            [text, amount] for text, amount in calibration.relaxations.items()
        ]
        blocks += [Heading("The smallest relaxation found"), Table(["Limit", "Relax by"], rows)]
    for side in settings.sweep:
        figure, sweep = Figure(HEIGHT), calibration.sweep
        panel = figure.panel(x=label(f"Bound on {side}", 80), y=label(settings.goal, 50))
        bounds, objectives = np.reshape([(p.bound, p.objective) for p in sweep if p.passed], (-1, 2)).T
        panel.line(bounds, objectives, BLUE, mode="lines+markers", name="Maps that pass their audit")
        own = objectives == calibration.objective
        panel.points(bounds[own], objectives[own], RED, 12, name="These maps")
        figure.legend()
        table = Table(
            ["Bound", settings.goal], [[p.bound, p.objective if p.passed else "cannot be met"] for p in sweep]
        )
        blocks += [Heading("The trade-off"), Figures([figure]), table]
    return blocks


def plan_blocks(plan: Dataset) -> list[Block]:
    """The points at which to confirm the maps."""
    shown = [(channel, column) for channel, column in plan.items() if not channel.name.endswith("_std")]
    return [
        Heading("Confirm at the bench"),
        Text(
            "Run these points (confirmation.csv), add the measured columns, and name the file in [confirm]."
        ),
        Table(
            [channel.header for channel, _ in shown],
            list(zip(*(column.tolist() for _, column in shown), strict=True)),
        ),
    ]


def truth_section(loss: TrueLoss, calibration: Calibration, objective: str) -> Section:
    """The loss against the engine's own optimum, and whether the limits truly hold."""
    has_share, cells = not np.isnan(loss.percent), loss.compared.size
    percent = f"{number(loss.percent, 2)}%" if has_share else number(loss.difference, 2)
    broken = {text: ~(excess <= 0) for text, excess in loss.excess.items()}
    over = f", over {count(int(loss.compared.sum()), 'cell')} of the measured region" * bool(
        loss.compared.any()
    )
    blocks: list[Block] = [
        Text(
            f"On the noise-free virtual engine, the maps lose {percent} in {objective} against the engine's "
            f"own optimum{over}. That optimum takes each point alone, right up to the limits, with no "
            "smoothing or rounding. All of this is simulated: a real engine has no such check."
        )
    ]
    if loss.compared.any() and has_share:
        beyond = np.any([np.zeros_like(loss.compared), *broken.values()], axis=0)
        shown = np.atleast_2d(np.where(loss.compared, loss.cell_percent.round(2), np.nan))
        x, *others = calibration.breakpoints
        names = [number(y) for y in others[0]] if others else [""]
        table = Table(
            [" \\ ".join(axis.header for axis in calibration.axes[::-1]), *map(number, x)],
            [[name, *row] for name, row in zip(names, shown.tolist(), strict=True)],
            frozenset((int(row), int(column) + 1) for row, column in np.argwhere(np.atleast_2d(beyond))),
            is_grid=True,
        )
        blocks += [Heading("Loss in each cell, %"), table]
    if loss.means:
        means = [(text, calibration.means[text], value) for text, value in loss.means.items()]
        blocks.append(Table(["Mean", "Predicted", "True"], means))
    if loss.budgets:
        blocks.append(
            Table(["Budget", "True margin"], [(text, -excess) for text, excess in loss.budgets.items()])
        )
    if broken:
        rows = [
            [text, f"{cells - where.sum()} of {cells}", float(np.nanmax(loss.excess[text][where], initial=0))]
            for text, where in broken.items()
        ]
        blocks += [
            Text(
                "A shaded cell is beyond a limit, or the engine does not run there. Extrapolated "
                "cells count too."
            ),
            Table(["Limit", "Cells where it truly holds", "Largest excess"], rows),  # type: ignore[arg-type]
        ]
    cautions = [
        f'On the virtual engine, "{text}" is broken in {where.sum()} of {count(cells, "cell")}.'
        for text, where in broken.items()
        if where.any()
    ]
    cautions += [
        f'On the virtual engine, "{text}" is broken.' for text, by in loss.budgets.items() if not by <= 0
    ]
    tiles = [(percent, f"true loss in {objective}, simulated")]
    return Section("True loss", blocks, tiles=tiles, cautions=cautions)
