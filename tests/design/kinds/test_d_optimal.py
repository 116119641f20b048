from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.design import Design


def optimal(runs, names, existing=None, **settings):
    design = Design(kind="d_optimal", runs=runs, factors=dict.fromkeys(names, (-1, 1)), **settings)
    plan = design.plan(existing=existing)
    return plan.runs.matrix(list(names)), plan.quality.d_efficiency


def test_a_parabola_takes_the_ends_and_the_middle():
    x, efficiency = optimal(6, "a")
    assert sorted(x[:, 0]) == [-1, -1, 0, 0, 1, 1]
    assert efficiency == pytest.approx((4 / 27) ** (1 / 3))


def test_nine_runs_for_a_quadratic_are_the_three_level_factorial():
    assert sorted(map(tuple, optimal(9, "ab")[0])) == list(product([-1, 0, 1], repeat=2))


def test_a_linear_model_gets_an_orthogonal_design():
    assert optimal(8, "abcd", degree=1)[1] == pytest.approx(1)


def test_a_plane_on_a_triangle_takes_its_corners():
    x, _ = optimal(3, "ab", degree=1, constraints=["a + b <= 0"])
    assert sorted(map(tuple, x.round(2))) == [(-1, -1), (-1, 1), (1, -1)]


def test_it_matches_an_exhaustive_search_over_levels():
    allowed = [(a, b) for a, b in product([-1, 0, 1], repeat=2) if a + b <= 1]

    def determinant(points):
        matrix = np.array([[1, a, b, a * b, a * a, b * b] for a, b in points])
        return np.linalg.det(matrix.T @ matrix)

    factors = {name: {"levels": [-1, 0, 1]} for name in "ab"}
    plan = Design(kind="d_optimal", runs=7, factors=factors, constraints=["a + b <= 1"]).plan()
    best = max(map(determinant, combinations_with_replacement(allowed, 7)))
    assert determinant(plan.runs.matrix(["a", "b"])) == pytest.approx(best)


def test_augmenting_supplies_what_is_missing():
    assert optimal(1, "a", existing={"a": [-1, 1]})[0].tolist() == [[0]]


def test_two_levels_get_no_square():
    factors = {"a": {"levels": [0, 1]}, "b": [0, 1]}
    assert len(Design(kind="d_optimal", runs=5, factors=factors).plan().runs) == 5


def test_too_few_runs():
    with pytest.raises(InputError, match=r"10 terms.*at least 10 runs"):
        optimal(9, "abc")


def test_a_region_that_cannot_carry_the_model():
    factors = {name: {"levels": [0, 1, 2]} for name in "ab"}
    with pytest.raises(InputError, match="cannot tell the terms"):
        Design(kind="d_optimal", runs=12, factors=factors, constraints=["a + b <= 1"]).plan()
