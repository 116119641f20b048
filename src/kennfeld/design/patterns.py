"""The classical patterns. Each holds the number of each factor's level, counted from 0."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from kennfeld.core.arrays import Integers
from kennfeld.core.errors import InputError

_MOST_BASE_FACTORS = 12


def full_factorial(levels: Sequence[int]) -> Integers:
    """Every combination, with the last factor running fastest."""
    return np.indices(levels).reshape(len(levels), -1).T


def fractional_factorial(
    factors: int, runs: int | None, least_resolution: int = 4
) -> tuple[Integers, int | None]:
    """A regular two-level fraction, and its resolution: the fewest factors whose product is constant.

    Without `runs`, it is the smallest of `least_resolution`. A full factorial has none.
    """
    sizes = [2**base for base in range(factors.bit_length(), min(factors, _MOST_BASE_FACTORS) + 1)]
    if runs is not None and runs not in sizes:
        raise InputError(f"runs = {runs} is no fraction of {factors} two-level factors; choose from {sizes}")
    for size in [runs] if runs else sizes:
        if (base := size.bit_length() - 1) == factors:
            return full_factorial([2] * factors), None
        for resolution in range(base + 1, 2 if runs else least_resolution - 1, -1):
            if len(words := _words(base, resolution)) >= factors:
                members = np.array(words[:factors]) >> np.arange(base)[::-1, None] & 1
                return full_factorial([2] * base) @ members % 2, resolution
    raise InputError(f'{factors} factors are too many for a fraction; use kind = "d_optimal"')


def _words(base: int, resolution: int) -> list[int]:
    """Products of base factors, as bit masks, of which no fewer than `resolution` multiply to a constant."""
    masks = np.arange(2**base)
    fewest = np.bitwise_count(masks).astype(np.int64)  # how many of the words so far make each mask
    words = [1 << bit for bit in reversed(range(base))]
    while len(free := np.flatnonzero(fewest >= resolution - 1)):
        words.append(int(free[0]))
        fewest = np.minimum(fewest, fewest[masks ^ words[-1]] + 1)
    return words


def central_composite(factors: int, center_runs: int) -> tuple[Integers, float]:
    """Cube (levels 1 and 3), star (0 and 4) and centre (2); and the rotatable ratio of star to cube."""
    cube, _ = fractional_factorial(factors, None, least_resolution=5)
    star = np.kron(np.eye(factors, dtype=np.int64), [[-2], [2]]) + 2
    return np.vstack([2 * cube + 1, star, np.full((center_runs, factors), 2)]), len(cube) ** 0.25


def box_behnken(factors: int, center_runs: int) -> Integers:
    """Two-level factorials in a few factors at a time, with the others at the middle of three levels."""
    if factors < 3:
        raise InputError(f'a Box-Behnken design needs 3 factors, not {factors}; use "central_composite"')
    groups: Sequence[Sequence[int]] = list(combinations(range(factors), 2))
    if factors in (6, 7):  # here cyclic triples meet every pair in fewer runs
        groups = [[(first + step) % factors for step in (0, 1, 3)] for first in range(factors)]
    corners = 2 * full_factorial([2] * len(groups[0]))
    blocks = np.ones((len(groups), len(corners), factors), dtype=np.int64)
    for block, group in zip(blocks, groups, strict=True):
        block[:, group] = corners
    return np.vstack([*blocks, np.ones((center_runs, factors), dtype=np.int64)])
