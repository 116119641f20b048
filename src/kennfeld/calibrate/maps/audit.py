"""The check of what would be flashed: stored values, interpolated between the breakpoints.

It takes the problem and the values, and nothing from the optimiser: no working set, margin, multiplier or
derivative. It evaluates the model in NumPy at every audit point and at every point of every cycle, and at
the `kinks` that these values put between the audit points. So its verdict holds however the values were
found, and it judges a base or an edited map in the same way.
Which cells count as extrapolated is part of the problem; `rounding.round_maps` may add to them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.cycle_means import totals
from kennfeld.calibrate.maps.limits_in_time import limits_in_time
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.rates import too_fast
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.model_checks import NoSkill, unassured_limits
from kennfeld.calibrate.problem.quantities import CLEAR_OF_ABORTS
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.stored import stored

# Of a limit's scale. Interpolation alone may miss a limit that a map sits on by the last digits.
LIMIT_ROUND_OFF = 1e-12
STEP_ROUND_OFF = 1e-12  # of a control's range
_MAX_EXTRAPOLATION = 0.25  # beyond a control's measured range, as a share of it
_ALL = slice(None)

FUNCTION_RULE = "the function of "  # how the rule begins that a function has a value everywhere


@stored("audit.violation")
@dataclass(frozen=True)
class Violation:
    """A rule that the maps break at `count` points; at `place` they miss it the most, by `shortfall`.

    Attributes:
        rule: The limit as it was written, or the name of another rule.
        count: How many audit points, cells or pairs of cells break it.
        shortfall: In the rule's own unit; infinite where its formula has no value.
        place: The worst operating point in words; empty for a limit over a cycle.
        extrapolated: Whether that point lies outside the measured region.
        in_time: Whether it is broken during a cycle, so that `count` is of time steps.

    Example:
        >>> print(Violation("knock <= 1", count=1, shortfall=0.2, place="speed = 1000", extrapolated=False))
        "knock <= 1" is missed by 0.2 at speed = 1000
    """

    rule: str
    count: int
    shortfall: float
    place: str
    extrapolated: bool
    in_time: bool = field(default=False, kw_only=True)

    def __str__(self) -> str:
        amount = f"is missed by {self.shortfall:.4g}" if np.isfinite(self.shortfall) else "has no value"
        points = "time steps" if self.in_time else "audit points"
        others = f", the worst of {self.count} {points}" if self.count > 1 else ""
        outside = " (outside the measured region)" if self.extrapolated else ""
        where = f"at {self.place}" if self.place else "over the cycle"
        return f'"{self.rule}" {amount} {where}{outside}{others}'


@stored("audit.limit")
@dataclass(frozen=True, eq=False)
class LimitAudit:
    """One limit over the audit grid.

    Attributes:
        margin: The distance from the limit, in its own unit, after the allowance for uncertainty.
            Negative where it is broken. A kink between the audit points counts for the nearest one.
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
        breakpoints: Of the audit grid, x first.
        limits: The margin of each local limit at each audit point.
        budgets: The margin of each limit over a cycle.
        extrapolated: The audit points outside the measured region.
        holes: Those inside it where a model is less certain than at any measured point left out.
        violations: Every rule that is broken.
        unassured: The limits whose models cannot tell where they are broken.
        margins_in_time: With a dynamic model, each local limit's least margin at any step of the cycles.
            It lacks those of `steady_only`.

    Example:
        >>> from kennfeld.calibrate import Calibrate, optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "torque": 100 + spark}
        >>> model = Polynomial(degree=1).fit(data, inputs=["speed", "spark"], outputs=["torque"])
        >>> axes = {"speed": [2000, 4000]}
        >>> maps = {"spark": {"resolution": 1}}
        >>> settings = Calibrate(maximize="torque", limits=["spark <= 30.6"], axes=axes, maps=maps)
        >>> audit = optimise_maps(model, settings).audit
        >>> audit.passed, round(float(audit.limits[0].margin.min()), 1)
        (True, 0.6)
    """

    breakpoints: tuple[Floats, ...]
    limits: tuple[LimitAudit, ...]
    budgets: tuple[BudgetAudit, ...]
    extrapolated: Flags
    holes: Flags
    violations: tuple[Violation, ...]
    unassured: tuple[NoSkill, ...]
    margins_in_time: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Does no audit point break any rule, and can the models judge every limit?"""
        return not self.violations and not self.unassured

    @property
    def least_margins(self) -> dict[str, float]:
        """For each limit and budget, its smallest margin."""
        margins = {limit.text: float(limit.margin.min()) for limit in self.limits}
        for text, margin in self.margins_in_time.items():
            margins[text] = min(margins[text], margin)
        return margins | {budget.text: budget.margin for budget in self.budgets}


def excesses(problem: MapProblem, values: Floats, points: Integers | slice = _ALL) -> Floats:
    """Each constraint's scaled excess at these audit points; positive where it is broken."""
    return problem.scaled_excesses(problem.grid.looked_up(values)[points], points) - LIMIT_ROUND_OFF


@dataclass(frozen=True, eq=False)
class KinkAudit:
    """The kinks between the audit points.

    Attributes:
        nearest: The audit point of each, which says how strictly a limit applies.
        excess: Scaled, for each constraint and kink.
        range_excess: For each kink and control, by how much the setting leaves its range.
    """

    positions: Floats
    nearest: Integers
    excess: Floats
    range_excess: Floats


def audit_kinks(problem: MapProblem, values: Floats) -> KinkAudit:
    """Find the kinks of the functions with these values, and evaluate the limits there."""
    grid = problem.grid
    crossings = grid.crossings(values)
    excess = np.zeros((len(problem.constraints), 0))
    beyond = np.zeros((0, grid.control_count))
    if len(crossings.nearest):
        x = grid.looked_up(values, crossings.positions)
        excess = problem.scaled_excesses(x, crossings.nearest) - LIMIT_ROUND_OFF
        beyond = grid.beyond_allowed(crossings.positions, x[:, grid.columns])
    return KinkAudit(
        positions=crossings.positions, nearest=crossings.nearest, excess=excess, range_excess=beyond
    )


def range_excess(grid: Grid, values: Floats) -> Floats:
    """For each audit point and control, by how much a function of several tables leaves its range."""
    return grid.beyond_allowed(grid.positions, grid.looked_up(values)[:, grid.columns])


def audit(problem: MapProblem, values: Floats) -> Audit:
    """Check map values against every limit and budget, the measured region and each map's own rules."""
    grid = problem.grid
    x = grid.looked_up(values)
    kinks = audit_kinks(problem, values)
    positions = np.vstack([grid.positions, kinks.positions])
    points = np.r_[np.arange(len(x)), kinks.nearest]
    margins = _margins(problem, np.hstack([excesses(problem, values), kinks.excess]))
    limits = _audit_limits(problem, margins, points)
    budgets = _audit_budgets(problem, values)

    violations = []
    for text, margin in margins.items():
        violations += _violation_at(problem, text, -margin, points, positions)
    margins_in_time, violations_in_time = _audit_in_time(problem, values)
    violations += violations_in_time
    for budget in budgets:
        if budget.margin < 0:
            violations.append(
                Violation(rule=budget.text, count=1, shortfall=-budget.margin, place="", extrapolated=False)
            )
    violations += _boundary_violations(problem, values)
    beyond_range = np.vstack([range_excess(grid, values), kinks.range_excess])
    for control, excess in zip(grid.controls, beyond_range.T, strict=True):
        rule = f"the measured range of {control.name}"
        violations += _violation_at(problem, rule, excess, points, positions)
    violations += _far_settings(problem, x)
    violations += _violations_around(grid, values)
    violations += _undefined_settings(grid, values)
    violations += _step_violations(problem, values)
    violations += _rate_violations(problem, values)
    if values is not grid.base:  # a base need not lie within the ranges and on the steps of the new maps
        violations += _value_violations(problem, values)

    extrapolated = problem.cell_region.extrapolated
    holes = problem.model.in_hole(problem.model.as_data(grid.model_inputs(x))) & ~extrapolated
    return Audit(
        breakpoints=grid.fine_breakpoints,
        limits=tuple(limit for limit in limits if limit.text != CLEAR_OF_ABORTS),
        budgets=tuple(budgets),
        extrapolated=extrapolated.reshape(grid.fine_shape),
        holes=holes.reshape(grid.fine_shape),
        violations=tuple(violations),
        margins_in_time=margins_in_time,
        unassured=unassured_limits(
            problem.model, problem.constraints, problem.measured_region.region, x[problem.supported_points]
        ),
    )


def _margins(problem: MapProblem, scaled_excesses: Floats) -> dict[str, Floats]:
    """By limit. A range or an equality has two sides, of which the smaller margin counts."""
    margins: dict[str, Floats] = {}
    for constraint, excess in zip(problem.constraints, scaled_excesses, strict=True):
        text = constraint.limit.text
        margins[text] = np.minimum(-excess * constraint.scale, margins.get(text, np.inf))
    return margins


def _audit_limits(problem: MapProblem, margins: dict[str, Floats], points: Integers) -> list[LimitAudit]:
    """Each audit point gets the least of the margins that belong to it by `points`."""
    shape = problem.grid.fine_shape
    limits: dict[str, LimitAudit] = {}
    for constraint, caution in zip(problem.constraints, problem.caution, strict=True):
        text = constraint.limit.text
        least = np.full(len(caution), np.inf)
        np.minimum.at(least, points, margins[text])
        limits[text] = LimitAudit(text=text, margin=least.reshape(shape), caution=caution.reshape(shape))
    return list(limits.values())


def _audit_budgets(problem: MapProblem, values: Floats) -> list[BudgetAudit]:
    if not problem.formulas.budgets:
        return []
    found = totals(problem, values)
    budgets: dict[str, BudgetAudit] = {}
    for at, budget in enumerate(problem.formulas.budgets):
        margin = -float(found.excess[at])
        if budget.text not in budgets or margin < budgets[budget.text].margin:
            budgets[budget.text] = BudgetAudit(
                budget.text, margin=margin, allowance=float(found.allowances[at])
            )
    return list(budgets.values())


def _audit_in_time(problem: MapProblem, values: Floats) -> tuple[dict[str, float], list[Violation]]:
    """Each local limit's least margin during the cycles of a dynamic model, and where any is broken."""
    dynamics = problem.dynamics
    if dynamics is None:
        return {}, []
    margins: dict[str, float] = {}
    violations = []
    for limit in limits_in_time(problem, values):
        constraint = problem.constraints[limit.index]
        text = constraint.limit.text
        excess = limit.excess - LIMIT_ROUND_OFF * constraint.scale
        worst = int(excess.argmax())
        margins[text] = min(-float(excess[worst]), margins.get(text, np.inf))
        if excess[worst] > 0:
            course = dynamics.courses[limit.cycle]
            point = problem.grid.place(course.positions[worst])
            violation = Violation(
                rule=text,
                count=int((excess > 0).sum()),
                shortfall=float(excess[worst]),
                place=f"{course.time[worst]:g} s of {course.source} ({point})",
                extrapolated=not dynamics.run(limit.cycle, values).inside[worst],
                in_time=True,
            )
            violations.append(violation)
    return margins, violations


def _violation_at(
    problem: MapProblem, rule: str, excess: Floats, points: Integers, positions: Floats
) -> list[Violation]:
    """One violation if the excess at any of these positions is positive. Each belongs to an audit point."""
    count = len(np.unique(points[excess > 0]))
    if not count:
        return []
    worst = points[excess.argmax()]
    violation = Violation(
        rule=rule,
        count=count,
        shortfall=float(excess.max()),
        place=problem.grid.place(positions[excess.argmax()]),
        extrapolated=bool(problem.cell_region.extrapolated[worst]),
    )
    return [violation]


def _boundary_violations(problem: MapProblem, values: Floats) -> list[Violation]:
    grid = problem.grid
    points = grid.cell_points[problem.cell_region.cells_outside_boundary(values)]
    x = grid.looked_up(values)[points]
    gaps = (
        grid.model_inputs(x - problem.measured_region.nearest(x, grid.is_control))
        / problem.model.boundary.span
    )
    rule = "inside the measured region (as a share of the inputs' ranges)"
    return _violation_at(problem, rule, np.linalg.norm(gaps, axis=1), points, grid.positions[points])


def _far_settings(problem: MapProblem, x: Floats) -> list[Violation]:
    """Cells at measured operating points whose setting lies far beyond every run, as a lock can hold it.

    So far out, a model falls back to its mean, and would pass a limit whatever the setting.
    """
    grid = problem.grid
    if not any(constraint.excess.responses for constraint in problem.constraints):
        return []
    box = problem.model.boundary
    violations = []
    for control, column in zip(grid.controls, grid.columns, strict=True):
        low = box.low[column]
        high = box.high[column]
        settings = x[grid.cell_points, column]
        beyond = np.maximum(low - settings, settings - high)
        is_far = beyond > _MAX_EXTRAPOLATION * box.span[column]
        if is_far.any():
            is_far &= grid.is_measured(grid.cell_positions, problem.measured_region.region)
        rule = f"the measured range of {control.name} ({low:g} to {high:g})"
        violations += _violation_at(
            problem, rule, np.where(is_far, beyond, 0), grid.cell_points, grid.cell_positions
        )
    return violations


def _violations_around(grid: Grid, values: Floats) -> Iterator[Violation]:
    """Settings in the surroundings that leave the measured range, where the base keeps within it."""
    for control, excess in zip(grid.controls, grid.excess_around(values).max(axis=0).T, strict=True):
        if (excess > 0).any():
            yield Violation(
                rule=f"the measured range of {control.name}, wherever its tables act",
                count=int((excess > 0).sum()),
                shortfall=float(excess.max()),
                place=grid.surroundings.place(int(excess.argmax())),
                extrapolated=False,
            )


def _undefined_settings(grid: Grid, values: Floats) -> Iterator[Violation]:
    """Functions that have no value in the surroundings, or between any two points that are checked.

    A divisor is continuous. So if it takes both signs, it is zero somewhere between the points.
    Nothing lies between two modes or categories, so each of those is judged on its own.
    """
    surroundings = grid.surroundings
    positions = np.vstack([surroundings.positions, surroundings.widened(grid.positions)])
    _, mode_of_point = np.unique(positions[:, list(grid.discrete_axes)], axis=0, return_inverse=True)
    positions_by_mode = [positions[mode_of_point == mode] for mode in np.unique(mode_of_point)]
    evaluate = grid.logic.evaluator(grid.split(values))
    around = grid.settings_around(values).T
    for control, settings, divisors in zip(grid.controls, around, grid.logic.divisors, strict=True):
        is_undefined = ~np.isfinite(settings)
        places = [surroundings.place(point) for point in np.flatnonzero(is_undefined)[:1]]
        for divisor, own in product(divisors, positions_by_mode):
            found = evaluate(divisor, own)
            if found.min() < 0 < found.max():
                places.append(f"a point near {surroundings.describe(own[abs(found).argmin()])}")
        if places:
            yield Violation(
                rule=FUNCTION_RULE + control.name,
                count=max(int(is_undefined.sum()), 1),
                shortfall=np.inf,
                place=places[0],
                extrapolated=False,
            )


def _step_violations(problem: MapProblem, values: Floats) -> Iterator[Violation]:
    grid = problem.grid
    for table, own, span in zip(grid.tables, grid.split(values), grid.table_scales, strict=True):
        for rule in table.rules:
            excess = table.step_excess(rule, own)
            is_broken = excess > STEP_ROUND_OFF * span
            if is_broken.any():
                yield Violation(
                    rule=rule.name,
                    count=int(is_broken.sum()),
                    shortfall=float(excess.max()),
                    place=table.place(table.edges.upper[excess.argmax()]),
                    extrapolated=False,
                )


def _rate_violations(problem: MapProblem, values: Floats) -> Iterator[Violation]:
    """Settings that change faster along a cycle than a dynamic model was trained on."""
    dynamics = problem.dynamics
    if dynamics is None:
        return
    for cycle in dynamics.courses:
        for found in too_fast(dynamics, cycle, values):
            if found.column in problem.grid.columns:
                yield Violation(
                    rule=f"the fastest change of {problem.model.inputs[found.column]} in training",
                    count=found.steps,
                    shortfall=found.excess,
                    place=f"{found.time:g} s of {found.source}",
                    extrapolated=False,
                    in_time=True,
                )


def _value_violations(problem: MapProblem, values: Floats) -> Iterator[Violation]:
    grid = problem.grid
    by_map = zip(grid.tables, grid.split(values), grid.split(grid.low), grid.split(grid.high), strict=True)
    for table, own, low, high in by_map:
        gaps = table.distance_from_allowed(own, low, high)
        if gaps.any():
            yield Violation(
                rule=f"the range, steps and locks of {table.table.label}",
                count=int((gaps > 0).sum()),
                shortfall=float(gaps.max()),
                place=table.place(int(gaps.argmax())),
                extrapolated=False,
            )
