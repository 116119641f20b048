"""Networks of Gaussian units, whose centres are chosen among the rows by orthogonal least squares."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.least_squares import least_squares_residuals, linearised_fit
from kennfeld.models.base.regressor import Fit, ParametricRegressor
from kennfeld.models.base.training import Sample
from kennfeld.models.gp.kernels import squared_distances
from kennfeld.models.recipe import Recipe
from kennfeld.solvers.levenberg import least_squares

_MOST_CANDIDATES, _MOST_CENTRES = 1000, 256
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
        xp, design = x.__array_namespace__(), _design(x, self.centres, self.width)
        value = design @ xp.asarray(self.weights)
        if self.squashed is None:
            return value, design
        value, span = xp.tanh(value), self.squashed[1] - self.squashed[0]
        return self.squashed[0] + span * value, span * (1 - value * value)[:, None] * design


class RBF(Recipe):
    """A radial basis function network. What is not given is chosen by leave-one-out error, or by groups.

    Attributes:
        centres: Their number; at most 256 if it is chosen.
        width: The units' sigma, as a share of each input's range.
        ridge: The penalty on the squared weights.
        output: "tanh" squashes the sum, with the response's range as 0 to 1.
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["rbf"] = "rbf"
    centres: int | None = Field(default=None, ge=1, le=_MOST_CANDIDATES)
    width: PositiveFloat | None = None
    ridge: PositiveFloat | None = None
    output: Literal["linear", "tanh"] = "linear"

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        x = sample.x
        candidates = np.random.default_rng(self.seed).permutation(np.unique(x, axis=0))[:_MOST_CANDIDATES]
        widths = [self.width] if self.width else (_WIDTHS * np.sqrt(x.shape[1])).tolist()
        trials = [self._best_at(width, sample, target, candidates) for width in widths]
        _, ridge, choices, network = min(trials, key=lambda trial: trial[0])
        if self.output == "tanh":
            network = _squashed(network, x, target, ridge)

        def build(root: Floats, misfit: float) -> RadialBasis:
            return replace(network, covariance_root=root, lack_of_fit=misfit)

        return linearised_fit(x, target, *network.linearise(x), build, ridge=ridge, choices=choices)

    def _best_at(
        self, width: float, sample: Sample, target: Floats, candidates: Floats
    ) -> tuple[float, float, int, RadialBasis]:
        """The least held-out error at this width, with its ridge, its count of choices and its network."""
        design = _design(sample.x, candidates, width)
        order = _orthogonal_order(design, target, self.centres or _MOST_CENTRES)
        counts = (
            {min(2**power, len(order) - 1) for power in range(2, 9)}
            if self.centres is None
            else {len(order) - 1}
        )
        trials = []
        for count in sorted(counts):
            columns = design[:, order[: count + 1]]
            squares, axes = np.linalg.eigh(columns.T @ columns)
            turned, squares = columns @ axes, np.maximum(squares, 0)
            # Picking a few centres among many flatters the errors; taking them all does not.
            choices = 2 + round(count * (1 - count / len(candidates)))
            ridges = [self.ridge] if self.ridge else _RIDGES.tolist()
            diagonals = 1 - turned**2 @ (1 / np.add.outer(squares, ridges))
            for ridge, diagonal in zip(ridges, np.maximum(diagonals.T, 1e-9), strict=True):
                weights = (target @ turned) / (squares + ridge)
                errors = residual = target - turned @ weights
                if sample.groups:
                    basis = turned / np.sqrt(squares + ridge)
                    errors = least_squares_residuals(basis, diagonal, target, residual)(target, sample.groups)
                error = np.std(errors if sample.groups else residual / diagonal) * np.exp(
                    choices / len(target)
                )
                centres = candidates[order[1 : count + 1] - 1]
                trials.append(
                    (
                        float(error),
                        ridge,
                        choices,
                        RadialBasis(centres, width, axes @ weights, None, axes, 0.0),
                    )
                )
        return min(trials, key=lambda trial: trial[0])


def _design(x: Array, centres: Floats, width: float) -> Array:
    xp = x.__array_namespace__()
    units = xp.exp(squared_distances(x, xp.asarray(centres)) / (-8 * width**2))  # a coded range is 2
    return xp.concat([xp.ones_like(x[:, :1]), units], axis=1)


def _orthogonal_order(design: Floats, target: Floats, most: int) -> Integers:
    """The bias, then each time the column that explains most once it is orthogonal to those before it."""
    gram, pulls = design.T @ design + _SELECTION_RIDGE * np.eye(design.shape[1]), target @ design
    norms = gram.diagonal().copy()
    floor, factor, order = _SELECTION_RIDGE / 2, np.empty((most + 1, len(gram))), [0]
    for done in range(most):
        pick = order[-1]
        factor[done] = (gram[pick] - factor[:done, pick] @ factor[:done]) / np.sqrt(norms[pick])
        pulls -= factor[done] * pulls[pick] / np.sqrt(norms[pick])
        norms -= factor[done] ** 2
        if not len(usable := np.flatnonzero(norms > floor)):
            break
        order.append(int(usable[np.argmax(pulls[usable] ** 2 / norms[usable])]))
    return np.array(order)


def _squashed(network: RadialBasis, x: Floats, target: Floats, ridge: float) -> RadialBasis:
    """The same units with a tanh output, trained from the middle of the response's range."""
    network, size = replace(network, squashed=np.array([target.min(), target.max()])), len(network.weights)

    def residuals(weights: Floats) -> Floats:
        return np.asarray(np.r_[replace(network, weights=weights).mean(x) - target, np.sqrt(ridge) * weights])

    def jacobian(weights: Floats) -> Floats:
        return np.vstack([replace(network, weights=weights).linearise(x)[1], np.sqrt(ridge) * np.eye(size)])

    return replace(network, weights=least_squares(residuals, jacobian, 0.5 * np.eye(size)[0], epochs=200).x)
