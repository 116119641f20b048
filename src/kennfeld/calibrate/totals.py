"""Means over cycles, with their uncertainty, as the ECU would run the maps."""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem import Problem
from kennfeld.calibrate.quantities import Quantity
from kennfeld.core.arrays import Floats
from kennfeld.models.model import in_chunks
from kennfeld.models.regressor import Regressor


@dataclass(frozen=True, eq=False)
class Totals:
    """The formulas of means, for one set of maps.

    Attributes:
        objective: As it is minimised.
        expected: Each budget's expected excess.
        allowances: What the confidence adds to that.
    """

    means: Floats
    objective: float
    expected: Floats
    allowances: Floats

    @property
    def excess(self) -> Floats:
        """By how much each budget is broken at its confidence; infinite where it has no value."""
        return np.asarray(np.nan_to_num(self.expected + self.allowances, nan=np.inf, posinf=np.inf))


def totals(problem: Problem, values: Floats, *, allowances: bool = True) -> Totals:
    """Evaluate every point of every cycle.

    A budget's variance is w'Cw for each response, with C the covariance of the model's errors between
    the points. The errors of different responses are taken as independent.
    """
    from scipy.special import ndtri

    formulas, means, slopes, inputs = problem.formulas, [], [], {}
    for mean, quantity in zip(formulas.means, problem.means, strict=True):
        positions, weights = problem.points(mean.cycle)
        inputs[mean.cycle] = x = problem.grid.looked_up(values, positions)
        found, by_error = (quantity.evaluate(x), x[:, :0].T) if mean.cycle is None else quantity.moments(x)
        means.append(weights @ found)
        slopes.append(weights * by_error)
    objective, *expected = formulas.totals(np.array(means))
    pulls, variances = formulas.slopes(np.array(means))[1:], np.zeros(len(expected))
    uses: dict[str, list[tuple[int, int]]] = {}
    for at, quantity in enumerate(problem.means):
        for which, response in enumerate(quantity.responses if pulls[:, at].any() else ()):
            uses.setdefault(response.channel.name, []).append((at, which))
    z = float(ndtri(problem.settings.confidence)) * allowances
    for places in uses.values() if z else ():
        by_cycle: dict[str | None, Floats] = {}
        for at, which in places:
            cycle = formulas.means[at].cycle
            by_cycle[cycle] = by_cycle.get(cycle, 0) + np.outer(slopes[at][which], pulls[:, at])
        first: Quantity = problem.means[places[0][0]]
        coded = first.coded(np.vstack([inputs[cycle] for cycle in by_cycle]))
        variances += _variances(
            first.responses[places[0][1]].regressor, coded, np.vstack([*by_cycle.values()])
        )
    is_inequality = np.array([not budget.tolerance for budget in formulas.budgets], dtype=bool)
    added = z * np.sqrt(np.maximum(variances, 0)) * is_inequality
    return Totals(np.array(means), float(objective), np.array(expected), added)


def _variances(regressor: Regressor, coded: Floats, weights: Floats) -> Floats:
    """w'Cw for each column w of `weights`."""
    covariance = regressor.covariance_with(coded)
    return np.asarray(np.sum(weights * in_chunks(lambda x: covariance(x) @ weights, coded), axis=0))
