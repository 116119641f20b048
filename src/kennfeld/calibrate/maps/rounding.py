"""Solving again and again, until the solver has seen all that matters and the stored maps pass."""

import numpy as np
from scipy.ndimage import binary_dilation, maximum_filter1d

from kennfeld.calibrate.maps.audit import excesses
from kennfeld.calibrate.maps.repair import repair
from kennfeld.calibrate.maps.solve import Outcome, WorkingSet
from kennfeld.core.arrays import Flags, Floats

NEGLIGIBLE = 0.01  # of a limit's scale or a control's range: left for the audit to settle
_NEAR = 0.15  # of a limit's scale: a cell this close to the limit is shown to the solver
_MOST_ROUNDS = 30
_UNSPENT, _MOST_SPENDING_ROUNDS = 2e-3, 4  # of a binding budget's scale
_MOST_REPAIRS = 4


def settle(work: WorkingSet, values: Floats, *, coupled: bool = True) -> Outcome:
    """Solve until the solver has seen every limit and face that matters at the cells themselves.

    Unless `coupled`, the result serves only for comparison, and a few cells may stay outside the hull.
    """
    problem, grid = work.problem, work.problem.grid
    cells = grid.cell_points if coupled else grid.cell_points[problem.region.supported]

    def learn(values: Floats, outcome: Outcome | None) -> float:
        excess = np.full(work.watched.shape, -np.inf)
        excess[:, cells] = excesses(problem, values, cells)
        unseen = float(excess[~work.watched].max(initial=0))
        work.watch(excess > -_NEAR)
        budgets = work.correct(values, values)
        misjudged = _misjudged(outcome, budgets).max(initial=0) if outcome else 0
        strays = problem.region.strays(values)
        return max(unseen, misjudged, work.fence(strays, values) * (coupled or strays.mean() ** 2))

    learn(values, None)
    for _ in range(_MOST_ROUNDS):
        outcome = work.solve(values, coupled=coupled)
        if learn(values := outcome.values, outcome) < NEGLIGIBLE:
            break
    return outcome


def finish(work: WorkingSet, smooth: Outcome) -> tuple[Outcome, Floats, Flags]:
    """Round and audit, with cells on the region's very rim released if they stand in the way.

    Returns the last solve, the rounded values, and the cells near a violation that remains.
    """
    outcome, values, faulty = _round_and_audit(work, smooth)
    while (slivers := faulty & _releasable(work, values)).any() and not work.evenly:
        work.problem = work.problem.releasing(slivers)
        outcome, values, faulty = _round_and_audit(work, work.solve(outcome.values))
    return outcome, values, faulty


def _releasable(work: WorkingSet, values: Floats) -> Flags:
    """Slivers; and cells that a base holds outside the hull, as long as others remain."""
    region = work.problem.region
    cells = region.slivers | (region.strays(values) & region.near_base)
    return cells if (region.supported & ~cells).any() else np.zeros_like(cells)


def _misjudged(outcome: Outcome, budgets: Floats) -> Floats:
    """How far each budget's exact excess lies from where the solver meant to put it."""
    programme, first = outcome.programme, len(outcome.programme.limits)
    rows = (programme.source >= first) & (programme.source < first + len(budgets))
    gap, binds = budgets - outcome.shortfalls[first:-1], outcome.solution.multipliers[rows] > 1e-3
    return np.asarray(np.nan_to_num(np.where(binds, abs(gap), gap), posinf=0))


def _round_and_audit(work: WorkingSet, outcome: Outcome) -> tuple[Outcome, Floats, Flags]:
    """Feed the places where the rounded maps fail back into the solve, until there are none."""
    problem, grid, count = work.problem, work.problem.grid, len(work.watched)
    for _ in range(_MOST_REPAIRS):
        outcome, values, hopeless = _tighten(work, outcome)
        if not grid.resolution.any() or hopeless[:count].any() or work.evenly:
            break
        if np.array_equal(values, values := repair(problem, values)):
            break
        overspent = work.correct(outcome.values, values)
        if not (overspent > 0).any() or hopeless.any():
            break
        work.reserves += 2 * np.maximum(overspent, 0)
    faults = (excesses(problem, values) > 0).sum(axis=0)
    faulty = (grid.weights.T @ faults > 0) | problem.region.strays(values)
    return outcome, values, binary_dilation(faulty.reshape(grid.shape)).ravel()


def _tighten(work: WorkingSet, outcome: Outcome) -> tuple[Outcome, Floats, Flags]:
    """Returns the last solve, its rounded values, and the limits and budgets that are out of reach."""
    problem, grid, count = work.problem, work.problem.grid, len(work.watched)
    for round_number in range(_MOST_ROUNDS + 1):
        values, missed = grid.rounded(outcome.values), outcome.shortfalls[:-1]
        granted = missed * work.evenly
        excess, strays = excesses(problem, values) - granted[:count, None], problem.region.strays(values)
        budgets = work.correct(outcome.values, values)
        # More points cannot rescue a limit that is missed by more than rounding explains. The others
        # are still settled, so that only it is blamed.
        explained = 2 * (work.margins.max(initial=0) + NEGLIGIBLE)
        hopeless = (missed > np.where(np.arange(len(missed)) < count, explained, 0)) & (not work.evenly)
        broken, overspent = excess > 0, (budgets > granted[count:]) & ~hopeless[count:]
        unspent = (_misjudged(outcome, budgets) > _UNSPENT + work.reserves).any()
        unsettled = overspent.any() or (unspent and round_number < _MOST_SPENDING_ROUNDS)
        if not (broken.any() or strays.any() or unsettled):
            break
        excess[hopeless[:count]] = -np.inf
        work.reserves[overspent] *= 1 + (round_number > 0)
        # A watched point that the unrounded maps meet needs more margin than its slope suggested.
        short = (
            broken & work.watched & (round_number > 0) & (not (outcome.shortfalls - np.r_[granted, 0]).any())
        )
        work.margins[short] += 1.5 * excess[short]
        news = [
            work.watch(_worst_places(excess, work)),
            work.fence(strays, values) > 0,
            short.any(),
            unsettled,
        ]
        if round_number == _MOST_ROUNDS or (round_number and not any(news)):
            break
        work.allow_for_rounding(outcome.values)
        outcome = work.solve(outcome.values)
    return outcome, values, hopeless


def _worst_places(excess: Floats, work: WorkingSet) -> Flags:
    """The unwatched points that are broken or within rounding of it, and the worst of their surroundings."""
    shaped = np.where(work.watched, -np.inf, excess).reshape(len(excess), *work.problem.grid.fine_shape)
    peaks = [shaped == maximum_filter1d(shaped, 3, axis=axis) for axis in range(1, shaped.ndim)]
    near = excess > -work.margins.max(axis=1, keepdims=True, initial=0)
    return np.asarray(near & np.any(peaks, axis=0).reshape(excess.shape))
