"""The report on fitted tables and parameters: values, changes, hits and standard errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.maps import Map
from kennfeld.models.tables.lookups import FittedParameter, FittedTable
from kennfeld.report.page import (
    Block,
    Figures,
    Heading,
    ReportTable,
    Section,
    Tabs,
    Text,
    Tile,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.maps import change_figures, map_figures, map_table

_MANY_SPIKES = 0.05  # of the rows


def tables_section(tables: Sequence[FittedTable]) -> Section:
    """Each fitted table, with the number of rows that back each of its cells."""
    text = (
        "A cell's hits are the rows that lie nearer to it than to another cell. A shaded cell has too few. "
        "It keeps its base or start value. Without one it continues its neighbours, within the values of "
        "the cells that have hits."
    )
    blocks: list[Block] = [Text(text)]
    for table in tables:
        blocks.append(Heading(f"{table.label}: {table.quantity.header}"))
        blocks += [Text(_description(table)), Tabs(_views(table))]
    cautions = [caution for table in tables for caution in _cautions(table)]
    rows = tables[0].hits.sum() + tables[0].spikes
    if tables[0].spikes > _MANY_SPIKES * rows:
        cautions.append(
            f"{count(tables[0].spikes, 'row')} of {rows:,.0f} were taken for spikes. So many may mean "
            "transients, a wrong delay or an input that is missing."
        )
    tiles = [
        Tile(f"{_changed(table).sum()} of {table.values.size}", f"cells of {table.label} changed")
        for table in tables
        if _changed(table).any()
    ]
    return Section("Fitted tables", blocks, tiles=tiles, cautions=cautions)


def parameters_section(parameters: Sequence[FittedParameter]) -> Section:
    """Each scalar of the formula, with its standard error."""
    header = ["Parameter", "Value", "Standard error", "In the dataset", "Unit"]
    rows = []
    for parameter in parameters:
        error = "fixed" if np.isnan(parameter.standard_error) else number(parameter.standard_error, 2)
        base = "" if parameter.base is None else number(parameter.base, 6)
        rows.append([parameter.name, number(parameter.value, 6), error, base, parameter.unit])
    cautions = [
        f"{parameter.name} lies on an end of its range, so its standard error says little."
        for parameter in parameters
        if parameter.at_limit
    ]
    return Section("Fitted parameters", [ReportTable(header, rows)], cautions=cautions)


def _changed(table: FittedTable) -> Flags:
    if table.base is None:
        return np.zeros(table.values.shape, dtype=bool)
    return np.asarray(table.values != table.base)


def _is_kept(table: FittedTable) -> bool:
    """Was it only looked up?"""
    if table.standard_errors is None:
        return False
    return bool(table.visited.any() and np.isnan(table.standard_errors).all())


def _description(table: FittedTable) -> str:
    if _is_kept(table):
        return "It was not fitted."
    text = f"Its smoothness is {number(table.smoothness, 2)}."
    if table.base is not None:
        change = table.values - table.base
        largest = with_unit(float(change.flat[np.abs(change).argmax()]), table.quantity.unit)
        smoothness = number(table.smoothness, 2)
        text = f"The largest change is {largest}. The smoothness of the change is {smoothness}."
    if table.spikes:
        text += f" The fit left out {count(table.spikes, 'row')} as spikes."
    if table.storable:
        text += f" {table.storable.describe()}"
    return text


def _views(table: FittedTable) -> list[tuple[str, list[Block]]]:
    empty = ~table.visited
    mark = "No hits" if table.min_hits == 1 else "Too few hits"
    values: list[Block] = [Figures(map_figures(table.map, {mark: empty})), map_table(table.map, empty)]
    views = [("Values", values)]
    if table.base is not None and not _is_kept(table):
        figures = change_figures(replace(table.map, values=table.base), table.map)
        views.append(("Change", [Figures(figures), _grid(table.map, table.values - table.base, empty)]))
    views.append(("Hits", [map_table(replace(table.map, values=table.hits), empty)]))
    if table.standard_errors is not None and not _is_kept(table):
        views.append(("Standard error", [_grid(table.map, table.standard_errors, empty)]))
    if table.at_limit is not None and table.at_limit.any():
        note = Text("A shaded cell lies on a bound of the table's settings.")
        views.append(("At a limit", [note, map_table(table.map, table.at_limit)]))
    return views


def _grid(table: Map, values: Floats, flagged: Flags) -> ReportTable:
    """Numbers to three digits in the layout of a table. NaN is left blank."""
    layout = map_table(table, flagged)
    rows = [
        [row[0], *("" if np.isnan(value) else number(value, 3) for value in own)]
        for row, own in zip(layout.rows, np.atleast_2d(values), strict=True)
    ]
    return replace(layout, rows=rows)


def _cautions(table: FittedTable) -> list[str]:
    if _is_kept(table):
        return []
    cautions = []
    empty = ~table.visited
    if empty.any():
        hits = "no hits" if table.min_hits == 1 else f"fewer than {table.min_hits} hits"
        treatment = "keep their start value" if table.has_start else "follow their neighbours"
        if table.base is not None:
            treatment = "are as they were"
        cells = count(int(empty.sum()), "cell")
        cautions.append(f"{table.label} has {hits} in {cells} of {empty.size}. Such cells {treatment}.")
    if table.base is not None and table.at_limit is not None and table.at_limit.any():
        cells = count(int(table.at_limit.sum()), "cell")
        cautions.append(
            f"In {cells}, {table.label} lies on a bound of its settings, and may need more change."
        )
    if table.beyond:
        rows = count(table.beyond, "row")
        cautions.append(f"{table.label} is scored on, but not fitted to, {rows} beyond its axes.")
    return cautions
