"""What makes the default model accurate, each part on data where its answer is known."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.models import Auto, GaussianProcess, Polynomial, validate
from kennfeld.models.gp.likelihood import ParameterLayout, _Likelihood
from kennfeld.report.sections.model import model_section

CHANNELS = {"inputs": ["a", "b"], "outputs": ["y"]}


def truth(a, b):
    return np.sin(3 * a) + b * b


def table(rows=200, seed=0, noise=0.03):
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1, 1, (2, rows))
    return {"a": a, "b": b, "y": truth(a, b) + noise * random.normal(size=rows)}


def error(model, probes):
    return np.sqrt(np.mean((model.predict(probes)["y"] - probes["y"]) ** 2))


def test_the_gradient_of_the_likelihood_equals_its_differences():
    data = table(90)
    form = ParameterLayout(2, ("matern52", "matern12"), warped=True, varying_noise=True, grouped=True)
    likelihood = _Likelihood(form, np.c_[data["a"], data["b"]], data["y"], np.arange(90) % 13)
    at = np.random.default_rng(0).normal(-0.5, 0.5, form.priors().shape[1])
    expected = [(likelihood.cost(at + h) - likelihood.cost(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]
    likelihood.cost(at)
    assert likelihood.derivatives()[0] == pytest.approx(expected, abs=1e-5)


def test_warping_finds_a_logarithmic_input():
    data, probes = (table(seed=seed, noise=noise) for seed, noise in ((0, 0.03), (1, 0)))
    for columns in (data, probes):
        columns["a"] = 100 ** columns["a"]
    plain, warped = (GaussianProcess(warp=warp).fit(data, **CHANNELS) for warp in (False, True))
    assert error(warped, probes) < min(0.03, error(plain, probes) / 2)


def test_varying_noise_gives_right_intervals_at_both_ends():
    data, test = table(400, 0, 0), table(2000, 1, 0)
    for seed, columns in enumerate((data, test)):
        columns["y"] += np.random.default_rng(seed + 5).normal(0, 0.1 * np.exp(columns["a"]))
    for end in (test["a"] < -0.5, test["a"] > 0.5):
        scored = validate(
            GaussianProcess(varying_noise=True), data, **CHANNELS, test=kf.Dataset(test).select(end)
        )
        assert scored["y"].scores.coverage == pytest.approx(0.9, abs=0.06)


def test_inducing_points_agree_with_the_exact_process(tmp_path):
    probes = table(50, 1)
    exact, sparse = (GaussianProcess(exact_rows=rows).fit(table(), **CHANNELS) for rows in (500, 0))
    sparse.save(tmp_path / "m.kfm")
    sparse = kf.load(tmp_path / "m.kfm")
    assert sparse.predict(probes)["y"] == pytest.approx(exact.predict(probes)["y"], abs=1e-3)
    assert sparse.predict_std(probes)["y"] == pytest.approx(exact.predict_std(probes)["y"], rel=0.05)
    assert sparse.response("y").leave_one_out == pytest.approx(exact.response("y").leave_one_out, abs=1e-3)


def test_gross_errors_are_discounted_and_named_and_widen_sigma():
    data, probes = table(), table(300, 1, 0)
    clean = error(Auto().fit(data, **CHANNELS), probes)
    data["y"][[5, 50, 120]] += [3, -4, 2.5]
    validation = validate(Auto(), data, **CHANNELS, folds=2)
    model = validation.model
    assert model.rows[model.response("y").discounted].tolist() == [6, 51, 121]
    assert error(model, probes) < 1.1 * clean
    assert model.predict_std(data)["y"][5] == pytest.approx(3, rel=0.05)
    assert any("no weight to rows 6, 51, 121" in text for text in model_section(validation).cautions)


def test_the_optimiser_gets_no_drift_and_the_report_warns_of_it():
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, (2, 60, 1)) + random.normal(0, 0.005, (2, 60, 5))).reshape(2, -1)
    drift = random.normal(0, 0.15, 60).repeat(5)
    data = {"a": a, "b": b, "y": truth(a, b) + drift + random.normal(0, 0.01, 300)}
    assert "whole blocks of repeats held out" in validate(GaussianProcess(), data, **CHANNELS).method

    # With each row declared a group of its own, only the rough kernel can take up the drift.
    validation = validate(
        GaussianProcess(rough="matern32"), data | {"row": range(300)}, **CHANNELS, groups="row"
    )
    model = validation.model
    smooth = model.response("y").smooth()
    for_optimiser = smooth.value(smooth.regressor.mean(model.boundary.code(np.c_[a, b])))
    assert np.std(for_optimiser - truth(a, b)) < 0.7 * np.std(model.predict(data)["y"] - truth(a, b))
    assert any("blocked folds disagree" in text for text in model_section(validation).cautions)


def test_the_score_of_pure_noise_is_not_flattered():
    data = table(60) | {"y": np.random.default_rng(3).normal(size=60)}
    assert validate(Auto(), data, **CHANNELS)["y"].scores.r2 < 0.05


@pytest.mark.parametrize("recipe", [Auto(), Polynomial(degree=4)], ids=lambda recipe: recipe.kind)
def test_picking_among_many_terms_on_few_rows_does_not_shrink_the_intervals(recipe):
    def rows(count, seed):
        a, b, c, d, e = x = np.random.default_rng(seed).uniform(-1, 1, (5, count))
        y = (
            np.exp(a) * np.cos(b + c / 2)
            + d * e / (2 + a)
            + np.random.default_rng(seed + 9).normal(0, 0.03, count)
        )
        return dict(zip("abcde", x, strict=True)) | {"y": y}

    scored = [
        validate(recipe, rows(70, seed), inputs=list("abcde"), outputs=["y"], test=rows(500, 99))
        for seed in range(4)
    ]
    assert np.mean([each["y"].scores.coverage for each in scored]) > 0.84
