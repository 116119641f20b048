"""The covariance of a Gaussian process, in units of its first kernel's variance."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored
from kennfeld.models.gp.kernels import Kernel, correlation, squared_distances

_LEAST_BEND = 1e-6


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
    """

    kernels: tuple[Kernel, ...]
    scales: Floats
    shares: Floats
    bends: Floats | None
    noise_share: float
    noise_slopes: Floats
    offset_share: float = 0.0

    def between(self, a: Array, b: Floats, parts: int | None = None) -> Array:
        """The first `parts` kernels (default: all) between each row of `a` and each row of `b`."""
        xp = a.__array_namespace__()
        a, b, total = warp(a, self.bends), warp(xp.asarray(b), self.bends), None
        for at, kernel in enumerate(self.kernels[:parts]):
            scales = xp.asarray(self.scales[at])
            part = correlation(kernel, squared_distances(a / scales, b / scales))[0]
            total = part if total is None else total + self.shares[at] * part
        return total

    def noise(self, x: Floats) -> Floats:
        """The noise variance at each row of `x`."""
        return np.asarray(self.noise_share * np.exp(np.clip(x, -1, 1) @ self.noise_slopes))


def warp(x: Array, bends: Floats | None) -> Array:
    """Coded inputs on a shifted logarithmic scale that keeps -1 and 1, and goes on straight beyond them."""
    if bends is None:
        return x
    xp = x.__array_namespace__()
    bend = xp.where(xp.abs(bends) < _LEAST_BEND, _LEAST_BEND, bends)
    inside = xp.where(x > 1, 1.0, xp.where(x < -1, -1.0, x))
    rise = xp.expm1(bend) * (inside + 1) / 2
    return (2 * xp.log1p(rise) + xp.expm1(bend) / (1 + rise) * (x - inside)) / bend - 1
