"""The model of one response: a regressor, and the way back to engineering units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.stored import stored
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.sigma import SigmaCorrection
from kennfeld.models.base.transforms import Transform

# Keeps sigma differentiable where rounding leaves no variance at all.
_MIN_VARIANCE = 1e-16
_TRUSTED_SIGMA = 0.25  # of the response's standard deviation in the data


@dataclass(frozen=True, eq=False)
class Predictor:
    """The part of a response that predicts, without anything about its errors.

    Attributes:
        non_negative: Whether predictions are kept from going below zero.
    """

    channel: Channel
    regressor: Regressor
    transform: Transform
    non_negative: bool

    def value(self, standardised: Array) -> Array:
        """A standardised value in the response's units."""
        value = self.transform.inverse(standardised)
        if self.non_negative:
            return standardised.__array_namespace__().maximum(value, 0.0)
        return value


@stored("response")
@dataclass(frozen=True, eq=False)
class Response(Predictor):
    """One output of a model. Its errors are Gaussian in standardised, transformed units.

    Attributes:
        noise: Standard deviation of a measurement, standardised.
        largest_loo_sigma: The model's greatest uncertainty about a row left out, standardised.
        measured: The value in each of the model's rows; NaN where missing.
        leave_one_out: Each row's prediction when it is left out, with the tuning unchanged.
        loo_scores: Those errors in standard deviations.
        discounted: The positions, among the model's rows, of those that were given no weight.
        blocked_ratio: The error when blocks of consecutive rows are left out, over that for random rows.
            Well above 1, neighbouring runs share something that a new test would not.
        correction: Of the regressor's variance, where the held-out errors were larger than it said.
    """

    noise: float
    largest_loo_sigma: float
    measured: Floats
    leave_one_out: Floats
    loo_scores: Floats
    discounted: Integers
    blocked_ratio: float
    correction: SigmaCorrection | None = None

    @property
    def trusted_sigma(self) -> float:
        """Up to this standardised sigma, the model is taken to know the response."""
        return max(_TRUSTED_SIGMA, self.largest_loo_sigma)

    def smooth(self) -> "Response":
        """The response as an optimiser gets it; see `Regressor.smooth`."""
        return replace(self, regressor=self.regressor.smooth())

    def sigma(self, coded: Array) -> Array:
        """Standardised uncertainty of the prediction at coded inputs."""
        xp = coded.__array_namespace__()
        factor, added = self._correction_at(coded)
        return xp.sqrt(factor * xp.maximum(self.regressor.variance(coded), 0.0) + added + _MIN_VARIANCE)

    def noise_at(self, coded: Floats) -> Floats:
        """Standardised scatter of a measurement at coded inputs."""
        factor, _ = self._correction_at(coded)
        return np.asarray(self.noise * self.regressor.noise_factor(coded) * np.sqrt(factor))

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """As `Regressor.covariance_with`, with the correction. A bias is taken as fully correlated."""
        own = self.regressor.covariance_with(points)
        if self.correction is None:
            return own
        factor_at_points, bias_at_points = self._correction_at(points)

        def corrected(x: Floats) -> Floats:
            factor, bias = self._correction_at(x)
            scaled = np.sqrt(np.outer(factor, factor_at_points)) * own(x)
            return np.asarray(scaled + np.sqrt(np.outer(bias, bias_at_points)))

        return corrected

    def spread(self, mean: Floats, sigma: Floats) -> Floats:
        """A standardised sigma in the response's units; see `Transform.spread`."""
        return self.transform.spread(mean, sigma)

    def scores(self, coded: Floats, measured: Floats, mean: Floats, sigma: Floats) -> Floats:
        """How many standard deviations of a new measurement lie between prediction and `measured`."""
        if self.transform.scale == 0:  # the response was constant
            return np.where(measured == self.transform.centre, 0.0, np.inf)
        standardised = np.nan_to_num(self.transform.forward(measured), nan=-np.inf, neginf=-np.inf)
        return (standardised - mean) / np.hypot(sigma, self.noise_at(coded))

    def _correction_at(self, coded: Array) -> tuple[Array, Array]:
        """The factor on the regressor's variance, and what is added to it."""
        if self.correction is None:
            return 1.0, 0.0
        if len(self.correction.centres):
            return self.correction.at(coded, self.regressor.mean(coded))
        zeros = coded.__array_namespace__().zeros(coded.shape[0])
        return self.correction.factor + zeros, self.correction.between_groups + zeros
