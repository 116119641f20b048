"""`delay`, `lowpass` and `ddt` in the formulas of a log."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kennfeld as kf
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.formats.prepare.combining import stack
from kennfeld.models.dynamic.trips import Sampling

NAN = np.nan


def with_channel(log, formula, unit=""):
    return define_channels(log, {"new": ChannelSettings(source=formula, unit=unit)})[0]


def ramp(time, source="log"):
    return Dataset({"time [s]": time, "boost [kPa]": 100 + 20 * np.asarray(time)}, source=source)


def test_a_delay_gives_the_earlier_reading():
    log = ramp(np.arange(5) / 10)
    for formula in ("delay(boost, 0.2)", "delay(boost, 200 ms)"):
        data = with_channel(log, formula)
        assert_allclose(data["new"], [NAN, NAN, 100, 102, 104])
        assert data.unit("new") == "kPa"


def test_a_delay_may_depend_on_the_row():
    log = Dataset({"time [s]": [0, 1, 2, 3], "x": [5, 6, 7, 8], "lag [ms]": [0, 1000, NAN, 2000]})
    assert_allclose(with_channel(log, "delay(x, lag)")["new"], [5, 5, NAN, 6])


def test_a_filtered_step_is_exponential_at_uneven_times():
    time = np.array([0, 0.1, 0.25, 0.3, 0.7, 1.0])
    log = Dataset({"time [s]": time, "x": [0, 1, 1, 1, 1, 1]})
    assert_allclose(with_channel(log, "lowpass(x, 0.5)")["new"], 1 - np.exp(-time / 0.5))
    assert_allclose(with_channel(log, "lowpass(x, 0)")["new"], log["x"])


@pytest.mark.parametrize(
    ("header", "unit", "expected", "shown"),
    [
        ("x [kPa]", "", 20, "kPa/s"),
        ("x [kPa]", "bar/s", 0.2, "bar/s"),
        ("x [degC]", "K/min", 1200, "K/min"),
        ("x [rpm]", "", 20, "rpm/s"),
    ],
)
def test_a_derivative_is_per_second_whatever_the_clock_counts(header, unit, expected, shown):
    log = Dataset({"time [ms]": [0, 100, 200], header: [50, 52, 54]})
    data = with_channel(log, "ddt(x)", unit)
    assert_allclose(data["new"], [NAN, expected, expected])
    assert data.unit("new") == shown


def test_empty_cells_and_repeated_instants_are_no_steps():
    log = Dataset({"time [s]": [0, 1, 2, 2, 3, 4], "x": [0, NAN, 4, 4, NAN, 10]})
    assert_allclose(with_channel(log, "ddt(x)")["new"], [NAN, NAN, 2, 2, 2, 3])


@pytest.mark.parametrize("formula", ["ddt(boost)", "lowpass(boost, 30)", "delay(boost, 0.3)"])
def test_nothing_is_carried_over_a_gap_or_into_the_next_file(formula):
    first = ramp(np.arange(30) / 10, "a.csv")
    later = ramp(60 + np.arange(30) / 10, "b.csv")
    alone = [with_channel(log, formula)["new"] for log in (first, later)]
    with_gap = ramp(np.concatenate([first["time"], later["time"]]))
    assert_allclose(with_channel(with_gap, formula)["new"], np.concatenate(alone))
    assert_allclose(with_channel(stack([later, first]), formula)["new"], np.concatenate(alone[::-1]))


def test_no_value_depends_on_a_later_row():
    log = Dataset({"time [s]": np.arange(50) / 10, "x": np.random.default_rng(0).normal(size=50)})
    formula = "ddt(lowpass(delay(x, 0.25), 0.4))"
    whole = with_channel(log, formula)["new"]
    assert_allclose(with_channel(log.select(np.arange(30)), formula)["new"], whole[:30])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("delay(boost, -1)", "future"),
        ("lowpass(boost)", r"write lowpass\(x, seconds\)"),
        ("ddt()", r"write ddt\(x\)"),
        ("delay(0.3, boost)", r"write delay\(x, seconds\)"),
        ("delay(boost, 3 kPa)", "cannot be converted"),
    ],
)
def test_wrong_calls_are_explained(formula, message):
    with pytest.raises(InputError, match=message):
        with_channel(ramp([0, 1, 2]), formula)


def test_a_table_without_a_clock_is_refused():
    with pytest.raises(InputError, match="no channel named time"):
        with_channel(Dataset({"x": [1, 2]}), "ddt(x)")


def test_trips_have_the_functions_too():
    log = ramp(np.arange(40) / 2)
    _, derivations = define_channels(log, {"rate": ChannelSettings(source="ddt(boost)")})
    (stretch,) = Sampling(derivations=derivations).stretches(log, ["rate"])
    assert_allclose(stretch["rate"][1:], 20)


@pytest.fixture
def study(tmp_path):
    """Two logs with a clock of an odd name and no unit, in which y is three times the slope of x."""
    for seed, name in enumerate(("a.csv", "b.csv")):
        x = np.cumsum(np.random.default_rng(seed).normal(size=60))
        columns = {"tick": 100 * np.arange(60), "x [kPa]": x, "y": 30 * np.diff(x, prepend=0)}
        kf.formats.write_table(tmp_path / name, Dataset(columns | {"gear": np.arange(60) % 3}))
    return {
        "data": {"file": str(tmp_path / "*.csv"), "time": "tick", "keep": ["gear > 0", "ddt(x) < 0.1 bar/s"]},
        "channels": {"tick": {"unit": "ms"}, "rate": "ddt(x)"},
        "model": {"kind": "polynomial", "degree": 1, "inputs": ["rate"], "outputs": ["y"]},
    }


def test_a_study_computes_them_before_rows_are_left_out_and_its_model_repeats_them(study, tmp_path):
    result = kf.run(kf.Study(**study), tmp_path / "out")
    assert_allclose(3 * result.data["rate"], result.data["y"], atol=1e-6)
    assert 5 < result.data["rate"].max() < 10
    raw = kf.read(tmp_path / "b.csv")
    predicted = kf.load(tmp_path / "out" / "model.kfm").predict(raw)["y"]
    assert np.isnan(predicted[0])
    assert_allclose(predicted[1:], raw["y"][1:], atol=1e-6)


def test_a_limit_on_a_model_cannot_use_them(study, tmp_path):
    study["channels"]["smooth"] = "lowpass(y, 1)"
    optimize = {"minimize": "y", "limits": ["smooth <= 1"]}
    with pytest.raises(InputError, match="no order in time"):
        kf.run(kf.Study(**study, optimize=optimize), tmp_path / "out")
