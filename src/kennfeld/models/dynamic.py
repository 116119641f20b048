"""A fitted model with a memory: a step through time, and free runs over logs."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from kennfeld.core.archive import pack
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.channels import Derivation
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.timebase import TIME
from kennfeld.models.sequences.system import State, System
from kennfeld.models.sequences.trips import Sampling, Trip, Trips, held

INSIDE = Channel("inside")


@dataclass(frozen=True, eq=False)
class Run:
    """A free run over one trip.

    Attributes:
        outside: At each step, which inputs lie beyond their training range.
        missing: At each step, which inputs have no reading and were held.
    """

    values: Floats
    std: Floats
    outside: Flags
    missing: Flags

    @property
    def inside(self) -> Flags:
        """At each step, was every input read and within its training range?"""
        return np.asarray(~(self.outside | self.missing).any(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class DynamicModel:
    """An immutable model of outputs that depend on the history of the inputs.

    `start` and `step` are pure functions on the array API, and a free run is a scan of `step`. The other
    methods take a raw log, sample it every `time_step`, and start each of its trips from its first reading.

    Attributes:
        low: The least value of each input in training; `high` is the largest.
        typical: Their means, which stand in until an input has been read.
        usual_start: The mean of each output's first readings in training.
        error: Each output's standard deviation where the members of an ensemble agree, or there is none.
        inflation: What the members' variance is multiplied by, so that it matches held-out errors.
        missing_values: What marks a missing value in the logs.
        sheet: Their worksheet.
    """

    input_channels: tuple[Channel, ...]
    output_channels: tuple[Channel, ...]
    sampling: Sampling
    low: Floats
    high: Floats
    typical: Floats
    usual_start: Floats
    system: System
    error: Floats
    inflation: Floats
    missing_values: tuple[float | str, ...] = ()
    sheet: str | None = None

    @classmethod
    def of(cls, system: System, trips: Trips, error: Floats, inflation: Any = 1.0) -> "DynamicModel":
        """The model of a system that was fitted on these trips."""
        ranges = (measure(trips.x, axis=0) for measure in (np.nanmin, np.nanmax, np.nanmean))
        low, high, typical = ranges
        inflation = np.ones_like(error) * inflation
        start = np.nanmean([trip.y[0] for trip in trips.trips], axis=0)
        channels = trips.inputs, trips.outputs
        return cls(*channels, trips.sampling, low, high, typical, start, system, error, inflation)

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

        `first_inputs` only replaces `typical` as what is held until an input has been read.
        """
        xp = initial.__array_namespace__()
        latest = xp.asarray(self.typical, dtype=initial.dtype)
        if first_inputs is not None:
            latest = _known(first_inputs, latest)
        return (latest, *self.system.start(initial))

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        """The state one `time_step` later, and the outputs at the instant at which `inputs` were read.

        So the first call gives the outputs at the start. An input that is not finite keeps its last value.
        """
        latest = _known(inputs, state[0])
        later, outputs = self.system.step(state[1:], latest)
        return (latest, *later), outputs

    def std(self, state: State) -> Array:
        """The standard deviation of the outputs that `step` gives from this state."""
        return self._std(self.system.variance(state[1:]), state[0].__array_namespace__())

    def run(self, trip: Trip) -> Run:
        """The free run over a trip. Of its readings, only the first row is used."""
        values, variance = self.system.run(trip.y[0], held(trip.x, self.typical))
        outside = (trip.x < self.low) | (trip.x > self.high)
        return Run(values, self._std(variance, np), outside, ~np.isfinite(trip.x))

    def ahead(self, trip: Trip, steps: int) -> Floats:
        """Each row as predicted from the readings `steps` rows earlier; NaN where there were none."""
        if steps < 1:
            raise InputError(f"a prediction looks at least 1 step ahead, not {steps}")
        values = np.full(trip.y.shape, np.nan)
        if steps < len(values):
            later = self.system.ahead(held(trip.x, self.typical), trip.y, steps)
            values[steps:] = np.where(np.isnan(trip.y[:-steps]), np.nan, later)
        return values

    def free_run(self, log: Any, start: Mapping[str, float] | None = None) -> Dataset:
        """`time`, `<output>`, `<output>_std` and `inside` over a log. Rows before a first reading are NaN.

        Args:
            start: Each output's value at the start, in place of the log's first reading.
        """
        parts = []
        for trip in self._trips(as_dataset(log), start):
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
        """At each step of the `free_run`, was every input read and within its training range?"""
        return np.asarray(self.free_run(log, start)[INSIDE.name] > 0)

    def save(self, path: PathLike) -> None:
        """Write a `.kfm` file, which `kennfeld.load` reads back."""
        write_atomically(path, pack(self))

    def _std(self, variance: Array, xp: Any) -> Array:
        return xp.sqrt(xp.asarray(self.error) ** 2 + xp.asarray(self.inflation) * variance)

    def _trips(self, log: Dataset, start: Mapping[str, float] | None) -> list[Trip]:
        if start is not None:
            if set(start) != set(self.outputs) or not np.isfinite(list(start.values())).all():
                raise InputError(f"start needs a number for each of {listing(self.outputs)}, and no more")
            trip, *more = self.sampling.cut(log, self.input_channels, ())
            if more:
                raise InputError(f"{more[0].name} is a second trip, which start cannot begin; split the log")
            y = np.tile([float(start[name]) for name in self.outputs], (len(trip.x), 1))
            trips = [Trip(trip.name, trip.time, trip.x, y)]
        else:
            for name in self.outputs:
                if name not in log and not all(source in log for source in self.sampling.sources(name)):
                    raise InputError(_no_start(log.source, name))
            trips = self.sampling.cut(log, self.input_channels, self.output_channels)
        for at, name in enumerate(self.inputs):
            if all(np.isnan(trip.x[:, at]).all() for trip in trips):
                raise InputError(f'{log.source} has no reading of "{name}", which the model needs')
        for trip in trips:
            if (unread := np.isnan(trip.y).all(axis=0)).any():
                raise InputError(_no_start(trip.name, self.outputs[int(unread.argmax())]))
        return trips


def _no_start(source: str, name: str) -> str:
    return f'{source} has no start value of "{name}"; a free run needs one reading of it in each trip'


def _known(inputs: Array, otherwise: Array) -> Array:
    xp = otherwise.__array_namespace__() if isinstance(inputs, np.ndarray) else inputs.__array_namespace__()
    return xp.where(xp.abs(inputs) < xp.inf, inputs, otherwise)


def dynamic_classes() -> list[type]:
    """Every class that a stored dynamic model may hold."""
    # The thermal layer lies above this one, so its systems are named here and not imported.
    homes = ("models.sequences.tcn", "models.sequences.convlstm", "thermal.network", "thermal.residual")
    stored = [kind for home in homes for kind in import_module(f"kennfeld.{home}").STORED]
    return [DynamicModel, Sampling, Channel, Derivation, *stored]
