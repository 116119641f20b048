import numpy as np
import pytest

from kennfeld import Dataset, InputError
from kennfeld.formats import steady_points

TIME = np.arange(1000) / 10


def test_plateaus_between_ramps_are_found_whole_with_their_spread():
    noise = np.random.default_rng(0).normal(size=1000)
    speed = np.interp(TIME, [0, 30, 35, 40, 45, 100], [1000, 1000, 1500, 1500, 2000, 2000]) + 2 * noise
    points = steady_points({"time": TIME, "speed [rpm]": speed}, {"speed": 20})
    assert points["speed"] == pytest.approx([1000, 2000], abs=0.5)  # 1500 is held for only 5 s
    assert points["speed_std"] == pytest.approx([2, 2], rel=0.1)
    assert points["steady_duration"] == pytest.approx([30, 55], abs=0.3)
    assert points.unit("speed_std") == "rpm"


def test_mean_and_spread_by_hand():
    log = {"time": range(5), "n": [9, 5, 5, 5, 5], "NOx": [0, 1, 2, np.nan, np.nan], "mode": list("abbbb")}
    points = steady_points(log, {"n": 0}, duration=3)
    assert points.matrix(["NOx", "NOx_std", "steady_samples"]).tolist() == [[1.5, 0.5**0.5, 4]]
    assert (points.rows.tolist(), points["mode"].tolist()) == ([2], ["b"])


def test_only_the_end_is_averaged_on_request():
    log = {"time": TIME, "n": 1000, "T": np.minimum(TIME, 90)}
    assert steady_points(log, {"n": 1}, average=5)["T"].tolist() == [90]


def test_a_gap_in_time_parts_two_windows():
    log = Dataset({"time": TIME + 600 * (TIME >= 50), "n": 1000})
    assert steady_points(log, {"n": 1})["time"].tolist() == [0, 650]


def test_a_log_that_never_settles():
    with pytest.raises(InputError, match="widen band"):
        steady_points({"time": TIME, "n": 100 * TIME}, {"n": 20})
