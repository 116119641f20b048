import sys
import time
import tomllib

import numpy as np
import pytest

from kennfeld import Dataset, InputError
from kennfeld.engines import Simulate, load

PLAN = Dataset({"run": [1, 2, 3, 4], "role": ["design"] * 4, "x [mm]": [1, 2, 3, 1]}, rows=[2, 3, 4, 5])
MODEL = """
def model(point):
    assert list(point) == ["x"]
    if point["x"] == 2:
        raise ValueError("diverged")
    return {"y [Nm]": 10 * point["x"]}
"""
PROGRAM = """
import json, sys
x = json.load(sys.stdin)["x"]
print("solver log")
if x == 2:
    sys.exit("no licence")
if x == 3:
    sys.exit()
print(json.dumps({"y [Nm]": x * float(sys.argv[1]), "z": None}))
"""


def causes(result):
    return {failure.row: failure.cause for failure in result.failures}


def test_an_engine_from_a_toml_section(tmp_path):
    load("si").save(tmp_path / "mine.toml")
    settings = Simulate(**tomllib.loads('engine = "mine.toml"\nnoise = 1\noutputs = ["bsfc", "knock"]'))
    plan, seen = {"run": [1, 2], "role": "design", "speed": [2000, 9000], "manifold_pressure": 60}, []
    result = settings.run(plan, folder=tmp_path, seed=3, progress=lambda *step: seen.append(step[1:]))
    assert result.data.names == [*plan, "bsfc", "knock"]
    assert result.data.digest() == settings.run(plan, folder=tmp_path, seed=3).data.digest()
    assert result.data.digest() != settings.run(plan, folder=tmp_path, seed=4).data.digest()
    assert (list(causes(result)), seen[-1]) == ([2], (2, 2))
    with pytest.raises(InputError, match='did you mean "torque"'):
        Simulate(engine="si", outputs=["torqe"]).run(plan)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "exactly one of engine, function, command, fmu, not none"),
        ({"engine": "si", "fmu": "a.fmu"}, "not engine and fmu"),
        ({"function": "a.py:f", "noise": 1}, "noise has no effect with function"),
        ({"function": "a.py:f", "timeout_s": 1}, "timeout_s has no effect with function"),
        ({"command": "python model.py"}, "command"),
        ({"engine": "si", "nois": 1}, 'did you mean "noise"'),
    ],
)
def test_contradictory_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Simulate(**settings)


def test_a_function_fails_alone_resumes_and_never_reuses_stale_runs(tmp_path):
    source, table = tmp_path / "model.py", tmp_path / "table.csv"
    source.write_text(MODEL)
    table.write_text("1")

    def run(plan=PLAN):
        settings = Simulate(function="model.py:model", depends_on=["table.csv"])
        return settings.run(plan, folder=tmp_path, store=tmp_path / "runs")

    assert run(PLAN.select([0])).reused == 0
    result = run()
    assert result.reused == 1  # the repeat of the first point is a run of its own
    assert result.data.names == ["run", "role", "x", "y"]
    assert (result.data.unit("y"), result.data.source) == ("Nm", "simulated by the function model.py:model")
    np.testing.assert_array_equal(result.data["y"], [10, np.nan, 30, 10])
    assert causes(result) == {3: "ValueError: diverged"}
    assert (run().reused, run().data.digest()) == (3, result.data.digest())

    next(tmp_path.glob("runs/*.json")).write_text('{"resp')
    assert run().reused == 2
    assert run(Dataset({"x [m]": [1]})).reused == 0
    table.write_text("2")
    assert run().reused == 0
    source.write_text(MODEL.replace("10", "20"))
    assert run().data["y"][0] == 20


def test_an_interrupted_plan_keeps_what_it_finished(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    settings = Simulate(function="model.py:model", workers=1)

    def interrupt(task, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        settings.run(PLAN, folder=tmp_path, store=tmp_path / "runs", progress=interrupt)
    assert settings.run(PLAN, folder=tmp_path, store=tmp_path / "runs").reused == 2


def test_a_function_in_a_module(tmp_path):
    (tmp_path / "kennfeld_test_model.py").write_text(MODEL)
    settings, path = Simulate(function="kennfeld_test_model:model"), list(sys.path)
    assert [settings.run(PLAN, folder=tmp_path, store=tmp_path / "runs").reused for _ in range(2)] == [0, 3]
    assert sys.path == path


def test_odd_answers_cost_only_their_own_run():
    answers = [
        {"x": 0, "y [Nm]": np.float32(1), "z": np.array([2.0])},
        {"y [ft.lb]": 1, "z": float("inf")},
        {"y [K]": 1},
        {"y [Nm]": "high"},
        {"y [Nm]": float("nan")},
        {"x": 99, "y [Nm]": 1},
        7.0,
    ]
    result = Simulate(function=lambda point: answers[int(point["x"])]).run({"x": [*range(7), np.nan]})
    np.testing.assert_allclose(result.data.matrix(["y", "z"])[:2], [[1, 2], [1.35582, np.nan]], rtol=1e-5)
    assert np.isnan(result.data["y"][2:]).all()
    expected = [
        "cannot be converted",
        "give a number",
        "no finite",
        "rename one",
        "with a float",
        "x is missing",
    ]
    assert all(words in failure.cause for words, failure in zip(expected, result.failures, strict=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"function": "model.py"}, "needs the form"),
        ({"function": "model.py:modle"}, 'did you mean "model"'),
        ({"function": "modle.py:model"}, r'did you mean "model\.py"'),
        ({"function": "broken.py:model"}, r"cannot be loaded \(ZeroDivisionError"),
        ({"function": dict}, "runs of a callable cannot be stored"),
        ({"command": ["python model.py"]}, "is not a program"),
        ({"fmu": "model.py"}, "is not an FMU|install it with"),
    ],
)
def test_a_simulator_that_cannot_start_is_an_error(settings, message, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "broken.py").write_text("1 / 0")
    with pytest.raises(InputError, match=message):
        Simulate(**settings).run(PLAN, folder=tmp_path, store=tmp_path / "runs")


def test_a_command(tmp_path):
    script = tmp_path / "my solver; v2.py"  # a shell would split this
    script.write_text(PROGRAM)

    def run(argument):
        settings = Simulate(command=[sys.executable, "-S", script.name, argument])
        return settings.run(PLAN, folder=tmp_path, store=tmp_path / "runs")

    result = run("5")
    np.testing.assert_array_equal(result.data["y"], [5, np.nan, np.nan, 5])
    assert np.isnan(result.data["z"]).all()
    assert causes(result) == {
        3: "exit code 1: no licence",
        4: 'its last line, "solver log", is not JSON; print the responses last',
    }
    assert (run("5").reused, run("6").reused) == (2, 0)
    script.write_text(PROGRAM + "\n")
    assert run("5").reused == 0


@pytest.mark.skipif(sys.platform == "win32", reason="process groups are POSIX")
def test_a_time_out_ends_the_command_and_what_it_started(tmp_path):
    settings = Simulate(command=["sh", "-c", "(sleep 0.6; touch late) & sleep 60"], timeout_s=0.1)
    assert causes(settings.run({"x": [1]}, folder=tmp_path)) == {1: "no answer within 0.1 s; raise timeout_s"}
    time.sleep(0.8)
    assert not (tmp_path / "late").exists()


RIG = """
from parts import gains
def run(point):
    return {"y": gains.GAIN * point["x"]}
if __name__ == "__main__":
    import json, sys
    print(json.dumps(run(json.load(sys.stdin))))
"""


@pytest.mark.parametrize(
    "simulator",
    [
        {"function": "gain_rig.py:run"},
        {"function": "gain_rig:run"},
        {"command": [sys.executable, "gain_rig.py"]},
        {"command": [sys.executable, "-m", "gain_rig"]},
    ],
)
def test_a_change_to_an_imported_module_makes_runs_new(tmp_path, simulator):
    (tmp_path / "parts").mkdir()
    (tmp_path / "gain_rig.py").write_text(RIG)
    (tmp_path / "parts/__init__.py").touch()
    (tmp_path / "parts/gains.py").write_text("from .values import GAIN")
    for gain, reused in ((2, 0), (2, 1), (30, 0)):
        (tmp_path / "parts/values.py").write_text(f"GAIN = {gain}")
        found = Simulate(**simulator).run({"x": [3]}, folder=tmp_path, store=tmp_path / "runs")
        assert (found.data["y"].tolist(), found.reused) == ([3 * gain], reused)
    for name in ("gain_rig", "parts", "parts.gains", "parts.values"):
        sys.modules.pop(name, None)


def test_a_run_of_a_program_that_was_edited_meanwhile_is_not_stored(tmp_path):
    (tmp_path / "model.py").write_text("open(__file__, 'a').write('#')\nprint('{\"y\": 1}')\n")
    with pytest.raises(InputError, match=r"model\.py changed while"):
        Simulate(command=[sys.executable, "model.py"]).run(
            {"x": [3]}, folder=tmp_path, store=tmp_path / "runs"
        )
    assert not list(tmp_path.glob("runs/*"))


def test_failures_that_differ_only_in_their_value_are_of_one_kind():
    failures = load("si").measure({"speed": [9000, 9500], "manifold_pressure": 60}).failures
    assert {failure.kind for failure in failures} == {"speed is out of range; give 800 to 6000 rpm"}
