"""Which of a file's first rows name the columns, which give their units, and where the data begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from statistics import median_high

from kennfeld.core.errors import InputError
from kennfeld.core.units import is_multiple, is_unit
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.text.cells import as_text, is_missing, is_number, is_value
from kennfeld.formats.text.head_rows import are_described

_TYPICAL_ROWS, _MOST_DETAILS, _MOST_HEAD_ROWS = 50, 3, 6


@dataclass(frozen=True)
class Head:
    """Positions among the rows that were searched.

    Attributes:
        start: The first row of data.
        measured: The columns that hold values rather than words.
        aside: The columns of small tables beside the main one.
        width: The usual number of cells in a row of data.
        rival: Another row that could hold the names.
    """

    names: int | None
    units: int | None
    start: int
    measured: frozenset[int]
    aside: frozenset[int]
    width: int
    rival: int | None


@dataclass(frozen=True)
class _Line:
    """A row's cells, and the positions of its values and of its words."""

    cells: list[Cell]
    values: frozenset[int]
    words: frozenset[int]

    @classmethod
    def of(cls, cells: list[Cell], absent: frozenset[str]) -> "_Line":
        filled = [at for at, c in enumerate(cells) if isinstance(c, float) or c.casefold() not in absent]
        values = frozenset(at for at in filled if is_value(cells[at]))
        return cls(cells, values, frozenset(filled) - values)

    def within(self, columns: frozenset[int]) -> "_Line":
        cells = [cell if at in columns else "" for at, cell in enumerate(self.cells)]
        return _Line(cells, self.values & columns, self.words & columns)


def find_head(
    rows: list[Row], source: str, absent: frozenset[str], *, is_given: bool, is_spaced: bool
) -> Head:
    """The head of the table in these rows. If it `is_given`, the first row holds the names."""
    lines = [_Line.of(cells, absent) for _, cells in rows]
    main, *others = _blocks(whole := lines)
    lines = [line.within(main) for line in lines] if others else lines
    typical = [line for line in lines[is_given:] if line.values and not is_comment(line.cells)]
    typical = typical[len(typical) // 2 :][-_TYPICAL_ROWS:]
    if not typical and not is_given:
        raise InputError(
            f"{source} holds no row of numbers; check that it is the right file and sheet, or set header_row"
        )
    if is_spaced and typical:  # prose with a number in it has lines of many lengths
        length = Counter(len(line.cells) for line in reversed(typical[-6:])).most_common(1)[0][0]
        typical = [line for line in typical if len(line.cells) == length]
    values = Counter(at for line in typical for at in line.values)
    words = Counter(at for line in typical for at in line.words)
    measured = frozenset(at for at in values if 2 * values[at] >= len(typical)) or frozenset(values)
    names: int | None = 0
    rival = None
    if is_given:
        units, start = _below_names(lines, measured)
    else:
        usual = median_high(len(line.values & measured) for line in typical)
        names, units, start = _Search(lines, measured, frozenset(words | values) - measured, usual).head()
        if names is not None and (top := _top_of_head(rows, lines, names)) != names:
            is_wide = len(lines[names].words) > 2  # two words above two could be `Engine;Diesel`
            if (is_wide or units is not None) and are_described(lines[top].cells, lines[names].cells):
                names, rival = top, names
            elif is_wide:
                rival = top
    named = frozenset() if names is None else whole[names].words
    aside = [block for block in others if named and _is_aside(block, named, whole[start:])]
    width = max((len(line.cells) for line in typical), default=0)
    return Head(names, units, start, measured, frozenset().union(*aside), width, rival)


def is_comment(cells: list[Cell]) -> bool:
    """Does the row start with `#` or `//`, other than as a spreadsheet error or a label such as `#12`?"""
    first = cells[0]
    if not isinstance(first, str) or not first.startswith(("#", "//")) or is_missing(first) or first == "#":
        return False
    is_cell = first[1:].isdigit() or not first.strip("#")  # #### is a number too wide for its column
    return not (is_cell and any(map(is_number, cells[1:])))


def is_bracketed(text: str) -> bool:
    """Is it written as `[Nm]` or `(Nm)`?"""
    return text[:1] + text[-1:] in ("[]", "()")


@dataclass(frozen=True)
class _Search:
    """The rows, and what the typical ones show: columns of values, the other columns, and values a row."""

    lines: list[_Line]
    measured: frozenset[int]
    labels: frozenset[int]
    usual: int

    def head(self) -> tuple[int | None, int | None, int]:
        lines, first = self.lines, self._first_full_row()
        wide = [at for at in range(first) if self._could_be_names(lines[at])]
        if not wide:
            return self._head_without_words(first)
        counts = {at: len(lines[at].words & (self.measured | self.labels)) for at in wide}
        widest = max(counts.values())
        named = [at for at in wide if not _is_unit_row(lines[at].cells) and counts[at] >= 0.75 * widest]
        named = named or [max(wide, key=counts.__getitem__)]
        named = [at for at in named if not is_comment(lines[at].cells)] or named
        # Below the units, some benches add rows of data types or descriptions.
        with_units = [at for at in named if at + 1 < first and _is_unit_row(lines[at + 1].cells)]
        if with_units and all(at in wide for at in range(with_units[-1] + 2, named[-1] + 1)):
            return with_units[-1], with_units[-1] + 1, max(with_units[-1] + 2, named[-1] + 1)
        below = {_stem(line.cells[at]) for line in lines[first:] if self._is_data(line) for at in line.words}
        header = ([at for at in named if not _is_a_state(lines[at], below)] or named)[-1]
        has_units_above = header - 1 in wide and _is_unit_row(lines[header - 1].cells)
        return header, header - 1 if has_units_above else None, header + 1

    def _is_data(self, line: _Line) -> bool:
        count = len(line.values & self.measured)
        return 2 * count > self.usual and len(line.words - self.labels) < count and not is_comment(line.cells)

    def _could_be_names(self, line: _Line) -> bool:
        repeats = len({line.cells[at] for at in line.words}) < len(line.words)
        is_wide = 2 * len(line.words & self.measured) > len(self.measured)
        return is_wide and not (repeats and line.values & self.measured)

    def _first_full_row(self) -> int:
        """Details of the export, such as `Limits;0;100`, look like data but for the header below them."""
        lines, full = self.lines, [at for at, line in enumerate(self.lines) if self._is_data(line)]
        if not full:
            return next((at for at, line in enumerate(lines) if line.values), len(lines))
        heads = [
            at for at, line in enumerate(lines) if self.measured <= line.words and not is_comment(line.cells)
        ]
        clean = next((at for at in full if not lines[at].words & self.measured), -1)
        if above := [at for at in heads if at < clean and not _is_a_state(lines[at], set())]:
            return next(at for at in full if at > above[-1])
        details = [at for at in full if at < heads[0]] if heads else full
        if len(details) >= min(len(full), _MOST_DETAILS + 1) or _is_a_state(lines[heads[0]], set()):
            return full[0]
        return full[len(details) if all(lines[at].words for at in details) else 0]

    def _head_without_words(self, first: int) -> tuple[int | None, int | None, int]:
        """There is no header, or one such as `angle,1,2,3`."""
        lines, measured = self.lines, self.measured
        while first and lines[first - 1].values & measured and not lines[first - 1].words & measured:
            first -= 1
        for at in range(max(first - 1, 0), min(first + 1, len(lines))):
            line = lines[at]
            if line.words & measured and measured <= line.words | line.values and not is_comment(line.cells):
                return at, None, at + 1
        return None, None, first


def _below_names(lines: list[_Line], measured: frozenset[int]) -> tuple[int | None, int]:
    """The row of units and the first of data, if the names are in the first row. Words may follow."""
    units, start = None, 1
    for at, line in enumerate(lines[1:_MOST_HEAD_ROWS], start=1):
        if units is None and (at == 1 or line.words & measured) and _is_unit_row(line.cells):
            units, start = at, at + 1
        elif line.values or not line.words & measured:
            break
        elif 2 * len(line.words & measured) > len(measured):
            start = at + 1
    return units, start


def _top_of_head(rows: list[Row], lines: list[_Line], names: int) -> int:
    """The first of the rows directly above the names that also have a word of its own for each column."""
    top = names
    while top and rows[top - 1][0] == rows[top][0] - 1:
        line = lines[top - 1]
        is_full = line.words >= lines[names].words and not line.values
        is_distinct = len({line.cells[at] for at in line.words}) == len(line.words)
        if not (is_full and is_distinct) or is_comment(line.cells) or _is_unit_row(line.cells):
            break
        top -= 1
    return top


def _blocks(lines: list[_Line]) -> list[frozenset[int]]:
    """The runs of columns between empty ones, that with the most values first. Narrow ones stay together."""
    filled = {at for line in lines for at, cell in enumerate(line.cells) if cell != ""}
    values = Counter(at for line in lines for at in line.values)
    runs = [frozenset(run) for used, run in groupby(range(max(filled) + 1), filled.__contains__) if used]
    runs.sort(key=lambda run: -sum(values[at] for at in run))
    return runs if len(runs[0] & values.keys()) > 2 else [frozenset(filled)]


def _is_aside(block: frozenset[int], named: frozenset[int], body: list[_Line]) -> bool:
    """A table of constants has values that the header does not name, and rows of its own."""
    has_values = [bool(line.values & block - named) for line in body if line.values]
    return any(has_values) and (not all(has_values) or any(line.words & block for line in body))


def _stem(label: Cell) -> str:
    """`P1` and `P12` are labels of one kind."""
    return re.sub("[0-9]+", "0", str(label))


def _is_a_state(line: _Line, below: set[str]) -> bool:
    """Words that recur below, or one word in every column, are a row of data and not its names."""
    words = [line.cells[at] for at in line.words]
    return any(_stem(word) in below for word in words) or (len(words) > 2 and len(set(words)) == 1)


def _is_unit_row(cells: list[Cell]) -> bool:
    texts = [as_text(cell).removeprefix("# ") for cell in cells if cell != ""]
    telling = [text for text in texts if text not in ("-", "1")]
    if any(map(is_value, telling)) or not telling:
        return set(texts) == {"-"}
    units = [text for text in telling if is_bracketed(text) or is_unit(text) or is_multiple(text)]
    is_symbols = all(len(unit) == 1 and unit.isalpha() for unit in units)  # T, V and h are names too
    return len(units) >= len(telling) / (1 if is_symbols else 2)
