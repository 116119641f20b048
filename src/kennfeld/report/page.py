"""The report as a tree of simple blocks, and its rendering as one HTML file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal, TypeAlias

from kennfeld.report.plots.figure import Figure

Tone: TypeAlias = Literal["good", "bad", "neutral"]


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
class Table:
    """Rows of text and numbers. `flagged` holds the (row, column) of each cell to be shaded."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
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


Block: TypeAlias = Heading | Text | Bullets | Table | Figures | Tabs


@dataclass(frozen=True)
class Section:
    """One stage's part of the report, and what it adds to the verdict.

    Attributes:
        verdict: A tone, a headline and a sentence. The last section that has one leads the page.
        tiles: Key figures, each a value and a caption.
        cautions: What a reader must know before trusting the result.
        key: The stage's entry in `results.json`.
    """

    title: str
    blocks: Sequence[Block]
    verdict: tuple[Tone, str, str] | None = None
    tiles: Sequence[tuple[str, str]] = field(default_factory=tuple)
    cautions: Sequence[str] = field(default_factory=tuple)
    key: str = ""


@dataclass(frozen=True)
class Overview:
    """What leads the page and the terminal's summary: the later a stage, the earlier its part."""

    verdict: tuple[Tone, str, str] | None
    tiles: Sequence[tuple[str, str]]
    cautions: Sequence[str]

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Overview":
        """Gather the sections' contributions. A bad verdict is never hidden by a later one."""
        latest = sections[::-1]
        verdicts = [section.verdict for section in latest if section.verdict]
        return cls(
            min(verdicts, key=lambda verdict: verdict[0] != "bad", default=None),
            [tile for section in latest for tile in section.tiles],
            [caution for section in latest for caution in section.cautions],
        )


def number(value: str | float | None, digits: int = 4) -> str:
    """A value as the report and the terminal show it; a dash where there is none."""
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value + 0:.{digits}g}"


def count(amount: int, noun: str) -> str:
    """ "1 row", "2 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def render(title: str, description: str, sections: Sequence[Section]) -> str:
    """A page that needs no network. All text is escaped."""
    from markupsafe import Markup

    assets = files("kennfeld.report") / "assets"
    page: str = (
        _templates()
        .get_template("report.html")
        .render(
            title=title,
            description=description,
            sections=sections,
            **vars(Overview.of(sections)),
            style=Markup(
                "".join((assets / name).read_text("utf-8") for name in ("report.css", "blocks.css"))
            ),
            behaviour=Markup((assets / "report.js").read_text("utf-8")),
            plotly=Markup((files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")),
        )
    )
    return page


def fragment(blocks: Sequence[Block]) -> str:
    """The blocks as they stand in the report. Each figure holds its JSON, to be drawn by the page."""
    show = _templates().get_template("blocks.html").module.show
    return "".join(map(show, blocks))


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup
    from plotly.io.json import to_json_plotly

    def script(figure: Figure) -> Markup:
        return Markup(to_json_plotly(figure.as_dict()).replace("<", "\\u003c"))

    environment = Environment(
        loader=PackageLoader("kennfeld.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "script": script, "kind": lambda block: type(block).__name__}
    return environment
