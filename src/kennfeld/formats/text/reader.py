"""Delimited text, block by block. Arrow parses the blocks that hold nothing but rows of data."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import find_encoding
from kennfeld.formats.limits import MAX_LINE_LENGTH
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.text.arrow import Parsed, Parser
from kennfeld.formats.text.layout import Layout, find_layout
from kennfeld.formats.text.splitting import find_delimiter, split_rows
from kennfeld.formats.text.table import Table

HEAD_SIZE, BLOCK_SIZE = 2**15, 2**21
_HEAD_LINES = 20
_NO_DIGITS = str.maketrans("", "", "0123456789")
WORTH_ARROW = 2**13
_THREADS = min(os.cpu_count() or 1, 4)
_SURVEYED_SIZE = 2**18
_LINES_IN_A_CELL, _PROBE = 100, 2**13


def read_text(path: Path, options: ReadOptions) -> Dataset:
    """The table in a delimited text file."""
    source = path.name
    encoding, capacity = _survey(path)
    head = next(_blocks(path, encoding, options.header_row), "")
    delimiter = options.delimiter or find_delimiter(head.split("\n", (options.header_row or 1) - 1)[-1])
    top = split_rows(head, 1, delimiter, source)
    layout = find_layout(top, source, options, delimiter)
    layout.unended = 0 if head.endswith("\n") else len(top)
    table = Table(layout, options, capacity, delimiter)
    while True:
        table.add_rows(top)
        _Feeder(table, layout, delimiter, len(top) + 1).feed(
            islice(_blocks(path, encoding, options.header_row), 1, None)
        )
        if not table.is_stale:
            return table.dataset()
        table.restart()


@dataclass
class _Feeder:
    """Passes the blocks below the head to the table, in order. `row` is the number of the next row."""

    table: Table
    layout: Layout
    delimiter: str
    row: int

    def feed(self, blocks: Iterator[str]) -> None:
        """A few blocks are parsed ahead, on other threads."""
        ahead = deque[tuple[str, Parser, Future[Parsed | None]]]()
        with ThreadPoolExecutor(_THREADS) as pool:
            while True:
                parser = self._parser()
                for block in islice(blocks, _THREADS + 2 - len(ahead)):
                    ahead.append((block, parser, pool.submit(_in_bulk, parser, block)))
                if not ahead:
                    return
                block, used, result = ahead.popleft()
                self._add(block, result.result() if used == parser else _in_bulk(parser, block))

    def _parser(self) -> Parser:
        return Parser.of(self.table.columns, self.layout, self.delimiter)

    def _add(self, block: str, parsed: Parsed | None) -> None:
        """Halving a block that Arrow cannot take isolates its unusual lines."""
        cut = block.find("\n", len(block) // 2) + 1
        if parsed:
            self.table.add(self.row + parsed.rows, parsed.cells)
            self.row += parsed.lines
        elif len(block) >= WORTH_ARROW and 0 < cut < len(block) and block.count('"', 0, cut) % 2 == 0:
            for half in (block[:cut], block[cut:]):
                self._add(half, _in_bulk(self._parser(), half))
        else:
            rows = split_rows(block, self.row, self.delimiter, self.layout.source, len(self.layout.channels))
            if not block.endswith("\n"):
                self.layout.unended = self.row + len(rows) - 1
            self.table.add_rows(rows)
            self.row += len(rows)


def _in_bulk(parser: Parser, block: str) -> Parsed | None:
    return parser.parse(block) if len(block) >= WORTH_ARROW else None


def _survey(path: Path) -> tuple[str, int]:
    """The encoding, from the first part that is not ASCII, and the most rows that there can be."""
    sample, ends, is_settled = b"", 1, False
    with path.open("rb") as stream:
        while chunk := stream.read(_SURVEYED_SIZE) + stream.readline(_SURVEYED_SIZE):
            codes = np.frombuffer(chunk, np.uint8)
            if not is_settled and (is_settled := bool(codes.max() > 127)):
                sample = chunk
            sample = sample or chunk[:1024]
            ends += int(np.count_nonzero(is_feed := codes == ord("\n")))
            if b"\r" in chunk:
                ends += 1 + int(np.count_nonzero((codes[:-1] == ord("\r")) & ~is_feed[1:]))
    return find_encoding(sample, path.name, whole=False), ends


def _is_prose(text: str) -> bool:
    return len(text.translate(_NO_DIGITS)) > 0.8 * len(text)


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
            # A long preamble ends where the lines are mostly digits.
            while len(block) < BLOCK_SIZE and _is_prose(block[-_PROBE:]) and (more := stream.read(HEAD_SIZE)):
                block += more + line()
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
