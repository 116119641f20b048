"""The arithmetic of a fitted polynomial."""

from dataclasses import dataclass

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.regressor import ParametricRegressor


@stored("polynomial")
@dataclass(frozen=True, eq=False)
class Monomials(ParametricRegressor):
    """A weighted sum of products of inputs.

    Attributes:
        factors: For each term, the inputs it multiplies, counted from 1 and padded with 0.
        covariance_root: R, where R R' is the covariance of the coefficients.
        lack_of_fit: The variance of the true response about the best polynomial of these terms.
    """

    factors: Integers
    coefficients: Floats
    covariance_root: Floats
    lack_of_fit: float

    def mean(self, x: Array) -> Array:
        return terms(x, self.factors) @ x.__array_namespace__().asarray(self.coefficients)

    def variance(self, x: Array) -> Array:
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        return terms(x, self.factors) @ x.__array_namespace__().asarray(self.covariance_root)

    def describe(self) -> str:
        degree = (self.factors > 0).sum(axis=1).max()
        if degree == 0:
            return "Constant"
        return f"Polynomial, degree {degree}, {len(self.factors)} terms"


def terms(x: Array, factors: Array) -> Array:
    """The value of each term at each point, shape (points, terms)."""
    xp = x.__array_namespace__()
    padded = xp.concat([xp.ones_like(x[:, :1]), x], axis=1)
    product = xp.take(padded, factors[:, 0], axis=1)
    for position in range(1, factors.shape[1]):
        product = product * xp.take(padded, factors[:, position], axis=1)
    return product
