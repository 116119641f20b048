"""Voids: the parts of the inputs' ranges that a test left out, beyond what chance would.

In many inputs every corner of the box is far from the runs, however good the plan. So an empty place
alone is no evidence of a limit. A ball without runs is a void if the same number of runs, spread
evenly, would have put many into it. A ball with a distant centre is nearly a half-space, so one shape
describes holes, concave borders and full-load curves alike, and reaches right up to the runs.

Most limits involve few inputs, and show best where the others are ignored. Voids are therefore sought
in each input, in each pair and triple, and last in all inputs together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.stored import stored
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.groups import independent_rows

# Distances are in coded inputs, where each range is 2.
_SAME_SETTING = 0.04
_CLEARANCE = 0.01  # between a void and the nearest run
_PROBES = 2048
_SCREENING_CENTRES = 64
_MIN_OPEN_PROBES = 8
_HULL_FACES = 300
_FAR = 100.0
_DISTANCES_OF_CENTRES = (1.0, 1.5, 4.0, _FAR)  # times that of a probe from the middle
_MAX_RUNS = 3000  # more are thinned out
_MAX_INPUTS_FOR = {1: 60, 2: 24, 3: 8}  # beyond, there are too many projections of this size
_MAX_VOIDS = 40  # in one projection
_MIN_NEW_SHARE = 0.002  # of the box, that a further void must add
_MIN_CONCAVE_SHARE = 0.04  # the same for the first small ball beside flat ones
_FLAT_RADIUS = 20.0

# By the count of inputs: so many runs would have filled a void. The largest ball that random runs
# leave empty would have held about half as many.
_EXPECTED_RUNS = {1: 9.0, 2: 9.0, 3: 15.0}
_EXPECTED_RUNS_AN_INPUT = 6.0
_MIN_SHARE = 0.01  # however many the runs, a smaller void is none
# In two inputs, such as speed and load, so large a share is a void even if only so few runs were expected.
_LARGE_SHARE_OF_A_PAIR = 0.08
_FEW_EXPECTED_RUNS = 5.0


@stored("region.voids")
@dataclass(frozen=True, eq=False)
class Voids:
    """Balls without runs, in the space of some of the coded inputs.

    Attributes:
        columns: Those inputs.
        centres: Shape (balls, columns).
    """

    columns: Integers
    centres: Floats
    radii: Floats

    def depth(self, coded: Floats) -> Floats:
        """How far each row lies within a ball; negative outside all."""
        return np.asarray((self.radii - _distances(coded[:, self.columns], self.centres)).max(axis=1))


def find_voids(runs: Floats, probes: Floats, sweeps: Integers | None) -> tuple[Voids, ...]:
    """The voids that coded `runs` leave among `probes`, which are spread evenly over where runs may lie.

    A border that depends on three inputs shows in part in each pair, and what is left of it may be a
    small wedge. So a ball's size counts whole, with what voids in fewer inputs have already taken.
    That is not done for scattered runs in many inputs, where it would add their chance gaps.

    Args:
        sweeps: A code for each run, shared by those of a sweep; None if there are no sweeps.
    """
    varying = np.flatnonzero(np.ptp(runs, axis=0) > 0).tolist()
    found: list[Voids] = []
    is_open = np.ones(len(probes), dtype=bool)
    for size in sorted({1, 2, 3, len(varying)}):
        if is_open.sum() < _MIN_OPEN_PROBES:
            break
        counts_whole_balls = size <= 4 or sweeps is not None
        counted = np.ones_like(is_open) if counts_whole_balls else is_open
        earlier = len(found)
        for columns in _projections(varying, size):
            search = _Search(
                columns=np.array(columns),
                runs=thinned(runs[:, columns]),
                probes=probes[counted][:, columns],
                is_open=is_open[counted],
            )
            voids = search.voids(_min_share(search.runs, sweeps))
            if voids is not None:
                found.append(voids)
        for voids in found[earlier:]:
            is_open &= voids.depth(probes) <= 0
    return tuple(found)


def spread_probes(inputs: int) -> Floats:
    """Points spread evenly over the box of the coded inputs."""
    return 2 * np.random.default_rng(0).random((_PROBES, inputs)) - 1


def spacing(runs: Floats) -> Floats:
    """For some of the runs, how far one must go for each input to have changed in some other run.

    This is the distance to the nearest run if all runs scatter, and to the nearest other sweep or
    level if they do not.
    """
    sample = runs[:: 1 + len(runs) // 100]
    distances = _distances(sample, runs)
    farthest = np.zeros(len(sample))
    for own, others in zip(sample.T, runs.T, strict=True):
        differs = abs(own[:, None] - others) > _SAME_SETTING
        nearest = np.min(distances, axis=1, where=differs, initial=np.inf)
        farthest = np.maximum(farthest, np.where(np.isfinite(nearest), nearest, 0))
    return farthest


def thinned(points: Floats) -> Floats:
    """One of each set of nearly equal points; of very many, one in each cell of a coarser lattice."""
    step = _CLEARANCE / 2
    while True:
        kept = np.unique(np.round(points / step), axis=0, return_index=True)[1]
        if len(kept) <= _MAX_RUNS:
            return points[np.sort(kept)]
        if step > 1:
            return points[np.sort(kept)][:: 1 + len(kept) // _MAX_RUNS]
        step *= 2


def _projections(varying: list[int], size: int) -> Iterator[tuple[int, ...]]:
    if size and (size == len(varying) or len(varying) <= _MAX_INPUTS_FOR.get(size, 0)):
        yield from combinations(varying, size)


@dataclass(frozen=True, eq=False)
class _Search:
    """The search in one projection.

    Attributes:
        is_open: Which probes lie in no void so far.
    """

    columns: Integers
    runs: Floats
    probes: Floats
    is_open: Flags

    def voids(self, min_share: float) -> Voids | None:
        """The empty balls that hold at least this share of the probes, and add to the earlier voids."""
        first_look = self._balls(_outwards(self.probes[:_SCREENING_CENTRES]))[1]
        # In few inputs, centres in random directions find most of the largest ball; in more, only a part.
        found_share = 0.6 if len(self.columns) <= 3 else 0.25
        if first_look.mean(axis=1).max() < found_share * min_share and not _is_thin(self.runs):
            return None
        centres = np.vstack([_outwards(self.probes[: 4 * _SCREENING_CENTRES]), self._beyond_the_hull()])
        radii, holds = self._balls(centres)
        is_void = holds.mean(axis=1) >= min_share
        adds = holds[:, self.is_open]
        # A small ball bulges between the runs on a straight border, so the nearly flat ones come first.
        # Small ones follow only if they find more than such bulges.
        chosen = _greedy_cover(adds, is_void & (radii > _FLAT_RADIUS), [])
        unexplained = (adds & ~adds[chosen].any(axis=0)).mean(axis=1)
        needed = _MIN_CONCAVE_SHARE if chosen or not self.is_open.all() else 0.0
        if np.max(unexplained, where=is_void, initial=0) >= needed:
            chosen = _greedy_cover(adds, is_void, chosen)
        if not chosen:
            return None
        return Voids(columns=self.columns, centres=centres[chosen], radii=radii[chosen])

    @cached_property
    def _min_radius(self) -> float:
        """Between the levels of a grid, or between sweeps, there are large balls that are no holes."""
        return float(max(1.5, 4 ** (1 / len(self.columns))) * np.quantile(spacing(self.runs), 0.95))

    def _balls(self, centres: Floats) -> tuple[Floats, Flags]:
        """The radius of each centre's largest empty ball, and which probes it holds."""
        radii = _distances(centres, self.runs).min(axis=1) - _CLEARANCE
        radii[radii < self._min_radius] = 0
        return radii, squared_distances(centres, self.probes) < radii[:, None] ** 2

    def _beyond_the_hull(self) -> Floats:
        """Distant centres, whose balls rest on the faces of the runs' convex hull."""
        hull = Boundary(self.runs)
        outside = self.probes[self.is_open]
        if len(self.columns) <= 3:  # the test is quick there
            outside = outside[~hull.contains(outside)]
        outside = outside[:_HULL_FACES]
        rim = hull.nearest(outside, np.ones(len(self.columns), dtype=bool))
        gaps = np.linalg.norm(outside - rim, axis=1, keepdims=True)
        beyond = gaps[:, 0] > _CLEARANCE
        return np.asarray(rim[beyond] + _FAR * (outside - rim)[beyond] / gaps[beyond])


def _min_share(runs: Floats, sweeps: Integers | None) -> float:
    """The share of the probes that an empty ball must hold to be a void."""
    inputs = runs.shape[1]
    # Runs on levels leave nothing to chance: what is missing was left out on purpose. In three or more
    # inputs that holds only for sweeps, since a fractional plan leaves corners to the model.
    if inputs == 2 or (inputs > 2 and sweeps is not None):
        pairs = (thinned(runs[:, pair]) for pair in combinations(range(inputs), 2))
        if all(_lies_on_levels(pair) for pair in pairs):
            return _MIN_NEW_SHARE
    count = len(runs)
    if sweeps is not None:
        count = min(count, independent_rows(sweeps))
    share = max(_EXPECTED_RUNS.get(inputs, _EXPECTED_RUNS_AN_INPUT * inputs) / count, _MIN_SHARE)
    if inputs == 2:
        return min(share, max(_LARGE_SHARE_OF_A_PAIR, _FEW_EXPECTED_RUNS / count))
    return share


def _lies_on_levels(pair: Floats) -> bool:
    """Does one of two inputs take few levels, each with several values of the other?"""
    for column in np.sort(pair, axis=0).T:
        levels = np.split(column, np.flatnonzero(np.diff(column) > _SAME_SETTING) + 1)
        if 2.5 * len(levels) <= len(pair) and max(map(np.ptp, levels)) <= 2.5 * _SAME_SETTING:
            return True
    return False


def _is_thin(runs: Floats) -> bool:
    """Do the runs lie near a plane? Centres in random directions would miss the space beside it."""
    spreads = np.linalg.svd(runs - runs.mean(axis=0), compute_uv=False)
    return bool(spreads[-1] < spreads[0] / 2)


def _outwards(probes: Floats) -> Floats:
    """Centres at the probes, and further out in their directions."""
    return np.vstack([distance * probes for distance in _DISTANCES_OF_CENTRES])


def _greedy_cover(holds: Flags, eligible: Flags, earlier: list[int]) -> list[int]:
    """The `earlier` balls, and a few `eligible` ones that hold nearly all that any of those does."""
    chosen = list(earlier)
    counts = (holds & eligible[:, None]).astype(np.float32)
    while len(chosen) < _MAX_VOIDS:
        gains = counts @ (~holds[chosen].any(axis=0)).astype(np.float32)
        if gains.max() < _MIN_NEW_SHARE * holds.shape[1]:
            break
        chosen.append(int(gains.argmax()))
    return chosen


def _distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.sqrt(abs(squared_distances(a, b))))
