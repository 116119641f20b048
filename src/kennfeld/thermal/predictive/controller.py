"""The receding-horizon controller: correct the model by the sensors, plan, and carry out the first step."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.models.dynamic.commands import laws_of_readings
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.trips import Trip, Trips, as_logs, forward_filled
from kennfeld.models.protocol import State
from kennfeld.thermal.predictive.estimator import ErrorEstimate, margins
from kennfeld.thermal.predictive.planner import Planner
from kennfeld.thermal.predictive.settings import PredictiveCooling

MAX_BLIND_S = 10.0  # without a reading of a limited output for longer, the controller cools fully
MAX_HORIZON_STEPS = 2000

_ALARM = 0.02  # of an output's range in training: so far above its limit, the controller cools fully
_MAX_DROP = 0.2  # of that range: a reading so far below the expected one comes from a broken sensor
_RANGE_TOLERANCE = 0.05  # of an actuator's range: one that lags seldom quite reaches its ends in a log


@dataclass(frozen=True, eq=False)
class CoolingState:
    """What a `CoolingController` carries from one step to the next.

    Attributes:
        steps: How many have been taken.
        model: The state of the model, which runs free.
        inputs: What it was given last, with the actuators' positions.
        error: The estimate of its error.
        plan: The commands from the next step on, shape (steps, actuators).
        unread_steps: For each output, the steps since its last reading.
        full_cooling: Were the latest commands the highest ones, because no plan could be trusted?
    """

    steps: int
    model: State
    inputs: Floats
    error: ErrorEstimate
    plan: Floats
    unread_steps: Floats
    full_cooling: bool


class CoolingController:
    """Commands a valve, a fan or other actuators by planning ahead with a dynamic model of any kind.

    Args:
        model: Its inputs include the actuators' positions.
        settings: The actuators, the limits and the costs.
        logs: Drives with readings, such as those of the fit. The model's errors in them set the margins.

    Attributes:
        margins: How far the plans stay below each limit, in the output's unit.

    Raises:
        InputError: If the model cannot know what an actuator does, or what happens at a limit.

    Example:
        A mass of 10 kJ/K gets 3 kW, and a fan takes 100 W/K from it. At 80 degC, half the fan is enough:

        >>> from kennfeld.thermal import Circuit, HeatNetwork
        >>> fan = np.repeat([0, 1, 0, 0.3, 1, 0.6], [300, 100, 100, 200, 100, 200])
        >>> oil = [20.0]
        >>> for share in fan[:-1]:
        ...     oil.append(oil[-1] + (3000 - 100 * share * (oil[-1] - 20)) / 10e3)
        >>> log = {"time": np.arange(1000), "air": 20 + 0 * fan, "fan": fan, "oil": oil}
        >>> circuit = Circuit(
        ...     nodes={"oil": {"capacity": 10e3}},
        ...     sources={"flame": {"into": "oil", "watts": 2000}},
        ...     conductances={"cooler": {"between": ["oil", "air"], "watts_per_kelvin": {"fan": 50}}},
        ... )
        >>> model = HeatNetwork(network=circuit).fit(log, inputs=["air", "fan"], outputs=["oil"])
        >>> settings = PredictiveCooling(actuators={"fan": {"cost": 100}}, limits={"oil": 80})
        >>> controller = CoolingController(model, settings, [log])
        >>> state = controller.start({"oil": 70})
        >>> oil = 70
        >>> for _ in range(200):
        ...     state, commands = controller.step(state, preview={"air": 20}, measured={"oil": oil})
        ...     oil += (3000 - 100 * commands["fan"] * (oil - 20)) / 10e3
        >>> round(oil), round(commands["fan"], 1)
        (80, 0.5)
    """

    def __init__(self, model: DynamicModel, settings: PredictiveCooling, logs: Any) -> None:
        settings.check_names(model.inputs, model.outputs)
        trips = _trips(model, logs)
        _require_known_effects(model, settings, trips)
        _require_limits_within_training(model, settings)
        self.model = model
        self.settings = settings
        self._limits = np.array([settings.limits.get(name, np.inf) for name in model.outputs])
        self._others = [name for name in model.inputs if name not in settings.actuators]

        steps = max(self._steps(settings.horizon), 2) + 1
        if steps > MAX_HORIZON_STEPS:
            raise InputError(
                f"horizon = {settings.horizon:g} s is {steps:,} steps of the model",
                remedy=f"shorten it to {MAX_HORIZON_STEPS:,}, or fit the model with a longer step",
            )
        self._known_steps = steps
        if settings.preview is not None:
            self._known_steps = min(round(settings.preview / model.time_step) + 1, steps)

        # An error that builds up over more than the reaction time is answered by later plans.
        reaction_steps = self._steps(settings.reaction_time)
        by_step = margins(model, trips, reaction_steps, settings.confidence)
        self.margins = {name: float(by_step[-1, model.outputs.index(name)]) for name in settings.limits}
        for name, margin in self.margins.items():
            if math.isnan(margin):
                raise InputError(
                    f'the logs have too few readings of "{name}" to set its margin',
                    remedy="give longer logs, or lower the confidence",
                )
        ceilings = self._limits - np.nan_to_num(by_step[np.minimum(np.arange(steps), reaction_steps)])
        self.planner = _planner(model, settings, ceilings, first_block=self._steps(settings.interval))

    def start(self, measured: Mapping[str, float]) -> CoolingState:
        """The state at the start, from a reading of each output. The actuators are at their lowest."""
        readings = self._readings(measured)
        if not np.isfinite(readings).all():
            raise InputError(f"the start needs a reading of each of {listing(self.model.outputs)}")
        inputs = self.model.typical.copy()
        inputs[self.planner.columns] = self.planner.low
        zeros = np.zeros(len(readings))
        return CoolingState(
            steps=0,
            model=self.model.start(readings),
            inputs=inputs,
            error=ErrorEstimate(offset=zeros, drift=zeros),
            plan=np.tile(self.planner.low, (self.planner.steps, 1)),
            unread_steps=zeros,
            full_cooling=False,
        )

    def step(
        self, state: CoolingState, *, preview: Mapping[str, ArrayLike], measured: Mapping[str, float]
    ) -> tuple[CoolingState, dict[str, float]]:
        """The commands for this instant. Call it once in each `time_step` of the model.

        Args:
            state: From `start`, or from the step before.
            preview: For each input that is no actuator, its value now or its values from now on, one for
                each step and in the model's unit. The last one is held, and so is the one before a NaN.
            measured: The readings of the outputs now. One counts as lost if it is left out, NaN, or far
                below what the earlier ones lead to expect.

        Returns:
            The next state, and each actuator's command.
        """
        planner = self.planner
        seconds = self.model.time_step
        inputs = self._inputs_ahead(preview, state.inputs)
        positions = state.inputs[planner.columns]
        readings = self._readings(measured)
        _, predicted = self._advance(state.model, inputs[0])
        widths = np.ptp(self.model.start_range, axis=0)
        expected = predicted + state.error.ahead(seconds)
        readings[readings < expected - _MAX_DROP * widths] = np.nan
        error = state.error.updated(readings - predicted, seconds)
        unread_steps = np.where(np.isfinite(readings), 0, state.unread_steps + 1)

        plan = state.plan
        if state.steps % planner.first_block == 0:
            correction = error.ahead(seconds * np.arange(planner.steps, dtype=np.float64)[:, None])
            plan = planner.improve(plan, state.model, positions, inputs, correction)
        is_blind = np.isfinite(self._limits) & (unread_steps * seconds > MAX_BLIND_S)
        is_too_hot = readings > self._limits + _ALARM * widths
        full_cooling = bool(is_blind.any() or is_too_hot.any() or not np.isfinite(plan).all())
        if full_cooling:
            plan = np.tile(planner.high, (planner.steps, 1))

        now = inputs[0].copy()
        now[planner.columns] = positions + planner.follow * (plan[0] - positions)
        next_state = CoolingState(
            steps=state.steps + 1,
            model=self._advance(state.model, now)[0],
            inputs=now,
            error=error,
            plan=np.vstack([plan[1:], plan[-1:]]),
            unread_steps=unread_steps,
            full_cooling=full_cooling,
        )
        return next_state, dict(zip(self.settings.actuators, plan[0].tolist(), strict=True))

    def modelled(self, state: CoolingState) -> dict[str, float]:
        """The outputs of the free-running model at the next step, without the correction by the sensors."""
        _, outputs = self._advance(state.model, state.inputs)
        return dict(zip(self.model.outputs, outputs.tolist(), strict=True))

    def _steps(self, seconds: float) -> int:
        return max(round(seconds / self.model.time_step), 1)

    def _readings(self, measured: Mapping[str, float]) -> Floats:
        for name in measured:
            if name not in self.model.outputs:
                raise InputError(
                    f'"{name}" is no output of the model',
                    place="measured",
                    remedy=suggestion(name, self.model.outputs),
                )
        readings = np.array([measured.get(name, np.nan) for name in self.model.outputs], dtype=float)
        return np.where(np.isfinite(readings), readings, np.nan)

    def _inputs_ahead(self, preview: Mapping[str, ArrayLike], latest: Floats) -> Floats:
        """All inputs over the horizon, with the actuators where they are."""
        inputs = np.full((self.planner.steps, len(latest)), np.nan)
        for name in self._others:
            values = np.ravel(preview[name])[: self._known_steps] if name in preview else ()
            if not len(values):
                raise InputError(
                    f'the preview has no value of "{name}"', remedy=f"give {listing(self._others)}"
                )
            inputs[: len(values), self.model.inputs.index(name)] = values
        inputs[~np.isfinite(inputs)] = np.nan
        return forward_filled(inputs, latest)

    def _advance(self, state: State, inputs: Floats) -> tuple[State, Floats]:
        import jax

        with jax.enable_x64(True):
            next_state, outputs = self._compiled_step(state, inputs)
        return next_state, np.asarray(outputs)

    @cached_property
    def _compiled_step(self) -> Callable[..., Any]:
        return compiled_loop(self.model.step)


def _trips(model: DynamicModel, logs: Any) -> Sequence[Trip]:
    if isinstance(logs, Trips):
        if (logs.inputs, logs.outputs, logs.sampling.step) != (
            model.input_channels,
            model.output_channels,
            model.time_step,
        ):
            raise InputError(
                "these trips have other channels or another step than the model", remedy="give the logs"
            )
        return logs.trips
    return [trip.started() for log in as_logs(logs) for trip in model.trips(log)]


def _require_known_effects(model: DynamicModel, settings: PredictiveCooling, trips: Sequence[Trip]) -> None:
    laws = list(model.commands)
    if not model.is_checked_for_commands:
        x = np.concatenate([trip.x for trip in trips])
        y = np.concatenate([trip.y for trip in trips])
        laws = laws_of_readings(model.input_channels, x, y)
    for law in laws:
        name = model.inputs[law.command]
        if name in settings.actuators:
            raise InputError(
                f'"{name}" followed "{model.outputs[law.output]}" throughout the training logs, so the model '
                "cannot tell what it does under another controller",
                remedy="add drives with other set points",
            )


def _require_limits_within_training(model: DynamicModel, settings: PredictiveCooling) -> None:
    for name, limit in settings.limits.items():
        lowest, highest = model.start_range[:, model.outputs.index(name)]
        if not lowest < limit <= highest:
            raise InputError(
                f'the limit of "{name}" is {limit:g}, but the training logs reach only '
                f"{lowest:.4g} to {highest:.4g}",
                remedy="choose a limit within that range, or add drives that reach it",
            )


def _planner(model: DynamicModel, settings: PredictiveCooling, ceilings: Floats, first_block: int) -> Planner:
    columns = [model.inputs.index(name) for name in settings.actuators]
    ranges = []
    follow = []
    for column, (name, actuator) in zip(columns, settings.actuators.items(), strict=True):
        lowest = model.low[column]
        highest = model.high[column]
        if lowest == highest:
            raise InputError(
                f'"{name}" is {lowest:g} throughout the training logs', remedy="add drives in which it moves"
            )
        low, high = actuator.range or (lowest, highest)
        tolerance = _RANGE_TOLERANCE * (highest - lowest)
        if low < lowest - tolerance or high > highest + tolerance:
            raise InputError(
                f'the range of "{name}" is {low:g} to {high:g}, but the training logs have '
                f"{lowest:g} to {highest:g}",
                remedy="narrow it, or add drives that reach it",
            )
        ranges.append((low, high))
        follow.append(1 - math.exp(-model.time_step / actuator.lag) if actuator.lag else 1.0)

    cold_below = np.zeros(len(model.outputs))
    cold_prices = np.zeros(len(model.outputs))
    for name, cold in settings.cold.items():
        cold_below[model.outputs.index(name)] = cold.below
        cold_prices[model.outputs.index(name)] = cold.cost
    return Planner(
        model=model,
        columns=np.array(columns),
        low=np.array(ranges)[:, 0],
        high=np.array(ranges)[:, 1],
        follow=np.array(follow),
        prices=np.array([actuator.cost for actuator in settings.actuators.values()], dtype=float),
        cold_below=cold_below,
        cold_prices=cold_prices,
        ceilings=ceilings,
        first_block=first_block,
    )
