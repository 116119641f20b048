"""Clock times and dates as seconds.

Cells that differ only in their digits share a shape. A pattern is matched once for each shape, and
the digits of all its cells are then read together.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import SERIAL_DAYS

HOUR, DAY = 3600, 86_400
# Units in a header that say how a clock is written.
CLOCK_UNITS = ("hh:mm", "h:mm", "h:min", "mm:ss", "m:ss", "min:s")

_LONGEST, _TELLING_ROWS = 48, 100
_USUAL_PERIODS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60)
_MONTHS = "jan feb mar|mär|mrz apr may|mai jun jul aug sep oct|okt nov dec|dez".split()  # noqa: SIM905
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DATES = (
    r"(?P<year>0000)(?P<by>[-./])(?P<month>00?)(?P=by)(?P<day>00?)",
    r"(?P<day>00?)\.(?P<month>00?)\.(?P<year>0000|00)",
    r"(?P<open>(?P<day>00?)(?P<by>[-/])(?P<month>00?)(?P=by)(?P<year>0000|00))",
    rf"(?P<day>00?)\.?[- ]{_NAME}[- ](?P<year>0000|00)",
    rf"{_NAME} (?P<day>00?),? (?P<year>0000)",
)
_CLOCK = (
    r"(?P<first>0{1,4}):(?P<second>00)(?::(?P<third>00))?(?:(?:[.,]|:(?=000))(?P<fraction>0{1,9}))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<east>[-+])(?P<zone>00):?(?P<zone_minutes>00)?)?"
)
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (_CLOCK, *(rf"{day}(?:(?:t|_|,? +){_CLOCK})?" for day in _DATES))
]
_TO_SHAPE = str.maketrans("123456789\u00a0\u202f", "000000000  ")
_ZERO = ord("0")


def is_stamp(cell: str) -> bool:
    """Is it shaped like a date, a clock time, or both?"""
    return len(cell) <= _LONGEST and _match(cell.translate(_TO_SHAPE)) is not None


def read_stamps(cells: Sequence[str], unit: str = "") -> tuple[Floats, Floats]:
    """Each cell's seconds since midnight, and its date as yyyymmdd; NaN for a part that it lacks.

    A date is negative where day and month could be the other way round. A bare `12:30` could be hours
    or minutes, and is read only if `unit` says which.
    """
    clock, dates = np.full((2, len(cells)), np.nan)
    if max(map(len, cells), default=0) > _LONGEST:
        cells = [cell if len(cell) <= _LONGEST else "" for cell in cells]
    text = np.array(cells, dtype=str)
    codes = text.view(np.uint32).reshape(len(cells), text.itemsize // 4)
    shapes = np.where(codes - _ZERO < 10, _ZERO, codes).view(text.dtype).ravel()
    for shape in shapes[:1] if (shapes == shapes[:1]).all() else np.unique(shapes):
        if found := _match(str(shape).translate(_TO_SHAPE)):
            alike = shapes == shape
            clock[alike], dates[alike] = _read_alike(found, codes[alike], unit)
    return clock, dates


def day_numbers(dates: Floats, day_first: bool | None) -> Floats:
    """Dates from `read_stamps` as ordinal days. The dates themselves often show which comes first."""
    known = ~np.isnan(dates)
    codes, positions = np.unique(dates[known].astype(int), return_inverse=True)
    orders = (True, False) if day_first is None else (day_first,)
    readings = [[_ordinal(code, order) for code in codes.tolist()] for order in orders]
    valid = [reading for reading in readings if all(reading)]
    if not valid:
        code = abs(codes[min(readings, key=lambda reading: reading.count(0)).index(0)])
        raise InputError(
            f"{code // 10_000} has no day {code % 100} in month {code // 100 % 100}; correct it, or day_first"
        )
    if valid[0] != valid[-1]:
        raise InputError("its dates could start with the day or the month; set day_first = true or false")
    days = np.full(len(dates), np.nan)
    days[known] = np.array(valid[0], float)[positions]
    return days


def running_seconds(clock: Floats, dates: Floats | None, day_first: bool | None, turn: float = DAY) -> Floats:
    """Seconds since the midnight before the first row. Without dates, a clock starts again after `turn`."""
    known = ~np.isnan(clock)
    if dates is not None and np.isnan(dates[known]).any():
        # A date that is written only where it changes stands for the rows below.
        dates = dates[np.maximum.accumulate(np.where(np.isnan(dates), 0, np.arange(len(dates))))]
    if dates is not None and np.isnan(dates[known]).any() and not np.isnan(dates).all():
        raise InputError("its first rows have no date, and later ones do; fill them in")
    if dates is not None and len(on := dates[known]) and (on != on[0]).any() and not np.isnan(on[0]):
        days = day_numbers(dates, day_first)
        return clock + DAY * (days - float(days[known][0]))
    readings = clock if known.all() else clock[known]
    steps = np.diff(readings)
    turns = (steps < -turn / 2).astype(np.int8) - (steps > turn - 2)
    if not turns.any() or readings.max() > turn:
        return clock
    running = np.zeros(len(clock))  # worked on in place, since a log has millions of rows
    running[known] = np.insert(turns, 0, 0)
    np.cumsum(running, out=running)
    running *= turn
    running += clock
    return running


def serial_seconds(days: Floats) -> Floats | None:
    """A spreadsheet's serial days as seconds since the first midnight; None unless they are clearly that.

    They are if they lie in this century and step by a usual period: no logger samples at 86.4 kHz.
    """
    start = days[:_TELLING_ROWS][~np.isnan(days[:_TELLING_ROWS])]
    if len(start) < 3 or not SERIAL_DAYS[0] < start[0] < SERIAL_DAYS[1]:
        return None
    if not np.isclose(DAY * np.median(np.diff(start)), _USUAL_PERIODS, rtol=0.01, atol=0).any():
        return None
    return np.asarray(np.round(DAY * (days - np.floor(start[0])), 3))


@lru_cache(maxsize=1024)
def _match(shape: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _PATTERNS)), None)


def _read_alike(found: re.Match[str], codes: np.ndarray, unit: str) -> tuple[Floats | float, Floats | float]:
    parts = {name: text for name, text in found.groupdict().items() if text}

    def field(name: str) -> Floats:
        start, end = found.span(name) if name in parts else (0, 0)
        return np.asarray((codes[:, start:end] - _ZERO) @ 10.0 ** np.arange(end - start)[::-1])

    dates: Floats | float = np.nan
    if "year" in parts:
        year = field("year")
        year += np.where(year < 70, 2000, 1900) * (len(parts["year"]) == 2)
        named = [n for n, m in enumerate(_MONTHS, 1) if parts.get("name", "?").lower() in m.split("|")]
        dates = (10_000 * year + 100 * (field("month") + sum(named)) + field("day")) * (-1) ** (
            "open" in parts
        )
    if "first" not in parts:
        return np.nan, dates
    first, second, third = field("first"), field("second"), field("third")
    is_short = not {"third", "year", "half"} & set(parts)
    if is_short and "fraction" not in parts and unit not in CLOCK_UNITS:
        return np.nan, np.nan
    if is_short and ("fraction" in parts or unit.startswith("m")):
        first, second, third = first // 60, first % 60, second
    if "half" in parts:
        first = np.where(first > 12, np.nan, first % 12 + 12 * (parts["half"].lower() == "pm"))
    zone = (HOUR * field("zone") + 60 * field("zone_minutes")) * (1 if parts.get("east") == "+" else -1)
    clock = (
        HOUR * first + 60 * second + third - zone + field("fraction") / 10 ** len(parts.get("fraction", ""))
    )
    is_valid = (second < 60) & (third <= 60) & ~np.isnan(clock)
    return np.where(is_valid, clock, np.nan), np.where(is_valid, dates, np.nan)


def _ordinal(code: int, day_first: bool) -> int:
    """0 for a day that does not exist."""
    year, month, day = abs(code) // 10_000, abs(code) // 100 % 100, abs(code) % 100
    with suppress(ValueError):
        return (date(year, month, day) if code > 0 or day_first else date(year, day, month)).toordinal()
    return 0
