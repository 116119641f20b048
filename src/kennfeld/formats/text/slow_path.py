"""Step 3: go through rows one by one, and keep those that are data.

The others are empty rows, comments, remarks, repeated headers, summaries and a last row that is cut off.
"""

from kennfeld.core.errors import InputError, listing, shortened
from kennfeld.formats.cells import Cell, Row, is_missing, is_value
from kennfeld.formats.limits import MAX_COLUMNS
from kennfeld.formats.text.head import is_comment
from kennfeld.formats.text.layout import Layout, emptied, is_empty_or_rule, trimmed
from kennfeld.formats.text.summaries import SummaryFinder, is_summary_label


def could_start_other_row(first_cell: str) -> bool:
    """Could a row that starts with this text be a comment or a summary?"""
    return first_cell.startswith(("#", "//")) or is_summary_label(first_cell)


class RowFilter:
    """Picks the data from a file's rows, and remembers what it left out.

    Attributes:
        layout: The result of step 1.
        summaries: Finds the rows that sum others up.
        unterminated_row: The number of the file's last row, if no line break ends it.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.summaries = SummaryFinder(layout.first_data, layout.measured)
        self.unterminated_row: int | None = None
        self._reasons_by_row = dict.fromkeys(layout.sample_rate_rows, "sample rates")
        self._shortest_length = MAX_COLUMNS
        self._first_short_row: int | None = None

    def data_rows(self, rows: list[Row]) -> list[Row]:
        """Those of the rows that are data, each as wide as the table."""
        layout = self.layout
        width = layout.width
        kept = []
        for number, cells in rows:
            if layout.aside:
                cells = emptied(cells, layout.aside)
            if number <= layout.last_head_row or not self._is_data(number, cells):
                continue
            is_first_short_row = len(cells) <= layout.last_required_column < self._shortest_length
            if is_first_short_row:
                if number == self.unterminated_row:
                    self._reasons_by_row[number] = "cut off"
                    continue
                self._first_short_row = number
            self._shortest_length = min(self._shortest_length, len(cells))
            if len(cells) != width:
                cells = self._fitted_to_width(number, cells)
            kept.append((number, cells))
        return kept

    def notes(self, last_row: int) -> list[str]:
        """What the user should know of the reading, given the number of the last row of data."""
        source = self.layout.source
        notes = []
        if self._reasons_by_row:
            rows = listing(f"{number} ({reason})" for number, reason in sorted(self._reasons_by_row.items()))
            notes.append(f"Not read as data in {source}: row {rows}.")
        if self.layout.aside:
            columns = listing(at + 1 for at in sorted(self.layout.aside))
            notes.append(f"Not read as data in {source}: column {columns}, beside the table.")
        notes += self.layout.notes
        if self._first_short_row == last_row:
            notes.append(f"{source}, row {last_row} is shorter than all others; exclude it if it is cut off.")
        return notes

    def _is_data(self, number: int, cells: list[Cell]) -> bool:
        filled = trimmed(cells)
        if not filled or filled in self.layout.head_cells or is_comment(cells) or is_empty_or_rule(cells):
            return False
        label = self._remark(filled, len(cells)) or self.summaries.label_of(number, filled)
        if label:
            self._reasons_by_row[number] = f'"{label}"'
        return not label

    def _remark(self, filled: tuple[Cell, ...], cell_count: int) -> str:
        """The word with which the row starts, if that makes it a remark or a summary; otherwise ""."""
        column = 0
        while filled[column] == "":
            column += 1
        first = filled[column]
        if not isinstance(first, str) or is_missing(first) or is_value(first):
            return ""
        replaces_a_value = column in self.layout.measured
        if replaces_a_value and is_summary_label(first):
            return shortened(first)
        is_alone = len(filled) == 1 and self.layout.width > 1
        if is_alone and (replaces_a_value or cell_count == 1):
            return shortened(first)
        return ""

    def _fitted_to_width(self, number: int, cells: list[Cell]) -> list[Cell]:
        """Raises unless it is clear to which column each cell belongs."""
        layout = self.layout
        name_count = max(layout.named, default=layout.width - 1) + 1
        value_count = len(trimmed(cells))
        has_unnamed_values = len(cells) > layout.width and value_count > name_count
        # Between spaces, a row cannot show which of its cells is empty.
        if has_unnamed_values or layout.delimiter == " ":
            raise InputError(
                f"{value_count} values under {name_count} names",
                place=f"{layout.source}, row {number}",
                remedy="name every "
                "column, quote any value that holds the delimiter, or set delimiter or header_row",
            )
        return cells[: layout.width] + [""] * (layout.width - len(cells))
