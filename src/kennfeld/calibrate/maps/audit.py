"""The check of what would be flashed: stored values, interpolated between the breakpoints.

It runs in NumPy on the maps themselves and takes nothing from the optimiser.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.cycle_means import totals
from kennfeld.calibrate.maps.problem import CLEAR_OF_ABORTS, Problem
from kennfeld.calibrate.problem.skill import NoSkill, lack_of_skill
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.stored import stored

# Of a limit's scale. Interpolation alone may miss a limit that a map sits on by the last digits.
ARITHMETIC = 1e-12
STEP_ARITHMETIC = 1e-12  # of a control's range
_ALL = slice(None)


@stored("audit.violation")
@dataclass(frozen=True)
class Violation:
    """A rule that the maps break at `count` points; at `place` they miss it the most, by `shortfall`."""

    rule: str
    count: int
    shortfall: float
    place: str
    extrapolated: bool

    def __str__(self) -> str:
        amount = f"is missed by {self.shortfall:.4g}" if np.isfinite(self.shortfall) else "has no value"
        others = f", the worst of {self.count} audit points" if self.count > 1 else ""
        outside = " (outside the measured region)" if self.extrapolated else ""
        where = f"at {self.place}" if self.place else "over the cycle"
        return f'"{self.rule}" {amount} {where}{outside}{others}'


@stored("audit.limit")
@dataclass(frozen=True, eq=False)
class LimitAudit:
    """One limit over the audit grid.

    Attributes:
        margin: The distance from the limit, in its own unit, after the allowance for uncertainty.
            Negative where it is broken.
        caution: 1 where the limit was applied at the stated confidence, 0 where on the predicted mean,
            and -1 where the model knows so little that only a certain violation would count.
    """

    text: str
    margin: Floats
    caution: Floats


@stored("audit.budget")
@dataclass(frozen=True)
class BudgetAudit:
    """One limit on means over cycles.

    Attributes:
        margin: The distance from the limit, in its own unit, after the `allowance` for uncertainty.
    """

    text: str
    margin: float
    allowance: float


@stored("audit")
@dataclass(frozen=True, eq=False)
class Audit:
    """The maps on a grid four times finer than their own. Arrays are indexed `[iy, ix]`.

    Attributes:
        unassured: The limits whose models cannot tell where they are broken.
    """

    breakpoints: tuple[Floats, ...]
    limits: tuple[LimitAudit, ...]
    budgets: tuple[BudgetAudit, ...]
    extrapolated: Flags
    holes: Flags
    violations: tuple[Violation, ...]
    unassured: tuple[NoSkill, ...]

    @property
    def passed(self) -> bool:
        """Does no audit point break any rule, and can the models judge every limit?"""
        return not self.violations and not self.unassured


def excesses(problem: Problem, values: Floats, points: Integers | slice = _ALL) -> Floats:
    """Each constraint's scaled excess at these audit points; positive where it is broken."""
    x = problem.grid.looked_up(values)[points]
    pairs = zip(problem.constraints, problem.caution, strict=True)
    rows = [
        constraint.excess.evaluate(x, caution[points]) / constraint.scale for constraint, caution in pairs
    ]
    return np.reshape(rows, (len(rows), len(x))) - ARITHMETIC


def audit(problem: Problem, values: Floats) -> Audit:
    """Check map values against every limit and budget, the hull and the rules for steps."""
    grid, region, model = problem.grid, problem.region, problem.model
    violations = []

    def note(rule: str, excess: Floats, points: Integers) -> None:
        if count := int((excess > 0).sum()):
            worst = int(points[excess.argmax()])
            outside = bool(region.extrapolated[worst])
            violations.append(
                Violation(rule, count, float(excess.max()), grid.place(grid.positions[worst]), outside)
            )

    limits: dict[str, LimitAudit] = {}
    for constraint, scaled, caution in zip(
        problem.constraints, excesses(problem, values), problem.caution, strict=True
    ):
        text, margin = constraint.limit.text, -scaled.reshape(grid.fine_shape) * constraint.scale
        margin = np.minimum(margin, limits[text].margin) if text in limits else margin
        limits[text] = LimitAudit(text, margin, caution.reshape(grid.fine_shape))
    for limit in limits.values():
        note(limit.text, -limit.margin.ravel(), np.arange(len(grid.positions)))
    limits.pop(CLEAR_OF_ABORTS, None)
    budgets: dict[str, BudgetAudit] = {}
    if problem.formulas.budgets:
        found = totals(problem, values)
        sides = zip(problem.formulas.budgets, found.excess.tolist(), found.allowances.tolist(), strict=True)
        for budget, excess, allowance in sides:
            if budget.text not in budgets or -excess < budgets[budget.text].margin:
                budgets[budget.text] = BudgetAudit(budget.text, -excess, allowance)
    violations += [Violation(b.text, 1, -b.margin, "", False) for b in budgets.values() if b.margin < 0]

    strays = grid.cell_points[region.strays(values)]
    x = grid.looked_up(values)
    gaps = (x[strays] - problem.region.boundary.nearest(x[strays], grid.free)) / model.boundary.span
    note(
        "inside the measured region (as a share of the inputs' ranges)", np.linalg.norm(gaps, axis=1), strays
    )
    for control, own, span in zip(grid.controls, grid.split(values), grid.span, strict=True):
        lower, upper, _ = control.edges
        for rule in control.rules:
            beyond = np.maximum(rule.low - (own[upper] - own[lower]), own[upper] - own[lower] - rule.high)
            if count := int((beyond > STEP_ARITHMETIC * span).sum()):
                place = control.place(upper[beyond.argmax()])
                violations.append(Violation(rule.name, count, float(beyond.max()), place, False))

    for control, own, low, high in zip(
        grid.controls, *map(grid.split, (values, grid.low, grid.high)), strict=True
    ):
        if values is not grid.base and (gaps := control.misfits(own, low, high)).any():
            name, place = (
                f"the range, steps and locks of {control.table.label}",
                control.place(int(gaps.argmax())),
            )
            violations.append(Violation(name, int((gaps > 0).sum()), float(gaps.max()), place, False))

    holes = model.in_hole(model.as_data(x)) & ~region.extrapolated
    at_cells = x[grid.cell_points[region.supported]]
    unassured = [
        lack_of_skill(model, constraint.excess, constraint.limit.text, region.boundary, at_cells)
        for constraint in problem.constraints
        if constraint.limit.tolerance is None and not constraint.is_against_aborts
    ]
    return Audit(
        breakpoints=grid.fine_breakpoints,
        limits=tuple(limits.values()),
        budgets=tuple(budgets.values()),
        extrapolated=region.extrapolated.reshape(grid.fine_shape),
        holes=holes.reshape(grid.fine_shape),
        violations=tuple(violations),
        unassured=tuple(found for found in unassured if found),
    )
