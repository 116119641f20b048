"""Calibrating from a memory image: what is written is what the ECU can store."""

import struct

import numpy as np
import pytest
from ecu_files import block, write_ecu

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps

RAW = np.arange(1.0, 256)
# The conversion, the physical values of the raw numbers 1 to 255, and the raw number of the base.
CONVERSIONS = {
    "offset": ("LINEAR", "COEFFS_LINEAR 0.75 -35.625", 0.75 * RAW - 35.625, 64),
    "reciprocal": ("RAT_FUNC", "COEFFS 0 0 600 0 1 0", 600 / RAW, 50),
    "formula": ("FORM", block("FORMULA", '"X1 * X1 / 64"'), RAW**2 / 64, 28),
}
MAP = {"maps": {"spark": {"label": "KF_SPARK"}}}
FUNCTION = {"functions": {"spark": "KF_SPARK(speed, load) + TRIM"}, "tables": {"KF_SPARK": {}}}


def ecu(folder, conversion="offset", limits="0 40", inputs=("speed", "load")):
    kind, coefficients, _, raw = CONVERSIONS[conversion]
    body = (
        block("COMPU_METHOD", f'ANGLE "" {kind} "" "deg" {coefficients}')
        + block("COMPU_METHOD", 'TENTHS "" LINEAR "" "" COEFFS_LINEAR 0.1 0')
        + block(
            "RECORD_LAYOUT",
            "RL AXIS_PTS_X 1 UWORD INDEX_INCR DIRECT AXIS_PTS_Y 2 UBYTE INDEX_INCR DIRECT "
            "FNC_VALUES 3 UBYTE ROW_DIR DIRECT",
        )
        + block(
            "CHARACTERISTIC",
            f'KF_SPARK "Spark advance" MAP 0x1000 RL 0 ANGLE {limits} '
            + block("AXIS_DESCR", f"STD_AXIS {inputs[0]} NO_COMPU_METHOD 4 0 8000")
            + block("AXIS_DESCR", f"STD_AXIS {inputs[1]} TENTHS 3 0 1"),
        )
        + block("RECORD_LAYOUT", "SINGLE FNC_VALUES 1 UBYTE ROW_DIR DIRECT")
        + block("CHARACTERISTIC", 'TRIM "" VALUE 0x1008 SINGLE 0 TENTHS 0 1')
        + block("CHARACTERISTIC", 'CUBE "" CUBOID 0x1000 RL 0 ANGLE 0 1')
    )
    return write_ecu(folder, body, struct.pack("<4H3B", 1500, 2500, 3500, 4500, 3, 6, 9) + bytes([raw] * 12))


def task(files, form=MAP, **keys):
    image, a2l = files
    if keys:
        form = {"maps": {"spark": {"label": "KF_SPARK", **keys}}}
    usual = {"minimize": "fuel", "limits": ["knock <= 1"], "axes": ["speed", "load"], "fixed": {"cam": 20}}
    return Calibrate(base=image, a2l=a2l, **usual, **form)


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("form", [MAP, FUNCTION], ids=["map", "function"])
def test_values_are_storable_and_within_the_limits(model, tmp_path, conversion, form):
    found = optimise_maps(model, task(ecu(tmp_path, conversion, limits="0 25.1"), form))
    values = found["KF_SPARK"].values
    storable = CONVERSIONS[conversion][2]
    assert np.isin(values, storable).all()
    assert values.max() == storable[storable <= 25.1].max()
    assert len(np.unique(values)) > 3


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_rules_between_cells_hold_after_rounding(model, tmp_path, conversion):
    keys = {"max_step": 2.6, "monotonic": {"speed": "rising"}, "locked": [{"speed": 1500, "load": 0.3}]}
    values = optimise_maps(model, task(ecu(tmp_path, conversion, limits="0 30"), **keys))["KF_SPARK"].values
    _, _, storable, raw = CONVERSIONS[conversion]
    assert np.isin(values, storable).all()
    assert values[0, 0] == storable[raw - 1]
    assert 1 < abs(np.diff(values, axis=1)).max() <= 2.6
    assert abs(np.diff(values, axis=0)).max() <= 2.6
    assert np.diff(values, axis=1).min() >= 0


@pytest.mark.parametrize(
    ("description", "keys", "message"),
    [
        ({"inputs": ("load", "speed")}, {}, '"speed" is given as the x axis of KF_SPARK'),
        ({"limits": "0 40 READ_ONLY"}, {}, "read-only"),
        ({}, {"resolution": 0.5}, "cannot store 11.5 in KF_SPARK.*remove resolution"),
        ({}, {"levels": [10.125, 20]}, "cannot store 20 in KF_SPARK; the nearest value is 19.875"),
        ({}, {"range": [45, 50]}, "limits of 0 to 40 leave no choice"),
        ({}, {"pinned": [{"at": [1500, 0.3], "value": 12}]}, "must be a value that the map can hold"),
        ({}, {"label": "CUBE"}, "CUBE: its type CUBOID is not supported"),
    ],
)
def test_what_contradicts_the_description_is_refused(model, tmp_path, description, keys, message):
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(model, task(ecu(tmp_path, **description), **keys))


@pytest.mark.parametrize(
    ("name", "message"),
    [("TRIMM", 'did you mean "TRIM"'), ("CUBE", "CUBE: its type CUBOID is not supported")],
)
def test_a_single_value_that_cannot_be_used_is_explained(model, tmp_path, name, message):
    form = FUNCTION | {"functions": {"spark": f"KF_SPARK(speed, load) + {name}"}}
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(model, task(ecu(tmp_path), form))


STUDY = """
[ecu]
dataset = "ecu.hex"
a2l = "ecu.a2l"

[model]
file = "engine.kfm"

[calibrate]
minimize = "fuel"
limits = ["knock <= 1"]
axes = ["speed", "load"]
maps.cam = { label = "KF_CAM", new = true, x = 2, y = 2 }
maps.spark = { label = "KF_SPARK" }
"""


def test_a_study_on_an_image_writes_datasets_and_follows_its_description(model, tmp_path):
    image, _ = ecu(tmp_path, "reciprocal")
    before = image.read_bytes()
    model.save(tmp_path / "engine.kfm")
    study = tmp_path / "study.toml"
    study.write_text(STUDY)
    folder = kf.run(study).folder
    for name in ("maps.dcm", "maps.cdfx", "changed.dcm", "changed.cdfx"):
        assert np.isin(kf.read_calibration(folder / name)["KF_SPARK"].values, 600 / RAW).all()
        assert "KF_CAM" in kf.read_calibration(folder / name)
    assert not list(folder.glob("*.hex"))
    assert image.read_bytes() == before
    assert "UBYTE" in (folder / "report.html").read_text("utf-8")
    assert not kf.evaluate(study, [folder / "maps.dcm"]).failure

    ecu(tmp_path, "reciprocal", limits="0 15")  # only the A2L differs, and the cached maps must not serve
    assert kf.read_calibration(kf.run(study).folder / "maps.dcm")["KF_SPARK"].values.max() == 15


def test_the_files_of_a_study_on_an_image_hold_what_its_functions_read(model, tmp_path):
    ecu(tmp_path)
    model.save(tmp_path / "engine.kfm")
    study = tmp_path / "study.toml"
    function = 'functions.spark = "KF_SPARK(speed, load) + TRIM + KL_NEW(speed)"\n'
    tables = "tables.KL_NEW = { x = 2 }\nfixed = { cam = 20 }\n"
    study.write_text(STUDY[: STUDY.index("maps.cam")] + function + tables)
    folder = kf.run(study).folder
    for name in ("maps.dcm", "maps.cdfx"):
        assert kf.read_calibration(folder / name).labels == {"KF_SPARK", "TRIM", "KL_NEW"}
    assert kf.read_calibration(folder / "changed.dcm").labels == {"KL_NEW"}
    assert not kf.evaluate(study, [folder / "maps.dcm"]).failure
