import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from kennfeld.core.boundary import Boundary


def is_mixture(points, target):
    equations = np.vstack([points.T, np.ones(len(points))])
    return linprog(np.zeros(len(points)), A_eq=equations, b_eq=[*target, 1]).success


@given(seed=st.integers(0, 1000), inputs=st.sampled_from([1, 2, 4, 8, 15]))
def test_inside_is_what_a_linear_programme_says(seed, inputs):
    random = np.random.default_rng(seed)
    points = random.normal(size=(60, inputs)) * 10.0 ** random.integers(-1, 3, inputs)
    probes = random.dirichlet(np.full(60, 0.05), 6) @ points * random.uniform(0.5, 2, (6, 1))
    assert Boundary(points).contains(probes).tolist() == [is_mixture(points, probe) for probe in probes]


def test_many_points_at_once_give_the_same_answer():
    probes = np.random.default_rng(0).uniform(0, 1, (2000, 3))
    simplex = Boundary(np.vstack([np.zeros(3), np.eye(3)]))
    assert (simplex.contains(probes) == (probes.sum(axis=1) <= 1)).all()


def test_a_constant_input_admits_only_its_value():
    boundary = Boundary(np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1.0]]))
    assert boundary.contains(np.array([[0.2, 0.2, 1], [0.2, 0.2, 0.9], [np.nan, 0, 1]])).tolist() == [1, 0, 0]


def test_the_nearest_point_moves_only_free_inputs():
    triangle = Boundary(np.array([[0, 0], [1, 0], [0, 1.0]]))
    nearest = triangle.nearest(np.array([[0.75, 0.9]]), free=np.array([False, True]))
    assert nearest[0] == pytest.approx([0.75, 0.25], abs=1e-4)
