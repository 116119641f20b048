"""Cells without hits: no row lies nearer to them than to another cell.

The fit continues the surface into such cells, and can give them values that were never measured.
They are therefore set afterwards, which leaves the cells with hits at their fitted values.
A cell with fewer than `min_hits` counts as one without.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.lookup import look_up
from kennfeld.core.maps import grid_points
from kennfeld.models.tables.lookups import FittedTable, Lookups
from kennfeld.models.tables.rules import Rules
from kennfeld.models.tables.settings import Table


def with_hits(lookups: Lookups, x: Floats) -> Lookups:
    """The same tables, with the number of the rows `x` that lie nearest to each cell."""
    hits = {table.label: np.zeros(table.values.shape) for table in lookups.tables}
    for table, position in lookups.positions(x):
        pairs = zip(table.breakpoints, position, strict=True)
        cells = [np.searchsorted((axis[1:] + axis[:-1]) / 2, along) for axis, along in pairs]
        np.add.at(hits[table.label], tuple(cells[::-1]), 1)
    return replace(lookups, tables=tuple(replace(table, hits=hits[table.label]) for table in lookups.tables))


def without_extrapolation(fitted: Lookups, settings: Sequence[Table], x: Floats) -> Lookups:
    """The tables as they are written: rounded, and with each empty cell at its base or its `start`.

    Without either, it stays within the values of the cells with hits.
    """
    lookups = with_hits(fitted, x)
    # A change in one table moves the hits of a table that is looked up with it. Each pass settles one level.
    for _ in settings:
        tables = tuple(
            _finished(replace(table, hits=counted.hits), own)
            for table, counted, own in zip(fitted.tables, lookups.tables, settings, strict=True)
        )
        lookups = with_hits(replace(fitted, tables=tables), x)
    return lookups


def _finished(table: FittedTable, settings: Table) -> FittedTable:
    rules = Rules.of(table, settings)
    if table.base is None:
        values = _with_empty_cells_set(table, settings).values
    else:
        values = rules.nearest(table.values, weights=table.hits)
    values = rules.imposed(values, first=table.visited)
    return replace(table, values=values, at_limit=rules.binding(values) & table.visited)


def _with_empty_cells_set(table: FittedTable, settings: Table) -> FittedTable:
    """For a table that the dataset does not have. The rules of any other hold these cells at their base."""
    has_hits = table.visited
    if settings.fixed or has_hits.all():
        return table
    if settings.start is None:
        if not has_hits.any():
            raise InputError(
                f"no cell has {table.min_hits} hits",
                place=table.label,
                remedy="lower min_hits, or give a start",
            )
        measured = table.values[has_hits]
        return replace(table, values=np.clip(table.values, measured.min(), measured.max()))

    # `range` and `monotonic` go before `start`: each cell with hits bounds those before and after it.
    start = _start_values(table, settings)
    lower = np.where(has_hits, table.values, -np.inf)
    upper = np.where(has_hits, table.values, np.inf)
    for letter, direction in settings.monotonic.items():
        axis = -1 - "xy".index(letter)
        is_rising = direction == "rising"
        start = _running(np.maximum, start, axis, forwards=is_rising)
        lower = _running(np.maximum, lower, axis, forwards=is_rising)
        upper = _running(np.minimum, upper, axis, forwards=not is_rising)
    if settings.range:
        start = np.clip(start, *settings.range)
    return replace(table, values=np.where(has_hits, table.values, np.clip(start, lower, upper)))


def _start_values(table: FittedTable, settings: Table) -> Floats:
    """`start` at the table's breakpoints, which the fit may have moved."""
    start = np.array(settings.start, dtype=float)
    if start.ndim == 0:
        return np.full(table.values.shape, start)
    given = tuple(np.array(axis) for axis in (settings.x, settings.y)[: start.ndim])
    position = grid_points(table.breakpoints).T[: start.ndim]
    return np.asarray(look_up(given, start, *position).reshape(table.values.shape))


def _running(extreme: np.ufunc, values: Floats, axis: int, *, forwards: bool) -> Floats:
    """The running maximum or minimum along an axis, from its first cell or from its last."""
    if forwards:
        return extreme.accumulate(values, axis=axis)
    return np.flip(extreme.accumulate(np.flip(values, axis), axis=axis), axis)
