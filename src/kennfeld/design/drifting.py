"""Drift: does the reference point change as the test goes on?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.design.plan import REFERENCE, ROLE, RUN, has_role


@dataclass(frozen=True, eq=False)
class Drift:
    """A straight line through one response of the reference runs.

    Attributes:
        order: What the line runs over: the run number or a time.
        positions: Each reference run's place in that order, rising.
        values: The response there, and `trend` the line there.
        slope: In the response's unit for each unit of `order`.
        slope_margin: Half the width of its 95% confidence interval.
        p_value: The chance of so steep a slope from noise alone.
        noise: The standard deviation about the line: the repeatability without the drift.
        notes: Reference runs that were left out.
    """

    response: Channel
    order: Channel
    positions: Floats
    values: Floats
    trend: Floats
    slope: float
    slope_margin: float
    p_value: float
    noise: float
    notes: tuple[str, ...]

    @property
    def change(self) -> float:
        """How far the line moves from the first reference run to the last."""
        return float(self.trend[-1] - self.trend[0])


def drift(data: Any, response: str, *, order: str = RUN) -> Drift:
    """Fit and test a linear trend in the rows whose `role` is reference.

    Args:
        data: A Dataset, dict or data frame.
        order: The channel that says when each run was made.
    """
    from scipy.special import stdtr, stdtrit

    data = as_dataset(data)
    pairs, reference = data.matrix([order, response]), has_role(data, REFERENCE)
    used = reference & np.isfinite(pairs).all(axis=1)
    positions, values = pairs[used][np.argsort(pairs[used, 0], kind="stable")].T
    if (count := len(np.unique(positions))) < 3:
        raise InputError(
            f'{data.source}: drift needs "{response}" in 3 reference runs at different values of "{order}", '
            f'and there are {count}; repeat one point and write {REFERENCE} in its "{ROLE}" column'
        )
    centred, offsets, freedom = positions - positions.mean(), values - values[0], len(values) - 2
    slope = float(centred @ offsets / (centred @ centred))
    line = offsets.mean() + slope * centred
    noise = math.sqrt(np.sum((offsets - line) ** 2) / freedom)
    error = noise / math.sqrt(centred @ centred)
    lost = data.rows[reference & ~used]
    return Drift(
        response=data.channel(response),
        order=data.channel(order),
        positions=positions,
        values=values,
        trend=values[0] + line,
        slope=slope,
        slope_margin=error * float(stdtrit(freedom, 0.975)),
        p_value=2 * float(stdtr(freedom, -abs(slope) / error)) if error else float(slope == 0),
        noise=noise,
        notes=(f"left out for a missing value: row {listing(lost)}",) if len(lost) else (),
    )
