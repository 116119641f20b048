"""An onset near aborted runs and lone high readings. The engines are formulas, so the truth is known."""

import numpy as np
import pytest

from kennfeld.models import Auto, DataWarning
from kennfeld.models.gp.onset import Onset, OnsetLikelihood

NAMES = {"inputs": ["speed", "load", "spark"], "outputs": ["knock"]}


def table(x, knock=0.0):
    return dict(zip(NAMES["inputs"], np.transpose(x), strict=True)) | {"knock": knock + np.zeros(len(x))}


def beyond_the_border(x):
    return x[:, 2] - 0.75 + 0.25 * x[:, 1] - 0.1 * x[:, 0]


def test_one_high_reading_where_knock_comes_sooner_keeps_limits_away_from_it_and_from_beyond_it():
    def knock(x):
        sooner = 0.3 * np.exp(-((x[:, 0] - 0.1) ** 2 + (x[:, 1] - 0.9) ** 2) / 0.02)
        return 0.1 + 4 * np.maximum(0, beyond_the_border(x) + sooner)

    random = np.random.default_rng(0)
    x = random.random((120, 3))
    x = np.vstack([[0.1, 0.9, 0.45], x[np.hypot(x[:, 0] - 0.1, x[:, 1] - 0.9) > 0.25]])
    model = Auto().fit(table(x, knock(x) + random.normal(0, 0.02, len(x))), **NAMES)
    assert isinstance(model.responses[0].regressor, Onset)
    near = np.array([[0.1, 0.9, 0.45], [0.16, 0.85, 0.5], [0.1, 0.9, 0.5]])
    assert (model.predict_quantile(table(near), 0.9)["knock"] > 0.9 * knock(near)).all()
    assert model.predict_quantile(table([[0.8, 0.2, 0.3]]), 0.9)["knock"][0] < 0.15


def test_the_level_at_which_runs_abort_lies_further_above_the_highest_row_the_sparser_the_rows():
    def least_level(raised):
        target = np.r_[np.zeros(20), raised]
        likelihood = OnsetLikelihood(
            x=np.zeros((len(target), 1)), target=target, aborted=5, plane=np.zeros(2), scatter=0.001
        )
        return max(raised) * np.exp(likelihood.priors[-2][0])

    # Each of the highest rows is 1.2 times the next, and the level lies 2.3 such gaps above them.
    assert least_level(1.2 ** np.arange(-9.0, 1)) == pytest.approx(1.2**2.3)
    assert least_level(np.linspace(0.01, 1, 100)) < 1.03


@pytest.mark.parametrize("seed", [101, 108])
def test_the_highest_rows_beside_a_cliff_with_aborts_are_not_given_up_as_gross_errors(seed):
    random = np.random.default_rng(seed)
    x = random.random((150, 3))
    excess = beyond_the_border(x) + 0.05 * np.sin(6 * x[:, 0])
    knock = 0.3 + 3 / (1 + np.exp(-excess / 0.018))
    readings = np.where(knock > 1.5, np.nan, knock + random.normal(0, 0.03, 150))
    model = Auto().fit(table(x, readings), **NAMES)
    highest = np.argsort(np.nan_to_num(readings))[-3:]
    assert model.predict(table(x[highest]))["knock"] == pytest.approx(readings[highest], abs=0.15)


def test_a_high_reading_that_no_moved_border_explains_still_widens_sigma():
    def readings(x, random):
        return 0.1 + 4 * np.maximum(0, beyond_the_border(x)) + random.normal(0, 0.02, len(x))

    x = np.random.default_rng(1).random((150, 3))
    prior = Auto().fit(table(x, readings(x, np.random.default_rng(1))), **NAMES)
    random = np.random.default_rng(101)
    x = random.random((60, 3))
    x[0] = [0.5, 0.5, 0.15]
    knock = readings(x, random)
    knock[0] = 1.2
    model = Auto(prior=prior).fit(table(x, knock), **NAMES)
    assert model.predict_quantile(table(x[:1]), 0.9)["knock"][0] > 1.2


def test_where_runs_abort_at_the_foot_of_a_cliff_the_bound_still_rises_behind_it():
    random = np.random.default_rng(0)
    x = random.random((200, 3))
    knock = 0.3 + 4 * np.maximum(0, beyond_the_border(x))
    readings = np.where(knock > 0.55, np.nan, knock + random.normal(0, 0.03, 200))
    with pytest.warns(DataWarning):
        model = Auto().fit(table(x, readings), **NAMES)
    assert isinstance(model.responses[0].regressor, Onset)
    behind = (knock > 0.7) & (knock < 1.2)
    assert np.mean(model.predict_quantile(table(x[behind]), 0.9)["knock"] > knock[behind]) > 0.8
