"""Every dynamic kind of model in every format, against its free run in Python."""

import numpy as np
import pytest
from exported import assert_agree, assert_follows_misra, in_c, in_fmu, in_onnx, self_test
from stored_models import DYNAMIC, STORED, predictions
from thermal_models import INPUTS, OUTPUTS, drive_log

import kennfeld as kf
from kennfeld.export import Export, export
from kennfeld.export.c.files import c_code
from kennfeld.export.precision import prepare
from kennfeld.models.protocol import ModelFunction


@pytest.fixture(scope="module", params=DYNAMIC)
def kind(request):
    return request.param


def test_a_stored_model_opens_and_predicts_as_it_did(kind):
    assert predictions(kf.load(STORED / f"{kind}.kfm")) == pytest.approx(
        np.loadtxt(STORED / f"{kind}.txt"), rel=1e-6
    )


@pytest.mark.parametrize(
    ("precision", "type_", "share"), [("float", np.float32, 1e-4), ("double", np.float64, 1e-9)]
)
def test_every_format_follows_the_free_run(kind, tmp_path, precision, type_, share):
    model, log = kf.load(STORED / f"{kind}.kfm"), drive_log(seed=9, steps=400, start=35.0)
    log = log.with_column(log.channel("fuel"), np.where(np.arange(400) == 55, np.nan, log["fuel"]))
    formats = ["c", "onnx", "fmu"][: 2 + (precision == "double")]
    export(model, Export(to=formats, precision=precision, fmi=2 + len(kind) % 2)).write(tmp_path)
    rows, expected = log.matrix(INPUTS), model.predict(log).matrix(OUTPUTS)
    assert "passed" in self_test(tmp_path).stdout
    runs = [in_c(tmp_path, rows, 2, type_, start=[35, 35]), in_onnx(tmp_path, rows, type_, start=[35, 35])]
    runs += [in_fmu(tmp_path, rows, start_coolant=35, start_oil=35)] if "fmu" in formats else []
    for found, status in runs:
        assert_agree(found, expected, share)
        assert np.flatnonzero(status == 2).tolist() == [55]
    assert ("oldest" in (tmp_path / "model.h").read_text()) == (kind not in ("physics", "hybrid"))
    if precision == "float":
        assert_follows_misra(tmp_path, "model.c")


def test_an_fmu_steps_as_often_as_its_own_time_step_has_passed(tmp_path):
    model, log = kf.load(STORED / "physics.kfm"), drive_log(steps=100, start=35.0)
    export(model, Export(to="fmu")).write(tmp_path)
    rows, expected = log.matrix(INPUTS), model.predict(log).matrix(OUTPUTS)
    starts = {"start_coolant": 35, "start_oil": 35}
    assert_agree(in_fmu(tmp_path, rows[::10], step=10.0, **starts)[0], expected[9::10], 1e-9)
    fine = np.where(
        np.arange(1000)[:, None] % 10, model.high, rows.repeat(10, axis=0)
    )  # only the first counts
    assert_agree(in_fmu(tmp_path, fine, step=0.1, **starts)[0], expected.repeat(10, axis=0), 1e-9)


def test_a_slow_drift_at_360_k_is_not_lost_behind_a_float_interface(tmp_path):
    def step(state, rate):
        return (state[0] + 0.01 * rate,), state[0]

    kelvin, probes = (kf.Channel("T", "K"),), np.linspace(0, 50, 200)[:, None]
    function = ModelFunction(
        description="A mass",
        inputs=(kf.Channel("rate"),),
        outputs=kelvin,
        low=np.zeros(1),
        high=np.full(1, 50),
        step=step,
        probes=probes,
        start=lambda given: (given,),
        start_channels=kelvin,
        probe_start=np.full(1, 360.0),
    )
    for name, text in c_code(prepare(function, "float"), "model").files.items():
        (tmp_path / name).write_text(text)
    found = in_c(tmp_path, np.full((10_001, 1), 1e-3), 1, np.float32, start=[360])[0]
    assert found[-1] == pytest.approx(360.1, abs=1e-4)


def test_the_c_of_a_hybrid_follows_a_whole_measured_trip(shared, tmp_path):
    names = {
        "rpm": "Engine RPM",
        "speed": "Vehicle Speed Sensor",
        "air": "Air Flow Rate from Mass Flow Sensor",
    }
    names |= {"ambient": "Ambient Air Temperature", "coolant": "Engine Coolant Temperature"}
    files = sorted((shared / "data/seat-leon/train").iterdir())[:4]
    logs = [kf.formats.resample(kf.read(file), 1.0) for file in files]
    logs = [
        kf.Dataset(
            {"time [s]": log["time"]} | {kf.Channel(n, log.unit(raw)): log[raw] for n, raw in names.items()}
        ).select(np.arange(5, len(log)))
        for log in logs
    ]
    inputs = list(names)[:-1]
    model = kf.thermal.Hybrid(members=2, hidden=4, epochs=5).fit(logs[:3], inputs=inputs, outputs=["coolant"])
    export(model, Export(to=["c", "onnx"])).write(tmp_path)
    trip = logs[0].select(np.cumsum(np.isnan(logs[0]["coolant"])) == 0)
    rows, start, expected = trip.matrix(inputs), trip["coolant"][:1], model.predict(trip)["coolant"]
    assert len(rows) > 600
    for found, _ in (
        in_c(tmp_path, rows, 1, np.float32, start=start),
        in_onnx(tmp_path, rows, np.float32, start=start),
    ):
        assert found[:, 0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("start", "status"), [(np.nan, 2), (np.inf, 2), (-3276.8, 1)])
def test_a_bad_start_is_never_valid(tmp_path, start, status):
    model = kf.load(STORED / "physics.kfm")
    export(model, Export(to=["c", "onnx"])).write(tmp_path)
    rows = np.tile(model.typical, (100, 1))
    assert (in_c(tmp_path, rows, 2, np.float32, start=[start, 35])[1] == status).all()
    assert (in_onnx(tmp_path, rows, np.float32, start=[start, 35])[1] == status).all()


def test_the_status_lingers_after_a_wild_input_as_in_python(tmp_path):
    model, log = kf.load(STORED / "tcn.kfm"), drive_log(steps=2000, start=50.0)
    log = log.with_column(log.channel("fuel"), np.where(log["time"] == 50, 255, log["fuel"]))
    export(model, Export(to="c")).write(tmp_path)
    status = in_c(tmp_path, log.matrix(INPUTS), 2, np.float32, start=[50, 50])[1]
    assert (status[50:150] == 1).all() and ((status == 0) == model.inside(log)).all()
