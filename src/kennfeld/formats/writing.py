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

_FORMULA_STARTS = ("=", "+", "-", "@")
_MAX_SHEET_ROWS = 2**20  # Excel's limits
_MAX_SHEET_COLUMNS = 2**14


def write_table(path: PathLike, data: Dataset) -> None:
    """Write `data` as CSV or xlsx, by the file's ending, so that `read` gives it back.

    Args:
        path: A file that ends in `.csv` or `.xlsx`. It is replaced if it exists.
        data: The table. Units follow the names in brackets, and a missing value leaves its cell empty.

    Example:
        >>> write_table("points.csv", Dataset({"speed [rpm]": [1000, 2000], "torque [Nm]": [80.5, 95]}))
        >>> Path("points.csv").read_text().splitlines()
        ['speed [rpm],torque [Nm]', '1000,80.5', '2000,95']
    """
    write_atomically(path, table_bytes(path, data))


def table_bytes(path: PathLike, data: Dataset) -> bytes:
    """What `write_table` would write to this path."""
    match Path(path).suffix.lower():
        case ".csv":
            return csv_bytes(data)
        case ".xlsx":
            if len(data) >= _MAX_SHEET_ROWS or len(data.names) > _MAX_SHEET_COLUMNS:
                raise InputError(
                    f"{len(data):,} rows of {len(data.names):,} channels do not fit on a worksheet",
                    place=f"{path}",
                    remedy="write a .csv file",
                )
            return workbook_bytes(lambda workbook: _add_sheet(workbook, data))
        case _:
            raise InputError(
                "a table is written as .csv or .xlsx", place=f"{path}", remedy="change the ending"
            )


def csv_bytes(data: Dataset) -> bytes:
    """The table as a CSV file."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(_csv_cell, row) for row in _rows(data))
    text = stream.getvalue()
    if text.isascii():
        return text.encode()
    # Excel reads umlauts and degree signs correctly only after a byte order mark.
    return text.encode("utf-8-sig")


def workbook_bytes(fill: Callable[[Any], None]) -> bytes:
    """The xlsx file that `fill` makes of an empty XlsxWriter workbook."""
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as workbook:
        fill(workbook)
    return stream.getvalue()


def _rows(data: Dataset) -> list[tuple[Any, ...]]:
    """The header, and then the cells of each row."""
    header = tuple(channel.header for channel, _ in data.items())
    columns = [column.tolist() for _, column in data.items()]
    return [header, *zip(*columns, strict=True)]


def _add_sheet(workbook: Any, data: Dataset) -> None:
    sheet = workbook.add_worksheet("data")
    bold = workbook.add_format({"bold": True})
    header, *body = _rows(data)
    for column, name in enumerate(header):
        sheet.write_string(0, column, name, bold)
    for row, cells in enumerate(body, start=1):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                sheet.write_string(row, column, cell)
            elif not math.isnan(cell):
                sheet.write_number(row, column, cell)
    sheet.freeze_panes(1, 0)
    sheet.autofit()


def _csv_cell(cell: float | str) -> str:
    if isinstance(cell, str):
        if cell.lstrip().startswith(_FORMULA_STARTS):
            return f"'{cell}"
        return cell
    if math.isnan(cell):
        return ""
    return repr(cell).removesuffix(".0")
