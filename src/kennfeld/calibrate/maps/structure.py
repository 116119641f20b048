"""The unknowns of a calibration: the maps' values, how they become settings, and where they are checked."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.controls import Control, place
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.inputs import assign_roles, midpoints
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, curvature, grid_points, interpolation
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.models.region.measured import MeasuredRegion

REFINEMENT = 4  # audit points in each gap between breakpoints
MAX_UNKNOWNS = 10_000


class Grid:
    """The maps' values, the cells at which any map has breakpoints, and a finer audit grid.

    A *control* is an input that a map sets. The *values* of all maps are one flat array, map after map, with
    x running fastest. A *setting* is what the ECU reads from a map at some *position* on the axes; `lookup`
    alone says how. Where the maps share their axes, each has one value a cell.

    Attributes:
        axis_columns: Each axis's position among the model's inputs.
        columns: The same for each control.
        is_control: For each model input.
        span: Each control's measured range.
        discrete: For each control, whether it has levels.
        owner: The control of each value. `low`, `high`, `resolution`, `value_span` and `base` go by value.
        movable: The values that the solver may change: neither locked nor discrete.
        positions: The audit points, on the axes.
        cell_weights: The sparse matrix (audit points, cells) that interpolates.
        cell_points: The audit point at each cell.
        at_points: `lookup` at the audit points.
        at_cells: `lookup` at the cells.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        region: MeasuredRegion,
        traces: Mapping[str, Trace] | None = None,
    ) -> None:
        names = [channel.name for channel in inputs]
        roles = assign_roles({"axes": settings.axes, "maps": settings.maps, "fixed": settings.fixed}, names)
        self._fixed_row = _fixed_row(settings, roles, names, region)
        self.axis_columns = roles["axes"]
        self.axes = tuple(inputs[column] for column in self.axis_columns)
        self.columns = roles["maps"]
        self.control_count = len(self.columns)
        self.is_control: Flags = np.isin(np.arange(len(inputs)), self.columns)
        self.span = region.span[self.columns]
        self._lay_out_values(settings, inputs, region)

        by_axis = [self._breakpoints_of_maps(at, given) for at, given in enumerate(settings.axes.values())]
        self.breakpoints = tuple(np.unique(np.concatenate(of_maps)) for of_maps in by_axis)
        self.shape = tuple(len(axis) for axis in reversed(self.breakpoints))
        self.cell_count = int(np.prod(self.shape))
        count = max(self.cell_count, len(self.owner))
        if count > MAX_UNKNOWNS:
            raise InputError(
                f"{count} cells are more than the limit of {MAX_UNKNOWNS}; use fewer breakpoints"
            )
        self._lay_out_audit_points(by_axis, traces or {})

    def _lay_out_values(self, settings: Calibrate, inputs: Sequence[Channel], region: MeasuredRegion) -> None:
        base = settings.base
        if base is not None and not isinstance(base, Mapping):
            base = read_calibration(base, a2l=settings.a2l)
        axes = dict(zip(self.axes, settings.axes.values(), strict=True))
        controls = []
        bounds = []
        for (name, table), column in zip(settings.maps.items(), self.columns, strict=True):
            with located(f"maps.{name}"):
                control = Control.of(
                    inputs[column],
                    table,
                    measured=(region.low[column], region.high[column]),
                    axes=axes,
                    base=base,
                    unit_names=settings.unit_names,
                )
                bounds.append(self._bounds_of(control, region))
            controls.append(control)
        labels = [control.table.label for control in controls]
        for label in labels:
            if labels.count(label) > 1:
                raise InputError(f'two maps have the label "{label}"; give each its own')

        self.controls = tuple(controls)
        self.discrete = np.array([bool(control.settings.levels) for control in controls])
        self.owner = np.repeat(np.arange(self.control_count), [control.size for control in controls])
        self.low, self.high = np.hstack(bounds)
        self.value_span = self.span[self.owner]
        self.resolution = np.array([control.step for control in controls])[self.owner]
        self.movable: Flags = (self.low < self.high) & ~self.discrete[self.owner]
        self.base: Floats | None = None
        if base is not None:
            self.base = flat_values([control.table for control in controls])
        if (self.low == self.high).all():
            raise InputError("every cell is locked, so there is nothing to optimise; free some")

    def _bounds_of(self, control: Control, region: MeasuredRegion) -> tuple[Floats, Floats]:
        own_axes = [self.axis_columns[at] for at in control.axes]
        control.require_base_near_measurements(Boundary(region.points[:, own_axes]))
        cells = np.tile(region.low, (control.size, 1))
        cells[:, own_axes] = control.positions
        other_inputs = ~np.isin(np.arange(len(region.low)), own_axes)
        return control.bounds(is_measured=region.admits(cells, other_inputs))

    def _breakpoints_of_maps(self, at: int, given: Sequence[float] | None) -> list[Floats]:
        """Along one axis, those of each map that has it; if none has, those that the settings give."""
        found = [control.breakpoints_along(at) for control in self.controls if at in control.axes]
        if found:
            return found
        if given is None:
            raise InputError(
                f'no map has the axis "{self.axes[at].name}"; list the values at which to judge them'
            )
        return [np.array(given)]

    def _lay_out_audit_points(self, by_axis: list[list[Floats]], traces: Mapping[str, Trace]) -> None:
        visited = np.vstack([grid_points(self.breakpoints), *(trace.positions for trace in traces.values())])
        self.fine_breakpoints = tuple(
            self._refined(at, of_maps, visited[:, at]) for at, of_maps in enumerate(by_axis)
        )
        self.fine_shape = tuple(len(axis) for axis in reversed(self.fine_breakpoints))
        self.positions = grid_points(self.fine_breakpoints)
        self.cell_weights: Any = interpolation(self.breakpoints, self.positions)
        on_breakpoint = [np.isin(self.positions[:, at], axis) for at, axis in enumerate(self.breakpoints)]
        self.cell_points: Integers = np.flatnonzero(np.all(on_breakpoint, axis=0))
        self.cell_positions = self.positions[self.cell_points]
        self.at_points = self.lookup(self.positions)
        self.at_cells = self.lookup(self.cell_positions)

    def _refined(self, at: int, of_maps: list[Floats], visited: Floats) -> Floats:
        """Each gap of one axis, cut so that each gap of each map has `REFINEMENT` audit points."""
        axis = self.breakpoints[at]
        gaps = np.diff(axis)
        enclosing_gaps = []
        for own in of_maps:
            index = np.clip(np.searchsorted(own, midpoints(axis)) - 1, 0, len(own) - 2)
            enclosing_gaps.append(np.diff(own)[index])
        needed = np.ceil(REFINEMENT * gaps / np.min(enclosing_gaps, axis=0) - 1e-9)
        counts = np.clip(needed, 1, REFINEMENT).astype(int)
        parts = [
            start + gap * np.arange(count) / count
            for start, gap, count in zip(axis[:-1], gaps, counts, strict=True)
        ]
        # A cycle may run beyond the breakpoints, where the ECU holds the edge values.
        parts.append(np.linspace(visited.min(), axis[0], REFINEMENT + 1))
        parts.append(np.linspace(axis[-1], visited.max(), REFINEMENT + 1))
        for control in self.controls:
            if control.settings.levels and at in control.axes:  # both sides of each switch
                own = control.breakpoints_along(at)
                parts += [midpoints(own), midpoints(own) - 1e-6 * np.diff(own)]
        return np.unique(np.concatenate([*parts, axis[-1:]]))

    def lookup(self, positions: Floats) -> Any:
        """The sparse matrix from the values to the settings at these positions, point after point."""
        by_control = sparse.block_diag([control.lookup(positions) for control in self.controls], format="csr")
        by_point = np.arange(by_control.shape[0]).reshape(self.control_count, -1).T.ravel()
        return sparse.csr_array(by_control)[by_point]

    def rows(self, points: Integers) -> Integers:
        """The rows of a lookup matrix that belong to these points."""
        return (points[:, None] * self.control_count + np.arange(self.control_count)).ravel()

    def inputs(self, positions: Floats, settings: Floats | float = 0.0) -> Floats:
        """Model inputs at these positions on the axes, with these settings of the controls."""
        if np.ndim(settings):
            settings = np.reshape(settings, (-1, self.control_count))
        x = np.tile(self._fixed_row, (len(positions), 1))
        x[:, self.axis_columns] = positions
        x[:, self.columns] = settings
        return x

    def looked_up(self, values: Floats, positions: Floats | None = None) -> Floats:
        """Model inputs as the ECU would set them: at these positions, or at every audit point."""
        if positions is None:
            return self.inputs(self.positions, self.at_points @ values)
        return self.inputs(positions, self.lookup(positions) @ values)

    def settings(self, values: Floats) -> Floats:
        """What the maps give at the cells, shape (cells, controls)."""
        return np.asarray(self.at_cells @ values).reshape(-1, self.control_count)

    def is_measured(self, positions: Floats, region: MeasuredRegion) -> Flags:
        """At which of these positions does some setting lie in the region?"""
        return region.admits(self.inputs(positions), self.is_control)

    def mean_by_value(self, by_cell: Floats) -> Floats:
        """For each value, the mean of `by_cell` (one column, or one a control) over the cells on it."""
        by_setting = np.broadcast_to(
            by_cell.reshape(self.cell_count, -1), (self.cell_count, self.control_count)
        )
        return np.asarray(self._averaging @ by_setting.ravel())

    @cached_property
    def _averaging(self) -> Any:
        lies_on = sparse.csr_array(self.at_cells.T == 1).astype(float)
        return sparse.diags_array(1 / lies_on.sum(axis=1)) @ lies_on

    def nearest_values(self, settings: Floats) -> Floats:
        """The values that come nearest to these settings at the cells, within their bounds and levels."""
        values = np.clip(self.mean_by_value(settings), self.low, self.high)
        return np.where(self.movable, values, self.rounded(values))

    def on_levels(self, settings: Floats) -> Floats:
        """Settings, with the controls along the last axis, and each discrete one at its nearest level."""
        settings = settings.copy()
        for at in np.flatnonzero(self.discrete):
            settings[..., at] = self.controls[at].allowed.rounded(settings[..., at])
        return settings

    def locked_at_base(self, kept: Flags) -> "Grid":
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
        parts = [
            control.allowed.rounded(part)
            for control, part in zip(self.controls, self.split(values), strict=True)
        ]
        return np.asarray(np.clip(np.concatenate(parts), self.low, self.high))

    def maps(self, values: Floats) -> tuple[Map, ...]:
        """The values as maps."""
        return tuple(
            replace(control.table, values=part.reshape(control.table.values.shape))
            for control, part in zip(self.controls, self.split(values), strict=True)
        )

    def place(self, position: Floats) -> str:
        """An operating point in words."""
        return place(self.axes, position)

    @cached_property
    def steps(self) -> Any:
        """The sparse matrix of differences between neighbouring values."""
        blocks = []
        for control in self.controls:
            identity = sparse.eye_array(control.size, format="csr")
            blocks.append(identity[control.edges.upper] - identity[control.edges.lower])
        return sparse.csr_array(sparse.block_diag(blocks))

    @cached_property
    def step_bounds(self) -> tuple[Floats, Floats]:
        """The least and greatest of each of those differences that all rules allow."""
        lows = []
        highs = []
        for control in self.controls:
            unbounded = np.full(len(control.edges.lower), np.inf)
            lows.append(np.max([-unbounded, *(rule.low for rule in control.rules)], axis=0))
            highs.append(np.min([unbounded, *(rule.high for rule in control.rules)], axis=0))
        return np.concatenate(lows), np.concatenate(highs)

    @cached_property
    def curvature(self) -> Any:
        """Second differences that vanish on any straight line, however uneven the breakpoints."""
        blocks = [curvature(control.table.breakpoints) for control in self.controls]
        return sparse.csr_array(sparse.block_diag(blocks))


def flat_values(tables: Sequence[Map]) -> Floats:
    """The values of maps as one array; the inverse of `Grid.maps`."""
    return np.concatenate([table.values.ravel() for table in tables])


def _fixed_row(
    settings: Calibrate, roles: dict[str, list[int]], names: Sequence[str], region: MeasuredRegion
) -> Floats:
    """A row of model inputs that holds the fixed values. An input that never varied needs no role."""
    assigned = {column for columns in roles.values() for column in columns}
    for column, name in enumerate(names):
        if column not in assigned and region.low[column] < region.high[column]:
            raise InputError(f'the input "{name}" has no role; add it to axes, to maps or to fixed')
    row = region.low.copy()
    for column, value in zip(roles["fixed"], settings.fixed.values(), strict=True):
        if not region.low[column] <= value <= region.high[column]:
            raise InputError(
                f'fixed: "{names[column]}" = {value:g} is outside its measured range, '
                f"{region.low[column]:g} to {region.high[column]:g}; choose a value within it"
            )
        row[column] = value
    return row
