"""The absolute level of a trace, its polytropic indices, and whether it fired.

A piezoelectric sensor reads `p + offset`. Before combustion `p = p_bdc (V_bdc / V)^n`, so a straight line
through the readings over `(V_bdc / V)^n` has the slope p_bdc and the intercept `offset`.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.combustion.pressure.heat_release import FirstLaw
from kennfeld.core.arrays import Array, Flags

COMPRESSION_END_DEG = -45  # nothing has burnt yet
MAX_INDEX_ERROR = 0.07  # a polytropic index further than this from the expected one shows an offset
MAX_OFFSET_SHARE = 0.1  # if more of the cycles show an offset, all are pegged
MIN_FIRED_RATIO = 1.05  # pressure after over pressure before, at equal volumes; motored, it is below 1


def polytropic_index(law: FirstLaw, pressure: Array, interval: Flags) -> Array:
    """The slope of log p against log V. A pressure that is not positive makes it far too steep."""
    logs = np.log(law.volume[interval, 0].astype(float))
    logs -= logs.mean()
    values = pressure[interval]
    positive = np.maximum(values, 1e-6 * abs(values[-1]) + 1e-30)
    return -logs @ np.log(positive) / (logs @ logs)


def compression_index(law: FirstLaw, pressure: Array) -> Array:
    """The polytropic index before combustion."""
    return polytropic_index(law, pressure, law.angle <= COMPRESSION_END_DEG)


def polytrope(law: FirstLaw, pressure: Array) -> tuple[Array, Array, Array]:
    """The polytrope's pressure at bottom dead centre, the sensor's offset, and its uncertainty."""
    ratio = law.polytrope[law.angle <= COMPRESSION_END_DEG, 0]
    design = np.column_stack([ratio, np.ones(len(ratio))])
    values = pressure[: len(ratio)]
    inverse = np.linalg.pinv(design)
    fitted = inverse @ values
    start, offset = fitted
    # Three standard errors, doubled since filtered noise is correlated.
    return start, offset, 6 * np.linalg.norm(inverse[1]) * (values - design @ fitted).std(axis=0)


@dataclass(frozen=True)
class Pegging:
    """What the cycles of a record have in common. `at_bottom` is the reading at bottom dead centre.

    Attributes:
        pegs_all: Whether so many cycles are off their level that none can be trusted.
        by_rise: The absolute pressure at bottom dead centre over the rise in compression; NaN if unknown.
    """

    law: FirstLaw
    pegs_all: bool
    by_rise: float

    @classmethod
    def of(cls, law: FirstLaw, pressure: Array, at_bottom: Array) -> "Pegging":
        """From some of the cycles."""
        _, offset, _ = polytrope(law, pressure)
        absolute = at_bottom - offset
        rise = _rise(law, pressure, at_bottom)
        return cls(
            law=law,
            pegs_all=_has_offset(law, pressure).mean() > MAX_OFFSET_SHARE,
            by_rise=float(absolute.sum() / (rise.sum() or 1)),
        )

    def shifts(self, pressure: Array, at_bottom: Array) -> Array:
        """What to add to each cycle, in bar."""
        law = self.law
        peg = law.settings.peg
        if not isinstance(peg, str):
            return peg - at_bottom
        if peg == "none":
            return np.zeros(pressure.shape[1])
        _, offset, uncertainty = polytrope(law, pressure)
        # One noisy cycle gives its offset poorly. Within that uncertainty, its rise in compression decides,
        # with the ratio of level to rise that all cycles share.
        pooled = self.by_rise * _rise(law, pressure, at_bottom) - at_bottom
        shift = np.clip(
            np.where(np.isnan(pooled), -offset, pooled), -offset - uncertainty, -offset + uncertainty
        )
        return np.where(_has_offset(law, pressure) | self.pegs_all | (peg == "polytropic"), shift, 0.0)


def _has_offset(law: FirstLaw, pressure: Array) -> Flags:
    return np.asarray(abs(compression_index(law, pressure) - law.index) > MAX_INDEX_ERROR)


def _rise(law: FirstLaw, pressure: Array, at_bottom: Array) -> Array:
    return pressure[law.angle <= COMPRESSION_END_DEG][-15:].mean(axis=0) - at_bottom


def has_fired(law: FirstLaw, pressure: Array) -> Flags:
    """Is the pressure in expansion well above that at the same volumes in compression?"""
    widest = min(-law.angle[0], law.angle[-1])
    mirrored = (abs(law.angle) <= widest) & (abs(law.angle) > widest - 25)
    after = pressure[mirrored & (law.angle > 0)].sum(axis=0)
    before = pressure[mirrored & (law.angle < 0)].sum(axis=0)
    return np.asarray(after > MIN_FIRED_RATIO * before)
