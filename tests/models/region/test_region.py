"""What counts as measured, on plans whose true extent is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import Delaunay
from scipy.stats import qmc

import kennfeld as kf
from kennfeld.design import Design
from kennfeld.models import GaussianProcess, Polynomial

pytestmark = pytest.mark.filterwarnings("ignore::kennfeld.models.DataWarning")


def table(x):
    return dict(zip("abcdefghi", x.T, strict=False))


def fitted(x, lost=False, recipe=None, **arguments):
    y = np.where(lost, np.nan, x @ np.arange(1, x.shape[1] + 1) + x[:, 0] ** 2)
    data = table(x) | {"y": y + np.random.default_rng(0).normal(0, 0.01, len(x))}
    return (recipe or Polynomial()).fit(data, inputs=list(table(x)), outputs=["y"], **arguments)


def plan(inputs, rows, seed=0):
    return qmc.LatinHypercube(inputs, rng=seed).random(rows)


@pytest.mark.parametrize(("inputs", "rows"), [(3, 100), (6, 220), (9, 400)])
def test_a_good_plan_measures_nearly_all_of_its_ranges_and_nothing_beyond(inputs, rows):
    model, probes = fitted(plan(inputs, rows)), plan(inputs, 500, seed=1)
    assert model.inside(table(probes)).mean() > 0.9
    probes[:, 1] = 1.05
    assert not model.inside(table(probes)).any()


@pytest.mark.parametrize(
    "depth",
    [
        pytest.param(lambda x: x[:, 1] - 0.4 - 1.2 * x[:, 0], id="full load"),
        pytest.param(lambda x: 0.25 - abs(x[:, 0] - 0.5), id="gap in one input"),
        pytest.param(lambda x: 0.3 - np.hypot(x[:, 0] - 0.5, x[:, 2] - 0.5), id="hole"),
        pytest.param(lambda x: 0.45 - np.hypot(x[:, 0] - 0.5, x[:, 1] - 1), id="concave border"),
        pytest.param(lambda x: abs(x[:, 3] - (x[:, 0] + x[:, 1]) / 2) - 0.2, id="band"),
    ],
)
def test_what_a_plan_left_out_is_outside(depth):
    x, probes = plan(5, 700), plan(5, 2000, seed=1)
    inside = fitted(x[depth(x) < 0][:300]).inside(table(probes))
    assert inside[depth(probes) > 0.08].mean() < 0.02
    assert inside[depth(probes) < -0.03].mean() > 0.85


def test_the_space_between_levels_is_inside_and_a_missing_node_is_not():
    grid = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in (5, 5, 9)), indexing="ij"), -1).reshape(-1, 3)
    assert fitted(grid).inside(table(plan(3, 300))).all()
    cut = fitted(grid[(grid[:, 0] > 0) | (grid[:, 1] < 1)])
    assert cut.inside({"a": [0, 0, 0.4], "b": [1, 0.75, 0.9], "c": 0.5}).tolist() == [False, True, True]


def test_inputs_that_move_together_leave_the_rest_unmeasured():
    x = plan(3, 60)
    x[:, 2] = x[:, 0]
    assert fitted(x).inside({"a": 0.3, "b": 0.5, "c": [0.3, 0.4]}).tolist() == [True, False]


def test_where_runs_abort_is_outside():
    def excess(x):
        return x[:, 2] - 0.9 + 0.4 * np.sin(np.pi * x[:, 0])

    x, probes = plan(4, 250), plan(4, 2000, seed=1)
    inside = fitted(x, lost=excess(x) > 0).inside(table(probes))
    assert inside[excess(probes) > 0].mean() < 0.03
    assert inside[excess(probes) < -0.15].mean() > 0.95


def test_runs_that_were_lost_at_random_forbid_nothing():
    assert fitted(plan(4, 200), lost=np.arange(200) % 12 == 0).inside(table(plan(4, 500, 1))).mean() > 0.95


def test_a_place_far_from_the_runs_is_outside_if_the_model_is_unsure_there():
    """The same runs, with models that are sure everywhere and unsure everywhere."""
    x, corners = plan(6, 60), table(np.round(plan(6, 40, seed=1)) * 0.9 + 0.05)
    sure = fitted(x)
    (response,) = sure.responses
    unsure = replace(
        sure, responses=(replace(response, regressor=replace(response.regressor, lack_of_fit=1.0)),)
    )
    assert unsure.inside(table(x)).all()
    assert unsure.inside(corners).mean() < 0.2
    assert sure.inside(corners).mean() > 0.4


def test_a_known_plan_gives_its_constraints_and_ranges():
    curve = {"factor": "b", "over": "a", "points": [[0, 0.9], [1, 1]]}
    factors = {name: [0, 1] for name in "abc"}
    design = Design(runs=25, factors=factors, constraints=["a + c <= 1.8"], full_load=curve)
    x = design.plan(0).runs.matrix(list("abc"))
    probes = {"a": [0.93, 0.1, 0, 0.5], "b": [0.5, 0.93, 0.5, 0.5], "c": [0.93, 0.5, 0.5, 1]}
    assert fitted(x, design=design).inside(probes).tolist() == [False, False, True, True]


def test_a_constraint_that_the_runs_break_is_of_another_plan():
    design = Design(runs=25, factors={name: [0, 1] for name in "abc"}, constraints=["a <= 0.5"])
    assert fitted(plan(3, 60), design=design).inside({"a": [0.8], "b": 0.5, "c": 0.5})


def test_the_hull_is_a_choice():
    x, probes = plan(4, 60), plan(4, 200, seed=1)
    inside = fitted(x, recipe=Polynomial(region="hull")).inside(table(probes))
    assert np.array_equal(inside, Delaunay(x).find_simplex(probes) >= 0)


def test_a_stored_model_keeps_its_region(tmp_path):
    released = kf.load(Path(__file__).parents[2] / "stored" / "gp.kfm")
    box = released.boundary
    probes = box.low + box.span * plan(len(box.low), 200)
    in_hull = Delaunay(box.code(box.points)).find_simplex(box.code(probes)) >= 0
    assert np.array_equal(released.inside(released.as_data(probes)), in_hull)

    x, probes = plan(3, 200), table(plan(3, 500, seed=1))
    design = Design(runs=9, factors={name: [0, 1] for name in "abc"}, constraints=["a + b <= 1.7"])
    x = x[(x[:, 0] + x[:, 1] <= 1.7) & (abs(x[:, 0] - 0.4) > 0.15)]
    model = fitted(x, lost=x[:, 2] > 0.8, recipe=GaussianProcess(), design=design)
    model.save(tmp_path / "model.kfm")
    assert np.array_equal(kf.load(tmp_path / "model.kfm").inside(probes), model.inside(probes))


@pytest.mark.parametrize(("held", "is_grid"), [(2, True), (2, False), (4, False)])
def test_sweeps_that_stop_at_a_border_measure_nothing_beyond_it(held, is_grid):
    def excess(x):
        return x[:, -1] - 0.9 - 0.2 * x[:, 0] + 0.7 * x[:, 1] + 0.1 * x[:, -2]

    points = plan(held, 15 * held)
    if is_grid:
        points = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 2), axis=-1).reshape(-1, 2)
    x = np.column_stack([points.repeat(11, axis=0), np.tile(np.linspace(0, 1, 11), len(points))])
    probes = plan(held + 1, 4000, seed=1)
    inside = fitted(x[excess(x) < 0]).inside(table(probes))
    assert excess(probes)[inside].max() < 0.05
    assert inside[excess(probes) < -0.2].mean() > 0.8


def test_a_full_load_curve_is_seen_if_the_load_steps_scale_with_it():
    full_load = {0: 0.4, 0.25: 0.8, 0.5: 1, 0.75: 1, 1: 0.7}
    rows = [
        (a, b, c) for a in full_load for b in np.linspace(0, full_load[a], 4) for c in np.linspace(0, 1, 6)
    ]
    inside = fitted(np.array(rows)).inside({"a": [0, 0, 1, 1], "b": [0.4, 0.5, 0.7, 0.8], "c": 0.5})
    assert inside.tolist() == [True, False, True, False]
