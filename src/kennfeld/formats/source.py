"""A source of rows: its files, how to read them, and how to prepare them. Each step counts its rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Channel, Dataset, blank_like, has_reading
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.conditions import Condition
from kennfeld.core.formulas.parsing import calls_time_function
from kennfeld.core.maps import Map
from kennfeld.core.settings import OneOrMoreTexts
from kennfeld.core.timebase import advance, has_clock, seconds, time_channel
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.prepare.combining import align, find_files, require_stated_units, stack
from kennfeld.formats.prepare.excluded_readings import excluded_cells
from kennfeld.formats.prepare.exclusions import Exclusion
from kennfeld.formats.prepare.steady import DURATION, SAMPLES, SPREAD_ENDING, Steady
from kennfeld.formats.reading import read

FileNames = str | Path | Annotated[tuple[str | Path, ...], Field(min_length=1)]

UNUSED = 0  # in place of a row's number; those count from 1


@dataclass(frozen=True)
class PreparationStep:
    """A step from the files to the rows that are used, and how many rows it had this effect on."""

    action: str
    effect: str
    rows: int


@dataclass(frozen=True, eq=False)
class PreparedFile:
    """One file of a source, and what became of each of its rows.

    Attributes:
        whole: All its rows, with their delays undone. Only the excluded ones hold excluded readings.
        used: The rows that are kept, or the steady points.
        used_as: For each row of `whole`, its number in `used`: its own, that of the steady point whose
            settled window it lies in, or `UNUSED`.
        in_excluded_stretch: For each row of `whole`, does it lie within the `seconds` of an exclusion?
    """

    path: Path
    whole: Dataset
    used: Dataset
    used_as: Integers
    in_excluded_stretch: Flags


@dataclass(frozen=True, eq=False)
class PreparedTables:
    """The tables of a source after its preparation.

    Attributes:
        files: Each with its rows before and after.
        steps: The rows that each step concerned, over all files. The first step is the reading.
        notes: On excluded rows, and on what was assumed.
        time_unit: The unit that `[channels]` gave to a clock that had none.
        delays: In seconds, by the name of the file's column.
    """

    files: Sequence[PreparedFile]
    steps: Sequence[PreparationStep]
    notes: Sequence[str]
    time_unit: str
    delays: Mapping[str, float]

    @property
    def tables(self) -> list[Dataset]:
        """The rows that are used of each file."""
        return [file.used for file in self.files]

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
    r"""Tables or logs, how to read them, and how to prepare their rows. A bare name is short for `file`.

    Each file is read, and then goes through `delay`, `exclude`, `keep` and `steady`, in this order.
    An excluded reading is left out wherever `step` or `delay` has put it, and no function of time sees it.

    Attributes:
        file: A name, a pattern or a list of these, relative to the study file.
        delay: For a channel that lags, such as an analyser's, by how many seconds.
        exclude: Rows or stretches of a log to leave out.
        keep: Conditions that a row must meet.
        steady: Reduce a log to its settled windows.

    Example:
        >>> _ = Path("log.csv").write_text("time [s],speed [rpm]\n0,1000\n1,0\n2,0\n3,1020\n")
        >>> source = Source(file="log.csv", exclude=[{"seconds": [1, 2], "reason": "stalled"}])
        >>> source.load().stacked()["speed"].tolist()
        [1000.0, 1020.0]
    """

    file: FileNames
    delay: dict[str, float] = Field(default_factory=dict)
    exclude: tuple[Exclusion, ...] = ()
    keep: OneOrMoreTexts = ()
    steady: Steady | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            return {"file": given}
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
        tables = self.tables()
        require_stated_units(tables, self, {})
        return self.prepare(align(tables))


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
        self.is_any_row_kept = False
        self.delays: dict[str, float] = {}
        self.counts: Counter[tuple[str, str]] = Counter()

    def prepare(self, tables: Sequence[Dataset], paths: Sequence[Path]) -> PreparedTables:
        exclusions = self._exclusions_by_file(paths)
        self._refuse_conditions_on_points(tables)
        self._note_absent_words(tables)
        files = [
            self._prepare_file(table, path, own_exclusions)
            for table, path, own_exclusions in zip(tables, paths, exclusions, strict=True)
        ]
        if self.source.has_preparation and not any(len(file.used) for file in files):
            raise self._nothing_left(listing(table.source for table in tables))
        return PreparedTables(
            files=files,
            steps=[PreparationStep(action, effect, rows) for (action, effect), rows in self.counts.items()],
            notes=self.notes,
            time_unit=self.time_unit,
            delays=self.delays,
        )

    def _nothing_left(self, sources: str) -> InputError:
        remedy = "check their values and units"
        if not (self.source.steady and self.is_any_row_kept):
            return InputError(f"keep and exclude leave no row of {sources}", remedy=remedy)
        if self.counts["Steady points", "made"]:
            return InputError(f"keep leaves no point of {sources}", place="steady", remedy=remedy)
        return InputError(self.source.steady.explain_none(sources), place="steady")

    def _exclusions_by_file(self, paths: Sequence[Path]) -> list[list[Exclusion]]:
        by_file: list[list[Exclusion]] = [[] for _ in paths]
        for exclusion in self.source.exclude:
            by_file[paths.index(exclusion.file_among(paths))].append(exclusion)
        return by_file

    def _refuse_conditions_on_points(self, tables: Sequence[Dataset]) -> None:
        """`keep` comes before `steady`, so it cannot use the columns that only steady points have."""
        if not self.source.steady:
            return
        defined = {name.casefold() for name in self.channels}
        for text in self.source.keep:
            with located("keep"):
                names = Condition.parse(text, self.base).names
            for name in names:
                is_statistic = name.endswith(SPREAD_ENDING) or name in (DURATION.name, SAMPLES.name)
                exists = name.casefold() in defined or any(name in table for table in tables)
                if is_statistic and not exists:
                    raise InputError(
                        f'only steady points have "{name}", and this condition is on the rows of the log',
                        place="keep",
                        remedy="move it to the keep of steady",
                    )

    def _note_absent_words(self, tables: Sequence[Dataset]) -> None:
        """A word may be lacking from some of the files, so all are looked at together."""
        with located("keep"):
            for text in self.source.keep:
                condition = Condition.parse(text, self.base)
                word = condition.absent_word(self._with_channels(table, condition.names) for table in tables)
                if word:
                    self.notes.append(f'No row has "{word}", which keep asks about in {condition.text}.')

    def _with_clock_unit(self, data: Dataset) -> Dataset:
        """A clock without a unit takes that of its own entry in `[channels]`."""
        is_timed = self._has_functions_of_time() or any(
            exclusion.seconds for exclusion in self.source.exclude
        )
        if not (self.source.delay or self.source.steady or (is_timed and has_clock(data, self.source.time))):
            return data
        place = "time"
        if self.source.delay:
            place = "delay"
        elif self.source.steady:
            place = "steady"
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

    def _has_functions_of_time(self) -> bool:
        return any(map(calls_time_function, self.source.keep)) or bool(self._timed_entries())

    def _timed_channels(self, data: Dataset) -> dict[Channel, Floats]:
        """The functions of time in `[channels]` need the rows that `keep` or `steady` will take away."""
        names = self._timed_entries()
        if not names or not has_clock(data, self.source.time):
            return {}
        extended, derivations = define_channels(
            data, self._entries_up_to(names), time=self.source.time, base=self.base
        )
        timed = [derivation.channel for derivation in derivations if derivation.is_timed]
        return {channel: extended[channel.name] for channel in timed}

    def _prepare_file(self, table: Dataset, path: Path, exclusions: Sequence[Exclusion]) -> PreparedFile:
        self.counts["Files", "read"] += len(table)
        log = self._with_clock_unit(table)
        data = self._without_delays(log)

        kept = np.ones(len(data), bool)
        in_stretch = np.zeros(len(data), bool)
        for exclusion in exclusions:
            named = exclusion.rows_of(data, self.source.time, table.samples.values())
            kept = self._exclude(kept, named, exclusion, data.source)
            if exclusion.seconds:
                in_stretch |= named

        # `cleared` has no excluded reading. `data` keeps those of the excluded rows, to show them.
        cleared = data
        if exclusions and (table.samples or self.source.delay or self._has_functions_of_time()):
            cells = excluded_cells(log, table.samples, exclusions, delays=self.delays, time=self.source.time)
            cleared = _emptied(data, cells)
            data = self._without_carried_readings(data, cells, kept)
        timed = self._timed_channels(cleared)
        if timed:
            cleared = cleared.with_columns(timed)
            data = data.with_columns(timed)

        with located("keep"):
            kept = self._meeting_conditions(cleared, kept, self.source.keep)
        self.is_any_row_kept |= bool(kept.any())

        if self.source.steady:
            with located("steady"):
                used, used_as = self._steady_points(data, kept, self.source.steady, exclusions)
        else:
            used = data if kept.all() else data.select(kept)
            used_as = np.where(kept, data.rows, UNUSED)
        return PreparedFile(path=path, whole=data, used=used, used_as=used_as, in_excluded_stretch=in_stretch)

    def _without_carried_readings(
        self, data: Dataset, cells: Mapping[Channel, Flags], kept: Flags
    ) -> Dataset:
        """Empty the excluded cells of the kept rows, and count the rows that lose a reading."""
        carried = {
            channel: is_excluded & kept & has_reading(data[channel.name])
            for channel, is_excluded in cells.items()
        }
        count = int(np.any(list(carried.values()), axis=0).sum())
        if count:
            self.counts["Excluded readings in other rows", "without a value"] += count
        return _emptied(data, carried)

    def _exclude(self, kept: Flags, named: Flags, exclusion: Exclusion, source: str) -> Flags:
        reason = f": {exclusion.reason.rstrip('.')}" if exclusion.reason else ""
        place = f" of {source}" if exclusion.file else ""
        self.notes.append(f"The study excludes {exclusion.subject}{place}{reason}.")
        return self._leave_out(kept, named, f"Excluded{reason}")

    def _meeting_conditions(self, data: Dataset, kept: Flags, texts: Sequence[str]) -> Flags:
        for text in texts:
            condition = Condition.parse(text, self.base)
            met, unknown = condition.judge(self._with_channels(data, condition.names), self.source.time)
            if (kept & unknown).any():
                kept = self._leave_out(kept, unknown, f"No value for {condition.text}")
            kept = self._leave_out(kept, ~met, f"Not {condition.text}")
        return kept

    def _steady_points(
        self, log: Dataset, usable: Flags, steady: Steady, exclusions: Sequence[Exclusion]
    ) -> tuple[Dataset, Integers]:
        """The points that are kept, and for each row of the log the number of its point."""
        watched = self._with_channels(log, steady.band)
        self._refuse_points_named_as_rows(watched, usable, steady, exclusions)
        windows = steady.windows(watched, self.source.time, usable)
        points = steady.points(log, windows, self.source.time)
        averaged = int(points[SAMPLES.name].sum())
        self.counts["Not settled", "left out"] += int(usable.sum()) - averaged
        self.counts["Settled", "averaged"] += averaged
        self.counts["Steady points", "made"] += len(points)
        used_as = np.full(len(log), UNUSED)
        if not windows:
            self.notes.append(f"{log.source} has no steady point.")
            return points, used_as

        with located("keep"):
            kept = self._meeting_conditions(points, np.ones(len(points), bool), steady.keep)
        for position in np.flatnonzero(kept):
            used_as[windows[position]] = points.rows[position]
        return points.select(kept), used_as

    def _refuse_points_named_as_rows(
        self, log: Dataset, usable: Flags, steady: Steady, exclusions: Sequence[Exclusion]
    ) -> None:
        """A point has the number of its first row. Without only that row, it would stay in the data."""
        named = {row for exclusion in exclusions for row in exclusion.rows}
        single_rows = [row for row in named if row - 1 not in named and row + 1 not in named]
        if not single_rows:
            return
        windows = steady.windows(log, self.source.time, usable | np.isin(log.rows, single_rows))
        point_numbers = steady.points(log, windows, self.source.time).rows
        for window, number in zip(windows, point_numbers, strict=True):
            if number in single_rows:
                times = seconds(log, self.source.time)[window]
                raise InputError(
                    f"{number} is the number of a steady point of {log.source}, which would lose only its "
                    "first row",
                    place="exclude",
                    remedy=f"write {{ seconds = [{times[0]:.15g}, {times[-1]:.15g}] }} to leave out the "
                    "point, or give the seconds of that row alone",
                )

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


def _emptied(data: Dataset, cells: Mapping[Channel, Flags]) -> Dataset:
    columns = {}
    for channel, is_emptied in cells.items():
        if is_emptied.any():
            column = data[channel.name].copy()
            column[is_emptied] = blank_like(column)
            columns[channel] = column
    return data.with_columns(columns)
