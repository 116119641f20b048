"""From blocks of cells to a Dataset, in arrays that are filled in place."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.text.cells import Form, Number, Percent, as_text, read_number
from kennfeld.formats.text.columns import CLOCK, DATE, PERCENT, STORED, TEXT, WORD, Column, decide
from kennfeld.formats.text.layout import Layout
from kennfeld.formats.text.timestamps import (
    DAY,
    HOUR,
    day_numbers,
    read_stamps,
    running_seconds,
    serial_seconds,
)


class Table:
    """Collects a file's blocks. If a late cell changes how a column is read, it asks for them again."""

    def __init__(self, layout: Layout, options: ReadOptions, capacity: int, delimiter: str = "") -> None:
        self._layout, self._options, self._delimiter = layout, options, delimiter
        self._absent = options.absent
        wanted = options.wanted(layout.channels, layout.source)
        self.columns = [Column(layout.channels[at], at) for at in wanted if at not in layout.aside]
        check_table(capacity, len(wanted), layout.source)
        self._capacity = capacity
        self.restart()

    def restart(self) -> None:
        """Forget the values, but not what the cells have shown."""
        self.is_stale, self._count = False, 0
        self._rows = np.empty(self._capacity, np.int64)
        for column in self.columns:
            column.values, column.dates, column.texts = np.empty(self._capacity), None, []

    def add_rows(self, rows: list[Row]) -> None:
        """Take those of these rows that are data."""
        if body := self._layout.body(rows):
            cells = list(zip(*(cells for _, cells in body), strict=True))
            self.add(np.array([number for number, _ in body]), [cells[c.position] for c in self.columns])

    def add(self, rows: Integers, cells: Sequence[Sequence[Cell] | Floats]) -> None:
        """Take some rows: for each column its cells, or an array of the numbers that are already parsed."""
        before = [(column.kind, len(column.seen)) for column in self.columns]
        parsed = [self._observe(column, part, rows) for column, part in zip(self.columns, cells, strict=True)]
        if before != [(column.kind, len(column.seen)) for column in self.columns]:
            decide(self.columns, self._layout.source, self._options.decimal, self._delimiter)
        for column, (kind, _), part in zip(self.columns, before, cells, strict=True):
            self.is_stale |= column.kind != kind and (self._count > 0 or isinstance(part, np.ndarray))
        if self.is_stale:
            return
        place = slice(self._count, self._count + len(rows))
        self._rows[place], self._count = rows, place.stop
        for column, part, content in zip(self.columns, cells, parsed, strict=True):
            self._store(column, part, content, place)

    def dataset(self) -> Dataset:
        """The finished table, without columns that have neither a name nor a value."""
        source, rows = self._layout.source, self._rows[: self._count]
        if not len(rows):
            raise InputError(f"{source} has no rows below its header")
        notes = self._layout.notes(int(rows[-1]))
        kept = [column for column in self.columns if column.seen or column.position in self._layout.named]
        dated = [dates for column in kept if (dates := self._finish_dates(column)) is not None]
        columns = dict(self._finished(column, dated[0] if len(dated) == 1 else None) for column in kept)
        faults = {column.channel.name: column.fault for column in kept if column.fault}
        return Dataset(columns, rows=rows, source=source, faults=faults, notes=notes)

    def _observe(self, column: Column, cells: Sequence[Cell] | Floats, rows: Integers) -> Any:
        """Note what kinds of cell there are. Returns the numbers by cell, or the clocks and dates."""
        if isinstance(cells, np.ndarray):
            if not column.forms and not np.isnan(cells).all():
                at = int(np.isnan(cells).argmin())
                column.seen[STORED] = (int(rows[at]), as_text(float(cells[at])))
            return None
        if WORD in column.seen:
            return None
        stamps, unread = None, cells
        if column.kind == CLOCK:
            stamps = read_stamps(_strings(cells), column.channel.unit)
            unread = [cells[at] for at in np.flatnonzero(np.isnan(stamps[0])).tolist()]
        numbers: dict[Cell, Number] = {}
        others, found = [], dict[Form | str, Cell]()
        for cell in dict.fromkeys(unread):
            if isinstance(cell, float):
                found.setdefault(PERCENT if isinstance(cell, Percent) else STORED, cell)
            elif cell.casefold() in self._absent:
                column.blanks.add(cell)
            elif number := read_number(cell):
                numbers[cell] = number
                found.setdefault(number[0], cell)
            else:
                others.append(cell)
        if others:
            clock, dates = read_stamps(others, column.channel.unit)
            kinds = np.where(np.isnan(clock), np.where(np.isnan(dates), WORD, DATE), CLOCK).tolist()
            found |= {kind: others[kinds.index(kind)] for kind in sorted(set(kinds))}
        for form, cell in found.items():
            if form not in column.seen:
                column.seen[form] = (int(rows[cells.index(cell)]), as_text(cell))
        return stamps or numbers

    def _store(self, column: Column, cells: Sequence[Cell] | Floats, parsed: Any, place: slice) -> None:
        if isinstance(cells, np.ndarray):
            column.values[place] = (
                np.where(np.isinf(cells), np.nan, cells) if np.isinf(cells).any() else cells
            )
        elif column.kind == TEXT:
            texts = {cell: as_text(cell) for cell in set(cells)}
            column.texts += map(texts.__getitem__, cells)
        elif column.kind == CLOCK:
            clock, dates = (
                parsed if isinstance(parsed, tuple) else read_stamps(_strings(cells), column.channel.unit)
            )
            is_dated = ~np.isnan(dates)
            if column.dates is None and is_dated.any():
                column.dates = np.full(self._capacity, np.nan)
            if column.dates is not None:
                column.dates[place] = dates
            column.values[place] = np.where(
                np.isnan(clock) & is_dated, 0, clock
            )  # midnight, as Excel writes it
        else:
            which = 1 + (column.kind == ",")
            known = {cell: number[which] for cell, number in parsed.items()}
            column.values[place] = [c if isinstance(c, float) else known.get(c, np.nan) for c in cells]

    def _finish_dates(self, column: Column) -> Floats | None:
        """The dates of a column that holds nothing else. It stays text, in ISO form where that is clear."""
        if set(column.seen) != {DATE}:
            return None
        spellings = list(dict.fromkeys(column.texts))
        dates = read_stamps(spellings)[1]
        by_spelling = dict(zip(spellings, dates.tolist(), strict=True))
        each = np.array(list(map(by_spelling.__getitem__, column.texts)))
        with suppress(InputError):
            days = day_numbers(dates, self._options.day_first)
            iso = ["" if np.isnan(day) else date.fromordinal(int(day)).isoformat() for day in days]
            column.texts = list(map(dict(zip(spellings, iso, strict=True)).__getitem__, column.texts))
        return each

    def _finished(self, column: Column, dates: Floats | None) -> tuple[Channel, NDArray[Any]]:
        name, unit = column.channel.name, column.channel.unit
        if column.kind == TEXT:
            return column.channel, np.array(column.texts, object)
        values = column.values
        values.resize(self._count, refcheck=False)
        if column.kind == CLOCK:
            dates = dates if column.dates is None else column.dates[: self._count]
            is_minutes = (
                column.seen[CLOCK][1].count(":") == 1 and not unit.startswith("h") and column.dates is None
            )
            try:
                values = running_seconds(values, dates, self._options.day_first, HOUR if is_minutes else DAY)
            except InputError as error:
                column.fault = f'{self._layout.source}, "{name}": {error}'
                return column.channel, np.full(self._count, "?", object)
            unit = "s"
        else:
            for mark in self._options.sentinels:
                values[values == mark] = np.nan
            unit = unit or next((form.unit for form in column.forms if form.unit), "")
            if not unit and is_time_name(name) and (running := serial_seconds(values)) is not None:
                values, unit = running, "s"
        values.flags.writeable = False
        return Channel(name, unit), values


def _strings(cells: Sequence[Any]) -> Sequence[str]:
    return [cell if isinstance(cell, str) else "" for cell in cells] if float in map(type, cells) else cells
