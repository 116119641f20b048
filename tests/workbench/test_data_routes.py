"""What the routes of the rows refuse, and how they link residuals to rows."""

import os

import numpy as np
import pytest
from bench_tables import SIMULATED_STUDY, plateau_log

import kennfeld as kf
from kennfeld.formats import write_table
from kennfeld.workbench import last_run
from kennfeld.workbench.api import data, models
from kennfeld.workbench.documents import ConflictError
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.root import Root

MODEL = 'model = { kind = "polynomial", inputs = ["x"], outputs = ["y"] }'


@pytest.fixture
def opened(tmp_path):
    def open_study(text, **tables):
        for name, columns in tables.items():
            write_table(tmp_path / f"{name}.csv", kf.Dataset(columns))
        (tmp_path / "study.toml").write_text(text, "utf-8")
        return OpenStudy(Root(tmp_path), tmp_path / "study.toml")

    return open_study


def test_a_selection_that_was_made_in_other_rows_is_refused(opened):
    seen = data.describe_data(opened('data.file = "a.csv"', a={"x": [1, 2], "y": [3, 4]}))
    changed = opened('data.file = "a.csv"', a={"x": [0, 1, 2], "y": [2, 3, 4]})
    with pytest.raises(ConflictError):
        data.rows_as_seen(changed, seen.digest)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"rows": [999]}, "row 999 is not among the data"),
        ({"rows": range(2, 242)}, "no row would be left"),
        ({"rows": range(5000)}, "too many to list"),
        ({"stretch": {"log": 0, "start": 0.2, "end": 0.8}}, "no row from 0.2 s to 0.8 s"),
        ({"stretch": {"log": 0, "start": -5, "end": 500}}, "no row would be left"),
        ({"stretch": {"log": 1, "start": 0, "end": 9}}, "no log number 2"),
    ],
)
def test_a_selection_that_would_spoil_the_study_is_refused(opened, selection, message):
    rows = opened('data.file = "a.csv"', a=plateau_log()).preview.rows
    with pytest.raises(kf.InputError, match=message):
        data.exclusions_of(rows, data.SelectionIn(**selection))


def test_a_stray_word_is_placed_in_its_own_file_and_a_column_of_words_has_none(opened):
    day1 = {"p": [1, 2, 3], "state": ["warm", "warm", "1"]}
    day2 = {"p": [4, "off", 6], "state": ["cold", "cold", "warm"], "n": [1, 2, 3]}
    pressure, state, *_ = data.describe_data(opened('data.file = "day*.csv"', day1=day1, day2=day2)).channels
    assert [(word.text, word.file, word.row) for word in pressure.words] == [("off", "day2.csv", 3)]
    assert (state.words, state.fault) == ([], "")


def test_residuals_lose_their_link_when_a_new_file_renumbers_the_rows(opened):
    x = np.arange(10.0)
    study = opened(
        f'data.file = "day*.csv"\n{MODEL}', day2={"x": x, "y": x}, day3={"x": x + 10, "y": x + 10.1}
    )
    kf.run(study.path)
    assert models.response_residuals(study, "y").points.study_rows[10] == [2002]
    study = opened(study.path.read_text(), day1={"x": x + 20, "y": x + 20})
    assert not any(models.response_residuals(study, "y").points.study_rows)


def test_residuals_lose_their_link_when_a_row_is_put_into_the_file(opened):
    x = np.arange(10.0)
    study = opened(f'data.file = "a.csv"\n{MODEL}', a={"x": x, "y": x + x % 2})
    kf.run(study.path)
    assert models.response_residuals(study, "y").points.study_rows[0] == [2]
    study = opened(study.path.read_text(), a={"x": [-1, *x], "y": [-1, *(x + x % 2)]})
    assert not any(models.response_residuals(study, "y").points.study_rows)


@pytest.mark.parametrize("out", [".", "study-run", "elsewhere"])
def test_simulated_rows_have_the_numbers_of_their_residuals_wherever_the_run_went(opened, out):
    study = opened(SIMULATED_STUDY)
    kf.run(study.path, out=study.path.parent / out)
    rows = study.preview.data
    points = models.response_residuals(study, "bmep").points
    assert len(rows) == 30
    assert points.study_rows == [[row] for row in points.rows]
    by_number = dict(zip(rows.rows.tolist(), rows["bmep"], strict=True))
    assert [by_number[row] for row in points.rows] == pytest.approx(points.measured)


def test_the_details_of_the_models_leave_out_what_the_view_shows_itself(opened):
    x = np.arange(30.0)
    y = x + np.sin(x**2) / 10
    y[12] += 20
    study = opened(f'data.file = "a.csv"\n{MODEL}', a={"x": x, "y": y})
    kf.run(study.path)
    [whole] = [section for section in study.last_run.report.sections if section.key == "model"]
    [shown] = models.details(study)
    assert len([block for block in whole.blocks if block.kind == "heading"]) == 4
    assert [block.kind for block in shown.blocks] == ["text", "table", "heading", "text", "figures"]


@pytest.mark.parametrize("folder", [".", "days"])
def test_a_new_file_that_matches_the_pattern_shows_in_an_open_study(opened, tmp_path, folder):
    study = opened(f'data.file = "{folder}/day*.csv"', **{f"{folder}/day1": {"x": [1, 2], "y": [3, 4]}})
    os.utime(tmp_path / folder, (0, 0))  # or a coarse clock might give both files the same time
    assert len(study.preview.data) == 2
    write_table(tmp_path / folder / "day2.csv", kf.Dataset({"x": [5, 6, 7], "y": [8, 9, 9]}))
    assert len(study.preview.data) == 5


def test_the_last_run_is_read_once_and_again_after_each_change_of_its_files(opened, monkeypatch):
    x = np.arange(10.0)
    study = opened(f'data.file = "a.csv"\n{MODEL}', a={"x": x, "y": x + x % 2})
    kf.run(study.path)
    first = study.last_run
    with monkeypatch.context() as patched:
        patched.delattr(last_run, "digest")
        assert study.last_run is first

    # On a file system with a coarse clock, the next run may leave the same sizes and times.
    with monkeypatch.context() as patched:
        patched.setattr(last_run, "stamps", lambda paths: {})
        assert study.last_run is first
        opened(study.path.read_text(), a={"x": x, "y": x + x % 3})
        kf.run(study.path)
        assert study.last_run.record.results != first.record.results

    elsewhere = study.path.parent / "elsewhere"
    kf.run(study.path, elsewhere)
    assert study.last_run.folder.path == elsewhere
    (elsewhere / "results.json").write_text("{}")
    assert study.last_run.folder.path.name == "study-run"
