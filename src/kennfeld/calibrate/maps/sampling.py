"""The few weighted points that stand for a cycle in the solver.

What they get wrong, the exact evaluation of the cycle corrects between solves.
"""

import numpy as np

from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.problem.cycles import pooled
from kennfeld.core.arrays import Floats
from kennfeld.core.maps import grid_points, interpolation

# Every cell gets this share of the mean cell's weight, in the objective and the budgets alike. So a cell
# that the cycle never visits strikes the same balance between them as those that it does.
BACKGROUND = 0.03
_MOST_NODES = 400


def sample(problem: Problem, cycle: str | None) -> tuple[Floats, Floats, Floats]:
    """Positions and weights, and how much of each weight is background."""
    positions, weights = problem.points(cycle)
    if cycle is None:
        return positions, weights, 0 * weights
    grid, region = problem.grid, problem.region
    nodes = grid.breakpoints
    while len(positions) > max(_MOST_NODES // 2, grid.cells):
        finer = tuple(np.union1d(axis, (axis[1:] + axis[:-1]) / 2) for axis in nodes)
        if np.prod([len(axis) for axis in finer]) > _MOST_NODES:
            positions, weights = grid_points(nodes), interpolation(nodes, positions).T @ weights
            break
        nodes = finer
    # Extrapolated cells must not chase the objective, so their share goes to the cells that they follow.
    beyond = interpolation(grid.breakpoints, positions) @ (~region.supported).astype(float) > 0
    by_cell = on_cells(problem, positions[beyond], weights[beyond])
    background = region.supported * (
        0 if problem.formulas.over_cells else BACKGROUND / region.supported.sum()
    )
    positions = np.vstack([positions[~beyond], grid.cell_positions])
    parts = np.r_[weights[~beyond], by_cell + background], np.r_[0 * weights[~beyond], background]
    used = parts[0] > 0
    (positions, weights), (_, shares) = (pooled(positions[used], part[used], len(used)) for part in parts)
    return positions, weights, shares


def on_cells(problem: Problem, positions: Floats, weights: Floats) -> Floats:
    """The weights of these points, shared among the supported cells around them or nearest to them."""
    by_cell = interpolation(problem.grid.breakpoints, positions).T @ weights
    return np.asarray(np.bincount(problem.region.nearest_supported, by_cell, problem.grid.cells))
