"""A robust likelihood: each row is either a measurement with Gaussian noise or a gross error of any size.

A row that no other supports may also be a cliff, such as the onset of knock. So the mean ignores it,
but the uncertainty around it grows to its size, which keeps a limit from relying on that place.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.training import Sample

# A row is a gross error if it exceeds both limits of either pair. The first is in standard deviations
# of its prediction, the second in those of the whole response.
_GROSS_ERROR_LIMITS = ((4.0, 1.5), (15.0, 0.1))
_MAX_DISCOUNTED_SHARE = 0.08
_MIN_ROWS = 25
_MAX_ROUNDS = 4
_BULK_QUANTILE = 0.9
_BULK_Z = 1.645  # that quantile of the size of a standard Gaussian


@stored("outlier_inflated", renamed={"reach": "squared_radii", "doubt": "added_variances"})
@dataclass(frozen=True, eq=False)
class OutlierInflated(Regressor):
    """A regressor with added variance around each discounted row.

    Attributes:
        points: The coded inputs of those rows.
        squared_radii: For each, the squared distance over which the added variance falls by a factor e.
        added_variances: For each, its squared residual.
    """

    regressor: Regressor
    points: Floats
    squared_radii: Floats
    added_variances: Floats

    def mean(self, x: Array) -> Array:
        return self.regressor.mean(x)

    def variance(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        return self.regressor.variance(x) + self._proximity(x) @ xp.asarray(self.added_variances)

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """Each discounted row adds one independent error, whose size fades with the distance from it."""
        own = self.regressor.covariance_with(points)
        at_points = np.sqrt(self._proximity(points)) * self.added_variances
        return lambda x: own(x) + np.sqrt(self._proximity(x)) @ at_points.T

    def with_capped_length_scales(self) -> Regressor:
        """A planner gets the model without the discounted rows, whose large errors would draw every run."""
        return self.regressor.with_capped_length_scales()

    def mean_only(self) -> "OutlierInflated":
        return replace(self, regressor=self.regressor.mean_only())

    def noise_factor(self, x: Floats) -> Floats:
        return self.regressor.noise_factor(x)

    def smooth(self) -> "OutlierInflated":
        smooth = self.regressor.smooth()
        if smooth is self.regressor:
            return self
        return replace(self, regressor=smooth)

    def describe(self) -> str:
        return self.regressor.describe()

    def _proximity(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        return xp.exp(-squared_distances(x, xp.asarray(self.points)) / xp.asarray(self.squared_radii))


def robust_fit(
    sample: Sample, first_fit: Callable[[Sample], Candidate], refine: Callable[[Candidate], Candidate]
) -> Candidate:
    """Fit without the gross errors. A row that is set aside comes back if a later fit explains it."""
    candidate = first_fit(sample)
    if len(sample.y) < _MIN_ROWS:
        return refine(candidate)
    kept = np.ones(len(sample.y), dtype=bool)
    for _ in range(_MAX_ROUNDS):
        sound = _sound_rows(candidate, sample, kept)
        if (sound == kept).all() or not np.ptp(sample.y[sound]):
            break
        kept = sound
        candidate = first_fit(sample.select(kept))
    final = refine(candidate)
    if kept.all():
        return final
    return _with_all_rows(final, sample, kept)


def suspects_gross_errors(candidate: Candidate) -> bool:
    """Would `robust_fit` set any of this fit's rows aside?"""
    all_rows = np.ones(len(candidate.sample.y), dtype=bool)
    return not _sound_rows(candidate, candidate.sample, all_rows).all()


def _sound_rows(candidate: Candidate, sample: Sample, kept: Flags) -> Flags:
    """The rows that are no gross errors, judged by a fit to the `kept` ones."""
    residual, variance = _left_out(candidate, sample, kept)
    noise = candidate.fit.noise * candidate.fit.regressor.noise_factor(sample.x)
    scores = abs(residual) / np.sqrt(variance + noise**2 + sample.variances_on(candidate.transform) + 1e-16)
    # Gross errors inflate the fitted noise, so the scores are compared with the scatter of the bulk.
    scale = np.quantile(scores, _BULK_QUANTILE) / _BULK_Z
    always_sound = np.quantile(scores, 1 - _MAX_DISCOUNTED_SHARE, method="higher")
    sound = np.ones(len(kept), dtype=bool)
    for max_score, max_residual in _GROSS_ERROR_LIMITS:
        sound &= (scores <= max(max_score * scale, always_sound)) | (abs(residual) < max_residual)
    return sound


def _left_out(candidate: Candidate, sample: Sample, kept: Flags) -> tuple[Floats, Floats]:
    """Each row's standardised residual, and the model's variance there, from a fit without that row."""
    residual = np.empty(len(kept))
    variance = np.empty(len(kept))
    residual[kept] = candidate.left_out
    variance[kept] = candidate.fit.loo_variance

    regressor = candidate.fit.regressor
    x = sample.x[~kept]
    y = sample.y[~kept]
    mean = regressor.mean(x)
    transformed = candidate.transform.forward(y) - mean
    # A gross error may lie beyond the transform's domain. It is then sized in the response's units.
    untransformed = (y - candidate.transform.inverse(mean)) / candidate.sample.y.std()
    residual[~kept] = np.where(np.isfinite(transformed), transformed, untransformed)
    variance[~kept] = np.maximum(regressor.variance(x), 0)
    return residual, variance


def _with_all_rows(candidate: Candidate, sample: Sample, kept: Flags) -> Candidate:
    """A fit to the `kept` rows as one to all, with the variance inflated around the others."""
    from scipy.spatial import KDTree

    fit = candidate.fit
    points = sample.x[~kept]
    residual, variance = _left_out(candidate, sample, kept)
    distances = KDTree(sample.x[kept]).query(points)[0]
    regressor = OutlierInflated(
        regressor=fit.regressor,
        points=points,
        squared_radii=(distances / 2) ** 2 + 1e-8,
        added_variances=residual[~kept] ** 2,
    )

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        if groups is sample.groups:  # a cross-checked fit has its errors only for its own list of groups
            kept_groups = candidate.sample.groups
        else:
            kept_groups = replace(sample, groups=groups).select(kept).groups
        residuals = np.zeros(len(kept))
        residuals[kept] = fit.held_out(values[kept], kept_groups)
        return residuals

    return Candidate(
        sample=sample,
        transform=candidate.transform,
        fit=replace(
            fit, regressor=regressor, loo_residual=residual, loo_variance=variance, held_out=held_out
        ),
        discounted=tuple(np.flatnonzero(~kept).tolist()),
    )
