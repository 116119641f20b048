"""From blocks of cells to a Dataset."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.cells import Cell, Row, as_text, read_number
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import DATE_NAMES, ReadOptions
from kennfeld.formats.text.columns import CLOCK, DATE, TEXT, Column, Content, decide_kinds
from kennfeld.formats.text.layout import Layout
from kennfeld.formats.text.slow_path import RowFilter
from kennfeld.formats.timestamps import (
    DAY,
    HOUR,
    day_numbers,
    read_timestamps,
    running_seconds,
    serial_dates,
    serial_seconds,
)


class Table:
    """Collects the wanted columns of a file. Room for `expected_rows` is made at once."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        wanted = options.wanted_of_table(layout.channels, layout.source)
        self.columns = [Column(layout.channels[at], at) for at in wanted if at not in layout.aside]
        self.expected_rows = 0
        self._layout = layout
        self._options = options
        self.clear()

    def clear(self) -> None:
        """Forget the rows, but not what their cells have shown."""
        self.row_filter = RowFilter(self._layout)
        self._row_numbers: list[Integers] = []
        self._length = 0
        for column in self.columns:
            column.pieces = {}

    def add_rows(self, rows: list[Row], *, is_terminated: bool = True) -> None:
        """Take those of the rows that are data."""
        rows = self.row_filter.data_rows(rows, is_terminated=is_terminated)
        if rows:
            columns = zip(*(cells for _, cells in rows), strict=True)
            self.add_columns(np.array([number for number, _ in rows]), dict(enumerate(columns)))

    def add_columns(self, row_numbers: Integers, contents: Mapping[int, Content]) -> None:
        """Take some rows of data, by the positions of their columns."""
        start = self._length
        self._length += len(row_numbers)
        check_table(max(self._length, self.expected_rows), len(self.columns), self._layout.source)
        self._row_numbers.append(row_numbers)
        evidence = sum(len(column.seen) for column in self.columns)
        for column in self.columns:
            content = contents[column.position]
            if isinstance(content, np.ndarray) and content.ndim == 1:
                if len(column.values) < self._length:
                    grown = np.empty(max(self._length, self.expected_rows) * 9 // 8)
                    grown[: len(column.values)] = column.values
                    column.values = grown
                column.values[start : self._length] = content
                continue
            column.pieces[start] = content
            if not isinstance(content, np.ndarray):
                column.note(content, row_numbers, self._options.missing_texts)
        if sum(len(column.seen) for column in self.columns) > evidence:
            decide_kinds(self.columns, self._layout.source, self._options.decimal, self._layout.delimiter)

    def dataset(self) -> Dataset:
        """The finished table, without columns that have neither a name nor a value."""
        source = self._layout.source
        if self._length == 0:
            raise InputError(f"{source} has no rows below its header")
        rows = np.concatenate(self._row_numbers)
        notes = self.row_filter.notes(int(rows[-1]))
        numbers = {column: self._numbers(column) for column in self.columns if column.kind in (".", ",")}
        # A file's only column of dates goes with its clocks.
        dates = [_timestamps(column)[:, 1] for column in self.columns if set(column.seen) == {DATE}]
        date_count = len(dates)
        for channel, values in numbers.values():
            if channel.name.casefold() in DATE_NAMES:
                dates.append(serial_dates(values))

        arrays: dict[Channel, NDArray[Any]] = {}
        for column in self.columns:
            if column.kind == TEXT:
                arrays[column.channel] = self._texts(column)
            elif column.kind == CLOCK:
                arrays |= self._clock(column, dates[0] if len(dates) == 1 else None)
            else:
                channel, values = numbers[column]
                if column.seen or column.position in self._layout.named or not np.isnan(values).all():
                    arrays[channel] = values
        faults = {column.channel.name: column.fault for column in self.columns if column.fault}
        if len(faults) - date_count > 2 / 3 * len(arrays):
            notes.append(
                f"Most of {source} is text; if that is wrong, set header_row, delimiter or decimal, or save "
                "each of its tables in a file of its own."
            )
        return Dataset(arrays, rows=rows, source=source, faults=faults, notes=notes)

    def _texts(self, column: Column) -> NDArray[Any]:
        """Dates are written in ISO form, where that is clear."""
        cells = [cell for piece in column.pieces.values() for cell in piece]
        texts = {cell: as_text(cell) for cell in set(cells)}
        if set(column.seen) == {DATE}:
            with suppress(InputError):
                days = day_numbers(read_timestamps(list(texts.values()))[:, 1], self._options.day_first)
                iso_texts = ["" if np.isnan(day) else date.fromordinal(int(day)).isoformat() for day in days]
                texts = dict(zip(texts, iso_texts, strict=True))
        return np.array(list(map(texts.__getitem__, cells)), object)

    def _clock(self, column: Column, dates: Floats | None) -> dict[Channel, NDArray[Any]]:
        clock, own_dates = _timestamps(column).T
        has_date = ~np.isnan(own_dates)
        period = DAY
        if has_date.any():
            dates = own_dates
            clock[has_date & np.isnan(clock)] = 0  # at midnight, Excel writes only the date
        elif column.seen[CLOCK][1].count(":") == 1 and not column.channel.unit.startswith("h"):
            period = HOUR  # it shows minutes and seconds
        try:
            seconds = running_seconds(clock, dates, self._options.day_first, period)
        except InputError as error:
            column.fault = f'{self._layout.source}, "{column.channel.name}": {error}'
            return {column.channel: np.full(self._length, "?", object)}
        return {Channel(column.channel.name, "s"): seconds}

    def _numbers(self, column: Column) -> tuple[Channel, Floats]:
        values = column.values
        values.resize(self._length, refcheck=False)
        for start, cells in column.pieces.items():
            numbers = {cell: self._number(cell, column.kind) for cell in set(cells)}
            values[start : start + len(cells)] = list(map(numbers.__getitem__, cells))
        for missing in self._options.missing_numbers:
            values[values == missing] = np.nan
        values.flags.writeable = False
        name = column.channel.name
        seconds = serial_seconds(values) if not column.unit and is_time_name(name) else None
        if seconds is not None:
            return Channel(name, "s"), seconds
        return Channel(name, column.unit), values

    def _number(self, cell: Cell, decimal: str) -> float:
        if isinstance(cell, float):
            return cell
        number = read_number(cell)
        if number is None or cell.casefold() in self._options.missing_texts:
            return np.nan
        _, with_point, with_comma = number
        return with_comma if decimal == "," else with_point


def _timestamps(column: Column) -> Floats:
    """Seconds since midnight and dates, shape (rows, 2)."""
    pieces = []
    for piece in column.pieces.values():
        if not isinstance(piece, np.ndarray):
            piece = read_timestamps(list(map(str, piece)), column.channel.unit)
        pieces.append(piece)
    return np.concatenate(pieces)
