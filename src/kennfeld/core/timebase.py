"""Logs in time: a log's clock, causal resampling, and delays.

No value here ever depends on a later sample, except where `advance` is asked to look ahead.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset, Samples, blank_like, has_reading
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.units import convert, is_convertible

TIME = Channel("time", "s")
MAX_VALUES = 2**28
MAX_STEP_BACK_S = 2.0
SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2100, as a spreadsheet counts them

_CLOCK_NAMES = {"time", "t", "zeit", "timestamp", "timestamps", "zeitstempel", "uhrzeit", "datetime", "clock"}
_CLOCK_NAMES |= {"dateandtime", "datumzeit", "elapsed", "elapsedtime", "tout"}
# Names that are a clock's only with a unit of time, and where no channel has one of those above.
_OTHER_CLOCK_NAMES = {
    "offset",
    "seconds",
    "logtime",
    "devicetime",
    "sessiontime",
    "recordertime",
    "relativetime",
    "timeoffset",
}
_UNIT_ENDINGS = ("s", "sec", "ms", "us", "ns", "min", "h")
_UNIX_SECONDS = (946_684_800, 4_102_444_800)  # the same years, counted from 1970
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MAX_ROWS_IN_A_GAP = 10**6
_MINUTE_IN_DAYS = 7e-4

# From these steps on, a clock without a unit could count milliseconds.
_DOUBTFUL_STEP = 50
_DOUBTFUL_STAMP_STEP = 5

# Times that differ by less are one instant: 3 * 0.05 is not 0.15 in floating point.
INSTANT_S = 1e-6

# For how long a sample stands, and how many steps show that a signal is cyclic.
_MIN_HOLD_S = 2.0
_PERIODS_HELD = 10
_MIN_STEPS_TO_TELL = 10


def is_time_name(name: str) -> bool:
    """Is this what loggers call their clock?"""
    stem, _ = _split_unit_ending(name)
    if stem == "T":  # a temperature
        return False
    if stem == "t" and name not in ("t", "t_s", "t_ms"):  # `t_min` could be one too
        return False
    return _letters(stem) in _CLOCK_NAMES


def could_be_a_clock(channel: Channel) -> bool:
    """By name and unit: `t [degC]` is no clock, and `Offset` is one only with a unit of time."""
    has_unit = bool(channel.unit or _split_unit_ending(channel.name)[1])
    has_other_name = has_unit and _letters(channel.name) in _OTHER_CLOCK_NAMES
    return (is_time_name(channel.name) or has_other_name) and is_convertible(channel.unit, "s")


def has_clock(data: Dataset, name: str | None = None) -> bool:
    """Has the table a channel of this name or, without a name, one that could be its clock?"""
    if name:
        return name in data
    return bool(_possible_clocks(data))


def time_channel(data: Dataset, name: str | None = None) -> Channel:
    """The log's clock: the channel of this name, or the only one that is named like a clock."""
    if not name:
        names = _possible_clocks(data)
        remedy = "name its clock in the setting time"
        if not names:
            raise InputError(f"{data.source} has no channel named time", remedy=remedy)
        if len(names) > 1:
            raise InputError(f"{data.source} could be timed by {listing(names)}", remedy=remedy)
        name = names[0]
    channel = data.channel(name)
    return Channel(channel.name, _clock_unit(data, channel.name) or "s")


def has_time_unit(data: Dataset, name: str | None = None) -> bool:
    """Does the clock state its unit, or show it by counting from 1970?"""
    return bool(_clock_unit(data, time_channel(data, name).name))


def seconds(data: Dataset, name: str | None = None) -> Floats:
    """The time of each row, never decreasing. A clock that is corrected by a moment stands still."""
    clock = time_channel(data, name)
    if not len(data):
        raise InputError(f"{data.source} has no rows")
    values = data.numbers(clock.name)
    with located(f'{data.source}, "{clock.name}"'):
        time = convert(values, clock.unit, "s")
    untimed = data.rows[np.isnan(time)]
    if len(untimed):
        raise InputError(
            f'"{clock.name}" is missing',
            place=f"{data.source}, row {listing(untimed)}",
            remedy="fill in the time, or delete the row from the file",
        )
    _require_plain_unit(data, clock.name, time)
    latest = np.maximum.accumulate(time)
    steps_back = latest - time
    too_far = np.flatnonzero(steps_back > MAX_STEP_BACK_S)
    if len(too_far):
        first = too_far[0]
        raise InputError(
            f'"{clock.name}" steps back by {steps_back[first]:g} s',
            place=f"{data.source}, row {data.rows[first]}",
            remedy="save each recording in a file of its own",
        )
    return latest


def longest_hold(time: Floats, *, is_cyclic: bool = False) -> float:
    """For how long a sample stands: ten periods, and at least 2 s. Events stand until the next one."""
    steps = np.diff(time)
    steps = steps[steps > 0]
    steps_needed = 1 if is_cyclic else _MIN_STEPS_TO_TELL
    if len(steps) < steps_needed:
        return math.inf
    usual, long = np.quantile(steps, [0.5, 0.9], method="lower")
    if is_cyclic or long <= 3 * usual:
        return max(_MIN_HOLD_S, _PERIODS_HELD * float(usual))
    return math.inf


def hold(time: Floats, values: NDArray[Any], at: Floats, longest: float | None = None) -> NDArray[Any]:
    """The latest sample at each instant of `at`: missing before the first, and once it is too old."""
    if not len(time):
        return np.full(len(at), blank_like(values), values.dtype)
    if longest is None:
        longest = longest_hold(time)
    steps = np.diff(time)
    slack = min(INSTANT_S, steps[steps > 0].min(initial=1.0) / 4)
    latest = np.searchsorted(time, at + slack, side="right") - 1
    is_too_old = at - time[latest] > longest + slack
    held = values[latest]
    held[(latest < 0) | is_too_old] = blank_like(values)
    return held


def readings(time: Floats, column: NDArray[Any], at: Floats, longest: float | None = None) -> NDArray[Any]:
    """Like `hold`, for a column of a table, in which an empty cell is a moment without a reading."""
    is_read = has_reading(column)
    return hold(time[is_read], column[is_read], at, longest)


def even_times(start: float, end: float, step: float, channels: int = 1) -> Floats:
    """`start`, `start + step` and so on, up to `end`."""
    if step > 0:
        steps = (end - start + min(INSTANT_S, step / 4)) / step
        if steps < MAX_VALUES / channels:
            return start + step * np.arange(int(steps) + 1)
    raise InputError(
        f"a step of {step:g} s over {end - start:g} s gives too many rows", remedy="raise step", value=step
    )


def even_times_over(time: Floats, step: float, channels: int, clock_start: float = 0.0) -> Floats:
    """`even_times` from the first to the last of these times, unless a leap would make nearly all of them.

    `clock_start` is what the log's clock shows at the time 0, for the error message.
    """
    gaps = np.diff(time)
    if step > 0 and gaps.max(initial=0) / step > max(_MAX_ROWS_IN_A_GAP, 10 * len(time)):
        before, after = clock_start + time[gaps.argmax() :][:2]
        raise InputError(
            f"its clock leaps from {before:.10g} s to {after:.10g} s, which gives too many "
            f"rows at a step of {step:g} s",
            remedy="correct the clock, save each recording in a file of its own, or raise step",
        )
    return even_times(time[0], time[-1], step, channels)


def resample(data: Dataset, step: float, time: str | None = None, longest: float | None = None) -> Dataset:
    """The log every `step` seconds from its first row, each channel holding its latest reading.

    An empty cell is a moment without a reading. Each new row keeps the number of the latest row of the file.

    Args:
        data: A log with a clock.
        step: The seconds between the new rows.
        time: The clock's name, if it is not named like one.
        longest: The seconds for which a reading stands; later rows are empty. Default: ten periods of a
            regularly sampled channel and at least 2 s, and until the next reading for any other.

    Returns:
        The same channels, with the clock in seconds.

    Example:
        >>> log = Dataset({"time [s]": [0, 0.4, 1.3, 2], "speed [rpm]": [800, 900, 1000, 1100]})
        >>> resample(log, step=1)["speed"].tolist()
        [800.0, 900.0, 1100.0]
    """
    clock = time_channel(data, time)
    stamps = seconds(data, time)
    with located(data.source):
        at = even_times_over(stamps, step, len(data.names))
    positions = np.arange(len(data), dtype=float)
    latest_rows = data.select(hold(stamps, positions, at, math.inf).astype(int))
    every_row = Samples(seconds=stamps, rows=data.rows, held_at=at)
    columns = {}
    samples = {}
    for channel, column in data.items():
        if channel.name == clock.name:
            continue
        columns[channel] = readings(stamps, column, at, longest)
        is_read = has_reading(column)
        earlier = data.samples.get(channel.name)
        if earlier and np.array_equal(earlier.held_at, stamps):
            samples[channel.name] = replace(earlier, held_at=at)
        elif is_read.all():
            samples[channel.name] = every_row
        else:
            samples[channel.name] = Samples(seconds=stamps[is_read], rows=data.rows[is_read], held_at=at)
    return latest_rows.with_columns(columns | {Channel(clock.name, "s"): at}).with_samples(samples)


def advance(data: Dataset, delays: Mapping[str, float], time: str | None = None) -> Dataset:
    """Move channels earlier by their delay in seconds, as for a gas analyser at the end of a long line.

    Args:
        data: A log with a clock.
        delays: By channel, the seconds by which it reads late.
        time: The clock's name, if it is not named like one.

    Returns:
        The same rows. A moved channel is NaN where its reading would lie after the end of the log.

    Example:
        >>> log = Dataset({"time [s]": [0, 1, 2, 3], "nox [ppm]": [10, 20, 30, 40]})
        >>> advance(log, {"nox": 1})["nox"].tolist()
        [20.0, 30.0, 40.0, nan]
    """
    stamps = seconds(data, time)
    columns = {}
    for name, delay in delays.items():
        moved = readings(stamps, data.numbers(name), stamps + delay)
        is_after_the_log = stamps + delay > stamps[-1] + INSTANT_S
        columns[data.channel(name)] = np.where(is_after_the_log, np.nan, moved)
    return data.with_columns(columns).marked_advanced(channel.name for channel in columns)


def _possible_clocks(data: Dataset) -> list[str]:
    names = [channel.name for channel, _ in data.items() if could_be_a_clock(channel)]
    return [name for name in names if is_time_name(name)] or names


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _split_unit_ending(name: str) -> tuple[str, str]:
    """`time_ms` states its unit, and so does `Seconds`."""
    if name.casefold() == "seconds":
        return name, "s"
    stem, _, ending = name.rpartition("_")
    if stem and ending in _UNIT_ENDINGS:
        return stem, ending
    return name, ""


def _clock_unit(data: Dataset, name: str) -> str:
    """The unit that the clock states, or that its size shows if it counts from 1970; else empty."""
    stated = data.unit(name) or _split_unit_ending(name)[1]
    if stated or not len(data) or not data.is_numeric(name):
        return stated
    first = data[name][np.isnan(data[name]).argmin()]
    for unit, ticks in _TICKS_PER_SECOND.items():
        if _UNIX_SECONDS[0] < first / ticks < _UNIX_SECONDS[1]:
            return unit
    return ""


def _require_plain_unit(data: Dataset, name: str, time: Floats) -> None:
    """Raise if a clock without a unit could count something other than seconds."""
    if not data.unit(name) and _looks_like_days(time):
        raise InputError(
            f'"{name}" could be seconds, or days as a spreadsheet counts them',
            place=data.source,
            remedy="end its name with [s] or [d]",
        )
    if _clock_unit(data, name):
        return
    steps = np.diff(time)
    if not steps.any():
        return
    step = float(np.median(steps[steps != 0]))
    if _could_be_milliseconds(step, name):
        raise InputError(
            f'"{name}" steps by {step:g}, which could be seconds or milliseconds',
            place=data.source,
            remedy="end its name with [s] or [ms], or, for [data], give it that unit in [channels]",
        )


def _could_be_milliseconds(step: float, name: str) -> bool:
    """Would a logger that counts milliseconds take this step? Whole minutes are seconds."""
    if name == "tout":  # Simulink counts seconds
        return False
    if "stamp" in name.casefold() or "stempel" in name.casefold():
        return step >= _DOUBTFUL_STAMP_STEP
    return step >= _DOUBTFUL_STEP and step % 60 != 0


def _looks_like_days(time: Floats) -> bool:
    """Serial days, in steps of a minute or less."""
    if not SERIAL_DAYS[0] < time[0] < SERIAL_DAYS[1]:
        return False
    return bool(np.ptp(time) > 0 and np.median(np.diff(time)) < _MINUTE_IN_DAYS)
