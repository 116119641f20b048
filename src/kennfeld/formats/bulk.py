"""The fast way through a block of text: Arrow parses it, if it holds nothing but rows of data."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.formats.cells import is_value
from kennfeld.formats.collecting import Table
from kennfeld.formats.layout import Layout


def add_in_bulk(table: Table, block: str, row: int, delimiter: str, layout: Layout) -> int:
    """Add a block that starts at this row, and count its rows; 0 if some line needs a closer look."""
    import pyarrow
    from pyarrow import csv

    content = block.encode()
    if delimiter == " " and b'"' not in content:
        content = b"\n".join([b" ".join(line.split()) for line in content.split(b"\n")])
    kinds = Counter(column.kind for column in table.columns)
    sign = "," if kinds[","] > kinds["."] else "."
    plain = {column.position for column in table.columns if column.is_plain(sign)}
    positions = sorted({0, *(column.position for column in table.columns)})
    width = len(layout.channels) + _has_trailing_delimiter(content, delimiter, len(layout.channels))
    spare = list(range(len(layout.channels), width))
    types = {str(at): pyarrow.float64() if at in plain else pyarrow.string() for at in positions + spare}
    try:
        parsed = csv.read_csv(
            pyarrow.py_buffer(content),
            csv.ReadOptions(
                column_names=[str(at) for at in range(width)], use_threads=False, block_size=len(content) + 1
            ),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=sorted({""}.union(*(column.blanks for column in table.columns))),
                decimal_point=sign,
            ),
            memory_pool=pyarrow.system_memory_pool(),
        )
    except pyarrow.ArrowInvalid:
        return 0
    cells = {int(name): _cells(parsed[name], int(name) in plain) for name in types}
    count = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")) + (not content.endswith(b"\n"))
    rows = np.arange(row, row + count)
    if parsed.num_rows != count:
        rows = rows[[bool(line) for line in content.removesuffix(b"\n").split(b"\n")]]
    is_usual = parsed.num_rows == len(rows) > 0 and not any(any(cells[at]) for at in spare)
    if not is_usual or b"\0" in content or not _are_all_data(cells, plain, layout):
        return 0
    table.add(rows, [cells[column.position] for column in table.columns])
    return int(count)


def _has_trailing_delimiter(content: bytes, delimiter: str, width: int) -> bool:
    line = content[: content.find(b"\n")]
    return line.endswith(delimiter.encode()) and line.count(delimiter.encode()) == width


def _are_all_data(cells: dict[int, Any], plain: set[int], layout: Layout) -> bool:
    """Empty rows, remarks and repeated headers have no numbers; comments and totals start with a word."""
    is_blank = np.ones(len(cells[0]), bool)
    for at in plain:
        is_blank &= np.isnan(cells[at])
    texts = [column for at, column in cells.items() if at not in plain]
    if not all(any(is_value(column[row]) for column in texts) for row in np.flatnonzero(is_blank)):
        return False
    words = [] if 0 in plain else [cell for cell in cells[0] if not cell[:1].isdigit()]
    return not any(map(layout.needs_a_look, set(words))) and (
        bool(plain) or not any(head[0] in words for head in layout.head)
    )


def _cells(column: Any, is_plain: bool) -> Floats | Sequence[str]:
    if not is_plain:
        return list(map(str.strip, column.to_pylist()))
    # Straight from the buffers, because `to_numpy` imports pandas where that is installed.
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    validity, data = array.buffers()
    values = np.frombuffer(data or b"", float, len(array))
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(is_valid, values, np.nan)
