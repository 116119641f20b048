"""Generated files: an edit is never lost, and an outdated export never stays in a run folder."""

import json

import numpy as np
import pytest
from analytic import MAP_STUDY

import kennfeld as kf
from kennfeld.cli.commands import main
from kennfeld.core.generated import RECORD, write_generated
from kennfeld.formats.writing import write_table

STUDY = MAP_STUDY.replace('"gp"', '"polynomial"')
CYLINDER = "--bore 80 --stroke 90 --rod 140 --compression-ratio 10"


def call(command):
    return main(command.split())


@pytest.fixture
def folder(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return kf.run(study(STUDY)).folder


def write_motored_trace(path):
    angle = np.arange(-360, 360.0)
    crank = np.radians(angle)
    travel = 45 * (1 - np.cos(crank)) + 140 - np.sqrt(140**2 - (45 * np.sin(crank)) ** 2)
    pressure = np.where(abs(angle) < 180, (100 / (10 + travel)) ** 1.35, 1)
    write_table(path, kf.Dataset({"angle": angle, "cycle 1": pressure, "cycle 2": pressure}))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export study-run/maps.dcm --to c --out out", "maps.c"),
        ("predict study-run/model.kfm bench.csv --out out/predicted.csv", "predicted.csv"),
        (f"combustion trace.csv {CYLINDER} --out out", "pressure.csv"),
    ],
)
def test_a_command_keeps_an_edited_file_and_no_other(folder, tmp_path, capsys, command, name):
    write_motored_trace(tmp_path / "trace.csv")
    assert call(command) == call(command) == 0
    assert not (tmp_path / "out/previous").exists()
    file = tmp_path / "out" / name
    generated = file.read_bytes()
    edits = [b"// my own note\n" + generated, generated + b"\n"]
    for edited in edits:
        file.write_bytes(edited)
        assert call(command) == 0
        assert file.read_bytes() == generated
        assert ".kept-" in capsys.readouterr().out
    assert sorted(kept.read_bytes() for kept in tmp_path.glob("out/previous/*")) == sorted(edits)
    file.write_text("never ours")
    assert call(command) == 2
    assert file.read_text() == "never ours"


def test_an_unedited_file_is_replaced_and_without_a_record_it_is_kept(tmp_path):
    assert write_generated(tmp_path, {"a.c": b"1"}) == write_generated(tmp_path, {"a.c": b"2"}) == []
    (tmp_path / RECORD).write_text("[damaged")
    assert [kept.read_bytes() for kept in write_generated(tmp_path, {"a.c": b"3"})] == [b"2"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [RECORD, "a.c", "previous"]


@pytest.mark.parametrize(("limit", "code"), [("0.9", 0), ("0.1", 3)])
def test_a_run_leaves_no_earlier_export_in_its_folder(folder, study, limit, code):
    assert call("export study-run/maps.dcm --to c --out study-run") == 0
    assert call("export study-run/maps.dcm --to c --prefix spark --out study-run/ecu/src") == 0
    assert call("export study-run/model.kfm --to onnx --to fmu --out study-run/hil") == 0
    (folder / "hil" / RECORD).unlink()
    (folder / "ecu/src/spark.h").write_text("edited beyond recognition")
    (folder / "ecu/src/main.c").write_text("mine")
    exported = [
        p for p in folder.rglob("*") if p.suffix in (".c", ".h", ".onnx", ".fmu") and p.stem != "main"
    ]
    contents = {path.read_bytes() for path in exported}
    assert len(exported) == 8
    study(STUDY.replace("<= 1", f"<= {limit}"))
    assert call("run study.toml") == code
    assert not any(path.exists() for path in exported)
    assert (folder / "ecu/src/main.c").read_text() == "mine"
    assert call("run study.toml") == code
    assert contents <= {path.read_bytes() for path in folder.glob("previous/**/*.kept-*")}


def test_the_exports_of_another_study_within_the_folder_stay(folder, study, tmp_path):
    assert call("export study-run/maps.dcm --to c --out study-run") == 0
    assert call("run study.toml --out .") == 0
    assert (folder / "maps.c").exists()
    assert "maps.c" not in json.loads((tmp_path / "results.json").read_text("utf-8"))["files"]
