"""A table's place in its file: its channels, and which rows are data rather than comments or repeats."""

import math
import re
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, shortened
from kennfeld.core.units import split_header
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.limits import MAX_COLUMNS, check_table
from kennfeld.formats.options import ReadOptions, distinct
from kennfeld.formats.text.cells import as_text, is_missing, is_value
from kennfeld.formats.text.head import Head, find_head, is_bracketed, is_comment
from kennfeld.formats.text.head_rows import settle_quantities
from kennfeld.formats.text.summaries import Summaries, is_summary

_SEARCHED_ROWS, _SEARCHED_CELLS, _FEWEST_SEARCHED = 5000, 100_000, 20
_RULE = re.compile(r"[-=_:+|* ]{3,}|(```|~~~)\w*")


@dataclass
class Layout:
    """Where a file's table stands.

    Attributes:
        channels: One for each column, whether it has a name or not.
        named: The positions of the columns with a name.
        measured: The positions of the columns that hold values rather than words.
        aside: The positions of small tables beside this one.
        head: The cells of the rows above the data, which a logger may write again.
        last_head_row: The data begin below it.
        is_spaced: Spaces part the cells, so that a row cannot leave one empty.
        summaries: The rows that sum others up.
        expected: The columns up to this one are measured, or never empty.
        remarks: Rows below the header that are no measurements, by number.
        hints: What else the user should know of the reading.
        unended: The number of the file's last row, if no line break ends it.
        shortest: The fewest cells in a row so far.
        first_short: The number of the first row that lacks an expected column.
    """

    source: str
    channels: list[Channel]
    named: set[int]
    measured: frozenset[int]
    aside: frozenset[int]
    head: set[tuple[Cell, ...]]
    last_head_row: int
    is_spaced: bool
    summaries: Summaries
    expected: int
    remarks: dict[int, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    unended: int = 0
    shortest: int = MAX_COLUMNS
    first_short: int = 0

    def body(self, rows: list[Row]) -> list[Row]:
        """Those of the rows that are data, each as wide as the table."""
        width, kept = len(self.channels), []
        if self.aside:
            rows = [(n, ["" if at in self.aside else c for at, c in enumerate(cells)]) for n, cells in rows]
        for number, cells in rows:
            if number <= self.last_head_row or not self._is_data(number, cells):
                continue
            if len(cells) <= self.expected < self.shortest:
                if number == self.unended:
                    self.remarks[number] = "cut off"
                    continue
                self.first_short = number
            self.shortest = min(self.shortest, len(cells))
            if len(cells) != width:
                names, count = max(self.named, default=width - 1) + 1, len(_trimmed(cells))
                if (len(cells) > width and count > names) or self.is_spaced:
                    raise InputError(
                        f"{self.source}, row {number}: {count} values under {names} names; name every "
                        "column, quote any value that holds the delimiter, or set delimiter or header_row"
                    )
            kept.append((number, cells[:width] + [""] * (width - len(cells))))
        return kept

    def needs_a_look(self, first_cell: str) -> bool:
        """Could a row that starts with this text be something other than data?"""
        return first_cell.startswith(("#", "//")) or is_summary(first_cell)

    def notes(self, last_row: int) -> list[str]:
        """What was left out. A total in a column of labels could be a measurement, and is refused."""
        self.summaries.refuse_last(last_row, self.source)
        remarks = [f"{number} ({label})" for number, label in sorted(self.remarks.items())]
        places = [f"row {listing(remarks)}"] if remarks else []
        places += [f"column {listing(at + 1 for at in sorted(self.aside))}, beside the table"] * bool(
            self.aside
        )
        short = [f"{self.source}, row {last_row} is shorter than all others; exclude it if it is cut off."]
        short *= self.first_short == last_row
        return [f"Not read as data in {self.source}: {place}." for place in places] + self.hints + short

    def _is_data(self, number: int, cells: list[Cell]) -> bool:
        if not (filled := _trimmed(cells)) or filled in self.head or is_comment(cells) or _is_rule(cells):
            return False
        at, first = next((at, cell) for at, cell in enumerate(filled) if cell != "")
        if isinstance(first, str) and not is_missing(first) and not is_value(first):
            is_alone = at == len(filled) - 1 and len(self.channels) > 1
            is_remark = is_alone and ((at == 0 and at in self.measured) or len(cells) == 1)
            if is_remark or (is_summary(first) and at in self.measured):
                self.remarks[number] = f'"{shortened(first)}"'
                return False
        if label := self.summaries.label(number, filled):
            self.remarks[number] = f'"{label}"'
        return not label


def find_layout(rows: list[Row], source: str, options: ReadOptions, delimiter: str = "") -> Layout:
    """The layout that the first rows of a file show."""
    rows = [row for row in rows if not _is_rule(row[1])]
    if not rows:
        raise InputError(f"{source} is empty")
    check_table(1, widest := max(len(cells) for _, cells in rows), source)
    skipped = sum(number < (options.header_row or 0) for number, _ in rows)
    top = rows[skipped : skipped + min(_SEARCHED_ROWS, max(_SEARCHED_CELLS // widest, _FEWEST_SEARCHED))]
    if options.header_row and (not top or top[0][0] != options.header_row):
        raise InputError(f"{source}: row {options.header_row} is empty; correct header_row")
    top, rates = settle_quantities(top, source)
    head = find_head(
        top, source, options.absent, is_given=bool(options.header_row), is_spaced=delimiter == " "
    )
    names, units = ([] if at is None else top[at][1] for at in (head.names, head.units))
    if not names and head.start and _could_be_names(top[head.start - 1 :], delimiter):
        raise InputError(
            f"{source}, row {top[head.start - 1][0]} could be a title, or names that do not fit the "
            f"{head.width} values below, as with decimal commas between commas; "
            "set delimiter, quote the numbers, or put an empty line below a title"
        )
    width = len(names) or head.width
    cells = zip_longest(range(width), names, units[:width], fillvalue="")
    last = max([top[head.start - 1][0] if head.start else 0, *(n for n, _ in rates if n < _first(top, head))])
    known = {number for number, _ in rates} | {top[at][0] for at in (head.units,) if at is not None}
    above = {
        _trimmed(["" if at in head.aside else c for at, c in enumerate(cells)])
        for number, cells in takewhile(lambda row: row[0] <= last, rows)
        if number in known or not all(is_value(cell) or is_missing(cell) for cell in cells)
    }
    body = [cells for _, cells in top[head.start :] if any(map(is_value, cells)) and not is_comment(cells)]
    filled = [at for at in range(width) if all(len(row) > at and row[at] != "" for row in body[:-1] or [[]])]
    return Layout(
        source,
        distinct([_channel(name, unit, at) for at, (_, name, unit) in enumerate(cells)]),
        {at for at, name in enumerate(names) if name != ""},
        head.measured,
        head.aside,
        above,
        last,
        delimiter == " ",
        Summaries.of(body, head.measured),
        max({*head.measured, *filled} - head.aside, default=0),
        {number: "sample rates" for number, _ in rates if number <= last},
        _hints(top, head, source, is_given=bool(options.header_row)),
    )


def _first(rows: list[Row], head: Head) -> float:
    """The number of the first row of data."""
    return rows[head.start][0] if head.start < len(rows) else math.inf


def _hints(rows: list[Row], head: Head, source: str, *, is_given: bool) -> list[str]:
    if head.names is not None and head.rival is not None:
        chosen, other = rows[head.names][0], rows[head.rival][0]
        return [f"The names of {source} are taken from row {chosen}; for row {other}, set header_row."]
    passed = [rows[at][0] for at in range(1, head.start) if at != head.units] if is_given else []
    return [f"Not read as data in {source}: row {listing(passed)} (descriptions)."] * bool(passed)


def _could_be_names(rows: list[Row], delimiter: str) -> bool:
    """Would the line directly above a table without a header fit it, if the cells were parted otherwise?"""
    (number, title), *data = rows
    if not delimiter or not data or data[0][0] != number + 1 or is_comment(title):
        return False
    if delimiter != ",":
        return len(_trimmed(title)) > 1 if delimiter != " " else len(title) == 1 and "," in str(title[0])
    has_points = any("." in "".join(map(str, cells)) for _, cells in data)
    return not has_points and max(len(cells) for _, cells in data) <= 2 * len(title)


def _is_rule(cells: list[Cell]) -> bool:
    """An empty row, a line drawn under the header, or the fence of a table copied from Markdown."""
    return all(isinstance(cell, str) and (not cell or _RULE.fullmatch(cell)) for cell in cells)


def _trimmed(cells: list[Cell]) -> tuple[Cell, ...]:
    end = len(cells)
    while end and cells[end - 1] == "":
        end -= 1
    return tuple(cells[:end])


def _channel(name: Cell, unit: Cell, position: int) -> Channel:
    header, text = as_text(name), "" if unit != "1" and is_value(unit) else as_text(unit)
    if position == 0:
        header, text = (re.sub(r"^# ?(?=\D)", "", cell) for cell in (header, text))
    bare, own_unit = split_header(header)
    stated = text[1:-1].strip() if is_bracketed(text) else text
    return Channel(bare or f"column_{position + 1}", (own_unit or stated).replace("Â°", "°"))
