"""From cells to numbers: missing values, decimal commas and thousands separators."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.formats.rows import Cell

_MISSING = {
    *("", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "n. a.", "nan", "null", "none"),
    *("inf", "-inf", "+inf", "#n/a", "#nv", "#div/0!", "#value!", "#wert!", "#num!", "#zahl!", "#ref!"),
}
_SPACES = " '’\u00a0\u202f\u2009"  # noqa: RUF001


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


@dataclass(frozen=True)
class Table:
    """Named columns of raw cells."""

    channels: list[Channel]
    columns: list[Sequence[Cell]]
    row_numbers: list[int]


def is_number(cell: Cell) -> bool:
    """Is it a number with either decimal sign?"""
    return isinstance(cell, float) or any(grammar.fullmatch(cell) for grammar in _GRAMMAR.values())


def is_missing(cell: Cell) -> bool:
    """Is it one of the usual ways to say "not measured"?"""
    return isinstance(cell, str) and cell.casefold() in _MISSING


def parse_columns(
    table: Table, source: str, missing_values: Sequence[float | str], decimal: str | None
) -> tuple[dict[Channel, NDArray[Any]], dict[str, str]]:
    """The columns as numbers or text, and for each text column why it is not numbers.

    The fault is raised only when the column is used as numbers, so a remark column does no harm.
    """
    absent = _MISSING | {value.strip().casefold() for value in missing_values if isinstance(value, str)}
    sentinels = [float(v) for v in missing_values if not isinstance(v, str) or _is_plain_number(v)]
    texts = [
        [c for c in dict.fromkeys(column) if isinstance(c, str) and c.casefold() not in absent]
        for column in table.columns
    ]
    signs = [[s for s in decimal or ".," if all(map(_GRAMMAR[s].fullmatch, cells))] for cells in texts]
    shown = {fitting[0] for fitting in signs if len(fitting) == 1}
    columns: dict[Channel, NDArray[Any]] = {}
    faults: dict[str, str] = {}
    for channel, column, cells, fitting in zip(table.channels, table.columns, texts, signs, strict=True):
        if sign := _decimal_sign(cells, fitting, shown):
            parsed: dict[Cell, float] = {cell: float(cell.translate(_TO_PYTHON[sign])) for cell in cells}
            values = np.array([c if isinstance(c, float) else parsed.get(c, np.nan) for c in column])
            columns[channel] = np.where(np.isin(values, sentinels), np.nan, values)
        else:
            cell, complaint = _complaint(cells, fitting, decimal)
            row = table.row_numbers[column.index(cell)]
            faults[channel.name] = f'{source}, row {row}, "{channel.name}": "{cell}" {complaint}'
            columns[channel] = np.array([as_text(cell) for cell in column], object)
    return columns, faults


def as_text(cell: Cell) -> str:
    """The cell as a spreadsheet shows it: without the apostrophe that keeps it from being a formula."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", text))


def _decimal_sign(cells: list[str], fitting: list[str], shown: set[str]) -> str | None:
    """The column's own evidence decides, then that of the other columns."""
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    if len(shown) == 1:
        return next(iter(shown))
    joined = "".join(cells)
    return None if "," in joined or ("." in joined and shown) else "."


def _complaint(cells: list[str], fitting: list[str], decimal: str | None) -> tuple[str, str]:
    """The cell that keeps a column from being numbers, and the remedy."""
    if fitting:
        unclear = next(cell for cell in cells if "," in cell or "." in cell)
        return unclear, 'could hold a decimal sign or a thousands separator; set decimal = "," or "."'
    if words := [cell for cell in cells if not is_number(cell)]:
        return words[0], "is not a number; correct it, or add it to missing_values"
    misfits = [[cell for cell in cells if not _GRAMMAR[sign].fullmatch(cell)] for sign in decimal or ".,"]
    return min(misfits, key=len)[0], "has another decimal sign than the rest; correct it"
