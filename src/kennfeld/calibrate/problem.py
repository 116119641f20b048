"""A calibration's settings, checked and bound to a model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.calibrate.cycles import Trace
from kennfeld.calibrate.formulas import THE_CYCLE, Formulas
from kennfeld.calibrate.grid import Grid
from kennfeld.calibrate.grounds import measured_region
from kennfeld.calibrate.quantities import Quantity, scope_of
from kennfeld.calibrate.region import Region, operating_cells
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.binding import Scope
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import derive, is_derivable
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.expressions import Limit
from kennfeld.models.model import Model

_SCALING_ROWS = 256
_MOST_OUTSIDE = 0.5  # of a cycle's fired time
_AGREEMENT = 0.02  # of an input's measured range: a recorded cycle scatters around its set points


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit on a model, met where `excess` is at most zero.

    Attributes:
        scale: The spread of the excess over the measured points, which makes limits comparable.
    """

    limit: Limit
    excess: Quantity
    scale: float

    @classmethod
    def of(cls, model: Model, limit: Limit, confidence: float) -> "Constraint":
        rows = model.boundary.points[:: 1 + len(model.rows) // _SCALING_ROWS]
        values = Quantity.of(model, limit.excess).evaluate(rows)
        values = values[np.isfinite(values)]
        scale = float(np.diff(np.percentile(values, [16, 84]))[0]) / 2 if len(values) else 0.0
        return cls(
            limit, Quantity.of(model, limit.excess, 0.5 if limit.tolerance else confidence), scale or 1.0
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that the optimiser and the audit need.

    Attributes:
        means: What each of the formulas' means is taken of.
        constraints: The limits that hold at every point.
    """

    model: Model
    settings: Calibrate
    grid: Grid
    region: Region
    formulas: Formulas
    traces: dict[str, Trace]
    means: tuple[Quantity, ...]
    constraints: tuple[Constraint, ...]

    @classmethod
    def of(cls, model: Model, settings: Calibrate) -> "Problem":
        grid, formulas, traces = check(settings, scope_of(model), model.boundary)
        if (boundary := measured_region(model, formulas.aims, formulas.expressions)) is not model.boundary:
            grid = Grid(settings, model.input_channels, boundary, traces)
        means = tuple(Quantity.of(model, mean.expression) for mean in formulas.means)
        constraints = tuple(Constraint.of(model, limit, settings.confidence) for limit in formulas.limits)
        return cls(model, settings, grid, Region.of(grid, boundary), formulas, traces, means, constraints)

    @cached_property
    def caution(self) -> list[Floats]:
        """For each constraint, how strictly it applies at each audit point."""
        return [self.region.caution(constraint.excess) for constraint in self.constraints]

    def releasing(self, cells: Flags) -> "Problem":
        """The same problem, with these cells counted as extrapolated."""
        return replace(self, region=self.region.without(cells))

    def points(self, cycle: str | None) -> tuple[Floats, Floats]:
        """The positions and weights of a cycle; for None, of the cells in the measured region."""
        if cycle is not None:
            return self.traces[cycle].positions, self.traces[cycle].weights
        cells = self.grid.cell_positions[self.region.supported]
        return cells, np.full(len(cells), 1 / len(cells))


def check(settings: Calibrate, scope: Scope, boundary: Boundary) -> tuple[Grid, Formulas, dict[str, Trace]]:
    """The grid, formulas and cycles. This needs no fitted model, so mistakes show before the wait."""
    grid, traces = Grid(settings, scope.inputs, boundary), {}
    measured = boundary.low[grid.axis_columns], boundary.high[grid.axis_columns]
    for name, cycle in (({THE_CYCLE: settings.cycle} if settings.cycle else {}) | settings.cycles).items():
        with located(f"cycles.{name}" if name else "cycle"):
            traces[name] = Trace.of(cycle, grid.axes, measured, scope.derivations)
            _require_measured(traces[name], grid, boundary)
            _require_agreement(traces[name], grid, scope)
    grid = Grid(settings, scope.inputs, boundary, traces) if traces else grid
    formulas = Formulas.of(settings, scope, traces)
    changing = {*scope.output_names, *(control.table.quantity.name for control in grid.controls)}
    if not any(changing & set(aim.names) for aim in formulas.aims):
        raise InputError(f'no map can change "{settings.goal}"; name a response, or an input that a map sets')
    operating_cells(grid, boundary)
    settings.swept()
    return grid, formulas, traces


def outside(trace: Trace, grid: Grid, boundary: Boundary) -> Flags:
    """The points of a cycle that lie outside the measured operating points."""
    return ~Boundary(boundary.points[:, grid.axis_columns]).contains(trace.positions)


def _require_agreement(trace: Trace, grid: Grid, scope: Scope) -> None:
    """A cycle sets only the axes, so its column for any other input must say what is used anyway."""
    table = trace.table.select(trace.fired)
    positions = np.column_stack([table.numbers(axis.name, axis.unit) for axis in grid.axes])
    used = grid.inputs(positions, np.nan) if grid.base is None else grid.looked_up(grid.base, positions)
    for column, channel in enumerate(scope.inputs):
        if column in grid.axis_columns or not is_derivable(table, channel.name, scope.derivations):
            continue
        given = derive(table, [channel.name], scope.derivations).numbers(channel.name, channel.unit)
        tolerance = _AGREEMENT * np.ptp(scope.measured[channel.name])
        agrees = np.isnan(given) | np.isclose(given, used[:, column], rtol=1e-4, atol=tolerance)
        if agrees.all():
            continue
        at = int(agrees.argmin())
        found = f'{table.source}, row {table.rows[at]}: "{channel.name}" is {given[at]:g} {channel.unit}'
        if column in grid.columns:
            conflict = "a map sets it, and the cycle cannot; remove the column, or the map"
        else:
            conflict = (
                f"it is fixed at {used[at, column]:g}; give fixed the cycle's value, "
                "make the input an axis, or remove the column"
            )
        raise InputError(f"{found.rstrip()}, but {conflict}")


def _require_measured(trace: Trace, grid: Grid, boundary: Boundary) -> None:
    share = trace.weights @ outside(trace, grid, boundary) / trace.weights.sum()
    if share > _MOST_OUTSIDE:
        ranges = listing(
            f"{axis.name} runs from {own.min():g} to {own.max():g}, and was measured from "
            f"{boundary.low[column]:g} to {boundary.high[column]:g}"
            for axis, own, column in zip(grid.axes, trace.positions.T, grid.axis_columns, strict=True)
        )
        raise InputError(
            f"{share:.0%} of {trace.table.source} lies outside the measured region ({ranges}); "
            "check its units, or measure there"
        )
