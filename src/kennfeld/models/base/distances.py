"""Distances between points, on the array API."""

from kennfeld.core.arrays import Array

# Under a square root, this keeps the first and second derivatives right at a training point.
_SOFTENING = 1e-12


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`: -2 a.b + |a|^2 + |b|^2, as one matrix product."""
    xp = a.__array_namespace__()
    squares_a = xp.sum(a * a, axis=1, keepdims=True)
    squares_b = xp.sum(b * b, axis=1, keepdims=True)
    left = xp.concat([-2 * a, squares_a + _SOFTENING, xp.ones_like(squares_a)], axis=1)
    right = xp.concat([b, xp.ones_like(squares_b), squares_b], axis=1)
    return left @ right.T
