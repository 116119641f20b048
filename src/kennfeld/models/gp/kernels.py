"""Correlation as a function of the squared distance r2, measured in length scales."""

from typing import Literal, TypeAlias

from kennfeld.core.arrays import Array

Kernel: TypeAlias = Literal["matern12", "matern32", "matern52", "squared-exponential"]

TITLES = {
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    "squared-exponential": "squared exponential",
}

# Under the root, this keeps the first and second derivatives right at a training point.
_SOFTENING = 1e-12
_ROUNDED_TIP = 1e-3  # in length scales; without it Matérn 1/2 has no derivative at a training point


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`, as one matrix product."""
    xp = a.__array_namespace__()
    size_a, size_b = xp.sum(a * a, axis=1, keepdims=True), xp.sum(b * b, axis=1, keepdims=True)
    left = xp.concat([-2 * a, size_a + _SOFTENING, xp.ones_like(size_a)], axis=1)
    return left @ xp.concat([b, xp.ones_like(size_b), size_b], axis=1).T


def correlation(kernel: Kernel, r2: Array, *, with_slope: bool = False) -> tuple[Array, Array]:
    """The correlation and, on request, -2 times its derivative by r2."""
    xp = r2.__array_namespace__()
    if kernel == "squared-exponential":
        value = xp.exp(-0.5 * r2)
        return value, value
    if kernel == "matern12":
        r = xp.sqrt(xp.abs(r2) + _ROUNDED_TIP**2)
        value = xp.exp(_ROUNDED_TIP - r)
        return value, value / r if with_slope else None
    r2 = (3.0 if kernel == "matern32" else 5.0) * xp.abs(r2)
    r = xp.sqrt(r2)
    decay = xp.exp(-r)
    value = (1.0 + r) * decay
    if kernel == "matern32":
        return value, 3.0 * decay if with_slope else None
    return value + r2 * decay * (1 / 3), value * (5 / 3) if with_slope else None
