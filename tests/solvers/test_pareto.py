import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld.solvers import NoFeasiblePointError, nsga2


def zdt1(x):
    g = 1 + 9 * x[:, 1:].mean(axis=1)
    return np.c_[x[:, 0], g * (1 - np.sqrt(x[:, 0] / g))]


def test_zdt1_reaches_its_known_hypervolume():
    front = nsga2(zdt1, [(0, 1)] * 10, population=100, generations=200)
    assert front.hypervolume([1.1, 1.1]) == pytest.approx(0.21 + 2 / 3, abs=0.008)
    assert front.hypervolume_history([1.1, 1.1])[0] < 0.3


def test_five_objectives_land_on_their_sphere():
    def sphere(x):
        directions = x[:, :5] + 1e-9
        return directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1 + (x[:, 5:] - 0.5) ** 2)

    front = nsga2(sphere, [(0, 1)] * 6, population=126, generations=100)
    assert np.median(np.linalg.norm(front.f, axis=1)) == pytest.approx(1, abs=0.01)
    assert front.f.max(axis=0).min() > 0.9


@given(seed=st.integers(0, 10_000))
def test_a_front_is_feasible_distinct_and_undominated(seed):
    options = {"integers": [1], "values": {2: [0.1, 0.25, 0.7]}, "limits": lambda x: 0.3 - x[:, :1]}
    front = nsga2(zdt1, [(0, 1), (0, 3), (0, 1)], population=12, generations=8, seed=seed, **options)
    f, (a, b, c) = front.f, front.x.T
    assert (a >= 0.3).all() and (b % 1 == 0).all() and set(c) <= {0.1, 0.25, 0.7}
    assert len(np.unique(front.x, axis=0)) == len(f)
    assert not ((f[:, None] <= f).all(axis=2) & (f[:, None] < f).any(axis=2)).any()


def test_an_equality_holds_within_its_tolerance():
    front = nsga2(
        lambda x: x, [(0, 1)] * 2, equalities=lambda x: x.sum(axis=1) - 1, tolerance=0.01, generations=60
    )
    assert front.x.sum(axis=1) == pytest.approx(1, abs=0.01)


def test_nan_ranks_last_and_a_flat_objective_does_no_harm():
    front = nsga2(lambda x: np.c_[np.where(x < 0.5, np.nan, x), 0 * x], [(0, 1)], generations=40)
    assert front.x == pytest.approx(0.5, abs=1e-3)


def test_no_feasible_point_gives_the_nearest_and_its_shortfall():
    with pytest.raises(NoFeasiblePointError) as raised:
        nsga2(lambda x: np.c_[x, -x], [(0, 1)], limits=lambda x: 2 - x, generations=40)
    assert raised.value.shortfalls == pytest.approx([1], abs=1e-4)
