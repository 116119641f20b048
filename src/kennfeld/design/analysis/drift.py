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
        response: The channel that was tested.
        order: What the line runs over: the run number or a time.
        positions: Each reference run's place in that order, rising.
        values: The response there.
        trend: The line there.
        slope: In the response's unit for each unit of `order`.
        slope_margin: Half the width of its 95% confidence interval.
        p_value: The chance of so steep a slope from noise alone.
        noise: The standard deviation about the line: the repeatability without the drift.
        notes: Reference runs that were left out.

    Example:
        >>> runs = {"run": [1, 11, 21], "role": "reference", "torque": [100, 101.1, 102]}
        >>> round(drift(runs, "torque").change, 6)
        2.0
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
        response: The channel to test.
        order: The channel that says when each run was made.

    Returns:
        The least-squares line, with Student's t-test of its slope.

    Example:
        >>> runs = {"run": [1, 11, 21], "role": "reference", "torque": [100, 101.1, 102]}
        >>> found = drift(runs, "torque")
        >>> round(found.slope, 6), found.p_value < 0.05
        (0.1, True)
    """
    from scipy.special import stdtr, stdtrit

    data = as_dataset(data)
    pairs = data.matrix([order, response])
    is_reference = has_role(data, REFERENCE)
    used = is_reference & np.isfinite(pairs).all(axis=1)
    in_order = np.argsort(pairs[used, 0], kind="stable")
    positions, values = pairs[used][in_order].T
    count = len(np.unique(positions))
    if count < 3:
        raise InputError(
            f'drift needs "{response}" in 3 reference runs at different values of "{order}", '
            f"and there are {count}",
            place=data.source,
            remedy=f'repeat one point and write {REFERENCE} in its "{ROLE}" column',
        )

    centred = positions - positions.mean()
    offsets = values - values[0]  # so that a constant response has a slope of exactly 0
    slope = float(centred @ offsets / (centred @ centred))
    line = offsets.mean() + slope * centred
    degrees_of_freedom = len(values) - 2
    noise = math.sqrt(np.sum((offsets - line) ** 2) / degrees_of_freedom)
    standard_error = noise / math.sqrt(centred @ centred)
    if standard_error:
        p_value = 2 * float(stdtr(degrees_of_freedom, -abs(slope) / standard_error))
    elif slope == 0:
        p_value = 1.0
    else:
        p_value = 0.0

    notes = []
    left_out = data.rows[is_reference & ~used]
    if len(left_out):
        notes.append(f"left out for a missing value: row {listing(left_out)}")
    return Drift(
        response=data.channel(response),
        order=data.channel(order),
        positions=positions,
        values=values,
        trend=values[0] + line,
        slope=slope,
        slope_margin=standard_error * float(stdtrit(degrees_of_freedom, 0.975)),
        p_value=p_value,
        noise=noise,
        notes=tuple(notes),
    )
