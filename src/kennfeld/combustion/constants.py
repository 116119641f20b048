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
from kennfeld.models.linearised import linearised_fit
from kennfeld.models.regressor import Fit

_STEP = 1e-7
_SCOUTING_ROWS = 400
# The valleys are long and flat: a final solve that stops early ends wherever rounding has led it.
_SCOUTING, _FINAL = {"max_nfev": 15, "ftol": 1e-4}, {"max_nfev": 300, "ftol": 1e-8}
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
    from scipy.optimize import least_squares

    unknowns, evaluate = EQUATIONS[equation].unknowns, EQUATIONS[equation].evaluate
    first, low, high = np.array([unknown[1:] for unknown in unknowns], dtype=float).T
    centre, scale, half, count = float(measured.mean()), float(measured.std()), (high - low) / 2, len(first)
    bounds, target, rng = (
        ((low - first) / half, (high - first) / half),
        (measured - centre) / scale,
        np.random.default_rng(seed),
    )

    def solve(start: Floats, rows: Any, noise: float, stop: dict[str, float]) -> Any:
        """The unknowns are the constants' distances from their starting values, in halves of their ranges."""
        given = intake.point(x[rows]), *(stage.value(x[rows]) for stage in earlier)

        def values(sets: Floats) -> Floats:
            return np.asarray((evaluate((first + half * sets).T[:, :, None], *given) - centre) / scale)

        def residuals(moved: Floats) -> Floats:
            return np.concatenate([values(moved[None])[0] - target[rows], noise * moved])

        def jacobian(moved: Floats) -> Floats:
            found = values(moved + _STEP * np.eye(count + 1, count))
            return np.vstack([(found[:-1] - found[-1]).T / _STEP, noise * np.eye(count)])

        return least_squares(residuals, start, jacobian, bounds, **stop)

    few = rng.permutation(len(x))[:_SCOUTING_ROWS]
    guesses = [0.3 * rng.uniform(*bounds) * (at > 0) for at in range(starts)]
    best = min((solve(g, few, _FIRST_NOISE, _SCOUTING) for g in guesses), key=lambda found: found.cost)
    for rows in (len(few), len(x)):
        noise = max(float(np.sqrt(np.mean(best.fun[:rows] ** 2))), _LEAST_NOISE)
        best = solve(best.x, slice(None), noise, _FINAL)
    errors = noise * np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal())
    inside = np.minimum(best.x - bounds[0], bounds[1] - best.x) > 1e-3
    found = first + half * best.x, half * errors, (errors < _IDENTIFIED) & inside

    def build(root: Floats, misfit: float) -> Correlation:
        return Correlation(equation, *found, intake, earlier, centre, scale, half[:, None] * root, misfit)

    fitted = target + best.fun[: len(x)]
    return linearised_fit(x, target, fitted, best.jac[: len(x)], build, ridge=noise**2, least_diagonal=0.05)
