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
from kennfeld.models.dynamic.trips import Trip, held
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.system import CircuitSystem


def network_of(model: DynamicModel) -> CircuitSystem:
    """The heat network of a physical or hybrid model."""
    if not isinstance(model.system, CircuitSystem):
        raise InputError(
            f"a {model.system.describe()} has no flows to show or control; use physics or hybrid"
        )
    return model.system


def controlled(model: DynamicModel, controllers: Mapping[str, Thermostat]) -> DynamicModel:
    """The model with controllers in place of logged commands, or of its own thermostats.

    A controller's `full` defaults to the largest value of its command in training.
    """
    network = network_of(model)
    thermostats = dict(network.circuit.thermostats)
    fulls = dict(zip(model.inputs, model.high.tolist(), strict=True)) | {
        n: t.full for n, t in thermostats.items()
    }
    used = [name for name in fulls if name in network.circuit.signals]
    for name, controller in controllers.items():
        if name not in used:
            raise InputError(f'"{name}" is no command or thermostat of the network; {suggestion(name, used)}')
        thermostats[name] = controller.model_copy(
            update={} if "full" in controller.model_fields_set else {"full": fulls[name]}
        )
    parts: dict[str, Any] = dict(network.circuit) | {"thermostats": thermostats}
    circuit = Circuit(**parts)
    given = {
        f"{n}.{key}": getattr(thermostats[n], key) for n in controllers for key in ("opens", "band", "lag")
    }
    system = replace(network.with_constants(given), declaration=circuit.model_dump_json())
    still_logged = tuple(law for law in model.commands if model.inputs[law.command] not in controllers)
    return replace(model, system=system, commands=still_logged)


def energy_flows(model: DynamicModel, trip: Trip) -> Dataset:
    """The watts of each source, and of each path from its first end to its second, over a free run."""
    network = network_of(model)
    nodes, signals = _history(model, trip)
    sizes, ends = network.sizes(nodes, signals, np), signals | nodes
    flows = sizes | {
        name: sizes[name] * (ends[a] - ends[b]) for name, (a, b) in network.circuit.paths.items()
    }
    return Dataset(
        {TIME: trip.time} | {Channel(name, "W"): _mean(watts, trip) for name, watts in flows.items()}
    )


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a strategy does on one trip, by output or by command.

    Attributes:
        values: The outputs at each step.
        warm_up_s: Infinite if the output never gets warm.
        commands: The mean of each.
    """

    values: Floats
    peak: dict[str, float]
    mean: dict[str, float]
    warm_up_s: dict[str, float]
    commands: dict[str, float]


def outcome(model: DynamicModel, trip: Trip, commands: list[str], warm: float = WARM_DEGC) -> Outcome:
    """The free run of a model, `controlled` or not, in figures. `warm` is in degC."""
    values, signals = model.run(trip).values, _history(model, trip)[1]
    columns = dict(zip(model.output_channels, values.T, strict=True))
    return Outcome(
        values,
        {channel.name: float(column.max()) for channel, column in columns.items()},
        {channel.name: float(column.mean()) for channel, column in columns.items()},
        {c.name: time_to_reach(trip.time, column, threshold(c, warm)) for c, column in columns.items()},
        {name: float(np.mean(signals[name])) for name in commands},
    )


def _history(model: DynamicModel, trip: Trip) -> tuple[dict[str, Floats], dict[str, Floats]]:
    return network_of(model).history(trip.y[0], held(trip.x, model.typical))


def _mean(values: Floats, trip: Trip) -> Floats:
    """Over the members, if there are any."""
    return np.asarray(np.atleast_2d(values + 0 * trip.time).mean(axis=0))
