"""What couples neighbouring cells: a quadratic penalty, and the rules for steps.

With u the scaled values, C the second differences and D the first, the penalty is

    smoothness * |C u|^2          over stencils that lie wholly in the measured region
    + weight * |D u|^2            over edges that touch an extrapolated cell, which draws it level.

With a base, an extrapolated cell is drawn to its own value there instead: a change that was good where it
was measured may be harmful one cell further on. The second line then becomes

    + weight * |u - base|^2       over the extrapolated cells
    + smoothness * |C change|^2   over stencils that cross the border,

where the change is u - base in the supported cells and zero in the others. So the map has no step at the
border. Maps with levels have no penalty.

A function of several tables may leave open how a setting is split between them. So each table but the
function's main one is drawn to its base or its neutral value, too weakly to cost much of the objective,

    + small weight * |u - anchor|^2     for each cell that a value serves,

and its curvature is that of its change from there. If the cells see only a share e of a table's effect,
because its factor is small there, its weight is divided by e^2. Else a slight gain at the cells would buy a
large change in the `surroundings`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.rates import RateRules
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.uses import Role
from kennfeld.calibrate.problem.inputs import inwards_to_steps
from kennfeld.core.arrays import Flags, Floats

SOLVER_MARGIN = 2e-6  # covers the solver's own tolerance

_EXTRAPOLATED_WEIGHT = 0.5
_UNCOUPLED_WEIGHT = 1e-3  # just enough to give an extrapolated cell a value
_BASE_FIRMNESS = 5  # a base holds a cell this much more firmly than its neighbours would
_CORRECTION_WEIGHT = 1e-2
_LEAST_SEEN_EFFECT = 0.01  # keeps the weight of a correction finite
_MAIN_WEIGHT = 1e-5  # just enough to give a value to a cell that `min` or `max` hides


@dataclass(frozen=True, eq=False)
class Smoothness:
    """The penalty `u' matrix u - 2 linear' u`, and the rules `low <= steps @ u <= high`.

    `steps` is over the movable values only.
    """

    matrix: Any
    linear: Floats
    steps: Any
    low: Floats
    high: Floats


def smoothness_of(problem: MapProblem, *, coupled: bool) -> Smoothness:
    """Unless `coupled`, the cells in the measured region are free of each other."""
    grid = problem.grid
    has_levels = grid.has_levels
    extrapolated = problem.extrapolated_values & ~has_levels
    if not coupled:
        matrix, linear = _anchoring(grid, extrapolated, _UNCOUPLED_WEIGHT)
        no_steps = sparse.csr_array((0, grid.movable.sum()))
        return Smoothness(matrix=matrix, linear=linear, steps=no_steps, low=np.zeros(0), high=np.zeros(0))

    weight = problem.settings.smoothness
    matrix, linear = _anchoring(grid, extrapolated, _EXTRAPOLATED_WEIGHT)
    anchor = grid.anchor / grid.value_span
    inside = grid.curvature[~_touches(grid.curvature, extrapolated | has_levels)]
    bending = weight * (inside.T @ inside)
    matrix = matrix + bending
    linear = linear + bending @ np.where(_is_correction(grid), anchor, 0)
    if grid.has_base.any():
        crossing = grid.curvature[_touches(grid.curvature, extrapolated & grid.has_base)]
        of_change = crossing @ sparse.diags_array((~extrapolated).astype(float))
        blending = weight * (of_change.T @ of_change)
        matrix = matrix + blending
        linear = linear + blending @ anchor
    steps, low, high = _step_rules(grid)
    return Smoothness(matrix=matrix, linear=linear, steps=steps, low=low, high=high)


def with_rules(smoothness: Smoothness, grid: Grid, rules: RateRules) -> Smoothness:
    """The same, with further rules. One that no movable value can keep is left to the audit."""
    rows = rules.rows[:, grid.movable]
    has_leverage = abs(rows).sum(axis=1) > SOLVER_MARGIN
    if not has_leverage.any():
        return smoothness
    held = rules.rows @ np.where(grid.movable, 0, grid.low / grid.value_span)
    steps = sparse.csr_array(sparse.vstack([smoothness.steps, rows[has_leverage]]))
    low = np.r_[smoothness.low, (rules.low - held)[has_leverage]]
    high = np.r_[smoothness.high, (rules.high - held)[has_leverage]]
    widening = _smallest_widening(grid, steps, low, high)
    return replace(smoothness, steps=steps, low=low - widening, high=high + widening)


def _touches(differences: Any, values: Flags) -> Flags:
    """Which rows of a sparse matrix involve any of these values?"""
    return np.asarray(abs(differences) @ values.astype(float) > 0)


def _is_correction(grid: Grid) -> Flags:
    return np.asarray(np.array([table.role is not Role.MAIN for table in grid.tables])[grid.owner])


def _anchoring(grid: Grid, extrapolated: Flags, weight: float) -> tuple[Any, Floats]:
    """What gives a value to the cells that the objective leaves open. `weight` is for extrapolated ones."""
    of_correction = _CORRECTION_WEIGHT / np.maximum(grid.seen_effects, _LEAST_SEEN_EFFECT)[grid.owner] ** 2
    weights = np.where(_is_correction(grid) & ~extrapolated, of_correction, _MAIN_WEIGHT) * grid.cells_served
    weights[grid.is_setting] = 0
    weights[extrapolated & grid.has_base] += weight * _BASE_FIRMNESS
    edges = grid.steps[_touches(grid.steps, extrapolated & ~grid.has_base)]
    matrix = (edges.T @ edges) * weight + sparse.diags_array(weights, format="csr")
    return matrix, weights * (grid.anchor / grid.value_span)


def _step_rules(grid: Grid) -> tuple[sparse.csr_array, Floats, Floats]:
    """The rules over the movable values. Rounding keeps a bound that is a whole number of steps."""
    held = grid.steps @ np.where(grid.movable, 0, grid.low)
    steps = grid.steps[:, grid.movable]
    span = abs(grid.steps) @ grid.value_span / 2
    given = np.array([table.settings.resolution or 0.0 for table in grid.tables])[grid.owner]
    resolution = abs(grid.steps) @ given / 2
    starts = np.cumsum([len(table.edges.lower) for table in grid.tables])[:-1]
    low, high = (
        np.concatenate(list(map(CalibratedTable.before_rounding, grid.tables, np.split(bounds, starts))))
        for bounds in grid.step_bounds
    )
    low, high = inwards_to_steps(low - held, high - held, resolution)

    has_movable_value = np.diff(steps.indptr) > 0
    kept = (np.isfinite(low) | np.isfinite(high)) & has_movable_value
    steps = steps[kept]
    low = low[kept] / span[kept] + SOLVER_MARGIN
    high = high[kept] / span[kept] - SOLVER_MARGIN
    may_conflict = grid.has_base.any() or (grid.low == grid.high).any()
    if may_conflict and kept.any():
        widening = _smallest_widening(grid, steps, low, high)
        return steps, low - widening, high + widening
    return steps, low, high


def _smallest_widening(grid: Grid, steps: sparse.csr_array, low: Floats, high: Floats) -> Floats:
    """Locks and `max_change` may contradict the rules. The solver then goes on, and the audit reports it.

    This solves the linear programme: minimise sum(w) with low - w <= steps @ u <= high + w and w >= 0.
    """
    from scipy.optimize import LinearConstraint, milp

    count = len(low)
    identity = sparse.eye_array(count)
    rows = [
        LinearConstraint(sparse.hstack([steps, identity]), lb=low),
        LinearConstraint(sparse.hstack([steps, -identity]), ub=high),
    ]
    lower = np.r_[(grid.low / grid.value_span)[grid.movable], np.zeros(count)]
    upper = np.r_[(grid.high / grid.value_span)[grid.movable], np.full(count, np.inf)]
    costs = np.r_[np.zeros(grid.movable.sum()), np.ones(count)]
    widening = milp(costs, constraints=rows, bounds=(lower, upper)).x[-count:]
    return np.asarray(np.where(widening > 0, widening + SOLVER_MARGIN / 4, 0))
