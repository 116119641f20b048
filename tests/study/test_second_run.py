"""What a process keeps from earlier runs saves work, and changes no result."""

import os
import subprocess
import sys

import numpy as np
import pytest
from analytic import MAP_STUDY, MODEL_STUDY

import kennfeld as kf
from kennfeld.calibrate import optimise_maps
from kennfeld.core.progress import silent
from kennfeld.core.store import Store
from kennfeld.formats.source import Source
from kennfeld.models.gp.posterior import Kriging
from kennfeld.study import cache, memory
from kennfeld.study.cache import Cache
from kennfeld.study.schema import load_study

QUICK_STUDY = MODEL_STUDY.replace('"gp"', '"polynomial"')
CHANGES = [
    ("knock <= 1", "knock <= 0.9"),
    ("knock <= 0.9", "knock <= 1.1"),
    ("resolution = 0.75", "resolution = 0.75, pinned = [{ at = [3000, 0.4], value = 21 }]"),
]


def test_by_default_the_maps_are_those_of_a_model_that_has_solved_nothing(study):
    text = MAP_STUDY.replace("cam = {}", "cam = { resolution = 0.5 }")
    kf.run(study(text))
    for old, new in CHANGES:
        assert old in text
        text = text.replace(old, new)
        warm = kf.run(study(text))
        fresh = optimise_maps(kf.load(warm.folder / "model.kfm"), load_study(study(text)).calibrate)
        assert warm.calibration.flat_values.tolist() == fresh.flat_values.tolist()
        assert warm.calibration.smooth_objective == pytest.approx(fresh.smooth_objective, rel=1e-6)
        assert warm.calibration.audit.least_margins == pytest.approx(fresh.audit.least_margins, abs=1e-6)


@pytest.fixture
def points_asked(monkeypatch):
    """Runs a study, and counts the points at which it computes the mean of a Gaussian process."""
    counts = []
    mean = Kriging.mean

    def counted(regressor, x):
        counts.append(len(x))
        return mean(regressor, x)

    def run(path):
        counts.clear()
        kf.run(path)
        return sum(counts)

    monkeypatch.setattr(Kriging, "mean", counted)
    return run


def test_a_second_run_reads_no_table_and_asks_the_model_for_fewer_points(study, points_asked, monkeypatch):
    kf.run(study(MODEL_STUDY))
    at_first = points_asked(study(MAP_STUDY))
    monkeypatch.setattr(Source, "tables", lambda _: pytest.fail("it was read again"))
    assert points_asked(study(MAP_STUDY.replace(*CHANGES[0]))) < at_first / 2


def test_a_new_process_takes_predictions_from_the_run_folder_if_they_are_whole(
    study, points_asked, monkeypatch
):
    folder = kf.run(study(MAP_STUDY)).folder
    changed = study(MAP_STUDY.replace(*CHANGES[0]))

    def run_as_new_process():
        monkeypatch.setattr(cache, "_MEMORY", memory.Memory())
        for maps in folder.glob(".cache/maps*"):
            maps.unlink()
        return points_asked(changed), (folder / "maps.dcm").read_text()

    with_file, maps = run_as_new_process()
    [file] = folder.glob(".cache/predictions-*")
    file.write_bytes(file.read_bytes()[:-100])
    without_file, same_maps = run_as_new_process()
    assert with_file < without_file / 2
    assert maps == same_maps


def test_a_file_is_read_again_even_if_its_size_and_time_are_the_same(study):
    path = study(QUICK_STUDY)
    first = kf.run(path)
    file = path.with_name(first.data.source)
    stamp = file.stat()
    file.write_bytes(file.read_bytes().replace(b"7", b"8"))
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    second = kf.run(path)
    assert second.data["fuel"].tolist() == kf.read(file)["fuel"].tolist()
    assert second.model.response("fuel").measured.tolist() == kf.read(file)["fuel"].tolist()
    assert (
        kf.load(second.folder / "model.kfm").response("fuel").measured.tolist()
        == second.data["fuel"].tolist()
    )


def test_what_a_caller_does_to_a_result_does_not_reach_the_next_run(study):
    path = study(MAP_STUDY.replace('"gp"', '"polynomial"'))
    first = kf.run(path)
    written = {name: (first.folder / name).read_bytes() for name in ("maps.csv", "model.kfm")}
    first.model.response("fuel").measured[:] = 0
    first.calibration.audit.extrapolated[:] = True
    second = kf.run(path)
    assert not second.calibration.audit.extrapolated.all()
    assert {name: (second.folder / name).read_bytes() for name in written} == written


def read_while_it_is_saved(path):
    path.write_text("newer")
    return path.read_text()


def test_a_result_is_not_kept_if_its_file_changed_meanwhile(tmp_path):
    results = Cache(Store(tmp_path), silent)
    file = tmp_path / "cycle.csv"
    for _ in range(2):
        file.write_text("old")
        with pytest.raises(kf.InputError, match="changed while"):
            results.call_in_memory(read_while_it_is_saved, file)


def test_the_least_recently_used_entries_are_forgotten(monkeypatch):
    monkeypatch.setattr(memory, "MAX_ENTRIES", 2)
    kept = memory.Memory()
    kept.put("a", 1)
    kept.put("b", 2)
    kept.get("a")
    kept.put("c", np.arange(3))
    assert (kept.get("a"), kept.get("b"), kept.get("c").tolist()) == (1, None, [0, 1, 2])


def test_steady_maps_compile_nothing(study):
    script = "import sys, kennfeld; kennfeld.run(sys.argv[1]); sys.exit('jax' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", script, study(MAP_STUDY.replace('"gp"', '"polynomial"'))], check=True
    )
