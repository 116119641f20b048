"""The report on `[calibrate]`: the maps, their constraints, margins and cycles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit
from kennfeld.calibrate.maps.result import Base, Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.units import NO_UNITS, FormulaUnits
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import listing
from kennfeld.core.maps import Map, grid_points
from kennfeld.ecu.functions import called_labels
from kennfeld.report.figure import unit_suffix
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Tile,
    Verdict,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.calibration import (
    constraint_figure,
    cycle_figures,
    layers,
    margin_figure,
    objective_figure,
    trade_off_figure,
)
from kennfeld.report.plots.maps import change_figures, map_figures, map_table
from kennfeld.report.sections.transient import cycle_run_blocks, cycle_run_findings, qualified_by_cycles

_MAX_LAYERS = 8  # that are drawn of the axes after x and y
_PREDICTED = "predicted_"  # how the names of predictions begin in confirmation.csv

_WARM_START = (
    "The solver started from the maps of an earlier run. In an empty folder it may end at other maps that "
    "are about as good. For maps that depend on the study alone, turn warm_start off."
)
_CONSTRAINTS_GUIDE = (
    'The first plot shows what holds each cell back. Besides a limit, that can be the "boundary" of the '
    'measured region, a "max_step" to a neighbour, or the end of a map\'s "range". The second plot shows the '
    "predicted objective."
)


def calibration_section(
    calibration: Calibration,
    settings: Calibrate,
    plan: Dataset | None,
    reservation: str = "",
    units: FormulaUnits = NO_UNITS,
) -> Section:
    """Everything about the maps. Maps that failed their audit are not shown.

    Args:
        plan: The points at which to confirm the maps; None if the limits cannot be met.
        reservation: What the verdict must add about the data.
        units: Those of the model's channels.
    """
    goal = _goal(settings)
    if settings.goal_is_over_cells:
        goal += ", as the mean over the cells inside the measured region"
    blocks: list[Block] = [Text(f"{goal}.")]
    if calibration.is_warm_started:
        blocks.append(Text(_WARM_START))
    if settings.functions:
        blocks += _function_blocks(settings)
    if calibration.audit.passed:
        blocks += _gain_blocks(calibration, settings, units)
        blocks += _parameter_blocks(calibration, settings)
        blocks += _map_blocks(calibration)
    blocks += _cycle_blocks(calibration, settings, units)
    if calibration.audit.passed:
        blocks += _blocks_in_time(calibration, settings)
    blocks += _constraint_blocks(calibration, settings)
    blocks += _margin_blocks(calibration, settings, units)
    blocks += _price_blocks(calibration, settings, units)
    if plan is None:
        details = "\n".join([*calibration.reasons, calibration.remedy]).rstrip()
        verdict = Verdict("bad", "The limits cannot be met: no maps were written", details)
        return Section("Maps", blocks, verdict=verdict)

    blocks += [Heading("The cost of smoothness"), _cost_table(calibration, settings, units)]
    blocks += _confirmation_blocks(plan, is_dynamic=bool(calibration.runs))
    sentence = f"{_audit_sentence(calibration, settings)} {reservation}".rstrip()
    verdict = Verdict("good", "The maps passed their audit", sentence)
    return Section(
        "Maps",
        blocks,
        verdict=qualified_by_cycles(verdict, calibration.runs.values()),
        tiles=_tiles(calibration, settings, units),
        cautions=cautions(calibration),
    )


def _blocks_in_time(calibration: Calibration, settings: Calibrate) -> list[Block]:
    runs = {"New": calibration.runs}
    if calibration.base:
        runs["Base"] = calibration.base.runs
    return cycle_run_blocks(runs, settings)


def _function_blocks(settings: Calibrate) -> list[Block]:
    """How the ECU is taken to compute each input."""
    rows: list[Row] = []
    formulas = {}
    for name, function in settings.functions.items():
        if isinstance(function, str):
            formulas[name] = function
            continue
        for variable, modes in settings.modes.items():
            for mode, text in function.items():
                formulas[f"{name} in {mode} ({variable} = {modes[mode]:g})"] = text
    for name, text in formulas.items():
        kept = [label for label in called_labels(text) if label not in settings.tables]
        rows.append([name, text, ", ".join(kept)])
    return [Heading("The ECU's functions"), ReportTable(["Input", "Function", "Tables that are kept"], rows)]


def _goal(settings: Calibrate) -> str:
    verb = "Minimise" if settings.minimize else "Maximise"
    return f"{verb} {settings.goal}"


def confidence_in_words(settings: Calibrate) -> str:
    """How surely the limits are to hold."""
    if settings.confidence == 0.5:
        return "on the predicted mean"
    text = f"at {100 * settings.confidence:g}% confidence"
    if settings.confidence > 0.5 and any("==" in limit for limit in settings.limits):
        text += " (equalities on the prediction)"
    return text


def _audit_sentence(calibration: Calibration, settings: Calibrate) -> str:
    table_labels = [table.label for table in calibration.tables]
    labels = listing([*table_labels, *(scalar.label for scalar in calibration.scalars)])
    opening = f"{_goal(settings)}. Rounded and interpolated as in an ECU, the maps ({labels})"
    return f"{opening} {what_was_audited(calibration, settings)}."


def what_was_audited(calibration: Calibration, settings: Calibrate) -> str:
    """Which limits maps that passed meet, and where. It continues a sentence whose subject is the maps."""
    audit = calibration.audit
    limits = len(audit.limits) + len(audit.budgets)
    points = count(audit.extrapolated.size, "point")
    if not limits:
        return f"have no limits to meet and were audited at {points}"
    is_partly_checked = any((limit.caution < 1).any() for limit in audit.limits)
    where = f"at all {points} of the audit"
    if is_partly_checked:
        where = "wherever the models' uncertainty is small enough to check"
    if calibration.runs and audit.limits:
        return f"meet {_limits_in_time(audit, settings, where)}"
    if not audit.limits:
        where = "over the cycle"
    elif audit.budgets and not is_partly_checked:
        where = f"over the cycle and {where}"
    return f"meet {count(limits, 'limit')} {confidence_in_words(settings)} {where}"


def _limits_in_time(audit: Audit, settings: Calibrate, where: str) -> str:
    """With a dynamic model, a local limit is audited twice, unless it is in `steady_only`."""
    in_time = len(audit.margins_in_time)
    steady_only = len(audit.limits) - in_time
    parts = []
    if steady_only:
        parts.append(f"{count(steady_only, 'limit')} in steady running only")
    if in_time:
        parts.append(f"{count(in_time, 'limit')} at every time step and in steady running")
    text = f"{' and '.join(parts)} {where}"
    if audit.budgets:
        text = f"{count(len(audit.budgets), 'budget')} over the cycle, and {text}"
    return f"{text}, {confidence_in_words(settings)}"


def _tiles(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> list[Tile]:
    objective = f"mean {settings.goal}" if settings.goal_is_over_cells else settings.goal
    unit = units.of_objective(settings.goal)
    tiles = [Tile(with_unit(calibration.objective, unit), f"{objective}, predicted")]
    if calibration.base:
        tiles.append(_gain_tile(calibration, calibration.base))
    inside = ~calibration.extrapolated
    tiles.append(Tile(f"{inside.sum()} of {inside.size}", "cells inside the measured region"))
    return tiles


def cautions(calibration: Calibration) -> list[str]:
    """Where the maps are not backed by measurements at the stated confidence."""
    audit = calibration.audit
    found = []
    if calibration.extrapolated.any():
        found.append(_extrapolation_caution(calibration))
    if audit.holes.any():
        cells = count(int(calibration.holes.sum()), "cell")
        points = count(int(audit.holes.sum()), "audit point")
        found.append(
            f"The maps have {cells} and {points} in holes of the data, where a model's uncertainty is larger "
            "than at any measured point."
        )
    for limit in audit.limits:
        unassured = int((limit.caution < 1).sum())
        if unassured:
            found.append(
                f'"{limit.text}" is not assured at {count(unassured, "extrapolated audit point")}, '
                "where the model's uncertainty is too large."
            )
    for cycle in calibration.cycles.values():
        if cycle.outside:
            found.append(f"The models extrapolate for {cycle.outside:.1%} of {cycle.source}.")
    found += [f"With these maps, {finding}." for finding in cycle_run_findings(calibration.runs)]
    for each in calibration.unaudited:
        found.append(
            "The changed tables also act beyond the axes and fixed inputs, where no limit was checked: "
            f"{each.setting.name} changes by up to {with_unit(abs(each.change), each.setting.unit)}, "
            f"at {each.place}."
        )
    if calibration.added:
        found.append(f"These labels were added to the base, which lacked them: {listing(calibration.added)}.")
    if calibration.edits:
        cells = count(calibration.edits, "cell")
        found.append(f"The maps were changed by hand in {cells} after the optimisation, and audited again.")
    if not calibration.converged:
        found.append(
            "The solver stopped before an optimum: the maps meet the limits, but better ones may exist."
        )
    return found


def _extrapolation_caution(calibration: Calibration) -> str:
    cells = count(int(calibration.extrapolated.sum()), "cell")
    points = count(int(calibration.audit.extrapolated.sum()), "audit point")
    amount = f"The maps have {cells} and {points} outside the measured region, marked as extrapolated."
    if calibration.strategy is not None:
        return (
            f"{amount} A table's cell that serves measured points too is optimised for those, "
            "so the settings outside may have changed."
        )
    if calibration.base is None:
        return f"{amount} Such cells follow their neighbours."
    changes = []
    for table, before in zip(calibration.tables, calibration.base.tables, strict=True):
        outside = calibration.marks_of(table) == "extrapolated"
        largest = abs(table.values - before.values)[outside].max(initial=0)
        if largest:
            changes.append(f"{table.label} by up to {with_unit(largest, table.quantity.unit)}")
    if changes:
        return f"{amount} There, these differ from the base: {', '.join(changes)}."
    return f"{amount} Such cells keep the base."


def _parameter_blocks(calibration: Calibration, settings: Calibrate) -> list[Block]:
    if not calibration.scalars:
        return []
    rows: list[Row] = []
    for at, scalar in enumerate(calibration.scalars):
        own = settings.parameters[scalar.label]
        start = calibration.base.scalars[at].value if calibration.base else own.start
        allowed = " to ".join(map(number, own.range or ()))
        if own.fixed:
            allowed = "fixed"
        elif own.pinned is not None:
            allowed = "pinned"
        rows.append([scalar.quantity.header, start, number(scalar.value, 6), allowed])
    blocks: list[Block] = [
        Heading("Parameters"),
        ReportTable(["Parameter", "Start", "New", "Range"], rows),
        Text("The parameters belong to the maps, but only the DCM and CDFX files hold them."),
    ]
    for scalar in calibration.scalars:
        if scalar.storable:
            blocks.append(Text(f"{scalar.label}: {scalar.storable.describe()}"))
    return blocks


def marked_table_blocks(table: Map, marks: NDArray[np.str_]) -> list[Block]:
    """A table's figures and values, with the cells that lack measurements marked."""
    named = {"Extrapolated": marks == "extrapolated", "Hole in the data": marks == "hole"}
    blocks: list[Block] = [Figures(map_figures(table, named)), map_table(table, marks != "")]
    if (marks != "").any():
        blocks.append(Text("A shaded cell lies outside the measured region, or in a hole of the data."))
    return blocks


def _map_blocks(calibration: Calibration) -> list[Block]:
    blocks: list[Block] = []
    for at, table in enumerate(calibration.tables):
        marks = calibration.marks_of(table)
        views = marked_table_blocks(table, marks)
        if calibration.base:
            before = calibration.base.tables[at]
            change = replace(table, values=(table.values - before.values).round(9))
            changes: list[Block] = [Figures(change_figures(before, table)), map_table(change, marks != "")]
            views = [Tabs([("New map", views), ("Change from the base", changes)])]
        blocks.append(Heading(f"{table.label}: {table.quantity.header}"))
        if table.storable:
            blocks.append(Text(table.storable.describe()))
        blocks += views
    for table in calibration.derived:
        outside = calibration.marks_of(table) == "extrapolated"
        blocks.append(Heading(f"{table.label}: {table.quantity.header}, predicted at these settings"))
        blocks += [Figures(map_figures(table, {"Extrapolated": outside})), map_table(table, outside)]
    if calibration.round_trip:
        blocks += [
            Heading("The round trip"),
            Text("The error is the difference between a demand and the prediction at the settings it gets."),
            ReportTable(["Limit", "Largest error"], list(calibration.round_trip.items())),
        ]
    return blocks


def _gain_tile(calibration: Calibration, base: Base) -> Tile:
    """The objective's change from the base with its interval, in per cent unless its sign changes."""

    def text(value: float) -> str:
        if base.objective * calibration.objective > 0:
            return f"{100 * value / abs(base.objective):+.2f}%"
        return f"{value:+.3g}"

    change = calibration.objective - base.objective
    low, high = calibration.change_interval or (change, change)
    caption = f"against the base, predicted with a 90% interval of {text(low)} to {text(high)}"
    if low < 0 < high:
        caption += ", so it may be no gain"
    return Tile(text(change), caption)


def figure_header(text: str, settings: Calibrate, units: FormulaUnits) -> str:
    """The objective or a `cycle_mean` with its unit, such as "cycle_mean(nox) [g/h]"."""
    unit = units.of_objective(text) if text == settings.goal else units.of_figure(text)
    return f"{text}{unit_suffix(unit)}"


def _gain_blocks(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    """The base's figures beside those of the new maps."""
    base = calibration.base
    if base is None:
        return []
    pairs = {settings.goal: (base.objective, calibration.objective)}
    pairs |= {text: (base.means[text], value) for text, value in calibration.means.items()}
    rows: list[Row] = []
    for text, (old, new) in pairs.items():
        percent = 100 * (new - old) / abs(old) if old * new > 0 else None
        rows.append([figure_header(text, settings, units), old, new, new - old, percent])
    gain = _gain_tile(calibration, base)
    blocks: list[Block] = [
        Heading("Against the base"),
        ReportTable(["Predicted", "Base", "New", "Change", "%"], rows),
        Text(f"{settings.goal} changes by {gain.value} {gain.caption}."),
    ]
    if base.cells_outside:
        text = (
            f"The base's settings lie outside the measured ones in {count(base.cells_outside, 'cell')}, "
            "so its figures are extrapolated."
        )
        blocks.append(Text(text))
    if base.audit.violations:
        blocks.append(Text("The base itself would not pass the audit:"))
        blocks.append(Bullets([f"{violation}." for violation in base.audit.violations]))
    return blocks


def _cycle_blocks(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    """Where each cycle spends its time, and the margin of each budget."""
    if not calibration.cycles:
        return []
    shares: list[Row] = [
        [cycle.source, 100 * cycle.motoring, 100 * cycle.outside] for cycle in calibration.cycles.values()
    ]
    blocks: list[Block] = [Heading("Cycles")]
    if not calibration.runs:
        blocks.append(
            Text("While the engine is motored, its fuel is cut: every cycle_mean counts zero for that time.")
        )
    blocks.append(ReportTable(["Cycle", "Motoring, % of the time", "Outside the measured region, %"], shares))
    blocks.append(Figures(cycle_figures(calibration)))
    if not calibration.base:
        means = [(figure_header(text, settings, units), value) for text, value in calibration.means.items()]
        blocks.append(ReportTable(["Mean", "Expected"], means))
    budgets = calibration.audit.budgets
    if budgets:
        table = ReportTable(
            header=["Budget", "Expected margin", "Allowance for uncertainty", "Margin left", "Unit"],
            rows=[
                [
                    budget.text,
                    budget.margin + budget.allowance,
                    budget.allowance,
                    budget.margin,
                    units.of_margin(budget.text),
                ]
                for budget in budgets
            ],
            flagged=frozenset((at, 3) for at, budget in enumerate(budgets) if budget.margin < 0),
        )
        blocks.append(table)
    return blocks


def _constraint_blocks(calibration: Calibration, settings: Calibrate) -> list[Block]:
    objective = settings.goal
    if not settings.goal_is_over_cells:
        objective = f"In each cell: {next(iter(calibration.means))}"
    titles = layers(calibration.axes, calibration.breakpoints)
    tabs: list[tuple[str, list[Block]]] = []
    for at in np.unique(np.linspace(0, len(titles) - 1, _MAX_LAYERS).round().astype(int)).tolist():
        figures = [constraint_figure(calibration, at), objective_figure(calibration, objective, at)]
        tabs.append((titles[at], [Figures(figures)]))
    blocks: list[Block] = [Heading("The active constraint in each cell"), Text(_CONSTRAINTS_GUIDE)]
    if len(tabs) == 1:
        return [*blocks, *tabs[0][1]]
    return [*blocks, Tabs(tabs)]


def _margin_blocks(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    audit = calibration.audit
    if not audit.limits:
        return []
    text = (
        f"A margin is the distance from a limit {confidence_in_words(settings)}, and is negative where the "
        f"limit is violated. The rounded maps are interpolated at {count(audit.extrapolated.size, 'point')}."
    )
    if audit.margins_in_time:
        text += " These points are in steady running. Only the last column is from the time steps of a cycle."
    tabs = [
        (limit.text, [Figures([margin_figure(audit, limit, calibration.axes)])]) for limit in audit.limits
    ]
    return [Heading("Margins"), Text(text), margin_table(audit, calibration.axes, units), Tabs(tabs)]


def margin_table(audit: Audit, axes: Sequence[Channel], units: FormulaUnits) -> ReportTable:
    """Where each limit is tightest in steady running, and its least margin during cycles in time."""
    points = grid_points(audit.breakpoints)
    rows: list[Row] = []
    for limit in audit.limits:
        tightest = points[limit.margin.argmin()]
        violations = int((limit.margin < 0).sum())
        rows.append([limit.text, limit.margin.min(), units.of_margin(limit.text), *tightest, violations])
    header = ["Limit", "Minimum margin", "Unit", *(f"at {axis.header}" for axis in axes), "Violations"]
    flagged = {(at, 1) for at, limit in enumerate(audit.limits) if limit.margin.min() < 0}
    if audit.margins_in_time:
        margins = [audit.margins_in_time.get(limit.text) for limit in audit.limits]
        rows = [[*row, margin] for row, margin in zip(rows, margins, strict=True)]
        flagged |= {(at, len(header)) for at, margin in enumerate(margins) if (margin or 0) < 0}
        header.append("Minimum margin during a cycle")
    return ReportTable(header=header, rows=rows, flagged=frozenset(flagged))


def _price_blocks(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    """The shadow price of each limit, and the sweep of one."""
    blocks: list[Block] = []
    goal = figure_header(settings.goal, settings, units)
    if calibration.prices:
        prices = [(text, price, units.of_margin(text)) for text, price in calibration.prices.items()]
        blocks += [
            Heading("What each limit costs"),
            Text(f"To first order, {goal} improves by this much for each unit by which a limit is relaxed."),
            ReportTable(["Limit", "Gain for one unit", "Unit of the limit"], prices),
        ]
    if calibration.relaxations:
        amounts = [(text, amount, units.of_margin(text)) for text, amount in calibration.relaxations.items()]
        blocks += [
            Heading("The smallest relaxation found"),
            ReportTable(["Limit", "Relax by", "Unit"], amounts),
        ]
    for limited in settings.sweep:
        rows: list[Row] = [
            [point.bound, point.objective if point.passed else "cannot be met"] for point in calibration.sweep
        ]
        blocks += [
            Heading("The trade-off"),
            Figures([trade_off_figure(calibration, limited, goal)]),
            ReportTable(["Bound", goal], rows),
        ]
    return blocks


def _cost_table(calibration: Calibration, settings: Calibrate, units: FormulaUnits) -> ReportTable:
    sign = 1 if settings.minimize else -1
    best = calibration.unsmoothed_objective
    first = "Each cell at its own optimum, within the limits"
    if settings.functions:
        first = "The best that the functions allow, within the limits"
    stages = {
        first: best,
        "With the step limits and the curvature penalty": calibration.smooth_objective,
        "Rounded, with the limits met between the breakpoints too": calibration.objective,
    }
    # A percentage says nothing where the objective passes through zero.
    inside = calibration.cell_objective[~calibration.extrapolated]
    has_one_sign = inside.min() > 0 or inside.max() < 0
    rows: list[Row] = []
    for stage, value in stages.items():
        cost = sign * (value - best)
        percent = 100 * cost / abs(best) if has_one_sign else None
        rows.append([stage, number(value, 6), cost, percent])
    unit = unit_suffix(units.of_objective(settings.goal))
    return ReportTable(["Maps", f"Objective{unit}", f"Cost{unit}", "Cost, %"], rows)


def _confirmation_blocks(plan: Dataset, *, is_dynamic: bool) -> list[Block]:
    """The points at which to confirm the maps."""
    shown = {}
    for channel, column in plan.items():
        if not channel.name.startswith(_PREDICTED):
            shown[channel.header] = column.tolist()
        elif not channel.name.endswith("_std"):
            shown[f"predicted {channel.header.removeprefix(_PREDICTED)}"] = (
                column.tolist()
            )  # so that it wraps
    text = (
        "Run these points, add the measured columns to a copy of confirmation.csv, "
        "and name that copy in [confirm]."
    )
    if is_dynamic:
        text = (
            "Run each cycle with the new maps. Its cycle-run file has the settings and the predictions in "
            "time. If the bench differs, these steady points from confirmation.csv show where."
        )
    return [
        Heading("Confirm at the bench"),
        Text(text),
        ReportTable(list(shown), list(zip(*shown.values(), strict=True))),
    ]
