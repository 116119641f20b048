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
from kennfeld.design.differences import add, difference_scheme

MOST_RUNS = 81


def orthogonal_array(levels: Sequence[int], *, runs: int | None = None) -> Integers:
    """An orthogonal array, shape (runs, factors), with the levels of each factor counted from 0.

    Args:
        levels: Each factor's number of levels. They may differ.
        runs: The size of the array, such as 25 for L25. Default: the smallest that holds the factors.

    Example:
        >>> orthogonal_array(levels=[2] + [3] * 7).shape
        (18, 8)
    """
    if np.ndim(levels) != 1 or not len(levels) or not all(isinstance(n, Integral) and n >= 2 for n in levels):
        raise InputError(f"levels = {levels}: give each factor's number of levels, as in [3, 3, 2]")
    wanted = Counter(map(int, levels))
    if runs is not None and (array := _holding(runs, wanted)) is not None:
        return _pick_columns(array, levels)
    sizes = sorted(range(2, MOST_RUNS + 1), key=lambda size: size < (runs or 0))
    array = next((found for size in sizes if (found := _holding(size, wanted)) is not None), None)
    factors = " and ".join(f"{n} factor{'s' * (n > 1)} of {s} levels" for s, n in sorted(wanted.items()))
    if array is None:
        raise InputError(
            f"no orthogonal array up to L{MOST_RUNS} holds {factors}; use fewer factors, "
            'give them the same number of levels, or use kind = "d_optimal"'
        )
    if runs is not None:
        raise InputError(f"L{runs} does not hold {factors}; use L{len(array)} (runs = {len(array)})")
    return _pick_columns(array, levels)


def _holding(runs: int, wanted: Counter[int]) -> Integers | None:
    balanced = [*wanted, *(a * b for a, b in combinations(wanted.elements(), 2))]
    freedom = sum(s - 1 for s in wanted.elements())
    if not freedom < runs <= MOST_RUNS or any(runs % cells for cells in balanced):
        return None
    return next((array for array in _arrays(runs) if wanted <= _columns(array)), None)


def _columns(array: Integers) -> Counter[int]:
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
    yield np.arange(runs)[:, None]
    if runs % 4 == 0 and (hadamard := difference_scheme(runs, 2)).shape[1] == runs:
        yield hadamard[:, 1:]
    for levels in (q for q in range(2, runs) if runs % q == 0):
        shifted = add(difference_scheme(runs // levels, levels), np.arange(levels)[:, None], levels)
        for inner in combinations_with_replacement(_arrays(levels), shifted.shape[1]):
            replaced = [array[column] for array, column in zip(inner, shifted.T, strict=True)]
            for outer in _arrays(runs // levels):
                yield np.hstack([np.repeat(outer, levels, axis=0), *replaced])


def _pick_columns(array: Integers, levels: Sequence[int]) -> Integers:
    """Take columns so that runs agree in as few as possible, which keeps interactions off main effects."""
    counts, agrees = array.max(axis=0) + 1, array.T[:, :, None] == array.T[:, None, :]
    agreement = np.zeros((len(array), len(array)), dtype=np.int64)
    picked: list[int] = []
    for count in levels:
        free = [column for column in np.flatnonzero(counts == count).tolist() if column not in picked]
        trials = agreement + agrees[free]
        moments = [(trials**power).sum(axis=(1, 2)) for power in (5, 4, 3)]
        best = np.lexsort(moments)[0]
        picked.append(free[best])
        agreement = trials[best]
    chosen = array[:, picked]
    return np.asarray(chosen[np.lexsort(chosen.T[::-1])])
