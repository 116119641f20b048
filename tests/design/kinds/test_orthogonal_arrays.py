from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import InputError
from kennfeld.design import orthogonal_array
from kennfeld.design.kinds.orthogonal_arrays import _arrays


def assert_balanced(array, levels):
    assert [sorted(set(column)) for column in array.T.tolist()] == [list(range(n)) for n in levels]
    for i, j in combinations(range(len(levels)), 2):
        cells = levels[i] * levels[j]
        pairs = np.bincount(array[:, i] * levels[j] + array[:, j], minlength=cells)
        assert (pairs * cells == len(array)).all()


def test_every_array_offered_is_balanced_in_every_column_pair():
    for runs in range(2, 82):
        for array in _arrays(runs):
            assert len(array) == runs
            assert_balanced(array, (array.max(axis=0) + 1).tolist())


@pytest.mark.parametrize(
    ("runs", "columns"),
    [
        *[(runs, {2: runs - 1}) for runs in range(4, 81, 4)],
        (8, {4: 1, 2: 4}),
        (9, {3: 4}),
        (16, {4: 5}),
        (16, {4: 2, 2: 9}),
        (18, {2: 1, 3: 7}),
        (18, {6: 1, 3: 6}),
        (25, {5: 6}),
        (27, {3: 13}),
        (32, {2: 1, 4: 9}),
        (36, {2: 11, 3: 12}),
        (36, {2: 3, 3: 13}),
        (49, {7: 8}),
        (50, {2: 1, 5: 11}),
        (54, {2: 1, 3: 25}),
        (64, {4: 21}),
        (64, {8: 9}),
        (81, {3: 40}),
        (81, {9: 10}),
    ],
)
def test_the_standard_tables_are_the_smallest_choice(runs, columns):
    levels = list(Counter(columns).elements())
    array = orthogonal_array(levels=levels)
    assert array.shape == (runs, len(levels))
    assert array.dtype.kind == "i"
    assert_balanced(array, levels)


def test_l25_follows_its_formula():
    expected = [[a] + [(k * a + b) % 5 for k in range(5)] for a in range(5) for b in range(5)]
    assert orthogonal_array(levels=[5] * 6).tolist() == expected


@given(st.lists(st.sampled_from([2, 3]), min_size=1, max_size=11))
def test_columns_come_in_the_order_asked_for(levels):
    assert_balanced(orthogonal_array(levels), levels)


def test_spare_columns_keep_interactions_off_main_effects():
    signs = 2 * orthogonal_array([2] * 4) - 1
    assert all(signs[:, triple].prod(axis=1).sum() == 0 for triple in combinations(range(4), 3))
    assert len(np.unique(orthogonal_array([3] * 3, runs=27), axis=0)) == 27


def test_seven_five_level_factors_on_l25_are_sent_to_l50():
    with pytest.raises(InputError, match="L25 does not hold 7 factors of 5 levels; use L50"):
        orthogonal_array([5] * 7, runs=25)
    assert len(orthogonal_array([5] * 7)) == 50


def test_more_factors_than_any_array_holds():
    with pytest.raises(InputError, match=r"up to L81 holds 12 factors of 5 levels.*d_optimal"):
        orthogonal_array([5] * 12)


@pytest.mark.parametrize("levels", [[], [1, 2], [2.5], 3, [[2, 2]]])
def test_bad_levels(levels):
    with pytest.raises(InputError, match="number of levels"):
        orthogonal_array(levels)
