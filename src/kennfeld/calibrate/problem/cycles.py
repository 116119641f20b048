"""A drive cycle, from its table to weighted operating points."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from kennfeld.calibrate.problem.inputs import category_levels
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.categories import category_values
from kennfeld.core.channels import Derivation, derive, is_derivable
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.timebase import has_clock, has_time_unit, is_time_name, seconds, time_channel
from kennfeld.core.units import convert, is_convertible, same_unit
from kennfeld.formats.source import Source
from kennfeld.physics.vehicle import Vehicle

MAX_POINTS = 4096  # a longer trace is pooled into as many bins
_PAUSE = 50  # times the usual step of a trace
_ROAD_SPEEDS = ("speed_kph", "vehicle_speed", "speed")

# What gives away a clock without a unit that does not count seconds.
_USUAL_PERIODS_S = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.025, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 5, 10])
_SECONDS_IN = {"minutes": 60, "hours": 3600}
_MIN_STEP_IN_MILLISECONDS = 5
_MAX_DURATION_S = 86_400
_POSSIBLE_ACCELERATIONS = (0.01, 15.0)  # in m/s2: the range of a vehicle's strong ones


class Cycle(Source):
    """Operating points with a `time` or `weight` column. A bare file name or table is short for it.

    Attributes:
        file: The table, relative to the study.
        data: Or its columns.
        vehicle: Makes the engine's speed and torque from a table of `time` and `speed_kph`. Any further axis
            is a column of that table.
        start: For a dynamic model, the values at which outputs start, such as the coolant's in a cold start.
            Default: the engine has settled at the first row.

    Example:
        >>> cycle = Cycle(data={"speed": [1200, 2000], "load": [0.3, 0.8], "weight": [3, 1]})
        >>> len(cycle.table())
        2
    """

    file: str | Path | None = None  # type: ignore[assignment]
    data: SkipJsonSchema[InstanceOf[Dataset] | None] = Field(default=None, exclude=True)
    vehicle: Vehicle | None = None
    start: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_table(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            return {"file": given}
        if _holds_settings(given):
            if given.get("data") is None:
                return given
            return given | {"data": as_dataset(given["data"])}
        if isinstance(given, Dataset):
            return {"data": given}
        if hasattr(given, "items"):
            return {"data": Dataset(given, source="the cycle")}
        return given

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
        modes: Mapping[str, Mapping[str, float]] | None = None,
    ) -> "Trace":
        """Read and check a cycle. `measured` holds each axis's least and greatest measured value."""
        table = cycle.table()
        if not len(table):
            raise InputError(f"{table.source} has no rows; give at least one operating point")
        shares = _shares(table, cycle.time)
        if cycle.vehicle:
            _require_possible_accelerations(table, cycle.time)
            table = _driven(table, seconds(table, cycle.time), cycle.vehicle, axes, derivations)
        for variable, values in (modes or {}).items():
            table = _with_numbered_modes(table, variable, values)
        table, marked = _without_marks(table)
        table = derive(table, [axis.name for axis in axes], derivations)
        positions = np.column_stack([table.numbers(axis.name, axis.unit) for axis in axes])
        least, greatest = measured
        are_speeds = [is_speed(axis) for axis in axes]
        stopped = (positions == 0) & are_speeds & (least > 0)
        is_negative = (positions < 0) & (least >= 0)
        are_loads = np.array(may_be_loads(axes))
        braked = is_negative & (are_loads | are_speeds)
        motoring = marked | (stopped | braked).any(axis=1)
        absurd = is_negative & (are_speeds | (positions < -greatest))
        cause = "it is too far below zero to be motoring; correct it, or mark the row in a column motoring"
        _refuse(table, (absurd & braked).any(axis=1) & ~marked, cause)
        categories = category_levels(derivations)
        for axis, column, is_absurd in zip(axes, positions.T, (absurd & ~braked).T, strict=True):
            _refuse(table, is_absurd, f'"{axis.name}" is far below its measured range; correct it')
            _refuse(table, np.isnan(column) & ~motoring, f'"{axis.name}" is missing; fill it in')
            if axis.name in categories:
                is_between = ~np.isnan(column) & ~np.isin(column, categories[axis.name])
                _refuse(table, is_between, f'"{axis.name}" is not one of its categories; correct it')
        fired = ~motoring & (shares > 0)
        if not fired.any():
            raise InputError(f"{table.source}: the engine never fires; check the signs and units of its axes")
        discrete = [table.numbers(name) for name in modes or ()]
        discrete += [table.numbers(axis.name) for axis in axes if axis.name in categories]
        distinct, weights = _pooled_by_mode(positions[fired], shares[fired], [own[fired] for own in discrete])
        return cls(positions=distinct, weights=weights, table=table, shares=shares, fired=fired)

    @property
    def is_in_time(self) -> bool:
        """Do its rows follow a clock? Else they are weighted modes."""
        return "weight" not in self.table


def is_speed(axis: Channel) -> bool:
    """Is it the engine's speed, by its unit?"""
    return bool(axis.unit) and same_unit(axis.unit, "rpm")


def is_load(axis: Channel) -> bool:
    """Does it fall below zero in overrun, as a torque, a power or a mean effective pressure does?"""
    if axis.unit and (is_convertible(axis.unit, "Nm") or is_convertible(axis.unit, "kW")):
        return True
    return bool(re.search("torque|power|load|mep", axis.name, re.IGNORECASE)) and not _is_no_load(axis)


def _is_no_load(axis: Channel) -> bool:
    """Is it a temperature, an altitude, a gear, or the soot in a particulate filter?"""
    if re.search("gear|soot|dpf", axis.name, re.IGNORECASE):
        return True
    if axis.unit:
        return is_convertible(axis.unit, "K") or is_convertible(axis.unit, "m")
    return bool(re.search("temp|coolant|altitude", axis.name, re.IGNORECASE))


def may_be_loads(axes: Sequence[Channel]) -> list[bool]:
    """For each axis: does a negative value mean that the engine is motored?

    It does for a load. If no axis is known as one, the load is taken to be among the first two, and not to
    be in rpm. An engine also fires in frost and below sea level, so temperatures and altitudes never count.
    """
    loads = [axis for axis in axes if is_load(axis)]
    if not loads:
        loads = [axis for axis in axes if not _is_no_load(axis)][:2]
    return [axis in loads and not is_speed(axis) for axis in axes]


def pooled(positions: Floats, weights: Floats, max_count: int) -> tuple[Floats, Floats]:
    """The distinct points with their summed weights or, beyond `max_count`, the centres of bins."""
    distinct, bins = np.unique(positions, axis=0, return_inverse=True)
    if len(distinct) <= max_count:
        return distinct, np.bincount(bins, weights).astype(float)
    scaled = (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-300)
    count = round(max_count ** (1 / positions.shape[1]))
    bins = np.unique(np.minimum(scaled * count // 1, count - 1), axis=0, return_inverse=True)[1]
    sums = np.bincount(bins, weights).astype(float)
    return np.column_stack([np.bincount(bins, weights * column) / sums for column in positions.T]), sums


def _pooled_by_mode(positions: Floats, weights: Floats, discrete: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Pool only rows that agree in the `discrete` columns, since nothing lies between two modes."""
    if not discrete:
        return pooled(positions, weights, MAX_POINTS)
    groups = np.unique(np.column_stack(discrete), axis=0, return_inverse=True)[1]
    points = []
    sums = []
    for group in np.unique(groups):
        own_points, own_sums = pooled(positions[groups == group], weights[groups == group], MAX_POINTS)
        points.append(own_points)
        sums.append(own_sums)
    return np.concatenate(points), np.concatenate(sums)


def _with_numbered_modes(table: Dataset, variable: str, modes: Mapping[str, float]) -> Dataset:
    """A cycle gives each row's mode by its name or its value."""
    numbers = category_values(table, variable, modes)
    unknown = ~np.isin(numbers, list(modes.values()))
    _refuse(table, unknown, f'"{numbers[unknown.argmax()]:g}" is not a mode; choose from {listing(modes)}')
    return table.with_column(table.channel(variable), numbers)


def _holds_settings(given: Any) -> bool:
    """Is it a dict of a cycle's keys, and not of its columns?"""
    if not isinstance(given, dict):
        return False
    has_text = any(isinstance(value, str) for value in given.values())
    return has_text or bool(given.keys() & {"file", "data", "vehicle"})


def _shares(table: Dataset, clock: str | None) -> Floats:
    """From the weights; or from the times, with each row lasting until the next."""
    if "weight" in table:
        weights = table.numbers("weight")
        _refuse(table, ~(weights >= 0), '"weight" is negative or missing; give zero or more')
        if not weights.any():
            raise InputError(f'{table.source}: every "weight" is zero; give the modes their weights')
        return np.asarray(weights / weights.sum())
    meant = [name for name in table if re.search("weight|gewicht|duration|^wf$", name, re.IGNORECASE)]
    if meant:
        raise InputError(
            f'{table.source}: "{meant[0]}" may hold weights; name it "weight", or else remove it'
        )
    time = clock_of(table, clock)
    steps = np.diff(time)
    _refuse(table, np.isnan(time), "the time is missing; fill it in")
    _refuse(table, np.r_[False, steps <= 0], 'the time does not rise; name a column of durations "weight"')
    usual = np.median(steps) if len(steps) else 1.0
    pause = 'the time jumps; close the gap, or add a column "weight" to say how much each row counts'
    _refuse(table, np.r_[False, steps > _PAUSE * usual], pause)
    return np.asarray(np.r_[steps, usual] / (steps.sum() + usual))


def clock_of(table: Dataset, clock: str | None) -> Floats:
    """The time of each row of a cycle. Without a unit it counts seconds, which shares do not depend on."""
    if clock is None and not any(map(is_time_name, table)):
        raise InputError(
            f'{table.source} has no column "time" or "weight", only {listing(table.names)}; add one'
        )
    channel = time_channel(table, clock)
    return convert(table.numbers(channel.name), channel.unit, "s")


def require_clock_in_seconds(table: Dataset, clock: str | None) -> None:
    """Refuse a clock without a unit that may count something else. A dynamic model's lags depend on it."""
    other_unit = _other_time_unit(table, clock)
    if other_unit:
        raise _unclear_clock(table, clock, other_unit)


def _other_time_unit(table: Dataset, clock: str | None) -> str:
    """The unit, other than seconds, that a clock without one may well count; empty if there is none."""
    time = clock_of(table, clock)
    if len(time) < 2 or has_time_unit(table, clock):
        return ""
    steps = np.diff(time)
    if np.median(steps) >= _MIN_STEP_IN_MILLISECONDS or np.ptp(time) > _MAX_DURATION_S:
        return "milliseconds"
    # Minutes that are rounded to a few digits step unevenly, so the mean of the ordinary steps is taken.
    step = steps[steps <= 2 * np.median(steps)].mean()
    if _is_usual_period(step):
        return ""
    for unit, factor in _SECONDS_IN.items():
        if _is_usual_period(factor * step):
            return unit
    return ""


def _is_usual_period(step_s: float) -> bool:
    return bool(np.isclose(step_s, _USUAL_PERIODS_S, rtol=0.02, atol=0).any())


def _unclear_clock(table: Dataset, clock: str | None, other_unit: str) -> InputError:
    name = time_channel(table, clock).name
    step = np.median(np.diff(table.numbers(name)))
    return InputError(
        f'"{name}" has no unit and steps by {step:.3g}, which could be seconds or {other_unit}',
        place=table.source,
        remedy="end its name with [s], [ms], [min] or [h]",
    )


def _require_possible_accelerations(table: Dataset, clock: str | None) -> None:
    """Refuse a doubtful clock if, in seconds, it would make the vehicle far too quick or too sluggish."""
    name = next((name for name in _ROAD_SPEEDS if name in table), None)
    if name is None or not has_clock(table, clock):
        return
    steps = np.diff(clock_of(table, clock))
    if not (steps > 0).all():
        return
    other_unit = _other_time_unit(table, clock)
    accelerations = abs(np.diff(table.numbers(name, "km/h")) / 3.6 / steps)
    if not other_unit or not (accelerations > 0).any():
        return
    strong = np.quantile(accelerations[accelerations > 0], 0.9)
    low, high = _POSSIBLE_ACCELERATIONS
    if not low <= strong <= high:
        raise _unclear_clock(table, clock, other_unit)


def _driven(
    table: Dataset, time: Floats, vehicle: Vehicle, axes: Sequence[Channel], derivations: Sequence[Derivation]
) -> Dataset:
    """A vehicle's speed trace with the engine's operating points, under the names of the axes."""
    name = next((name for name in _ROAD_SPEEDS if name in table), None)
    if name is None or len(table) < 2:
        raise InputError(f'{table.source}: a vehicle needs a trace of "speed_kph" over "time"; add it')
    speed = table.numbers(name, "km/h")
    _refuse(table, ~(speed >= 0), f'"{name}" is negative or missing; correct it')
    drive = vehicle.drive(time, speed)
    by_unit = {"rpm": drive.speed_rpm, "Nm": drive.torque_nm}
    table = table.with_column(Channel("vehicle_speed", "km/h"), speed)
    further_axes = []
    for axis in axes:
        unit = _vehicle_unit(axis)
        if unit and unit in by_unit:  # only the first axis in each unit is the engine's
            table = table.with_column(Channel(axis.name, unit), by_unit.pop(unit))
        else:
            further_axes.append(axis)
    for axis in further_axes:
        if by_unit:  # this axis may be the missing one, in a unit that is not known
            raise InputError(
                f'a vehicle gives the speed in rpm and the torque in Nm, and "{axis.header}" is neither',
                remedy="give the axis its unit in [channels], or give the cycle as operating points",
            )
        if not is_derivable(table, axis.name, derivations):
            raise InputError(
                f'a vehicle gives only the engine\'s speed and torque, and not "{axis.name}"',
                place=table.source,
                remedy=f'add a column "{axis.name}" to its trace',
            )
    return table.with_column(Channel("motoring"), drive.torque_nm < 0)


def _vehicle_unit(axis: Channel) -> str | None:
    """The unit in which a vehicle gives this axis: that of a speed or of a torque."""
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
    marked = np.zeros(len(table), dtype=bool)
    if "motoring" in table:
        marked = table.numbers("motoring") > 0
    for channel, column in list(table.items()):
        if table.is_numeric(channel.name):
            continue
        text = column.astype(str)
        is_mark = np.char.lower(text) == "m"
        if not is_mark.any():
            continue
        unmarked = table.with_column(channel, np.where(is_mark, "nan", np.char.replace(text, ",", ".")))
        if unmarked.is_numeric(channel.name):
            table = unmarked
            marked = marked | is_mark
    return table, marked


def _refuse(table: Dataset, where: Flags, cause: str) -> None:
    if where.any():
        raise InputError(f"{table.source}, row {table.rows[where.argmax()]}: {cause}")
