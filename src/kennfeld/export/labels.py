"""Tables, axes and parameters that keep their labels in the C, so that they can be calibrated afterwards.

They are not constants of the traced graph, but inputs of it. Nothing that is computed from them, such as
the gap between two breakpoints, can therefore be folded into the code.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.lookup import look_up
from kennfeld.core.maps import Map
from kennfeld.export.trace.primitives import snapshot, traced_lookup


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelAxis:
    """The rising breakpoints of a table.

    Attributes:
        shared_label: Its own label, if it is an axis that several tables can use.
    """

    points: Floats
    channel: Channel
    shared_label: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Label:
    """A scalar parameter, a curve or a map: it has no axis, one or two, and x runs fastest in `values`.

    Attributes:
        is_stepped: It is not interpolated: the value at the nearest breakpoint holds.
    """

    name: str
    values: Floats
    quantity: Channel
    axes: tuple[LabelAxis, ...] = ()
    is_stepped: bool = False

    @classmethod
    def of_table(cls, table: Any) -> "Label":
        """That of a `Map` or a `FittedTable`, with axes of its own."""
        axes = zip(table.breakpoints, table.axes, strict=True)
        return cls(
            name=table.label,
            values=table.values.ravel(),
            quantity=table.quantity,
            axes=tuple(LabelAxis(points=points, channel=channel) for points, channel in axes),
        )


def labels_of_maps(
    maps: Sequence[Map], shared_axes: Mapping[str, Sequence[str]], stepped: Collection[str]
) -> tuple[Label, ...]:
    """Tables that name one shared axis, and agree on its breakpoints, hold it once."""
    shared: dict[str, LabelAxis] = {}
    labels = []
    for table in maps:
        label = Label.of_table(table)
        axes = list(label.axes)
        for position, reference in enumerate(shared_axes.get(table.label, ())):
            if reference:
                first = shared.setdefault(reference, replace(axes[position], shared_label=reference))
                if np.array_equal(first.points, axes[position].points):
                    axes[position] = first
        labels.append(replace(label, axes=tuple(axes), is_stepped=table.label in stepped))
    return tuple(labels)


def read_map(table: Map, is_stepped: bool, *position: Array) -> Array:
    """Its value at one point, with its numbers as constants."""
    columns = [coordinate.reshape(1) for coordinate in position]
    if is_stepped:
        columns = list(map(_nearest, table.breakpoints, columns))
    return look_up(table.breakpoints, table.values, *columns)


def _nearest(axis: Array, at: Array) -> Array:
    """The breakpoint nearest to one position. Halfway between two, it is the upper one."""
    xp = at.__array_namespace__()
    is_passed = at >= (axis[:-1] + axis[1:]) / 2
    return xp.max(xp.where(is_passed, axis[1:], axis[0]), keepdims=True)


def _read_label(label: Label, array_of: Mapping[Any, Array], *position: Array) -> Array:
    breakpoints = [array_of[axis] for axis in label.axes]
    if label.is_stepped:
        position = tuple(map(_nearest, map(snapshot, breakpoints), position))
    return traced_lookup(breakpoints, array_of[label], *position)


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibratable:
    """A static function, written in terms of its labels.

    Attributes:
        outputs: From a reading of each label, and the inputs, to the outputs. The reading of a table is a
            function of the position, and that of a parameter is its value.
        range_axes: By the position of an input, the axes whose ends are its range. Any other input has the
            fixed range that the function states.
    """

    labels: tuple[Label, ...]
    outputs: Callable[[Mapping[Label, Any], Array], Array]
    range_axes: Mapping[int, Sequence[LabelAxis]] = field(default_factory=dict)

    @cached_property
    def members(self) -> list[LabelAxis | Label]:
        """The arrays in the order of the struct: shared axes, then each label's own axes and its values."""
        axes = [axis for label in self.labels for axis in label.axes]
        members: list[LabelAxis | Label] = list(dict.fromkeys(axis for axis in axes if axis.shared_label))
        for label in self.labels:
            members += [axis for axis in label.axes if not axis.shared_label]
            members.append(label)
        return members

    @cached_property
    def arrays(self) -> list[Floats]:
        """The numbers of each member."""
        return [member.values if isinstance(member, Label) else member.points for member in self.members]

    def survives(self, dtype: Any) -> bool:
        """Stored in this type, is every number finite, and does every axis still rise?"""
        for member, array in zip(self.members, self.arrays, strict=True):
            with np.errstate(over="ignore"):
                stored = array.astype(dtype)
            if not np.isfinite(stored).all():
                return False
            if isinstance(member, LabelAxis) and not (stored[1:] > stored[:-1]).all():
                return False
        return True

    def traced_outputs(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """The outputs, while JAX traces the members' arrays and the inputs."""
        array_of = dict(zip(self.members, arrays, strict=True))
        readings = {}
        for label in self.labels:
            if label.axes:
                readings[label] = partial(_read_label, label, array_of)
            else:
                readings[label] = snapshot(array_of[label])
        return self.outputs(readings, inputs)

    def traced_ranges(self, arrays: Sequence[Array], low: Floats, high: Floats) -> tuple[Array, Array]:
        """`low` and `high`, with the present ends of the `range_axes` in place of the fixed ones."""
        if not self.range_axes:
            return low, high
        xp = arrays[0].__array_namespace__()
        array_of = dict(zip(self.members, arrays, strict=True))
        lows = list(low)
        highs = list(high)
        for position, axes in self.range_axes.items():
            lows[position] = xp.min(xp.stack([array_of[axis][0] for axis in axes]))
            highs[position] = xp.max(xp.stack([array_of[axis][-1] for axis in axes]))
        return snapshot(xp.stack(lows)), snapshot(xp.stack(highs))
