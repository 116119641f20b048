"""The cells of xlsx, xls and ods workbooks, through calamine."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.formats.limits import check_unpacked_size
from kennfeld.formats.rows import Cell, Row

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Workbook:
    """An open workbook. Formulas give the value that was last saved with them."""

    def __init__(self, content: bytes, source: str) -> None:
        from python_calamine import CalamineWorkbook

        self._source = source
        with self._refusing_damage():
            if zipfile.is_zipfile(io.BytesIO(content)):
                check_unpacked_size(zipfile.ZipFile(io.BytesIO(content)), source)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.sheets: list[str] = self._book.sheet_names

    def choose(self, sheet: str | None) -> str:
        """The sheet of this name, or the only one that holds something."""
        if sheet is None:
            chosen = [name for name in self.sheets if self.rows(name)] or self.sheets[:1]
            if len(chosen) != 1:
                quoted = listing(f'"{name}"' for name in chosen)
                raise InputError(f"{self._source} has the sheets {quoted}; choose one with the setting sheet")
        elif not (
            chosen := [name for name in self.sheets if name.strip().casefold() == sheet.strip().casefold()]
        ):
            raise InputError(f'{self._source} has no sheet "{sheet}"; {suggestion(sheet, self.sheets)}')
        return chosen[0]

    def rows(self, sheet: str) -> list[Row]:
        """The rows of one sheet, all of one length."""
        with self._refusing_damage():
            grid = self._book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
        return [(number, [_cell(value) for value in row]) for number, row in enumerate(grid, start=1)]

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        from python_calamine import CalamineError

        try:
            yield
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._source} cannot be opened as a workbook ({error}); save it again"
            ) from None


def _cell(value: Any) -> Cell:
    return float(value) if isinstance(value, int | float) else str(value).strip()
