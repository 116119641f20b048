"""How each column is read. Every cell is evidence, and what it leaves open is for the user to settle."""

from dataclasses import dataclass, field

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.explanations import shortened
from kennfeld.core.units import same_unit
from kennfeld.formats.cells import Form
from kennfeld.formats.stamps import is_stamp

# How a column is read, if not as numbers with the decimal sign "." or ",".
CLOCK, TEXT = "clock", "text"
DATE, WORD = "date", "word"
STORED = Form(".,")  # a workbook's own numbers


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
    fitting = {c: [sign for sign in allowed if all(sign in form.signs for form in c.forms)] for c in columns}
    shown = {signs[0] for c, signs in fitting.items() if len(signs) == 1 and len(c.forms) == len(c.seen)}
    # Semicolons are written where the comma is the decimal sign, and there a point can group thousands.
    doubtful = ".," if shown or delimiter == ";" else ","
    for column, own in fitting.items():
        signs = list(shown) if len(own) == 2 and len(shown) == 1 else own
        if complaint := _mixture(column) or _unit_clash(column) or _doubt(column, signs, allowed, doubtful):
            row, cell = column.seen[complaint[0]]
            column.kind = TEXT
            column.fault = f'{source}, row {row}, "{column.channel.name}": "{shortened(cell)}" {complaint[1]}'
        else:
            column.kind, column.fault = CLOCK if CLOCK in column.seen else signs[0], ""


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
