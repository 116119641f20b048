"""An input with categories, modes or levels never takes a value between them."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from exported import in_onnx

import kennfeld as kf
from kennfeld.calibrate import (
    Calibrate,
    Cycle,
    Optimize,
    confirmation_plan,
    optimise_maps,
    optimise_points,
    suggest,
)
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Channel
from kennfeld.export import Export, export
from kennfeld.models import Polynomial

WORDS = ["eco", "normal", "sport"]
AXES = {"speed": [1000, 5000]}


@pytest.fixture(scope="module")
def model():
    """Taken as a scale, the mode would be best at 0.6. The best spark is 10, 20 and 30."""
    speed, mode, spark = np.transpose(list(product([1000, 3000, 5000], range(3), range(0, 41, 10))))
    fuel = 250 + (spark - 10 - 10 * mode) ** 2 / 10 + 20 * (mode - 0.6) ** 2
    fuel += np.random.default_rng(0).normal(0, 0.01, len(fuel))
    raw = kf.Dataset({"speed": speed, "mode": np.array(WORDS)[mode], "spark": spark, "fuel": fuel})
    data, derivations = define_channels(raw, {"mode": ChannelSettings(categories=WORDS)})
    fitted = Polynomial(degree=2).fit(data, inputs=["speed", "mode", "spark"], outputs=["fuel"])
    return replace(fitted, derivations=derivations)


def task(**keys):
    return Calibrate(**{"minimize": "fuel", "axes": AXES, "maps": {"spark": {}}} | keys)


def test_an_optimum_takes_the_best_category(model):
    best = optimise_points(model, Optimize(minimize="fuel", fixed={"speed": 3000})).best()
    assert best["mode"].tolist() == [1]
    assert best["spark"] == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(
    "keys",
    [
        {"maps": {"spark": {}, "mode": {}}},
        {"maps": {"spark": {}, "mode": {"resolution": 1}}},
        {"maps": {"spark": {}, "mode": {"levels": [0, 0.5]}}},
        {"functions": {"mode": "KL(speed) + 1"}, "tables": {"KL": {}}},
    ],
)
def test_a_table_that_could_lie_between_categories_is_refused(model, keys):
    with pytest.raises(kf.InputError, match=r"\.mode: .*levels = \[0, 1, 2\]"):
        optimise_maps(model, task(**keys))


def test_a_map_with_levels_takes_the_best_category(model):
    calibration = optimise_maps(model, task(maps={"spark": {}, "mode": {"levels": [0, 1, 2]}}))
    assert calibration["mode"].values.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("has_words", "keys"),
    [
        (True, {"fixed": {"mode": 1}}),
        (False, {"modes": {"mode": WORDS}}),
        (False, {"maps": {"spark": {}, "mode": {"levels": [0, 1, 2]}}}),
    ],
)
def test_suggested_runs_can_be_set_without_a_design_too(model, has_words, keys):
    if not has_words:
        model = replace(model, derivations=())
    assert set(suggest(model, task(**keys), 12)["mode"]) <= {0, 1, 2}


def test_a_confirmation_plan_lists_no_point_between_the_categories_of_an_axis(model):
    settings = task(axes=AXES | {"mode": [0, 1, 2]}, limits=["fuel <= 400"])
    plan = confirmation_plan(optimise_maps(model, settings), model, settings, count=20)
    assert set(plan["mode"]) == {0, 1, 2}


def test_an_exported_map_takes_the_nearest_mode_and_flags_a_value_between(model, tmp_path):
    calibration = optimise_maps(model, task(modes={"mode": WORDS}, maps={"spark": {"resolution": 1}}))
    export(calibration, Export(to=["onnx"])).write(tmp_path)
    found, status = in_onnx(tmp_path, [[3000, 1], [3000, 0.4], [3000, 1.7]], np.float32)
    assert found[:, 0].tolist() == [20, 10, 30]
    assert status.ravel().tolist() == [0, 1, 1]


def test_a_category_as_an_axis_is_audited_and_exported_only_at_its_values(model, tmp_path):
    # The limit holds in each mode, and is broken between any two.
    limits = ["spark <= 50 - 200 * abs(sin(3.14159265 * mode))"]
    settings = task(axes=AXES | {"mode": [0, 2]}, maps={"spark": {"resolution": 1}}, limits=limits)
    calibration = optimise_maps(model, settings)
    assert calibration.audit.breakpoints[1].tolist() == [0, 1, 2]
    export(calibration, Export(to=["onnx"])).write(tmp_path)
    found, status = in_onnx(tmp_path, [[3000, 1], [3000, 0.4], [3000, 1.7]], np.float32)
    assert found[:, 0].tolist() == [20, 10, 30]
    assert status.ravel().tolist() == [0, 1, 1]


def test_a_map_is_not_smoothed_from_one_category_to_the_next(model):
    limits = ["spark <= 40 - 30 * abs(sin(3.14159265 * mode / 2))"]  # 10 in the second mode, else 40
    calibration = optimise_maps(model, task(axes=AXES | {"mode": [0, 1, 2]}, limits=limits))
    assert calibration["spark"].values[:, 0] == pytest.approx([10, 10, 30], abs=0.2)


def test_the_audit_visits_the_categories_that_only_a_cycle_reaches(model):
    cycle = {"speed": [3000] * 2, "mode": ["eco", "sport"], "weight": [1, 1]}
    settings = task(minimize="cycle_mean(fuel)", axes=AXES | {"mode": [0, 1]}, cycle=cycle)
    calibration = optimise_maps(model, settings)
    assert calibration.audit.breakpoints[1].tolist() == [0, 1, 2]


def test_a_long_cycle_is_not_pooled_across_categories():
    far_apart = {"eco": 0, "normal": 1, "sport": 1000}
    _, derivations = define_channels(
        kf.Dataset({"mode": WORDS}), {"mode": ChannelSettings(categories=far_apart)}
    )
    rows = {"time": range(6000), "speed": np.linspace(1000, 5000, 6000), "mode": WORDS * 2000}
    measured = (np.array([1000, 0]), np.array([5000, 1000]))
    trace = Trace.of(Cycle(data=rows), [Channel("speed"), Channel("mode")], measured, derivations)
    assert set(trace.positions[:, 1].round(6)) == {0, 1, 1000}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"axes": AXES | {"mode": [0, 0.5, 2]}}, 'breakpoint 0.5 of "mode" is not one of its categories'),
        ({"cycle": {"speed": [3000], "mode": [0.5], "weight": [1]}}, 'row 1: "mode" is not one of its'),
        ({"derived": {"KL": {"response": "fuel", "axes": ["speed"], "at": {"mode": 0.5}}}}, "not a mode"),
        ({"axes": AXES, "fixed": {"mode": 0.5}}, '"mode" = 0.5 is not one of its categories'),
    ],
)
def test_a_value_between_two_categories_is_refused(model, keys, message):
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(model, task(**{"axes": AXES | {"mode": [0, 1, 2]}} | keys))


def test_a_datasets_spare_breakpoints_beyond_the_categories_keep_their_values(model):
    base = {"spark": kf.Map("spark", [1000, 5000], [0, 1, 2, 3], np.full((4, 2), 15.0))}
    calibration = optimise_maps(
        model, task(axes=["speed", "mode"], base=base, smoothness=0, maps={"spark": {"resolution": 1}})
    )
    assert calibration["spark"].values[:, 0].tolist() == [10, 20, 30, 15]


def test_an_exported_map_with_levels_over_categories_is_not_interpolated(model, tmp_path):
    maps = {"spark": {"levels": [10, 20, 30]}}
    settings = task(axes=AXES | {"mode": [0, 1, 2]}, maps=maps, limits=["spark <= 10 + speed / 200"])
    calibration = optimise_maps(model, settings)
    export(calibration, Export(to=["onnx"])).write(tmp_path)
    found, _ = in_onnx(tmp_path, [[2000, 2], [4000, 2]], np.float32)
    assert found[:, 0].tolist() == [10, 20]


def test_an_optimum_is_not_sought_between_two_categories(model):
    with pytest.raises(kf.InputError, match=r'"mode" = 0\.5 is not one of its categories'):
        optimise_points(model, Optimize(minimize="fuel", fixed={"speed": 3000, "mode": 0.5}))


def test_a_divisor_may_have_another_sign_in_another_category(model):
    base = {
        "KL": kf.Map("KL", [1000, 5000], None, [10, 10]),
        "G": kf.Map("G", [0, 1, 2], None, [-1, 1, 1]),
    }
    keys = {"axes": AXES | {"mode": [0, 1, 2]}, "maps": {}, "tables": {"KL": {}}, "base": base}
    calibration = optimise_maps(model, task(functions={"spark": "KL(speed) + 5 / G(mode)"}, **keys))
    assert calibration.audit.passed
