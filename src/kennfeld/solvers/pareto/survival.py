"""Who survives a generation: Pareto ranks, then crowding (NSGA-II) or reference directions (NSGA-III)."""

from itertools import combinations
from math import comb

import moocore
import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.solvers.pareto.front import unit_range

_MOST_CROWDED_OBJECTIVES = 3
_THINNING_ROUNDS = 8  # each round removes one in so many of the surplus points


class Survival:
    """Chooses `population` members by constraint domination."""

    def __init__(self, population: int, objectives: int) -> None:
        self.population = population
        many = objectives > _MOST_CROWDED_OBJECTIVES
        self.directions = reference_directions(objectives, population) if many else None

    def __call__(self, f: Floats, violation: Floats) -> tuple[Integers, int]:
        """The survivors, best first, and how many of them are feasible and undominated.

        Feasible members come first; the others follow by their violation. Only they may hold NaN.
        """
        if not violation.any():
            return self._of_feasible(f)
        by_violation = violation.argsort(kind="stable")
        feasible, others = np.split(by_violation, [len(f) - np.count_nonzero(violation)])
        order, leaders = self._of_feasible(f[feasible]) if len(feasible) else (feasible, 0)
        return np.concatenate([feasible[order], others])[: self.population], leaders

    def _of_feasible(self, f: Floats) -> tuple[Integers, int]:
        ranks = moocore.pareto_rank(f)
        filled = np.bincount(ranks).cumsum()
        last = filled.searchsorted(min(self.population, len(f)))
        rows = (ranks <= last).nonzero()[0]
        f, ranks = f.take(rows, axis=0), ranks[rows]
        if self.directions is None:
            order = (ranks - np.minimum(crowding(f, ranks), 9.0) / 10).argsort(kind="stable")
        else:
            order = _by_niche(f, ranks, self.directions)
        return rows[order[: self.population]], min(int(filled[0]), self.population)

    def thin(self, f: Floats) -> Integers:
        """At most `population` of these undominated points, evenly spread.

        Dropping all crowded points at once, as a generation does, tears gaps where neighbours go together.
        """
        rows = np.arange(len(f))
        if self.directions is not None:
            return _by_niche(f, np.zeros_like(rows), self.directions)[: self.population]
        scaled = unit_range(f)
        while (surplus := len(rows) - self.population) > 0:
            worth = moocore.hv_contributions(scaled[rows], ref=1.1)
            worth[scaled[rows].argmin(axis=0)] = np.inf
            # Of each two neighbours along the first objective only the lesser may go in one round.
            padded = np.r_[np.inf, worth[(along := scaled[rows, 0].argsort(kind="stable"))], np.inf]
            least = along[(padded[1:-1] <= padded[:-2]) & (padded[1:-1] < padded[2:])]
            leaving = least[worth[least].argsort(kind="stable")[: 1 + surplus // _THINNING_ROUNDS]]
            rows = np.delete(rows, leaving[:surplus])
        return rows


def crowding(f: Floats, ranks: Integers) -> Floats:
    """Each point's gap between its neighbours of the same rank, summed over the scaled objectives.

    The ends of a front are infinitely far. An objective that does not vary is left out.
    """
    total, gaps, apart = np.zeros(len(f)), np.full(len(f), np.inf), 3.0 * ranks
    for column in np.ascontiguousarray(f.T):
        low, high = column[column.argmin()], column[column.argmax()]
        if high > low:
            # Spacing the ranks out lets one sort order every front.
            keys = (column - low) / (high - low) + apart
            order = keys.argsort()
            keys = keys[order]
            np.subtract(keys[2:], keys[:-2], out=gaps[1:-1])
            gaps[gaps > 1.5] = np.inf
            total[order] += gaps
    return total


def reference_directions(objectives: int, most: int) -> Floats:
    """Das and Dennis's lattice of unit vectors. One too coarse to have inner points gets a second layer."""

    def lattice(room: int) -> tuple[Floats, int]:
        divisions = 1
        while comb(objectives + divisions, objectives - 1) <= room:
            divisions += 1
        slots = objectives + divisions - 1
        bars = np.array(list(combinations(range(slots), objectives - 1)))
        return (np.diff(bars, axis=1, prepend=-1, append=slots) - 1) / divisions, divisions

    points, divisions = lattice(most)
    if divisions < objectives and most - len(points) >= objectives:
        points = np.vstack([points, (lattice(most - len(points))[0] + 1 / objectives) / 2])
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _by_niche(f: Floats, ranks: Integers, directions: Floats) -> Integers:
    """Within each rank, members come in the order in which they would join the emptiest direction."""
    scaled = unit_range(f)
    # The range follows stragglers that are good in one objective only; the points nearest each axis do not.
    off_axis = np.where(np.eye(f.shape[1], dtype=bool)[:, None], 1.0, 1e3)
    corners = (scaled * off_axis).max(axis=2).argmin(axis=1)
    scaled /= np.maximum(scaled[corners].diagonal(), 1e-6)
    lengths = scaled @ directions.T
    niche, along = lengths.argmax(axis=1), lengths.max(axis=1)
    across = np.sqrt(np.maximum(np.sum(scaled**2, axis=1) - along**2, 0))
    # Distance from the direction alone would let the population drift off the front.
    grouped = np.lexsort((along + 5 * across, ranks, niche))
    turn = np.empty_like(niche)
    turn[grouped] = np.arange(len(f)) - niche[grouped].searchsorted(niche[grouped])
    return np.lexsort((along, turn, ranks))
