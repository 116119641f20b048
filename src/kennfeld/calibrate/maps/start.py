"""A global search in each cell, from which the local solver starts."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.cell_region import nearest_cell
from kennfeld.calibrate.maps.cycle_means import on_supported_cells, totals
from kennfeld.calibrate.maps.lagrangian import price
from kennfeld.calibrate.maps.nearest import nearest_values
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.random_search import Trials
from kennfeld.calibrate.problem.inputs import midpoints
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError

_FINALISTS = 8  # sigma is costly, so only these are judged at the full confidence
_VIOLATION_WEIGHT = 1e3
_OUTSIDE_PENALTY = 30 * _VIOLATION_WEIGHT
_TOLERABLE_PENALTY = 0.03 * _VIOLATION_WEIGHT  # above a cell's least
_MAX_SEARCHED_CELLS = 120  # the others take after the nearest of them
_MAX_SEARCHES = 12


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
        searched: The cells that were searched.
        gradient: Of the Lagrangian in each of them, by the means; see `Pricing`.
        best_costs: That Lagrangian at each one's best candidate, plus the penalties for any broken limit and
            for lying outside the measured region.
    """

    best: Floats
    consensus: Floats
    extremes: list[Floats]
    scales: Floats
    searched: Flags
    gradient: Floats
    best_costs: Floats

    def gains_over(self, problem: MapProblem, values: Floats) -> Floats:
        """How much better each searched cell's best is than these values, in the objective's scale."""
        grid = problem.grid
        x = grid.looked_up(values)[grid.cell_points[self.searched]]
        costs = np.sum(self.gradient * [mean.evaluate(x) for mean in problem.means], axis=0)
        return np.asarray(np.maximum(costs - self.best_costs, 0))


def find_start(problem: MapProblem) -> Start:
    """Search each supported cell's slice of the measured region."""
    _require_defined_formulas(problem)
    reserves = np.zeros(len(problem.formulas.budgets))
    start = _search(problem, reserves)
    if problem.grid.movable.any():
        return start
    # With levels alone no solve follows, so the search itself must leave the budgets their allowances.
    for attempt in range(_MAX_SEARCHES):
        excess = totals(problem, start.best).excess
        if not (excess > 0).any() or not np.isfinite(excess).all():
            break
        reserves = reserves + 1.5**attempt * np.maximum(excess, 0)
        start = _search(problem, reserves)
    return start


def _search(problem: MapProblem, reserves: Floats) -> Start:
    """Every cell tries the same mixtures of its outline's points, so neighbours can agree on one."""
    grid = problem.grid
    region = problem.cell_region
    searched = _searched_cells(problem)
    positions = grid.cell_positions[searched]
    # For each cell, the position among the searched ones of the nearest.
    donor = (np.cumsum(searched) - 1)[nearest_cell(searched, grid.shape)]

    mixtures = _mixtures(region.outline.shape[1], grid.control_count)
    candidates = grid.on_levels(mixtures @ region.outline[searched])
    x = _inputs(problem, positions, candidates)
    values = np.array([mean.evaluate(x).reshape(candidates.shape[:2]) for mean in problem.means])
    weights = [
        np.bincount(donor, on_supported_cells(problem, *problem.weighted_points(mean.cycle)))
        for mean in problem.formulas.means
    ]
    level_penalty = _level_penalty(problem, searched, candidates)
    if grid.discrete.any():  # the solver brings other settings into the region, but never changes a level
        is_outside = ~region.measured.contains(x).reshape(level_penalty.shape)
        level_penalty[is_outside] += _OUTSIDE_PENALTY
    penalty = _penalty(problem, positions, candidates, at_confidence=False) + level_penalty
    pricing = price(problem.formulas, values, np.array(weights), penalty, reserves)
    trials = Trials(x=x.reshape(*penalty.shape, -1), values=values, penalty=penalty, pricing=pricing)

    cells = np.arange(len(positions))[:, None]
    finalists = np.argsort(trials.merit, axis=1, kind="stable")[:, :_FINALISTS]
    final_penalty = _penalty(problem, positions, candidates[cells, finalists], at_confidence=True)
    final_merit = (pricing.regret + level_penalty)[cells, finalists] + final_penalty
    best = finalists[cells[:, 0], final_merit.argmin(axis=1)]

    best_values = np.nan_to_num(values[:, cells[:, 0], best], posinf=0)
    best_penalty = final_penalty[cells[:, 0], final_merit.argmin(axis=1)]
    best_penalty[~region.measured.contains(trials.x[cells[:, 0], best])] += _OUTSIDE_PENALTY

    def as_values(picks: Integers) -> Floats:
        outline = region.outline[region.nearest_supported]
        return nearest_values(grid, np.einsum("cr,crk->ck", mixtures[picks[donor]], outline))

    return Start(
        best=as_values(best),
        consensus=as_values(_consensus(problem, searched, trials.merit)),
        extremes=[as_values(picks) for picks in _extremes(candidates, penalty)],
        scales=pricing.scales,
        searched=searched,
        gradient=pricing.gradient,
        best_costs=np.sum(pricing.gradient * best_values, axis=0) + best_penalty,
    )


def _mixtures(outline_size: int, control_count: int) -> Floats:
    """Weights of an outline's points. A low concentration spreads their mixtures out to the edge."""
    count = min(32 * 2**control_count, 512)
    concentration = 0.7 if control_count == 1 else 0.15
    return np.random.default_rng(0).dirichlet(np.full(outline_size, concentration), count)


def _inputs(problem: MapProblem, positions: Floats, candidates: Floats) -> Floats:
    """Rows of model inputs for candidates of the shape (positions, candidates, controls)."""
    return problem.grid.inputs(positions.repeat(candidates.shape[1], axis=0), candidates)


def _penalty(problem: MapProblem, positions: Floats, candidates: Floats, *, at_confidence: bool) -> Floats:
    """The weighted violation of the local limits, shape (positions, candidates)."""
    x = _inputs(problem, positions, candidates)
    violation = np.zeros(len(x))
    for constraint in problem.constraints:
        excess = constraint.excess
        if not at_confidence:
            excess = replace(excess, z=None)
        violation += np.maximum(excess.evaluate(x) / constraint.scale, 0)
    return _VIOLATION_WEIGHT * np.minimum(violation, 1e6).reshape(candidates.shape[:2])


def _level_penalty(problem: MapProblem, searched: Flags, candidates: Floats) -> Floats:
    """A level holds up to halfway to the next cell, and some setting of the other maps must suit it there."""
    discrete = problem.grid.discrete
    penalty = np.zeros(candidates.shape[:2])
    if not discrete.any() or not problem.constraints:
        return penalty
    levels = candidates[..., discrete].reshape(-1, discrete.sum())
    distinct, combination = np.unique(levels, axis=0, return_inverse=True)
    slots = (np.arange(len(candidates))[:, None], combination.reshape(penalty.shape))
    for corner in _corners(problem, searched):
        least = np.full((len(candidates), len(distinct)), np.inf)
        np.minimum.at(least, slots, _penalty(problem, corner, candidates, at_confidence=True))
        penalty = np.maximum(penalty, (least - least.min(axis=1, keepdims=True))[slots])
    return np.where(penalty > 0, penalty + _VIOLATION_WEIGHT, penalty)


def _consensus(problem: MapProblem, searched: Flags, merit: Floats) -> Integers:
    """For each searched cell, the candidate whose merit is best once it is blurred over the neighbours."""
    from scipy.ndimage import gaussian_filter

    grid = problem.grid
    count = merit.shape[1]
    by_cell = np.zeros((grid.cell_count, count))
    by_cell[searched] = np.minimum(merit - merit.min(axis=1, keepdims=True), 10)
    width = 2.0 * np.sqrt(problem.cell_region.supported.sum() / searched.sum())
    blurred = gaussian_filter(by_cell.reshape(*grid.shape, count), width, axes=tuple(range(len(grid.shape))))
    return np.asarray(blurred.reshape(-1, count)[searched].argmin(axis=1))


def _extremes(candidates: Floats, penalty: Floats) -> Integers:
    """Each cell's tolerable candidate with the least value of each control, and then with the greatest."""
    is_tolerable = (penalty <= penalty.min(axis=1, keepdims=True) + _TOLERABLE_PENALTY)[..., None]
    least = np.where(is_tolerable, candidates, np.inf).argmin(axis=1)
    greatest = np.where(is_tolerable, candidates, -np.inf).argmax(axis=1)
    return np.hstack([least, greatest]).T


def _searched_cells(problem: MapProblem) -> Flags:
    """The supported cells or, of many, those on every few breakpoints. Levels are chosen in every cell."""
    grid = problem.grid
    supported = problem.cell_region.supported
    if grid.discrete.any():
        return supported
    stride = round((supported.sum() / _MAX_SEARCHED_CELLS) ** (1 / len(grid.shape)))
    every_few = slice(stride // 2, None, max(stride, 1))
    lattice = np.zeros(grid.shape, dtype=bool)
    lattice[(every_few,) * len(grid.shape)] = True
    searched = supported & lattice.ravel()
    return searched if searched.any() else supported


def _corners(problem: MapProblem, cells: Flags) -> list[Floats]:
    """The corners of the patch of audit points that lie nearer to each cell than to any other."""
    grid = problem.grid
    ends = []
    for at, (axis, fine) in enumerate(zip(grid.breakpoints, grid.fine_breakpoints, strict=True)):
        borders = np.r_[fine[0], midpoints(axis), fine[-1]]
        index = np.searchsorted(axis, grid.cell_positions[cells, at])
        ends.append((borders[index], borders[index + 1]))
    return [np.column_stack(corner) for corner in product(*ends)]


def _require_defined_formulas(problem: MapProblem) -> None:
    """Raise where a formula has no value, in the middle of the measured settings or on their edge."""
    grid = problem.grid
    outline = problem.cell_region.outline[problem.cell_region.nearest_supported]
    for mean, quantity in zip(problem.formulas.means, problem.means, strict=True):
        undefined, _ = problem.weighted_points(mean.cycle)
        for settings in (outline.mean(axis=1), *outline.swapaxes(0, 1)):
            if len(undefined):
                x = grid.looked_up(nearest_values(grid, settings), undefined)
                undefined = undefined[np.isinf(quantity.evaluate(x))]
        if len(undefined):
            remedy = "look for a division by zero, or a root or logarithm of a negative number"
            if mean.cycle is not None:
                remedy += ". Divide one cycle_mean by another, not inside one"
            raise InputError(f'"{mean.text}" has no value at {grid.place(undefined[0])}; {remedy}')
