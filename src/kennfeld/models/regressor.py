"""What a kind of model must supply: its arithmetic, and the by-products of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers


class Regressor(ABC):
    """A fitted function from inputs coded to [-1, 1] to one standardised response.

    Subclasses are frozen dataclasses of arrays, numbers and text, with a tag (`core.stored`) for saving.
    `mean` and `variance` use only the array API, so NumPy predicts and JAX differentiates the same code.
    """

    @abstractmethod
    def mean(self, x: Array) -> Array:
        """The prediction at `x` (points, inputs), shape (points,)."""

    @abstractmethod
    def variance(self, x: Array) -> Array:
        """The variance of the prediction, without measurement noise, shape (points,)."""

    @abstractmethod
    def describe(self) -> str:
        """A few words for the scorecard."""

    def spread(self, x: Array) -> Array:
        """S, where S S' is the covariance that the coefficients give the predictions at `x`."""
        return x[:, :0]

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """The function from rows `x` to the covariance of their predictions' errors with those at `points`.

        How a lack of fit is correlated is unknown. Here it is fully so, which no sum averages away.
        """

        def factors(x: Floats) -> Floats:
            spread = self.spread(x)
            rest = np.maximum(self.variance(x) - np.sum(spread * spread, axis=1), 0)
            return np.column_stack([spread, np.sqrt(rest)])

        theirs = factors(points)
        return lambda x: factors(x) @ theirs.T

    def sceptical(self) -> "Regressor":
        """Whose uncertainty, but not whose mean, a planner of runs gets: it takes no input for irrelevant."""
        return self

    def noise_factor(self, x: Floats) -> Floats:
        """How many times `Fit.noise` a measurement scatters at `x`."""
        return np.ones(len(x))

    def mean_only(self) -> "Regressor":
        """The same mean, without whatever only the variance needs."""
        return self

    def smooth(self) -> "Regressor":
        """What an optimiser gets: without any part that may be drift, which counts as uncertainty instead."""
        return self


@dataclass(frozen=True, eq=False)
class Fit:
    """A regressor with what is known of its errors, in standardised units.

    Attributes:
        noise: Standard deviation of a measurement about the true response.
        loo_residual: Each row's error when it is left out.
        loo_variance: The variance of that prediction, without noise; where the kind of model can tell,
            with the row's whole group left out.
        held_out: For any target and groups of rows, the residuals that these settings leave when each
            group, and each other row, is left out in turn.
        choices: How many numbers were tuned on all rows, and so flatter the residuals.
    """

    regressor: Regressor
    noise: float
    loo_residual: Floats
    loo_variance: Floats
    held_out: Callable[[Floats, list[Integers]], Floats]
    choices: int


def least_squares_residuals(
    basis: Floats, diagonal: Floats, target: Floats, residual: Floats
) -> Callable[[Floats, list[Integers]], Floats]:
    """`Fit.held_out` of a fit that left this `residual` of `target`.

    Its hat matrix H is `basis @ basis.T`, and `diagonal` is that of I - H.
    """

    def block(rows: Integers) -> Floats:
        hat: Floats = basis[rows] @ basis[rows].T
        return np.asarray(np.diag(diagonal[rows] + hat.diagonal()) - hat)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        change = values - target
        return leave_groups_out(residual + change - basis @ (change @ basis), diagonal, block, groups)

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
        held_out[rows] = np.linalg.solve(block(rows) + 1e-10 * np.diag(diagonal[rows]), residual[rows])
    return held_out


def lack_of_fit(residual: Floats, neighbour: Integers, variance: float, opposition: Floats | float) -> float:
    """The part of the residuals' `variance` that neighbouring rows share, and that is therefore not noise.

    Args:
        opposition: By how much fitting alone makes the residuals of a row and its neighbour oppose.
    """
    return float(np.clip(np.mean(residual * residual[neighbour] + opposition), 0, variance))


def neighbours(x: Floats) -> Integers:
    """The nearest other row to each."""
    from scipy.spatial import KDTree

    pairs = KDTree(x).query(x, k=2)[1]
    return np.asarray(np.where(pairs[:, 0] == np.arange(len(x)), pairs[:, 1], pairs[:, 0]))
