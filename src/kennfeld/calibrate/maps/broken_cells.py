"""Which cells of a table break which rule, for an editor to mark.

The audit alone decides whether maps pass. This only tells where its findings lie in each table.
A limit is checked between the cells too, so each audit point that breaks it counts for the nearest cell.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate, OptimisedTable
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.maps import Map, grid_points
from kennfeld.ecu.functions import called_labels

_ROUND_OFF = 1e-9  # of a table's largest value, or of an axis's range


def broken_cells(calibration: Calibration, settings: Calibrate, position: int) -> dict[str, Flags]:
    """By rule, the cells that break it, in the table at this position of `calibration.tables`.

    A budget over a cycle belongs to no cell. Nor does a limit in a table that is looked up at a formula.

    Example:
        >>> from kennfeld.calibrate import optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "torque": 100 + spark}
        >>> model = Polynomial(degree=1).fit(data, inputs=["speed", "spark"], outputs=["torque"])
        >>> maps = {"spark": {"resolution": 1, "edits": [{"at": [4000], "value": 31}]}}
        >>> axes = {"speed": [2000, 4000]}
        >>> settings = Calibrate(maximize="torque", limits=["spark <= 30.6"], axes=axes, maps=maps)
        >>> broken_cells(optimise_maps(model, settings), settings, 0)
        {'spark <= 30.6': array([False,  True])}
    """
    if not calibration.audit.violations:
        return {}
    table = calibration.tables[position]
    found = dict(_cells_beyond_limits(calibration, settings, table))
    found |= dict(_cells_beyond_own_rules(table, settings.optimised[position]))
    violated = {violation.rule for violation in calibration.audit.violations}
    found = {rule: cells for rule, cells in found.items() if rule in violated and cells.any()}

    # Of any other rule, the audit names only the worst place.
    limits = {limit.text for limit in calibration.audit.limits}
    others = [other.label for other in calibration.tables if other is not table]
    for violation in calibration.audit.violations:
        words = violation.rule.split()
        if violation.rule in found or violation.rule in limits or any(label in words for label in others):
            continue
        cells = _cell_named(table, violation.place)
        if cells.any():
            found[violation.rule] = cells
    return found


def _cells_beyond_limits(
    calibration: Calibration, settings: Calibrate, table: Map
) -> Iterator[tuple[str, Flags]]:
    names = [axis.name for axis in calibration.axes]
    if not all(axis.name in names for axis in table.axes):
        return
    points = grid_points(calibration.audit.breakpoints)
    is_read = _points_in_modes_of(table.label, settings, points)
    own_axes = [names.index(axis.name) for axis in table.axes]
    for limit in calibration.audit.limits:
        is_broken = (limit.margin.ravel() < 0) & is_read
        yield limit.text, _nearest_cells(table, points[is_broken][:, own_axes])


def _points_in_modes_of(label: str, settings: Calibrate, points: Floats) -> Flags:
    """The points at which the ECU reads this table: all, unless it serves only some modes."""
    is_read = np.zeros(len(points), dtype=bool)
    for variable, modes in settings.modes.items():
        mode_values = points[:, list(settings.axes).index(variable)]
        for function in settings.functions.values():
            by_mode = dict.fromkeys(modes, function) if isinstance(function, str) else function
            for mode, formula in by_mode.items():
                if label in called_labels(formula):
                    is_read |= mode_values == modes[mode]
    if not is_read.any():
        return np.ones(len(points), dtype=bool)
    return is_read


def _nearest_cells(table: Map, points: Floats) -> Flags:
    """A point halfway between cells counts for all of them, unless another point marks one already."""
    marked = np.zeros(table.values.shape, dtype=bool)
    halfway = []
    for point in np.unique(points, axis=0):
        by_axis = [_nearest(axis, at) for axis, at in zip(table.breakpoints, point, strict=True)]
        cells = list(product(*reversed(by_axis)))
        if len(cells) == 1:
            marked[cells[0]] = True
        else:
            halfway.append(cells)
    unexplained = [cells for cells in halfway if not any(marked[cell] for cell in cells)]
    for cells in unexplained:
        for cell in cells:
            marked[cell] = True
    return marked


def _nearest(axis: Floats, position: float) -> list[int]:
    distances = abs(axis - position)
    return list(np.flatnonzero(distances <= distances.min() + _ROUND_OFF * np.ptp(axis)))


def _cells_beyond_own_rules(table: Map, own: OptimisedTable) -> Iterator[tuple[str, Flags]]:
    """Both cells of each pair that breaks a rule between neighbours. The rules have the audit's names."""
    tolerance = _ROUND_OFF * abs(table.values).max()
    if own.max_step:
        cells = np.zeros(table.values.shape, dtype=bool)
        for axis in range(len(table.axes)):
            cells |= _both_ends(abs(_rises(table, axis)) > own.max_step + tolerance, axis)
        yield f"max_step of {table.label}", cells
    for name, slope in own.max_slope.items():
        axis = _axis_number(table, name)
        gaps = np.diff(table.breakpoints[axis])
        largest = slope * (gaps if axis == 0 else gaps[:, None])
        is_steep = abs(_rises(table, axis)) > largest + tolerance
        yield f"max_slope of {table.label} along {name}", _both_ends(is_steep, axis)
    for name, direction in own.monotonic.items():
        axis = _axis_number(table, name)
        sign = 1 if direction == "rising" else -1
        is_reversed = sign * _rises(table, axis) < -tolerance
        yield f"{table.label} {direction} along {name}", _both_ends(is_reversed, axis)
    if own.range:
        low, high = own.range
        is_beyond = (table.values < low - tolerance) | (table.values > high + tolerance)
        yield f"the range, steps and locks of {table.label}", is_beyond


def _axis_number(table: Map, name: str) -> int:
    """0 for x and 1 for y. An axis goes by its channel's name, or by its letter."""
    names = [axis.name.casefold() for axis in table.axes]
    if name.casefold() in names:
        return names.index(name.casefold())
    return ["x", "y"].index(name)


def _rises(table: Map, axis: int) -> Floats:
    """From each cell to the next along x (0) or y (1). The values have x as their last index."""
    return np.diff(table.values, axis=-1 - axis)


def _both_ends(pairs: Flags, axis: int) -> Flags:
    """The cells on both sides of these pairs of neighbours."""
    no_pair = np.zeros_like(np.take(pairs, [0], axis=-1 - axis))
    first_cells = np.concatenate([pairs, no_pair], axis=-1 - axis)
    second_cells = np.concatenate([no_pair, pairs], axis=-1 - axis)
    return np.asarray(first_cells | second_cells)


def _cell_named(table: Map, place: str) -> Flags:
    """The cell at a violation's place, such as "speed = 2000 rpm, load = 0.8"; none if it lies between."""
    parts = set(place.split(", "))
    is_there = []
    for position in grid_points(table.breakpoints):
        pairs = zip(table.axes, position, strict=True)
        is_there.append(all(f"{axis.name} = {at:g} {axis.unit}".rstrip() in parts for axis, at in pairs))
    return np.reshape(is_there, table.values.shape)
