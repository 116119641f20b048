"""What holds finished maps back: the limits that bind, what each costs, and how far to relax failed ones."""

import math

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit
from kennfeld.calibrate.maps.cycle_means import sample
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.solve import MIN_MULTIPLIER, SolvedMaps, WorkingSet
from kennfeld.calibrate.problem.quantities import CLEAR_OF_ABORTS
from kennfeld.core.arrays import Floats
from kennfeld.core.maps import interpolation

_AT_BOUND = 1e-4  # of a control's range
_HEADROOM = 1.01  # a limit that is relaxed by its bare shortfall leaves the optimiser no room


def binding_causes(problem: MapProblem, solved: SolvedMaps) -> NDArray[np.str_]:
    """For each cell, the local limit that pushes hardest or, where none does, whatever else holds it."""
    grid = problem.grid
    by_value = solved.programme.forces(solved.solution.x, solved.solution.multipliers)
    by_cell = np.array([grid.share_at_cells(force).sum(axis=1) for force in by_value])
    if not grid.is_direct.all():
        # One value serves many cells, so a limit or a cut is put down to the cell where it binds.
        by_cell[:-1] = solved.programme.multipliers_by_cell(solved.solution.multipliers)[:-1]
    of_limits = by_cell[: len(problem.constraints)]
    of_cuts, of_steps = by_cell[-2:]
    strongest = of_limits.max(axis=0, initial=MIN_MULTIPLIER)

    room = np.minimum(solved.values - grid.low, grid.high - solved.values)
    at_bound = (room < _AT_BOUND * grid.value_span) & ~grid.has_levels

    causes = []  # the first that applies to a cell is taken
    for constraint, force in zip(problem.constraints, of_limits, strict=True):
        name = "boundary" if constraint.is_against_aborts else constraint.limit.text
        causes.append((name, force == strongest))
    causes.append(("boundary", of_cuts > MIN_MULTIPLIER))
    causes.append(("max_step", of_steps > MIN_MULTIPLIER))
    causes.append(("range", (grid.share_at_cells(at_bound) > 0.5).any(axis=1)))
    return np.select([cells for _, cells in causes], [name for name, _ in causes], "")


def limit_prices(work: WorkingSet, solved: SolvedMaps) -> dict[str, float]:
    """The objective gained for each unit by which a limit is relaxed.

    A Lagrange multiplier is the derivative of the optimum by its row's bound. So a limit's price is the sum
    of its rows' multipliers, with the programme's scaling undone.
    """
    problem = work.problem
    programme = solved.programme
    multipliers = np.where(solved.solution.multipliers > MIN_MULTIPLIER, solved.solution.multipliers, 0)
    counted = _share_beyond_background(problem)
    limit_factors = [
        interpolation(problem.grid.breakpoints, term.positions) @ counted / term.scale
        for term in programme.limits
    ]
    factors = [*limit_factors, *(1 / work.scales[1:])]
    limits = [*(constraint.limit for constraint in problem.constraints), *problem.formulas.budgets]

    prices: dict[str, float] = {}
    for group, (limit, factor) in enumerate(zip(limits, factors, strict=True)):
        summed = np.sum(multipliers[programme.source == group] * factor)
        price = summed * work.scales[0] / programme.means.cell_count
        prices[limit.text] = prices.get(limit.text, 0) + float(price)
    prices.pop(CLEAR_OF_ABORTS, None)
    return prices


def _share_beyond_background(problem: MapProblem) -> Floats:
    """Of each cell's weight. What a local limit costs the background weight, the objective does not lose."""
    grid = problem.grid
    whole = np.zeros(grid.cell_count)
    background = np.zeros(grid.cell_count)
    for cycle in dict.fromkeys(mean.cycle for mean in problem.formulas.means):
        points = sample(problem, cycle)
        onto_cells = interpolation(grid.breakpoints, points.positions).T
        whole += onto_cells @ points.weights
        background += onto_cells @ points.background
    return np.asarray(1 - np.divide(background, whole, out=np.zeros(grid.cell_count), where=whole > 0))


def relaxations(problem: MapProblem, budget_scales: Floats, audits: list[Audit]) -> dict[str, float]:
    """By how much the nearest of some maps miss each limit, rounded up. Maps with other faults are out."""
    scales = {}
    for budget, scale in zip(problem.formulas.budgets, budget_scales, strict=True):
        scales[budget.text] = scale
    for constraint in problem.constraints:
        if not constraint.is_against_aborts:
            scales[constraint.limit.text] = constraint.scale

    def distance(shortfalls: dict[str, float]) -> float:
        return float(sum(amount / scales[text] for text, amount in shortfalls.items()))

    candidates = []
    for audit in audits:
        # A limit may be broken in steady running and in several cycles. Its largest shortfall counts.
        rising = sorted(audit.violations, key=lambda violation: violation.shortfall)
        shortfalls = {violation.rule: violation.shortfall for violation in rising}
        if shortfalls and shortfalls.keys() <= scales.keys() and math.isfinite(sum(shortfalls.values())):
            candidates.append(shortfalls)
    nearest = min(candidates, key=distance, default={})
    return {text: _rounded_up(amount) for text, amount in nearest.items()}


def _rounded_up(amount: float) -> float:
    """With headroom, to three significant digits."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 2)
    return float(f"{math.ceil(_HEADROOM * amount / step) * step:.3g}")
