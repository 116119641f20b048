"""One label of an ECU dataset, whatever file it came from."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.core.units import same_unit

Kind: TypeAlias = Literal["value", "string", "block", "axis", "curve", "map", "other"]

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


@dataclass(frozen=True, eq=False)
class Axis:
    """The breakpoints of a curve or map: numbers, or the words of an enumeration.

    Attributes:
        storage: "fixed" breakpoints are compiled into the ECU; "shared" ones serve several labels.
        reference: The label of the shared axis, where the file names it.
    """

    points: NDArray[Any]
    channel: Channel
    storage: Literal["own", "fixed", "shared"] = "own"
    reference: str = ""

    @property
    def order(self) -> slice:
        """Turns falling breakpoints, and values along them, into rising ones and back."""
        return slice(None, None, -1 if self.points[0] > self.points[-1] else 1)


@dataclass(frozen=True, eq=False)
class Parameter:
    """A label and what the file holds for it.

    Attributes:
        kind: "other" is what only CDFX can hold, such as a cuboid or a rescaled axis.
        values: Numbers or words; no dimension for a single value, `[iy, ix]` for a map.
        quantity: The long name and the unit.
        variant: The vehicle variant that the values are for, such as `gearbox=manual`.
        line: Where it begins in its file, or 0 if it is from no file.
    """

    label: str
    kind: Kind
    values: NDArray[Any]
    quantity: Channel
    axes: tuple[Axis, ...] = ()
    variant: str = ""
    line: int = 0

    @classmethod
    def from_map(cls, table: Map) -> "Parameter":
        """A new label with axes of its own."""
        axes = tuple(map(Axis, table.breakpoints, table.axes))
        return cls(table.label, "curve" if table.y is None else "map", table.values, table.quantity, axes)

    def as_map(self) -> Map:
        """The curve or map, with rising breakpoints."""
        if self.kind not in ("curve", "map"):
            what = "of a kind that is only copied" if self.kind == "other" else f'of the kind "{self.kind}"'
            raise InputError(f"it is {what}, not a curve or map")
        if any(array.dtype.kind != "f" for array in (self.values, *(axis.points for axis in self.axes))):
            raise InputError("it holds the words of an enumeration, and only numbers can be interpolated")
        x, y, *_ = [*(axis.points[axis.order] for axis in self.axes), None]
        assert x is not None
        channels = tuple(axis.channel for axis in self.axes)
        return Map(self.label, x, y, self.values[self._order], self.quantity, channels)

    def with_map(self, table: Map) -> "Parameter":
        """This label holding the map's numbers. Raises if the ECU could not take them."""
        old = self.as_map()
        if table.values.shape != old.values.shape:
            raise InputError(
                f"it has {size_text(old.values)} cells, not {size_text(table.values)}; keep its size"
            )
        pairs = zip((old.quantity, *old.axes), (table.quantity, *table.axes), strict=True)
        for part, (have, given) in zip(("values", "x breakpoints", "y breakpoints"), pairs, strict=False):
            if not same_unit(have.unit, given.unit):
                raise InputError(
                    f'its {part} are in "{have.unit}", not "{given.unit}"; use the unit of the file'
                )
        axes = []
        for letter, axis, points in zip("xy", self.axes, table.breakpoints, strict=False):
            moved = not np.allclose(points[axis.order], axis.points, rtol=1e-12, atol=0)
            if moved and axis.storage != "own":
                raise InputError(f"its {letter} axis is {axis.storage} and cannot move; keep its breakpoints")
            axes.append(replace(axis, points=points[axis.order]) if moved else axis)
        return replace(self, values=table.values[self._order], axes=tuple(axes))

    def has_numbers_of(self, other: "Parameter") -> bool:
        """Are its values and breakpoints exactly those of this other version of the label?"""
        axes = zip(self.axes, other.axes, strict=True)
        has_same_axes = all(np.array_equal(own.points, theirs.points) for own, theirs in axes)
        return has_same_axes and np.array_equal(self.values, other.values)

    @property
    def _order(self) -> tuple[slice, ...]:
        return tuple(axis.order for axis in reversed(self.axes))


def keyed(parameters: Sequence[Parameter], source: str) -> dict[str, Parameter]:
    """By label; a label with several variants goes by `label #variant`, so that none is picked silently."""
    counts = Counter(parameter.label for parameter in parameters)
    found: dict[str, Parameter] = {}
    for parameter in parameters:
        key = parameter.label + (f" #{parameter.variant}" if counts[parameter.label] > 1 else "")
        if key in found:
            raise InputError(
                f'{source}, line {parameter.line}: "{parameter.label}" is there already, '
                f"at line {found[key].line}; delete one"
            )
        found[key] = parameter
    return found


def size_text(values: NDArray[Any]) -> str:
    """`16 x 6` for 16 columns and 6 rows."""
    return " x ".join(map(str, reversed(values.shape))) or "1"


def parse_number(text: str) -> float:
    """A finite number with a decimal point."""
    if not _NUMBER.fullmatch(text) or math.isinf(number := float(text)):
        raise InputError(f'"{text[:40]}" is not a number; correct it, with a decimal point')
    return number


def number_text(value: float) -> str:
    """The shortest plain decimal that reads back to the same float."""
    return np.format_float_positional(value, trim="0")


def as_array(items: Sequence[float | str]) -> NDArray[Any]:
    """Floats, unless there is a word among the items."""
    return np.array(items, dtype=object if any(isinstance(item, str) for item in items) else float)
