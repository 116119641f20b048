"""The errors of a least-squares fit, from its derivatives by the coefficients."""

from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.regressor import Fit, Regressor, lack_of_fit, least_squares_residuals, neighbours

_LEAST_SINGULAR = 1e-9  # of the largest


def linearised_fit(
    x: Floats,
    target: Floats,
    fitted: Floats,
    jacobian: Floats,
    build: Callable[[Floats, float], Regressor],
    *,
    ridge: float = 0.0,
    choices: int = 0,
    least_diagonal: float = 1e-8,
    with_prior: bool = False,
) -> Fit:
    """Sigma and leave-one-out errors; exact for a model that is linear in its coefficients.

    Args:
        fitted: The model's value in each row.
        build: Makes the regressor from the root of the coefficients' covariance, and the lack of fit.
        least_diagonal: Of I - H. Where the coefficients were not fitted jointly, H overstates a row's pull.
        with_prior: Take the ridge as a prior, so that what no row shows is uncertain, not zero.
    """
    left, singular, right = np.linalg.svd(jacobian, full_matrices=with_prior and len(x) < jacobian.shape[1])
    kept = (singular > _LEAST_SINGULAR * singular[0]) | with_prior
    gains = 1 / np.sqrt(singular[kept] ** 2 + ridge)
    basis, residual = left[:, kept] * singular[kept] * gains, target - fitted
    diagonal = np.maximum(1 - np.sum(basis**2, axis=1), least_diagonal)
    variance, neighbour = float(residual @ residual / diagonal.sum()), neighbours(x)
    misfit = lack_of_fit(residual, neighbour, variance, variance * np.sum(basis * basis[neighbour], axis=1))
    held_out = least_squares_residuals(basis, diagonal, target, residual)
    root = np.hstack([right[: len(kept)][kept].T * gains, right[len(kept) :].T / np.sqrt(ridge or 1)])
    regressor = build(root * np.sqrt(variance), misfit)
    loo_variance = variance * (1 - diagonal) / diagonal + misfit
    return Fit(regressor, (variance - misfit) ** 0.5, residual / diagonal, loo_variance, held_out, choices)
