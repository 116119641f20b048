"""Networks of Gaussian units, whose centres are chosen among the rows by orthogonal least squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.least_squares import least_squares_residuals, linearised_fit
from kennfeld.models.base.regressor import Fit, ParametricRegressor
from kennfeld.models.base.training import Sample
from kennfeld.models.recipe import Recipe
from kennfeld.solvers.levenberg import least_squares

_MAX_CANDIDATES = 1000
_MAX_CENTRES = 256
_CENTRE_COUNTS = (4, 8, 16, 32, 64, 128, _MAX_CENTRES)
_WIDTHS = 0.035 * 1.6 ** np.arange(8)  # times the root of the number of inputs
_SELECTION_RIDGE = 1e-2  # without it, nearly dependent columns are picked for the noise that they fit
_RIDGES = 10.0 ** np.arange(-8, 2)


@stored("rbf")
@dataclass(frozen=True, eq=False)
class RadialBasis(ParametricRegressor):
    """A bias and weighted Gaussian units.

    Attributes:
        width: Their sigma, as a share of each input's range.
        squashed: For a tanh output, the values that 0 and 1 stand for.
        covariance_root: R, where R R' is the covariance of the weights.
    """

    centres: Floats
    width: float
    weights: Floats
    squashed: Floats | None
    covariance_root: Floats
    lack_of_fit: float

    def mean(self, x: Array) -> Array:
        return self.linearise(x)[0]

    def variance(self, x: Array) -> Array:
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        return self.linearise(x)[1] @ x.__array_namespace__().asarray(self.covariance_root)

    def describe(self) -> str:
        output = "" if self.squashed is None else ", tanh output"
        return f"RBF, {len(self.centres)} centres of width {self.width:.2g}{output}"

    def linearise(self, x: Array) -> tuple[Array, Array]:
        """The value, and its derivatives by the weights."""
        xp = x.__array_namespace__()
        design = _design(x, self.centres, self.width)
        value = design @ xp.asarray(self.weights)
        if self.squashed is None:
            return value, design
        tanh = xp.tanh(value)
        span = self.squashed[1] - self.squashed[0]
        return self.squashed[0] + span * tanh, span * (1 - tanh * tanh)[:, None] * design


@dataclass(frozen=True, eq=False)
class _RidgeFit:
    """One width, count of centres and ridge, with its held-out error corrected for its `choices`."""

    network: RadialBasis
    ridge: float
    choices: int
    error: float


class RBF(Recipe):
    """A radial basis function network. What is not given is chosen by leave-one-out error, or by groups.

    Attributes:
        centres: Their number; at most 256 if it is chosen.
        width: The units' sigma, as a share of each input's range.
        ridge: The penalty on the squared weights.
        output: "tanh" squashes the sum, with the response's range as 0 to 1.

    Example:
        >>> data = {"x": list(range(12)), "y": [x**2 for x in range(12)]}
        >>> model = RBF(centres=6, width=0.5).fit(data, inputs=["x"], outputs=["y"])
        >>> model.response("y").regressor.describe()
        'RBF, 6 centres of width 0.5'
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["rbf"] = "rbf"
    centres: int | None = Field(default=None, ge=1, le=_MAX_CANDIDATES)
    width: PositiveFloat | None = None
    ridge: PositiveFloat | None = None
    output: Literal["linear", "tanh"] = "linear"

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        x = sample.x
        candidates = np.random.default_rng(self.seed).permutation(np.unique(x, axis=0))[:_MAX_CANDIDATES]
        widths = [self.width] if self.width else (_WIDTHS * np.sqrt(x.shape[1])).tolist()
        trials = (trial for width in widths for trial in self._trials(width, sample, target, candidates))
        best = min(trials, key=lambda trial: trial.error)
        network = best.network
        if self.output == "tanh":
            network = _squashed(network, x, target, best.ridge)

        def build(root: Floats, misfit: float) -> RadialBasis:
            return replace(network, covariance_root=root, lack_of_fit=misfit)

        fitted, jacobian = network.linearise(x)
        return linearised_fit(x, target, fitted, jacobian, build, ridge=best.ridge, choices=best.choices)

    def _trials(
        self, width: float, sample: Sample, target: Floats, candidates: Floats
    ) -> Iterator[_RidgeFit]:
        """A fit at this width for each count of centres and each ridge.

        With A'A = V diag(e) V' for the chosen columns A, the weights are V (A V)' y / (e + ridge). So one
        decomposition serves every ridge.
        """
        design = _design(sample.x, candidates, width)
        order = _orthogonal_order(design, target, self.centres or _MAX_CENTRES)
        available = len(order) - 1
        counts = [available]
        if self.centres is None:
            counts = sorted({min(count, available) for count in _CENTRE_COUNTS})
        ridges = [self.ridge] if self.ridge else _RIDGES.tolist()

        for count in counts:
            columns = design[:, order[: count + 1]]
            centres = candidates[order[1 : count + 1] - 1]
            eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
            eigenvalues = np.maximum(eigenvalues, 0)
            rotated = columns @ eigenvectors
            # Picking a few centres among many makes the errors optimistic; taking them all does not.
            choices = 2 + round(count * (1 - count / len(candidates)))
            diagonals = 1 - rotated**2 @ (1 / np.add.outer(eigenvalues, ridges))

            for ridge, diagonal in zip(ridges, np.maximum(diagonals.T, 1e-9), strict=True):
                weights = (target @ rotated) / (eigenvalues + ridge)
                residual = target - rotated @ weights
                if sample.groups:
                    basis = rotated / np.sqrt(eigenvalues + ridge)
                    held_out = least_squares_residuals(basis, diagonal, target, residual)
                    errors = held_out(target, sample.groups)
                else:
                    errors = residual / diagonal
                network = RadialBasis(
                    centres=centres,
                    width=width,
                    weights=eigenvectors @ weights,
                    squashed=None,
                    covariance_root=np.zeros((count + 1, 0)),
                    lack_of_fit=0.0,
                )
                error = float(np.std(errors) * np.exp(choices / len(target)))
                yield _RidgeFit(network=network, ridge=ridge, choices=choices, error=error)


def _design(x: Array, centres: Floats, width: float) -> Array:
    """A column of ones, then each unit's output."""
    xp = x.__array_namespace__()
    units = xp.exp(squared_distances(x, xp.asarray(centres)) / (-8 * width**2))  # a coded range is 2
    return xp.concat([xp.ones_like(x[:, :1]), units], axis=1)


def _orthogonal_order(design: Floats, target: Floats, max_centres: int) -> Integers:
    """The bias, then each time the column that explains most once it is orthogonal to those before it.

    This is a Cholesky factorisation of A'A with pivoting. `squares` holds the squared length of what
    is left of each column, and `projections` its product with the target.
    """
    gram = design.T @ design + _SELECTION_RIDGE * np.eye(design.shape[1])
    projections = target @ design
    squares = gram.diagonal().copy()
    factor = np.empty((max_centres + 1, len(gram)))
    order = [0]
    for done in range(max_centres):
        pivot = order[-1]
        length = np.sqrt(squares[pivot])
        factor[done] = (gram[pivot] - factor[:done, pivot] @ factor[:done]) / length
        projections -= factor[done] * projections[pivot] / length
        squares -= factor[done] ** 2
        usable = np.flatnonzero(squares > _SELECTION_RIDGE / 2)
        if not len(usable):
            break
        gains = projections[usable] ** 2 / squares[usable]
        order.append(int(usable[np.argmax(gains)]))
    return np.array(order)


def _squashed(network: RadialBasis, x: Floats, target: Floats, ridge: float) -> RadialBasis:
    """The same units with a tanh output, trained from the middle of the response's range."""
    network = replace(network, squashed=np.array([target.min(), target.max()]))
    size = len(network.weights)

    def residuals(weights: Floats) -> Floats:
        return np.asarray(np.r_[replace(network, weights=weights).mean(x) - target, np.sqrt(ridge) * weights])

    def jacobian(weights: Floats) -> Floats:
        return np.vstack([replace(network, weights=weights).linearise(x)[1], np.sqrt(ridge) * np.eye(size)])

    start = np.zeros(size)
    start[0] = 0.5
    return replace(network, weights=least_squares(residuals, jacobian, start, epochs=200).x)
