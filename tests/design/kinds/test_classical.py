from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.design import Design


def coded(kind, factors, **settings):
    names = [f"x{i}" for i in range(factors)]
    plan = Design(kind=kind, factors=dict.fromkeys(names, (-1, 1)), **settings).plan()
    return plan.runs.matrix(names), plan.quality


def fits_a_quadratic(x):
    terms = [np.ones(len(x)), *x.T, *x.T**2, *(a * b for a, b in combinations(x.T, 2))]
    return np.linalg.matrix_rank(np.array(terms)) == len(terms)


def test_full_factorial_in_standard_order_with_replicates():
    factors = {"a": [0, 1], "b": {"levels": [7, 3, 5]}, "c": {"range": [-0.1, 0.2], "levels": 4}}
    runs = Design(kind="full_factorial", factors=factors, shuffle=False, replicates=2).plan().runs
    expected = [list(row) for row in product([0, 1], [3, 5, 7], [-0.1, 0, 0.1, 0.2])]
    assert runs.matrix(["a", "b", "c"]).tolist() == expected * 2


@pytest.mark.parametrize(
    ("factors", "runs", "resolution"),
    [(3, 4, 3), (4, 8, 4), (7, 8, 3), (5, 16, 5), (6, 16, 4), (8, 16, 4), (9, 16, 3), (6, 32, 6),
     (7, 32, 4), (7, 64, 7), (8, 64, 5), (9, 128, 6), (11, 128, 5)],
)  # fmt: skip
def test_fractions_reach_the_highest_resolution_there_is(factors, runs, resolution):
    x, quality = coded("fractional_factorial", factors, runs=runs)
    words = (word for size in range(1, factors + 1) for word in combinations(range(factors), size))
    assert len(next(word for word in words if x[:, word].prod(axis=1).sum())) == resolution
    assert (len(x), quality.alias_resolution) == (runs, resolution)


def test_the_default_fraction_keeps_main_effects_clear():
    assert [len(coded("fractional_factorial", k)[0]) for k in (2, 3, 4, 5, 8, 9)] == [4, 8, 8, 16, 16, 32]


@pytest.mark.parametrize(("factors", "runs"), [(3, 15), (4, 27), (5, 43), (6, 51), (7, 59)])
def test_box_behnken(factors, runs):
    x, _ = coded("box_behnken", factors)
    assert len(x) == runs
    assert fits_a_quadratic(x)
    assert (x == 0).any(axis=1).all()


@pytest.mark.parametrize(("factors", "runs"), [(2, 9), (3, 15), (5, 27), (6, 45)])
def test_central_composite(factors, runs):
    face, _ = coded("central_composite", factors, center_runs=1)
    x, _ = coded("central_composite", factors, center_runs=1, star="inscribed")
    assert len(face) == len(x) == runs
    assert set(face.ravel()) == {-1, 0, 1}
    assert fits_a_quadratic(face)
    assert np.abs(x).max() == 1
    assert np.sum(x[:, 0] ** 4) == pytest.approx(3 * np.sum(x[:, 0] ** 2 * x[:, 1] ** 2))  # rotatable


def test_orthogonal_array_takes_the_factors_levels():
    factors = {"a": [0, 1], "b": {"levels": [1, 2, 4]}, "c": {"range": [10, 30], "levels": 3}}
    runs = Design(kind="orthogonal_array", factors=factors).plan().runs
    pairs = Counter(zip(runs["b"], runs["c"], strict=True))
    assert pairs == dict.fromkeys(product([1, 2, 4], [10, 20, 30]), 2)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("full_factorial", {"runs": 10}, "has 8 runs, not 10"),
        ("fractional_factorial", {"runs": 6}, r"choose from \[4, 8\]"),
        ("full_factorial", {"constraints": ["x0 + x1 <= 1"]}, 'forbid 2 of the 8.*"x0 . x1 <= 1" by 1;'),
    ],
)
def test_what_a_pattern_cannot_honour(kind, settings, message):
    with pytest.raises(InputError, match=message):
        coded(kind, 3, **settings)


@pytest.mark.parametrize(
    ("factor", "message"),
    [({"levels": [1, 2]}, "cannot use its 2 levels"), ({"range": [0, 1], "resolution": 1}, "merges")],
)
def test_a_factor_without_three_values(factor, message):
    with pytest.raises(InputError, match=f'factor "a": .*{message}'):
        Design(kind="central_composite", factors={"a": factor, "b": [0, 1]}).plan()
