"""Who survives a generation: Pareto ranks, then crowding (NSGA-II) or reference directions (NSGA-III)."""

from itertools import combinations
from math import comb

import moocore
import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.solvers.pareto.front import unit_range

MAX_CROWDING_OBJECTIVES = 3  # with more, crowding distances no longer spread a front evenly
_THINNING_ROUNDS = 8  # each round removes one in so many of the surplus points
_OFF_DIRECTION_PENALTY = 5  # of the penalty-based boundary intersection (Zhang and Li, 2007)


class Survival:
    """Chooses `population` members by constraint domination."""

    def __init__(self, population: int, objectives: int) -> None:
        self.population = population
        self.directions: Floats | None = None
        if objectives > MAX_CROWDING_OBJECTIVES:
            self.directions = reference_directions(objectives, population)

    def select(self, f: Floats, violation: Floats) -> tuple[Integers, int]:
        """The survivors, best first, and how many of them are feasible and non-dominated.

        Feasible members come first; the others follow by their violation. Only they may hold NaN.
        """
        if not violation.any():
            return self._select_feasible(f)
        by_violation = violation.argsort(kind="stable")
        feasible_count = len(f) - np.count_nonzero(violation)
        if feasible_count == 0:
            return by_violation[: self.population], 0
        feasible, infeasible = np.split(by_violation, [feasible_count])
        order, front_size = self._select_feasible(f[feasible])
        return np.concatenate([feasible[order], infeasible])[: self.population], front_size

    def _select_feasible(self, f: Floats) -> tuple[Integers, int]:
        ranks = moocore.pareto_rank(f)
        count_up_to_rank = np.bincount(ranks).cumsum()
        last_rank = count_up_to_rank.searchsorted(min(self.population, len(f)))
        rows = (ranks <= last_rank).nonzero()[0]
        f = f.take(rows, axis=0)
        ranks = ranks[rows]
        if self.directions is None:
            # The bonus is below 1, so one sort orders by rank, and within a rank by distance.
            bonus = np.minimum(crowding_distances(f, ranks), 9.0) / 10
            order = (ranks - bonus).argsort(kind="stable")
        else:
            order = _order_by_niche(f, ranks, self.directions)
        front_size = min(int(count_up_to_rank[0]), self.population)
        return rows[order[: self.population]], front_size

    def thin(self, f: Floats) -> Integers:
        """At most `population` of these non-dominated points, evenly spread.

        Points that add least hypervolume are dropped, a few at a time. Dropping all crowded points at once,
        as a generation does, leaves gaps where neighbours go together.
        """
        rows = np.arange(len(f))
        if self.directions is not None:
            return _order_by_niche(f, np.zeros_like(rows), self.directions)[: self.population]
        scaled = unit_range(f)
        while len(rows) > self.population:
            surplus = len(rows) - self.population
            count = min(1 + surplus // _THINNING_ROUNDS, surplus)
            rows = np.delete(rows, _dispensable(scaled[rows])[:count])
        return rows


def _dispensable(scaled: Floats) -> Integers:
    """The points that add less hypervolume than their neighbours along the first objective, least first."""
    contributions = moocore.hv_contributions(scaled, ref=1.1)
    contributions[scaled.argmin(axis=0)] = np.inf  # the ends of the front stay
    order = scaled[:, 0].argsort(kind="stable")
    padded = np.r_[np.inf, contributions[order], np.inf]
    is_local_minimum = (padded[1:-1] <= padded[:-2]) & (padded[1:-1] < padded[2:])
    candidates = order[is_local_minimum]
    return np.asarray(candidates[contributions[candidates].argsort(kind="stable")])


def crowding_distances(f: Floats, ranks: Integers) -> Floats:
    """Each point's gap between its neighbours of the same rank, summed over the scaled objectives.

    The ends of a front are infinitely far. An objective that does not vary is left out.
    """
    distances = np.zeros(len(f))
    gaps = np.full(len(f), np.inf)
    # With the ranks 3 apart, one sort orders every front, and a gap above 1.5 spans two fronts.
    rank_offsets = 3.0 * ranks
    for column in np.ascontiguousarray(f.T):
        low = column[column.argmin()]
        high = column[column.argmax()]
        if high > low:
            keys = (column - low) / (high - low) + rank_offsets
            order = keys.argsort()
            keys = keys[order]
            np.subtract(keys[2:], keys[:-2], out=gaps[1:-1])
            gaps[gaps > 1.5] = np.inf
            distances[order] += gaps
    return distances


def reference_directions(objectives: int, max_count: int) -> Floats:
    """Das and Dennis's lattice of unit vectors. One too coarse to have inner points gets a second layer."""
    points, divisions = _simplex_lattice(objectives, max_count)
    room = max_count - len(points)
    if divisions < objectives and room >= objectives:
        layer, _ = _simplex_lattice(objectives, room)
        halfway_to_centre = (layer + 1 / objectives) / 2
        points = np.vstack([points, halfway_to_centre])
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _simplex_lattice(objectives: int, max_count: int) -> tuple[Floats, int]:
    """All points whose coordinates are multiples of 1 / divisions and add up to 1, and `divisions`.

    There are C(divisions + objectives - 1, objectives - 1) of them, one for each way to place the bars in
    a row of stars and bars. The finest lattice within `max_count` is taken.
    """
    divisions = 1
    while comb(objectives + divisions, objectives - 1) <= max_count:
        divisions += 1
    slots = objectives + divisions - 1
    bars = np.array(list(combinations(range(slots), objectives - 1)))
    stars = np.diff(bars, axis=1, prepend=-1, append=slots) - 1
    return stars / divisions, divisions


def _order_by_niche(f: Floats, ranks: Integers, directions: Floats) -> Integers:
    """Within each rank, members come in the order in which they would join the emptiest direction."""
    scaled = unit_range(f)
    # The range follows outliers that are good in one objective only; the points nearest each axis do not.
    off_axis_weights = np.where(np.eye(f.shape[1], dtype=bool)[:, None], 1.0, 1e3)
    extreme_points = (scaled * off_axis_weights).max(axis=2).argmin(axis=1)
    scaled /= np.maximum(scaled[extreme_points].diagonal(), 1e-6)

    projections = scaled @ directions.T
    niche = projections.argmax(axis=1)
    along = projections.max(axis=1)
    across = np.sqrt(np.maximum(np.sum(scaled**2, axis=1) - along**2, 0))

    # Distance from the direction alone would let the population drift off the front.
    by_niche = np.lexsort((along + _OFF_DIRECTION_PENALTY * across, ranks, niche))
    niche_starts = niche[by_niche].searchsorted(niche[by_niche])
    position_in_niche = np.empty_like(niche)
    position_in_niche[by_niche] = np.arange(len(f)) - niche_starts
    return np.lexsort((along, position_in_niche, ranks))
