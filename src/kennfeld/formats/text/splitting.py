"""From text to rows of cells."""

import csv
import re
from collections import Counter

from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import Cell, Row
from kennfeld.formats.text.cells import is_missing, is_value
from kennfeld.formats.text.timestamps import is_stamp

_SNIFFED_LINES, _SNIFFED_SIZE = 100, 2**12
_QUOTED = re.compile(r'"[^"]*"')
_WIDE_GAP = re.compile(r"\s{2,}")
_PADDING = re.compile(r'(?:(?<=[^\W\d])|^)\0+(?=[,;\t|"]|$)', re.MULTILINE)


def find_delimiter(head: str) -> str:
    """What parts the cells in the first lines of a file."""
    import clevercsv

    # Titles, names and comments follow no dialect, so the sample is from below them.
    lines = [
        line.strip(" ") for line in head.split("\n") if line.strip() and not line.startswith(("# ", "`"))
    ]
    lines = lines[len(lines) // 3 :][-_SNIFFED_LINES:]
    lines = lines[-max(3, len(lines) * _SNIFFED_SIZE // (sum(map(len, lines)) or 1)) :]
    sample = "\n".join(_masked(line[:_SNIFFED_SIZE]) for line in lines).replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    return (dialect and dialect.delimiter) or "\t"


def _masked(line: str) -> str:
    """With a 0 for each value. The commas and spaces within `1 234,5` or a date would mislead the sniffer."""
    line = re.sub(" +", " ", _QUOTED.sub("0", line))
    tokens = line.split(" ")
    is_spaced = (
        len(tokens) > 1
        and all(map(_is_entry, tokens))
        and ", " not in line
        and not is_stamp(line.split(",")[0])
    )
    parts = re.split("([;\t|])" if re.search("[;\t|]", line) else "( )" if is_spaced else "(,)", line)
    parts[::2] = ["0" if _is_entry(part.strip()) else part for part in parts[::2]]
    return "".join(parts)


def _is_entry(cell: str) -> bool:
    return is_missing(cell) or is_value(cell)


def split_rows(block: str, first: int, delimiter: str, source: str, width: int = 0) -> list[Row]:
    """The block's rows, numbered as a spreadsheet would."""
    if "\0" in block and (at := (block := _PADDING.sub("", block)).find("\0")) >= 0:
        row = first + block.count("\n", 0, at)
        raise InputError(
            f"{source}, row {row} holds a NUL byte, as a file cut off by a crash does; remove it"
        )
    lines = [line.strip(" \ufeff") + "\n" for line in block.removesuffix("\n").split("\n")]
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    taken = 0
    try:
        for cells in reader:
            if reader.line_num > taken + 1 or (cells and cells[-1].endswith("\n")):
                _check_quotes(lines[taken : reader.line_num], delimiter)
            taken = reader.line_num
            rows.append((first + len(rows), [cell.strip() for cell in cells]))
    except csv.Error as error:
        raise InputError(f"{source}, row {first + len(rows)}: {error}; check its quotation marks") from None
    return _regrouped(rows, lines, width) if delimiter == " " and len(rows) == len(lines) else rows


def _check_quotes(lines: list[str], delimiter: str) -> None:
    """A quotation mark that is never closed would swallow the rows below it."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))


def _regrouped(rows: list[Row], lines: list[str], width: int) -> list[Row]:
    """Where spaces part the cells, they also stand in `Engine speed`, `torque [Nm]` and `# x y`."""
    lengths = Counter([len(cells) for _, cells in reversed(rows) if any(map(is_value, cells))][:6])
    wide = Counter(len(_WIDE_GAP.split(line.strip())) for line in lines[-6:] if line.strip())
    width = width or max(lengths, key=lengths.__getitem__, default=0)
    if len(lengths) > 1 and len(wide) == 1 and min(wide) > 1:  # remarks of several words
        width = min(wide)
    return [(n, _fitted(cells, line, width)) for (n, cells), line in zip(rows, lines, strict=True)]


def _fitted(cells: list[Cell], line: str, width: int) -> list[Cell]:
    if cells[:1] == ["#"]:
        cells = [f"# {' '.join(map(str, cells[1:2]))}", *cells[2:]]
    if len(cells) <= width:
        return cells
    units_joined: list[Cell] = list(re.findall(r"\S+(?: +(?:\[[^]]*]|\([^)]*\)))?", line.removeprefix("# ")))
    by_gaps: list[Cell] = list(_WIDE_GAP.split(line.strip()))
    unlabelled = cells[1:] if str(cells[0]).endswith(":") and not any(map(is_value, cells)) else []
    options = (unlabelled, by_gaps, units_joined if not any(map(is_value, cells)) else [])
    return next((option for option in options if len(option) == width), cells)
