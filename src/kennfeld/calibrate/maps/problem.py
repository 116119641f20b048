"""A calibration's settings, checked and bound to a model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.calibrate.maps.cell_region import Region, require_measured_cells
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.formulas import THE_CYCLE, Formulas
from kennfeld.calibrate.problem.model_checks import measured_region
from kennfeld.calibrate.problem.quantities import Quantity, scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import derive, is_derivable
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.expressions import Expression, Limit
from kennfeld.core.formulas.scope import Scope
from kennfeld.models.base.response import Response
from kennfeld.models.base.transforms import Transform
from kennfeld.models.gp.latent import LatentProcess
from kennfeld.models.model import Model
from kennfeld.models.region.measured import MeasuredRegion

CLEAR_OF_ABORTS = "clear of aborted runs"
BEYOND_DOUBT = 0.1  # of an input's range: so far beyond the runs, no measured region reaches

_SCALING_ROWS = 256
_ABORT_CHANCE_RATIO = 1.5  # over the chance with which a limit may be broken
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

    @classmethod
    def against_aborts(cls, model: Model, aborts: LatentProcess, confidence: float) -> "Constraint":
        """Runs must be completed between the breakpoints too, so the classifier is a limit as well.

        The cells themselves lie in the measured region, which is stricter. A straight line between two
        of them touches this limit only in places, so it allows a somewhat larger chance.
        """
        from scipy.special import ndtri

        chance = _ABORT_CHANCE_RATIO * (1 - max(confidence, 0.9))
        none = np.zeros(0)
        response = Response(
            channel=Channel(CLEAR_OF_ABORTS),
            regressor=aborts,
            transform=Transform("none"),
            non_negative=False,
            noise=0.0,
            largest_loo_sigma=np.inf,
            measured=none,
            leave_one_out=none,
            loo_scores=none,
            discounted=none.astype(np.int64),
            blocked_ratio=1.0,
        )
        latent = Expression(CLEAR_OF_ABORTS, CLEAR_OF_ABORTS)
        excess = replace(Quantity.of(model, latent), responses=(response,), z=float(ndtri(1 - chance)))
        scale = float(aborts.mean(aborts.points).std())
        return cls(limit=Limit(CLEAR_OF_ABORTS, latent), excess=excess, scale=scale)

    @property
    def is_against_aborts(self) -> bool:
        """Is this the limit that kennfeld adds, and not one of the user's?"""
        return self.limit.text == CLEAR_OF_ABORTS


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
        _, formulas, traces = check(settings, scope_of(model), model.boundary)
        boundary = measured_region(model, formulas.aims, formulas.expressions)
        grid = Grid(settings, model.input_channels, boundary, traces)
        for name, trace in traces.items():
            with located(f"cycles.{name}" if name else "cycle"):
                _require_measured(trace, outside(trace, grid, boundary), grid, boundary)
        means = tuple(Quantity.of(model, mean.expression) for mean in formulas.means)
        constraints = tuple(Constraint.of(model, limit, settings.confidence) for limit in formulas.limits)
        if model.evidence is not None and model.evidence.aborts is not None:
            constraints += (Constraint.against_aborts(model, model.evidence.aborts, settings.confidence),)
        return cls(model, settings, grid, Region.of(grid, boundary), formulas, traces, means, constraints)

    @cached_property
    def caution(self) -> list[Floats]:
        """For each constraint, how strictly it applies at each audit point."""
        return [
            self.region.caution_against_aborts(c.excess)
            if c.is_against_aborts
            else self.region.caution(c.excess)
            for c in self.constraints
        ]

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
            beyond = _beyond_ranges(traces[name].positions, *measured)
            _require_measured(traces[name], beyond, grid, boundary)
            _require_agreement(traces[name], grid, scope)
    grid = Grid(settings, scope.inputs, boundary, traces) if traces else grid
    formulas = Formulas.of(settings, scope, traces)
    changing = {*scope.output_names, *(control.table.quantity.name for control in grid.controls)}
    if not any(changing & set(aim.names) for aim in formulas.aims):
        raise InputError(f'no map can change "{settings.goal}"; name a response, or an input that a map sets')
    require_measured_cells(~_beyond_ranges(grid.cell_positions, *measured), grid, boundary)
    settings.swept()
    return grid, formulas, traces


def outside(trace: Trace, grid: Grid, boundary: MeasuredRegion) -> Flags:
    """The points of a cycle that lie outside the measured operating points."""
    return ~boundary.admits(grid.inputs(trace.positions), grid.free)


def _beyond_ranges(positions: Floats, low: Floats, high: Floats) -> Flags:
    """The operating points that are outside the measured region, whatever its shape turns out to be."""
    margin = BEYOND_DOUBT * (high - low)
    return np.asarray(((positions < low - margin) | (positions > high + margin)).any(axis=1))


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


def _require_measured(trace: Trace, is_outside: Flags, grid: Grid, boundary: MeasuredRegion) -> None:
    share = trace.weights @ is_outside / trace.weights.sum()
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
