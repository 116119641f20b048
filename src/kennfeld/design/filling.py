"""Space-filling designs: the optimised Latin hypercube, and the Sobol and Halton sequences."""

import math

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.core.progress import Progress
from kennfeld.design.region import Region
from kennfeld.design.spreading import nearest_distances, repel, swap

CANDIDATES = 8  # for each run that is picked from a sample; more would crowd the edges
_SEQUENCE_BLOCK = 2**12
_MOST_BLOCKS = 256


def latin_hypercube(
    region: Region, runs: int, existing: Floats, pool: Floats, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Runs that lie far from each other and from the `existing` ones.

    In a box, each factor has one run in the middle of each of `runs` equal strata. A constraint makes
    that impossible in general, so there the values come from `pool`, a uniform sample of the region.
    """
    fixed = region.scaled(existing)
    if region.is_box:
        values = region.at(np.column_stack([_free_strata(taken, runs) for taken in fixed.T]))
        points = rng.permuted(values, axis=0)
        if runs > 1:
            points = np.take_along_axis(values, repel(region.scaled(points), fixed, progress), axis=0)
    else:
        points = _pick_apart(region, runs, existing, pool)

    def first_allowed(origins: Integers) -> int | None:
        return region.first_allowed(points[origins, np.arange(points.shape[1])])

    origin = swap(
        region.scaled(points),
        fixed,
        sweeps=int(np.clip(2000 // runs, 4, 20) if region.is_box else np.clip(runs // 5, 20, 100)),
        rng=rng,
        first_allowed=None if region.is_box else first_allowed,
        progress=progress,
    )
    points = _unseen(np.take_along_axis(points, origin, axis=0), existing)
    # Few levels can leave twins that no swap separates.
    spare = _pick_apart(region, runs - len(points), np.vstack([existing, points]), pool, planned=len(points))
    return np.vstack([points, spare])


def sequence(region: Region, runs: int, kind: str, rng: np.random.Generator) -> Floats:
    """The first allowed, different points of a scrambled Sobol or Halton sequence."""
    from scipy.stats import qmc

    engine = (qmc.Sobol if kind == "sobol" else qmc.Halton)(len(region.factors), rng=rng)
    points = np.empty((0, len(region.factors)))
    combinations = math.prod(factor.count for factor in region.factors.values())
    for _ in range(int(min(_MOST_BLOCKS, 1 + combinations / 64))):
        block = region.at(engine.random(_SEQUENCE_BLOCK))
        points = np.vstack([points, _unseen(block[region.contains(block)], points)])
        if len(points) >= runs:
            return points[:runs]
    raise InputError(
        f"the {kind} sequence met only {len(points)} different allowed points, not {runs}; "
        'ask for fewer runs, or use kind = "latin_hypercube" if the region is thin'
    )


def validation_points(region: Region, count: int, taken: Floats, rng: np.random.Generator) -> Floats:
    """New points between the `taken` ones. With few candidates, they stay typical of the whole region."""
    pool, _ = region.sample(max(1000, CANDIDATES * count), rng)
    with located("validation"):
        return _pick_apart(region, count, taken, _unseen(pool, taken)[: 2 * count])


def _pick_apart(region: Region, count: int, taken: Floats, pool: Floats, planned: int = 0) -> Floats:
    """`count` new points from `pool`: each time the candidate that is farthest from all so far.

    Args:
        planned: Runs that the caller has already placed, for the message if the pool runs out.
    """
    if not count:
        return pool[:0]
    pool = _unseen(pool, taken)
    if len(pool) < count:
        raise InputError(
            f"found room for only {planned + len(pool)} different new runs, not {planned + count}; "
            "ask for fewer, or allow more levels, a finer resolution or a larger region"
        )
    pool = pool[: count * CANDIDATES]
    scaled = region.scaled(pool)
    gaps = nearest_distances(scaled, region.scaled(taken)) if len(taken) else np.full(len(pool), np.inf)
    picked = []
    for _ in range(count):
        picked.append(best := int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[best], axis=1))
    return pool[picked]


def _unseen(points: Floats, seen: Floats) -> Floats:
    """The points, in order, without repeats and without those in `seen`."""
    first = np.sort(np.unique(np.vstack([seen, points]), axis=0, return_index=True)[1]) - len(seen)
    return np.asarray(points[first[first >= 0]])


def _free_strata(taken: Floats, runs: int) -> Floats:
    """The middles of `runs` strata, rising, spread evenly over those that hold none of `taken`."""
    taken = taken[(taken >= 0) & (taken <= 1)]
    strata = runs + len(taken)
    free = np.setdiff1d(np.arange(strata), np.minimum(np.floor(taken * strata), strata - 1))
    return np.asarray((free[((np.arange(runs) + 0.5) * len(free) / runs).astype(int)] + 0.5) / strata)
