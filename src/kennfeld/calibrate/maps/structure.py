"""The unknowns of a calibration: which inputs are axes, maps or fixed, and the points to be checked."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.controls import Control, middles, place
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.scope import match_name
from kennfeld.core.maps import Map, curvature, grid_points, interpolation
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.models.region.measured import MeasuredRegion

REFINEMENT = 4
MAX_UNKNOWNS = 10_000


class Grid:
    """The maps' values, the cells at which any map has breakpoints, and a finer audit grid.

    The values of all maps are one flat array, map after map, with x running fastest. Where the maps
    share their axes, each has one value a cell.

    Attributes:
        columns: Each control's position among the model's inputs.
        owner: The control of each value; `low`, `high`, `resolution`, `unit` and `base` go by value too.
        movable: The values that the solver may change: neither locked nor discrete.
        positions: The audit points, on the axes.
        weights: The sparse matrix (audit points, cells) that interpolates.
        cell_points: The audit point at each cell.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        boundary: MeasuredRegion,
        traces: Mapping[str, Trace] | None = None,
    ) -> None:
        self.axis_columns, self.columns, self._held = _assign_roles(settings, inputs, boundary)
        self.axes = tuple(inputs[column] for column in self.axis_columns)
        self.free: Flags = np.isin(np.arange(len(inputs)), self.columns)
        self.span, self.width = boundary.span[self.columns], len(self.columns)
        self._add_controls(settings, inputs, boundary)

        owns = [
            [c.table.breakpoints[c.axes.index(at)] for c in self.controls if at in c.axes] for at in (0, 1)
        ]
        for axis, given, own in zip(self.axes, settings.axes.values(), owns, strict=False):
            if not own and given is None:
                raise InputError(f'no map has the axis "{axis.name}"; list the values at which to judge them')
            own += [] if own else [np.array(given)]
        self.breakpoints = tuple(np.unique(np.concatenate(own)) for own in owns if own)
        self.shape = tuple(len(axis) for axis in reversed(self.breakpoints))
        self.cells = int(np.prod(self.shape))
        if (count := max(self.cells, len(self.owner))) > MAX_UNKNOWNS:
            raise InputError(
                f"{count} cells are more than the limit of {MAX_UNKNOWNS}; use fewer breakpoints"
            )

        visited = np.vstack(
            [grid_points(self.breakpoints), *(trace.positions for trace in (traces or {}).values())]
        )
        self.fine_breakpoints = tuple(
            self._refined(at, owns[at], along) for at, along in enumerate(visited.T)
        )
        self.fine_shape = tuple(len(axis) for axis in reversed(self.fine_breakpoints))
        self.positions = grid_points(self.fine_breakpoints)
        self.weights: Any = interpolation(self.breakpoints, self.positions)
        on_cells = [
            np.isin(column, axis) for column, axis in zip(self.positions.T, self.breakpoints, strict=True)
        ]
        self.cell_points: Integers = np.flatnonzero(np.all(on_cells, axis=0))
        self.cell_positions = self.positions[self.cell_points]
        self.at_points, self.at_cells = self.lookup(self.positions), self.lookup(self.cell_positions)

    def _add_controls(self, settings: Calibrate, inputs: Sequence[Channel], boundary: MeasuredRegion) -> None:
        base = settings.base
        base = base if base is None or isinstance(base, Mapping) else read_calibration(base)
        axes, controls, bounds = dict(zip(self.axes, settings.axes.values(), strict=True)), [], []
        for (name, table), column in zip(settings.maps.items(), self.columns, strict=True):
            with located(f"maps.{name}"):
                measured = boundary.low[column], boundary.high[column]
                controls.append(
                    control := Control.of(inputs[column], table, measured, axes, base, settings.unit_names)
                )
                along = [self.axis_columns[at] for at in control.axes]
                control.require_base_near_measurements(Boundary(boundary.points[:, along]))
                cells = np.tile(boundary.low, (control.size, 1))
                cells[:, along] = control.positions
                others = ~np.isin(np.arange(len(inputs)), along)
                bounds.append(control.bounds(is_measured=boundary.admits(cells, others)))
        labels = [control.table.label for control in controls]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise InputError(f'two maps have the label "{twice[0]}"; give each its own')
        self.controls = tuple(controls)
        self.owner = np.repeat(np.arange(self.width), [control.size for control in controls])
        self.low, self.high = np.hstack(bounds)
        self.unit, self.resolution = self.span[self.owner], np.array([c.step for c in controls])[self.owner]
        self.base = None if base is None else np.concatenate([c.table.values.ravel() for c in controls])
        self.discrete = np.array([bool(control.settings.levels) for control in controls])
        self.movable: Flags = (self.low < self.high) & ~self.discrete[self.owner]
        if (self.low == self.high).all():
            raise InputError("every cell is locked, so there is nothing to optimise; free some")

    def _refined(self, at: int, owns: list[Floats], visited: Floats) -> Floats:
        """Each gap of one axis, cut so that each gap of each map has `REFINEMENT` audit points."""
        axis = self.breakpoints[at]
        gaps, centres = np.diff(axis), middles(axis)
        around = [np.diff(own)[np.clip(np.searchsorted(own, centres) - 1, 0, len(own) - 2)] for own in owns]
        counts = np.clip(np.ceil(REFINEMENT * gaps / np.min(around, axis=0) - 1e-9), 1, REFINEMENT).astype(
            int
        )
        parts = [start + gap * np.arange(n) / n for start, gap, n in zip(axis, gaps, counts, strict=False)]
        # A cycle may run beyond the breakpoints, where the ECU holds the edge values.
        parts += [
            np.linspace(*ends, REFINEMENT + 1)
            for ends in ((visited.min(), axis[0]), (axis[-1], visited.max()))
        ]
        for control in self.controls:
            if control.settings.levels and at in control.axes:  # both sides of each switch
                own = control.table.breakpoints[control.axes.index(at)]
                parts += [middles(own), middles(own) - 1e-6 * np.diff(own)]
        return np.unique(np.concatenate([*parts, axis[-1:]]))

    def lookup(self, positions: Floats) -> Any:
        """The sparse matrix from the values to the settings at these positions, point after point."""
        by_control = sparse.block_diag([control.lookup(positions) for control in self.controls], format="csr")
        return sparse.csr_array(by_control)[np.arange(by_control.shape[0]).reshape(self.width, -1).T.ravel()]

    def rows(self, points: Integers) -> Integers:
        """The rows of a lookup matrix that belong to these points."""
        return (points[:, None] * self.width + np.arange(self.width)).ravel()

    def inputs(self, positions: Floats, settings: Floats | float = 0.0) -> Floats:
        """Model inputs at these positions on the axes, with these settings of the controls."""
        x = np.tile(self._held, (len(positions), 1))
        x[:, self.axis_columns] = positions
        x[:, self.columns] = np.reshape(settings, (-1, self.width)) if np.ndim(settings) else settings
        return x

    def looked_up(self, values: Floats, positions: Floats | None = None) -> Floats:
        """Model inputs as the ECU would set them: at these positions, or at every audit point."""
        if positions is None:
            return self.inputs(self.positions, self.at_points @ values)
        return self.inputs(positions, self.lookup(positions) @ values)

    def settings(self, values: Floats) -> Floats:
        """What the maps give at the cells, shape (cells, controls)."""
        return np.asarray(self.at_cells @ values).reshape(-1, self.width)

    def gathered(self, by_cell: Floats) -> Floats:
        """For each value, the mean of `by_cell` (one column, or one a control) over its cells."""
        spread = np.broadcast_to(by_cell.reshape(self.cells, -1), (self.cells, self.width))
        return np.asarray(self._gathering @ spread.ravel())

    @cached_property
    def _gathering(self) -> Any:
        on = sparse.csr_array(self.at_cells.T == 1).astype(float)
        return sparse.diags_array(1 / on.sum(axis=1)) @ on

    def allowed(self, settings: Floats) -> Floats:
        """The values that come nearest to these settings at the cells, within their bounds and levels."""
        values = np.clip(self.gathered(settings), self.low, self.high)
        return np.where(self.movable, values, self.rounded(values))

    def keeping(self, kept: Flags) -> "Grid":
        """The same grid, with these values locked at the base's."""
        assert self.base is not None
        grid = copy(self)
        grid.low = np.where(kept, self.base, self.low)
        grid.high = np.where(kept, self.base, self.high)
        grid.movable = self.movable & ~kept
        return grid

    def split(self, values: Any) -> list[Any]:
        """Each map's part."""
        return np.split(values, np.cumsum([control.size for control in self.controls])[:-1])

    def rounded(self, values: Floats) -> Floats:
        """The nearest values that the ECU can store."""
        parts = [c.rounded(part) for c, part in zip(self.controls, self.split(values), strict=True)]
        return np.asarray(np.clip(np.concatenate(parts), self.low, self.high))

    def maps(self, values: Floats) -> tuple[Map, ...]:
        """The values as maps."""
        pairs = zip(self.controls, self.split(values), strict=True)
        return tuple(replace(c.table, values=part.reshape(c.table.values.shape)) for c, part in pairs)

    def place(self, position: Floats) -> str:
        """An operating point in words."""
        return place(self.axes, position)

    @cached_property
    def steps(self) -> Any:
        """The sparse matrix of differences between neighbouring values."""
        eyes = [sparse.eye_array(control.size, format="csr") for control in self.controls]
        blocks = [eye[c.edges[1]] - eye[c.edges[0]] for eye, c in zip(eyes, self.controls, strict=True)]
        return sparse.csr_array(sparse.block_diag(blocks))

    @cached_property
    def step_bounds(self) -> tuple[Floats, Floats]:
        """The least and greatest of each of those differences that all rules allow."""
        lows, highs = [], []
        for control in self.controls:
            free = np.full(len(control.edges[0]), np.inf)
            lows.append(np.max([-free, *(rule.low for rule in control.rules)], axis=0))
            highs.append(np.min([free, *(rule.high for rule in control.rules)], axis=0))
        return np.concatenate(lows), np.concatenate(highs)

    @cached_property
    def curvature(self) -> Any:
        """Second differences that vanish on any straight line, however uneven the breakpoints."""
        return sparse.csr_array(sparse.block_diag([curvature(c.table.breakpoints) for c in self.controls]))


def _assign_roles(
    settings: Calibrate, inputs: Sequence[Channel], boundary: MeasuredRegion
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
