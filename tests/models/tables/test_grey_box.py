"""Formulas with scalar parameters and pinned cells; relative errors; standard errors."""

import re
import tomllib

import numpy as np
import pytest
from scipy.optimize import curve_fit

import kennfeld as kf
from kennfeld.models import Tables, fitted_maps, fitted_parameters, fitted_tables


def fit(data, **recipe):
    *inputs, output = data
    return Tables(**recipe).fit(data, inputs=inputs, outputs=[output])


def test_parameters_and_their_errors_are_those_of_scipy(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(0, 4000, 200)
    y = 300 * np.exp(-7e-4 * x) + 20 + random.normal(0, 2, 200)
    starts = {"a": 100, "b": 1e-3, "c": 0}
    expected, covariance = curve_fit(lambda x, a, b, c: a * np.exp(-b * x) + c, x, y, list(starts.values()))
    parameters = {name: {"start": start} for name, start in starts.items()}
    fit({"x": x, "y": y}, formula="a * exp(-b * x) + c", parameters=parameters).save(tmp_path / "m.kfm")
    model = kf.load(tmp_path / "m.kfm")
    found = fitted_parameters(model)
    assert [each.value for each in found] == pytest.approx(expected, rel=1e-4)
    assert [each.standard_error for each in found] == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.15)
    slope = np.array([1, 0, 1])
    assert model.predict_std({"x": [0]})["y"] == pytest.approx(np.sqrt(slope @ covariance @ slope), rel=0.5)
    assert fitted_tables(model) == []


def test_a_parameter_keeps_to_its_range():
    x = np.arange(1.0, 30)
    parameters = {"k": {"start": 1, "range": [0, 2]}, "c": {"start": 4, "fixed": True}}
    k, c = fitted_parameters(fit({"x": x, "y": 3 * x}, formula="k * x + c", parameters=parameters))
    assert (k.value, k.at_limit, c.value) == (2, True, 4)


def test_a_parameter_that_a_table_can_undo_is_refused():
    x = np.linspace(1, 2, 50)
    model = fit({"x": x, "y": x**2}, formula="k * A(x)", parameters={"k": {"start": 1}}, tables={"A": {}})
    with pytest.raises(kf.InputError, match="Give k a known value"):
        fitted_parameters(model)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"parameters": {"k": {"start": 1}}}, "need a formula"),
        ({"formula": "k * x", "parameters": {"k": {}}}, "no value to start from"),
        ({"formula": "A(x)", "tables": {"A": {}}, "parameters": {"k": {"start": 1}}}, "does not use it"),
        ({"formula": "x * x", "parameters": {"x": {"start": 1}}}, "that of an input"),
        ({"formula": "A(ddt(x))", "tables": {"A": {}}}, r"only in \[channels\]"),
        ({"tables": {"A": {"pinned": [{"at": [0], "value": 1}]}}}, "need breakpoints"),
        ({"tables": {"A": {"max_change": 1}}}, "need values to keep"),
        ({"tables": {"A": {"min_hits": 99}}}, "no cell has 99 hits"),
        ({"tables": {"A": {"x": [0, 19], "start": 1, "locked": [{"x": [0, 19]}]}}}, "every cell is locked"),
        ({"relative": True}, "share of zero"),
        ({"base": "base.dcm"}, r"\[ecu\] dataset"),
    ],
)
def test_wrong_settings_name_their_cause(recipe, message):
    with pytest.raises(kf.InputError, match=message):
        fit({"x": np.arange(20), "y": np.arange(20) ** 2}, **recipe)


def advised_pin(model):
    with pytest.raises(kf.InputError, match="single pinned cell") as refusal:
        fitted_maps(model)
    label, keys = re.search(r"pinned cell: in (\w+), set (.*\}\])", str(refusal.value)).groups()
    return tomllib.loads(f"{label} = {{ {keys} }}")


@pytest.mark.parametrize(("sign", "operation"), [("*", np.multiply), ("+", np.add)])
def test_the_advised_pin_settles_a_product_or_a_sum(sign, operation):
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 300))
    data = {"a": a, "b": b, "z": operation(1 + a, 2 - b)}
    tables = {"A": {"x": 4}, "B": {"x": 4}}
    pin = advised_pin(fit(data, formula=f"A(a) {sign} B(b)", tables=tables))
    first, second = fitted_maps(fit(data, formula=f"A(a) {sign} B(b)", tables=tables | pin))
    (cell,) = pin["B"]["pinned"]
    assert second(*cell["at"]) == cell["value"]
    assert first(a) == pytest.approx(operation(1 + a, 2 - cell["at"][0]), abs=0.01)


def test_an_efficiency_curve_that_is_pinned_at_its_peak_gives_the_true_torque_and_timing():
    random = np.random.default_rng(0)
    speed, load = random.uniform([1000, 0.3], [5000, 1], (100, 2)).repeat(7, axis=0).T
    most = 200 * load
    timing = 20 + speed / 250 - 12 * load
    spark = timing + np.tile([-24, -18, -12, -6, -2, 2, 7], 100) + random.uniform(-2, 2, 700)
    torque = most * (1 - 5e-4 * (spark - timing) ** 2) + random.normal(0, 0.3, 700)
    data = {"speed": speed, "load": load, "spark": spark, "torque": torque}
    formula = "KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))"
    tables = {"KF_OPT": {"x": 4}, "KL_EFF": {}, "KF_MBT": {"x": 3, "start": 20}}
    by_hand = {"x": list(range(-28, 13, 4)), "pinned": [{"at": [0], "value": 1}]}
    advised = advised_pin(fit(data, formula=formula, tables=tables))
    for pin in (advised, {"KL_EFF": by_hand | {"range": [0, 1]}}):
        optimum, efficiency, mbt = fitted_maps(fit(data, formula=formula, tables=tables | pin))
        assert efficiency(0) == 1
        assert optimum(speed, load) == pytest.approx(most, rel=0.005)
        assert mbt(speed, load) == pytest.approx(timing, abs=0.6)
    # Without the range, the curve can still slide through its pinned cell.
    assert fitted_tables(fit(data, formula=formula, tables=tables | {"KL_EFF": by_hand}))[0].ambiguity


def test_relative_errors_fit_small_values_as_well_as_large_ones():
    random = np.random.default_rng(0)
    x = np.exp(random.uniform(0, 8, 400))
    data = {"x": x, "y": (2 * x + 3) * random.normal(1, 0.1, 400)}
    recipe = {"formula": "a * x + b", "parameters": {"a": {"start": 1}, "b": {"start": 1}}}
    model = fit(data, relative=True, **recipe)
    for parameter, truth in zip(fitted_parameters(model), (2, 3), strict=True):
        assert abs(parameter.value - truth) < 3 * parameter.standard_error < 0.15 * truth
    assert fitted_parameters(fit(data, **recipe))[1].standard_error > 3
    assert np.std(model.responses[0].loo_scores) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("memory", "largest"), [(1, 1.4), (25, 2)])
def test_the_errors_of_cells_are_near_their_scatter_also_where_a_logs_noise_is_slow(memory, largest):
    """Were the slow noise taken as independent, the errors would be five times too small."""
    x = 0.5 + 0.5 * np.sin(np.arange(1500) / 30)
    tables = []
    for seed in range(12):
        noise = np.convolve(np.random.default_rng(seed).normal(size=1500), np.ones(memory), "same")
        tables += fitted_tables(fit({"x": x, "y": x + 0.01 * noise}, tables={"A": {"x": 4, "smoothness": 0}}))
    scores = [(table.values - table.breakpoints[0]) / table.standard_errors for table in tables]
    assert 0.7 < np.std(scores) < largest
