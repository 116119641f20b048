"""Limits at each time step of the cycles that a dynamic model runs.

Boost and recirculated gas lag behind the maps, so a tip-in can break a limit that holds at every steady
operating point. A limit g(x, y) <= 0 on the inputs x and the outputs y must therefore hold at each step t:

    g(x_t, y_t) + allowance_t <= 0.

The allowance is that of steady running: each output in turn is moved by z standard deviations in whichever
direction raises g, and the rises add in quadrature. The standard deviation is the model's whole one, since
an error of timing averages out of a mean but not out of a peak. The confidence is that of each single step.

Three kinds of step are exempt, because the maps do not cause what happens there:

- The engine stands.
- The engine is motored, and steady motoring breaks the limit whatever the settings, as it does an upper limit
  on lambda. At other motored steps the limit applies, since an analyser still shows the fired steps before.
- The cycle's `start` values break the limit, and the run has neither met it yet nor grown worse than those
  values. The last step at which the limit would apply is never exempt in this way, so the limit must be met
  before the cycle ends.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.through_time import CycleResponse, ThroughTime
from kennfeld.calibrate.problem.quantities import Constraint
from kennfeld.core.arrays import Flags, Floats

_TRIED_SETTINGS = 8  # rows of the training, besides those with each control's least and greatest value


@dataclass(frozen=True, eq=False)
class LimitInTime:
    """One constraint at each step of one cycle, in the limit's own unit.

    Attributes:
        index: The constraint's position among those of the problem.
        excess: With the allowance for uncertainty. It is infinite where the formula has no value, and minus
            infinity at the exempt steps.
        after_start: The first steps, which are exempt because the start values break the limit.
        while_motored: The steps that are exempt because motoring breaks it.
    """

    index: int
    cycle: str
    excess: Floats
    after_start: Flags
    while_motored: Flags


def limits_in_time(problem: MapProblem, values: Floats) -> list[LimitInTime]:
    """The user's constraints, but for `steady_only`, on each cycle in time. None without a dynamic model."""
    dynamics = problem.dynamics
    if dynamics is None:
        return []
    found = []
    for cycle in dynamics.courses:
        for index, constraint in enumerate(problem.constraints):
            if not constraint.is_against_aborts and constraint.limit.text not in problem.settings.steady_only:
                found.append(_limit_in_time(dynamics, constraint, values, index=index, cycle=cycle))
    return found


def _limit_in_time(
    dynamics: ThroughTime, constraint: Constraint, values: Floats, *, index: int, cycle: str
) -> LimitInTime:
    course = dynamics.courses[cycle]
    response = dynamics.run(cycle, values)
    excess = _excess_at_confidence(dynamics, constraint, response.channels, response.std)

    while_motored = course.running & ~course.fired
    if while_motored.any():
        while_motored[while_motored] = _is_broken_at_any_setting(
            dynamics, constraint, response.x[while_motored]
        )
    applies = course.running & ~while_motored

    after_start = np.zeros(len(excess), dtype=bool)
    if course.start.keys() & set(constraint.limit.excess.names):
        at_start = _excess_at_start(dynamics, constraint, response)
        if at_start > 0:
            predicted = dynamics.evaluate(constraint.limit.excess, response.channels)
            after_start = np.logical_and.accumulate((excess > 0) & (predicted <= at_start))
            last_applied = np.flatnonzero(applies).max(initial=0)
            after_start[last_applied:] = False

    return LimitInTime(
        index=index,
        cycle=cycle,
        excess=np.where(applies & ~after_start, excess, -np.inf),
        after_start=after_start,
        while_motored=while_motored,
    )


def _is_broken_at_any_setting(dynamics: ThroughTime, constraint: Constraint, x: Floats) -> Flags:
    """For rows of inputs: is the limit broken in steady running, with these settings and with others too?

    The maps' own settings cannot decide that, or maps that break a limit would thereby be exempt from it.
    Nor does the allowance count, which is largest at the edge of the training, where motoring lies.
    """
    predicted = replace(constraint.excess, z=None)
    controls = dynamics.grid.columns
    trained = dynamics.experience.points[:, controls]
    tried = np.unique(np.r_[trained.argmin(axis=0), trained.argmax(axis=0), np.arange(_TRIED_SETTINGS)])
    is_broken = predicted.evaluate(x) > 0
    for settings in trained[tried[tried < len(trained)]]:
        if not is_broken.any():
            break
        rows = x[is_broken]
        rows[:, controls] = settings
        is_broken[is_broken] = predicted.evaluate(rows) > 0
    return np.asarray(is_broken)


def _excess_at_start(dynamics: ThroughTime, constraint: Constraint, response: CycleResponse) -> float:
    """That of the start values. They pass through the model's scaling, which may change their last digits."""
    channels = np.r_[response.x[0], response.initial][None]
    excess = _excess_at_confidence(dynamics, constraint, channels, response.std[:1])[0]
    return float(excess + 1e-9 * abs(excess))


def _excess_at_confidence(
    dynamics: ThroughTime, constraint: Constraint, channels: Floats, std: Floats
) -> Floats:
    """For rows of the inputs and the outputs, and the outputs' standard deviations."""
    expression = constraint.limit.excess
    z = constraint.excess.z
    predicted = dynamics.evaluate(expression, channels)
    squared_rises = np.zeros(len(channels))
    first_output = channels.shape[1] - std.shape[1]
    for output, name in enumerate(dynamics.model.outputs):
        if z is None or name not in expression.names:
            continue
        shift = np.zeros(channels.shape)
        shift[:, first_output + output] = z * std[:, output]
        up = dynamics.evaluate(expression, channels + shift)
        down = dynamics.evaluate(expression, channels - shift)
        # A band may reach beyond the formula's domain, such as below zero under a root.
        with np.errstate(invalid="ignore"):
            squared_rises += np.fmax(np.fmax(up, down) - predicted, 0) ** 2
    excess = predicted + np.sqrt(squared_rises)
    return np.where(np.isfinite(excess), excess, np.inf)
