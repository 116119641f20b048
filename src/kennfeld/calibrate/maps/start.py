"""A global search in each cell, from which the local solver starts."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.cell_region import nearest
from kennfeld.calibrate.maps.controls import middles
from kennfeld.calibrate.maps.pricing import price
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.maps.sampling import on_cells
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError

_FINALISTS = 8  # sigma is dear, so only these are judged at the full confidence
_VIOLATION_WEIGHT = 1e3
_MOST_SEARCHED = 120  # cells; the others take after the nearest of them


@dataclass(frozen=True, eq=False)
class Start:
    """Map values to start from.

    Attributes:
        best: Each cell's best candidate.
        consensus: The candidate that is best over each cell's neighbourhood. Where two optima nearly
            tie, `best` flips between them, and a smooth map could not be reached from there.
        extremes: Of the candidates that nearly meet the limits, those with the least and the greatest value
            of each control. Where a limit can be met on either side of a peak, each keeps to one side.
        scales: How much the controls typically change the objective, and each budget.
    """

    best: Floats
    consensus: Floats
    extremes: list[Floats]
    scales: Floats


def search(problem: Problem, reserves: Floats | float = 0.0) -> Start:
    """Try settings spread over each supported cell's slice of the hull, leaving `reserves` of the budgets."""
    from scipy.ndimage import gaussian_filter

    grid, searched = problem.grid, _searched(problem)
    outline, controls = problem.region.outline, grid.width
    count = min(32 * 2**controls, 512)
    # Mixtures of the outline's points are inside the hull; a low concentration spreads them to its rim.
    shares = np.random.default_rng(0).dirichlet(
        np.full(outline.shape[1], 0.7 if controls == 1 else 0.15), count
    )
    candidates, positions = shares @ outline[searched], grid.cell_positions[searched]
    for at in np.flatnonzero(grid.discrete):
        candidates[..., at] = grid.controls[at].rounded(candidates[..., at])

    def inputs(settings: Floats, at: Floats = positions) -> Floats:
        return grid.inputs(at.repeat(settings.shape[1], axis=0), settings)

    def violation(settings: Floats, confident: bool, at: Floats = positions) -> Floats:
        total = np.zeros(len(x := inputs(settings, at)))
        for constraint in problem.constraints:
            excess = constraint.excess if confident else replace(constraint.excess, z=None)
            total += np.maximum(excess.evaluate(x) / constraint.scale, 0)
        return _VIOLATION_WEIGHT * np.minimum(total, 1e6).reshape(settings.shape[:2])

    _require_values(problem)
    values = np.array([mean.evaluate(inputs(candidates)).reshape(-1, count) for mean in problem.means])
    donor = (np.cumsum(searched) - 1)[nearest(searched, grid.shape)]
    weights = [
        np.bincount(donor, on_cells(problem, *problem.points(m.cycle))) for m in problem.formulas.means
    ]
    # A level holds up to halfway to the next cell, and some setting of the other maps must suit it there.
    unsuited = np.zeros((len(positions), count))
    if grid.discrete.any() and problem.constraints:
        levels = np.unique(
            candidates[..., grid.discrete].reshape(-1, grid.discrete.sum()), axis=0, return_inverse=True
        )[1]
        slots = np.arange(len(positions))[:, None], levels.reshape(-1, count)
        for corner in _corners(problem, searched):
            least = np.full((len(positions), levels.max() + 1), np.inf)
            np.minimum.at(least, slots, violation(candidates, True, corner))
            unsuited = np.maximum(unsuited, (least - least.min(axis=1, keepdims=True))[slots])
        unsuited += _VIOLATION_WEIGHT * (unsuited > 0)
    missed = violation(candidates, confident=False) + unsuited
    pricing = price(problem.formulas, values, np.array(weights), missed, reserves)
    merit = pricing.regret + missed
    tolerable = np.where(missed <= missed.min(axis=1, keepdims=True) + 0.03 * _VIOLATION_WEIGHT, 0, np.inf)
    ends = np.hstack([(tolerable[..., None] + sign * candidates).argmin(axis=1) for sign in (1, -1)])

    each = np.arange(len(positions))[:, None]
    finalists = np.argsort(merit, axis=1, kind="stable")[:, :_FINALISTS]
    final = (pricing.regret + unsuited)[each, finalists] + violation(
        candidates[each, finalists], confident=True
    )
    best = finalists[each[:, 0], final.argmin(axis=1)]

    pooled = np.zeros((grid.cells, count))
    pooled[searched] = np.minimum(merit - merit.min(axis=1, keepdims=True), 10)
    blur = 2.0 * np.sqrt(problem.region.supported.sum() / searched.sum())
    pooled = gaussian_filter(pooled.reshape(*grid.shape, count), blur, axes=tuple(range(len(grid.shape))))
    consensus = pooled.reshape(-1, count)[searched].argmin(axis=1)

    def as_values(picks: Integers) -> Floats:
        rims = outline[problem.region.nearest_supported]
        return grid.allowed(np.einsum("cr,crk->ck", shares[picks[donor]], rims))

    return Start(as_values(best), as_values(consensus), [as_values(end) for end in ends.T], pricing.scales)


def _searched(problem: Problem) -> Flags:
    """The supported cells or, of many, those on every few breakpoints. Levels are chosen in every cell."""
    grid, supported = problem.grid, problem.region.supported
    stride = 1 if grid.discrete.any() else round((supported.sum() / _MOST_SEARCHED) ** (1 / len(grid.shape)))
    lattice = np.zeros(grid.shape, dtype=bool)
    lattice[(slice(stride // 2, None, max(stride, 1)),) * len(grid.shape)] = True
    return searched if (searched := supported & lattice.ravel()).any() else supported


def _corners(problem: Problem, cells: Flags) -> list[Floats]:
    """The corners of the patch of audit points that lie nearer to each cell than to any other."""
    grid, ends = problem.grid, []
    for axis, fine, along in zip(
        grid.breakpoints, grid.fine_breakpoints, grid.cell_positions[cells].T, strict=True
    ):
        edges, at = np.r_[fine[0], middles(axis), fine[-1]], np.searchsorted(axis, along)
        ends.append((edges[at], edges[at + 1]))
    return [np.column_stack(corner) for corner in product(*ends)]


def _require_values(problem: Problem) -> None:
    """Raise where a formula has no value at any setting on the rim of the measured ones."""
    grid, region = problem.grid, problem.region
    rims = region.outline[region.nearest_supported]
    for mean, quantity in zip(problem.formulas.means, problem.means, strict=True):
        positions = problem.points(mean.cycle)[0]
        for settings in (rims.mean(axis=1), *rims.swapaxes(0, 1)):
            x = grid.looked_up(grid.allowed(settings), positions)
            if not len(positions := positions[np.isinf(quantity.evaluate(x))]):
                break
        else:
            ratio = "" if mean.cycle is None else ". Divide one cycle_mean by another, not inside one"
            raise InputError(
                f'"{mean.text}" has no value at {grid.place(positions[0])}; '
                f"look for a division by zero, or a root or logarithm of a negative number{ratio}"
            )
