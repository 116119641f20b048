"""How each column is read. Every cell is evidence, and what it leaves open is for the user to settle."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import shortened
from kennfeld.core.units import same_unit
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.cells import HUNDREDS, UNGROUPED, WHOLE, Cell, NumberForm, Percent, as_text, read_number
from kennfeld.formats.timestamps import is_timestamp, read_timestamps

# A column is read as numbers with the decimal sign "." or ",", as a CLOCK, or as TEXT.
CLOCK = "clock"
TEXT = "text"

# A cell is a number of some form, a CLOCK time, a DATE or a WORD.
CellKind: TypeAlias = NumberForm | str
DATE = "date"
WORD = "word"
STORED = NumberForm(".,")  # a workbook's own numbers
PERCENT = NumberForm(".,", unit="%")

# Some rows of a column: their cells, or the numbers or timestamps that Arrow has made of them.
Content: TypeAlias = Sequence[Cell] | Floats

_UNITS_OF_LARGE_NUMBERS = {"rev/minute", "pascal", "hectopascal", "watt", "ppm_"}
_ENGINE_SPEED = re.compile(r"(?i)n(?:_?(?:mot|eng)\w*)?|.*(?:rpm|drehzahl|eng\w*[ _]?speed).*|speed")


@dataclass(eq=False)
class Column:
    """A column while it is being read.

    Attributes:
        position: Its place in the file, counted from 0.
        kind: How it is read, as far as the cells so far show.
        seen: For each kind of cell that it has shown, the row and the text of the first.
        fault: Why it cannot be used as numbers, or "".
        values: The numbers that Arrow has parsed, each in its row of the table.
        pieces: All its other content, by the row of the table at which it starts.
    """

    channel: Channel
    position: int
    kind: str = "."
    seen: dict[CellKind, tuple[int, str]] = field(default_factory=dict)
    missing_spellings: set[str] = field(default_factory=set)
    fault: str = ""
    values: Floats = field(default_factory=lambda: np.empty(0))
    pieces: dict[int, Content] = field(default_factory=dict)

    @property
    def forms(self) -> list[NumberForm]:
        """How its numbers are written."""
        return [form for form in self.seen if isinstance(form, NumberForm)]

    @property
    def unit(self) -> str:
        """The unit in the head, or else the first that was typed beside a number."""
        return self.channel.unit or next((form.unit for form in self.forms if form.unit), "")

    def is_plain(self, decimal: str) -> bool:
        """Can any parser that knows this decimal sign read it?"""
        return self.kind == decimal and all(form.is_plain and form.marks in decimal for form in self.forms)

    def note(self, cells: Sequence[Cell], rows: Integers, missing: frozenset[str]) -> None:
        """Add the kinds of these cells to those that the column has seen."""
        if WORD in self.seen:  # it is text, whatever follows
            return
        first_cells: dict[CellKind, Cell] = {}
        others = []
        for cell in dict.fromkeys(cells):
            if isinstance(cell, float):
                first_cells.setdefault(PERCENT if isinstance(cell, Percent) else STORED, cell)
            elif cell.casefold() in missing:
                self.missing_spellings.add(cell)
            elif number := read_number(cell):
                first_cells.setdefault(number[0], cell)
            else:
                others.append(cell)
        if others:
            has_parts = ~np.isnan(read_timestamps(others, self.channel.unit))
            for cell, (has_clock, has_date) in zip(others, has_parts.tolist(), strict=True):
                first_cells.setdefault(CLOCK if has_clock else DATE if has_date else WORD, cell)
        for kind, cell in first_cells.items():
            self.seen.setdefault(kind, (int(rows[cells.index(cell)]), as_text(cell)))


def decide_kinds(columns: list[Column], source: str, decimal: str | None, delimiter: str) -> None:
    """Set each column's kind. Its own cells show its decimal sign; failing that, the other columns do.

    A fault is raised only when the column is used as numbers, so a column of remarks does no harm.
    """
    allowed = decimal or ".,"
    possible_signs = {column: _possible_decimal_signs(column, allowed) for column in columns}
    all_forms = {form for column in columns for form in column.forms}
    numeric = [column for column in columns if len(column.forms) == len(column.seen)]
    shown_signs = [*{possible_signs[column][0] for column in numeric if len(possible_signs[column]) == 1}]

    for column, signs in possible_signs.items():
        is_open = len(signs) == 2
        if is_open and len(shown_signs) == 1 and _can_take_sign(column, shown_signs[0], all_forms, delimiter):
            signs = shown_signs
        is_point_ambiguous = bool(shown_signs) or _could_group_by_points(column, all_forms, delimiter)
        fault = _fault(column, signs, allowed, ambiguous_marks=".," if is_point_ambiguous else ",")
        if fault:
            cell_kind, message = fault
            row, text = column.seen[cell_kind]
            column.kind = TEXT
            column.fault = f'{source}, row {row}, "{column.channel.name}": "{shortened(text)}" {message}'
        else:
            column.kind = CLOCK if CLOCK in column.seen else signs[0]
            column.fault = ""


def _possible_decimal_signs(column: Column, allowed: str) -> list[str]:
    """The signs that read all its numbers. The setting leaves a column alone in which no cell is in doubt."""
    forms = column.forms
    with_marks = [form for form in forms if form.marks]
    if with_marks and all(len(form.decimal_signs) == 1 for form in with_marks):
        allowed = ".,"
    return [sign for sign in allowed if all(sign in form.decimal_signs for form in forms)]


def _can_take_sign(column: Column, sign: str, all_forms: set[NumberForm], delimiter: str) -> bool:
    """May the other columns' decimal sign stand for this one's?

    Devices differ within a file, so `80,5` does not make 1050 of `1.050` without a sign of thousands.
    """
    if all(form.marks in sign for form in column.forms):
        return True
    if sign == "." and delimiter == ",":
        return True
    file_groups_thousands = any(form.decimal_signs == sign and form.marks not in sign for form in all_forms)
    return _is_usually_in_thousands(column) or file_groups_thousands or HUNDREDS in column.seen


def _is_usually_in_thousands(column: Column) -> bool:
    if column.unit:
        return meaning(column.unit) in _UNITS_OF_LARGE_NUMBERS
    return _ENGINE_SPEED.fullmatch(column.channel.name) is not None


def _could_group_by_points(column: Column, all_forms: set[NumberForm], delimiter: str) -> bool:
    """Where nothing shows the decimal sign: could `1.500` be 1500?

    Semicolons are written where the comma is the decimal sign. Tabs are written everywhere, but a file of
    thousands has smaller whole numbers too, and no `1500`.
    """
    if delimiter in (",", ";"):
        return delimiter == ";"
    if HUNDREDS in column.seen:
        return True
    has_small_whole_numbers = WHOLE in all_forms or HUNDREDS in all_forms
    return delimiter == "\t" and has_small_whole_numbers and UNGROUPED not in all_forms


def _fault(
    column: Column, signs: list[str], allowed: str, ambiguous_marks: str
) -> tuple[CellKind, str] | None:
    """The kind of cell that keeps the column from being numbers, and the rest of the message about it."""
    forms = column.forms
    if WORD in column.seen:
        return WORD, _why_no_number(column.seen[WORD][1])
    for kind in (CLOCK, DATE):
        if kind in column.seen and forms:
            return kind, "is a time or date among numbers, as when Excel takes 1.5 for 1 May; correct it"
    if set(column.seen) == {DATE}:
        return DATE, "is a date, not a number"
    for form in forms:
        if form.unit and not same_unit(form.unit, column.unit):
            return form, f"is not in {column.unit} like the rest; give the column one unit"
        if column.unit == "%" and not form.unit and not column.channel.unit:
            return form, "could be a percentage or a fraction; add % to it, or [%] to the column's name"
        if len(signs) == 2 and form.marks and form.marks in ambiguous_marks:
            return form, 'could hold a decimal sign or a thousands separator; set decimal = "," or "."'
    if not signs:  # each allowed sign fails at some cell, and the one that reads further is taken to be right
        failures = [next(form for form in forms if sign not in form.decimal_signs) for sign in allowed]
        last = max(failures, key=column.seen.__getitem__)
        return last, "has another decimal sign than the rest; correct it, or the setting decimal"
    return None


def _why_no_number(word: str) -> str:
    if is_timestamp(word) and word.count(":") == 1:
        return "could be hours or minutes; end the column's name with [hh:mm] or [mm:ss]"
    if word.startswith("(") and word.endswith(")"):
        return "could be negative or merely uncertain; write it with its sign and no parentheses"
    return "is not a number; correct it, or add it to missing_values"
