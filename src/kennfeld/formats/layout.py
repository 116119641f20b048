"""Finding the table among a file's rows: titles, the header, a unit row, comments and repeats."""

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_high

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.units import is_unit, split_header
from kennfeld.formats.cells import Table, as_text, is_missing, is_number
from kennfeld.formats.rows import Cell, Row

_SEARCHED_ROWS = 300
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "std", "summe", "mittelwert", "gesamt"}


@dataclass(frozen=True)
class _Head:
    """The cells that name the columns, and the position at which the data begin."""

    names: list[Cell]
    units: list[Cell]
    start: int


def find_table(rows: list[Row], source: str, header_row: int | None) -> Table:
    """The channels and their cells."""
    rows = [row for row in rows if any(cell != "" for cell in row[1])]
    if not rows:
        raise InputError(f"{source} is empty")
    head = _find_head(rows, source, header_row)
    repeats = [cells for _, cells in rows[: head.start]]
    body = [row for row in rows[head.start :] if row[1] not in repeats and not _is_comment(row[1])]
    if not body:
        raise InputError(f"{source} has no rows below its header")
    width = len(head.names) or len(body[0][1])
    for number, cells in body:
        if any(cell != "" for cell in cells[width:]):
            raise InputError(
                f"{source}, row {number}: {len(cells)} values under {width} names; "
                "name every column, and quote any value that holds the delimiter"
            )
    _refuse_summary(body, source)
    columns = list(zip_longest(*(cells for _, cells in body), fillvalue=""))
    found = [
        (_channel(name, unit, position), column or ("",) * len(body))
        for position, (name, unit, column) in enumerate(
            zip_longest(head.names, head.units, columns, fillvalue="")
        )
        if name != "" or any(cell != "" for cell in column)
    ]
    channels = _distinct([channel for channel, _ in found])
    return Table(channels, [column for _, column in found], [number for number, _ in body])


def _find_head(rows: list[Row], source: str, header_row: int | None) -> _Head:
    top = [cells for _, cells in rows[:_SEARCHED_ROWS]]
    if header_row is not None:
        if not (matches := [at for at, (number, _) in enumerate(rows) if number == header_row]):
            raise InputError(f"{source}: row {header_row} is empty; correct header_row")
        header = matches[0]
    else:
        numbers = [sum(map(is_number, cells)) for cells in top]
        filled = [sum(cell != "" for cell in cells) for cells in top]
        usual = median_high(numbers[len(top) // 2 :])
        if usual == 0 and not any(numbers):
            raise InputError(f"{source} holds no numbers; check that it is the right file and sheet")
        first = next(at for at, count in enumerate(numbers) if count > usual / 2)
        wide = [at for at in range(first) if filled[at] > filled[first] / 2 and not _is_sparse_data(top[at])]
        if not wide:
            return _Head([], [], first)
        named = [at for at in wide if not _is_unit_row(top[at])] or wide[:1]
        header = next((at for at in reversed(named) if not _is_comment(top[at])), named[-1])
    below = rows[header + 1][1] if header + 1 < len(rows) else []
    has_units = _is_unit_row(below)
    return _Head(rows[header][1], below if has_units else [], header + 1 + has_units)


def _is_sparse_data(cells: list[Cell]) -> bool:
    """A first row of a log, in which most signals have not arrived yet."""
    return sum(is_number(cell) or is_missing(cell) for cell in cells) > len(cells) / 2 and any(
        is_number(cell) or (cell != "" and is_missing(cell)) for cell in cells
    )


def _is_unit_row(cells: list[Cell]) -> bool:
    texts = [cell for cell in cells if cell != ""]
    if not texts or any(is_number(cell) and cell not in ("1", 1.0) for cell in texts):
        return False
    bracketed = [str(cell)[0] + str(cell)[-1] in ("[]", "()") for cell in texts]
    return 3 * sum(b or is_unit(str(cell)) for b, cell in zip(bracketed, texts, strict=True)) >= len(texts)


def _is_comment(cells: list[Cell]) -> bool:
    first = cells[0]
    if not isinstance(first, str) or not first.startswith(("#", "//")) or is_missing(first):
        return False
    return not any(map(is_number, cells[1:])) or is_number(first.lstrip("#/ ")) or " " in first


def _refuse_summary(body: list[Row], source: str) -> None:
    """A row of totals under a label column would pass for a measurement."""
    for number, cells in body[-5:]:
        label = next(str(cell) for cell in cells if cell != "")
        if label.rstrip(":.").casefold() in _SUMMARIES and any(map(is_number, cells)):
            raise InputError(f'{source}, row {number}: "{label}" is a summary, not a measurement; delete it')


def _channel(name: Cell, unit: Cell, position: int) -> Channel:
    bare, own_unit = split_header(as_text(name).removeprefix("# "))
    text = as_text(unit)
    stated = text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "()") else text
    return Channel(bare or f"column_{position + 1}", own_unit or stated)


def _distinct(channels: list[Channel]) -> list[Channel]:
    """Number the channels that share a name, so that asking for the name picks neither."""
    counts, seen = Counter(channel.name for channel in channels), Counter[str]()
    renamed = []
    for channel in channels:
        seen[channel.name] += 1
        suffix = f" #{seen[channel.name]}" if counts[channel.name] > 1 else ""
        renamed.append(Channel(channel.name + suffix, channel.unit))
    return renamed
