"""A table's place in its file: its channels, and which rows are data rather than comments or repeats."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing
from kennfeld.core.explanations import shortened
from kennfeld.core.units import split_header
from kennfeld.formats.cells import as_text, is_missing, is_value
from kennfeld.formats.header import find_head, is_bracketed, is_comment
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, distinct
from kennfeld.formats.rows import Cell, Row

_SEARCHED_ROWS, _SEARCHED_CELLS, _FEWEST_SEARCHED = 5000, 100_000, 20
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "summe", "mittelwert", "gesamt"}
_SUMMARIES = _TOTALS | {"avg", "std", "stdev", "std dev", "min", "max", "minimum", "maximum", "median"}
_LAST_ROWS = 5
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
        remarks: Rows below the header that are no measurements, by number.
        totals: Rows whose label says that they might be none.
    """

    source: str
    channels: list[Channel]
    named: set[int]
    measured: frozenset[int]
    aside: frozenset[int]
    head: set[tuple[Cell, ...]]
    last_head_row: int
    is_spaced: bool
    remarks: dict[int, str] = field(default_factory=dict)
    totals: dict[int, str] = field(default_factory=dict)

    def body(self, rows: list[Row]) -> list[Row]:
        """Those of the rows that are data, each as wide as the table."""
        width, kept = len(self.channels), []
        if self.aside:
            rows = [(n, ["" if at in self.aside else c for at, c in enumerate(cells)]) for n, cells in rows]
        for number, cells in rows:
            if number <= self.last_head_row or not self._is_data(number, cells):
                continue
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
        return first_cell.startswith(("#", "//")) or _label(first_cell) in _SUMMARIES

    def notes(self, last_row: int) -> list[str]:
        """What was left out. A total in a column of labels could be a measurement, and is refused."""
        if self.totals and (number := min(self.totals)) > last_row - _LAST_ROWS:
            raise InputError(
                f'{self.source}, row {number}: "{self.totals[number]}" is a summary, not a measurement; '
                "delete the row, or label it otherwise"
            )
        remarks = [f'{number} ("{label}")' for number, label in self.remarks.items()]
        places = [f"row {listing(remarks)}"] if remarks else []
        places += [f"column {listing(at + 1 for at in sorted(self.aside))}, beside the table"] * bool(
            self.aside
        )
        return [f"Not read as data in {self.source}: {place}." for place in places]

    def _is_data(self, number: int, cells: list[Cell]) -> bool:
        if not (filled := _trimmed(cells)) or filled in self.head or is_comment(cells) or _is_rule(cells):
            return False
        at, first = next((at, cell) for at, cell in enumerate(filled) if cell != "")
        if isinstance(first, float) or is_missing(first) or is_value(first):
            return True
        is_alone = at == len(filled) - 1 and len(self.channels) > 1
        is_summary = _label(first) in _SUMMARIES and at in self.measured
        if is_summary or (is_alone and ((at == 0 and at in self.measured) or len(cells) == 1)):
            self.remarks[number] = shortened(first)
            return False
        if _label(first) in _TOTALS:
            self.totals[number] = first
        return True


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
    above = [
        _trimmed(["" if at in head.aside else c for at, c in enumerate(cells)])
        for _, cells in rows[: skipped + head.start]
    ]
    return Layout(
        source,
        distinct([_channel(name, unit, at) for at, (_, name, unit) in enumerate(cells)]),
        {at for at, name in enumerate(names) if name != ""},
        head.measured,
        head.aside,
        {cells for cells in above if not all(is_value(cell) or is_missing(cell) for cell in cells)},
        top[head.start - 1][0] if head.start else 0,
        delimiter == " ",
    )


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


def _label(cell: str) -> str:
    return cell.strip(" :.").casefold()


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
