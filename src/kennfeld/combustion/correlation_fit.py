"""Fitting a correlation's constants: bounded least squares from several starts.

The correlations have more constants than any test identifies. A weak Gaussian prior at the starting
values, as wide as the bounds, keeps the spare ones from cancelling each other wildly outside the data.
With u the constants' distances from their starts in halves of their ranges, the fit minimises

    |f(u) - y|² + noise² |u|²

for the standardised response y. The noise is estimated from the residuals of the solve before.
"""

import numpy as np

from kennfeld.combustion.correlations.charge import Intake
from kennfeld.combustion.correlations.equations import EQUATIONS
from kennfeld.combustion.regressors import Correlation, Stage
from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.solvers.bounded_fit import BoundedFit, Stopping, fit_bounded

DIFFERENCE_STEP = 1e-7
MAX_SCREENING_ROWS = 400  # the starts are compared on so many rows
INITIAL_NOISE = 0.05  # of the response's standard deviation
MIN_NOISE = 1e-4
MAX_IDENTIFIED_ERROR = 0.1  # a standard error, in halves of the allowed range
_SCREENING = Stopping(max_evaluations=15, cost_tolerance=1e-4)
# The valleys are long and flat: a final solve that stops early ends wherever rounding has led it.
_FINAL = Stopping(max_evaluations=300, cost_tolerance=1e-8)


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
    evaluate = EQUATIONS[equation].evaluate
    unknowns = EQUATIONS[equation].unknowns
    initial, low, high = np.array([(one.start, one.low, one.high) for one in unknowns], dtype=float).T
    count = len(initial)
    half_range = (high - low) / 2
    bounds = ((low - initial) / half_range, (high - initial) / half_range)
    centre = float(measured.mean())
    scale = float(measured.std())
    target = (measured - centre) / scale

    def solve(start: Floats, rows: Integers | slice, noise: float, stopping: Stopping) -> BoundedFit:
        point = intake.point(x[rows])
        earlier_values = [stage.value(x[rows]) for stage in earlier]

        def predict(sets: Floats) -> Floats:
            """The standardised response for each row of `sets`, a value of u."""
            constants = (initial + half_range * sets).T[:, :, None]
            return np.asarray((evaluate(constants, point, *earlier_values) - centre) / scale)

        def residuals(u: Floats) -> Floats:
            return np.asarray(predict(u[None])[0] - target[rows])

        def jacobian(u: Floats) -> Floats:
            # Forward differences in one call: each constant moved in turn, and last of all none.
            values = predict(u + DIFFERENCE_STEP * np.eye(count + 1, count))
            return np.asarray((values[:-1] - values[-1]).T / DIFFERENCE_STEP)

        return fit_bounded(
            residuals,
            start,
            bounds=bounds,
            prior=0.0,
            prior_weight=noise,
            stopping=stopping,
            jacobian=jacobian,
        )

    rng = np.random.default_rng(seed)
    screening_rows = rng.permutation(len(x))[:MAX_SCREENING_ROWS]
    guesses = [0.3 * rng.uniform(*bounds) for _ in range(starts)]
    guesses[0] = np.zeros(count)  # the starting values themselves
    screened = [solve(guess, screening_rows, INITIAL_NOISE, _SCREENING) for guess in guesses]
    best = min(screened, key=lambda found: found.cost)
    for _ in range(2):
        noise = max(float(np.sqrt(np.mean(best.residuals**2))), MIN_NOISE)
        best = solve(best.x, slice(None), noise, _FINAL)
    errors = noise * np.sqrt(np.linalg.inv(best.information).diagonal())

    def build(root: Floats, lack_of_fit: float) -> Correlation:
        return Correlation(
            equation=equation,
            constants=initial + half_range * best.x,
            errors=half_range * errors,
            identified=(errors < MAX_IDENTIFIED_ERROR) & ~best.at_bound,
            intake=intake,
            earlier=earlier,
            centre=centre,
            scale=scale,
            root=half_range[:, None] * root,
            lack_of_fit=lack_of_fit,
        )

    fitted = target + best.residuals
    return linearised_fit(x, target, fitted, best.jacobian, build, ridge=noise**2, min_diagonal=0.05)
