"""What a run records: whether it is still current, and what its files are for."""

import re
import shutil

import analytic
import pytest

import kennfeld as kf
from kennfeld.study.schema import load_study
from kennfeld.workbench.last_run import LastRun

STUDY = analytic.MAP_STUDY.replace('"gp"', '"polynomial"').replace("bench.csv", "bench*.csv")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    kf.formats.write_table(folder / "bench.csv", kf.Dataset(analytic.bench(rows=40)))
    (folder / "study.toml").write_text(STUDY)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        kf.run("study.toml")
    return folder


@pytest.fixture
def moved(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def is_current(folder):
    path = folder / "study.toml"
    return LastRun.of(path, folder, None).is_of(load_study(path))


def test_a_run_stays_current_when_its_folder_is_moved_or_a_comment_is_added(moved):
    (moved / "study.toml").write_text(f"# checked on Monday\n{STUDY}")
    assert is_current(moved)


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "study.toml").write_text(STUDY.replace("0.75", "0.5")),
        lambda folder: (folder / "bench.csv").write_text("speed\n1\n"),
        lambda folder: (folder / "bench.csv").unlink(),
        lambda folder: shutil.copy(folder / "bench.csv", folder / "bench-2.csv"),
    ],
    ids=["a setting", "the data", "no data", "a further file that matches"],
)
def test_a_change_makes_a_run_out_of_date(moved, change):
    change(moved)
    assert not is_current(moved)


@pytest.mark.parametrize("name", [".cache/record.json", "results.json"])
def test_a_damaged_run_folder_counts_as_no_run(moved, name):
    (moved / "study-run" / name).write_text("{}")
    assert LastRun.of(moved / "study.toml", moved, None) is None


def test_the_latest_run_of_the_study_is_found_in_any_folder_beside_it(moved):
    (moved / "other.toml").write_text(analytic.MODEL_STUDY.replace('"gp"', '"polynomial"'))
    kf.run(moved / "other.toml", moved / "monday")
    kf.run(moved / "other.toml", moved)
    assert LastRun.of(moved / "other.toml", moved, None).folder.path == moved
    assert LastRun.of(moved / "study.toml", moved, None).folder.path == moved / "study-run"


def test_the_report_leads_with_the_maps_and_says_what_each_file_is_for(finished):
    page = (finished / "study-run/report.html").read_text("utf-8")
    assert re.findall(r'<section id="[^v][^>]*>\n<h2>(.*)</h2>', page) == [
        "Maps",
        "Models",
        "Data",
        "Provenance",
        "Files",
    ]
    assert "Polynomial: One formula for the whole range" in page
    purposes = dict(re.findall(r"<tr><td>(.*?)</td><td>(.*?)</td></tr>", page))
    written = {path.name for path in (finished / "study-run").glob("[!.]*")}
    assert purposes.keys() == written
    assert all(purposes.values())
