"""The shortcuts of the tuning and of the posterior, each against the slow way or a known truth."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from kennfeld.core.dataset import as_dataset
from kennfeld.models import Auto, GaussianProcess
from kennfeld.models.base import latent
from kennfeld.models.base.training import Training
from kennfeld.models.gp import onset
from kennfeld.models.gp.clusters import split_into_clusters
from kennfeld.models.gp.likelihood import ParameterLayout, _Likelihood, tune
from kennfeld.models.gp.newton_step import QuadraticModel

CHANNELS = {"inputs": ["a", "b"], "outputs": ["y"]}


def wave(rows, frequency=3, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, 2))
    return x, np.sin(frequency * x[:, 0]) * np.cos(frequency * x[:, 1] / 2) + random.normal(0, noise, rows)


def columns(x, y):
    return {"a": x[:, 0], "b": x[:, 1], "y": y}


def test_the_likelihood_of_clusters_is_the_product_of_their_densities():
    x, y = wave(50)
    layout = ParameterLayout(2, ("matern52",), warped=True, varying_noise=True, weighted=True)
    known = np.linspace(0, 0.1, 50)
    likelihood = _Likelihood(layout, x, y, None, known, cluster_sizes=[20, 30])
    _, _, prior_mean, prior_sigma = layout.priors()

    def expected(parameters):
        covariance = layout.covariance(parameters)
        matrix = (covariance.between(x, x) + np.diag(covariance.noise(x, known))) / covariance.known_share
        parts = (slice(0, 20), slice(20, 50))
        density = sum(multivariate_normal(cov=matrix[rows, rows]).logpdf(y[rows]) for rows in parts)
        return np.sum(((parameters - prior_mean) / prior_sigma) ** 2) / 2 - density

    one, other = np.random.default_rng(0).normal(-0.5, 0.5, (2, layout.size))
    assert likelihood.cost(one) - likelihood.cost(other) == pytest.approx(expected(one) - expected(other))


def test_the_gradient_over_clusters_equals_its_differences():
    x, y = wave(60)
    layout = ParameterLayout(2, ("matern52", "matern32"), warped=True, varying_noise=True, grouped=True)
    likelihood = _Likelihood(layout, x, y, np.arange(60) // 4, cluster_sizes=[17, 20, 23])
    at = np.random.default_rng(0).normal(-0.5, 0.5, layout.size)
    expected = [(likelihood.cost(at + h) - likelihood.cost(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]
    likelihood.cost(at)
    assert likelihood.derivatives()[0] == pytest.approx(expected, abs=1e-5)


def test_the_search_ends_within_half_a_nat_of_the_minimum():
    x, y = wave(80)
    layout = ParameterLayout(2, ("matern52",), warped=True, varying_noise=False)
    found = layout.parameters(tune(layout, x, y, None, seed=0), x)
    cost = _Likelihood(layout, x, y, None).cost
    assert cost(found) < minimize(cost, found, method="Nelder-Mead").fun + 0.5


def test_clusters_hold_every_row_once_and_part_at_most_one_group_at_each_cut():
    random = np.random.default_rng(0)
    groups = random.permutation(np.arange(700) // 7)
    # The groups' centres tie along each input, as on a grid of operating points.
    positions = np.column_stack([groups % 10, groups // 10]).astype(float)
    clusters = split_into_clusters(positions, groups, np.arange(700), max_rows=240)
    assert sorted(map(len, clusters)) == [233, 233, 234]
    assert sorted(np.concatenate(clusters)) == list(range(700))
    assert sum(len(set(groups[rows])) for rows in clusters) <= 100 + 2


def test_a_weakly_determined_parameter_does_not_shorten_the_step_of_the_others():
    far = np.full(2, np.inf)
    model = QuadraticModel(np.array([-1.0, -100.0]), np.diag([1e-3, 100.0]), lower=-far, upper=far)
    step = model.step(radius=1.5)
    assert 0.5 < step[0] <= 1.5
    assert step[1] == pytest.approx(1, abs=0.02)


def test_a_step_that_meets_a_bound_is_the_best_along_it():
    # Without the bound the step is (1, 1). With the first at 0.4, 2 s + 0.4 = 3 gives the second.
    curvature = np.array([[2.0, 1.0], [1.0, 2.0]])
    model = QuadraticModel(np.array([-3.0, -3.0]), curvature, lower=np.full(2, -9), upper=np.array([0.4, 9]))
    assert model.step(radius=1.5) == pytest.approx([0.4, 1.3])


def test_auto_is_as_accurate_as_a_process_that_is_tuned_on_all_rows_together():
    data = columns(*wave(500))
    probes = columns(*wave(500, noise=0, seed=1))

    def error(recipe):
        return np.linalg.norm(recipe.fit(data, **CHANNELS).predict(probes)["y"] - probes["y"])

    assert error(Auto()) < 1.05 * error(GaussianProcess())


def test_fine_detail_along_a_held_input_is_found():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (240, 2))
    x[:, 0] = random.uniform(-1, 1, 40).repeat(6)
    y = np.sin(2 * x[:, 0]) + x[:, 1] + 0.1 * np.sin(150 * x[:, 0]) + random.normal(0, 0.02, 240)
    layout = ParameterLayout(2, ("matern52", "matern32"), warped=False, varying_noise=False)
    held, swept = tune(layout, x, y, None, seed=0).scales[1]
    assert held < 0.05
    assert swept > 1


def test_only_fine_detail_gets_many_inducing_points():
    def fitted(frequency):
        model = GaussianProcess(exact_rows=0).fit(columns(*wave(900, frequency, noise=0.003)), **CHANNELS)
        return len(model.response("y").regressor.points)

    assert fitted(frequency=2) == 600
    assert fitted(frequency=14) > 800


@pytest.mark.parametrize(("is_flat", "fits"), [(True, 1), (False, 0)])
def test_an_onset_is_fitted_only_if_the_floor_is_flat(monkeypatch, is_flat, fits):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (80, 2))
    rise = x[:, 0] + 0.3 * x[:, 1]
    y = np.maximum(10 * rise - 5, 0) + (0 if is_flat else 0.4 * x[:, 1] ** 2)
    y = y + random.normal(0, 0.005, 80)
    assert onset.find_floor(x, (y - y.mean()) / y.std()) is not None

    calls = []

    def counted(*arguments, **keywords):
        calls.append(arguments)
        return latent.fit_latent(*arguments, **keywords)

    monkeypatch.setattr(onset, "fit_latent", counted)
    Auto().fit(columns(x, y), **CHANNELS)
    assert len(calls) == fits


def test_two_kernels_share_the_inputs_of_a_sum():
    random = np.random.default_rng(120)
    x = random.uniform(-1, 1, (500, 3))
    ripple = 0.2 * np.sin(7 * x[:, 1] + 4 * x[:, 2])
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + ripple + random.normal(0, 0.03, 500)
    layout = ParameterLayout(3, ("matern52", "matern32"), warped=False, varying_noise=False)
    scales = tune(layout, x, (y - y.mean()) / y.std(), None, seed=0, cluster_rows=240).scales
    # One kernel describes the first term alone, and the other the rest.
    of_first, of_rest = sorted(scales, key=lambda lengths: lengths[0])
    assert of_first[1:].min() > 10 * of_first[0]
    assert of_rest[0] > 10 * of_rest[1:].max()


def test_a_narrow_peak_among_many_rows_is_not_taken_for_gross_errors():
    random = np.random.default_rng(112)
    x = random.uniform(-1, 1, (3000, 4))
    peak = np.exp(-((x[:, 0] - 0.3) ** 2 + x[:, 1] ** 2) / 0.08**2)
    trend = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * x[:, 1] ** 2 + 0.02 * x[:, 3]
    data = dict(zip("abcd", x.T, strict=True)) | {"y": trend + peak + random.normal(0, 0.02, 3000)}
    model = Auto(transform="none").fit(data, inputs=list("abcd"), outputs=["y"])
    assert len(model.response("y").discounted) == 0
    top = model.predict({"a": [0.3], "b": [0.0], "c": [0.0], "d": [0.0]})["y"][0]
    assert top == pytest.approx(np.sin(0.6) + 1, abs=0.2)


def test_sweeps_are_tuned_all_together(monkeypatch):
    x, _ = wave(600)
    x[:, 0] = x[:100, 0].repeat(6)
    x[:, 1] = np.tile(np.linspace(-1, 1, 6), 100)
    y = np.sin(3 * x[:, 0]) + x[:, 1] + np.random.default_rng(1).normal(0, 0.05, 600)
    counts = []

    def counted(*arguments):
        clusters = split_into_clusters(*arguments)
        counts.append(len(clusters))
        return clusters

    monkeypatch.setattr("kennfeld.models.gp.likelihood.split_into_clusters", counted)
    Auto(transform="none").fit(columns(x, y), **CHANNELS)
    assert set(counts) == {1}


def test_the_number_of_workers_changes_no_digit():
    x, y = wave(300)
    data = as_dataset(columns(x, y) | {"z": np.exp(y)})
    training = Training.collect(data, ["a", "b"], ["y", "z"], None, None)
    alone = Auto().train(training, workers=1).predict(data)
    together = Auto().train(training, workers=2).predict(data)
    assert np.array_equal(alone["y"], together["y"])
    assert np.array_equal(alone["z"], together["z"])


def test_a_network_that_is_slow_to_find_an_edge_is_trained_to_the_end():
    random = np.random.default_rng(152)
    x = random.uniform(-1, 1, (500, 4))
    trend = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * x[:, 1] ** 2
    y = trend + 8 * np.maximum(x[:, :3].sum(axis=1) - 1.5, 0) + random.normal(0, 0.03, 500)
    model = Auto().fit(dict(zip("abcd", x.T, strict=True)) | {"y": y}, inputs=list("abcd"), outputs=["y"])
    assert "Network" in model.response("y").regressor.describe()
