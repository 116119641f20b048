"""Kills, a full disk and rival runs lose nothing, and leave nothing false."""

import errno
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from analytic import MAP_STUDY

import kennfeld as kf
from kennfeld.study import runner

CHANGED = MAP_STUDY.replace("<= 1", "<= 0.9").replace('"gp"', '"polynomial"')
REPEATABLE = ("maps.dcm", "maps.csv", "model.kfm", "confirmation.csv")


def results(folder):
    return {name: (folder / name).read_bytes() for name in REPEATABLE if (folder / name).exists()}


@pytest.fixture
def runs(study, tmp_path):
    """A folder with a finished run, the changed study, and the results of both."""
    old = results(kf.run(study(MAP_STUDY), tmp_path / "run").folder)
    return tmp_path / "run", study(CHANGED), old, results(kf.run(study(CHANGED), tmp_path / "clean").folder)


def assert_sound(folder, path, old, new):
    found = results(folder)
    assert found.items() <= old.items() or found.items() <= new.items()
    kept = {
        file.read_bytes()
        for place in (folder, folder / "previous")
        for file in place.glob("*.*")
        if file.is_file()
    }
    assert set(old.values()) <= kept
    assert results(kf.run(path, folder).folder) == new


def test_a_kill_in_any_stage_or_between_any_two_moves(runs, tmp_path, monkeypatch):
    """A copy of the folder at some moment is what a kill at that moment leaves."""
    folder, path, old, new = runs
    copies, replace = {}, Path.replace

    def copy():
        state = tuple(sorted(str(file) for file in folder.rglob("*") if file.suffix != ".partial"))
        if state not in copies:
            copies[state] = shutil.copytree(folder, tmp_path / f"killed{len(copies)}")

    with monkeypatch.context() as patched:
        patched.setattr(runner, "STAGES", [step for stage in runner.STAGES for step in (stage, copy)])
        patched.setattr(Path, "replace", lambda source, target: (copy(), replace(source, target))[1])
        kf.run(path, folder)
    assert len(copies) > 20
    for killed in copies.values():
        assert_sound(killed, path, old, new)


def test_a_full_disk_at_any_write(runs, monkeypatch):
    folder, path, old, new = runs
    for allowed in itertools.count():
        writes = itertools.count()

        def fsync(_, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            kf.run(path, folder)
            break
        except kf.InputError as error:
            assert "cannot be written" in str(error)
        assert results(folder) == old
        assert not list(folder.rglob("*.partial"))
    assert allowed > 5
    assert results(folder) == new


def test_a_second_run_is_kept_out_until_the_first_has_gone(runs):
    folder, path, old, new = runs
    code = (
        "import sys, kennfeld as kf; kf.run(*sys.argv[1:], progress=lambda *_: (print(flush=True), input()))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, path, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        with pytest.raises(kf.InputError, match="in use by another run"):
            kf.run(path, folder)
        first.kill()
    assert_sound(folder, path, old, new)


@pytest.mark.parametrize("fault", [PermissionError(errno.EACCES, "open in Excel"), KeyboardInterrupt()])
def test_a_locked_file_or_ctrl_c_at_any_move_leaves_the_folder_as_it_was(runs, monkeypatch, fault):
    folder, path, _, new = runs
    kf.run(path, folder)
    (folder / "maps.csv").write_text("edited")

    def state():
        return {
            file: file.read_bytes()
            for at in (folder, folder / "previous")
            for file in at.glob("*.*")
            if file.is_file()
        }

    before, replace = state(), Path.replace
    for failing in itertools.count(step=3):
        moves = itertools.count()

        def move(source, target, moves=moves, failing=failing):
            if source.suffix != ".partial" and next(moves) == failing:
                raise fault
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", move)
        try:
            result = kf.run(path, folder)
            break
        except (kf.InputError, KeyboardInterrupt):
            assert state() == before
    assert failing > 20
    assert results(folder) == new
    assert [file.read_text() for file in result.kept] == ["edited"]


def test_exported_maps_go_when_the_limits_are_missed_even_without_a_record(study):
    text = MAP_STUDY + '[export]\nto = ["c"]\nprefix = "ecu"'
    folder = kf.run(study(text)).folder
    assert (folder / "ecu_maps.c").exists()
    (folder / "results.json").unlink()
    with pytest.raises(kf.InfeasibleError):
        kf.run(study(text.replace("<= 1", "<= 0.1")))
    assert not [*folder.glob("*maps*"), *folder.glob("confirmation.csv")]


def test_an_edit_during_a_run_is_never_recorded_as_its_input(study, tmp_path):
    as_read = hashlib.sha256(study(MAP_STUDY).read_bytes()).hexdigest()
    result = kf.run(tmp_path / "study.toml", progress=lambda *_: study(CHANGED))
    assert result.summary["provenance"]["inputs"][0] == ["study.toml", as_read]
    assert "study.toml changed during the run" in result.sections[-1].cautions[0]
    shorter = (data := tmp_path / "bench.csv").read_bytes().splitlines(keepends=True)[:-9]
    with pytest.raises(kf.InputError, match=r"bench\.csv changed while"):
        kf.run(tmp_path / "study.toml", progress=lambda *_: data.write_bytes(b"".join(shorter)))
