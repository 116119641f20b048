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
from kennfeld.models.base.regressor import Fit, Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.gp.kernels import squared_distances

# A row is gross beyond either pair: standard deviations of its prediction, and of the whole response.
_GROSS = ((4.0, 1.5), (15.0, 0.1))
_MOST_SHARE, _LEAST_ROWS, _ROUNDS = 0.08, 25, 4
_QUANTILE, _ITS_Z = 0.9, 1.645


@stored("outlier_inflated")
@dataclass(frozen=True, eq=False)
class Doubted(Regressor):
    """A regressor with added variance around each discounted row.

    Attributes:
        reach: For each such point, the squared distance over which its doubt fades.
        doubt: Its squared residual.
    """

    regressor: Regressor
    points: Floats
    reach: Floats
    doubt: Floats

    def mean(self, x: Array) -> Array:
        return self.regressor.mean(x)

    def variance(self, x: Array) -> Array:
        return self.regressor.variance(x) + self._nearness(x) @ x.__array_namespace__().asarray(self.doubt)

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """Each discounted row adds one independent error, whose size fades with the distance from it."""
        own = self.regressor.covariance_with(points)
        theirs = np.sqrt(self._nearness(points)) * self.doubt
        return lambda x: own(x) + np.sqrt(self._nearness(x)) @ theirs.T

    def with_capped_length_scales(self) -> Regressor:
        """A planner gets the model without the discounted rows, whose large errors would draw every run."""
        return self.regressor.with_capped_length_scales()

    def mean_only(self) -> "Doubted":
        return replace(self, regressor=self.regressor.mean_only())

    def noise_factor(self, x: Floats) -> Floats:
        return self.regressor.noise_factor(x)

    def smooth(self) -> "Doubted":
        return replace(self, regressor=self.regressor.smooth())

    def describe(self) -> str:
        return self.regressor.describe()

    def _nearness(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        return xp.exp(-squared_distances(x, xp.asarray(self.points)) / xp.asarray(self.reach))


def discounting(
    sample: Sample, first_fit: Callable[[Sample], Candidate], refine: Callable[[Candidate], Candidate]
) -> Candidate:
    """Fit without the gross errors. A row that is set aside comes back if a later fit explains it."""
    kept, candidate = np.ones(len(sample.y), dtype=bool), first_fit(sample)
    for _ in range(_ROUNDS if len(kept) >= _LEAST_ROWS else 0):
        residual, variance = _left_out(candidate, sample, kept)
        noise = candidate.fit.noise * candidate.fit.regressor.noise_factor(sample.x)
        scores = abs(residual) / np.sqrt(variance + noise**2 + 1e-16)
        # Gross errors inflate the fitted noise, so the yardstick is the scatter of the bulk.
        scale = np.quantile(scores, _QUANTILE) / _ITS_Z
        worst = np.quantile(scores, 1 - _MOST_SHARE, method="higher")
        sound = np.all(
            [(scores <= max(z * scale, worst)) | (abs(residual) < size) for z, size in _GROSS], axis=0
        )
        if (sound == kept).all() or not np.ptp(sample.y[sound]):
            break
        kept, candidate = sound, first_fit(sample.select(sound))
    final = refine(candidate)
    return final if kept.all() else _with_all_rows(final, sample, kept)


def _left_out(candidate: Candidate, sample: Sample, kept: Flags) -> tuple[Floats, Floats]:
    """Each row's standardised residual, and the model's variance there, from a fit without that row."""
    fit, transform, x = candidate.fit, candidate.transform, sample.x[~kept]
    residual, variance = np.empty((2, len(kept)))
    residual[kept], variance[kept] = candidate.left_out, fit.loo_variance
    mean = fit.regressor.mean(x)
    # A gross error may lie beyond the transform's domain, so it is sized in the response's units.
    residual[~kept] = (sample.y[~kept] - transform.inverse(mean)) / candidate.sample.y.std()
    exact = transform.forward(sample.y[~kept]) - mean
    residual[~kept] = np.where(np.isfinite(exact), exact, residual[~kept])
    variance[~kept] = np.maximum(fit.regressor.variance(x), 0)
    return residual, variance


def _with_all_rows(candidate: Candidate, sample: Sample, kept: Flags) -> Candidate:
    from scipy.spatial import KDTree

    fit, points = candidate.fit, sample.x[~kept]
    residual, variance = _left_out(candidate, sample, kept)
    gaps = KDTree(sample.x[kept]).query(points)[0]
    regressor = Doubted(fit.regressor, points, (gaps / 2) ** 2 + 1e-8, residual[~kept] ** 2)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        residuals = np.zeros(len(kept))
        residuals[kept] = fit.held_out(values[kept], replace(sample, groups=groups).select(kept).groups)
        return residuals

    whole = Fit(regressor, fit.noise, residual, variance, held_out, fit.choices)
    return Candidate(sample, candidate.transform, whole, tuple(np.flatnonzero(~kept).tolist()))
