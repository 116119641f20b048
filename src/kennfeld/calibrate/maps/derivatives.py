"""First and second derivatives of a quantity, by JAX."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression

_STEP = 1e-5
_CHUNK = 48  # every other count of points would compile again
_TRUSTED_STEP = 1e-3  # of a control's range


class Differentiator:
    """A quantity's value, gradient and Hessian with respect to the inputs that are free.

    The Hessian is a difference of exact gradients: JAX's own takes three times as long to compile.
    The model's numbers are arguments of the compiled code, so a refitted model of the same shape reuses it.

    Args:
        quantity: What to differentiate.
        directions: For each free variable, the change of the inputs per unit of it; shape (free, inputs).
    """

    def __init__(self, quantity: Quantity, directions: Floats) -> None:
        import jax

        self.used, self._directions = False, directions
        leaves: list[Any] = []
        self._skeleton = _split(quantity, leaves)
        with jax.enable_x64(True):
            self._leaves = jax.device_put(leaves)

    def __call__(self, x: Floats, caution: Floats) -> tuple[Floats, Floats, Floats]:
        """Shapes (points,), (points, free) and (points, free, free)."""
        import jax

        self.used, free = True, len(self._directions)
        steps = _STEP * np.vstack([np.zeros(x.shape[1]), self._directions])
        points, cautions = (x[:, None] + steps).reshape(-1, x.shape[1]), caution.repeat(free + 1)
        padded: Integers = np.arange(-(-len(points) // _CHUNK) * _CHUNK) % len(points)
        with jax.enable_x64(True):
            parts = [
                _compiled()(self._skeleton, self._leaves, points[rows], cautions[rows])
                for rows in padded.reshape(-1, _CHUNK)
            ]
        packed = np.concatenate(parts)[: len(points)].reshape(len(x), free + 1, -1)
        # A kink or a pole may have a value but no derivative; the line search then relies on values alone.
        slopes = np.nan_to_num(packed[..., 1:], posinf=0, neginf=0) @ self._directions.T
        curvature = (slopes[:, 1:] - slopes[:, :1]) / _STEP
        return packed[:, 0, 0], slopes[:, 0], (curvature + curvature.swapaxes(1, 2)) / 2


class Expansion:
    """A differentiator at one list of points, which are evaluated anew only once they have moved.

    Most cells settle long before the last one does. Until then their second-order expansion serves.
    """

    def __init__(self, differentiate: Differentiator, caution: Floats, free: int) -> None:
        self._differentiate, self._caution, count = differentiate, caution, len(caution)
        self._centres = np.full((count, free), np.inf)
        self._parts = np.zeros(count), np.zeros((count, free)), np.zeros((count, free, free))

    def __call__(self, x: Floats, variables: Floats) -> tuple[Floats, Floats, Floats]:
        """As `Differentiator`, for inputs `x` that stand for these free variables."""
        moved = ~(abs(variables - self._centres).max(axis=1) <= _TRUSTED_STEP)
        if moved.any():
            rows = np.flatnonzero(moved)
            self._centres[rows] = variables[rows]
            for part, fresh in zip(
                self._parts, self._differentiate(x[rows], self._caution[rows]), strict=True
            ):
                part[rows] = fresh
        (value, slope, curvature), step = self._parts, variables - self._centres
        bend = np.einsum("pij,pj->pi", curvature, step)
        return value + np.sum((slope + bend / 2) * step, axis=1), slope + bend, curvature


@cache
def _compiled() -> Any:
    import jax
    import jax.numpy as jnp

    def derivatives(skeleton: Any, leaves: list[Any], x: Any, caution: Any) -> Any:
        quantity = _merge(skeleton, iter(leaves))

        def total(points: Any) -> tuple[Any, Any]:
            values = quantity(points, caution)
            return values.sum(), values

        gradient, values = jax.grad(total, has_aux=True)(x)  # the points are independent
        return jnp.hstack([values[:, None], gradient])

    return jax.jit(derivatives, static_argnums=0)


def _split(node: Any, leaves: list[Any]) -> Any:
    """Move the numbers of a tree of dataclasses into `leaves`; what remains is hashable."""
    if isinstance(node, np.ndarray | float):
        leaves.append(node)
        return ...
    if isinstance(node, tuple):
        return (tuple, *(_split(item, leaves) for item in node))
    if dataclasses.is_dataclass(node) and not isinstance(node, Expression | Channel):
        return (
            type(node),
            *(_split(getattr(node, field.name), leaves) for field in dataclasses.fields(node)),
        )
    return node


def _merge(skeleton: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(skeleton, tuple):
        return next(leaves) if skeleton is ... else skeleton
    kind, parts = skeleton[0], [_merge(part, leaves) for part in skeleton[1:]]
    return tuple(parts) if kind is tuple else kind(*parts)
