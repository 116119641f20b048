"""Refusing traces whose phase, range or unit would give plausible but wrong figures."""

import numpy as np

from kennfeld.combustion.pressure.crank_angles import CrankAngles
from kennfeld.combustion.pressure.heat_release import FirstLaw
from kennfeld.combustion.pressure.pegging import polytrope
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.errors import InputError

MAX_FLAT_DEG = 5  # at the peak; a longer plateau is clipping
MAX_CHECKED_CYCLES = 100
MAX_HEAT_LOSS = 1.1  # of the peak pressure times the clearance volume; engines show up to 0.6
MIN_INTAKE_BAR = 0.08
MAX_INTAKE_BAR = 9.0
MIN_EXHAUST_BAR = 0.45
MIN_PEAK_BAR = 2
MAX_PEAK_BAR = 500.0


def require_phase(angles: CrankAngles, mean: Floats, offset: float) -> None:
    """Raise unless the mean cycle peaks near the angle 0."""
    if np.ptp(mean) == 0:
        raise InputError(
            f"the pressure is {mean[0]:g} throughout", remedy="check that it is the right channel"
        )
    peak = angles.angle[mean.argmax()]
    if not -25 <= peak <= 70:
        recorded = (peak + offset + 180) % 720 - 180
        raise InputError(
            f"the pressure peaks at {recorded:.4g} deg, so firing top dead centre is not at {offset:g}",
            remedy=f"give its angle as tdc_offset_deg, probably {round(recorded / 90) * 90}",
        )


def require_unclipped(angles: CrankAngles, cycles: Floats) -> None:
    """Raise if a cycle rests at its highest value for longer than rounding explains."""
    flat = (cycles == cycles.max(axis=1, keepdims=True)) & (np.ptp(cycles, axis=1, keepdims=True) > 0)
    counts = flat.sum(axis=1)
    step = np.median(np.diff(angles.angle[angles.order]))
    if (counts.max() - 1) * step >= MAX_FLAT_DEG and counts.max() > 2:
        raise InputError(
            f"the pressure stays at {cycles[counts.argmax()].max():g} for {counts.max() * step:.0f} deg, so "
            "its peak is clipped",
            remedy="record it again with a wider range",
        )


def require_compression(law: FirstLaw, apparent: Array, peak_bar: Array, fired: Flags) -> None:
    """Raise if fired cycles seem to lose far more heat before their burn than any wall could take."""
    checked = np.flatnonzero(fired)[:MAX_CHECKED_CYCLES]
    if not len(checked):
        return
    sums = np.cumsum(apparent[checked][:, law.angle <= 10], axis=1)
    early = (sums[:, 9:] - sums[:, :-9]) / 9  # the mean over 9 deg, since ringing is no loss
    lost = np.max(np.maximum.accumulate(early, axis=1) - early, axis=1)
    if np.median(lost / (1e5 * peak_bar[checked] * law.volume.min())) > MAX_HEAT_LOSS:
        raise InputError(
            "the pressure near top dead centre is far below what compression gives",
            remedy="check the compression ratio, and set tdc_offset_deg or give a motored trace",
        )


def require_bar(law: FirstLaw, angles: CrankAngles, mean: Floats, closed: Array) -> None:
    """Raise if the mean cycle, whole and on the grid, cannot be in bar. An offset does not matter."""
    start, offset, _ = (float(value[0]) for value in polytrope(law, closed[:, None]))
    if start <= 0:
        raise InputError(
            "the pressure does not rise in compression", remedy="check the channel and the angles"
        )
    peak = mean.max() - offset
    # The exhaust stroke, if it was recorded.
    weights = angles.shares(240, 330)
    exhaust = weights @ mean / weights.sum() - offset if weights.any() else 1.0
    # A throttled charge in bar looks like a boosted one in MPa, until its exhaust stroke.
    is_low_throughout = start < MIN_EXHAUST_BAR and exhaust < MIN_EXHAUST_BAR and abs(offset) < start
    if max(start, exhaust) > MAX_INTAKE_BAR or peak > MAX_PEAK_BAR:
        unit = "Pa" if peak > 1e5 else "kPa or psi"
    elif start < MIN_INTAKE_BAR or peak < MIN_PEAK_BAR or is_low_throughout:
        unit = "MPa or volts"
    else:
        return
    raise InputError(
        f"the pressure rises from {start:.3g} to {peak:.4g}, which is not bar but perhaps {unit}",
        remedy="convert it",
    )
