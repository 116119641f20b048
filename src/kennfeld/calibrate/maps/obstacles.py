"""Why the limits cannot be met: the operating point, or the locked cell, that blocks.

Maps that fail are a compromise, and may miss a limit most where it could well be met. So each audit
point is searched on its own, free of its neighbours. A point at which no allowed setting meets the
limits blocks every map. If one would do without the locks, the locked cell there is to blame.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.audit import excesses
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.random_search import random_steps
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.stored import stored

_MAX_POINTS = 200
_FIRST_TRIALS = 64
_TRIALS_PER_ROUND = 8
_ROUNDS = 14
_SHRINKING = 0.6  # of the radius, in each round


@stored("calibration.obstacle")
@dataclass(frozen=True)
class Obstacle:
    """An operating point at which no allowed setting meets the limits, whatever the other cells hold.

    Attributes:
        shortfalls: By how much the setting that comes closest misses each limit.
        count: How many of the points that were searched are blocked by the first of those limits.
        locks: The cells whose lock, pin or `max_change` is the cause; empty if none is.
    """

    place: str
    shortfalls: dict[str, float]
    count: int
    locks: tuple[str, ...]
    extrapolated: bool

    def __str__(self) -> str:
        misses = " and ".join(
            f'"{rule}" is missed by {amount:.4g}' if np.isfinite(amount) else f'"{rule}" has no value'
            for rule, amount in self.shortfalls.items()
        )
        outside = " (outside the measured region)" if self.extrapolated else ""
        others = f" In all, {self.count} points are blocked." if self.count > 1 else ""
        if self.locks:
            cause = f"because {' and '.join(self.locks)}; other settings would meet the limits there"
        else:
            cause = "even with the best setting that is allowed there"
        return f"{misses} at {self.place}{outside}, {cause}.{others}"


def find_obstacles(problem: MapProblem, values: Floats) -> tuple[Obstacle, ...]:
    """For each limit that these failed maps break, the point that blocks it most, if any does."""
    grid = problem.grid
    points = _broken_points(problem, values)
    if not len(points):
        return ()
    settings = grid.looked_up(values)[points][:, grid.columns]
    low, high = grid.setting_bounds(grid.positions[points])
    least = _least_excess(problem, points, settings, low, high)

    obstacles: list[Obstacle] = []
    # A blocked cell is named before a point between the cells, since a cell is what a user can change.
    is_cell = np.isin(points, grid.cell_points)
    for at in np.lexsort((-np.maximum(least, 0).sum(axis=0), ~is_cell)):
        shortfalls = _shortfalls(problem, least[:, at])
        if not shortfalls:
            continue
        worst_limit = next(iter(shortfalls))
        if any(worst_limit in known.shortfalls for known in obstacles):
            continue
        obstacle = Obstacle(
            place=grid.place(grid.positions[points[at]]),
            shortfalls=shortfalls,
            count=int(np.sum(least[least[:, at].argmax()] > 0)),
            locks=_blocking_locks(problem, points[at], settings[at]),
            extrapolated=bool(problem.cell_region.extrapolated[points[at]]),
        )
        obstacles.append(obstacle)
    return tuple(obstacles)


def _shortfalls(problem: MapProblem, excess: Floats) -> dict[str, float]:
    """The limits that these scaled excesses break, the worst first, each in its own unit."""
    shortfalls: dict[str, float] = {}
    for index in np.argsort(-excess, kind="stable"):
        if excess[index] > 0:
            constraint = problem.constraints[index]
            shortfalls.setdefault(constraint.limit.text, float(excess[index] * constraint.scale))
    return shortfalls


def _broken_points(problem: MapProblem, values: Floats) -> Integers:
    """The audit points at which the maps break a limit: the cells first, then the worst of the others."""
    broken = np.maximum(excesses(problem, values), 0).sum(axis=0)
    is_cell = np.isin(np.arange(len(broken)), problem.grid.cell_points)
    ranked = np.lexsort((-broken, ~is_cell))
    return np.asarray(ranked[broken[ranked] > 0][:_MAX_POINTS])


def _least_excess(problem: MapProblem, points: Integers, start: Floats, low: Floats, high: Floats) -> Floats:
    """Each constraint's scaled excess at each point, for the setting with the least sum of them.

    The search is random, around the best setting so far and in a shrinking radius. At a cell in the
    measured region it stays inside that region.
    """
    grid = problem.grid
    must_be_inside = np.isin(points, problem.supported_points)
    each = np.arange(len(points))
    best = start.copy()
    least = np.full((len(problem.constraints), len(points)), np.inf)

    def keep_the_best(trials: Floats, *, first_is_start: bool) -> None:
        trials = grid.on_levels(np.clip(trials, low[:, None], high[:, None]))
        count = trials.shape[1]
        x = grid.inputs(grid.positions[points].repeat(count, axis=0), trials)
        excess = problem.scaled_excesses(x, points.repeat(count))
        violation = np.maximum(excess, 0).sum(axis=0)
        checked = must_be_inside.repeat(count)
        if first_is_start:
            checked[::count] = False  # the maps' own setting stands in where no other is inside
        violation[checked] = np.where(
            problem.measured_region.contains(x[checked]), violation[checked], np.inf
        )

        winners = violation.reshape(-1, count).argmin(axis=1)
        rows = each * count + winners
        is_better = violation[rows] < np.maximum(least, 0).sum(axis=0)
        best[is_better] = trials[each, winners][is_better]
        least[:, is_better] = excess[:, rows[is_better]]

    random = np.random.default_rng(0)
    shares = random.uniform(-0.1, 1.1, (_FIRST_TRIALS, grid.control_count))
    first = low[:, None] + (high - low)[:, None] * shares
    first[:, 0] = start
    keep_the_best(first, first_is_start=True)
    shape = (len(points), _TRIALS_PER_ROUND, grid.control_count)
    for round_number in range(_ROUNDS):
        steps = random_steps(random, shape, round_number=round_number, shrinking=_SHRINKING, span=grid.span)
        keep_the_best(best[:, None] + steps, first_is_start=False)
    return least


def _blocking_locks(problem: MapProblem, point: int, start: Floats) -> tuple[str, ...]:
    """The held cells at this audit point, in words, if the limits could be met there without them."""
    grid = problem.grid
    locks = []
    shares = grid.split(grid.at_points[grid.rows(np.array([point]))].sum(axis=0))
    for table, share, low in zip(grid.tables, shares, grid.split(grid.low), strict=True):
        pinned = ~np.isnan(table.pins)
        for cell in np.flatnonzero(share).tolist():
            place = f"the cell of {table.table.label} at {table.place(cell)}"
            if table.locked[cell]:
                locks.append(f"{place} is {'pinned' if pinned[cell] else 'locked'} at {low[cell]:g}")
            elif table.settings.max_change:
                locks.append(f"{place} may change by only {table.settings.max_change:g}")
    if not locks:
        return ()
    low, high = grid.free_ranges
    unlocked = _least_excess(problem, np.array([point]), start[None], low[None], high[None])
    return tuple(locks) if (unlocked <= 0).all() else ()
