"""Writing new maps, in any ECU format."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.maps import Map
from kennfeld.formats.ecu.parameters import CellMarks, Parameter
from kennfeld.formats.ecu.registry import MAP_WRITERS, endings_in_words


def write_maps(
    path: PathLike,
    maps: Sequence[Map],
    *,
    title: str = "",
    marks: NDArray[np.str_] | CellMarks | None = None,
) -> None:
    """Write maps in the format of the file's ending: `.dcm`, `.cdfx`, `.xlsx` or `.csv`.

    Args:
        path: The file. It is replaced if it exists.
        maps: For CSV, which has one row a cell, they must share their axes.
        title: Shown above the maps.
        marks: For each cell a warning such as "extrapolated", or "". One array shaped like the values
            of every map, or an array by label.

    Example:
        >>> write_maps("dwell.csv", [Map("KL_DWELL", [10, 14], None, [4.5, 3])])
        >>> Path("dwell.csv").read_text().splitlines()
        ['x,KL_DWELL', '10,4.5', '14,3']
    """
    if not maps:
        raise InputError("there are no maps to write", place=f"{path}")
    for label, count in Counter(table.label for table in maps).items():
        if count > 1:
            raise InputError(f'two maps are labelled "{label}"', place=f"{path}", remedy="rename one")
    if isinstance(marks, np.ndarray):
        marks = dict.fromkeys((table.label for table in maps), marks)
    marks = marks or {}
    for table in maps:
        if table.label in marks and marks[table.label].shape != table.values.shape:
            raise InputError(
                f"the marks of {table.label} have the shape {marks[table.label].shape}",
                remedy=f"give them that of its values, {table.values.shape}",
            )

    file_format = MAP_WRITERS.get(Path(path).suffix.lower())
    if file_format and file_format.write_maps:
        content = file_format.write_maps(maps, title, marks)
    elif file_format and file_format.write_dataset:
        content = file_format.write_dataset([Parameter.from_map(table) for table in maps], title)
    else:
        endings = endings_in_words(MAP_WRITERS.values())
        raise InputError(f"maps are written as {endings}", place=f"{path}", remedy="change the ending")
    write_atomically(path, content)


def map_endings(maps: Sequence[Map]) -> list[str]:
    """The endings of all the formats that can hold these maps in one file."""
    grids = {(table.axes, *(axis.tobytes() for axis in table.breakpoints)) for table in maps}
    return [ending for ending, entry in MAP_WRITERS.items() if len(grids) == 1 or not entry.has_one_grid]
