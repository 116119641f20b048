"""Leaving out stretches of a log and steady points, and filtering points on their spread."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.formats import Source, write_table
from kennfeld.study.preview import preview

STEADY = {"band": {"speed": 10}, "duration": 10}


@pytest.fixture
def log(tmp_path):
    """Three plateaus of 20 s. Second t is in row t + 2. NOx alternates by ±30 on the middle plateau."""
    time = np.arange(60)
    speed = np.repeat([1000, 2000, 3000], 20)
    nox = speed / 10 + np.where(speed == 2000, 30 * (-1) ** time, 0)
    write_table(tmp_path / "log.csv", kf.Dataset({"time [s]": time, "speed [rpm]": speed, "NOx [ppm]": nox}))
    return tmp_path / "log.csv"


def test_a_stretch_holds_both_its_ends(log):
    prepared = Source(file=log, exclude=[{"seconds": [2, 57], "reason": "purge"}]).load()
    assert prepared.stacked()["time"].tolist() == [0, 1, 58, 59]
    assert prepared.notes == ["The study excludes the stretch from 2 s to 57 s: purge."]
    assert prepared.counts() == ["Rows of log.csv. Excluded: purge: 56 left out."]


def test_a_stretch_is_in_seconds_whatever_the_clock_counts(tmp_path):
    (tmp_path / "log.csv").write_text("time [ms],n\n100,1\n200,2\n300,3\n400,4\n")
    source = Source(file=tmp_path / "log.csv", exclude=[{"seconds": [0.2, 0.3]}])
    assert source.load().stacked()["n"].tolist() == [1, 4]


def test_a_stretch_ends_a_steady_window(log):
    points = Source(file=log, steady=STEADY, exclude=[{"seconds": [18, 34]}]).load().stacked()
    assert points.matrix(["speed", "steady_samples"]).tolist() == [[1000, 18], [3000, 20]]


@pytest.mark.parametrize("average", [None, 4])
def test_the_seconds_of_its_window_exclude_the_whole_point_and_change_no_other(log, average):
    steady = STEADY | {"average": average}
    all_points = Source(file=log, steady=steady).load().stacked()
    prepared = Source(file=log, steady=steady, exclude=[{"seconds": [20, 39]}]).load()
    assert prepared.stacked().digest() == all_points.select([0, 2]).digest()


def three_plateaus(tmp_path, middle):
    """The middle one has these 40 speeds, in the rows 22 to 61."""
    speed = np.concatenate([np.full(20, 1000), middle, np.full(20, 3000)])
    write_table(tmp_path / "log.csv", kf.Dataset({"time [s]": np.arange(80), "speed [rpm]": speed}))
    return tmp_path / "log.csv"


def speeds_without(log, exclude, band):
    source = Source(file=log, steady={"band": {"speed": band}}, exclude=exclude)
    return source.load().stacked()["speed"].tolist()


@pytest.mark.parametrize(
    "middle",
    [np.where(np.arange(40) == 20, 2015, 2000), 2000 + np.arange(40) / 2, np.repeat([2000, 2015], 20)],
    ids=["noise", "drift", "step"],
)
def test_an_excluded_point_does_not_return_in_part_when_a_narrower_band_splits_it(tmp_path, middle):
    log = three_plateaus(tmp_path, middle)
    study = tmp_path / "study.toml"
    study.write_text('data = { file = "log.csv", steady.band.speed = 20 }')
    exclude = preview(study, tmp_path).rows.exclusions_of_rows([22], "knock")
    assert len(speeds_without(log, [], band=10)) == 4
    assert speeds_without(log, exclude, band=10) == [1000, 3000]


@pytest.mark.parametrize(("average", "number"), [(None, 22), (4, 37)])
def test_the_number_of_a_point_is_not_taken_for_one_row_of_the_log(log, average, number):
    steady = STEADY | {"average": average}
    assert Source(file=log, steady=steady).load().stacked().rows[1] == number
    with pytest.raises(kf.InputError, match=r"number of a steady point.*seconds = \[20, 39\]"):
        Source(file=log, steady=steady, exclude=[number]).load()


@pytest.mark.parametrize(("rows", "samples"), [([24], 17), ([22, 23], 18)])
def test_other_rows_of_the_log_only_shorten_their_window(log, rows, samples):
    points = Source(file=log, steady=STEADY, exclude=rows).load().stacked()
    assert points["steady_samples"].tolist() == [20, samples, 20]


@pytest.mark.parametrize("condition", ["NOx_std <= 5", "NOx_std < 0.1 * NOx", "NOx_std <= 5 ppm"])
def test_points_are_filtered_on_their_spread(log, condition):
    [file] = Source(file=log, steady=STEADY | {"keep": condition}).load().files
    assert file.used["speed"].tolist() == [1000, 3000]
    assert file.used_as.tolist() == [2] * 20 + [0] * 20 + [42] * 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude": [{"seconds": [70, 80]}]}, "no row in the stretch .* runs from 0 s to 59 s"),
        ({"exclude": [{"seconds": [8, 7]}]}, "ends before it begins"),
        ({"exclude": [{"reason": "cold"}]}, "excludes nothing"),
        ({"exclude": [{"rows": [3], "seconds": [1, 2]}]}, "both rows and seconds"),
        ({"exclude": [99]}, "no data in row 99"),
        ({"steady": STEADY | {"keep": "NOx_sd < 1"}}, 'steady: keep: .*did you mean "NOx_std"'),
        ({"steady": STEADY, "keep": "NOx_std < 5"}, 'only steady points have "NOx_std".*keep of steady'),
        ({"steady": STEADY | {"keep": "NOx_std < 0"}}, "leaves no point of log.csv"),
    ],
)
def test_mistakes(log, settings, message):
    with pytest.raises(kf.InputError, match=message):
        Source(file=log, **settings).load()


def test_the_report_counts_what_a_study_leaves_out(log):
    study = log.with_name("study.toml")
    study.write_text(
        """[data]
        file = "log.csv"
        exclude = [{ seconds = [40, 59], reason = "knock" }, { seconds = [0, 1], reason = "start" }]
        steady = { band = { speed = 10 }, keep = ["scatter < 0.1"] }
        [channels]
        scatter = "NOx_std / NOx"
        """
    )
    result = kf.run(study)
    assert result.data["speed"].tolist() == [1000]
    report = (result.folder / "report.html").read_text("utf-8")
    assert "excludes the stretch from 40 s to 59 s: knock" in report
    assert "excludes the stretch from 0 s to 1 s: start" in report
    assert {"action": "Not scatter < 0.1", "effect": "left out", "rows": 1} in result.summary["data"]["steps"]
