"""What every kind of model promises."""

import pickle
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import kennfeld as kf
from kennfeld.models import GMDH, MLP, RBF, Auto, DataWarning, GaussianProcess, MLPSearch, Polynomial, Tables
from kennfeld.models.base.blend import Blend
from kennfeld.models.gp.onset import Onset
from kennfeld.models.registry import model_kinds

RECIPES = [
    Auto(seed=1),
    GaussianProcess(kernel="squared-exponential", transform="log"),
    GaussianProcess(),
    Polynomial(degree=3),
    RBF(),
    GMDH(neuron="cubic"),
    MLP(hidden=(6, 4), activation=("tansig", "elliotsig"), ensemble=2, epochs=80),
    MLPSearch(population=4, generations=1, epochs=64, max_weights=60),
    Tables(),
]
INPUTS, NOISE = ["speed", "spark"], 0.5


def torque(speed, spark):
    return 120 + 15 * np.sin(speed / 2000) - 0.04 * (spark - 10 - speed / 400) ** 2


def bench(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    speed, spark = rng.uniform(1000, 5000, rows), rng.uniform(0, 40, rows)
    return {
        "speed [rpm]": speed,
        "spark [deg]": spark,
        "torque [Nm]": torque(speed, spark) + rng.normal(0, NOISE, rows),
        "nox [ppm]": 300 + 8 * spark + speed / 20 + rng.normal(0, 3, rows),
    }


PROBES = {"speed": np.linspace(1500, 4500, 40), "spark": 20 + 14 * np.sin(np.arange(40.0))}


@pytest.fixture(scope="module", params=RECIPES, ids=lambda recipe: recipe.kind)
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def model(recipe):
    return recipe.fit(bench(), inputs=INPUTS, outputs=["torque", "nox"])


def with_a_gross_error():
    data = bench()
    data["torque [Nm]"][5] += 90
    return Auto().fit(data, inputs=INPUTS, outputs=["torque"])


def blended():
    model = GaussianProcess().fit(bench(), inputs=INPUTS, outputs=["torque"])
    other = Polynomial(degree=3).fit(bench(), inputs=INPUTS, outputs=["torque"])
    blend = Blend((model.responses[0].regressor, other.responses[0].regressor), np.array([0.6, 0.4]))
    return replace(model, responses=(replace(model.responses[0], regressor=blend),))


def with_corrected_sigma():
    data = bench(rows=200)
    data["torque [Nm]"] += np.random.default_rng(0).normal(0, 4, 200) * (data["spark [deg]"] > 32)
    return GaussianProcess().fit(data, inputs=INPUTS, outputs=["torque"])


def with_an_onset():
    data = bench()
    excess = data["spark [deg]"] - 18 - data["speed [rpm]"] / 500
    data["torque [Nm]"] = np.maximum(excess, 0) + np.random.default_rng(0).normal(0, 0.1, 80)
    return Auto().fit(data, inputs=INPUTS, outputs=["torque"])


WRAPPED = {
    with_a_gross_error: lambda response: len(response.discounted) == 1,
    blended: lambda response: isinstance(response.regressor, Blend),
    with_corrected_sigma: lambda response: len(response.correction.centres) > 0,
    with_an_onset: lambda response: isinstance(response.regressor, Onset),
}


@pytest.fixture(scope="module", params=WRAPPED, ids=lambda make: make.__name__)
def wrapped(request):
    model = request.param()
    assert WRAPPED[request.param](model.responses[0])
    return model


def assert_sound_covariance(model):
    """Symmetric, positive semidefinite, and with sigma squared on its diagonal. Returns its eigenvalues."""
    coded = model.boundary.code(model.input_matrix(PROBES))
    for response in (model.response("torque").smooth(), model.response("torque")):
        covariance = response.covariance_with(coded)(coded)
        assert covariance.diagonal() == pytest.approx(response.sigma(coded) ** 2, rel=1e-4, abs=1e-9)
        assert covariance == pytest.approx(covariance.T, abs=1e-7)
        eigenvalues = np.linalg.eigvalsh(covariance)
        assert eigenvalues[0] > -1e-4 * eigenvalues[-1]
    return eigenvalues


def test_its_covariance_agrees_with_its_sigma(model):
    assert_sound_covariance(model)


def test_a_wrapped_model_keeps_the_covariance_of_its_parts(wrapped):
    eigenvalues = assert_sound_covariance(wrapped)
    assert np.sum(eigenvalues > 1e-6 * eigenvalues[-1]) >= 4


def test_a_wrapped_model_is_saved_and_differentiated_like_any_other(wrapped, tmp_path):
    test_saved_and_loaded_it_gives_identical_output(wrapped, tmp_path)
    test_jax_gives_the_derivatives_of_what_numpy_predicts(wrapped)


def test_every_kind_is_tested_here():
    # A combustion model needs roles, and is tested in its own package.
    own = {kind for kind, recipe in model_kinds().items() if recipe.__module__.startswith("kennfeld.models.")}
    assert {recipe.kind for recipe in RECIPES} == own


def test_a_run_is_inside_without_any_sigma_being_needed(model):
    """Sigma is then computed for no rows at all."""
    data = bench()
    assert model.inside({name: column[:1] for name, column in data.items()}).all()
    assert model.responses[0].sigma(np.zeros((0, 2))).shape == (0,)


def test_it_finds_the_truth_within_its_own_sigma(model):
    error = model.predict(PROBES)["torque"] - torque(**PROBES)
    sigma = model.predict_std(PROBES)["torque"]
    assert np.sqrt(np.mean(error**2)) < 2 * NOISE
    assert np.mean(abs(error) < 3 * sigma) >= 0.8
    assert 0 < np.median(sigma) < 2 * NOISE


def test_a_seed_repeats_it(recipe, model):
    again = recipe.fit(bench(), inputs=INPUTS, outputs=["torque", "nox"])
    assert np.array_equal(again.predict(PROBES)["torque"], model.predict(PROBES)["torque"])


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_mean_and_sigma_scale_with_the_response(recipe, model, factor):
    data = bench()
    data["torque [Nm]"] = factor * data["torque [Nm]"]
    data["speed [rpm]"] = data["speed [rpm]"] / factor
    scaled = recipe.fit(data, inputs=INPUTS, outputs=["torque", "nox"])
    probes = PROBES | {"speed": PROBES["speed"] / factor}
    assert scaled.predict(probes)["torque"] / factor == pytest.approx(
        model.predict(PROBES)["torque"], abs=0.05
    )
    sigma = model.predict_std(PROBES)["torque"]
    assert scaled.predict_std(probes)["torque"] / factor == pytest.approx(sigma, rel=0.05)


def test_it_takes_inputs_by_name_in_any_form_and_unit(model):
    expected = model.predict(PROBES)
    assert expected.unit("torque") == "Nm"
    frame = pd.DataFrame({"other": "text", "spark": PROBES["spark"], "speed": PROBES["speed"]})
    assert np.array_equal(model.predict(frame)["torque"], expected["torque"])
    radians = {"speed": PROBES["speed"], "spark [rad]": np.radians(PROBES["spark"])}
    assert model.predict(radians)["torque"] == pytest.approx(expected["torque"], rel=1e-7)
    with pytest.raises(kf.InputError, match="spark"):
        model.predict({"speed": [2000.0]})


def test_a_missing_input_gives_no_number(model):
    rows = {"speed": [3000, np.nan, 9000], "spark": [20, 20, 20]}
    assert np.isnan(model.predict(rows)["torque"]).tolist() == [False, True, False]
    assert np.isnan(model.predict_std(rows)["torque"]).tolist() == [False, True, False]
    assert model.inside(rows).tolist() == [True, False, False]


def test_saved_and_loaded_it_gives_identical_output(model, tmp_path):
    model.save(tmp_path / "engine.kfm")
    for copy in (kf.load(tmp_path / "engine.kfm"), pickle.loads(pickle.dumps(model))):
        for name in model.outputs:
            assert np.array_equal(copy.predict(PROBES)[name], model.predict(PROBES)[name])
            assert np.array_equal(copy.predict_std(PROBES)[name], model.predict_std(PROBES)[name])


def test_jax_gives_the_derivatives_of_what_numpy_predicts(model):
    response, step = model.response("torque"), 1e-3
    at = model.boundary.code(model.boundary.points[:1])[0]  # a training point is the hard place for a kernel

    def upper(x):
        return response.value(response.regressor.mean(x[None]) + response.sigma(x[None]))[0]

    with jax.enable_x64(True):
        gradient, hessian = jax.jit(lambda x: (jax.grad(upper)(x), jax.hessian(upper)(x)))(jnp.asarray(at))
    differences = [(upper(at + step * unit) - upper(at - step * unit)) / (2 * step) for unit in np.eye(2)]
    assert np.asarray(gradient) == pytest.approx(differences, rel=1e-2, abs=1e-2)
    assert np.isfinite(np.asarray(hessian)).all()


def test_a_missing_response_costs_only_that_response_its_row(recipe):
    data = bench()
    data["nox [ppm]"][[3, 7]] = np.nan
    with pytest.warns(DataWarning, match="rows 4, 8"):
        model = recipe.fit(data, inputs=INPUTS, outputs=["torque", "nox"])
    assert np.isfinite(model.response("torque").measured).sum() == 80
    assert np.isfinite(model.response("nox").measured).sum() == 78


def test_constant_channels_are_named_and_do_no_harm(recipe):
    data = bench() | {"lambda": 1.0, "coolant": 90.0}
    with pytest.warns(DataWarning) as caught:
        model = recipe.fit(data, inputs=[*INPUTS, "lambda"], outputs=["torque", "coolant"])
    assert [str(warning.message).split('"')[1] for warning in caught] == ["lambda", "coolant"]
    predicted = model.predict(PROBES | {"lambda": 1.0})
    assert (predicted["coolant"] == 90).all()
    assert np.sqrt(np.mean((predicted["torque"] - torque(**PROBES)) ** 2)) < 2 * NOISE
    assert model.inside({"speed": 3000, "spark": 20, "lambda": [1.0, 0.9]}).tolist() == [True, False]


def test_repeated_points_are_kept(recipe):
    data = {"x": [0, 1, 1, 1 + 1e-12, 2], "y": [1, 1.9, 2.1, 2, 5]}
    model = recipe.fit(data, inputs=["x"], outputs=["y"])
    assert len(model.rows) == 5
    assert 1 < model.predict({"x": [1.0]})["y"][0] < 3
    assert np.isfinite(model.predict_std({"x": [1.0]})["y"][0])


def test_a_non_negative_response_never_goes_below_zero(recipe):
    careful = recipe.model_copy(update={"non_negative": ("soot",), "transform": "auto"})
    model = careful.fit({"x": range(5), "soot": [5, 0.01, 0, 0.01, 5]}, inputs=["x"], outputs=["soot"])
    sweep = {"x": np.linspace(-1, 5, 121)}
    assert (model.predict(sweep)["soot"] >= 0).all()
    assert (model.predict_quantile(sweep, 0.01)["soot"] >= 0).all()


def test_an_emission_is_not_predicted_below_zero_without_being_told(recipe):
    model = recipe.fit({"x": range(5), "soot": [5, 0.01, 0, 0.01, 5]}, inputs=["x"], outputs=["soot"])
    assert (model.predict({"x": np.linspace(-1, 5, 121)})["soot"] >= 0).all()


def test_too_few_rows_are_refused(recipe):
    with pytest.raises(kf.InputError, match="too few rows"):
        recipe.fit(bench(rows=3), inputs=INPUTS, outputs=["torque"])
