"""The settings of the reader, and what they mean for any format."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from kennfeld.core.dataset import Channel, matching
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import could_be_a_clock, is_time_name
from kennfeld.formats.cells import MISSING, as_text

DATE_NAMES = ("date", "datum")
# The columns of a table with one reading to a row.
_READING_COLUMNS = {
    "name": r"pid|(signal|channel|parameter|sensor|variable)?[ _]?(name)?|kanal",
    "value": r"(physical[ _]?)?value|val|reading|(mess)?wert",
    "unit": r"units?|einheit",
}


class LayoutOptions(Settings):
    """How the cells of a table are written.

    Attributes:
        sheet: The worksheet, MATLAB struct or TDMS group; needed where several hold a table.
        missing_values: Further cells that mean "not measured", such as -9999.
        decimal: The decimal sign; needed only where the file does not show it, as with `1,234`.
        header_row: The row that holds the names, counted from 1; needed only where it is not found.
        delimiter: What separates the cells; needed only where it is not found.
        encoding: The code page of a text file, such as "cp1250"; needed only where it is not found.
    """

    sheet: str | None = None
    missing_values: tuple[float | str, ...] = ()
    decimal: Literal[".", ","] | None = None
    header_row: PositiveInt | None = None
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    encoding: str | None = None


class ReadOptions(LayoutOptions):
    """The arguments of `read`, as keys of a study's `[data]` section.

    Attributes:
        day_first: Is `01/02/2025` in February? Needed only where the dates do not show it.
        channels: Load only these, and the clock.
        dbc: The database that decodes a CAN log.
        step: Give a row every so many seconds, each channel holding its latest reading.
        time: The log's clock, if it is not named like one.

    Example:
        >>> ReadOptions(missing_values=["-999,9", "off"]).missing_numbers
        [-999.9]
    """

    day_first: bool | None = None
    channels: tuple[str, ...] = ()
    dbc: str | None = None
    step: PositiveFloat | None = None
    time: str | None = None

    @cached_property
    def missing_texts(self) -> frozenset[str]:
        """The cells that mean "not measured", in lower case."""
        return MISSING | {as_text(value).strip().casefold() for value in self.missing_values}

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that mean "not measured", whether they were given as numbers or as text."""
        numbers = []
        for value in self.missing_values:
            if isinstance(value, str):
                with suppress(ValueError):
                    numbers.append(float(value.replace(",", ".")))
            else:
                numbers.append(float(value))
        return numbers

    def wanted_of_table(self, channels: Sequence[Channel], source: str) -> list[int]:
        """Like `wanted`, but all columns where they are needed to tell each channel's own times."""
        if reading_columns(channels) or repeated_clocks(channels):
            return list(range(len(channels)))
        # Only the cells of `Log Time` will show that it is a clock.
        return self.wanted([Channel(channel.name, channel.unit or "s") for channel in channels], source)

    def wanted(self, channels: Sequence[Channel], source: str) -> list[int]:
        """The positions of the channels to load. A clock always comes along."""
        if not self.channels:
            return list(range(len(channels)))
        names = list(self.channels)
        if self.time:
            names.append(self.time)
        chosen = {channel for channel in channels if _is_time_or_date(channel)}
        for name in names:
            matches = matching(name, channels)
            if len(matches) > 1:
                spellings = listing(f'"{match.name}"' for match in matches)
                raise InputError(
                    f'"{name}" could be any of {spellings}', place=source, remedy="write it exactly"
                )
            if not matches and not is_time_name(name):
                known = [channel.name for channel in channels]
                raise InputError(f'{source} has no channel "{name}"', remedy=suggestion(name, known))
            chosen.update(matches)
        return [position for position, channel in enumerate(channels) if channel in chosen]


def _is_time_or_date(channel: Channel) -> bool:
    return could_be_a_clock(channel) or channel.name.casefold() in DATE_NAMES


def repeated_clocks(channels: Sequence[Channel]) -> list[str]:
    """The names of the first clocks that differ only in a number, such as `Time #1` and `Time #2`."""
    groups = defaultdict(list)
    for channel in channels:
        stem = without_number(channel.name)
        could_be_a_temperature = stem == "t" and not channel.unit
        if could_be_a_clock(Channel(stem, channel.unit)) and not could_be_a_temperature:
            groups[stem, channel.unit].append(channel.name)
    return next((names for names in groups.values() if len(names) > 1), [])


def without_number(name: str) -> str:
    """`Time` for `Time #2`, `Time_2` or `Time.2`."""
    return re.sub(r"[ _.#]*[0-9]+$", "", name)


def reading_columns(channels: Sequence[Channel]) -> dict[str, str]:
    """In a table with one reading to a row, its columns "time", "name", "value" and perhaps "unit"."""
    found = {}
    for channel in reversed(channels):
        for role, pattern in _READING_COLUMNS.items():
            if re.fullmatch(pattern, channel.name, re.IGNORECASE):
                found[role] = channel.name
    if not found.keys() >= {"name", "value"}:
        return {}
    clocks = [channel.name for channel in channels if could_be_a_clock(channel)]
    return found | {"time": clocks[0]} if clocks else {}


def as_tuple(given: Any) -> tuple[Any, ...]:
    """The items of a setting that takes a list. A single name or number stands for a list of one."""
    if isinstance(given, str | int | float):
        return (given,)
    return tuple(given)


def number_duplicates(channels: Sequence[Channel]) -> list[Channel]:
    """Number the channels that share a name, so that asking for the name picks neither."""
    counts = Counter(channel.name for channel in channels)
    last_number = Counter[str]()
    renamed = []
    for channel in channels:
        name = channel.name
        if counts[channel.name] > 1:
            while name in counts:
                last_number[channel.name] += 1
                name = f"{channel.name} #{last_number[channel.name]}"
        renamed.append(Channel(name, channel.unit))
    return renamed


class SeveralSheetsError(InputError):
    """A workbook has a table on several sheets, and no setting says which is meant."""

    def __init__(self, source: str, sheets: Sequence[str] = ()) -> None:
        quoted = listing(f'"{name}"' for name in sheets)
        super().__init__(f"{source} has the sheets {quoted}", remedy="choose one with the setting sheet")
        self.sheets = list(sheets)


def choose_sheet(sheets: Sequence[str], sheet: str, source: str) -> str:
    """The worksheet, struct or group that the setting names."""
    matches = matching(sheet, map(Channel, sheets))
    if not matches:
        raise InputError(f'{source} has no sheet "{sheet}"', remedy=suggestion(sheet, sheets))
    return matches[0].name
