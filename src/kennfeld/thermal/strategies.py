"""Questions to a fitted heat network: where its heat goes, and what other controllers would do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.timebase import TIME
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.scores import WARM_DEGC, threshold, time_to_reach
from kennfeld.models.dynamic.trips import Trip, forward_filled
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.system import CircuitSystem


@dataclass(frozen=True, eq=False)
class StrategyOutcome:
    """What a strategy does on one trip.

    Attributes:
        values: The outputs at each step.
        peak: The maximum of each output.
        mean: Its mean.
        warm_up_s: When it gets warm; infinite if it never does.
        commands: The mean of each command.
    """

    values: Floats
    peak: dict[str, float]
    mean: dict[str, float]
    warm_up_s: dict[str, float]
    commands: dict[str, float]


def network_of(model: DynamicModel) -> CircuitSystem:
    """The heat network of a physical or hybrid model."""
    if not isinstance(model.system, CircuitSystem):
        raise InputError(
            f"a {model.system.describe()} has no flows to show or control", remedy="use physics or hybrid"
        )
    return model.system


def controlled(model: DynamicModel, controllers: Mapping[str, Thermostat]) -> DynamicModel:
    """The model with controllers in place of logged commands, or of its own thermostats.

    Args:
        model: A fitted `HeatNetwork` or `Hybrid`.
        controllers: By the input or thermostat that each replaces. Their `full` defaults to the largest
            value of that command in training.

    Returns:
        A model with the same inputs, which ignores the logged values of the replaced ones.

    Example:
        >>> from kennfeld.thermal import HeatNetwork
        >>> time = np.arange(300.0)
        >>> oil = 20 + 70 * np.exp(-np.maximum(time - 100, 0) / 200)
        >>> log = {"time": time, "air": 20 + 0 * time, "fan": 1.0 * (time >= 100), "oil": oil}
        >>> sump = {"between": ["oil", "air"], "watts_per_kelvin": {"fan": 20}}
        >>> circuit = Circuit(nodes={"oil": {"capacity": 10e3}}, conductances={"sump": sump})
        >>> sensor = HeatNetwork(network=circuit).fit(log, inputs=["air", "fan"], outputs=["oil"])
        >>> never_on = controlled(sensor, {"fan": Thermostat(node="oil", opens=120)})
        >>> round(sensor.predict(log)["oil"][-1]), round(never_on.predict(log)["oil"][-1])
        (46, 90)
    """
    network = network_of(model)
    thermostats = dict(network.circuit.thermostats)
    maxima = dict(zip(model.inputs, model.high.tolist(), strict=True))
    maxima |= {name: thermostat.full for name, thermostat in thermostats.items()}
    used = [name for name in maxima if name in network.circuit.signals]
    constants: dict[str, float] = {}
    for name, controller in controllers.items():
        if name not in used:
            raise InputError(
                f'"{name}" is no command or thermostat of the network', remedy=suggestion(name, used)
            )
        if "full" not in controller.model_fields_set:
            controller = controller.model_copy(update={"full": maxima[name]})
        thermostats[name] = controller
        constants |= controller.constants(name)

    parts: dict[str, Any] = dict(network.circuit) | {"thermostats": thermostats}
    system = replace(network.with_constants(constants), declaration=Circuit(**parts).model_dump_json())
    still_logged = tuple(law for law in model.commands if model.inputs[law.command] not in controllers)
    return replace(model, system=system, commands=still_logged)


def energy_flows(model: DynamicModel, trip: Trip) -> Dataset:
    """The watts of each source, and of each path from its first end to its second, over a free run.

    Args:
        model: A fitted `HeatNetwork` or `Hybrid`.
        trip: One of `model.trips(log)`, or of an evaluation's trips.

    Returns:
        `time` in seconds, and each flow in W, from the first reading of the outputs on. For a hybrid it is
        the mean of the members.

    Example:
        >>> from kennfeld.thermal import HeatNetwork
        >>> time = np.arange(300.0)
        >>> log = {"time": time, "air": 20 + 1e-6 * time, "oil": 20 + 70 * np.exp(-time / 200)}
        >>> sump = {"between": ["oil", "air"], "watts_per_kelvin": 20}
        >>> circuit = Circuit(nodes={"oil": {"capacity": 10e3}}, conductances={"sump": sump})
        >>> sensor = HeatNetwork(network=circuit).fit(log, inputs=["air"], outputs=["oil"])
        >>> round(energy_flows(sensor, sensor.trips(log)[0])["sump"][0])
        3500
    """
    network = network_of(model)
    trip = trip.started()
    nodes, signals = _history(model, trip)
    temperatures = signals | nodes
    flows = network.sizes(nodes, signals, np)
    for name, (first, second) in network.circuit.paths.items():
        flows[name] = flows[name] * (temperatures[first] - temperatures[second])

    columns = {TIME: trip.time}
    for name, watts in flows.items():
        of_members = np.atleast_2d(watts + np.zeros(len(trip.time)))
        columns[Channel(name, "W")] = of_members.mean(axis=0)
    return Dataset(columns)


def outcome(model: DynamicModel, trip: Trip, commands: list[str], warm: float = WARM_DEGC) -> StrategyOutcome:
    """The free run of a model, `controlled` or not, in figures. `warm` is in degC."""
    values = model.run(trip).values
    _, signals = _history(model, trip)
    columns = dict(zip(model.output_channels, values.T, strict=True))
    return StrategyOutcome(
        values=values,
        peak={channel.name: float(column.max()) for channel, column in columns.items()},
        mean={channel.name: float(column.mean()) for channel, column in columns.items()},
        warm_up_s={
            channel.name: time_to_reach(trip.time, column, threshold(channel, warm))
            for channel, column in columns.items()
        },
        commands={name: float(np.mean(signals[name])) for name in commands},
    )


def _history(model: DynamicModel, trip: Trip) -> tuple[dict[str, Floats], dict[str, Floats]]:
    return network_of(model).history(trip.y[0], forward_filled(trip.x, model.typical))
