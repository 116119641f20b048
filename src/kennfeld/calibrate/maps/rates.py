"""Keeping the settings within the rates of change that a dynamic model was trained on.

A steep table turns a tip-in into a jump of its actuator. If the training never moved the actuator so fast,
the model can say nothing of it. So along each cycle, and over each of some spans of h steps,

    -fall_h <= s(t + h) - s(t) <= rise_h,

where rise_h and fall_h are the largest changes of that input in training. For maps these are linear in
the values, and for other functions they are linearised anew for each solve. The solver is shown only
the rules that are nearly broken, at the steps where the change peaks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from kennfeld.calibrate.maps.through_time import ThroughTime
from kennfeld.core.arrays import Floats
from kennfeld.core.boundary import TOLERANCE

_NEARLY_BROKEN = 0.9  # of the largest change in training
_RESERVE = 0.01  # of it, for the curvature of a function


class TooFast(NamedTuple):
    """An input that changes faster along a cycle than in training.

    Attributes:
        steps: At how many.
        excess: The most by which a change is too large, in the input's unit.
        time: When that change begins, in seconds.
    """

    column: int
    source: str
    steps: int
    excess: float
    time: float


def too_fast(dynamics: ThroughTime, cycle: str, values: Floats) -> Iterator[TooFast]:
    """Each input of the model that leaves the rates of its training on this cycle."""
    course = dynamics.courses[cycle]
    changes, bounds = _changes(dynamics, cycle, values)
    tolerance = TOLERANCE * (dynamics.model.high - dynamics.model.low)
    excess = (abs(changes) - bounds - tolerance).max(axis=0)
    for column, own in enumerate(excess.T):
        if (own > 0).any():
            worst = int(np.nanargmax(own))
            yield TooFast(
                column=column,
                source=course.source,
                steps=int((own > 0).sum()),
                excess=float(own[worst]),
                time=float(course.time[worst]),
            )


@dataclass(frozen=True, eq=False)
class RateRules:
    """The rules `low <= rows @ u <= high`, over all scaled values u."""

    rows: Any
    low: Floats
    high: Floats


class ActiveRates:
    """Those of the rules above that the solver sees."""

    def __init__(self, dynamics: ThroughTime) -> None:
        self._dynamics = dynamics
        spans = len(dynamics.experience.spans)
        self._active = {
            cycle: np.zeros((spans, len(course.time), dynamics.grid.control_count), dtype=bool)
            for cycle, course in dynamics.courses.items()
        }

    def add_near(self, values: Floats) -> float:
        """Add the rules near these values. Returns how far a new one is broken, in its control's range."""
        grid = self._dynamics.grid
        largest = 0.0
        for cycle, active in self._active.items():
            changes, bounds = (part[..., grid.columns] for part in _changes(self._dynamics, cycle, values))
            sizes = np.where(active, 0, abs(changes))
            is_peak = sizes == maximum_filter1d(sizes, 9, axis=1)
            # No setting can change by more than its range, so such a bound needs no rule.
            is_new = is_peak & (sizes > _NEARLY_BROKEN * bounds) & (bounds < (1 - TOLERANCE) * grid.span)
            active |= is_new
            largest = max(largest, float(((sizes - bounds) / grid.span)[is_new].max(initial=0)))
        return largest

    def are_broken(self, values: Floats) -> bool:
        """Does any control change too fast with these values?"""
        dynamics = self._dynamics
        found = [each for cycle in self._active for each in too_fast(dynamics, cycle, values)]
        return any(each.column in dynamics.grid.columns for each in found)

    def rules(self, values: Floats) -> RateRules:
        """The active rules, linearised at these values and tightened by what rounding can add."""
        dynamics = self._dynamics
        grid = dynamics.grid
        experience = dynamics.experience
        half_steps = grid.half_steps(values)
        rows = []
        lows = []
        highs = []
        for cycle, active in self._active.items():
            spans, steps, controls = np.nonzero(active)
            later_steps = steps + experience.spans[spans]
            jacobian = dynamics.settings_jacobian(cycle, values)
            width = grid.control_count
            slopes = jacobian[later_steps * width + controls] - jacobian[steps * width + controls]
            settings = dynamics.inputs(cycle, values)[:, grid.columns] / grid.span
            changes = settings[later_steps, controls] - settings[steps, controls]
            constant = changes - slopes @ (values / grid.value_span)

            rounding = abs(slopes) @ half_steps
            trained = np.array([experience.rises, experience.falls])[..., grid.columns] / grid.span
            rise, fall = np.maximum((1 - _RESERVE) * trained[:, spans, controls] - rounding, 0)
            rows.append(slopes)
            lows.append(-fall - constant)
            highs.append(rise - constant)
        return RateRules(
            rows=sparse.vstack(rows, format="csr"), low=np.concatenate(lows), high=np.concatenate(highs)
        )


def _changes(dynamics: ThroughTime, cycle: str, values: Floats) -> tuple[Floats, Floats]:
    """Each input's change over each span from each step, and the largest such change in training.

    Both have the shape (spans, steps, inputs). A span that passes the cycle's end has no change.
    """
    experience = dynamics.experience
    x = dynamics.grid.model_inputs(dynamics.inputs(cycle, values))
    changes = np.zeros((len(experience.spans), *x.shape))
    for row, span in enumerate(experience.spans):
        changes[row, :-span] = x[span:] - x[:-span]
    return changes, np.where(changes > 0, experience.rises[:, None], experience.falls[:, None])
