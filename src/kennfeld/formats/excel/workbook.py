"""The cells of xlsx, xlsb, xls and ods workbooks, through calamine, and the table that they hold."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.cells import Cell, Percent, Row, as_text, is_number
from kennfeld.formats.excel.binary_formats import XLSB_WORKBOOK, xls_formats, xlsb_formats
from kennfeld.formats.excel.cell_formats import (
    ODS_CONTENT,
    XLSX_WORKBOOK,
    CellFormats,
    Place,
    ods_formats,
    xlsx_formats,
    xlsx_sheet_member,
)
from kennfeld.formats.excel.stray_cells import without_stray_cells
from kennfeld.formats.limits import check_unpacked_size, read_document
from kennfeld.formats.options import ReadOptions, SeveralSheetsError, choose_sheet
from kennfeld.formats.text.layout import Layout, find_layout
from kennfeld.formats.text.table import Table

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

MAX_ROWS_TO_CHOOSE_SHEET = 1000
MIN_NUMBERS_IN_A_TABLE = 4
MAX_FRACTION = 10  # a ratio such as a volumetric efficiency may well exceed 1

_DAY_ZERO = datetime(1899, 12, 31)
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    """The table on the sheet that the options name, or on the only sheet that has one."""
    workbook = Workbook(read_document(path), path.name)
    sheet = workbook.choose(options.sheet)
    rows = workbook.rows(sheet)
    formats = workbook.cell_formats(sheet, rows)
    if formats is None:
        layout = find_layout(rows, path.name, options)
        return _with_ambiguous_percentages_as_text(_table(rows, layout, options))

    for cells, column in _cells_at(rows, formats.uncalculated):
        cells[column] = ""
    layout = find_layout(rows, path.name, options)
    layout = replace(layout, notes=[*layout.notes, *workbook.notes(sheet)])
    if formats.uncalculated:
        layout = replace(layout, notes=[*layout.notes, _uncalculated_note(formats.uncalculated, path.name)])

    fraction_columns = {at for at, channel in enumerate(layout.channels) if channel.unit in ("-", "1")}
    for cells, column in _cells_at(rows, formats.percent):
        value = cells[column]
        if isinstance(value, float) and column not in fraction_columns:
            cells[column] = Percent.of_fraction(value)
    return _table(rows, layout, options)


def _table(rows: list[Row], layout: Layout, options: ReadOptions) -> Dataset:
    table = Table(layout, options)
    table.add_rows(rows)
    return table.dataset()


def _width(rows: list[Row]) -> int:
    if not rows:
        return 0
    _, cells = rows[0]
    return len(cells)


def _cells_at(rows: list[Row], places: Iterable[Place]) -> Iterator[tuple[list[Cell], int]]:
    """For each place that lies within the rows: the cells of its row, and its column."""
    width = _width(rows)
    for number, column in places:
        if 0 < number <= len(rows) and 0 <= column < width:
            _, cells = rows[number - 1]
            yield cells, column


def _uncalculated_note(places: set[Place], source: str) -> str:
    rows = sorted({number for number, _ in places})
    columns = sorted({column + 1 for _, column in places})
    return (
        f"Formulas in {source} have no saved value, and are missing in row {listing(rows)} of column "
        f"{listing(columns)}; open it in a spreadsheet, and save it."
    )


def _with_ambiguous_percentages_as_text(data: Dataset) -> Dataset:
    """Where the cells' formats cannot be read, 0.205 under `[%]` may be shown as 20.5%."""
    columns = dict(data.items())
    faults = dict(data.faults)
    for channel, values in data.items():
        is_percentage = meaning(channel.unit) == "percent_" and data.is_numeric(channel.name)
        if is_percentage and 0 < np.nanmax(np.abs(values), initial=0) <= MAX_FRACTION:
            columns[channel] = np.array([as_text(value) for value in values.tolist()], object)
            faults[channel.name] = (
                f'{data.source}, "{channel.name}": its format is unreadable, so it could hold percentages or '
                "fractions that are formatted as percentages; save the workbook as xlsx"
            )
    return Dataset(columns, rows=data.rows, source=data.source, faults=faults, notes=data.notes)


class Workbook:
    """An open workbook. Formulas give the value that was last saved with them."""

    def __init__(self, content: bytes, source: str) -> None:
        from python_calamine import CalamineWorkbook

        self._source = source
        self._content = content
        self._strays: dict[str, list[str]] = {}
        self._archive: zipfile.ZipFile | None = None
        with self._refusing_damage():
            # Excel puts its theme into an xls file as a ZIP file, which makes the whole look like one.
            if not content.startswith(_XLS_SIGNATURE) and zipfile.is_zipfile(io.BytesIO(content)):
                self._archive = zipfile.ZipFile(io.BytesIO(content))
                check_unpacked_size(self._archive, source)
                content, self._strays = without_stray_cells(self._archive, content, source)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.sheets: list[str] = self._book.sheet_names

    def choose(self, sheet: str | None) -> str:
        """The sheet of this name, or the only one that holds a table rather than notes."""
        if sheet is not None:
            return choose_sheet(self.sheets, sheet, self._source)
        candidates = self.sheets
        if len(candidates) > 1:
            counts = {name: self._count_numbers(name) for name in candidates}
            min_count = min(MIN_NUMBERS_IN_A_TABLE, max(counts.values()))
            candidates = [name for name in candidates if counts[name] >= min_count]
        if len(candidates) != 1:
            raise SeveralSheetsError(self._source, candidates)
        return candidates[0]

    def rows(self, sheet: str, max_rows: int | None = None) -> list[Row]:
        """The rows of one sheet, all of one length."""
        with self._refusing_damage():
            found = self._book.get_sheet_by_name(sheet, load_merged_cells=False)
            grid = found.to_python(skip_empty_area=False, nrows=max_rows)
        return [(number, [_cell(value) for value in row]) for number, row in enumerate(grid, start=1)]

    def notes(self, sheet: str) -> list[str]:
        """On the cells that were left out of this sheet."""
        if not self._strays or self._archive is None:
            return []
        cells = self._strays.get(xlsx_sheet_member(self._archive, sheet))
        if not cells:
            return []
        return [f"Not read as data in {self._source}: cell {listing(cells)}, far from the table."]

    def cell_formats(self, sheet: str, rows: list[Row]) -> CellFormats | None:
        """The sheet's percentages and uncalculated formulas; None if its formats cannot be read."""
        with self._refusing_damage(LookupError, SyntaxError, ValueError):
            if self._archive is None:
                return xls_formats(self._content, sheet)
            members = self._archive.namelist()
            if XLSB_WORKBOOK in members:
                return xlsb_formats(self._archive, sheet)
            if XLSX_WORKBOOK in members:
                return xlsx_formats(self._archive, sheet)
            if ODS_CONTENT in members:
                return ods_formats(self._archive, sheet, height=len(rows), width=_width(rows))
            return None

    def _count_numbers(self, sheet: str) -> int:
        rows = self.rows(sheet, MAX_ROWS_TO_CHOOSE_SHEET)
        return sum(is_number(cell) for _, cells in rows for cell in cells if cell != "")

    @contextmanager
    def _refusing_damage(self, *further_errors: type[Exception]) -> Iterator[None]:
        from python_calamine import CalamineError

        errors: tuple[type[Exception], ...] = (
            CalamineError,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            *further_errors,
        )
        try:
            yield
        except errors as error:
            raise InputError(
                f"{self._source} cannot be opened as a workbook ({error})",
                remedy="save it again, without a password",
            ) from None


def _cell(value: Any) -> Cell:
    """A number, or text. Dates and durations are written as they would be in a text file."""
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, date) and value.year <= 1900:  # a time past 24 h is stored as a day of 1900
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = moment - _DAY_ZERO
    if isinstance(value, timedelta) and value >= timedelta():
        all_minutes, seconds = divmod(value.total_seconds(), 60)
        hours, minutes = divmod(all_minutes, 60)
        return f"{hours:.0f}:{minutes:02.0f}:{seconds:09.6f}"
    return str(value).replace("_x0000_", "").strip().strip("\0")
