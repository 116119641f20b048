"""Sweeps are recognised, and no score or sigma rests on the other rows of a sweep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from kennfeld.models import Auto, GaussianProcess, validate
from kennfeld.models.base.groups import _distinct_rows, find_sweeps


def sweeps(count=30, length=7, held=3, scatter=0.0, seed=0):
    """The last input is swept, and the first scatters."""
    points = qmc.LatinHypercube(held, rng=seed).random(count).repeat(length, axis=0)
    points[:, 0] += np.random.default_rng(seed).normal(0, scatter, len(points))
    return np.column_stack([points, np.tile(np.linspace(0, 1, length), count)])


def same_partition(codes, expected):
    return np.array_equal(codes[:, None] == codes, expected[:, None] == expected)


@given(length=st.integers(3, 30), held=st.integers(2, 6), seed=st.integers(0, 99))
def test_sweeps_are_found_in_any_order_of_rows_and_inputs(length, held, seed):
    random = np.random.default_rng(seed)
    rows, columns = random.permutation(12 * length), random.permutation(held + 1)
    found = find_sweeps(sweeps(12, length, held, seed=seed)[rows][:, columns])
    assert same_partition(found.codes, rows // length)
    assert found.swept == (columns.argmax(),)


@pytest.mark.parametrize("scatter", [0.001, 0.005, 0.012])
def test_a_measured_input_may_scatter(scatter):
    assert same_partition(find_sweeps(sweeps(held=4, scatter=scatter)).codes, np.arange(210) // 7)


def test_in_a_grid_the_swept_input_is_the_one_that_changes_from_row_to_row():
    grid = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in (6, 5, 4)), indexing="ij"), axis=-1)
    assert find_sweeps(grid.reshape(-1, 3)).swept == (2,)


def test_sweeps_of_two_inputs_among_scattered_runs():
    scattered = np.random.default_rng(0).random((80, 4))
    found = find_sweeps(np.vstack([sweeps(8), sweeps(5, seed=1)[:, ::-1], scattered]))
    assert found.swept == (3, 0)
    assert same_partition(found.codes, np.r_[np.arange(91) // 7, 100 + np.arange(80)])


def test_local_tests_at_operating_points_are_groups():
    random = np.random.default_rng(0)
    x = np.column_stack([random.random((9, 2)).repeat(20, axis=0), random.random((180, 3))])
    assert same_partition(find_sweeps(x).codes, np.arange(180) // 20)


@pytest.mark.parametrize("inputs", [2, 3, 6])
@pytest.mark.parametrize("rows", [20, 150, 1500])
def test_scattered_runs_form_no_sweeps(inputs, rows):
    assert find_sweeps(np.random.default_rng(rows).random((rows, inputs))) is None


NAMES = ["load", "speed", "cam", "spark"]


def table(x, **responses):
    return dict(zip(NAMES, x.T, strict=True)) | responses


@pytest.mark.parametrize("recipe", [GaussianProcess(), Auto()])
def test_a_set_point_is_learnt_from_a_load_that_is_measured_with_noise(recipe):
    def pressure(x):
        return 30 + 60 * x[:, 0] + 8 * x[:, 1] - 5 * x[:, 2]

    data = table(sweeps(scatter=0.008), pressure=pressure(sweeps()))
    model, unseen = recipe.fit(data, inputs=NAMES, outputs=["pressure"]), sweeps(seed=1)
    assert np.std(model.predict(table(unseen))["pressure"] - pressure(unseen)) < 0.6


def test_the_score_is_that_of_unseen_sweeps():
    """Each sweep is off by 1 and each row by 0.05, so no model of new sweeps can do better than 1."""
    x, random = sweeps(), np.random.default_rng(0)
    offsets = random.normal(0, 1, 30)
    y = 10 * x[:, 3] + 4 * x[:, 0] + offsets.repeat(7) + random.normal(0, 0.05, len(x))
    validation = validate(GaussianProcess(), table(x, y=y), inputs=NAMES, outputs=["y"])
    assert 'whole sweeps of "spark" held out' in validation.method
    assert validation["y"].scores.rmse == pytest.approx(offsets.std(), rel=0.3)
    assert validation["y"].scores.coverage > 0.8
    probes = sweeps(seed=1)
    errors = validation.model.predict(table(probes))["y"] - 10 * probes[:, 3] - 4 * probes[:, 0]
    assert np.mean(abs(errors) < 2 * validation.model.predict_std(table(probes))["y"]) > 0.85


def test_a_run_order_that_follows_an_input_is_noticed_unless_a_point_was_repeated():
    x = np.random.default_rng(0).random((40, 4))

    def confounded(x, **columns):
        data = table(x, y=x.sum(axis=1), **columns)
        return validate(GaussianProcess(), data, inputs=NAMES, outputs=["y"], folds=2).confounded

    ordered = x[np.argsort(x[:, 1])]
    assert confounded(x) == ()
    assert confounded(ordered) == ("speed",)
    assert confounded(np.vstack([ordered, ordered[:1]])) == ()
    assert confounded(x, run=np.argsort(np.argsort(x[:, 2]))) == ("cam",)


def test_sweeps_at_close_settings_stay_apart():
    x = sweeps(12)
    x[7:14, :3] = x[:7, :3] + 0.02
    assert same_partition(find_sweeps(x).codes, np.arange(84) // 7)


def test_a_coarsely_rounded_input_does_not_split_a_sweep():
    x = sweeps(12, length=10)
    x[:, 0] += 0.01 * (np.arange(120) % 2)
    assert same_partition(find_sweeps(x).codes, np.arange(120) // 10)


def test_sweeps_at_close_settings_stay_apart_when_each_has_its_own_values():
    x = sweeps(12)
    x[7:14] = x[:7] + 0.02
    assert same_partition(find_sweeps(x).codes, np.arange(84) // 7)


def test_a_sweep_is_found_by_its_order_if_the_measured_load_follows_it():
    x = sweeps(20, held=2)
    x[:, 0] *= 1 - 0.25 * (x[:, 2] - 0.8) ** 2
    found = find_sweeps(x)
    assert found.swept == (2,)
    assert same_partition(found.codes, np.arange(140) // 7)


@pytest.mark.parametrize(("length", "scatter"), [(6, 0), (15, 0.008)])
def test_local_tests_may_be_short_and_may_scatter(length, scatter):
    random = np.random.default_rng(0)
    x = np.column_stack([sweeps(12, length, held=2, scatter=scatter)[:, :2], random.random((12 * length, 2))])
    assert same_partition(find_sweeps(x).codes, np.arange(12 * length) // length)


def test_a_shuffled_factorial_and_a_sorted_plan_form_no_sweeps():
    random = np.random.default_rng(0)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 3)] * 3), axis=-1).reshape(-1, 3)
    assert find_sweeps(random.permutation(grid)) is None
    scattered = random.random((200, 4))
    assert find_sweeps(scattered[np.lexsort((scattered[:, 1], np.round(4 * scattered[:, 0])))]) is None


@pytest.mark.parametrize("spread", [1, 200, 100_000])
def test_equal_bins_are_merged_as_numpy_merges_them(spread):
    random = np.random.default_rng(spread)
    levels = np.round(spread * random.normal(size=5))
    bins = random.choice(levels, (200, 3))
    _, first, members = np.unique(bins, axis=0, return_index=True, return_inverse=True)
    assert [part.tolist() for part in _distinct_rows(bins)] == [first.tolist(), members.tolist()]
