"""The controller on a changed virtual engine, beside the open-loop map and the map with PI.

All strategies meet the same steps, noise and faults, and are scored on the engine's true outputs. The PI
controller gets every advantage: its gains are the best of a grid on this very run, chosen for each target,
and it is told which cycles misfired.
"""

import logging
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from kennfeld.combustion.control.baseline import MapsWithPI, map_commands
from kennfeld.combustion.control.controller import Controller
from kennfeld.combustion.control.plant import Plant
from kennfeld.combustion.control.settings import Scenario
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored

if TYPE_CHECKING:
    from kennfeld.engines import Engine

logger = logging.getLogger(__name__)

MAP = "map"
MAP_WITH_PI = "map with PI"
CONTROLLER = "controller"

PROPORTIONAL_GAINS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)
INTEGRAL_GAINS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)


@stored("combustion.control_trial")
@dataclass(frozen=True, eq=False)
class ControlTrial:
    """The result of `try_controller`. Its strategies are "map", "map with PI" and "controller".

    Attributes:
        source: The engine that simulated it.
        conditions: The channels of the steps that are no targets.
        targets: The channels that were held.
        actuators: For each target, the channel that held it.
        schedule: The conditions and then the targets, with a row for each cycle.
        commands: By strategy, shape (cycles, actuators).
        truth: By strategy, the engine's true value of each target; NaN where it misfired or could not run.
        lost: The cycles whose readings were lost.
        misfired: The cycles that the scenario made misfire.
        used: Whether the controller learnt from each cycle's reading of each target.
        disturbances: Its estimate for each cycle and target.
        proportional_gains: Of the PI controller, for each target.
        integral_gains: Likewise.

    See `try_controller` for an example.
    """

    source: str
    conditions: tuple[Channel, ...]
    targets: tuple[Channel, ...]
    actuators: tuple[Channel, ...]
    schedule: Floats
    commands: dict[str, Floats]
    truth: dict[str, Floats]
    lost: Flags
    misfired: Flags
    used: Flags
    disturbances: Floats
    proportional_gains: Floats
    integral_gains: Floats

    def errors(self, strategy: str, target: str) -> Floats:
        """The true value less the target, in each cycle."""
        names = [channel.name for channel in self.targets]
        if strategy not in self.truth:
            raise InputError(f'the trial has no "{strategy}"', remedy=suggestion(strategy, self.truth))
        if target not in names:
            raise InputError(f'the trial has no "{target}"', remedy=suggestion(target, names))
        at = names.index(target)
        return np.asarray(self.truth[strategy][:, at] - self.schedule[:, len(self.conditions) + at])

    def rms(self, strategy: str, target: str) -> float:
        """Of those errors, over all cycles that fired: the first one and those after a step too."""
        errors = self._fired(self.errors(strategy, target))
        return float(np.sqrt(np.mean(errors**2)))

    def worst(self, strategy: str, target: str) -> float:
        """The largest of those errors, without its sign."""
        return float(abs(self._fired(self.errors(strategy, target))).max())

    def failures(self, strategy: str) -> int:
        """In how many cycles the engine could not run with the strategy's commands."""
        return int((np.isnan(self.truth[strategy]).any(axis=1) & ~self.misfired).sum())

    def table(self) -> Dataset:
        """A row for each cycle: the schedule, and each strategy's commands and true outputs."""
        columns = {Channel("cycle"): np.arange(1.0, len(self.schedule) + 1)}
        targets = [Channel(f"target {channel.name}", channel.unit) for channel in self.targets]
        columns |= dict(zip([*self.conditions, *targets], self.schedule.T, strict=True))
        columns[Channel("lost")] = self.lost.astype(float)
        columns[Channel("misfired")] = self.misfired.astype(float)
        for strategy, truth in self.truth.items():
            values = np.hstack([self.commands[strategy], truth])
            for channel, column in zip(self.actuators + self.targets, values.T, strict=True):
                columns[Channel(f"{strategy}: {channel.name}", channel.unit)] = column
        return Dataset(columns, source=self.source)

    @staticmethod
    def _fired(errors: Floats) -> Floats:
        fired = errors[~np.isnan(errors)]
        return fired if len(fired) else np.full(1, np.nan)


def try_controller(
    controller: Controller, engine: "Engine", scenario: Scenario | None = None, *, progress: Progress = silent
) -> ControlTrial:
    """Run a controller on a virtual engine, beside the open-loop map and the map with a tuned PI controller.

    Args:
        controller: Its model's inputs and outputs must have the names of the engine's.
        engine: A virtual engine, from `kennfeld.engines.load`.
        scenario: The changes to the engine, the steps and the faults. Default: only a good bench's noise.
        progress: Called with the task, the cycles done and their number.

    Returns:
        Each strategy's commands and the engine's true outputs, cycle by cycle.

    Example:
        >>> from kennfeld.engines import load
        >>> from kennfeld.models import Polynomial
        >>> engine = load("diesel")
        >>> data = engine.run({"speed": 2500, "fuel": 20, "injection": range(2, 14)})
        >>> model = Polynomial().fit(data, inputs=["injection"], outputs=["ca50"])
        >>> controller = Controller(model, actuators={"injection": (2, 14)}, targets=["ca50"])
        >>> steps = {"speed": 2500, "fuel": 20, "ca50": [8, 10]}
        >>> scenario = Scenario(changes={"spray.mixing_duration_deg": 60}, steps=steps, cycles=20)
        >>> trial = try_controller(controller, engine, scenario)
        >>> trial.rms("controller", "ca50") < trial.rms("map", "ca50") / 3
        True
    """
    plant = Plant(controller, engine, scenario or Scenario())
    by_step = [map_commands(controller, request) for request in plant.requests[:: plant.cycles_per_step]]
    from_map = np.repeat(by_step, plant.cycles_per_step, axis=0)
    logger.info("Trying the controller over %d cycles", len(from_map))
    proportional, integral = _tune(controller, plant, from_map, progress)

    # The plain map is a PI controller without gains. The controller's row comes after those two.
    strategies = (MAP, MAP_WITH_PI, CONTROLLER)
    no_gain = np.zeros(len(integral))
    baselines = MapsWithPI(controller, np.stack([no_gain, proportional]), np.stack([no_gain, integral]))
    count = len(controller.targets)
    errors = np.full((2, count), np.nan)
    measured: dict[str, float | None] = {}
    state = controller.start()
    commands = np.empty((len(from_map), len(strategies), count))
    truth = np.empty(commands.shape)
    disturbances = np.empty((len(from_map), count))
    used = np.zeros((len(from_map) + 1, count), dtype=bool)
    for cycle, request in enumerate(plant.requests):
        progress("Trying the controller", cycle, len(from_map))
        state, _ = controller.step(
            state,
            conditions=dict(zip(controller.conditions, request[:-count], strict=True)),
            targets=dict(zip(controller.targets, request[-count:], strict=True)),
            measured=measured,
        )
        disturbances[cycle] = state.disturbance
        used[cycle] = state.estimate.used > 0
        commands[cycle] = np.vstack([baselines.step(from_map[cycle], errors), state.commands])
        truth[cycle], readings = plant.fire(cycle, commands[cycle])
        errors = _errors_for_pi(plant, cycle, readings[:-1, :count])
        measured = dict(zip(controller.sensors, readings[-1], strict=True))
    progress("Trying the controller", len(from_map), len(from_map))

    return ControlTrial(
        source=plant.source,
        conditions=plant.conditions,
        targets=tuple(map(controller.channel, controller.targets)),
        actuators=tuple(map(controller.channel, controller.pairs.values())),
        schedule=plant.schedule,
        commands={name: commands[:, at] for at, name in enumerate(strategies)},
        truth={name: truth[:, at] for at, name in enumerate(strategies)},
        lost=plant.lost,
        misfired=plant.misfired,
        used=used[1:],  # a reading is used in the step after its cycle
        disturbances=disturbances,
        proportional_gains=proportional,
        integral_gains=integral,
    )


def _errors_for_pi(plant: Plant, cycle: int, readings: Floats) -> Floats:
    if plant.misfired[cycle]:
        return np.full(readings.shape, np.nan)
    return np.asarray(plant.requests[cycle, -readings.shape[1] :] - readings)


def _tune(
    controller: Controller, plant: Plant, from_map: Floats, progress: Progress
) -> tuple[Floats, Floats]:
    """For each target, the proportional and integral gains with the fewest failures and least error."""
    count = len(controller.targets)
    proportional, integral = np.array(list(product(PROPORTIONAL_GAINS, INTEGRAL_GAINS))).T
    candidates = MapsWithPI(
        controller, *(np.outer(gains, np.ones(count)) for gains in (proportional, integral))
    )
    errors = np.full((len(integral), count), np.nan)
    squares = np.zeros(errors.shape)
    failures = np.zeros(len(integral))
    for cycle, request in enumerate(plant.requests):
        progress("Tuning the PI controller", cycle, len(from_map))
        truth, readings = plant.fire(cycle, candidates.step(from_map[cycle], errors))
        errors = _errors_for_pi(plant, cycle, readings[:, :count])
        squares += np.nan_to_num((truth - request[-count:]) ** 2)
        failures += np.isnan(truth).any(axis=1)
    best = np.where((failures == failures.min())[:, None], squares, np.inf).argmin(axis=0)
    return proportional[best], integral[best]
