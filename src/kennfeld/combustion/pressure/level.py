"""Where a trace stands: its unit, its phase, its absolute level, and whether anything burnt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.combustion.pressure.heat_release import FirstLaw
from kennfeld.combustion.pressure.sampling import Sampling, as_cycles
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.errors import InputError

_COMPRESSED_DEG = -45  # nothing has burnt yet
_INDEX_DOUBT = 0.07  # a polytropic index further than this from the expected one shows an offset
_CLIPPED_DEG, _SAMPLE = 5, 100
_MOST_LOST = 1.1  # of the peak pressure times the clearance volume; engines show up to 0.6
_ADRIFT = 0.1  # of the cycles
_FIRED = 1.05  # pressure after over pressure before, at equal volumes; motored, it is below 1
_LEAST_BAR, _MOST_BAR, _MOST_PEAK_BAR, _LEAST_EXHAUST_BAR = 0.08, 9.0, 500.0, 0.45


def polytropic_index(law: FirstLaw, pressure: Array, stretch: Flags) -> Array:
    """The slope of log p against log V. A pressure that is not positive makes it far too steep."""
    logs = np.log(law.volume[stretch, 0].astype(float))
    logs -= logs.mean()
    return (
        -logs
        @ np.log(np.maximum(pressure[stretch], 1e-6 * abs(pressure[stretch][-1]) + 1e-30))
        / (logs @ logs)
    )


def compression_index(law: FirstLaw, pressure: Array) -> Array:
    """The polytropic index before combustion."""
    return polytropic_index(law, pressure, law.angle <= _COMPRESSED_DEG)


def polytrope(law: FirstLaw, pressure: Array) -> tuple[Array, Array, Array]:
    """The polytrope's pressure at bottom dead centre, the sensor's offset, and how far off that could be."""
    squeeze = law.squeeze[law.angle <= _COMPRESSED_DEG, 0]
    design, values = np.column_stack([squeeze, np.ones(len(squeeze))]), pressure[: len(squeeze)]
    inverse = np.linalg.pinv(design)
    start, offset = fitted = inverse @ values
    # Three standard errors, doubled since filtered noise is correlated.
    return start, offset, 6 * np.linalg.norm(inverse[1]) * (values - design @ fitted).std(axis=0)


@dataclass(frozen=True)
class Pegging:
    """What the cycles of a record have in common. `at_bottom` is the reading at bottom dead centre.

    Attributes:
        is_adrift: Whether so many cycles are off their level that none can be trusted.
        by_rise: The absolute pressure at bottom dead centre over the rise in compression; NaN if unknown.
    """

    law: FirstLaw
    is_adrift: bool
    by_rise: float

    @classmethod
    def of(cls, law: FirstLaw, pressure: Array, at_bottom: Array) -> "Pegging":
        """From some of the cycles."""
        absolute, rise = at_bottom - polytrope(law, pressure)[1], _rise(law, pressure, at_bottom)
        return cls(law, _is_off(law, pressure).mean() > _ADRIFT, float(absolute.sum() / (rise.sum() or 1)))

    def shifts(self, pressure: Array, at_bottom: Array) -> Array:
        """What to add to each cycle, in bar."""
        law, peg = self.law, self.law.settings.peg
        if not isinstance(peg, str):
            return peg - at_bottom
        if peg == "none":
            return np.zeros(pressure.shape[1])
        _, offset, doubt = polytrope(law, pressure)
        # One noisy cycle gives its offset poorly. Within that doubt, its rise and all cycles' shape decide.
        pooled = self.by_rise * _rise(law, pressure, at_bottom) - at_bottom
        shift = np.clip(np.where(np.isnan(pooled), -offset, pooled), -offset - doubt, -offset + doubt)
        return np.where(_is_off(law, pressure) | self.is_adrift | (peg == "polytropic"), shift, 0.0)


def _is_off(law: FirstLaw, pressure: Array) -> Flags:
    return np.asarray(abs(compression_index(law, pressure) - law.index) > _INDEX_DOUBT)


def _rise(law: FirstLaw, pressure: Array, at_bottom: Array) -> Array:
    return pressure[law.angle <= _COMPRESSED_DEG][-15:].mean(axis=0) - at_bottom


def has_fired(law: FirstLaw, pressure: Array) -> Flags:
    """Is the pressure in expansion well above that at the same volumes in compression?"""
    reach = min(-law.angle[0], law.angle[-1])
    mirrored = (abs(law.angle) <= reach) & (abs(law.angle) > reach - 25)
    after, before = (pressure[mirrored & side].sum(axis=0) for side in (law.angle > 0, law.angle < 0))
    return np.asarray(after > _FIRED * before)


def require_phase(sampling: Sampling, mean: Floats, offset: float) -> None:
    """Raise unless the mean cycle peaks near the angle 0."""
    if np.ptp(mean) == 0:
        raise InputError(f"the pressure is {mean[0]:g} throughout; check that it is the right channel")
    if not -25 <= (peak := sampling.angle[mean.argmax()]) <= 70:
        recorded = (peak + offset + 180) % 720 - 180
        raise InputError(
            f"the pressure peaks at {recorded:.4g} deg, so firing top dead centre is not at {offset:g}; "
            f"give its angle as tdc_offset_deg, probably {round(recorded / 90) * 90}"
        )


def require_unclipped(sampling: Sampling, cycles: Floats) -> None:
    """Raise if a cycle rests at its highest value for longer than rounding explains."""
    flat = (cycles == cycles.max(axis=1, keepdims=True)) & (np.ptp(cycles, axis=1, keepdims=True) > 0)
    counts, step = flat.sum(axis=1), np.median(np.diff(sampling.angle[sampling.order]))
    if (counts.max() - 1) * step >= _CLIPPED_DEG and counts.max() > 2:
        raise InputError(
            f"the pressure stays at {cycles[counts.argmax()].max():g} for {counts.max() * step:.0f} deg, so "
            "its peak is clipped; record it again with a wider range"
        )


def require_compression(law: FirstLaw, apparent: Array, peak_bar: Array, fired: Flags) -> None:
    """Raise if fired cycles seem to lose far more heat before their burn than any wall could take."""
    sums = np.cumsum(apparent[np.flatnonzero(fired)[:_SAMPLE]][:, law.angle <= 10], axis=1)
    early = (sums[:, 9:] - sums[:, :-9]) / 9  # the mean over 9 deg, since ringing is no loss
    lost = np.max(np.maximum.accumulate(early, axis=1) - early, axis=1)
    if fired.any() and np.median(lost / (1e5 * peak_bar[fired][:_SAMPLE] * law.volume.min())) > _MOST_LOST:
        raise InputError(
            "the pressure near top dead centre is far below what compression gives; check the compression "
            "ratio, and set tdc_offset_deg or give a motored trace"
        )


def require_bar(law: FirstLaw, sampling: Sampling, mean: Floats, closed: Array) -> None:
    """Raise if the mean cycle, whole and on the grid, cannot be in bar. An offset does not matter."""
    start, offset, _ = (float(value[0]) for value in polytrope(law, closed[:, None]))
    peak, exhaust = mean.max() - offset, sampling.shares(240, 330)
    # A thin charge in bar looks like a boosted one in MPa, until its exhaust stroke.
    stroke = exhaust @ mean / exhaust.sum() - offset if exhaust.any() else 1.0
    if start <= 0:
        raise InputError("the pressure does not rise in compression; check the channel and the angles")
    if max(start, stroke) > _MOST_BAR or peak > _MOST_PEAK_BAR:
        unit = "Pa" if peak > 1e5 else "kPa or psi"
    elif start < _LEAST_BAR or peak < 2 or (start < _LEAST_EXHAUST_BAR > stroke and abs(offset) < start):
        unit = "MPa or volts"
    else:
        return
    raise InputError(
        f"the pressure rises from {start:.3g} to {peak:.4g}, which is not bar but perhaps {unit}; convert it"
    )


@dataclass(frozen=True)
class TopDeadCentre:
    """What a motored trace says of the angle encoder.

    Attributes:
        peak_deg: The recorded angle of greatest pressure.
        offset_deg: The recorded angle of top dead centre, for `tdc_offset_deg`.
    """

    peak_deg: float
    offset_deg: float


def find_tdc(angle_deg: ArrayLike, motored: ArrayLike, *, loss_angle_deg: float = 0.7) -> TopDeadCentre:
    """Top dead centre, from the peak of motored cycles in any unit of pressure.

    Args:
        loss_angle_deg: How much earlier wall heat and blow-by make the peak: 0.4 to 1 in most engines.
    """
    angle, cycles = as_cycles(angle_deg, motored)
    if not 0 <= loss_angle_deg <= 3:
        raise InputError(f"loss_angle_deg = {loss_angle_deg:g} must lie from 0 to 3")
    if not (whole := np.isfinite(cycles).all(axis=1)).any():
        raise InputError("every motored cycle has missing samples; give a complete one")
    mean = cycles[whole].mean(axis=0)
    top = float(angle[mean.argmax()])
    sampling = Sampling(angle - top)
    if not sampling.covers(-65, 65):
        raise InputError("the motored trace must reach 65 deg to each side of its peak; record more of it")
    around, values = sampling.angle[sampling.order], mean[sampling.order]
    near = abs(around) <= max(8, 3.1 * np.median(np.diff(around)))
    curve, fine = np.polynomial.Polynomial.fit(around[near], values[near], 4), np.linspace(-4, 4, 1601)
    shift = float(fine[curve(fine).argmax()])
    before, after = (np.interp(shift + side * np.linspace(0, 60, 241), around, values) for side in (-1, 1))
    # Losses only ever lower the falling flank, and not by much. Combustion raises it, or moves the peak.
    excess = (after - before)[1:].reshape(12, -1).mean(axis=1) / (np.ptp(before) + 1e-300)
    if excess.max() > 0.012 or excess.min() < -0.05 or not np.ptp(before):
        raise InputError("the trace is not symmetric about its peak, so it is not motored; cut the fuel")
    return TopDeadCentre(top + shift, top + shift + loss_angle_deg)
