"""Fitting a response that is known only as a bound in some rows, or that some inputs cannot affect.

A first fit to the exact rows gives a joint Gaussian for the response f at the bounded ones. A lower bound
b multiplies it by Phi((f - b) / s), with s the error of a measurement. Expectation propagation replaces
each such factor by the Gaussian one that gives the same mean and variance (Rasmussen and Williams, Gaussian
Processes for Machine Learning, 2006, section 3.6). A Gaussian factor is an ordinary row with a standard
error, so the final fit takes it with the exact rows. A bound that the exact rows meet anyway gets next to no
weight. One that they break pulls the model just beyond it. These rows are never reported or scored.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.base.uncertainty import Bounds

_PASSES = 8
_MIN_RELATIVE_PRECISION = 0.02  # of a bound, over that of the first fit there; below it, it is left out


@stored("feature_model")
@dataclass(frozen=True, eq=False)
class FeatureModel(Regressor):
    """The regressor of a feature of sweeps.

    Attributes:
        mask: 0 for the swept input, on which it does not depend, and 1 for the others.
        shared_variance: Of an error that all rows had in common, and which the regressor cannot know of.
    """

    regressor: Regressor
    mask: Floats
    shared_variance: float

    def mean(self, x: Array) -> Array:
        return self.regressor.mean(self._masked(x))

    def variance(self, x: Array) -> Array:
        return self.regressor.variance(self._masked(x)) + self.shared_variance

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        own = self.regressor.covariance_with(self._masked(points))
        return lambda x: own(self._masked(x)) + self.shared_variance

    def noise_factor(self, x: Floats) -> Floats:
        return self.regressor.noise_factor(self._masked(x))

    def smooth(self) -> "FeatureModel":
        smooth = self.regressor.smooth()
        if smooth is self.regressor:
            return self
        return replace(self, regressor=smooth)

    def mean_only(self) -> "FeatureModel":
        return replace(self, regressor=self.regressor.mean_only())

    def with_capped_length_scales(self) -> "FeatureModel":
        return replace(self, regressor=self.regressor.with_capped_length_scales())

    def describe(self) -> str:
        return self.regressor.describe()

    def _masked(self, x: Array) -> Array:
        return x * x.__array_namespace__().asarray(self.mask)


def input_mask(regressor: Regressor, inputs: int) -> Floats:
    """For each input, 0 if it is the swept input of a feature of sweeps, and else 1."""
    return regressor.mask if isinstance(regressor, FeatureModel) else np.ones(inputs)


def fit_estimates(
    sample: Sample, first_fit: Callable[[Sample], Candidate], full_fit: Callable[[Sample], Candidate]
) -> Candidate:
    """`full_fit`, with the sample's bounds and shared error, and without its swept input.

    A sample with none of these just gets `full_fit`. Both fits must heed the rows' standard errors.
    """
    mask = np.ones(sample.x.shape[1])
    mask[list(sample.swept)] = 0
    if sample.swept:
        sample = replace(sample, x=sample.x * mask)

    if sample.bounds is None:
        candidate = full_fit(sample)
    else:
        bounds = replace(sample.bounds, x=sample.bounds.x * mask)
        extended = _with_bounds_as_rows(sample, bounds, first_fit(sample))
        candidate = _without_added_rows(full_fit(extended), sample)
    if not sample.swept and not sample.shared_error:
        return candidate
    shared = replace(sample, standard_errors=np.full(len(sample.y), sample.shared_error))
    shared_variance = float(np.median(shared.variances_on(candidate.transform)))
    regressor = FeatureModel(regressor=candidate.fit.regressor, mask=mask, shared_variance=shared_variance)
    return replace(candidate, fit=replace(candidate.fit, regressor=regressor))


def _with_bounds_as_rows(sample: Sample, bounds: Bounds, first: Candidate) -> Sample:
    """The sample, followed by a row for each bound that tells the first fit anything."""
    transform = first.transform
    levels = transform.forward(bounds.levels)
    usable = np.isfinite(levels)  # a bound may lie beyond the transform's domain
    if not usable.any():
        return sample
    x = bounds.x[usable]
    regressor = first.fit.regressor
    covariance = regressor.covariance_with(x)(x) + 1e-10 * np.eye(len(x))
    noise_variance = first.fit.noise**2 + float(np.median(sample.variances_on(transform))) + 1e-8
    precisions, means = _gaussian_factors(
        regressor.mean(x), covariance, levels[usable], bounds.sides[usable], noise_variance
    )

    kept: Flags = precisions * (covariance.diagonal() + noise_variance) > _MIN_RELATIVE_PRECISION
    means = means[kept]
    sigmas = precisions[kept] ** -0.5
    errors = transform.spread(means, sigmas)
    own_errors = np.zeros(len(sample.y)) if sample.standard_errors is None else sample.standard_errors
    return replace(
        sample,
        x=np.vstack([sample.x, x[kept]]),
        y=np.r_[sample.y, transform.inverse(means)],
        standard_errors=np.r_[own_errors, errors],
    )


def _gaussian_factors(
    mean: Floats, covariance: Floats, levels: Floats, sides: Floats, noise_variance: float
) -> tuple[Floats, Floats]:
    """Expectation propagation: the precision and the mean of the factor that stands for each bound."""
    from scipy.special import log_ndtr

    mean = mean.copy()
    covariance = covariance.copy()
    precisions = np.zeros(len(levels))
    weighted_means = np.zeros(len(levels))  # each factor's mean times its precision
    for _ in range(_PASSES):
        for at, (level, side) in enumerate(zip(levels, sides, strict=True)):
            # The cavity is the distribution of this row's response without its own factor.
            variance = covariance[at, at]
            if variance <= 0 or variance * precisions[at] >= 1:
                continue
            cavity_variance = variance / (1 - variance * precisions[at])
            cavity_mean = cavity_variance * (mean[at] / variance - weighted_means[at])

            spread = np.sqrt(cavity_variance + noise_variance)
            z = np.clip(side * (cavity_mean - level) / spread, -1e3, 8)
            hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
            narrowing = np.clip(hazard * (z + hazard), 0, 1)
            precision = narrowing / (spread**2 - narrowing * cavity_variance)
            factor_mean = cavity_mean + side * spread / (z + hazard)

            # Exchanging one factor changes the joint Gaussian by a matrix of rank one.
            added_precision = precision - precisions[at]
            added_mean = precision * factor_mean - weighted_means[at]
            column = covariance[:, at].copy()
            gain = column / (1 + added_precision * variance)
            mean += gain * (added_mean - added_precision * mean[at])
            covariance -= added_precision * np.outer(gain, column)
            precisions[at] = precision
            weighted_means[at] = precision * factor_mean
    return precisions, weighted_means / np.maximum(precisions, 1e-300)


def _without_added_rows(candidate: Candidate, sample: Sample) -> Candidate:
    """A fit to the sample and to further rows after it, as a fit to the sample."""
    rows = len(sample.y)
    fit = candidate.fit
    added_targets = candidate.target[rows:]

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        if groups is sample.groups:
            return candidate.left_out[:rows]
        return fit.held_out(np.r_[values, added_targets], groups)[:rows]

    return Candidate(
        sample=sample,
        transform=candidate.transform,
        fit=replace(
            fit, loo_residual=fit.loo_residual[:rows], loo_variance=fit.loo_variance[:rows], held_out=held_out
        ),
        discounted=tuple(row for row in candidate.discounted if row < rows),
    )
