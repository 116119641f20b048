"""Moving rounded cells by single steps, where the limits leave less room than rounding may take."""

from itertools import product

import numpy as np

from kennfeld.calibrate.audit import ARITHMETIC, excesses
from kennfeld.calibrate.problem import Problem
from kennfeld.core.arrays import Floats

_SWEEPS = 8
_STRAY_COST = 1e3


def repair(problem: Problem, values: Floats) -> Floats:
    """Give each cell near a violation whichever neighbouring setting breaks the rules least."""
    grid, values = problem.grid, values.copy()
    options = [(0, -1, 1) if step else (0,) for step in grid.resolution]
    moves = np.array([move for move in product(*options) if np.count_nonzero(move) <= 2]) * grid.resolution
    for _ in range(_SWEEPS):
        broken = (excesses(problem, values) > 0).any(axis=0).astype(float)
        before = values.copy()
        for cell in np.flatnonzero((grid.weights.T @ broken > 0) | problem.region.strays(values)):
            trials = grid.rounded(values[cell] + moves)
            values[cell] = trials[np.argmin(_costs(problem, values, int(cell), trials))]
        if np.array_equal(values, before):
            break
    return values


def _costs(problem: Problem, values: Floats, cell: int, trials: Floats) -> Floats:
    """For each trial setting of one cell, the summed violation around it."""
    grid, change = problem.grid, trials - values[cell]
    reach, edges = grid.weights[:, [cell]].tocoo(), grid.steps[:, [cell]].tocoo()
    settings = grid.weights[reach.row] @ values + reach.data[:, None] * change[:, None]
    points = np.tile(reach.row, len(trials))
    x = grid.inputs(points, settings.reshape(len(points), -1))
    costs = np.zeros(len(trials))
    for constraint, caution in zip(problem.constraints, problem.caution, strict=True):
        excess = constraint.excess.evaluate(x, caution[points]) / constraint.scale - ARITHMETIC
        costs += np.clip(excess, 0, 1e6).reshape(len(trials), -1).sum(axis=1)
    if problem.region.supported[cell]:
        here = grid.inputs(np.full(len(trials), grid.cell_points[cell]), trials)
        costs += _STRAY_COST * ~problem.region.boundary.contains(here)
    steps = grid.steps[edges.row] @ values + edges.data[:, None] * change[:, None]
    return np.where((abs(steps) <= grid.max_step * (1 + 1e-9)).all(axis=(1, 2)), costs, np.inf)
