"""Finding the unit in a column's header."""

import re
import unicodedata

from kennfeld.core.units.spellings import is_unit

MAX_HEADER_LENGTH = 1000

# Square brackets always hold a unit, unless they index an array as in `p_cyl[2]`.
_BRACKETED = re.compile(r"(?P<name>.*?\S)(?:\s+\[(?P<spaced>[^\[\]]*)\]|\[(?!\d+\])(?P<joined>[^\[\]]*)\])")
_PARENTHESISED = re.compile(r"(?P<name>.*\S)\s*\((?P<unit>(?:[^()]|\([^()]*\))+)\)")


def split_header(header: str) -> tuple[str, str]:
    """Name and unit of a column header such as `torque [Nm]` or `Speed (rpm)`.

    Parentheses count only around a known unit: `Port Temp (Cyl 1)` is all name.
    """
    header = " ".join(unicodedata.normalize("NFC", header).split())
    if len(header) > MAX_HEADER_LENGTH:
        return header, ""
    bracketed = _BRACKETED.fullmatch(header)
    if bracketed:
        unit = bracketed["spaced"] or bracketed["joined"] or ""
        return bracketed["name"], unit.strip()
    parenthesised = _PARENTHESISED.fullmatch(header)
    if parenthesised and is_unit(parenthesised["unit"]):
        return parenthesised["name"], parenthesised["unit"].strip()
    return header, ""
