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


def test_an_actuator_follows_its_command_with_a_lag_and_stops_at_its_end():
    log = VirtualVehicle().drive(cruise(70, seconds=60), controller=lambda *_: {"valve": 45, "fan": 99})
    approach = 1 - np.exp(-(log["time"] + 1) / 5.5)
    assert log["valve"] == pytest.approx(45 * approach, abs=0.1)
    assert log["fan"] == pytest.approx(12 * approach, abs=0.02)


def test_a_controller_reads_the_noisy_sensors_also_where_the_log_is_exact():
    seen = []

    def watch(_, readings):
        seen.append(readings["coolant"])
        return {}

    vehicle = VirtualVehicle(noise=0.5)
    exact = vehicle.drive(synthetic_trace("city", 400), controller=watch, exact=True)
    assert seen == pytest.approx(vehicle.drive(synthetic_trace("city", 400))["coolant"], abs=0.006)
    assert np.std(seen - exact["coolant"]) == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(
    ("commands", "message"), [({"vale": 1}, 'no actuator "vale".*valve'), ({"fan": np.nan}, '"fan" is nan')]
)
def test_a_wrong_command_is_refused(commands, message):
    with pytest.raises(InputError, match=message):
        VirtualVehicle().drive(cruise(70, seconds=5), controller=lambda *_: commands)


def test_the_fuel_is_that_of_a_small_car_and_rises_with_cold_oil():
    warm, cold = (VirtualVehicle().drive(cruise(90, seconds=20), start=start) for start in (90, 0))
    litres_per_100km = warm["fuel"][5] / 0.745 / 0.9
    assert 4 < litres_per_100km < 7
    assert cold["fuel"][5] > 1.05 * warm["fuel"][5]


def test_the_preview_has_the_load_of_a_warm_engine():
    trace = synthetic_trace("mixed", 200)
    preview = VirtualVehicle().preview(trace)
    assert "coolant" not in preview
    assert preview["load"] == pytest.approx(VirtualVehicle().drive(trace, start=95)["load"], abs=0.5)


def test_synthetic_trips_vary_only_the_set_points_that_are_asked_for_and_not_given():
    def spread_at_half_stroke(vehicle, **options):
        logs = vehicle.synthetic_trips(4, 1200, **options)
        return np.ptp(np.concatenate([log["coolant"][abs(log["valve"] - 45) < 10] for log in logs]))

    assert spread_at_half_stroke(VirtualVehicle()) < 8
    assert spread_at_half_stroke(VirtualVehicle(), vary=["fan"]) < 8
    assert spread_at_half_stroke(VirtualVehicle(valve_opens=90), vary=["valve"]) < 8
    assert spread_at_half_stroke(VirtualVehicle(), vary=["valve", "fan"]) > 15
    with pytest.raises(InputError, match='no actuator "pump"'):
        VirtualVehicle().synthetic_trips(1, vary=["pump"])


def test_an_unknown_road_is_not_taken_for_a_city():
    with pytest.raises(InputError, match='no road "motorway"'):
        synthetic_trace("motorway", 300)
