"""The limits, budgets and hull faces that the solver is shown, and the solves that use them.

Most limits are far from binding at most points, and most faces are far from each cell. They enter
only once the maps come near them, which keeps each solve small.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.cycle_means import totals
from kennfeld.calibrate.maps.derivatives import Differentiator
from kennfeld.calibrate.maps.nlp import Faces, MapProgramme, Sums, Term
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.maps.sampling import sample
from kennfeld.calibrate.maps.smoothness import SOLVER_MARGIN, ties
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.parallel import parallel_map
from kennfeld.solvers.nlp import Solution, minimise

_SLACK_PRICES = (1e3, 1e5)
_MOST_BOUGHT = 0.2  # no objective gains enough to pay for more slack than this at the first price
_HULL_MARGIN = 1e-3  # lets a finite number of faces keep a cell inside
_BUDGET_RESERVE = 2e-4  # of its scale


@dataclass(frozen=True, eq=False)
class Outcome:
    """One solve: its programme, its solution, and the maps in it."""

    programme: MapProgramme
    solution: Solution

    @property
    def values(self) -> Floats:
        return self.programme.values(self.solution.x)

    @property
    def shortfalls(self) -> Floats:
        """The most by which each tightened limit, each budget and the hull are missed; 0 if not at all."""
        largest = self.programme.shortfalls(self.solution.x)
        return np.where(largest > SOLVER_MARGIN / 2, largest, 0.0)

    @property
    def shortfall(self) -> float:
        return float(self.shortfalls.max())


class WorkingSet:
    """The growing description of a problem for the solver.

    Args:
        scales: Of the objective and of each budget.
        evenly: Make each limit's largest excess least, and not the sum over its points.

    Attributes:
        watched: For each constraint and audit point, whether the solver sees it.
        margins: By how much each is tightened, in the constraint's scale.
        reserves: The same for each budget, beyond the allowance for its uncertainty.
        rounding: Half of each map's step in the variables' scale, once rounding is allowed for.
    """

    def __init__(self, problem: Problem, scales: Floats, *, evenly: bool = False) -> None:
        self.problem, self.scales, self.evenly = problem, scales, evenly
        grid = problem.grid
        shape = len(problem.constraints), len(grid.positions)
        self.watched, self.margins = np.zeros(shape, dtype=bool), np.zeros(shape)
        self.faces = Faces(np.zeros(0, dtype=np.int64), np.zeros((0, grid.width)), np.zeros(0))
        self.reserves, self.rounding = np.full(len(scales) - 1, _BUDGET_RESERVE), np.zeros(grid.width)
        self.slack_price = _SLACK_PRICES[0]
        self._offsets, self._allowances = np.zeros(len(problem.means)), 0 * self.reserves
        directions = np.eye(len(grid.free))[grid.columns] * grid.span[:, None]
        self._means = [Differentiator(quantity, directions) for quantity in problem.means]
        self._limits = [Differentiator(constraint.excess, directions) for constraint in problem.constraints]

    def watch(self, points: Flags) -> bool:
        """Show the solver these constraints and points. Are any of them new?"""
        new = bool((points & ~self.watched).any())
        self.watched |= points
        return new

    def fence(self, cells: Flags, values: Floats) -> float:
        """Add the hull's faces near these cells' values. Returns how far a cell lies beyond a new one."""
        grid = self.problem.grid
        old, found = self.faces, self.problem.region.planes(np.flatnonzero(cells), values)
        rows = np.vstack([np.column_stack([old.cells, old.normals, old.offsets]), np.column_stack(found)])
        rows = rows[np.sort(np.unique(rows.round(5), axis=0, return_index=True)[1])]
        self.faces = Faces(rows[:, 0].astype(np.int64), rows[:, 1:-1], rows[:, -1])
        new = slice(len(old.cells), None)
        reach = np.sum(
            self.faces.normals[new] * grid.settings(values)[self.faces.cells[new]] / grid.span, axis=1
        )
        return float(np.max(reach - self.faces.offsets[new], initial=0))

    def correct(self, values: Floats, stored: Floats) -> Floats:
        """Make the solver's sums at `values` agree with the whole cycles at `stored`.

        Returns each budget's scaled excess there.
        """
        problem = self.problem
        if not problem.traces:
            return np.zeros(0)
        exact = totals(problem, stored)
        sampled = [
            term.numbers @ quantity.evaluate(problem.grid.looked_up(values, term.positions))
            for term, quantity in zip(self._mean_terms(), problem.means, strict=True)
        ]
        self._offsets = np.nan_to_num(exact.means - sampled, posinf=0, neginf=0)
        self._allowances = np.nan_to_num(exact.allowances / self.scales[1:], posinf=0)
        return exact.excess / self.scales[1:]

    def allow_for_rounding(self, values: Floats) -> None:
        """Tighten each watched limit by the most that rounding the cells could add to it."""
        grid = self.problem.grid
        self.rounding = np.array([control.step for control in grid.controls]) / grid.span / 2
        x = grid.looked_up(values)
        for k, (constraint, term) in enumerate(
            zip(self.problem.constraints, self._limit_terms(), strict=True)
        ):
            if (points := self.watched[k]).any() and self.rounding.any():
                moving = grid.settings(grid.movable.astype(float))
                reach = self.rounding * (grid.weights @ moving)[points]
                needed = np.sum(abs(term.differentiate(x[points], term.caution)[1]) * reach, axis=1)
                needed = np.minimum(needed, 0.9 * (constraint.limit.tolerance or np.inf))
                self.margins[k, points] = np.maximum(self.margins[k, points], needed / term.scale)

    def solve(self, values: Floats, *, coupled: bool = True) -> Outcome:
        """Optimise from these values; unless `coupled`, with no tie between neighbouring cells."""
        problem, grid, supported = self.problem, self.problem.grid, self.problem.region.supported
        margins, cells = self._allowances + self.reserves, int(supported.sum())
        sums = Sums(problem.formulas, self._mean_terms(), self._offsets, self.scales, margins, cells)
        limits, tied = self._limit_terms(), ties(problem, coupled=coupled)
        # XLA compiles without the interpreter's lock, so the first evaluations can share the cores.
        parallel_map(
            lambda term: term.differentiate(grid.inputs(grid.positions[:1]), np.ones(1)),
            [term for term in (*sums.terms, *limits) if len(term.positions) and not term.differentiate.used],
        )
        moving = grid.settings(grid.movable.astype(float))[self.faces.cells] > 0
        kept = supported[self.faces.cells] & (abs(self.faces.normals * moving).sum(axis=1) > _HULL_MARGIN)
        normals = self.faces.normals[kept]
        offsets = self.faces.offsets[kept] - abs(normals * moving[kept]) @ self.rounding - _HULL_MARGIN
        faces = Faces(self.faces.cells[kept], normals, offsets)

        def at_price(start: Floats) -> Outcome:
            programme = MapProgramme(grid, start, sums, limits, faces, tied, self.slack_price, self.evenly)
            if not programme.size:  # every map is discrete, and the search has chosen
                x, rows = programme.start(start), len(programme.source)
                return Outcome(
                    programme, Solution(x, programme.evaluate(x).objective, np.zeros(rows), True, 0)
                )
            return Outcome(programme, minimise(programme, programme.start(start), barrier=1e-3))

        outcome = at_price(values)
        if 0 < outcome.shortfall < _MOST_BOUGHT and self.slack_price < _SLACK_PRICES[-1] and not self.evenly:
            self.slack_price = _SLACK_PRICES[-1]
            return at_price(outcome.values)
        return outcome

    def _mean_terms(self) -> list[Term]:
        means = self.problem.formulas.means
        samples = {cycle: sample(self.problem, cycle)[:2] for cycle in {mean.cycle for mean in means}}
        return [
            Term(differentiate, positions, np.ones(len(weights)), 1.0, weights)
            for differentiate, (positions, weights) in zip(
                self._means, (samples[m.cycle] for m in means), strict=True
            )
        ]

    def _limit_terms(self) -> list[Term]:
        problem, terms = self.problem, []
        for k, (constraint, points) in enumerate(zip(problem.constraints, self.watched, strict=True)):
            positions, margins = problem.grid.positions[points], self.margins[k, points] + SOLVER_MARGIN
            terms.append(
                Term(self._limits[k], positions, problem.caution[k][points], constraint.scale, margins)
            )
        return terms
