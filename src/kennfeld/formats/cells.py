"""What one cell holds: a number as people type it, a mark for a missing value, or a word."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kennfeld.core.units import is_unit
from kennfeld.formats.timestamps import is_timestamp

# Text; or a float, if a workbook stores it as a number.
Cell: TypeAlias = str | float

# A row's number in its file, and its cells.
Row: TypeAlias = tuple[int, list[Cell]]

MISSING = frozenset({
    "", "-", "--", "---", "–", "—", "−", "?", "na", "n/a", "n.a.", "n.a", "n. a.", "k.a.", "n.v.", "<na>",
    "nan", "-nan", "+nan", "nat", "null", "none", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity",
    "∞", "-∞", "1.#inf", "-1.#inf", "1.#qnan", "-1.#ind", "#n/a", "#nv", "#div/0!", "#value!", "#wert!",
    "#num!", "#zahl!", "#ref!", "#bezug!", "#name?", "#null!",
})  # fmt: skip
MAX_NUMBER_LENGTH = 400

_RULE = re.compile(r"[-=_:+|* ]{3,}|(```|~~~)\w*")
_BOOLEANS = {"true": "1", "false": "0", "wahr": "1", "falsch": "0"}
_ASCII_SIGNS = str.maketrans("−–’", "--'")  # noqa: RUF001

# Most cells. It leaves out three digits after the mark, which could be a group of thousands.
_SIMPLE_NUMBER = re.compile(r"-?[0-9]+(?:([.,])(?:[0-9]{1,2}|[0-9]{4,}))?")
_ANY_NUMBER = re.compile(
    r"'?(?P<sign>[-+]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,']| (?=[0-9]{3}))*)"
    r"(?P<exponent>[eE][-+]?[0-9]+|[dD][-+][0-9]+)?"
    r"(?P<trailing_minus>-?)(?P<space> ?)(?P<unit>.*)"
)


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    return re.compile(rf"(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+")


# By decimal sign: the digits that it can read, and how Python would write them.
_DIGITS = {".": _digits_pattern(".", thousands=","), ",": _digits_pattern(",", thousands=".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class NumberForm(NamedTuple):
    """How a number is written.

    Attributes:
        decimal_signs: Those with which it can be read: both for `12` and for `1,234`.
        marks: Which of the point and the comma it holds.
        unit: What was typed beside it.
        is_plain: Has it only digits, a leading sign, one mark and an exponent?
        digits: For a whole number, 3 in the hundreds, and 4 for more digits without a separator.
    """

    decimal_signs: str
    marks: str = ""
    unit: str = ""
    is_plain: bool = True
    digits: int = 0


# Whole numbers without a separator: below 100, below 1000, and larger.
WHOLE = NumberForm(".,")
HUNDREDS = NumberForm(".,", digits=3)
UNGROUPED = NumberForm(".,", digits=4)
_DECIMAL_FORMS = {".": NumberForm(".", marks="."), ",": NumberForm(",", marks=",")}

# The form, and the value with a decimal point and with a decimal comma. A bare tuple, for speed.
Number: TypeAlias = tuple[NumberForm, float, float]


class Percent(float):
    """A workbook's number that is shown as a percentage: 20.5 for a stored 0.205."""

    @classmethod
    def of_fraction(cls, fraction: float) -> "Percent":
        """A hundred times the stored number, without the rounding error of that product."""
        return cls(f"{100 * fraction:.15g}")


@lru_cache(maxsize=2**14)
def read_number(cell: str) -> Number | None:
    """The number in a cell, if it is one."""
    simple = _SIMPLE_NUMBER.fullmatch(cell)
    if simple is None:
        return _read_any_number(cell)
    value = float(cell.replace(",", "."))
    if simple[1]:
        form = _DECIMAL_FORMS[simple[1]]
    elif abs(value) < 100:
        form = WHOLE
    elif abs(value) < 1000:
        form = HUNDREDS
    else:
        form = UNGROUPED
    return form, value, value


def _read_any_number(cell: str) -> Number | None:
    """Also with groups of thousands, an exponent, a minus behind it or a unit."""
    if len(cell) > MAX_NUMBER_LENGTH:
        return None
    text = cell
    if not text.isascii():
        text = "".join(map(_ordinary_character, text)).translate(_ASCII_SIGNS)
    text = _BOOLEANS.get(text.casefold(), text)
    parts = _ANY_NUMBER.fullmatch(text)
    if parts is None:
        return None
    sign, digits, exponent, trailing_minus, space, unit = parts.groups("")
    if trailing_minus and (sign or unit):
        return None
    if unit and not _is_unit_of_a_number(unit, text, is_attached=not space and digits.isdigit()):
        return None

    decimal_signs = "".join(decimal for decimal in ".," if _DIGITS[decimal].fullmatch(digits))
    if not decimal_signs:
        return None
    power = ""
    if exponent:
        power = "e" + exponent[1:]  # Fortran writes a D
        if len(decimal_signs) == 2 and not digits.isdigit():  # nobody groups the thousands of 1,234E+05
            decimal_signs = "," if "," in digits else "."
    values = [float(sign + trailing_minus + digits.translate(_TO_PYTHON[d]) + power) for d in decimal_signs]

    is_bare = cell == sign + digits + exponent and not exponent.startswith(("d", "D"))
    is_grouped = digits.count(".") + digits.count(",") > 1 or " " in digits or "'" in digits
    marks = "".join(mark for mark in ".," if mark in digits)
    form = NumberForm(decimal_signs, marks=marks, unit=unit, is_plain=is_bare and not is_grouped)
    return form, values[0], values[-1]


def _is_unit_of_a_number(unit: str, whole_text: str, *, is_attached: bool) -> bool:
    """`is_attached` says that it follows a whole number without a space."""
    if unit.startswith("/") and is_unit(whole_text):  # 1/min is a unit, though 1500/min is a speed
        return False
    if is_attached and len(unit) == 1 and unit.isalpha() and unit not in "sKVW":  # 1A and 2C are labels
        return False
    return unit != "-" and is_unit(unit)


def _ordinary_character(character: str) -> str:
    """Full-width digits and fixed spaces become ordinary ones, but 10³ must not become 103."""
    if unicodedata.decomposition(character).startswith(("<wide>", "<noBreak>", "<compat> 0020")):
        return unicodedata.normalize("NFKC", character)
    return character


def is_number(cell: Cell) -> bool:
    """Is it a bare number with either decimal sign?"""
    if isinstance(cell, float):
        return True
    number = read_number(cell)
    return number is not None and not number[0].unit


def is_value(cell: Cell) -> bool:
    """Is it something measured: a number, perhaps with its unit, a date or a clock time?"""
    return isinstance(cell, float) or read_number(cell) is not None or is_timestamp(cell)


def is_missing(cell: Cell) -> bool:
    """Is it one of the usual ways to say "not measured"?"""
    return isinstance(cell, str) and cell.casefold() in MISSING


def is_comment(cells: list[Cell]) -> bool:
    """Does the row start with `#` or `//`, other than as a spreadsheet error or a label such as `#12`?"""
    first = str(cells[0])
    if not first.startswith(("#", "//")) or first == "#" or is_missing(first):
        return False
    could_be_data = first[1:].isdigit() or not first.strip("#")  # #### is a number too wide for its column
    return not (could_be_data and any(map(is_number, cells[1:])))


def is_empty_or_rule(cells: list[Cell]) -> bool:
    """An empty row, a line drawn under the header, or the fence of a table copied from Markdown."""
    return all(isinstance(cell, str) and (not cell or _RULE.fullmatch(cell)) for cell in cells)


def trimmed(cells: list[Cell]) -> tuple[Cell, ...]:
    """Without the empty cells at the row's end."""
    end = len(cells)
    while end and cells[end - 1] == "":
        end -= 1
    return tuple(cells[:end])


def as_text(cell: Cell) -> str:
    """The cell as a spreadsheet shows it: without the apostrophe that keeps it from being a formula."""
    if isinstance(cell, float):
        if isinstance(cell, Percent):
            return f"{cell:.15g}%"
        return f"{cell:.15g}"
    if cell.startswith(("'=", "'+", "'-", "'@")):
        cell = cell[1:]
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
