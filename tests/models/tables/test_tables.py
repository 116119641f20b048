import re
import tomllib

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
        ({"tables": {"A": {"x": [1, 2], "start": [[1, 2], [3, 4]]}}}, "as many breakpoints under y"),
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


TORQUE = "KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))"


def spark_sweeps(offsets, seed=0):
    """Measurements at these distances from the best timing, then the best torque and timing in each row."""
    random = np.random.default_rng(seed)
    speed, load = random.uniform([1000, 0.3], [5000, 1], (100, 2)).repeat(len(offsets), axis=0).T
    most, timing = 200 * load, 20 + speed / 250 - 12 * load
    spark = timing + np.tile(offsets, 100)
    torque = most * (1 - 5e-4 * (spark - timing) ** 2) + random.normal(0, 0.3, len(speed))
    return {"speed": speed, "load": load, "spark": spark, "torque": torque}, most, timing


def fit_formula(formula, tables, data):
    *inputs, output = data
    return Tables(formula=formula, tables=tables).fit(data, inputs=inputs, outputs=[output])


def advised_tables(model):
    """The settings that the refusal offers."""
    with pytest.raises(kf.InputError, match="no table is written") as refusal:
        fitted_maps(model)
    return tomllib.loads("\n".join(re.findall(r"\w+ = \{.*?\}", str(refusal.value))))


@pytest.mark.parametrize(
    "efficiency", [{}, {"x": [-30, -20, -10, 0, 10], "start": [0.6, 0.8, 0.95, 1, 0.95], "range": [0, 1]}]
)
@pytest.mark.parametrize("seed", [0, 1, 16])
def test_a_free_efficiency_curve_is_refused_and_the_advice_gives_the_true_tables(efficiency, seed):
    """The curve has more cells than the sweeps have steps, and some seeds put a row on a breakpoint."""
    data, most, timing = spark_sweeps([-24, -18, -12, -6, -2, 2, 7], seed)
    tables = {"KF_OPT": {"x": 4}, "KL_EFF": efficiency, "KF_MBT": {"x": 3, "start": 20}}
    advice = advised_tables(fit_formula(TORQUE, tables, data))
    assert list(advice) == ["KL_EFF"]
    optimum, _, mbt = fitted_maps(fit_formula(TORQUE, tables | advice, data))
    assert optimum(data["speed"], data["load"]) == pytest.approx(most, rel=0.015)
    assert mbt(data["speed"], data["load"]) == pytest.approx(timing, abs=1.5)


@pytest.mark.parametrize("seed", [101, 103, 115])
def test_without_sweeps_no_shape_is_offered_for_a_free_curve(seed):
    tables = {"KF_OPT": {"x": 4}, "KL_EFF": {}, "KF_MBT": {"x": 3, "start": 20}}
    assert advised_tables(fit_formula(TORQUE, tables, spark_sweeps([-10], seed)[0])) == {}


def with_a_known_curve(start, lags):
    efficiency = {"x": list(lags), "start": list(1 - 5e-4 * lags**2), "fixed": True}
    return {"KF_OPT": {"x": 4}, "KL_EFF": efficiency, "KF_MBT": {"x": 3, "start": start}}


@pytest.mark.parametrize("lags", [np.arange(-36, 37, 3.0), np.arange(-30, 16, 3.0)], ids=["wide", "narrow"])
@pytest.mark.parametrize("start", [20, 35, 50])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_without_sweeps_a_known_curve_does_not_separate_torque_from_timing(lags, start, seed):
    data = spark_sweeps([-10], seed)[0]
    with pytest.raises(kf.InputError, match=r"Pin KF_MBT.*such as sweeps"):
        fitted_maps(fit_formula(TORQUE, with_a_known_curve(start, lags), data))


@pytest.mark.parametrize("start", [-10, 10, 45, 70])
@pytest.mark.parametrize("offsets", [[-4, 0, 4], [-20, -15, -10, -5, 0, 5]], ids=["short", "long"])
def test_a_start_that_puts_rows_beyond_a_known_curve_still_gives_the_true_timing(start, offsets):
    data, _, timing = spark_sweeps(offsets)
    tables = with_a_known_curve(start, np.arange(-30, 16, 3.0))
    mbt = fitted_maps(fit_formula(TORQUE, tables, data))[2]
    assert mbt(data["speed"], data["load"]) == pytest.approx(timing, abs=0.5)


def test_a_single_pin_is_not_offered_for_sweeps_with_fewer_steps_than_the_curve_has_cells():
    tables = {"KF_OPT": {"x": 4}, "KL_EFF": {}, "KF_MBT": {"x": 3, "start": 20}}
    with pytest.raises(kf.InputError, match="The data do give the shape") as refusal:
        fitted_maps(fit_formula(TORQUE, tables, spark_sweeps([-20, -15, -10, -5, 0, 5])[0]))
    assert "single pinned cell" not in str(refusal.value)


@pytest.mark.parametrize(
    ("formula", "truth", "pinned"),
    [
        ("A(a) * B(b)", lambda a, b, c: (1 + a) * (2 - b**2), ["B"]),
        ("A(a) + B(b) + C(c)", lambda a, b, c: a + b**2 - c, ["C", "B"]),
        ("A(a, b) * B(b, c)", lambda a, b, c: (1 + a * b) * (2 - b * c), []),
        ("A(a, c) + B(b, c) * a", lambda a, b, c: a * c + (b + c) * a, []),
        ("B(a - A(b))", lambda a, b, c: np.cos(2 * (a - 0.3 - 0.3 * b)), ["B"]),
        ("A(a) - A(b)", lambda a, b, c: a**2 - b**2, []),
    ],
)
def test_any_formula_in_which_a_change_can_be_undone_is_refused(formula, truth, pinned):
    random = np.random.default_rng(0)
    a, b, c = random.uniform(0, 1, (3, 400))
    data = {"a": a, "b": b, "c": c, "z": truth(a, b, c) + random.normal(0, 0.01, 400)}
    tables = {label: {"x": 5} for label in "ABC" if label in formula}
    model = fit_formula(formula, tables, data)
    assert model.predict(data)["z"] == pytest.approx(truth(a, b, c), abs=0.05)
    advice = advised_tables(model)
    assert list(advice) == pinned
    if advice:
        model = fit_formula(formula, tables | advice, data)
        assert len(fitted_maps(model)) == len(tables)
        assert model.predict(data)["z"] == pytest.approx(truth(a, b, c), abs=0.05)


def test_tables_that_other_inputs_tell_apart_are_written():
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 300))
    data = {"a": a, "b": b, "z": 2 * a + 3 * b}
    offset, gain = fitted_maps(fit_formula("A(a) + B(a) * b", {"A": {}, "B": {}}, data))
    assert offset(a) == pytest.approx(2 * a, abs=1e-3)
    assert gain(a) == pytest.approx(3, abs=1e-3)


def test_a_study_writes_no_undetermined_tables(tmp_path):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 60))
    kf.formats.write_table(tmp_path / "bench.csv", kf.Dataset({"a": a, "b": b, "z": a * b}))
    (tmp_path / "study.toml").write_text(
        '[data]\nfile = "bench.csv"\n[model]\nkind = "tables"\ninputs = ["a", "b"]\noutputs = ["z"]\n'
        'formula = "A(a) * B(b)"\ntables = { A = { x = 3 }, B = { x = 3 } }\n'
    )
    with pytest.raises(kf.InputError, match="Pin B"):
        kf.run(tmp_path / "study.toml", tmp_path / "run")
    assert not list(tmp_path.rglob("*.dcm"))


SPEEDS, LOADS = np.linspace(1000, 6000, 6), np.linspace(20, 100, 5)


def fuel_factor(**table):
    """A map from a log that misses high speeds and high loads; its model; and the truth in each cell."""

    def truth(speed, load):
        return 1.1 - 4e-5 * (speed - 1000) - 1e-3 * (load - 20)

    random = np.random.default_rng(0)
    speed, load = random.uniform([1000, 20], [4200, 65], (400, 2)).T
    data = {"speed": speed, "load": load, "factor": truth(speed, load) + random.normal(0, 0.002, 400)}
    recipe = Tables(tables={"KF": {"x": list(SPEEDS), "y": list(LOADS)} | table})
    model = recipe.fit(data, inputs=["speed", "load"], outputs=["factor"])
    return fitted_tables(model)[0], model, truth(*np.meshgrid(SPEEDS, LOADS))


@pytest.mark.parametrize(
    "start", [None, 1.0, list(SPEEDS / 5000), np.outer(LOADS / 50, SPEEDS / 5000).tolist()]
)
def test_cells_without_hits_are_not_extrapolated_and_the_model_is_the_written_table(start):
    table, model, truth = fuel_factor(start=start)
    empty = table.hits == 0
    assert empty.sum() == 18
    assert table.values[~empty] == pytest.approx(truth[~empty], abs=0.002)
    if start is None:
        assert np.ptp(table.values) == np.ptp(table.values[~empty])
    else:
        assert table.values[empty] == pytest.approx(np.broadcast_to(start, empty.shape)[empty], abs=1e-12)
    speed, load = np.random.default_rng(1).uniform([1000, 20], [6000, 100], (50, 2)).T
    written = RegularGridInterpolator((LOADS, SPEEDS), table.map.values)((load, speed))
    assert model.predict({"speed": speed, "load": load})["factor"] == pytest.approx(written)
    corner = {"speed": [6000], "load": [100]}
    assert model.predict_std(corner)["factor"] > abs(table.values - truth)[-1, -1] / 2


def test_a_start_in_empty_cells_yields_to_monotonicity():
    table, _, truth = fuel_factor(start=1.0, monotonic={"x": "falling", "y": "falling"})
    assert np.diff(table.values, axis=0).max() <= 0
    assert np.diff(table.values, axis=1).max() <= 0
    assert table.values[table.hits > 0] == pytest.approx(truth[table.hits > 0], abs=0.002)


def test_a_formula_converts_inputs_in_different_units():
    inlet, exhaust = np.random.default_rng(0).uniform([1, 100], [2, 220], (80, 2)).T
    data = {"p_in [bar]": inlet, "p_exh [kPa]": exhaust, "loss": 3 * exhaust / (100 * inlet)}
    channels = {"inputs": ["p_in", "p_exh"], "outputs": ["loss"]}
    model = Tables(formula="KL(p_exh / p_in)", tables={"KL": {"x": [0.5, 1, 2.2]}}).fit(data, **channels)
    assert kf.models.fitted_maps(model)[0].values == pytest.approx([1.5, 3, 6.6], abs=0.01)
    with pytest.raises(kf.InputError, match="mixes kPa and bar"):
        Tables(formula="KL(p_exh - p_in)", tables={"KL": {"x": [-100, 0, 120]}}).fit(data, **channels)
