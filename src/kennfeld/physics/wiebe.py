"""Wiebe's burn law."""

import math
from typing import NamedTuple

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace


class Wiebe(NamedTuple):
    """Burnt share `1 - exp(-completeness ((angle - start) / duration) ** exponent)`.

    Angles may be in any one unit.

    Attributes:
        start: The angle at which combustion starts.
        duration: The angle that it lasts.
        exponent: Above 1; often written `m + 1`.
        completeness: Often written `a`. The default has 99.9% burnt after `duration`.

    Example:
        >>> round(float(Wiebe(start=-20, duration=60, exponent=3).angle(0.5)), 2)
        7.88
    """

    start: Array
    duration: Array
    exponent: Array
    completeness: Array = math.log(1000)

    def fraction(self, angle: Array) -> Array:
        """The share burnt by this angle."""
        progress, _ = self._progress(angle)
        return 1 - namespace(angle, *self).exp(-progress)

    def rate(self, angle: Array) -> Array:
        """Derivative of the burnt share with respect to the angle."""
        progress, elapsed = self._progress(angle)
        return self.exponent * progress / elapsed * namespace(progress).exp(-progress)

    def angle(self, fraction: Array) -> Array:
        """The angle by which this share has burnt: 0.5 gives CA50."""
        progress = -namespace(fraction, *self).log1p(-fraction)
        return self.start + self.duration * (progress / self.completeness) ** (1 / self.exponent)

    def _progress(self, angle: Array) -> tuple[Array, Array]:
        """`completeness (elapsed / duration) ** exponent`, and the angle elapsed since the start."""
        xp = namespace(angle, *self)
        not_started = angle <= self.start
        # A dummy value before the start keeps the logarithm, and its derivative, finite.
        elapsed = xp.where(not_started, self.duration, angle - self.start)
        progress = self.completeness * xp.exp(self.exponent * xp.log(elapsed / self.duration))
        return xp.where(not_started, 0.0, progress), elapsed
