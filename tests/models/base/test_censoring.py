"""Responses with standard errors and bounds."""

import numpy as np
import pytest
import swept
from exported import in_onnx
from scipy.stats import truncnorm

import kennfeld as kf
from kennfeld.models import RBF, Auto, DataWarning, GaussianProcess, Polynomial, Sweeps, validate
from kennfeld.models.base.censoring import _gaussian_factors
from kennfeld.models.base.uncertainty import Estimates
from kennfeld.models.gp.likelihood import ParameterLayout, _Likelihood

WEIGHING = [Auto(), GaussianProcess(), GaussianProcess(exact_rows=0), Polynomial(degree=3)]


def listed(data):
    return data | {"estimated_responses": ["y"] * len(data["x"])}


def line_with_vague_rows():
    random = np.random.default_rng(0)
    x = np.linspace(0, 10, 40)
    errors = np.where(np.arange(40) % 2, 3.0, 0.02)
    return listed({"x": x, "y": 20 + 2 * x + errors * random.normal(size=40), "y_standard_error": errors})


@pytest.mark.parametrize("recipe", [*WEIGHING, GaussianProcess(transform="log")])
def test_vague_rows_do_not_spoil_exact_ones(recipe):
    model = recipe.fit(line_with_vague_rows(), inputs=["x"], outputs=["y"])
    x = np.linspace(0.2, 9.5, 30)
    assert abs(model.predict({"x": x})["y"] - 20 - 2 * x).max() < 0.06
    assert model.predict_std({"x": x})["y"].max() < 0.15


def test_a_polynomial_is_the_weighted_least_squares_fit():
    data = line_with_vague_rows()
    data["y_standard_error"] = 2 * data["y_standard_error"]  # so that nothing is left to add to them
    model = Polynomial(degree=1, stepwise=False).fit(data, inputs=["x"], outputs=["y"])
    expected = np.polyfit(data["x"], data["y"], 1, w=1 / data["y_standard_error"])
    assert model.predict({"x": [0, 10]})["y"] == pytest.approx(np.polyval(expected, [0, 10]), abs=2e-3)


def test_held_out_rows_are_judged_by_their_own_standard_errors():
    held_out = validate(Polynomial(degree=1), line_with_vague_rows(), inputs=["x"], outputs=["y"])["y"]
    assert held_out.scores.coverage > 0.8
    assert not held_out.outliers


def test_the_gradient_with_known_variances_is_that_of_the_cost():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (20, 2))
    layout = ParameterLayout(2, ("matern52",), warped=False, varying_noise=True, grouped=True, weighted=True)
    likelihood = _Likelihood(layout, x, np.sin(2 * x[:, 0]), np.arange(20) // 2, random.uniform(0, 0.1, 20))
    parameters = random.normal(-0.5, 0.5, layout.size)
    steps = 1e-6 * np.eye(layout.size)
    differences = [
        (likelihood.cost(parameters + step) - likelihood.cost(parameters - step)) / 2e-6 for step in steps
    ]
    likelihood.cost(parameters)
    assert likelihood.derivatives()[0] == pytest.approx(differences, abs=1e-5)


@pytest.mark.parametrize("level", [-1.0, 0.5, 6.0])
def test_one_bound_gives_the_moments_of_the_truncated_gaussian(level):
    (precision,), (mean,) = _gaussian_factors(np.zeros(1), np.eye(1), np.array([level]), np.ones(1), 1e-12)
    variance = 1 / (1 + precision)
    assert (variance * precision * mean, variance) == pytest.approx(truncnorm.stats(level, np.inf), rel=1e-5)


@pytest.mark.parametrize("recipe", WEIGHING)
@pytest.mark.parametrize("side", [1, -1])
def test_a_bound_that_the_values_break_moves_the_model_and_one_that_they_meet_does_not(recipe, side):
    x = np.linspace(0, 10, 41)
    noise = np.random.default_rng(0).normal(0, 0.05, 41)
    is_bound = x > 7
    ending = "y_lower_bound" if side > 0 else "y_upper_bound"

    def predicted_beyond(levels):
        data = {"x": x, "y": np.where(is_bound, np.nan, side * x + noise), "y_standard_error": 0.05}
        model = recipe.fit(listed(data | {ending: side * levels}), inputs=["x"], outputs=["y"])
        assert np.isnan(model.responses[0].measured[is_bound]).all()
        return side * model.predict({"x": [9.0]})["y"][0]

    assert predicted_beyond(x - 3) == pytest.approx(9, abs=0.3)
    unbounded = {"x": x[~is_bound], "y": (side * x + noise)[~is_bound], "y_standard_error": 0.05}
    alone = recipe.fit(listed(unbounded), inputs=["x"], outputs=["y"]).predict({"x": [9.0]})["y"][0]
    assert predicted_beyond(x - 3) == pytest.approx(side * alone, abs=0.1)
    assert predicted_beyond(x + (x - 7) ** 2 / 2) > 10.6


def test_a_model_with_bounds_and_without_the_swept_input_is_saved_and_exported(tmp_path):
    fitted = Sweeps(over="spark", features=swept.FEATURES).fit(swept.stopped_at_knock(swept.sweeps()))
    inputs = [*swept.INPUTS, "spark"]
    validation = validate(GaussianProcess(), fitted.rows, inputs=inputs, outputs=["mbt", "torque"], folds=3)
    assert validation["mbt"].scores.rows == np.sum(~np.isnan(fitted.table["mbt"])) < 24
    assert validation["torque"].scores.rows == len(fitted.data)
    assert "whole sweeps" in validation.method and not validation.notes

    validation.model.save(tmp_path / "model.kfm")
    points = {"speed": 2500, "load": 90, "spark": [5, 15, 40]}
    for model in (validation.model, kf.load(tmp_path / "model.kfm")):
        mbt = model.predict(points)["mbt"]
        assert mbt == pytest.approx([swept.mbt(2500, 90)] * 3, abs=0.5)
        assert np.ptp(mbt) < 1e-9
        assert model.predict_std(points)["mbt"] == pytest.approx(
            [validation.model.predict_std(points)["mbt"][0]] * 3
        )
    kf.export.export(validation.model, kf.export.Export(to=["onnx"], precision="double")).write(tmp_path)
    exported = in_onnx(tmp_path, kf.Dataset(points).matrix(inputs), np.float64)
    assert exported[0][:, 0] == pytest.approx(mbt)


def test_a_kind_that_cannot_weight_rows_says_so():
    fitted = Sweeps(over="spark", features=swept.FEATURES).fit(swept.stopped_at_knock(swept.sweeps()))
    with pytest.warns(DataWarning, match='ignores the standard errors and bounds of "mbt"'):
        RBF().fit(fitted.table, inputs=swept.INPUTS, outputs=["mbt"])
    with pytest.raises(kf.InputError, match='remove "spark" from the inputs'), pytest.warns(DataWarning):
        RBF().fit(fitted.rows, inputs=[*swept.INPUTS, "spark"], outputs=["mbt"])


def test_too_few_values_and_wrong_standard_errors_are_refused():
    x = np.arange(10.0)
    data = {"x": x, "y": np.where(x < 2, x, np.nan), "y_lower_bound": x}
    with pytest.raises(kf.InputError, match='"y" has 2 values beside its bounds'):
        Auto().fit(listed(data), inputs=["x"], outputs=["y"])
    with pytest.raises(kf.InputError, match='row 1: "y_standard_error" is empty or negative'):
        Auto().fit(listed({"x": x, "y": x, "y_standard_error": x - 1}), inputs=["x"], outputs=["y"])


@pytest.mark.parametrize(
    "columns",
    [
        {"y_standard_error": np.geomspace(0.01, 100, 40)},
        {"y_standard_error": ["n.a."] * 40},
        {"y_lower_bound": 90.0, "y_upper_bound": 95.0, "y_shared_error": 5.0},
        {"sweep_number": np.arange(40) // 10, "swept_input": ["x"] * 40},
        {"y_lower_bound": 90.0, "estimated_responses": ["z"] * 40},
    ],
)
@pytest.mark.filterwarnings("ignore::kennfeld.models.DataWarning")
def test_columns_that_only_happen_to_have_these_names_change_nothing(columns):
    line = line_with_vague_rows()
    plain = {"x": line["x"], "y": np.where(np.arange(40) == 7, np.nan, line["y"])}
    expected, found = (
        validate(Polynomial(degree=1), data, inputs=["x"], outputs=["y"]) for data in (plain, plain | columns)
    )
    assert found.method == expected.method
    assert found["y"].scores == expected["y"].scores
    assert found.model.predict_std(plain)["y"] == pytest.approx(expected.model.predict_std(plain)["y"])


def test_bounds_change_sides_with_the_direction_of_the_unit():
    data = kf.Dataset(
        {
            "y [deg ATDC]": [-20, np.nan],
            "y_standard_error [deg BTDC]": [0.5, np.nan],
            "y_lower_bound [deg BTDC]": [np.nan, 25],
            "estimated_responses": ["y", "y"],
        }
    )
    estimates = Estimates.read(data, data.channel("y"))
    assert estimates.standard_error[0] == 0.5
    assert estimates.upper[1] == -25 and np.isnan(estimates.lower[1])
