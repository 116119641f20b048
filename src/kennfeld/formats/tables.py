"""The one reader behind `kf.read`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, read_bytes
from kennfeld.formats.cells import parse_columns
from kennfeld.formats.layout import find_table
from kennfeld.formats.limits import MAX_FILE_BYTES, check_size
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.recordings.matlab import read_matlab
from kennfeld.formats.recordings.signals import as_table
from kennfeld.formats.rows import text_rows
from kennfeld.formats.workbooks import ENDINGS, Workbook

__all__ = ["ReadOptions", "read"]


def read(
    path: PathLike,
    *,
    sheet: str | None = None,
    missing_values: Sequence[float | str] = (),
    decimal: Literal[".", ","] | None = None,
    header_row: int | None = None,
    channels: Sequence[str] = (),
) -> Dataset:
    """Read a table of measurements from a text file or a workbook.

    Title lines, a unit row, the delimiter and decimal commas are found without being asked for.

    Args:
        path: A workbook (xlsx, xls, ods), or delimited text with any other ending.
        sheet: The worksheet; needed where several hold something.
        missing_values: Further cells that mean "not measured", such as -9999.
        decimal: The decimal sign; needed only where the file does not show it, as with `1,234`.
        header_row: The row that holds the names; needed only where it is not found.

    Example:
        >>> data = read("bench.xlsx", sheet="data")  # doctest: +SKIP
    """
    options = ReadOptions(
        sheet=sheet,
        missing_values=tuple(missing_values),
        decimal=decimal,
        header_row=header_row,
        channels=tuple(channels),
    )
    path = Path(path)
    check_size(path, MAX_FILE_BYTES)
    if path.suffix.lower() == ".mat":
        return as_table(read_matlab(path, options), path.name, options)
    content = read_bytes(path)
    if path.suffix.lower() in ENDINGS:
        workbook = Workbook(content, path.name)
        rows = workbook.rows(workbook.choose(sheet))
    elif sheet is not None:
        raise InputError(f'{path.name} is not a workbook and has no sheet "{sheet}"; remove the setting')
    else:
        rows = text_rows(content, path.name)
    table = find_table(rows, path.name, header_row)
    columns, faults = parse_columns(table, path.name, missing_values, decimal)
    return Dataset(columns, rows=table.row_numbers, source=path.name, faults=faults)
