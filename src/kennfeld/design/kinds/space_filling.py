"""Space-filling designs: the optimised Latin hypercube, and the Sobol and Halton sequences."""

import math

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.core.progress import Progress
from kennfeld.design.kinds.maximin import nearest_distances, spread_by_repulsion, spread_by_swaps
from kennfeld.design.region import Region

CANDIDATES_PER_RUN = 8  # when runs are picked from a sample; more would crowd the edges
MAX_SEQUENCE_BLOCKS = 256
_SEQUENCE_BLOCK = 2**12


def latin_hypercube(
    region: Region, runs: int, existing: Floats, sample: Floats, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Runs that lie far from each other and from the `existing` ones.

    In a box, each factor has one run in the middle of each of `runs` equal strata. A constraint makes
    that impossible in general, so there the values come from `sample`, a uniform sample of the region.
    """
    fixed = region.scaled(existing)
    if region.is_box:
        start = _stratified_start(region, runs, fixed, rng, progress)
        sweeps = int(np.clip(2000 // runs, 4, 20))
    else:
        start = _farthest_points(region, runs, existing, sample)
        sweeps = int(np.clip(runs // 5, 20, 100))

    def first_allowed(origins: Integers) -> int | None:
        return region.first_allowed(start[origins, np.arange(start.shape[1])])

    origin = spread_by_swaps(
        region.scaled(start),
        fixed,
        sweeps=sweeps,
        rng=rng,
        first_allowed=None if region.is_box else first_allowed,
        progress=progress,
    )
    points = _new_points(np.take_along_axis(start, origin, axis=0), existing)
    # Few levels can leave duplicates that no swap separates, which are replaced.
    taken = np.vstack([existing, points])
    replacements = _farthest_points(region, runs - len(points), taken, sample, planned=len(points))
    return np.vstack([points, replacements])


def low_discrepancy_sequence(region: Region, runs: int, kind: str, rng: np.random.Generator) -> Floats:
    """The first allowed, different points of a scrambled Sobol or Halton sequence."""
    from scipy.stats import qmc

    sequence_type = qmc.Sobol if kind == "sobol" else qmc.Halton
    sequence = sequence_type(len(region.factors), rng=rng)
    combinations = math.prod(factor.count for factor in region.factors.values())
    blocks = int(min(MAX_SEQUENCE_BLOCKS, 1 + combinations / 64))
    points = np.empty((0, len(region.factors)))
    for _ in range(blocks):
        block = region.at(sequence.random(_SEQUENCE_BLOCK))
        allowed = block[region.contains(block)]
        points = np.vstack([points, _new_points(allowed, points)])
        if len(points) >= runs:
            return points[:runs]
    raise InputError(
        f"the {kind} sequence met only {len(points)} different allowed points, not {runs}",
        remedy='ask for fewer runs, or use kind = "latin_hypercube" if the region is thin',
    )


def validation_points(region: Region, count: int, taken: Floats, rng: np.random.Generator) -> Floats:
    """New points between the `taken` ones. With few candidates, they stay typical of the whole region."""
    sample, _ = region.sample(max(1000, CANDIDATES_PER_RUN * count), rng)
    candidates = _new_points(sample, taken)[: 2 * count]
    with located("validation"):
        return _farthest_points(region, count, taken, candidates)


def _stratified_start(
    region: Region, runs: int, fixed: Floats, rng: np.random.Generator, progress: Progress
) -> Floats:
    """A random Latin hypercube in the box, roughly spread."""
    sorted_values = region.at(np.column_stack([_free_strata(taken, runs) for taken in fixed.T]))
    points = rng.permuted(sorted_values, axis=0)
    if runs == 1:
        return points
    ranks = spread_by_repulsion(region.scaled(points), fixed, progress)
    return np.take_along_axis(sorted_values, ranks, axis=0)


def _free_strata(taken: Floats, runs: int) -> Floats:
    """The middles of `runs` strata, rising, spread evenly over those that hold none of `taken`."""
    taken = taken[(taken >= 0) & (taken <= 1)]
    strata = runs + len(taken)
    occupied = np.minimum(np.floor(taken * strata), strata - 1)
    free = np.setdiff1d(np.arange(strata), occupied)
    evenly = ((np.arange(runs) + 0.5) * len(free) / runs).astype(int)
    return np.asarray((free[evenly] + 0.5) / strata)


def _farthest_points(
    region: Region, count: int, taken: Floats, candidates: Floats, planned: int = 0
) -> Floats:
    """`count` new points: each time the candidate that is farthest from all so far.

    Args:
        planned: Runs that the caller has already placed, for the message if the candidates run out.
    """
    if count == 0:
        return candidates[:0]
    candidates = _new_points(candidates, taken)
    if len(candidates) < count:
        raise InputError(
            f"found room for only {planned + len(candidates)} different new runs, not {planned + count}",
            remedy="ask for fewer, or allow more levels, a finer resolution or a larger region",
        )
    candidates = candidates[: count * CANDIDATES_PER_RUN]
    scaled = region.scaled(candidates)
    distances = np.full(len(candidates), np.inf)
    if len(taken):
        distances = nearest_distances(scaled, region.scaled(taken))
    picked = []
    for _ in range(count):
        farthest = int(distances.argmax())
        picked.append(farthest)
        distances = np.minimum(distances, np.linalg.norm(scaled - scaled[farthest], axis=1))
    return candidates[picked]


def _new_points(points: Floats, seen: Floats) -> Floats:
    """The points, in order, without repeats and without those in `seen`."""
    _, first_occurrences = np.unique(np.vstack([seen, points]), axis=0, return_index=True)
    positions = np.sort(first_occurrences) - len(seen)
    return np.asarray(points[positions[positions >= 0]])
