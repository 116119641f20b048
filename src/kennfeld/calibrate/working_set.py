"""The limits and hull faces that the solver is shown, and the solves that use them.

Most limits are far from binding at most points, and most faces are far from each cell. They enter
only once the maps come near them, which keeps each solve small.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.calibrate.derivatives import Differentiator
from kennfeld.calibrate.problem import Problem
from kennfeld.calibrate.programme import Faces, MapProgramme, Term
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.parallel import parallel_map
from kennfeld.solvers.nlp import Solution, minimise

_FOLLOWING = 0.5  # the weight that holds an extrapolated cell to its neighbours
_SLACK_PRICES = (1e3, 1e5)
_MOST_BOUGHT = 0.2  # no objective gains enough to pay for more slack than this at the first price
_SOLVER_MARGIN = 2e-6  # covers the solver's own tolerance
_HULL_MARGIN = 1e-3  # lets a finite number of faces keep a cell inside


@dataclass(frozen=True, eq=False)
class Outcome:
    """One solve: its programme, its solution, and the maps in it."""

    programme: MapProgramme
    solution: Solution

    @property
    def values(self) -> Floats:
        return self.programme.values(self.solution.x)

    @property
    def shortfall(self) -> float:
        """The most by which a tightened limit or face is missed; 0 if none is."""
        largest = float(self.programme.shortfalls(self.solution.x).max(initial=0))
        return largest if largest > _SOLVER_MARGIN / 2 else 0.0


class WorkingSet:
    """The growing description of a problem for the solver.

    Attributes:
        watched: For each constraint and audit point, whether the solver sees it.
        margins: By how much each is tightened, in the constraint's scale.
        rounding: Half of each map's step in the variables' scale, once rounding is allowed for.
    """

    def __init__(self, problem: Problem, objective_scale: float) -> None:
        self.problem, self.objective_scale = problem, objective_scale
        grid = problem.grid
        shape, width = (len(problem.constraints), len(grid.points)), len(grid.controls)
        self.watched, self.margins = np.zeros(shape, dtype=bool), np.zeros(shape)
        self.faces = Faces(np.zeros(0, dtype=np.int64), np.zeros((0, width)), np.zeros(0))
        self.rounding = np.zeros(width)
        self.slack_price = _SLACK_PRICES[0]
        directions = np.eye(len(grid.free))[grid.columns] * grid.span[:, None]
        quantities = [problem.objective, *(constraint.excess for constraint in problem.constraints)]
        self._objective, *self._limits = (Differentiator(quantity, directions) for quantity in quantities)

    def watch(self, points: Flags) -> bool:
        """Show the solver these constraints and points. Are any of them new?"""
        new = bool((points & ~self.watched).any())
        self.watched |= points
        return new

    def fence(self, cells: Flags, values: Floats) -> float:
        """Add the hull's faces near these cells' values. Returns how far a cell lies beyond a new one."""
        old, found = self.faces, self.problem.region.planes(np.flatnonzero(cells), values)
        rows = np.vstack([np.column_stack([old.cells, old.normals, old.offsets]), np.column_stack(found)])
        rows = rows[np.sort(np.unique(rows.round(5), axis=0, return_index=True)[1])]
        self.faces = Faces(rows[:, 0].astype(np.int64), rows[:, 1:-1], rows[:, -1])
        new = slice(len(old.cells), None)
        reach = np.sum(
            self.faces.normals[new] * values[self.faces.cells[new]] / self.problem.grid.span, axis=1
        )
        return float(np.max(reach - self.faces.offsets[new], initial=0))

    def allow_for_rounding(self, values: Floats) -> None:
        """Tighten each watched limit by the most that rounding the cells could add to it."""
        grid = self.problem.grid
        self.rounding = grid.resolution / grid.span / 2
        x = grid.interpolated(values)
        for k, (constraint, term) in enumerate(zip(self.problem.constraints, self._terms(), strict=True)):
            if len(term.points) and self.rounding.any():
                slopes = term.differentiate(x[term.points], term.caution)[1]
                needed = np.minimum(abs(slopes) @ self.rounding, 0.9 * (constraint.limit.tolerance or np.inf))
                self.margins[k, term.points] = np.maximum(self.margins[k, term.points], needed / term.scale)

    def solve(self, values: Floats, *, coupled: bool = True) -> Outcome:
        """Optimise from these values; unless `coupled`, with no tie between neighbouring cells."""
        grid, supported = self.problem.grid, self.problem.region.supported
        cells = grid.cell_points[supported]
        objective = Term(self._objective, cells, np.ones(len(cells)), self.objective_scale, np.zeros(0))
        terms = self._terms()
        # XLA compiles without the interpreter's lock, so the first evaluations can share the cores.
        parallel_map(
            lambda term: term.differentiate(grid.points[:1], np.ones(1)),
            [term for term in (objective, *terms) if len(term.points) and not term.differentiate.used],
        )
        kept = supported[self.faces.cells]
        normals = self.faces.normals[kept]
        offsets = self.faces.offsets[kept] - abs(normals) @ self.rounding - _HULL_MARGIN
        faces = Faces(self.faces.cells[kept], normals, offsets)
        # Rounding needs no allowance here: it keeps a bound that is a whole number of steps.
        max_step = grid.max_step / grid.span - _SOLVER_MARGIN if coupled else np.full(len(grid.span), np.inf)

        def at_price(start: Floats) -> Outcome:
            programme = MapProgramme(
                grid, objective, terms, faces, self._penalty(coupled), max_step, self.slack_price
            )
            return Outcome(programme, minimise(programme, programme.start(start), barrier=1e-3))

        outcome = at_price(values)
        if 0 < outcome.shortfall < _MOST_BOUGHT and self.slack_price < _SLACK_PRICES[-1]:
            self.slack_price = _SLACK_PRICES[-1]
            return at_price(outcome.values)
        return outcome

    def _terms(self) -> list[Term]:
        terms = []
        for k, constraint in enumerate(self.problem.constraints):
            points: Integers = np.flatnonzero(self.watched[k])
            margins = self.margins[k, points] + _SOLVER_MARGIN
            terms.append(
                Term(self._limits[k], points, self.problem.caution[k][points], constraint.scale, margins)
            )
        return terms

    def _penalty(self, coupled: bool) -> Any:
        """Curvature among supported cells; an extrapolated cell is drawn level with its neighbours."""
        grid, outside = self.problem.grid, (~self.problem.region.supported).astype(float)
        bends = grid.curvature[abs(grid.curvature) @ outside == 0]
        edges = grid.steps[abs(grid.steps) @ outside > 0]
        if not coupled:
            return 1e-3 * (edges.T @ edges)
        return self.problem.settings.smoothness * (bends.T @ bends) + _FOLLOWING * (edges.T @ edges)
