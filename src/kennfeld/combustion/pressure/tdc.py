"""Top dead centre from motored cycles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.combustion.pressure.crank_angles import CrankAngles, as_cycles
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError

# How far the falling flank may lie above and below the rising one, as shares of the rise.
MAX_FLANK_EXCESS = 0.012
MIN_FLANK_EXCESS = -0.05


@dataclass(frozen=True)
class TopDeadCentre:
    """What a motored trace says of the angle encoder.

    Attributes:
        peak_deg: The recorded angle of greatest pressure.
        offset_deg: The recorded angle of top dead centre, for `tdc_offset_deg`.

    See `find_tdc` for an example.
    """

    peak_deg: float
    offset_deg: float


def find_tdc(angle_deg: ArrayLike, motored: ArrayLike, *, loss_angle_deg: float = 0.7) -> TopDeadCentre:
    """Top dead centre, from the peak of motored cycles in any unit of pressure.

    Args:
        angle_deg: The recorded crank angles, rising, to at least 65 deg on each side of the peak.
        motored: The pressure without combustion, shape (angles,) or (cycles, angles).
        loss_angle_deg: How much earlier wall heat and blow-by make the peak: 0.4 to 1 in most engines.

    Returns:
        The recorded angles of the peak and of top dead centre.

    Example:
        >>> angle = np.arange(-180.0, 180)
        >>> pressure = 1 + 20 / (1 + ((angle - 2) / 25) ** 2)
        >>> round(find_tdc(angle, pressure).offset_deg, 1)
        2.7
    """
    angle, cycles = as_cycles(angle_deg, motored)
    if not 0 <= loss_angle_deg <= 3:
        raise InputError(f"loss_angle_deg = {loss_angle_deg:g} must lie from 0 to 3")
    whole = np.isfinite(cycles).all(axis=1)
    if not whole.any():
        raise InputError("every motored cycle has missing samples", remedy="give a complete one")
    mean = cycles[whole].mean(axis=0)
    top = float(angle[mean.argmax()])
    centred = CrankAngles(angle - top)
    if not centred.covers(-65, 65):
        raise InputError(
            "the motored trace must reach 65 deg to each side of its peak", remedy="record more of it"
        )
    around = centred.angle[centred.order]
    values = mean[centred.order]
    shift = _peak_angle(around, values)
    _require_symmetry(around, values, shift)
    return TopDeadCentre(peak_deg=top + shift, offset_deg=top + shift + loss_angle_deg)


def _peak_angle(angle: Floats, pressure: Floats) -> float:
    """The maximum of a quartic through the samples near the angle 0."""
    near = abs(angle) <= max(8, 3.1 * np.median(np.diff(angle)))
    quartic = np.polynomial.Polynomial.fit(angle[near], pressure[near], 4)
    fine = np.linspace(-4, 4, 1601)
    return float(fine[quartic(fine).argmax()])


def _require_symmetry(angle: Floats, pressure: Floats, peak: float) -> None:
    """Losses only ever lower the falling flank, and not by much. Combustion raises it, or moves the peak."""
    distance = np.linspace(0, 60, 241)
    before = np.interp(peak - distance, angle, pressure)
    after = np.interp(peak + distance, angle, pressure)
    means = (after - before)[1:].reshape(12, -1).mean(axis=1)  # over 5 deg each
    excess = means / (np.ptp(before) + 1e-300)
    if excess.max() > MAX_FLANK_EXCESS or excess.min() < MIN_FLANK_EXCESS or not np.ptp(before):
        raise InputError(
            "the trace is not symmetric about its peak, so it is not motored", remedy="cut the fuel"
        )
