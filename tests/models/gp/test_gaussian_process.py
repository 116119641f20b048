import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from kennfeld.models import GaussianProcess

X = np.random.default_rng(0).uniform(-1, 1, (70, 3))
X[:2] = [[-1], [1]]  # so that the inputs are coded already
Y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + np.random.default_rng(1).normal(0, 0.05, 70)
PROBES = np.random.default_rng(2).uniform(-1, 1, (20, 3))


def columns(x, **responses):
    return dict(zip("abc", x.T, strict=True)) | responses


def fitted(kernel="matern52"):
    return GaussianProcess(kernel=kernel).fit(columns(X, y=Y), inputs=list("abc"), outputs=["y"])


def peer(process, rows=slice(None)):
    covariance = process.covariance
    (name,), (scales,) = covariance.kernels, covariance.scales
    shapes = {"matern32": Matern(scales, nu=1.5), "matern52": Matern(scales, nu=2.5)}
    kernel = process.signal_variance * shapes.get(name, RBF(scales))
    regressor = GaussianProcessRegressor(
        kernel, alpha=process.signal_variance * covariance.noise_share, optimizer=None
    )
    return regressor.fit(X[rows], ((Y - Y.mean()) / Y.std())[rows])


@pytest.mark.parametrize("kernel", ["matern32", "matern52", "squared-exponential"])
def test_mean_and_sigma_are_those_of_scikit_learn(kernel):
    model = fitted(kernel)
    mean, sigma = peer(model.response("y").regressor).predict(PROBES, return_std=True)
    assert model.predict(columns(PROBES))["y"] == pytest.approx(mean * Y.std() + Y.mean(), abs=1e-6)
    assert model.predict_std(columns(PROBES))["y"] == pytest.approx(sigma * Y.std(), abs=1e-6)


def test_closed_form_leave_one_out_equals_leaving_the_row_out():
    response = fitted().response("y")
    for row in (0, 17, 69):
        expected = peer(response.regressor, np.arange(70) != row).predict(X[[row]])[0] * Y.std() + Y.mean()
        assert response.leave_one_out[row] == pytest.approx(expected, abs=1e-6)


def test_it_finds_the_noise_and_the_idle_input():
    response = fitted().response("y")
    assert response.noise * Y.std() == pytest.approx(0.05, rel=0.3)
    (scales,) = response.regressor.covariance.scales
    assert scales[2] > 8 * scales[0]


def test_responses_in_one_call_do_not_affect_each_other():
    x = np.linspace(0, 1, 60)
    data = {"x": x, "line": x, "wave": np.sin(20 * x)}
    both = GaussianProcess().fit(data, inputs=["x"], outputs=["line", "wave"])
    for name in both.outputs:
        alone = GaussianProcess().fit(data, inputs=["x"], outputs=[name])
        assert both.predict({"x": x / 1.3})[name] == pytest.approx(alone.predict({"x": x / 1.3})[name])


def test_a_gap_in_the_data_is_outside_the_region_and_a_hole_in_the_hull():
    x = np.r_[np.linspace(0, 0.3, 30), np.linspace(0.7, 1, 30)]
    model = GaussianProcess().fit({"x": x, "y": np.sin(20 * x)}, inputs=["x"], outputs=["y"])
    assert model.inside({"x": [0.15, 0.5, 1.1]}).tolist() == [True, False, False]
    model = GaussianProcess(region="hull").fit({"x": x, "y": np.sin(20 * x)}, inputs=["x"], outputs=["y"])
    assert model.inside({"x": [0.15, 0.5, 1.1]}).tolist() == [True, True, False]
    assert model.in_hole({"x": [0.15, 0.5]}).tolist() == [False, True]
