"""The measured region as each cell sees it: the settings that were measured at its operating point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.calibrate.maps.demands import RegionWithDemands
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.model_checks import is_convex
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import TOLERANCE
from kennfeld.core.errors import InputError, listing
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.region.measured import MeasuredRegion

_NARROW = 0.25  # of the widest cell's room
_PROBE_DISTANCE = 0.15  # of each control's range
_NEAREST_ROWS = 3

# Values of `caution`: the factor on a limit's allowance for uncertainty.
_AT_CONFIDENCE = 1.0
_ON_MEAN = 0.0
_IF_SURELY_BROKEN = -1.0
_NOT_APPLIED = -100.0


@dataclass(frozen=True, eq=False)
class CellRegion:
    """Which cells lie within the measured region, and how much room they have there.

    Attributes:
        supported: For each cell, whether its settings must lie inside it. The others are extrapolated.
        outline: Points on the edge of each cell's slice of the region; shape (cells, points, controls).
        unlocked_outline: The same before locks and `max_change` narrow it.
    """

    grid: Grid
    measured: RegionWithDemands
    supported: Flags
    outline: Floats
    unlocked_outline: Floats

    @classmethod
    def of(cls, grid: Grid, measured: MeasuredRegion) -> "CellRegion":
        supported = grid.is_measured(grid.cell_positions, measured)
        require_measured_cells(supported, grid, measured)
        outline = _outline(grid, grid.with_demands(measured), supported)

        low, high = grid.cell_bounds
        tolerance = TOLERANCE * grid.span
        overlaps = (outline.max(axis=1) >= low - tolerance) & (outline.min(axis=1) <= high + tolerance)
        supported = supported & overlaps.all(axis=1)
        if not supported.any():
            raise InputError(
                "the maps' ranges, locks and max_change leave no cell a measured setting; widen them"
            )
        region = cls(
            grid=grid,
            measured=grid.with_demands(measured),
            supported=supported,
            outline=np.clip(outline, low[:, None], high[:, None]),
            unlocked_outline=np.clip(outline, low.min(axis=0), high.max(axis=0)),
        )
        locked = (low == high).all(axis=1)
        if locked.any():
            return region.without(
                region.cells_outside_boundary(np.clip(grid.anchor, grid.low, grid.high)) & locked
            )
        return region

    @cached_property
    def nearest_supported(self) -> Integers:
        """For each cell, itself or the nearest one that is supported."""
        return nearest_cell(self.supported, self.grid.shape)

    @cached_property
    def extrapolated(self) -> Flags:
        """For each audit point: has an unsupported cell a share in it, or is it unmeasured and beyond all?"""
        grid = self.grid
        first, last = grid.cell_positions[[0, -1]]
        beyond = ((grid.positions < first) | (grid.positions > last)).any(axis=1)
        beyond[beyond] = ~grid.is_measured(grid.positions[beyond], self.measured.region)
        unsupported_share = grid.cell_weights @ (~self.supported).astype(float)
        return np.asarray(beyond | (unsupported_share > 0))

    @cached_property
    def narrow(self) -> Flags:
        """Supported cells on the very edge of the region, which have next to no measured settings."""
        outline = self.unlocked_outline
        centred = (outline - outline.mean(axis=1, keepdims=True)) / self.grid.span
        room = np.linalg.svd(centred, compute_uv=False)[:, -1]  # the width in the narrowest direction
        return np.asarray(self.supported & (room < _NARROW * room.max()))

    @cached_property
    def held_by_base(self) -> Flags:
        """The cells that a lock or `max_change` holds, perhaps outside the region.

        A fixed parameter holds none, like any other constant of a function.
        """
        grid = self.grid
        held = [table.locked | bool(table.settings.max_change) for table in grid.tables]
        is_base = grid.is_setting | grid.has_base
        has_axes = np.array([bool(table.axes) for table in grid.tables])[grid.owner]
        return np.asarray(grid.share_at_cells(np.concatenate(held) & is_base & has_axes).any(axis=1))

    def without(self, cells: Flags) -> "CellRegion":
        """The same region, with these cells counted as extrapolated."""
        return replace(self, supported=self.supported & ~cells)

    def cells_outside_boundary(self, values: Floats) -> Flags:
        """Supported cells whose settings lie outside the region."""
        x = self.grid.looked_up(values)[self.grid.cell_points[self.supported]]
        outside = np.zeros_like(self.supported)
        outside[self.supported] = ~self.measured.contains(x)
        return outside

    def faces_near(self, cells: Integers, values: Floats) -> tuple[Integers, Floats, Floats]:
        """Faces of the region near these cells' values: the cell, a unit normal and an offset for each.

        A face reads `normal @ (settings / span) <= offset`. Those that the maps' ranges imply are left out.
        """
        grid = self.grid
        low, high = grid.cell_bounds
        probes = grid.settings(values)[cells, None]
        if is_convex(self.measured.region):
            here = grid.inputs(grid.cell_positions[cells], probes)
            nearest = self.measured.nearest(here, grid.is_control)[:, None, grid.columns]
            identity = np.eye(grid.control_count)
            around = nearest + _PROBE_DISTANCE * grid.span * np.vstack([identity, -identity])
            probes = np.concatenate([probes, np.clip(around, low[cells, None], high[cells, None])], axis=1)
        owners = np.repeat(cells, probes.shape[1])
        x = grid.inputs(grid.cell_positions[owners], probes)

        # Slice each face at its cell's operating point, and scale it to the controls' ranges.
        normals, offsets = self.measured.planes(x, grid.is_control)
        offsets = offsets - np.sum(normals[:, ~grid.is_control] * x[:, ~grid.is_control], axis=1)
        normals = normals[:, grid.columns] * grid.span
        lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
        normals = normals / lengths[:, None]
        offsets = offsets / lengths

        at_low = normals * (low[owners] / grid.span)
        at_high = normals * (high[owners] / grid.span)
        reach = np.maximum(at_low, at_high).sum(axis=1)
        cuts_the_range = normals.any(axis=1) & (reach > offsets + 5e-7)
        return owners[cuts_the_range], normals[cuts_the_range], offsets[cuts_the_range]

    def caution(self, limit: Quantity) -> Floats:
        """How a limit applies at each audit point: 1 at its confidence, 0 on the mean, -1 if surely broken.

        It is 1 wherever the maps are not extrapolated. Elsewhere it follows the least sigma that any nearby
        measured setting gives, so the optimiser cannot loosen a limit by leaving the measured settings.
        """
        from scipy.spatial import KDTree

        grid = self.grid
        caution = np.full(len(grid.positions), _AT_CONFIDENCE)
        if not self.extrapolated.any() or not limit.responses:
            return caution
        positions = grid.positions[self.extrapolated]
        runs = self.measured.region.points
        is_held = ~grid.is_control[: grid.input_count]
        tree = KDTree(limit.coded(runs)[:, is_held])
        _, nearest = tree.query(limit.coded(grid.inputs(positions))[:, is_held], k=_NEAREST_ROWS)
        x = grid.inputs(positions.repeat(_NEAREST_ROWS, axis=0), runs[nearest.ravel()][:, grid.columns])
        coded = limit.coded(x)
        ratios = [in_chunks(response.sigma, coded) / response.trusted_sigma for response in limit.responses]
        ratio = np.max(ratios, axis=0).reshape(-1, _NEAREST_ROWS).min(axis=1)
        caution[self.extrapolated] = np.select(
            [ratio <= 1, ratio <= 2], [_AT_CONFIDENCE, _ON_MEAN], _IF_SURELY_BROKEN
        )
        return caution

    def caution_against_aborts(self, abort: Quantity) -> Floats:
        """The same for the chance of an abort. It applies as strictly as some setting can meet it.

        Where no setting completes a run, the engine cannot reach the operating point at all.
        """
        grid = self.grid
        edge = self.unlocked_outline[self.nearest_supported].swapaxes(0, 1)
        centre = edge.mean(axis=0)
        trials = [centre, *edge, *(0.75 * edge + 0.25 * centre)]
        caution = np.full(len(grid.positions), _NOT_APPLIED)
        everywhere = np.ones(len(caution), dtype=bool)
        for level, where in ((_AT_CONFIDENCE, ~self.extrapolated), (_ON_MEAN, everywhere)):
            for settings in trials:
                points = np.flatnonzero(where & (caution == _NOT_APPLIED))
                x = grid.inputs(grid.positions[points], (grid.cell_weights @ settings)[points])
                caution[points[abort.evaluate(x, level) <= 0]] = level
        return caution


def _outline(grid: Grid, measured: RegionWithDemands, supported: Flags) -> Floats:
    """Far targets along each control and some diagonals, projected onto each supported cell's slice."""
    count = grid.control_count
    directions = np.eye(count)
    if count == 2:
        directions = np.vstack([directions, [[1, 1], [1, -1]]])
    elif count > 2:
        diagonals = np.sign(np.random.default_rng(0).standard_normal((count, count)))
        directions = np.vstack([directions, diagonals])
    middle = (measured.low + measured.high)[grid.columns] / 2
    targets = middle + 2 * grid.span * np.vstack([directions, -directions])

    positions = grid.cell_positions[supported].repeat(len(targets), axis=0)
    x = grid.inputs(positions, np.tile(targets, (supported.sum(), 1)))
    projected = measured.nearest(x, grid.is_control)[:, grid.columns]
    outline = np.tile(middle, (grid.cell_count, len(targets), 1))
    outline[supported] = projected.reshape(-1, len(targets), count)
    return outline


def require_measured_cells(inside: Flags, grid: Grid, region: MeasuredRegion) -> None:
    """Raise unless some cell's operating point lies `inside` the measured ones."""
    if not inside.any():
        known = grid.with_demands(region)
        ranges = listing(
            f"{axis.name} {known.low[column]:g} to {known.high[column]:g}"
            for axis, column in zip(grid.axes, grid.axis_columns, strict=True)
        )
        raise InputError(f"axes: no cell lies within the measured region ({ranges}); move the breakpoints")


def nearest_cell(cells: Flags, shape: tuple[int, ...]) -> Integers:
    """For each cell of a grid of this shape, the nearest of `cells`."""
    from scipy.ndimage import distance_transform_edt

    found = distance_transform_edt(~cells.reshape(shape), return_distances=False, return_indices=True)
    return np.asarray(np.ravel_multi_index(tuple(found), shape).ravel())
