"""A model with cached predictions gives the model's own, and computes each once."""

import gc
import weakref
from dataclasses import dataclass, field, replace

import analytic
import numpy as np
import pytest

from kennfeld.models import GaussianProcess, prediction_cache
from kennfeld.models.base.regressor import ParametricRegressor
from kennfeld.models.prediction_cache import CachedRegressor, with_cached_predictions


@dataclass(frozen=True, eq=False)
class Plane(ParametricRegressor):
    asked: list = field(default_factory=list)

    def mean(self, x):
        self.asked.append({tuple(row) for row in x.tolist()})
        return x[:, 0] + 10 * x[:, 1]

    def variance(self, x):
        return x[:, 0] ** 2

    def spread(self, x):
        return x[:, :1]

    def describe(self):
        return "Plane"


def fitted(seed=0):
    return GaussianProcess().fit(analytic.bench(seed), inputs=analytic.INPUTS, outputs=["fuel"])


def test_only_new_points_are_computed():
    plane = Plane()
    cached = CachedRegressor(plane)
    assert cached.mean(np.array([[1.0, 2], [3, 4]])).tolist() == [21, 43]
    assert cached.mean(np.array([[2.0, 1], [3, 4], [1, 2]])).tolist() == [12, 43, 21]
    assert cached.smooth().mean(np.array([[3.0, 4]])).tolist() == [43]
    assert plane.asked == [{(1, 2), (3, 4)}, {(2, 1)}]
    assert cached.variance(np.array([[3.0, 4]])).tolist() == [9]


def test_points_that_differ_in_the_last_bit_are_two_points():
    cached = CachedRegressor(Plane())
    above = np.nextafter(1.0, 2)
    assert [cached.mean(np.array([[x, 0.0]]))[0] for x in (1.0, above)] == [1.0, above]


def test_no_rows_missing_values_and_views_are_taken():
    cached = CachedRegressor(Plane())
    assert cached.mean(np.zeros((0, 2))).shape == (0,)
    columns = np.array([[1, np.nan], [2, 3]])
    for _ in range(2):
        assert cached.mean(columns.T) == pytest.approx([21, np.nan], nan_ok=True)


def test_a_full_cache_starts_again(monkeypatch):
    monkeypatch.setattr(prediction_cache, "MAX_POINTS", 10)
    cached = CachedRegressor(Plane())
    for start in range(0, 40, 3):
        x = np.column_stack([np.arange(start, start + 6.0), np.zeros(6)])
        assert cached.mean(x).tolist() == x[:, 0].tolist()
        assert len(cached.means) <= 10


def test_each_model_has_its_own_predictions_and_they_go_with_it():
    models = [fitted(0), fitted(1)]
    points = analytic.bench(2)
    for model in models * 2:
        cached = with_cached_predictions(model)
        assert cached.predict(points)["fuel"] == pytest.approx(model.predict(points)["fuel"], rel=1e-9)
        assert cached.predict_std(points)["fuel"] == pytest.approx(
            model.predict_std(points)["fuel"], rel=1e-6
        )

    relabelled = replace(model, simulated=True)
    regressor = weakref.ref(cached.responses[0].regressor)
    assert with_cached_predictions(relabelled).responses[0].regressor is regressor()
    del models, model, relabelled, cached
    gc.collect()
    assert regressor() is None
