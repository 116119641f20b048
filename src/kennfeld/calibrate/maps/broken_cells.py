"""Which cells of a table break which rule, for an editor to mark.

The audit alone decides whether maps pass. This only tells where its findings lie in each table.
A limit is checked between the cells too, so each audit point that breaks it counts for the nearest cell.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.audit import STEP_ROUND_OFF, range_excess
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.values import flat_values
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.maps import Map

_ROUND_OFF = 1e-9  # of an axis's range


def broken_cells(
    calibration: Calibration, optimised: Calibration, problem: MapProblem
) -> list[dict[str, Flags]]:
    """For each of `calibration.tables`: by rule, the cells that break it, with x running fastest.

    A budget over a cycle belongs to no cell. Nor does a limit in a table that is looked up at a formula.

    Args:
        optimised: The calibration before its edits by hand.
        problem: What that one solved.

    Example:
        >>> from kennfeld.calibrate import Calibrate, optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "torque": 100 + spark}
        >>> model = Polynomial(degree=1).fit(data, inputs=["speed", "spark"], outputs=["torque"])
        >>> maps = {"spark": {"resolution": 1, "edits": [{"at": [4000], "value": 31}]}}
        >>> axes = {"speed": [2000, 4000]}
        >>> settings = Calibrate(maximize="torque", limits=["spark <= 30.6"], axes=axes, maps=maps)
        >>> optimised = optimise_maps(model, settings.unedited())
        >>> broken_cells(optimise_maps(model, settings), optimised, MapProblem.of(model, settings.unedited()))
        [{'spark <= 30.6': array([False,  True])}]
    """
    if not calibration.audit.violations:
        return [{} for _ in calibration.tables]
    grid = problem.grid
    values = flat_values([*calibration.tables, *calibration.scalars])
    problem = problem.releasing(calibration.extrapolated.ravel())

    points_by_rule = {limit.text: limit.margin.ravel() < 0 for limit in calibration.audit.limits}
    points_by_rule["the edge of the measured region"] = _points_outside_boundary(problem, values)
    is_beyond_range = range_excess(grid, values) > 0
    lows = grid.split(grid.low)
    highs = grid.split(grid.high)

    found = []
    for position, stored in enumerate(calibration.tables):
        table = grid.tables[position]
        own = stored.values.ravel()
        broken = dict(_cells_beyond_step_rules(table, own, grid.table_scales[position]))
        # The optimiser's own values are allowed, also those of a base that lie between the steps.
        is_edited = own != optimised.tables[position].values.ravel()
        gaps = table.distance_from_allowed(own, lows[position], highs[position])
        broken["its range, steps or largest change"] = is_edited & (gaps > 0)

        for rule, is_broken in points_by_rule.items():
            broken[rule] = _cells_near(grid, table, stored, is_broken)
        for use in grid.source.functions.uses:
            if use.lookup.label == stored.label:
                rule = f"the measured range of {grid.controls[use.control].name}"
                broken[rule] = _cells_near(grid, table, stored, is_beyond_range[:, use.control])
        found.append({rule: cells for rule, cells in broken.items() if cells.any()})
    return found


def _points_outside_boundary(problem: MapProblem, values: Floats) -> Flags:
    """The audit points of the cells whose settings have left the measured region."""
    is_outside = np.zeros(len(problem.grid.positions), dtype=bool)
    is_outside[problem.grid.cell_points[problem.cell_region.cells_outside_boundary(values)]] = True
    return is_outside


def _cells_beyond_step_rules(
    table: CalibratedTable, values: Floats, scale: float
) -> Iterator[tuple[str, Flags]]:
    """Both cells of each pair that breaks a rule between neighbours."""
    edges = table.edges
    for rule in table.rules:
        is_broken = table.step_excess(rule, values) > STEP_ROUND_OFF * scale
        cells = np.zeros(table.size, dtype=bool)
        cells[edges.lower[is_broken]] = True
        cells[edges.upper[is_broken]] = True
        yield rule.name, cells


def _cells_near(grid: Grid, table: CalibratedTable, stored: Map, is_broken: Flags) -> Flags:
    """The cells nearest to these audit points. A table of some modes is not read in the others."""
    if None in table.axes:
        return np.zeros(table.size, dtype=bool)
    points = grid.positions[is_broken]
    modes = grid.source.functions.modes_of(stored.label)
    if modes:
        points = points[np.isin(points[:, grid.mode_axis], modes)]
    own_axes = [axis for axis in table.axes if axis is not None]
    return _nearest_cells(stored, points[:, own_axes]).ravel()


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
