"""A calibration's settings, checked and bound to a model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kennfeld.calibrate.maps.cell_region import CellRegion, require_measured_cells
from kennfeld.calibrate.maps.demands import RegionWithDemands
from kennfeld.calibrate.maps.derived import Derived, derived_tables
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.through_time import ThroughTime
from kennfeld.calibrate.problem.course import Course
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.calibrate.problem.inputs import category_levels, far_outside
from kennfeld.calibrate.problem.model_checks import measured_region, require_skill_in_time
from kennfeld.calibrate.problem.quantities import Constraint, Quantity, scope_of
from kennfeld.calibrate.problem.settings import UNNAMED_CYCLE, Calibrate
from kennfeld.calibrate.problem.steady_model import steady_model
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import derive, is_derivable
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.scope import Scope
from kennfeld.core.maps import Map
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.prediction_cache import with_cached_predictions
from kennfeld.models.region.measured import MeasuredRegion

_MAX_SHARE_OUTSIDE = 0.5  # of a cycle's fired time
_AGREEMENT = 0.02  # of an input's measured range: a recorded cycle scatters around its set points


@dataclass(frozen=True, eq=False)
class MapProblem:
    """Everything that the optimiser and the audit need.

    Attributes:
        model: Of steady running. For a dynamic model, that is what it settles to.
        dynamics: With a dynamic model, what runs the cycles in time.
        traces: The cycles, by name.
        means: What each of the formulas' means is taken of.
        constraints: The limits that hold at every point.
    """

    model: Model
    settings: Calibrate
    grid: Grid
    cell_region: CellRegion
    formulas: Formulas
    traces: dict[str, Trace]
    means: tuple[Quantity, ...]
    constraints: tuple[Constraint, ...]
    derived: tuple[Derived, ...]
    dynamics: ThroughTime | None = None

    @classmethod
    def of(
        cls, model: Model | DynamicModel, settings: Calibrate, tables: Mapping[str, Map] | None = None
    ) -> "MapProblem":
        """`tables` are those that the objective and the limits look up. Default: the base's."""
        if isinstance(model, DynamicModel):
            return cls._of_dynamic_model(model, settings, tables)
        _require_no_start(settings)
        return cls._of_steady_model(model, settings, tables)

    @classmethod
    def _of_dynamic_model(
        cls, model: DynamicModel, settings: Calibrate, tables: Mapping[str, Map] | None
    ) -> "MapProblem":
        steady = steady_model(model)
        problem = cls._of_steady_model(steady.model, settings, tables)
        require_skill_in_time(model, problem.formulas.expressions)
        grid = problem.grid
        least = problem.measured_region.low[grid.axis_columns]
        courses = {}
        for name, cycle in settings.all_cycles.items():
            if not problem.traces[name].is_in_time:
                continue
            with located(_key_of_cycle(name)):
                courses[name] = Course.of(
                    cycle,
                    problem.traces[name],
                    axes=grid.axes,
                    least=least,
                    discrete_axes=list(grid.discrete_axes),
                    step=model.time_step,
                    outputs=model.outputs,
                )
        _require_no_start(settings, apart_from=courses)
        if not courses:
            return problem
        return replace(
            problem, dynamics=ThroughTime(model, grid, courses, settling_steps=steady.settling_steps)
        )

    @classmethod
    def _of_steady_model(
        cls, model: Model, settings: Calibrate, tables: Mapping[str, Map] | None
    ) -> "MapProblem":
        model = with_cached_predictions(model)
        _, formulas, traces = check(settings, scope_of(model).with_tables(tables), model.boundary)
        region = measured_region(model, formulas.objective_terms, formulas.expressions)
        categories = category_levels(model.derivations)
        grid = Grid(settings, model.input_channels, region, categories, traces, formulas.limits)
        for name, trace in traces.items():
            with located(_key_of_cycle(name)):
                _require_mostly_measured(trace, ~grid.is_measured(trace.positions, region), grid, region)

        means = tuple(
            Quantity.of(model, mean.expression, demands=grid.demand_names) for mean in formulas.means
        )
        constraints = [
            Constraint.of(model, limit, settings.confidence, demands=grid.typical_demands)
            for limit in formulas.limits
        ]
        if model.evidence is not None and model.evidence.aborts is not None:
            constraints.append(Constraint.against_aborts(model, model.evidence.aborts, settings.confidence))
        return cls(
            model=model,
            settings=settings,
            grid=grid,
            cell_region=CellRegion.of(grid, region),
            formulas=formulas,
            traces=traces,
            means=means,
            constraints=tuple(constraints),
            derived=derived_tables(settings, grid, scope_of(model)),
        )

    @property
    def measured_region(self) -> RegionWithDemands:
        """Where all the responses that the formulas use were measured."""
        return self.cell_region.measured

    @property
    def supported_points(self) -> Integers:
        """The audit points at the cells that must lie in the measured region."""
        return self.grid.cell_points[self.cell_region.supported]

    @property
    def extrapolated_values(self) -> Flags:
        """The map values that no supported cell lies on."""
        return np.asarray(self.grid.mean_by_value(self.cell_region.supported.astype(float)) == 0)

    @cached_property
    def caution(self) -> list[Floats]:
        """For each constraint, how strictly it applies at each audit point."""
        cautions = []
        for constraint in self.constraints:
            if constraint.is_against_aborts:
                cautions.append(self.cell_region.caution_against_aborts(constraint.excess))
            else:
                cautions.append(self.cell_region.caution(constraint.excess))
        return cautions

    def scaled_excesses(self, x: Floats, points: Integers | slice) -> Floats:
        """For model inputs at these audit points, each constraint's excess; shape (constraints, rows)."""
        rows = [
            constraint.excess.evaluate(x, caution[points]) / constraint.scale
            for constraint, caution in zip(self.constraints, self.caution, strict=True)
        ]
        return np.reshape(rows, (len(rows), len(x)))

    def releasing(self, cells: Flags) -> "MapProblem":
        """The same problem, with these cells counted as extrapolated."""
        return replace(self, cell_region=self.cell_region.without(cells))

    def covering(self, settings: Calibrate) -> "MapProblem":
        """The same problem, audited as far as the axes of these other settings reach."""
        grid = self.grid.covering(settings, self.traces, self.formulas.limits)
        return replace(self, grid=grid, cell_region=replace(self.cell_region, grid=grid))

    def weighted_points(self, cycle: str | None) -> tuple[Floats, Floats]:
        """The positions and weights of a cycle; for None, of the cells in the measured region."""
        if cycle is not None:
            return self.traces[cycle].positions, self.traces[cycle].weights
        cells = self.grid.cell_positions[self.cell_region.supported]
        return cells, np.full(len(cells), 1 / len(cells))


class CheckedMaps(NamedTuple):
    """What follows from the settings without a fitted model."""

    grid: Grid
    formulas: Formulas
    traces: dict[str, Trace]


def check(settings: Calibrate, scope: Scope, boundary: Boundary) -> CheckedMaps:
    """The grid, formulas and cycles. This needs no fitted model, so mistakes show before the wait."""
    _require_same_modes(settings, scope)
    grid = Grid(settings, scope.inputs, boundary, category_levels(scope.derivations))
    _require_levels_for_categories(grid, scope)
    known = grid.with_demands(boundary)
    low = known.low[grid.axis_columns]
    high = known.high[grid.axis_columns]

    traces = {}
    for name, cycle in settings.all_cycles.items():
        with located(_key_of_cycle(name)):
            trace = Trace.of(cycle, grid.axes, (low, high), scope.derivations, settings.modes)
            _require_mostly_measured(trace, far_outside(trace.positions, low, high), grid, boundary)
            _require_agreement(trace, grid, scope)
        traces[name] = trace

    _require_unchanged_lookups(settings, grid)
    if scope.tables is None:
        scope = scope.with_tables(settings.called_tables())
    formulas = Formulas.of(settings, grid.scope_with_demands(scope), traces)
    grid = grid.covering(settings, traces, formulas.limits)
    derived_tables(settings, grid, scope)
    changing = {*scope.output_names, *(control.name for control in grid.controls)}
    if not any(changing & set(term.names) for term in formulas.objective_terms):
        raise InputError(f'no map can change "{settings.goal}"; name a response, or an input that a map sets')
    require_measured_cells(~far_outside(grid.cell_positions, low, high), grid, boundary)
    settings.check_sweep()
    return CheckedMaps(grid=grid, formulas=formulas, traces=traces)


def _require_no_start(settings: Calibrate, apart_from: Collection[str] = ()) -> None:
    for name, cycle in settings.all_cycles.items():
        if cycle.start and name not in apart_from:
            raise InputError(
                "start needs a dynamic model, and a cycle in time",
                place=_key_of_cycle(name),
                remedy="remove it",
            )


def _require_unchanged_lookups(settings: Calibrate, grid: Grid) -> None:
    """A limit would hold for the base's values of such a table, and not for those that are flashed."""
    for label in (*grid.source.functions.optimised, *settings.derived):
        if label in settings.called_labels:
            raise InputError(
                f"the objective or a limit looks up {label}, which this calibration changes",
                value=label,
                remedy="name the input that it sets, or the response that fills it",
            )


def _require_same_modes(settings: Calibrate, scope: Scope) -> None:
    """A mode must have the value that its word had in the model's data."""
    for derivation in scope.derivations:
        fitted = {word.casefold(): value for word, value in derivation.categories}
        for variable, modes in settings.modes.items():
            if variable.casefold() != derivation.channel.name.casefold():
                continue
            for mode, value in modes.items():
                if fitted.get(mode.casefold(), value) != value:
                    raise InputError(
                        f'"{mode}" is {value:g} here, but {fitted[mode.casefold()]:g} in the model',
                        place=f"modes.{variable}",
                        value=mode,
                        remedy="give it the same value",
                    )


def _require_levels_for_categories(grid: Grid, scope: Scope) -> None:
    """An interpolated table would ask for a setting between two categories, which does not exist."""
    categories = category_levels(scope.derivations)
    for at, (control, table) in enumerate(zip(grid.controls, grid.direct_tables, strict=True)):
        is_optimised = bool(grid.logic.readings_of[at])
        if control.name not in categories or not is_optimised:
            continue
        levels = table.settings.levels if table else None
        if not levels or not set(levels) <= set(categories[control.name]):
            values = ", ".join(f"{value:g}" for value in categories[control.name])
            raise InputError(
                f'"{control.name}" has categories, and nothing between them can be set',
                place=grid.source.functions.places[at],
                remedy=f"make it one map with levels = [{values}], or with some of those",
            )


def _key_of_cycle(name: str) -> str:
    return "cycle" if name == UNNAMED_CYCLE else f"cycles.{name}"


def _require_agreement(trace: Trace, grid: Grid, scope: Scope) -> None:
    """A cycle sets only the axes, so its column for any other input must say what is used anyway."""
    table = trace.table.select(trace.fired)
    positions = np.column_stack([table.numbers(axis.name, axis.unit) for axis in grid.axes])
    used = grid.inputs(positions, np.nan)
    if grid.base is not None:
        used = grid.looked_up(grid.base, positions)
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


def _require_mostly_measured(trace: Trace, is_outside: Flags, grid: Grid, region: MeasuredRegion) -> None:
    share = trace.weights @ is_outside / trace.weights.sum()
    if share > _MAX_SHARE_OUTSIDE:
        known = grid.with_demands(region)
        ranges = listing(
            f"{axis.name} runs from {own.min():g} to {own.max():g}, and was measured from "
            f"{known.low[column]:g} to {known.high[column]:g}"
            for axis, own, column in zip(grid.axes, trace.positions.T, grid.axis_columns, strict=True)
        )
        raise InputError(
            f"{share:.0%} of {trace.table.source} lies outside the measured region ({ranges}); "
            "check its units, or measure there"
        )
