"""The export of a calibration computes what its audit did."""

from itertools import product

import numpy as np
import pytest
from exported import in_c, in_onnx, self_test

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.core.archive import pack
from kennfeld.export import Export, export
from kennfeld.models import Polynomial

INPUTS = ["speed", "altitude", "oil", "spark"]
AXES = {"speed": [1000, 3000, 5000], "altitude": [0, 3000]}


@pytest.fixture(scope="module")
def model():
    levels = [AXES["speed"], [0, 1500, 3000], [60, 80, 100], range(0, 41, 10)]
    speed, altitude, oil, spark = np.transpose(list(product(*levels)))
    data = {"speed [rpm]": speed, "altitude [m]": altitude, "oil": oil, "spark [deg]": spark}
    data["fuel"] = 250 + 0.1 * (spark - 5 - speed / 200 - altitude / 1000) ** 2
    return Polynomial(degree=2).fit(data, inputs=INPUTS, outputs=["fuel"])


def test_functions_are_exported_with_kept_tables_parameters_and_edits(model, tmp_path):
    kf.formats.write_maps(tmp_path / "base.dcm", [kf.Map("KL_ALT", [0, 3000], None, [0, 1])])
    with (tmp_path / "base.dcm").open("a") as file:
        file.write("\nFESTWERT K_GAIN\n WERT 3\nEND\n")
    settings = Calibrate(
        minimize="fuel",
        axes=AXES,
        fixed={"oil": 80},
        base=tmp_path / "base.dcm",
        functions={"spark": "KL(speed) + K_GAIN * KL_ALT(altitude) + (oil - 80) / 10"},
        tables={"KL": {"resolution": 1, "edits": [{"at": [3000], "value": 22}]}},
        derived={"KF_FUEL": "fuel"},
    )
    calibration = optimise_maps(model, settings)
    assert pack(calibration)  # as a study's cache does
    exported = export(calibration)
    exported.write(tmp_path)
    assert exported.parts[0].labels == ("KL", "KL_ALT", "KF_FUEL", "K_GAIN")
    found, status = in_c(tmp_path, [[1000, 0, 80], [3000, 1500, 80], [3000, 1500, 90]], 2, np.float32)
    assert found[:, 0] == pytest.approx([10, 22 + 1.5, 22 + 1.5 + 1])
    assert found[0, 1] == pytest.approx(250, abs=0.01)
    assert status.tolist() == [0, 0, 1]
    assert "passed" in self_test(tmp_path).stdout


def test_functions_that_failed_their_audit_are_not_exported(model):
    settings = Calibrate(
        minimize="fuel",
        limits=["fuel <= 255"],
        axes=AXES,
        fixed={"oil": 80},
        functions={"spark": "KL(speed) + 1"},
        tables={"KL": {"edits": [{"at": [3000], "value": 2}]}},
    )
    with pytest.raises(kf.InfeasibleError):
        export(optimise_maps(model, settings))


def test_a_map_with_levels_switches_halfway_between_its_breakpoints(model, tmp_path):
    maps = {"spark": {"levels": [10, 20, 30]}}
    calibration = optimise_maps(model, Calibrate(minimize="fuel", axes=AXES, fixed={"oil": 80}, maps=maps))
    export(calibration, Export(to=["c", "onnx"])).write(tmp_path)
    rows = [[speed, 700] for speed in (0, 1999, 2000, 3999, 4001, 9000)]
    for found, _ in (in_c(tmp_path, rows, 1, np.float32), in_onnx(tmp_path, rows, np.float32)):
        assert found[:, 0].tolist() == [10, 10, 20, 20, 30, 30]
