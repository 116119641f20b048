"""What the map optimiser returns, and how it follows from the stored values and from edits by hand."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import FUNCTION_RULE, Audit, audit
from kennfeld.calibrate.maps.cycle_means import sigma_of_change, totals
from kennfeld.calibrate.maps.cycle_run import Z_OF_90_PERCENT, CycleRun, cycle_runs
from kennfeld.calibrate.maps.obstacles import Obstacle
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.strategy import strategy_of
from kennfeld.calibrate.maps.surroundings import UnauditedChange
from kennfeld.calibrate.maps.values import flat_values
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InfeasibleError, InputError, listing, located, suggestion
from kennfeld.core.maps import Map, grid_points, interpolation
from kennfeld.core.stored import stored
from kennfeld.ecu.cells import given_values
from kennfeld.ecu.strategy import Scalar, Strategy


@stored("calibration.cycle_use")
@dataclass(frozen=True, eq=False)
class CycleUse:
    """How a cycle lies on the maps. Shares are of its whole time.

    Attributes:
        by_cell: The share of each cell, `[iy, ix]`.
        outside: The share that is fired outside the measured operating points.
    """

    source: str
    by_cell: Floats
    motoring: float
    outside: float


@stored("calibration.base")
@dataclass(frozen=True, eq=False)
class Base:
    """The maps that the calibration started from, as the models judge them.

    Attributes:
        cells_outside: How many of the cells in the measured region have settings outside it.
        scalars: The values that the optimised parameters started from.
        runs: With a dynamic model, each cycle in time.
    """

    tables: tuple[Map, ...]
    objective: float
    means: dict[str, float]
    audit: Audit
    cells_outside: int
    scalars: tuple[Scalar, ...] = ()
    runs: dict[str, CycleRun] = field(default_factory=dict)


@stored("calibration.sweep_point")
@dataclass(frozen=True)
class SweepPoint:
    """The calibration with one limit at another bound."""

    bound: float
    objective: float
    passed: bool


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Optimised maps and their audit. `calibration["KF_IVO"]` is one map. Arrays are indexed `[iy, ix]`.

    Attributes:
        tables: The map values, whether or not they passed. Flash only `maps`.
        axes: The model inputs that the maps run over, x first.
        breakpoints: Of the cells, along `axes`: all that any map has.
        audit: The check of the stored values.
        objective: That of the final maps: over its cycle, or over the cells in the measured region.
        unsmoothed_objective: The same if each cell took its own optimum under the limits.
        smooth_objective: The same with the rules for steps and the curvature penalty, before rounding.
        means: The expected value of each `cycle_mean`.
        cell_objective: In each cell, the objective or the first formula that it takes a `cycle_mean` of.
        extrapolated: Cells outside the measured region; they follow their neighbours, or keep the base.
        holes: Cells inside it where a model is less certain than at any measured point left out.
        binding: What holds each cell back: a limit, "boundary", "max_step", "range" or "".
        converged: Whether the last solve reached an optimum. The audit holds either way.
        cycles: How each cycle lies on the maps.
        runs: With a dynamic model, each cycle in time, with its `cumulative` results. `cycle` is under "".
        base: The maps that the calibration started from, if any.
        change_interval: With a base, the 90% interval of the true objective less the base's.
        prices: For each limit, the objective gained for each unit by which it is relaxed, to first order.
        relaxations: If the audit failed: by how much to relax limits, together, so that maps exist.
        obstacles: If the audit failed: the operating points at which no setting meets the limits.
        sweep: The objective at each bound of the settings' `sweep`.
        is_warm_started: Whether the solver started from the maps of an earlier run of the study.
        edits: How many cells were changed by hand after the optimisation.
        derived: The tables that are filled with predictions.
        round_trip: For each equality on an axis that is no input, its largest error at any audit point.
        added: The labels that the base does not have.
        strategy: With `functions`, or a map over modes or categories: all formulas, tables and parameters.
        scalars: The optimised parameters, whether or not they passed. Flash only `parameters`.
        stepped: The labels of the maps with levels, which are not interpolated.
        unaudited: For each function, its largest change from the base beyond the axes and fixed inputs.
        unvisited: For a table of one mode, or with an axis that is not one of `axes`, the cells that no
            measured point reads. For a derived table, its cells outside the measured region.

    Example:
        >>> from kennfeld.calibrate import Calibrate, optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "torque": 100 + spark}
        >>> model = Polynomial(degree=1).fit(data, inputs=["speed", "spark"], outputs=["torque"])
        >>> axes = {"speed": [2000, 4000]}
        >>> maps = {"spark": {"resolution": 1}}
        >>> settings = Calibrate(maximize="torque", limits=["spark <= 30.6"], axes=axes, maps=maps)
        >>> calibration = optimise_maps(model, settings)
        >>> calibration["spark"].values.tolist(), round(calibration.objective)
        ([30.0, 30.0], 130)
    """

    tables: tuple[Map, ...]
    axes: tuple[Channel, ...]
    breakpoints: tuple[Floats, ...]
    audit: Audit
    objective: float
    unsmoothed_objective: float
    smooth_objective: float
    means: dict[str, float]
    cell_objective: Floats
    extrapolated: Flags
    holes: Flags
    binding: NDArray[np.str_]
    converged: bool
    cycles: dict[str, CycleUse]
    base: Base | None
    change_interval: tuple[float, float] | None
    prices: dict[str, float] = field(default_factory=dict)
    relaxations: dict[str, float] = field(default_factory=dict)
    obstacles: tuple[Obstacle, ...] = ()
    sweep: tuple[SweepPoint, ...] = ()
    edits: int = 0
    derived: tuple[Map, ...] = ()
    round_trip: dict[str, float] = field(default_factory=dict)
    added: tuple[str, ...] = ()
    unvisited: dict[str, Flags] = field(default_factory=dict)
    strategy: Strategy | None = None
    stepped: tuple[str, ...] = ()
    unaudited: tuple[UnauditedChange, ...] = ()
    scalars: tuple[Scalar, ...] = ()
    runs: dict[str, CycleRun] = field(default_factory=dict)
    is_warm_started: bool = False

    def _repr_html_(self) -> str:
        if not self.audit.passed:
            return escape(self.failure)
        parts = [table._repr_html_() for table in self.maps]
        parts += [f"<p>{escape(scalar.quantity.header)} = {scalar.value:g}</p>" for scalar in self.scalars]
        return "".join(parts)

    @property
    def maps(self) -> tuple[Map, ...]:
        """The maps to flash. Raises InfeasibleError if they did not pass the audit."""
        if not self.audit.passed:
            raise InfeasibleError(self.failure)
        return (*self.tables, *self.derived)

    @property
    def parameters(self) -> dict[str, float]:
        """By label, the optimised parameters to flash with them. Raises InfeasibleError as `maps` does."""
        if not self.audit.passed:
            raise InfeasibleError(self.failure)
        return {scalar.label: scalar.value for scalar in self.scalars}

    @property
    def flat_values(self) -> Floats:
        """All optimised values as one array. Raises InfeasibleError as `maps` does."""
        return flat_values([*self.maps[: len(self.tables)], *self.scalars])

    @property
    def failure(self) -> str:
        """Which limits cannot be met, where and by how much; empty if the audit passed."""
        if self.audit.passed:
            return ""
        return "\n".join(["The limits cannot be met.", *self.reasons, self.remedy]).rstrip()

    @property
    def reasons(self) -> list[str]:
        """Why the audit failed, a sentence for each finding."""
        lines = [str(limit) for limit in self.audit.unassured]
        if not self.audit.violations:
            return lines
        blocked = {rule for obstacle in self.obstacles for rule in obstacle.shortfalls}
        others = [violation for violation in self.audit.violations if violation.rule not in blocked]
        lines += map(str, self.obstacles)
        local = {limit.text for limit in self.audit.limits}
        if not self.edits and any(violation.rule in local for violation in others):
            lags = "the lags during a cycle, " if self.runs else ""
            lines.append(
                f"No single operating point blocks the following; {lags}the steps between cells, the "
                "rounding or a budget do. In the maps that come closest:"
            )
        lines += [f"{violation}." for violation in others]
        if self.relaxations:
            amounts = " and ".join(f'"{text}" by {amount:.3g}' for text, amount in self.relaxations.items())
            lines.append(f"The smallest relaxation found that lets maps pass: {amounts}.")
        return lines

    @property
    def remedy(self) -> str:
        """What may help against the audit's violations; empty if there are none."""
        if not self.audit.violations:
            return ""
        if self.edits:
            return "Cells were edited by hand; take those edits back."
        if any(violation.rule.startswith(FUNCTION_RULE) for violation in self.audit.violations):
            return (
                "Look for a division by zero, or a root or logarithm of a negative number. If the ECU guards "
                "against it, write that in the function too, as in 1 / max(x, 0.01)."
            )
        remedy = (
            "The maps must stay within the measured settings, so first check whether those reach far enough "
            "there. Else narrow the axes, allow larger steps, or relax the limit or the confidence."
        )
        return " ".join([remedy, *self._remedies_in_time()])

    def _remedies_in_time(self) -> list[str]:
        """For the limits that hold in steady running, and are broken only during a cycle."""
        broken = [
            f'"{limit.text}"'
            for limit in self.audit.limits
            if limit.margin.min() >= 0 > self.audit.margins_in_time.get(limit.text, 0.0)
        ]
        if not broken:
            return []
        remedies = [
            f"Only the cycles break {listing(broken)}. If a limit is meant for steady running alone, name it "
            "in steady_only too; a wider one beside it can bound the peaks."
        ]
        if self.stepped:
            remedies.append(
                f"The levels of {listing(self.stepped)} are chosen for steady running, so others may pass: "
                "pin them near that point, or add a tighter limit and name it in steady_only."
            )
        return remedies

    @property
    def marks(self) -> NDArray[np.str_]:
        """For each cell "extrapolated", "hole" or ""."""
        return np.select([self.extrapolated, self.holes], ["extrapolated", "hole"], "")

    def marks_of(self, table: Map) -> NDArray[np.str_]:
        """The same for the cells of one map. A curve's cell is marked if all along the other axis are."""
        if table.label in self.unvisited:
            return np.where(self.unvisited[table.label], "extrapolated", "")
        names = [axis.name for axis in self.axes]
        own_axes = [names.index(axis.name) for axis in table.axes]
        lies_on = interpolation(table.breakpoints, grid_points(self.breakpoints)[:, own_axes]) == 1

        def throughout(flags: Flags) -> Flags:
            return np.asarray(lies_on.T @ (~flags.ravel()).astype(float) == 0)

        conditions = [throughout(self.extrapolated), throughout(self.holes | self.extrapolated)]
        return np.select(conditions, ["extrapolated", "hole"], "").reshape(table.values.shape)

    def __getitem__(self, name: str) -> Map:
        known = {t.quantity.name: t for t in self.maps} | {t.label: t for t in self.maps}
        if name in self.parameters:
            raise InputError(f'"{name}" is no map', value=name, remedy=f'use .parameters["{name}"]')
        if name not in known:
            raise InputError(f'there is no map "{name}"; {suggestion(name, known)}')
        return known[name]


def calibration_of(
    problem: MapProblem,
    values: Floats,
    *,
    pointwise: Floats,
    smooth: Floats,
    binding: NDArray[np.str_],
    converged: bool,
) -> Calibration:
    """Audit these stored values, and set them beside those of two earlier steps and the base's."""
    grid = problem.grid
    return Calibration(
        **_fields_from_values(problem, values),
        axes=grid.axes,
        breakpoints=grid.breakpoints,
        unsmoothed_objective=_objective_and_means(problem, pointwise)[0],
        smooth_objective=_objective_and_means(problem, smooth)[0],
        extrapolated=~problem.cell_region.supported.reshape(grid.shape),
        binding=binding.reshape(grid.shape),
        converged=converged,
        cycles={name: _cycle_use(problem, trace) for name, trace in problem.traces.items()},
        base=_base(problem),
        added=_added_labels(problem),
        stepped=tuple(table.table.label for table in grid.tables if table.settings.levels),
    )


def edited(calibration: Calibration, problem: MapProblem, settings: Calibrate) -> Calibration:
    """The optimised maps with the `edits` of these settings, audited anew. `problem` is what they solved."""
    count = sum(len(table.edits) for table in settings.optimised)
    if not count:
        return calibration
    grid = problem.grid
    parts = []
    for own, table in zip(settings.optimised, grid.tables, strict=True):
        with located(f"{table.key}: edits"):
            parts.append(given_values(table.table.breakpoints, own.edits))
    edits = np.concatenate(parts)
    optimised = flat_values([*calibration.tables, *calibration.scalars])
    values = np.where(np.isnan(edits), optimised, edits)

    problem = problem.releasing(calibration.extrapolated.ravel())
    if grid.has_base.any():
        still_at_base = grid.has_base & (values == grid.anchor) & (optimised == grid.anchor)
        problem = replace(problem, grid=grid.locked_at_base(still_at_base))
    return replace(
        calibration, **_fields_from_values(problem, values), edits=count, relaxations={}, obstacles=()
    )


def _fields_from_values(problem: MapProblem, values: Floats) -> dict[str, Any]:
    """The fields of a Calibration that follow from the stored values alone, and that an edit renews."""
    grid = problem.grid
    audited = audit(problem, values)
    objective, means = _objective_and_means(problem, values)
    by_cell = problem.means[0].evaluate(grid.looked_up(values)[grid.cell_points])
    filled = [derived.filled(problem.model, grid, values) for derived in problem.derived]
    derived = tuple(table for table, _ in filled)
    strategy = None
    if problem.settings.functions or _runs_over_modes(problem, [*grid.maps(values), *derived]):
        strategy = strategy_of(grid, values, derived)
    return {
        "derived": derived,
        "strategy": strategy,
        "round_trip": _round_trip(problem, audited),
        "tables": grid.maps(values),
        "scalars": grid.scalars(values),
        "audit": audited,
        "unaudited": _unaudited_changes(problem, values),
        "objective": objective,
        "means": means,
        "runs": cycle_runs(problem, values),
        "change_interval": _change_interval(problem, values, objective),
        "unvisited": _unvisited(problem, values) | {table.label: outside for table, outside in filled},
        "cell_objective": by_cell.reshape(grid.shape),
        "holes": audited.holes.ravel()[grid.cell_points].reshape(grid.shape),
    }


def _runs_over_modes(problem: MapProblem, tables: list[Map]) -> bool:
    """Has a table an axis of modes or categories? Exported as a plain map, it would interpolate there."""
    grid = problem.grid
    names = {grid.axes[at].name for at in grid.discrete_axes}
    return any(axis.name in names for table in tables for axis in table.axes)


def _unaudited_changes(problem: MapProblem, values: Floats) -> tuple[UnauditedChange, ...]:
    grid = problem.grid
    if grid.base is None:
        return ()
    with np.errstate(invalid="ignore"):
        changes = grid.settings_around(values) - grid.settings_around(grid.base)
    changes[~np.isfinite(changes)] = 0  # the audit reports a setting without a value
    found = []
    for control, own, is_direct in zip(grid.controls, changes.T, grid.is_direct, strict=True):
        if own.any() and not is_direct:
            largest = int(abs(own).argmax())
            place = grid.surroundings.place(largest)
            found.append(UnauditedChange(setting=control, change=float(own[largest]), place=place))
    return tuple(found)


def _added_labels(problem: MapProblem) -> tuple[str, ...]:
    if problem.settings.base is None:
        return ()
    labels = [*(table.table.label for table in problem.grid.tables), *problem.settings.derived]
    return tuple(label for label in labels if not problem.grid.source.has(label))


def _round_trip(problem: MapProblem, audited: Audit) -> dict[str, float]:
    margins = audited.least_margins
    errors = {}
    for limit in problem.formulas.limits:
        if limit.tolerance and set(limit.excess.names) & set(problem.grid.demand_names):
            errors[limit.text] = float(limit.tolerance - margins[limit.text])
    return errors


def _unvisited(problem: MapProblem, values: Floats) -> dict[str, Flags]:
    grid = problem.grid
    unread = problem.extrapolated_values
    if any(None in table.axes for table in grid.tables):
        points = np.flatnonzero(~problem.cell_region.extrapolated)
        jacobian = grid.jacobian(values, grid.positions[points], grid.at_points[grid.rows(points)])
        unread = unread | (abs(jacobian).sum(axis=0) == 0)
    return {
        table.table.label: part.reshape(table.table.values.shape)
        for table, part in zip(grid.tables, grid.split(unread), strict=True)
        if None in table.axes or grid.source.functions.modes_of(table.table.label)
    }


def _objective_and_means(problem: MapProblem, values: Floats) -> tuple[float, dict[str, float]]:
    """The objective with the user's sign, and each `cycle_mean`."""
    found = totals(problem, values, allowances=False)
    return found.objective * problem.settings.sign, problem.formulas.cycle_means_by_text(found.means)


def _change_interval(problem: MapProblem, values: Floats, objective: float) -> tuple[float, float] | None:
    base = problem.grid.base
    if base is None:
        return None
    change = objective - _objective_and_means(problem, base)[0]
    half_width = Z_OF_90_PERCENT * sigma_of_change(problem, base, values)
    return change - half_width, change + half_width


def _base(problem: MapProblem) -> Base | None:
    values = problem.grid.base
    if values is None:
        return None
    objective, means = _objective_and_means(problem, values)
    return Base(
        tables=problem.grid.maps(values),
        scalars=problem.grid.scalars(values),
        objective=objective,
        means=means,
        audit=audit(problem, values),
        cells_outside=int(problem.cell_region.cells_outside_boundary(values).sum()),
        runs=cycle_runs(problem, values),
    )


def _cycle_use(problem: MapProblem, trace: Trace) -> CycleUse:
    grid = problem.grid
    by_cell = interpolation(grid.breakpoints, trace.positions).T @ trace.weights
    is_outside = ~grid.is_measured(trace.positions, problem.measured_region.region)
    return CycleUse(
        source=trace.table.source,
        by_cell=by_cell.reshape(grid.shape),
        motoring=round(1 - trace.weights.sum(), 9),
        outside=float(trace.weights @ is_outside),
    )
