"""The errors of a least-squares fit, from its derivatives by the coefficients.

With the Jacobian J = U diag(s) V' and a ridge r, the fitted values are H y, where

    H = B B'                            B = U diag(s / sqrt(s^2 + r)), the "basis",
    residual_i / (1 - H_ii)             is the error of row i when it is left out,
    |residual|^2 / trace(I - H)         estimates the variance of the errors,
    variance V diag(1 / (s^2 + r)) V'   is the covariance of the coefficients.

Throughout, `diagonal` is that of I - H.
"""

from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.regressor import Fit, HeldOutResiduals, Regressor

_MIN_SINGULAR_VALUE = 1e-9  # of the largest


def linearised_fit(
    x: Floats,
    target: Floats,
    fitted: Floats,
    jacobian: Floats,
    build: Callable[[Floats, float], Regressor],
    *,
    ridge: float = 0.0,
    choices: int = 0,
    min_diagonal: float = 1e-8,
    with_prior: bool = False,
) -> Fit:
    """Sigma and leave-one-out errors; exact for a model that is linear in its coefficients.

    Args:
        x: The coded inputs, shape (rows, inputs).
        target: The standardised response.
        fitted: The model's value in each row.
        jacobian: The derivatives of those values, shape (rows, coefficients).
        build: Makes the regressor from the root of the coefficients' covariance, and the lack of fit.
        ridge: The penalty on the squared coefficients.
        choices: See `Fit`.
        min_diagonal: Of I - H. Where the coefficients were not fitted jointly, H overstates the leverage.
        with_prior: Take the ridge as a prior, so that what no row shows is uncertain, not zero.
    """
    needs_null_space = with_prior and len(x) < jacobian.shape[1]
    left, singular, right = np.linalg.svd(jacobian, full_matrices=needs_null_space)
    kept = (singular > _MIN_SINGULAR_VALUE * singular[0]) | with_prior
    gains = 1 / np.sqrt(singular[kept] ** 2 + ridge)
    basis = left[:, kept] * singular[kept] * gains
    diagonal = np.maximum(1 - np.sum(basis**2, axis=1), min_diagonal)

    residual = target - fitted
    variance = float(residual @ residual / diagonal.sum())
    neighbour = neighbours(x)
    anticorrelation = variance * np.sum(basis * basis[neighbour], axis=1)
    misfit = lack_of_fit(residual, neighbour, variance, anticorrelation)

    seen_directions = right[: len(kept)][kept].T * gains
    unseen_directions = right[len(kept) :].T / np.sqrt(ridge or 1)
    root = np.hstack([seen_directions, unseen_directions])
    return Fit(
        regressor=build(root * np.sqrt(variance), misfit),
        noise=(variance - misfit) ** 0.5,
        loo_residual=residual / diagonal,
        loo_variance=variance * (1 - diagonal) / diagonal + misfit,
        held_out=least_squares_residuals(basis, diagonal, target, residual),
        choices=choices,
    )


def least_squares_residuals(
    basis: Floats, diagonal: Floats, target: Floats, residual: Floats
) -> HeldOutResiduals:
    """`Fit.held_out` of a fit with the hat matrix `basis @ basis.T`, which left `residual` of `target`."""

    def block(rows: Integers) -> Floats:
        hat: Floats = basis[rows] @ basis[rows].T
        return np.asarray(np.diag(diagonal[rows] + hat.diagonal()) - hat)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        change = values - target
        new_residual = residual + change - basis @ (change @ basis)
        return leave_groups_out(new_residual, diagonal, block, groups)

    return held_out


def leave_groups_out(
    residual: Floats, diagonal: Floats, block: Callable[[Integers], Floats], groups: list[Integers]
) -> Floats:
    """Held-out residuals of a linear smoother, with no refit.

    With P the matrix that turns targets into `residual` (I - H for least squares, the inverse
    covariance for a Gaussian process), leaving out the rows g gives inverse(P[g, g]) residual[g].

    Args:
        residual: P times the target.
        diagonal: The diagonal of P.
        block: Gives P[g, g].
        groups: The rows of each group of more than one.
    """
    held_out = residual / diagonal
    for rows in groups:
        regularised = block(rows) + 1e-10 * np.diag(diagonal[rows])
        held_out[rows] = np.linalg.solve(regularised, residual[rows])
    return held_out


def held_out_variances(
    diagonal: Floats, block: Callable[[Integers], Floats], groups: list[Integers]
) -> Floats:
    """The variances of `leave_groups_out`, where P is an inverse covariance.

    Given all other rows, the rows g have the covariance inverse(P[g, g]).
    """
    variances = 1 / diagonal
    for rows in groups:
        variances[rows] = np.linalg.inv(block(rows)).diagonal()
    return variances


def lack_of_fit(
    residual: Floats, neighbour: Integers, variance: float, anticorrelation: Floats | float
) -> float:
    """The part of the residuals' `variance` that neighbouring rows share, and that is therefore not noise.

    Args:
        anticorrelation: Fitting alone gives the residuals of rows i and j the covariance -variance H_ij.
            This is its size, for each row and its neighbour.
    """
    shared = np.mean(residual * residual[neighbour] + anticorrelation)
    return float(np.clip(shared, 0, variance))


def neighbours(x: Floats) -> Integers:
    """The nearest other row to each."""
    from scipy.spatial import KDTree

    nearest, second = KDTree(x).query(x, k=2)[1].T
    is_itself = nearest == np.arange(len(x))
    return np.asarray(np.where(is_itself, second, nearest))
