"""Where maps are checked: a grid that is finer than their cells.

Beyond its breakpoints a map holds its edge values, which may break a limit there. So the grid reaches as far
as the cycles do, and as far as the breakpoints that the settings list under `axes`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.calibrate.maps.cells import Cells
from kennfeld.calibrate.maps.kinks import kinks_of_limits
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.inputs import midpoints
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.formulas.expressions import Limit

REFINEMENT = 4  # audit points in each gap between breakpoints

_MAX_AUDIT_POINTS = 200_000  # beyond them, each gap has only half as many


def audit_breakpoints(
    cells: Cells, settings: Calibrate, traces: Mapping[str, Trace], limits: Sequence[Limit]
) -> tuple[Floats, ...]:
    """Those of the audit grid, along each axis. They include the cells' own."""
    visited = np.vstack([cells.cell_positions, *(trace.positions for trace in traces.values())])
    reach = [np.append(visited[:, at], listed or []) for at, listed in enumerate(settings.axes.values())]
    for refinement in (REFINEMENT, REFINEMENT // 2):
        lines = [_refined(cells, at, along, refinement) for at, along in enumerate(reach)]
        if np.prod([len(line) for line in lines]) <= _MAX_AUDIT_POINTS:
            break
    # A limit that is itself a table may be strictest at one of that table's breakpoints.
    trees = [limit.excess.tree for limit in limits]
    for at, axis in enumerate(cells.axes):
        if at not in cells.discrete_axes:
            lines[at] = np.union1d(lines[at], kinks_of_limits(trees, axis.name, lines[at]))
    return tuple(lines)


def _refined(cells: Cells, at: int, reach: Floats, refinement: int) -> Floats:
    """Each gap of one axis, cut so that each gap of each map has `refinement` audit points."""
    axis = cells.breakpoints[at]
    if at in cells.discrete_axes:
        levels = cells.discrete_axes[at]
        return np.asarray(levels[(reach.min() <= levels) & (levels <= reach.max())])
    gaps = np.diff(axis)
    enclosing_gaps = []
    for own in cells.merged_from[at]:
        index = np.clip(np.searchsorted(own, midpoints(axis)) - 1, 0, len(own) - 2)
        enclosing_gaps.append(np.diff(own)[index])
    needed = np.ceil(refinement * gaps / np.min(enclosing_gaps, axis=0) - 1e-9)
    counts = np.clip(needed, 1, refinement).astype(int)
    parts = [
        start + gap * np.arange(count) / count
        for start, gap, count in zip(axis[:-1], gaps, counts, strict=True)
    ]
    parts.append(np.linspace(reach.min(), axis[0], refinement + 1))
    parts.append(np.linspace(axis[-1], reach.max(), refinement + 1))
    for table in cells.tables:
        if table.settings.levels and at in table.axes:  # both sides of each switch
            own = table.breakpoints_along(at)
            parts += [midpoints(own), midpoints(own) - 1e-6 * np.diff(own)]
    return np.unique(np.concatenate([*parts, axis[-1:]]))
