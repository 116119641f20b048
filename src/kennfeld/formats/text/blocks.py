"""A text file in blocks that each end with a row, so that it is never held in memory whole."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import find_encoding
from kennfeld.formats.limits import MAX_LINE_LENGTH

HEAD_SIZE = 2**15  # characters
BLOCK_SIZE = 2**21  # characters
SURVEY_SIZE = 2**18  # bytes
MIN_HEAD_LINES = 20
MAX_LINES_IN_A_CELL = 100

_PROSE_SAMPLE_SIZE = 2**13
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


def survey(path: Path) -> tuple[str, int]:
    """The encoding, from the first part that is not ASCII, and the most rows that there can be."""
    sample = b""
    is_ascii = True
    max_rows = 1
    with path.open("rb") as stream:
        while chunk := stream.read(SURVEY_SIZE) + stream.readline(SURVEY_SIZE):
            codes = np.frombuffer(chunk, np.uint8)
            if is_ascii and codes.max() > 127:
                is_ascii = False
                sample = chunk
            elif not sample:
                sample = chunk[:1024]
            is_line_feed = codes == ord("\n")
            max_rows += int(np.count_nonzero(is_line_feed))
            if b"\r" in chunk:
                # A carriage return alone ends a line too. The chunk's last byte could be one.
                is_lone_return = (codes[:-1] == ord("\r")) & ~is_line_feed[1:]
                max_rows += int(np.count_nonzero(is_lone_return)) + 1
    return find_encoding(sample, path.name, whole=False), max_rows


def read_blocks(path: Path, encoding: str, header_row: int | None) -> Iterator[str]:
    """The text, block by block. The first holds the head and some rows of data."""
    with path.open(encoding=encoding) as stream:
        try:
            block = _first_block(stream, path.name, min_lines=MIN_HEAD_LINES + (header_row or 0))
            while block:
                yield _with_quotes_closed(block, stream, path.name)
                block = stream.read(BLOCK_SIZE) + _read_line(stream, path.name)
        except UnicodeError:
            raise InputError(
                f"{path.name} changes its encoding part-way", remedy="save it as UTF-8 text"
            ) from None


def _first_block(stream: TextIO, source: str, min_lines: int) -> str:
    block = stream.read(HEAD_SIZE) + _read_line(stream, source)
    lines = []
    for _ in range(min_lines - block.count("\n")):
        line = _read_line(stream, source)
        if not line:
            break
        lines.append(line)
    block += "".join(lines)
    # A long preamble ends where the lines are mostly digits.
    while len(block) < BLOCK_SIZE and _is_prose(block[-_PROSE_SAMPLE_SIZE:]):
        more = stream.read(HEAD_SIZE)
        if not more:
            break
        block += more + _read_line(stream, source)
    return block


def _with_quotes_closed(block: str, stream: TextIO, source: str) -> str:
    """A block that ends within a quoted cell gets the lines up to that cell's end."""
    if '"' not in block or block.count('"') % 2 == 0:  # searching is quicker than counting
        return block
    for _ in range(MAX_LINES_IN_A_CELL):
        line = _read_line(stream, source)
        block += line
        if line.count('"') % 2 == 1:
            break
    return block


def _read_line(stream: TextIO, source: str) -> str:
    line = stream.readline(MAX_LINE_LENGTH)
    if len(line) == MAX_LINE_LENGTH:
        raise InputError(
            f"{source} has a line of more than {MAX_LINE_LENGTH} characters, which is the limit",
            remedy="check that it is a table",
        )
    return line


def _is_prose(text: str) -> bool:
    return len(text.translate(_WITHOUT_DIGITS)) > 0.8 * len(text)
