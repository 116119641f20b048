"""The bench's load controller: it sets the fuel, or the throttle, that gives a demanded torque."""

from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers

TORQUE = "torque"
OUT_OF_REACH = "the engine cannot give this torque with these settings; demand another"

_STEPS = 12
_TOLERANCE = 2e-5  # of the load's range


def hold_torque(
    torque: Callable[[Integers, Floats], Floats], demand: Floats, low: float, high: float
) -> tuple[Floats, Flags]:
    """The load from `low` to `high` at which `torque(rows, load)` is the demand, and where there is none.

    It is the secant method, from below: beyond the smoke limit, more fuel can give less torque.
    """
    rows, span = np.arange(len(demand)), high - low
    last, loads = np.full(len(rows), low + 0.1 * span), np.full(len(rows), low + 0.3 * span)
    last_gap, unmet = torque(rows, last) - demand, np.ones(len(rows), dtype=bool)
    for _ in range(_STEPS):
        trial = loads[rows]
        gap = torque(rows, trial) - demand[rows]
        with np.errstate(all="ignore"):
            move = gap * (trial - last) / (gap - last_gap)
        unmet[rows] = ~(abs(move) <= _TOLERANCE * span)
        going = unmet[rows] & np.isfinite(move)
        loads[rows] = np.clip(trial - np.nan_to_num(move), low, high)
        if not going.any():
            break
        rows, last, last_gap = rows[going], trial[going], gap[going]
    return loads, unmet
