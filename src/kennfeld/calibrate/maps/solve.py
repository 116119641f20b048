"""Constraint generation: the map programme solved with only those constraints that matter.

The whole problem has every limit at every audit point, and every face of the measured region at every
cell. Nearly all of these are far from binding. So the solver is shown a working set W of them:

    1. Solve the programme of `nlp` with the constraints in W.
    2. Evaluate all limits, and the measured region, at the cells of that solution.
    3. Add to W what is broken or nearly so. Stop if nothing outside W was broken by more than `NEGLIGIBLE`.

Leaving constraints out can only lower the minimum. So a solution that happens to meet the others too is a
(local) solution with all of them. W only grows, and `MAX_ROUNDS` bounds the work in any case.

Cycles are treated alike. The solver sees a few weighted points in place of a whole cycle, plus an offset
that makes their mean equal the whole cycle's at the last solution. Step 2 renews the offsets, and the
budgets' allowances for uncertainty; step 3 also waits until they no longer move a budget.

With a dynamic model, those points are of its steady state, which lacks what happens on the way between them.
So each mean also gets a tilt: a term that is linear in the values, and that makes its gradient equal the
gradient through time. This is modifier adaptation. Once the values stand still, they meet the optimality
conditions of the problem in time, though the solver has only ever seen the steady curvature. Where that
curvature is too low a full correction overshoots, so the share of it that is applied falls from round to
round. The rules of `rates` are part of W too, and so are the limits at the `active_steps` of the cycles.

This module deals with the cells. The points between them and the rounding are left to `rounding`.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kennfeld.calibrate.maps.active_steps import ActiveSteps
from kennfeld.calibrate.maps.audit import KinkAudit, excesses
from kennfeld.calibrate.maps.cycle_means import sample, totals
from kennfeld.calibrate.maps.derivatives import Differentiator
from kennfeld.calibrate.maps.kinks import nearest_points
from kennfeld.calibrate.maps.nlp import (
    MARGIN_GROWTH,
    MAX_SHARE_OF_TOLERANCE,
    NEARLY_BROKEN,
    NEGLIGIBLE,
    BoundaryCuts,
    LimitTerm,
    MapProgramme,
    MeanFormulas,
    MeanTerm,
)
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.rates import ActiveRates
from kennfeld.calibrate.maps.smoothness import SOLVER_MARGIN, smoothness_of, with_rules
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.solvers.nlp import NlpSolution, minimise

MAX_ROUNDS = 30
MIN_MULTIPLIER = 1e-3  # of a constraint that binds

_LOW_SLACK_PRICE = 1e3
_HIGH_SLACK_PRICE = 1e5
_MAX_SLACK_BOUGHT = 0.2  # no objective gains enough to pay for more slack than this at the low price
_BOUNDARY_MARGIN = 1e-3  # lets a finite number of cuts keep a cell inside
_FIRST_RESERVE = 2e-4  # of a budget's scale
_MAX_TILTS = 10
_DAMPING = 0.3
_STANDSTILL = 0.005  # of the controls' ranges


@dataclass(frozen=True, eq=False)
class SolvedMaps:
    """One solve: its programme, its solution, and the unrounded maps in it."""

    programme: MapProgramme
    solution: NlpSolution

    @property
    def values(self) -> Floats:
        return self.programme.values(self.solution.x)

    @property
    def merit(self) -> float:
        """The programme's objective, with the penalty and the slacks. Less is better."""
        return self.solution.objective

    @property
    def shortfalls(self) -> Floats:
        """The most by which each tightened limit, each budget and the cuts are missed; 0 if not at all."""
        largest = self.programme.shortfalls(self.solution.x)
        return np.where(largest > SOLVER_MARGIN / 2, largest, 0.0)

    @property
    def limit_shortfalls(self) -> Floats:
        return self.shortfalls[: len(self.programme.limits)]

    @property
    def budget_shortfalls(self) -> Floats:
        return self.shortfalls[len(self.programme.limits) : -1]

    @property
    def boundary_shortfall(self) -> float:
        return float(self.shortfalls[-1])

    @property
    def largest_shortfall(self) -> float:
        return float(self.shortfalls.max())

    def budget_errors(self, exact_excess: Floats) -> Floats:
        """How far each budget's exact excess lies from where the solver meant to put it.

        A budget that does not bind may well be underspent, so its error keeps its sign.
        """
        first = len(self.programme.limits)
        source = self.programme.source
        rows = (source >= first) & (source < first + len(exact_excess))
        binds = self.solution.multipliers[rows] > MIN_MULTIPLIER
        errors = exact_excess - self.budget_shortfalls
        return np.asarray(np.nan_to_num(np.where(binds, abs(errors), errors), posinf=0))


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What `WorkingSet.restore` takes back."""

    problem: MapProblem
    margins: Floats
    reserves: Floats


class WorkingSet:
    """What the solver is shown of a problem. It alone changes this state; other modules only read it.

    Args:
        scales: Of the objective and of each budget.
        minimax: Minimise each limit's largest excess, and not the sum over its points. This finds the
            smallest relaxation of limits that cannot be met.
        earlier_cuts: For a warm start, the `cuts_near` the solutions of an earlier run.

    Attributes:
        active: For each constraint and audit point, whether the solver sees it.
        margins: By how much each of those is tightened, in the constraint's scale.
        reserves: The same for each budget, beyond the allowance for its uncertainty.
    """

    def __init__(
        self,
        problem: MapProblem,
        scales: Floats,
        *,
        minimax: bool = False,
        earlier_cuts: BoundaryCuts | None = None,
    ) -> None:
        grid = problem.grid
        self.problem = problem
        self.scales = scales
        self.minimax = minimax

        self.active = np.zeros((len(problem.constraints), len(grid.positions)), dtype=bool)
        self.margins = np.zeros(self.active.shape)
        # For each constraint, the kinks that the solver sees, and the audit point whose margin each shares.
        self._kink_positions = [grid.positions[:0] for _ in problem.constraints]
        self._kink_points: list[Integers] = [grid.cell_points[:0] for _ in problem.constraints]
        self.reserves = np.full(len(problem.formulas.budgets), _FIRST_RESERVE)
        self._cuts = earlier_cuts or BoundaryCuts(
            cells=np.zeros(0, dtype=np.int64), normals=np.zeros((0, grid.control_count)), offsets=np.zeros(0)
        )
        # Which of the grid's `bounds_around` the solver sees.
        self._active_around = np.zeros((2, len(grid.surroundings.positions), grid.control_count), dtype=bool)
        # How far rounding may move each cell's scaled settings, once it is allowed for.
        self._rounding_reach = np.zeros((grid.cell_count, grid.control_count))
        self._slack_price = _LOW_SLACK_PRICE
        self._mean_offsets = np.zeros(len(problem.means))
        self._tilts = np.zeros((len(problem.means), len(grid.anchor)))
        self._budget_allowances = np.zeros(len(self.reserves))
        self._rates = ActiveRates(problem.dynamics) if problem.dynamics else None
        self._steps = ActiveSteps(problem)

        self._smoothness_of = lru_cache(maxsize=2)(smoothness_of)  # it may solve a linear programme
        self._mean_derivatives = [Differentiator(mean, grid) for mean in problem.means]
        self._limit_derivatives = [Differentiator(limit.excess, grid) for limit in problem.constraints]

    def generate_constraints(self, values: Floats, *, coupled: bool = True) -> SolvedMaps:
        """Solve until the solver has seen every limit and cut that matters at the cells themselves.

        Unless `coupled`, the result serves only for comparison, and a few cells may stay outside the region.
        """
        self._correct_tilts(values, share=1.0)
        self._add_what_is_missing(values, solved=None, coupled=coupled)
        for round_number in range(MAX_ROUNDS):
            solved = self.solve(values, coupled=coupled)
            movement = self._movement_in_time(values, solved.values)
            values = solved.values
            is_moving = movement > _STANDSTILL and round_number < _MAX_TILTS
            if is_moving:
                self._correct_tilts(values, share=1 / (1 + _DAMPING * round_number))
            if self._add_what_is_missing(values, solved, coupled=coupled) < NEGLIGIBLE and not is_moving:
                break
        return solved

    def resume(self, solved: SolvedMaps) -> None:
        """Bring the corrections of the means back to an earlier solve, after others have moved them."""
        self._tilts = solved.programme.means.tilts
        self.correct_means(solved.values, solved.values)

    def _movement_in_time(self, before: Floats, after: Floats) -> float:
        """The root mean square change of the scaled settings along the cycles of a dynamic model."""
        dynamics = self.problem.dynamics
        if dynamics is None:
            return 0.0
        return float(np.sqrt(np.mean((dynamics.fingerprint(after) - dynamics.fingerprint(before)) ** 2)))

    def _correct_tilts(self, values: Floats, *, share: float) -> None:
        """Move the gradients of the solver's means by this share of the way to those through time."""
        problem = self.problem
        grid = problem.grid
        dynamics = problem.dynamics
        if dynamics is None:
            return
        tilts = dynamics.gradients(problem.formulas.means, values)
        for at, mean in enumerate(problem.formulas.means):
            if not dynamics.covers(mean):
                continue
            # The background weight is not the cycle's, and keeps its steady gradient.
            points = sample(problem, mean.cycle)
            x = grid.looked_up(values, points.positions)
            by_setting = self._mean_derivatives[at](x, np.ones(len(x))).gradient
            weighted = by_setting * (points.weights - points.background)[:, None]
            lookup = grid.logic.lookup(points.positions)
            tilts[at] -= weighted.ravel() @ grid.jacobian(values, points.positions, lookup)
        tilts[:, problem.extrapolated_values] = 0
        self._tilts = self._tilts + share * (tilts - self._tilts)

    def _add_what_is_missing(self, values: Floats, solved: SolvedMaps | None, *, coupled: bool) -> float:
        """Steps 2 and 3. Returns the largest violation of anything that the solver had not seen."""
        problem = self.problem
        points = problem.grid.cell_points
        if not coupled:
            points = points[problem.cell_region.supported]
        excess = np.full(self.active.shape, -np.inf)
        excess[:, points] = excesses(problem, values, points)
        unseen_excess = float(excess[~self.active].max(initial=0))
        self.activate(excess > -NEARLY_BROKEN)
        excess_in_time = self._steps.add_near(values, solved.limit_shortfalls if solved else None)
        unseen_excess = max(unseen_excess, excess_in_time)

        budget_excess = self.correct_means(values, values)
        budget_error = 0.0
        if solved is not None:
            budget_error = solved.budget_errors(budget_excess).max(initial=0)

        outside = problem.cell_region.cells_outside_boundary(values)
        distance_outside = self.add_boundary_cuts(outside, values)
        if not coupled:
            distance_outside *= outside.mean() ** 2  # a few cells outside hardly change the comparison
        too_fast = self.add_rates(values) if coupled else 0.0
        return max(unseen_excess, budget_error, distance_outside, self.add_bounds_around(values), too_fast)

    def add_rates(self, values: Floats) -> float:
        """Add the rules on rates that are near these values. Returns how far a new one is broken."""
        return self._rates.add_near(values) if self._rates else 0.0

    def is_too_fast(self, values: Floats) -> bool:
        """Does a setting change faster along a cycle than the dynamic model was trained on?"""
        return self._rates is not None and self._rates.are_broken(values)

    def tighten_in_time(self, solved: SolvedMaps, rounded: Floats, unreachable: Flags) -> bool:
        """Tighten the limits that rounded values break during a cycle. Can another solve mend any?"""
        return self._steps.tighten(rounded, solved.limit_shortfalls, given_up=self.minimax or unreachable)

    def add_bounds_around(self, values: Floats) -> float:
        """Add the surroundings' bounds near these values. Returns how far a setting lies beyond a new one."""
        grid = self.problem.grid
        excess = grid.excess_around(values) / grid.span
        is_new = (excess > -NEARLY_BROKEN) & ~self._active_around
        self._active_around |= is_new
        return float(excess[is_new].max(initial=0))

    def activate(self, points: Flags) -> bool:
        """Show the solver these constraints and points. Are any of them new?"""
        any_new = bool((points & ~self.active).any())
        self.active |= points
        return any_new

    def add_kinks(self, kinks: KinkAudit, excess: Floats, *, may_tighten: bool) -> bool:
        """Show the solver the worst broken kink at each audit point. Will it solve another programme?

        A kink moves with the values. If one is broken beside an earlier one, both get a wider margin.
        """
        any_change = False
        for index, own in enumerate(excess):
            broken = np.flatnonzero(own > 0)
            worst_first = broken[np.argsort(-own[broken], kind="stable")]
            points, first = np.unique(kinks.nearest[worst_first], return_index=True)
            worst = worst_first[first]
            is_repeated = np.isin(points, self._kink_points[index])
            if may_tighten:
                growth = np.minimum(MARGIN_GROWTH * own[worst], NEGLIGIBLE)
                self.margins[index, points[is_repeated]] += growth[is_repeated]
            else:
                worst = worst[~is_repeated]
            self.active[index, points] = True
            self._kink_positions[index] = np.vstack([self._kink_positions[index], kinks.positions[worst]])
            self._kink_points[index] = np.r_[self._kink_points[index], kinks.nearest[worst]]
            any_change |= len(worst) > 0
        return any_change

    def add_boundary_cuts(self, cells: Flags, values: Floats) -> float:
        """Add the region's faces near these cells' values. Returns how far a cell lies beyond a new one."""
        grid = self.problem.grid
        old = self._cuts
        found = self.problem.cell_region.faces_near(np.flatnonzero(cells), values)
        rows = np.vstack([np.column_stack([old.cells, old.normals, old.offsets]), np.column_stack(found)])
        first_of_each = np.unique(rows.round(5), axis=0, return_index=True)[1]
        rows = rows[np.sort(first_of_each)]
        cuts = BoundaryCuts(cells=rows[:, 0].astype(np.int64), normals=rows[:, 1:-1], offsets=rows[:, -1])
        self._cuts = cuts

        new = slice(len(old.cells), None)
        reach = np.sum(cuts.normals[new] * grid.settings(values)[cuts.cells[new]] / grid.span, axis=1)
        return float(np.max(reach - cuts.offsets[new], initial=0))

    def cuts_near(self, *solutions: Floats) -> BoundaryCuts:
        """The faces that bind, or nearly so, at any of these values."""
        grid = self.problem.grid
        cuts = self._cuts
        is_near = np.zeros(len(cuts.cells), dtype=bool)
        for values in solutions:
            reach = np.sum(cuts.normals * grid.settings(values)[cuts.cells] / grid.span, axis=1)
            is_near |= reach - cuts.offsets > -NEARLY_BROKEN
        return BoundaryCuts(
            cells=cuts.cells[is_near], normals=cuts.normals[is_near], offsets=cuts.offsets[is_near]
        )

    def correct_means(self, values: Floats, stored: Floats) -> Floats:
        """Make the solver's means at `values` agree with those of the whole cycles at `stored`.

        Returns each budget's scaled excess at `stored`.
        """
        problem = self.problem
        if not problem.traces:
            return np.zeros(0)
        exact = totals(problem, stored)
        sampled = [
            term.weights @ quantity.evaluate(problem.grid.looked_up(values, term.positions))
            for term, quantity in zip(self._mean_terms(), problem.means, strict=True)
        ]
        tilted = sampled + self._tilts @ (values / problem.grid.value_span)
        self._mean_offsets = np.nan_to_num(exact.means - tilted, posinf=0, neginf=0)
        self._budget_allowances = np.nan_to_num(exact.allowances / self.scales[1:], posinf=0)
        return exact.excess / self.scales[1:]

    def allow_for_rounding(self, values: Floats) -> None:
        """Tighten each active limit, and each cut, by the most that rounding adds to it to first order."""
        grid = self.problem.grid
        if not grid.resolution.any():
            return
        reach = grid.rounding_reach(values)
        self._rounding_reach = reach[grid.cell_points]
        x = grid.looked_up(values)
        for index, term in enumerate(self._limit_terms()):
            points = self.active[index]
            if not points.any():
                continue
            gradient = term.differentiate(x[points], self.problem.caution[index][points]).gradient
            needed = np.sum(abs(gradient) * reach[points], axis=1)
            tolerance = self.problem.constraints[index].limit.tolerance
            if tolerance:
                needed = np.minimum(needed, MAX_SHARE_OF_TOLERANCE * tolerance)
            self.margins[index, points] = np.maximum(self.margins[index, points], needed / term.scale)

    def raise_margins(self, points: Flags, amounts: Floats) -> None:
        """Tighten these constraints and points by `amounts`, which has the same shape."""
        self.margins[points] += amounts[points]

    def raise_reserves(self, amounts: Floats) -> None:
        """Tighten each budget."""
        self.reserves += amounts

    def release(self, cells: Flags) -> None:
        """Count these cells as extrapolated from now on."""
        self.problem = self.problem.releasing(cells)

    def lock_at_base(self, kept: Flags) -> None:
        """Hold these values at the base's from now on."""
        self.problem = replace(self.problem, grid=self.problem.grid.locked_at_base(kept))

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(problem=self.problem, margins=self.margins.copy(), reserves=self.reserves.copy())

    def restore(self, checkpoint: Checkpoint) -> None:
        """Undo locks, releases and tightening. Active points and cuts stay, since they are valid anyway."""
        self.problem = checkpoint.problem
        self.margins = checkpoint.margins.copy()
        self.reserves = checkpoint.reserves.copy()

    def solve(self, values: Floats, *, coupled: bool = True) -> SolvedMaps:
        """Optimise once from these values; unless `coupled`, with no rule between neighbouring cells."""
        problem = self.problem
        means = MeanFormulas(
            formulas=problem.formulas,
            terms=self._mean_terms(),
            offsets=self._mean_offsets,
            tilts=self._tilts,
            scales=self.scales,
            margins=self._budget_allowances + self.reserves,
            cell_count=int(problem.cell_region.supported.sum()),
        )
        limits = self._steps.added_to(self._limit_terms(), values)
        smoothness = self._smoothness_of(problem, coupled=coupled)
        if self._rates and coupled:
            smoothness = with_rules(smoothness, problem.grid, self._rates.rules(values))
        cuts = self._with_bounds_around(self._tightened_cuts(), values)

        def solve_from(start: Floats) -> SolvedMaps:
            programme = MapProgramme(
                problem.grid,
                start,
                means=means,
                limits=limits,
                cuts=cuts,
                smoothness=smoothness,
                slack_price=self._slack_price,
                minimax=self.minimax,
            )
            return _solved(programme, start)

        solved = solve_from(values)
        # A small shortfall may only mean that slack was too cheap.
        is_small = 0 < solved.largest_shortfall < _MAX_SLACK_BOUGHT
        if is_small and self._slack_price < _HIGH_SLACK_PRICE and not self.minimax:
            self._slack_price = _HIGH_SLACK_PRICE
            solved = solve_from(solved.values)
        return solved

    def _tightened_cuts(self) -> BoundaryCuts:
        """The cuts that apply and that the solver can do something about, moved inwards for rounding."""
        grid = self.problem.grid
        applies = self.problem.cell_region.supported[self._cuts.cells]
        ranges = _range_cuts(grid)
        cells = np.r_[self._cuts.cells[applies], ranges.cells]
        normals = np.vstack([self._cuts.normals[applies], ranges.normals])
        offsets = np.r_[self._cuts.offsets[applies], ranges.offsets]

        is_movable = grid.share_at_cells(grid.movable)[cells] > 0
        leverage = abs(normals * is_movable)
        offsets = offsets - np.sum(leverage * self._rounding_reach[cells], axis=1) - _BOUNDARY_MARGIN
        kept = leverage.sum(axis=1) > _BOUNDARY_MARGIN
        return BoundaryCuts(cells=cells[kept], normals=normals[kept], offsets=offsets[kept])

    def _with_bounds_around(self, cuts: BoundaryCuts, values: Floats) -> BoundaryCuts:
        """Add a cut for each active bound in the surroundings that a movable value acts on."""
        grid = self.problem.grid
        sides, points, controls = np.nonzero(self._active_around)
        if not len(points):
            return cuts
        positions = grid.surroundings.positions[points]
        rows = np.arange(len(points))
        signs = np.where(sides, 1.0, -1.0)
        bounds = np.array(grid.bounds_around)[sides, points, controls] / grid.span[controls]
        offsets = signs * bounds - grid.rounding_reach(values, positions)[rows, controls] - _BOUNDARY_MARGIN
        normals = signs[:, None] * np.eye(grid.control_count)[controls]

        slopes = grid.jacobian(values, positions, grid.logic.lookup(positions))
        leverage = (abs(slopes) @ grid.movable.astype(float)).reshape(len(points), -1)[rows, controls]
        kept = leverage > _BOUNDARY_MARGIN
        at_cells = grid.surroundings.widened(grid.cell_positions[cuts.cells])
        return BoundaryCuts(
            cells=np.r_[cuts.cells, nearest_points(grid.breakpoints, positions[kept])],
            normals=np.vstack([cuts.normals, normals[kept]]),
            offsets=np.r_[cuts.offsets, offsets[kept]],
            positions=np.vstack([at_cells, positions[kept]]),
        )

    def _mean_terms(self) -> list[MeanTerm]:
        means = self.problem.formulas.means
        samples = {cycle: sample(self.problem, cycle) for cycle in {mean.cycle for mean in means}}
        terms = []
        for mean, differentiate in zip(means, self._mean_derivatives, strict=True):
            points = samples[mean.cycle]
            terms.append(MeanTerm(differentiate, positions=points.positions, weights=points.weights))
        return terms

    def _limit_terms(self) -> list[LimitTerm]:
        problem = self.problem
        terms = []
        for index, is_active in enumerate(self.active):
            points = np.r_[np.flatnonzero(is_active), self._kink_points[index]]
            term = LimitTerm(
                differentiate=self._limit_derivatives[index],
                positions=np.vstack([problem.grid.positions[is_active], self._kink_positions[index]]),
                caution=problem.caution[index][points],
                scale=problem.constraints[index].scale,
                margins=self.margins[index, points] + SOLVER_MARGIN,
            )
            terms.append(term)
        return terms


def _range_cuts(grid: Grid) -> BoundaryCuts:
    """What bounds on its values do for a map, two cuts in each cell do for a function of several tables."""
    controls = np.flatnonzero(~grid.is_direct)
    low, high = grid.allowed_settings(grid.cell_positions)
    upwards = np.eye(grid.control_count)[controls]
    offsets = np.hstack([(high / grid.span)[:, controls], -(low / grid.span)[:, controls]])
    return BoundaryCuts(
        cells=np.arange(grid.cell_count).repeat(2 * len(controls)),
        normals=np.tile(np.vstack([upwards, -upwards]), (grid.cell_count, 1)),
        offsets=offsets.ravel(),
    )


def _solved(programme: MapProgramme, values: Floats) -> SolvedMaps:
    start = programme.start(values)
    if programme.size:
        solution = minimise(programme, start, barrier=1e-2)
    else:  # every map is discrete, and the search for a start has chosen
        solution = NlpSolution(
            x=start,
            objective=programme.evaluate(start).objective,
            multipliers=np.zeros(len(programme.source)),
            converged=True,
            iterations=0,
        )
    return SolvedMaps(programme, solution)
