"""An input with categories, modes or levels never takes a value between them."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from exported import in_onnx

import kennfeld as kf
from kennfeld.calibrate import Calibrate, Optimize, confirmation_plan, optimise_maps, optimise_points, suggest
from kennfeld.core.channels import ChannelSettings, define_channels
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
