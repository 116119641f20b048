"""What a test plan says about where its runs were allowed to lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.stored import stored
from kennfeld.core.units import same_unit
from kennfeld.design.design import Design

_SLACK = 0.02  # of a constraint's spread over the runs: a bench does not hit its set points exactly


@stored("region.plan_constraint")
@dataclass(frozen=True, eq=False)
class PlanConstraint:
    """A constraint of the plan, met where `excess - curve(over)` is at most zero.

    Attributes:
        inputs: The names of all the model's inputs.
        over: For a full-load curve, the position of the input along it; else None.
        curve: That curve's positions and values, shape (2, points).
        scale: The spread of the excess over the runs, and `slack` the most that any run exceeds it by.
    """

    inputs: tuple[str, ...]
    excess: Expression
    over: int | None = None
    curve: Floats | None = None
    scale: float = 1.0
    slack: float = 0.0

    def beyond(self, x: Floats) -> Floats:
        """How far each row of inputs breaks it, in its scale; 1 where it is undefined."""
        excess = self.excess(dict(zip(self.inputs, x.T, strict=True)))
        if self.curve is not None:
            excess = excess - np.interp(x[:, self.over], self.curve[0], self.curve[1])
        return np.asarray(np.nan_to_num((excess - self.slack) / self.scale, nan=1, posinf=1, neginf=1))


@dataclass(frozen=True, eq=False)
class PlannedRegion:
    """The plan's ranges, NaN for an input that it does not set, and its constraints."""

    low: Floats
    high: Floats
    constraints: tuple[PlanConstraint, ...]


def planned_region(design: Design, inputs: Sequence[Channel], runs: Floats) -> PlannedRegion:
    """The part of a design that speaks of the model's inputs, in their units.

    A constraint that completed `runs` clearly break is left out: they came from another plan.
    """
    names = tuple(channel.name for channel in inputs)
    low, high = np.full((2, len(inputs)), np.nan)
    for at, channel in enumerate(inputs):
        factor = design.factors.get(channel.name)
        if factor is not None and same_unit(factor.unit, channel.unit):
            low[at] = factor.low
            high[at] = factor.high
    planned = {name for name, end in zip(names, low, strict=True) if not np.isnan(end)}

    candidates = [
        PlanConstraint(names, limit.excess) for limit in design.limits if planned >= set(limit.excess.names)
    ]
    curve = design.full_load
    if curve is not None and planned >= {curve.factor, curve.over}:
        capped = Expression(curve.factor, curve.factor)
        over = names.index(curve.over)
        candidates.append(PlanConstraint(names, capped, over=over, curve=np.transpose(curve.points)))

    constraints = []
    for constraint in candidates:
        excess = constraint.beyond(runs)
        scale = float(np.ptp(excess)) or 1.0
        if excess.max() <= _SLACK * scale:
            slack = max(float(excess.max()), 0.0) + 1e-9 * scale
            constraints.append(replace(constraint, scale=scale, slack=slack))
    return PlannedRegion(low=low, high=high, constraints=tuple(constraints))
