"""Maps judged by a cheap simulator instead of by the models that made them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.problem import check
from kennfeld.calibrate.maps.random_search import search_points
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.cycles import Trace, pooled
from kennfeld.calibrate.problem.formulas import Formulas, worst_sides
from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.model import Model

_SEARCH_ROUNDS = 18
_MAX_CYCLE_POINTS = 100


@stored("calibration.true_loss")
@dataclass(frozen=True, eq=False)
class TrueLoss:
    """What the maps give on the simulator, beside the best that it can do. Arrays are indexed `[iy, ix]`.

    The best takes each point alone, under the limits and budgets and within the maps' ranges: no
    smoothing, rounding or safety margin. `true_loss` makes it, and has an example.

    Attributes:
        achieved: The objective in each cell with the maps' values; NaN for an objective over a cycle.
        best: The same at best. NaN also where nothing meets the limits.
        compared: The cells that count: in the measured region, and with both figures.
        difference: How much worse the objective is than at best, over those cells or over the cycle.
        percent: The same as a share of the best; NaN where that is too near zero.
        cell_percent: The same for each cell; negative where the maps gain by breaking a limit.
        excess: For each limit, by how much each cell is beyond it; at most zero where it holds.
        budgets: The same for each limit over a cycle.
        means: Each `cycle_mean`.
    """

    achieved: Floats
    best: Floats
    compared: Flags
    difference: float
    percent: float
    cell_percent: Floats
    excess: dict[str, Floats]
    budgets: dict[str, float]
    means: dict[str, float]


def true_loss(
    calibration: Calibration,
    model: Model,
    settings: Calibrate,
    simulator: Callable[[Dataset], Dataset],
    *,
    progress: Progress = silent,
) -> TrueLoss:
    """Run the maps on `simulator`, such as `engine.run`, and search it for each point's optimum.

    The search takes about 800 runs a point. For it, a cycle is pooled into at most 100 points.

    Args:
        calibration: Maps that passed their audit.
        model: The model that they were optimised on.
        settings: The settings that they were optimised with.
        simulator: From a table of the model's inputs to one with its inputs and outputs.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        What the maps achieve and lose, in the objective's unit and in percent, and how they keep the limits.

    Example:
        >>> import numpy as np
        >>> from kennfeld.calibrate import optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> def engine(x):
        ...     fuel = 250 + (x["spark"] - 20) ** 2
        ...     return Dataset({"speed": x["speed"], "spark": x["spark"], "fuel": fuel})
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = engine({"speed": speed, "spark": spark})
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(minimize="fuel", axes={"speed": [2000, 4000]}, maps={"spark": {}})
        >>> true_loss(optimise_maps(model, settings), model, settings, engine).percent < 0.01
        True
    """
    grid, formulas, traces = check(settings, scope_of(model), model.boundary)
    values = calibration.flat_values
    inside = ~calibration.extrapolated.ravel()

    def run(x: Floats) -> tuple[Floats, Floats]:
        """Each mean's formula, and each limit's excess."""
        found = simulated(simulator, model, x, formulas.expressions, grid.demand_names)
        return found[: len(formulas.means)], found[len(formulas.means) :]

    means = np.zeros(len(formulas.means))
    for name, trace in traces.items():
        over_cycle = run(grid.looked_up(values, trace.positions))[0] @ trace.weights
        means = np.where([mean.cycle == name for mean in formulas.means], over_cycle, means)

    positions, weights = _points_to_search(grid, formulas, traces, inside)
    flashed = grid.looked_up(values, positions)
    trials = search_points(
        run,
        grid,
        formulas,
        weights=weights,
        start=flashed,
        low=grid.cell_bounds[0].min(axis=0),
        high=grid.cell_bounds[1].max(axis=0),
        rounds=_SEARCH_ROUNDS,
        on_round=lambda done: progress("Finding the true optimum", done, _SEARCH_ROUNDS),
    )
    achieved, _ = run(flashed)
    breaks_a_limit = trials.penalty[np.arange(len(flashed)), trials.best] > 0
    best = np.where(breaks_a_limit, np.nan, trials.best_values)

    compared = np.isfinite(achieved + best).all(axis=0)
    achieved_total = formulas.totals(np.sum((weights * achieved)[:, compared], axis=1))[0]
    best_total = formulas.totals(np.sum((weights * best)[:, compared], axis=1))[0]
    difference = float(achieved_total - best_total)
    percent = np.nan
    if abs(difference) < abs(best_total):  # not so for a squared error, which is zero at best
        percent = float(100 * difference / abs(best_total))

    cell_achieved = np.full(grid.shape, np.nan)
    cell_best = np.full(grid.shape, np.nan)
    if formulas.over_cells:
        cell_achieved = achieved[0, : grid.cell_count].reshape(grid.shape)
        cell_best = best[0, : grid.cell_count].reshape(grid.shape)
    with np.errstate(all="ignore"):
        cell_percent = 100 * settings.sign * (cell_achieved - cell_best) / abs(cell_best)

    _, cell_excess = run(grid.looked_up(values)[grid.cell_points])
    excess = worst_sides(formulas.limits, cell_excess)
    budgets = worst_sides(formulas.budgets, formulas.totals(means)[1:])
    return TrueLoss(
        achieved=cell_achieved,
        best=cell_best,
        compared=inside.reshape(grid.shape) & np.isfinite(cell_achieved) & np.isfinite(cell_best),
        difference=difference,
        percent=percent,
        cell_percent=cell_percent,
        excess={text: by_cell.reshape(grid.shape) for text, by_cell in excess.items()},
        budgets={text: float(amount) for text, amount in budgets.items()},
        means=formulas.cycle_means_by_text(means),
    )


def _points_to_search(
    grid: Grid, formulas: Formulas, traces: Mapping[str, Trace], inside: Flags
) -> tuple[Floats, Floats]:
    """The cells, if the objective is over them, and the pooled cycles; with their weights in each mean."""
    by_cycle: dict[str | None, tuple[Floats, Floats]] = {}
    if formulas.over_cells:
        by_cycle[None] = (grid.cell_positions, inside / inside.sum())
    for name, trace in traces.items():
        by_cycle[name] = pooled(trace.positions, trace.weights, _MAX_CYCLE_POINTS)
    weights = []
    for mean in formulas.means:
        parts = [np.where(cycle == mean.cycle, own, 0) for cycle, (_, own) in by_cycle.items()]
        weights.append(np.concatenate(parts))
    return np.vstack([positions for positions, _ in by_cycle.values()]), np.array(weights)


def simulated(
    simulator: Callable[[Dataset], Dataset],
    model: Model,
    x: Floats,
    formulas: Sequence[Expression],
    demands: Sequence[str] = (),
) -> Floats:
    """Formulas over the model's channels, at the rows `x` of the simulator; shape (formulas, rows)."""
    count = len(model.inputs)
    data = derive(simulator(model.as_data(x[:, :count])), model.outputs, model.derivations)
    channels = [*model.input_channels, *(response.channel for response in model.responses)]
    values = {channel.name: data.numbers(channel.name, channel.unit) for channel in channels}
    values |= dict(zip(demands, x[:, count:].T, strict=True))
    return np.array([formula(values) + np.zeros(len(x)) for formula in formulas])
