import io
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.study.demo import copy_demo
from kennfeld.study.folder import RunFolder
from kennfeld.study.runner import execute
from kennfeld.study.schema import load_study, parse_study

ADAPTER = """
import pathlib, random
noise = random.Random(0)

def apply(settings):
    with (pathlib.Path(__file__).parent / "requests.txt").open("a") as log:
        log.write(f"{settings}\\n")
    speed, spark = settings["speed"], settings["spark"]
    return {
        "knock": spark / (20 + speed / 500) * noise.gauss(1, 0.003),
        "b_e [g/kWh]": 250 + 0.05 * (spark - 35) ** 2 + noise.gauss(0, 0.05),
        "origin": "measured",
    }
"""
STUDY = """
[design]
runs = 14
factors = { speed = [1000, 5000], spark = [0, 50] }

[bench]
function = "adapter.py:apply"
start = { speed = 3000, spark = 10 }
protect = ["knock <= 1.2"]
runs = 27

[channels]
fuel = "b_e"

[model]
kind = "gp"
inputs = ["speed", "spark"]
outputs = ["fuel", "knock"]

[calibrate]
minimize = "fuel"
limits = ["knock <= 1"]
axes = { speed = [1500, 3000, 4500] }
maps = { spark = {} }
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_a_live_test_gives_maps_on_the_knock_limit_and_is_driven_only_once(study):
    result = kf.run(study)
    assert np.allclose(result.calibration.maps[0].values, [23, 26, 29], atol=0.3)
    assert not result.simulated
    assert result.live_test.run_count == 27
    assert set(result.drifts) == {"fuel", "knock"}
    assert "Where the test backed off" in (result.folder / "report.html").read_text("utf-8")
    assert np.allclose(kf.read(result.folder / "bench-runs.csv")["knock"], result.data["knock"])
    assert len(kf.plot(result.live_test).data) == 3

    requests = (study.parent / "requests.txt").read_text()
    study.write_text(STUDY.replace('knock <= 1"', 'knock <= 0.9"'))
    assert np.allclose(kf.run(study).calibration.maps[0].values, [20.7, 23.4, 26.1], atol=0.4)
    assert not kf.evaluate(study, [result.folder / "maps.dcm"]).failure
    assert (study.parent / "requests.txt").read_text() == requests


def test_neither_an_evaluation_nor_the_workbench_drives_the_bench(study):
    kf.formats.write_maps(study.parent / "base.dcm", [kf.Map("spark", [1500, 3000, 4500], None, [9, 9, 9])])
    with pytest.raises(kf.InputError, match="has not been run to its end"):
        kf.evaluate(study, [study.parent / "base.dcm"])
    confined = RunFolder(study.parent / "run", root=study.parent)
    with pytest.raises(kf.InputError, match="has not been run to its end"):
        execute(load_study(study), study, confined, None, lambda *_: None)
    assert not (study.parent / "requests.txt").exists()


def test_a_misspelt_response_ends_the_test_at_its_first_run_and_keeps_the_journal(study, capsys):
    study.write_text(STUDY.replace('"fuel", "knock"]', '"fuel", "knok"]'))
    assert main(["run", str(study)]) == 2
    assert "knok" in capsys.readouterr().err
    assert len((study.parent / "requests.txt").read_text().splitlines()) == 3
    assert (study.parent / "study-run" / "bench-journal.jsonl").exists()


def test_a_virtual_engine_rehearses_the_test_and_its_data_are_labelled(tmp_path):
    factors = {"speed": [1500, 4000], "manifold_pressure": [50, 95], "spark": [5, 45]}
    start = {"speed": 2500, "manifold_pressure": 60, "spark": 20}
    bench = {"engine": "si", "noise": 1, "start": start, "protect": ["knock <= 1.2"]}
    result = kf.run(kf.Study(design={"runs": 8, "factors": factors}, bench=bench), tmp_path)
    assert result.simulated
    true = kf.engines.load("si").run({name: result.live_test.readings[name] for name in factors})
    assert 1 < true["knock"].max() < 1.2 * 1.1

    other = bench | {"engine": kf.engines.load("si").with_constants({"flame.octane": 91})}
    with pytest.raises(kf.InputError, match="another virtual engine"):
        kf.run(kf.Study(design={"runs": 8, "factors": factors}, bench=other), tmp_path)


def test_the_demos_adapter_also_speaks_as_a_program(tmp_path):
    ((study, _),) = copy_demo("live-test", tmp_path)
    request = json.dumps({"request": 7, "purpose": "run"} | load_study(study).bench.start)
    reply = subprocess.check_output([sys.executable, "adapter.py"], cwd=tmp_path, input=request, text=True)
    assert json.loads(reply)["request"] == 7
    assert json.loads(reply)["origin"] == "simulated"
    assert 700 < json.loads(reply)["exhaust_temp [degC]"] < 900


def test_the_demos_program_makes_the_engine_safe_if_kennfeld_is_killed_during_a_request(
    tmp_path, monkeypatch
):
    copy_demo("live-test", tmp_path)
    serve = runpy.run_path(str(tmp_path / "adapter.py"))["serve"]
    applied = []

    def apply(settings, purpose):
        applied.append((purpose, settings["spark"]))
        if settings["spark"] == 12:
            sys.stdout.close()
        return {}

    requests = [json.dumps({"request": spark, "purpose": "step", "spark": spark}) for spark in (10, 12)]
    with monkeypatch.context() as patch:
        patch.setitem(serve.__globals__, "apply", apply)
        patch.setattr(sys, "stdin", requests)
        patch.setattr(sys, "stdout", io.StringIO())
        with pytest.raises(ValueError, match="closed file"):
            serve()
    assert applied == [("step", 10), ("step", 12), ("safe", 10)]


def test_a_bench_needs_a_design_and_is_the_only_source():
    with pytest.raises(kf.InputError, match=r"\[bench\] has nothing to work on; add \[design\]"):
        parse_study(STUDY[STUDY.index("[bench]") :], "study.toml")
    with pytest.raises(kf.InputError, match="two sources of data"):
        parse_study(STUDY + '[data]\nfile = "old.csv"', "study.toml")
