"""The report on cycles, budgets, the prices of limits and the gain over a base."""

import numpy as np

from kennfeld.calibrate.calibration import Base, Calibration
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.report.fields import HEIGHT, field
from kennfeld.report.figure import BLUE, RED, Figure, label
from kennfeld.report.page import Block, Bullets, Figures, Heading, Table, Text, count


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
