"""The report as a tree of simple blocks."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from kennfeld.core.errors import listing
from kennfeld.report.figure import Figure

Tone: TypeAlias = Literal["good", "bad", "neutral"]
Cell: TypeAlias = str | float | None
Row: TypeAlias = Sequence[Cell]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class ReportTable:
    """Rows of text and numbers. `flagged` holds the (row, column) of each cell to be shaded."""

    header: Sequence[str]
    rows: Sequence[Row]
    flagged: frozenset[tuple[int, int]] = frozenset()
    is_grid: bool = False


@dataclass(frozen=True)
class Figures:
    """Figures side by side."""

    figures: Sequence[Figure]


@dataclass(frozen=True)
class Tabs:
    """Alternatives, of which one shows at a time."""

    tabs: Sequence[tuple[str, Sequence["Block"]]]


Block: TypeAlias = Heading | Text | Bullets | ReportTable | Figures | Tabs


class Verdict(NamedTuple):
    """The conclusion at the top of the page."""

    tone: Tone
    headline: str
    sentence: str


class Tile(NamedTuple):
    """A key figure at the top of the page."""

    value: str
    caption: str


@dataclass(frozen=True)
class Section:
    """One stage's part of the report, and what it adds to the verdict.

    Attributes:
        verdict: That of the last section leads the page, unless an earlier one is bad.
        tiles: Key figures, each a value and a caption.
        cautions: What a reader must know before trusting the result.
        key: The stage's entry in `results.json`.
    """

    title: str
    blocks: Sequence[Block]
    verdict: Verdict | None = None
    tiles: Sequence[Tile] = field(default_factory=tuple)
    cautions: Sequence[str] = field(default_factory=tuple)
    key: str = ""


@dataclass(frozen=True)
class Overview:
    """The head of the page and of the terminal's summary. Later stages come first in it."""

    verdict: Verdict | None
    tiles: Sequence[Tile]
    cautions: Sequence[str]

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Overview":
        """Gather the sections' contributions. A bad verdict is never hidden by a later one."""
        latest = sections[::-1]
        verdicts = [section.verdict for section in latest if section.verdict]
        return cls(
            verdict=min(verdicts, key=lambda verdict: verdict.tone != "bad", default=None),
            tiles=[tile for section in latest for tile in section.tiles],
            cautions=[caution for section in latest for caution in section.cautions],
        )


def number(value: Cell, digits: int = 4) -> str:
    """A value as the report and the terminal show it; a dash where there is none."""
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "–"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0:.{digits}g}"  # adding zero turns -0.0 into 0.0


def with_unit(value: float, unit: str, digits: int = 4) -> str:
    """A value and its unit, which may be empty."""
    return f"{number(value, digits)} {unit}".rstrip()


def count(amount: int, noun: str) -> str:
    """An amount with its noun, as in "1 row" and "2 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def numbered_rows(numbers: Collection[int]) -> str:
    """Rows by their numbers, as in "row 3" and "rows 3, 8"."""
    return f"{'row' if len(numbers) == 1 else 'rows'} {listing(numbers)}"
