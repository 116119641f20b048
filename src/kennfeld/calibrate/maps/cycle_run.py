"""A cycle as a dynamic model predicts it with one set of tables: its traces and its cumulative results."""

from dataclasses import dataclass, field

import numpy as np

from kennfeld.calibrate.maps.limits_in_time import LimitInTime, limits_in_time
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.rates import too_fast
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.stored import stored
from kennfeld.core.timebase import TIME
from kennfeld.core.units.conversion import convert, is_convertible

Z_OF_90_PERCENT = 1.645

# For each kind of rate, its unit in seconds and the unit of its integral.
_INTEGRALS = {"g/s": "g", "kWh/s": "kWh", "l/s": "l", "km/s": "km"}


@stored("calibration.cumulative")
@dataclass(frozen=True, eq=False)
class Cumulative:
    """The integral of a flow or a power over a cycle, and the 90% interval of its true value.

    Attributes:
        curve: The integral up to each step.
    """

    unit: str
    value: float
    low: float
    high: float
    curve: Floats


@stored("calibration.start_excess")
@dataclass(frozen=True)
class StartExcess:
    """A limit that a cycle's `start` values break, and after how many seconds it is first met."""

    limit: str
    duration: float


@stored("calibration.cycle_run")
@dataclass(frozen=True, eq=False)
class CycleRun:
    """The dynamic model's free run over a cycle.

    Attributes:
        source: The cycle's table.
        time: Seconds since its first row.
        input_channels: Those of `x`, the inputs as the ECU sets them; shape (steps, inputs).
        output_channels: Those of `y`, the predictions, and of their standard deviations `std`.
        running: The steps that count: all but those at which the engine stands.
        cumulative: By name, the integral of each output that is a flow or a power.
        outside: The share of the time at which the model flags itself as extrapolating.
        too_fast: By name, the share of the time at which an input changes faster than in training.
        start_excesses: The limits that the start values break, and that the audit applies only once met.
        motored_as_fired: The share of the time that is motored, if the training had no load below zero.
        exempt_while_motored: By limit, the share of the time at which motoring breaks it whatever the maps,
            so that it is not applied.
    """

    source: str
    time: Floats
    input_channels: tuple[Channel, ...]
    x: Floats
    output_channels: tuple[Channel, ...]
    y: Floats
    std: Floats
    running: Flags
    cumulative: dict[str, Cumulative]
    outside: float
    too_fast: dict[str, float]
    start_excesses: tuple[StartExcess, ...]
    motored_as_fired: float
    exempt_while_motored: dict[str, float] = field(default_factory=dict)

    @property
    def inputs(self) -> Dataset:
        """`time` and the model's inputs: a time table with which a bench can confirm the tables."""
        return Dataset(
            {TIME: self.time} | dict(zip(self.input_channels, self.x.T, strict=True)), source=self.source
        )

    @property
    def table(self) -> Dataset:
        """The same, with `predicted_NAME` and `predicted_NAME_std` of each output."""
        columns = {}
        for channel, values, std in zip(self.output_channels, self.y.T, self.std.T, strict=True):
            columns[Channel(f"predicted_{channel.name}", channel.unit)] = values
            columns[Channel(f"predicted_{channel.name}_std", channel.unit)] = std
        return self.inputs.with_columns(columns)


def cycle_runs(problem: MapProblem, values: Floats) -> dict[str, CycleRun]:
    """By the cycle's name, its run with these values. There is none without a dynamic model."""
    if problem.dynamics is None:
        return {}
    return {cycle: _cycle_run(problem, cycle, values) for cycle in problem.dynamics.courses}


def integral(channel: Channel, values: Floats, step: float) -> tuple[str, Floats] | None:
    """The unit and the running integral of a flow or a power; None for any other channel."""
    for rate, unit in _INTEGRALS.items():
        if channel.unit and is_convertible(channel.unit, rate):
            return unit, step * np.cumsum(convert(values, channel.unit, rate))
    return None


def _start_excesses(problem: MapProblem, limits: list[LimitInTime], time: Floats) -> tuple[StartExcess, ...]:
    excesses = []
    for limit in limits:
        if limit.after_start.any():
            text = problem.constraints[limit.index].limit.text
            excesses.append(StartExcess(limit=text, duration=float(time[limit.after_start.sum()])))
    return tuple(excesses)


def _exempt_while_motored(problem: MapProblem, limits: list[LimitInTime]) -> dict[str, float]:
    """The two sides of a range or an equality are exempt at different steps, so their shares add."""
    shares: dict[str, float] = {}
    for limit in limits:
        if limit.while_motored.any():
            text = problem.constraints[limit.index].limit.text
            shares[text] = shares.get(text, 0.0) + float(limit.while_motored.mean())
    return shares


def _cycle_run(problem: MapProblem, cycle: str, values: Floats) -> CycleRun:
    dynamics = problem.dynamics
    assert dynamics is not None
    model = dynamics.model
    course = dynamics.courses[cycle]
    response = dynamics.run(cycle, values)
    half_widths = Z_OF_90_PERCENT * dynamics.experience.persistence * response.std
    cumulative = {}
    for channel, predicted, half_width in zip(
        model.output_channels, response.y.T, half_widths.T, strict=True
    ):
        of_prediction = integral(channel, predicted * course.running, model.time_step)
        of_error = integral(channel, half_width * course.running, model.time_step)
        if of_prediction and of_error:
            unit, curve = of_prediction
            total = float(curve[-1])
            error = float(of_error[1][-1])
            cumulative[channel.name] = Cumulative(
                unit=unit, value=total, low=total - error, high=total + error, curve=curve
            )

    limits = [limit for limit in limits_in_time(problem, values) if limit.cycle == cycle]
    return CycleRun(
        source=course.source,
        time=course.time,
        input_channels=model.input_channels,
        x=dynamics.grid.model_inputs(response.x),
        output_channels=model.output_channels,
        y=response.y,
        std=response.std,
        running=course.running,
        cumulative=cumulative,
        outside=float(np.mean(~response.inside & course.running)),
        too_fast={
            model.inputs[each.column]: each.steps / len(course.time)
            for each in too_fast(dynamics, cycle, values)
        },
        start_excesses=_start_excesses(problem, limits, course.time),
        motored_as_fired=course.motored_as_fired,
        exempt_while_motored=_exempt_while_motored(problem, limits),
    )
