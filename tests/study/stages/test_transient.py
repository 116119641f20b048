"""A study from a transient plan to maps, on the transient virtual diesel."""

import json

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.study.demo import copy_demo
from kennfeld.study.schema import load_study
from kennfeld.study.stages.calibrate import files_of_cycles

PLAN = """
[transient]
duration = 400
parts = 4
step = 0.5
rates = { torque = 150 }

[transient.factors]
speed = { range = [1200, 2000], unit = "rpm" }
torque = { range = [-30, 100], unit = "Nm" }
egr = { range = [0, 40], unit = "%" }
"""
SIMULATE = "[transient.simulate]\nnoise = 1\n"
MODEL = '[model]\nkind = "lag"\ninputs = ["speed", "torque", "egr"]\noutputs = ["fuel_flow", "nox"]\n'
CALIBRATE = """
[calibrate]
cycle = "cycle.csv"
minimize = "cycle_mean(fuel_flow + egr / 100)"
limits = ["cycle_mean(nox) <= 30"]
axes = { speed = [1400, 1800], torque = [10, 45, 80] }
maps = { egr = { resolution = 0.5 } }
"""
CONTROL = '[control]\nactuators = { egr = [0, 40] }\ntargets = ["nox"]\n'
INVERSE = 'derived.KF = "nox"\n[torque_structure]\ninverse = { of = "KF", label = "KF_INVERSE" }\n'
BENCH = '[bench]\ncommand = ["adapter"]\nstart = { egr = 0 }\nprotect = ["nox <= 90"]\n'
SWEEPS = '[sweeps]\nover = "egr"\nfeatures = { least = "min(nox)" }\n'
TIME = np.arange(60.0)
CYCLE = {"time [s]": TIME, "speed": 1600 + 200 * np.sin(TIME / 7), "torque": 35 + 50 * np.sin(TIME / 2)}


def study(folder, text):
    kf.formats.write_table(folder / "cycle.csv", kf.Dataset(CYCLE))
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return kf.run(study(tmp_path_factory.mktemp("transient"), PLAN + SIMULATE + MODEL + CALIBRATE))


def test_a_plan_alone_gives_a_time_table_for_the_bench(tmp_path):
    planned = kf.run(study(tmp_path, PLAN))
    table = kf.read(planned.folder / "transient-plan.csv")
    assert table.names == ["time", "speed", "torque", "egr", "part"]
    assert (len(table), table.unit("torque")) == (800, "Nm")
    assert "6.67 minutes of transients planned" in (planned.folder / "report.html").read_text("utf-8")


def test_the_maps_hold_their_budget_on_the_engine_and_the_report_says_what_it_emits(result):
    time = np.arange(0, 60, 0.1)
    at = {name: np.interp(time, TIME, CYCLE[name]) for name in ("speed", "torque")}
    log = kf.engines.TransientEngine().run(
        {"time [s]": time, "egr": result.calibration["egr"](*at.values())} | at
    )
    assert 20 < log["nox"].mean() <= 30
    truth = result.summary["true_cycles"]
    assert truth["cumulative"][""]["nox"] == pytest.approx(log["nox"].mean() / 60, rel=0.02)
    assert truth["margins"]["cycle_mean(nox) <= 30"] == pytest.approx(30 - log["nox"].mean(), abs=0.5)
    page = (result.folder / "report.html").read_text("utf-8")
    assert "cycle.csv in time" in page
    assert "True cycle results" in page
    assert len(kf.read(result.folder / "cycle-run.csv")["predicted_nox"]) == 120


def test_a_saved_dynamic_model_evaluates_and_calibrates_alike(result, tmp_path):
    path = study(tmp_path, f'[model]\nfile = "{(result.folder / "model.kfm").as_posix()}"\n{CALIBRATE}')
    evaluated = kf.evaluate(path, [result.folder / "maps.dcm"])
    [dataset] = json.loads((evaluated.folder / "evaluation.json").read_text("utf-8"))["evaluation"][
        "datasets"
    ]
    assert dataset["runs"][0]["cumulative"]["nox"]["value"] == pytest.approx(
        result.calibration.means["cycle_mean(nox)"] / 60
    )
    assert "nox [g]" in (evaluated.folder / "evaluation.html").read_text("utf-8")
    again = kf.run(path)
    assert again.calibration["egr"].values == pytest.approx(result.calibration["egr"].values, abs=0.5)
    assert "simulated" in (again.folder / "maps.dcm").read_text("latin-1").casefold()


@pytest.mark.parametrize("section", [CONTROL, INVERSE])
def test_a_section_that_a_saved_dynamic_model_cannot_serve_is_refused(result, tmp_path, section):
    text = f'[model]\nfile = "{(result.folder / "model.kfm").as_posix()}"\n{CALIBRATE}{section}'
    with pytest.raises(kf.InputError, match="only to calibrate maps"):
        kf.run(study(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAN + MODEL.replace("lag", "auto"), r"\[model\] has nothing to work on"),
        (PLAN + SIMULATE + '[logs]\nfile = "a.csv"\n' + MODEL, "two sources of data"),
        (PLAN + SIMULATE + 'engine = "si"\n' + MODEL, "only a diesel"),
        (PLAN + SIMULATE + MODEL + CALIBRATE + "[suggest]", r"\[suggest\] needs a steady-state model"),
        (PLAN + SIMULATE + MODEL + CONTROL, r"\[control\] needs a steady-state model"),
        (PLAN + SIMULATE + MODEL + CALIBRATE + INVERSE, r"\[torque_structure\] needs a steady-state model"),
        (PLAN + BENCH, r"cannot run the time table of \[transient\]"),
        (PLAN + SIMULATE + MODEL + SWEEPS, r"\[sweeps\] needs steady points"),
        (PLAN + SIMULATE + MODEL + CALIBRATE.replace("(nox)", "(soot)"), r"\[calibrate\].*soot"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(tmp_path, text))


def test_the_demo_is_a_valid_study_with_a_forty_minute_plan(tmp_path):
    [(path, _)] = copy_demo("transient", tmp_path)
    assert load_study(path).transient.plan().table["time"][-1] == 2399.5


def test_cycles_whose_names_differ_in_punctuation_or_case_get_files_of_their_own():
    names = ["", "cold start", "cold-start", "cold_start", "cold/start", "cold%20start", "WLTC", "wltc"]
    assert list(files_of_cycles(names).values()) == [
        "cycle-run.csv",
        "cycle-run-cold%20start.csv",
        "cycle-run-cold-start.csv",
        "cycle-run-cold_start.csv",
        "cycle-run-cold%2Fstart.csv",
        "cycle-run-cold%2520start.csv",
        "cycle-run-WLTC.csv",
        "cycle-run-wltc~2.csv",
    ]
