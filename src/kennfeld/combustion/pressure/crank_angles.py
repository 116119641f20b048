"""The recorded crank angles, and the linear maps from a cycle's samples to what the analysis needs.

Wrapping, resampling and filtering are one matrix, so thousands of cycles cost one product.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.physics import Cylinder

CYCLE = 720.0
MAX_STEP_DEG = 10.0  # a wider gap is an interval that was not recorded
FILTER_PERIODS = 1.5  # of the cutoff, on each side


def as_cycles(angle_deg: ArrayLike, pressure_bar: ArrayLike) -> tuple[Floats, Floats]:
    """The angles of at most one cycle, and pressure of shape (cycles, angles). A long record is cut up."""
    try:
        angle = np.asarray(angle_deg, dtype=float)
        pressure = np.atleast_2d(np.asarray(pressure_bar, float))
    except (TypeError, ValueError):
        raise InputError("angles and pressure must be arrays of numbers, with cycles of one length") from None
    if angle.ndim != 1 or pressure.ndim != 2 or pressure.shape[1] != len(angle) or not pressure.size:
        raise InputError(
            f"the angles have the shape {angle.shape} and the pressure {np.shape(pressure_bar)}",
            remedy="give (angles,) and (angles,) or (cycles, angles)",
        )
    if len(angle) < 2:
        raise InputError("one angle is less than the closed part of a cycle", remedy="give the whole trace")
    faults = np.flatnonzero(~(np.diff(angle) > 0) | np.isinf(angle[1:] - angle[0]))
    if len(faults):
        raise InputError(
            f"the angles are not rising: {angle[faults[0] + 1]:g} follows {angle[faults[0]]:g} at sample "
            f"{faults[0] + 2}",
            remedy="sort them, and give each cycle a row of its own",
        )
    if np.ptp(angle) <= 4.05 * math.pi:
        raise InputError(
            f"the angles run only from {angle[0]:.4g} to {angle[-1]:.4g}, which looks like radians",
            remedy="give degrees, over at least the closed part of a cycle",
        )
    slack = np.diff(angle).min() / 2
    samples = int(np.searchsorted(angle, angle[0] + CYCLE - slack))
    count = int((angle[-1] - angle[samples - 1] + slack) // CYCLE) + 1
    if count == 1:
        return angle[:samples], pressure[:, :samples]
    wanted = angle[:samples] + CYCLE * np.arange(count)[:, None]
    return angle[:samples], np.vstack([np.interp(wanted, angle, row) for row in pressure])


class CrankAngles:
    """The angles of one cycle, in degrees after firing top dead centre, from any start."""

    def __init__(self, angle: Floats) -> None:
        self.angle = (angle + CYCLE / 2) % CYCLE - CYCLE / 2
        self.order = np.argsort(self.angle)
        # The cycle with the one before and the one after, so that every interval can wrap round.
        self._nodes = (self.angle[self.order] + CYCLE * np.array([[-1], [0], [1]])).ravel()
        self._gaps = np.diff(self._nodes)
        self._is_hole = self._gaps > MAX_STEP_DEG + 1e-3
        self._hole_starts = self._nodes[:-1][self._is_hole]
        self._hole_ends = self._nodes[1:][self._is_hole]

    def covers(self, start: float, stop: float, slack: float = 2.0) -> bool:
        """Was this interval recorded, give or take `slack` degrees at its ends?"""
        return not np.any((self._hole_ends > start + slack) & (self._hole_starts < stop - slack))

    def shares(self, start: float, stop: float) -> Floats:
        """The degrees that each sample stands for within this interval, and zero outside it."""
        gaps = np.where(self._is_hole, 0, self._gaps)
        count = len(self.angle)
        widths = np.empty(count)
        widths[self.order] = (gaps[count - 1 : 2 * count - 1] + gaps[count : 2 * count]) / 2
        within = (self.angle - start) % CYCLE <= stop - start
        return np.where(within, widths, 0.0)

    def mean_pressure(self, cylinder: Cylinder, start: float, stop: float) -> Floats:
        """Weights that give the work of a closed loop over the displacement; NaN if it was not recorded."""
        if not self.covers(start, stop):
            return np.full(len(self.angle), np.nan)
        shares = self.shares(start, stop)
        # The integral of p dV is the sum of p (dV/dθ) Δθ.
        weights = cylinder.volume_slope(np.radians(self.angle)) * np.radians(shares) / cylinder.displacement
        return np.asarray(weights - weights.sum() * shares / shares.sum())  # an offset does no work

    def resampler(self, grid: Floats, cutoff_order: float) -> tuple[slice, Any]:
        """The samples that matter, and the matrix from them to filtered values on an even `grid`.

        The trace is interpolated on a finer grid, and filtered there with a Kaiser-windowed sinc.
        """
        from scipy.sparse import csr_array

        spacing = grid[1] - grid[0]
        parts = math.ceil(spacing / np.clip(np.median(self._gaps), 0.01, 0.1) - 0.01)
        step = spacing / parts
        half = round(FILTER_PERIODS * 360 / cutoff_order / step) if cutoff_order else 0
        lags = np.arange(-half, half + 1)
        # A symmetric kernel shifts nothing.
        kernel = np.sinc(lags * step * cutoff_order / 180) * np.kaiser(len(lags), 5)
        fine = grid[0] + step * np.arange(-half, parts * (len(grid) - 1) + half + 1)
        first_recorded = self._hole_ends[self._hole_ends < 0].max(initial=-np.inf)
        last_recorded = self._hole_starts[self._hole_starts > 0].min(initial=np.inf)
        within = np.clip(fine, first_recorded, last_recorded)
        # Past the end of the record the trace is mirrored about its last point, which keeps the slope.
        values = 2 * self._interpolator(within) - self._interpolator(2 * within - fine)
        rows, taps = np.divmod(np.arange(len(grid) * len(lags)), len(lags))
        matrix = csr_array((kernel[taps] / kernel.sum(), (rows, rows * parts + taps))) @ values
        used = slice(matrix.indices.min(), matrix.indices.max() + 1)
        return used, matrix[:, used].astype(np.float32).toarray()

    def ripple(self, start: float, stop: float) -> tuple[Integers, Floats]:
        """Samples about a degree apart, and a matrix that keeps their noise but no smooth trace.

        Each column is a fourth divided difference, which is zero for any cubic, scaled to unit length.
        """
        ordered = self.angle[self.order]
        places = np.unique(np.searchsorted(ordered, np.arange(stop - 70, stop + 0.5), side="right") - 1)
        places = places[-max(int(np.sum(ordered[places] >= start)), 6) :]
        matrix = np.zeros((len(places), len(places) - 4))
        for first in range(len(places) - 4):
            five = ordered[places[first : first + 5]]
            difference = 1 / np.prod(five[:, None] - five + np.eye(5), axis=1)
            matrix[first : first + 5, first] = difference / np.linalg.norm(difference)
        return self.order[places], matrix

    def _interpolator(self, at: Floats) -> Any:
        """The sparse matrix from the samples to their linear interpolation at these angles."""
        from scipy.sparse import csr_array

        count = len(self.angle)
        left = np.searchsorted(self._nodes, at, side="right") - 1
        along = (at - self._nodes[left]) / self._gaps[left]
        rows = np.tile(np.arange(len(at)), 2)
        columns = self.order[np.r_[left, left + 1] % count]
        return csr_array((np.r_[1 - along, along], (rows, columns)), shape=(len(at), count))
