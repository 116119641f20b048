import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import isotonic_regression

import kennfeld as kf
from kennfeld.models import Tables, fitted_maps, fitted_tables


def curve(x, y, /, **table):
    return fitted_tables(Tables(tables={"KL": table}).fit({"x": x, "y": y}, inputs=["x"], outputs=["y"]))[0]


def test_a_bilinear_map_is_recovered_and_predicts_as_the_ecu_does(tmp_path):
    random = np.random.default_rng(0)
    x, y, values = [0, 1, 3, 4], [10, 20, 50], random.normal(size=(3, 4))
    speed, load = random.uniform(0, 4, 300), random.uniform(10, 50, 300)
    data = {
        "speed": speed,
        "load [%]": load,
        "z [Nm]": RegularGridInterpolator((y, x), values)((load, speed)),
    }
    Tables(tables={"KF": {"x": x, "y": y}}).fit(data, inputs=["speed", "load"], outputs=["z"]).save(
        tmp_path / "m.kfm"
    )
    model = kf.load(tmp_path / "m.kfm")
    (table,) = fitted_tables(model)
    assert table.values == pytest.approx(values, abs=2e-3)
    assert (table.quantity.unit, table.axes[1].header) == ("Nm", "load [%]")
    assert table.hits == pytest.approx(np.histogram2d(load, speed, [[0, 15, 35, 99], [0, 0.5, 2, 3.5, 9]])[0])
    assert model.predict({"speed": [-1, 2, 9], "load": 60})["z"] == pytest.approx(table.map([-1, 2, 9], 60))


@examples(max_examples=15)
@given(seed=st.integers(0, 1000))
def test_a_monotonic_bounded_curve_is_the_clipped_isotonic_regression(seed):
    x, y = np.arange(12.0).repeat(3), np.arange(12).repeat(3) + np.random.default_rng(seed).normal(0, 4, 36)
    table = curve(x, y, x=list(range(12)), smoothness=0, monotonic={"x": "rising"}, range=[2, 9])
    assert table.values == pytest.approx(
        isotonic_regression(y.reshape(12, 3).mean(axis=1)).x.clip(2, 9), abs=1e-4
    )
    assert np.diff(table.values).min() >= 0


def test_cross_validation_smooths_noise_away_and_bridges_a_gap():
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(0, 0.4, 40), random.uniform(0.6, 1, 40)]
    y = x**2 + random.normal(0, 0.05, 80)
    smooth, rough = curve(x, y, x=30), curve(x, y, x=30, smoothness=0)
    errors = [abs(table.values - table.breakpoints[0] ** 2).max() for table in (smooth, rough)]
    assert errors[0] < min(0.05, errors[1] / 2)
    assert not smooth.hits[13:17].any()


def test_a_log_is_not_fitted_to_its_slow_noise():
    random = np.random.default_rng(1)
    x = np.linspace(0, 1, 5000)
    wander = np.convolve(random.normal(0, 0.3, 5000), np.ones(60) / 60, "same")
    table = curve(x, x + wander, x=60)
    assert np.std(table.values - table.breakpoints[0]) < 0.6 * wander.std()


def test_placed_breakpoints_find_a_kink():
    x = np.random.default_rng(0).uniform(0, 1, 200)
    assert curve(x, abs(x - 0.23), x=3, place_breakpoints=True).breakpoints[0][1] == pytest.approx(
        0.23, abs=0.015
    )


def test_a_torque_structure_is_recovered():
    random = np.random.default_rng(0)
    speed, load, spark = random.uniform([1000, 0.2, 0], [5000, 1, 45], (900, 3)).T

    def best(speed, load):
        return 200 * load * (1 - ((speed - 3500) / 6000) ** 2), 16 + speed / 250 - 8 * load

    most, timing = best(speed, load)
    torque = most * (1 - 5e-4 * (spark - timing) ** 2) + random.normal(0, 0.3, 900)
    lags = np.arange(-36, 37, 3.0)
    tables = {
        "KF_OPT": {"x": 6},
        "KL_EFF": {"x": list(lags), "start": list(1 - 5e-4 * lags**2), "fixed": True},
        "KF_MBT": {"x": 4, "start": 20},
    }
    data = {"speed": speed, "load": load, "spark": spark, "torque": torque}
    formula = "KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))"
    model = Tables(formula=formula, tables=tables).fit(
        data, inputs=["speed", "load", "spark"], outputs=["torque"]
    )
    optimum, _, mbt = fitted_maps(model)
    assert optimum(speed, load) == pytest.approx(most, abs=1.2)
    assert mbt(speed, load) == pytest.approx(timing, abs=0.6)

    free = tables | {"KL_EFF": {"x": 14, "range": [0, 1]}}
    model = Tables(formula=formula, tables=free).fit(
        data, inputs=["speed", "load", "spark"], outputs=["torque"]
    )
    assert np.std(model.responses[0].leave_one_out - torque) < 0.5


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"formula": "A(x) * z", "tables": {"A": {}}}, '"z" is not an input'),
        ({"formula": "B(x)", "tables": {"A": {}}}, 'unknown function "B"'),
        ({"formula": "A(x)", "tables": {"A": {}, "B": {}}}, 'must look "B" up'),
        ({"formula": "A(x)", "tables": {"A": {"y": 3}}}, "has no y"),
        ({"formula": "A(x) + B(A(x))", "tables": {"A": {}, "B": {}}}, "list its breakpoints"),
        ({"formula": "log(-A(x))", "tables": {"A": {}}}, "set their start"),
        ({"tables": {"A": {"x": [2, 1]}}}, "must rise"),
        ({"tables": {"A": {}, "B": {}}}, "one table for each output"),
    ],
)
def test_wrong_settings_name_their_cause(recipe, message):
    with pytest.raises(kf.InputError, match=message):
        Tables(**recipe).fit({"x": np.arange(20), "y": np.arange(20) ** 2}, inputs=["x"], outputs=["y"])


def test_tables_find_their_outputs_by_name_and_never_by_order():
    data = {"x": np.arange(9), "fuel": np.arange(9), "power [kW]": 10 * np.arange(9)}

    def ends(**tables):
        model = Tables(tables=tables).fit(data, inputs=["x"], outputs=["fuel", "power"])
        return {table.label: round(table.values[-1]) for table in fitted_maps(model)}

    assert ends(KL_POWER={}, KL_FUEL={}) == {"KL_POWER": 80, "KL_FUEL": 8}
    assert ends(A={"output": "power"}, B={"output": "fuel"}) == {"A": 80, "B": 8}
    with pytest.raises(kf.InputError, match="not clear which table"):
        ends(A={}, B={})
    with pytest.raises(kf.InputError, match='is in "W"'):
        ends(KL_POWER={"unit": "W"}, KL_FUEL={})


def test_rows_beyond_the_breakpoints_do_not_drag_the_edges():
    table = curve(np.arange(21.0), 2 * np.arange(21.0), x=[5, 10, 15])
    assert (table.values, table.beyond) == (pytest.approx([10, 20, 30], abs=1e-3), 10)
