"""The cells of xlsx, xlsb, xls and ods workbooks, through calamine."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.excel.binary_sheets import XLSB_WORKBOOK, xls_marks, xlsb_marks
from kennfeld.formats.excel.cell_formats import Marks, Place, find_marks
from kennfeld.formats.limits import check_sheet_extent, check_unpacked_size, read_document
from kennfeld.formats.options import ReadOptions, choose_sheet
from kennfeld.formats.text.cells import Percent, as_text, is_number
from kennfeld.formats.text.layout import find_layout
from kennfeld.formats.text.table import Table

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEARCHED_ROWS, _NUMBERS_IN_A_TABLE = 1000, 4
_XLS = b"\xd0\xcf\x11\xe0"  # Excel puts its theme into these as a ZIP file, which makes them look like one
_LARGEST_FRACTION = 10  # a ratio such as a volumetric efficiency may well exceed 1


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    """The table on the sheet that the options name, or on the only sheet that has one."""
    workbook = Workbook(read_document(path), path.name)
    rows = workbook.rows(sheet := workbook.choose(options.sheet))
    marks = workbook.marks(sheet, len(rows), len(rows[0][1]) if rows else 0)
    unsaved = sorted(marks.unsaved if marks else ())
    for cells, at in _cells_at(rows, unsaved):
        cells[at] = ""
    layout = find_layout(rows, path.name, options)
    if unsaved:
        layout.hints.append(
            f"Formulas in {path.name} have no saved value, and are missing in row "
            f"{listing(dict.fromkeys(row for row, _ in unsaved))} of column "
            f"{listing(sorted({at + 1 for _, at in unsaved}))}; open it in a spreadsheet, and save it."
        )
    fractions = {at for at, channel in enumerate(layout.channels) if channel.unit in ("-", "1")}
    for cells, at in _cells_at(rows, marks.percent if marks else ()):
        if isinstance(value := cells[at], float) and at not in fractions:
            cells[at] = Percent(f"{100 * value:.15g}")
    table = Table(layout, options, len(rows))
    table.add_rows(rows)
    return table.dataset() if marks else _without_doubtful_shares(table.dataset())


def _cells_at(rows: list[Row], places: Iterable[Place]) -> Iterator[tuple[list[Cell], int]]:
    return ((rows[n - 1][1], at) for n, at in places if 0 < n <= len(rows) and 0 <= at < len(rows[0][1]))


def _without_doubtful_shares(data: Dataset) -> Dataset:
    """Where the cells' formats cannot be read, 0.205 under `[%]` may be shown as 20.5%."""
    columns, faults = dict(data.items()), dict(data.faults)
    for channel, values in data.items():
        is_share = meaning(channel.unit) == "percent_" and data.is_numeric(channel.name)
        if is_share and 0 < np.nanmax(np.abs(values), initial=0) <= _LARGEST_FRACTION:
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
        self._archive: zipfile.ZipFile | None = None
        with self._refusing_damage():
            if not content.startswith(_XLS) and zipfile.is_zipfile(io.BytesIO(content)):
                self._archive = archive = zipfile.ZipFile(io.BytesIO(content))
                check_unpacked_size(archive, source)
                check_sheet_extent(archive, source)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.sheets: list[str] = self._book.sheet_names

    def choose(self, sheet: str | None) -> str:
        """The sheet of this name, or the only one that holds a table rather than notes."""
        if sheet is not None:
            return choose_sheet(self.sheets, sheet, self._source)
        chosen = self.sheets
        if len(chosen) > 1:
            counts = {name: self._count_numbers(name) for name in chosen}
            least = min(_NUMBERS_IN_A_TABLE, max(counts.values()))
            chosen = [name for name in chosen if counts[name] >= least]
        if len(chosen) != 1:
            quoted = listing(f'"{name}"' for name in chosen)
            raise InputError(f"{self._source} has the sheets {quoted}; choose one with the setting sheet")
        return chosen[0]

    def rows(self, sheet: str, most: int | None = None) -> list[Row]:
        """The rows of one sheet, all of one length."""
        with self._refusing_damage():
            found = self._book.get_sheet_by_name(sheet, load_merged_cells=False)
            grid = found.to_python(skip_empty_area=False, nrows=most)
        return [(number, [_cell(value) for value in row]) for number, row in enumerate(grid, start=1)]

    def marks(self, sheet: str, height: int, width: int) -> Marks | None:
        """The sheet's percentages and uncalculated formulas; None if its formats cannot be read."""
        with self._refusing_damage(LookupError, SyntaxError, ValueError):
            if self._archive is None:
                return xls_marks(self._content, sheet)
            if XLSB_WORKBOOK in self._archive.namelist():
                return xlsb_marks(self._archive, sheet)
            return find_marks(self._archive, sheet, height, width)

    def _count_numbers(self, sheet: str) -> int:
        return sum(
            cell != "" and is_number(cell) for _, row in self.rows(sheet, _SEARCHED_ROWS) for cell in row
        )

    @contextmanager
    def _refusing_damage(self, *others: type[Exception]) -> Iterator[None]:
        from python_calamine import CalamineError

        damage: tuple[type[Exception], ...] = (
            CalamineError,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            *others,
        )
        try:
            yield
        except damage as error:
            raise InputError(
                f"{self._source} cannot be opened as a workbook ({error}); save it again, without a password"
            ) from None


def _cell(value: Any) -> Cell:
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, timedelta) and value >= timedelta():
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value).replace("_x0000_", "").strip().strip("\0")
