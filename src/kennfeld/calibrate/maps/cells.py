"""The ECU's logic and tables in a calibration, and the cells at which any table has breakpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.calibrate.maps.demands import RegionWithDemands
from kennfeld.calibrate.maps.input_rows import InputRows
from kennfeld.calibrate.maps.kinks import SAME_PLACE
from kennfeld.calibrate.maps.surroundings import Surroundings, Variable
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.unknowns import Unknowns, unknowns_of
from kennfeld.calibrate.problem.inputs import require_category
from kennfeld.calibrate.problem.settings import Calibrate, MapSettings
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.scope import Scope
from kennfeld.core.maps import grid_points
from kennfeld.models.region.measured import MeasuredRegion

MAX_UNKNOWNS = 10_000


class Cells(InputRows):
    """The operating points that the tables' breakpoints make together.

    A *position* is a point on the axes. There the ECU looks up the *readings* of `logic` in its tables, and
    makes of them the *setting* of each control.

    Attributes:
        is_direct: For each control, whether it is simply one table.
        breakpoints: Of the cells, along each axis.
        merged_from: For each axis, the lists of breakpoints that those were merged from.
        cell_positions: The position of each cell, with x running fastest.
        at_cells: The sparse matrix from the tables' values to the readings at the cells.
        surroundings: The positions beyond the cells at which the tables still act.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        region: MeasuredRegion,
        categories: Mapping[str, Sequence[float]],
    ) -> None:
        super().__init__(settings, inputs, region, categories)
        measured = np.column_stack([region.low, region.high])
        unknowns = unknowns_of(
            settings,
            channels=inputs,
            axes=self.axes,
            controls=list(self.controls),
            measured={
                channel.name: (low, high) for channel, (low, high) in zip(inputs, measured, strict=True)
            },
            fixed={inputs[column].name: self._fixed_row[column] for column in self._held_columns},
        )
        self.tables = unknowns.tables
        self.source = unknowns.source
        self.logic = unknowns.logic
        self.kept = unknowns.kept
        self.constants = unknowns.constants
        self.is_direct = unknowns.is_direct
        self.axes = tuple(map(self._with_unit_of_table, self.axes))

        by_axis = [self._breakpoints_along(at, settings, unknowns) for at in range(len(self.axes))]
        self.breakpoints = tuple(cells for cells, _ in by_axis)
        self.merged_from = [lists for _, lists in by_axis]
        demand_columns = range(self.input_count, len(self.is_control))
        on_demands = [self.breakpoints[self.axis_columns.index(column)] for column in demand_columns]
        self._demand_ends = np.reshape([axis[[0, -1]] for axis in on_demands], (-1, 2))
        self._measured = np.vstack([measured, self._demand_ends])

        self.shape = tuple(len(axis) for axis in reversed(self.breakpoints))
        self.cell_count = int(np.prod(self.shape))
        count = max(self.cell_count, sum(table.size for table in self.tables))
        if count > MAX_UNKNOWNS:
            raise InputError(
                f"{count} cells are more than the limit of {MAX_UNKNOWNS}", remedy="use fewer breakpoints"
            )
        self.cell_positions = grid_points(self.breakpoints)
        self.at_cells = self.logic.lookup(self.cell_positions)
        self.surroundings = Surroundings.of(self.logic, self._variables(inputs))

    @property
    def direct_tables(self) -> list[CalibratedTable | None]:
        """For each control, the table that is its whole function, if one is."""
        found: list[CalibratedTable | None] = [None] * self.control_count
        for control in np.flatnonzero(self.is_direct):
            reading = self.logic.readings_of[control][0]
            found[control] = self.tables[self.logic.table_of_reading[reading]]
        return found

    def with_demands(self, region: MeasuredRegion) -> RegionWithDemands:
        """The region, over the rows that `inputs` makes."""
        return RegionWithDemands(region, self._demand_ends)

    @property
    def typical_demands(self) -> dict[str, float]:
        """The middle of each demand's range."""
        return dict(zip(self.demand_names, self._demand_ends.mean(axis=1).tolist(), strict=True))

    def scope_with_demands(self, scope: Scope) -> Scope:
        """The channels that the objective and the limits may name."""
        taken = {
            name.casefold() for name in (*scope.output_names, *(d.channel.name for d in scope.derivations))
        }
        for name in self.demand_names:
            if name.casefold() in taken:
                raise InputError(
                    f'"{name}" is not an input of the model',
                    place="axes",
                    value=name,
                    remedy=f'for an inverse table, call it "demand", with the limit "{name} == demand +- 1"',
                )
        demands = [
            self.axes[self.axis_columns.index(c)] for c in range(self.input_count, len(self.is_control))
        ]
        ends = dict(zip(self.demand_names, self._demand_ends, strict=True))
        return replace(scope, inputs=(*scope.inputs, *demands), measured={**scope.measured, **ends})

    def is_measured(self, positions: Floats, region: MeasuredRegion) -> Flags:
        """At which of these positions does some setting lie in the region?"""
        return self.with_demands(region).admits(self.inputs(positions), self.is_control)

    def on_levels(self, settings: Floats) -> Floats:
        """Settings, with the controls along the last axis, and each discrete one at its nearest level."""
        settings = settings.copy()
        for at, table in enumerate(self.direct_tables):
            if table and table.settings.levels:
                settings[..., at] = table.allowed.rounded(settings[..., at])
        return settings

    @property
    def free_ranges(self) -> tuple[Floats, Floats]:
        """Each control's least and greatest setting in a measured cell that nothing holds near the base."""
        ends = self._measured[self.columns].copy()
        for control, table in enumerate(self.direct_tables):
            if table:
                ends[control] = table.allowed.narrowed(*ends[control])
        return ends[:, 0], ends[:, 1]

    def _variables(self, inputs: Sequence[Channel]) -> list[Variable]:
        """The axes, and then the fixed inputs."""
        variables = []
        for at, column in enumerate(self.axis_columns):
            measured = None if at == self.mode_axis else self._measured[column]
            variables.append(Variable(self.axes[at], cells=self.breakpoints[at], measured=measured))
        for column in self._held_columns:
            value = self._fixed_row[[column]]
            variables.append(Variable(inputs[column], cells=value, measured=self._measured[column]))
        return variables

    def _with_unit_of_table(self, axis: Channel) -> Channel:
        """A demand has the unit that a table of the dataset gives it."""
        if axis.name not in self.demand_names:
            return axis
        units = [own.unit for table in self.tables for own in table.table.axes if own.name == axis.name]
        return Channel(axis.name, next(filter(None, units), ""))

    def _breakpoints_along(
        self, at: int, settings: Calibrate, unknowns: Unknowns
    ) -> tuple[Floats, list[Floats]]:
        """Along one axis: the breakpoints of the cells, and the lists that they were merged from.

        Those of the settings count unless `maps` replace them. Tables that are kept do not widen the range.
        """
        given = list(settings.axes.values())[at]
        if at == self.mode_axis:
            return np.array(given), []
        on_axis = [table for table in self.tables if at in table.axes]
        found = [table.breakpoints_along(at) for table in on_axis]
        has_only_maps = on_axis and all(isinstance(table.settings, MapSettings) for table in on_axis)
        if given is not None and not has_only_maps:
            found.append(np.array(given))
        kinks = unknowns.kinks[at]
        if not found and not kinks:
            raise InputError(
                f'no map has the axis "{self.axes[at].name}"', remedy="list the values at which to judge them"
            )
        ends = np.concatenate(found or kinks)
        if at in self.discrete_axes:
            return self._categories_within(at, ends, listed=found), []
        merged = np.unique(np.concatenate([*found, *kinks]))
        merged = merged[(ends.min() <= merged) & (merged <= ends.max())]

        # A table that is looked up at a formula of this axis has breakpoints on it too.
        cells = merged
        for kink in self.logic.kinks_along(self.axes[at].name, merged[0], merged[-1]):
            if abs(cells - kink).min() > SAME_PLACE * np.ptp(merged):
                cells = np.union1d(cells, [kink])
        if len(cells) > len(merged):
            found.append(np.union1d(np.setdiff1d(cells, merged), merged[[0, -1]]))
        return cells, [*found, *kinks]

    def _categories_within(self, at: int, ends: Floats, listed: Sequence[Floats]) -> Floats:
        """An axis with categories has a cell at each of them, also where its tables skip one.

        A dataset's table may have spare breakpoints beyond the categories. No cell lies on those.
        """
        name = self.axes[at].name
        levels = self.discrete_axes[at]
        for points in listed:
            for point in points[(levels[0] <= points) & (points <= levels[-1])]:
                require_category(f'the breakpoint {point:g} of "{name}"', point, levels.tolist())
        within = levels[(ends.min() <= levels) & (levels <= ends.max())]
        if len(within) < 2:
            raise InputError(
                f'no table tells the categories of "{name}" apart',
                remedy="list the values at which to judge them",
            )
        return np.asarray(within)
