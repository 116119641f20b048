"""The covariance of a Gaussian process, in units of its first kernel's variance."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.kernels import Kernel, correlation

_MIN_BEND = 1e-6


@stored("gp.covariance")
@dataclass(frozen=True, eq=False)
class Covariance:
    """A sum of kernels over warped inputs, independent noise, and an offset for each group of rows.

    Attributes:
        scales: Length scales, shape (kernels, inputs).
        shares: Each kernel's variance; the first is 1.
        bends: For each input, the logarithm of its warp's slope at the low end over that at the high end.
            None for no warp.
        noise_share: The noise variance in the middle of the inputs' ranges.
        noise_slopes: The slope of its logarithm along each input.
        offset_share: The variance of an error that all rows of a group share.
        known_share: The factor that brings the variances which rows come with to these units.
    """

    kernels: tuple[Kernel, ...]
    scales: Floats
    shares: Floats
    bends: Floats | None
    noise_share: float
    noise_slopes: Floats
    offset_share: float = 0.0
    known_share: float = 0.0

    def between(self, a: Array, b: Floats, kernels: int | None = None) -> Array:
        """The sum of the first so many `kernels` (default: all) between each row of `a` and each of `b`."""
        xp = a.__array_namespace__()
        a = warp(a, self.bends)
        b = warp(xp.asarray(b), self.bends)

        def correlation_of(at: int) -> Array:
            scales = xp.asarray(self.scales[at])
            return correlation(self.kernels[at], squared_distances(a / scales, b / scales))[0]

        total = correlation_of(0)
        for at in range(1, len(self.kernels[:kernels])):
            part = correlation_of(at)
            total = total + self.shares[at] * part
        return total

    def noise(self, x: Floats, known_variances: Floats | None = None) -> Floats:
        """The noise variance at each row of `x`, together with any that the rows come with."""
        noise = self.noise_share * np.exp(np.clip(x, -1, 1) @ self.noise_slopes)
        if known_variances is not None:
            noise = noise + self.known_share * known_variances
        return np.asarray(noise)

    def total_variance(self, x: Floats, known_variances: Floats | None = None) -> Floats:
        """Of a measurement at each row of `x`: the kernels, the offset and the noise."""
        return np.asarray(self.shares.sum() + self.offset_share + self.noise(x, known_variances))


def warp(x: Array, bends: Floats | None) -> Array:
    """Coded inputs on a shifted logarithmic scale that keeps -1 and 1, and goes on straight beyond them.

    Within [-1, 1] it is 2 log(1 + (exp(bend) - 1) (x + 1) / 2) / bend - 1, which tends to x for a small bend.
    """
    if bends is None:
        return x
    xp = x.__array_namespace__()
    bend = xp.where(xp.abs(bends) < _MIN_BEND, _MIN_BEND, bends)
    inside = xp.where(x > 1, 1.0, xp.where(x < -1, -1.0, x))
    rise = xp.expm1(bend) * (inside + 1) / 2
    return (2 * xp.log1p(rise) + xp.expm1(bend) / (1 + rise) * (x - inside)) / bend - 1
