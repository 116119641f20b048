"""The diesel in time: it settles to the steady one, and lags as its constants say."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.engines import Bench, Dynamics, TransientEngine, load

IDEAL_SENSORS = {name: {} for name in ("nox", "soot", "lambda", "exhaust_temp", "intake_temp")}


def step_in(name, before, after, *, seconds=20, step=0.1, dynamics=None, **held):
    """The log of a step at 1 s."""
    table = {"time [s]": [0, 1, 1.1, seconds], name: [before, before, after, after]} | held
    return TransientEngine(dynamics=Dynamics(**dynamics or {})).run(table, step=step)


def rise_time(log, name):
    share = (log[name] - log[name][0]) / (log[name][-1] - log[name][0])
    return log["time"][np.argmax(share > 0.632)] - 1


@pytest.mark.parametrize(
    "point",
    [
        {"speed": 850, "torque": 10, "egr": 60, "vane": 90},
        {"speed": 2000, "torque": 150, "egr": 20, "vane": 70},
        {"speed": 3500, "fuel": 40, "egr": 10, "altitude": 2000},
    ],
)
def test_it_starts_at_the_steady_engines_state_and_settles_to_it_again(point):
    load_input = "torque" if "torque" in point else "fuel"
    held = point[load_input]
    table = point | {"time [s]": [0, 1, 2, 6, 7, 90], load_input: [held, held, 3, 3, held, held]}
    log = TransientEngine().run(table)
    steady = load("diesel").run({name: [value] for name, value in point.items()})
    for name in ("fuel_flow", "air_flow", "nox", "soot", "intake_pressure", "exhaust_temp", "peak_pressure"):
        assert log[name][[0, -1]] == pytest.approx(np.repeat(steady[name], 2), rel=0.005), name


def test_a_heavier_turbocharger_builds_its_boost_later():
    logs = [
        step_in("fuel", 10, 40, speed=2000, vane=70, dynamics={"turbo_inertia_kg_m2": inertia})
        for inertia in (4e-5, 8e-5)
    ]
    light, heavy = (rise_time(log, "intake_pressure") for log in logs)
    assert 1.5 < heavy / light < 2.1


def test_recirculated_gas_arrives_as_fast_as_the_engine_empties_its_path():
    log = step_in("egr", 0, 5, speed=1000, fuel=10, dynamics={"egr_volume_l": 40, "actuators": {"egr": 0}})
    density = 1000 * log["intake_pressure"][0] / 287 / (log["intake_temp"][0] + 273)
    assert rise_time(log, "egr_rate") == pytest.approx(0.04 * density / (log["air_flow"][0] / 3600), abs=0.25)


def test_after_overrun_air_returns_in_place_of_exhaust_so_nox_overshoots():
    log = step_in("torque", -50, 100, speed=1300, egr=40, dynamics={"sensors": IDEAL_SENSORS})
    assert log["fuel_flow"][0] == log["nox"][0] == 0
    assert -35 < log["brake_torque"][0] < -10
    assert log["brake_torque"][12:] == pytest.approx(100, abs=0.2)
    assert log["nox"].max() > 2 * log["nox"][-1]


def test_the_smoke_limit_holds_the_torque_back_until_there_is_boost():
    log = step_in("torque", 20, 230, speed=1800, vane=85, dynamics={"sensors": IDEAL_SENSORS})
    assert log["lambda"].min() == pytest.approx(1.1)
    assert log["brake_torque"][12] < 200
    assert log["brake_torque"][-1] == pytest.approx(230, abs=0.1)


def test_cold_walls_take_more_heat_until_they_have_warmed():
    logs = [
        step_in("fuel", 5, 30, seconds=70, speed=2000, dynamics={"wall_resistance_k_kw": r}) for r in (0, 8)
    ]
    surplus = logs[1]["wall_heat"] - logs[0]["wall_heat"]
    assert surplus[130] / surplus[50] == pytest.approx(np.exp(-1), abs=0.05)


def test_an_analyser_reads_late_and_loses_no_mass():
    true = step_in("fuel", 10, 20, speed=2000, dynamics={"sensors": {"nox": {}}})["nox"]
    late = step_in("fuel", 10, 20, speed=2000, dynamics={"sensors": {"nox": {"delay": 1.5}}})["nox"]
    lagged = step_in("fuel", 10, 20, speed=2000, dynamics={"sensors": {"nox": {"lag": 0.8}}})["nox"]
    assert late[15:] == pytest.approx(true[:-15])
    assert 0.1 * (true - lagged).sum() == pytest.approx(0.8 * (true[-1] - true[0]), rel=0.02)


def test_the_bench_adds_seeded_noise_and_a_misfire_has_no_readings():
    table = {"time [ms]": np.arange(0, 30_000, 100), "speed": 2000, "fuel": 20}
    noisy = TransientEngine().measure(table, Bench(noise=1), seed=3).data
    assert noisy["time"][-1] == pytest.approx(29.9)
    assert noisy["nox"].std() / noisy["nox"].mean() == pytest.approx(0.02, rel=0.2)
    assert "simulated" in noisy.source
    rich = TransientEngine().measure(
        {"time [s]": [0, 2, 3, 5, 6, 20], "speed": 900, "fuel": [9, 9, 70, 70, 9, 9]}, step=1
    )
    assert "lambda is below 1" in rich.failures[0].cause
    assert np.isnan(rich.data["nox"][4])
    assert rich.data["nox"][-1] == pytest.approx(rich.data["nox"][0], rel=0.1)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time [s]": [0, 1], "speed": [2000, 9000]}, "row 2: speed = 9000 is out of range"),
        ({"time [s]": [0, 1], "speed": 2000, "torque": [10, np.nan]}, "torque is missing"),
        ({"time [s]": [0, 1, 1], "speed": 2000}, "the time does not rise"),
        ({"time [s]": [0], "speed": 2000}, "has one row"),
        ({"time [s]": [0, 1], "speed": 2000, "boost": 1}, '"boost" is not an input'),
    ],
)
def test_a_table_that_cannot_be_run_is_refused(table, message):
    with pytest.raises(kf.InputError, match=message):
        TransientEngine().run(table)


def test_only_a_diesel_and_its_own_channels_have_dynamics():
    with pytest.raises(kf.InputError, match="only a diesel"):
        TransientEngine(load("si"))
    with pytest.raises(kf.InputError, match='"NOX" is not an output'):
        Dynamics(sensors={"NOX": {"delay": 1}})


def test_the_whole_table_of_a_plan_runs():
    plan = kf.design.TransientDesign(
        duration=40, parts=2, factors={"speed": [1000, 2000], "fuel": [5, 20]}
    ).plan()
    assert np.isfinite(TransientEngine().run(plan.table)["nox"]).all()


def test_a_cycle_without_a_solution_leaves_no_trace_in_a_lagging_sensor(monkeypatch):
    table = {"time [s]": [0, 5], "speed": 2000, "fuel": 20}
    clean = TransientEngine().run(table, step=0.1)
    simulate = TransientEngine._simulate

    def with_a_gap(*arguments):
        truth, causes = simulate(*arguments)
        return truth | {"nox": np.where(np.arange(len(truth["nox"])) == 5, np.nan, truth["nox"])}, causes

    monkeypatch.setattr(TransientEngine, "_simulate", with_a_gap)
    assert TransientEngine().run(table, step=0.1)["nox"] == pytest.approx(clean["nox"], rel=1e-4)
