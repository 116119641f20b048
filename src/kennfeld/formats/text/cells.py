"""What one cell holds: a number as people type it, a mark for a missing value, or a word."""

import re
import unicodedata
from typing import NamedTuple

from kennfeld.core.units import is_unit
from kennfeld.formats.encoding import Cell
from kennfeld.formats.text.timestamps import is_stamp

MISSING = frozenset({
    "", "-", "--", "---", "–", "—", "−", "?", "na", "n/a", "n.a.", "n.a", "n. a.", "k.a.", "n.v.", "<na>",
    "nan", "-nan", "+nan", "nat", "null", "none", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity",
    "∞", "-∞", "1.#inf", "-1.#inf", "1.#qnan", "-1.#ind", "#n/a", "#nv", "#div/0!", "#value!", "#wert!",
    "#num!", "#zahl!", "#ref!", "#bezug!", "#name?", "#null!",
})  # fmt: skip
_FLAGS = {"true": "1", "false": "0", "wahr": "1", "falsch": "0"}
_LONGEST_NUMBER = 400

_PLAIN = re.compile(r"-?[0-9]+(?:([.,])(?:[0-9]{1,2}|[0-9]{4,}))?")
_PARTS = re.compile(
    r"'?([-+]?) ?([.,]?[0-9](?:[0-9.,']| (?=[0-9]{3}))*)([eE][-+]?[0-9]+|[dD][-+][0-9]+)?(-?)( ?)(.*)"
)
_TO_ASCII = str.maketrans("−–’", "--'")  # noqa: RUF001
_GRAMMAR = {
    decimal: re.compile(
        rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    )
    for decimal, thousands in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Form(NamedTuple):
    """How a number is written.

    Attributes:
        signs: The decimal signs with which it can be read: both for `12` and for `1,234`.
        marks: Which of the point and the comma it holds.
        unit: What was typed beside it.
        is_plain: Has it only digits, a leading sign, one mark and an exponent?
        digits: For a whole number, 3 in the hundreds, and 4 for more digits without a separator.
    """

    signs: str
    marks: str = ""
    unit: str = ""
    is_plain: bool = True
    digits: int = 0


class Percent(float):
    """A workbook's number that is shown as a percentage: 20.5 for a stored 0.205."""


# The form, and the value with a decimal point and with a decimal comma.
Number = tuple[Form, float, float]

_PLAIN_FORMS = {".": Form(".", "."), ",": Form(",", ",")}
WHOLE, HUNDREDS, UNGROUPED = (Form(".,", digits=digits) for digits in (0, 3, 4))


def read_number(cell: str) -> Number | None:
    """The number in a cell, if it is one."""
    if plain := _PLAIN.fullmatch(cell):
        value = float(cell.replace(",", "."))
        whole = WHOLE if abs(value) < 100 else HUNDREDS if abs(value) < 1000 else UNGROUPED
        return _PLAIN_FORMS.get(plain[1], whole), value, value
    if len(cell) > _LONGEST_NUMBER:
        return None
    # Full-width digits and fixed spaces become ordinary ones, but 10³ must not become 103.
    text = cell if cell.isascii() else "".join(map(_ordinary, cell)).translate(_TO_ASCII)
    text = _FLAGS.get(text.casefold(), text)
    if not (parts := _PARTS.fullmatch(text)):
        return None
    sign, digits, exponent, minus, space, unit = parts.groups("")
    if unit.startswith("/") and is_unit(text):  # 1/min is a unit, though 1500/min is a speed
        return None
    # Without a space, 1A and 2C are labels.
    is_label = not space and len(unit) == 1 and unit.isalpha() and unit not in "sKVW" and digits.isdigit()
    if (unit and (is_label or minus or unit == "-" or not is_unit(unit))) or (sign and minus):
        return None
    if not (signs := "".join(s for s in ".," if _GRAMMAR[s].fullmatch(digits))):
        return None
    power = exponent and "e" + exponent[1:]
    if power and len(signs) == 2 and not digits.isdigit():  # nobody groups the thousands of 1,234E+05
        signs = "," if "," in digits else "."
    values = [float(sign + minus + digits.translate(_TO_PYTHON[s]) + power) for s in signs]
    is_plain = cell == sign + digits + power.replace("e", exponent[:1] if exponent[:1] == "E" else "e")
    is_plain &= sum(map(digits.count, ".,")) < 2 and " " not in digits and "'" not in digits
    return Form(signs, "".join(m for m in ".," if m in digits), unit, is_plain), values[0], values[-1]


def is_number(cell: Cell) -> bool:
    """Is it a bare number with either decimal sign?"""
    return isinstance(cell, float) or bool((number := read_number(cell)) and not number[0].unit)


def is_value(cell: Cell) -> bool:
    """Is it something measured: a number, perhaps with its unit, a date or a clock time?"""
    return isinstance(cell, float) or read_number(cell) is not None or is_stamp(cell)


def is_missing(cell: Cell) -> bool:
    """Is it one of the usual ways to say "not measured"?"""
    return isinstance(cell, str) and cell.casefold() in MISSING


def as_text(cell: Cell) -> str:
    """The cell as a spreadsheet shows it: without the apostrophe that keeps it from being a formula."""
    if isinstance(cell, float):
        return f"{cell:.15g}" + "%" * isinstance(cell, Percent)
    shown = cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
    return unicodedata.normalize("NFC", shown).replace("\u00a0", " ")


def _ordinary(character: str) -> str:
    is_variant = unicodedata.decomposition(character).startswith(("<wide>", "<noBreak>", "<compat> 0020"))
    return unicodedata.normalize("NFKC", character) if is_variant else character
