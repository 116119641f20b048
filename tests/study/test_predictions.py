"""A saved model repeats its study's preparation on raw files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from thermal_models import drive_log

import kennfeld as kf
from kennfeld.formats import advance
from kennfeld.formats.writing import write_table
from kennfeld.study.predictions import predict_file

LAG = 5  # rows of half a second
LAMBDA = np.random.default_rng(0).uniform(0.8, 1.2, 80).round(3)
SHOWN = np.concatenate([np.ones(LAG), LAMBDA[:-LAG]])
MODEL = '[model]\nkind = "polynomial"\ninputs = ["lam"]\noutputs = ["y"]\n'
DBC = """VERSION ""
BU_: ECU
BO_ 256 Engine: 1 ECU
 SG_ lam : 0|8@1+ (0.01,0) [0|2] "" Vector__XXX
BO_ 512 Brake: 1 ECU
 SG_ y : 0|8@1+ (1,0) [0|250] "Nm" Vector__XXX
"""


@pytest.fixture
def fit(tmp_path):
    def fitted(data, more=MODEL):
        (tmp_path / "study.toml").write_text(f"[data]\n{data}\n{more}", "utf-8")
        return kf.run(tmp_path / "study.toml", tmp_path / "run")

    return fitted


@pytest.fixture
def predict(tmp_path):
    def predicted(name, content=None, **options):
        if content:
            (tmp_path / name).write_text(content, "utf-8")
        return predict_file(tmp_path / "run/model.kfm", tmp_path / name, tmp_path / "out.csv", **options)[0]

    return predicted


def write_lagging_log(path, clock="time [s]", per_row=0.5, name="lam"):
    write_table(path, kf.Dataset({clock: per_row * np.arange(80), name: SHOWN, "y": 100 * LAMBDA}))


def assert_aligned(predicted):
    np.testing.assert_allclose(predicted[:-LAG], 100 * LAMBDA[:-LAG], atol=1e-3)
    assert np.isnan(predicted[-LAG:]).all()


def test_a_delay_is_undone_once_by_every_route(fit, predict, tmp_path):
    write_lagging_log(tmp_path / "log.csv")
    result = fit('file = "log.csv"\ndelay = { lam = 2.5 }')
    model = kf.load(tmp_path / "run/model.kfm")
    raw = kf.read(tmp_path / "log.csv")
    assert_aligned(predict("log.csv")["y"])
    for data in (raw, {name: raw[name] for name in raw}, result.data, advance(raw, {"lam": 2.5})):
        assert_aligned(model.predict(data)["y"])
    assert_aligned(model.predict(model.read(tmp_path / "log.csv"))["y"])
    assert model.predict(result.data.select([7, 3]))["y"] == pytest.approx(100 * LAMBDA[[7, 3]], abs=1e-3)


def test_points_have_no_delay_to_undo(fit, predict, tmp_path):
    write_lagging_log(tmp_path / "log.csv")
    fit('file = "log.csv"\ndelay = { lam = 2.5 }\nstep = 0.5')
    for content in ("lam\n0.9\n1.1\n", "time,lam,steady_samples\n0,0.9,20\n30,1.1,20\n"):
        table = predict("points.csv", content)
        assert table.names == ["y", "y_std", "inside"]
        assert table["y"] == pytest.approx([90, 110], abs=1e-3)


def test_a_delay_follows_short_names_and_the_unit_given_to_a_clock(fit, predict, tmp_path):
    write_lagging_log(tmp_path / "log.csv", "counter", 500, "Lambda probe")
    write_lagging_log(tmp_path / "short.csv")
    channels = '[channels]\ncounter = { unit = "ms" }\nlam = "Lambda probe"\n'
    result = fit('file = "log.csv"\ntime = "counter"\ndelay = { lam = 2.5 }', channels + MODEL)
    assert_aligned(predict("log.csv")["y"])
    assert_aligned(predict("short.csv")["y"])
    assert_aligned(result.model.predict(result.data)["y"])


def test_a_can_log_is_decoded_and_resampled_without_the_studys_files(fit, predict, tmp_path):
    import can

    raws = np.random.default_rng(0).integers(80, 120, 40).tolist()
    with can.Logger(tmp_path / "log.blf") as log:
        for second, raw in enumerate(raws):
            for identifier, offset in ((256, 0), (512, 0), (256, 0.5)):
                fields = {"arbitration_id": identifier, "is_extended_id": False, "data": bytes([raw])}
                log(can.Message(timestamp=1.7e9 + second + offset, channel=0, **fields))
    (tmp_path / "car.dbc").write_text(DBC)
    fit('file = "log.blf"\ndbc = "car.dbc"\nstep = 1')
    (tmp_path / "car.dbc").unlink()
    for _ in range(2):
        table = predict("log.blf")
    assert table["time"] == pytest.approx(np.arange(40), abs=1e-3)
    assert table["y"] == pytest.approx(raws, abs=1e-3)
    assert len(predict("log.blf", step=2)) == 20
    assert predict("points.csv", "lam\n1\n")["y"] == pytest.approx([100], abs=1e-3)


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_the_decimal_sign_and_header_row_apply_only_to_files_that_they_fit(fit, predict, tmp_path, delimiter):
    speeds = range(1100, 2300, 100)
    lines = ["bench;3", "lam;y", *(f"{speed // 1000}.{speed % 1000};{speed}" for speed in speeds)]
    lines.remove("2.0;2000")
    (tmp_path / "log.csv").write_text("\n".join(lines).replace(";", delimiter))
    fit('file = "log.csv"\ndecimal = ","\nheader_row = 2')
    assert predict("log.csv")["y"][:2] == pytest.approx([1100, 1200], abs=1e-2)
    assert predict("points.csv", "lam,n\n1500.000,1\n")["y"] == pytest.approx([1500], abs=1e-2)
    assert predict("points.csv", "lam,n\n1.500,1\n")["inside"].tolist() == [0]
    with pytest.raises(kf.InputError, match='no channel "lam"'):
        predict("points.csv", "lamb,n\n1,1\n")


def test_a_dynamic_model_reads_logs_as_its_study_did(predict, tmp_path):
    for seed in range(3):
        write_table(path := tmp_path / f"log{seed}.csv", drive_log(seed, steps=200))
        path.write_text("a,b,c,d,e,f\n1,2,3,4,5,6\n" + path.read_text("utf-8-sig"), "utf-8")
    (tmp_path / "study.toml").write_text("""
        logs = { file = "log*.csv", header_row = 3, channels = ["fuel", "ambient", "coolant"], step = 2 }
        [thermal]
        inputs = ["fuel", "ambient"]
        outputs = ["coolant"]
        model = "physics"
        network.nodes.coolant.capacity = 2e4
        network.sources.flame = { into = "coolant", watts = { fuel = 1200 } }
        network.conductances.air = { between = ["coolant", "ambient"], watts_per_kelvin = 30 }
        """)
    model = kf.run(tmp_path / "study.toml", tmp_path / "run").dynamic_model
    assert sorted(model.read(tmp_path / "log0.csv").names) == ["ambient", "coolant", "fuel", "time"]
    assert predict("log0.csv")["time"].tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize("kind", ["polynomial", "combustion-physics", "physics"])
def test_a_released_model_keeps_its_sheet_and_missing_values(tmp_path, kind):
    stream = io.BytesIO()
    with zipfile.ZipFile(Path(__file__).parents[1] / f"stored/{kind}.kfm") as stored:
        manifest = json.loads(stored.read("manifest.json"))
        manifest["content"]["fields"] |= {"missing_values": [-9999, "off"], "sheet": "Data"}
        with zipfile.ZipFile(stream, "w") as changed:
            for name in stored.namelist():
                changed.writestr(name, json.dumps(manifest) if name == "manifest.json" else stored.read(name))
    (tmp_path / "old.kfm").write_bytes(stream.getvalue())
    preprocessing = kf.load(tmp_path / "old.kfm").preprocessing
    assert preprocessing.missing_values == (-9999, "off")
    assert preprocessing.layout == {"sheet": "Data"}
