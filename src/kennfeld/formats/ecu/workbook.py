"""Maps in a workbook: x across, y down, and the label above the grid or as the sheet's name."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, as_label
from kennfeld.core.units import split_header
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.cells import Cell, Percent, Row, is_number
from kennfeld.formats.ecu.parameters import Axis, CellMarks, Parameter
from kennfeld.formats.excel.cell_formats import CellFormats, Place
from kennfeld.formats.excel.workbook import Workbook
from kennfeld.formats.writing import workbook_bytes

MAX_SHEET_NAME_LENGTH = 31
MAX_COLUMN_WIDTH = 60

# The rows of a sheet that is written, counted from 0.
_HEADING_ROW = 0
_TITLE_ROW = 1
_LEGEND_ROW = 2
_X_ROW = 3

# `KF_IGN`, `KF_IGN: spark [deg]` or `KF_IGN [deg]`
_HEADING = re.compile(r"(?P<label>[^\s:]+)(?::\s*(?P<quantity>.*)|\s+(?P<unit>\[.*\]))?", re.DOTALL)
_DEFAULT_SHEET_NAME = re.compile(r"(Sheet|Tabelle)\d+")


def _without_brackets(label: str) -> str:
    """Excel allows none in a sheet's name."""
    return re.sub(r"[\[\]]", "_", label)


# Reading


class _Grid(NamedTuple):
    """A run of rows with several numbers, and the other rows directly above and below it."""

    above: list[Row]
    rows: list[Row]
    below: list[Row]


def parse(content: bytes, source: str, encoding: str | None = None) -> list[Parameter]:
    """The grids of every sheet. Sheets without a grid, such as notes, are passed over.

    A workbook knows its own encoding, so that setting has no effect.
    """
    workbook = Workbook(content, source)
    parameters = []
    for sheet in workbook.sheets:
        rows = workbook.rows(sheet)
        grids = _grids(rows)
        if not grids:
            continue
        formats = workbook.cell_formats(sheet, rows) or CellFormats()
        with located(f'{source}, sheet "{sheet}"'):
            for grid in grids:
                _require_saved_values(grid, formats.uncalculated)
                label, quantity = _label_and_quantity(grid.above, sheet, is_only_grid=len(grids) == 1)
                parameters.append(_parameter(grid, label, quantity, formats.percent))
    if not parameters:
        raise InputError(
            f"{source} holds no map", remedy="put x across the top of a sheet and y down its side"
        )
    return parameters


def _grids(rows: list[Row]) -> list[_Grid]:
    runs = [[], *(list(run) for _, run in groupby(rows, key=_has_several_numbers)), []]
    return [
        _Grid(above=runs[at - 1], rows=runs[at], below=runs[at + 1])
        for at in range(1, len(runs) - 1)
        if _has_several_numbers(runs[at][0])
    ]


def _require_saved_values(grid: _Grid, uncalculated: set[Place]) -> None:
    """A row of such formulas can look empty, so those next to the grid count too."""
    first, _ = grid.rows[0]
    last, _ = grid.rows[-1]
    for row, column in sorted(uncalculated):
        if first - 1 <= row <= last + 1:
            raise InputError(
                f"row {row}, column {column + 1} has a formula without a saved value",
                remedy="open the file in a spreadsheet, and save it",
            )


def _has_several_numbers(row: Row) -> bool:
    _, cells = row
    return sum(map(is_number, cells)) > 1


def _label_and_quantity(above: list[Row], sheet: str, *, is_only_grid: bool) -> tuple[str, Channel]:
    """From the heading above the grid, unless the grid is alone on a sheet that has another name."""
    first_cell = next((cell for _, cells in above for cell in cells if cell != ""), "")
    heading = _HEADING.fullmatch(str(first_cell))
    if heading and heading["label"] == as_label(heading["label"]):
        names_the_sheet = _without_brackets(heading["label"]).startswith(sheet.partition("~")[0])
        if names_the_sheet or not is_only_grid or _DEFAULT_SHEET_NAME.fullmatch(sheet):
            return heading["label"], _channel(heading["quantity"] or heading["unit"] or "")
    return as_label(sheet), Channel("")


def _parameter(grid: _Grid, label: str, quantity: Channel, percent: set[Place]) -> Parameter:
    x_row, *body = grid.rows
    line, x_cells = x_row
    x_columns = [at for at, cell in enumerate(x_cells) if is_number(cell)]
    left = x_columns[0]
    right = x_columns[-1] + 1

    # To the left of the grid stand the names of the axes, and below them a map's y breakpoints.
    corner: Cell = ""
    is_map = False
    if left > 0:
        corner = x_cells[left - 1]
        is_map = any(is_number(cells[left - 1]) for _, cells in body)

    if not body or (len(body) > 1 and not is_map):
        raise InputError(
            f"the numbers from row {line} are no curve or map",
            remedy="put x across the top, y down the left side, and no number in the corner",
        )
    for number, cells in body:
        outside = cells[right:] + cells[: max(left - 1, 0)]
        if any(map(is_number, outside)):
            raise InputError(f"row {number} has more values than there are breakpoints in row {line}")

    columns = range(left, right)
    channels = [_channel(name) for name in reversed(str(corner).split("\\"))]
    if not is_map:
        x_channel = channels[0] if corner else Channel("x")
        axis = Axis(_numbers([x_row], columns, x_channel, percent)[0], x_channel)
        values = _numbers(body, columns, quantity, percent)[0]
        return Parameter(label=label, kind="curve", values=values, quantity=quantity, axes=(axis,), line=line)

    # A last row whose values are empty, text or errors still has its y breakpoint, and is refused below.
    body += [(number, cells) for number, cells in grid.below[:1] if is_number(cells[left - 1])]
    x_channel, y_channel = channels if len(channels) == 2 else (Channel("x"), Channel("y"))
    axes = (
        Axis(_numbers([x_row], columns, x_channel, percent)[0], x_channel),
        Axis(_numbers(body, [left - 1], y_channel, percent)[:, 0], y_channel),
    )
    values = _numbers(body, columns, quantity, percent)
    return Parameter(label=label, kind="map", values=values, quantity=quantity, axes=axes, line=line)


def _numbers(rows: list[Row], columns: Sequence[int], channel: Channel, percent: set[Place]) -> Floats:
    """These cells in the channel's unit. One that shows 80% stores 0.8."""
    is_in_percent = meaning(channel.unit) == "percent_"
    numbers = []
    for row, cells in rows:
        for column in columns:
            cell = cells[column]
            if not isinstance(cell, float):
                raise InputError(
                    f'row {row}, column {column + 1}: "{cell}" is empty or text', remedy="enter a number"
                )
            if is_in_percent and (row, column) in percent:
                cell = Percent.of_fraction(cell)
            numbers.append(cell)
    return np.reshape(numbers, (len(rows), len(columns)))


def _channel(header: str) -> Channel:
    """Also takes a bare `[Nm]`, which `split_header` would take for a name."""
    placeholder = "_ "
    name, unit = split_header(placeholder + header)
    return Channel(name[len(placeholder) :], unit)


# Writing


def write_maps(maps: Sequence[Map], title: str, marks: CellMarks) -> bytes:
    """A new xlsx file with a sheet for each map. A marked cell is shaded and carries its mark as a note."""

    def fill(workbook: Any) -> None:
        styles = {
            "heading": workbook.add_format({"bold": True}),
            "axis": workbook.add_format({"bold": True, "bg_color": "#E7ECF2"}),
            "marked": workbook.add_format({"italic": True, "bg_color": "#FFE3A8"}),
        }
        for table, name in zip(maps, _sheet_names(maps), strict=True):
            _fill_sheet(workbook.add_worksheet(name), table, title, marks, styles)

    return workbook_bytes(fill)


def _sheet_names(maps: Sequence[Map]) -> Iterator[str]:
    taken = {"history"}  # reserved by Excel
    for position, table in enumerate(maps, start=1):
        name = _without_brackets(table.label)[:MAX_SHEET_NAME_LENGTH]
        if name.casefold() in taken:
            name = f"{name[:25]}~{position}"
        taken.add(name.casefold())
        yield name


def _fill_sheet(sheet: Any, table: Map, title: str, marks: CellMarks, styles: dict[str, Any]) -> None:
    sheet.write_string(_HEADING_ROW, 0, f"{table.label}: {table.quantity.header}", styles["heading"])
    sheet.write_string(_TITLE_ROW, 0, title)

    corner = " \\ ".join(channel.header for channel in reversed(table.axes))
    sheet.write_string(_X_ROW, 0, corner, styles["axis"])
    sheet.set_column(0, 0, min(len(corner) + 2, MAX_COLUMN_WIDTH))
    sheet.write_row(_X_ROW, 1, table.x.tolist(), styles["axis"])
    if table.y is not None:
        sheet.write_column(_X_ROW + 1, 0, table.y.tolist(), styles["axis"])

    cell_marks = np.atleast_2d(marks.get(table.label, np.full(table.values.shape, "")))
    for (iy, ix), value in np.ndenumerate(np.atleast_2d(table.values)):
        row = _X_ROW + 1 + iy
        column = 1 + ix
        mark = str(cell_marks[iy, ix])
        if mark:
            sheet.write_number(row, column, value, styles["marked"])
            sheet.write_comment(row, column, mark)
        else:
            sheet.write_number(row, column, value)

    kinds = sorted(set(cell_marks.ravel()) - {""})
    if kinds:
        legend = f"Shaded cells are not backed by measurements: {', '.join(kinds)}"
        sheet.write_string(_LEGEND_ROW, 0, legend, styles["marked"])
    sheet.freeze_panes(_X_ROW + 1, 1)
