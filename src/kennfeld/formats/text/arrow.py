"""The fast way through a block of text: Arrow parses it, if it holds nothing but rows of data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.formats.text.cells import is_value
from kennfeld.formats.text.columns import Column
from kennfeld.formats.text.layout import Layout


@dataclass(frozen=True)
class Parsed:
    """A block's rows of data, by their positions among its `lines`, and the cells of each wanted column."""

    lines: int
    rows: Integers
    cells: list[Floats | Sequence[str]]


@dataclass(frozen=True)
class Parser:
    """What the rows so far have shown. It never changes, so threads can share it.

    Attributes:
        positions: The wanted columns.
        plain: Those that Arrow reads as numbers. The others come back as text.
        is_whole: No number has shown the decimal sign yet, so the first that does must be looked at.
        blanks: The spellings of "missing".
    """

    layout: Layout = field(compare=False)
    delimiter: str
    decimal: str
    positions: tuple[int, ...]
    plain: frozenset[int]
    is_whole: bool
    blanks: frozenset[str]

    @classmethod
    def of(cls, columns: Sequence[Column], layout: Layout, delimiter: str) -> "Parser":
        """The parser for the columns as they stand."""
        kinds = Counter(column.kind for column in columns)
        decimal = "," if kinds[","] > kinds["."] else "."
        plain = frozenset(column.position for column in columns if column.is_plain(decimal))
        is_whole = not any(form.marks for c in columns if c.position in plain for form in c.forms)
        blanks = frozenset([""]).union(*(column.blanks for column in columns))
        return cls(
            layout, delimiter, decimal, tuple(column.position for column in columns), plain, is_whole, blanks
        )

    def parse(self, block: str) -> Parsed | None:
        """None if some line needs a closer look."""
        if self.layout.summaries.could_end(block):
            return None
        content = block.encode()
        if self.delimiter == " " and b'"' not in content:
            content = b"\n".join([b" ".join(line.split()) for line in content.split(b"\n")])
        if b"\0" in content or (cells := self._columns(content)) is None:
            return None
        lines = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        rows = np.arange(lines := lines + (not block.endswith("\n")))
        if len(cells[0]) != lines:
            rows = np.flatnonzero([bool(line) for line in content.split(b"\n")])
        if len(cells[0]) != len(rows) or not len(rows) or not self._are_all_data(cells):
            return None
        return Parsed(lines, rows, [cells[at] for at in self.positions])

    def _columns(self, content: bytes) -> dict[int, Any] | None:
        import pyarrow
        from pyarrow import csv

        width, line = len(self.layout.channels), content[: content.find(b"\n")]
        has_spare = line.endswith(mark := self.delimiter.encode()) and line.count(mark) == width
        wanted = sorted({0, *self.positions, *[width] * has_spare})
        number = pyarrow.int64() if self.is_whole else pyarrow.float64()
        types = {str(at): number if at in self.plain else pyarrow.string() for at in wanted}
        names = [str(at) for at in range(width + has_spare)]
        try:
            table = csv.read_csv(
                pyarrow.py_buffer(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                csv.ParseOptions(delimiter=self.delimiter),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=list(self.blanks),
                    decimal_point=self.decimal,
                ),
                memory_pool=pyarrow.system_memory_pool(),  # Arrow's own keeps tens of megabytes a thread
            )
        except pyarrow.ArrowInvalid:
            return None
        cells = {
            at: _cells(column, at in self.plain) for at, column in zip(wanted, table.columns, strict=True)
        }
        return None if any(cells.pop(width, ())) else cells

    def _are_all_data(self, cells: dict[int, Any]) -> bool:
        """Empty rows, remarks and repeated headers have no numbers; comments and totals start with a word."""
        is_blank = np.ones(len(cells[0]), bool)
        for at in self.plain:
            if not (is_blank := is_blank & np.isnan(cells[at])).any():
                break
        texts = [column for at, column in cells.items() if at not in self.plain]
        above = {cell for head in self.layout.head for cell in head}  # `100 kPa` can be a unit
        blanks = ((column[row] for column in texts) for row in np.flatnonzero(is_blank))
        if not all(any(is_value(cell) and cell not in above for cell in row) for row in blanks):
            return False
        words = set() if 0 in self.plain else {cell for cell in cells[0] if not "0" <= cell < ":"}
        is_repeat = not self.plain and any(head[0] in words for head in self.layout.head)
        return not is_repeat and not any(map(self.layout.needs_a_look, words))


def _cells(column: Any, is_plain: bool) -> Floats | Sequence[str]:
    if not is_plain:
        return list(map(str.strip, column.to_pylist()))
    # Straight from the buffers, because `to_numpy` imports pandas where that is installed.
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    validity, data = array.buffers()
    values = np.frombuffer(data or b"", str(array.type), len(array)).astype(float, copy=False)
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(is_valid, values, np.nan)
