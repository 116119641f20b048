"""The inverse of a table along its last axis, such as the load for a torque from the torque at a load.

An ECU converts back and forth between such a pair, so the second must invert the first table as it is
flashed, and not the engine or a model of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map, grid_points, round_to_step

DEFAULT_BREAKPOINTS = 16

_SUBDIVISIONS = 4


@dataclass(frozen=True, eq=False)
class Inverse:
    """An inverse table, and how well it inverts.

    Attributes:
        map: Its last axis is the other table's quantity, and its values are that table's last axis.
        out_of_reach: The cells whose demand the other table does not reach. They hold the end of its axis.
        round_trip: The largest difference between a demand and the other table at the looked-up value,
            on a grid four times finer, among the cells that are within reach.
        round_trip_at_edge: The same for every demand within reach. Next to a cell that is out of reach,
            the interpolation cuts a corner.
    """

    map: Map
    out_of_reach: Flags
    round_trip: float
    round_trip_at_edge: float


def invert_table(
    table: Map,
    label: str,
    demands: Sequence[float] | int = DEFAULT_BREAKPOINTS,
    resolution: float | None = None,
) -> Inverse:
    """The table that gives, for a demanded value of `table`, the position on its last axis.

    Args:
        table: A curve or a map that rises or falls throughout along its last axis.
        label: Of the inverse.
        demands: Its breakpoints along that axis, or how many to spread over the values of `table`.
        resolution: The ECU's step; every value is a multiple of it.

    Returns:
        The inverse in `map`, the cells that are out of reach, and the error of the round trip.

    Example:
        >>> torque = Map("KF_TORQUE", x=[1000, 3000], y=[20, 100], values=[[10, 20], [90, 100]])
        >>> invert_table(torque, "KF_LOAD", demands=[30, 60]).map.values.tolist()
        [[40.0, 30.0], [70.0, 60.0]]
    """
    axis = table.breakpoints[-1]
    columns = table.values.reshape(len(axis), -1)  # one for each x of a map
    direction = _direction(table, columns)
    if isinstance(demands, int):
        if demands < 2:
            raise InputError(f"{label} cannot have {demands} breakpoints", remedy="give at least 2 demands")
        levels = np.linspace(columns.min(), columns.max(), demands)
        levels = round_to_step(levels, 10.0 ** np.floor(np.log10((levels[1] - levels[0]) / 10)))
    else:
        levels = np.array(demands, dtype=float)

    values = np.column_stack([np.interp(direction * levels, direction * own, axis) for own in columns.T])
    if resolution:
        # Rounding must not leave the axis, beyond which nothing is known.
        lowest = np.ceil(axis[0] / resolution - 1e-9) * resolution
        highest = np.floor(axis[-1] / resolution + 1e-9) * resolution
        if lowest >= highest:
            raise InputError(
                f"a resolution of {resolution:g} is too coarse for {table.axes[-1].name} "
                f"from {axis[0]:g} to {axis[-1]:g}",
                remedy=f"give the step of {table.axes[-1].header}",
            )
        values = round_to_step(np.clip(values, lowest, highest), resolution)
    out_of_reach = (levels[:, None] < columns.min(axis=0)) | (levels[:, None] > columns.max(axis=0))
    if out_of_reach.all():
        raise InputError(
            f"{table.label} reaches none of the demands",
            remedy=f"choose them between {columns.min():g} and {columns.max():g}",
        )

    is_curve = table.y is None
    inverse = Map(
        label=label,
        x=levels if is_curve else table.x,
        y=None if is_curve else levels,
        values=values[:, 0] if is_curve else values,
        quantity=table.axes[-1],
        axes=(*table.axes[:-1], table.quantity),
    )
    out_of_reach = out_of_reach.reshape(inverse.values.shape)
    inner, edge = _round_trip(table, inverse, out_of_reach)
    return Inverse(map=inverse, out_of_reach=out_of_reach, round_trip=inner, round_trip_at_edge=edge)


def _direction(table: Map, columns: Floats) -> int:
    """1 if the table rises along its last axis, and -1 if it falls. Raises if it does neither."""
    steps = np.diff(columns, axis=0)
    direction = 1 if steps.sum() >= 0 else -1
    wrong = np.argwhere(direction * steps <= 0)
    if not len(wrong):
        return direction
    row, column = wrong[0]
    axis = table.breakpoints[-1]
    place = f"from {table.axes[-1].name} = {axis[row]:g} to {axis[row + 1]:g}"
    if table.y is not None:
        place += f" at {table.axes[0].name} = {table.x[column]:g}"
    raise InputError(
        f"{table.label} does not {'rise' if direction > 0 else 'fall'} {place}, so it has no inverse",
        remedy="limit the steps of the maps that it depends on, or use fewer breakpoints",
    )


def _round_trip(table: Map, inverse: Map, out_of_reach: Flags) -> tuple[float, float]:
    """The largest error away from the cells that are out of reach, and that of any demand within reach."""
    fine = [
        np.interp(np.arange(0, len(axis) - 0.99, 1 / _SUBDIVISIONS), np.arange(len(axis)), axis)
        for axis in inverse.breakpoints
    ]
    *others, demands = grid_points(tuple(fine)).T

    def look_up(own: Map, last: Floats) -> Floats:
        return own(others[0], last) if others else own(last)

    errors = abs(look_up(table, look_up(inverse, demands)) - demands)
    ends = [look_up(table, np.full(len(demands), end)) for end in table.breakpoints[-1][[0, -1]]]
    is_within_reach = (demands >= np.minimum(*ends)) & (demands <= np.maximum(*ends))
    marks = Map(label="marks", x=inverse.x, y=inverse.y, values=out_of_reach.astype(float))
    is_inner = look_up(marks, demands) == 0
    return float(errors[is_inner].max(initial=0)), float(errors[is_within_reach].max(initial=0))
