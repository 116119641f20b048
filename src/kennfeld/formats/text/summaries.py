"""Rows that sum up the others, known by a label such as `Total` in any of their cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import Cell
from kennfeld.formats.text.cells import is_missing

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "summe", "mittelwert", "gesamt"}
_STATISTICS = _TOTALS | {"avg", "std", "stdev", "std dev", "median", "stabw"}
_SUMMARIES = _STATISTICS | {"min", "max", "minimum", "maximum"}  # these also describe a measurement
_ANY = re.compile(rf"(?<![^\W_])(?:{'|'.join(sorted(_SUMMARIES))})(?![^\W_])", re.IGNORECASE)
_LAST_ROWS = 5


def is_summary(cell: Cell) -> bool:
    """Is it a label such as `Total` or `Max`?"""
    return _label(cell) in _SUMMARIES


@dataclass
class Summaries:
    """Finds them row by row.

    Attributes:
        measured: The columns of values.
        labelled: The columns with other words in them.
        usual: The labels that the first row has, and which therefore describe measurements.
        doubtful: Rows whose label says that they might be no measurement.
        latest: The number of the last row that was a summary.
    """

    measured: frozenset[int]
    labelled: frozenset[int]
    usual: frozenset[str]
    doubtful: dict[int, str] = field(default_factory=dict)
    latest: int = -1

    @classmethod
    def of(cls, body: Sequence[Sequence[Cell]], measured: frozenset[int]) -> "Summaries":
        """For a table that starts with these rows."""
        labelled = frozenset(
            at
            for count, cells in enumerate(body)
            for at, cell in enumerate(cells)
            if at not in measured and not is_missing(cell) and not (count and is_summary(cell))
        )
        return cls(measured, labelled, frozenset(_label(cell) for cells in body[:1] for cell in cells))

    def label(self, number: int, cells: Sequence[Cell]) -> str:
        """The label that makes this row a summary: one among numbers, or in an otherwise empty column."""
        for at, cell in enumerate(cells):
            if (label := _label(cell)) not in _SUMMARIES or label in self.usual:
                continue
            if at not in self.labelled and (label in _STATISTICS or self.latest == number - 1):
                self.latest = number
                return str(cell)
            if label in _TOTALS or at not in self.labelled | self.measured:
                self.doubtful[number] = str(cell)
        return ""

    def could_end(self, block: str) -> bool:
        """Could the last lines of this text hold the file's first summary?"""
        end = len(block)
        for _ in range(_LAST_ROWS + 1):
            end = max(block.rfind("\n", 0, end), 0)
        labels = set(map(_label, _ANY.findall(block, end))) - self.usual
        return not self.doubtful and bool(labels & (_TOTALS if self.labelled else _SUMMARIES))

    def refuse_last(self, last_row: int, source: str) -> None:
        """A label that is found only in the last rows could mark a measurement or a summary."""
        if self.doubtful and (number := min(self.doubtful)) > last_row - _LAST_ROWS:
            raise InputError(
                f'{source}, row {number}: "{self.doubtful[number]}" is a summary, not a measurement; '
                "delete the row, or label it otherwise"
            )


def _label(cell: Cell) -> str:
    return cell.strip(" :.").casefold() if isinstance(cell, str) else ""
