"""Writing new maps as DCM, CDFX, xlsx or CSV."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.maps import Map, grid_points
from kennfeld.formats.ecu.cdfx_writer import cdfx_bytes
from kennfeld.formats.ecu.dcm_writer import dcm_bytes
from kennfeld.formats.ecu.parameters import Parameter
from kennfeld.formats.ecu.workbook import fill_workbook
from kennfeld.formats.writing import workbook_bytes, write_table


def write_maps(
    path: PathLike,
    maps: Sequence[Map],
    *,
    title: str = "",
    marks: NDArray[np.str_] | Mapping[str, NDArray[np.str_]] | None = None,
) -> None:
    """Write maps in the format of the file's ending: `.dcm`, `.cdfx`, `.xlsx` or `.csv`.

    Args:
        path: The file.
        maps: For CSV, which has one row a cell, they must share their axes.
        title: Shown above the maps.
        marks: For each cell a warning such as "extrapolated", or "". One array shaped like the values
            of every map, or an array by label.
    """
    if not maps:
        raise InputError(f"{path}: there are no maps to write")
    if twins := [label for label, count in Counter(table.label for table in maps).items() if count > 1]:
        raise InputError(f'{path}: two maps are labelled "{twins[0]}"; rename one')
    by_label = {table.label: marks for table in maps} if isinstance(marks, np.ndarray) else marks or {}
    match Path(path).suffix.lower():
        case ".dcm":
            remarks = [remark for table in maps for remark in _remarks(table, by_label.get(table.label))]
            write_atomically(path, dcm_bytes([Parameter.from_map(table) for table in maps], title, remarks))
        case ".cdfx":
            write_atomically(path, cdfx_bytes([Parameter.from_map(table) for table in maps], title))
        case ".xlsx":
            write_atomically(path, workbook_bytes(lambda book: fill_workbook(book, maps, title, by_label)))
        case ".csv":
            write_table(path, _cells(maps, by_label))
        case _:
            raise InputError(f"{path}: maps are written as .dcm, .cdfx, .xlsx or .csv; change the ending")


def _remarks(table: Map, marks: NDArray[np.str_] | None) -> list[str]:
    """One line for each marked cell."""
    cells = zip(grid_points(table.breakpoints), () if marks is None else marks.ravel(), strict=False)
    return [f"{table.label} at {', '.join(f'{v:g}' for v in place)}: {mark}" for place, mark in cells if mark]


def _cells(maps: Sequence[Map], marks: Mapping[str, NDArray[np.str_]]) -> Dataset:
    points = grid_points(maps[0].breakpoints)
    if not all(np.array_equal(grid_points(table.breakpoints), points) for table in maps):
        raise InputError("maps in one CSV file must share their axes; write .dcm or .xlsx")
    columns: dict[Channel, Any] = dict(zip(maps[0].axes, points.T, strict=True))
    columns |= {Channel(table.label, table.quantity.unit): table.values.ravel() for table in maps}
    if marks:
        by_cell = zip(*(array.ravel() for array in marks.values()), strict=True)
        columns[Channel("mark")] = [", ".join(sorted(set(cell) - {""})) for cell in by_cell]
    return Dataset(columns)
