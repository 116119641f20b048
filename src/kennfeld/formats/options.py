"""The settings of the reader, and what they mean for any format."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from kennfeld.core.dataset import Channel, matching
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.text.cells import MISSING, as_text


class ReadOptions(Settings):
    """The arguments of `read`, as keys of a study's `[data]` section."""

    sheet: str | None = None
    missing_values: tuple[float | str, ...] = ()
    decimal: Literal[".", ","] | None = None
    header_row: PositiveInt | None = None
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    day_first: bool | None = None
    channels: tuple[str, ...] = ()
    dbc: str | None = None
    step: PositiveFloat | None = None
    time: str | None = None

    @property
    def absent(self) -> frozenset[str]:
        """The cells that mean "not measured", in lower case."""
        return MISSING | {as_text(value).strip().casefold() for value in self.missing_values}

    @property
    def sentinels(self) -> list[float]:
        """The numbers that mean "not measured", whether they were given as numbers or as text."""
        found = []
        for value in self.missing_values:
            try:
                found.append(float(value.replace(",", ".") if isinstance(value, str) else value))
            except ValueError:
                continue
        return found

    def wanted(self, channels: Sequence[Channel], source: str) -> list[int]:
        """The positions of the channels to load. A clock always comes along."""
        if not self.channels:
            return list(range(len(channels)))
        chosen = {c for c in channels if is_time_name(c.name) or c.name.casefold() in ("date", "datum")}
        for name in (*self.channels, *([self.time] if self.time else [])):
            matches = matching(name, channels)
            if len(matches) > 1:
                spellings = listing(f'"{match.name}"' for match in matches)
                raise InputError(f'{source}: "{name}" could be any of {spellings}; write it exactly')
            if not matches and not is_time_name(name):
                known = [channel.name for channel in channels]
                raise InputError(f'{source} has no channel "{name}"; {suggestion(name, known)}')
            chosen.update(matches)
        return [position for position, channel in enumerate(channels) if channel in chosen]


def distinct(channels: Sequence[Channel]) -> list[Channel]:
    """Number the channels that share a name, so that asking for the name picks neither."""
    counts, seen = Counter(channel.name for channel in channels), Counter[str]()
    renamed = []
    for channel in channels:
        name = channel.name
        while counts[channel.name] > 1 and name in counts:
            seen[channel.name] += 1
            name = f"{channel.name} #{seen[channel.name]}"
        renamed.append(Channel(name, channel.unit))
    return renamed


def choose_sheet(sheets: Sequence[str], sheet: str, source: str) -> str:
    """The worksheet, struct or group that the setting names."""
    if not (matches := matching(sheet, map(Channel, sheets))):
        raise InputError(f'{source} has no sheet "{sheet}"; {suggestion(sheet, sheets)}')
    return matches[0].name
