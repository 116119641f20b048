"""From logs to trips: stretches without a gap, evenly sampled, each from its first reading."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.channels import Derivation, derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.stored import stored
from kennfeld.core.timebase import even_times_over, readings, seconds
from kennfeld.models.dynamic.leakage import refuse_copies, refuse_derived_inputs, refuse_seen

GAP_S = 30.0
MIN_STEPS = 50

_CLOCK = Channel("seconds since the log began", "s")


@dataclass(frozen=True, eq=False)
class Trip:
    """One drive. NaN marks an instant without a reading.

    Attributes:
        name: Its file and, if that holds several trips, where it begins on the log's clock.
        time: Seconds since the first row of its log.
        x: The inputs, shape (steps, inputs).
        y: The measured outputs, shape (steps, outputs).
        clock_start: The log's own clock at its first row, in seconds.
    """

    name: str
    time: Floats
    x: Floats
    y: Floats
    clock_start: float = 0.0

    @property
    def clock(self) -> Floats:
        """Each step on the log's own clock, by which users find a place in the file or exclude it."""
        return self.clock_start + self.time

    def part(self, rows: slice | Integers) -> "Trip":
        """These rows, under the same name."""
        return replace(self, time=self.time[rows], x=self.x[rows], y=self.y[rows])

    def named_part(self, rows: slice) -> "Trip":
        """These rows, with a name that says where they begin."""
        part = self.part(rows)
        return replace(part, name=f"{self.name} from {clock_text(part.clock[0])} s")

    def started(self) -> "Trip":
        """From the instant by which every output has been read. Its first row of `y` is complete."""
        first = int(np.isnan(self.y).argmin(axis=0).max())
        y = self.y[first:].copy()
        y[0] = forward_filled(self.y[: first + 1], self.y[0])[-1]
        return replace(self, time=self.time[first:], x=self.x[first:], y=y)


@stored("dynamic.sampling")
@dataclass(frozen=True)
class Sampling:
    """How logs become trips. A model keeps this, so that it can take raw files.

    Attributes:
        step: Seconds between samples.
        gap: A longer silence, in seconds, ends a trip.
        time: The logs' clock, if it is not named like one.
        derivations: The study's `[channels]`.
    """

    step: float = 1.0
    gap: float = GAP_S
    time: str | None = None
    derivations: tuple[Derivation, ...] = ()

    def sources(self, name: str, before: int | None = None) -> set[str]:
        """The log's own columns from which a channel is made, by the derivations before that position."""
        for position, derivation in reversed(list(enumerate(self.derivations[:before]))):
            if derivation.channel.name == name:
                return set().union(*(self.sources(operand.name, position) for operand in derivation.operands))
        return {name}

    def stretches(self, log: Dataset, names: Sequence[str]) -> list[Dataset]:
        """These channels and the time, between each two gaps. No value depends on a later row."""
        stamps = seconds(log, self.time)
        columns = self._raw_columns(log, names)
        rows = np.flatnonzero(np.any([~np.isnan(column) for column in columns.values()], axis=0))
        gaps = np.flatnonzero(np.diff(stamps[rows]) > max(self.gap, 2 * self.step))
        tables = []
        for part in np.split(rows, gaps + 1):
            if not len(part):
                continue
            time = stamps[part] - stamps[0]
            first = self.step * math.ceil(time[0] / self.step - 1e-6)
            if first > time[-1]:  # it lies between two steps
                continue
            with located(log.source):
                instants = even_times_over(
                    np.r_[first, time[time > first]], self.step, len(columns), clock_start=stamps[0]
                )
            sampled = {channel: readings(time, column[part], instants) for channel, column in columns.items()}
            source = log.source
            if len(gaps):
                source += f" from {clock_text(stamps[0] + first)} s"
            stretch = Dataset(sampled | {_CLOCK: instants}, source=source)
            tables.append(derive(stretch, names, [replace(d, clock=_CLOCK) for d in self.derivations]))
        if not tables:
            raise InputError(f"{log.source} has no readings of {listing(names)}", remedy="check the file")
        return tables

    def cut(self, log: Dataset, inputs: Sequence[Channel], outputs: Sequence[Channel]) -> list[Trip]:
        """Every stretch of the log, in these channels' units."""
        names = [channel.name for channel in (*inputs, *outputs)]
        clock_start = float(seconds(log, self.time)[0])
        return [
            Trip(
                name=table.source,
                time=table[_CLOCK.name],
                x=_matrix(table, inputs),
                y=_matrix(table, outputs),
                clock_start=clock_start,
            )
            for table in self.stretches(log, names)
        ]

    def _raw_columns(self, log: Dataset, names: Sequence[str]) -> dict[Channel, Floats]:
        """The columns that these channels are, or are made from."""
        needed = set()
        for name in names:
            if name in log.names:
                needed.add(name)
            else:
                needed |= self.sources(name)
        return {log.channel(name): log.numbers(name) for name in sorted(needed)}


@dataclass(frozen=True, eq=False)
class Trips:
    """Trips with the same channels, to fit or to score a dynamic model on.

    Attributes:
        inputs: The channels of each trip's `x`.
        outputs: Those of its `y`.
        sampling: How the logs were cut.
        trips: Each from the instant by which every output has been read.
        notes: What was left out.

    Example:
        >>> time = np.arange(0, 100, 0.5)
        >>> log = {"time [s]": time, "fuel [kg/h]": time % 7, "coolant [degC]": 20 + time / 2}
        >>> trips = Trips.collect([log], inputs=["fuel"], outputs=["coolant"])
        >>> len(trips), trips.x.shape
        (1, (100, 1))
    """

    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    sampling: Sampling
    trips: tuple[Trip, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def collect(
        cls, logs: Any, inputs: Sequence[str], outputs: Sequence[str], sampling: Sampling | None = None
    ) -> "Trips":
        """Cut logs into trips, in the units of the first log.

        Args:
            logs: Datasets, dicts or data frames, each with a clock.
            inputs: The names of what a model is given. None may give away an output.
            outputs: The names of what it predicts.
            sampling: The time step and the gap. Default: 1 s and 30 s.
        """
        sampling = sampling or Sampling()
        logs = as_logs(logs)
        if not inputs or not outputs:
            raise InputError("a dynamic model needs inputs and outputs", remedy="name at least one of each")
        names = [*inputs, *outputs]
        columns = {name: {logs[0].channel(raw).name for raw in sampling.sources(name)} for name in names}
        refuse_derived_inputs(columns, inputs, outputs)
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'"{name}" is listed twice', remedy="remove one")

        first = sampling.stretches(logs[0], names)[0]
        derived = {derivation.channel.name: derivation.channel for derivation in sampling.derivations}
        channels = tuple(derived.get(name) or first.channel(name) for name in names)
        empty = cls(
            inputs=channels[: len(inputs)], outputs=channels[len(inputs) :], sampling=sampling, trips=()
        )
        trips = empty.of(logs)
        refuse_copies(trips.inputs, trips.x, trips.outputs, trips.y)
        return trips

    def of(self, logs: Any) -> "Trips":
        """The trips of other logs, with these channels and units."""
        trips = []
        notes = []
        for parts in _by_file(as_logs(logs)):
            stretches = [
                trip for part in parts for trip in self.sampling.cut(part, self.inputs, self.outputs)
            ]
            faults = {trip: self.fault(trip) for trip in stretches}
            if all(faults.values()):
                longest = max(stretches, key=lambda trip: len(trip.time))
                raise InputError(f"{longest.name} {faults[longest]}", remedy="leave the file out")
            for trip, fault in faults.items():
                if fault:
                    notes.append(f"{trip.name} {fault}, and is left out.")
                else:
                    trips.append(trip.started())
        return replace(self, trips=tuple(trips), notes=tuple(notes))

    def __len__(self) -> int:
        return len(self.trips)

    @property
    def x(self) -> Floats:
        """The inputs of all trips, below each other."""
        return np.concatenate([trip.x for trip in self.trips])

    @property
    def y(self) -> Floats:
        """The outputs of all trips, below each other."""
        return np.concatenate([trip.y for trip in self.trips])

    def filled(self) -> "Trips":
        """With missing inputs held, as a model fitted on these trips holds them."""
        typical = np.nanmean(self.x, axis=0)
        trips = tuple(replace(trip, x=forward_filled(trip.x, typical)) for trip in self.trips)
        return replace(self, trips=trips)

    def with_outputs(self, positions: Sequence[int]) -> "Trips":
        """With only the outputs at these positions."""
        trips = tuple(replace(trip, y=trip.y[:, list(positions)]) for trip in self.trips)
        return replace(self, outputs=tuple(self.outputs[position] for position in positions), trips=trips)

    def time_scale(self) -> int:
        """The steps over which the slowest output typically changes by its standard deviation.

        That is the first lag at which the mean of (y[k + lag] − y[k])² reaches the variance of y, up to
        half a usual trip.
        """
        variance = np.nanvar(self.y, axis=0)
        max_lag = np.median([len(trip.y) for trip in self.trips]) / 2
        lag = 1
        while lag < max_lag:
            squares = np.concatenate([trip.y[lag:] - trip.y[:-lag] for trip in self.trips]) ** 2
            if (np.nansum(squares, axis=0) >= variance * np.isfinite(squares).sum(axis=0)).all():
                break
            lag = max(lag + 1, round(1.2 * lag))
        return lag

    def split(self, share: float, seed: int) -> tuple["Trips", "Trips"]:
        """Whole trips to fit on, and about this share of them, drawn at random, to hold out."""
        is_held_out = self.drawn(share, seed)
        kept = tuple(self.trips[position] for position in np.flatnonzero(~is_held_out))
        held_out = tuple(self.trips[position] for position in np.flatnonzero(is_held_out))
        return replace(self, trips=kept), replace(self, trips=held_out)

    def split_in_time(self, share: float) -> tuple["Trips", "Trips"]:
        """The first part of each trip to fit on, and this share at its end to hold out."""
        kept = []
        held_out = []
        for trip in self.trips:
            border = min(round((1 - share) * len(trip.time)), len(trip.time) - 1)
            first = trip.part(slice(border))
            last = trip.named_part(slice(border, None))
            if border < MIN_STEPS or self.fault(first) or self.fault(last):
                kept.append(trip)
            else:
                kept.append(first)
                held_out.append(last.started())
        if not held_out:
            raise InputError(
                f"the last {share:.0%} of {self.trips[0].name} is too short or too even for a test trip",
                remedy="add another log, or change test_share",
            )
        return replace(self, trips=tuple(kept)), replace(self, trips=tuple(held_out))

    def drawn(self, share: float, seed: int) -> Flags:
        """Which trips `split` holds out."""
        self.require_several()
        count = min(max(round(share * len(self)), 1), len(self) - 1)
        return np.random.default_rng(seed).permutation(len(self)) < count

    def require_unseen(self, fitted: "Trips") -> None:
        """Raise if one of these trips, or a stretch of one, is also among those."""
        refuse_seen(self._named_tables(), fitted._named_tables())

    def require_several(self) -> None:
        """Raise if no whole trip can be held out."""
        if len(self) < 2:
            raise InputError(
                f"{self.trips[0].name} is the only trip to fit on, and models are checked on whole trips "
                "that they have not seen",
                remedy="add another log",
            )

    def fault(self, trip: Trip) -> str:
        """Why a stretch cannot be fitted on; empty if it can."""
        unread_outputs = _never_read(self.outputs, trip.y)
        if unread_outputs:
            return f'has no start value of "{unread_outputs[0]}"'
        unread_inputs = _never_read(self.inputs, trip.x)
        if unread_inputs:
            return f'has no reading of "{unread_inputs[0]}"'
        steps = len(trip.started().time)
        if steps < MIN_STEPS:
            return f"holds no drive: it has {steps} steps of {self.sampling.step:g} s, not {MIN_STEPS}"
        if (np.nanmax(trip.x, axis=0) == np.nanmin(trip.x, axis=0)).all():
            return "holds no drive: none of its inputs changes"
        return ""

    def _named_tables(self) -> list[tuple[str, Floats]]:
        return [(trip.name, np.hstack([trip.x, trip.y])) for trip in self.trips]


def trips_to_run(
    log: Dataset,
    sampling: Sampling,
    inputs: Sequence[Channel],
    outputs: Sequence[Channel],
    start: Mapping[str, float] | None,
) -> list[Trip]:
    """Every trip of a log that a fitted model runs over, however short.

    Raises if one has no start value, or an input is never read. With `start`, the log must be one trip,
    and its own readings are not used.
    """
    if start is None:
        for channel in outputs:
            is_derivable = all(source in log for source in sampling.sources(channel.name))
            if channel.name not in log and not is_derivable:
                raise _no_start_value(log.source, channel.name)
        trips = sampling.cut(log, inputs, outputs)
    else:
        trips = [_trip_with_start(log, sampling, inputs, [channel.name for channel in outputs], start)]

    unread = _never_read(inputs, np.concatenate([trip.x for trip in trips]))
    if unread:
        raise InputError(f'{log.source} has no reading of "{unread[0]}", which the model needs')
    for trip in trips:
        unread = _never_read(outputs, trip.y)
        if unread:
            raise _no_start_value(trip.name, unread[0])
    return trips


def as_logs(logs: Any) -> list[Dataset]:
    """One log or several, as Datasets. Those without a file's name are numbered."""
    if not isinstance(logs, list | tuple):
        logs = [logs]
    if not logs:
        raise InputError("there are no logs", remedy="give at least one")
    tables = []
    for number, log in enumerate(logs, start=1):
        table = as_dataset(log)
        if table.is_unnamed:
            table = Dataset(
                table, rows=table.rows, source=f"log {number}", faults=table.faults, advanced=table.advanced
            )
        tables.append(table)
    return tables


def clock_text(second: float) -> str:
    """A time to the microsecond, so that it can be copied even from a clock that counts from 1970."""
    return np.format_float_positional(round(second, 6) + 0.0, precision=15, fractional=False, trim="-")


def forward_filled(x: Floats, before: Floats) -> Floats:
    """Each column with its gaps filled by its latest value, or by `before` until it has one."""
    is_known = np.isfinite(x)
    if is_known.all():
        return x
    latest_row = np.maximum.accumulate(np.where(is_known, np.arange(len(x))[:, None], -1), axis=0)
    return np.where(latest_row < 0, before, np.take_along_axis(x, latest_row, axis=0))


def _by_file(logs: Sequence[Dataset]) -> list[list[Dataset]]:
    """Neighbours that were cut from one file, as at its excluded stretches, form a group."""
    groups: list[list[Dataset]] = []
    for log in logs:
        if groups and log.files and log.files == groups[-1][0].files:
            groups[-1].append(log)
        else:
            groups.append([log])
    return groups


def _trip_with_start(
    log: Dataset,
    sampling: Sampling,
    inputs: Sequence[Channel],
    outputs: list[str],
    start: Mapping[str, float],
) -> Trip:
    if set(start) != set(outputs) or not np.isfinite(list(start.values())).all():
        raise InputError(f"start needs a number for each of {listing(outputs)}, and no more")
    trip, *later_trips = sampling.cut(log, inputs, ())
    if later_trips:
        raise InputError(
            f"{later_trips[0].name} is a second trip, which start cannot begin", remedy="split the log"
        )
    y = np.full((len(trip.x), len(outputs)), np.nan)
    y[0] = [start[name] for name in outputs]
    return replace(trip, y=y)


def _matrix(table: Dataset, channels: Sequence[Channel]) -> Floats:
    """Shape (rows, channels), even for no channels."""
    columns = [table.numbers(channel.name, channel.unit) for channel in channels]
    return np.reshape(columns, (-1, len(table))).T


def _never_read(channels: Sequence[Channel], values: Floats) -> list[str]:
    is_unread = np.asarray(np.isnan(values).all(axis=0))
    return [channel.name for channel, unread in zip(channels, is_unread, strict=True) if unread]


def _no_start_value(source: str, name: str) -> InputError:
    return InputError(
        f'{source} has no start value of "{name}"', remedy="a free run needs one reading of it in each trip"
    )
