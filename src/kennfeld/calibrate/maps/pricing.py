"""Choosing among candidate settings at many points at once, with the budgets charged for at a price."""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats

_SWEEPS, _HALVINGS, _DEAREST = 3, 18, 1e3
_UNDEFINED = 1e12


@dataclass(frozen=True, eq=False)
class Pricing:
    """The Lagrangian of a calibration, point by point.

    Attributes:
        regret: How much worse each candidate is than its point's best, shape (points, candidates).
        scales: How much the candidates typically change the objective, and each budget.
        pulls: What a unit of each mean's formula adds to the regret at each point, shape (means, points).
        prices: Of each budget: the objective gained for a unit of it.
    """

    regret: Floats
    scales: Floats
    pulls: Floats
    prices: Floats


def price(
    formulas: Formulas, values: Floats, weights: Floats, missed: Floats, reserves: Floats | float = 0.0
) -> Pricing:
    """Find the prices at which each point's cheapest candidate keeps the budgets.

    Args:
        values: Of each mean's formula, shape (means, points, candidates).
        weights: Of each point in each mean, shape (means, points).
        missed: What each candidate is charged for breaking a local limit, in units of the regret.
        reserves: How much of each budget to leave unspent.
    """
    undefined = ~np.isfinite(values).all(axis=0)
    values = np.where(undefined, 0, values)
    ordered = np.sort(np.where(undefined, np.inf, values), axis=2)
    last = np.maximum((~undefined).sum(axis=1) - 1, 0)
    each = np.arange(values.shape[1])
    low, middle, high = (np.nan_to_num(ordered[:, each, (last * q).astype(int)]) for q in (0.16, 0.5, 0.84))
    means = np.sum(weights * middle, axis=1)
    slopes = formulas.slopes(means)
    scales, sizes = abs(slopes) @ np.sum(weights * (high - low), axis=1) / 2, abs(slopes) @ abs(means)
    scales = np.where(scales > 1e-9 * sizes, scales, np.where(sizes > 0, sizes, 1))
    # A point that hardly counts still takes its best candidate, at the balance of the whole.
    shares = weights + 1e-6 * weights.mean(axis=1, keepdims=True)
    shares = shares / shares.mean(axis=0)
    prices, charged = np.zeros(len(scales) - 1), missed + _UNDEFINED * undefined

    def pulls() -> Floats:
        return np.asarray((np.r_[1, prices] @ slopes)[:, None] * shares / scales[0])

    def chosen_means() -> Floats:
        best = np.argmin(np.einsum("mp,mpc->pc", pulls(), values) + charged, axis=1)
        return np.asarray(np.sum(weights * values[:, each, best], axis=1))

    def overspent() -> Floats:
        return np.asarray(formulas.totals(chosen_means())[1:] + reserves)

    for _ in range(_SWEEPS if len(prices) or len(means) > 1 else 0):
        for at in range(len(prices)):
            prices[at], bracket = 0, np.log([1 / _DEAREST, _DEAREST]) + np.log(scales[0] / scales[1 + at])
            for _ in range(_HALVINGS if overspent()[at] > 0 else 0):
                prices[at] = np.exp(bracket.mean())
                bracket[int(overspent()[at] <= 0)] = bracket.mean()
                prices[at] = np.exp(bracket[1])
        slopes = formulas.slopes(chosen_means())
    cost = np.einsum("mp,mpc->pc", pulls(), values) + _UNDEFINED * undefined
    return Pricing(cost - cost.min(axis=1, keepdims=True), scales, pulls(), prices)
