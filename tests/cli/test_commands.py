import json
import logging
import signal
import subprocess
import sys

import analytic
import numpy as np
import pandas as pd
import pytest
from analytic import MAP_STUDY, MODEL_STUDY

import kennfeld as kf
from kennfeld.cli.commands import main


def call(*arguments):
    return main([str(argument) for argument in arguments])


def modules_after(*arguments):
    script = "import sys; from kennfeld.cli.commands import main; print(main(sys.argv[1:]), *sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    code, *modules = done.stdout.splitlines()[-1].split()
    assert code == "0", done.stderr
    return set(modules)


def test_the_demo_loses_under_one_per_cent_of_fuel(tmp_path, capsys):
    assert call("demo", "--out", tmp_path) == 0
    assert 0 < json.loads((tmp_path / "results.json").read_text("utf-8"))["true_loss"]["percent"] < 1
    assert "simulated, not measured" in capsys.readouterr().out
    assert "simulated" in (tmp_path / "maps.dcm").read_text("latin-1")


def test_a_study_is_not_fitted_again_after_its_demo(tmp_path, caplog):
    caplog.set_level(logging.INFO, "kennfeld")
    assert call("demo", "ve-table", "--out", tmp_path) == 0
    assert 'The cache has no "model"' in caplog.text
    caplog.clear()
    assert call("run", tmp_path / "study.toml") == 0
    assert "The cache has no" not in caplog.text
    assert (tmp_path / "study-run/tables.dcm").read_bytes() == (tmp_path / "tables.dcm").read_bytes()


def test_demos_are_listed_and_an_edited_one_is_not_overwritten(tmp_path, capsys):
    assert call("demo", "--list") == 0
    assert "si-maps" in capsys.readouterr().out
    (tmp_path / "study.toml").write_text("mine")
    assert call("demo", "--out", tmp_path) == 2
    assert (tmp_path / "study.toml").read_text() == "mine"


def test_inspect_shows_names_as_text(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("[red]x[/red] y,:smile: [Nm]\n1,2\n4,\n")
    assert call("inspect", tmp_path / "a.csv") == 0
    shown = capsys.readouterr().out
    assert "[red]x[/red] y" in shown
    assert ":smile:" in shown


def test_control_characters_in_a_title_do_not_reach_the_terminal(study, capsys):
    assert call("run", study('title = "a\\u001b[2Jb"\n[data]\nfile = "bench.csv"')) == 0
    assert "\x1b" not in capsys.readouterr().out


def test_init_writes_a_study_that_runs(study, tmp_path):
    assert call("init", tmp_path / "bench.csv", "--out", tmp_path / "new.toml") == 0
    assert call("init", tmp_path / "bench.csv", "--out", tmp_path / "new.toml") == 2
    assert call("run", tmp_path / "new.toml") == 0
    assert kf.load(tmp_path / "new-run/model.kfm").inputs[0] == "speed"


def test_predict_writes_plain_csv_without_importing_jax(study, tmp_path):
    result = kf.run(study(MODEL_STUDY))
    (tmp_path / "new.csv").write_text("cam,spark,load,speed [rpm]\n20,20,0.5,3000\n20,20,0.5,9000\n")
    arguments = [result.folder / "model.kfm", tmp_path / "new.csv", "--out", tmp_path / "out.csv"]
    assert "jax" not in modules_after("predict", *arguments)
    table = pd.read_csv(tmp_path / "out.csv")
    assert {"fuel", "fuel_std", "knock", "knock_std", "inside"} <= set(table)
    assert table["inside"].tolist() == [1, 0]
    assert table["fuel"][0] == pytest.approx(292.4, rel=0.01)
    assert call("predict", *arguments[:3], tmp_path / "new.csv") == 2


def test_help_imports_no_numerical_library():
    assert not {"numpy", "pandas", "pydantic"} & modules_after("--help")


@pytest.mark.parametrize(("old", "new", "code"), [("<= 1", "<= 0.1", 3), ("limits", "limts", 2)])
def test_exit_codes(study, capsys, old, new, code):
    assert call("run", study(MAP_STUDY.replace(old, new))) == code
    assert new in capsys.readouterr().err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_cleanly_and_keeps_earlier_results(study, stop):
    folder = kf.run(study(MODEL_STUDY)).folder
    before = (folder / "results.json").read_bytes()
    script = "import signal; signal.signal(2, signal.default_int_handler); import kennfeld.__main__"
    command = [sys.executable, "-c", script, "run", study(MAP_STUDY)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Optimising" in process.stderr.readline()
        process.send_signal(stop)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in rest
    assert "Stopped. Earlier results are untouched" in rest
    assert (folder / "results.json").read_bytes() == before


def test_a_stopped_workbench_says_nothing_of_results(monkeypatch, capsys):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("kennfeld.workbench.server.serve", interrupted)
    assert call("serve") == 130
    assert capsys.readouterr().err == "Stopped.\n"


def test_predict_replaces_only_predictions_and_guesses_no_unit(study, tmp_path, capsys):
    model = kf.run(study(MODEL_STUDY + '[channels]\nspeed = { unit = "1/s" }')).folder / "model.kfm"
    points, bench = tmp_path / "new.csv", (tmp_path / "bench.csv").read_bytes()
    points.write_text("cam,spark,load,speed [rpm]\n20,20,0.5,3000\n")
    assert [
        call("predict", model, points, "--out", tmp_path / name) for name in ("a.csv", "a.csv", "bench.csv")
    ] == [0, 0, 2]
    assert (tmp_path / "bench.csv").read_bytes() == bench
    points.write_text("cam,spark,load,speed\n20,20,0.5,3000\n")
    assert call("predict", model, points, "--out", tmp_path / "a.csv") == 2
    assert "could be in rpm" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("knock", "code", "said"),
    [
        (0.98, 0, "The maps passed their audit"),
        (1.01, 0, '"knock <= 1" is broken by 0.01 in row 2'),
        (0.5, 0, "The bench does not confirm the model"),
        (2.4, 3, '"knock <= 1" is broken by 1.4 in row 2'),
    ],
)
def test_the_bench_has_the_last_word_on_a_limit(study, tmp_path, capsys, knock, code, said):
    """The second point is known to knock, so it says nothing against the maps."""
    spark = analytic.knock_onset(3000, 0.8)
    rows = [f"3000,0.8,{spark - 0.75},20,{knock}", f"3000,0.8,{spark + 5},20,{np.exp(0.2)}"]
    (tmp_path / "check.csv").write_text("\n".join(["speed,load,spark,cam,knock", *rows]))
    assert call("run", study(MAP_STUDY + '[confirm]\nfile = "check.csv"\n[export]\nto = ["c"]')) == code
    printed = "".join(capsys.readouterr())
    assert said in printed
    assert ("passed their audit" in printed) == (knock == 0.98)
    assert bool(list(tmp_path.glob("study-run/maps.*"))) == (code == 0)


def test_maps_and_model_are_exported_side_by_side_under_spelt_names(study, tmp_path):
    text = MAP_STUDY.replace('"cam"', '"Öffnung"').replace("cam = {}", '"Öffnung" = {}')
    folder = kf.run(study(text + '[channels]\n"Öffnung" = "cam"')).folder
    for source in ("maps.dcm", "model.kfm"):
        assert call("export", folder / source, "--to", "c", "--out", tmp_path / "c") == 0
    assert "Oeffnung" in kf.read_calibration(folder / "maps.dcm").parameters
    assert sorted(file.name for file in tmp_path.glob("c/*.h")) == ["maps.h", "model.h"]


def test_inspect_lists_the_labels_of_a_dataset(tmp_path, capsys):
    kf.formats.write_maps(
        tmp_path / "a.dcm", [kf.Map("KF_IGN", [1, 2, 3], [5, 6], [[18, 30, 4], [9, 21, 7]])]
    )
    assert call("inspect", tmp_path / "a.dcm") == 0
    assert capsys.readouterr().out.split()[-7:] == ["KF_IGN", "map", "3", "x", "2", "4", "30"]


def test_inspect_reads_a_dataset_in_the_given_encoding(tmp_path, capsys):
    content = 'KONSERVIERUNG_FORMAT 2.0\nFESTWERT K\n EINHEIT_W "č"\n WERT 1\nEND\n'
    (tmp_path / "a.dcm").write_bytes(content.encode("cp1250"))
    assert call("inspect", tmp_path / "a.dcm", "--encoding", "cp1250") == 0
    assert "č" in capsys.readouterr().out


def test_init_takes_a_table_without_names(tmp_path):
    (tmp_path / "a.csv").write_text("1000,20,50\n1200,55,58\n1400,34,57\n1600,69,66\n")
    assert call("init", tmp_path / "a.csv", "--out", tmp_path / "a.toml") == 0
    assert 'inputs = ["column_1", "column_2"]' in (tmp_path / "a.toml").read_text("utf-8")
