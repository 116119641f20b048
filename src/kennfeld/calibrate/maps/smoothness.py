"""What ties a map's cells to each other: the curvature penalty, following, and the rules for steps."""

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.controls import inwards
from kennfeld.calibrate.maps.nlp import Ties
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.core.arrays import Floats

SOLVER_MARGIN = 2e-6  # covers the solver's own tolerance
_FOLLOWING, _BARELY = 0.5, 1e-3  # weights that hold an extrapolated cell to its neighbours
_STAYING = 5  # a base holds it this much more firmly


def ties(problem: Problem, *, coupled: bool) -> Ties:
    """Unless `coupled`, the cells in the measured region are free of each other.

    An extrapolated cell is drawn level with its neighbours. With a base, it is drawn to its own value
    there instead: a change that was good where it was measured may be harmful one cell further on.
    The measured cells beside it are then drawn into line, so that the map has no step at the border.
    """
    grid = problem.grid
    smooth = ~grid.discrete[grid.owner]
    outside = (grid.gathered(problem.region.supported.astype(float)) == 0) * smooth.astype(float)
    bends = grid.curvature[abs(grid.curvature) @ (outside + ~smooth) == 0]
    edges = grid.steps[abs(grid.steps) @ outside > 0]
    following = edges.T @ edges if grid.base is None else sparse.diags_array(_STAYING * outside, format="csr")
    following *= _FOLLOWING if coupled else _BARELY
    pull = following @ (0 * grid.unit if grid.base is None else grid.base / grid.unit)
    if not coupled:
        return Ties(following, pull, sparse.csr_array((0, grid.movable.sum())), np.zeros(0), np.zeros(0))
    penalty = following + problem.settings.smoothness * (bends.T @ bends)
    if grid.base is not None:
        # The curvature of the change from the base, which is taken as zero in the extrapolated cells.
        crossing = (abs(grid.curvature) @ outside > 0) & (abs(grid.curvature) @ ~smooth == 0)
        of_change = grid.curvature[crossing] @ sparse.diags_array(1 - outside)
        blending = problem.settings.smoothness * (of_change.T @ of_change)
        penalty, pull = penalty + blending, pull + blending @ (grid.base / grid.unit)
    return Ties(penalty, pull, *_steps(grid))


def _steps(grid: Grid) -> tuple[sparse.csr_array, Floats, Floats]:
    """The rules over the movable values. Rounding keeps a bound that is a whole number of steps."""
    held, steps = grid.steps @ np.where(grid.movable, 0, grid.low), grid.steps[:, grid.movable]
    unit, resolution = (abs(grid.steps) @ part / 2 for part in (grid.unit, grid.resolution))
    low, high = inwards(grid.step_bounds[0] - held, grid.step_bounds[1] - held, resolution)
    kept = (np.isfinite(low) | np.isfinite(high)) & (np.diff(steps.indptr) > 0)
    steps, low, high = (
        steps[kept],
        low[kept] / unit[kept] + SOLVER_MARGIN,
        high[kept] / unit[kept] - SOLVER_MARGIN,
    )
    if (grid.base is not None or (grid.low == grid.high).any()) and kept.any():
        room = _least_widening(grid, steps, low, high)
        low, high = low - room, high + room
    return steps, low, high


def _least_widening(grid: Grid, steps: sparse.csr_array, low: Floats, high: Floats) -> Floats:
    """Locks and `max_change` may contradict the rules. The solver then goes on, and the audit reports it."""
    from scipy.optimize import LinearConstraint, milp

    count, eye = len(low), sparse.eye_array(len(low))
    rows = [
        LinearConstraint(sparse.hstack([steps, eye]), lb=low),
        LinearConstraint(sparse.hstack([steps, -eye]), ub=high),
    ]
    least, most = ((end / grid.unit)[grid.movable] for end in (grid.low, grid.high))
    bounds = np.r_[least, np.zeros(count)], np.r_[most, np.full(count, np.inf)]
    room = milp(np.r_[0 * least, np.ones(count)], constraints=rows, bounds=bounds).x[-count:]
    return np.asarray(np.where(room > 0, room + SOLVER_MARGIN / 4, 0))
