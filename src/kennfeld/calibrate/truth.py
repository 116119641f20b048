"""Maps judged by a cheap simulator instead of by the models that made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.grid import Grid
from kennfeld.calibrate.optimiser import Calibration
from kennfeld.calibrate.problem import check
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.expressions import Expression
from kennfeld.core.progress import Progress, silent
from kennfeld.models.model import Model

_FIRST_SAMPLE, _SAMPLE, _ROUNDS = 256, 32, 16
_FIRST_RADIUS, _SHRINKING = 0.2, 0.78  # of each control's range

_Judge = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class TrueLoss:
    """What the maps give on the simulator, beside the best that it can do. Arrays are indexed `[iy, ix]`.

    Attributes:
        achieved: The objective in each cell with the maps' values.
        best: The same with the best values found for that cell alone, under the limits and within the
            maps' ranges: no smoothing, rounding or safety margin. NaN where nothing meets the limits.
        compared: The cells that count: in the measured region, and with both figures.
        percent: How much worse the mean of `achieved` is than that of `best`, over those cells.
        cell_percent: The same for each cell; negative where the maps gain by breaking a limit.
        excess: For each limit, by how much each cell is beyond it; at most zero where it holds.
    """

    achieved: Floats
    best: Floats
    compared: Flags
    percent: float
    cell_percent: Floats
    excess: dict[str, Floats]


def true_loss(
    calibration: Calibration,
    model: Model,
    settings: Calibrate,
    simulator: Callable[[Dataset], Dataset],
    *,
    progress: Progress = silent,
) -> TrueLoss:
    """Run the maps on `simulator`, such as `engine.run`, and search it for each cell's optimum.

    The search takes about 800 runs a cell.
    """
    grid, objective, limits = check(
        settings, model.input_channels, model.outputs, model.boundary, model.derivations
    )
    cells = grid.cell_points

    def judge(controls: Floats) -> tuple[Floats, Floats]:
        """For controls (cells, trials, maps): the objective (cells, trials), and each limit's excess."""
        x = grid.inputs(np.repeat(cells, controls.shape[1]), controls.reshape(-1, controls.shape[2]))
        found = simulated(simulator, model, x, [objective, *(limit.excess for limit in limits)])
        stacked = np.reshape(found, (-1, *controls.shape[:2]))
        return stacked[0], stacked[1:]

    flashed = np.column_stack([table.values.ravel() for table in calibration.maps])
    achieved, excess = (part[..., 0] for part in judge(flashed[:, None]))
    best = _search(judge, grid, flashed, progress)
    compared = ~calibration.extrapolated.ravel() & np.isfinite(achieved) & np.isfinite(best)
    sign = 1 if settings.maximize is None else -1
    worst: dict[str, Floats] = {}
    for limit, side in zip(limits, excess.reshape(-1, *grid.shape), strict=True):
        worst[limit.text] = np.maximum(side, worst.get(limit.text, side))  # a range or an equality has two
    with np.errstate(all="ignore"):
        return TrueLoss(
            achieved=sign * achieved.reshape(grid.shape),
            best=sign * best.reshape(grid.shape),
            compared=compared.reshape(grid.shape),
            percent=float(100 * (achieved - best)[compared].sum() / abs(best[compared].sum())),
            cell_percent=(100 * (achieved - best) / abs(best)).reshape(grid.shape),
            excess=worst,
        )


def simulated(
    simulator: Callable[[Dataset], Dataset], model: Model, x: Floats, formulas: Sequence[Expression]
) -> Floats:
    """Formulas over the model's channels, at the rows `x` of the simulator; shape (formulas, rows)."""
    data = derive(simulator(model.as_data(x)), model.outputs, model.derivations)
    channels = [*model.input_channels, *(response.channel for response in model.responses)]
    values = {channel.name: data.numbers(channel.name, channel.unit) for channel in channels}
    return np.array([formula(values) for formula in formulas])


def _search(judge: _Judge, grid: Grid, flashed: Floats, progress: Progress) -> Floats:
    """Each cell's least objective under the limits: a sample of the ranges, then ever smaller clouds.

    Two clouds run side by side, one from the best of the sample and one from the maps' own values.
    """
    from scipy.stats import qmc

    cells, span, random = np.arange(len(flashed)), grid.high - grid.low, np.random.default_rng(0)

    def winners(trials: Floats) -> tuple[Floats, Floats]:
        objective, excess = judge(trials)
        beyond = np.nan_to_num(np.maximum(excess, 0).sum(axis=0) + 0 * objective, nan=np.inf)
        at = np.lexsort((objective, beyond))[:, 0]
        return trials[cells, at], np.where(beyond[cells, at] > 0, np.nan, objective[cells, at])

    sample = grid.low + span * qmc.Sobol(len(span), seed=0).random(_FIRST_SAMPLE)
    centres, best = [winners(np.tile(sample, (len(cells), 1, 1)))[0], flashed], np.full(len(cells), np.nan)
    for done in range(_ROUNDS):
        progress("Finding the true optimum", done, _ROUNDS)
        for at, centre in enumerate(centres):
            steps = (
                random.normal(size=(len(cells), _SAMPLE // 2, len(span))) * _FIRST_RADIUS * _SHRINKING**done
            )
            steps[:, 0] = 0
            # Along a limit few random steps gain, so some trials head for the other cloud, and past it.
            steps[:, 1:4] = ((centres[1 - at] - centre) / span)[:, None] * np.array([[0.5], [1.5], [-0.7]])
            centres[at], found = winners(np.clip(centre[:, None] + span * steps, grid.low, grid.high))
            best = np.fmin(best, found)
    progress("Finding the true optimum", _ROUNDS, _ROUNDS)
    return best
