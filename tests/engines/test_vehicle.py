import numpy as np
import pytest

from kennfeld import Dataset, InputError, read
from kennfeld.engines.vehicle import VirtualVehicle, synthetic_trace


def cruise(kph, name="speed [km/h]", seconds=1500):
    return Dataset({"time": [0, seconds], name: [kph, kph]}, source="trace.csv")


def test_the_valve_holds_the_coolant_near_its_set_point_and_load_heats_the_oil():
    slow, fast = (VirtualVehicle(noise=0).drive(cruise(kph)) for kph in (70, 130))
    assert slow["coolant"][0] == slow["oil"][0] == 23
    assert fast["coolant"][200] > slow["coolant"][200]
    assert 84 < slow["coolant"][-1] < fast["coolant"][-1] < 96
    assert fast["oil"][-1] > slow["oil"][-1] + 5
    assert fast["valve"][-1] > slow["valve"][-1] > 0


def test_a_speed_is_taken_in_its_unit_and_never_guessed():
    assert VirtualVehicle().drive(cruise(50, "speed_mph", 10))["speed"] == pytest.approx(80.47)
    with pytest.raises(InputError, match=r"trace\.csv needs one speed with its unit"):
        VirtualVehicle().drive(cruise(50, "speed"))
    with pytest.raises(InputError, match=r"trace\.csv, row 1: the speed is -5"):
        VirtualVehicle().drive(cruise(-5))


def test_synthetic_traces_are_seeded_and_drivable():
    city, again, highway = (synthetic_trace(road, 2000, 3)["speed"] for road in ("city", "city", "highway"))
    np.testing.assert_array_equal(city, again)
    assert city.mean() < 40 < 70 < highway.mean()
    assert (city == 0).mean() > 0.1
    assert np.abs(np.diff(highway)).max() < 7


def test_it_drives_the_published_length_of_the_wltc(shared):
    log = VirtualVehicle().drive(read(shared / "data/cycles/wltc_class3b.csv"))
    assert log["speed"].sum() / 3600 == pytest.approx(23.266, abs=0.01)
    assert 85 < log["coolant"].max() < 100
