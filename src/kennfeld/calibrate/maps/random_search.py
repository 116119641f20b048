"""Each operating point's best setting without derivatives: a sample of the ranges, then shrinking clouds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.pricing import Pricing, price
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats, Integers

_FIRST_SAMPLE, _SAMPLE = 256, 16
_FIRST_RADIUS, _SHRINKING = 0.2, 0.78  # of each control's range
FORBIDDEN = 1e6

# From rows of model inputs to each mean's formula and each limit's excess, one column a row.
Judge = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Clouds:
    """Everything that was tried.

    Attributes:
        x: Model inputs, shape (points, trials, inputs).
        values: Each mean's formula, shape (means, points, trials).
        missed: Zero where a trial keeps the limits, else above `FORBIDDEN`.
    """

    x: Floats
    values: Floats
    missed: Floats
    pricing: Pricing

    @property
    def best(self) -> Integers:
        """Each point's best trial."""
        return np.asarray(np.argmin(self.pricing.regret + self.missed, axis=1))


def explore(
    judge: Judge,
    grid: Grid,
    formulas: Formulas,
    weights: Floats,
    start: Floats,
    ranges: tuple[Floats, Floats],
    rounds: int,
    advance: Callable[[int], None] = lambda _: None,
) -> Clouds:
    """Two clouds run side by side, one from the best of the sample and one from `start`.

    Args:
        weights: Of each point in each mean.
        start: Model inputs, a row for each point.
        ranges: The least and the greatest settings; for all points, or a row for each.
    """
    from scipy.stats import qmc

    each, random = np.arange(len(start)), np.random.default_rng(0)
    low, high = (np.broadcast_to(end, (len(start), grid.width))[:, None] for end in ranges)
    tried: list[tuple[Floats, Floats, Floats]] = []
    owners: list[int] = []

    def attempt(shares: Floats, cloud: int) -> None:
        x = start[:, None].repeat(shares.shape[1], axis=1)
        x[..., grid.columns] = low + (high - low) * np.clip(shares, 0, 1)
        for at in np.flatnonzero(grid.discrete):
            x[..., grid.columns[at]] = grid.controls[at].rounded(x[..., grid.columns[at]])
        values, excess = judge(x.reshape(-1, x.shape[2]))
        beyond = np.minimum(np.nan_to_num(np.maximum(excess, 0).sum(axis=0), nan=FORBIDDEN), FORBIDDEN)
        missed = FORBIDDEN * ((beyond > 0) + beyond)
        tried.append((x, values.T.reshape(*x.shape[:2], -1), missed.reshape(x.shape[:2])))
        owners.extend([cloud] * shares.shape[1])

    def shares_of(x: Floats) -> Floats:
        return np.asarray((x[:, None, grid.columns] - low) / np.maximum(high - low, 1e-300))

    attempt(qmc.Sobol(grid.width, seed=0).random(_FIRST_SAMPLE)[None], 0)
    attempt(shares_of(start), 1)
    for done in range(rounds + 1):
        advance(done)
        x, values, missed = (np.concatenate(part, axis=1) for part in zip(*tried, strict=True))
        values = np.ascontiguousarray(values.transpose(2, 0, 1))
        clouds = Clouds(x, values, missed, price(formulas, values, weights, missed))
        merit = clouds.pricing.regret + missed
        centres = [
            shares_of(x[each, np.where(np.equal(owners, at), merit, np.inf).argmin(axis=1)]) for at in (0, 1)
        ]
        for at, centre in enumerate(centres if done < rounds else ()):
            steps = random.normal(size=(len(each), _SAMPLE, grid.width)) * _FIRST_RADIUS * _SHRINKING**done
            # Along a limit few random steps gain, so some trials head for the other cloud, and past it.
            steps[:, :3] = (centres[1 - at] - centre) * np.array([[0.5], [1.5], [-0.7]])
            attempt(centre + steps, at)
    return clouds
