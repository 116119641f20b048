"""Means over cycles, with their uncertainty, as the ECU would run the maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.maps.problem import Problem
from kennfeld.core.arrays import Floats
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.response import Response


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


@dataclass(frozen=True, eq=False)
class _Sensitivity:
    """How the objective and the budgets move with one response's standardised error at some points.

    Attributes:
        slopes: Shape (points, totals).
    """

    response: Response
    coded: Floats
    slopes: Floats


def totals(problem: Problem, values: Floats, *, allowances: bool = True) -> Totals:
    """Evaluate every point of every cycle."""
    from scipy.special import ndtri

    formulas = problem.formulas
    means, sensitivities = _linearised(problem, values, over_cells=False)
    objective, *expected = formulas.totals(means)
    added = np.zeros(len(expected))
    if allowances and problem.settings.confidence > 0.5 and expected:
        of_budgets = [replace(part, slopes=part.slopes[:, 1:]) for part in sensitivities]
        is_inequality = np.array([not budget.tolerance for budget in formulas.budgets])
        added[is_inequality] = (
            ndtri(problem.settings.confidence) * _sigmas(of_budgets, len(expected))[is_inequality]
        )
    return Totals(means=means, objective=float(objective), expected=np.array(expected), allowances=added)


def sigma_of_change(problem: Problem, before: Floats, after: Floats) -> float:
    """The uncertainty of the objective's change between two sets of maps.

    The errors at nearby settings are alike, and largely cancel in the difference.
    """
    old = [
        replace(part, slopes=-part.slopes[:, :1]) for part in _linearised(problem, before, over_cells=True)[1]
    ]
    new = [
        replace(part, slopes=part.slopes[:, :1]) for part in _linearised(problem, after, over_cells=True)[1]
    ]
    return float(_sigmas(old + new, 1)[0])


def _linearised(problem: Problem, values: Floats, *, over_cells: bool) -> tuple[Floats, list[_Sensitivity]]:
    """Each mean, and the sensitivities to the models' errors; of a mean over the cells, only on request."""
    means, parts = [], []
    for at, (mean, quantity) in enumerate(zip(problem.formulas.means, problem.means, strict=True)):
        positions, weights = problem.points(mean.cycle)
        x = problem.grid.looked_up(values, positions)
        if mean.cycle is None and not over_cells:
            means.append(weights @ quantity.evaluate(x))
            continue
        expected, slopes = quantity.moments(x)
        means.append(weights @ expected)
        for response, slope in zip(quantity.responses, slopes, strict=True):
            parts.append((at, response, quantity.coded(x), weights * slope))
    by_mean = problem.formulas.slopes(np.array(means))
    sensitivities = [
        _Sensitivity(response, coded, np.outer(slope, by_mean[:, at])) for at, response, coded, slope in parts
    ]
    return np.array(means), sensitivities


def _sigmas(sensitivities: list[_Sensitivity], count: int) -> Floats:
    """The standard deviation of each total.

    For one response its variance is w'Cw, with w the slopes and C the covariance of the model's errors
    between the points. The errors of different responses are taken as independent.
    """
    by_response: dict[str, list[_Sensitivity]] = {}
    for part in sensitivities:
        if part.slopes.any():
            by_response.setdefault(part.response.channel.name, []).append(part)
    variances = np.zeros(count)
    for parts in by_response.values():
        coded, members = np.unique(np.vstack([part.coded for part in parts]), axis=0, return_inverse=True)
        slopes = np.zeros((len(coded), count))
        np.add.at(slopes, members, np.vstack([part.slopes for part in parts]))
        variances += _quadratic_form(parts[0].response.covariance_with(coded), coded, slopes)
    return np.sqrt(np.maximum(variances, 0))


def _quadratic_form(covariance: Callable[[Floats], Floats], coded: Floats, slopes: Floats) -> Floats:
    """w'Cw for each column w of `slopes`, without ever holding all of C."""
    return np.asarray(np.sum(slopes * in_chunks(lambda x: covariance(x) @ slopes, coded), axis=0))
