"""A drive cycle, from its table to weighted operating points."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import Derivation, derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.timebase import is_time_name, seconds, time_channel
from kennfeld.core.units import convert, same_unit
from kennfeld.formats.source import Source
from kennfeld.physics.vehicle import Vehicle

MOST_POINTS = 4096  # a longer trace is pooled into as many bins
_PAUSE = 50  # times the usual step of a trace
_ROAD_SPEEDS = ("speed_kph", "vehicle_speed", "speed")


class Cycle(Source):
    """Operating points with a `time` or `weight` column. A bare file name or table is short for it.

    Attributes:
        file: The table, relative to the study.
        data: Or its columns.
        vehicle: Makes the operating points from a table of `time` and `speed_kph`.
    """

    file: str | Path | None = None  # type: ignore[assignment]
    data: SkipJsonSchema[InstanceOf[Dataset] | None] = Field(default=None, exclude=True)
    vehicle: Vehicle | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_table(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            return {"file": given}
        if isinstance(given, dict) and (
            given.keys() & {"file", "data", "vehicle"} or any(map(_is_text, given.values()))
        ):
            return given | ({} if given.get("data") is None else {"data": as_dataset(given["data"])})
        return (
            {"data": given if isinstance(given, Dataset) else Dataset(given, source="the cycle")}
            if hasattr(given, "items")
            else given
        )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.data is None):
            raise InputError('name the table of the cycle, as in file = "whsc.csv"')
        return self

    def paths(self) -> list[Path]:
        """A cycle is one table, so `file` is no pattern."""
        return [Path(self.file or "")]

    def tables(self) -> list[Dataset]:
        """The rows as they were given."""
        if self.data is not None:
            return [self.data]
        return super().tables()

    def table(self) -> Dataset:
        """The rows after their preparation."""
        if not self.has_preparation:
            return self.tables()[0]
        return self.load().stacked()


@dataclass(frozen=True, eq=False)
class Trace:
    """A cycle on the axes of the maps.

    Attributes:
        positions: The distinct operating points at which the engine fires, shape (points, axes).
        weights: Their shares of the whole cycle. What they lack to 1 is motoring.
        table: The rows that it was made from, with their `shares` of the whole.
        fired: The rows that count: neither motored nor without weight.
    """

    positions: Floats
    weights: Floats
    table: Dataset
    shares: Floats
    fired: Flags

    @classmethod
    def of(
        cls,
        cycle: Cycle,
        axes: Sequence[Channel],
        measured: tuple[Floats, Floats],
        derivations: Sequence[Derivation] = (),
    ) -> "Trace":
        """Read and check a cycle. `measured` holds each axis's least and greatest measured value."""
        table = cycle.table()
        if not len(table):
            raise InputError(f"{table.source} has no rows; give at least one operating point")
        shares = _shares(table, cycle.time)
        if cycle.vehicle:
            table = _driven(table, seconds(table, cycle.time), cycle.vehicle, axes)
        table, marked = _without_marks(table)
        table = derive(table, [axis.name for axis in axes], derivations)
        positions = np.column_stack([table.numbers(axis.name, axis.unit) for axis in axes])
        least, most = measured
        is_speed = [bool(axis.unit) and same_unit(axis.unit, "rpm") for axis in axes]
        stopped, braked = (positions == 0) & is_speed & (least > 0), (positions < 0) & (least >= 0)
        motoring, absurd = marked | (stopped | braked).any(axis=1), braked & (is_speed | (positions < -most))
        cause = "it is too far below zero to be motoring; correct it, or mark the row in a column motoring"
        _refuse(table, absurd.any(axis=1) & ~marked, cause)
        for axis, column in zip(axes, positions.T, strict=True):
            _refuse(table, np.isnan(column) & ~motoring, f'"{axis.name}" is missing; fill it in')
        if not (fired := ~motoring & (shares > 0)).any():
            raise InputError(f"{table.source}: the engine never fires; check the signs and units of its axes")
        return cls(*pooled(positions[fired], shares[fired], MOST_POINTS), table, shares, fired)


def pooled(positions: Floats, weights: Floats, most: int) -> tuple[Floats, Floats]:
    """The distinct points with their summed weights or, if there are over `most`, the centres of bins."""
    distinct, bins = np.unique(positions, axis=0, return_inverse=True)
    if len(distinct) <= most:
        return distinct, np.bincount(bins, weights).astype(float)
    scaled = (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-300)
    count = round(most ** (1 / positions.shape[1]))
    bins = np.unique(np.minimum(scaled * count // 1, count - 1), axis=0, return_inverse=True)[1]
    sums = np.bincount(bins, weights).astype(float)
    return np.column_stack([np.bincount(bins, weights * column) / sums for column in positions.T]), sums


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _shares(table: Dataset, clock: str | None) -> Floats:
    """From the weights; or from the times, with each row lasting until the next."""
    if "weight" in table:
        weights = table.numbers("weight")
        _refuse(table, ~(weights >= 0), '"weight" is negative or missing; give zero or more')
        if not weights.any():
            raise InputError(f'{table.source}: every "weight" is zero; give the modes their weights')
        return np.asarray(weights / weights.sum())
    if meant := [name for name in table if re.search("weight|gewicht|duration|^wf$", name, re.IGNORECASE)]:
        raise InputError(
            f'{table.source}: "{meant[0]}" may hold weights; name it "weight", or else remove it'
        )
    steps = np.diff(time := _seconds(table, clock))
    _refuse(table, np.isnan(time), "the time is missing; fill it in")
    _refuse(table, np.r_[False, steps <= 0], 'the time does not rise; name a column of durations "weight"')
    usual = np.median(steps) if len(steps) else 1.0
    pause = 'the time jumps; close the gap, or add a column "weight" to say how much each row counts'
    _refuse(table, np.r_[False, steps > _PAUSE * usual], pause)
    return np.asarray(np.r_[steps, usual] / (steps.sum() + usual))


def _seconds(table: Dataset, clock: str | None) -> Floats:
    if clock is None and not any(map(is_time_name, table)):
        raise InputError(
            f'{table.source} has no column "time" or "weight", only {listing(table.names)}; add one'
        )
    channel = time_channel(table, clock)
    return convert(table.numbers(channel.name), channel.unit, "s")


def _driven(table: Dataset, time: Floats, vehicle: Vehicle, axes: Sequence[Channel]) -> Dataset:
    """A vehicle's speed trace with the engine's operating points, under the names of the axes."""
    if (name := next((name for name in _ROAD_SPEEDS if name in table), None)) is None or len(table) < 2:
        raise InputError(f'{table.source}: a vehicle needs a trace of "speed_kph" over "time"; add it')
    speed = table.numbers(name, "km/h")
    _refuse(table, ~(speed >= 0), f'"{name}" is negative or missing; correct it')
    drive = vehicle.drive(time, speed)
    table = table.with_column(Channel("vehicle_speed", "km/h"), speed)
    for axis in axes:
        if (role := _role(axis)) is None:
            raise InputError(
                f'a vehicle gives the speed in rpm and the torque in Nm, and "{axis.header}" is neither; '
                "give the axis its unit in [channels], or give the cycle as operating points"
            )
        table = table.with_column(Channel(axis.name, role), drive[role == "Nm"])
    return table.with_column(Channel("motoring"), drive.torque_nm < 0)


def _role(axis: Channel) -> str | None:
    for name, unit in (("speed", "rpm"), ("torque", "Nm")):
        try:
            convert(np.ones(1), unit, axis.unit)
        except InputError:
            continue
        if axis.unit or name in axis.name.casefold():
            return unit
    return None


def _without_marks(table: Dataset) -> tuple[Dataset, Flags]:
    """Motoring as a column of that name shows it, or an "m" for the load, as in the regulations' tables."""
    marked = table.numbers("motoring") > 0 if "motoring" in table else np.zeros(len(table), dtype=bool)
    for channel, column in list(table.items()):
        if not table.is_numeric(channel.name) and (is_m := np.char.lower(column.astype(str)) == "m").any():
            numbers = table.with_column(
                channel, np.where(is_m, "nan", np.char.replace(column.astype(str), ",", "."))
            )
            if numbers.is_numeric(channel.name):
                table, marked = numbers, marked | is_m
    return table, marked


def _refuse(table: Dataset, where: Flags, cause: str) -> None:
    if where.any():
        raise InputError(f"{table.source}, row {table.rows[where.argmax()]}: {cause}")
