"""An excluded reading reaches no other row: not through `step`, `delay`, or a function of time."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kennfeld as kf
from kennfeld.core.channels import ChannelSettings
from kennfeld.formats import Source, write_table

SPIKE = 9000
TIME = np.arange(60.0)
ROW_OF_SPIKE = 32  # second t is in row t + 2


def log_with_spike(tmp_path, period=1, **more):
    """NOx is read every `period` seconds. It is 100 plus the time, except at 30 s."""
    nox = np.where(TIME == 30, SPIKE, 100 + TIME)
    nox[TIME % period != 0] = np.nan
    write_table(tmp_path / "log.csv", kf.Dataset({"time [s]": TIME, "speed": 1000 + TIME, "NOx": nox} | more))
    return tmp_path / "log.csv"


@pytest.mark.parametrize("period", [1, 3])
@pytest.mark.parametrize("step", [None, 0.4, 1, 4])
@pytest.mark.parametrize("delay", [0, 2, 2.5, -2])
@pytest.mark.parametrize("by", ["rows", "seconds"])
def test_only_the_excluded_reading_is_lost_from_the_other_rows(tmp_path, period, step, delay, by):
    settings = {"file": log_with_spike(tmp_path, period), "step": step, "delay": {"NOx": delay}}
    everything = Source(**settings).load().stacked()
    exclusion = {"rows": [ROW_OF_SPIKE]}
    lost = [SPIKE]
    if by == "seconds":
        exclusion = {"seconds": [26 - delay, 30 - delay]}
        lost += [126, 127, 128, 129]
    used = Source(**settings, exclude=[exclusion]).load().stacked()

    before = everything.select(np.isin(everything["time"], used["time"]))
    assert_array_equal(used["NOx"], np.where(np.isin(before["NOx"], lost), np.nan, before["NOx"]))
    assert_array_equal(used.rows, before.rows)


def test_the_whole_log_still_shows_the_excluded_rows_and_the_report_counts_the_others(tmp_path):
    source = Source(file=log_with_spike(tmp_path, period=3), step=1, exclude=[ROW_OF_SPIKE])
    prepared = source.load()
    assert_array_equal(prepared.files[0].whole["NOx"][29:34], [127, SPIKE, np.nan, np.nan, 133])
    assert "Excluded readings in other rows: 2 without a value" in prepared.counts()[0]


def test_a_steady_point_does_not_average_a_reading_that_its_delay_moved_out_of_an_excluded_row(tmp_path):
    steady = {"band": {"speed": 100}}
    source = Source(file=log_with_spike(tmp_path), delay={"NOx": 5}, exclude=[ROW_OF_SPIKE], steady=steady)
    assert source.load().stacked()["NOx"].max() < 160


@pytest.mark.parametrize("exclusion", [ROW_OF_SPIKE, {"seconds": [30, 30]}])
def test_functions_of_time_do_not_see_an_excluded_reading(tmp_path, exclusion):
    source = Source(file=log_with_spike(tmp_path), exclude=[exclusion], keep="abs(ddt(NOx)) < 2")
    channels = {"smooth": ChannelSettings(source="lowpass(NOx, 3)")}
    used = source.prepare(source.tables(), channels).stacked()
    assert used["time"].tolist() == [*range(1, 30), *range(31, 60)]
    assert used["lowpass of NOx, 3"].max() < 160


def test_a_set_value_that_changes_within_a_stretch_holds_after_it(tmp_path):
    gear = np.select([TIME == 0, TIME == 28], [2, 3], np.nan)
    source = Source(file=log_with_spike(tmp_path, gear=gear), step=1, exclude=[{"seconds": [25, 30]}])
    assert source.load().stacked()["gear"].tolist() == [2] * 25 + [3] * 29


@pytest.mark.parametrize("step", [None, 0.5])
def test_a_channel_with_its_own_times_does_not_hold_a_reading_beyond_its_stretch(tmp_path, step):
    lines = [f"{time},speed,1000" for time in TIME]
    lines += [f"{time},NOx,{SPIKE if time == 30 else 100}" for time in TIME[::3]]
    lines += ["0,gear,2"]
    lines.sort(key=lambda line: float(line.split(",")[0]))
    (tmp_path / "log.csv").write_text("time [s],name,value\n" + "\n".join(lines))
    exclude = [1, {"seconds": [29, 30]}]
    used = Source(file=tmp_path / "log.csv", step=step, exclude=exclude).load().stacked()
    assert np.nanmax(used["NOx"]) == 100
    assert (used["NOx"][used["time"] >= 33] == 100).all()
    assert (used["gear"] == 2).all()


def test_a_study_leaves_it_out_of_the_fit(tmp_path):
    log_with_spike(tmp_path, period=3)
    (tmp_path / "study.toml").write_text(
        """data = { file = "log.csv", step = 1, exclude = [32] }
        model = { kind = "polynomial", degree = 1, inputs = ["speed"], outputs = ["NOx"] }
        """
    )
    result = kf.run(tmp_path / "study.toml")
    assert np.nanmax(result.data["NOx"]) == 157
    assert result.model.predict({"speed": [1031]})["NOx"] == pytest.approx(130, abs=0.5)


@pytest.mark.parametrize("step", [None, 0.3])
def test_a_lost_reading_on_an_uneven_clock_does_not_make_a_channel_one_of_events(tmp_path, step):
    time = np.cumsum(np.where(TIME % 4 == 0, 2, 0.4))
    nox = np.select([TIME == 30, TIME == 50], [SPIKE, np.nan], 100)
    write_table(tmp_path / "log.csv", kf.Dataset({"time [s]": time, "speed": 1000 + TIME, "NOx": nox}))
    source = Source(file=tmp_path / "log.csv", step=step, exclude=[{"seconds": [time[30] - 0.5, time[30]]}])
    used = source.prepare(source.tables(), {"smooth": ChannelSettings(source="lowpass(NOx, 3)")}).stacked()
    assert np.nanmax(used["NOx"]) == 100
    assert np.nanmax(used["lowpass of NOx, 3"]) == pytest.approx(100)
