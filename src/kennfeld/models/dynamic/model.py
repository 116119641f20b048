"""A fitted model with a memory: a step through time, and free runs over logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.core.archive import pack
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.stored import stored
from kennfeld.core.timebase import TIME
from kennfeld.formats.prepare.preprocessing import Preprocessing, with_preprocessing
from kennfeld.models.dynamic.commands import CommandLaw, command_laws, fresh_readings
from kennfeld.models.dynamic.held_out import ErrorCurve, HeldOutRun, rms_error
from kennfeld.models.dynamic.networks.coding import time_scale
from kennfeld.models.dynamic.starts import trips_to_run
from kennfeld.models.dynamic.system import State, System
from kennfeld.models.dynamic.trips import Sampling, Trip, Trips, held

INSIDE = Channel("inside")
MOST_DOUBT = 0.01  # of a range: an input this far beyond it, for good, is what still counts as inside
_HELD = 0.25  # of its range: how wrong an input without a reading is taken to be
_TIME_SCALES_REMEMBERED = 3


@dataclass(frozen=True, eq=False)
class Run:
    """A free run over one trip.

    Attributes:
        outside: At each step, which inputs lie beyond their training range.
        missing: At each step, which inputs have no reading and were held.
        doubtful: At each step, does the state still carry such inputs, a start beyond the training range,
            or a command that broke its law?
    """

    values: Floats
    std: Floats
    outside: Flags
    missing: Flags
    doubtful: Flags

    @property
    def inside(self) -> Flags:
        """At each step, was every input read and within its training range, and is the state sound?"""
        return np.asarray(~((self.outside | self.missing).any(axis=1) | self.doubtful))


@stored("dynamic.model", upgrade=with_preprocessing)
@dataclass(frozen=True, eq=False, repr=False)
class DynamicModel:
    """An immutable model of outputs that depend on the history of the inputs.

    `start` and `step` are pure functions on the array API, and a free run is a scan of `step`. The other
    methods take a raw log, sample it every `time_step`, and start each of its trips from its first reading.

    Attributes:
        low: The least value of each input in training; `high` is the largest.
        typical: Their means, which stand in until an input has been read.
        usual_start: The mean of each output's first readings in training.
        start_range: The least and the largest reading of each output in training, shape (2, outputs).
        fade: The share of the state's doubt that is left after each step.
        error: Each output's RMSE on held-out trips. Without `error_curves`, its least standard deviation.
        inflation: What the members' variance is multiplied by, so that it matches held-out errors.
        preprocessing: How the study read its logs.
        error_curves: Each output's standard deviation over its predicted value.
        commands: How the inputs that are a controller's commands followed the outputs in training.
    """

    input_channels: tuple[Channel, ...]
    output_channels: tuple[Channel, ...]
    sampling: Sampling
    low: Floats
    high: Floats
    typical: Floats
    usual_start: Floats
    start_range: Floats
    fade: float
    system: System
    error: Floats
    inflation: Floats
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    error_curves: tuple[ErrorCurve, ...] = ()
    commands: tuple[CommandLaw, ...] = ()

    @classmethod
    def of(cls, system: System, trips: Trips, error: Floats, inflation: Any = 1.0) -> "DynamicModel":
        """The model of a system that was fitted on these trips."""
        ranges = (measure(trips.x, axis=0) for measure in (np.nanmin, np.nanmax, np.nanmean))
        low, high, typical = ranges
        inflation = np.ones_like(error) * inflation
        start = np.nanmean([trip.y[0] for trip in trips.trips], axis=0)
        read = np.array([np.nanmin(trips.y, axis=0), np.nanmax(trips.y, axis=0)])
        fade = float(np.exp(-1 / (_TIME_SCALES_REMEMBERED * time_scale(trips))))
        logs = trips.inputs, trips.outputs, trips.sampling
        return cls(*logs, low, high, typical, start, read, fade, system, error, inflation)

    @classmethod
    def calibrated(
        cls, system: System, trips: Trips, runs: Sequence[HeldOutRun], inflation: Any = 1.0
    ) -> "DynamicModel":
        """The same, with the standard deviations and the commands' tolerances that held-out runs show."""
        return replace(
            cls.of(system, trips, rms_error(runs), inflation),
            error_curves=tuple(ErrorCurve.fit(runs, output) for output in range(len(trips.outputs))),
            commands=command_laws(trips, runs),
        )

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
        """The state at the first instant, from each output's value then.

        Its first array is the doubt: a fading mean of how far inputs lay beyond their ranges, in units of
        those. It begins with how far `initial` does. A command that breaks its law counts as a whole range.
        The latest inputs and the latest outputs follow, and then the system's own state.

        `first_inputs` only replaces `typical` as what is held until an input has been read.
        """
        xp = initial.__array_namespace__()
        latest = xp.asarray(self.typical, dtype=initial.dtype)
        if first_inputs is not None:
            latest = _known(first_inputs, latest)
        return (_excess(initial, *self.start_range)[None], latest, initial, *self.system.start(initial))

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        """The state one `time_step` later, and the outputs at the instant at which `inputs` were read.

        So the first call gives the outputs at the start. An input that is not finite keeps its last value.
        """
        latest = _known(inputs, state[1])
        later, outputs = self.system.step(state[3:], latest)
        strangeness = self._strangeness(inputs, latest)
        for law in self.commands:
            strangeness = strangeness + law.violation(latest[None], outputs[None])
        doubt = self.fade * state[0] + (1 - self.fade) * strangeness
        return (doubt, latest, outputs, *later), outputs

    def std(self, state: State) -> Array:
        """The standard deviation of the outputs that `step` gives from this state."""
        return self._std(state[2][None], self.system.variance(state[3:]))[0]

    def run(self, trip: Trip) -> Run:
        """The free run over a trip. Its readings after the first serve only to check the commands."""
        from scipy.signal import lfilter

        values, variance = self.system.run(trip.y[0], x := held(trip.x, self.typical))
        outside, first = (trip.x < self.low) | (trip.x > self.high), _excess(trip.y[0], *self.start_range)
        strangeness = self._strangeness(trip.x, x)
        for law in self.commands:
            strangeness = strangeness + _violation(law, x, values, trip.y)
        doubt = lfilter([0, 1 - self.fade], [1, -self.fade], strangeness, zi=[first])[0]
        std = self._std(np.vstack([trip.y[:1], values[:-1]]), variance)
        return Run(values, std, outside, ~np.isfinite(trip.x), doubt > MOST_DOUBT)

    def causes(self, trips: Sequence[Trip]) -> list[str]:
        """Why steps of the free runs over these trips are not `inside`."""
        x, starts = np.concatenate([trip.x for trip in trips]), np.array([trip.y[0] for trip in trips])
        found = [
            f'"{c.name}" starts at {worst:g}, and was {low:g} to {high:g} in training'
            for c, first, low, high in zip(self.output_channels, starts.T, *self.start_range, strict=True)
            if _excess(np.array([worst := max(first, key=lambda v: abs(2 * v - low - high))]), low, high)
            > MOST_DOUBT
        ]
        for name, column, low, high in zip(self.inputs, x.T, self.low, self.high, strict=True):
            if beyond := int(np.sum((column < low) | (column > high))):
                found.append(f'"{name}" is beyond {low:g} to {high:g} in {beyond:,} of {len(x):,} steps')
            if unread := int(np.isnan(column).sum()):
                found.append(f'"{name}" has no reading in {unread:,} of {len(x):,} steps')
        return found + self._broken_laws(trips)

    def ahead(self, trip: Trip, steps: int) -> Floats:
        """Each row as predicted from the readings `steps` rows earlier; NaN where there were none."""
        if steps < 1:
            raise InputError(f"a prediction looks at least 1 step ahead, not {steps}")
        values = np.full(trip.y.shape, np.nan)
        if steps < len(values):
            later = self.system.ahead(held(trip.x, self.typical), trip.y, steps)
            values[steps:] = np.where(np.isnan(trip.y[:-steps]), np.nan, later)
        return values

    def read(self, path: PathLike, **options: Any) -> Dataset:
        """Read a log as the study read its own: with its settings and its DBC.

        Args:
            options: Arguments of `kennfeld.read`, which replace the study's.
        """
        return self.preprocessing.read(path, self._require_inputs, **options)

    def trips(self, log: Any, start: Mapping[str, float] | None = None) -> list[Trip]:
        """The log as this model samples it."""
        return trips_to_run(as_dataset(log), self.sampling, self.input_channels, self.output_channels, start)

    def free_run(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time`, `<output>`, `<output>_std` and `inside` over a log. Rows before a first reading are NaN.

        Args:
            start: Each output's value at the start, in place of the log's first reading.
        """
        parts = []
        for trip in self.trips(log, start):
            run = self.run(trip.started())
            table = np.full((len(trip.time), 2 * len(self.outputs) + 2), np.nan)
            table[:, 0], table[:, -1], late = trip.time, 0, table[-len(run.values) :]
            late[:, 1:-1:2], late[:, 2:-1:2], late[:, -1] = run.values, run.std, run.inside
            parts.append(table)
        pairs = ((c, Channel(f"{c.name}_std", c.unit)) for c in self.output_channels)
        channels = [TIME, *(channel for pair in pairs for channel in pair), INSIDE]
        names = [channel.name for channel in channels]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f'two columns would be named "{twice[0]}"; rename that output in [channels]')
        return Dataset(dict(zip(channels, np.concatenate(parts).T, strict=True)))

    def predict(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time` and each output of the `free_run`."""
        table = self.free_run(log, start)
        return Dataset({channel: table[channel.name] for channel in (TIME, *self.output_channels)})

    def predict_std(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time` and the standard deviation of each output of the `free_run`."""
        table = self.free_run(log, start)
        return Dataset({TIME: table[TIME.name]} | {c: table[f"{c.name}_std"] for c in self.output_channels})

    def inside(self, log: Any, start: Mapping[str, float] | None = None) -> Flags:
        """At each step of the `free_run`, was every input read and in range, and is the state sound?"""
        return np.asarray(self.free_run(log, start)[INSIDE.name] > 0)

    def save(self, path: PathLike) -> None:
        """Write a `.kfm` file, which `kennfeld.load` reads back."""
        write_atomically(path, pack(self))

    def _require_inputs(self, log: Dataset) -> None:
        derive(log, self.inputs, self.sampling.derivations).matrix(self.inputs)

    def _broken_laws(self, trips: Sequence[Trip]) -> list[str]:
        """A sentence for each command that follows its output otherwise than in training."""
        if not self.commands:
            return []
        x = np.concatenate([held(trip.x, self.typical) for trip in trips])
        predicted = np.concatenate([self.run(trip).values for trip in trips])
        readings = np.concatenate([trip.y for trip in trips])
        # Fewer steps than these cannot raise the doubt above its limit.
        harmless = MOST_DOUBT / (1 - self.fade)
        found = []
        for law in self.commands:
            violation = _violation(law, x, predicted, readings)
            if violation.sum() > harmless:
                found.append(
                    f'"{self.inputs[law.command]}" followed "{self.outputs[law.output]}" in training, and '
                    f"does so differently in {np.count_nonzero(violation):,} of {len(x):,} steps, as under "
                    "another controller setting"
                )
        return found

    def _std(self, previous: Array, variance: Array) -> Array:
        """From the outputs of the step before, shape (steps, outputs), and the members' variance."""
        xp = previous.__array_namespace__()
        disagreement = xp.asarray(self.inflation) * variance + xp.zeros_like(previous)
        if not self.error_curves:
            return xp.sqrt(xp.asarray(self.error) ** 2 + disagreement)
        # Each shows errors that the other misses: members can agree on a wrong warm-up.
        local = xp.stack([curve(previous[:, at]) for at, curve in enumerate(self.error_curves)], axis=1)
        return xp.maximum(local, xp.sqrt(disagreement))

    def _strangeness(self, inputs: Array, latest: Array) -> Array:
        xp = latest.__array_namespace__()
        unread = xp.sum(xp.where(xp.abs(inputs) < xp.inf, 0.0, _HELD), axis=-1)
        return _excess(latest, self.low, self.high) + unread


def _violation(law: CommandLaw, x: Floats, predicted: Floats, readings: Floats) -> Floats:
    """By the predictions or the readings: a network that has learnt the law obeys it even when wrong."""
    by_readings = law.violation(x, fresh_readings(readings), are_readings=True)
    return np.asarray(np.maximum(law.violation(x, predicted), by_readings))


def _excess(values: Array, low: Floats, high: Floats) -> Array:
    """By how many widths of their ranges the values lie beyond them, summed over the last axis."""
    xp, width = values.__array_namespace__(), np.where(high > low, high - low, np.maximum(abs(high), 1))
    return xp.sum(xp.maximum(xp.maximum(low - values, values - high), 0) / width, axis=-1)


def _known(inputs: Array, otherwise: Array) -> Array:
    xp = otherwise.__array_namespace__() if isinstance(inputs, np.ndarray) else inputs.__array_namespace__()
    return xp.where(xp.abs(inputs) < xp.inf, inputs, otherwise)
