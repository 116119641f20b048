"""From the solver's maps to values that the ECU can store, and that meet the limits between the cells too.

Rounding moves a value by at most half a step. An interpolated setting is a weighted mean of values, so it
moves by no more. To first order, a limit's excess g at a point therefore rises by at most

    margin = sum over the maps j of |dg/ds_j| * step_j / 2.

If the unrounded maps keep g <= -margin, the rounded ones keep g <= 0, up to curvature. The bounds of a
value, and of the step between two neighbours, are moved inwards to whole steps beforehand, so rounding
keeps them. In a function of several tables, step_j / 2 is the sum of each table's half step times the
setting's slope by that table. Three loops, each inside the next, deal with what remains:

`_tighten_until_met` rounds, inspects every audit point and kink, tightens what is broken, and solves again.
`_round_and_repair` then moves single cells by single steps, where the limits leave less room than the
    margins ask for.
`round_maps` gives up cells on the very edge of the measured region if they stand in the way.

The first two count their rounds, and the third removes a supported cell in each, so all of them end.
`optimiser` may run all three again: from other starts, and with extrapolated cells locked at the base.

Why maps that pass are right: the two inner loops only propose values, and may end without success.
`audit.audit` then judges the rounded values from the problem alone: it sees no working set, margin, slack
or derivative. `Calibration.maps` gives out nothing that it has not passed. So a mistake in them can cost
optimality, or fail a study that has a solution, but cannot pass maps that break a limit at an audit point.

The outer loop is the one exception, because it changes the problem. A cell that it gives up is audited as
an extrapolated one, and is marked so in every file. Only `_releasable_cells` says which cells may be.
"""

import logging
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import binary_dilation, maximum_filter1d

from kennfeld.calibrate.maps.audit import (
    LIMIT_ROUND_OFF,
    STEP_ROUND_OFF,
    KinkAudit,
    audit_kinks,
    excesses,
    range_excess,
)
from kennfeld.calibrate.maps.nlp import MARGIN_GROWTH, NEGLIGIBLE
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.solve import MAX_ROUNDS, SolvedMaps, WorkingSet
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.uses import Role
from kennfeld.core.arrays import Flags, Floats, Integers

logger = logging.getLogger(__name__)

_MAX_BUDGET_ERROR = 2e-3  # of a budget's scale
_MAX_BUDGET_ROUNDS = 4  # that are spent only on using a budget up
_MAX_REPAIRS = 4
_MAX_REPAIR_SWEEPS = 8
_OUTSIDE_COST = 1e3  # of a cell outside the measured region, beside the limits' scaled excesses


@dataclass(frozen=True, eq=False)
class RoundedMaps:
    """Values that the ECU can store, and the solve that they came from.

    Attributes:
        faulty: The cells at or beside a broken limit or a setting outside the measured region.
    """

    solved: SolvedMaps
    values: Floats
    faulty: Flags


@dataclass(frozen=True, eq=False)
class _Inspection:
    """What is wrong with one solve's maps once they are rounded.

    Attributes:
        excess: Scaled, for each constraint and audit point. A minimax solve is granted its shortfalls.
        kink_excess: The same for each of the `kinks`.
        outside: The supported cells whose settings lie outside the measured region.
        overspent: The budgets that are broken, but within reach.
        misjudged: Whether a budget lies further from where the solver put it than its reserve explains.
        unreachable_limits: Those that the solver itself misses by more than rounding explains.
        unreachable_budgets: Those that the solver itself misses.
    """

    solved: SolvedMaps
    values: Floats
    excess: Floats
    kinks: KinkAudit
    kink_excess: Floats
    outside: Flags
    overspent: Flags
    misjudged: bool
    unreachable_limits: Flags
    unreachable_budgets: Flags


def round_maps(work: WorkingSet, solved: SolvedMaps) -> RoundedMaps:
    """Round the maps so that they meet the limits, if that can be done."""
    rounded = _round_and_repair(work, solved)
    if work.minimax:
        return rounded
    while True:
        in_the_way = rounded.faulty & _releasable_cells(work.problem, rounded.values)
        if not in_the_way.any():
            return rounded
        logger.info("Counting %d cells on the edge of the measured region as extrapolated", in_the_way.sum())
        work.release(in_the_way)
        rounded = _round_and_repair(work, work.solve(rounded.solved.values))


def _releasable_cells(problem: MapProblem, values: Floats) -> Flags:
    """Cells with hardly any measured settings, or that a base holds outside them, if others remain."""
    region = problem.cell_region
    cells = region.narrow | (region.cells_outside_boundary(values) & region.held_by_base)
    if not (region.supported & ~cells).any():
        return np.zeros_like(cells)
    return cells


def _round_and_repair(work: WorkingSet, solved: SolvedMaps) -> RoundedMaps:
    """A repair ignores the cycles. If it breaks a limit there, that is tightened, and rounding repeats."""
    problem = work.problem
    for _ in range(_MAX_REPAIRS):
        found = _tighten_until_met(work, solved)
        solved = found.solved
        values = found.values
        if work.minimax or found.unreachable_limits.any() or not problem.grid.resolution.any():
            break
        values = _repaired(problem, found.values)
        if np.array_equal(values, found.values):
            break
        budget_excess = work.correct_means(solved.values, values)
        is_open_in_time = work.tighten_in_time(solved, values, found.unreachable_limits)
        if found.unreachable_budgets.any() or not ((budget_excess > 0).any() or is_open_in_time):
            break
        # Twice the excess, since the next repair is likely to spend as much again.
        work.raise_reserves(2 * np.maximum(budget_excess, 0))

    faulty = _cells_at_fault(problem, values).reshape(problem.grid.shape)
    return RoundedMaps(solved=solved, values=values, faulty=binary_dilation(faulty).ravel())


def _tighten_until_met(work: WorkingSet, solved: SolvedMaps) -> _Inspection:
    """Returns the inspection of the last solve, whether or not it found faults."""
    found = _inspect(work, solved)
    for round_number in range(MAX_ROUNDS + 1):  # one inspection more than solves
        broken_count = int((found.excess > 0).sum() + (found.kink_excess > 0).sum())
        budgets_open = found.overspent.any() or (found.misjudged and round_number < _MAX_BUDGET_ROUNDS)
        leaves_measurements = _leaves_measurements(work, found)
        is_open_in_time = work.tighten_in_time(found.solved, found.values, found.unreachable_limits)
        if not (broken_count or leaves_measurements or is_open_in_time or budgets_open):
            break
        logger.info("After rounding, limits are broken at %d audit points; tightening", broken_count)

        # The first solve had no margins for rounding. Only later faults show that the margins are too small.
        had_margins = round_number > 0
        any_raised = False
        if had_margins:
            any_raised = _tighten_broken(work, found)
        any_added = _add_constraints(work, found)

        would_repeat = had_margins and not (any_raised or any_added or budgets_open or is_open_in_time)
        if would_repeat or round_number == MAX_ROUNDS:
            break
        work.allow_for_rounding(found.solved.values)
        found = _inspect(work, work.solve(found.solved.values))
    return found


def _leaves_measurements(work: WorkingSet, found: _Inspection) -> bool:
    """Does a setting lie outside the measured region or range, or change faster than in training?"""
    grid = work.problem.grid
    return bool(
        found.outside.any()
        or (range_excess(grid, found.values) > 0).any()
        or (grid.excess_around(found.values) > 0).any()
        or work.is_too_fast(found.values)
    )


def _inspect(work: WorkingSet, solved: SolvedMaps) -> _Inspection:
    """Round and evaluate. This also brings the solver's means into line with the rounded maps."""
    problem = work.problem
    values = problem.grid.rounded(solved.values)
    excess = excesses(problem, values)
    kinks = audit_kinks(problem, values)
    kink_excess = kinks.excess
    budget_excess = work.correct_means(solved.values, values)

    if work.minimax:
        excess = excess - solved.limit_shortfalls[:, None]
        kink_excess = kink_excess - solved.limit_shortfalls[:, None]
        unreachable_limits = np.zeros(len(excess), dtype=bool)
        unreachable_budgets = np.zeros(len(budget_excess), dtype=bool)
        overspent = budget_excess > solved.budget_shortfalls
    else:
        # Both sides of an equality or a range are tightened, so a shortfall can reach two margins.
        explained_by_rounding = 2 * (work.margins.max(initial=0) + NEGLIGIBLE)
        unreachable_limits = solved.limit_shortfalls > explained_by_rounding
        unreachable_budgets = solved.budget_shortfalls > 0
        overspent = (budget_excess > 0) & ~unreachable_budgets

    return _Inspection(
        solved=solved,
        values=values,
        excess=excess,
        kinks=kinks,
        kink_excess=kink_excess,
        outside=problem.cell_region.cells_outside_boundary(values),
        overspent=overspent,
        misjudged=bool((solved.budget_errors(budget_excess) > _MAX_BUDGET_ERROR + work.reserves).any()),
        unreachable_limits=unreachable_limits,
        unreachable_budgets=unreachable_budgets,
    )


def _tighten_broken(work: WorkingSet, found: _Inspection) -> bool:
    """Double each overspent budget's reserve, and tighten the active points that are still broken.

    Returns whether any point was tightened.
    """
    work.raise_reserves(np.where(found.overspent, work.reserves, 0))

    shortfall = found.solved.largest_shortfall
    if work.minimax:
        shortfall = found.solved.boundary_shortfall
    if shortfall > 0:
        return False  # the solver cannot keep the present margins, so wider ones would not help
    still_broken = (found.excess > 0) & work.active
    work.raise_margins(still_broken, MARGIN_GROWTH * found.excess)
    return bool(still_broken.any())


def _add_constraints(work: WorkingSet, found: _Inspection) -> bool:
    """Show the solver the worst points and the faces that it has not seen. Were there any?"""
    # More points cannot rescue an unreachable limit. The others are still met, so that only it is blamed.
    excess = np.where(found.unreachable_limits[:, None], -np.inf, found.excess)
    any_point = work.activate(_worst_inactive_points(work, excess))
    distance_outside = work.add_boundary_cuts(found.outside, found.values)
    kink_excess = np.where(found.unreachable_limits[:, None], -np.inf, found.kink_excess)
    any_kink = work.add_kinks(found.kinks, kink_excess, may_tighten=found.solved.largest_shortfall == 0)
    distance_around = work.add_bounds_around(found.values)
    too_fast = work.add_rates(found.values)
    return any_point or any_kink or distance_outside > 0 or distance_around > 0 or too_fast > 0


def _worst_inactive_points(work: WorkingSet, excess: Floats) -> Flags:
    """The points that are broken or within rounding of it, and a local maximum along some axis."""
    inactive = np.where(work.active, -np.inf, excess).reshape(len(excess), *work.problem.grid.fine_shape)
    peaks = [inactive == maximum_filter1d(inactive, 3, axis=axis) for axis in range(1, inactive.ndim)]
    is_peak = np.any(peaks, axis=0).reshape(excess.shape)
    is_near = excess > -work.margins.max(axis=1, keepdims=True, initial=0)
    return np.asarray(is_near & is_peak)


def _cells_at_fault(problem: MapProblem, values: Floats) -> Flags:
    """The cells that have a share in a broken audit point, or lie outside the measured region."""
    is_broken = np.asarray((excesses(problem, values) > 0).any(axis=0))
    is_broken |= (range_excess(problem.grid, values) > 0).any(axis=1)
    kinks = audit_kinks(problem, values)
    is_broken[kinks.nearest[(kinks.excess > 0).any(axis=0) | (kinks.range_excess > 0).any(axis=1)]] = True
    has_share = problem.grid.cell_weights.T @ is_broken.astype(float) > 0
    return np.asarray(has_share | problem.cell_region.cells_outside_boundary(values))


def _repaired(problem: MapProblem, values: Floats) -> Floats:
    """Give each cell at fault whichever neighbouring setting breaks the rules least."""
    grid = problem.grid
    readings = _readings_to_repair(grid)
    values_of_cell = grid.at_cells.argmax(axis=1).reshape(grid.cell_count, -1)[:, readings]
    moves = _single_steps([grid.tables[table].step for table in grid.logic.table_of_reading[readings]])
    values = values.copy()
    for _ in range(_MAX_REPAIR_SWEEPS):
        before = values.copy()
        at_fault = values_of_cell[_cells_at_fault(problem, values)]
        if not grid.is_direct.all():  # many cells share their values
            at_fault = np.unique(at_fault, axis=0)
        for own in at_fault:
            trials = np.clip(values[own] + moves, grid.low[own], grid.high[own])
            costs = _violation_around(problem, values, own, trials - values[own])
            values[own] = trials[np.argmin(costs)]
        values = grid.rounded(values)
        if np.array_equal(values, before):
            break
    return values


def _readings_to_repair(grid: Grid) -> list[int]:
    """A reading of each main table or, without one, of the largest: a step there affects few points."""
    sizes = [int(part.sum()) for part in grid.split(grid.movable)]
    tables = grid.logic.table_of_reading
    by_table = {}
    for own in filter(None, grid.logic.readings_of):
        main = [reading for reading in own if grid.tables[tables[reading]].role is Role.MAIN]
        for reading in main or [max(own, key=lambda reading: sizes[tables[reading]])]:
            by_table[tables[reading]] = reading
    return list(by_table.values())


def _single_steps(steps: list[float]) -> Floats:
    """No change first, and then every change of one or two maps by one step; shape (moves, maps)."""
    directions = [(0, -1, 1) if step else (0,) for step in steps]
    moves = [move for move in product(*directions) if np.count_nonzero(move) <= 2]
    return np.asarray(np.array(moves) * np.array(steps))


def _violation_around(problem: MapProblem, values: Floats, own: Integers, changes: Floats) -> Floats:
    """For each trial change of the values `own`, the summed violation at the points that they affect."""
    grid = problem.grid
    trial_count = len(changes)
    points = np.unique(grid.at_points[:, own].tocoo().row // grid.logic.width)
    lookup = grid.at_points[grid.rows(points)]
    readings = (lookup @ values + changes @ lookup[:, own].T).reshape(trial_count, -1, grid.logic.width)
    settings = grid.logic.settings(grid.positions[points], readings)
    x = grid.inputs(np.tile(grid.positions[points], (trial_count, 1)), settings)

    costs = np.zeros(trial_count)
    for excess in problem.scaled_excesses(x, np.tile(points, trial_count)) - LIMIT_ROUND_OFF:
        costs += np.clip(excess, 0, 1e6).reshape(trial_count, -1).sum(axis=1)

    beyond_range = grid.beyond_allowed(grid.positions[points], settings)
    costs += _OUTSIDE_COST * (beyond_range > 0).sum(axis=(1, 2))

    is_supported_cell = np.isin(points, problem.supported_points)
    is_outside = ~problem.measured_region.contains(x[np.tile(is_supported_cell, trial_count)])
    costs += _OUTSIDE_COST * is_outside.reshape(trial_count, -1).sum(axis=1)

    edges = np.unique(grid.steps[:, own].tocoo().row)
    steps = grid.steps[edges]
    differences = steps @ values + changes @ steps[:, own].T
    low, high = grid.step_bounds
    beyond = np.maximum(low[edges] - differences, differences - high[edges]) / (abs(steps) @ grid.value_span)
    keeps_steps = (beyond <= STEP_ROUND_OFF / 2).all(axis=1)
    return np.where(keeps_steps, costs, np.inf)
