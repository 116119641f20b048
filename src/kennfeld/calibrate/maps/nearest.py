"""The tables whose functions come nearest to given settings at the cells: the start of the solver.

A table that is its input's whole function takes the mean of the cells that lie on each value. For the
others this is nonlinear least squares, by Levenberg-Marquardt steps that are cut to the bounds. A product
of two tables that are both zero has no slope, so the search begins a little away from the neutral values.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.uses import Role
from kennfeld.core.arrays import Floats, Integers

_STEPS = 25
_ANCHOR_WEIGHT = 1e-4  # for each cell that a value serves
_CURVATURE_WEIGHT = 0.1
_ENOUGH_GAIN = 1e-3  # of the cost, for another step


def nearest_values(grid: Grid, settings: Floats) -> Floats:
    """The values that come nearest to these settings at the cells, within their bounds and levels."""
    values = _first_guess(grid, settings)
    by_reading = np.zeros((grid.cell_count, grid.logic.width))
    for control in np.flatnonzero(grid.is_direct):
        by_reading[:, grid.logic.readings_of[control][0]] = settings[:, control]
    values = np.where(grid.is_setting, grid.mean_by_value(by_reading), values)
    values = np.clip(values, grid.low, grid.high)
    values = np.where(grid.movable, values, grid.rounded(values))
    free = np.flatnonzero(grid.movable & ~grid.is_setting)
    if len(free):
        return _fitted(grid, settings, values, free)
    return values


def _first_guess(grid: Grid, settings: Floats) -> Floats:
    """A table that `min` or `max` hides has no slope either, so those begin at the wanted settings."""
    parts = []
    for number, table in enumerate(grid.tables):
        values = table.table.values.ravel()
        scale = grid.table_scales[number]
        is_in_unit_of_setting = np.isclose(scale, table.nominal, rtol=0.1)
        if table.role in (Role.MAIN, Role.CEILING, Role.FLOOR) and is_in_unit_of_setting:
            wanted = _wanted_of(grid, number, settings)
            values = np.where(np.isnan(wanted), values, wanted)
        elif table.role in (Role.FACTOR, Role.INNER) and not (table.has_base and values.any()):
            ramp = np.linspace(0, 1, table.size) if table.size > 1 else np.array([0.5])
            values = values + scale * (ramp - 0.5 if table.role is Role.INNER else ramp)
        parts.append(values)
    return np.where(grid.movable, np.concatenate(parts), grid.anchor)


def _wanted_of(grid: Grid, number: int, settings: Floats) -> Floats:
    """For each value of one table, the settings of the cells that read it: their mean, or their end."""
    reading = int(np.argmax(grid.logic.table_of_reading == number))
    control = next(at for at, own in enumerate(grid.logic.readings_of) if reading in own)
    shares = grid.at_cells[reading :: grid.logic.width][:, grid.owner == number].tocoo()
    size = grid.tables[number].size
    wanted = settings[shares.row, control]
    role = grid.tables[number].role
    if role is Role.MAIN:
        weights = np.bincount(shares.col, shares.data, size)
        return np.bincount(shares.col, shares.data * wanted, size) / np.where(weights > 0, weights, np.nan)
    ends = np.full(size, np.nan)
    (np.fmax if role is Role.CEILING else np.fmin).at(ends, shares.col, wanted)
    return ends


def _fitted(grid: Grid, settings: Floats, values: Floats, free: Integers) -> Floats:
    """Minimise |r|^2 + d'Pd, with r the scaled misses, and d the scaled distance from the anchor."""
    penalty = sparse.diags_array(_ANCHOR_WEIGHT * grid.cells_served)
    penalty = sparse.csr_array(penalty + _CURVATURE_WEIGHT * (grid.curvature.T @ grid.curvature))

    def misses(trial: Floats) -> Floats:
        return np.asarray(((grid.settings(trial) - settings) / grid.span).ravel())

    def distance(trial: Floats) -> Floats:
        return (trial - grid.anchor) / grid.value_span

    def cost(trial: Floats) -> float:
        total = np.sum(misses(trial) ** 2) + distance(trial) @ penalty @ distance(trial)
        return float(np.nan_to_num(total, nan=np.inf))

    damping = 1e-2
    least = cost(values)
    for _ in range(_STEPS):
        jacobian = grid.jacobian(values, grid.cell_positions, grid.at_cells)
        gradient = jacobian.T @ np.nan_to_num(misses(values), posinf=0, neginf=0) + penalty @ distance(values)
        is_held = np.where(gradient > 0, values <= grid.low, values >= grid.high)
        moved = free[~is_held[free]]
        if not len(moved):
            break
        normal = (jacobian.T @ jacobian + penalty).tocsr()[moved][:, moved]
        step = spsolve((normal + damping * sparse.eye_array(len(moved))).tocsc(), -gradient[moved])
        trial = values.copy()
        trial[moved] += step * grid.value_span[moved]
        trial = np.clip(trial, grid.low, grid.high)
        gain = least - cost(trial)
        if not gain > 0:
            damping *= 10
            continue
        values = trial
        least = cost(trial)
        damping /= 3
        if gain < _ENOUGH_GAIN * least:
            break
    return values
