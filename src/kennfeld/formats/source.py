"""A source of rows: its files, how to read them, and how to prepare them. Each step counts its rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt, field_validator, model_validator

from kennfeld.core.arrays import Flags
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.formulas.conditions import Condition
from kennfeld.core.formulas.parsing import calls_time_function
from kennfeld.core.maps import Map
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import advance, has_clock, time_channel
from kennfeld.formats.prepare.combining import align, find_files, stack
from kennfeld.formats.prepare.steady import SAMPLES, Steady
from kennfeld.formats.reading import ReadOptions, read

FileNames = str | Path | Annotated[tuple[str | Path, ...], Field(min_length=1)]


class Exclusion(Settings):
    """Rows to leave out. A bare number is short for one row.

    Attributes:
        rows: Their numbers in the file.
        reason: Why, for the report.
        file: Whose rows they are; needed where there are several files.
    """

    rows: tuple[PositiveInt, ...] = Field(min_length=1)
    reason: str = ""
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        if isinstance(given, dict | Exclusion):
            return given
        return {"rows": [given]}


@dataclass(frozen=True)
class PreparationStep:
    """A step from the files to the rows that are used, and how many rows it had this effect on."""

    action: str
    effect: str
    rows: int


@dataclass(frozen=True, eq=False)
class PreparedTables:
    """The tables of a source after its preparation.

    Attributes:
        tables: One for each file.
        steps: The rows that each step concerned, over all files. The first step is the reading.
        notes: On excluded rows, and on what was assumed.
        time_unit: The unit that `[channels]` gave to a clock that had none.
        delays: In seconds, by the name of the file's column.
    """

    tables: Sequence[Dataset]
    steps: Sequence[PreparationStep]
    notes: Sequence[str]
    time_unit: str
    delays: Mapping[str, float]

    def stacked(self) -> Dataset:
        """The rows of all files as one table."""
        return stack(self.tables).marked_advanced(self.delays)

    def counts(self) -> list[str]:
        """A sentence that says how many rows each step changed; none if no row changed."""
        changes = [f"{step.action}: {step.rows:,} {step.effect}" for step in self.steps[1:] if step.rows]
        if not changes:
            return []
        sources = listing(table.source for table in self.tables)
        return [f"Rows of {sources}. {'; '.join(changes)}."]


class Source(ReadOptions):
    """Tables or logs, how to read them, and how to prepare their rows. A bare name is short for `file`.

    Each file is read, and then goes through `delay`, `exclude`, `keep` and `steady`, in this order.

    Attributes:
        file: A name, a pattern or a list of these, relative to the study file.
        delay: For a channel that lags, such as an analyser's, by how many seconds.
        exclude: Rows to leave out, by their numbers in the file.
        keep: Conditions that a row must meet.
        steady: Reduce a log to its settled windows.
    """

    file: FileNames
    delay: dict[str, float] = Field(default_factory=dict)
    exclude: tuple[Exclusion, ...] = ()
    keep: tuple[str, ...] = ()
    steady: Steady | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            return {"file": given}
        return given

    @field_validator("keep", mode="before")
    @classmethod
    def _from_one_condition(cls, given: Any) -> Any:
        if isinstance(given, str):
            return [given]
        return given

    @property
    def patterns(self) -> list[str]:
        """The entries of `file`, whether it has one or several."""
        if isinstance(self.file, tuple):
            return [str(name) for name in self.file]
        return [str(self.file)]

    @property
    def has_preparation(self) -> bool:
        """Is anything done to the rows after they are read?"""
        return bool(self.delay or self.exclude or self.keep or self.steady)

    def paths(self) -> list[Path]:
        """The files that `file` stands for."""
        return find_files(self.patterns)

    def tables(self) -> list[Dataset]:
        """Each file as it is read, before any preparation."""
        options = {name: getattr(self, name) for name in ReadOptions.model_fields}
        return [read(path, **options) for path in self.paths()]

    def prepare(
        self,
        tables: Sequence[Dataset],
        channels: Mapping[str, ChannelSettings] | None = None,
        paths: Sequence[Path] | None = None,
        *,
        base: Mapping[str, Map] | None = None,
    ) -> PreparedTables:
        """Apply every step to each table. At least one row must be left.

        Args:
            tables: As they were read.
            channels: A study's `[channels]`, whose names the steps may then use.
            paths: The file of each table, for `exclude`. Default: those of `file`.
            base: The tables of a dataset, which `keep` and `channels` may look up.
        """
        return _Preparer(self, channels or {}, base).prepare(tables, paths or self.paths())

    def load(self) -> PreparedTables:
        """Read the files, give them the same names and units, and prepare them."""
        return self.prepare(align(self.tables()))


class _Preparer:
    """Applies a source's preparation to file after file, and adds up what each step did."""

    def __init__(
        self, source: Source, channels: Mapping[str, ChannelSettings], base: Mapping[str, Map] | None
    ) -> None:
        self.source = source
        self.base = base
        self.channels = channels
        self.notes: list[str] = []
        self.time_unit = ""
        self.delays: dict[str, float] = {}
        self.counts: Counter[tuple[str, str]] = Counter()

    def prepare(self, tables: Sequence[Dataset], paths: Sequence[Path]) -> PreparedTables:
        exclusions = self._exclusions_by_file(paths)
        self._note_absent_words(tables)
        prepared = []
        is_any_row_kept = False
        for table, own_exclusions in zip(tables, exclusions, strict=True):
            self.counts["Files", "read"] += len(table)
            data = self._with_clock_unit(table)
            data = self._without_delays(data)
            data = self._with_timed_channels(data)
            kept = self._not_excluded(data, own_exclusions)
            kept = self._meeting_conditions(data, kept)
            is_any_row_kept |= bool(kept.any())
            prepared.append(self._reduced(data, kept))

        if self.source.has_preparation and not any(len(table) for table in prepared):
            sources = listing(table.source for table in tables)
            if self.source.steady and is_any_row_kept:
                raise InputError(f"{self.source.steady.explain_none(sources)}", place="steady")
            raise InputError(
                f"keep and exclude leave no row of {sources}", remedy="check their values and units"
            )
        return PreparedTables(
            tables=prepared,
            steps=[PreparationStep(action, effect, rows) for (action, effect), rows in self.counts.items()],
            notes=self.notes,
            time_unit=self.time_unit,
            delays=self.delays,
        )

    def _exclusions_by_file(self, paths: Sequence[Path]) -> list[list[Exclusion]]:
        by_file: list[list[Exclusion]] = [[] for _ in paths]
        for exclusion in self.source.exclude:
            by_file[paths.index(_file_of(exclusion, paths))].append(exclusion)
        return by_file

    def _conditions(self) -> list[Condition]:
        return [Condition.parse(text, self.base) for text in self.source.keep]

    def _note_absent_words(self, tables: Sequence[Dataset]) -> None:
        """A word may be lacking from some of the files, so all are looked at together."""
        with located("keep"):
            for condition in self._conditions():
                word = condition.absent_word(self._with_channels(table, condition.names) for table in tables)
                if word:
                    self.notes.append(f'No row has "{word}", which keep asks about in {condition.text}.')

    def _with_clock_unit(self, data: Dataset) -> Dataset:
        """A clock without a unit takes that of its own entry in `[channels]`."""
        is_timed = any(map(calls_time_function, self.source.keep)) or bool(self._timed_entries())
        if not (self.source.delay or self.source.steady or (is_timed and has_clock(data, self.source.time))):
            return data
        place = next((key for key in ("delay", "steady") if getattr(self.source, key)), "time")
        with located(place):
            clock = time_channel(data, self.source.time)
        if data.unit(clock.name) or not data.is_numeric(clock.name):
            return data
        entry = self.channels.get(clock.name)
        if entry and entry.unit and not entry.source:
            self.time_unit = entry.unit
            return data.with_column(Channel(clock.name, entry.unit), data[clock.name])
        note = f'"{clock.name}" has no unit, and is taken to be in {clock.unit}.'
        if note not in self.notes and not clock.name.endswith(f"_{clock.unit}"):
            self.notes.append(note)
        return data

    def _without_delays(self, data: Dataset) -> Dataset:
        moved: dict[str, float] = {}
        with located("delay"):
            for name, delay in self.source.delay.items():
                column = name
                entry = self.channels.get(name)
                if name not in data and entry and entry.source:
                    column = entry.source.strip("`")
                data = advance(data, {column: delay}, self.source.time)
                column = data.channel(column).name
                moved[column] = moved.get(column, 0) + delay
                missing = int(np.isnan(data[column]).sum())
                self.counts[f"{name} moved {delay:g} s earlier", "without a value"] += missing
        self.delays |= moved
        return data

    def _timed_entries(self) -> list[str]:
        """The entries of `[channels]` that call a function of time."""
        return [name for name, entry in self.channels.items() if calls_time_function(entry.source or "")]

    def _with_timed_channels(self, data: Dataset) -> Dataset:
        """The functions of time in `[channels]` need the rows that are about to be left out or averaged."""
        names = self._timed_entries()
        if not names or not has_clock(data, self.source.time):
            return data
        extended, derivations = define_channels(
            data, self._entries_up_to(names), time=self.source.time, base=self.base
        )
        timed = [derivation.channel for derivation in derivations if derivation.is_timed]
        return data.with_columns({channel: extended[channel.name] for channel in timed})

    def _not_excluded(self, data: Dataset, exclusions: Iterable[Exclusion]) -> Flags:
        kept = np.ones(len(data), bool)
        for exclusion in exclusions:
            unknown = np.setdiff1d(exclusion.rows, data.rows)
            if len(unknown):
                raise InputError(
                    f"{data.source} has no data in row {unknown[0]}",
                    place="exclude",
                    remedy=f"rows are numbered as in the file, from {data.rows[0]} to {data.rows[-1]}",
                )
            reason = f": {exclusion.reason.rstrip('.')}" if exclusion.reason else ""
            place = f" of {data.source}" if exclusion.file else ""
            self.notes.append(f"The study excludes row {listing(exclusion.rows)}{place}{reason}.")
            kept = self._leave_out(kept, np.isin(data.rows, exclusion.rows), f"Excluded{reason}")
        return kept

    def _meeting_conditions(self, data: Dataset, kept: Flags) -> Flags:
        with located("keep"):
            for condition in self._conditions():
                met, unknown = condition.judge(self._with_channels(data, condition.names), self.source.time)
                if (kept & unknown).any():
                    kept = self._leave_out(kept, unknown, f"No value for {condition.text}")
                kept = self._leave_out(kept, ~met, f"Not {condition.text}")
        return kept

    def _reduced(self, data: Dataset, kept: Flags) -> Dataset:
        """The rows that are kept, or the means of their settled windows."""
        steady = self.source.steady
        if steady is None:
            return data if kept.all() else data.select(kept)
        with located("steady"):
            points = steady.points(data, self._with_channels(data, steady.band), self.source.time, kept)
        averaged = int(points[SAMPLES.name].sum())
        self.counts["Not settled", "left out"] += int(kept.sum()) - averaged
        self.counts["Settled", "averaged"] += averaged
        self.counts["Steady points", "made"] += len(points)
        if not len(points):
            self.notes.append(f"{data.source} has no steady point.")
        return points

    def _leave_out(self, kept: Flags, lost: Flags, action: str) -> Flags:
        self.counts[action, "left out"] += int((kept & lost).sum())
        return kept & ~lost

    def _with_channels(self, data: Dataset, names: Iterable[str]) -> Dataset:
        extended, _ = define_channels(data, self._entries_up_to(names), time=self.source.time, base=self.base)
        return extended

    def _entries_up_to(self, names: Iterable[str]) -> dict[str, ChannelSettings]:
        """The entries of `[channels]` up to the last that is named.

        Later ones may need a channel that only the preparation makes, such as `NOx_std`.
        """
        wanted = {name.casefold() for name in names}
        entries = list(self.channels.items())
        while entries and entries[-1][0].casefold() not in wanted:
            entries.pop()
        return dict(entries)


def _file_of(exclusion: Exclusion, paths: Sequence[Path]) -> Path:
    """The one file whose rows these are."""
    name = (exclusion.file or "").replace("\\", "/").removeprefix("./")
    matches = [path for path in paths if not name or f"/{path.as_posix()}".endswith(f"/{name}")]
    if not matches:
        raise InputError(
            f'"{name}" is not read', place="exclude", remedy=suggestion(name, (path.name for path in paths))
        )
    if len(matches) > 1:
        example = matches[0].name
        if name:  # the file's name alone was not enough
            example = f"{matches[0].parent.name}/{example}"
        raise InputError(
            f"exclude: row {exclusion.rows[0]} could be in any of {listing(path.name for path in matches)}; "
            f'say which, as in {{ file = "{example}", rows = [...] }}'
        )
    return matches[0]
