"""The steps of `[data]` between a file as it was read and the rows that a study uses. Each is counted."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, field_validator, model_validator

from kennfeld.core.arrays import Flags
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.formulas.conditions import Condition
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import advance, time_channel
from kennfeld.formats.prepare.steady import SAMPLES, Steady
from kennfeld.report.sections.data import Step


class Exclusion(Settings):
    """Rows to leave out, by their numbers in the file. A bare number is short for one row.

    Attributes:
        file: Whose rows they are; needed where there are several files.
    """

    rows: tuple[PositiveInt, ...] = Field(min_length=1)
    reason: str = ""
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Exclusion) else {"rows": [given]}


class Preparation(Settings):
    """What is done to each file, in the order of the attributes.

    Attributes:
        delay: For a channel that lags, such as an analyser's, by how many seconds.
        keep: Conditions that a row must meet.
        steady: Reduce a log to its settled windows.
    """

    delay: dict[str, float] = Field(default_factory=dict)
    exclude: tuple[Exclusion, ...] = ()
    keep: tuple[str, ...] = ()
    steady: Steady | None = None

    @field_validator("keep", mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


@dataclass
class Preparer:
    """Applies a preparation to file after file, and adds up what each step did.

    Attributes:
        entries: The study's `[channels]`, whose names the steps may use.
        time: The clock, if it is not named like one.
        time_unit: The unit that `[channels]` gave to a clock that had none.
        delays: The settings' delays, by the name of the file's column.
    """

    settings: Preparation
    entries: Mapping[str, ChannelSettings]
    time: str | None
    notes: list[str] = field(default_factory=list)
    time_unit: str = ""
    delays: dict[str, float] = field(default_factory=dict)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def steps(self) -> list[Step]:
        """The rows that each step concerned, over all files."""
        return [Step(action, effect, rows) for (action, effect), rows in self._counts.items()]

    def prepare(self, tables: Sequence[Dataset], paths: Sequence[Path]) -> list[Dataset]:
        """The tables after every step. At least one row must be left."""
        owners = [_owner(exclusion, paths) for exclusion in self.settings.exclude]
        prepared, is_any_kept = [], False
        self._check_words(tables)
        for table, path in zip(tables, paths, strict=True):
            self._counts["Files", "read"] += len(table)
            data = self._advanced(self._timed(table))
            own = [e for e, owner in zip(self.settings.exclude, owners, strict=True) if owner == path]
            kept = self._kept(data, self._not_excluded(data, own))
            is_any_kept |= bool(kept.any())
            prepared.append(self._settled(data, kept))
        if not any(map(len, prepared)):
            sources = listing(table.source for table in tables)
            if self.settings.steady and is_any_kept:
                raise InputError(f"steady: {self.settings.steady.explain_none(sources)}")
            raise InputError(f"keep and exclude leave no row of {sources}; check their values and units")
        return prepared

    def _check_words(self, tables: Sequence[Dataset]) -> None:
        """A word may be lacking from some of the files, so all are looked at together."""
        with located("keep"):
            for condition in map(Condition.parse, self.settings.keep):
                if word := condition.absent_word(self._named(table, condition.names) for table in tables):
                    self.notes.append(f'No row has "{word}", which keep asks about in {condition.text}.')

    def _timed(self, data: Dataset) -> Dataset:
        """A clock without a unit takes that of its own entry in `[channels]`."""
        if not (self.settings.delay or self.settings.steady):
            return data
        with located("delay" if self.settings.delay else "steady"):
            clock = time_channel(data, self.time)
        if data.unit(clock.name) or not data.is_numeric(clock.name):
            return data
        if (entry := self.entries.get(clock.name)) and entry.unit and not entry.source:
            self.time_unit = entry.unit
            return data.with_column(Channel(clock.name, entry.unit), data[clock.name])
        note = f'"{clock.name}" has no unit, and is taken to be in {clock.unit}.'
        if note not in self.notes and not clock.name.endswith(f"_{clock.unit}"):
            self.notes.append(note)
        return data

    def _advanced(self, data: Dataset) -> Dataset:
        moved: dict[str, float] = {}
        with located("delay"):
            for name, delay in self.settings.delay.items():
                column = name
                if name not in data and (entry := self.entries.get(name)) and entry.source:
                    column = entry.source.strip("`")
                data = advance(data, {column: delay}, self.time)
                column = data.channel(column).name
                moved[column] = moved.get(column, 0) + delay
                lacking = int(np.isnan(data[column]).sum())
                self._counts[f"{name} moved {delay:g} s earlier", "without a value"] += lacking
        self.delays |= moved
        return data

    def _not_excluded(self, data: Dataset, exclusions: Iterable[Exclusion]) -> Flags:
        kept = np.ones(len(data), bool)
        for exclusion in exclusions:
            if len(unknown := np.setdiff1d(exclusion.rows, data.rows)):
                raise InputError(
                    f"exclude: {data.source} has no data in row {unknown[0]}; "
                    f"rows are numbered as in the file, from {data.rows[0]} to {data.rows[-1]}"
                )
            reason = f": {exclusion.reason.rstrip('.')}" if exclusion.reason else ""
            place = f" of {data.source}" if exclusion.file else ""
            self.notes.append(f"The study excludes row {listing(exclusion.rows)}{place}{reason}.")
            kept = self._without(kept, np.isin(data.rows, exclusion.rows), f"Excluded{reason}")
        return kept

    def _kept(self, data: Dataset, kept: Flags) -> Flags:
        with located("keep"):
            for condition in map(Condition.parse, self.settings.keep):
                met, unknown = condition.judge(self._named(data, condition.names))
                if (kept & unknown).any():
                    kept = self._without(kept, unknown, f"No value for {condition.text}")
                kept = self._without(kept, ~met, f"Not {condition.text}")
        return kept

    def _settled(self, data: Dataset, kept: Flags) -> Dataset:
        if (steady := self.settings.steady) is None:
            return data if kept.all() else data.select(kept)
        with located("steady"):
            points = steady.points(data, self._named(data, steady.band), self.time, kept)
        averaged = int(points[SAMPLES.name].sum())
        self._counts["Not settled", "left out"] += int(kept.sum()) - averaged
        self._counts["Settled", "averaged"] += averaged
        self._counts["Steady points", "made"] += len(points)
        if not len(points):
            self.notes.append(f"{data.source} has no steady point.")
        return points

    def _without(self, kept: Flags, lost: Flags, action: str) -> Flags:
        self._counts[action, "left out"] += int((kept & lost).sum())
        return kept & ~lost

    def _named(self, data: Dataset, names: Iterable[str]) -> Dataset:
        """With the entries up to the last that is named. Later ones may need a channel such as `NOx_std`."""
        wanted = {name.casefold() for name in names}
        count = max((n for n, name in enumerate(self.entries, 1) if name.casefold() in wanted), default=0)
        return define_channels(data, dict(list(self.entries.items())[:count]))[0]


def _owner(exclusion: Exclusion, paths: Sequence[Path]) -> Path:
    name = (exclusion.file or "").replace("\\", "/").removeprefix("./")
    matches = [path for path in paths if not name or f"/{path.as_posix()}".endswith(f"/{name}")]
    if len(matches) > 1:
        example = "/".join(matches[0].parts[-2 if name else -1 :])
        raise InputError(
            f"exclude: row {exclusion.rows[0]} could be in any of {listing(path.name for path in matches)}; "
            f'say which, as in {{ file = "{example}", rows = [...] }}'
        )
    if not matches:
        raise InputError(f'exclude: "{name}" is not read; {suggestion(name, (p.name for p in paths))}')
    return matches[0]
