"""Maps in a workbook: x across, y down, and the label above the grid or as the sheet's name."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, as_label
from kennfeld.core.units import split_header
from kennfeld.formats.ecu.parameters import Axis, Parameter
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.excel.workbook import Workbook
from kennfeld.formats.text.cells import is_number

_GRID_ROW = 3
_HEADING = re.compile(r"([^\s:]+)(?::\s*(.*)|\s+(\[.*\]))?", re.DOTALL)


def fill_workbook(
    workbook: Any, maps: Sequence[Map], title: str, marks: Mapping[str, NDArray[np.str_]]
) -> None:
    """One sheet a map. A marked cell is shaded and carries its mark as a note."""
    bold = workbook.add_format({"bold": True})
    axis = workbook.add_format({"bold": True, "bg_color": "#E7ECF2"})
    shaded = workbook.add_format({"italic": True, "bg_color": "#FFE3A8"})
    taken = {"history"}  # reserved by Excel
    for position, table in enumerate(maps, start=1):
        name = re.sub(r"[\[\]]", "_", table.label)[:31]
        name = f"{name[:25]}~{position}" if name.casefold() in taken else name
        taken.add(name.casefold())
        sheet = workbook.add_worksheet(name)
        sheet.write_string(0, 0, f"{table.label}: {table.quantity.header}", bold)
        sheet.write_string(1, 0, title)
        corner = " \\ ".join(channel.header for channel in reversed(table.axes))
        sheet.write_string(_GRID_ROW, 0, corner, axis)
        sheet.set_column(0, 0, min(len(corner) + 2, 60))
        sheet.write_row(_GRID_ROW, 1, table.x.tolist(), axis)
        if table.y is not None:
            sheet.write_column(_GRID_ROW + 1, 0, table.y.tolist(), axis)
        notes = np.atleast_2d(marks.get(table.label, np.full(table.values.shape, "")))
        for (row, column), value in np.ndenumerate(np.atleast_2d(table.values)):
            mark = str(notes[row, column])
            sheet.write_number(_GRID_ROW + 1 + row, 1 + column, value, shaded if mark else None)
            if mark:
                sheet.write_comment(_GRID_ROW + 1 + row, 1 + column, mark)
        if kinds := sorted(set(notes.ravel()) - {""}):
            sheet.write_string(
                2, 0, f"Shaded cells are not backed by measurements: {', '.join(kinds)}", shaded
            )
        sheet.freeze_panes(_GRID_ROW + 1, 1)


def parse_workbook(content: bytes, source: str) -> list[Parameter]:
    """The grids of every sheet. Sheets without a grid, such as notes, are passed over."""
    workbook, parameters = Workbook(content, source), []
    for sheet in workbook.sheets:
        runs = [(is_grid, list(rows)) for is_grid, rows in groupby(workbook.rows(sheet), key=_is_grid_row)]
        grids = [(runs[at - 1][1] if at else [], rows) for at, (is_grid, rows) in enumerate(runs) if is_grid]
        for above, rows in grids:
            with located(f'{source}, sheet "{sheet}"'):
                parameters.append(_parameter(rows, *_name(above, sheet, is_alone=len(grids) == 1)))
    if not parameters:
        raise InputError(f"{source} holds no map; put x across the top of a sheet and y down its side")
    return parameters


def _is_grid_row(row: Row) -> bool:
    return sum(map(is_number, row[1])) > 1


def _name(above: list[Row], sheet: str, is_alone: bool) -> tuple[str, Channel]:
    """A heading `KF_IGN: spark [deg]` names the grid. A bare word does so only among several grids."""
    first = next((cell for _, cells in above for cell in cells if cell != ""), "")
    heading = _HEADING.fullmatch(str(first))
    if heading and heading[1] == as_label(heading[1]):
        is_ours = re.sub(r"[\[\]]", "_", heading[1]).startswith(sheet.partition("~")[0])
        if is_ours or not is_alone or re.fullmatch(r"(Sheet|Tabelle)\d+", sheet):
            return heading[1], _channel(heading[2] or heading[3] or "")
    return as_label(sheet), Channel("")


def _parameter(rows: list[Row], label: str, quantity: Channel) -> Parameter:
    (line, top), body = rows[0], rows[1:]
    filled = [at for at, cell in enumerate(top) if is_number(cell)]
    left, right = filled[0], filled[-1] + 1
    sides = [cells[left - 1] if left else "" for _, cells in rows]
    is_map = any(map(is_number, sides))
    if not body or (len(body) > 1 and not is_map):
        raise InputError(
            f"the numbers from row {line} are no curve or map; put x across the top, y down the left side, "
            "and no number in the corner"
        )
    for number, cells in body:
        if any(map(is_number, cells[right:] + cells[: max(left - 1, 0)])):
            raise InputError(f"row {number} has more values than there are breakpoints in row {line}")
    x = _numbers(rows[0], left, right)
    grid = np.array([_numbers(row, left - is_map, right) for row in body])
    names = [_channel(name) for name in reversed(str(sides[0]).split("\\"))]
    if not is_map:
        axis = Axis(x, names[0] if sides[0] else Channel("x"))
        return Parameter(label, "curve", grid[0], quantity, (axis,), line=line)
    across, down = names if len(names) == 2 else (Channel("x"), Channel("y"))
    return Parameter(
        label, "map", grid[:, 1:], quantity, (Axis(x, across), Axis(grid[:, 0], down)), line=line
    )


def _numbers(row: Row, left: int, right: int) -> NDArray[np.float64]:
    cells: list[Cell] = row[1][left:right]
    for column, cell in enumerate(cells, start=left + 1):
        if not isinstance(cell, float):
            raise InputError(f'row {row[0]}, column {column}: "{cell}" is empty or text; enter a number')
    return np.array(cells, dtype=float)


def _channel(header: str) -> Channel:
    """Also takes a bare `[Nm]`."""
    name, unit = split_header(f"_ {header}")
    return Channel(name[2:], unit)
