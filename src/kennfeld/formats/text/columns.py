"""How each column is read. Every cell is evidence, and what it leaves open is for the user to settle."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import shortened
from kennfeld.core.units import same_unit
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.cells import HUNDREDS, UNGROUPED, WHOLE, NumberForm
from kennfeld.formats.timestamps import is_timestamp

# A column is read as numbers with the decimal sign "." or ",", as a CLOCK, or as TEXT.
CLOCK = "clock"
TEXT = "text"

# A cell is a number of some form, a CLOCK time, a DATE or a WORD.
CellKind: TypeAlias = NumberForm | str
DATE = "date"
WORD = "word"
STORED = NumberForm(".,")  # a workbook's own numbers
PERCENT = NumberForm(".,", unit="%")

_UNITS_OF_LARGE_NUMBERS = {"rev/minute", "pascal", "hectopascal", "watt", "ppm_"}
_ENGINE_SPEED = re.compile(r"(?i)n(?:_?(?:mot|eng)\w*)?|.*(?:rpm|drehzahl|eng\w*[ _]?speed).*|speed")


class FirstCell(NamedTuple):
    """The first cell of its kind in a column, for messages."""

    row: int
    text: str


@dataclass(eq=False)
class Column:
    """A column while it is being read.

    Attributes:
        channel: Its name, and the unit that the head states.
        position: Its place in the file, counted from 0.
        kind: How it is read, as far as the cells so far show.
        seen: The kinds of cell that it has shown.
        missing_spellings: The spellings of "missing" that it has shown.
        fault: Why it cannot be used as numbers, or "".
        values: Its numbers, or a clock's seconds since midnight.
        dates: The dates that a clock's cells hold, if any does.
        texts: Its cells, if it is read as text.
    """

    channel: Channel
    position: int
    kind: str = "."
    seen: dict[CellKind, FirstCell] = field(default_factory=dict)
    missing_spellings: set[str] = field(default_factory=set)
    fault: str = ""
    values: Floats = field(default_factory=lambda: np.empty(0))
    dates: Floats | None = None
    texts: list[str] = field(default_factory=list)

    @property
    def forms(self) -> list[NumberForm]:
        """How its numbers are written."""
        return [form for form in self.seen if isinstance(form, NumberForm)]

    @property
    def unit(self) -> str:
        """The unit in the head, or else the first that was typed beside a number."""
        return self.channel.unit or next((form.unit for form in self.forms if form.unit), "")

    @property
    def has_only_dates(self) -> bool:
        """Does it hold dates, and no clock time or anything else?"""
        return set(self.seen) == {DATE}

    def is_plain(self, decimal: str) -> bool:
        """Can any parser that knows this decimal sign read it?"""
        return self.kind == decimal and all(form.is_plain and form.marks in decimal for form in self.forms)


class _ColumnFault(NamedTuple):
    """The kind of cell that keeps a column from being numbers, and the rest of the message about it."""

    cell_kind: CellKind
    message: str


def decide_kinds(columns: list[Column], source: str, decimal: str | None, delimiter: str) -> None:
    """Set each column's kind. Its own cells show its decimal sign; failing that, the other columns do.

    A fault is raised only when the column is used as numbers, so a column of remarks does no harm.
    """
    allowed = decimal or ".,"
    possible_signs = {column: _possible_decimal_signs(column, allowed) for column in columns}
    all_forms = {form for column in columns for form in column.forms}
    shown_signs = set()
    for column, signs in possible_signs.items():
        has_only_numbers = len(column.forms) == len(column.seen)
        if has_only_numbers and len(signs) == 1:
            shown_signs.add(signs[0])

    for column, signs in possible_signs.items():
        if len(signs) == 2 and len(shown_signs) == 1:
            (file_sign,) = shown_signs
            if _can_take_sign_from_others(column, file_sign, all_forms, delimiter):
                signs = [file_sign]

        fault = _mixed_kinds(column) or _mixed_units(column)
        if fault is None and not signs:
            fault = _mixed_decimal_signs(column, allowed)
        if fault is None and len(signs) == 2:
            is_point_ambiguous = bool(shown_signs) or _could_group_by_points(column, all_forms, delimiter)
            fault = _ambiguous_mark(column, ".," if is_point_ambiguous else ",")

        if fault is None:
            column.kind = CLOCK if CLOCK in column.seen else signs[0]
            column.fault = ""
        else:
            row, text = column.seen[fault.cell_kind]
            column.kind = TEXT
            column.fault = (
                f'{source}, row {row}, "{column.channel.name}": "{shortened(text)}" {fault.message}'
            )


def _possible_decimal_signs(column: Column, allowed: str) -> list[str]:
    """The signs that read all its numbers. The setting leaves a column alone in which no cell is in doubt."""
    forms = column.forms
    with_marks = [form for form in forms if form.marks]
    if with_marks and all(len(form.decimal_signs) == 1 for form in with_marks):
        allowed = ".,"
    return [sign for sign in allowed if all(sign in form.decimal_signs for form in forms)]


def _can_take_sign_from_others(column: Column, sign: str, all_forms: set[NumberForm], delimiter: str) -> bool:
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


def _mixed_kinds(column: Column) -> _ColumnFault | None:
    if WORD in column.seen:
        return _ColumnFault(WORD, _why_no_number(column.seen[WORD].text))
    for kind in (CLOCK, DATE):
        if kind in column.seen and column.forms:
            message = "is a time or date among numbers, as when a spreadsheet takes 1.5 for 1 May; correct it"
            return _ColumnFault(kind, message)
    if column.has_only_dates:
        return _ColumnFault(DATE, "is a date, not a number")
    return None


def _why_no_number(word: str) -> str:
    if is_timestamp(word) and word.count(":") == 1:
        return "could be hours or minutes; end the column's name with [hh:mm] or [mm:ss]"
    if word.startswith("(") and word.endswith(")"):
        return "could be negative or merely uncertain; write it with its sign and no parentheses"
    return "is not a number; correct it, or add it to missing_values"


def _mixed_units(column: Column) -> _ColumnFault | None:
    """Units typed beside the numbers must agree with each other and with the header."""
    unit = column.unit
    for form in column.forms:
        if form.unit and not same_unit(form.unit, unit):
            return _ColumnFault(form, f"is not in {unit} like the rest; give the column one unit")
    if unit == "%" and not column.channel.unit:
        for form in column.forms:
            if not form.unit:
                message = "could be a percentage or a fraction; add % to it, or [%] to the column's name"
                return _ColumnFault(form, message)
    return None


def _mixed_decimal_signs(column: Column, allowed: str) -> _ColumnFault:
    """Each allowed sign fails at some cell. The one that reads further is taken to be right."""
    failures = [next(form for form in column.forms if sign not in form.decimal_signs) for sign in allowed]
    last = max(failures, key=lambda form: column.seen[form].row)
    return _ColumnFault(last, "has another decimal sign than the rest; correct it, or the setting decimal")


def _ambiguous_mark(column: Column, ambiguous_marks: str) -> _ColumnFault | None:
    for form in column.forms:
        if form.marks and form.marks in ambiguous_marks:
            message = 'could hold a decimal sign or a thousands separator; set decimal = "," or "."'
            return _ColumnFault(form, message)
    return None
