"""From blocks of cells to a Dataset, in arrays that are filled in place."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.cells import Cell, Number, Percent, Row, as_text, read_number
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.text.columns import (
    CLOCK,
    DATE,
    PERCENT,
    STORED,
    TEXT,
    WORD,
    CellKind,
    Column,
    FirstCell,
    decide_kinds,
)
from kennfeld.formats.text.layout import Layout
from kennfeld.formats.text.slow_path import RowFilter
from kennfeld.formats.timestamps import (
    DAY,
    HOUR,
    day_numbers,
    read_timestamps,
    running_seconds,
    serial_seconds,
)


@dataclass
class _ParsedCells:
    """What was parsed while a column's cells were classified, kept so that none is parsed twice."""

    numbers: dict[Cell, Number] = field(default_factory=dict)
    timestamps: tuple[Floats, Floats] | None = None


class TableBuilder:
    """Collects the rows of a file.

    Attributes:
        columns: The wanted columns.
        needs_restart: A late cell has changed how a column is read. Values are no longer stored, and
            the rows must be added again after `restart`.
    """

    def __init__(self, layout: Layout, options: ReadOptions, max_rows: int) -> None:
        wanted = options.wanted(layout.channels, layout.source)
        check_table(max_rows, len(wanted), layout.source)
        self.columns = [Column(layout.channels[at], at) for at in wanted if at not in layout.aside]
        self._layout = layout
        self._options = options
        self._missing_texts = options.missing_texts
        self._max_rows = max_rows
        self.restart()

    def restart(self) -> None:
        """Forget the values, but not what the cells have shown."""
        self.needs_restart = False
        self._row_count = 0
        self._row_numbers = np.empty(self._max_rows, np.int64)
        for column in self.columns:
            column.values = np.empty(self._max_rows)
            column.dates = None
            column.texts = []

    def add_rows(self, rows: list[Row]) -> None:
        """Take rows of data, each as wide as the table."""
        if not rows:
            return
        row_numbers = np.array([number for number, _ in rows])
        cells_by_position = list(zip(*(cells for _, cells in rows), strict=True))
        self.add_columns(row_numbers, [cells_by_position[column.position] for column in self.columns])

    def add_columns(self, row_numbers: Integers, contents: Sequence[Sequence[Cell] | Floats]) -> None:
        """Take some rows: for each column its cells, or an array of the numbers that Arrow has parsed."""
        kinds_before = [column.kind for column in self.columns]
        evidence_before = self._evidence_count()
        parsed = [
            self._classify(column, content, row_numbers)
            for column, content in zip(self.columns, contents, strict=True)
        ]
        if self._evidence_count() != evidence_before:
            decide_kinds(self.columns, self._layout.source, self._options.decimal, self._layout.delimiter)

        for column, kind_before, content in zip(self.columns, kinds_before, contents, strict=True):
            has_converted_cells = self._row_count > 0 or isinstance(content, np.ndarray)
            if column.kind != kind_before and has_converted_cells:
                self.needs_restart = True
        if self.needs_restart:
            return

        place = slice(self._row_count, self._row_count + len(row_numbers))
        self._row_numbers[place] = row_numbers
        self._row_count = place.stop
        for column, content, parsed_cells in zip(self.columns, contents, parsed, strict=True):
            self._store(column, content, parsed_cells, place)

    def dataset(self, row_filter: RowFilter) -> Dataset:
        """The finished table, without columns that have neither a name nor a value."""
        source = self._layout.source
        if self._row_count == 0:
            raise InputError(f"{source} has no rows below its header")
        row_numbers = self._row_numbers[: self._row_count]
        last_row = int(row_numbers[-1])
        row_filter.summaries.refuse_ambiguous_end(last_row, source)

        kept = [column for column in self.columns if column.seen or column.position in self._layout.named]
        date_columns = [self._finish_dates(column) for column in kept if column.has_only_dates]
        # A file's only column of dates goes with its clocks.
        dates = date_columns[0] if len(date_columns) == 1 else None
        columns = dict(self._finish(column, dates) for column in kept)
        faults = {column.channel.name: column.fault for column in kept if column.fault}
        notes = row_filter.notes(last_row)
        return Dataset(columns, rows=row_numbers, source=source, faults=faults, notes=notes)

    # Classifying cells

    def _evidence_count(self) -> int:
        return sum(len(column.seen) for column in self.columns)

    def _classify(
        self, column: Column, cells: Sequence[Cell] | Floats, row_numbers: Integers
    ) -> _ParsedCells:
        """Add the kinds of these cells to those that the column has seen."""
        parsed = _ParsedCells()
        if isinstance(cells, np.ndarray):
            if not column.forms and not np.isnan(cells).all():
                first = int(np.isnan(cells).argmin())
                column.seen[STORED] = FirstCell(
                    row=int(row_numbers[first]), text=as_text(float(cells[first]))
                )
            return parsed
        if WORD in column.seen:  # it is text, whatever follows
            return parsed

        unclassified = cells
        if column.kind == CLOCK:
            parsed.timestamps = read_timestamps(_only_text(cells), column.channel.unit)
            clock, _ = parsed.timestamps
            unclassified = [cells[at] for at in np.flatnonzero(np.isnan(clock)).tolist()]
        for kind, cell in self._first_of_each_kind(column, unclassified, parsed.numbers).items():
            if kind not in column.seen:
                column.seen[kind] = FirstCell(row=int(row_numbers[cells.index(cell)]), text=as_text(cell))
        return parsed

    def _first_of_each_kind(
        self, column: Column, cells: Sequence[Cell], numbers: dict[Cell, Number]
    ) -> dict[CellKind, Cell]:
        """Also adds the numbers among the cells to `numbers`, and the missing ones to the column."""
        first_cells: dict[CellKind, Cell] = {}
        others = []
        for cell in dict.fromkeys(cells):
            if isinstance(cell, float):
                first_cells.setdefault(PERCENT if isinstance(cell, Percent) else STORED, cell)
                continue
            if cell.casefold() in self._missing_texts:
                column.missing_spellings.add(cell)
                continue
            number = read_number(cell)
            if number is None:
                others.append(cell)
            else:
                numbers[cell] = number
                first_cells.setdefault(number[0], cell)
        if others:
            clock, dates = read_timestamps(others, column.channel.unit)
            kinds = np.select([~np.isnan(clock), ~np.isnan(dates)], [CLOCK, DATE], default=WORD).tolist()
            for kind in sorted(set(kinds)):
                first_cells[kind] = others[kinds.index(kind)]
        return first_cells

    # Storing values

    def _store(
        self, column: Column, cells: Sequence[Cell] | Floats, parsed: _ParsedCells, place: slice
    ) -> None:
        if isinstance(cells, np.ndarray):
            column.values[place] = cells
            is_infinite = np.isinf(cells)
            if is_infinite.any():
                column.values[place][is_infinite] = np.nan
        elif column.kind == TEXT:
            texts = {cell: as_text(cell) for cell in set(cells)}
            column.texts += map(texts.__getitem__, cells)
        elif column.kind == CLOCK:
            clock, dates = parsed.timestamps or read_timestamps(_only_text(cells), column.channel.unit)
            self._store_clock(column, clock, dates, place)
        else:
            if column.kind == ",":
                values = {cell: with_comma for cell, (_, _, with_comma) in parsed.numbers.items()}
            else:
                values = {cell: with_point for cell, (_, with_point, _) in parsed.numbers.items()}
            column.values[place] = [c if isinstance(c, float) else values.get(c, np.nan) for c in cells]

    def _store_clock(self, column: Column, clock: Floats, dates: Floats, place: slice) -> None:
        has_date = ~np.isnan(dates)
        if column.dates is None and has_date.any():
            column.dates = np.full(self._max_rows, np.nan)
        if column.dates is not None:
            column.dates[place] = dates
        is_midnight = has_date & np.isnan(clock)  # Excel then writes only the date
        column.values[place] = np.where(is_midnight, 0, clock)

    # Finishing columns

    def _finish_dates(self, column: Column) -> Floats:
        """The dates of a column that holds nothing else. It stays text, in ISO form where that is clear."""
        spellings = list(dict.fromkeys(column.texts))
        _, dates = read_timestamps(spellings)
        date_of = dict(zip(spellings, dates.tolist(), strict=True))
        dates_by_row = np.array(list(map(date_of.__getitem__, column.texts)))
        with suppress(InputError):
            days = day_numbers(dates, self._options.day_first)
            iso_text_of = dict(zip(spellings, map(_iso_text, days), strict=True))
            column.texts = list(map(iso_text_of.__getitem__, column.texts))
        return dates_by_row

    def _finish(self, column: Column, dates: Floats | None) -> tuple[Channel, NDArray[Any]]:
        if column.kind == TEXT:
            return column.channel, np.array(column.texts, object)
        name = column.channel.name
        column.values.resize(self._row_count, refcheck=False)
        if column.kind == CLOCK:
            try:
                values = self._clock_seconds(column, dates)
            except InputError as error:
                column.fault = f'{self._layout.source}, "{name}": {error}'
                return column.channel, np.full(self._row_count, "?", object)
            unit = "s"
        else:
            values, unit = self._numbers_and_unit(column)
        values.flags.writeable = False
        return Channel(name, unit), values

    def _clock_seconds(self, column: Column, dates: Floats | None) -> Floats:
        period = DAY
        if column.dates is not None:
            dates = column.dates[: self._row_count]
        elif column.seen[CLOCK].text.count(":") == 1 and not column.channel.unit.startswith("h"):
            period = HOUR  # it shows minutes and seconds
        return running_seconds(column.values, dates, self._options.day_first, period)

    def _numbers_and_unit(self, column: Column) -> tuple[Floats, str]:
        values = column.values
        for missing in self._options.missing_numbers:
            values[values == missing] = np.nan
        if not column.unit and is_time_name(column.channel.name):
            seconds = serial_seconds(values)
            if seconds is not None:
                return seconds, "s"
        return values, column.unit


def _iso_text(day: float) -> str:
    if np.isnan(day):
        return ""
    return date.fromordinal(int(day)).isoformat()


def _only_text(cells: Sequence[Any]) -> Sequence[str]:
    """With "" for each of a workbook's numbers."""
    if float not in map(type, cells):
        return cells
    return [cell if isinstance(cell, str) else "" for cell in cells]
