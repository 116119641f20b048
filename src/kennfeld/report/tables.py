"""The report on fitted tables."""

from collections.abc import Sequence
from dataclasses import replace

from kennfeld.models.tables.lookups import FittedTable
from kennfeld.report.fields import map_figures, map_table
from kennfeld.report.page import Block, Figures, Heading, Section, Tabs, Text, count, number


def tables_section(tables: Sequence[FittedTable]) -> Section:
    """Each table, with the rows that back each of its cells."""
    text = (
        "A shaded cell has no hits: no row lies nearer to it than to another cell. It keeps its start value. "
        "Without one it continues its neighbours, within the values of the cells that have hits."
    )
    blocks: list[Block] = [Text(text)]
    for table in tables:
        empty, fitted = table.hits == 0, table.map
        values: list[Block] = [Figures(map_figures(fitted, {"No hits": empty})), map_table(fitted, empty)]
        blocks += [
            Heading(f"{table.label}: {table.quantity.header}"),
            Text(f"Smoothness {number(table.smoothness, 2)}."),
            Tabs([("Values", values), ("Hits", [map_table(replace(fitted, values=table.hits), empty)])]),
        ]
    cautions = [
        f"{table.label} has no hits in {count(int((table.hits == 0).sum()), 'cell')} of {table.hits.size}. "
        + ("Such cells keep their start value." if table.has_start else "Such cells follow their neighbours.")
        for table in tables
        if not table.hits.all()
    ]
    cautions += [
        f"{table.label} is scored on, but not fitted to, {count(table.beyond, 'row')} beyond its axes."
        for table in tables
        if table.beyond
    ]
    return Section("Fitted tables", blocks, cautions=cautions)
