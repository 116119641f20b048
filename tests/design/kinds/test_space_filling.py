import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc

from kennfeld import InputError
from kennfeld.design import Design


def unit_plan(runs, factors, seed=0, existing=None, **more):
    names = [f"x{i}" for i in range(factors)]
    known = None if existing is None else dict(zip(names, existing.T, strict=True))
    plan = Design(runs=runs, factors=dict.fromkeys(names, (0, 1)), **more).plan(seed, existing=known)
    return plan.runs.matrix(names), plan.quality


def is_latin(x):
    return (np.sort(np.floor(x * len(x)), axis=0) == np.arange(len(x))[:, None]).all()


@settings(max_examples=20)
@given(st.integers(1, 60), st.integers(1, 6), st.integers(0, 99))
def test_one_point_in_each_stratum(runs, factors, seed):
    x, _ = unit_plan(runs, factors, seed)
    assert x.shape == (runs, factors)
    assert is_latin(x)


@pytest.mark.parametrize("seed", range(5))
def test_twenty_runs_in_two_factors_are_uncorrelated(seed):
    x, quality = unit_plan(20, 2, seed)
    assert is_latin(x)
    assert abs(np.corrcoef(x[:, 0], x[:, 1])[0, 1]) == pytest.approx(quality.max_correlation, abs=1e-12)
    assert quality.max_correlation < 0.06  # a random hypercube has a standard deviation of 0.23


def test_500_runs_in_8_factors_lie_farther_apart_than_the_peers():
    x, quality = unit_plan(500, 8)
    assert is_latin(x)
    assert pdist(x).min() == pytest.approx(quality.min_distance)
    assert quality.min_distance > 0.54  # SMT's ese reaches 0.475


def test_augmenting_fills_the_empty_strata():
    first, _ = unit_plan(15, 3)
    second, quality = unit_plan(30, 3, existing=first)
    both = np.vstack([first, second])
    assert is_latin(both)
    assert quality.min_distance == pytest.approx(pdist(both).min())
    assert cdist(first, second).min() > cdist(first, unit_plan(30, 3)[0]).min()


@pytest.mark.parametrize("constraints", [[], ["x0 + x1 <= 1.8"]])
def test_new_runs_go_where_the_old_are_not(constraints):
    left = unit_plan(40, 2)[0] * [0.5, 1]
    new, _ = unit_plan(20, 2, existing=left, constraints=constraints)
    assert np.mean(new[:, 0] > 0.5) >= 0.7


def test_constrained_runs_are_better_spread_than_a_sequence():
    limit = {"constraints": ["x0 + x1 <= 1"]}
    x, quality = unit_plan(60, 3, **limit)
    assert pdist(x).min() > 2 * pdist(unit_plan(60, 3, kind="sobol", **limit)[0]).min()
    assert quality.allowed_share == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", ["sobol", "halton"])
def test_sequences_are_more_even_than_chance(kind):
    x, _ = unit_plan(128, 3, kind=kind)
    assert qmc.discrepancy(x) < qmc.discrepancy(np.random.default_rng(0).random((128, 3))) / 10
    assert kind == "halton" or is_latin(x)


@pytest.mark.parametrize("kind", ["latin_hypercube", "sobol", "halton"])
def test_few_levels_give_no_twins(kind):
    factors = {name: {"levels": [1, 2, 3]} for name in "abc"}
    x = Design(kind=kind, runs=27, factors=factors).plan().runs.matrix(list("abc"))
    assert len(np.unique(x, axis=0)) == 27
    with pytest.raises(InputError, match=r"only 27 different .* not 28"):
        Design(kind=kind, runs=28, factors=factors).plan()


def test_levels_are_used_equally():
    runs = Design(runs=30, factors={"a": {"levels": [1, 2, 10]}, "b": [0, 1]}).plan().runs
    assert np.unique(runs["a"], return_counts=True)[1].tolist() == [10, 10, 10]
