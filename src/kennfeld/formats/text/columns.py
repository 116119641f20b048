"""How each column is read. Every cell is evidence, and what it leaves open is for the user to settle."""

import re
from dataclasses import dataclass, field

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import shortened
from kennfeld.core.units import same_unit
from kennfeld.core.units.spellings import meaning
from kennfeld.formats.text.cells import HUNDREDS, UNGROUPED, WHOLE, Form
from kennfeld.formats.text.timestamps import is_stamp

# How a column is read, if not as numbers with the decimal sign "." or ",".
CLOCK, TEXT = "clock", "text"
DATE, WORD = "date", "word"
STORED = Form(".,")  # a workbook's own numbers
PERCENT = Form(".,", unit="%")

_COUNTED_IN_THOUSANDS = {"rev/minute", "pascal", "hectopascal", "watt", "ppm_"}
_SPEED = re.compile(r"(?i)n(?:_?(?:mot|eng)\w*)?|.*(?:rpm|drehzahl|eng\w*[ _]?speed).*|speed")


@dataclass(eq=False)
class Column:
    """A column in the making.

    Attributes:
        seen: For each form of number, and for clocks, dates and words, the first row and cell.
        blanks: The spellings of "missing" that it has shown.
    """

    channel: Channel
    position: int
    kind: str = "."
    seen: dict[Form | str, tuple[int, str]] = field(default_factory=dict)
    blanks: set[str] = field(default_factory=set)
    fault: str = ""
    values: Floats = field(default_factory=lambda: np.empty(0))
    dates: Floats | None = None
    texts: list[str] = field(default_factory=list)

    @property
    def forms(self) -> list[Form]:
        """How its numbers are written."""
        return [form for form in self.seen if isinstance(form, Form)]

    def is_plain(self, sign: str) -> bool:
        """Can any parser that knows this decimal sign read it?"""
        return self.kind == sign and all(form.is_plain and form.marks in sign for form in self.forms)


# The kind of cell that keeps a column from being numbers, and the remedy.
_Complaint = tuple[Form | str, str] | None


def decide(columns: list[Column], source: str, decimal: str | None, delimiter: str) -> None:
    """Set each column's kind. Its own cells show its decimal sign; failing that, the other columns do.

    A fault is raised only when the column is used as numbers, so a column of remarks does no harm.
    """
    allowed = decimal or ".,"
    fitting = {column: _fitting(column, allowed) for column in columns}
    shown = {signs[0] for c, signs in fitting.items() if len(signs) == 1 and len(c.forms) == len(c.seen)}
    forms = {form for column in columns for form in column.forms}
    for column, own in fitting.items():
        is_told = len(own) == 2 and len(shown) == 1 and _can_follow(column, min(shown), forms, delimiter)
        signs = list(shown) if is_told else own
        doubtful = ".," if shown or _could_group_by_points(column, forms, delimiter) else ","
        if complaint := _mixture(column) or _unit_clash(column) or _doubt(column, signs, allowed, doubtful):
            row, cell = column.seen[complaint[0]]
            column.kind = TEXT
            column.fault = f'{source}, row {row}, "{column.channel.name}": "{shortened(cell)}" {complaint[1]}'
        else:
            column.kind, column.fault = CLOCK if CLOCK in column.seen else signs[0], ""


def _fitting(column: Column, allowed: str) -> list[str]:
    """The signs that read all its numbers. The setting leaves a column alone in which no cell is in doubt."""
    is_clear = any(form.marks for form in column.forms) and all(
        len(form.signs) == 1 for form in column.forms if form.marks
    )
    return [s for s in (".," if is_clear else allowed) if all(s in form.signs for form in column.forms)]


def _can_follow(column: Column, sign: str, forms: set[Form], delimiter: str) -> bool:
    """May the other columns' decimal sign stand for this one's?

    Devices differ within a file, so `80,5` does not make 1050 of `1.050` without a sign of thousands.
    """
    if all(form.marks in sign for form in column.forms) or (sign, delimiter) == (".", ","):
        return True
    unit = column.channel.unit or next((form.unit for form in column.forms if form.unit), "")
    is_large = meaning(unit) in _COUNTED_IN_THOUSANDS if unit else _SPEED.fullmatch(column.channel.name)
    is_grouping = any(form.signs == sign and form.marks not in sign for form in forms)
    return bool(is_large) or is_grouping or HUNDREDS in column.seen


def _could_group_by_points(column: Column, forms: set[Form], delimiter: str) -> bool:
    """Where nothing shows the decimal sign: could `1.500` be 1500?

    Semicolons are written where the comma is the decimal sign. Tabs are written everywhere, but a file of
    thousands has smaller whole numbers too, and no `1500`.
    """
    if delimiter in (",", ";"):
        return delimiter == ";"
    is_whole = WHOLE in forms or HUNDREDS in forms
    return HUNDREDS in column.seen or (delimiter == "\t" and is_whole and UNGROUPED not in forms)


def _mixture(column: Column) -> _Complaint:
    if WORD in column.seen:
        cell = column.seen[WORD][1]
        if is_stamp(cell) and cell.count(":") == 1:
            return WORD, "could be hours or minutes; end the column's name with [hh:mm] or [mm:ss]"
        if cell[:1] + cell[-1:] == "()":
            return WORD, "could be negative or merely uncertain; write it with its sign and no parentheses"
        return WORD, "is not a number; correct it, or add it to missing_values"
    if column.forms and (stamps := [kind for kind in (CLOCK, DATE) if kind in column.seen]):
        return stamps[
            0
        ], "is a time or date among numbers, as when a spreadsheet takes 1.5 for 1 May; correct it"
    return (DATE, "is a date, not a number") if set(column.seen) == {DATE} else None


def _unit_clash(column: Column) -> _Complaint:
    """Units typed beside the numbers must agree with each other and with the header."""
    typed = [form for form in column.forms if form.unit]
    if not typed:
        return None
    unit = column.channel.unit or typed[0].unit
    if other := next((form for form in typed if not same_unit(form.unit, unit)), None):
        return other, f"is not in {unit} like the rest; give the column one unit"
    if unit == "%" and not column.channel.unit and len(typed) < len(column.forms):
        bare = next(form for form in column.forms if not form.unit)
        return bare, "could be a percentage or a fraction; add % to it, or [%] to the column's name"
    return None


def _doubt(column: Column, signs: list[str], allowed: str, doubtful: str) -> _Complaint:
    if not signs:
        misfits = [next(form for form in column.forms if sign not in form.signs) for sign in allowed]
        later = max(misfits, key=lambda form: column.seen[form][0])
        return later, "has another decimal sign than the rest; correct it, or the setting decimal"
    for form in column.forms if len(signs) == 2 else ():
        if form.marks and form.marks in doubtful:
            return form, 'could hold a decimal sign or a thousands separator; set decimal = "," or "."'
    return None
