"""How the values of the tables become settings: at the cells, at the audit points and around them.

`Grid` is the last of four layers, each of which needs only those before it:

    `input_rows`  the role of each input
    `cells`       the ECU's logic, and the breakpoints of its tables
    `values`      the unknowns, with their scales, bounds and steps
    `structure`   the settings that values give, and their bounds
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.audit_points import audit_breakpoints
from kennfeld.calibrate.maps.kinks import Crossings, crossings_in_grid
from kennfeld.calibrate.maps.values import TableValues
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import TOLERANCE
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Limit
from kennfeld.core.maps import grid_points, interpolation
from kennfeld.models.region.measured import MeasuredRegion

_REACH_TRIALS = 96
_BEYOND_BASE = 0.02  # of a control's range: room for rounding around a base on or beyond its edge


class Grid(TableValues):
    """The settings that the ECU makes of the tables' values.

    Attributes:
        fine_breakpoints: Of the audit grid, along each axis.
        positions: The audit points, on the axes.
        cell_weights: The sparse matrix (audit points, cells) that interpolates.
        cell_points: The audit point at each cell.
        at_points: The sparse matrix from the values to the readings at the audit points.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        region: MeasuredRegion,
        categories: Mapping[str, Sequence[float]],
        traces: Mapping[str, Trace] | None = None,
        limits: Sequence[Limit] = (),
    ) -> None:
        super().__init__(settings, inputs, region, categories)
        self._lay_out_audit_points(settings, traces or {}, limits)

    def covering(self, settings: Calibrate, traces: Mapping[str, Trace], limits: Sequence[Limit]) -> "Grid":
        """The same grid, whose audit points cover these axes and cycles, and visit the limits' kinks."""
        grid = copy(self)
        grid._lay_out_audit_points(settings, traces, limits)
        return grid

    def _lay_out_audit_points(
        self, settings: Calibrate, traces: Mapping[str, Trace], limits: Sequence[Limit]
    ) -> None:
        self.fine_breakpoints = audit_breakpoints(self, settings, traces, limits)
        self.fine_shape = tuple(len(axis) for axis in reversed(self.fine_breakpoints))
        self.positions = grid_points(self.fine_breakpoints)
        self.cell_weights: Any = interpolation(self.breakpoints, self.positions)
        on_breakpoint = [np.isin(self.positions[:, at], axis) for at, axis in enumerate(self.breakpoints)]
        self.cell_points: Integers = np.flatnonzero(np.all(on_breakpoint, axis=0))
        self.at_points = self.logic.lookup(self.positions)

    def crossings(self, values: Floats) -> Crossings:
        """The kinks that the functions have between the audit points, with these values."""
        along = [at for at in range(len(self.axes)) if at not in self.discrete_axes]
        if self.is_direct.all() and self.logic.is_identity:  # every kink lies on a breakpoint
            along = []
        evaluate = self.logic.evaluator(self.split(values))
        return crossings_in_grid(self.logic.switches, evaluate, self.fine_breakpoints, along)

    def rows(self, points: Integers) -> Integers:
        """The rows of a lookup matrix that belong to these points."""
        width = self.logic.width
        return (points[:, None] * width + np.arange(width)).ravel()

    def looked_up(self, values: Floats, positions: Floats | None = None, lookup: Any = None) -> Floats:
        """Model inputs as the ECU would set them: at these positions, or at every audit point.

        `lookup` is the positions' matrix from `logic`, if the caller keeps it.
        """
        if positions is None:
            return self.inputs(self.positions, self._through(self.at_points, self.positions, values))
        if lookup is None:
            lookup = self.logic.lookup(positions)
        return self.inputs(positions, self._through(lookup, positions, values))

    def settings(self, values: Floats) -> Floats:
        """What the tables give at the cells, shape (cells, controls)."""
        return self._through(self.at_cells, self.cell_positions, values)

    def _through(self, lookup: Any, positions: Floats, values: Floats) -> Floats:
        return self.logic.settings(positions, (lookup @ values).reshape(-1, self.logic.width))

    def jacobian(self, values: Floats, positions: Floats, lookup: Any) -> Any:
        """The sparse derivatives of the scaled settings at these positions by the scaled values."""
        readings = (lookup @ values).reshape(-1, self.logic.width)
        slopes = self.logic.slopes(positions, readings, self.reading_scales) / self.span[:, None]
        count = len(positions)
        return sparse.csr_array(sparse.bsr_array((slopes, np.arange(count), np.arange(count + 1))) @ lookup)

    def rounding_reach(self, values: Floats, positions: Floats | None = None) -> Floats:
        """The most that rounding moves each scaled setting, to first order; by default at audit points."""
        lookup = self.at_points if positions is None else self.logic.lookup(positions)
        positions = self.positions if positions is None else positions
        reach = abs(self.jacobian(values, positions, lookup)) @ self.half_steps(values)
        return np.asarray(reach.reshape(-1, self.control_count))

    def allowed_settings(self, positions: Floats) -> tuple[Floats, Floats]:
        """The bounds of a function of several tables: the measured range, or the base beyond it."""
        ends = np.tile(self._measured[self.columns], (len(positions), 1, 1))
        low = ends[..., 0]
        high = ends[..., 1]
        if self.base is None:
            return low, high
        base = interpolation(self.breakpoints, positions)
        at_cells = self.settings(self.base)
        room = _BEYOND_BASE * self.span
        return base @ np.fmin(low[:1], at_cells - room), base @ np.fmax(high[:1], at_cells + room)

    def beyond_allowed(self, positions: Floats, settings: Floats) -> Floats:
        """How far settings (..., positions, controls) lie beyond those bounds; infinite without a value."""
        if self.is_direct.all():
            return np.zeros(settings.shape)
        low, high = self.allowed_settings(positions)
        beyond = np.maximum(low - settings, settings - high) - TOLERANCE * self.span
        return np.where(self.is_direct, 0, np.nan_to_num(beyond, nan=np.inf, posinf=np.inf))

    def settings_around(self, values: Floats) -> Floats:
        """What the tables give in the surroundings, shape (positions, controls)."""
        positions = self.surroundings.positions
        if not len(positions):
            return np.zeros((0, self.control_count))
        return self._through(self.logic.lookup(positions), positions, values)

    @cached_property
    def bounds_around(self) -> tuple[Floats, Floats]:
        """Each end of the measured range in the surroundings; infinite where the base lies beyond it."""
        low, high = self._measured[self.columns].T
        base = self.settings_around(self.anchor)
        tolerance = TOLERANCE * self.span
        return (
            np.where(~self.is_direct & (base >= low - tolerance), low, -np.inf),
            np.where(~self.is_direct & (base <= high + tolerance), high, np.inf),
        )

    def excess_around(self, values: Floats) -> Floats:
        """How far the settings lie below and above those bounds, shape (2, positions, controls).

        It is minus infinity where no excess can be told. The audit finds those settings without a value.
        """
        low, high = self.bounds_around
        settings = self.settings_around(values)
        with np.errstate(invalid="ignore"):
            excess = np.array([low - settings, settings - high]) - TOLERANCE * self.span
        return np.where(np.isnan(excess), -np.inf, excess)

    def setting_bounds(self, positions: Floats) -> tuple[Floats, Floats]:
        """The least and greatest setting that the tables' bounds allow, each of shape (positions, controls).

        For a function of several tables, they are found by trying its readings' bounds and values between.
        """
        lookup = self.logic.lookup(positions)
        low, high = ((lookup @ ends).reshape(-1, self.logic.width) for ends in (self.low, self.high))
        if self.is_direct.all() and self.logic.is_identity:
            return low, high
        shares = np.random.default_rng(0).uniform(-1, 2, (_REACH_TRIALS, self.logic.width)).clip(0, 1)
        shares[:2] = [[0], [1]]
        least = np.full((len(positions), self.control_count), np.inf)
        greatest = -least
        for share in shares:
            trial = self.logic.settings(positions, low + share * (high - low))
            least = np.fmin(least, trial)
            greatest = np.fmax(greatest, trial)
        floor, ceiling = self.allowed_settings(positions)
        return (
            np.where(self.is_direct, least, np.minimum(np.maximum(least, floor), greatest)),
            np.where(self.is_direct, greatest, np.maximum(np.minimum(greatest, ceiling), least)),
        )

    @cached_property
    def cell_bounds(self) -> tuple[Floats, Floats]:
        """`setting_bounds` at the cells."""
        return self.setting_bounds(self.cell_positions)

    def locked_at_base(self, kept: Flags) -> "Grid":
        """The same grid, with these values locked at the base's."""
        grid = copy(self)
        vars(grid).pop("cell_bounds", None)
        grid.low = np.where(kept, self.anchor, self.low)
        grid.high = np.where(kept, self.anchor, self.high)
        grid.movable = self.movable & ~kept
        return grid
