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
        stages: The Wiebe functions.
        shares: Of the heat, for each stage.
        rmse: Of the share burnt, from before its start to the end of the trace.

    See `fit_wiebe` for an example.
    """

    stages: tuple[Wiebe, ...]
    shares: tuple[float, ...]
    rmse: float

    def fraction(self, angle: Floats) -> Floats:
        """The share burnt by these angles."""
        return np.asarray(
            sum(share * stage.fraction(angle) for share, stage in zip(self.shares, self.stages, strict=True))
        )


def fit_wiebe(angle: Floats, burnt: Floats, stages: int = 1) -> WiebeFit:
    """Fit one or two stages to a share that rises from 0 to 1, by bounded least squares.

    Args:
        angle: Rising crank angles, in degrees.
        burnt: The mass fraction burnt at each.
        stages: 1 for a single Wiebe function, 2 for the weighted sum of two.

    Returns:
        Each stage's start, duration, exponent and share, and the RMSE of the fit.

    Example:
        >>> angle = np.arange(-30.0, 90)
        >>> fit = fit_wiebe(angle, Wiebe(-5, 50, 3).fraction(angle))
        >>> round(fit.stages[0].duration)
        50
    """
    from scipy.optimize import least_squares

    if stages not in (1, 2):
        raise InputError(f"stages must be 1 or 2, not {stages}")
    if not (np.isfinite(burnt).all() and burnt.max() > 0.5):
        raise InputError(
            "nothing has burnt, so there is no Wiebe function to fit", remedy="give a fired cycle"
        )
    first, last = np.interp([0.03, 0.9], np.maximum.accumulate(burnt), angle)
    duration = float(np.clip(1.6 * (last - first), 8, 250))
    kept = angle >= first - 15
    angle = angle[kept]
    burnt = burnt[kept].astype(float)

    # The parameters are each stage's start, duration and exponent; then, of two, the first one's share.
    low = [first - 40, 2, 0.5]
    high = [last + 1, 400, 10]
    guesses = [[first - 2, duration, 2.0]]
    if stages == 2:
        low = [*low, *low, 0]
        high = [*high, *high, 1]
        slow = [first - 2, duration, 1.7]
        guesses = [[first - 2, duration / 4, 3, *slow, 0.2], [first - 2, duration / 2, 3, *slow, 0.6]]

    def residuals(parameters: Floats) -> Floats:
        return _from_parameters(parameters).fraction(angle) - burnt

    fits = [
        least_squares(residuals, guess, bounds=(low, high), x_scale="jac", max_nfev=80) for guess in guesses
    ]
    best = min(fits, key=lambda fit: fit.cost)
    return _from_parameters(best.x, rmse=float(np.sqrt(np.mean(best.fun**2))))


def _from_parameters(parameters: Floats, rmse: float = 0.0) -> WiebeFit:
    values = parameters.tolist()
    first = Wiebe(*values[:3])
    if len(values) == 3:
        return WiebeFit(stages=(first,), shares=(1.0,), rmse=rmse)
    second = Wiebe(*values[3:6])
    share = values[6]
    if second.duration < first.duration:
        return WiebeFit(stages=(second, first), shares=(1 - share, share), rmse=rmse)
    return WiebeFit(stages=(first, second), shares=(share, 1 - share), rmse=rmse)
