"""Where a fit of tables begins: the rows that it can use, the first breakpoints and the first values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.expressions import written
from kennfeld.core.maps import grid_points
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.tables.fitting import readable
from kennfeld.models.tables.lookups import FittedTable, Lookups, calls, parsed
from kennfeld.models.tables.settings import Table
from kennfeld.models.tables.structure import Structure

MAX_CELLS = 2000
_OVERHANG = 0.05  # of the outermost gap: a bench never hits a set point exactly
_MIN_ROWS = 4
_REACH = 10  # lengths of an axis


def rows_within(training: Training, sample: Sample, structure: Structure) -> Flags:
    """The rows whose inputs lie within the given breakpoints. The others would drag the edge cells along."""
    box = training.boundary
    names = [channel.name for channel in training.inputs]
    raw = (box.low + box.high + sample.x * box.span) / 2
    expression = parsed(structure.formula, tuple(structure.tables))
    within = np.ones(len(sample.y), dtype=bool)
    for label, table in structure.tables.items():
        if table.fixed:
            continue
        for operands in calls(expression, label):
            for axis, operand in zip((table.x, table.y), operands, strict=False):
                if isinstance(axis, tuple) and isinstance(operand, str):
                    along = raw[:, names.index(operand)]
                    within &= along >= axis[0] - _OVERHANG * (axis[1] - axis[0])
                    within &= along <= axis[-1] + _OVERHANG * (axis[-1] - axis[-2])
    if within.sum() < _MIN_ROWS:
        raise InputError(
            "hardly a row lies within the breakpoints", remedy="check their order and their units"
        )
    return within


def first_lookups(training: Training, sample: Sample, structure: Structure, transform: Transform) -> Lookups:
    """The tables with their first values, and with breakpoints over where the formula looks them up."""
    formula = structure.formula
    tables = structure.tables
    channels = {channel.name: channel for channel in training.inputs}
    expression = parsed(formula, tuple(tables))
    started: list[FittedTable] = []
    for label, table in tables.items():
        operands = calls(expression, label)[0]
        axes = tuple(channels[o] if isinstance(o, str) else Channel(written(o)) for o in operands)
        breakpoints = _first_breakpoints(table)[: len(axes)]
        # The first table starts at the response's mean, and the others as neutral factors.
        values = _first_values(table, breakpoints, default=1.0 if started else sample.y.mean())
        stored = structure.bases.get(label)
        quantity = Channel(label, table.unit)
        is_whole_formula = len(tables) == 1 and expression.tree == ((label,), *operands)
        if is_whole_formula:
            quantity = Channel(sample.channel.name, table.unit or sample.channel.unit)
        first = FittedTable(
            label=label,
            breakpoints=breakpoints,
            values=values,
            quantity=quantity,
            axes=axes,
            hits=np.zeros_like(values),
            smoothness=0.0,
            base=None if stored is None else stored.values.reshape(values.shape),
            storable=None if stored is None else stored.storable,
            min_hits=table.min_hits,
        )
        started.append(first)

    cells = sum(table.values.size for table in started)
    if cells > MAX_CELLS:
        raise InputError(
            f"{cells} cells are more than the limit of {MAX_CELLS}", remedy="use fewer breakpoints"
        )
    box = training.boundary
    lookups = Lookups(
        formula=formula,
        inputs=tuple(channels),
        centre=(box.low + box.high) / 2,
        half_span=box.span / 2,
        offset=transform.centre,
        scale=transform.scale,
        tables=tuple(started),
        covariance_root=np.zeros((0, 0)),
    )
    return spread_over_use(lookups, list(tables.values()), sample.x, resample=False)


def _first_breakpoints(table: Table) -> tuple[Floats, ...]:
    """Those of x and y. Where only a count is given, they are 0, 1, 2 and so on, until they are spread."""
    y = table.y
    if y is None:
        y = table.x if isinstance(table.x, int) else Table().x
    return tuple(
        np.arange(axis, dtype=float) if isinstance(axis, int) else np.array(axis) for axis in (table.x, y)
    )


def _first_values(table: Table, breakpoints: tuple[Floats, ...], default: float) -> Floats:
    shape = [len(axis) for axis in reversed(breakpoints)]
    values: Floats = np.zeros(shape) + (default if table.start is None else table.start)
    if table.range:
        return np.clip(values, *table.range)
    return values


def with_sloping_ends(table: FittedTable, axes: Sequence[int]) -> FittedTable:
    """The table with a far breakpoint added to each end of these axes, which continues the slope there."""
    breakpoints = list(table.breakpoints)
    values = table.values
    for axis in axes:
        points = breakpoints[axis]
        reach = _REACH * np.ptp(points)
        cells = np.moveaxis(values, -1 - axis, 0)
        first = cells[0] - reach * (cells[1] - cells[0]) / (points[1] - points[0])
        last = cells[-1] + reach * (cells[-1] - cells[-2]) / (points[-1] - points[-2])
        values = np.moveaxis(np.array([first, *cells, last]), 0, -1 - axis)
        breakpoints[axis] = np.array([points[0] - reach, *points, points[-1] + reach])
    return replace(
        table,
        breakpoints=tuple(breakpoints),
        values=values,
        hits=np.zeros_like(values),
        base=None,
        storable=None,
    )


def spread_over_use(
    lookups: Lookups, settings: Sequence[Table], x: Floats, *, resample: bool = True
) -> Lookups:
    """Where only their count is given, spread the breakpoints over the positions that are looked up."""
    for at, (table, own) in enumerate(zip(lookups.tables, settings, strict=True)):
        used = np.hstack([position for other, position in lookups.positions(x) if other.label == table.label])
        with located(table.label):
            spread = tuple(map(_spread, (own.x, own.y), table.breakpoints, used))
        values = table.values
        if resample and not table.is_parameter:
            values = table(*grid_points(spread).T).reshape(values.shape)
        lookups = lookups.with_table(at, replace(table, breakpoints=spread, values=values))
    return lookups


def _spread(given: int | Sequence[float] | None, points: Floats, used: Floats) -> Floats:
    """The given breakpoints, or as many as `points` evenly over the values in use."""
    if isinstance(given, Sequence):
        return points
    span = float(np.ptp(used))
    if not 0 < span < np.inf:
        raise InputError(
            "it is looked up at one place, or at none that is a number", remedy="list its breakpoints"
        )
    return np.asarray(readable(np.linspace(used.min(), used.max(), len(points)), span))
