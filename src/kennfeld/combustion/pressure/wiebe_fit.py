"""Single and double Wiebe functions fitted to a measured burn."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.physics import Wiebe


@dataclass(frozen=True)
class WiebeFit:
    """Stages in degrees, the shorter first; each has burnt 99.9% after its duration.

    Attributes:
        shares: Of the heat, for each stage.
        rmse: Of the share burnt, from before its start to the end of the trace.
    """

    stages: tuple[Wiebe, ...]
    shares: tuple[float, ...]
    rmse: float

    def fraction(self, angle: Floats) -> Floats:
        """The share burnt by these angles."""
        return np.asarray(sum(s * w.fraction(angle) for s, w in zip(self.shares, self.stages, strict=True)))


def fit_wiebe(angle: Floats, burnt: Floats, stages: int = 1) -> WiebeFit:
    """Fit one or two stages to a share that rises from 0 to 1, by bounded least squares."""
    from scipy.optimize import least_squares

    if stages not in (1, 2):
        raise InputError(f"stages must be 1 or 2, not {stages}")
    if not (np.isfinite(burnt).all() and burnt.max() > 0.5):
        raise InputError("nothing has burnt, so there is no Wiebe function to fit; give a fired cycle")
    first, last = np.interp([0.03, 0.9], np.maximum.accumulate(burnt), angle)
    length, kept = float(np.clip(1.6 * (last - first), 8, 250)), angle >= first - 15
    angle, burnt = angle[kept], burnt[kept].astype(float)

    def build(numbers: Floats, rmse: float = 0.0) -> WiebeFit:
        shares = [1.0] if stages == 1 else [float(numbers[6]), 1 - float(numbers[6])]
        parts = [Wiebe(*numbers[3 * at : 3 * at + 3].tolist()) for at in range(stages)]
        order = np.argsort([part.duration for part in parts]).tolist()
        return WiebeFit(tuple(parts[at] for at in order), tuple(shares[at] for at in order), rmse)

    starts = [[first - 2, length, 2.0]]
    if stages == 2:
        starts = [[first - 2, length / k, 3, first - 2, length, 1.7, s] for k, s in ((4, 0.2), (2, 0.6))]
    low, high = [first - 40, 2, 0.5] * stages, [last + 1, 400, 10] * stages
    bounds = low + [0] * (stages - 1), high + [1] * (stages - 1)
    fits = [
        least_squares(
            lambda n: build(n).fraction(angle) - burnt, s, bounds=bounds, x_scale="jac", max_nfev=80
        )
        for s in starts
    ]
    best = min(fits, key=lambda fit: fit.cost)
    return build(best.x, float(np.sqrt(np.mean(best.fun**2))))
