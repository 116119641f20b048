"""What differs between two ECU datasets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.core.maps import grid_points
from kennfeld.core.units import same_unit
from kennfeld.formats.ecu.dataset import EcuDataset
from kennfeld.formats.ecu.parameters import Parameter, size_text

# A workbook keeps 16 digits, so a copy through one is not quite the same float.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Difference:
    """One label that is not the same in both datasets.

    Attributes:
        summary: One line, such as `3 of 96 cells, by up to +1.5 deg at x = 2000, y = 40`.
    """

    label: str
    status: Literal["changed", "added", "removed"]
    summary: str


def compare_calibrations(before: EcuDataset, after: EcuDataset, *, tolerance: float = 0) -> list[Difference]:
    """The labels whose values, breakpoints or units differ. Comments and layout do not count.

    Args:
        before: The first dataset, whose order the result follows.
        after: The second, in any format.
        tolerance: Values that differ by no more than this, in their own unit, count as equal.
    """
    if not tolerance >= 0:
        raise InputError(f"tolerance is {tolerance}; give zero or more")
    differences = []
    for label in {**before.parameters, **after.parameters}:
        old, new = before.parameters.get(label), after.parameters.get(label)
        if old and new:
            if findings := list(_findings(old, new, tolerance)):
                differences.append(Difference(label, "changed", "; ".join(findings)))
        elif only := old or new:
            differences.append(Difference(label, "removed" if old else "added", _shape(only)))
    return differences


def _findings(old: Parameter, new: Parameter, tolerance: float) -> Iterator[str]:
    if old.variant.replace(" ", "") != new.variant.replace(" ", ""):
        yield f'variant "{old.variant}" -> "{new.variant}"'
    if not same_unit(old.quantity.unit, new.quantity.unit):
        yield f'unit "{old.quantity.unit}" -> "{new.quantity.unit}"'
    moved = old.values.shape != new.values.shape or len(old.axes) != len(new.axes)
    if moved:
        yield f"{_shape(old)} -> {_shape(new)}"
    for letter, was, now in zip("xyzuv", old.axes, new.axes, strict=False):
        if not same_unit(was.channel.unit, now.channel.unit):
            yield f'{letter} unit "{was.channel.unit}" -> "{now.channel.unit}"'
        if was.points.shape == now.points.shape and (count := _unequal(was.points, now.points, 0).sum()):
            moved = True
            yield f"{count} of {was.points.size} {letter} breakpoints"
    if moved and old.kind == new.kind:
        with suppress(InputError):
            yield _change_in_lookup(old, new)
            return
    if (
        old.values.shape == new.values.shape
        and (unequal := _unequal(old.values, new.values, tolerance)).any()
    ):
        yield _change_in_cells(old, new, unequal)


def _unequal(old: NDArray[Any], new: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if old.dtype.kind == new.dtype.kind == "f":
        return np.asarray(~np.isclose(old, new, rtol=_ROUNDING, atol=tolerance))
    return np.asarray(old != new)


def _change_in_cells(old: Parameter, new: Parameter, unequal: NDArray[np.bool_]) -> str:
    if not unequal.ndim:
        return f"{_shown(old.values.item())} -> {_shown(new.values.item())} {new.quantity.unit}".rstrip()
    count = f"{unequal.sum()} of {unequal.size} cells"
    if "O" in (old.values.dtype.kind, new.values.dtype.kind):
        return count
    change = np.where(unequal, new.values - old.values, 0)
    cell = np.unravel_index(np.abs(change).argmax(), change.shape)
    position = [axis.points[at] for axis, at in zip(new.axes, reversed(cell), strict=False)]
    where = _position(position) if position else f"index {', '.join(map(str, reversed(cell)))}"
    return f"{count}, by up to {_amount(change[cell], new)} at {where}"


def _change_in_lookup(old: Parameter, new: Parameter) -> str:
    """Cells on other breakpoints cannot be paired. Bilinear maps differ most on the union of their grids."""
    was, now = old.as_map(), new.as_map()
    points = grid_points(tuple(map(np.union1d, was.breakpoints, now.breakpoints)))
    change = now(*points.T) - was(*points.T)
    at = np.abs(change).argmax()
    return f"looked-up values by up to {_amount(change[at], new)} at {_position(points[at].tolist())}"


def _shape(parameter: Parameter) -> str:
    return f"{parameter.kind} of {size_text(parameter.values)}" if parameter.values.ndim else parameter.kind


def _amount(change: float, parameter: Parameter) -> str:
    return f"{change:+.6g} {parameter.quantity.unit}".rstrip()


def _position(coordinates: list[Any]) -> str:
    return ", ".join(
        f"{letter} = {_shown(value)}" for letter, value in zip("xyzuv", coordinates, strict=False)
    )


def _shown(value: float | str) -> str:
    return f'"{value}"' if isinstance(value, str) else f"{value:.15g}"
