"""A report as JSON data, with its numbers formatted. Both the HTML page and the workbench show this.

All text in it is plain text, which whoever shows it must escape.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from kennfeld.report.figure import Figure
from kennfeld.report.order import Topic, in_reading_order, topic_of
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    Overview,
    ReportTable,
    Section,
    Tabs,
    Text,
    Tone,
    number,
)


class _Serialised(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)


class TextOut(_Serialised):
    """A heading or a paragraph."""

    kind: Literal["heading", "text"]
    text: str


class BulletsOut(_Serialised):
    kind: Literal["bullets"] = "bullets"
    items: list[str]


class CellOut(_Serialised):
    text: str
    is_number: bool
    is_flagged: bool


class TableOut(_Serialised):
    """In a grid, the first column holds breakpoints, as the header does."""

    kind: Literal["table"] = "table"
    header: list[str]
    rows: list[list[CellOut]]
    is_grid: bool


class FigureOut(_Serialised):
    """`plotly` is the JSON text of the figure's data and layout. It is parsed only when it is drawn."""

    height: int
    plotly: str


class FiguresOut(_Serialised):
    kind: Literal["figures"] = "figures"
    figures: list[FigureOut]


class TabOut(_Serialised):
    name: str
    blocks: list["BlockOut"]


class TabsOut(_Serialised):
    kind: Literal["tabs"] = "tabs"
    tabs: list[TabOut]


BlockOut: TypeAlias = Annotated[
    TextOut | BulletsOut | TableOut | FiguresOut | TabsOut, Field(discriminator="kind")
]


class SectionOut(_Serialised):
    key: str
    topic: Topic
    title: str
    blocks: list[BlockOut]


class VerdictOut(_Serialised):
    tone: Tone
    headline: str
    sentence: str


class TileOut(_Serialised):
    value: str
    caption: str


class OverviewOut(_Serialised):
    """The verdict, the key figures, and what a reader must know before trusting them."""

    verdict: VerdictOut | None
    tiles: list[TileOut]
    cautions: list[str]


class FileOut(_Serialised):
    """A file that was written beside the report, and what it is for."""

    name: str
    purpose: str


class ReportOut(_Serialised):
    """A whole report, with its sections in reading order."""

    title: str
    description: str
    overview: OverviewOut
    files: list[FileOut]
    sections: list[SectionOut]


def report_out(
    title: str, description: str, sections: Sequence[Section], files: Sequence[FileOut] = ()
) -> ReportOut:
    """The report of these sections, which are in the order of their stages."""
    serialised = [
        SectionOut(
            key=section.key, topic=topic_of(section), title=section.title, blocks=_blocks_out(section.blocks)
        )
        for section in in_reading_order(sections)
    ]
    return ReportOut(
        title=title,
        description=description,
        overview=_overview_out(Overview.of(sections)),
        files=list(files),
        sections=serialised,
    )


def _blocks_out(blocks: Sequence[Block]) -> list[BlockOut]:
    return [_block_out(block) for block in blocks]


def figure_out(figure: Figure) -> FigureOut:
    """One figure. Its JSON holds no "<", so it can stand inside a script element."""
    from plotly.io.json import to_json_plotly

    text = to_json_plotly(figure.as_dict()).replace("<", "\\u003c")
    return FigureOut(height=figure.height, plotly=text)


def _overview_out(overview: Overview) -> OverviewOut:
    verdict = VerdictOut(**overview.verdict._asdict()) if overview.verdict else None
    tiles = [TileOut(value=value, caption=caption) for value, caption in overview.tiles]
    return OverviewOut(verdict=verdict, tiles=tiles, cautions=list(overview.cautions))


def _block_out(block: Block) -> BlockOut:
    match block:
        case Heading():
            return TextOut(kind="heading", text=block.text)
        case Text():
            return TextOut(kind="text", text=block.text)
        case Bullets():
            return BulletsOut(items=list(block.items))
        case ReportTable():
            return _table_out(block)
        case Figures():
            return FiguresOut(figures=[figure_out(figure) for figure in block.figures])
        case Tabs():
            return TabsOut(tabs=[TabOut(name=name, blocks=_blocks_out(inner)) for name, inner in block.tabs])


def _table_out(table: ReportTable) -> TableOut:
    def cell_out(row: int, column: int) -> CellOut:
        cell = table.rows[row][column]
        return CellOut(
            text=number(cell), is_number=not isinstance(cell, str), is_flagged=(row, column) in table.flagged
        )

    rows = [[cell_out(row, column) for column in range(len(cells))] for row, cells in enumerate(table.rows)]
    return TableOut(header=list(table.header), rows=rows, is_grid=table.is_grid)
