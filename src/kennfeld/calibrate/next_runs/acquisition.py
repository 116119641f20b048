"""What a calibration loses by what its models do not know yet.

Three things cost: taking the wrong setting where rivals nearly tie, the margin that a limit or budget needs
for its confidence, and an optimum that lies outside the measured region.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.maps.problem import Constraint
from kennfeld.calibrate.maps.random_search import FORBIDDEN, Clouds
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Floats
from kennfeld.models.model import Model

_SHORTLIST, _RIVALS = 120, 5
_Z = 1.28  # margins are valued at 90% confidence, whatever the calibration's


class Doubts:
    """The covariance of each response's standardised errors, as a planner should take it."""

    def __init__(self, model: Model) -> None:
        self._code = model.boundary.code
        self._responses = {
            r.channel.name: replace(r, regressor=r.regressor.smooth().with_capped_length_scales())
            for r in model.responses
        }

    def __call__(self, name: str, x: Floats) -> Floats:
        """Between the rows of `x`."""
        return self._responses[name].covariance_with(self._code(x))(self._code(x))


@dataclass(frozen=True, eq=False)
class Stakes:
    """Weighted sums of the models' errors. Each costs in proportion to its standard deviation.

    Attributes:
        x: The model inputs at which the errors are taken: first each operating point's optimum.
        weights: By response, the weight of each standardised error in each sum; shape (sums, rows of x).
        costs: What each sum costs now, in the objective's scale.
    """

    x: Floats
    weights: dict[str, Floats]
    costs: Floats
    doubts: Doubts


def stakes(model: Model, formulas: Formulas, clouds: Clouds, weights: Floats) -> Stakes:
    """The sums for these candidate settings. `weights` are those of each operating point in each mean."""
    means = [Quantity.of(model, mean.expression) for mean in formulas.means]
    importance, points = weights.mean(axis=0), len(clouds.x)
    rivals, regrets = _rivals(doubts := Doubts(model), means, clouds)
    x = np.vstack([clouds.x[np.arange(points), clouds.best], rivals.reshape(-1, rivals.shape[2])])
    owner = np.r_[np.arange(points), np.arange(points).repeat(_RIVALS)]
    eye, sums, costs = np.eye(len(x)), list[dict[str, Floats]](), list[Floats]()

    differences = eye[points:] - eye[owner[points:]]
    sums.append(
        {name: differences * s for name, s in _slopes(means, clouds.pricing.pulls[:, owner], x).items()}
    )
    costs.append(importance[owner[points:]] * regrets.ravel())
    for limit in formulas.limits:
        constraint = Constraint.of(model, limit, 0.9)
        quantity = replace(constraint.excess, z=_Z)
        slopes = _slopes([quantity], np.ones((1, len(x))), x)
        sums.append({name: eye[:points] * slope for name, slope in slopes.items()})
        costs.append(importance * _cost_of_margin(quantity, clouds))
    totals = formulas.slopes(np.sum(weights * clouds.values[:, np.arange(points), clouds.best], axis=1))
    for pull, price in zip(totals[1:], clouds.pricing.prices, strict=True):
        slopes = _slopes(means, pull[:, None] * weights[:, owner] * (np.arange(len(x)) < points), x)
        sums.append({name: slope[None] for name, slope in slopes.items()})
        variance = sum(s @ doubts(name, x) @ s for name, s in slopes.items())
        costs.append(np.array([_Z * np.sqrt(max(variance, 0)) * price / clouds.pricing.scales[0]]))
    names = dict.fromkeys(name for part in sums for name in part)
    stacked = {
        name: np.vstack(
            [part.get(name, np.zeros((len(cost), len(x)))) for part, cost in zip(sums, costs, strict=True)]
        )
        for name in names
    }
    return Stakes(x, stacked, np.concatenate(costs), doubts)


def _slopes(quantities: list[Quantity], factors: Floats, x: Floats) -> dict[str, Floats]:
    """By response, how a weighted sum of the quantities moves with its standardised error at each row."""
    slopes: dict[str, Floats] = {}
    for quantity, factor in zip(quantities, factors, strict=True):
        for response, slope in zip(quantity.responses, quantity.moments(x)[1], strict=True):
            name = response.channel.name
            slopes[name] = slopes.get(name, 0) + factor * np.nan_to_num(slope, posinf=0, neginf=0)
    return slopes


def _rivals(doubts: Doubts, means: list[Quantity], clouds: Clouds) -> tuple[Floats, Floats]:
    """The settings that are most likely to beat each point's optimum, and each one's share of that regret."""
    merit = clouds.pricing.regret + clouds.missed
    order = np.argsort(merit, axis=1, kind="stable")[:, : 2 * _SHORTLIST : 2]
    each = np.arange(len(order))[:, None]
    x, gaps = clouds.x[each, order], merit[each, order] - merit[each, order[:, :1]]
    slopes = _slopes(means, clouds.pricing.pulls.repeat(order.shape[1], axis=1), x.reshape(-1, x.shape[2]))
    variance = np.zeros(order.shape)
    for name, slope in slopes.items():
        for point, own in enumerate(slope.reshape(order.shape)):
            joint = doubts(name, x[point]) * np.outer(own, own)
            variance[point] += joint.diagonal() + joint[0, 0] - 2 * joint[0]
    sigma = np.sqrt(np.maximum(variance, 1e-18))
    # The expected improvement grows by this much for each share by which sigma does.
    regret = sigma * np.exp(-0.5 * np.minimum(gaps / sigma, 30) ** 2) / np.sqrt(2 * np.pi)
    top = np.argsort(-regret, axis=1, kind="stable")[:, : 3 * _RIVALS : 3]
    return x[each, top], regret[each, top] * 2 / _RIVALS


def _cost_of_margin(limit: Quantity, clouds: Clouds) -> Floats:
    """At each point, how much worse the best setting gets if this limit must hold with confidence."""
    merit = clouds.pricing.regret + clouds.missed
    kept = clouds.missed < FORBIDDEN
    kept[kept] = limit.evaluate(clouds.x[kept]) <= 0
    return np.asarray(np.minimum(np.where(kept, merit, np.inf).min(axis=1) - merit.min(axis=1), 1.0))
