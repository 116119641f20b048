import json

import numpy as np
import pytest
from thermal_models import drive_log

import kennfeld as kf
from kennfeld.formats.writing import write_table
from kennfeld.study.predictions import predict_file

LOGS = """
[logs]
file = "train*.csv"
test = "test.csv"
step = 2

[channels]
water = "coolant"
power = "fuel * 12"

[thermal]
inputs = ["power", "ambient"]
outputs = ["water"]
model = "physics"

[thermal.network]
nodes.water.capacity = 2e4
sources.flame = { into = "water", watts = { power = 100 } }
conductances.radiator = { between = ["water", "ambient"], watts_per_kelvin = { wax = 300 } }
thermostats.wax = { node = "water", opens = 85 }

[thermal.strategies."<cool>"]
wax = { node = "water", opens = 60 }
"""


@pytest.fixture
def write(study, tmp_path):
    for seed, name in enumerate(("train1", "train2", "test")):
        write_table(tmp_path / f"{name}.csv", drive_log(seed, steps=500))
    return study


def test_logs_give_a_model_that_takes_raw_files_and_owes_nothing_to_the_test_trips(write, tmp_path):
    result = kf.run(write(LOGS))
    saved = (result.folder / "model.kfm").read_bytes()
    for _ in range(2):
        table = predict_file(result.folder / "model.kfm", tmp_path / "test.csv", tmp_path / "out.csv")[0]
    assert table.names == ["time", "water", "water_std", "inside"]
    assert table["time"].tolist() == list(range(0, 500, 2))
    summary = json.loads((result.folder / "results.json").read_text())["thermal"]
    mae = np.abs(table["water"] - drive_log(2, steps=500)["coolant"][::2]).mean()
    assert summary["models"]["physics"]["free_run"]["water"]["mae"] == pytest.approx(mae)
    assert summary["strategies"]["<cool>"][0]["mean"]["water"] < table["water"].mean() - 10
    page = (result.folder / "report.html").read_text("utf-8")
    worst = np.abs(table["water"] - drive_log(2, steps=500)["coolant"][::2]).max()
    assert f"Worst error on 1 unseen trip: {worst:.3g} degC in water" in page
    assert "Repeat the last value" in page
    assert "<cool>" not in page
    write_table(tmp_path / "test.csv", drive_log(5))
    assert (kf.run(write(LOGS), tmp_path / "other").folder / "model.kfm").read_bytes() == saved


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"fuel * 12"', '"fuel * water"', '"power" is derived from the output "water"'),
        ('test = "test.csv"', 'test = "t*.csv"', "train1.csv is, .* the same as train1.csv"),
        ('file = "train*.csv"\ntest = "test.csv"', 'file = "train1.csv"', "train1.csv is the only trip"),
        ('wax = { node = "water", opens = 60', 'fan = { node = "water", opens = 60', '"fan" is no command'),
        ('model = "physics"', 'compare = ["tcn"]\ntcn.store = "here"', "remove store"),
        ('model = "physics"', 'model = "physics"\ntcn.epochs = 3', "has settings, but is not fitted"),
    ],
)
def test_mistakes_are_refused_before_any_fit(write, old, new, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(write(LOGS.replace(old, new)), progress=lambda *_: pytest.fail("it began to fit"))


def test_the_virtual_vehicle_is_tested_on_a_cycle_and_labelled(study, tmp_path):
    (tmp_path / "ramp.csv").write_text("time [s],speed [km/h]\n0,0\n200,100\n")
    text = """
        drive = { trips = 3, duration = 150, cycles = ["ramp.csv"] }
        [thermal]
        inputs = ["speed", "load"]
        outputs = ["coolant", "oil"]
        model = "tcn"
        tcn = { epochs = 2, dilations = [1] }
    """
    result = kf.run(study(text))
    assert result.simulated
    assert kf.load(result.folder / "model.kfm").simulated
    assert result.summary["trips"]["test"] == ["ramp.csv"]
    assert len(result.dynamic_model.predict(kf.read(result.folder / "test-trip.csv"))) == 201


def test_the_psa_logs_split_into_their_drives_and_the_idle_file_is_named(shared):
    logs = kf.formats.read_many(shared / "data/psa-diesel/*.csv")
    names = ["Revs", "Speed"], ["Coolant", "OilTemp"]
    assert len(kf.thermal.Trips.collect(logs[::2], *names)) == 3
    with pytest.raises(kf.InputError, match=r"20250204\.csv holds no drive"):
        kf.thermal.Trips.collect(logs, *names)


def test_the_delay_of_a_log_is_undone_in_the_fit_and_in_the_model(write, tmp_path):
    result = kf.run(write(LOGS.replace("step = 2", "step = 2\ndelay = { fuel = 10 }")))
    raw = kf.read(tmp_path / "test.csv")
    model = result.dynamic_model
    assert result.thermal.test.trips[0].x[0, 0] == pytest.approx(12 * raw["fuel"][10])
    assert model.trips(raw)[0].x[0, 0] == pytest.approx(12 * raw["fuel"][10])
    assert model.trips(model.read(tmp_path / "test.csv"))[0].x[0, 0] == pytest.approx(12 * raw["fuel"][10])
    assert "fuel moved 10 s earlier" in " ".join(result.summary["trips"]["notes"])
