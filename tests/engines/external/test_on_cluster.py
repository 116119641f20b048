"""On a cluster, the study's own simulator runs, whatever the workers have by its name."""

import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import kennfeld as kf
from kennfeld.core.transport import dumps
from kennfeld.engines.external import function
from kennfeld.engines.external.neighbours import fingerprint
from kennfeld.engines.external.runner import Attempt

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell script")

MODULE = """
from cluster_gain import GAIN
def run(point):
    return {"y": GAIN * point["x"] * float(open("factor.txt").read())}
"""


def write_simulator(folder, gain):
    folder.mkdir(exist_ok=True)
    (folder / "go.sh").write_text(f"echo '{{\"y\": {gain}}}'")
    (folder / "cluster_rig.py").write_text(MODULE)
    (folder / "cluster_gain.py").write_text(f"GAIN = {gain}")
    (folder / "factor.txt").write_text("1" if gain > 0 else "1000")
    (folder / "plan.csv").write_text("x\n1\n1\n")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Its worker lives in a folder with a decoy of every file, and has imported the modules there."""
    write_simulator(decoys := tmp_path_factory.mktemp("worker"), gain=-1)

    def move_in():
        os.chdir(decoys)
        sys.path.insert(0, str(decoys))
        __import__("cluster_rig")

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        with cluster.get_client() as client:
            client.run(move_in)
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "simulator",
    ['command = ["sh", "go.sh"]', 'function = "cluster_rig:run"', 'function = "cluster_rig.py:run"'],
)
def test_a_study_with_a_relative_path_runs_its_own_files(scheduler, tmp_path, monkeypatch, simulator):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(f'[simulate]\nplan = "plan.csv"\n{simulator}')
    for gain in (2, 30):
        write_simulator(tmp_path, gain)
        assert kf.run("study.toml", scheduler=scheduler).data["y"].tolist() == [gain, gain]


def test_a_worker_that_cannot_see_the_folder_gets_the_modules_and_one_with_others_stops(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(function, "is_on_cluster", lambda: True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "factor.txt").write_text("1")
    write_simulator(folder := tmp_path / "study", gain=2)
    for reference in ("cluster_rig:run", "cluster_rig.py:run"):
        sent = dumps(function.function_simulator(reference, folder).call)
        write_simulator(folder, gain=30)
        with pytest.raises(kf.InputError, match=r"cluster_gain\.py, or has another version"):
            pickle.loads(sent)({"x": 1})
        shutil.rmtree(folder)
        assert pickle.loads(sent)({"x": 1}) == {"y": 2}
        write_simulator(folder, gain=2)
    assert Path.cwd() == tmp_path


def test_a_worker_with_another_script_runs_nothing(tmp_path):
    (script := tmp_path / "go.sh").write_text("one")
    attempt = Attempt(
        call=pytest.fail, plan_columns=[], base=tmp_path, watched={}, required={script: fingerprint(script)}
    )
    script.write_text("other")
    with pytest.raises(kf.InputError, match=r"go\.sh, or has another version"):
        attempt({"x": 1})
