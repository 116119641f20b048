"""Fitting a correlation's constants: bounded least squares from several starts.

The correlations have more constants than any test identifies. A weak pull towards the starting values,
as wide as the bounds, keeps the spare ones from cancelling each other wildly outside the data.
"""

from typing import Any

import numpy as np

from kennfeld.combustion.charge import Intake
from kennfeld.combustion.equations import EQUATIONS
from kennfeld.combustion.regressors import Correlation, Stage
from kennfeld.core.arrays import Floats
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.solvers.bounded_fit import BoundedFit, Stopping, fit_bounded

_STEP = 1e-7
_SCOUTING_ROWS = 400
# The valleys are long and flat: a final solve that stops early ends wherever rounding has led it.
_SCOUTING = Stopping(max_evaluations=15, cost_tolerance=1e-4)
_FINAL = Stopping(max_evaluations=300, cost_tolerance=1e-8)
_FIRST_NOISE, _LEAST_NOISE = 0.05, 1e-4  # of the response's spread
_IDENTIFIED = 0.1  # the largest standard error, in halves of the allowed range


def fit_correlation(
    equation: str,
    intake: Intake,
    earlier: tuple[Stage, ...],
    x: Floats,
    measured: Floats,
    *,
    starts: int,
    seed: int,
) -> Fit:
    """Fit one of `EQUATIONS` to values in its own unit, at coded inputs `x`."""
    unknowns, evaluate = EQUATIONS[equation].unknowns, EQUATIONS[equation].evaluate
    first, low, high = np.array([unknown[1:] for unknown in unknowns], dtype=float).T
    centre, scale, half, count = float(measured.mean()), float(measured.std()), (high - low) / 2, len(first)
    bounds, target, rng = (
        ((low - first) / half, (high - first) / half),
        (measured - centre) / scale,
        np.random.default_rng(seed),
    )

    def solve(start: Floats, rows: Any, noise: float, stop: Stopping) -> BoundedFit:
        """The unknowns are the constants' distances from their starting values, in halves of their ranges."""
        given = intake.point(x[rows]), *(stage.value(x[rows]) for stage in earlier)

        def values(sets: Floats) -> Floats:
            return np.asarray((evaluate((first + half * sets).T[:, :, None], *given) - centre) / scale)

        def residuals(moved: Floats) -> Floats:
            return np.asarray(values(moved[None])[0] - target[rows])

        def jacobian(moved: Floats) -> Floats:
            found = values(moved + _STEP * np.eye(count + 1, count))
            return np.asarray((found[:-1] - found[-1]).T / _STEP)

        return fit_bounded(
            residuals, start, bounds=bounds, prior=0.0, prior_weight=noise, stopping=stop, jacobian=jacobian
        )

    few = rng.permutation(len(x))[:_SCOUTING_ROWS]
    guesses = [0.3 * rng.uniform(*bounds) * (at > 0) for at in range(starts)]
    best = min((solve(g, few, _FIRST_NOISE, _SCOUTING) for g in guesses), key=lambda found: found.cost)
    for _ in range(2):
        noise = max(float(np.sqrt(np.mean(best.residuals**2))), _LEAST_NOISE)
        best = solve(best.x, slice(None), noise, _FINAL)
    errors = noise * np.sqrt(np.linalg.inv(best.information).diagonal())
    found = first + half * best.x, half * errors, (errors < _IDENTIFIED) & ~best.at_bound

    def build(root: Floats, misfit: float) -> Correlation:
        return Correlation(equation, *found, intake, earlier, centre, scale, half[:, None] * root, misfit)

    fitted = target + best.residuals
    return linearised_fit(x, target, fitted, best.jacobian, build, ridge=noise**2, min_diagonal=0.05)
