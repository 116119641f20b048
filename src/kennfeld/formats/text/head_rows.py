"""Rows of a header that look like something else: `100 kPa` as a unit, sample rates, and descriptions."""

import re
from collections.abc import Sequence

from kennfeld.core.errors import InputError
from kennfeld.core.units import is_unit
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.text.cells import as_text, is_missing, is_number, is_value, read_number

_ROWS_BELOW = 10
_RATES, _PERIODS = {"hz", "khz"}, {"s", "ms", "µs", "μs", "us"}
_POWER_OF_TEN = re.compile(r"(?:10*|0[.,]0*1)(?![0-9.,])")
_CODE = re.compile(r"(?!\d)(?:\w{1,2}|\S*(?:[_\d]|[A-Za-z][A-Z])\S*)")


def settle_quantities(rows: list[Row], source: str) -> tuple[list[Row], list[Row]]:
    """The rows with a unit such as `100 kPa` in brackets, and apart from them the rows of sample rates.

    Either stands directly below words, and above numbers that have no unit beside them.
    """
    settled, rates = rows[:1], []
    for at, (number, cells) in enumerate(rows[1:], start=1):
        typed = {} if any(cell != "1" and is_number(cell) for cell in cells) else _typed_units(cells)
        below = [row for _, row in rows[at + 1 : at + 1 + _ROWS_BELOW]] if typed else []
        if typed and not any(map(_is_reading, settled[-1][1])) and all(_is_bare(below, c) for c in typed):
            if _are_rates(cells, typed):
                rates.append((number, cells))
                continue
            if _are_units(cells, typed, below, f"{source}, row {number}"):
                cells = [f"[{cell}]" if column in typed else cell for column, cell in enumerate(cells)]
        settled.append((number, cells))
    return settled, rates


def are_described(names: Sequence[Cell], descriptions: Sequence[Cell]) -> bool:
    """Do most upper cells look like the short names of the lower, as `T_OEL` or `oil` of `Oil temp`?"""
    pairs = [(as_text(a), as_text(b)) for a, b in zip(names, descriptions, strict=False) if b != ""]
    telling = sum(
        bool(_CODE.fullmatch(name) and not _CODE.fullmatch(text))
        or (" " in text and name.casefold() in text.casefold().split())
        for name, text in pairs
    )
    return 2 * telling > len(pairs)


def _is_reading(cell: Cell) -> bool:
    return cell != "1" and is_value(cell)


def _typed_units(cells: list[Cell]) -> dict[int, str]:
    """The unit beside each of the row's values; nothing if one of them has none."""
    numbers = {at: read_number(str(cell)) for at, cell in enumerate(cells) if _is_reading(cell)}
    units = {at: number[0].unit if number else "" for at, number in numbers.items()}
    return units if all(units.values()) else {}


def _is_bare(rows: list[list[Cell]], column: int) -> bool:
    """One cell with a unit is allowed, since units and rates can both be there."""
    bare = [is_number(cells[column]) for cells in rows if column < len(cells) and is_value(cells[column])]
    return any(bare) and bare.count(False) <= 1


def _are_rates(cells: list[Cell], typed: dict[int, str]) -> bool:
    """`10 Hz` or `100 ms` in every cell but the first, which can be a label or belong to the clock."""
    units, filled = {unit.casefold() for unit in typed.values()}, [c for c in cells[1:] if not is_missing(c)]
    if not filled or not all(map(is_value, filled)) or (is_unit(str(cells[0])) and cells[0] != "-"):
        return False
    could_be_a_clock = typed.get(0, "").casefold() in _PERIODS and len({cells[0], *filled}) > 1
    return units <= _RATES | _PERIODS and not could_be_a_clock


def _are_units(cells: list[Cell], typed: dict[int, str], below: list[list[Cell]], place: str) -> bool:
    words = {at: str(c) for at, c in enumerate(cells) if at not in typed and c != "1" and not is_missing(c)}
    if any(is_unit(word.strip("[]()")) and _is_bare(below, at) for at, word in words.items()):
        return True
    if not all(_POWER_OF_TEN.match(str(cells[at])) for at in typed):
        return False
    if words:
        return any(map(is_number, below[0])) and all(_is_bare(below, at) for at in words)
    if "-" not in cells:
        cell = cells[min(typed)]
        raise InputError(
            f'{place}: "{cell}" could be a unit or a measurement; write a unit as "[{cell}]", '
            "and a measurement like those below it"
        )
    return True
