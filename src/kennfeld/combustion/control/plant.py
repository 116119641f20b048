"""A virtual engine as the plant of a control loop: its steps, and the faults of its sensors.

The engine is steady: a cycle depends on its own inputs only, and not on the cycles before it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kennfeld.combustion.control.controller import Controller
from kennfeld.combustion.control.settings import Scenario
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located, suggestion

if TYPE_CHECKING:  # loading a saved model imports this module, and needs no engine
    from kennfeld.engines import Engine


def changed_engine(
    engine: "Engine",
    scenario: Scenario,
    *,
    inputs: Sequence[str],
    actuators: Sequence[str],
    targets: Sequence[str],
) -> "Engine":
    """The engine with the scenario's changes. Raises if it does not suit a model with these channels."""
    name = engine.constants.name
    for channel in inputs:
        if channel not in engine.inputs:
            raise InputError(
                f'the model\'s input "{channel}" cannot be set on the engine {name}',
                remedy=f"fit the model on inputs that can: {', '.join(engine.inputs)}",
            )
    for channel in targets:
        if channel not in engine.outputs:
            raise InputError(
                f'the engine {name} has no output "{channel}"', remedy=suggestion(channel, engine.outputs)
            )
    can_step = [channel for channel in (*engine.inputs, *targets) if channel not in actuators]
    for channel in scenario.steps:
        if channel not in can_step:
            raise InputError(
                f'"{channel}" is neither a condition nor a target',
                place="steps",
                remedy=suggestion(channel, can_step),
            )
    with located("changes"):
        return engine.with_constants(scenario.changes)


class Plant:
    """Fires one cycle for several strategies side by side, which all get the same noise and faults.

    Attributes:
        conditions: The controller's, and then further inputs of the engine that the scenario sets.
        schedule: Those conditions and the targets in each cycle.
        requests: The same without the further inputs: what the controller is told.
        lost: The cycles without readings.
        misfired: The cycles that misfire.
    """

    def __init__(self, controller: Controller, engine: "Engine", scenario: Scenario) -> None:
        from kennfeld.engines import Bench

        self._controller = controller
        self._engine = changed_engine(
            engine,
            scenario,
            inputs=controller.model.inputs,
            actuators=controller.actuators,
            targets=controller.sensors,
        )
        self.source = f"simulated by the virtual engine {engine.constants.name}"
        self.cycles_per_step = scenario.cycles
        rng = np.random.default_rng([scenario.seed, 1])

        requested = [*controller.conditions, *controller.targets]
        steps = dict(zip(requested, controller.sample_requests(scenario.step_count, rng).T, strict=True))
        for name, values in scenario.steps.items():
            steps[name] = np.broadcast_to(values, scenario.step_count).astype(float)
        further = [name for name in steps if name not in requested]

        def by_cycle(names: Sequence[str]) -> Floats:
            return np.repeat(np.column_stack([steps[name] for name in names]), scenario.cycles, axis=0)

        self.conditions = (
            *map(controller.channel, controller.conditions),
            *(Channel(name, engine.inputs[name].unit) for name in further),
        )
        self.schedule = by_cycle([*controller.conditions, *further, *controller.targets])
        self.requests = by_cycle(requested)
        self._require_ranges()

        # A reading is `gain * truth + offset`, so readings of 0 and of 1 with the same seed give both.
        cycles = len(self.requests)
        bench = Bench(noise=scenario.noise, failure_rate=scenario.lost)
        levels = {name: level for name, level in engine.constants.noise.items() if name in controller.sensors}
        zeros = dict.fromkeys(controller.sensors, np.zeros(cycles))
        self._offsets, self.lost = bench.disturb(zeros, levels, scenario.seed)
        ones, _ = bench.disturb(dict.fromkeys(controller.sensors, np.ones(cycles)), levels, scenario.seed)
        self._gains = {name: ones[name] - self._offsets[name] for name in controller.sensors}

        self.misfired = rng.random(cycles) < scenario.misfires
        self._misfire_readings = np.zeros((cycles, len(controller.sensors)))
        for at, name in enumerate(controller.sensors):
            if name != controller.imep:
                measured = controller.model.response(name).measured
                self._misfire_readings[:, at] = rng.uniform(np.nanmin(measured), np.nanmax(measured), cycles)

    def fire(self, cycle: int, commands: Floats) -> tuple[Floats, Floats]:
        """For each row of commands, the true targets and the sensors' readings, in the model's units."""
        controller = self._controller
        points = {
            channel: np.full(len(commands), value)
            for channel, value in zip(self.conditions, self.schedule[cycle], strict=False)
        }
        points |= dict(zip(map(controller.channel, controller.pairs.values()), commands.T, strict=True))
        outputs = self._engine.run(Dataset(points))
        noisy = {
            outputs.channel(name): self._gains[name][cycle] * outputs[name] + self._offsets[name][cycle]
            for name in controller.sensors
        }
        truth = self._in_model_units(outputs, controller.targets)
        readings = self._in_model_units(Dataset(noisy), controller.sensors)
        if self.misfired[cycle]:
            truth[:] = np.nan
            readings[:] = self._misfire_readings[cycle]
        if self.lost[cycle]:
            readings[:] = np.nan
        return truth, readings

    def _in_model_units(self, data: Dataset, names: Sequence[str]) -> Floats:
        return np.column_stack([data.numbers(name, self._controller.channel(name).unit) for name in names])

    def _require_ranges(self) -> None:
        """A condition beyond the engine's range would fail every cycle of its step."""
        for channel, values in zip(self.conditions, self.schedule.T, strict=False):
            allowed = self._engine.inputs[channel.name]
            converted = Dataset({channel: values}).numbers(channel.name, allowed.unit)
            converted = allowed.sign(channel.unit) * converted
            outside = converted[(converted < allowed.low) | (converted > allowed.high)]
            if len(outside):
                raise InputError(
                    f"{outside[0]:g} {allowed.unit} is beyond the engine's range",
                    place=f"steps.{channel.name}",
                    remedy=f"give {allowed.low:g} to {allowed.high:g} {allowed.unit}",
                )
