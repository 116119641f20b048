"""The next runs to measure: those that are expected to improve the calibration most."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.cycle_means import BACKGROUND
from kennfeld.calibrate.maps.problem import check
from kennfeld.calibrate.maps.random_search import INFEASIBLE, Trials, search_points
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.next_runs.acquisition import acquisition_of, choose_runs
from kennfeld.calibrate.next_runs.bench_space import BenchSpace
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.calibrate.problem.quantities import Constraint, Quantity, scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset, as_dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import grid_points, interpolation
from kennfeld.core.parallel import one_blas_thread
from kennfeld.design.design import Design
from kennfeld.models.base.latent import LatentProcess
from kennfeld.models.model import Model
from kennfeld.models.region.aborts import chance_of_completing, fit_aborts

logger = logging.getLogger(__name__)

MAX_COUNT = 500
PROTECT_CONFIDENCE = 0.99
_MAX_OPERATING_POINTS = 81
_SEARCH_ROUNDS = 8
_SPREAD_CANDIDATES = 300
_MIN_CHANCE = 0.85  # that a run is completed
_OUTWARDS = 0.08  # a run beyond an optimum, by this share of its distance from the middle, encloses it
_UNMEASURED_REGRET = 0.5  # the regret of an operating point that lies outside the measured region


@dataclass(frozen=True, eq=False)
class Suggestion:
    """The next runs, and what the maps stand to gain from runs at all.

    Attributes:
        runs: A run sheet.
        expected_loss_percent: How much worse than the engine's optimum the maps are expected to be for
            what the models do not know yet, as a share of the objective.
        unmeasured_share: The weight of the operating points that lie outside the measured region, of whose
            loss the models know nothing.
    """

    runs: Dataset
    expected_loss_percent: float
    unmeasured_share: float


def suggest(
    model: Model,
    settings: Calibrate,
    count: int,
    *,
    design: Design | None = None,
    runs: Any = None,
    boundary: Any = None,
    protect: Sequence[str] = (),
    seed: int = 0,
) -> Dataset:
    """A run sheet of `count` new points for this calibration.

    Args:
        model: Fitted on the runs so far.
        settings: The calibration that the runs are to improve.
        count: How many runs, from 1 to 500.
        design: The runs keep its ranges, resolutions and constraints. Without one, they stay in the
            measured region, and on the values of any categories, modes and maps with levels.
        runs: All runs so far. One with none of the model's responses was aborted, and is steered clear of.
            Default: the runs that the model was fitted on.
        boundary: The measured boundary of the design, if it has one.
        protect: Limits on the model's channels, such as `"knock <= 1.2"`. The model must be 99% sure that
            a run keeps each.
        seed: Of the candidates, and of the order of the runs.

    Returns:
        A row for each run, with its number and the inputs in the model's units.

    Example:
        >>> import numpy as np
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - 20) ** 2 + np.sin(speed * spark)}
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(minimize="fuel", axes={"speed": [2000, 4000]}, maps={"spark": {}})
        >>> len(suggest(model, settings, 3))
        3
    """
    if isinstance(protect, str):
        protect = [protect]
    allowed = _keeping(model, protect)
    return next_batch(
        model, settings, count, design=design, runs=runs, boundary=boundary, allowed=allowed, seed=seed
    ).runs


def next_batch(
    model: Model,
    settings: Calibrate,
    count: int,
    *,
    design: Design | None,
    runs: Any,
    boundary: Any,
    allowed: Callable[[Floats], Flags],
    seed: int,
) -> Suggestion:
    """As `suggest`, among the rows of model inputs that `allowed` accepts."""
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"count = {count} must lie between 1 and {MAX_COUNT}")
    if runs is not None:
        runs = derive(as_dataset(runs), model.outputs, model.derivations)
    with one_blas_thread():
        space = BenchSpace.of(model, settings, design, boundary, seed)
        return _best_runs(model, settings, space, runs, allowed, count)


def _keeping(model: Model, protect: Sequence[str]) -> Callable[[Floats], Flags]:
    """Tells which rows of model inputs keep these limits with confidence."""
    limits = scope_of(model).limits(protect, place="protect")
    excesses = [Quantity.of(model, limit.excess, PROTECT_CONFIDENCE) for limit in limits]

    def keeps(x: Floats) -> Flags:
        kept = np.ones(len(x), dtype=bool)
        for excess in excesses:
            kept &= excess.evaluate(x) <= 0
        return kept

    return keeps


def _best_runs(
    model: Model,
    settings: Calibrate,
    space: BenchSpace,
    runs: Dataset | None,
    is_allowed: Callable[[Floats], Flags],
    count: int,
) -> Suggestion:
    aborts = _aborts(model, runs)
    grid, formulas, traces = check(settings, scope_of(model), space.hull)
    if grid.demand_names:
        raise InputError(
            f'runs cannot be suggested over "{grid.demand_names[0]}", which is no input of the model',
            remedy="suggest them for a calibration over the model's own inputs",
        )
    means = [Quantity.of(model, mean.expression) for mean in formulas.means]
    limits = [Constraint.of(model, limit, 0.5) for limit in formulas.limits]

    def chances(x: Floats) -> Floats:
        """That a run is completed; zero where it is not allowed, or too risky."""
        allowed = space.contains(x) & _within_map_ranges(grid, x)
        allowed[allowed] = is_allowed(x[allowed])
        chance = np.zeros(len(x))
        chance[allowed] = chance_of_completing(aborts, model.boundary.code(x[allowed]))
        return np.where(chance >= _MIN_CHANCE, chance, 0)

    def evaluate(x: Floats) -> tuple[Floats, Floats]:
        excesses = [np.minimum(limit.excess.evaluate(x) / limit.scale, 1e3) for limit in limits]
        excesses.append(np.where(chances(x) == 0, INFEASIBLE, 0))
        return np.array([mean.evaluate(x) for mean in means]), np.array(excesses)

    axes = _thinned(grid)
    positions = grid_points(axes)
    weights = _weights(formulas, traces, axes)
    logger.info("Searching %d operating points for their optima", len(positions))
    low, high = grid.setting_bounds(positions)
    start = grid.inputs(positions, (low + high) / 2)
    # A cell beyond the design's operating points is served by the nearest of them.
    testable = Boundary(space.hull.points[:, grid.axis_columns])
    start[:, grid.axis_columns] = testable.nearest(positions, np.ones(len(axes), dtype=bool))
    trials = search_points(
        evaluate,
        grid,
        formulas,
        weights=weights,
        start=start,
        low=low,
        high=high,
        rounds=_SEARCH_ROUNDS,
    )
    # `evaluate` gives a forbidden run the excess INFEASIBLE, and the search multiplies it by that again.
    can_be_run = trials.penalty.min(axis=1) < INFEASIBLE**2
    weights = np.where(can_be_run, weights, 0)

    logger.info("Choosing %d runs", count)
    acquisition = acquisition_of(model, formulas, trials, weights)
    optima = trials.best_x
    beyond = space.nearest(optima + _OUTWARDS * (optima - model.boundary.points.mean(axis=0)))
    beyond = np.where(chances(beyond)[:, None] > 0, beyond, space.nearest(optima))
    candidates = np.vstack([beyond, space.nearest(acquisition.x), space.pool[: _SPREAD_CANDIDATES + count]])
    outside = _OptimaOutside(model, grid, means, trials, weights.mean(axis=0))
    chosen = choose_runs(
        model,
        acquisition,
        candidates,
        chances=chances(candidates),
        further_savings=outside.losses,
        count=count,
    )
    loss = trials.pricing.scales[0] * (acquisition.costs.sum() + outside.predicted_loss)
    objective = formulas.totals(np.sum(weights * np.where(weights > 0, trials.best_values, 0), axis=1))[0]
    with np.errstate(all="ignore"):
        percent = float(100 * loss / abs(objective))
    return Suggestion(
        runs=space.run_sheet(chosen, runs),
        expected_loss_percent=percent,
        unmeasured_share=outside.unmeasured_share,
    )


def _within_map_ranges(grid: Grid, x: Floats) -> Flags:
    within = np.ones(len(x), dtype=bool)
    for column, table in zip(grid.columns, grid.direct_tables, strict=True):
        if table:
            low, high = table.allowed.ends
            within &= (low <= x[:, column]) & (x[:, column] <= high)
    return within


def _weights(formulas: Formulas, traces: Mapping[str, Trace], axes: tuple[Floats, ...]) -> Floats:
    """Of each point of these axes in each mean."""
    count = len(grid_points(axes))
    even = np.full(count, 1 / count)
    weights = []
    for mean in formulas.means:
        if mean.cycle is None:
            weights.append(even)
        else:
            trace = traces[mean.cycle]
            weights.append(interpolation(axes, trace.positions).T @ trace.weights + BACKGROUND * even)
    return np.array(weights)


def _aborts(model: Model, runs: Dataset | None) -> LatentProcess | None:
    """The classifier of these runs, or else the model's own."""
    if runs is None:
        return model.evidence.aborts if model.evidence else None
    x = model.input_matrix(runs)
    known = ~np.isnan(x).any(axis=1)
    aborted = np.asarray(np.isnan(runs.matrix(model.outputs)).all(axis=1))
    return fit_aborts(model.boundary.code(x[known]), aborted[known])


def _thinned(grid: Grid) -> tuple[Floats, ...]:
    """Evenly chosen breakpoints, few enough to search."""
    max_count = round(_MAX_OPERATING_POINTS ** (1 / len(grid.breakpoints)))
    axes = []
    for axis in grid.breakpoints:
        picks = np.linspace(0, len(axis) - 1, min(max_count, len(axis)))
        axes.append(axis[picks.round().astype(int)])
    return tuple(axes)


class _OptimaOutside:
    """What each operating point loses because its optimum lies outside the measured region."""

    def __init__(
        self, model: Model, grid: Grid, means: list[Quantity], trials: Trials, importance: Floats
    ) -> None:
        self._runs = model.boundary.points
        self._is_control = grid.is_control
        self._means = means
        self._gradient = trials.pricing.gradient
        self._optima = trials.best_x
        self._importance = importance
        self._is_outside = ~model.region().contains(self._optima)
        self._present_regret, self._is_unmeasured = self._regrets(self._runs)

    @property
    def predicted_loss(self) -> float:
        """Over the operating points that were measured, by what the models say."""
        return float(self._importance @ np.where(self._is_unmeasured, 0, self._present_regret))

    @property
    def unmeasured_share(self) -> float:
        """The weight of the operating points that were not."""
        return float(self._importance @ self._is_unmeasured)

    def losses(self, added: Floats) -> Floats:
        """The region is taken to grow as the hull of the runs does when these are added."""
        regret, is_unmeasured = self._regrets(np.vstack([self._runs, added]))
        return np.asarray(self._importance * (regret + _UNMEASURED_REGRET * is_unmeasured))

    def _regrets(self, runs: Floats) -> tuple[Floats, Flags]:
        """Of each optimum's nearest setting in the hull of the runs, and where that hull has none."""
        held = ~self._is_control
        hull = Boundary(runs)
        nearest = hull.nearest(self._optima, self._is_control)
        is_unmeasured = (abs(nearest - self._optima) / hull.span)[:, held].max(axis=1) > 1e-3
        nearest[:, held] = self._optima[:, held]
        changes = np.array([mean.evaluate(nearest) - mean.evaluate(self._optima) for mean in self._means])
        regret = np.minimum(abs(np.nan_to_num(np.sum(self._gradient * changes, axis=0))), 2)
        return np.where(self._is_outside, regret, 0), self._is_outside & is_unmeasured
