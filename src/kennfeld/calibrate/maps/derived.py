"""Tables that are filled with a prediction at the calibrated settings, such as the ECU's torque map."""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.uses import axis_number
from kennfeld.calibrate.problem.inputs import AllowedValues
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.calibrate.problem.settings import Calibrate, DerivedTable
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.expressions import Expression, as_operand
from kennfeld.core.formulas.scope import Scope, match_name
from kennfeld.core.maps import Map, grid_points
from kennfeld.models.model import Model


@dataclass(frozen=True, eq=False)
class Derived:
    """One such table, before it has its values.

    Attributes:
        positions: Its cells, on the calibration's axes.
    """

    table: Map
    expression: Expression
    positions: Floats
    allowed: AllowedValues

    def filled(self, model: Model, grid: Grid, values: Floats) -> tuple[Map, Flags]:
        """The table for these values of the optimised ones, and its cells outside the measured region."""
        quantity = Quantity.of(model, self.expression, demands=grid.demand_names)
        x = grid.looked_up(values, self.positions)
        predicted = quantity.evaluate(x)
        low, high = self.allowed.ends
        is_wrong = ~np.isfinite(predicted) | (predicted < low) | (predicted > high)
        if is_wrong.any():
            at = int(is_wrong.argmax())
            raise InputError(
                f"the ECU cannot store the prediction {predicted[at]:g} at {grid.place(self.positions[at])}",
                place=f"derived.{self.table.label}",
                value=float(predicted[at]),
                remedy="check the label and its unit",
            )
        region = model.region([response.channel.name for response in quantity.responses])
        is_outside = ~region.contains(grid.model_inputs(x))
        shape = self.table.values.shape
        table = replace(self.table, values=self.allowed.rounded(predicted).reshape(shape))
        return table, is_outside.reshape(shape)


def derived_tables(settings: Calibrate, grid: Grid, scope: Scope) -> tuple[Derived, ...]:
    """Check the settings of `derived`."""
    found = []
    for label, own in settings.derived.items():
        with located(f"derived.{label}"):
            if any(use.lookup.label == label for use in grid.source.functions.uses):
                raise InputError(
                    "a function looks it up, so it cannot be filled afterwards", remedy="remove one"
                )
            found.append(_derived(label, own, grid, scope))
    return tuple(found)


def _require_measured(grid: Grid, axis: int, value: float) -> None:
    """An axis is held within its measured range, as a fixed input is, and the mode at one of the modes."""
    name = grid.axes[axis].name
    breakpoints = grid.breakpoints[axis]
    if axis in grid.discrete_axes and value not in breakpoints:
        raise InputError(
            f'"{name}" = {value:g} is not a mode',
            place="at",
            value=value,
            remedy=f"choose one of {listing(f'{mode:g}' for mode in breakpoints)}",
        )
    low, high = grid.source.measured.get(name, breakpoints[[0, -1]])  # a demand has only breakpoints
    if not low <= value <= high:
        kind = "measured" if name in grid.source.measured else "calibrated"
        raise InputError(
            f'"{name}" = {value:g} is outside its {kind} range, {low:g} to {high:g}',
            place="at",
            value=value,
            remedy="choose a value within it",
        )


def _derived(label: str, settings: DerivedTable, grid: Grid, scope: Scope) -> Derived:
    channels = {
        channel.name: channel for channel in (*(d.channel for d in scope.derivations), *scope.outputs)
    }
    response = channels[match_name(settings.response, list(channels), "an output")]
    names = [axis.name for axis in grid.axes]
    own_axes = [axis_number(name, names) for name in settings.axes or names[:2]]
    held = {axis_number(name, names): value for name, value in settings.at.items()}
    for at, name in enumerate(names):
        if own_axes.count(at) + (at in held) != 1:
            raise InputError(
                f'"{name}" must be either one of its axes, or held at one value',
                remedy=f"give it once, under axes or as in at = {{ {name} = {grid.breakpoints[at][0]:g} }}",
            )
    for at, value in held.items():
        _require_measured(grid, at, value)
    cells = {names[at]: grid.breakpoints[at].tolist() for at in own_axes}
    table = grid.source.derived(label, response, cells, (settings.axes or {}).values())

    positions = np.zeros((table.values.size, len(names)))
    positions[:, own_axes] = grid_points(table.breakpoints)
    positions[:, list(held)] = list(held.values())
    return Derived(
        table=table,
        expression=scope.written_out(Expression.parse(as_operand(response.name))),
        positions=positions,
        allowed=AllowedValues(resolution=settings.resolution, storable=table.storable),
    )
