"""The measured region as each cell sees it: the settings that measurements back at its operating point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import TOLERANCE, Boundary
from kennfeld.core.errors import InputError, listing
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.region.measured import MeasuredRegion

_SLIVER = 0.25  # of the widest cell's room
_PROBE = 0.15  # of each control's range
_NOT_APPLIED = -100.0  # a caution at which a limit cannot be broken
_NEAREST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Region:
    """Which cells lie within the measured region, and how much room they have there.

    Attributes:
        supported: For each cell, whether its settings must lie inside it. The others are extrapolated.
        outline: Points on the rim of each cell's slice of the region; shape (cells, points, controls).
        rims: The same before locks and `max_change` narrow it.
    """

    grid: Grid
    boundary: MeasuredRegion
    supported: Flags
    outline: Floats
    rims: Floats

    @classmethod
    def of(cls, grid: Grid, boundary: MeasuredRegion) -> "Region":
        supported = boundary.admits(grid.inputs(grid.cell_positions), grid.free)
        require_measured_cells(supported, grid, boundary)
        count = len(grid.controls)
        # Far targets along each control and the diagonals project onto the slice's extreme points.
        diagonals = np.sign(np.random.default_rng(0).standard_normal((count, count))) if count > 2 else 0
        diagonals = np.array([[1, 1], [1, -1]]) if count == 2 else diagonals
        directions = np.vstack([np.eye(count), diagonals] if count > 1 else [np.eye(count)])
        middle = (boundary.low + boundary.high)[grid.columns] / 2
        targets = middle + 2 * grid.span * np.vstack([directions, -directions])
        positions = grid.cell_positions[supported].repeat(len(targets), axis=0)
        rim = boundary.nearest(grid.inputs(positions, np.tile(targets, (supported.sum(), 1))), grid.free)
        outline = np.tile(middle, (grid.cells, len(targets), 1))
        outline[supported] = rim[:, grid.columns].reshape(-1, len(targets), count)
        low, high = grid.settings(grid.low), grid.settings(grid.high)
        slack = TOLERANCE * grid.span
        in_range = (outline.max(axis=1) >= low - slack) & (outline.min(axis=1) <= high + slack)
        if not (supported := supported & in_range.all(axis=1)).any():
            raise InputError(
                "the maps' ranges, locks and max_change leave no cell a measured setting; widen them"
            )
        region = cls(
            grid,
            boundary,
            supported,
            np.clip(outline, low[:, None], high[:, None]),
            np.clip(outline, low.min(axis=0), high.max(axis=0)),
        )
        locked = (low == high).all(axis=1)
        return region.without(region.strays(grid.low) & locked) if locked.any() else region

    @cached_property
    def nearest_supported(self) -> Integers:
        """For each cell, itself or the nearest one that is supported."""
        return nearest(self.supported, self.grid.shape)

    @cached_property
    def extrapolated(self) -> Flags:
        """For each audit point, whether an unsupported cell has a share in it, or it lies beyond all."""
        grid = self.grid
        ends = grid.cell_positions[[0, -1]]
        beyond = ((grid.positions < ends[0]) | (grid.positions > ends[1])).any(axis=1)
        beyond[beyond] = ~self.boundary.admits(grid.inputs(grid.positions[beyond]), grid.free)
        return np.asarray(beyond | (grid.weights @ (~self.supported).astype(float) > 0))

    @cached_property
    def slivers(self) -> Flags:
        """Supported cells on the very rim of the region, which have next to no measured settings."""
        spread = (self.rims - self.rims.mean(axis=1, keepdims=True)) / self.grid.span
        room = np.linalg.svd(spread, compute_uv=False)[:, -1]
        return np.asarray(self.supported & (room < _SLIVER * room.max()))

    @cached_property
    def near_base(self) -> Flags:
        """The cells that a lock or `max_change` holds, perhaps outside the region."""
        held = np.concatenate([c.locked | bool(c.settings.max_change) for c in self.grid.controls])
        return np.asarray(self.grid.settings(held.astype(float)).any(axis=1))

    def without(self, cells: Flags) -> "Region":
        """The same region, with these cells counted as extrapolated."""
        return replace(self, supported=self.supported & ~cells)

    def strays(self, values: Floats) -> Flags:
        """Supported cells whose settings lie outside the region."""
        strays = self.supported.copy()
        strays[strays] = ~self.boundary.contains(self.grid.looked_up(values)[self.grid.cell_points[strays]])
        return strays

    def planes(self, cells: Integers, values: Floats) -> tuple[Integers, Floats, Floats]:
        """Faces of the region near these cells' values: the cell, a unit normal and an offset for each.

        A face reads `normal @ (value / span) <= offset`. Those that the maps' ranges imply are left out.
        """
        grid, count = self.grid, self.grid.width
        settings, low, high = (grid.settings(part)[cells, None] for part in (values, grid.low, grid.high))
        here = grid.inputs(grid.cell_positions[cells], settings)
        rim = self.boundary.nearest(here, grid.free)[:, None, grid.columns]
        around = rim + _PROBE * grid.span * np.vstack([np.eye(count), -np.eye(count)])
        probes = settings
        if isinstance(self.boundary, Boundary):  # only in a convex region does every face hold everywhere
            probes = np.concatenate([settings, np.clip(around, low, high)], axis=1)
        owners = np.repeat(cells, probes.shape[1])
        x = grid.inputs(grid.cell_positions[owners], probes)
        normals, offsets = self.boundary.planes(x, grid.free)
        offsets = offsets - np.sum(normals[:, ~grid.free] * x[:, ~grid.free], axis=1)
        normals = normals[:, grid.columns] * grid.span
        lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
        normals, offsets = normals / lengths[:, None], offsets / lengths
        low, high = (end[:, 0].repeat(probes.shape[1], axis=0) / grid.span for end in (low, high))
        reach = np.maximum(normals * low, normals * high).sum(axis=1)
        cutting = normals.any(axis=1) & (reach > offsets + 5e-7)
        return owners[cutting], normals[cutting], offsets[cutting]

    def caution(self, limit: Quantity) -> Floats:
        """How a limit applies at each audit point: 1 at its confidence, 0 on the mean, -1 if surely broken.

        It is 1 wherever the maps are not extrapolated. Elsewhere it follows the least sigma that
        any nearby measured setting gives, so the optimiser cannot loosen a limit by straying.
        """
        from scipy.spatial import KDTree

        grid, boundary, caution = self.grid, self.boundary, np.ones(len(self.grid.positions))
        if len(points := np.flatnonzero(self.extrapolated)) and limit.responses:
            tree = KDTree(limit.coded(boundary.points)[:, ~grid.free])
            positions = grid.positions[points]
            rows = tree.query(limit.coded(grid.inputs(positions))[:, ~grid.free], k=_NEAREST_ROWS)[1].ravel()
            x = grid.inputs(positions.repeat(_NEAREST_ROWS, axis=0), boundary.points[rows][:, grid.columns])
            coded = limit.coded(x)
            doubts = [in_chunks(r.sigma, coded) / r.trusted_sigma for r in limit.responses]
            doubt = np.max(doubts, axis=0).reshape(-1, _NEAREST_ROWS).min(axis=1)
            caution[points] = np.select([doubt <= 1, doubt <= 2], [1.0, 0.0], -1.0)
        return caution

    def caution_against_aborts(self, abort: Quantity) -> Floats:
        """The same for the chance of an abort. It applies as strictly as some setting can meet it.

        Where no setting completes a run, the engine cannot reach the operating point at all.
        """
        grid, caution = self.grid, np.full(len(self.grid.positions), _NOT_APPLIED)
        rims = self.rims[self.nearest_supported].swapaxes(0, 1)
        for level, wanted in ((1.0, ~self.extrapolated), (0.0, np.ones(len(caution), dtype=bool))):
            for settings in (rims.mean(axis=0), *rims, *(0.75 * rims + 0.25 * rims.mean(axis=0))):
                points = np.flatnonzero(wanted & (caution == _NOT_APPLIED))
                x = grid.inputs(grid.positions[points], (grid.weights @ settings)[points])
                caution[points[abort.evaluate(x, level) <= 0]] = level
        return caution


def require_measured_cells(inside: Flags, grid: Grid, boundary: MeasuredRegion) -> None:
    """Raise unless some cell's operating point lies `inside` the measured ones."""
    if not inside.any():
        ranges = zip(grid.axes, grid.axis_columns, strict=True)
        measured = listing(f"{a.name} {boundary.low[c]:g} to {boundary.high[c]:g}" for a, c in ranges)
        raise InputError(f"axes: no cell lies within the measured region ({measured}); move the breakpoints")


def nearest(cells: Flags, shape: tuple[int, ...]) -> Integers:
    """For each cell of a grid of this shape, the nearest of `cells`."""
    from scipy.ndimage import distance_transform_edt

    found = distance_transform_edt(~cells.reshape(shape), return_distances=False, return_indices=True)
    return np.asarray(np.ravel_multi_index(tuple(found), shape).ravel())
