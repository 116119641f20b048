"""A cycle's clock without a unit, where the model is steady."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.calibrate import Cycle, Vehicle
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.core.dataset import Channel

AXES = [Channel("speed", "rpm"), Channel("torque", "Nm")]
MEASURED = (np.array([700.0, 0.0]), np.array([5000.0, 300.0]))
SECONDS = np.arange(200.0)
ROAD_SPEED = 50 + 30 * np.sin(SECONDS / 10)


def driven(time):
    cycle = Cycle(data={"time": time, "speed_kph": ROAD_SPEED}, vehicle=Vehicle(mass_kg=1500))
    return Trace.of(cycle, AXES, MEASURED)


@pytest.mark.parametrize("ticks", [1000, 1 / 60])
def test_the_shares_of_operating_points_need_no_unit(ticks):
    cycle = Cycle(data={"time": ticks * np.array([0, 1, 4, 5]), "speed": 2000, "torque": [10, 20, 30, 40]})
    assert Trace.of(cycle, AXES, MEASURED).weights == pytest.approx(np.array([1, 3, 1, 1]) / 6)


@pytest.mark.parametrize(
    ("ticks", "other"), [(1 / 60, "minutes"), (120, "milliseconds"), (1000, "milliseconds")]
)
def test_a_vehicle_refuses_a_clock_that_gives_impossible_accelerations(ticks, other):
    with pytest.raises(kf.InputError, match=f"could be seconds or {other}"):
        driven(ticks * SECONDS)


@pytest.mark.parametrize("step", [0.5, 1, 10])
def test_a_vehicle_takes_a_clock_as_seconds_where_that_is_plausible(step):
    assert len(driven(step * SECONDS).shares) == len(SECONDS)
