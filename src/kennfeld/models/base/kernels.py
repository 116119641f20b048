"""Correlation as a function of the distance r, measured in length scales.

squared exponential   exp(-r^2 / 2)
Matérn 1/2            exp(-r)
Matérn 3/2            (1 + s) exp(-s)              s = sqrt(3) r
Matérn 5/2            (1 + s + s^2 / 3) exp(-s)    s = sqrt(5) r
"""

from typing import Literal, TypeAlias

from kennfeld.core.arrays import Array, Floats

Kernel: TypeAlias = Literal["matern12", "matern32", "matern52", "squared-exponential"]

TITLES = {
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    "squared-exponential": "squared exponential",
}

_MATERN_FACTORS = {"matern32": 3.0, "matern52": 5.0}
_ROUNDED_TIP = 1e-3  # in length scales; without it Matérn 1/2 has no derivative at a training point


def correlation(kernel: Kernel, r2: Array, *, with_slope: bool = False) -> tuple[Array, Array]:
    """The correlation at the squared distance r2, and its slope: -2 times its derivative by r2.

    The slope may be None unless it is asked for.
    """
    xp = r2.__array_namespace__()
    if kernel == "squared-exponential":
        value = xp.exp(-0.5 * r2)
        return value, value
    if kernel == "matern12":
        r = xp.sqrt(xp.abs(r2) + _ROUNDED_TIP**2)
        value = xp.exp(_ROUNDED_TIP - r)
        slope = value / r if with_slope else None
        return value, slope

    s2 = _MATERN_FACTORS[kernel] * xp.abs(r2)
    s = xp.sqrt(s2)
    decay = xp.exp(-s)
    first_terms = (1.0 + s) * decay
    if kernel == "matern32":
        slope = 3.0 * decay if with_slope else None
        return first_terms, slope
    slope = first_terms * (5 / 3) if with_slope else None
    return first_terms + s2 * decay * (1 / 3), slope


def length_scale_gradient(weighted_slopes: Floats, z: Floats) -> Floats:
    """The gradient of sum(A * correlations) / 2 by the log length scales, for a symmetric matrix A.

    The derivative of a correlation by a log length scale is its slope times (z_i - z_j)^2. Expanding that
    square turns the sum into matrix products.

    Args:
        weighted_slopes: A times the slopes, element by element.
        z: The inputs, in length scales.
    """
    gradient: Floats = weighted_slopes.sum(axis=0) @ z**2 - (z * (weighted_slopes @ z)).sum(axis=0)
    return gradient
