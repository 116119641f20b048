"""One map as unknowns: its axes, each cell's bounds, and the rules between neighbouring cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.calibrate.problem.settings import MAX_BREAKPOINTS, Cell, MapSettings
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.maps import Map, as_label, grid_points, interpolation, round_to_step
from kennfeld.core.units import is_convertible, same_unit
from kennfeld.formats.ecu.dataset import EcuDataset

_SLACK = 1e-9  # in steps: 0.3 / 0.1 must count as 3
_NEAR = 0.05  # of a measured range: a plan seldom reaches the very end, where a base may well lie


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
    """

    table: Map
    axes: tuple[int, ...]
    settings: MapSettings
    measured: tuple[float, float]
    has_base: bool

    @classmethod
    def of(
        cls,
        channel: Channel,
        settings: MapSettings,
        measured: tuple[float, float],
        axes: Mapping[Channel, Sequence[float] | None],
        base: Mapping[str, Map] | None,
        unit_names: Mapping[str, str],
    ) -> "Control":
        """Check the settings. `axes` are the calibration's, with their breakpoints if it gives them."""
        if measured[0] == measured[1]:
            raise InputError(f"it is {measured[0]:g} in every row, so it cannot be optimised; remove the map")
        for level in settings.levels or ():
            if not measured[0] <= level <= measured[1]:
                raise InputError(
                    f"level {level:g} is beyond the measured {measured[0]:g} to {measured[1]:g}; remove it"
                )
        known, label = list(axes), settings.label or as_label(channel.name)
        own = {known[_position(name, known)]: points for name, points in (settings.axes or {}).items()}
        chosen = {axis: points or axes[axis] for axis, points in (own or axes).items()}
        if base is not None:
            table = _from_base(base, label, channel, chosen, unit_names)
        elif lacking := [axis.name for axis, points in chosen.items() if points is None]:
            raise InputError(f'the axis "{lacking[0]}" has no breakpoints; list them, or name a base')
        else:
            x, y, *_ = (*(np.array(points) for points in chosen.values()), None)
            assert x is not None
            table = Map(label, x, y, np.zeros(len(x) if y is None else (len(y), len(x))), channel, (*chosen,))
        control = cls(table, tuple(map(known.index, chosen)), settings, measured, base is not None)
        low, high = control._on_steps(*control._range(*measured))
        if low >= high:
            raise InputError(
                f"it was measured from {measured[0]:g} to {measured[1]:g}, where its range and resolution "
                "leave no choice of values; change them"
            )
        _ = control.rules, control.locked, control.given(settings.edits)
        return control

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
        return self._range(*self.measured)

    @cached_property
    def positions(self) -> Floats:
        """Each cell's place on the map's own axes."""
        return grid_points(self.table.breakpoints)

    def lookup(self, positions: Floats) -> Any:
        """The sparse matrix (positions, cells) by which the ECU reads the map, on the calibration's axes."""
        own = positions[:, self.axes]
        if self.settings.levels:
            pairs = zip(self.table.breakpoints, own.T, strict=True)
            own = np.column_stack([axis[np.searchsorted(middles(axis), at, "right")] for axis, at in pairs])
        return interpolation(self.table.breakpoints, own)

    @cached_property
    def locked(self) -> Flags:
        """The cells that keep the base's values, or are pinned."""
        blocks = self.settings.locked
        locked = ~np.isnan(self.given(self.settings.pinned)) | (blocks is True)
        for block in () if isinstance(blocks, bool) else blocks:
            inside = np.ones(self.size, dtype=bool)
            for name, ends in block.items():
                with located("locked"):
                    along = self.positions[:, _position(name, self.table.axes)]
                inside &= (along >= np.min(ends)) & (along <= np.max(ends))
            if not inside.any():
                raise InputError(f"locked: no cell lies at {block}; give a breakpoint, or [from, to]")
            locked |= inside
        return locked

    def given(self, cells: Sequence[Cell]) -> Floats:
        """The values of these cells, and NaN for the others."""
        values = np.full(self.size, np.nan)
        for cell in cells:
            is_there = len(cell.at) == len(self.axes) and np.isclose(self.positions, cell.at, 1e-12, 0).all(
                axis=1
            )
            if not np.any(is_there):
                raise InputError(f"no cell lies at {list(cell.at)}; give its breakpoints, x first")
            values[is_there] = cell.value
        return values

    def require_base_near_measurements(self, operating: Boundary) -> None:
        """Refuse a base whose values, or breakpoints, all miss what was measured, as in another unit.

        `operating` is the measured region of the map's axes.
        """
        if not self.has_base:
            return
        table = self.table
        for at, (axis, points) in enumerate(zip(table.axes, table.breakpoints, strict=True)):
            low, high = operating.low[at], operating.high[at]
            if points[-1] < low or points[0] > high:
                raise _outside(f"the {'xy'[at]} breakpoints of {table.label}", points, axis, low, high)
        low, high = self.measured
        margin = _NEAR * (high - low)
        if not ((table.values >= low - margin) & (table.values <= high + margin)).any():
            raise _outside(f"the values of {table.label}", table.values, table.quantity, low, high)

    def bounds(self, is_measured: Flags) -> tuple[Floats, Floats]:
        """Each cell's least and greatest value.

        A base value beyond the measured range may stay where nothing was measured, or where
        `max_change` does not reach that range.
        """
        base, reach = self.table.values.ravel(), self.settings.max_change or np.inf

        def within(least: Any, most: Any) -> Floats:
            low, high = self._range(least, most)
            return np.array(self._on_steps(np.maximum(low, base - reach), np.minimum(high, base + reach)))

        ends = within(*self.measured)
        if self.has_base:
            wide = within(np.minimum(self.measured[0], base), np.maximum(self.measured[1], base))
            ends = np.where(is_measured & (ends[0] <= ends[1]), ends, wide)
        if levels := self.settings.levels:
            allowed = (ends[0, :, None] <= levels) & (ends[1, :, None] >= np.array(levels))
            ends = np.array(
                [np.where(allowed, levels, np.inf).min(1), np.where(allowed, levels, -np.inf).max(1)]
            )
        pins = self.given(self.settings.pinned)
        if (wrong := self.misfits(pins, *ends) > 0).any():
            at = int(wrong.argmax())
            raise InputError(
                f"pinned: {pins[at]:g} at {self.place(at)} must be a value that the map can hold, "
                f"from {ends[0, at]:g} to {ends[1, at]:g}"
                + (f" in steps of {self.step:g}" if self.step else "")
            )
        low, high = np.where(self.locked, np.where(np.isnan(pins), base, pins), ends)
        if (low > high).any():
            at = int((low > high).argmax())
            raise InputError(
                f"at {self.place(at)} the base holds {base[at]:g}, and no allowed value is within max_change "
                "of that; raise max_change, or lock the cell"
            )
        return low, high

    def misfits(self, values: Floats, low: Floats, high: Floats) -> Floats:
        """How far each value lies from the nearest that its bounds and steps allow; 0 for NaN."""
        known = np.where(np.isnan(values), low, values)
        gaps = abs(np.clip(self.rounded(known), low, high) - known)
        return np.where(~np.isnan(values) & (gaps > _SLACK * np.ptp(self.measured)), gaps, 0)

    def rounded(self, values: Floats) -> Floats:
        """The nearest values that the ECU can store."""
        if self.settings.levels:
            levels = np.sort(self.settings.levels)
            return np.asarray(levels[np.searchsorted(middles(levels), values)])
        return round_to_step(values, self.step) if self.step else values

    def place(self, cell: int) -> str:
        """A cell in words."""
        return place(self.table.axes, self.positions[cell])

    @cached_property
    def edges(self) -> tuple[Integers, Integers, Integers]:
        """For each pair of neighbouring cells: the lower one, the upper one, and the axis between them."""
        cells = np.arange(self.size).reshape(-1, len(self.table.x))
        lower, upper = np.append(cells[:, :-1], cells[:-1]), np.append(cells[:, 1:], cells[1:])
        return lower, upper, (np.arange(len(lower)) >= cells[:, 1:].size).astype(np.int64)

    @cached_property
    def rules(self) -> list[StepRule]:
        """`max_step`, `max_slope` and `monotonic`."""
        (lower, upper, along), settings, label = self.edges, self.settings, self.table.label
        gaps, free = (self.positions[upper] - self.positions[lower]).sum(axis=1), np.full(len(lower), np.inf)
        rules = []
        if settings.max_step:
            most = np.full(len(lower), settings.max_step)
            rules.append(StepRule(f"max_step of {label}", -most, most))
        for name, slope in settings.max_slope.items():
            with located("max_slope"):
                most = np.where(along == _position(name, self.table.axes), slope * gaps, free)
            if most.min() < self.step * (1 - _SLACK):
                raise InputError(
                    f"max_slope along {name} allows {most.min():g} between two cells, which is less than "
                    f"one step of {self.step:g}; raise it"
                )
            rules.append(StepRule(f"max_slope of {label} along {name}", -most, most))
        for name, direction in settings.monotonic.items():
            with located("monotonic"):
                against = np.where(along == _position(name, self.table.axes), 0, free)
            ends = (-against, free) if direction == "rising" else (-free, against)
            rules.append(StepRule(f"{label} {direction} along {name}", *ends))
        return rules

    def _range(self, least: Any, most: Any) -> tuple[Any, Any]:
        wanted = self.settings.range or (-np.inf, np.inf)
        return np.maximum(wanted[0], least), np.minimum(wanted[1], most)

    def _on_steps(self, low: Any, high: Any) -> tuple[Floats, Floats]:
        low, high = inwards(np.asarray(low), np.asarray(high), np.asarray(self.step))
        return (round_to_step(low, self.step), round_to_step(high, self.step)) if self.step else (low, high)


def inwards(low: Floats, high: Floats, step: Floats) -> tuple[Floats, Floats]:
    """The bounds moved inwards to multiples of `step`, where that is not zero."""
    size = np.where(step > 0, step, 1)
    ends = np.ceil(low / size - _SLACK) * size, np.floor(high / size + _SLACK) * size
    return np.where(step > 0, ends[0], low), np.where(step > 0, ends[1], high)


def middles(axis: Floats) -> Floats:
    """Halfway between each two breakpoints."""
    return (axis[1:] + axis[:-1]) / 2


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
    pairs = zip((table.quantity, *table.axes), (channel, *axes), strict=True)
    named = [
        Channel(ours.name, stored.unit if stored.unit in unit_names else ours.unit) for stored, ours in pairs
    ]
    return replace(table, quantity=named[0], axes=tuple(named[1:]))
