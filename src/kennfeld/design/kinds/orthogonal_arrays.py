"""Orthogonal arrays of up to 81 runs: in every pair of columns, all pairs of levels occur equally often.

One construction gives them all. A difference scheme of r rows, shifted by each of q levels, is an array
of r q runs, to which a column of r levels can be added. Any column of s levels can then be replaced by
the columns of an array of s runs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement
from numbers import Integral

import numpy as np

from kennfeld.core.arrays import Integers
from kennfeld.core.errors import InputError
from kennfeld.design.kinds.difference_schemes import difference_scheme, kronecker_sum

MAX_ARRAY_RUNS = 81


def orthogonal_array(levels: Sequence[int], *, runs: int | None = None) -> Integers:
    """An orthogonal array, shape (runs, factors), with the levels of each factor counted from 0.

    Args:
        levels: Each factor's number of levels. They may differ.
        runs: The size of the array, such as 25 for L25. Default: the smallest that holds the factors.

    Returns:
        The level of each factor in each run, in standard order.

    Example:
        >>> orthogonal_array(levels=[2] + [3] * 7).shape
        (18, 8)
    """
    if np.ndim(levels) != 1 or not len(levels) or not all(isinstance(n, Integral) and n >= 2 for n in levels):
        raise InputError(f"levels = {levels}: give each factor's number of levels, as in [3, 3, 2]")
    wanted = Counter(map(int, levels))
    if runs is not None:
        array = _array_holding(wanted, runs)
        if array is not None:
            return _pick_columns(array, levels)
    array = _smallest_array(wanted, preferably_from=runs or 0)
    if array is None:
        raise InputError(
            f"no orthogonal array up to L{MAX_ARRAY_RUNS} holds {_in_words(wanted)}",
            remedy='use fewer factors, give them the same number of levels, or use kind = "d_optimal"',
        )
    if runs is not None:
        size = len(array)
        raise InputError(
            f"L{runs} does not hold {_in_words(wanted)}", remedy=f"use L{size} (runs = {size})", value=runs
        )
    return _pick_columns(array, levels)


def _in_words(wanted: Counter[int]) -> str:
    parts = []
    for levels, count in sorted(wanted.items()):
        noun = "factor" if count == 1 else "factors"
        parts.append(f"{count} {noun} of {levels} levels")
    return " and ".join(parts)


def _smallest_array(wanted: Counter[int], preferably_from: int) -> Integers | None:
    sizes = range(2, MAX_ARRAY_RUNS + 1)
    preferred = [size for size in sizes if size >= preferably_from]
    smaller = [size for size in sizes if size < preferably_from]
    for size in preferred + smaller:
        array = _array_holding(wanted, size)
        if array is not None:
            return array
    return None


def _array_holding(wanted: Counter[int], runs: int) -> Integers | None:
    """An array of this size with enough columns; `wanted` counts the factors by their number of levels."""
    degrees_of_freedom = sum(levels - 1 for levels in wanted.elements())
    if not degrees_of_freedom < runs <= MAX_ARRAY_RUNS:
        return None
    # Each level, and each pair of levels, has to occur equally often.
    cell_counts = [*wanted, *(a * b for a, b in combinations(wanted.elements(), 2))]
    if any(runs % cells for cells in cell_counts):
        return None
    return next((array for array in _arrays(runs) if wanted <= _columns(array)), None)


def _columns(array: Integers) -> Counter[int]:
    """How many columns the array has of each number of levels."""
    return Counter((array.max(axis=0) + 1).tolist())


@cache
def _arrays(runs: int) -> tuple[Integers, ...]:
    """The arrays of this size, less those whose columns another one offers too."""
    kept: list[tuple[Counter[int], Integers]] = []
    for array in sorted(_constructions(runs), key=lambda array: -array.shape[1]):
        columns = _columns(array)
        if not any(columns <= other for other, _ in kept):
            kept.append((columns, array))
    return tuple(array for _, array in kept)


def _constructions(runs: int) -> Iterator[Integers]:
    """Every array of this size that the module's construction gives."""
    yield np.arange(runs)[:, None]
    if runs % 4 == 0:
        hadamard = difference_scheme(runs, 2)
        if hadamard.shape[1] == runs:
            yield hadamard[:, 1:]
    divisors = [levels for levels in range(2, runs) if runs % levels == 0]
    for levels in divisors:
        scheme = difference_scheme(runs // levels, levels)
        shifted = kronecker_sum(scheme, np.arange(levels)[:, None], levels)
        for inner in combinations_with_replacement(_arrays(levels), shifted.shape[1]):
            replaced = [array[column] for array, column in zip(inner, shifted.T, strict=True)]
            for outer in _arrays(runs // levels):
                yield np.hstack([np.repeat(outer, levels, axis=0), *replaced])


def _pick_columns(array: Integers, levels: Sequence[int]) -> Integers:
    """Take columns so that runs agree in as few as possible, which keeps interactions off main effects.

    This is minimum moment aberration, greedily: over all pairs of runs, the sum of the third power of the
    number of columns in which they agree is minimised, then that of the fourth and the fifth.
    """
    level_counts = array.max(axis=0) + 1
    agrees_in_column = array.T[:, :, None] == array.T[:, None, :]
    agreement = np.zeros((len(array), len(array)), dtype=np.int64)
    picked: list[int] = []
    for count in levels:
        fitting = np.flatnonzero(level_counts == count).tolist()
        free = [column for column in fitting if column not in picked]
        trials = agreement + agrees_in_column[free]
        moments = [(trials**power).sum(axis=(1, 2)) for power in (5, 4, 3)]
        best = np.lexsort(moments)[0]
        picked.append(free[best])
        agreement = trials[best]
    chosen = array[:, picked]
    return np.asarray(chosen[np.lexsort(chosen.T[::-1])])
