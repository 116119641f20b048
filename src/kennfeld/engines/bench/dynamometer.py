"""The bench's load controller: it sets the fuel, or the throttle, that gives a demanded torque."""

from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers

TORQUE = "torque"
OUT_OF_REACH = "the engine cannot give this torque with these settings; demand another"

_MAX_STEPS = 12
_TOLERANCE = 2e-5  # of the load's range


def hold_torque(
    torque: Callable[[Integers, Floats], Floats], demand: Floats, low: float, high: float
) -> tuple[Floats, Flags]:
    """The load from `low` to `high` at which `torque(rows, load)` is the demand, and where there is none.

    It is the secant method, from below: beyond the smoke limit, more fuel can give less torque.
    """
    count = len(demand)
    span = high - low
    rows = np.arange(count)  # those that are still searching
    previous = np.full(count, low + 0.1 * span)
    previous_error = torque(rows, previous) - demand
    loads = np.full(count, low + 0.3 * span)
    unmet = np.ones(count, dtype=bool)
    for _ in range(_MAX_STEPS):
        trial = loads[rows]
        error = torque(rows, trial) - demand[rows]
        with np.errstate(all="ignore"):
            step = error * (trial - previous) / (error - previous_error)
        loads[rows] = np.clip(trial - np.nan_to_num(step), low, high)

        converged = abs(step) <= _TOLERANCE * span
        unmet[rows] = ~converged
        searching = ~converged & np.isfinite(step)
        if not searching.any():
            break
        rows = rows[searching]
        previous = trial[searching]
        previous_error = error[searching]
    return loads, unmet
