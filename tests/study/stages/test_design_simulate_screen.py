"""The sections that plan a test, simulate it and screen its factors."""

import shutil

import numpy as np
import pytest

import kennfeld as kf

PLAN = """
[design]
runs = 30
reference = { repeats = 6, at = { speed = 2000, manifold_pressure = 60 } }
constraints = ["manifold_pressure <= 50 + speed / 100"]
[design.factors]
speed = { range = [1500, 4500], unit = "rpm", resolution = 50 }
manifold_pressure = { range = [40, 95], unit = "kPa" }
"""
ENGINE = '[simulate]\nengine = "si"\noutputs = ["torque"]\n'
ARRAY = """
[design]
kind = "orthogonal_array"
factors = { a = { levels = [1, 2, 3] }, b = { levels = [10, 20, 30] } }
[simulate]
function = "rig.py:run"
"""
RIG = """
from pathlib import Path

def run(point):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write("x")
    return {"y [Nm]": 5 * point["a"] + 0.001 * point["a"] * point["b"]}
"""


def test_a_design_alone_writes_the_same_run_sheet_twice(study):
    folder = kf.run(study(PLAN)).folder
    sheet, workbook = kf.read(folder / "plan.csv"), kf.read(folder / "plan.xlsx")
    assert (len(sheet), sheet.unit("speed")) == (36, "rpm")
    assert (sheet["manifold_pressure"] <= 50 + sheet["speed"] / 100).all()
    assert workbook.matrix(sheet.names[:3]) == pytest.approx(sheet.matrix(sheet.names[:3]))


def test_a_design_complements_and_stays_within_a_measured_file(study):
    text = '[design]\nruns = 9\nexisting = "bench.csv"\nboundary = "bench.csv"\n'
    plan = kf.run(study(text + "factors = { speed = [0, 9000], load = [0, 2] }")).plan
    assert (len(plan.runs), len(plan.existing)) == (9, 100)
    assert 1000 < plan.runs["speed"].min() < plan.runs["speed"].max() < 5000


def test_simulated_data_stay_labelled_when_another_study_reads_them(study, tmp_path):
    result = kf.run(study(PLAN + ENGINE))
    assert result.data["torque"] == pytest.approx(kf.engines.load("si").run(result.plan.runs)["torque"])
    shutil.copy(result.folder / "simulated.csv", tmp_path / "bench.csv")
    again = kf.run(study('[data]\nfile = "bench.csv"'))
    assert "The data are simulated" in (again.folder / "report.html").read_text("utf-8")


def test_drift_is_reported_without_being_asked_for(study):
    result = kf.run(study(PLAN + ENGINE + "noise = 0.2\ndrift = 10"))
    assert result.drifts["torque"].p_value < 0.01


def test_a_function_is_screened_and_its_runs_are_kept(study, tmp_path):
    (tmp_path / "rig.py").write_text(RIG)
    for _ in range(2):
        result = kf.run(study(ARRAY + "[screen]"))
    assert (tmp_path / "calls").read_text() == "x" * 9
    effects = result.summary["screening"]["y"]["effects"]
    assert effects["a"]["p_value"] < 1e-6 < effects["b"]["p_value"]


def test_sobol_indices_come_from_the_model(study, tmp_path):
    (tmp_path / "rig.py").write_text(RIG)
    model = '[model]\nkind = "polynomial"\ninputs = ["a", "b"]\noutputs = ["y"]\n[screen]'
    assert kf.run(study(ARRAY + model)).sobol["y"].total == pytest.approx({"a": 1, "b": 0}, abs=0.01)


def test_the_plan_runs_on_the_engine_as_fitted_to_the_bench(study, tmp_path):
    truth = kf.engines.load("si").with_constants({"friction.constant_bar": 0.9})
    bench = truth.run({"speed": [1500, 3000, 4500], "manifold_pressure": [50, 90, 70]})
    rows = "\n".join(
        ",".join(map(str, row)) for row in bench.matrix(["speed", "manifold_pressure", "torque"])
    )
    (tmp_path / "bench.csv").write_text(f"N [rpm],p [kPa],torque [Nm]\n{rows}")
    fit = """[simulate.bench]
        file = "bench.csv"
        inputs = { speed = "N", manifold_pressure = "p" }
        responses = ["torque"]
        fit = { friction.constant_bar = [0.1, 2] }
        leave_one_out = true"""
    result = kf.run(study(PLAN + ENGINE + fit))
    saved = kf.engines.load(result.folder / "engine-fitted.toml")
    assert saved.constant("friction.constant_bar") == pytest.approx(0.9, rel=0.01)
    assert result.data["torque"] == pytest.approx(truth.run(result.plan.runs)["torque"], rel=0.005)
    assert set(kf.read(result.folder / "comparison.csv")["kind_of_error"]) == {"leave-one-out error"}


def test_a_failed_run_costs_only_its_own_row(study, tmp_path):
    (tmp_path / "runs.csv").write_text("speed,manifold_pressure\n2000,60\n9000,60\n3000,70\n")
    result = kf.run(study(ENGINE + 'plan = "runs.csv"'))
    assert np.isnan(result.data["torque"]).tolist() == [False, True, False]
    assert result.summary["simulation"]["failures"][0]["row"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENGINE, "no runs to make"),
        (PLAN + ENGINE + '[data]\nfile = "bench.csv"', "two sources of data"),
        (PLAN + ENGINE + 'plan = "bench.csv"', "two plans"),
        (PLAN + "[screen]", "nothing to work on"),
        (PLAN.replace("50 + speed / 100", "10"), "manifold_pressure <= 10"),
        ('[data]\nfile = "bench.csv"\n[screen]', "factors is missing"),
        ('[data]\nfile = "bench.csv"\n[screen]\nmethods = ["sobol"]', r"add \[model\]"),
    ],
)
def test_a_study_that_cannot_run_says_why(study, text, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(text))


def test_a_changed_helper_of_the_function_voids_its_runs(study, tmp_path):
    (tmp_path / "rig.py").write_text("from gain import K\ndef run(point):\n    return {'y': K * point['a']}")
    for gain in (1, 20):
        (tmp_path / "gain.py").write_text(f"K = {gain}")
        assert kf.run(study(ARRAY)).data["y"].min() == gain


def test_a_comparison_says_what_it_assumed(study, tmp_path):
    (tmp_path / "bench.csv").write_text(
        "speed [rpm],manifold_pressure [kPa],torque\n2000,60,45\n3000,80,65\n"
    )
    bench = '[simulate.bench]\nfile = "bench.csv"\nresponses = ["torque"]\n'
    bench += 'inputs = ["speed", "manifold_pressure"]\n'
    result = kf.run(study(ENGINE + bench + "fit = { walls.exhaust_cooling = [0, 0.9] }"))
    cautions = " ".join(result.sections[0].cautions)
    assert "taken to be in Nm" in cautions
    assert "spark" in cautions
    assert result.engine_fit.idle == ("walls.exhaust_cooling",)
