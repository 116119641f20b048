"""Logs in time: a log's clock, causal resampling, and delays.

No value here ever depends on a later sample, except where `advance` is asked to look ahead.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset, blank_like
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.units import convert, is_convertible

TIME = Channel("time", "s")
MAX_VALUES = 2**28
SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2100, as a spreadsheet counts them

_NAMES = {"time", "t", "zeit", "timestamp", "timestamps", "zeitstempel", "uhrzeit", "datetime", "clock"}
_NAMES |= {"dateandtime", "datumzeit", "elapsed", "elapsedtime", "tout"}
_ENDINGS = ("s", "sec", "ms", "us", "ns", "min", "h")
_UNIX_SECONDS = (946_684_800, 4_102_444_800)  # the same years, counted from 1970
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# From these steps on, a clock without a unit could count milliseconds.
_DOUBTFUL_STEP, _DOUBTFUL_STAMP_STEP = 50, 5
# Times that differ by less are one instant: 3 * 0.05 is not 0.15 in floating point.
_INSTANT = 1e-6
_LARGEST_STEP_BACK = 2.0
_SHORTEST_GAP, _PERIODS_IN_A_GAP, _SAMPLES_TO_TELL = 2.0, 10, 10


def is_time_name(name: str) -> bool:
    """Is this what loggers call their clock?"""
    stem = _split_ending(name)[0]
    is_temperature = stem == "T" or (stem == "t" and name != "t" and name[2:] not in ("s", "ms"))
    return not is_temperature and "".join(filter(str.isalnum, stem.casefold())) in _NAMES


def has_clock(data: Dataset, name: str | None = None) -> bool:
    """Has the table a channel of this name or, without a name, one that could be its clock?"""
    if name:
        return name in data
    return any(is_time_name(n) and is_convertible(data.unit(n), "s") for n in data)


def time_channel(data: Dataset, name: str | None = None) -> Channel:
    """The log's clock: the channel of this name, or the only one that is named like a clock."""
    names = [name] if name else [n for n in data if is_time_name(n)]
    if len(names) > 1:  # `t [degC]` is no clock
        names = [n for n in names if is_convertible(data.unit(n), "s")]
    if len(names) != 1 or not (name or is_convertible(data.unit(names[0]), "s")):
        found = f"could be timed by {listing(names)}" if len(names) > 1 else "has no channel named time"
        raise InputError(f"{data.source} {found}; name its clock in the setting time")
    channel = data.channel(names[0])
    return Channel(channel.name, _clock_unit(data, channel.name) or "s")


def seconds(data: Dataset, name: str | None = None) -> Floats:
    """The time of each row, never decreasing. A clock that is corrected by a moment stands still."""
    clock = time_channel(data, name)
    if not len(data):
        raise InputError(f"{data.source} has no rows")
    values = data.numbers(clock.name)
    with located(f'{data.source}, "{clock.name}"'):
        time = convert(values, clock.unit, "s")
    if len(lacking := data.rows[np.isnan(time)]):
        raise InputError(f'{data.source}, row {listing(lacking)}: "{clock.name}" is missing; exclude the row')
    if not data.unit(clock.name) and _looks_like_days(time):
        raise InputError(
            f'{data.source}: "{clock.name}" could be seconds, or days as a spreadsheet counts them; '
            "end its name with [s] or [d]"
        )
    if not _clock_unit(data, clock.name) and (step := _doubtful_step(time, clock.name)):
        raise InputError(
            f'{data.source}: "{clock.name}" steps by {step:g}, which could be seconds or milliseconds; '
            "end its name with [s] or [ms], or, for [data], give it that unit in [channels]"
        )
    latest = np.maximum.accumulate(time)
    if len(back := np.flatnonzero(latest - time > _LARGEST_STEP_BACK)):
        raise InputError(
            f'{data.source}, row {data.rows[back[0]]}: "{clock.name}" steps back by '
            f"{(latest - time)[back[0]]:g} s; save each recording in a file of its own"
        )
    return latest


def longest_hold(time: Floats, *, is_cyclic: bool = False) -> float:
    """For how long a sample stands: ten periods, and at least 2 s. Events stand until the next one."""
    steps = np.diff(time)
    if len(steps := steps[steps > 0]) < (1 if is_cyclic else _SAMPLES_TO_TELL):
        return math.inf
    usual, long = np.quantile(steps, [0.5, 0.9], method="lower")
    return (
        max(_SHORTEST_GAP, _PERIODS_IN_A_GAP * float(usual)) if is_cyclic or long <= 3 * usual else math.inf
    )


def hold(time: Floats, values: NDArray[Any], at: Floats, longest: float | None = None) -> NDArray[Any]:
    """The latest sample at each instant of `at`: missing before the first, and once it is too old."""
    if not len(time):
        return np.full(len(at), blank_like(values), values.dtype)
    steps = np.diff(time)
    slack = min(_INSTANT, steps[steps > 0].min(initial=1.0) / 4)
    latest = np.searchsorted(time, at + slack, side="right") - 1
    held = values[latest]
    longest = longest_hold(time) if longest is None else longest
    held[(latest < 0) | (at - time[latest] > longest + slack)] = blank_like(values)
    return held


def even_times(start: float, end: float, step: float, channels: int = 1) -> Floats:
    """`start`, `start + step` and so on, up to `end`."""
    if not step > 0 or not (count := (end - start + min(_INSTANT, step / 4)) / step) < MAX_VALUES / channels:
        raise InputError(f"a step of {step:g} s over {end - start:g} s gives too many rows; raise step")
    return start + step * np.arange(int(count) + 1)


def resample(data: Dataset, step: float, time: str | None = None, longest: float | None = None) -> Dataset:
    """The log every `step` seconds from its first row, each channel holding its latest reading.

    An empty cell is a moment without a reading. Each new row keeps the number of the latest row of the file.
    """
    clock, stamps = time_channel(data, time), seconds(data, time)
    with located(data.source):
        at = even_times(stamps[0], stamps[-1], step, len(data.names))
    picked = data.select(hold(stamps, np.arange(len(data), dtype=float), at, math.inf).astype(int))
    columns = {c: readings(stamps, column, at, longest) for c, column in data.items() if c.name != clock.name}
    return picked.with_columns(columns | {Channel(clock.name, "s"): at})


def advance(data: Dataset, delays: Mapping[str, float], time: str | None = None) -> Dataset:
    """Move channels earlier by their delay in seconds, as for a gas analyser at the end of a long line."""
    stamps, columns = seconds(data, time), {}
    for name, delay in delays.items():
        moved = readings(stamps, data.numbers(name), stamps + delay)
        columns[data.channel(name)] = np.where(stamps + delay > stamps[-1] + _INSTANT, np.nan, moved)
    return data.with_columns(columns).marked_advanced(channel.name for channel in columns)


def _clock_unit(data: Dataset, name: str) -> str:
    """The unit that the clock states, or that its size shows if it counts from 1970."""
    if (unit := data.unit(name) or _split_ending(name)[1]) or not (len(data) and data.is_numeric(name)):
        return unit
    first = data[name][np.isnan(data[name]).argmin()]
    return next((u for u, n in _PER_SECOND.items() if _UNIX_SECONDS[0] < first / n < _UNIX_SECONDS[1]), "")


def _doubtful_step(time: Floats, name: str) -> float:
    """The usual step, if a logger that counts milliseconds would take it. Whole minutes are seconds."""
    steps = np.diff(time)
    step = float(np.median(steps[steps != 0])) if steps.any() else 0
    is_stamp = "stamp" in name.casefold() or "stempel" in name.casefold()
    is_doubtful = step >= _DOUBTFUL_STAMP_STEP if is_stamp else step >= _DOUBTFUL_STEP and step % 60 != 0
    return step if is_doubtful and name != "tout" else 0  # Simulink counts seconds


def _looks_like_days(time: Floats) -> bool:
    """Serial days, in steps of a minute or less."""
    return bool(
        SERIAL_DAYS[0] < time[0] < SERIAL_DAYS[1] and np.ptp(time) > 0 and np.median(np.diff(time)) < 7e-4
    )


def readings(time: Floats, column: NDArray[Any], at: Floats, longest: float | None = None) -> NDArray[Any]:
    """Like `hold`, for a column of a table, in which an empty cell is a moment without a reading."""
    read = ~np.isnan(column) if column.dtype.kind == "f" else column != ""
    return hold(time[read], column[read], at, longest)


def _split_ending(name: str) -> tuple[str, str]:
    """`time_ms` states its unit."""
    stem, _, ending = name.rpartition("_")
    return (stem, ending) if stem and ending in _ENDINGS else (name, "")
