"""Correcting the tables of a dataset from a log."""

import json
import tomllib

import numpy as np
import pytest
import ve_log
from hypothesis import given, settings
from hypothesis import strategies as st

import kennfeld as kf
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.storable import ConvertedValues
from kennfeld.models import Tables, fitted_tables
from kennfeld.study.demo import copy_demo
from kennfeld.study.preview import preview

AXIS = np.arange(10.0)
RIPPLED = 50 + 4 * (-1) ** np.arange(10) + 0.013


def corrected(change, *, spikes=0, base=RIPPLED, storable=None, recipe=None, **table):
    """A curve from rows that reach only to the cell at 6, and lie `change(x)` above the base."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 6.3, 400)
    y = np.interp(x, AXIS, base) + change(x) + random.normal(0, 0.1, 400)
    y[:spikes] += random.uniform(3, 30, spikes)
    curves = {"KL": kf.Map("KL", AXIS, None, base, storable=storable)}
    tables = Tables(tables={"KL": table}, base=curves, **recipe or {})
    return fitted_tables(tables.fit({"speed": x, "y": y}, inputs=["speed"], outputs=["y"]))[0]


def test_the_demos_table_is_right_where_visited_and_untouched_elsewhere(tmp_path):
    ((study, out),) = copy_demo("ve-table", tmp_path)
    assert preview(study, tmp_path).problem == ""
    result = kf.run(study, out)
    (table,) = fitted_tables(result.model)
    written = kf.formats.read_calibration(out / "tables.dcm")
    values = written["VE"].values
    well_visited = table.hits >= 50
    assert well_visited.sum() > 25
    assert np.abs(ve_log.BASE / ve_log.TRUE - 1)[well_visited].max() > 0.08
    assert np.abs(values / ve_log.TRUE - 1)[well_visited].max() < 0.007
    assert np.array_equal(values[table.hits < 10], ve_log.BASE[table.hits < 10])
    assert np.array_equal(written["LAMBDA_TARGET"].values, ve_log.TARGET)
    assert 0.01 < table.spikes / table.hits.sum() < 0.03
    assert json.loads((out / "results.json").read_text("utf-8"))["tables"][0]["base"] == ve_log.BASE.tolist()
    assert all(word in (out / "report.html").read_text("utf-8") for word in ("Change", "Standard error"))


def test_smoothness_applies_to_the_change_and_keeps_the_ripple_of_the_base():
    table = corrected(lambda x: 2.0, smoothness=1000)
    assert table.values[:7] == pytest.approx(RIPPLED[:7] + 2, abs=0.03)
    assert np.array_equal(table.values[7:], RIPPLED[7:])
    assert np.isnan(table.standard_errors[7:]).all()


def test_spikes_on_one_side_do_not_bias_the_table():
    table = corrected(lambda x: x, spikes=40)
    assert table.spikes == 40
    assert table.values[:7] == pytest.approx(RIPPLED[:7] + AXIS[:7], abs=0.05)
    assert corrected(lambda x: x, spikes=40, recipe={"robust": False}).values[3] > RIPPLED[3] + 3.5


def test_a_large_error_in_one_cell_is_no_spike_even_where_a_limit_holds_it_back():
    def bump(x):
        return np.interp(x, [2, 3, 4], [0, 15, 0])

    assert corrected(bump).values[3] == pytest.approx(RIPPLED[3] + 15, abs=0.1)
    limited = corrected(bump, max_change=5)
    assert (limited.spikes, limited.values[3]) == (0, pytest.approx(RIPPLED[3] + 5))
    assert limited.at_limit[3]


def test_cells_with_too_few_hits_and_locked_cells_stay_and_pinned_cells_are_set():
    table = corrected(
        lambda x: 2.0, min_hits=45, locked=[{"speed": [2, 3]}], pinned=[{"at": [8], "value": 7}]
    )
    assert 0 < table.hits[0] < 45
    assert np.array_equal(table.values[[0, 2, 3, 7, 9]], RIPPLED[[0, 2, 3, 7, 9]])
    assert table.values[8] == 7
    assert table.values[5] == pytest.approx(RIPPLED[5] + 2, abs=0.3)


@settings(max_examples=12, deadline=None)
@given(
    slope=st.floats(-4, 4),
    max_step=st.floats(1.2, 3),
    resolution=st.sampled_from([0.1, 0.25, 0.375]),
    is_monotonic=st.booleans(),
)
def test_every_rule_holds_in_the_rounded_table_also_beside_unvisited_cells(
    slope, max_step, resolution, is_monotonic
):
    base = 50.013 + 0.7 * AXIS
    rules = {"max_step": max_step, "max_change": 6, "range": [47, 70], "resolution": resolution}
    monotonic = {"speed": "rising"} if is_monotonic else {}
    values = corrected(lambda x: slope * x, base=base, monotonic=monotonic, **rules).values
    assert np.array_equal(values[7:], base[7:])
    assert np.abs(np.diff(values)).max() <= max_step + 1e-9
    assert np.abs(values - base).max() <= 6 + 1e-9
    assert values.min() >= 47
    assert values[:7] / resolution == pytest.approx(np.round(values[:7] / resolution), abs=1e-9)
    assert not is_monotonic or np.diff(values).min() >= 0


def test_a_slope_is_limited():
    table = corrected(lambda x: 3 * np.minimum(x, 2), base=np.full(10, 50.0), max_slope={"x": 2})
    assert np.abs(np.diff(table.values)).max() == pytest.approx(2)


def test_values_are_those_that_the_ecu_can_store():
    storable = ConvertedValues(data_type="UBYTE", limits=(0, 56), raw_range=(0, 255), numerator=(0.75, 0.5))
    values = corrected(lambda x: 2 * x, base=np.full(10, 50.0), storable=storable).values
    assert values.tolist() == [50, 52.25, 53.75, 56, 56, 56, 56, 50, 50, 50]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [0, 5, 9]}, "other x breakpoints"),
        ({"range": [0, 10], "max_change": 1}, "at speed = 0, no value meets"),
        ({"pinned": [{"at": [0.5], "value": 50}]}, r"no cell lies at \[0.5\]"),
        ({"pinned": [{"at": [1], "value": 0}], "max_change": 3}, "not a value that the cell can hold"),
        ({"locked": [{"sped": 1}]}, 'did you mean "speed"'),
        ({"locked": True}, "no table to fit"),
        ({"place_breakpoints": True}, "place_breakpoints"),
    ],
)
def test_wrong_settings_name_their_cause(table, message):
    with pytest.raises(kf.InputError, match=message):
        corrected(lambda x: 0.0, **table)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The demo's, on a shorter log."""
    ((path, _),) = copy_demo("ve-table", tmp_path)
    kf.formats.write_table(tmp_path / "log.csv", ve_log.drive(1, rows=400))
    monkeypatch.chdir(tmp_path)
    return tomllib.loads(path.read_text("utf-8"))


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("model", {"inputs": ["map", "rpm"]}, "order of the axes"),
        ("model", {"tables": {"VEE": {}}}, 'no table "VEE".*"VE"'),
        ("model", {"inputs": ["rpm"]}, "it is a map"),
        ("channels", {"map": {"unit": "bar"}}, 'use "kPa"'),
        ("channels", {"needed": "VE(map, rpm)"}, "x axis of VE.*cannot be converted"),
        ("channels", {"needed": "VE(rpm)"}, "VE is a map"),
        ("channels", {"needed": "LAMBDA_TARGT(rpm, map)"}, "LAMBDA_TARGET"),
    ],
)
def test_mistakes_in_a_study_name_their_cause(study, section, changes, message):
    study[section] |= changes
    with pytest.raises(kf.InputError, match=message):
        kf.run(kf.Study(**study))


def test_a_label_may_have_several_parts():
    base = {"Air.KL[0]": kf.Map("Air.KL[0]", [0, 9], None, [1, 2])}
    entries = {"y": ChannelSettings(source="2 * Air.KL[0](x)")}
    data, _ = define_channels(kf.Dataset({"x": AXIS}), entries, base=base)
    model = Tables(tables={"Air.KL[0]": {}}, base=base).fit(data, inputs=["x"], outputs=["y"])
    assert fitted_tables(model)[0].values == pytest.approx([2, 4], abs=1e-3)


def test_a_saved_correction_is_used_again_only_with_the_dataset_that_it_began_at(study):
    first = kf.run(kf.Study(**study), "first").folder
    study["model"] = {"file": "first/model.kfm"}
    again = kf.run(kf.Study(**study), "again").folder
    assert (again / "tables.dcm").read_bytes() == (first / "tables.dcm").read_bytes()
    study["ecu"]["dataset"] = "first/tables.dcm"
    with pytest.raises(kf.InputError, match="looks up other values"):
        kf.run(kf.Study(**study), "later")


def test_a_lookup_converts_its_operands_and_has_the_unit_of_its_table():
    curve = kf.Map("KL", [100, 200], None, [10, 30], kf.Channel("flow", "g/s"), (kf.Channel("p", "kPa"),))
    entries = {"flow": ChannelSettings(source="KL(boost)", unit="kg/h")}
    data, _ = define_channels(kf.Dataset({"boost [bar]": [1.5, 9, np.nan]}), entries, base={"KL": curve})
    assert data["flow"] == pytest.approx([72, 108, np.nan], nan_ok=True)


def test_a_model_keeps_the_tables_that_its_inputs_look_up_and_limits_can_use_them(study, tmp_path):
    study["data"]["keep"] = ["LAMBDA_TARGET(rpm, map) > 0.95"]
    study["channels"] = {"ve": "VE(rpm, map)", "air": "0.01 * map * ve"}
    study["model"] = {"kind": "polynomial", "degree": 2, "inputs": ["ve", "map"], "outputs": ["air"]}
    result = kf.run(kf.Study(**study))
    assert result.data["map"].max() < 75
    (tmp_path / "ve.dcm").rename(tmp_path / "moved.dcm")
    air = kf.load(result.folder / "model.kfm").predict({"rpm": [2000], "map [bar]": [0.5]})["air"]
    assert air == pytest.approx(0.5 * ve_log.BASE[3, 3])

    study["ecu"]["dataset"] = "moved.dcm"
    study["channels"] = {"ve": "VE(rpm, map)", "power": "rpm * map"}
    study["model"] |= {"inputs": ["rpm", "map"], "outputs": ["power"]}
    study["optimize"] = {"maximize": "power", "limits": ["ve <= 78"]}
    best = kf.run(kf.Study(**study)).optimisation.best()
    assert kf.formats.read_calibration("moved.dcm")["VE"](best["rpm"], best["map"]) == pytest.approx(
        78, abs=0.05
    )


def test_a_formula_reads_other_tables_and_values_of_the_dataset_and_writes_its_parameters(study, tmp_path):
    with (tmp_path / "ve.dcm").open("a") as file:
        file.write("\nFESTWERT GAIN\n   WERT 1.0\nEND\n\nFESTWERT OFFSET\n   WERT 5.0\nEND\n")
    speed, pressure = np.random.default_rng(0).uniform([800, 20], [6000, 100], (50, 2)).T
    kf.formats.write_table(tmp_path / "points.csv", kf.Dataset({"rpm": speed, "map": pressure}))
    study["data"] = {"file": "points.csv"}
    study["channels"] = {"y": "1.25 * VE(rpm, map) + 5 + 0.001 * rpm"}
    study["model"] |= {"outputs": ["y"], "tables": {}, "parameters": {"GAIN": {}, "NEW": {"start": 0}}}
    study["model"]["formula"] = "GAIN * VE(rpm, map) + OFFSET + NEW * rpm"
    written = kf.formats.read_calibration(kf.run(kf.Study(**study)).folder / "tables.dcm")
    values = [written.parameters[name].values.item() for name in ("GAIN", "OFFSET", "NEW")]
    assert values == pytest.approx([1.25, 5, 0.001], rel=1e-4)
    assert np.array_equal(written["VE"].values, ve_log.BASE)
