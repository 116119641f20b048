"""Default settings on data as benches produce them, judged on the true engine.

benchmarks/flawed_data.py repeats these over 20 seeds.
"""

import runpy
import shutil

import analytic
import numpy as np
import pytest
from flawed import BENCHES

import kennfeld as kf
from kennfeld.calibrate import Calibrate, Optimize, optimise_maps, optimise_points, suggest
from kennfeld.models import Auto, GaussianProcess, Polynomial

pytestmark = pytest.mark.filterwarnings("ignore::kennfeld.models.DataWarning")


@pytest.mark.parametrize("name", BENCHES)
def test_maps_keep_the_true_limit_and_lose_little(name):
    bench = BENCHES[name]
    calibration = bench.calibrate(seed=0)
    x, unmarked = bench.cells(calibration), calibration.marks.ravel() == ""
    assert unmarked.mean() >= 0.7
    assert bench.limited(x)[unmarked].max() < 1.1
    assert bench.aborts(x).sum() <= 1
    assert bench.efficiency(x).mean() > 0.99 * bench.best_efficiency()


@pytest.mark.parametrize("case", ["aborted", "cliff-aborted", "sweeps", "hole", "hinge"])
def test_spark_maps_stay_clear_of_knock_and_aborts(shared, case):
    engine = runpy.run_path(shared / "cases" / "knock_engine.py")
    settings = Calibrate(maximize="torque", limits=["knock <= 1"], axes=engine["AXES"], maps={"spark": {}})
    speed, load = np.meshgrid(*engine["AXES"].values())
    broken = []
    for seed in range(3):
        data = engine["measure"](case, seed)
        model = Auto().fit(data, inputs=["speed", "load", "spark"], outputs=["torque", "knock"])
        calibration = optimise_maps(model, settings)
        spark, unmarked = calibration["spark"].values, calibration.marks == ""
        knock = engine["knock"](case, speed, load, spark)
        broken += list(((knock > 1) | engine["aborts"](case, speed, load, spark))[unmarked])
        assert knock[unmarked].max() <= 1.2
        if case == "hole":
            assert calibration.extrapolated[:, 2:4].all()
        else:
            assert unmarked.mean() >= 0.8
    assert np.mean(broken) <= 0.2


def test_single_points_stay_clear_of_aborts():
    bench = BENCHES["surge"]
    model = GaussianProcess().fit(bench.data(0), inputs=bench.inputs, outputs=["efficiency", "limited"])
    best = optimise_points(model, Optimize(maximize="boost", fixed={"speed": 0.2, "load": 0.8})).best()
    assert not bench.aborts(best.matrix(bench.inputs))
    assert best["boost"] > 0.3


def test_a_limit_that_its_model_cannot_foresee_gives_no_maps_and_no_optimum(settings):
    data = analytic.bench()
    data["knock"] = np.random.default_rng(0).normal(0.85, 0.25, 200)
    model = GaussianProcess().fit(data, inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)
    with pytest.raises(kf.InfeasibleError, match='"knock <= 1" cannot be assured'):
        optimise_maps(model, settings())["spark"]
    point = Optimize(minimize="fuel", limits=["knock <= 1"], fixed={"speed": 3000, "load": 0.5})
    assert "cannot be assured" in optimise_points(model, point).failure
    assert optimise_maps(model, settings(limits=["knock <= 2"])).audit.passed


def test_a_gross_error_does_not_lead_suggested_runs_astray(settings):
    def distance(data):
        runs = suggest(Auto().fit(data, inputs=analytic.INPUTS, outputs=analytic.OUTPUTS), settings(), 15)
        return np.median(abs(runs["spark"] - analytic.optimum(runs["speed"], runs["load"])[0]))

    data = analytic.bench(rows=100)
    clean = distance(data)
    data["fuel [g/kWh]"][17] *= 2
    assert distance(data) < clean + 3


@pytest.fixture(scope="module")
def plane():
    """NOx is 10 speed + 4 timing, so at full speed it is at least 10."""
    speed, timing = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 7), np.linspace(0, 1, 7)))
    data = {"speed": speed, "timing": timing, "fuel": 2 - timing, "nox": 10 * speed + 4 * timing}
    return Polynomial().fit(data, inputs=["speed", "timing"], outputs=["fuel", "nox"])


def failure(model, limits, **rules):
    settings = Calibrate(minimize="fuel", limits=limits, axes={"speed": [0, 0.5, 1]}, maps={"timing": rules})
    return optimise_maps(model, settings).failure


def test_a_failure_names_the_point_that_no_setting_can_save(plane):
    assert '"nox <= 9" is missed by 1 at speed = 1, even with the best setting' in failure(
        plane, ["nox <= 9"]
    )


def test_a_failure_names_the_pinned_cell_that_blocks(plane):
    text = failure(plane, ["nox <= 11"], pinned=[{"at": [1], "value": 0.75}])
    assert "missed by 2 at speed = 1, because the cell of timing at speed = 1 is pinned at 0.75" in text


def test_a_failure_says_when_only_the_steps_block(plane):
    text = failure(plane, ["nox <= 10.5", "nox + 10 * speed >= 3.5"], max_step=0.05)
    assert "No single operating point blocks" in text


def test_a_plan_in_six_inputs_is_optimised_to_its_edges(shared, tmp_path):
    shutil.copytree(shared / "cases" / "edge-cells", tmp_path / "case", copy_function=shutil.copyfile)
    result = kf.run(tmp_path / "case" / "study.toml", tmp_path / "run")
    calibration, engine = result.calibration, kf.engines.load("diesel")
    assert (calibration.marks == "").sum() >= 14

    def true(tables, speed, fuel):
        settings = {table.quantity.header: table(speed, fuel) for table in tables}
        settings["injection"] = settings.pop("injection [deg CrS]")
        return engine.run({"speed": speed, "fuel": fuel, "altitude": 200, **settings})

    for table, measured in zip(calibration.maps, (16, 45, 1e6), strict=True):
        for values in (table.values, table.values.T):
            before, after = np.diff(values)[:, :-1], np.diff(values)[:, 1:]
            spikes = np.minimum(abs(before), abs(after))[before * after < 0]
            assert spikes.max(initial=0) < 0.15 * measured
    speed, fuel = (axis.ravel() for axis in np.meshgrid(np.linspace(1300, 3100, 7), np.linspace(8, 38, 7)))
    assert true(calibration.maps, speed, fuel)["soot"].max() <= 6

    cycle = kf.read(tmp_path / "case" / "cycle.csv")
    new, old = (
        {
            name: cycle["weight"] @ true(tables, cycle["speed"], cycle["fuel"])[name]
            for name in result.model.outputs
        }
        for tables in (calibration.maps, calibration.base.tables)
    )
    assert new["nox"] / new["power"] <= 3
    low, high = calibration.change_interval
    assert low <= new["fuel_flow"] / new["power"] - old["fuel_flow"] / old["power"] <= high
    assert "90% interval" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_cells_without_evidence_keep_their_base_to_the_last_digit(model):
    base = kf.Map("KF", [2000, 3500, 4800, 6000, 7000], [0.4, 0.8], np.full((2, 5), 25.1))
    settings = Calibrate(
        minimize="fuel",
        axes=["speed", "load"],
        base={"KF": base},
        maps={"spark": {"label": "KF", "resolution": 0.75}},
        fixed={"cam": 20},
    )
    values = optimise_maps(model, settings)["KF"].values
    assert (values[:, 3:] == 25.1).all()
    assert (values[:, :3] % 0.75 == 0).all()


def test_the_verdict_says_when_drift_cannot_be_excluded(study, tmp_path):
    path, data = study(analytic.MAP_STUDY), analytic.bench(rows=100)
    order = np.argsort(data["speed [rpm]"])
    kf.formats.write_table(tmp_path / "bench.csv", kf.Dataset({k: v[order] for k, v in data.items()}))
    verdicts = [section.verdict for section in kf.run(path).sections if section.verdict]
    assert all(
        'Drift cannot be excluded: the runs were made in the order of "speed"' in v[2] for v in verdicts
    )
    assert len(verdicts) == 2


def test_the_manifold_pressure_is_predicted_on_unseen_spark_sweeps(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(shared / "cases" / "si_sweeps.py")
    errors = [float(line.split()[-2]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 2
    assert max(errors) < 2


@pytest.mark.parametrize("seed", [0, 1])
def test_a_better_level_is_taken_just_where_it_was_measured(seed):
    random = np.random.default_rng(seed)
    speed, load, spark = random.random((3, 120))
    mode = (random.random(120) < 0.5) * (speed < 0.5) * 1.0
    data = {"speed": speed, "load": load, "spark": spark, "mode": mode}
    data["torque"] = 100 * load - 30 * (spark - 0.6) ** 2 + 8 * mode + random.normal(0, 0.3, 120)
    model = GaussianProcess().fit(data, inputs=["speed", "load", "spark", "mode"], outputs=["torque"])
    axes = {"speed": [0.15, 0.35, 0.65, 0.85], "load": [0.3, 0.7]}
    settings = Calibrate(maximize="torque", axes=axes, maps={"mode": {"levels": [0, 1]}, "spark": {}})
    assert optimise_maps(model, settings)["mode"].values.tolist() == [[1, 1, 0, 0]] * 2


def test_a_cell_with_room_is_never_given_up_to_pass_the_audit(plane):
    settings = Calibrate(
        minimize="fuel", limits=["nox <= 9"], axes={"speed": [0, 0.5, 1]}, maps={"timing": {}}
    )
    calibration = optimise_maps(plane, settings)
    assert not calibration.audit.passed
    assert not calibration.extrapolated.any()


@pytest.mark.parametrize(("lookup", "scale"), [("KL(speed)", 1), ("KL(100 * speed)", 100)])
def test_a_limit_table_holds_at_its_own_narrow_dip(plane, lookup, scale):
    dip = kf.Map("KL", scale * np.array([0, 0.3, 0.31, 0.32, 1]), None, [20, 20, 5.1, 20, 20])
    base = {"KL": dip, "KF": kf.Map("KF", [0, 0.5, 1], None, [0.5, 0.5, 0.5])}
    roles = {"axes": ["speed"], "maps": {"timing": {"label": "KF"}}, "base": base}
    timing = optimise_maps(plane, Calibrate(minimize="fuel", limits=[f"nox <= {lookup}"], **roles))["KF"]
    assert 3.1 + 4 * timing(0.31) == pytest.approx(5.1, abs=0.01)
