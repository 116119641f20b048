"""What a kind of model must supply: its arithmetic, and the by-products of a fit.

`Regressor` has no defaults: a class that leaves out one of its methods cannot be instantiated, so a
wrapper cannot forget to pass one on. A model whose uncertainty is that of its coefficients says so by
subclassing `ParametricRegressor`, and then needs only `mean`, `variance`, `spread` and `describe`.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers

# From a target and groups of rows to the residuals when each group, and each other row, is left out in turn.
HeldOutResiduals: TypeAlias = Callable[[Floats, list[Integers]], Floats]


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

    @abstractmethod
    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """The function from rows `x` to the covariance of their prediction errors with those at `points`."""

    @abstractmethod
    def noise_factor(self, x: Floats) -> Floats:
        """The measurement noise at `x`, as a multiple of `Fit.noise`."""

    @abstractmethod
    def smooth(self) -> "Regressor":
        """The regressor to optimise on: any part that may be drift counts as uncertainty, not as mean.

        Without such a part it should be this very regressor, so that the two share their cached predictions.
        """

    @abstractmethod
    def mean_only(self) -> "Regressor":
        """A regressor with the same mean. It may drop whatever only the variance needs."""

    @abstractmethod
    def with_capped_length_scales(self) -> "Regressor":
        """The regressor whose variance plans the next runs: it treats no input as irrelevant.

        Its mean is not to be used.
        """


class ParametricRegressor(Regressor):
    """A regressor whose errors are those of its coefficients, plus a lack of fit.

    To subclass it is to declare constant noise, no drift and no length scales. It may be built from
    other parametric regressors. If it holds any other kind, the methods below raise TypeError rather
    than ignore what that part knows.
    """

    @abstractmethod
    def spread(self, x: Array) -> Array:
        """S, where S S' is the covariance that the coefficients give the predictions at `x`."""

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """S(x) S(points)', plus the rest of the variance.

        How that rest is correlated is unknown. It is taken as fully correlated, so no sum averages it away.
        """
        self._require_parametric_parts("covariance_with")

        def covariance_root(x: Floats) -> Floats:
            spread = self.spread(x)
            rest = np.maximum(self.variance(x) - np.sum(spread * spread, axis=1), 0)
            return np.column_stack([spread, np.sqrt(rest)])

        root_at_points = covariance_root(points)
        return lambda x: covariance_root(x) @ root_at_points.T

    def noise_factor(self, x: Floats) -> Floats:
        self._require_parametric_parts("noise_factor")
        return np.ones(len(x))

    def smooth(self) -> Regressor:
        self._require_parametric_parts("smooth")
        return self

    def mean_only(self) -> Regressor:
        self._require_parametric_parts("mean_only")
        return self

    def with_capped_length_scales(self) -> Regressor:
        self._require_parametric_parts("with_capped_length_scales")
        return self

    def _require_parametric_parts(self, method: str) -> None:
        for part in _regressors_in(self):
            if not isinstance(part, ParametricRegressor):
                raise TypeError(
                    f"{type(self).__name__} holds a {type(part).__name__}, whose {method} it would ignore; "
                    f"subclass Regressor in place of ParametricRegressor, and pass {method} on"
                )


def _regressors_in(node: object) -> Iterator[Regressor]:
    """Every regressor in a tree of dataclasses, sequences and dicts."""
    if isinstance(node, Regressor):
        yield node
    if isinstance(node, tuple | list):
        children = list(node)
    elif isinstance(node, dict):
        children = list(node.values())
    elif dataclasses.is_dataclass(node):
        children = [getattr(node, field.name) for field in dataclasses.fields(node)]
    else:
        return
    for child in children:
        yield from _regressors_in(child)


@dataclass(frozen=True)
class Gap:
    """A wide stretch of one coded input in which no row lies.

    Attributes:
        column: The position of that input.
        added_variance: What the regressor's own variance lacks in the middle of the stretch.
    """

    column: int
    start: float
    end: float
    added_variance: float


@dataclass(frozen=True, eq=False)
class Fit:
    """A regressor with what is known of its errors, in standardised units.

    Attributes:
        noise: Standard deviation of a measurement about the true response.
        loo_residual: Each row's error when it is left out.
        loo_variance: The variance of that prediction, without noise; where the kind of model can tell,
            with the row's whole group left out.
        held_out: The held-out residuals that this fit's tuning gives any target and groups. Given the very
            list `Sample.groups`, a fit that was cross-checked returns the errors of that check.
        choices: How many numbers were tuned on all rows, which makes the residuals optimistic.
        gaps: Where other fits to the same rows show that the regressor is too sure.
    """

    regressor: Regressor
    noise: float
    loo_residual: Floats
    loo_variance: Floats
    held_out: HeldOutResiduals
    choices: int
    gaps: tuple[Gap, ...] = ()
