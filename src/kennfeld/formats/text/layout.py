"""The result of step 1: a table's channels, and where in its file its data stand."""

import re
from dataclasses import dataclass
from itertools import takewhile

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing
from kennfeld.core.units import split_header
from kennfeld.formats.cells import Cell, Row, as_text, is_missing, is_value
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, number_duplicates
from kennfeld.formats.text.head import (
    Head,
    HeadRows,
    find_head,
    is_bracketed,
    is_comment,
    separate_sample_rates,
)

MIN_SEARCHED_ROWS = 20
MAX_SEARCHED_ROWS = 5000
MAX_SEARCHED_CELLS = 100_000

_RULE = re.compile(r"[-=_:+|* ]{3,}|(```|~~~)\w*")
_COMMENT_SIGN = re.compile(r"^# ?(?=\D)")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a file's table stands. Columns are counted from 0, and rows go by their number in the file.

    Attributes:
        source: The file's name, for messages.
        delimiter: What separates the cells; "" in a workbook.
        channels: One for each column, whether it has a name or not.
        named: The columns with a name.
        measured: The columns that hold values rather than words.
        aside: The columns of small tables beside this one.
        last_required_column: The columns up to this one are measured, or never empty.
        head_cells: The cells of the rows above the data, which a logger may write again.
        last_head_row: The data begin below it.
        sample_rate_rows: The rows of the head that state sample rates.
        first_data: The cells of the first rows of data.
        notes: What the user should know of how the head was read.
    """

    source: str
    delimiter: str
    channels: list[Channel]
    named: frozenset[int]
    measured: frozenset[int]
    aside: frozenset[int]
    last_required_column: int
    head_cells: set[tuple[Cell, ...]]
    last_head_row: int
    sample_rate_rows: list[int]
    first_data: list[list[Cell]]
    notes: list[str]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.channels)


def find_layout(rows: list[Row], source: str, options: ReadOptions, delimiter: str = "") -> Layout:
    """The layout that the first rows of a file show."""
    rows = [(number, cells) for number, cells in rows if not is_empty_or_rule(cells)]
    if not rows:
        raise InputError(f"{source} is empty")
    searched, sample_rates = separate_sample_rates(_rows_to_search(rows, source, options.header_row), source)
    has_header_row = options.header_row is not None
    head = find_head(
        searched, source, options.missing_texts, starts_with_names=has_header_row, is_spaced=delimiter == " "
    )
    names = _cells_of(searched, head.rows.names)
    units = _cells_of(searched, head.rows.units)
    if not names:
        _refuse_unfitting_names(searched, head, delimiter, source)
    width = len(names) or head.width

    rate_rows = [number for number, _ in sample_rates]
    last_head_row = _last_head_row(searched, head.rows.data, rate_rows)
    first_data = [
        cells
        for _, cells in searched[head.rows.data :]
        if any(map(is_value, cells)) and not is_comment(cells)
    ]
    required = (head.measured | _never_empty_columns(first_data, width)) - head.aside

    rows_with_units = set(rate_rows)
    if head.rows.units is not None:
        rows_with_units.add(searched[head.rows.units][0])
    return Layout(
        source=source,
        delimiter=delimiter,
        channels=_channels(names, units, width),
        named=frozenset(at for at, name in enumerate(names) if name != ""),
        measured=head.measured,
        aside=head.aside,
        last_required_column=max(required, default=0),
        head_cells=_head_cells(rows, last_head_row, rows_with_units, head.aside),
        last_head_row=last_head_row,
        sample_rate_rows=[number for number in rate_rows if number <= last_head_row],
        first_data=first_data,
        notes=_notes(searched, head.rows, source, has_header_row=has_header_row),
    )


def is_empty_or_rule(cells: list[Cell]) -> bool:
    """An empty row, a line drawn under the header, or the fence of a table copied from Markdown."""
    return all(isinstance(cell, str) and (not cell or _RULE.fullmatch(cell)) for cell in cells)


def trimmed(cells: list[Cell]) -> tuple[Cell, ...]:
    """Without the empty cells at the row's end."""
    end = len(cells)
    while end and cells[end - 1] == "":
        end -= 1
    return tuple(cells[:end])


def emptied(cells: list[Cell], columns: frozenset[int]) -> list[Cell]:
    """With nothing in these columns."""
    return ["" if at in columns else cell for at, cell in enumerate(cells)]


def _rows_to_search(rows: list[Row], source: str, header_row: int | None) -> list[Row]:
    widest = max(len(cells) for _, cells in rows)
    check_table(1, widest, source)
    count = min(MAX_SEARCHED_ROWS, max(MAX_SEARCHED_CELLS // widest, MIN_SEARCHED_ROWS))
    if header_row is None:
        return rows[:count]
    numbers = [number for number, _ in rows]
    if header_row not in numbers:
        raise InputError(f"row {header_row} is empty", place=source, remedy="correct header_row")
    start = numbers.index(header_row)
    return rows[start : start + count]


def _cells_of(rows: list[Row], position: int | None) -> list[Cell]:
    if position is None:
        return []
    _, cells = rows[position]
    return cells


def _refuse_unfitting_names(rows: list[Row], head: Head, delimiter: str, source: str) -> None:
    """Raise if the line directly above a table without names would fit it, were the cells split otherwise."""
    if not delimiter or not 0 < head.rows.data < len(rows):
        return
    number, title = rows[head.rows.data - 1]
    first_data_row, _ = rows[head.rows.data]
    if first_data_row != number + 1 or is_comment(title):
        return
    if delimiter == " ":
        could_be_names = len(title) == 1 and "," in str(title[0])
    elif delimiter == ",":
        data = [cells for _, cells in rows[head.rows.data :]]
        has_points = any("." in "".join(map(str, cells)) for cells in data)
        could_be_names = not has_points and max(map(len, data)) <= 2 * len(title)
    else:
        could_be_names = len(trimmed(title)) > 1
    if could_be_names:
        raise InputError(
            f"{source}, row {number} could be a title, or names that do not fit the "
            f"{head.width} values below, as with decimal commas between commas",
            remedy="set delimiter, quote the numbers, or put an empty line below a title",
        )


def _last_head_row(rows: list[Row], first_data: int, rate_rows: list[int]) -> int:
    """The number of the last row above the data, which begin at this position among the rows."""
    numbers = [number for number, _ in rows]
    if first_data < len(rows):
        rate_rows = [number for number in rate_rows if number < numbers[first_data]]
    return max([*numbers[:first_data], *rate_rows], default=0)


def _head_cells(
    rows: list[Row], last_head_row: int, rows_with_units: set[int], aside: frozenset[int]
) -> set[tuple[Cell, ...]]:
    """A row without a word is left out, since a row of data could equal it."""
    found = set()
    for number, cells in takewhile(lambda row: row[0] <= last_head_row, rows):
        if number in rows_with_units or not all(is_value(cell) or is_missing(cell) for cell in cells):
            found.add(trimmed(emptied(cells, aside)))
    return found


def _never_empty_columns(data: list[list[Cell]], width: int) -> set[int]:
    complete = data[:-1]  # the last row may be cut off
    if not complete:
        return set()
    return {at for at in range(width) if all(at < len(cells) and cells[at] != "" for cells in complete)}


def _channels(names: list[Cell], units: list[Cell], width: int) -> list[Channel]:
    names = names + [""] * (width - len(names))
    units = units + [""] * (width - len(units))
    return number_duplicates([_channel(names[at], units[at], at) for at in range(width)])


def _channel(name_cell: Cell, unit_cell: Cell, position: int) -> Channel:
    """A unit beside the name counts for more than one in the row of units."""
    header = as_text(name_cell)
    unit = as_text(unit_cell)
    if unit_cell != "1" and is_value(unit_cell):
        unit = ""
    if position == 0:
        header = _COMMENT_SIGN.sub("", header)
        unit = _COMMENT_SIGN.sub("", unit)
    if is_bracketed(unit):
        unit = unit[1:-1].strip()
    name, unit_beside_name = split_header(header)
    unit = (unit_beside_name or unit).replace("Â°", "°")  # UTF-8 that was once read as Windows-1252
    return Channel(name or f"column_{position + 1}", unit)


def _notes(rows: list[Row], head: HeadRows, source: str, *, has_header_row: bool) -> list[str]:
    numbers = [number for number, _ in rows]
    if head.names is not None and head.other_names is not None:
        chosen = numbers[head.names]
        other = numbers[head.other_names]
        return [f"The names of {source} are taken from row {chosen}; for row {other}, set header_row."]
    skipped = [numbers[at] for at in range(1, head.data) if at != head.units]
    if has_header_row and skipped:
        return [f"Not read as data in {source}: row {listing(skipped)} (descriptions)."]
    return []
