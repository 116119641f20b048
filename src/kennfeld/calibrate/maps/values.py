"""The unknowns of a calibration: the values of all optimised tables, as one array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.cells import Cells
from kennfeld.calibrate.maps.demands import RegionWithDemands
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.uses import Role
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map, curvature
from kennfeld.ecu.strategy import Scalar
from kennfeld.models.region.measured import MeasuredRegion


class TableValues(Cells):
    """The values' scales, bounds and steps, and how the cells depend on them.

    The *values* are one flat array, table after table, with x running fastest.

    Attributes:
        discrete: For each control, whether it has levels.
        owner: The table of each value. `low`, `high`, `resolution`, `value_span`, `has_levels`, `anchor`,
            `has_base`, `is_setting` and `base` go by value.
        is_setting: The values of the tables that are their control's whole function.
        anchor: The values of the base or, for a table without one, its neutral value.
        base: The same, if they say what the dataset sets every control to; else None.
        movable: The values that the solver may change: neither locked nor discrete.
        seen_effects: For each table, its largest effect at a cell, as a share of its largest anywhere.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        region: MeasuredRegion,
        categories: Mapping[str, Sequence[float]],
    ) -> None:
        super().__init__(settings, inputs, region, categories)
        tables = self.tables
        self.owner = np.repeat(np.arange(len(tables)), [table.size for table in tables])
        self.anchor = flat_values([table.table for table in tables])
        self.has_base: Flags = np.array([table.has_base for table in tables])[self.owner]
        self.is_setting: Flags = np.array([table.is_direct for table in tables])[self.owner]
        self.base: Floats | None = None
        has_dataset = settings.base is not None
        if has_dataset and all(table.has_base or table.role is not Role.MAIN for table in tables):
            self.base = self.anchor

        self.table_scales, self.seen_effects = self._table_scales()
        self.reading_scales = self.table_scales[self.logic.table_of_reading]
        self.value_span = self.table_scales[self.owner]
        bounds = []
        for table, scale in zip(tables, self.table_scales, strict=True):
            with located(table.key):
                bounds.append(self._bounds_of(table, scale, self.with_demands(region)))
        self.low, self.high = np.hstack(bounds)
        self.resolution = np.array([table.step for table in tables])[self.owner]
        self.has_levels: Flags = np.array([bool(table.settings.levels) for table in tables])[self.owner]
        self.discrete = np.array([bool(table and table.settings.levels) for table in self.direct_tables])
        self.movable: Flags = (self.low < self.high) & ~self.has_levels
        if (self.low == self.high).all():
            raise InputError("every cell is locked, so there is nothing to optimise", remedy="free some")

    def split(self, values: Any) -> list[Any]:
        """Each table's part."""
        return np.split(values, np.cumsum([table.size for table in self.tables])[:-1])

    def rounded(self, values: Floats) -> Floats:
        """The nearest values that the ECU can store."""
        parts = [
            table.allowed.rounded(part) for table, part in zip(self.tables, self.split(values), strict=True)
        ]
        return np.asarray(np.clip(np.concatenate(parts), self.low, self.high))

    def half_steps(self, values: Floats) -> Floats:
        """The most that rounding moves each scaled value."""
        steps = [table.step_at(part) for table, part in zip(self.tables, self.split(values), strict=True)]
        return np.asarray(np.concatenate(steps) * self.movable / self.value_span / 2)

    def maps(self, values: Floats) -> tuple[Map, ...]:
        """The values of the tables that have axes, as maps."""
        return tuple(
            replace(table.table, values=part.reshape(table.table.values.shape))
            for table, part in zip(self.tables, self.split(values), strict=True)
            if isinstance(table.table, Map)
        )

    def scalars(self, values: Floats) -> tuple[Scalar, ...]:
        """The values of the others, as parameters."""
        return tuple(
            replace(table.table, value=part.item())
            for table, part in zip(self.tables, self.split(values), strict=True)
            if isinstance(table.table, Scalar)
        )

    def share_at_cells(self, by_value: Floats | Flags) -> Floats:
        """For each cell and control, the mean of `by_value` over the values that it reads."""
        readings = (self.at_cells @ by_value.astype(float)).reshape(self.cell_count, -1)
        shares = [readings[:, own].sum(axis=1) / max(len(own), 1) for own in self.logic.readings_of]
        return np.column_stack(shares)

    def mean_by_value(self, by_cell: Floats) -> Floats:
        """For each value, the mean of `by_cell` (one column, or one a reading) over the cells on it."""
        by_reading = np.broadcast_to(
            by_cell.reshape(self.cell_count, -1), (self.cell_count, self.logic.width)
        )
        averaging = sparse.diags_array(1 / self.cells_served) @ self._lies_on
        return np.asarray(averaging @ by_reading.ravel())

    @cached_property
    def cells_served(self) -> Floats:
        """For each value, how many cells lie on it; at least one."""
        return np.asarray(np.maximum(self._lies_on.sum(axis=1), 1))

    @cached_property
    def steps(self) -> Any:
        """The sparse matrix of differences between neighbouring values."""
        blocks = []
        for table in self.tables:
            identity = sparse.eye_array(table.size, format="csr")
            blocks.append(identity[table.edges.upper] - identity[table.edges.lower])
        return sparse.csr_array(sparse.block_diag(blocks))

    @cached_property
    def step_bounds(self) -> tuple[Floats, Floats]:
        """The least and greatest of each of those differences that all rules allow."""
        lows = []
        highs = []
        for table in self.tables:
            unbounded = np.full(len(table.edges.lower), np.inf)
            lows.append(np.max([-unbounded, *(rule.low for rule in table.rules)], axis=0))
            highs.append(np.min([unbounded, *(rule.high for rule in table.rules)], axis=0))
        return np.concatenate(lows), np.concatenate(highs)

    @cached_property
    def curvature(self) -> Any:
        """Second differences that vanish on any straight line, however uneven the breakpoints."""
        blocks = []
        for table in self.tables:
            unordered = [number for number, axis in enumerate(table.axes) if axis in self.discrete_axes]
            blocks.append(curvature(table.table.breakpoints, unordered))
        return sparse.csr_array(sparse.block_diag(blocks))

    @cached_property
    def _lies_on(self) -> Any:
        """Sparse, (values, readings at the cells). Off the calibration's axes, any share in a cell counts."""
        shares = sparse.csr_array(self.at_cells.T, copy=True)
        is_off_axes = np.array([None in table.axes for table in self.tables])[self.owner]
        of_entry = is_off_axes.repeat(np.diff(shares.indptr))
        shares.data = ((shares.data == 1) | of_entry).astype(float)
        if self.mode_axis is not None:
            mode_of_entry = self.cell_positions[shares.indices // self.logic.width, self.mode_axis]
            table_of_entry = self.owner.repeat(np.diff(shares.indptr))
            for number, table in enumerate(self.tables):
                modes = self.source.functions.modes_of(table.table.label)
                if modes is not None:
                    shares.data[(table_of_entry == number) & ~np.isin(mode_of_entry, modes)] = 0
        shares.eliminate_zeros()
        return shares

    def _table_scales(self) -> tuple[Floats, Floats]:
        """For each table, the change that moves a setting by about its measured range; and `seen_effects`.

        The change is taken where the table acts most, which may be in the surroundings.
        """
        seen_effects = np.ones(len(self.tables))
        scales = np.array([table.nominal for table in self.tables])
        if self.is_direct.all():
            return scales, seen_effects
        # With a factor of zero, its correction would seem to do nothing.
        is_factor = np.array([table.role is Role.FACTOR for table in self.tables])
        probe = np.where(is_factor[self.owner], scales[self.owner], self.anchor)
        positions = np.vstack([self.surroundings.widened(self.cell_positions), self.surroundings.positions])
        readings = (self.logic.lookup(positions) @ probe).reshape(len(positions), -1)
        slopes = self.logic.slopes(positions, readings, scales[self.logic.table_of_reading])
        effects = abs(slopes / self.span[:, None]).max(axis=1)
        for number, table in enumerate(self.tables):
            own = effects[:, self.logic.table_of_reading == number]
            effect = own.max()
            if effect > 1e-9:
                seen_effects[number] = own[: self.cell_count].max() / effect
            is_scaled = table.role in (Role.MAIN, Role.TERM, Role.GAIN)
            if isinstance(table.table, Scalar) and table.role is Role.FACTOR:
                is_scaled = True
            if effect > 1e-9 and not table.is_direct and is_scaled:
                scales[number] /= effect
        return scales, seen_effects

    def _bounds_of(
        self, table: CalibratedTable, scale: float, region: RegionWithDemands
    ) -> tuple[Floats, Floats]:
        table.require_base_near_measurements(self._measured[self.axis_columns].tolist())
        if not table.is_direct:
            return table.bounds(is_measured=np.ones(table.size, dtype=bool), scale=scale)
        own_axes = [self.axis_columns[at] for at in table.axes if at is not None]
        cells = np.tile(region.low, (table.size, 1))
        cells[:, own_axes] = table.positions
        other_inputs = ~np.isin(np.arange(len(region.low)), own_axes)
        return table.bounds(is_measured=region.admits(cells, other_inputs), scale=scale)


def flat_values(tables: Sequence[Map | Scalar]) -> Floats:
    """The values of maps and parameters as one array; the inverse of `maps` and `scalars`."""
    return np.concatenate([table.values.ravel() for table in tables])
