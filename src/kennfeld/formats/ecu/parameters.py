"""One label of an ECU dataset, whatever file it came from."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.core.storable import StorableValues
from kennfeld.core.units import same_unit
from kennfeld.formats.ecu.repeats import DistinctAxis, distinct_axis

Kind: TypeAlias = Literal["value", "string", "block", "axis", "curve", "map", "other"]
Storage: TypeAlias = Literal["own", "fixed", "shared"]

# By label, a warning such as "extrapolated" for each cell of a map, or "".
CellMarks: TypeAlias = Mapping[str, NDArray[np.str_]]

AXIS_LETTERS = "xyzuv"

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_HEXADECIMAL = re.compile(r"[-+]?0[xX][0-9a-fA-F]{1,16}")
# As XML and the C libraries print them. Microsoft's has 1.#INF, 1.#QNAN and nan(ind).
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|1\.#inf0*)", re.IGNORECASE)
_NOT_A_NUMBER = re.compile(r"[-+]?(?:[qs]?nan(?:\(\w*\))?|1\.#(?:[qs]nan|ind)0*)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Axis:
    """The breakpoints of a curve or map: numbers, or the words of an enumeration.

    Attributes:
        points: In the file's order, which may be falling.
        channel: The axis's name and unit.
        storage: "fixed" breakpoints are compiled into the ECU; "shared" ones serve several labels.
        reference: The label of the shared axis, where the file names it.
        input_quantity: The ECU's variable on this axis, where an A2L file names it.
        storable: The breakpoints that the ECU can store, where an A2L file says so.
    """

    points: NDArray[Any]
    channel: Channel
    storage: Storage = "own"
    reference: str = ""
    input_quantity: str = ""
    storable: StorableValues | None = None

    @property
    def order(self) -> slice:
        """Turns falling breakpoints, and values along them, into rising ones and back."""
        if self.points[0] > self.points[-1]:
            return slice(None, None, -1)
        return slice(None, None, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameter:
    """A label and what the file holds for it.

    Attributes:
        label: Its name in the ECU.
        kind: "other" is what only CDFX can hold, such as a cuboid or a rescaled axis.
        values: Numbers or words; no dimension for a single value, `[iy, ix]` for a map.
        quantity: The long name and the unit.
        axes: x first.
        variant: The vehicle variant that the values are for, such as `gearbox=manual`.
        line: Where it begins in its file, or 0 if it is new or from a memory image.
        storable: The values that the ECU can store, where an A2L file says so.
        is_read_only: The A2L file forbids changing it.
        problem: Why it cannot be read or used, or "". That is an error only once it is needed.
        problem_line: Where in the file the problem is, if that is not `line`.
        remedy: What to do about the problem.
    """

    label: str
    kind: Kind
    values: NDArray[Any]
    quantity: Channel
    axes: tuple[Axis, ...] = ()
    variant: str = ""
    line: int = 0
    storable: StorableValues | None = None
    is_read_only: bool = False
    problem: str = ""
    problem_line: int = 0
    remedy: str = ""

    @classmethod
    def from_map(cls, table: Map) -> "Parameter":
        """A new label with axes of its own."""
        return cls(
            label=table.label,
            kind="curve" if table.y is None else "map",
            values=table.values,
            quantity=table.quantity,
            axes=tuple(map(Axis, table.breakpoints, table.axes)),
        )

    @classmethod
    def unreadable(
        cls, label: str, error: InputError, *, variant: str = "", line: int = 0, problem_line: int = 0
    ) -> "Parameter":
        """A label without values, which raises this error when it is used."""
        return cls(
            label=label,
            kind="other",
            values=np.empty(0),
            quantity=Channel(""),
            variant=variant,
            line=line,
            problem=error.problem,
            problem_line=problem_line,
            remedy=error.remedy,
        )

    @property
    def is_new(self) -> bool:
        """Is it on no line of a file?"""
        return self.line == 0

    @property
    def is_unread(self) -> bool:
        """Is it a label whose values could not be read?"""
        return bool(self.problem) and self.values.size == 0

    def require_usable(self) -> None:
        """Raise its problem, if it has one, or if any of its numbers is not finite."""
        if self.problem:
            raise InputError(self.problem, remedy=self.remedy)
        for array in (self.values, *(axis.points for axis in self.axes)):
            if not has_words(array) and not np.isfinite(array).all():
                number = number_text(array[~np.isfinite(array)][0])
                raise InputError(f"it holds {number}", remedy="give it a finite value in the dataset")

    def as_map(self) -> Map:
        """The curve or map, with rising breakpoints. `repeats` says what becomes of repeated ones."""
        self.require_usable()
        if self.kind == "other":
            raise InputError("it is of a kind that is only copied, not a curve or map")
        if self.kind not in ("curve", "map"):
            raise InputError(f'it is of the kind "{self.kind}", not a curve or map')
        arrays = [self.values, *(axis.points for axis in self.axes)]
        if any(array.dtype.kind != "f" for array in arrays):
            raise InputError("it holds the words of an enumeration, and only numbers can be interpolated")
        axes = self._distinct_axes()
        breakpoints = [axis.points for axis in axes]
        return Map(
            self.label,
            x=breakpoints[0],
            y=breakpoints[1] if len(breakpoints) > 1 else None,
            values=self.values[self._order][np.ix_(*(axis.kept for axis in reversed(axes)))],
            quantity=self.quantity,
            axes=tuple(axis.channel for axis in self.axes),
            storable=self.storable,
            input_quantities=tuple(axis.input_quantity for axis in self.axes),
        )

    def with_map(self, table: Map) -> "Parameter":
        """This label holding the map's numbers. Raises if the ECU could not take them."""
        _check_size_and_units(self.as_map(), table)
        axes = []
        distinct_axes = self._distinct_axes()
        for letter, axis, distinct, rising in zip(
            AXIS_LETTERS, self.axes, distinct_axes, table.breakpoints, strict=False
        ):
            is_kept = np.isclose(rising, distinct.points, rtol=1e-12, atol=0)
            points = np.where(is_kept[distinct.owners], axis.points[axis.order], rising[distinct.owners])
            points = points[axis.order]
            if is_kept.all():
                axes.append(axis)
            elif axis.storage == "own":
                points = _exactly_storable(f"{letter} breakpoint", points, axis.points, axis.storable)
                axes.append(replace(axis, points=points))
            else:
                raise InputError(
                    f"its {letter} axis is {axis.storage} and cannot move", remedy="keep its breakpoints"
                )
        cells = table.values[np.ix_(*(distinct.owners for distinct in reversed(distinct_axes)))]
        values = _exactly_storable("value", cells[self._order], self.values, self.storable)
        return self._with_numbers(values, axes)

    def with_value(self, value: float, unit: str = "") -> "Parameter":
        """This single value holding another number. Raises if the ECU could not take it."""
        self.require_usable()
        if self.kind != "value" or has_words(self.values):
            raise InputError("it is not a single number", remedy="choose another label")
        _require_same_unit("values", self.quantity.unit, unit)
        number = np.full(self.values.shape, value)
        return self._with_numbers(_exactly_storable("value", number, self.values, self.storable), self.axes)

    def _with_numbers(self, values: Floats, axes: Sequence[Axis]) -> "Parameter":
        changed = replace(self, values=values, axes=tuple(axes))
        if self.is_read_only and not changed.has_numbers_of(self):
            raise InputError("the A2L marks it as read-only, or as computed", remedy="keep it as it is")
        return changed

    def has_numbers_of(self, other: "Parameter") -> bool:
        """Are its values and breakpoints exactly those of this other version of the label?"""
        axes = zip(self.axes, other.axes, strict=True)
        has_same_axes = all(np.array_equal(own.points, theirs.points) for own, theirs in axes)
        return has_same_axes and np.array_equal(self.values, other.values)

    def _distinct_axes(self) -> list[DistinctAxis]:
        """x first."""
        values = self.values[self._order]
        return [
            distinct_axis(axis.points[axis.order], rows)
            for axis, rows in zip(self.axes, (values.T, values), strict=False)
        ]

    @property
    def _order(self) -> tuple[slice, ...]:
        return tuple(axis.order for axis in reversed(self.axes))


def _exactly_storable(part: str, new: Floats, old: Floats, storable: StorableValues | None) -> Floats:
    """The new numbers without round-off. One that is unchanged may stay outside the limits."""
    if storable is None:
        return new
    is_kept = np.isclose(new, old, rtol=1e-14, atol=0)
    is_wrong = ~is_kept & ~storable.holds(new)
    nearest = storable.nearest(new)
    if is_wrong.any():
        number = float(new[is_wrong][0])
        low, high = storable.limits
        raise InputError(
            f"the ECU cannot store the {part} {number:.15g} in a {storable.data_type} with the limits "
            f"{low:g} and {high:g}",
            value=number,
            remedy=f"use the nearest that it can, {nearest[is_wrong][0]:.15g}",
        )
    return np.where(is_kept, old, nearest)


def _check_size_and_units(old: Map, new: Map) -> None:
    if new.values.shape != old.values.shape:
        raise InputError(
            f"it has {size_text(old.values)} cells, not {size_text(new.values)}", remedy="keep its size"
        )
    _require_same_unit("values", old.quantity.unit, new.quantity.unit)
    for letter, old_axis, new_axis in zip(AXIS_LETTERS, old.axes, new.axes, strict=False):
        _require_same_unit(f"{letter} breakpoints", old_axis.unit, new_axis.unit)


def _require_same_unit(part: str, old: str, new: str) -> None:
    if not same_unit(old, new):
        raise InputError(f'its {part} are in "{old}", not "{new}"', remedy="use the unit of the file")


def by_label(parameters: Sequence[Parameter]) -> dict[str, Parameter]:
    """A label with several variants goes by `label #variant`, so that none is picked silently."""
    variants = Counter(
        label for label, _ in {(parameter.label, parameter.variant) for parameter in parameters}
    )
    found: dict[str, Parameter] = {}
    for parameter in parameters:
        key = parameter.label
        if variants[parameter.label] > 1:
            key += f" #{parameter.variant}"
        if key in found:
            error = InputError(f"it is there already, at line {found[key].line}", remedy="delete one")
            found[key] = Parameter.unreadable(
                parameter.label, error, variant=parameter.variant, line=parameter.line
            )
        else:
            found[key] = parameter
    return found


def size_text(values: NDArray[Any]) -> str:
    """`16 x 6` for 16 columns and 6 rows."""
    return " x ".join(map(str, reversed(values.shape))) or "1"


def parse_number(text: str) -> float:
    """A number with a decimal point, a hexadecimal one, an infinity or NaN."""
    if _NUMBER.fullmatch(text):
        number = float(text)
        if not math.isinf(number):
            return number
    if _HEXADECIMAL.fullmatch(text):
        return float(int(text, 16))
    if _INFINITY.fullmatch(text):
        return -math.inf if text.startswith("-") else math.inf
    if _NOT_A_NUMBER.fullmatch(text):
        return math.nan
    raise InputError(f'"{text[:40]}" is not a number', remedy="correct it, with a decimal point")


def number_text(value: float) -> str:
    """The shortest plain decimal that reads back to the same float."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "INF" if value > 0 else "-INF"
    return np.format_float_positional(value, trim="0")


def printable(text: str) -> str:
    """The text with a space for each line break or other control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def as_array(items: Sequence[float | str]) -> NDArray[Any]:
    """Floats, unless there is a word among the items."""
    if any(isinstance(item, str) for item in items):
        return np.array(items, dtype=object)
    return np.array(items, dtype=float)


def has_words(array: NDArray[Any]) -> bool:
    """Does this result of `as_array` hold words of an enumeration?"""
    return array.dtype.kind == "O"
