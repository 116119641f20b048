"""Designs with a fixed pattern: factorials, orthogonal arrays, central composite and Box-Behnken."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.design.factors import Factor
from kennfeld.design.kinds.orthogonal_arrays import orthogonal_array
from kennfeld.design.region import Region

MAX_RUNS = 100_000
MAX_BASE_FACTORS = 12  # of a fractional factorial, which has 2 ** base runs
MIN_RESOLUTION = 3  # below it, main effects are aliased with each other

_TWO_LEVELS = (-1, 1)
_THREE_LEVELS = (-1, 0, 1)


@dataclass(frozen=True, eq=False)
class Pattern:
    """A design before its factors' values are filled in.

    Attributes:
        levels: For each run and factor, the number of its level, counted from 0.
        coded_values: Where the kind prescribes them, the levels on a scale from -1 to 1.
        resolution: Of a fractional factorial, the fewest factors whose product is constant.
    """

    levels: Integers
    coded_values: tuple[float, ...] | None = None
    resolution: int | None = None


def classical_pattern(
    kind: str, *, level_counts: Sequence[int], runs: int | None, center_runs: int, is_inscribed: bool
) -> Pattern:
    """The pattern of this kind, for factors with these numbers of levels."""
    factors = len(level_counts)
    match kind:
        case "fractional_factorial":
            return _fractional_factorial(factors, runs, min_resolution=4)
        case "box_behnken":
            return _box_behnken(factors, center_runs)
        case "central_composite":
            return _central_composite(factors, center_runs, is_inscribed)
        case "orthogonal_array":
            return Pattern(orthogonal_array(level_counts, runs=runs))
    size = math.prod(level_counts)
    if size > MAX_RUNS:
        raise InputError(
            f"a full factorial would take {size} runs", remedy='use fewer levels or "orthogonal_array"'
        )
    return Pattern(_all_combinations(level_counts))


def pattern_points(pattern: Pattern, region: Region, kind: str, runs: int | None) -> Floats:
    """The pattern in the factors' values, in standard order. Every run must be allowed."""
    columns = []
    for (name, factor), levels in zip(region.factors.items(), pattern.levels.T, strict=True):
        with located(f'factor "{name}"'):
            columns.append(_level_values(factor, pattern.coded_values, kind)[levels])
    points = np.column_stack(columns)
    if runs is not None and runs != len(points):
        raise InputError(
            f"this {kind} design has {len(points)} runs, not {runs}", remedy="remove runs", value=runs
        )
    forbidden = points[~region.contains(points)]
    if len(forbidden):
        raise InputError(
            f"the constraints forbid {len(forbidden)} of the {len(points)} runs of this {kind} "
            f"design, whose pattern is fixed: {region.describe_violation(forbidden[0])}",
            remedy='narrow the ranges, or use kind = "d_optimal"',
        )
    return points


def _level_values(factor: Factor, coded: tuple[float, ...] | None, kind: str) -> Floats:
    """The factor's value at each level of the pattern."""
    if factor.choices:
        if coded is None:
            return np.array(factor.choices)
        problem = f"this {kind} design cannot use its {len(factor.choices)} levels"
        if len(coded) > 3:  # five given levels would not lie where a rotatable design needs them
            raise InputError(problem, remedy="give a range alone")
        if len(factor.choices) != len(coded):
            raise InputError(problem, remedy=f"give a range or {len(coded)} levels")
        return np.array(factor.choices)
    shares = (np.array(coded or _TWO_LEVELS) + 1) / 2
    values = factor.between(shares)
    if len(np.unique(values)) < len(values):
        raise InputError(
            f"this {kind} design needs {len(values)} different values, but the resolution "
            f"{factor.resolution:g} merges some",
            remedy="widen the range or use a finer resolution",
        )
    return values


def _all_combinations(level_counts: Sequence[int]) -> Integers:
    """The full factorial, with the last factor running fastest."""
    return np.indices(level_counts).reshape(len(level_counts), -1).T


def _fractional_factorial(factors: int, runs: int | None, min_resolution: int) -> Pattern:
    """A regular two-level fraction: a full factorial in some base factors, with products of their columns.

    With `runs`, it has the highest resolution found. Without, it is the smallest of `min_resolution`.
    """
    bases = list(range(factors.bit_length(), min(factors, MAX_BASE_FACTORS) + 1))
    if runs is not None:
        sizes = [2**base for base in bases]
        if runs not in sizes:
            raise InputError(
                f"runs = {runs} is no fraction of {factors} two-level factors",
                remedy=f"choose from {sizes}",
                value=runs,
            )
        bases = [bases[sizes.index(runs)]]
        min_resolution = MIN_RESOLUTION
    for base in bases:
        base_levels = _all_combinations([2] * base)
        if base == factors:
            return Pattern(base_levels, coded_values=_TWO_LEVELS)
        for resolution in reversed(range(min_resolution, base + 2)):
            words = _generator_words(base, resolution)
            if len(words) >= factors:
                # With levels 0 and 1, a product of signs is a sum modulo 2.
                bits = np.arange(base)[::-1, None]
                is_member = (np.array(words[:factors]) >> bits) & 1
                return Pattern(base_levels @ is_member % 2, coded_values=_TWO_LEVELS, resolution=resolution)
    raise InputError(f"{factors} factors are too many for a fraction", remedy='use kind = "d_optimal"')


def _generator_words(base: int, resolution: int) -> list[int]:
    """Products of base factors, as bit masks, of which no fewer than `resolution` multiply to a constant."""
    masks = np.arange(2**base)
    fewest = np.bitwise_count(masks).astype(np.int64)  # how many of the words so far make each mask
    words = [1 << bit for bit in reversed(range(base))]
    while True:
        free = np.flatnonzero(fewest >= resolution - 1)
        if not len(free):
            return words
        word = int(free[0])
        words.append(word)
        fewest = np.minimum(fewest, fewest[masks ^ word] + 1)


def _central_composite(factors: int, center_runs: int, is_inscribed: bool) -> Pattern:
    """A cube (levels 1 and 3), a star along the axes (0 and 4) and the centre (2)."""
    cube = 2 * _fractional_factorial(factors, None, min_resolution=5).levels + 1
    star = np.kron(np.eye(factors, dtype=np.int64), [[-2], [2]]) + 2
    centre = np.full((center_runs, factors), 2)
    levels = np.vstack([cube, star, centre])
    if is_inscribed:
        ratio = len(cube) ** 0.25  # of star to cube, which makes the design rotatable
        return Pattern(levels, coded_values=(-1, -1 / ratio, 0, 1 / ratio, 1))
    # With the star on the cube's faces, the five levels become three.
    return Pattern(np.sign(levels - 2) + 1, coded_values=_THREE_LEVELS)


def _box_behnken(factors: int, center_runs: int) -> Pattern:
    """Two-level factorials in a few factors at a time, with the others at the middle of three levels."""
    if factors < 3:
        raise InputError(
            f"a Box-Behnken design needs 3 factors, not {factors}", remedy='use "central_composite"'
        )
    groups: Sequence[Sequence[int]] = list(combinations(range(factors), 2))
    if factors in (6, 7):  # here cyclic triples meet every pair in fewer runs
        groups = [[(first + step) % factors for step in (0, 1, 3)] for first in range(factors)]
    corners = 2 * _all_combinations([2] * len(groups[0]))
    blocks = np.ones((len(groups), len(corners), factors), dtype=np.int64)
    for block, group in zip(blocks, groups, strict=True):
        block[:, group] = corners
    centre = np.ones((center_runs, factors), dtype=np.int64)
    return Pattern(np.vstack([*blocks, centre]), coded_values=_THREE_LEVELS)
