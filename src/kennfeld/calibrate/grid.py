"""The unknowns of a calibration: which inputs are axes, maps or fixed, and the points to be checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.calibrate.quantities import match_name
from kennfeld.calibrate.settings import Calibrate, MapSettings
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, as_label, grid_points, interpolation, round_to_step

REFINEMENT = 4
MAX_UNKNOWNS = 10_000


@dataclass(frozen=True)
class Control:
    """An input that a map sets. Its bounds and `max_step` are multiples of its resolution.

    Attributes:
        resolution: 0 where any value is allowed.
    """

    channel: Channel
    label: str
    low: float
    high: float
    max_step: float
    resolution: float

    @classmethod
    def of(cls, channel: Channel, settings: MapSettings, measured: tuple[float, float]) -> "Control":
        if measured[0] == measured[1]:
            raise InputError(f"it is {measured[0]:g} in every row, so it cannot be optimised; remove the map")
        wanted = settings.range or measured
        low, high = max(wanted[0], measured[0]), min(wanted[1], measured[1])
        max_step, step = settings.max_step or np.inf, settings.resolution or 0.0
        if step:
            multiples = np.array([np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)])
            low, high = round_to_step(multiples * step, step)
            max_step = np.floor(max_step / step + 1e-9) * step
        if low >= high:
            raise InputError(
                f"it was measured from {measured[0]:g} to {measured[1]:g}, where its range and resolution "
                "leave no choice of values; change them"
            )
        return cls(channel, settings.label or as_label(channel.name), low, high, max_step, step)


class Grid:
    """The cells of the maps, and an audit grid that is `REFINEMENT` times finer.

    Map values are held as one array of shape (cells, controls), with x running fastest.

    Attributes:
        columns: Each control's position among the model's inputs.
        points: The audit points as rows of model inputs, with the controls left at zero.
        weights: The sparse matrix (audit points, cells) that interpolates.
        cell_points: The audit point at each cell.
    """

    def __init__(self, settings: Calibrate, inputs: Sequence[Channel], boundary: Boundary) -> None:
        self.axis_columns, self.columns, base = _assign_roles(settings, inputs, boundary)
        controls = []
        for (name, table), column in zip(settings.maps.items(), self.columns, strict=True):
            with located(f"maps.{name}"):
                controls.append(
                    Control.of(inputs[column], table, (boundary.low[column], boundary.high[column]))
                )
        self.controls = tuple(controls)
        labels = [control.label for control in controls]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise InputError(f'two maps have the label "{twice[0]}"; give each its own')

        self.axes = tuple(inputs[column] for column in self.axis_columns)
        self.breakpoints = tuple(np.array(axis) for axis in settings.axes.values())
        self.shape = tuple(len(axis) for axis in reversed(self.breakpoints))
        self.cells = int(np.prod(self.shape))
        if (unknowns := self.cells * len(controls)) > MAX_UNKNOWNS:
            raise InputError(
                f"{unknowns} cells are more than the limit of {MAX_UNKNOWNS}; use fewer breakpoints"
            )

        self.fine_breakpoints = tuple(
            np.interp(np.arange(REFINEMENT * (len(axis) - 1) + 1) / REFINEMENT, np.arange(len(axis)), axis)
            for axis in self.breakpoints
        )
        self.fine_shape = tuple(len(axis) for axis in reversed(self.fine_breakpoints))
        self.positions = grid_points(self.fine_breakpoints)
        self.weights: Any = interpolation(self.breakpoints, self.positions)
        self.points = np.tile(base, (len(self.positions), 1))
        self.points[:, self.axis_columns] = self.positions
        numbered = np.arange(len(self.positions)).reshape(self.fine_shape)
        self.cell_points: Integers = numbered[(slice(None, None, REFINEMENT),) * len(self.shape)].ravel()

        self.free: Flags = np.isin(np.arange(len(inputs)), self.columns)
        self.span = boundary.span[self.columns]
        self.low, self.high, self.max_step, self.resolution = np.array(
            [(c.low, c.high, c.max_step, c.resolution) for c in controls]
        ).T

    def inputs(self, points: Integers, settings: Floats) -> Floats:
        """Model inputs at these audit points with these control values, shape (points, controls)."""
        x = self.points[points]
        x[:, self.columns] = settings
        return x

    def interpolated(self, values: Floats) -> Floats:
        """Model inputs at every audit point, as the ECU would set them."""
        return self.inputs(np.arange(len(self.points)), self.weights @ values)

    def rounded(self, values: Floats) -> Floats:
        """The nearest values that the ECU can store."""
        columns = zip(values.T, self.resolution, strict=True)
        stored = np.column_stack([round_to_step(v, step) if step else v for v, step in columns])
        return np.asarray(np.clip(stored, self.low, self.high))

    def maps(self, values: Floats) -> tuple[Map, ...]:
        """The values as maps."""
        x, y = self.breakpoints[0], (*self.breakpoints, None)[1]
        return tuple(
            Map(control.label, x, y, column.reshape(self.shape), control.channel, self.axes)
            for control, column in zip(self.controls, values.T, strict=True)
        )

    def place(self, point: int) -> str:
        """An audit point in words."""
        pairs = zip(self.axes, self.positions[point], strict=True)
        return ", ".join(f"{axis.name} = {value:g} {axis.unit}".rstrip() for axis, value in pairs)

    @cached_property
    def steps(self) -> Any:
        """The sparse matrix of differences between neighbouring cells."""
        from scipy.sparse import csr_array

        return self._along_each_axis(lambda axis: csr_array(np.diff(np.eye(len(axis)), axis=0)))

    @cached_property
    def curvature(self) -> Any:
        """Second differences that vanish on any straight line, however uneven the breakpoints."""
        from scipy.sparse import csr_array

        def bends(axis: Floats) -> Any:
            gaps = np.diff(axis)[:, None]
            slopes = np.diff(np.eye(len(axis)), axis=0) / gaps
            return csr_array(np.diff(slopes, axis=0) * 2 / (1 / gaps[1:] + 1 / gaps[:-1]))

        return self._along_each_axis(bends)

    def _along_each_axis(self, operator: Any) -> Any:
        from scipy.sparse import eye_array, kron, vstack

        x, *others = self.breakpoints
        blocks = [kron(eye_array(self.cells // len(x)), operator(x), format="csr")]
        blocks += [kron(operator(y), eye_array(len(x)), format="csr") for y in others]
        return vstack(blocks, format="csr")


def _assign_roles(
    settings: Calibrate, inputs: Sequence[Channel], boundary: Boundary
) -> tuple[list[int], list[int], Floats]:
    """The columns of the axes and of the maps, and a row of inputs that holds the fixed values."""
    names = [channel.name for channel in inputs]
    roles: dict[str, str] = {}
    columns: dict[str, list[int]] = {"axes": [], "maps": [], "fixed": []}
    for role, found in columns.items():
        for given in getattr(settings, role):
            with located(role):
                name = match_name(given, names, "an input")
            if name in roles:
                raise InputError(f'"{name}" is in both {roles[name]} and {role}; keep one')
            roles[name] = role
            found.append(names.index(name))
    for name, low, high in zip(names, boundary.low, boundary.high, strict=True):
        if name not in roles and low < high:
            raise InputError(f'the input "{name}" has no role; add it to axes, to maps or to fixed')
    base = boundary.low.copy()
    base[columns["fixed"]] = list(settings.fixed.values())
    for column in columns["fixed"]:
        low, high = boundary.low[column], boundary.high[column]
        if not low <= base[column] <= high:
            raise InputError(
                f'fixed: "{names[column]}" = {base[column]:g} is outside its measured range, '
                f"{low:g} to {high:g}; choose a value within it"
            )
    return columns["axes"], columns["maps"], base
