"""Correcting the tables of a memory image from simulated readings."""

import struct

import numpy as np
import pytest
from ecu_files import block, write_ecu

import kennfeld as kf

DESCRIPTION = (
    block("COMPU_METHOD", 'RECIPROCAL "" RAT_FUNC "" "" COEFFS 0 0 8000 0 1 0')
    + block("RECORD_LAYOUT", "CURVE AXIS_PTS_X 1 UWORD INDEX_INCR DIRECT FNC_VALUES 2 UBYTE ROW_DIR DIRECT")
    + block("RECORD_LAYOUT", "SINGLE FNC_VALUES 1 FLOAT32_IEEE ROW_DIR DIRECT")
    + block(
        "CHARACTERISTIC",
        'VE "" CURVE 0x1000 CURVE 0 RECIPROCAL 40 100 '
        + block("AXIS_DESCR", "STD_AXIS rpm NO_COMPU_METHOD 4 0 8000"),
    )
    + block("CHARACTERISTIC", 'GAIN "" VALUE 0x100C SINGLE 0 NO_COMPU_METHOD 0 2')
)
STUDY = """
[ecu]
dataset = "ecu.hex"
a2l = "ecu.a2l"

[data]
file = "log.csv"

[model]
kind = "tables"
inputs = ["rpm", "heat"]
outputs = ["needed"]
formula = "VE(rpm) + GAIN * heat"
tables.VE = {}
parameters.GAIN = {}
"""


def test_fitted_values_are_those_that_the_ecu_can_store(tmp_path):
    write_ecu(tmp_path, DESCRIPTION, struct.pack("<4H4Bf", 1000, 2000, 3000, 4000, 100, 100, 100, 100, 0.1))
    rpm, heat, noise = np.random.default_rng(0).uniform([1000, -1, -0.1], [3000, 1, 0.1], (300, 3)).T
    needed = 70 + rpm / 150 + 0.7 * heat + noise
    kf.formats.write_table(tmp_path / "log.csv", kf.Dataset({"rpm": rpm, "heat": heat, "needed": needed}))
    (tmp_path / "study.toml").write_text(STUDY)

    folder = kf.run(tmp_path / "study.toml").folder
    assert "as UBYTE, from 40 to 100 in uneven steps" in (folder / "report.html").read_text("utf-8")
    fitted = kf.read_calibration(folder / "tables.dcm")
    # The true 76.67, 83.33 and 90 are the raw numbers 104.3, 96 and 88.9. The last cell was not visited.
    assert fitted["VE"].values.tolist() == [8000 / 104, 8000 / 96, 8000 / 89, 80]
    gain = fitted.parameters["GAIN"].values.item()
    assert gain == pytest.approx(0.7, abs=0.05)
    assert gain == float(np.float32(gain))
