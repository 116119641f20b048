"""Networks of Gaussian units, whose centres are chosen among the rows by orthogonal least squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.core.progress import Progress
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.cross_check import cross_checked
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.least_squares import least_squares_residuals, linearised_fit
from kennfeld.models.base.regressor import Fit, ParametricRegressor
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.recipe import Recipe, constant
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
class _Units:
    """The hidden layer, with the number of `choices` that picking it amounts to."""

    centres: Floats
    width: float
    choices: int


@dataclass(frozen=True, eq=False)
class _RidgeFit:
    """The weights for one ridge, with their held-out error corrected for the units' `choices`."""

    weights: Floats
    ridge: float
    error: float


class RBF(Recipe):
    """A radial basis function network. What is not given is chosen by leave-one-out error, or by groups.

    Attributes:
        centres: The number of Gaussian units. Default: chosen by held-out error, up to 256.
        width: The units' sigma, as a share of each input's range.
        ridge: The penalty on the squared weights.
        output: "tanh" squashes the sum, with the response's range as 0 to 1.
        shared: Make one network with an output for each response: all have the same centres and width. It
            cannot be combined with `robust` or with the transform "auto".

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
    shared: bool = False

    @model_validator(mode="after")
    def _same_rows_for_shared_centres(self) -> Self:
        transforms = self.transform.values() if isinstance(self.transform, dict) else [self.transform]
        if self.shared and (self.robust or "auto" in transforms):
            raise InputError(
                'shared centres serve all responses, but robust and transform = "auto" decide for each',
                remedy="exclude wrong rows and name the transforms, or remove shared",
            )
        return self

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        return self._fit_weights(sample, target, self._best_units(sample, target[:, None]))

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        """Shared units are chosen on the rows that have every response. Each then gets its own weights."""
        samples = training.samples()
        varying = [at for at, sample in enumerate(samples) if np.ptp(sample.y)]
        if not self.shared or len(varying) < 2:
            return super()._fit_all(training, workers, progress)

        transforms = {at: self._given_transform(samples[at]) for at in varying}
        targets = np.column_stack([transforms[at].forward(training.y[:, at]) for at in varying])
        is_complete = np.asarray(~np.isnan(targets).any(axis=1))
        training.select(is_complete).require_rows(" with all other responses, as shared centres need")
        complete = samples[varying[0]].select(is_complete[~np.isnan(targets[:, 0])])
        targets = targets[is_complete]
        chosen: dict[bytes, _Units] = {}

        def fit_with_shared_units(part: Sample, target: Floats) -> Fit:
            """The units owe nothing to rows outside `part`, so that folds stay unseen."""
            settings = {row.tobytes() for row in part.x}
            kept = np.array([row.tobytes() in settings for row in complete.x])
            if kept.sum() < 2:  # a fold holds nearly all complete rows
                kept[:] = True
            if kept.tobytes() not in chosen:
                chosen[kept.tobytes()] = self._best_units(complete.select(kept), targets[kept])
            return self._fit_weights(part, target, chosen[kept.tobytes()])

        candidates = []
        for at, sample in enumerate(samples):
            progress("Fitting", at, len(samples))
            if at in transforms:
                fit = fit_with_shared_units(sample, transforms[at].forward(sample.y))
                candidates.append(
                    cross_checked(Candidate(sample, transforms[at], fit), fit_with_shared_units)
                )
            else:
                candidates.append(constant(sample))
        progress("Fitting", len(samples), len(samples))
        return candidates

    def _given_transform(self, sample: Sample) -> Transform:
        kind = self._transform_kind(sample)
        assert kind != "auto"
        with located(f'"{sample.channel.name}"'):
            return Transform.fit(kind, sample.y)

    def _best_units(self, sample: Sample, targets: Floats) -> _Units:
        """Those with the least held-out error over all columns of `targets`, each with its best ridge."""

        def error(units: _Units) -> float:
            best = [min(fit.error for fit in fits) for fits in self._ridge_fits(sample, targets, units)]
            return float(np.linalg.norm(best))

        return min(self._unit_options(sample.x, targets), key=error)

    def _unit_options(self, x: Floats, targets: Floats) -> Iterator[_Units]:
        """Each width with each count of centres."""
        candidates = np.random.default_rng(self.seed).permutation(np.unique(x, axis=0))[:_MAX_CANDIDATES]
        widths = [self.width] if self.width else (_WIDTHS * np.sqrt(x.shape[1])).tolist()
        for width in widths:
            design = _design(x, candidates, width)
            order = _orthogonal_order(design, targets, self.centres or _MAX_CENTRES)
            available = len(order) - 1
            counts = [available]
            if self.centres is None:
                counts = sorted({min(count, available) for count in _CENTRE_COUNTS})
            for count in counts:
                # Picking a few centres among many makes the errors optimistic; taking them all does not.
                choices = 2 + round(count * (1 - count / len(candidates)))
                yield _Units(centres=candidates[order[1 : count + 1] - 1], width=width, choices=choices)

    def _fit_weights(self, sample: Sample, target: Floats, units: _Units) -> Fit:
        x = sample.x
        (fits,) = self._ridge_fits(sample, target[:, None], units)
        best = min(fits, key=lambda fit: fit.error)
        network = RadialBasis(
            centres=units.centres,
            width=units.width,
            weights=best.weights,
            squashed=None,
            covariance_root=np.zeros((len(best.weights), 0)),
            lack_of_fit=0.0,
        )
        if self.output == "tanh":
            network = _squashed(network, x, target, best.ridge)

        def build(root: Floats, misfit: float) -> RadialBasis:
            return replace(network, covariance_root=root, lack_of_fit=misfit)

        fitted, jacobian = network.linearise(x)
        return linearised_fit(x, target, fitted, jacobian, build, ridge=best.ridge, choices=units.choices)

    def _ridge_fits(self, sample: Sample, targets: Floats, units: _Units) -> list[list[_RidgeFit]]:
        """For each column of `targets`, a fit with each ridge.

        With A'A = V diag(e) V' for the units' outputs A, the weights are V (A V)' y / (e + ridge). So one
        decomposition serves every ridge and every target.
        """
        columns = _design(sample.x, units.centres, units.width)
        eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
        eigenvalues = np.maximum(eigenvalues, 0)
        rotated = columns @ eigenvectors
        ridges = [self.ridge] if self.ridge else _RIDGES.tolist()
        diagonals = np.maximum(1 - rotated**2 @ (1 / np.add.outer(eigenvalues, ridges)), 1e-9)

        def fit(target: Floats, ridge: float, diagonal: Floats) -> _RidgeFit:
            weights = (target @ rotated) / (eigenvalues + ridge)
            residual = target - rotated @ weights
            if sample.groups:
                basis = rotated / np.sqrt(eigenvalues + ridge)
                held_out = least_squares_residuals(basis, diagonal, target, residual)
                errors = held_out(target, sample.groups)
            else:
                errors = residual / diagonal
            error = float(np.std(errors) * np.exp(units.choices / len(target)))
            return _RidgeFit(weights=eigenvectors @ weights, ridge=ridge, error=error)

        options = list(zip(ridges, diagonals.T, strict=True))
        return [[fit(target, ridge, diagonal) for ridge, diagonal in options] for target in targets.T]


def _design(x: Array, centres: Floats, width: float) -> Array:
    """A column of ones, then each unit's output."""
    xp = x.__array_namespace__()
    units = xp.exp(squared_distances(x, xp.asarray(centres)) / (-8 * width**2))  # a coded range is 2
    return xp.concat([xp.ones_like(x[:, :1]), units], axis=1)


def _orthogonal_order(design: Floats, targets: Floats, max_centres: int) -> Integers:
    """The bias, then each time the column that explains most once it is orthogonal to those before it.

    This is a Cholesky factorisation of A'A with pivoting. `squares` holds the squared length of what
    is left of each column, and `projections` its product with each target. What a column explains is summed
    over the targets.
    """
    gram = design.T @ design + _SELECTION_RIDGE * np.eye(design.shape[1])
    projections = targets.T @ design
    squares = gram.diagonal().copy()
    factor = np.empty((max_centres + 1, len(gram)))
    order = [0]
    for done in range(max_centres):
        pivot = order[-1]
        length = np.sqrt(squares[pivot])
        factor[done] = (gram[pivot] - factor[:done, pivot] @ factor[:done]) / length
        projections -= np.outer(projections[:, pivot], factor[done]) / length
        squares -= factor[done] ** 2
        usable = np.flatnonzero(squares > _SELECTION_RIDGE / 2)
        if not len(usable):
            break
        gains = np.sum(projections[:, usable] ** 2, axis=0) / squares[usable]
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
