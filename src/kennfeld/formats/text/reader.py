"""The three steps that read a delimited text file: the head, the body with Arrow, and the slow path."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from kennfeld.core.dataset import Dataset
from kennfeld.formats.cells import Row
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.text.arrow import ArrowParser, ParsedBlock
from kennfeld.formats.text.blocks import read_blocks, survey
from kennfeld.formats.text.layout import Layout, find_layout
from kennfeld.formats.text.slow_path import RowFilter
from kennfeld.formats.text.splitting import find_delimiter, split_rows
from kennfeld.formats.text.table import TableBuilder

logger = logging.getLogger(__name__)

MIN_ARROW_SIZE = 2**13  # characters; a smaller block is read sooner by the slow path
_THREADS = min(os.cpu_count() or 1, 4)
_BLOCKS_AHEAD = _THREADS + 2


def read_text(path: Path, options: ReadOptions) -> Dataset:
    """The table in a delimited text file."""
    encoding, max_rows = survey(path)
    first_block = next(read_blocks(path, encoding, options.header_row), "")
    first_rows, layout = _read_head(first_block, path.name, options)

    table = TableBuilder(layout, options, max_rows)
    row_filter = RowFilter(layout)
    if not first_block.endswith("\n"):
        row_filter.unterminated_row = len(first_rows)

    while True:
        table.add_rows(row_filter.data_rows(first_rows))
        other_blocks = islice(read_blocks(path, encoding, options.header_row), 1, None)
        _BodyReader(table, row_filter, next_row=len(first_rows) + 1).read(other_blocks)
        if not table.needs_restart:
            return table.dataset(row_filter)
        logger.info("A late cell changes how a column of %s is read; reading it again", path.name)
        table.restart()


def _read_head(block: str, source: str, options: ReadOptions) -> tuple[list[Row], Layout]:
    """Step 1: the rows of the file's first block, and the layout that they show."""
    delimiter: str | None = options.delimiter
    if delimiter is None:
        lines_above_names = (options.header_row or 1) - 1
        delimiter = find_delimiter(block.split("\n", lines_above_names)[-1])
    rows = split_rows(block, delimiter, source, first_row=1)
    return rows, find_layout(rows, source, options, delimiter)


class _BodyReader:
    """Passes the blocks below the first to the table, in order."""

    def __init__(self, table: TableBuilder, row_filter: RowFilter, next_row: int) -> None:
        self._table = table
        self._row_filter = row_filter
        self._next_row = next_row

    def read(self, blocks: Iterator[str]) -> None:
        """Step 2: Arrow parses the blocks, a few of them ahead on other threads."""
        ahead = deque[tuple[str, ArrowParser, Future[ParsedBlock | None]]]()
        with ThreadPoolExecutor(_THREADS) as pool:
            while True:
                parser = self._current_parser()
                for block in islice(blocks, _BLOCKS_AHEAD - len(ahead)):
                    ahead.append((block, parser, pool.submit(_parse_with_arrow, parser, block)))
                if not ahead:
                    return
                block, parser_used, future = ahead.popleft()
                if parser_used == parser:
                    self._add(block, future.result())
                else:  # a block before it has changed how some column is read
                    self._add(block, _parse_with_arrow(parser, block))

    def _add(self, block: str, parsed: ParsedBlock | None) -> None:
        """A block that Arrow could not take is halved, until its irregular lines are in a small one."""
        if parsed is not None:
            self._table.add_columns(self._next_row + parsed.rows, parsed.columns)
            self._next_row += parsed.line_count
            return
        halves = _halves(block)
        if halves is None:
            self._add_row_by_row(block)
            return
        for half in halves:
            self._add(half, _parse_with_arrow(self._current_parser(), half))

    def _add_row_by_row(self, block: str) -> None:
        """Step 3: the slow path."""
        layout = self._row_filter.layout
        rows = split_rows(
            block, layout.delimiter, layout.source, first_row=self._next_row, width=layout.width
        )
        self._next_row += len(rows)
        if not block.endswith("\n"):
            self._row_filter.unterminated_row = self._next_row - 1
        self._table.add_rows(self._row_filter.data_rows(rows))

    def _current_parser(self) -> ArrowParser:
        return ArrowParser.for_columns(self._table.columns, self._row_filter)


def _parse_with_arrow(parser: ArrowParser, block: str) -> ParsedBlock | None:
    if len(block) < MIN_ARROW_SIZE:
        return None
    return parser.parse(block)


def _halves(block: str) -> tuple[str, str] | None:
    """None if the block is too small for Arrow, or its middle is no place to cut it."""
    if len(block) < MIN_ARROW_SIZE:
        return None
    cut = block.find("\n", len(block) // 2) + 1
    is_within_quotes = block.count('"', 0, cut) % 2 == 1
    if cut in (0, len(block)) or is_within_quotes:
        return None
    return block[:cut], block[cut:]
