"""Moving rounded cells by single steps, where the limits leave less room than rounding may take."""

from itertools import product

import numpy as np

from kennfeld.calibrate.maps.audit import ARITHMETIC, STEP_ARITHMETIC, excesses
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.core.arrays import Floats, Integers

_SWEEPS = 8
_STRAY_COST = 1e3


def repair(problem: Problem, values: Floats) -> Floats:
    """Give each cell near a violation whichever neighbouring setting breaks the rules least."""
    grid, values = problem.grid, values.copy()
    steps = np.array([control.step for control in grid.controls])
    moves = np.array(
        [m for m in product(*((0, -1, 1) if s else (0,) for s in steps)) if np.count_nonzero(m) <= 2]
    )
    nearest = grid.at_cells.argmax(axis=1).reshape(grid.cells, grid.width)
    for _ in range(_SWEEPS):
        broken = (excesses(problem, values) > 0).any(axis=0).astype(float)
        before = values.copy()
        for own in nearest[(grid.weights.T @ broken > 0) | problem.region.strays(values)]:
            trials = np.clip(values[own] + moves * steps, grid.low[own], grid.high[own])
            values[own] = trials[np.argmin(_costs(problem, values, own, trials - values[own]))]
        if np.array_equal(values := grid.rounded(values), before):
            break
    return values


def _costs(problem: Problem, values: Floats, own: Integers, changes: Floats) -> Floats:
    """For each trial change of the values `own`, the summed violation around them."""
    grid, trials = problem.grid, len(changes)
    points = np.unique(grid.at_points[:, own].tocoo().row // grid.width)
    lookup = grid.at_points[grid.rows(points)]
    x = grid.inputs(
        np.tile(grid.positions[points], (trials, 1)), lookup @ values + changes @ lookup[:, own].T
    )
    costs = np.zeros(trials)
    for constraint, caution in zip(problem.constraints, problem.caution, strict=True):
        excess = (
            constraint.excess.evaluate(x, np.tile(caution[points], trials)) / constraint.scale - ARITHMETIC
        )
        costs += np.clip(excess, 0, 1e6).reshape(trials, -1).sum(axis=1)
    backed = np.tile(np.isin(points, grid.cell_points[problem.region.supported]), trials)
    costs += _STRAY_COST * (~problem.region.boundary.contains(x[backed])).reshape(trials, -1).sum(axis=1)
    edges = np.unique(grid.steps[:, own].tocoo().row)
    differences = grid.steps[edges] @ values + changes @ grid.steps[edges][:, own].T
    low, high = (bound[edges] for bound in grid.step_bounds)
    beyond = np.maximum(low - differences, differences - high) / (abs(grid.steps[edges]) @ grid.unit)
    return np.where((beyond <= STEP_ARITHMETIC / 2).all(axis=1), costs, np.inf)
