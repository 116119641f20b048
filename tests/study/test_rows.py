"""A study's rows for browsing, and the exclusions that are made from a selection of them."""

import numpy as np
import pytest
from analyser_logs import bench_log

import kennfeld as kf
from kennfeld.formats import write_table
from kennfeld.study.demo import copy_demo
from kennfeld.study.preview import preview
from kennfeld.study.residuals import residuals_of

DYNAMIC_MODEL = 'model = { inputs = ["speed", "load"], outputs = ["nox"], kind = "lag" }'


@pytest.fixture
def previewed(tmp_path):
    def preview_study(text, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_text(content, "utf-8")
        (tmp_path / "study.toml").write_text(text, "utf-8")
        return preview(tmp_path / "study.toml", tmp_path)

    return preview_study


def plateaus(*speeds):
    rows = (f"{time},{speed}\n" for time, speed in enumerate(np.repeat(speeds, 20)))
    return "time [s],speed [rpm]\n" + "".join(rows)


def test_an_unfinished_study_still_has_its_rows(previewed):
    study = 'data.file = "a.csv"\nchannels.p = { unit = "kPa" }\nmodel = { inputs = ["p"], outputs = [] }'
    found = previewed(study, a="p [bar],y\n1,2\n3,4\n")
    assert found.data["p"].tolist() == [100, 300]
    assert "outputs" in found.problem


def test_sweeps_that_are_yet_to_be_simulated_are_no_mistake(tmp_path):
    copy_demo("torque-structure", tmp_path / "demo")
    assert preview(tmp_path / "demo/study.toml", tmp_path).problem == ""


def test_a_filter_that_fails_leaves_the_rows_as_they_were_read(previewed):
    found = previewed('data = { file = "a.csv", keep = "y > 0" }', a="x,y\n1,2\n3,off\n")
    assert found.data["y"].tolist() == ["2", "off"]
    assert not found.rows.is_prepared
    assert '"off" is not a number' in found.problem
    with pytest.raises(kf.InputError, match="filters have a mistake"):
        found.rows.exclusions_of_rows([2], "")


def test_a_channel_that_fails_does_not_take_the_others_along(previewed):
    found = previewed('data.file = "a.csv"\nchannels = { u = "z + 1", v = "x + 1" }', a="x,y\n1,2\n3,4\n")
    assert found.data["v"].tolist() == [2, 4]
    assert '"z"' in found.problem


def test_selected_points_of_files_with_the_same_name_are_excluded_in_their_own_file(previewed, tmp_path):
    (tmp_path / "old").mkdir()
    files = {"a": plateaus(1000, 2000), "old/a": plateaus(3000, 4000)}
    study = '[data]\nfile = ["a.csv", "old/a.csv"]\nsteady.band.speed = 5\n'
    rows = previewed(study, **files).rows
    assert rows.data.rows.tolist() == [1002, 1022, 2002, 2022]
    assert rows.logs[1].used_as.tolist() == [2002] * 20 + [2022] * 20

    first, second = rows.exclusions_of_rows([1022, 2002], "drift")
    assert (first.seconds, second.seconds) == ((20, 39), (0, 19))
    entries = [f'{{ file = "{entry.file}", seconds = {list(entry.seconds)} }}' for entry in (first, second)]
    assert previewed(f"{study}exclude = [{', '.join(entries)}]").data["speed"].tolist() == [1000, 4000]


def test_a_log_that_is_named_twice_can_still_be_browsed(previewed):
    rows = previewed('logs = { file = "a.csv", test = "a.csv" }', a=plateaus(1000, 2000)).rows
    assert [rows.name_of(log.file) for log in rows.logs] == ["a.csv", "a.csv"]


def test_an_excluded_stretch_ends_a_trip_however_short_it_is(tmp_path):
    write_table(tmp_path / "run.csv", bench_log())
    stretches = "{ seconds = [5, 20] }, { seconds = [400, 402], reason = 'purge' }"
    study = tmp_path / "study.toml"
    study.write_text(f'logs = {{ file = "run.csv", exclude = [{stretches}] }}\n{DYNAMIC_MODEL}')
    result = kf.run(study)
    trips = result.summary["trips"]
    assert trips["training"] == ["run.csv (20.5 to 399.5 s)", "run.csv (402.5 to 599.5 s)"]
    assert "The study excludes the stretch from 400 s to 402 s: purge." in trips["notes"]
    assert "run.csv (0 to 4.5 s) is too short for a trip, and is left out." in trips["notes"]

    # The residuals are on the log's own clock, which steps by half a second.
    [response] = residuals_of(result.results).responses
    for trip in response.trips:
        assert trip.measured == pytest.approx(bench_log()["nox"][(2 * trip.seconds).astype(int)])
    assert len(preview(study, tmp_path).rows.logs[0].data) == 1200


def test_a_part_of_a_log_in_which_no_input_changes_is_left_out_but_a_whole_log_is_refused(tmp_path):
    log = {channel: np.array(column) for channel, column in bench_log().items()}
    for channel in log:
        if channel.name in ("speed", "load"):
            log[channel][:200] = log[channel][0]  # the engine idles for 100 s
    write_table(tmp_path / "run.csv", kf.Dataset(log))
    study = tmp_path / "study.toml"
    study.write_text(f'logs = {{ file = "run.csv", exclude = [{{ seconds = [90, 110] }}] }}\n{DYNAMIC_MODEL}')
    trips = kf.run(study).summary["trips"]
    assert trips["training"] == ["run.csv (110.5 to 599.5 s)"]
    assert (
        "run.csv (0 to 89.5 s) holds no drive: none of its inputs changes, and is left out." in trips["notes"]
    )

    write_table(tmp_path / "run2.csv", kf.Dataset(log).select(np.arange(200)))
    study.write_text(f'logs.file = "run*.csv"\n{DYNAMIC_MODEL}')
    with pytest.raises(kf.InputError, match=r"run2\.csv holds no drive"):
        kf.run(study)
