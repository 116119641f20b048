"""Maps judged by a cheap simulator instead of by the models that made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.problem import check
from kennfeld.calibrate.maps.random_search import explore
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.cycles import pooled
from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.model import Model

_ROUNDS, _CYCLE_POINTS = 18, 100


@stored("calibration.true_loss")
@dataclass(frozen=True, eq=False)
class TrueLoss:
    """What the maps give on the simulator, beside the best that it can do. Arrays are indexed `[iy, ix]`.

    The best takes each point alone, under the limits and budgets and within the maps' ranges: no
    smoothing, rounding or safety margin.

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
    """
    grid, formulas, traces = check(settings, scope_of(model), model.boundary)
    values, count = np.concatenate([table.values.ravel() for table in calibration.maps]), len(formulas.means)
    inside = ~calibration.extrapolated.ravel()

    def run(x: Floats) -> tuple[Floats, Floats]:
        found = simulated(simulator, model, x, formulas.expressions)
        return found[:count], found[count:]

    whole = {name: run(grid.looked_up(values, t.positions))[0] @ t.weights for name, t in traces.items()}
    means = np.array([0 if m.cycle is None else whole[m.cycle][at] for at, m in enumerate(formulas.means)])
    parts = {None: (grid.cell_positions, inside / inside.sum())} if formulas.over_cells else {}
    named = parts | {name: pooled(t.positions, t.weights, _CYCLE_POINTS) for name, t in traces.items()}
    positions = np.vstack([points for points, _ in named.values()])
    weights = np.array(
        [np.concatenate([w * (m.cycle == n) for n, (_, w) in named.items()]) for m in formulas.means]
    )

    flashed, parts_of = grid.looked_up(values, positions), (grid.split(grid.low), grid.split(grid.high))
    ranges = np.array([p.min() for p in parts_of[0]]), np.array([p.max() for p in parts_of[1]])

    def advance(done: int) -> None:
        progress("Finding the true optimum", done, _ROUNDS)

    clouds, each = (
        explore(run, grid, formulas, weights, flashed, ranges, _ROUNDS, advance),
        np.arange(len(flashed)),
    )
    ours = run(flashed)[0]
    best = np.where(clouds.missed[each, clouds.best] > 0, np.nan, clouds.values[:, each, clouds.best])
    compared = np.isfinite(ours + best).all(axis=0)
    achieved, least = (
        formulas.totals(np.sum((weights * part)[:, compared], axis=1))[0] for part in (ours, best)
    )
    cells = np.full((2, grid.cells), np.nan)
    if formulas.over_cells:
        cells = np.array([ours[0], best[0]])[:, : grid.cells]
    worst: dict[str, Floats] = {}
    for limit, side in zip(formulas.limits, run(grid.looked_up(values)[grid.cell_points])[1], strict=True):
        side = side.reshape(grid.shape)
        worst[limit.text] = np.maximum(side, worst.get(limit.text, side))  # a range or an equality has two
    budgets: dict[str, float] = {}
    for budget, excess in zip(formulas.budgets, formulas.totals(means)[1:], strict=True):
        budgets[budget.text] = float(np.maximum(excess, budgets.get(budget.text, excess)))
    has_share = abs(achieved - least) < abs(least)  # not so for a squared error, which is zero at best
    sign = 1 if settings.maximize is None else -1
    with np.errstate(all="ignore"):
        return TrueLoss(
            achieved=cells[0].reshape(grid.shape),
            best=cells[1].reshape(grid.shape),
            compared=(inside & np.isfinite(cells).all(axis=0)).reshape(grid.shape),
            difference=float(achieved - least),
            percent=float(100 * (achieved - least) / abs(least)) if has_share else np.nan,
            cell_percent=(100 * sign * (cells[0] - cells[1]) / abs(cells[1])).reshape(grid.shape),
            excess=worst,
            budgets=budgets,
            means={
                m.text: float(v) for m, v in zip(formulas.means, means, strict=True) if m.cycle is not None
            },
        )


def simulated(
    simulator: Callable[[Dataset], Dataset], model: Model, x: Floats, formulas: Sequence[Expression]
) -> Floats:
    """Formulas over the model's channels, at the rows `x` of the simulator; shape (formulas, rows)."""
    data = derive(simulator(model.as_data(x)), model.outputs, model.derivations)
    channels = [*model.input_channels, *(response.channel for response in model.responses)]
    values = {channel.name: data.numbers(channel.name, channel.unit) for channel in channels}
    return np.array([formula(values) + np.zeros(len(x)) for formula in formulas])
