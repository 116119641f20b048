"""Constraint generation for `limits_in_time`: the time steps that the solver sees.

The solver knows only the steady model. So a step enters its programme as one more point of the steady
limit, at that step's operating point, with the correction that `solve` gives to the cycle means:

    g_steady(u) + offset + tilt' u <= -margin.

Before each solve, the offset and the tilt are set so that the left side has the value and the gradient of
the limit through time, at the values u from which the solve starts. Once the values stand still, the row is
exact. Such rows have slacks and multipliers like any other, so a limit that cannot be met is blamed and
relaxed in the usual way, and its price includes them.

A cycle has thousands of steps, and those near one cell say much the same. So each round adds at most one
step for each cell: the worst of those that lie nearest to it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.audit import LIMIT_ROUND_OFF
from kennfeld.calibrate.maps.kinks import nearest_points
from kennfeld.calibrate.maps.limits_in_time import LimitInTime, limits_in_time
from kennfeld.calibrate.maps.nlp import (
    MARGIN_GROWTH,
    MAX_SHARE_OF_TOLERANCE,
    NEARLY_BROKEN,
    NEGLIGIBLE,
    LimitTerm,
)
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.smoothness import SOLVER_MARGIN
from kennfeld.core.arrays import Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class _Steps:
    """The state of one constraint on one cycle. Each array has an entry for every step.

    Attributes:
        cells: The cell that lies nearest.
        active: Whether the solver sees the step.
        margins: By how much it is tightened beyond the margin for rounding, in the constraint's scale.
    """

    cells: Integers
    active: Flags
    margins: Floats


class ActiveSteps:
    """The steps that the solver sees. Without a dynamic model there are none, and nothing is changed."""

    def __init__(self, problem: MapProblem) -> None:
        self._problem = problem
        self._steps: dict[tuple[int, str], _Steps] = {}
        courses = problem.dynamics.courses if problem.dynamics else {}
        for cycle, course in courses.items():
            cells = nearest_points(problem.grid.breakpoints, course.positions)
            for index in range(len(problem.constraints)):
                self._steps[index, cycle] = _Steps(
                    cells=cells, active=np.zeros(len(cells), dtype=bool), margins=np.zeros(len(cells))
                )

    def add_near(self, values: Floats, shortfalls: Floats | None) -> float:
        """Add the steps that are broken or nearly so. Returns the largest excess that the solver overlooked.

        Args:
            shortfalls: By how much the solver knew that it missed each constraint. None before any solve.
        """
        overlooked = 0.0
        for limit in limits_in_time(self._problem, values):
            excess = self._scaled_excess(limit)
            if shortfalls is not None:
                excess = excess - shortfalls[limit.index]
            self._activate_worst(limit, excess)
            overlooked = max(overlooked, float(excess.max()))
        return overlooked

    def tighten(self, rounded: Floats, shortfalls: Floats, *, given_up: Flags | bool) -> bool:
        """Add or tighten the steps that rounded values break. Can another solve mend any of them?

        Args:
            shortfalls: By how much the solver knew that it missed each constraint.
            given_up: The constraints that need only be met to within their shortfall.
        """
        granted = np.where(given_up, shortfalls, 0.0)
        can_mend = False
        for limit in limits_in_time(self._problem, rounded):
            excess = self._scaled_excess(limit) - granted[limit.index]
            if excess.max() <= 0:
                continue
            steps = self._steps[limit.index, limit.cycle]
            shortfall = shortfalls[limit.index]
            still_broken = steps.active & (excess > 0)
            # Where the solver cannot keep the present margins, wider ones would not help.
            if shortfall == 0 and still_broken.any():
                # A larger excess is left to the next linearisation.
                growth = np.minimum(MARGIN_GROWTH * excess[still_broken], NEGLIGIBLE)
                steps.margins[still_broken] += growth
                can_mend = True
            can_mend |= bool(excess.max() + granted[limit.index] > shortfall + NEGLIGIBLE)
            can_mend |= self._activate_worst(limit, excess)
        return can_mend

    def added_to(self, terms: list[LimitTerm], values: Floats) -> list[LimitTerm]:
        """The terms of the steady limits with the active steps as further points, corrected at `values`."""
        terms = list(terms)
        for limit in limits_in_time(self._problem, values):
            is_active = self._steps[limit.index, limit.cycle].active
            steps = np.flatnonzero(is_active & np.isfinite(limit.excess))
            if len(steps):
                terms[limit.index] = self._with_steps(terms[limit.index], limit, steps, values)
        return terms

    def _scaled_excess(self, limit: LimitInTime) -> Floats:
        """A step without a value has no gradient either, and is left to the audit."""
        scaled = limit.excess / self._problem.constraints[limit.index].scale - LIMIT_ROUND_OFF
        return np.where(np.isfinite(scaled), scaled, -np.inf)

    def _activate_worst(self, limit: LimitInTime, excess: Floats) -> bool:
        """At each cell, add the worst unseen step if it is broken, or the first there to be nearly so.

        Returns whether a broken step was added.
        """
        steps = self._steps[limit.index, limit.cycle]
        is_at_new_cell = ~np.isin(steps.cells, steps.cells[steps.active])
        threshold = np.where(is_at_new_cell, -NEARLY_BROKEN, 0.0)
        candidates = np.flatnonzero(~steps.active & (excess > threshold))
        worst_first = candidates[np.argsort(-excess[candidates], kind="stable")]
        _, first_at_each_cell = np.unique(steps.cells[worst_first], return_index=True)
        added = worst_first[first_at_each_cell]
        steps.active[added] = True
        return bool((excess[added] > 0).any())

    def _with_steps(self, term: LimitTerm, limit: LimitInTime, steps: Integers, values: Floats) -> LimitTerm:
        grid = self._problem.grid
        dynamics = self._problem.dynamics
        assert dynamics is not None
        written = self._problem.constraints[limit.index].limit
        positions = dynamics.courses[limit.cycle].positions[steps]
        no_allowance = np.zeros(len(steps))

        steady = term.differentiate(grid.looked_up(values, positions), no_allowance)
        steady_gradients = self._by_value(steady.gradient, positions, values)
        gradients = dynamics.step_gradients(written.excess, limit.cycle, steps, values)
        tilts = gradients - steady_gradients
        offsets = limit.excess[steps] - np.nan_to_num(steady.value) - tilts @ (values / grid.value_span)

        rounding = abs(gradients) @ grid.half_steps(values)
        if written.tolerance:
            rounding = np.minimum(rounding, MAX_SHARE_OF_TOLERANCE * written.tolerance)
        margins = (offsets + rounding) / term.scale + self._steps[limit.index, limit.cycle].margins[steps]
        return replace(
            term,
            positions=np.vstack([term.positions, positions]),
            caution=np.r_[term.caution, no_allowance],
            margins=np.r_[term.margins, margins + SOLVER_MARGIN],
            tilts=sparse.vstack([term.tilts_of(len(values)), tilts / term.scale], format="csr"),
        )

    def _by_value(self, by_setting: Floats, positions: Floats, values: Floats) -> Any:
        """The chain rule from each point's gradient by its scaled settings to that by the scaled values."""
        grid = self._problem.grid
        by_all_settings = sparse.csr_array(sparse.block_diag(list(by_setting[:, None])))
        return by_all_settings @ grid.jacobian(values, positions, grid.logic.lookup(positions))
