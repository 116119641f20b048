"""What all local curves share: their points, the estimate of their noise, and the search for outliers.

A sweep of eight points says little about its own noise. So each sweep's variance is a weighted mean of
its own estimate and of the one that all sweeps give together, which may grow with the response's level.
That pooled estimate also shows an outlier, which would hide in the scatter of its own sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers

MIN_SETTINGS = 3  # different values of the swept input that a curve needs

_POOLED_FREEDOM = 10  # the weight of the pooled variance, in degrees of freedom
_MIN_SWEEPS_FOR_TREND = 8  # to tell whether the noise grows with the level
_POOR_FIT_CHANCE = 1e-4
_POOR_FIT_RATIO = 2.5  # of a sweep's scatter to the pooled one
_OUTLIER_SCORE = 4.5
_MAX_OUTLIER_SHARE = 0.25
_MAX_OUTLIER_ROUNDS = 4
# As a share of the response's range in the sweep. Without noise, smaller errors would look significant.
_NEGLIGIBLE_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class Points:
    """One response in one sweep, in rising order of the swept input.

    Attributes:
        rows: The number of each point's row in its file.
        used: False for the outliers.
    """

    x: Floats
    y: Floats
    rows: Integers
    used: Flags

    @property
    def settings(self) -> int:
        """How many different values of the swept input are used."""
        return len(np.unique(self.x[self.used]))

    @property
    def low(self) -> float:
        """Where the used points begin."""
        return float(self.x[self.used][0])

    @property
    def high(self) -> float:
        """Where they end."""
        return float(self.x[self.used][-1])


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a fit left of the used points, on the scale on which it was made.

    Attributes:
        leverages: The diagonal of the hat matrix.
        level: The mean size of the fitted values, and `spread` their range.
    """

    values: Floats
    leverages: Floats
    level: float
    spread: float

    @property
    def freedom(self) -> float:
        """The degrees of freedom."""
        return max(len(self.values) - float(self.leverages.sum()), 0.0)

    @property
    def squares(self) -> float:
        """The sum of squares."""
        return float(self.values @ self.values)


@dataclass(frozen=True)
class Noise:
    """The variance of a sweep's points about its curve.

    Attributes:
        pooled: What all sweeps suggest for this one.
        variance: The same, blended with the sweep's own scatter.
        is_poor: Whether it scatters far more than the others. `variance` is then its own alone.
    """

    pooled: float
    variance: float
    is_poor: bool


@dataclass(frozen=True, eq=False)
class Curve(ABC):
    """A curve through one response of one sweep."""

    points: Points
    residuals: Residuals
    noise: Noise

    @abstractmethod
    def __call__(self, x: Floats) -> Floats:
        """The response at these values of the swept input."""

    @abstractmethod
    def standard_error(self, x: Floats) -> Floats:
        """Of those values."""

    @abstractmethod
    def describe(self) -> str:
        """The kind of curve, in a few words."""


AnyCurve = TypeVar("AnyCurve", bound=Curve)


def estimate_noise(fits: Sequence[Residuals]) -> list[Noise]:
    """The noise of each sweep."""
    from scipy.special import chdtri

    estimates = []
    for fit, pooled in zip(fits, _pooled_variances(fits), strict=True):
        own = fit.squares / max(fit.freedom, 0.5)
        is_significant = fit.squares > pooled * chdtri(max(fit.freedom, 0.5), _POOR_FIT_CHANCE)
        is_large = own > max(_POOR_FIT_RATIO**2 * pooled, (_NEGLIGIBLE_ERROR * fit.spread) ** 2)
        variance = (_POOLED_FREEDOM * pooled + fit.squares) / (_POOLED_FREEDOM + fit.freedom)
        if is_significant:
            variance = own
        estimates.append(Noise(pooled=pooled, variance=variance, is_poor=bool(is_significant and is_large)))
    return estimates


def _pooled_variances(fits: Sequence[Residuals]) -> list[float]:
    """The variance as a constant times level ** power, with the most likely power of 0, 1 and 2."""
    from scipy.special import chdtri

    freedom = np.array([fit.freedom for fit in fits])
    squares = np.array([fit.squares for fit in fits])
    levels = np.array([fit.level for fit in fits])
    spreads = np.array([fit.spread for fit in fits])
    floor = (1e-7 * max(spreads.max(), levels.max())) ** 2 + 1e-100  # for data without noise
    informative = freedom >= 0.5
    if not informative.any():
        # Every curve passes through its points, so nothing is known of the noise. Assume much.
        return list(map(float, (_NEGLIGIBLE_ERROR * spreads) ** 2 + floor))

    powers = [0]
    if informative.sum() >= _MIN_SWEEPS_FOR_TREND and levels.min() > 0.02 * levels.max():
        powers = [0, 1, 2]
    freedom = freedom[informative]
    squares = squares[informative]
    limits = chdtri(freedom, _POOR_FIT_CHANCE)
    candidates = []
    for power in powers:
        shape = levels**power
        scaled = squares / shape[informative]
        # The median gives a first estimate that bad sweeps cannot spoil. The others then give the mean.
        first = np.median(scaled / chdtri(freedom, 0.5))
        sound = scaled <= first * limits
        variances = shape * scaled[sound].sum() / freedom[sound].sum() + floor
        own = variances[informative]
        cost = np.sum(freedom * np.log(own) + np.minimum(squares / own, limits))
        candidates.append((float(cost), variances))
    _, best = min(candidates, key=lambda candidate: candidate[0])
    return list(map(float, best))


def without_outliers(
    sweeps: Sequence[Points], fit: Callable[[Sequence[Points]], list[AnyCurve]]
) -> list[AnyCurve]:
    """Fit all sweeps, leave out the worst outlier of each, and repeat."""
    curves = fit(sweeps)
    for _ in range(_MAX_OUTLIER_ROUNDS):
        cleaned = [_without_worst_outlier(curve) for curve in curves]
        if all(points is curve.points for points, curve in zip(cleaned, curves, strict=True)):
            break
        curves = fit(cleaned)
    return curves


def _without_worst_outlier(curve: Curve) -> Points:
    """The curve's points, less the one with the largest studentised residual if that is an outlier."""
    points = curve.points
    fit = curve.residuals
    has_lost_enough = np.sum(~points.used) + 1 > _MAX_OUTLIER_SHARE * len(points.x)
    # With one degree of freedom, all studentised residuals are equal.
    if has_lost_enough or fit.freedom < 1.5 or points.settings <= MIN_SETTINGS:
        return points
    remainders = np.maximum(1 - fit.leverages, 1e-6)
    explained = fit.values**2 / remainders  # by how much the sum of squares falls without each point
    worst = int(explained.argmax())
    variance_of_rest = (fit.squares - explained[worst]) / (fit.freedom - 1)
    stands_out = explained[worst] > _OUTLIER_SCORE**2 * curve.noise.pooled
    # In a sweep that is noisy throughout, no point is an outlier.
    stands_alone = explained[worst] > 4 * variance_of_rest
    matters = abs(fit.values[worst]) > _NEGLIGIBLE_ERROR * fit.spread
    if not (stands_out and stands_alone and matters):
        return points
    used = points.used.copy()
    used[np.flatnonzero(points.used)[worst]] = False
    return replace(points, used=used)
