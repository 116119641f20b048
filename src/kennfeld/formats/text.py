"""Delimited text, block by block. Arrow parses the blocks that hold nothing but rows of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.formats.bulk import add_in_bulk
from kennfeld.formats.cells import is_value
from kennfeld.formats.collecting import Table
from kennfeld.formats.layout import Layout, find_layout
from kennfeld.formats.limits import MAX_LINE_LENGTH
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.rows import Cell, Row, find_encoding

HEAD_SIZE, BLOCK_SIZE = 2**16, 2**21
_HEAD_LINES, _SNIFFED_LINES, _SNIFFED_SIZE = 20, 100, 2**13
_WORTH_ARROW = 2**14  # characters
_LINES_IN_A_CELL = 100
_PADDING = re.compile(r'(?:(?<=[^\W\d])|^)\0+(?=[,;\t|"]|$)', re.MULTILINE)
_WIDE_GAP = re.compile(r"\s{2,}")


def read_text(path: Path, options: ReadOptions) -> Dataset:
    """The table in a delimited text file."""
    source = path.name
    encoding, capacity = _survey(path)
    head = next(_blocks(path, encoding, options.header_row), "")
    delimiter = options.delimiter or _delimiter(head)
    top = _rows(head, 1, delimiter, source)
    layout = find_layout(top, source, options, delimiter)
    table = Table(layout, options, capacity, delimiter)
    while True:
        table.add_rows(top)
        blocks, row = _blocks(path, encoding, options.header_row), len(top) + 1
        next(blocks)
        for block in blocks:
            row += _add(table, block, row, delimiter, layout)
        if not table.is_stale:
            return table.dataset()
        table.restart()


def _add(table: Table, block: str, row: int, delimiter: str, layout: Layout) -> int:
    """Add a block that starts at this row, and count its rows. Halving it isolates an unusual line."""
    if len(block) >= _WORTH_ARROW:
        if count := add_in_bulk(table, block, row, delimiter, layout):
            return count
        cut = block.find("\n", len(block) // 2) + 1
        if 0 < cut < len(block) and block.count('"', 0, cut) % 2 == 0:
            count = _add(table, block[:cut], row, delimiter, layout)
            return count + _add(table, block[cut:], row + count, delimiter, layout)
    rows = _rows(block, row, delimiter, layout.source, len(layout.channels))
    table.add_rows(rows)
    return len(rows)


def _survey(path: Path) -> tuple[str, int]:
    """The encoding, from the first part that is not ASCII, and the most rows there can be."""
    sample, ends = b"", 1
    with path.open("rb") as stream:
        while chunk := stream.read(BLOCK_SIZE // 8) + stream.readline(HEAD_SIZE):
            if not sample or (sample.isascii() and not chunk.isascii()):
                sample = chunk
            codes = np.frombuffer(chunk, np.uint8)
            ends += int(np.count_nonzero(codes == ord("\n")))
            if b"\r" in chunk:
                ends += int(np.count_nonzero((codes == ord("\r")) & (np.roll(codes, -1) != ord("\n"))))
    return find_encoding(sample, path.name, whole=False), ends


def _blocks(path: Path, encoding: str, header_row: int | None) -> Iterator[str]:
    """The text in pieces that end with a row. The first holds the header."""
    with path.open(encoding=encoding) as stream:

        def line() -> str:
            if len(text := stream.readline(MAX_LINE_LENGTH)) == MAX_LINE_LENGTH:
                raise InputError(
                    f"{path.name} has a line of more than {MAX_LINE_LENGTH} characters, which is the limit; "
                    "check that it is a table"
                )
            return text

        try:
            block = stream.read(HEAD_SIZE) + line()
            lacking = _HEAD_LINES + (header_row or 0) - block.count("\n")
            block += "".join(text for _, text in zip(range(lacking), iter(line, ""), strict=False))
            while block:
                is_open = '"' in block and block.count('"') % 2
                for _ in range(_LINES_IN_A_CELL if is_open else 0):
                    block += (more := line())
                    if more.count('"') % 2:
                        break
                yield block
                block = stream.read(BLOCK_SIZE) + line()
        except UnicodeError:
            raise InputError(f"{path.name} changes its encoding part-way; save it as UTF-8 text") from None


def _delimiter(head: str) -> str:
    import clevercsv

    # Titles, names and comments follow no dialect, so the sample is from below them.
    lines = [line.strip(" ") for line in head.split("\n") if line.strip() and not line.startswith(("#", "`"))]
    lines = lines[len(lines) // 3 :][-_SNIFFED_LINES:]
    lines = lines[-max(3, len(lines) * _SNIFFED_SIZE // (sum(map(len, lines)) or 1)) :]
    sample = "\n".join(re.sub(" +", " ", line[:_SNIFFED_SIZE]) for line in lines).replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    return (dialect and dialect.delimiter) or "\t"


def _rows(block: str, first: int, delimiter: str, source: str, width: int = 0) -> list[Row]:
    """The block's rows, numbered as a spreadsheet would."""
    if "\0" in block and (at := (block := _PADDING.sub("", block)).find("\0")) >= 0:
        row = first + block.count("\n", 0, at)
        raise InputError(
            f"{source}, row {row} holds a NUL byte, as a file cut off by a crash does; remove it"
        )
    lines = [line.strip(" \ufeff\x1a") + "\n" for line in block.removesuffix("\n").split("\n")]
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
