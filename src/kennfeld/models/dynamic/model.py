"""A fitted model with a memory: a step through time, and free runs over logs.

A wild input spoils the state, and with it the outputs long after the input is back in range. So the state
carries a measure of extrapolation, in widths of the training ranges, that fades as the system forgets:

    e[0] = how far the start values lie beyond their ranges
    e[k + 1] = fade · e[k] + (1 − fade) · d[k]

d[k] is how far the inputs of step k lie beyond their ranges, plus a quarter for each input without a
reading, plus up to one for each command that breaks its law. The run is flagged while e is above 1%.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.stored import stored
from kennfeld.core.timebase import TIME
from kennfeld.core.units import difference_unit
from kennfeld.formats.prepare.preprocessing import Preprocessing, with_preprocessing
from kennfeld.models.dynamic.commands import CommandLaw, command_laws
from kennfeld.models.dynamic.experience import Experience, persistence
from kennfeld.models.dynamic.held_out import ErrorCurve, HeldOutRun, rms_error
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Sampling, Trip, Trips, forward_filled, trips_to_run
from kennfeld.models.protocol import (
    DYNAMIC_PROBES,
    INSIDE,
    Ability,
    FittedModel,
    ModelFunction,
    Predictions,
    State,
    prediction_table,
)

MAX_EXTRAPOLATION = 0.01

_MISSING_INPUT = 0.25  # of its range: how wrong an input without a reading is taken to be
_TIME_SCALES_REMEMBERED = 3
_PROBE_HOLD_STEPS = 15
_PERSISTENCE_STEPS = 30_000  # over all trips


@dataclass(frozen=True, eq=False)
class FreeRun:
    """A free run over one trip.

    Attributes:
        values: The outputs, shape (steps, outputs).
        std: Their standard deviations.
        outside: At each step, which inputs lie beyond their training range.
        missing: At each step, which inputs have no reading and were held.
        state_flagged: At each step, does the state still carry such inputs, a start beyond the training
            range, or a command that broke its law?
    """

    values: Floats
    std: Floats
    outside: Flags
    missing: Flags
    state_flagged: Flags

    @property
    def inside(self) -> Flags:
        """At each step, was every input read and within its training range, and is the state sound?"""
        return np.asarray(~((self.outside | self.missing).any(axis=1) | self.state_flagged))


class _StateParts(NamedTuple):
    """A model's state by name. It passes the interface as one flat tuple of arrays."""

    extrapolation: Array
    latest_inputs: Array
    latest_outputs: Array
    of_system: State

    @classmethod
    def of(cls, state: State) -> "_StateParts":
        return cls(
            extrapolation=state[0], latest_inputs=state[1], latest_outputs=state[2], of_system=state[3:]
        )


@stored("dynamic.model", upgrade=with_preprocessing)
@dataclass(frozen=True, eq=False, repr=False)
class DynamicModel(FittedModel):
    """An immutable model of outputs that depend on the history of the inputs.

    `start` and `step` are pure functions on the array API, and a free run is a scan of `step`. The other
    methods take a raw log, sample it every `time_step`, and start each of its trips from its first reading.

    Attributes:
        low: The minimum of each input in training; `high` is the maximum.
        typical: Their means, which stand in until an input has been read.
        usual_start: The mean of each output's first readings in training.
        start_range: The minimum and the maximum reading of each output in training, shape (2, outputs).
        fade: The share of the state's extrapolation that is left after each step.
        system: The arithmetic: a heat network, a sequence network or a blend.
        error: Each output's RMSE on held-out trips. Without `error_curves`, its minimum standard deviation,
            unless the system calibrates its own.
        inflation: What the members' variance is multiplied by, so that it matches held-out errors.
        is_checked_for_commands: Did the fit look for `commands`?
        preprocessing: How the study read its logs.
        error_curves: Each output's standard deviation over its predicted value.
        commands: How the inputs that are a controller's commands followed the outputs in training.
        experience: The inputs' values and changes in training, within which a calibration keeps.
        simulated: Whether the study that fitted it had its logs from a simulator.
    """

    abilities = frozenset({Ability.FREE_RUNNING})

    input_channels: tuple[Channel, ...]
    output_channels: tuple[Channel, ...]
    sampling: Sampling
    low: Floats
    high: Floats
    typical: Floats
    usual_start: Floats
    start_range: Floats
    fade: float
    system: DynamicSystem
    error: Floats
    inflation: Floats
    is_checked_for_commands: bool = True
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    error_curves: tuple[ErrorCurve, ...] = ()
    commands: tuple[CommandLaw, ...] = ()
    experience: Experience | None = None
    simulated: bool = False

    @classmethod
    def of(cls, system: DynamicSystem, trips: Trips, error: Floats, inflation: Any = 1.0) -> "DynamicModel":
        """The model of a system that was fitted on these trips."""
        x = trips.x
        y = trips.y
        return cls(
            input_channels=trips.inputs,
            output_channels=trips.outputs,
            sampling=trips.sampling,
            low=np.nanmin(x, axis=0),
            high=np.nanmax(x, axis=0),
            typical=np.nanmean(x, axis=0),
            usual_start=np.nanmean([trip.y[0] for trip in trips.trips], axis=0),
            start_range=np.array([np.nanmin(y, axis=0), np.nanmax(y, axis=0)]),
            fade=float(np.exp(-1 / (_TIME_SCALES_REMEMBERED * trips.time_scale()))),
            system=system,
            error=error,
            inflation=np.ones_like(error) * inflation,
            experience=Experience.of(trips),
        )

    @classmethod
    def calibrated(
        cls, system: DynamicSystem, trips: Trips, runs: Sequence[HeldOutRun], inflation: Any = 1.0
    ) -> "DynamicModel":
        """The same, with the standard deviations and the commands' tolerances that held-out runs show."""
        return replace(
            cls.of(system, trips, rms_error(runs), inflation),
            error_curves=tuple(ErrorCurve.fit(runs, output) for output in range(len(trips.outputs))),
            commands=command_laws(trips, runs),
        )

    def with_persistence(self, runs: Sequence[HeldOutRun]) -> "DynamicModel":
        """The same model, knowing from these held-out runs how much of its error averages out."""
        assert self.experience is not None
        errors = []
        stds = []
        for run in runs:
            first = slice(0, _PERSISTENCE_STEPS // len(runs) + 1)
            trip = run.trip.part(first)
            errors.append(run.values[first] - trip.y)
            stds.append(self.run(trip).std)
        if not errors:
            return self
        shares = persistence(errors, stds, self.time_step)
        return replace(self, experience=replace(self.experience, persistence=shares))

    @property
    def time_step(self) -> float:
        """Seconds between two calls of `step`."""
        return self.sampling.step

    @property
    def inputs(self) -> list[str]:
        """The inputs' names."""
        return [channel.name for channel in self.input_channels]

    @property
    def outputs(self) -> list[str]:
        """The outputs' names."""
        return [channel.name for channel in self.output_channels]

    def __repr__(self) -> str:
        names = f"{listing(self.inputs)} -> {listing(self.outputs)}"
        return f"<DynamicModel: {names}; {self.system.describe()}; every {self.time_step:g} s>"

    def start(self, initial: Array, first_inputs: Array | None = None) -> State:
        """The state at the first instant.

        Args:
            initial: Each output's value then, in the model's order and units.
            first_inputs: What is held until an input has been read. Default: `typical`.

        Returns:
            The extrapolation, the latest inputs, the latest outputs, and then the system's own arrays.
        """
        xp = initial.__array_namespace__()
        held_inputs = xp.asarray(self.typical, dtype=initial.dtype)
        if first_inputs is not None:
            held_inputs = _finite_or(first_inputs, held_inputs)
        extrapolation = _distance_beyond(initial, *self.start_range)[None]
        return (extrapolation, held_inputs, initial, *self.system.start(initial))

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        """Advance by one `time_step`.

        Args:
            state: From `start`, or from the step before.
            inputs: In the model's order and units. One that is not finite keeps its last value.

        Returns:
            The next state, and the outputs at the instant at which `inputs` were read. So the first call
            gives the outputs at the start.
        """
        before = _StateParts.of(state)
        held_inputs = _finite_or(inputs, before.latest_inputs)
        system_state, outputs = self.system.step(before.of_system, held_inputs)
        distance = self._input_distance(inputs, held_inputs)
        for law in self.commands:
            distance = distance + law.violation(held_inputs[None], outputs[None])
        extrapolation = self.fade * before.extrapolation + (1 - self.fade) * distance
        return (extrapolation, held_inputs, outputs, *system_state), outputs

    def std(self, state: State) -> Array:
        """The standard deviation of the outputs that `step` gives from this state."""
        parts = _StateParts.of(state)
        variance = self.system.variance(parts.of_system) if self.system.is_ensemble else 0.0
        return self._std(parts.latest_outputs[None], variance)[0]

    def run(self, trip: Trip) -> FreeRun:
        """The free run over a trip. Its readings after the first serve only to check the commands."""
        from scipy.signal import lfilter

        x = forward_filled(trip.x, self.typical)
        values, variance = self.system.run(trip.y[0], x)
        distance = self._input_distance(trip.x, x)
        for law in self.commands:
            distance = distance + law.violation_in_log(x, values, trip.y)
        # The recursion of the module's docstring, as a linear filter.
        at_start = _distance_beyond(trip.y[0], *self.start_range)
        extrapolation, _ = lfilter([0, 1 - self.fade], [1, -self.fade], distance, zi=[at_start])
        previous_outputs = np.vstack([trip.y[:1], values[:-1]])
        return FreeRun(
            values=values,
            std=self._std(previous_outputs, variance),
            outside=(trip.x < self.low) | (trip.x > self.high),
            missing=~np.isfinite(trip.x),
            state_flagged=extrapolation > MAX_EXTRAPOLATION,
        )

    def causes(self, trips: Sequence[Trip]) -> list[str]:
        """Why steps of the free runs over these trips are not `inside`."""
        return [*self._unusual_starts(trips), *self._unusual_inputs(trips), *self._broken_laws(trips)]

    def ahead(self, trip: Trip, steps: int) -> Floats:
        """Each row as predicted from the readings `steps` rows earlier; NaN where there were none."""
        if steps < 1:
            raise InputError(f"a prediction looks at least 1 step ahead, not {steps}")
        values = np.full(trip.y.shape, np.nan)
        if steps < len(values):
            predicted = self.system.ahead(forward_filled(trip.x, self.typical), trip.y, steps)
            values[steps:] = np.where(np.isnan(trip.y[:-steps]), np.nan, predicted)
        return values

    def trips(self, log: Any, start: Mapping[str, float] | None = None) -> list[Trip]:
        """The log as this model samples it. The arguments are those of `free_run`."""
        data = self.preprocessing.aligned(as_dataset(log))
        return trips_to_run(data, self.sampling, self.input_channels, self.output_channels, start)

    def free_run(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """Run through each trip of a log from its first reading.

        Args:
            log: A Dataset, a dict or a data frame with a clock. Other units are converted.
            start: Each output's value at the start, in place of the log's first reading.

        Returns:
            `time` in seconds since the log's first row, `<output>`, `<output>_std` and `inside`, at each
            time step. Rows before a first reading are NaN.
        """
        trips = self.trips(log, start)
        time = np.concatenate([trip.time for trip in trips])
        values = np.full((len(time), len(self.outputs)), np.nan)
        std = values.copy()
        inside = np.zeros(len(time), dtype=bool)
        end = 0
        for trip in trips:
            run = self.run(trip.started())
            end += len(trip.time)
            rows = slice(end - len(run.values), end)
            values[rows] = run.values
            std[rows] = run.std
            inside[rows] = run.inside
        return prediction_table(self.output_channels, values=values, std=std, inside=inside, time=time)

    def predict(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time` and each output of the `free_run`."""
        table = self.free_run(log, start)
        return Dataset({channel: table[channel.name] for channel in (TIME, *self.output_channels)})

    def predict_std(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time` and the standard deviation of each output of the `free_run`."""
        table = self.free_run(log, start)
        columns = {
            Channel(channel.name, difference_unit(channel.unit)): table[f"{channel.name}_std"]
            for channel in self.output_channels
        }
        return Dataset({TIME: table[TIME.name]} | columns)

    def inside(self, log: Any, start: Mapping[str, float] | None = None) -> Flags:
        """At each step of the `free_run`, was every input read and in range, and is the state sound?"""
        return np.asarray(self.free_run(log, start)[INSIDE.name] > 0)

    def predictions(self, data: Dataset, *, time: str | None = None) -> Predictions:
        """What `kennfeld predict` writes: the `free_run`, by the clock of the model's `sampling`."""
        return Predictions(
            table=self.free_run(data),
            outputs=self.output_channels,
            notes=self.causes([trip.started() for trip in self.trips(data)]),
        )

    def functions(self) -> list[ModelFunction]:
        """What is exported: `start` and `step`."""
        timing = "A step gives the outputs at the instant at which its inputs were read"
        function = ModelFunction(
            description=f"{self.system.describe()}. {timing}",
            inputs=self.input_channels,
            outputs=self.output_channels,
            low=self.low,
            high=self.high,
            step=self.step,
            probes=self._probe_inputs(),
            start=self.start,
            start_channels=self.output_channels,
            probe_start=self.usual_start,
            start_range=self.start_range,
            time_step=self.time_step,
            max_extrapolation=MAX_EXTRAPOLATION,
        )
        return [function]

    def _probe_inputs(self) -> Floats:
        """For checking an export: every input jumps about its mean, mostly by little, and one is lost."""
        shape = (DYNAMIC_PROBES // _PROBE_HOLD_STEPS, len(self.inputs))
        shares = np.random.default_rng(0).uniform(-1, 1, shape).repeat(_PROBE_HOLD_STEPS, axis=0) ** 3
        room = np.where(shares > 0, self.high - self.typical, self.typical - self.low)
        drive: Floats = self.typical + shares * room
        drive[_PROBE_HOLD_STEPS, 0] = np.nan
        return drive

    def _inputs_as_given(self, data: Dataset) -> Floats:
        return derive(data, self.inputs, self.sampling.derivations).matrix(self.inputs)

    def _unusual_starts(self, trips: Sequence[Trip]) -> list[str]:
        starts = np.array([trip.y[0] for trip in trips])
        sentences = []
        for name, column, low, high in zip(self.outputs, starts.T, *self.start_range, strict=True):
            farthest = column[np.argmax(abs(2 * column - low - high))]
            if _distance_beyond(np.array([farthest]), low, high) > MAX_EXTRAPOLATION:
                sentences.append(f'"{name}" starts at {farthest:g}, and was {low:g} to {high:g} in training')
        return sentences

    def _unusual_inputs(self, trips: Sequence[Trip]) -> list[str]:
        x = np.concatenate([trip.x for trip in trips])
        sentences = []
        for name, column, low, high in zip(self.inputs, x.T, self.low, self.high, strict=True):
            beyond = np.count_nonzero((column < low) | (column > high))
            if beyond:
                sentences.append(f'"{name}" is beyond {low:g} to {high:g} in {beyond:,} of {len(x):,} steps')
            missing = np.count_nonzero(np.isnan(column))
            if missing:
                sentences.append(f'"{name}" has no reading in {missing:,} of {len(x):,} steps')
        return sentences

    def _broken_laws(self, trips: Sequence[Trip]) -> list[str]:
        """A sentence for each command that follows its output otherwise than in training."""
        if not self.commands:
            return []
        x = np.concatenate([forward_filled(trip.x, self.typical) for trip in trips])
        predicted = np.concatenate([self.run(trip).values for trip in trips])
        readings = np.concatenate([trip.y for trip in trips])
        # Fewer steps than these cannot raise the extrapolation above its limit.
        harmless_steps = MAX_EXTRAPOLATION / (1 - self.fade)
        sentences = []
        for law in self.commands:
            violation = law.violation_in_log(x, predicted, readings)
            if violation.sum() > harmless_steps:
                sentences.append(
                    f'"{self.inputs[law.command]}" followed "{self.outputs[law.output]}" in training, and '
                    f"does so differently in {np.count_nonzero(violation):,} of {len(x):,} steps, as under "
                    "another controller setting"
                )
        return sentences

    def _std(self, previous_outputs: Array, variance: Array) -> Array:
        """From the outputs of the step before, shape (steps, outputs), and the members' variance."""
        xp = previous_outputs.__array_namespace__()
        disagreement = xp.asarray(self.inflation) * variance + xp.zeros_like(previous_outputs)
        if self.system.has_calibrated_variance:
            return xp.sqrt(disagreement)
        if not self.error_curves:
            return xp.sqrt(xp.asarray(self.error) ** 2 + disagreement)
        by_curves = [curve(previous_outputs[:, output]) for output, curve in enumerate(self.error_curves)]
        # Each shows errors that the other misses: members can agree on a wrong warm-up.
        return xp.maximum(xp.stack(by_curves, axis=1), xp.sqrt(disagreement))

    def _input_distance(self, inputs: Array, held_inputs: Array) -> Array:
        """The inputs' part of d, in the module's docstring."""
        xp = held_inputs.__array_namespace__()
        missing = xp.sum(xp.where(xp.abs(inputs) < xp.inf, 0.0, _MISSING_INPUT), axis=-1)
        return _distance_beyond(held_inputs, self.low, self.high) + missing


def _distance_beyond(values: Array, low: Floats, high: Floats) -> Array:
    """By how many widths of their ranges the values lie beyond them, summed over the last axis."""
    xp = values.__array_namespace__()
    width = np.where(high > low, high - low, np.maximum(abs(high), 1))
    return xp.sum(xp.maximum(xp.maximum(low - values, values - high), 0) / width, axis=-1)


def _finite_or(inputs: Array, otherwise: Array) -> Array:
    """The inputs, with `otherwise` where they are not finite. If either is of JAX, so is the result."""
    xp = inputs.__array_namespace__()
    if isinstance(inputs, np.ndarray):
        xp = otherwise.__array_namespace__()
    return xp.where(xp.abs(inputs) < xp.inf, inputs, otherwise)
