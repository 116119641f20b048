"""Step 1: classify a file's first rows as names, units, sample rates or data.

A cell is a value (a number, date or clock time), missing, or a word. The last of the first rows are taken to
be typical of the data, and the columns in which they mostly hold values are the measured columns. The names
are a row above the data with words in those columns.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median_high

from kennfeld.core.errors import InputError
from kennfeld.core.units import is_multiple, is_unit
from kennfeld.formats.cells import Cell, Row, as_text, is_missing, is_number, is_value, read_number

MAX_TYPICAL_ROWS = 50
MAX_DETAIL_ROWS = 3  # above the names, such as `Limits;0;100`
MAX_HEAD_ROWS = 6  # from names that the user has pointed out

_ROWS_FOR_WIDTH = 6
_ROWS_BELOW_UNITS = 10
_FREQUENCY_UNITS = {"hz", "khz"}
_PERIOD_UNITS = {"s", "ms", "µs", "μs", "us"}
_POWER_OF_TEN = re.compile(r"(?:10*|0[.,]0*1)(?![0-9.,])")
_SHORT_NAME = re.compile(r"(?!\d)(?:\w{1,2}|\S*(?:[_\d]|[A-Za-z][A-Z])\S*)")


@dataclass(frozen=True, kw_only=True)
class HeadRows:
    """Positions among the rows that were searched.

    Attributes:
        names: The row of names, if there is one.
        units: The row of units, if there is one.
        data: The first row of data.
        other_names: Another row that could hold the names.
    """

    names: int | None
    units: int | None
    data: int
    other_names: int | None = None


@dataclass(frozen=True, kw_only=True)
class Head:
    """What a file's first rows show.

    Attributes:
        rows: Which row is what.
        measured: The columns that hold values rather than words.
        aside: The columns of small tables beside the main one.
        width: The usual number of cells in a row of data.
    """

    rows: HeadRows
    measured: frozenset[int]
    aside: frozenset[int]
    width: int


@dataclass(frozen=True)
class _Line:
    """A row's cells, and the positions of its values and of its words."""

    cells: list[Cell]
    values: frozenset[int]
    words: frozenset[int]

    @classmethod
    def of(cls, cells: list[Cell], missing: frozenset[str]) -> "_Line":
        filled = [at for at, c in enumerate(cells) if isinstance(c, float) or c.casefold() not in missing]
        values = frozenset(at for at in filled if is_value(cells[at]))
        return cls(cells=cells, values=values, words=frozenset(filled) - values)

    def within(self, columns: frozenset[int]) -> "_Line":
        """With all other columns emptied."""
        cells = [cell if at in columns else "" for at, cell in enumerate(self.cells)]
        return _Line(cells=cells, values=self.values & columns, words=self.words & columns)

    @property
    def is_comment(self) -> bool:
        return is_comment(self.cells)

    @property
    def is_units(self) -> bool:
        return _is_unit_row(self.cells)

    @property
    def distinct_words(self) -> set[Cell]:
        return {self.cells[at] for at in self.words}

    @property
    def repeats_a_word(self) -> bool:
        return len(self.distinct_words) < len(self.words)

    @property
    def is_one_word_throughout(self) -> bool:
        """As in `off;off;off`, which is a row of data and not its names."""
        return len(self.words) > 2 and len(self.distinct_words) == 1


def find_head(
    rows: list[Row], source: str, missing: frozenset[str], *, starts_with_names: bool, is_spaced: bool
) -> Head:
    """The head of the table in these rows.

    Args:
        rows: The first rows of a file, without empty ones.
        source: The file's name, for messages.
        missing: The cells that mean "not measured", in lower case.
        starts_with_names: The user has said that the first of the rows holds the names.
        is_spaced: Spaces separate the cells.
    """
    whole_lines = [_Line.of(cells, missing) for _, cells in rows]
    main_columns, *other_groups = _column_groups(whole_lines)
    lines = whole_lines
    if other_groups:
        lines = [line.within(main_columns) for line in whole_lines]

    if starts_with_names:
        typical = _typical_data(lines[1:], is_spaced=is_spaced)
        measured = _measured_columns(typical)
        found = _rows_below_names(lines, measured)
    else:
        typical = _typical_data(lines, is_spaced=is_spaced)
        if not typical:
            raise InputError(
                f"{source} holds no row of numbers",
                remedy="check that it is the right file and sheet, or set header_row",
            )
        measured = _measured_columns(typical)
        found = _HeadSearch(lines, typical, measured).find()
        found = _choose_among_rows_of_names(found, rows, lines)

    aside: set[int] = set()
    if found.names is not None and whole_lines[found.names].words:
        for group in other_groups:
            if _is_table_aside(group, named=whole_lines[found.names].words, body=whole_lines[found.data :]):
                aside |= group
    width = max((len(line.cells) for line in typical), default=0)
    return Head(rows=found, measured=measured, aside=frozenset(aside), width=width)


# The columns


def _column_groups(lines: list[_Line]) -> list[frozenset[int]]:
    """The runs of columns between empty ones, that with the most values first."""
    filled = {at for line in lines for at, cell in enumerate(line.cells) if cell != ""}
    value_counts = Counter(at for line in lines for at in line.values)
    runs = groupby(range(max(filled) + 1), key=filled.__contains__)
    groups = [frozenset(run) for is_filled, run in runs if is_filled]
    groups.sort(key=lambda group: -sum(value_counts[at] for at in group))
    if len(groups[0] & value_counts.keys()) <= 2:  # too narrow to be a table by itself
        return [frozenset(filled)]
    return groups


def _is_table_aside(group: frozenset[int], named: frozenset[int], body: list[_Line]) -> bool:
    """A table of constants has values that the header does not name, and rows of its own."""
    unnamed = group - named
    has_unnamed_values = [bool(line.values & unnamed) for line in body if line.values]
    if not any(has_unnamed_values):
        return False
    return not all(has_unnamed_values) or any(line.words & group for line in body)


def _typical_data(lines: list[_Line], *, is_spaced: bool) -> list[_Line]:
    """The last of the rows with values."""
    with_values = [line for line in lines if line.values and not line.is_comment]
    later_half = with_values[len(with_values) // 2 :]
    typical = later_half[-MAX_TYPICAL_ROWS:]
    if is_spaced and typical:  # prose with a number in it has lines of many lengths
        lengths = Counter(len(line.cells) for line in reversed(typical[-_ROWS_FOR_WIDTH:]))
        usual_length, _ = lengths.most_common(1)[0]
        typical = [line for line in typical if len(line.cells) == usual_length]
    return typical


def _measured_columns(typical: list[_Line]) -> frozenset[int]:
    """Those with a value in at least half of the rows; failing that, in any."""
    counts = Counter(at for line in typical for at in line.values)
    mostly_values = frozenset(at for at, count in counts.items() if 2 * count >= len(typical))
    return mostly_values or frozenset(counts)


# The rows of names and units


def is_comment(cells: list[Cell]) -> bool:
    """Does the row start with `#` or `//`, other than as a spreadsheet error or a label such as `#12`?"""
    first = cells[0]
    if not isinstance(first, str) or not first.startswith(("#", "//")):
        return False
    if first == "#" or is_missing(first):
        return False
    could_be_data = first[1:].isdigit() or not first.strip("#")  # #### is a number too wide for its column
    return not (could_be_data and any(map(is_number, cells[1:])))


def is_bracketed(text: str) -> bool:
    """Is it written as `[Nm]` or `(Nm)`?"""
    return text[:1] + text[-1:] in ("[]", "()")


def _is_unit_row(cells: list[Cell]) -> bool:
    texts = [as_text(cell).removeprefix("# ") for cell in cells if cell != ""]
    informative = [text for text in texts if text not in ("-", "1")]
    if not informative:
        return set(texts) == {"-"}
    if any(map(is_value, informative)):
        return False
    units = [text for text in informative if is_bracketed(text) or is_unit(text) or is_multiple(text)]
    if all(len(unit) == 1 and unit.isalpha() for unit in units):  # T, V and h are names too
        return len(units) == len(informative)
    return 2 * len(units) >= len(informative)


def _rows_below_names(lines: list[_Line], measured: frozenset[int]) -> HeadRows:
    """The head, if the names are in the first row. Units and further rows of words may follow."""
    units = None
    data = 1
    for at, line in enumerate(lines[1:MAX_HEAD_ROWS], start=1):
        word_count = len(line.words & measured)
        if units is None and (at == 1 or word_count > 0) and line.is_units:
            units = at
            data = at + 1
        elif line.values or word_count == 0:
            break
        elif 2 * word_count > len(measured):
            data = at + 1
    return HeadRows(names=0, units=units, data=data)


class _HeadSearch:
    """Finds the first row of data, and then the names and units above it."""

    def __init__(self, lines: list[_Line], typical: list[_Line], measured: frozenset[int]) -> None:
        self._lines = lines
        self._measured = measured
        self._used_columns = frozenset(at for line in typical for at in line.words | line.values)
        self._label_columns = self._used_columns - measured
        self._usual_value_count = median_high(len(line.values & measured) for line in typical)

    def find(self) -> HeadRows:
        lines = self._lines
        first_data = self._first_data_row()
        word_rows = [at for at in range(first_data) if self._is_mostly_words(lines[at])]
        if not word_rows:
            return self._head_without_word_rows(first_data)
        candidates = self._candidates_for_names(word_rows)

        above_units = [at for at in candidates if at + 1 < first_data and lines[at + 1].is_units]
        if above_units:
            names = above_units[-1]
            units = names + 1
            # Below the units, some benches add rows of data types or descriptions.
            data = max(units, candidates[-1]) + 1
            if all(at in word_rows for at in range(units + 1, data)):
                return HeadRows(names=names, units=units, data=data)

        names = self._last_that_is_no_data(candidates, first_data)
        if names - 1 in word_rows and lines[names - 1].is_units:
            return HeadRows(names=names, units=names - 1, data=names + 1)
        return HeadRows(names=names, units=None, data=names + 1)

    def _is_data(self, line: _Line) -> bool:
        value_count = len(line.values & self._measured)
        misplaced_words = line.words - self._label_columns
        has_enough_values = 2 * value_count > self._usual_value_count and value_count > len(misplaced_words)
        return has_enough_values and not line.is_comment

    def _is_mostly_words(self, line: _Line) -> bool:
        """Beside values, a word that is repeated is a state such as `off`, and no name."""
        if line.repeats_a_word and line.values & self._measured:
            return False
        return 2 * len(line.words & self._measured) > len(self._measured)

    def _first_data_row(self) -> int:
        lines = self._lines
        data_rows = [at for at, line in enumerate(lines) if self._is_data(line)]
        if not data_rows:
            return next((at for at, line in enumerate(lines) if line.values), len(lines))
        headers = [
            at for at, line in enumerate(lines) if self._measured <= line.words and not line.is_comment
        ]
        if not headers:
            return data_rows[0]

        first_without_words = next((at for at in data_rows if not lines[at].words & self._measured), -1)
        above = [at for at in headers if at < first_without_words and not lines[at].is_one_word_throughout]
        if above:
            return next(at for at in data_rows if at > above[-1])

        # Details of the export, such as `Limits;0;100`, look like data but for the header below them.
        details = [at for at in data_rows if at < headers[0]]
        are_few = len(details) <= MAX_DETAIL_ROWS and len(details) < len(data_rows)
        are_labelled = all(lines[at].words for at in details)
        if are_few and are_labelled and not lines[headers[0]].is_one_word_throughout:
            return data_rows[len(details)]
        return data_rows[0]

    def _candidates_for_names(self, word_rows: list[int]) -> list[int]:
        """The fullest rows of words that are no units; comments only if there is nothing else."""
        lines = self._lines
        counts = {at: len(lines[at].words & self._used_columns) for at in word_rows}
        min_count = 0.75 * max(counts.values())
        candidates = [at for at in word_rows if not lines[at].is_units and counts[at] >= min_count]
        if not candidates:
            candidates = [max(word_rows, key=counts.__getitem__)]
        return [at for at in candidates if not lines[at].is_comment] or candidates

    def _last_that_is_no_data(self, candidates: list[int], first_data: int) -> int:
        """A row whose words recur in the data is itself a row of data."""
        data = [line for line in self._lines[first_data:] if self._is_data(line)]
        labels = {_label_pattern(word) for line in data for word in line.distinct_words}
        for at in reversed(candidates):
            line = self._lines[at]
            recurs = any(_label_pattern(word) in labels for word in line.distinct_words)
            if not recurs and not line.is_one_word_throughout:
                return at
        return candidates[-1]

    def _head_without_word_rows(self, first_data: int) -> HeadRows:
        """There is no header, or one such as `angle,1,2,3`."""
        lines = self._lines
        measured = self._measured
        while first_data > 0:
            above = lines[first_data - 1]
            if above.words & measured or not above.values & measured:
                break
            first_data -= 1
        for at in range(max(first_data - 1, 0), min(first_data + 1, len(lines))):
            line = lines[at]
            is_full = measured <= line.words | line.values
            if is_full and line.words & measured and not line.is_comment:
                return HeadRows(names=at, units=None, data=at + 1)
        return HeadRows(names=None, units=None, data=first_data)


def _label_pattern(label: Cell) -> str:
    """`P1` and `P12` are labels of one kind."""
    return re.sub("[0-9]+", "0", str(label))


def _choose_among_rows_of_names(found: HeadRows, rows: list[Row], lines: list[_Line]) -> HeadRows:
    """Of short names above their descriptions, take the short names. Otherwise keep the lower row."""
    if found.names is None:
        return found
    lower = found.names
    upper = _top_row_of_names(rows, lines, lower)
    if upper == lower:
        return found
    is_wide = len(lines[lower].words) > 2  # two words above two could be `Engine;Diesel`
    if (is_wide or found.units is not None) and _are_short_names(lines[upper].cells, lines[lower].cells):
        return replace(found, names=upper, other_names=lower)
    if is_wide:
        return replace(found, other_names=upper)
    return found


def _top_row_of_names(rows: list[Row], lines: list[_Line], names: int) -> int:
    """The first of the rows directly above the names that also have a word of its own for each column."""
    numbers = [number for number, _ in rows[: names + 1]]
    top = names
    while top > 0 and numbers[top - 1] == numbers[top] - 1:
        line = lines[top - 1]
        is_full = line.words >= lines[names].words and not line.values
        if not is_full or line.repeats_a_word or line.is_comment or line.is_units:
            break
        top -= 1
    return top


def _are_short_names(upper: Sequence[Cell], lower: Sequence[Cell]) -> bool:
    """Do most upper cells look like the short names of the lower, as `T_OEL` or `oil` of `Oil temp`?"""
    pairs = [
        (name, description) for name, description in zip(upper, lower, strict=False) if description != ""
    ]
    count = sum(_is_short_name(as_text(name), as_text(description)) for name, description in pairs)
    return 2 * count > len(pairs)


def _is_short_name(name: str, description: str) -> bool:
    if _SHORT_NAME.fullmatch(name) and not _SHORT_NAME.fullmatch(description):
        return True
    return " " in description and name.casefold() in description.casefold().split()


# Rows that look like data and are not: `100 kPa` as a unit, and `10 Hz` as a sample rate


def separate_sample_rates(rows: list[Row], source: str) -> tuple[list[Row], list[Row]]:
    """The other rows, with any unit such as `100 kPa` put in brackets; and the rows of sample rates.

    Either kind of row stands directly below words, and above numbers that have no unit beside them.
    """
    others = rows[:1]
    sample_rates = []
    for at, (number, cells) in enumerate(rows[1:], start=1):
        units = _units_beside_values(cells)
        if units:
            _, above = others[-1]
            below = [row for _, row in rows[at + 1 : at + 1 + _ROWS_BELOW_UNITS]]
            is_below_words = not any(map(_is_reading, above))
            if is_below_words and all(_has_bare_numbers(below, column) for column in units):
                if _are_sample_rates(cells, units):
                    sample_rates.append((number, cells))
                    continue
                if _are_scaled_units(cells, units, below, place=f"{source}, row {number}"):
                    cells = [f"[{cell}]" if column in units else cell for column, cell in enumerate(cells)]
        others.append((number, cells))
    return others, sample_rates


def _is_reading(cell: Cell) -> bool:
    """A lone 1 could be the unit of a ratio."""
    return cell != "1" and is_value(cell)


def _units_beside_values(cells: list[Cell]) -> dict[int, str]:
    """By column, the unit beside each of the row's values; nothing if one of them has none."""
    if any(cell != "1" and is_number(cell) for cell in cells):  # most rows, and quick to see
        return {}
    units = {}
    for column, cell in enumerate(cells):
        if _is_reading(cell):
            number = read_number(str(cell))
            if number is None or not number[0].unit:
                return {}
            units[column] = number[0].unit
    return units


def _has_bare_numbers(rows: list[list[Cell]], column: int) -> bool:
    """One cell with a unit is allowed, since units and rates can both be there."""
    values = [cells[column] for cells in rows if column < len(cells) and is_value(cells[column])]
    bare_count = sum(map(is_number, values))
    return bare_count > 0 and len(values) - bare_count <= 1


def _are_sample_rates(cells: list[Cell], units: dict[int, str]) -> bool:
    """`10 Hz` or `100 ms` in every cell but the first, which can be a label or belong to the clock."""
    first = cells[0]
    rest = [cell for cell in cells[1:] if not is_missing(cell)]
    if not rest or not all(map(is_value, rest)):
        return False
    if is_unit(str(first)) and first != "-":
        return False
    could_start_with_a_time = units.get(0, "").casefold() in _PERIOD_UNITS and len({first, *rest}) > 1
    are_all_rates = {unit.casefold() for unit in units.values()} <= _FREQUENCY_UNITS | _PERIOD_UNITS
    return are_all_rates and not could_start_with_a_time


def _are_scaled_units(cells: list[Cell], units: dict[int, str], below: list[list[Cell]], place: str) -> bool:
    """Is this a row of units, of which some have a factor? Raises where it could as well be data."""
    words = {
        column: str(cell)
        for column, cell in enumerate(cells)
        if column not in units and cell != "1" and not is_missing(cell)
    }
    if any(is_unit(word.strip("[]()")) and _has_bare_numbers(below, at) for at, word in words.items()):
        return True
    if not all(_POWER_OF_TEN.match(str(cells[column])) for column in units):
        return False
    if words:
        return any(map(is_number, below[0])) and all(_has_bare_numbers(below, column) for column in words)
    if "-" not in cells:
        cell = cells[min(units)]
        raise InputError(
            f'{place}: "{cell}" could be a unit or a measurement',
            remedy=f'write a unit as "[{cell}]", and a measurement like those below it',
        )
    return True
