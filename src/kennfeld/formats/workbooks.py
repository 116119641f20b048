"""The cells of xlsx, xls and ods workbooks, through calamine."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.formats.cells import is_number
from kennfeld.formats.collecting import Table
from kennfeld.formats.layout import find_layout
from kennfeld.formats.limits import check_sheet_extent, check_unpacked_size, read_document
from kennfeld.formats.options import ReadOptions, choose_sheet
from kennfeld.formats.rows import Cell, Row

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEARCHED_ROWS, _NUMBERS_IN_A_TABLE = 1000, 4


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    """The table on the sheet that the options name, or on the only sheet that has one."""
    workbook = Workbook(read_document(path), path.name)
    rows = workbook.rows(workbook.choose(options.sheet))
    table = Table(find_layout(rows, path.name, options), options, len(rows))
    table.add_rows(rows)
    return table.dataset()


class Workbook:
    """An open workbook. Formulas give the value that was last saved with them."""

    def __init__(self, content: bytes, source: str) -> None:
        from python_calamine import CalamineWorkbook

        self._source = source
        with self._refusing_damage():
            if zipfile.is_zipfile(io.BytesIO(content)):
                archive = zipfile.ZipFile(io.BytesIO(content))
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

    def _count_numbers(self, sheet: str) -> int:
        return sum(
            cell != "" and is_number(cell) for _, row in self.rows(sheet, _SEARCHED_ROWS) for cell in row
        )

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        from python_calamine import CalamineError

        try:
            yield
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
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
