"""Step 2: Arrow parses a block of the body, if that holds nothing but rows of data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.formats.cells import is_value
from kennfeld.formats.text.columns import Column
from kennfeld.formats.text.layout import Layout
from kennfeld.formats.text.slow_path import RowFilter, could_start_other_row
from kennfeld.formats.text.summaries import SummaryFinder


@dataclass(frozen=True, kw_only=True)
class ParsedBlock:
    """The data in a block.

    Attributes:
        line_count: Its lines, empty ones too.
        rows: The positions of the rows of data among the lines.
        columns: For each wanted column, its numbers or its cells.
    """

    line_count: int
    rows: Integers
    columns: list[Floats | Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class ArrowParser:
    """Parses as the rows so far suggest. It never changes, so threads can share it.

    Attributes:
        decimal: The decimal sign of most columns.
        wanted: The columns to return.
        numeric: Those that Arrow reads as numbers. The others come back as text.
        expects_integers: No number has shown the decimal sign yet, so the first that does must go to the
            slow path.
        missing: The spellings of "missing".
    """

    layout: Layout = field(compare=False)
    summaries: SummaryFinder = field(compare=False)
    decimal: str
    wanted: tuple[int, ...]
    numeric: frozenset[int]
    expects_integers: bool
    missing: frozenset[str]

    @classmethod
    def for_columns(cls, columns: Sequence[Column], row_filter: RowFilter) -> "ArrowParser":
        """The parser for the columns as they stand."""
        kinds = Counter(column.kind for column in columns)
        decimal = "," if kinds[","] > kinds["."] else "."
        numeric = [column for column in columns if column.is_plain(decimal)]
        return cls(
            layout=row_filter.layout,
            summaries=row_filter.summaries,
            decimal=decimal,
            wanted=tuple(column.position for column in columns),
            numeric=frozenset(column.position for column in numeric),
            expects_integers=not any(form.marks for column in numeric for form in column.forms),
            missing=frozenset([""]).union(*(column.missing_spellings for column in columns)),
        )

    def parse(self, block: str) -> ParsedBlock | None:
        """None if some line needs the slow path."""
        if self.summaries.could_be_at_end_of(block):
            return None
        content = block.encode()
        if b"\0" in content:
            return None
        if self.layout.delimiter == " " and b'"' not in content:
            content = b"\n".join([b" ".join(line.split()) for line in content.split(b"\n")])
        columns = self._read_columns(content)
        if columns is None:
            return None

        line_count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        if not block.endswith("\n"):
            line_count += 1
        row_count = len(columns[0])
        rows = np.arange(line_count)
        if row_count != line_count:  # Arrow skips empty lines
            rows = np.flatnonzero([bool(line) for line in content.split(b"\n")])
        if row_count == 0 or row_count != len(rows):
            return None
        if self._has_row_without_values(columns) or self._has_doubtful_first_cell(columns[0]):
            return None
        return ParsedBlock(line_count=line_count, rows=rows, columns=[columns[at] for at in self.wanted])

    def _read_columns(self, content: bytes) -> dict[int, Any] | None:
        """By position, the wanted columns and the first, which shows what kind of row each is."""
        import pyarrow
        from pyarrow import csv

        width = self.layout.width
        positions = sorted({0, *self.wanted})
        names = [str(at) for at in range(width)]
        # A delimiter at the end of each line makes one more column, which must be empty.
        first_line = content[: content.find(b"\n")]
        delimiter = self.layout.delimiter.encode()
        if first_line.endswith(delimiter) and first_line.count(delimiter) == width:
            positions.append(width)
            names.append(str(width))

        number_type = pyarrow.int64() if self.expects_integers else pyarrow.float64()
        types = {str(at): number_type if at in self.numeric else pyarrow.string() for at in positions}
        try:
            table = csv.read_csv(
                pyarrow.py_buffer(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                csv.ParseOptions(delimiter=self.layout.delimiter),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=list(self.missing),
                    decimal_point=self.decimal,
                ),
                memory_pool=pyarrow.system_memory_pool(),  # Arrow's own keeps tens of megabytes a thread
            )
        except pyarrow.ArrowInvalid:
            return None

        columns: dict[int, Any] = {}
        for at, column in zip(positions, table.columns, strict=True):
            if at in self.numeric:
                columns[at] = _as_floats(column)
            else:
                columns[at] = list(map(str.strip, column.to_pylist()))
        beyond_the_table = columns.pop(width, ())
        if any(beyond_the_table):
            return None
        return columns

    def _has_row_without_values(self, columns: dict[int, Any]) -> bool:
        """Such as an empty row, a remark or a repeated header."""
        lacks_numbers = np.ones(len(columns[0]), bool)
        for at in self.numeric:
            lacks_numbers &= np.isnan(columns[at])
            if not lacks_numbers.any():
                return False
        texts = [column for at, column in columns.items() if at not in self.numeric]
        head_cells = {cell for cells in self.layout.head_cells for cell in cells}  # `100 kPa` can be a unit
        for row in np.flatnonzero(lacks_numbers):
            if not any(is_value(column[row]) and column[row] not in head_cells for column in texts):
                return True
        return False

    def _has_doubtful_first_cell(self, first_column: Any) -> bool:
        """Does a row start as a comment, a summary or a repeated header does?"""
        if 0 in self.numeric:
            return False
        words = {cell for cell in first_column if not "0" <= cell < ":"}  # all that start with no digit
        if not self.numeric and any(cells[0] in words for cells in self.layout.head_cells):
            return True
        return any(map(could_start_other_row, words))


def _as_floats(column: Any) -> Floats:
    """Straight from the buffers, because `to_numpy` imports pandas where that is installed."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    validity, data = array.buffers()
    values = np.frombuffer(data or b"", str(array.type), len(array)).astype(float, copy=False)
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(is_valid, values, np.nan)
