"""Choosing among candidate settings at many points at once, with the budgets charged for at a price.

This is Lagrangian relaxation. With a price p_j on each budget's excess B_j, the sum F + sum_j p_j B_j is
linearised in the means. It then falls apart into one term for each point, so each point takes its cheapest
candidate on its own. A higher price spends less of a budget, so bisection finds the least price that keeps
it. The prices are set one after another, and the linearisation is renewed after each sweep.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats

_SWEEPS = 3
_BISECTIONS = 18
_MAX_PRICE = 1e3  # in the scales of the objective and the budget; its inverse is the least above zero
_UNDEFINED_COST = 1e12


@dataclass(frozen=True, eq=False)
class Pricing:
    """The Lagrangian of a calibration, point by point.

    Attributes:
        regret: How much worse each candidate is than its point's best, shape (points, candidates).
        scales: How much the candidates typically change the objective, and each budget.
        gradient: What a unit of each mean's formula adds to the regret at each point, shape (means, points).
        prices: Of each budget: the objective gained for a unit of it.
    """

    regret: Floats
    scales: Floats
    gradient: Floats
    prices: Floats


def price(
    formulas: Formulas, values: Floats, weights: Floats, penalty: Floats, reserves: Floats | float = 0.0
) -> Pricing:
    """Find the prices at which each point's cheapest candidate keeps the budgets.

    Args:
        values: Of each mean's formula, shape (means, points, candidates).
        weights: Of each point in each mean, shape (means, points).
        penalty: What each candidate is charged for breaking a local limit, in units of the regret.
        reserves: How much of each budget to leave unspent.
    """
    undefined = ~np.isfinite(values).all(axis=0)
    undefined_cost = np.where(undefined, _UNDEFINED_COST, 0)
    charges = penalty + undefined_cost
    slopes, scales = _slopes_and_scales(formulas, np.where(undefined, np.inf, values), weights)
    values = np.where(undefined, 0, values)
    # A point that hardly counts still takes its best candidate, at the balance of the whole.
    shares = weights + 1e-6 * weights.mean(axis=1, keepdims=True)
    shares = shares / shares.mean(axis=0)
    prices = np.zeros(len(formulas.budgets))

    def gradient() -> Floats:
        return np.asarray((np.r_[1, prices] @ slopes)[:, None] * shares / scales[0])

    def costs() -> Floats:
        return np.asarray(np.einsum("mp,mpc->pc", gradient(), values))

    def chosen_means() -> Floats:
        best = np.argmin(costs() + charges, axis=1)
        return np.asarray(np.sum(weights * values[:, np.arange(len(best)), best], axis=1))

    def excess(budget: int) -> float:
        return float((formulas.totals(chosen_means())[1:] + reserves)[budget])

    def set_price(budget: int) -> None:
        prices[budget] = 0
        if not excess(budget) > 0:
            return
        low, high = np.log([1 / _MAX_PRICE, _MAX_PRICE]) + np.log(scales[0] / scales[1 + budget])
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            prices[budget] = np.exp(middle)
            if excess(budget) <= 0:
                high = middle
            else:
                low = middle
        prices[budget] = np.exp(high)

    if formulas.budgets or len(formulas.means) > 1:
        for _ in range(_SWEEPS):
            for budget in range(len(prices)):
                set_price(budget)
            slopes = formulas.slopes(chosen_means())
    cost = costs() + undefined_cost
    regret = cost - cost.min(axis=1, keepdims=True)
    return Pricing(regret=regret, scales=scales, gradient=gradient(), prices=prices)


def _slopes_and_scales(formulas: Formulas, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of the objective and the budgets: the slopes at the median candidates, and the spread over all.

    `values` are infinite where a candidate has none.
    """
    ordered = np.sort(values, axis=2)
    last_defined = np.maximum(np.isfinite(values[0]).sum(axis=1) - 1, 0)

    def quantile(share: float) -> Floats:
        return np.nan_to_num(ordered[:, np.arange(len(last_defined)), (last_defined * share).astype(int)])

    means = np.sum(weights * quantile(0.5), axis=1)
    slopes = formulas.slopes(means)
    spreads = abs(slopes) @ np.sum(weights * (quantile(0.84) - quantile(0.16)), axis=1) / 2
    sizes = abs(slopes) @ abs(means)
    fallback = np.where(sizes > 0, sizes, 1)
    return slopes, np.where(spreads > 1e-9 * sizes, spreads, fallback)
