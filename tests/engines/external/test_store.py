"""Stored runs, when the files beside their simulator change."""

import json
import os
import shutil
import sys

import pytest

import kennfeld as kf
from kennfeld.engines import Simulate
from kennfeld.engines.external import store

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell script")

SCRIPT = """
. lib/gain.sh
echo run >> calls.txt
mktemp -p . result.XXXXXX > /dev/null
echo "{\\"y\\": $GAIN}"
"""
FUNCTION = """
from pathlib import Path
def run(point):
    return {"y": float(Path(__file__).with_name("lib").joinpath("gain.sh").read_text()[5:])}
"""
COMMAND = {"command": ["sh", "go.sh"]}


@pytest.fixture
def run(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/gain.sh").write_text("GAIN=2")
    (tmp_path / "go.sh").write_text(SCRIPT)
    (tmp_path / "rig.py").write_text(FUNCTION)
    (tmp_path / "calls.txt").write_text("from a trial by hand\n")

    def simulated(points=3, simulator=COMMAND, progress=lambda *_: None, **settings):
        plan = {"x": range(points)}
        simulate = Simulate(**simulator, workers=1, **settings)
        result = simulate.run(plan, folder=tmp_path, store=tmp_path / "runs", progress=progress)
        return set(result.data["y"]), result.reused

    return simulated


@pytest.fixture
def slow(monkeypatch):
    """Every run counts as too long to repeat unasked."""
    monkeypatch.setattr(store, "MAX_SECONDS_REPEATED", 0)


@pytest.mark.parametrize("simulator", [COMMAND, {"function": "rig.py:run"}])
def test_quick_runs_are_repeated_after_a_change_and_return_when_it_is_undone(run, tmp_path, simulator):
    for gain, reused in ((2, 0), (2, 3), (5, 0), (5, 3), (2, 3)):
        (tmp_path / "lib/gain.sh").write_text(f"GAIN={gain}")
        assert run(simulator=simulator) == ({gain}, reused)


def test_long_runs_are_neither_reused_nor_repeated_until_the_user_says_which(run, tmp_path, slow):
    run()
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/a.svg").write_text("added")
    (tmp_path / "rig.py").unlink()
    with pytest.raises(kf.InputError, match=r"plots/a\.svg, rig\.py changed .* 3 of .* independent_of"):
        run()
    harmless = {"independent_of": ["./plots/", "*.py"]}
    assert run(**harmless) == ({2}, 3)
    (tmp_path / "lib/gain.sh").write_text("GAIN=5")
    with pytest.raises(kf.InputError, match=r"^lib/gain\.sh changed"):
        run(**harmless)
    assert run(**harmless, depends_on=["lib/gain.sh"]) == ({5}, 0)


def test_the_simulators_outputs_are_no_change(run, tmp_path, slow):
    assert [run(points)[1] for points in (2, 4, 5, 5)] == [0, 2, 4, 5]
    for output in [*tmp_path.glob("result.*"), tmp_path / "calls.txt"]:
        output.unlink()
    assert run(6)[1] == 5


def test_a_killed_plan_resumes(run, tmp_path, slow, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(store.RunStore, "close", lambda *_, **__: [])
        run(2)
    assert run(3) == ({2}, 2)


def test_an_edit_during_the_plan_gives_no_mixture(run, tmp_path):
    def edit(_, done, total):
        if done == 2:
            (tmp_path / "lib/gain.sh").write_text("GAIN=5")

    with pytest.raises(kf.InputError, match=r"gain\.sh changed beside the simulator while it ran"):
        run(5, progress=edit)
    assert run(5) == ({5}, 0)


def test_a_file_made_by_the_user_during_a_plan_is_watched_from_the_next(run, tmp_path):
    run(progress=lambda _, done, total: done and (tmp_path / "lib/other.sh").write_text("GAIN=7"))
    (tmp_path / "lib/gain.sh").write_text(". lib/other.sh")
    assert run() == ({7}, 0)
    (tmp_path / "lib/other.sh").write_text("GAIN=8")
    assert run() == ({8}, 0)


def test_an_edit_of_a_configuration_that_the_simulator_laid_down_counts(run, tmp_path):
    (tmp_path / "lib/gain.sh").write_text("[ -f default.sh ] || echo GAIN=3 > default.sh\n. ./default.sh")
    assert [run(), run()] == [({3}, 0), ({3}, 3)]
    (tmp_path / "default.sh").write_text("GAIN=4")
    assert run() == ({4}, 0)


def test_runs_without_a_batch_or_a_duration_are_judged_by_the_files_times(run, tmp_path):
    run(simulator=(function := {"function": "rig.py:run"}))
    shutil.rmtree(tmp_path / "runs/batches")
    for path in list(tmp_path.glob("runs/*.json")):
        record = json.loads(path.read_text())
        del record["seconds"]
        path.with_name(f"{path.name[:32]}.json").write_text(json.dumps(record))
        path.unlink()
    assert run(simulator=function) == ({2}, 3)
    os.utime(tmp_path / "lib/gain.sh", (4e9, 4e9))
    with pytest.raises(kf.InputError, match=r"gain\.sh changed"):
        run(simulator=function)


@pytest.mark.parametrize("out", ["study-run", "."])
def test_studies_plans_and_results_are_no_change(run, tmp_path, slow, out):
    def reused(points):
        text = f'title = "{points} points"\n[simulate]\ncommand = ["sh", "go.sh"]\nplan = "plan.csv"'
        for name in ("study.toml", "variant.toml"):
            (tmp_path / name).write_text(text)
        (tmp_path / "plan.csv").write_text("\n".join(["x", *map(str, range(points))]))
        return kf.run(tmp_path / "study.toml", tmp_path / out).simulation.reused

    assert [reused(points) for points in (2, 3, 4, 4)] == [0, 2, 3, 4]


def test_a_run_stored_by_the_first_release_is_reused(tmp_path):
    (tmp_path / "rig.py").write_bytes(b'def run(point):\n    return {"y": 0}\n')
    (tmp_path / "runs").mkdir()
    record = {"simulated": True, "point": {"x [bar]": 1.0}, "responses": {"y": 7.0}}
    # The name is the one that the first release gives to this function's run at this point.
    (tmp_path / "runs/0835e6e4f4bc88af78a399224bc1d5e6.json").write_text(json.dumps(record))
    result = Simulate(function="rig.py:run").run({"x [bar]": [1]}, folder=tmp_path, store=tmp_path / "runs")
    assert result.reused == 1
    assert result.data["y"].tolist() == [7]
