"""Writing tables as CSV or xlsx. Text stays text: a spreadsheet never takes it for a formula."""

import csv
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, write_atomically


def write_table(path: PathLike, data: Dataset) -> None:
    """Write `data` as CSV or xlsx, by the file's ending, so that `read` gives it back."""
    write_atomically(path, table_bytes(path, data))


def table_bytes(path: PathLike, data: Dataset) -> bytes:
    """What `write_table` would write to this path."""
    rows = [[channel.header for channel, _ in data.items()]]
    rows += map(list, zip(*(column.tolist() for _, column in data.items()), strict=True))
    match Path(path).suffix.lower():
        case ".csv":
            stream = io.StringIO()
            csv.writer(stream, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
            # Excel reads umlauts and degree signs correctly only after a byte order mark.
            content = stream.getvalue().encode("utf-8" if stream.getvalue().isascii() else "utf-8-sig")
        case ".xlsx":
            content = workbook_bytes(lambda workbook: _fill(workbook, rows))
        case _:
            raise InputError(f"{path}: a table is written as .csv or .xlsx; change the ending")
    return content


def workbook_bytes(fill: Callable[[Any], None]) -> bytes:
    """The xlsx file that `fill` makes of an empty XlsxWriter workbook."""
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as workbook:
        fill(workbook)
    return stream.getvalue()


def _fill(workbook: Any, rows: list[list[Any]]) -> None:
    sheet, bold = workbook.add_worksheet("data"), workbook.add_format({"bold": True})
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                sheet.write_string(row, column, cell, None if row else bold)
            elif not math.isnan(cell):
                sheet.write_number(row, column, cell)
    sheet.freeze_panes(1, 0)
    sheet.autofit()


def _csv_cell(cell: float | str) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
