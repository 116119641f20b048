"""Scalars in a function. The best spark is 12 + speed / 500 + 1.3 * altitude, so the best gain is 1.3."""

import json
import struct

import numpy as np
import pytest
from ecu_files import block, write_ecu

import kennfeld as kf
from kennfeld import InputError, Map
from kennfeld.calibrate import Calibrate, optimise_maps

INPUTS = ["speed", "altitude", "spark"]
TASK = {
    "minimize": "fuel",
    "axes": {"speed": [1000, 3000, 5000], "altitude": [0, 1.5, 3]},
    "functions": {"spark": "KL(speed) + GAIN * altitude"},
    "tables": {"KL": {}},
    "parameters": {"GAIN": {"start": 0.8, "range": [0, 2]}},
}
BEST_CURVE = Map("KL", [1000, 3000, 5000], None, [14, 18, 22])


@pytest.fixture(scope="module")
def model():
    speed, altitude, spark = np.mgrid[1000:5001:1000, 0:4, 0:41:10].reshape(3, -1)
    fuel = 250 + 0.1 * (spark - 12 - speed / 500 - 1.3 * altitude) ** 2
    data = {"speed": speed, "altitude": altitude, "spark [deg]": spark, "fuel": fuel}
    return kf.models.Polynomial(degree=2).fit(data, inputs=INPUTS, outputs=["fuel"])


@pytest.fixture
def study(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("engine.kfm")
    kf.formats.write_maps("base.dcm", [BEST_CURVE])
    with (tmp_path / "base.dcm").open("a") as file:
        file.write("\nFESTWERT GAIN\n  WERT 0.25\nEND\n")
    return lambda **keys: kf.Study(model={"file": "engine.kfm"}, calibrate=TASK | keys, export={})


def optimised(model, **keys):
    return optimise_maps(model, Calibrate(**TASK | keys))


def value_in(path, label="GAIN"):
    return kf.read_calibration(path).parameters[label].values.item()


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"start": 0.8, "range": [0, 2]}, 1.3),
        ({"start": 0}, 1.3),
        ({"start": 0.8, "range": [0, 1]}, 1),
        ({"start": 0.8, "resolution": 0.25}, 1.25),
        ({"start": 0.8, "fixed": True}, 0.8),
        ({"start": 0.8, "pinned": 1.1}, 1.1),
    ],
)
def test_gain_and_curve_reach_the_known_optimum(model, own, expected):
    found = optimised(model, parameters={"GAIN": own})
    assert found.parameters == {"GAIN": pytest.approx(expected, abs=0.02)}
    at_middle_altitude = found["KL"].values + 1.5 * expected
    assert at_middle_altitude == pytest.approx(BEST_CURVE.values + 1.5 * 1.3, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "start", "expected"),
    [
        ("P", 5, 18 + 1.5 * 1.3),
        ("KL(speed) + altitude / P", 2, 1 / 1.3),
        ("KL(speed) + P * ALT(altitude)", 0, 0.13),
        ("KL(speed) + ALT(P * altitude)", 0.5, 0.13),
        ("KL(speed) + altitude * P / 1e6", 1, 1.3e6),
    ],
)
def test_a_parameter_alone_is_found_anywhere_in_a_formula(model, formula, start, expected):
    base = {"KL": BEST_CURVE, "ALT": Map("ALT", [0, 3], None, [0, 30])}
    found = optimised(
        model, functions={"spark": formula}, tables={}, parameters={"P": {"start": start}}, base=base
    )
    assert found.parameters["P"] == pytest.approx(expected, rel=0.03)


def test_the_rounded_value_keeps_a_limit(model):
    # 22 + 3 * GAIN <= 24.9 allows 0.967, whose nearest step of 1 would break it.
    own = {"GAIN": {"start": 0, "resolution": 0.25}}
    found = optimised(model, base={"KL": BEST_CURVE}, tables={}, parameters=own, limits=["spark <= 24.9"])
    assert found.parameters == {"GAIN": 0.75}


def test_limits_that_cannot_be_met_give_no_parameters(model):
    found = optimised(model, base={"KL": BEST_CURVE}, tables={}, limits=["spark <= 20"])
    with pytest.raises(kf.InfeasibleError):
        _ = found.parameters


def test_a_value_of_a_memory_image_is_storable_and_written(study, tmp_path):
    body = (
        block("COMPU_METHOD", 'EIGHTHS "" LINEAR "" "" COEFFS_LINEAR 0.125 0')
        + block("RECORD_LAYOUT", "SINGLE FNC_VALUES 1 UBYTE ROW_DIR DIRECT")
        + block("CHARACTERISTIC", 'GAIN "" VALUE 0x1000 SINGLE 0 EIGHTHS 0 4')
    )
    write_ecu(tmp_path, body, struct.pack("B", 2))
    kf.run(study(base="ecu.hex", a2l="ecu.a2l"))
    assert value_in("study-run/changed.dcm") == value_in("study-run/changed.cdfx") == 1.25


@pytest.mark.parametrize("keys", [{}, {"base": "base.dcm"}, {"base": "base.dcm", "tables": {}}])
def test_a_study_writes_reports_and_exports_the_value(study, tmp_path, keys):
    kf.run(study(parameters={"GAIN": {"start": 0.8, "resolution": 0.3125}}, **keys))
    folder = tmp_path / "study-run"
    for name in ["maps.dcm", "maps.cdfx", *(["changed.dcm"] if keys else [])]:
        assert value_in(folder / name) == 1.25
    summary = json.loads((folder / "results.json").read_text())
    assert summary["calibration"]["parameters"]["GAIN"]["value"] == 1.25
    assert "Parameters" in (folder / "report.html").read_text()
    assert "GAIN_values" in next(folder.rglob("maps.h")).read_text()
    assert "1.25" in next(folder.rglob("maps.c")).read_text()


def test_the_dataset_comes_before_start_and_edits_keep_the_value(study):
    tables = {"KL": {"edits": [{"at": [1000], "value": 13}]}}
    found = kf.run(study(base="base.dcm", tables=tables)).calibration
    assert found.base.scalars[0].value == 0.25
    assert found["KL"].values[0] == 13
    assert found.parameters["GAIN"] == pytest.approx(1.3, abs=0.02)


def test_each_dataset_is_evaluated_with_its_own_value(study, tmp_path):
    (tmp_path / "high.dcm").write_text((tmp_path / "base.dcm").read_text().replace("WERT 0.25", "WERT 2.5"))
    kf.formats.write_maps("without.dcm", [BEST_CURVE])
    result = kf.evaluate(study(limits=["spark <= 26"]), ["base.dcm", "high.dcm", "without.dcm"])
    margins = [each.audit.least_margins["spark <= 26"] for each in result.evaluation.datasets]
    assert margins == pytest.approx([26 - 22 - 3 * gain for gain in (0.25, 2.5, 0.8)])
    assert '"the range of GAIN" is missed by 0.5' in result.failure
    assert "it lacks GAIN" in (result.folder / "evaluation.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"parameters": {"GAIN": {}}}, "parameters.GAIN.*give it a start"),
        ({"parameters": {"GAIN": {"start": 1}, "IDLE": {"start": 1}}}, "no function names it"),
        ({"parameters": {"Speed": {"start": 1}}}, "has that name"),
        ({"parameters": {"KL": {"start": 1}}}, "both a table and a value"),
        ({"parameters": {"gain": {"start": 1}}, "base": "base.dcm"}, 'the base spells it "GAIN"'),
        ({"parameters": {"GAIN": {"start": 1, "fixed": True}}, "base": "base.dcm"}, "the dataset's 0.25"),
        ({"parameters": {"GAIN": {"start": 1, "fixed": True, "pinned": 2}}}, "both fixed and pinned"),
        ({"parameters": {"GAIN": {"start": 1, "range": [0, 2], "pinned": 3}}}, "pinned: 3 .* from 0 to 2"),
    ],
)
def test_mistakes_are_named(model, study, keys, message):
    with pytest.raises(InputError, match=message):
        optimised(model, **keys)
