"""From logs to trips: stretches without a gap, evenly sampled, each from its first reading."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.channels import Derivation, derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.stored import stored
from kennfeld.core.timebase import even_times, readings, seconds
from kennfeld.models.dynamic.leakage import refuse_copies, refuse_seen, refuse_targets

GAP_S = 30.0
FEWEST_STEPS = 50


@dataclass(frozen=True, eq=False)
class Trip:
    """One drive. NaN marks an instant without a reading.

    Attributes:
        time: Seconds since the first row of its log.
        x: The inputs, shape (steps, inputs).
        y: The measured outputs, shape (steps, outputs).
    """

    name: str
    time: Floats
    x: Floats
    y: Floats

    def started(self) -> "Trip":
        """From the instant by which every output has been read. Its first row of `y` is complete."""
        first = int(np.isnan(self.y).argmin(axis=0).max())
        y = self.y[first:].copy()
        y[0] = held(self.y[: first + 1], self.y[0])[-1]
        return Trip(self.name, self.time[first:], self.x[first:], y)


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
        """The log's own columns from which a channel is made."""
        for position, derivation in reversed(list(enumerate(self.derivations[:before]))):
            if derivation.channel.name == name:
                return {s for operand in derivation.operands for s in self.sources(operand.name, position)}
        return {name}

    def stretches(self, log: Dataset, names: Sequence[str]) -> list[Dataset]:
        """These channels and `time`, between each two gaps. No value depends on a later row."""
        stamps = seconds(log, self.time)
        raw = {s for name in names for s in ({name} if name in log.names else self.sources(name))}
        columns = {log.channel(name): log.numbers(name) for name in sorted(raw)}
        rows = np.flatnonzero(np.any([~np.isnan(column) for column in columns.values()], axis=0))
        parts = np.split(rows, np.flatnonzero(np.diff(stamps[rows]) > max(self.gap, 2 * self.step)) + 1)
        tables = []
        for part in filter(len, parts):
            time = stamps[part] - stamps[0]
            first = self.step * math.ceil(time[0] / self.step - 1e-6)
            if first <= time[-1]:
                with located(log.source):
                    at = even_times(first, time[-1], self.step, len(columns))
                table = {channel: readings(time, column[part], at) for channel, column in columns.items()}
                source = log.source + (f" from {first:g} s" if len(parts) > 1 else "")
                derived = derive(Dataset(table, source=source), names, self.derivations)
                tables.append(derived.with_column(_CLOCK, at))
        if not tables:
            raise InputError(f"{log.source} has no readings of {listing(names)}; check the file")
        return tables

    def cut(self, log: Dataset, inputs: Sequence[Channel], outputs: Sequence[Channel]) -> list[Trip]:
        """Every stretch of the log, in these channels' units."""

        def matrix(table: Dataset, channels: Sequence[Channel]) -> Floats:
            return np.reshape([table.numbers(c.name, c.unit) for c in channels], (-1, len(table))).T

        tables = self.stretches(log, [channel.name for channel in (*inputs, *outputs)])
        return [Trip(t.source, t[_CLOCK.name], matrix(t, inputs), matrix(t, outputs)) for t in tables]


_CLOCK = Channel("seconds since the log began", "s")


@dataclass(frozen=True, eq=False)
class Trips:
    """Trips with the same channels, to fit or to score a dynamic model on.

    Attributes:
        notes: What was left out.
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
        """Cut logs (Datasets, dicts or data frames, each with a clock) into trips."""
        sampling, logs, names = sampling or Sampling(), as_logs(logs), [*inputs, *outputs]
        if not inputs or not outputs:
            raise InputError("a dynamic model needs inputs and outputs; name at least one of each")
        refuse_targets(
            {n: {logs[0].channel(s).name for s in sampling.sources(n)} for n in names}, inputs, outputs
        )
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f'"{twice[0]}" is listed twice; remove one')
        first = sampling.stretches(logs[0], names)[0]
        defined = {derivation.channel.name: derivation.channel for derivation in sampling.derivations}
        channels = [defined.get(name) or first.channel(name) for name in names]
        trips = cls(tuple(channels[: len(inputs)]), tuple(channels[len(inputs) :]), sampling, ()).of(logs)
        refuse_copies(trips.inputs, trips.x, trips.outputs, trips.y)
        return trips

    def of(self, logs: Any) -> "Trips":
        """The trips of other logs, with these channels and units."""
        trips: list[Trip] = []
        notes: list[str] = []
        for log in as_logs(logs):
            parts = [(trip, self._fault(trip)) for trip in self.sampling.cut(log, self.inputs, self.outputs)]
            if all(fault for _, fault in parts):
                trip, fault = max(parts, key=lambda part: len(part[0].time))
                raise InputError(f"{trip.name} {fault}; leave the file out")
            trips += [trip.started() for trip, fault in parts if not fault]
            notes += [f"{trip.name} {fault}, and is left out." for trip, fault in parts if fault]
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
        return replace(self, trips=tuple(replace(trip, x=held(trip.x, typical)) for trip in self.trips))

    def split(self, share: float, seed: int) -> tuple["Trips", "Trips"]:
        """Whole trips to fit on, and about this share of them, drawn at random, to hold out."""
        self.require_several()
        count = min(max(round(share * len(self)), 1), len(self) - 1)
        out = np.random.default_rng(seed).permutation(len(self)) < count
        kept, rest = (tuple(t for t, o in zip(self.trips, out, strict=True) if o == side) for side in (0, 1))
        return replace(self, trips=kept), replace(self, trips=rest)

    def require_unseen(self, fitted: "Trips") -> None:
        """Raise if one of these trips, or a stretch of one, is also among those."""
        mine, theirs = ([(t.name, np.hstack([t.x, t.y])) for t in part.trips] for part in (self, fitted))
        refuse_seen(mine, theirs)

    def require_several(self) -> None:
        """Raise if no whole trip can be held out."""
        if len(self) < 2:
            raise InputError(
                f"{self.trips[0].name} is the only trip to fit on, and models are checked on whole trips "
                "that they have not seen; add another log"
            )

    def _fault(self, trip: Trip) -> str:
        for channels, values, what in (
            (self.outputs, trip.y, "start value"),
            (self.inputs, trip.x, "reading"),
        ):
            if (unread := np.isnan(values).all(axis=0)).any():
                return f'has no {what} of "{channels[int(unread.argmax())].name}"'
        if (steps := len(trip.started().time)) < FEWEST_STEPS:
            return f"holds no drive: it has {steps} steps of {self.sampling.step:g} s, not {FEWEST_STEPS}"
        if (np.nanmax(trip.x, axis=0) == np.nanmin(trip.x, axis=0)).all():
            return "holds no drive: none of its inputs changes"
        return ""


def as_logs(logs: Any) -> list[Dataset]:
    """One log or several, as Datasets. Those without a file's name are numbered."""
    tables = [as_dataset(log) for log in (logs if isinstance(logs, list | tuple) else [logs])]
    if not tables:
        raise InputError("there are no logs; give at least one")
    return [
        Dataset(t, rows=t.rows, source=f"log {n}", faults=t.faults) if t.source == "data" else t
        for n, t in enumerate(tables, start=1)
    ]


def held(x: Floats, before: Floats) -> Floats:
    """Each column with its gaps filled by its latest value, or by `before` until it has one."""
    if (known := np.isfinite(x)).all():
        return x
    latest = np.maximum.accumulate(np.where(known, np.arange(len(x))[:, None], -1), axis=0)
    return np.where(latest < 0, before, np.take_along_axis(x, latest, axis=0))
