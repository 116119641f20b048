"""One table as unknowns: its axes, each cell's bounds, and the rules between neighbouring cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.uses import Role, axis_number
from kennfeld.calibrate.problem.inputs import STEP_TOLERANCE, AllowedValues, midpoints
from kennfeld.calibrate.problem.settings import OptimisedTable
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, grid_points, interpolation, round_to_step
from kennfeld.ecu.cells import Edges, given_values, locked_cells, pinned_values
from kennfeld.ecu.strategy import Scalar

_NEAR = 0.05  # of a measured range: a plan seldom reaches the very end, where a base may well lie
_LEAST_ROOM = 1e-5  # of a table's scale: the solver needs bounds that differ
_SINGLE_PRECISION = 1e-7
_FAR = 100  # times a table's scale: the bounds of a part of a function that has no range


@dataclass(frozen=True, eq=False)
class StepRule:
    """Bounds on the difference across each of a map's edges, in the order of `CalibratedTable.edges`."""

    name: str
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class CalibratedTable:
    """A table that is optimised. A parameter is one without axes, and so with one cell.

    Attributes:
        table: Its label, axes and units, and the values that it stays near: the base's, or neutral ones.
        key: Its place in the settings, for messages.
        axes: The position of each of its axes among the calibration's; None if it is none of them.
        measured: The least and greatest measured value of the input that it serves.
        nominal: A first estimate of how far its values may vary.
        is_direct: It is that input's whole function, so its values are settings.
        has_base: Its values are the dataset's, or its `start`.
        positions: Each cell's place on the table's own axes.
        pins: The value of each pinned cell, and NaN for the others.
        locked: The cells that keep the base's values, or are pinned.
    """

    table: Map | Scalar
    settings: OptimisedTable
    key: str
    role: Role
    axes: tuple[int | None, ...]
    measured: tuple[float, float]
    nominal: float
    is_direct: bool
    is_in_dataset: bool
    has_base: bool
    positions: Floats
    edges: Edges
    rules: list[StepRule]
    pins: Floats
    locked: Flags

    @classmethod
    def of(
        cls,
        table: Map | Scalar,
        settings: OptimisedTable,
        *,
        key: str,
        role: Role,
        axes: tuple[int | None, ...],
        measured: tuple[float, float],
        nominal: float,
        is_direct: bool,
        is_in_dataset: bool,
    ) -> "CalibratedTable":
        """Check the settings against the table."""
        allowed = replace(settings.allowed, storable=table.storable)
        _require_storable(allowed, table)
        if is_direct:
            _require_a_choice(allowed, *measured)
        else:
            _require_a_choice(AllowedValues(), *measured)
            settings.refuse(["levels"], "a table that is only a part of a function")
        edges = Edges.of(table.breakpoints)
        with located("edits"):
            given_values(table.breakpoints, settings.edits)
        pins = pinned_values(table.breakpoints, settings)
        locked = locked_cells(table.breakpoints, settings, lambda name: _position(name, table.axes))
        return cls(
            table=table,
            settings=settings,
            key=key,
            role=role,
            axes=axes,
            measured=measured,
            nominal=nominal,
            is_direct=is_direct,
            is_in_dataset=is_in_dataset,
            has_base=is_in_dataset or settings.start is not None,
            positions=grid_points(table.breakpoints),
            edges=edges,
            rules=_step_rules(table, settings, edges),
            pins=pins,
            locked=locked | ~np.isnan(pins),
        )

    @property
    def allowed(self) -> AllowedValues:
        return replace(self.settings.allowed, storable=self.table.storable)

    @property
    def size(self) -> int:
        return self.table.values.size

    @property
    def step(self) -> float:
        """The resolution or, where that varies, the widest near the base; 0 where any value is allowed."""
        near = np.linspace(-self.nominal, self.nominal, 9)[:, None] + self.table.values.ravel()
        if self.is_direct:
            near = np.linspace(*self.measured, 33)
        return float(self.step_at(near).max())

    def step_at(self, values: Floats) -> Floats:
        """Rounding moves each of these values by at most half of this."""
        storable = self.table.storable
        if storable and not self.settings.resolution and not self.settings.levels:
            return storable.step_at(values)
        return np.full(values.shape, self.settings.resolution or 0.0)

    def before_rounding(self, bounds: Floats) -> Floats:
        """Bounds on the difference between two unrounded values, which keep it within these when stored.

        Rounding keeps the order of two values, and a difference that is a whole number of even steps.
        """
        storable = self.table.storable
        if storable is None or self.settings.resolution:
            return bounds
        if storable.step:
            size = np.floor(abs(bounds) / storable.step + STEP_TOLERANCE) * storable.step
        else:
            size = abs(bounds) - self.step
        return np.asarray(np.sign(bounds) * np.maximum(size, _LEAST_ROOM * self.nominal))

    def breakpoints_along(self, axis: int) -> Floats:
        """Its breakpoints on one of the calibration's axes."""
        return self.table.breakpoints[self.axes.index(axis)]

    def lookup(self, own: Floats) -> Any:
        """The sparse matrix (positions, cells) by which the ECU reads the table, on its own axes."""
        if self.settings.levels:  # not interpolated: the nearest breakpoint holds
            pairs = zip(self.table.breakpoints, own.T, strict=True)
            own = np.column_stack([axis[np.searchsorted(midpoints(axis), at, "right")] for axis, at in pairs])
        return interpolation(self.table.breakpoints, own)

    def require_base_near_measurements(self, ranges: Sequence[tuple[float, float]]) -> None:
        """Refuse a base whose values, or breakpoints, all miss what was measured, as in another unit.

        `ranges` are the measured ones of the calibration's axes.
        """
        if not self.is_in_dataset:
            return
        table = self.table
        for letter, at, axis, points in zip("xy", self.axes, table.axes, table.breakpoints, strict=False):
            if at is not None and (points[-1] < ranges[at][0] or points[0] > ranges[at][1]):
                raise _outside(f"the {letter} breakpoints of {table.label}", points, axis, *ranges[at])
        if not self.is_direct:
            return
        low, high = self.measured
        margin = _NEAR * (high - low)
        if not ((table.values >= low - margin) & (table.values <= high + margin)).any():
            raise _outside(f"the values of {table.label}", table.values, table.quantity, low, high)

    def bounds(self, is_measured: Flags, scale: float) -> tuple[Floats, Floats]:
        """Each cell's least and greatest value. They are equal where it is locked or pinned."""
        low, high = self._unlocked_bounds(is_measured, scale)
        pins = self.pins
        is_wrong = self.distance_from_allowed(pins, low, high) > 0
        if is_wrong.any():
            at = int(is_wrong.argmax())
            steps = f" in steps of {self.step:g}" if self.step else ""
            raise InputError(
                f"pinned: {pins[at]:g} at {self.place(at)} must be a value that the map can hold, "
                f"from {low[at]:g} to {high[at]:g}{steps}"
            )
        base = self.table.values.ravel()
        held = np.where(np.isnan(pins), base, pins)
        low = np.where(self.locked, held, low)
        high = np.where(self.locked, held, high)
        if (low > high).any():
            at = int((low > high).argmax())
            raise InputError(
                f"at {self.place(at)} the base holds {base[at]:g}, and no allowed value is within max_change "
                "of that; raise max_change, or lock the cell"
            )
        return low, high

    def _unlocked_bounds(self, is_measured: Flags, scale: float) -> tuple[Floats, Floats]:
        """A base value beyond the measured range may stay where nothing was measured.

        It may also stay where `max_change` does not reach that range.
        """
        base = self.table.values.ravel()
        max_change = self.settings.max_change or np.inf

        def within(low: Any, high: Any) -> tuple[Floats, Floats]:
            low, high = self.allowed.narrowed(low, high)
            return self.allowed.on_steps(
                np.maximum(low, base - max_change), np.minimum(high, base + max_change)
            )

        if not self.is_direct:
            return within(*(self.settings.range or (base - _FAR * scale, base + _FAR * scale)))
        least, greatest = self.measured
        low, high = within(least, greatest)
        if self.has_base:
            wide_low, wide_high = within(np.minimum(least, base), np.maximum(greatest, base))
            stays_measured = is_measured & (low <= high)
            low = np.where(stays_measured, low, wide_low)
            high = np.where(stays_measured, high, wide_high)
        if self.settings.levels:
            levels = np.array(self.settings.levels)
            is_within = (low[:, None] <= levels) & (levels <= high[:, None])
            low = np.where(is_within, levels, np.inf).min(axis=1)
            high = np.where(is_within, levels, -np.inf).max(axis=1)
        return low, high

    def step_excess(self, rule: StepRule, values: Floats) -> Floats:
        """By how much these values break one of its rules, across each of its edges."""
        differences = values[self.edges.upper] - values[self.edges.lower]
        return np.asarray(np.maximum(rule.low - differences, differences - rule.high))

    def distance_from_allowed(self, values: Floats, low: Floats, high: Floats) -> Floats:
        """How far each value lies from the nearest that its bounds and steps allow; 0 for NaN."""
        known = np.where(np.isnan(values), low, values)
        gaps = abs(np.clip(self.allowed.rounded(known), low, high) - known)
        return np.where(~np.isnan(values) & (gaps > STEP_TOLERANCE * self.nominal), gaps, 0)

    def place(self, cell: int) -> str:
        """A cell in words."""
        return place(self.table.axes, self.positions[cell]) or "its single value"


def _require_storable(allowed: AllowedValues, table: Map | Scalar) -> None:
    """Raise if the levels, or the multiples of the resolution, are not values that the ECU can store."""
    storable = allowed.storable
    if storable is None:
        return
    wanted = np.array(allowed.levels or ())
    if allowed.resolution:
        near = table.values.ravel() + allowed.resolution * np.arange(-2, 3)[:, None]
        wanted = round_to_step(near.ravel(), allowed.resolution)
        wanted = wanted[(storable.ends[0] <= wanted) & (wanted <= storable.ends[1])]
    nearest = storable.nearest(wanted)
    is_wrong = ~storable.holds(wanted) & ~np.isclose(nearest, wanted, rtol=_SINGLE_PRECISION, atol=0)
    if is_wrong.any():
        at = int(is_wrong.argmax())
        raise InputError(
            f"the ECU cannot store {wanted[at]:g} in {table.label}; the nearest value is {nearest[at]:g}",
            value=float(wanted[at]),
            remedy="correct the levels" if allowed.levels else "remove resolution, which the A2L file gives",
        )


def _require_a_choice(allowed: AllowedValues, least: float, greatest: float) -> None:
    """Raise unless the measured range holds more than one allowed value."""
    if least == greatest:
        raise InputError(f"it is {least:g} in every row, so it cannot be optimised; remove the map")
    for level in allowed.levels or ():
        if not least <= level <= greatest:
            raise InputError(f"level {level:g} is beyond the measured {least:g} to {greatest:g}; remove it")
    low, high = allowed.on_steps(*allowed.narrowed(least, greatest))
    if low >= high and allowed.storable:
        lower, upper = allowed.storable.limits
        raise InputError(
            f"it was measured from {least:g} to {greatest:g}, where its range and the A2L's limits of "
            f"{lower:g} to {upper:g} leave no choice of values",
            remedy="check the label, or change its range",
        )
    if low >= high:
        raise InputError(
            f"it was measured from {least:g} to {greatest:g}, where its range and resolution "
            "leave no choice of values; change them"
        )


def _step_rules(table: Map | Scalar, settings: OptimisedTable, edges: Edges) -> list[StepRule]:
    """`max_step`, `max_slope` and `monotonic`."""
    gaps = edges.gaps
    unbounded = np.full(len(gaps), np.inf)
    step = settings.resolution or 0.0
    rules = []
    if settings.max_step:
        largest = np.full(len(gaps), settings.max_step)
        rules.append(StepRule(f"max_step of {table.label}", low=-largest, high=largest))
    for name, slope in settings.max_slope.items():
        with located("max_slope"):
            largest = np.where(edges.axis == _position(name, table.axes), slope * gaps, unbounded)
        if largest.min() < step * (1 - STEP_TOLERANCE):
            raise InputError(
                f"max_slope along {name} allows {largest.min():g} between two cells, which is less than "
                f"one step of {step:g}; raise it"
            )
        rules.append(StepRule(f"max_slope of {table.label} along {name}", low=-largest, high=largest))
    for name, direction in settings.monotonic.items():
        with located("monotonic"):
            zero_along_axis = np.where(edges.axis == _position(name, table.axes), 0, unbounded)
        text = f"{table.label} {direction} along {name}"
        if direction == "rising":
            rules.append(StepRule(text, low=-zero_along_axis, high=unbounded))
        else:
            rules.append(StepRule(text, low=-unbounded, high=zero_along_axis))
    return rules


def place(axes: Sequence[Channel], position: Floats) -> str:
    """An operating point in words."""
    return ", ".join(f"{a.name} = {at:g} {a.unit}".rstrip() for a, at in zip(axes, position, strict=True))


def _outside(part: str, values: Floats, channel: Channel, low: float, high: float) -> InputError:
    return InputError(
        f"in the base, {part} run from {values.min():g} to {values.max():g}, wholly outside the measured "
        f'"{channel.header}" of {low:g} to {high:g}; check the label and the order of the axes. If the units '
        f"differ, state the bench's unit in the data, and convert it to the base's in [channels]"
    )


def _position(name: str, axes: Sequence[Channel]) -> int:
    """An axis goes by its channel's name, or by "x" or "y"."""
    names = [axis.name for axis in axes]
    letters = ["x", "y"][: len(axes)]
    if name in letters and name not in map(str.casefold, names):
        return letters.index(name)
    return axis_number(name, names)
