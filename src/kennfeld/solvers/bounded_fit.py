"""Fitting the constants of a physical model: least squares within bounds, with a weak prior.

It minimises

    |r(x)|² + w² |x - prior|²    subject to    lower <= x <= upper

by SciPy's trust-region reflective method. Such models usually have more constants than the data
identify. The second term, a Tikhonov penalty, keeps the spare ones near their prior values, where they
would otherwise drift until they cancel each other. One weight serves all unknowns, so the caller scales
them to ranges of about one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats

_AT_BOUND = 1e-3  # the distance within which a scaled unknown counts as lying on its bound


@dataclass(frozen=True)
class Stopping:
    """When a bounded fit ends.

    Attributes:
        max_evaluations: Of the residuals, not counting those for derivatives.
        cost_tolerance: The relative change of the cost below which it has converged.
        step_tolerance: Likewise for the relative change of the unknowns.
        gradient_tolerance: Likewise for the largest entry of the scaled gradient.
    """

    max_evaluations: int
    cost_tolerance: float
    step_tolerance: float = 1e-8
    gradient_tolerance: float = 1e-8


@dataclass(frozen=True, eq=False)
class BoundedFit:
    """Where a bounded fit ended.

    Attributes:
        x: The unknowns.
        cost: Half the sum of squares, the penalty included.
        residuals: r(x), without the penalty.
        jacobian: J, the derivatives of r, of shape (residuals, unknowns).
        information: J'J + w² I. Its inverse times the noise variance is the covariance of `x`.
        at_bound: Which unknowns lie on a bound.
        converged: False if it ran out of evaluations.
    """

    x: Floats
    cost: float
    residuals: Floats
    jacobian: Floats
    information: Floats
    at_bound: Flags
    converged: bool


def fit_bounded(
    residuals: Callable[[Floats], Floats],
    start: Floats,
    *,
    bounds: tuple[Floats | float, Floats | float],
    prior: Floats | float,
    prior_weight: float,
    stopping: Stopping,
    jacobian: Callable[[Floats], Floats] | None = None,
    prior_first: bool = False,
) -> BoundedFit:
    """Minimise the penalised sum of squares.

    Args:
        residuals: From the unknowns to r.
        start: Where the search begins.
        bounds: The lower and the upper bounds of the unknowns.
        prior: The values that the penalty favours.
        prior_weight: w, in the unit of the residuals.
        stopping: When to end.
        jacobian: From the unknowns to the derivatives of r. Default: forward differences.
        prior_first: Stack the penalty's rows above those of the data. It changes only the rounding.
    """
    from scipy.optimize import least_squares

    count = len(start)
    data_rows = slice(count, None) if prior_first else slice(None, -count)

    def stack(of_data: Floats, of_prior: Floats) -> Floats:
        if prior_first:
            return np.concatenate([of_prior, of_data])
        return np.concatenate([of_data, of_prior])

    def all_residuals(x: Floats) -> Floats:
        return stack(residuals(x), prior_weight * (x - prior))

    def all_derivatives(x: Floats) -> Floats:
        assert jacobian is not None
        return stack(jacobian(x), prior_weight * np.eye(count))

    result = least_squares(
        all_residuals,
        start,
        jac=all_derivatives if jacobian else "2-point",
        bounds=bounds,
        ftol=stopping.cost_tolerance,
        xtol=stopping.step_tolerance,
        gtol=stopping.gradient_tolerance,
        max_nfev=stopping.max_evaluations,
    )
    lower, upper = bounds
    distance_to_bound = np.minimum(result.x - lower, upper - result.x)
    return BoundedFit(
        x=result.x,
        cost=result.cost,
        residuals=result.fun[data_rows],
        jacobian=result.jac[data_rows],
        information=result.jac.T @ result.jac,
        at_bound=distance_to_bound <= _AT_BOUND,
        converged=result.success,
    )
