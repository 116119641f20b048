import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import kennfeld as kf
from kennfeld.models import Auto, GaussianProcess, Polynomial, validate

LINE = Polynomial(degree=1, stepwise=False)
CHANNELS = {"inputs": ["x"], "outputs": ["y"]}


def test_grouped_scores_are_those_of_scikit_learn():
    x, day = np.linspace(1, 5, 40), np.arange(40) // 10
    y = x**2 + day + np.random.default_rng(0).normal(size=40) + 10
    scores = validate(LINE, {"x": x, "y": y, "day": day}, **CHANNELS, groups="day", folds=4)["y"].scores
    predicted = cross_val_predict(LinearRegression(), x[:, None], y, groups=day, cv=LeaveOneGroupOut())
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert scores.mape == pytest.approx(100 * metrics.mean_absolute_percentage_error(y, predicted))
    assert scores.r2 == pytest.approx(metrics.r2_score(y, predicted))
    assert scores.r == pytest.approx(np.corrcoef(y, predicted)[0, 1])


def test_a_test_set_is_scored_and_never_fitted():
    x = np.arange(10.0)
    validation = validate(LINE, {"x": x, "y": 2 * x}, **CHANNELS, test={"x": [1.5, 2.5], "y": [6, 1]})
    assert validation["y"].scores.rmse == pytest.approx(12.5**0.5)
    assert validation.model.predict({"x": [4]})["y"] == pytest.approx([8])


def test_repeats_give_the_pure_error_and_do_not_leak_into_the_score():
    random = np.random.default_rng(0)
    x, y = (
        np.repeat(random.uniform(size=40), 2),
        np.repeat(random.normal(size=40), 2) + np.tile([0.01, -0.01], 40),
    )
    held_out = validate(GaussianProcess(), {"x": x, "y": y}, **CHANNELS)["y"]
    assert held_out.pure_error is not None
    assert held_out.scores.r2 < 0.2
    repeated = validate(LINE, {"x": [0, 1, 1, 2, 3, 4, 5, 6], "y": [0, 0.9, 1.1, 2, 3, 4, 5, 6]}, **CHANNELS)
    assert repeated["y"].pure_error == pytest.approx(0.02**0.5)


def test_intervals_cover_about_nine_in_ten():
    random = np.random.default_rng(0)
    x = random.uniform(size=400)
    data = {"x": x, "y": np.sin(6 * x) + random.normal(0, 0.1, 400)}
    assert validate(Auto(), data, **CHANNELS)["y"].scores.coverage == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("file", "planted"), [("Engine_NOx_outlier.csv", True), ("Engine_NOx.csv", False)])
def test_the_planted_outlier_is_found_by_its_row(shared, file, planted):
    data = kf.read(shared / "data/diesel-nox" / file)
    outliers = validate(Auto(), data, inputs=data.names[:4], outputs=["NOx"])["NOx"].outliers
    assert (2 in [outlier.row for outlier in outliers[:1]]) == planted
