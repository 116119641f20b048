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
from itertools import combinations

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.stored import stored
from kennfeld.models.base.distances import squared_distances

# Distances are in coded inputs, where each range is 2.
_SAME_SETTING = 0.04
_CLEARANCE = 0.01  # between a void and the nearest run
_PROBES = 2048
_SCREENING_CENTRES = 64
_DISTANCES_OF_CENTRES = (1.0, 1.5, 4.0, 100.0)  # times that of a probe from the middle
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


def find_voids(runs: Floats, probes: Floats, independent_runs: int) -> tuple[Voids, ...]:
    """The voids that coded `runs` leave among `probes`, which are spread evenly over where runs may lie.

    Args:
        independent_runs: How many runs they count as; those of a sweep do not scatter independently.
    """
    varying = np.flatnonzero(np.ptp(runs, axis=0) > 0).tolist()
    found: list[Voids] = []
    for size in sorted({1, 2, 3, len(varying)}):
        if len(probes) < _SCREENING_CENTRES:
            break
        covered = np.zeros(len(probes), dtype=bool)
        for columns in _projections(varying, size):
            voids = _voids_in(np.array(columns), runs, probes, independent_runs)
            if voids is not None:
                found.append(voids)
                covered |= voids.depth(probes) > 0
        probes = probes[~covered]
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


def _voids_in(columns: Integers, all_runs: Floats, all_probes: Floats, independent_runs: int) -> Voids | None:
    runs = thinned(all_runs[:, columns])
    probes = all_probes[:, columns]
    min_share = _min_share(runs, independent_runs)
    # Between the levels of a grid, or between sweeps, there are large balls that are no holes.
    min_radius = max(1.5, 4 ** (1 / len(columns))) * np.quantile(spacing(runs), 0.95)

    def candidates(centres: Floats) -> tuple[Floats, Flags]:
        """Each centre's largest empty ball, and which probes it holds."""
        radii = _distances(centres, runs).min(axis=1) - _CLEARANCE
        radii[radii < min_radius] = 0
        return radii, _distances(centres, probes) < radii[:, None]

    first_look = candidates(_outwards(probes[:_SCREENING_CENTRES]))[1]
    if first_look.mean(axis=1).max() < min_share / 4 and not _is_thin(runs):
        return None
    centres = np.vstack([_outwards(probes[: 4 * _SCREENING_CENTRES]), _beyond_the_hull(runs, probes)])
    radii, holds = candidates(centres)
    is_void = holds.mean(axis=1) >= min_share
    # A small ball bulges between the runs on a straight border, so the nearly flat ones come first.
    # Small ones follow only if they find more than such bulges.
    chosen = _greedy_cover(holds, is_void & (radii > _FLAT_RADIUS), [])
    unexplained = (holds & ~holds[chosen].any(axis=0)).mean(axis=1)
    if np.max(unexplained, where=is_void, initial=0) >= (_MIN_CONCAVE_SHARE if chosen else 0):
        chosen = _greedy_cover(holds, is_void, chosen)
    if not chosen:
        return None
    return Voids(columns=columns, centres=centres[chosen], radii=radii[chosen])


def _min_share(runs: Floats, independent_runs: int) -> float:
    """The share of the probes that an empty ball must hold to be a void."""
    inputs = runs.shape[1]
    expected = _EXPECTED_RUNS.get(inputs, _EXPECTED_RUNS_AN_INPUT * inputs)
    count = min(len(runs), independent_runs)
    share = max(expected / count, _MIN_SHARE)
    if inputs != 2:
        return share
    # In a grid nothing is left to chance: a missing node was left out on purpose.
    nodes = np.prod([1 + np.sum(np.diff(np.sort(column)) > _SAME_SETTING / 4) for column in runs.T])
    is_grid = len(runs) / 2 < nodes < 2 * len(runs) and len(runs) < independent_runs
    if is_grid:
        return _MIN_SHARE
    return min(share, max(_LARGE_SHARE_OF_A_PAIR, _FEW_EXPECTED_RUNS / count))


def _is_thin(runs: Floats) -> bool:
    """Do the runs lie near a plane? Centres in random directions would miss the space beside it."""
    spreads = np.linalg.svd(runs - runs.mean(axis=0), compute_uv=False)
    return bool(spreads[-1] < spreads[0] / 2)


def _outwards(probes: Floats) -> Floats:
    """Centres at the probes, and further out in their directions."""
    return np.vstack([distance * probes for distance in _DISTANCES_OF_CENTRES])


def _beyond_the_hull(runs: Floats, probes: Floats) -> Floats:
    """Distant centres, whose balls rest on the faces of the runs' convex hull."""
    outside = probes[: 2 * _SCREENING_CENTRES]
    rim = Boundary(runs).nearest(outside, np.ones(runs.shape[1], dtype=bool))
    gaps = np.linalg.norm(outside - rim, axis=1, keepdims=True)
    beyond = gaps[:, 0] > _CLEARANCE
    return np.asarray(rim[beyond] + 100 * (outside - rim)[beyond] / gaps[beyond])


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
