"""Maps as CSV: a row for each cell, with its breakpoints and a column for each map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map, grid_points
from kennfeld.formats.ecu.parameters import CellMarks
from kennfeld.formats.writing import csv_bytes


def write_maps(maps: Sequence[Map], title: str, marks: CellMarks) -> bytes:
    """A new file of these maps, with the marks in a last column. It has no place for the title."""
    points = grid_points(maps[0].breakpoints)
    if not all(np.array_equal(grid_points(table.breakpoints), points) for table in maps):
        raise InputError("maps in one CSV file must share their axes", remedy="write .dcm or .xlsx")
    columns: dict[Channel, Any] = dict(zip(maps[0].axes, points.T, strict=True))
    for table in maps:
        columns[Channel(table.label, table.quantity.unit)] = table.values.ravel()
    if marks:
        marks_by_cell = zip(*(array.ravel() for array in marks.values()), strict=True)
        columns[Channel("mark")] = [", ".join(sorted(set(cell) - {""})) for cell in marks_by_cell]
    return csv_bytes(Dataset(columns))
