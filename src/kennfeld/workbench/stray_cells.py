"""The cells that keep a column of numbers from being read as one."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kennfeld.core.dataset import Dataset, RowOrigin
from kennfeld.formats.cells import is_missing, read_number


@dataclass(frozen=True)
class StrayWord:
    """A text among numbers: where it first stands, and in how many cells."""

    text: str
    first: RowOrigin
    count: int


def looks_numeric(data: Dataset, name: str) -> bool:
    """Is this a column of text in which most of the cells that are filled hold numbers?"""
    if name not in data.faults:
        return False
    counts = _filled_cells(data, name)
    numbers = sum(count for cell, count in counts.items() if read_number(cell))
    return numbers > 0 and numbers >= counts.total() / 2


def stray_words(data: Dataset, name: str, limit: int) -> list[StrayWord]:
    """The first few different texts in a column that are no numbers."""
    counts = _filled_cells(data, name)
    texts = [cell for cell in counts if read_number(cell) is None]
    words = []
    for text in texts[:limit]:
        row = data.rows[np.argmax(data[name] == text)]
        words.append(StrayWord(text=text, first=data.origin(row), count=counts[text]))
    return words


def _filled_cells(data: Dataset, name: str) -> Counter[str]:
    counts = Counter(data[name].tolist())
    return Counter({cell: count for cell, count in counts.items() if not is_missing(cell)})
