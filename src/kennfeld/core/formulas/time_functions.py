"""`delay`, `lowpass` and `ddt`: the functions of time in the formulas of a log.

All are causal: a row's value never depends on a later instant. Each file is a log of its own. An empty cell
is a moment without a reading, and a silence that is longer than a sample stands is a gap
(`timebase.longest_hold`), after which the filter and the derivative start afresh.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.timebase import hold, longest_hold, readings, seconds, time_channel


def time_functions(data: Dataset, time: str | None = None) -> dict[str, Callable[..., Floats]]:
    """The functions by name, for columns of this log. `time` is its clock, if that is not named like one.

    Example:
        >>> log = Dataset({"time [ms]": [0, 500, 1000], "speed": [800, 900, 1100]})
        >>> time_functions(log)["ddt"](log["speed"]).tolist()
        [nan, 200.0, 400.0]
    """
    functions: dict[str, Callable[..., Floats]] = {"delay": delay, "lowpass": lowpass, "ddt": ddt}
    return {name: partial(_in_each_file, function, data, time) for name, function in functions.items()}


def delay(time: Floats, values: Floats, lag: Floats) -> Floats:
    """The latest reading of `lag` seconds ago. It is missing before the log begins, and in a gap."""
    _require_not_negative(lag, remedy="to move a lagging channel earlier, use the setting delay of its file")
    return np.where(np.isnan(lag), np.nan, readings(time, values, time - lag))


def lowpass(time: Floats, values: Floats, time_constant: Floats) -> Floats:
    """A first-order filter, as in an ECU: y += (1 - exp(-step / time_constant)) * (x - y)."""
    _require_not_negative(time_constant, remedy="give the time constant in seconds")
    read = _last_readings(time, ~np.isnan(values + time_constant))
    steps = _steps(time[read])
    with np.errstate(divide="ignore"):
        gains = np.where(np.isnan(steps), 1.0, -np.expm1(-steps / time_constant[read]))
    filtered = []
    state = 0.0
    for gain, value in zip(gains.tolist(), values[read].tolist(), strict=True):
        state = (1 - gain) * state + gain * value
        filtered.append(state)
    return hold(time[read], np.array(filtered), time)


def ddt(time: Floats, values: Floats) -> Floats:
    """The change for each second since the reading before. The first reading of a stretch has none."""
    read = _last_readings(time, ~np.isnan(values))
    slopes = np.diff(values[read], prepend=np.nan) / _steps(time[read])
    return hold(time[read], slopes, time)


def _last_readings(time: Floats, is_read: Flags) -> Integers:
    """The rows with a reading. Of several at one instant, the last counts."""
    rows = np.flatnonzero(is_read)
    return rows[np.diff(time[rows], append=np.inf) > 0]


def _steps(time: Floats) -> Floats:
    """The seconds since the reading before; NaN at the first, and after a gap."""
    steps = np.diff(time, prepend=np.nan)
    return np.where(steps > longest_hold(time), np.nan, steps)


def _require_not_negative(duration: Floats, remedy: str) -> None:
    if (duration < 0).any():
        least = float(np.nanmin(duration))
        raise InputError(f"a time of {least:g} s would look into the future", remedy=remedy, value=least)


def _in_each_file(
    function: Callable[..., Floats], data: Dataset, time: str | None, *operands: Floats
) -> Floats:
    """The function's value in each row. A row without a time gets none."""
    with located(f"{function.__name__}()"):
        clock = data.channel(time_channel(data, time).name)
        columns = [np.broadcast_to(operand, len(data)) for operand in operands]
        columns = [np.where(np.isinf(column), np.nan, column) for column in columns]
        is_timed = ~np.isnan(data.numbers(clock.name))
        file_numbers = np.searchsorted(sorted(data.files), data.rows, side="right")
        result = np.full(len(data), np.nan)
        for number in np.unique(file_numbers[is_timed]):
            rows = is_timed & (file_numbers == number)
            log = Dataset({clock: data[clock.name][rows]}, rows=data.rows[rows], source=data.source)
            result[rows] = function(seconds(log, clock.name), *(column[rows] for column in columns))
    return result
