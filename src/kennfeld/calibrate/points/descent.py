"""Local improvement of one point by sequential quadratic programming."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice, product

import numpy as np

from kennfeld.calibrate.points.problem import PointProblem
from kennfeld.core.arrays import Flags, Floats

# From scaled objectives (points, objectives) to values (points, any).
Terms = Callable[[Floats], Floats]

_STEP, _MARGIN = 1e-5, 1e-6
_MOST_FENCINGS, _MOST_CORNERS = 15, 729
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
    point = _fenced(problem, start, moving, goals, caps)
    if not space.levels:
        return point
    # Of the levels around each discrete variable the best mixes are taken, and the others adapt to them.
    moving, least = moving & ~np.isin(np.arange(len(point)), list(space.levels)), np.inf
    for _ in range(_MOST_FENCINGS):
        options = [
            _around(space.levels[at], value) if at in space.levels else [value]
            for at, value in enumerate(point)
        ]
        mixes = np.array(list(islice(product(*options), _MOST_CORNERS)))
        mixes = mixes[np.argsort(merit(problem, mixes, goals, caps), kind="stable")[:16]]
        problem.fence(mixes)
        if moving.any():
            mixes = np.array([_fenced(problem, mix, moving, goals, caps) for mix in mixes[:4]])
        if (merits := merit(problem, mixes, goals, caps)).min() >= least - 1e-9 and least < np.inf:
            break
        point, least = mixes[merits.argmin()], merits.min()
    return point


def _around(levels: Floats, value: float) -> list[float]:
    """The three nearest levels, nearest first."""
    return list(levels[np.argsort(abs(levels - value), kind="stable")[:3]])


def _fenced(problem: PointProblem, start: Floats, moving: Flags, goals: Terms, caps: Terms) -> Floats:
    for _ in range(_MOST_FENCINGS):
        point = _descend(problem, start, moving, goals, caps)
        if not problem.fence(point[None])[0]:
            break
    return point


def _descend(problem: PointProblem, start: Floats, moving: Flags, goals: Terms, caps: Terms) -> Floats:
    """The unknowns are the moving variables as shares of their ranges, and a bound on the goals."""
    from scipy.optimize import minimize

    low, high, count = problem.space.low[moving], problem.space.high[moving], int(moving.sum())
    stencil = _STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])

    def points(shares: Floats) -> Floats:
        u = np.tile(start, (len(shares), 1))
        u[:, moving] = low + shares * (high - low)
        return u

    @lru_cache(1)
    def margins(key: bytes) -> tuple[Floats, Floats]:
        """With their central differences, which one batch of predictions gives."""
        unknowns = np.frombuffer(key)
        scaled = problem.objectives(u := points(unknowns[:-1] + stencil)) / problem.scales
        with np.errstate(invalid="ignore"):
            aims = goals(scaled)
            values = -np.hstack([aims - unknowns[-1], caps(scaled), problem.excesses(u) + _MARGIN])
        values = np.nan_to_num(values, nan=-1e6, neginf=-1e6, posinf=1e6)
        slopes = (values[1 : count + 1] - values[count + 1 :]).T / (2 * _STEP)
        return values[0], np.c_[slopes, np.arange(len(slopes)) < aims.shape[1]]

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
