"""Each operating point's best setting without derivatives: a wide sample, then ever smaller random steps.

All points are searched at once, since a budget couples them; see `lagrangian`. `search_points` serves the
next runs and the true loss. `obstacles` takes the same `random_steps`, and `start` the same `Trials`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.lagrangian import Pricing, price
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats, Integers

INFEASIBLE = 1e6  # the least penalty in `search_points` for a trial that breaks a limit

_FIRST_TRIALS = 256
_TRIALS_PER_ROUND = 16
_FIRST_RADIUS = 0.2  # of each control's range
_SHRINKING = 0.78  # of the radius, in each round
# Along a limit few random steps gain, so some trials go this share of the way to the other search's best.
_CROSSOVER = np.array([[0.5], [1.5], [-0.7]])

# From rows of model inputs to each mean's formula and each limit's excess, with a column for each row.
Evaluator = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Trials:
    """Settings that were tried at each point, and how they rank.

    Attributes:
        x: Model inputs, shape (points, trials, inputs).
        values: Each mean's formula, shape (means, points, trials).
        penalty: For breaking limits; zero where a trial keeps them. Shape (points, trials).
    """

    x: Floats
    values: Floats
    penalty: Floats
    pricing: Pricing

    @property
    def merit(self) -> Floats:
        """Less is better."""
        return self.pricing.regret + self.penalty

    @property
    def best(self) -> Integers:
        """Each point's best trial."""
        return np.asarray(np.argmin(self.merit, axis=1))

    @property
    def best_x(self) -> Floats:
        return self.x[np.arange(len(self.x)), self.best]

    @property
    def best_values(self) -> Floats:
        return self.values[:, np.arange(len(self.x)), self.best]


def random_steps(
    random: np.random.Generator,
    shape: tuple[int, int, int],
    *,
    round_number: int,
    shrinking: float,
    span: Floats | float = 1.0,
) -> Floats:
    """Normal steps of the shape (points, trials, controls), whose radius shrinks from round to round."""
    return np.asarray(random.normal(size=shape) * span * _FIRST_RADIUS * shrinking**round_number)


def search_points(
    evaluate: Evaluator,
    grid: Grid,
    formulas: Formulas,
    *,
    weights: Floats,
    start: Floats,
    low: Floats,
    high: Floats,
    rounds: int,
    on_round: Callable[[int], None] = lambda _: None,
) -> Trials:
    """Two searches run side by side, one from the best of a Sobol sample and one from `start`.

    Args:
        weights: Of each point in each mean.
        start: Model inputs, a row for each point.
        low: The least settings; for all points, or a row for each.
        high: The greatest settings, likewise.
    """
    from scipy.stats import qmc

    point_count = len(start)
    low = np.broadcast_to(low, (point_count, grid.control_count))[:, None]
    high = np.broadcast_to(high, (point_count, grid.control_count))[:, None]
    batches: list[tuple[Floats, Floats, Floats]] = []
    search_of_trial: list[int] = []

    def try_out(shares: Floats, search: int) -> None:
        """`shares` of the ranges have the shape (points, trials, controls)."""
        x = start[:, None].repeat(shares.shape[1], axis=1)
        x[..., grid.columns] = grid.on_levels(low + (high - low) * np.clip(shares, 0, 1))
        values, excess = evaluate(x.reshape(-1, x.shape[2]))
        violation = np.nan_to_num(np.maximum(excess, 0).sum(axis=0), nan=INFEASIBLE)
        violation = np.minimum(violation, INFEASIBLE)
        penalty = INFEASIBLE * np.where(violation > 0, 1 + violation, 0)
        batches.append((x, values.T.reshape(*x.shape[:2], -1), penalty.reshape(x.shape[:2])))
        search_of_trial.extend([search] * shares.shape[1])

    def ranked() -> Trials:
        x, values, penalty = (np.concatenate(part, axis=1) for part in zip(*batches, strict=True))
        values = np.ascontiguousarray(values.transpose(2, 0, 1))
        return Trials(x=x, values=values, penalty=penalty, pricing=price(formulas, values, weights, penalty))

    def shares_of(x: Floats) -> Floats:
        return np.asarray((x[:, None, grid.columns] - low) / np.maximum(high - low, 1e-300))

    def best_of(search: int, trials: Trials) -> Floats:
        merit = np.where(np.equal(search_of_trial, search), trials.merit, np.inf)
        return shares_of(trials.x[np.arange(point_count), merit.argmin(axis=1)])

    try_out(qmc.Sobol(grid.control_count, seed=0).random(_FIRST_TRIALS)[None], search=0)
    try_out(shares_of(start), search=1)
    random = np.random.default_rng(0)
    shape = (point_count, _TRIALS_PER_ROUND, grid.control_count)
    for round_number in range(rounds):
        on_round(round_number)
        trials = ranked()
        centres = [best_of(0, trials), best_of(1, trials)]
        for search, centre in enumerate(centres):
            steps = random_steps(random, shape, round_number=round_number, shrinking=_SHRINKING)
            steps[:, : len(_CROSSOVER)] = (centres[1 - search] - centre) * _CROSSOVER
            try_out(centre + steps, search)
    on_round(rounds)
    return ranked()
