"""Rows that sum up the others, known by a label such as `Total` in any of their cells."""

import re
from collections.abc import Sequence

from kennfeld.core.errors import InputError
from kennfeld.formats.cells import Cell, is_missing

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "summe", "mittelwert", "gesamt"}
_STATISTICS = _TOTALS | {"avg", "std", "stdev", "std dev", "median", "stabw"}
_SUMMARIES = _STATISTICS | {"min", "max", "minimum", "maximum"}  # these also describe a measurement
_SUMMARY_WORD = re.compile(rf"(?<![^\W_])(?:{'|'.join(sorted(_SUMMARIES))})(?![^\W_])", re.IGNORECASE)
_LAST_ROWS = 5  # in which a summary is expected


def is_summary_label(cell: Cell) -> bool:
    """Is it a label such as `Total` or `Max`?"""
    return _normalised(cell) in _SUMMARIES


class SummaryFinder:
    """Finds summaries row by row, in a table with these first rows and these columns of values."""

    def __init__(self, first_rows: Sequence[Sequence[Cell]], measured: frozenset[int]) -> None:
        self._measured = measured
        self._label_columns = _label_columns(first_rows, measured)
        # A label that the first row has describes measurements.
        self._ordinary_labels = {_normalised(cell) for cells in first_rows[:1] for cell in cells}
        # By row, the labels that could mark a measurement or a summary.
        self._ambiguous: dict[int, str] = {}
        self._latest_summary_row = -1

    def label_of(self, number: int, cells: Sequence[Cell]) -> str:
        """The label that makes this row a summary: one among numbers, or in an otherwise empty column."""
        for column, cell in enumerate(cells):
            label = _normalised(cell)
            if label not in _SUMMARIES or label in self._ordinary_labels:
                continue
            is_among_labels = column in self._label_columns
            follows_a_summary = self._latest_summary_row == number - 1
            if not is_among_labels and (label in _STATISTICS or follows_a_summary):
                self._latest_summary_row = number
                return str(cell)
            is_in_empty_column = not is_among_labels and column not in self._measured
            if label in _TOTALS or is_in_empty_column:
                self._ambiguous[number] = str(cell)
        return ""

    def could_be_at_end_of(self, block: str) -> bool:
        """Could the last lines of this text hold the file's first summary?"""
        if self._ambiguous:
            return False
        start = len(block)
        for _ in range(_LAST_ROWS + 1):
            start = max(block.rfind("\n", 0, start), 0)
        labels = set(map(_normalised, _SUMMARY_WORD.findall(block, start))) - self._ordinary_labels
        if self._label_columns:
            labels &= _TOTALS
        return bool(labels & _SUMMARIES)

    def refuse_ambiguous_end(self, last_row: int, source: str) -> None:
        """Raise for a label that could mark a measurement, but is found only in the last rows."""
        if not self._ambiguous:
            return
        number = min(self._ambiguous)
        if number > last_row - _LAST_ROWS:
            raise InputError(
                f'"{self._ambiguous[number]}" is a summary, not a measurement',
                place=f"{source}, row {number}",
                remedy="delete the row, or label it otherwise",
            )


def _label_columns(rows: Sequence[Sequence[Cell]], measured: frozenset[int]) -> set[int]:
    """The columns that hold words, other than the labels of summaries below the first row."""
    columns = set()
    for position, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if column in measured or is_missing(cell):
                continue
            if position == 0 or not is_summary_label(cell):
                columns.add(column)
    return columns


def _normalised(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell.strip(" :.").casefold()
    return ""
