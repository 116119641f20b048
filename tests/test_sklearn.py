import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import kennfeld as kf


@pytest.mark.parametrize("recipe", [kf.models.Polynomial(), kf.models.GaussianProcess()], ids=repr)
def test_it_passes_the_checks_of_scikit_learn(recipe):
    results = check_estimator(kf.sklearn.Regressor(recipe), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_default_gives_sigma():
    x = np.linspace(0, 1, 30)[:, None]
    mean, sigma = kf.sklearn.Regressor().fit(x, np.sin(6 * x[:, 0])).predict([[0.5], [3]], return_std=True)
    assert mean[0] == pytest.approx(np.sin(3), abs=1e-3)
    assert sigma[1] > 10 * sigma[0]
