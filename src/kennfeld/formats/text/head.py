"""Step 1: classify a file's first rows, and find the names and units among them.

A cell is a value (a number, date or clock time), missing, or a word. The last of the first rows are taken as
typical data. The columns in which they mostly hold values are the measured columns, and a row's role follows
from what it has in those.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from statistics import median_high, mode
from typing import Literal

from kennfeld.core.errors import InputError, listing
from kennfeld.core.timebase import is_time_name
from kennfeld.core.units import is_multiple, is_unit, split_header
from kennfeld.formats.cells import Cell, Row, as_text, is_comment, is_number, is_value

Role = Literal["names", "units", "details", "data", "other"]

MAX_TYPICAL_ROWS = 20
MAX_ROWS_BELOW_NAMES = 6

_SAMPLE_RATE = re.compile(r"(?i)[0-9.,]+ ?(?:k?hz|[mµμu]?s)")
_DATA_TYPE = re.compile(r"(?i)[fiu][1248]|(?:float|u?int|real)[0-9]*|double|single|string|bool(?:ean)?")
_SHORT_NAME = re.compile(r"(?!\d)(?:\w{1,2}|\S*(?:[_\d]|[A-Za-z][A-Z])\S*)")


@dataclass(frozen=True, kw_only=True)
class Head:
    """The cells of the rows of names and units, if any, and the number of the last row above the data."""

    names: list[Cell]
    units: list[Cell]
    last_row: int
    notes: list[str] = field(default_factory=list)


class Line:
    """A row, with the positions of its values and of its words."""

    def __init__(self, row: Row, missing: frozenset[str]) -> None:
        self.number, self.cells = row
        filled = {at for at, cell in enumerate(self.cells) if str(cell).casefold() not in missing}
        self.values = {at for at in filled if is_value(self.cells[at])}
        self.words = filled - self.values
        self.vocabulary = {self.cells[at] for at in self.words}

    def names(self) -> set[str]:
        """Its words in lower case, without their units."""
        return {split_header(str(word))[0].casefold() for word in self.vocabulary}

    def labels(self) -> set[tuple[int, str]]:
        """Its words by their column, such that `P1` and `P12` are the same."""
        return {(at, re.sub("[0-9]+", "0", str(self.cells[at]))) for at in self.words}


class HeadSearch:
    """Finds the head among the first rows of a file, of which none is empty.

    Attributes:
        typical: The last rows with values.
        measured: The columns that hold values rather than words.
        row_length: The usual number of cells in a row of data.
    """

    def __init__(self, lines: list[Line], source: str) -> None:
        self.lines = lines
        self.source = source
        with_values = [line for line in lines if line.values and not is_comment(line.cells)]
        later = with_values[len(with_values) // 2 :][-MAX_TYPICAL_ROWS:]
        self.row_length = mode([len(line.cells) for line in reversed(later[-6:])] or [0])
        self.typical = [line for line in later if len(line.cells) == self.row_length]
        values = Counter(at for line in self.typical for at in line.values)
        words = Counter(at for line in self.typical for at in line.words)
        self.measured = {at for at in values if values[at] >= words[at]} or set(values)
        self._usual_count = median_high([len(line.values) for line in self.typical] or [0])
        self._labels = {label for line in self.typical for label in line.labels()}
        self._roles = [self._role(line) for line in lines]
        for at in range(1, len(lines) - 1):
            is_between = self._roles[at - 1 : at + 2] == ["names", "data", "units"]
            if is_between and all(as_text(cell).isdigit() for cell in lines[at].cells if cell != ""):
                self._roles[at] = "details"  # the channels' IDs

    def find(self) -> Head:
        """Of several tables, such as a logger's settings above its log, that with the most rows counts."""
        if not self.typical:
            remedy = "check that it is the right file and sheet, or set header_row"
            raise InputError(f"{self.source} holds text, but no row of numbers", remedy=remedy)
        latest = None
        row_counts: dict[int | None, int] = {latest: 0}  # by the position of a table's names
        for is_data, run in groupby(range(len(self.lines)), key=lambda at: self._roles[at] == "data"):
            if is_data:
                row_counts[latest] += sum(self._is_clean(self.lines[at]) for at in run)
                continue
            names = self._names_among(list(run))
            if names is not None and self._starts_a_table(names, row_counts):
                latest = names
                row_counts[latest] = 0
        names = max(reversed(row_counts), key=row_counts.__getitem__)
        if names is None:
            return self._head_without_row_of_words()
        return self.below(names, self._short_names_above(names))

    def below(self, lowest_names: int, names: int) -> Head:
        """The head with its names at this position. Units, descriptions and other details may follow."""
        lines = self.lines
        units = None
        end = lowest_names
        for at in range(end + 1, min(end + 1 + MAX_ROWS_BELOW_NAMES, len(lines))):
            role = self._roles[at]
            is_alias = role == "other" and units is not None and lines[at].words & self.measured
            if role in ("data", "other") and not is_alias:
                break
            if role == "units" and units is None:
                units = at
            end = at
        if units is None and names > 0 and self._roles[names - 1] == "units":
            units = names - 1

        unit_cells = [] if units is None else lines[units].cells
        if units is not None and not lines[units].words and "-" not in unit_cells:
            cell = max(map(str, unit_cells), key=is_multiple)
            raise InputError(
                f'"{cell}" could be a unit or a measurement',
                place=f"{self.source}, row {lines[units].number}",
                remedy=f'write a unit as "[{cell}]", and a measurement like those below it',
            )
        left_out = [line.number for line in lines[:names] if self._is_clean(line)]
        could_be_names = names > 0 and self._roles[names - 1] == "names"
        if could_be_names and len(lines[names - 1].words) >= len(lines[names].words) > 2:
            left_out.append(lines[names - 1].number)
        left_out += [lines[at].number for at in range(names + 1, end + 1) if at != units]
        notes = []
        if left_out:
            notes.append(
                f"The names of {self.source} are taken from row {lines[names].number}, and row "
                f"{listing(left_out)} is not read as data; for other names, set header_row."
            )
        return Head(names=lines[names].cells, units=unit_cells, last_row=lines[end].number, notes=notes)

    def _role(self, line: Line) -> Role:
        if self._is_clean(line) and all(is_number(line.cells[at]) for at in line.values):
            return "data"
        if self._could_describe_columns(line):
            if self._is_details(line):
                return "details"
            if self._is_units(line):
                return "units"
        if line.labels() & self._labels:
            return "data"
        has_values = bool(line.values & self.measured) and not is_comment(line.cells)
        # A word that is repeated beside values, or throughout, is a state such as `off`.
        repeats_a_word = len(line.vocabulary) < len(line.words)
        is_state = (repeats_a_word and has_values) or (len(line.vocabulary) == 1 and len(line.words) > 2)
        if 2 * len(line.words & self.measured) > len(self.measured) and not is_state:
            return "names"
        return "data" if has_values else "other"

    def _is_clean(self, line: Line) -> bool:
        """Is it beyond doubt a row of data?"""
        return 2 * len(line.values) > self._usual_count and not line.words & self.measured

    def _could_describe_columns(self, line: Line) -> bool:
        """Are its only values such as `100 kPa` or `10 Hz` above bare numbers, or the 1 of a ratio?"""
        if len(line.cells) == 1 < self.row_length or (line.values and not line.words <= self.measured):
            return False
        for at in line.values:
            below = [other.cells[at] for other in self.typical if at in other.values]
            is_above_bare_numbers = bool(below) and 2 * sum(map(is_number, below)) >= len(below)
            if line.cells[at] != "1" and (is_number(line.cells[at]) or not is_above_bare_numbers):
                return False
        return True

    def _is_details(self, line: Line) -> bool:
        """Data types or sample rates. The first cell can be a label, but `0 s` there is a reading."""
        first, *rest = map(str, line.cells)
        rest = [cell for cell in rest if cell not in ("", "-")]
        if rest and all(map(_DATA_TYPE.fullmatch, rest)):
            return not first or bool(_DATA_TYPE.fullmatch(first))
        starts_with_a_time = is_value(first) and first.endswith("s") and len({first, *rest}) > 1
        are_rates = bool(rest) and all(map(_SAMPLE_RATE.fullmatch, rest))
        return are_rates and not starts_with_a_time and (first == "-" or not is_unit(first))

    def _is_units(self, line: Line) -> bool:
        texts = [as_text(cell).removeprefix("# ") for cell in line.cells if cell not in ("", "-", "1")]
        if not texts:
            return set(line.cells) - {""} == {"-"}
        units = [text for text in texts if is_bracketed(text) or is_unit(text) or is_multiple(text)]
        are_letters = all(len(unit) == 1 and unit.isalpha() for unit in units)  # T, V and h are names too
        if are_letters or not line.words:
            return len(units) == len(texts)
        return 2 * len(units) >= len(texts)

    def _names_among(self, positions: list[int]) -> int | None:
        """Of the fullest rows of words, the last above units; failing that, the last of all."""
        lines = self.lines
        counts = {
            at: sum(column < self.row_length for column in lines[at].words)
            for at in positions
            if self._roles[at] in ("names", "units") and 2 * len(lines[at].words) > len(self.measured)
        }
        fullest = [at for at in counts if counts[at] >= 0.75 * max(counts.values())]
        candidates = [at for at in fullest if self._roles[at] == "names"]
        if not candidates:  # names such as `RPM` look like units
            candidates = fullest[:1]
        candidates = [at for at in candidates if not is_comment(lines[at].cells)] or candidates
        if not candidates:
            return None
        last = candidates[-1]
        for at in reversed(candidates[:-1]):
            has_no_gap = lines[last].number - lines[at].number == last - at
            if has_no_gap and "units" in self._roles[at:last] and "units" not in self._roles[last : last + 2]:
                return at
        return last

    def _starts_a_table(self, names: int, row_counts: dict[int | None, int]) -> bool:
        """Below rows of data, only new names for all columns do."""
        line = self.lines[names]
        tables = [at for at in row_counts if at is not None]
        if any(2 * len(line.names() & self.lines[at].names()) > len(line.words) for at in tables):
            return False
        if not any(row_counts.values()):
            return True
        # Words amid measurements, such as `aborted;knock;invalid`, must not displace their names.
        has_no_gap = self.lines[names - 1].number == line.number - 1 and self._roles[names - 1] == "data"
        is_amid_rows = has_no_gap and any(row_counts[at] > 1 for at in tables)
        could_be_a_remark = (len(line.words) == 1 and bool(tables)) or is_amid_rows
        return self.measured <= line.words and (not could_be_a_remark or any(map(is_time_name, line.names())))

    def _short_names_above(self, names: int) -> int:
        """The row of short names, such as `T_OEL`, if the names that were found are their descriptions."""
        lower = self.lines[names]
        top = names
        while top > 0 and self.lines[top - 1].number == self.lines[top].number - 1:
            line = self.lines[top - 1]
            is_full = line.words >= lower.words and len(line.vocabulary) == len(line.words)
            if self._roles[top - 1] != "names" or not is_full or line.values or is_comment(line.cells):
                break
            top -= 1
        pairs = [(str(self.lines[top].cells[at]), str(lower.cells[at])) for at in lower.words]
        are_short = 2 * sum(_is_short_name(*pair) for pair in pairs) > len(pairs)
        could_be_a_setting = len(pairs) <= 2 and "units" not in self._roles[names : names + 2]  # `Engine;V8`
        return top if are_short and not could_be_a_setting else names

    def _head_without_row_of_words(self) -> Head:
        """There are no names, or such as `angle,1,2,3`."""
        first = next((at for at, line in enumerate(self.lines) if self._is_clean(line)), 0)
        if first > 0:
            above = self.lines[first - 1]
            is_full = self.measured <= above.words | above.values
            if is_full and above.words & self.measured and not is_comment(above.cells):
                return self.below(first - 1, first - 1)
        while (
            first > 0 and self._roles[first - 1] == "data" and not self.lines[first - 1].words & self.measured
        ):
            first -= 1
        note = f"No names were found in {self.source}; if it has some, set header_row, and perhaps delimiter."
        return Head(names=[], units=[], last_row=self.lines[first].number - 1, notes=[note])


def is_bracketed(text: str) -> bool:
    """Is it written as `[Nm]` or `(Nm)`?"""
    return text[:1] + text[-1:] in ("[]", "()")


def _is_short_name(name: str, description: str) -> bool:
    """As `T_OEL` or `oil` is of `Oil temp`."""
    if _SHORT_NAME.fullmatch(name) and not _SHORT_NAME.fullmatch(description):
        return True
    return " " in description and name.casefold() in description.casefold().split()
