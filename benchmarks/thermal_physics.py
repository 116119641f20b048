"""The heat network against SciPy: the fit to the Seat Leon's 18 training logs, and the simulation.

SciPy's whole fit takes too long to repeat. So its residuals are timed once on the first trip, scaled to all
steps, and multiplied by the evaluations that its differences need for as many epochs as ours took.
"""

import sys
import time
from functools import partial

import numpy as np
from scipy.integrate import solve_ivp
from timing import SHARED, timed

import kennfeld as kf
from kennfeld.thermal import Circuit, HeatNetwork, Hybrid, Trips
from kennfeld.thermal.system import CircuitSystem

NAMES = {
    "time [s]": "Time",
    "rpm": "Engine RPM",
    "speed": "Vehicle Speed Sensor",
    "air": "Air Flow Rate from Mass Flow Sensor",
    "manifold": "Intake Manifold Absolute Pressure",
    "pedal": "Accelerator Pedal Position D",
    "ambient": "Ambient Air Temperature",
    "coolant": "Engine Coolant Temperature",
}


def seat_leon():
    logs = kf.formats.read_many(SHARED / "data/seat-leon/train/*.csv")
    short = [{name: log[column] for name, column in NAMES.items()} for log in logs]
    return Trips.collect(short, list(NAMES)[1:-1], ["coolant"])


def with_solve_ivp(network, trip, max_step):
    """The same equations, with what depends only on the inputs computed beforehand."""
    signals = dict(zip(list(NAMES)[1:-1], trip.x.T, strict=True))
    nodes = dict.fromkeys(["coolant", "liner", "block"], 0.0)
    sizes = network.sizes(nodes, signals | {"thermostat": 0.0}, np)
    k = network.constants
    table = np.column_stack(
        [
            *(sizes[name] for name in ("combustion", "wall", "jacket")),
            sizes["bypass"] + sizes["heater core"],
            k["radiator.flow1[thermostat * rpm]"] * signals["rpm"],
            k["radiator.flow2[1]"] + k["radiator.flow2[speed]"] * signals["speed"],
            signals["ambient"],
        ]
    ).tolist()

    def slopes(t, state):
        coolant, liner, block, stroke = state
        heat, wall, jacket, skin, pump, air, ambient = table[int(t)]
        rates, ua = (max(pump * stroke, 1e-3), air), k["radiator.ua"]
        radiator = 1 / (sum(1 / (rate * -np.expm1(-ua / rate)) for rate in rates) - 1 / ua)
        aim = 0.5 + 0.5 * np.tanh(2 * (coolant - k["thermostat.opens"]) / k["thermostat.band"])
        inner, outer = wall * (liner - coolant), jacket * (coolant - block)
        return (
            (inner - outer - (skin + radiator) * (coolant - ambient)) / k["coolant.capacity"],
            (heat - inner) / k["liner.capacity"],
            outer / k["block.capacity"],
            (aim - stroke) / k["thermostat.lag"],
        )

    at = np.arange(len(table))
    return solve_ivp(slopes, (0, at[-1]), [*[trip.y[0, 0]] * 3, 0], t_eval=at, max_step=max_step).y[0]


def two_nodes():
    circuit = Circuit(
        nodes={"coolant": {"capacity": 2e4}, "oil": {"capacity": 1e4}},
        sources={"flame": {"into": "coolant", "watts": {"fuel": 2000}}},
        conductances={
            "cooler": {"between": ("coolant", "oil"), "watts_per_kelvin": 100},
            "radiator": {"between": ("coolant", "air"), "watts_per_kelvin": {"1": 10, "wax": 400}},
        },
        thermostats={"wax": {"node": "coolant", "opens": 88}},
    )
    lines = dict.fromkeys(circuit.nodes, (1, 0))
    for name, declared in (
        ("a thermostat", circuit),
        ("a logged valve", circuit.model_copy(update={"thermostats": {}})),
    ):
        text, inputs = declared.model_dump_json(), ("fuel", "air", "wax")
        network = CircuitSystem(text, inputs, tuple(circuit.nodes), lines, 1.0, declared.guesses())
        x = np.random.default_rng(0).uniform(0, [5, 30, 1], (2**21, 3))
        seconds = timed(lambda network=network, x=x: network.run(np.array([20.0, 20]), x), 4)[0]
        print(f"two nodes and {name}: {len(x) / seconds / 1e6:.1f} million steps/s")


if __name__ == "__main__":
    trips, epochs, start = seat_leon(), [], time.process_time()
    ours, model = timed(lambda: HeatNetwork().fit_trips(trips, lambda _, done, total: epochs.append(done)))
    print(f"fit with compilation: {ours:.1f} s, {time.process_time() - start:.1f} s of CPU")
    trip = trips.filled().trips[0]
    passes = (len(model.system.uncertainty) + 1) * (len(epochs) - 1) * len(trips.y) / len(trip.y)
    for max_step in (np.inf, 1.0):  # without a limit the solver steps over changes of the inputs
        once, run = timed(partial(with_solve_ivp, model.system, trip, max_step), 2)
        print(
            f"solve_ivp in least_squares, max_step {max_step}: an estimated {once * passes:.0f} s, "
            f"{once * passes / ours:.0f} times as long; "
            f"its run differs by {np.abs(run - model.run(trip).values[:, 0]).mean():.3f} K"
        )
    two_nodes()
    if "--no-hybrid" not in sys.argv:
        print(f"hybrid: {timed(lambda: Hybrid().fit_trips(trips))[0]:.0f} s")
