"""Local improvement of one point by sequential quadratic programming."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice, product

import numpy as np

from kennfeld.calibrate.points.problem import PointProblem
from kennfeld.core.arrays import Flags, Floats

# From scaled objectives (points, objectives) to values (points, any).
Terms = Callable[[Floats], Floats]

_DIFFERENCE_STEP = 1e-5
_MARGIN = 1e-6
_MAX_ROUNDS = 15
_MAX_COMBINATIONS = 729
_VIOLATION_WEIGHT = 1e4


def no_caps(scaled: Floats) -> Floats:
    """No objective is bounded."""
    return scaled[:, :0]


def merit(problem: PointProblem, u: Floats, goals: Terms, caps: Terms = no_caps) -> Floats:
    """The largest goal at each point, raised steeply by any violation."""
    scaled = problem.objectives(u) / problem.scales
    with np.errstate(invalid="ignore"):
        beyond = problem.violation(u) + np.maximum(caps(scaled), 0).sum(axis=1)
        total: Floats = goals(scaled).max(axis=1) + _VIOLATION_WEIGHT * beyond
    return np.nan_to_num(total, nan=np.inf, posinf=np.inf)


def improve(problem: PointProblem, start: Floats, goals: Terms, caps: Terms = no_caps) -> Floats:
    """A local minimum of the largest goal, with no cap or excess positive and only allowed values."""
    space = problem.space
    moving = space.high > space.low
    point = _descend_within_region(problem, start, moving, goals, caps)
    if not space.levels:
        return point
    # Of the levels around each discrete variable the best combinations are taken, and the others adapt.
    moving[list(space.levels)] = False
    best_merit = np.inf
    for _ in range(_MAX_ROUNDS):
        options = [[value] for value in point]
        for at, levels in space.levels.items():
            options[at] = _around(levels, point[at])
        trials = np.array(list(islice(product(*options), _MAX_COMBINATIONS)))
        trials = trials[np.argsort(merit(problem, trials, goals, caps), kind="stable")[:16]]
        problem.add_boundary_cuts(trials)
        if moving.any():
            trials = np.array([_descend_within_region(problem, u, moving, goals, caps) for u in trials[:4]])
        merits = merit(problem, trials, goals, caps)
        if best_merit < np.inf and merits.min() >= best_merit - 1e-9:
            break
        point = trials[merits.argmin()]
        best_merit = merits.min()
    return point


def _around(levels: Floats, value: float) -> list[float]:
    """The three nearest levels, nearest first."""
    return list(levels[np.argsort(abs(levels - value), kind="stable")[:3]])


def _descend_within_region(
    problem: PointProblem, start: Floats, moving: Flags, goals: Terms, caps: Terms
) -> Floats:
    for _ in range(_MAX_ROUNDS):
        point = _descend(problem, start, moving, goals, caps)
        if not problem.add_boundary_cuts(point[None])[0]:
            break
    return point


def _descend(problem: PointProblem, start: Floats, moving: Flags, goals: Terms, caps: Terms) -> Floats:
    """Minimise t, subject to goals <= t, caps <= 0 and excesses <= 0.

    The unknowns are the moving variables as shares of their ranges, and then t.
    """
    from scipy.optimize import minimize

    low = problem.space.low[moving]
    high = problem.space.high[moving]
    count = int(moving.sum())
    stencil = _DIFFERENCE_STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])

    def points(shares: Floats) -> Floats:
        u = np.tile(start, (len(shares), 1))
        u[:, moving] = low + shares * (high - low)
        return u

    @lru_cache(1)
    def margins(key: bytes) -> tuple[Floats, Floats]:
        """With their central differences, which one batch of predictions gives."""
        unknowns = np.frombuffer(key)
        u = points(unknowns[:-1] + stencil)
        scaled = problem.objectives(u) / problem.scales
        with np.errstate(invalid="ignore"):
            goal_values = goals(scaled)
            values = -np.hstack([goal_values - unknowns[-1], caps(scaled), problem.excesses(u) + _MARGIN])
        values = np.nan_to_num(values, nan=-1e6, neginf=-1e6, posinf=1e6)
        slopes = (values[1 : count + 1] - values[count + 1 :]).T / (2 * _DIFFERENCE_STEP)
        by_t = np.zeros(len(slopes))
        by_t[: goal_values.shape[1]] = 1
        return values[0], np.c_[slopes, by_t]

    with np.errstate(invalid="ignore"):
        first = np.r_[
            (start[moving] - low) / (high - low),
            goals(problem.objectives(start[None]) / problem.scales).max(),
        ]
    if not count or not np.isfinite(first).all():
        return start
    found = minimize(
        lambda unknowns: (unknowns[-1], np.eye(count + 1)[-1]),
        first,
        jac=True,
        method="SLSQP",
        bounds=[*[(0, 1)] * count, (None, None)],
        constraints={
            "type": "ineq",
            "fun": lambda v: margins(v.tobytes())[0],
            "jac": lambda v: margins(v.tobytes())[1],
        },
        options={"ftol": 1e-8, "maxiter": 60},
    )
    both = np.vstack([start, np.clip(points(found.x[None, :-1]), problem.space.low, problem.space.high)])
    return np.asarray(both[merit(problem, both, goals, caps).argmin()])
