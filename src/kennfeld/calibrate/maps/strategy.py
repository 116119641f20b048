"""A calibration's functions with the values that were found, as export takes them."""

from collections.abc import Sequence
from dataclasses import replace

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.uses import with_parameters_named
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression, written
from kennfeld.core.maps import Map
from kennfeld.ecu.strategy import Strategy, shared_axes_of
from kennfeld.formats.ecu.dataset import EcuDataset


def strategy_of(grid: Grid, values: Floats, derived: Sequence[Map]) -> Strategy:
    """Its outputs are the controls, and then the derived tables. It is valid where it was audited."""
    source = grid.source
    trees = dict(zip(grid.controls, map(with_parameters_named, source.functions.written_out), strict=True))
    for table in derived:
        trees[Channel(table.label, table.quantity.unit)] = (
            (table.label,),
            *(axis.name for axis in table.axes),
        )
    formulas = {output: Expression(written(tree), tree) for output, tree in trees.items()}

    inputs = {axis: (points[0], points[-1]) for axis, points in zip(grid.axes, grid.breakpoints, strict=True)}
    parameters = {scalar.quantity: scalar.value for scalar in grid.scalars(values)}
    named = {name for formula in formulas.values() for name in formula.names}
    for name, value in grid.constants.items():
        if name not in named:
            continue
        if name in source.channels:  # a fixed input
            inputs[source.channels[name]] = (value, value)
        else:
            stored = source.base.parameters.get(name) if isinstance(source.base, EcuDataset) else None
            parameters[Channel(name, stored.quantity.unit if stored else "")] = value

    tables = grid.kept | {table.label: table for table in (*grid.maps(values), *derived)}
    strategy = Strategy.parse(formulas, inputs=inputs, tables=tables, parameters=parameters)
    modes = {grid.axes[at].name: tuple(grid.breakpoints[at].tolist()) for at in grid.discrete_axes}
    return replace(strategy, shared_axes=shared_axes_of(source.base, tables), modes=modes)
