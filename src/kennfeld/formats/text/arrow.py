"""Step 2: Arrow parses a block of the body, if that holds nothing but rows of data."""

from collections import Counter
from string import digits
from typing import Any, NamedTuple

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.formats.text.columns import CLOCK, TEXT, Column, Content
from kennfeld.formats.text.slow_path import RowFilter
from kennfeld.formats.text.splitting import Syntax
from kennfeld.formats.timestamps import MAX_TIMESTAMP_LENGTH, read_timestamps

MIN_BLOCK_SIZE = 2**11  # bytes; a smaller block is read sooner by the slow path

_NO_DECIMAL_SIGN = "\x01"


class ParsedBlock(NamedTuple):
    """The positions of the rows of data among a block's lines, and their content by column."""

    line_count: int
    rows: Integers
    contents: dict[int, Content]


class ArrowParser:
    """Parses blocks as the columns' cells so far suggest. Threads can share it.

    Attributes:
        kinds: By position, how each column is parsed. As TEXT, its cells are left to the column itself.
    """

    def __init__(self, columns: list[Column], row_filter: RowFilter, syntax: Syntax) -> None:
        counts = Counter(column.kind for column in columns)
        decimal = "," if counts[","] > counts["."] else "."
        self.kinds = {0: TEXT}  # the first column shows what kind of row each is, even if it is not wanted
        for column in columns:
            is_regular = column.kind == CLOCK or column.is_plain(decimal)
            self.kinds[column.position] = column.kind if is_regular else TEXT
        # Until a number has shown the decimal sign, the first that does must take the slow path.
        numeric = [column for column in columns if self.kinds[column.position] == decimal]
        shows_sign = any(form.marks for column in numeric for form in column.forms)
        self._decimal = decimal if shows_sign else _NO_DECIMAL_SIGN
        self._missing = sorted({"", " "}.union(*(column.missing_spellings for column in columns)))
        self._row_filter = row_filter
        self._syntax = syntax

    def parse(self, block: bytes) -> ParsedBlock | None:
        """None if some line needs the slow path."""
        if len(block) < MIN_BLOCK_SIZE or b"\0" in block:
            return None
        if self._syntax.delimiter == " " and self._syntax.quote.encode() not in block:
            block = b"\n".join([b" ".join(line.split()) for line in block.split(b"\n")])
        table = self._read(block)
        if table is None:
            return None
        contents: dict[int, Content] = {}
        lacks_values = np.ones(len(table), bool)
        for at in self.kinds:
            content = self._content(table[str(at)].chunk(0), at)
            if content is None:
                return None
            contents[at] = content
            if isinstance(content, np.ndarray) and lacks_values.any():
                lacks_values &= np.isnan(content.reshape(len(table), -1)[:, 0])
        if not lacks_values.any():
            return ParsedBlock(line_count=len(table), rows=np.arange(len(table)), contents=contents)

        # A row without a value could be a remark. It is regular only if its line is empty.
        padding = b" " + self._syntax.delimiter.encode()
        rows = np.flatnonzero([bool(line.strip(padding)) for line in block.splitlines()])
        has_only_text = set(self.kinds.values()) == {TEXT}
        if len(block.splitlines()) != len(table) or (lacks_values[rows].any() and not has_only_text):
            return None
        filled = {at: _at_rows(content, rows) for at, content in contents.items()}
        return ParsedBlock(line_count=len(table), rows=rows, contents=filled)

    def _content(self, array: Any, position: int) -> Content | None:
        if self.kinds[position] == TEXT:
            return self._texts(array, position)
        if self.kinds[position] == CLOCK:
            return self._timestamps(array, position)
        return _floats(array)

    def _read(self, block: bytes) -> Any:
        import pyarrow
        from pyarrow import csv

        layout = self._row_filter.layout
        types = {str(at): pyarrow.null() for at in range(len(layout.channels), layout.row_length)}
        for at, kind in self.kinds.items():
            types[str(at)] = pyarrow.string() if kind in (TEXT, CLOCK) else pyarrow.float64()
        names = [str(at) for at in range(layout.row_length)]
        quote = self._syntax.quote if self._syntax.quote.encode() in block else False  # False is quicker
        try:
            return csv.read_csv(
                pyarrow.py_buffer(block),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                csv.ParseOptions(
                    delimiter=self._syntax.delimiter, quote_char=quote, ignore_empty_lines=False
                ),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    include_missing_columns=True,
                    null_values=self._missing,
                    decimal_point=self._decimal,
                    check_utf8=False,
                ),
                memory_pool=pyarrow.system_memory_pool(),  # Arrow's own keeps tens of megabytes a thread
            ).combine_chunks()
        except pyarrow.ArrowInvalid:
            return None

    def _texts(self, array: Any, position: int) -> list[str] | None:
        cells = array.to_pylist()
        stripped = {cell: (cell or "").strip() for cell in set(cells)}
        head = {row[position] for row in self._row_filter.layout.head_cells if position < len(row)}
        for cell in stripped.values():
            if not cell or cell[0] in digits:
                continue
            if cell in head or cell.startswith('"') or self._row_filter.could_mark_other_row(cell):
                return None
        return list(map(stripped.__getitem__, cells))

    def _timestamps(self, array: Any, position: int) -> Floats | None:
        """The characters go straight from Arrow's buffers into an array, without a string for each cell."""
        _, offset_buffer, text_buffer = array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32, len(array) + 1)
        lengths = np.diff(offsets)
        width = int(lengths.max())
        if not 0 < width <= MAX_TIMESTAMP_LENGTH:
            return None
        characters = np.zeros((len(array), width), np.uint8)
        characters[np.arange(width) < lengths[:, None]] = np.frombuffer(text_buffer, np.uint8, offsets[-1])
        cells = characters.view(f"S{width}").ravel()
        times = read_timestamps(cells, self._row_filter.layout.channels[position].unit)
        others = set(cells[np.isnan(times[:, 0])].tolist())
        return times if {cell.decode().strip() for cell in others} <= set(self._missing) else None


def _at_rows(content: Content, rows: Integers) -> Content:
    return content[rows] if isinstance(content, np.ndarray) else [content[row] for row in rows]


def _floats(array: Any) -> Floats:
    """Straight from the buffers, because `to_numpy` imports pandas where that is installed."""
    validity, data = array.buffers()
    values = np.frombuffer(data, float, len(array))
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(is_valid, values, np.nan)
