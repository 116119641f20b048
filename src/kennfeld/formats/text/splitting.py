"""From text to rows of cells: finding the delimiter, and splitting by it."""

import csv
import re
from collections import Counter

from kennfeld.core.errors import InputError
from kennfeld.formats.cells import Cell, Row, is_missing, is_value
from kennfeld.formats.timestamps import is_timestamp

MIN_SAMPLE_LINES = 3
MAX_SAMPLE_LINES = 100
SAMPLE_SIZE = 2**12  # characters

_DELIMITERS = [",", ";", "\t", "|", " "]
_ROWS_FOR_WIDTH = 6
_QUOTED = re.compile(r'"[^"]*"')
_WIDE_GAP = re.compile(r"\s{2,}")
_NAME_WITH_UNIT = re.compile(r"\S+(?: +(?:\[[^]]*]|\([^)]*\)))?")
# Some loggers fill up a word, or a line, with NUL bytes.
_NUL_PADDING = re.compile(r'(?:(?<=[^\W\d])|^)\0+(?=[,;\t|"]|$)', re.MULTILINE)


def find_delimiter(block: str) -> str:
    """What separates the cells in the first lines of a file. A tab, if nothing does."""
    import clevercsv

    lines = [_with_values_masked(line[:SAMPLE_SIZE]) for line in _sample_lines(block)]
    sample = "\n".join(lines).replace("\0", "")
    if sample:
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
        if dialect and dialect.delimiter:
            return str(dialect.delimiter)
    return "\t"


def _sample_lines(block: str) -> list[str]:
    """The last lines, since titles, names and comments follow no dialect."""
    lines = [line for line in block.split("\n") if line.strip() and not line.startswith(("# ", "`"))]
    below_the_head = lines[len(lines) // 3 :]
    lines = [line.strip(" ") for line in below_the_head[-MAX_SAMPLE_LINES:]]
    if not lines:
        return []
    fitting_count = len(lines) * SAMPLE_SIZE // sum(map(len, lines))
    return lines[-max(MIN_SAMPLE_LINES, fitting_count) :]


def _with_values_masked(line: str) -> str:
    """With a 0 for each value. The commas and spaces within `1 234,5` or a date would mislead the sniffer."""
    line = re.sub(" +", " ", _QUOTED.sub("0", line))
    if re.search("[;\t|]", line):
        parts = re.split("([;\t|])", line)
    elif _is_values_between_spaces(line):
        parts = re.split("( )", line)
    else:
        parts = re.split("(,)", line)
    for at in range(0, len(parts), 2):  # the odd parts are the delimiters
        if _is_value_or_missing(parts[at].strip()):
            parts[at] = "0"
    return "".join(parts)


def _is_values_between_spaces(line: str) -> bool:
    words = line.split(" ")
    if len(words) < 2 or ", " in line:
        return False
    return all(map(_is_value_or_missing, words)) and not is_timestamp(line.split(",")[0])


def _is_value_or_missing(cell: str) -> bool:
    return is_missing(cell) or is_value(cell)


def split_rows(block: str, delimiter: str, source: str, *, first_row: int, width: int = 0) -> list[Row]:
    """The block's rows, numbered as a spreadsheet would. `width` is the table's, once that is known."""
    if "\0" in block:
        block = _without_nul_padding(block, source, first_row)
    lines = [line.strip(" \ufeff") + "\n" for line in block.removesuffix("\n").split("\n")]
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    lines_read = 0
    try:
        for cells in reader:
            spans_lines = reader.line_num > lines_read + 1
            if spans_lines or (cells and cells[-1].endswith("\n")):
                _check_quotes(lines[lines_read : reader.line_num], delimiter)
            lines_read = reader.line_num
            rows.append((first_row + len(rows), [cell.strip() for cell in cells]))
    except csv.Error as error:
        row = first_row + len(rows)
        raise InputError(
            f"{error}", place=f"{source}, row {row}", remedy="check its quotation marks"
        ) from None

    if delimiter != " " or len(rows) != len(lines):
        return rows
    width = _width_between_spaces(rows, lines, width)
    return [
        (number, _rejoined(cells, line, width)) for (number, cells), line in zip(rows, lines, strict=True)
    ]


def _without_nul_padding(block: str, source: str, first_row: int) -> str:
    block = _NUL_PADDING.sub("", block)
    if "\0" in block:
        row = first_row + block.count("\n", 0, block.index("\0"))
        raise InputError(
            f"{source}, row {row} holds a NUL byte, as a file cut off by a crash does", remedy="remove it"
        )
    return block


def _check_quotes(lines: list[str], delimiter: str) -> None:
    """Raise a `csv.Error` for a quotation mark that is never closed, and would swallow the rows below it."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))


def _width_between_spaces(rows: list[Row], lines: list[str], known_width: int) -> int:
    """The number of columns where spaces separate the cells, as the last rows show it."""
    lengths = [len(cells) for _, cells in reversed(rows) if any(map(is_value, cells))]
    length_counts = Counter(lengths[:_ROWS_FOR_WIDTH])
    lengths_by_gaps = {
        len(_WIDE_GAP.split(line.strip())) for line in lines[-_ROWS_FOR_WIDTH:] if line.strip()
    }
    # Remarks of several words make the rows differ in length, though their wide gaps agree.
    if len(length_counts) > 1 and len(lengths_by_gaps) == 1 and min(lengths_by_gaps) > 1:
        return min(lengths_by_gaps)
    return known_width or max(length_counts, key=length_counts.__getitem__, default=0)


def _rejoined(cells: list[Cell], line: str, width: int) -> list[Cell]:
    """Where spaces separate the cells, they also stand in `Engine speed`, `torque [Nm]` and `# x y`."""
    if cells[:1] == ["#"]:
        first_word = "".join(map(str, cells[1:2]))
        cells = [f"# {first_word}", *cells[2:]]
    if len(cells) <= width:
        return cells

    is_words_only = not any(map(is_value, cells))
    has_row_label = is_words_only and str(cells[0]).endswith(":")
    if has_row_label and len(cells) - 1 == width:
        return cells[1:]
    if width == 0 and not has_row_label:  # no row has a value, so this is prose
        return []
    by_gaps: list[Cell] = list(_WIDE_GAP.split(line.strip()))
    if len(by_gaps) == width:
        return by_gaps
    if is_words_only:
        with_units: list[Cell] = _NAME_WITH_UNIT.findall(line.removeprefix("# "))
        if len(with_units) == width:
            return with_units
    return cells
