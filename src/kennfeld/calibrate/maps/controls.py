"""One map as unknowns: its axes, each cell's bounds, and the rules between neighbouring cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.calibrate.problem.inputs import STEP_TOLERANCE, AllowedValues, midpoints
from kennfeld.calibrate.problem.settings import MapSettings
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.maps import Map, as_label, grid_points, interpolation
from kennfeld.core.units import is_convertible, same_unit
from kennfeld.ecu.settings import MAX_BREAKPOINTS, Cell
from kennfeld.formats.ecu.dataset import EcuDataset

_NEAR = 0.05  # of a measured range: a plan seldom reaches the very end, where a base may well lie


@dataclass(frozen=True, eq=False)
class Edges:
    """For each pair of neighbouring cells: the lower one, the upper one, and the axis between them."""

    lower: Integers
    upper: Integers
    axis: Integers


@dataclass(frozen=True, eq=False)
class StepRule:
    """Bounds on the difference across each of a map's edges, in the order of `Control.edges`."""

    name: str
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Control:
    """An input that a map sets.

    Attributes:
        table: Its label, axes and units; with a base, its values too.
        axes: The position of each of its axes among the calibration's.
        measured: The input's least and greatest measured value.
        positions: Each cell's place on the map's own axes.
        locked: The cells that keep the base's values, or are pinned.
    """

    table: Map
    axes: tuple[int, ...]
    settings: MapSettings
    measured: tuple[float, float]
    has_base: bool
    positions: Floats
    edges: Edges
    rules: list[StepRule]
    locked: Flags

    @classmethod
    def of(
        cls,
        channel: Channel,
        settings: MapSettings,
        *,
        measured: tuple[float, float],
        axes: Mapping[Channel, Sequence[float] | None],
        base: Mapping[str, Map] | None,
        unit_names: Mapping[str, str],
    ) -> "Control":
        """Check the settings. `axes` are the calibration's, with their breakpoints if it gives them."""
        _require_a_choice(settings.allowed, *measured)
        label = settings.label or as_label(channel.name)
        own_axes = _own_axes(settings, axes)
        if base is None:
            if settings.locked or settings.max_change:
                raise InputError("locked and max_change need a dataset", remedy='add base = "base.dcm"')
            table = _empty_table(label, channel, own_axes)
        else:
            table = _from_base(base, label, channel, own_axes, unit_names)
        positions = grid_points(table.breakpoints)
        edges = _edges(table)
        rules = _step_rules(table, settings, edges)
        control = cls(
            table=table,
            axes=tuple(list(axes).index(axis) for axis in own_axes),
            settings=settings,
            measured=measured,
            has_base=base is not None,
            positions=positions,
            edges=edges,
            rules=rules,
            locked=_locked_cells(table, settings),
        )
        for cell in settings.edits:
            _require_cell(positions, cell)
        return control

    @property
    def allowed(self) -> AllowedValues:
        return self.settings.allowed

    @property
    def size(self) -> int:
        return self.table.values.size

    @property
    def step(self) -> float:
        """The resolution; 0 where any value is allowed."""
        return self.settings.resolution or 0.0

    @property
    def free_range(self) -> tuple[float, float]:
        """The least and greatest value of a measured cell that nothing holds near the base."""
        return self.allowed.narrowed(*self.measured)

    def breakpoints_along(self, axis: int) -> Floats:
        """Its breakpoints on one of the calibration's axes."""
        return self.table.breakpoints[self.axes.index(axis)]

    def lookup(self, positions: Floats) -> Any:
        """The sparse matrix (positions, cells) by which the ECU reads the map, on the calibration's axes."""
        own = positions[:, self.axes]
        if self.settings.levels:  # not interpolated: the nearest breakpoint holds
            pairs = zip(self.table.breakpoints, own.T, strict=True)
            own = np.column_stack([axis[np.searchsorted(midpoints(axis), at, "right")] for axis, at in pairs])
        return interpolation(self.table.breakpoints, own)

    def given(self, cells: Sequence[Cell]) -> Floats:
        """The values of these cells, and NaN for the others."""
        values = np.full(self.size, np.nan)
        for cell in cells:
            values[_require_cell(self.positions, cell)] = cell.value
        return values

    def require_base_near_measurements(self, operating: Boundary) -> None:
        """Refuse a base whose values, or breakpoints, all miss what was measured, as in another unit.

        `operating` is the measured region of the map's axes.
        """
        if not self.has_base:
            return
        table = self.table
        for at, (axis, points) in enumerate(zip(table.axes, table.breakpoints, strict=True)):
            low = operating.low[at]
            high = operating.high[at]
            if points[-1] < low or points[0] > high:
                raise _outside(f"the {'xy'[at]} breakpoints of {table.label}", points, axis, low, high)
        low, high = self.measured
        margin = _NEAR * (high - low)
        if not ((table.values >= low - margin) & (table.values <= high + margin)).any():
            raise _outside(f"the values of {table.label}", table.values, table.quantity, low, high)

    def bounds(self, is_measured: Flags) -> tuple[Floats, Floats]:
        """Each cell's least and greatest value. They are equal where it is locked or pinned."""
        low, high = self._unlocked_bounds(is_measured)
        pins = self.given(self.settings.pinned)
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

    def _unlocked_bounds(self, is_measured: Flags) -> tuple[Floats, Floats]:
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

    def distance_from_allowed(self, values: Floats, low: Floats, high: Floats) -> Floats:
        """How far each value lies from the nearest that its bounds and steps allow; 0 for NaN."""
        known = np.where(np.isnan(values), low, values)
        gaps = abs(np.clip(self.allowed.rounded(known), low, high) - known)
        return np.where(~np.isnan(values) & (gaps > STEP_TOLERANCE * np.ptp(self.measured)), gaps, 0)

    def place(self, cell: int) -> str:
        """A cell in words."""
        return place(self.table.axes, self.positions[cell])


def _require_a_choice(allowed: AllowedValues, least: float, greatest: float) -> None:
    """Raise unless the measured range holds more than one allowed value."""
    if least == greatest:
        raise InputError(f"it is {least:g} in every row, so it cannot be optimised; remove the map")
    for level in allowed.levels or ():
        if not least <= level <= greatest:
            raise InputError(f"level {level:g} is beyond the measured {least:g} to {greatest:g}; remove it")
    low, high = allowed.on_steps(*allowed.narrowed(least, greatest))
    if low >= high:
        raise InputError(
            f"it was measured from {least:g} to {greatest:g}, where its range and resolution "
            "leave no choice of values; change them"
        )


def _own_axes(
    settings: MapSettings, axes: Mapping[Channel, Sequence[float] | None]
) -> Mapping[Channel, Sequence[float] | None]:
    """A map's axes, each with its own breakpoints or else the calibration's."""
    if not settings.axes:
        return axes
    channels = list(axes)
    own = {}
    for name, points in settings.axes.items():
        axis = channels[_position(name, channels)]
        own[axis] = points or axes[axis]
    return own


def _empty_table(label: str, channel: Channel, axes: Mapping[Channel, Sequence[float] | None]) -> Map:
    breakpoints = []
    for axis, points in axes.items():
        if points is None:
            raise InputError(f'the axis "{axis.name}" has no breakpoints; list them, or name a base')
        breakpoints.append(np.array(points))
    y = breakpoints[1] if len(breakpoints) > 1 else None
    values = np.zeros([len(points) for points in reversed(breakpoints)])
    return Map(label, x=breakpoints[0], y=y, values=values, quantity=channel, axes=tuple(axes))


def _require_cell(positions: Floats, cell: Cell) -> Flags:
    """Which of a map's positions is this cell's? Raises if none is."""
    if len(cell.at) == positions.shape[1]:
        is_there = np.isclose(positions, cell.at, rtol=1e-12, atol=0).all(axis=1)
        if is_there.any():
            return np.asarray(is_there)
    raise InputError(f"no cell lies at {list(cell.at)}; give its breakpoints, x first")


def _locked_cells(table: Map, settings: MapSettings) -> Flags:
    positions = grid_points(table.breakpoints)
    locked = np.zeros(len(positions), dtype=bool)
    for cell in settings.pinned:
        locked |= _require_cell(positions, cell)
    if isinstance(settings.locked, bool):
        return locked | settings.locked
    for block in settings.locked:
        inside = np.ones(len(positions), dtype=bool)
        for name, ends in block.items():
            with located("locked"):
                along = positions[:, _position(name, table.axes)]
            inside &= (along >= np.min(ends)) & (along <= np.max(ends))
        if not inside.any():
            raise InputError(f"locked: no cell lies at {block}; give a breakpoint, or [from, to]")
        locked |= inside
    return locked


def _edges(table: Map) -> Edges:
    """Those along x, and then those along y."""
    cells = np.arange(table.values.size).reshape(-1, len(table.x))
    return Edges(
        lower=np.append(cells[:, :-1], cells[:-1]),
        upper=np.append(cells[:, 1:], cells[1:]),
        axis=np.repeat([0, 1], [cells[:, 1:].size, cells[1:].size]),
    )


def _step_rules(table: Map, settings: MapSettings, edges: Edges) -> list[StepRule]:
    """`max_step`, `max_slope` and `monotonic`."""
    positions = grid_points(table.breakpoints)
    gaps = (positions[edges.upper] - positions[edges.lower]).sum(axis=1)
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
    names = [axis.name.casefold() for axis in axes]
    if name.casefold() not in names:
        raise InputError(f'"{name}" is not an axis; {suggestion(name, [axis.name for axis in axes])}')
    return names.index(name.casefold())


def _from_base(
    base: Mapping[str, Map],
    label: str,
    channel: Channel,
    axes: Mapping[Channel, Sequence[float] | None],
    unit_names: Mapping[str, str],
) -> Map:
    """The base's map under the model's names. Nothing is converted, so what is audited is what is written."""
    if not isinstance(base, EcuDataset) and label not in base:
        raise InputError(f'the base has no label "{label}"; {suggestion(label, base)}')
    table = base[label]
    with located(base.place(label) if isinstance(base, EcuDataset) else label):
        if len(table.axes) != len(axes):
            raise InputError(
                f"it is a {'curve' if table.y is None else 'map'}, but has the axes "
                f"{[axis.name for axis in axes]}; name its own under axes"
            )
        parts = zip(("values", "x breakpoints", "y breakpoints"), (table.quantity, *table.axes), strict=False)
        for (part, stored), ours in zip(parts, (channel, *axes), strict=True):
            if not same_unit(unit_names.get(stored.unit, stored.unit), ours.unit):
                remedy = f'if they are the same, add unit_names = {{ "{stored.unit}" = "{ours.unit}" }}'
                if is_convertible(stored.unit, ours.unit):
                    remedy = f'add {ours.name} = {{ unit = "{stored.unit}" }} to [channels]'
                raise InputError(
                    f'its {part} are in "{stored.unit}", but "{ours.name}" is in "{ours.unit}"; check the '
                    f"order of the axes, or {remedy}"
                )
        for (axis, given), points in zip(axes.items(), table.breakpoints, strict=True):
            if given is not None and not np.array_equal(given, points):
                raise InputError(
                    f'it has other breakpoints of "{axis.name}"; give only the names of the axes'
                )
            if len(points) > MAX_BREAKPOINTS:
                raise InputError(f"{len(points)} breakpoints are more than the limit of {MAX_BREAKPOINTS}")
    named = []
    for stored, ours in zip((table.quantity, *table.axes), (channel, *axes), strict=True):
        unit = stored.unit if stored.unit in unit_names else ours.unit
        named.append(Channel(ours.name, unit))
    return replace(table, quantity=named[0], axes=tuple(named[1:]))
