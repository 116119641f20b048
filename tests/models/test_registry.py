"""A kind of model from outside the package: this file is all that it takes."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import ParametricRegressor
from kennfeld.models.registry import model_kinds


def waves(x, count):
    xp = x.__array_namespace__()
    columns = [xp.ones_like(x[:, :1]), x]
    for order in range(1, count + 1):
        columns += [xp.cos(order * x), xp.sin(order * x)]
    return xp.concat(columns, axis=1)


@kf.stored("tests.waves")
@dataclass(frozen=True, eq=False)
class WaveSum(ParametricRegressor):
    count: int
    coefficients: np.ndarray
    covariance_root: np.ndarray
    lack_of_fit: float

    def mean(self, x):
        return waves(x, self.count) @ self.coefficients

    def spread(self, x):
        return waves(x, self.count) @ self.covariance_root

    def variance(self, x):
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + self.lack_of_fit

    def describe(self):
        return f"{self.count} waves"


class Waves(kf.models.Recipe):
    kind: Literal["waves"] = "waves"
    count: int = 1

    def fit_target(self, sample, target, like=None):
        design = waves(sample.x, self.count)
        coefficients = np.linalg.lstsq(design, target)[0]
        build = partial(WaveSum, self.count, coefficients)
        return linearised_fit(sample.x, target, design @ coefficients, design, build)


STUDY = """
[data]
file = "bench.csv"

[model]
kind = "waves"
count = 2
inputs = ["speed", "spark"]
outputs = ["torque"]

[calibrate]
maximize = "torque"
axes = { speed = [2000, 3000, 4000] }
limits = ["spark <= speed / 160"]
maps.spark = {}

[export]
to = ["c"]
"""


def torque(speed, spark):
    """It peaks at a spark of 24 at every speed."""
    return 100 + speed / 200 + 30 * np.cos((spark - 24) / 20)


@pytest.fixture(scope="module")
def bench():
    rng = np.random.default_rng(0)
    speed = rng.uniform(1000, 5000, 80)
    spark = rng.uniform(0, 40, 80)
    return {"speed": speed, "spark": spark, "torque": torque(speed, spark) + rng.normal(0, 0.02, 80)}


def test_defining_a_recipe_registers_it():
    assert model_kinds()["waves"] is Waves


def test_it_is_fitted_saved_and_loaded(bench, tmp_path):
    model = Waves().fit(bench, inputs=["speed", "spark"], outputs=["torque"])
    model.save(tmp_path / "waves.kfm")
    predicted = kf.load(tmp_path / "waves.kfm").predict({"speed": [3000], "spark": [10]})["torque"]
    assert predicted == pytest.approx([torque(3000, 10)], abs=0.05)


def test_a_study_names_it_optimises_on_it_and_exports_it(bench, tmp_path):
    table = np.column_stack(list(bench.values()))
    np.savetxt(tmp_path / "bench.csv", table, delimiter=",", header=",".join(bench), comments="")
    (tmp_path / "study.toml").write_text(STUDY)
    result = kf.run(tmp_path / "study.toml", out=tmp_path / "run")
    assert result.model.response("torque").regressor.describe() == "2 waves"
    (spark,) = result.calibration.maps
    assert spark.values == pytest.approx([12.5, 18.75, 24], abs=0.3)
    assert list((tmp_path / "run").rglob("*.c"))
