from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from thermal_models import INPUTS, OUTPUTS, drive_log, drive_logs, tiny_model

import kennfeld as kf
from kennfeld.models.dynamic.trips import Trip, Trips
from kennfeld.thermal import Circuit, HeatNetwork, Roles, Thermostat, controlled, energy_flows
from kennfeld.thermal.cooling_circuit import cooling_circuit
from kennfeld.thermal.system import CircuitSystem

ONE_MASS = {
    "nodes": {"T": {"capacity": 2e4}},
    "sources": {"flame": {"into": "T", "watts": {"u": 1000}}},
    "conductances": {"skin": {"between": ("air", "T"), "watts_per_kelvin": 50}},
}
TWO_MASSES = Circuit(
    nodes={"T": {"capacity": 2e4}, "oil": {"capacity": 1e4}},
    sources={"flame": {"into": "T", "watts": {"u": 9000}}, "pistons": {"into": "oil", "watts": {"u": 3000}}},
    conductances={"radiator": {"between": ("T", "air"), "watts_per_kelvin": {"1": 10, "wax": 400}}},
    exchangers={"cooler": {"between": ("oil", "T"), "ua": 200, "flows": (150, {"u": 400})}},
    thermostats={"wax": {"node": "T", "opens": 88, "band": 6, "lag": 12}},
)


def network(circuit, seconds):
    outputs = tuple(circuit.nodes)
    celsius = dict.fromkeys(outputs, (1, 0))
    return CircuitSystem(
        circuit.model_dump_json(), ("u", "air"), outputs, celsius, seconds, circuit.guesses()
    )


def steady(model, hours, start, **inputs):
    x = np.tile([inputs[name] for name in INPUTS], (hours * 3600, 1))
    return model.run(Trip("", np.arange(len(x)), x, np.full((1, 2), float(start)))).values


def test_one_mass_follows_the_exponential():
    time = np.arange(3000)
    run = network(Circuit(**ONE_MASS), 1).run(np.array([20.0]), np.tile([3.0, 10], (len(time), 1)))[0]
    np.testing.assert_allclose(run[:, 0], 70 - 50 * np.exp(-time / 400), atol=1e-8)


@pytest.mark.parametrize(("seconds", "tolerance"), [(0.1, 3e-4), (1, 0.02), (20, 0.08)])
def test_a_thermostat_and_an_exchanger_match_solve_ivp(seconds, tolerance):
    def slopes(t, state):
        coolant, oil, wax = state
        e = np.exp(-200 / 150 * (1 - 150 / 400))
        cooler = (1 - e) / (1 - 150 / 400 * e) * 150 * (oil - coolant)
        aim = 1 / (1 + np.exp(-4 * (coolant - 88) / 6))
        return (
            (9000 + cooler - (10 + 400 * wax) * (coolant - 15)) / 2e4,
            (3000 - cooler) / 1e4,
            (aim - wax) / 12,
        )

    time = np.arange(0, 600, seconds)
    exact = solve_ivp(slopes, (0, 600), [20, 30, 0], "DOP853", time, rtol=1e-11, atol=1e-11).y[:2].T
    run = network(TWO_MASSES, seconds).run(np.array([20.0, 30]), np.tile([1.0, 15], (len(time), 1)))[0]
    np.testing.assert_allclose(run, exact, atol=tolerance)


def test_a_step_of_a_day_is_stable():
    run = network(TWO_MASSES, 86_400).run(np.array([120.0, 130]), np.tile([0.05, 15], (3, 1)))[0]
    # The 600 W leave by the 10 W/K, and by the 400 W/K as far as the thermostat is open at that temperature.
    coolant = run[-1, 0]
    assert (10 + 400 / (1 + np.exp(-4 * (coolant - 88) / 6))) * (coolant - 15) == pytest.approx(600, rel=1e-3)


def test_the_fit_finds_the_constants_within_their_errors_in_any_temperature_unit():
    rng, time, logs = np.random.default_rng(0), np.arange(1500), []
    for u, air in rng.uniform([1, 0], [4, 30], (8, 2)):
        settled = air + 1500 * u / 80
        exact = settled + (air - settled) * np.exp(-80 * time / 2e4)
        noisy = 32 + 1.8 * (exact + rng.normal(0, 0.2, len(time)) * (time > 0))
        logs.append({"time": time, "u": u + 1e-9 * time, "air [K]": air + 273.15, "T [degF]": noisy})
    model = HeatNetwork(network=ONE_MASS).fit(logs, inputs=["u", "air"], outputs=["T"])
    assert model.system.constants["T.capacity"] == 2e4
    assert model.error == pytest.approx(1.8 * 0.2, rel=0.05)
    for name, truth in {"flame.watts[u]": 1500, "skin.watts_per_kelvin[1]": 80}.items():
        assert model.system.constants[name] == pytest.approx(truth, rel=2e-3)
        assert 0 < model.system.uncertainty[name] < 2e-3


@pytest.mark.parametrize("kind", ["physics", "hybrid"])
def test_full_load_is_bounded_and_a_stopped_engine_cools_to_ambient(kind):
    model = tiny_model(kind)
    hot = steady(model, 10, 90, rpm=3300, speed=120, fuel=8.2, ambient=30)
    assert hot.max() < 160
    np.testing.assert_allclose(hot[-1], hot[-3600], atol=0.5)
    cooling = steady(model, 30, 90, rpm=0, speed=0, fuel=0, ambient=5)
    assert cooling.min() >= 5
    assert cooling.max() <= 90
    np.testing.assert_allclose(cooling[-1], 5, atol=0.3)


def test_a_hybrid_with_wild_weights_stores_exactly_the_heat_that_its_flows_leave_over():
    model, rng, log = tiny_model("hybrid"), np.random.default_rng(0), drive_log(7, start=20)
    system = model.system
    weights = {name: rng.normal(0, 30, w.shape) for name, w in system.correction.weights.items()}
    # Flows are those of instants, so their sum is the heat only if the steps are short.
    system = replace(system, correction=replace(system.correction, weights=weights), seconds=0.002)
    x, y = (log.matrix(names).repeat(500, axis=0) for names in (INPUTS, OUTPUTS))
    trip, circuit = Trip("", 0.002 * np.arange(len(x)), x, y), system.circuit
    flows, nodes = energy_flows(replace(model, system=system), trip), system.history(trip.y[0], trip.x)[0]
    stored = sum(system.constants[f"{name}.capacity"] * (rows - 20) for name, rows in nodes.items()).mean(0)
    lost = sum(flows[name] for name, ends in circuit.paths.items() if "ambient" in ends)
    assert stored[-1] == pytest.approx(
        (sum(flows[name] for name in circuit.sources) - lost)[:-1].sum() * 0.002, rel=0.001
    )


@pytest.mark.parametrize("kind", ["physics", "hybrid", "residual"])
def test_an_unseen_trip_is_followed_closely(kind):
    log = drive_log(9)
    assert np.abs(tiny_model(kind).predict(log).matrix(OUTPUTS) - log.matrix(OUTPUTS)).mean() < 1.5


def test_a_controller_sets_where_the_coolant_settles():
    for opens in (75, 100):
        model = controlled(
            tiny_model("hybrid"), {"thermostat": Thermostat(node="coolant", opens=opens, band=2)}
        )
        settled = steady(model, 1, 20, rpm=2000, speed=60, fuel=3, ambient=15)[-600:, 0]
        assert settled.mean() == pytest.approx(opens, abs=2)
    with pytest.raises(kf.InputError, match='"fan" is no command'):
        controlled(tiny_model("physics"), {"fan": Thermostat(node="coolant", opens=90)})


def test_parts_come_and_go_with_their_signals():
    def parts(inputs, outputs, **roles):
        logs = [log.with_columns({kf.Channel(n): log["fuel"] ** 2 for n in extra}) for log in drive_logs(1)]
        circuit = cooling_circuit(Roles(**roles), Trips.collect(logs, inputs, outputs))
        return {*circuit.nodes, *circuit.sources, *circuit.exchangers, *circuit.thermostats, *circuit.signals}

    extra = ["valve", "fan", "egr", "heater"]
    few = parts(["rpm", "ambient"], ["coolant"], block=False)
    assert few == {"coolant", "combustion", "radiator", "thermostat", "rpm", "ambient"}
    assert parts([*INPUTS, *extra], OUTPUTS) >= {
        "oil",
        "block",
        "oil cooler",
        "egr cooler",
        "heater core",
        *extra,
    }
    assert "thermostat" not in parts([*INPUTS, "valve"], OUTPUTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sources": {"flame": {"into": "t", "watts": 1}}}, 'did you mean "T"'),
        ({"sources": {"flame": {"into": "T", "watts": {"u": -1}}}}, "greater than 0"),
        ({"sources": {"flame": {"into": "T", "watts": {"T": 1}}}}, "cannot use the node"),
        ({"sources": {"flame": {"into": "T", "watts": {"fuel": 1}}}}, '"fuel" is no input'),
        ({"conductances": {"skin": {"between": ("T", "sky"), "watts_per_kelvin": 1}}}, '"sky" is no node or'),
        ({"fixed": ["T.mass"]}, "no constant"),
    ],
)
def test_a_wrong_circuit_is_explained(change, message):
    with pytest.raises(kf.InputError, match=message):
        Circuit(**ONE_MASS | change).check(["u", "air"], ["T"])


def exact_log(seed):
    """40 kJ/K, heated by 2,500 W a unit of fuel and cooled by 20 W/K plus 0.8 for each of speed."""
    speed, fuel = np.random.default_rng(seed).uniform([[0], [1]], [[110], [7]], (2, 20)).repeat(20, axis=1)
    coolant = [20.0 + 10 * seed]
    for loss, heat in zip(20 + 0.8 * speed[:-1], 2500 * fuel[:-1], strict=True):
        coolant.append(10 + heat / loss + (coolant[-1] - 10 - heat / loss) * np.exp(-loss / 40e3))
    return {"time": np.arange(400), "speed": speed, "fuel": fuel, "air": np.full(400, 10.0), "T": coolant}


@pytest.mark.parametrize("guess", [1500, 0.0015])
def test_exact_logs_give_the_true_constants_whatever_the_guess(guess):
    network = {
        "nodes": {"T": {"capacity": 40e3}},
        "sources": {"flame": {"into": "T", "watts": {"fuel": guess}}},
        "conductances": {"loss": {"between": ["T", "air"], "watts_per_kelvin": {"1": 10, "speed": 0.5}}},
    }
    logs = [exact_log(seed) for seed in range(3)]
    model = kf.thermal.HeatNetwork(network=network).fit(logs, inputs=["speed", "fuel", "air"], outputs=["T"])
    assert list(model.system.constants.values()) == pytest.approx([40e3, 2500, 20, 0.8], rel=0.005)


def test_the_flows_begin_at_the_first_reading():
    model = tiny_model("physics")
    log = drive_log(9, steps=120)
    late = log.with_column(log.channel("coolant"), np.where(log["time"] < 10, np.nan, log["coolant"]))
    flows = energy_flows(model, model.trips(late)[0])
    expected = energy_flows(model, model.trips(log.select(log["time"] >= 10))[0])
    assert flows["time"][0] == 10
    assert flows["bypass"] == pytest.approx(expected["bypass"])


def test_a_sensors_spikes_change_neither_the_fit_nor_its_band():
    logs = drive_logs()
    spiked = logs[0].with_column(
        logs[0].channel("coolant"), np.where(logs[0]["time"] == 99, 999, logs[0]["coolant"])
    )
    with pytest.warns(kf.models.DataWarning, match="99 s"):
        model = HeatNetwork().fit([spiked, *logs[1:]], inputs=INPUTS, outputs=OUTPUTS)
    clean, unseen = tiny_model("physics"), drive_log(seed=9, start=35.0)
    assert model.predict(unseen)["coolant"] == pytest.approx(clean.predict(unseen)["coolant"], abs=0.1)
    assert model.predict_std(unseen)["coolant"] == pytest.approx(
        clean.predict_std(unseen)["coolant"], rel=0.1
    )
