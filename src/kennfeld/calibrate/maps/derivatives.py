"""First and second derivatives of a quantity, by JAX."""

import dataclasses
import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression

_DIFFERENCE_STEP = 1e-5
_CHUNK = 48  # every other count of points would compile again
_TRUST_RADIUS = 1e-3  # of a control's range


class Derivatives(NamedTuple):
    """Shapes (points,), (points, variables) and (points, variables, variables)."""

    value: Floats
    gradient: Floats
    hessian: Floats


class Differentiator:
    """A quantity's value, gradient and Hessian with respect to the inputs that are free.

    The Hessian is a difference of exact gradients: JAX's own takes three times as long to compile.
    The model's numbers are arguments of the compiled code, so a refitted model of the same shape reuses it.

    Args:
        quantity: What to differentiate.
        directions: For each variable, the change of the inputs per unit of it; shape (variables, inputs).

    Attributes:
        used: Whether it has been called, and is therefore compiled.
    """

    def __init__(self, quantity: Quantity, directions: Floats) -> None:
        import jax

        self.used = False
        self._directions = directions
        leaves: list[Any] = []
        self._skeleton = _flatten(quantity, leaves)
        with jax.enable_x64(True):
            self._leaves = jax.device_put(leaves)

    def __call__(self, x: Floats, caution: Floats) -> Derivatives:
        self.used = True
        # Each point, and the point moved a little along each direction.
        stencil = _DIFFERENCE_STEP * np.vstack([np.zeros(x.shape[1]), self._directions])
        points = (x[:, None] + stencil).reshape(-1, x.shape[1])
        found = self._values_and_gradients(points, caution.repeat(len(stencil)))
        found = found.reshape(len(x), len(stencil), -1)

        # A kink or a pole may have a value but no derivative; the line search then relies on values alone.
        gradients = np.nan_to_num(found[..., 1:], posinf=0, neginf=0) @ self._directions.T
        hessian = (gradients[:, 1:] - gradients[:, :1]) / _DIFFERENCE_STEP
        symmetric = (hessian + hessian.swapaxes(1, 2)) / 2
        return Derivatives(value=found[:, 0, 0], gradient=gradients[:, 0], hessian=symmetric)

    def _values_and_gradients(self, points: Floats, caution: Floats) -> Floats:
        """A row for each point: the value, and then the derivative by each input."""
        import jax

        chunk_count = math.ceil(len(points) / _CHUNK)
        padded: Integers = np.arange(chunk_count * _CHUNK) % len(points)
        with jax.enable_x64(True):
            parts = [
                _compiled()(self._skeleton, self._leaves, points[rows], caution[rows])
                for rows in padded.reshape(-1, _CHUNK)
            ]
        return np.asarray(np.concatenate(parts)[: len(points)])


class Expansion:
    """A differentiator at one list of points, which are evaluated anew only once they have moved.

    Most cells converge long before the last one does. Until then their Taylor expansion serves:
    f(c + d) = f + g'd + d'Hd / 2, with the gradient g + Hd.
    """

    def __init__(self, differentiate: Differentiator, caution: Floats, variable_count: int) -> None:
        shape = (len(caution), variable_count)
        self._differentiate = differentiate
        self._caution = caution
        self._centres = np.full(shape, np.inf)
        self._at_centres = Derivatives(
            value=np.zeros(len(caution)), gradient=np.zeros(shape), hessian=np.zeros((*shape, variable_count))
        )

    def __call__(self, x: Floats, variables: Floats) -> Derivatives:
        """As `Differentiator`, for inputs `x` that stand for these variables."""
        is_near = abs(variables - self._centres).max(axis=1) <= _TRUST_RADIUS
        moved = np.flatnonzero(~is_near)
        if len(moved):
            self._centres[moved] = variables[moved]
            fresh = self._differentiate(x[moved], self._caution[moved])
            for kept, part in zip(self._at_centres, fresh, strict=True):
                kept[moved] = part

        value, gradient, hessian = self._at_centres
        step = variables - self._centres
        gradient_change = np.einsum("pij,pj->pi", hessian, step)
        return Derivatives(
            value=value + np.sum((gradient + gradient_change / 2) * step, axis=1),
            gradient=gradient + gradient_change,
            hessian=hessian,
        )


@cache
def _compiled() -> Any:
    import jax
    import jax.numpy as jnp

    def derivatives(skeleton: Any, leaves: list[Any], x: Any, caution: Any) -> Any:
        quantity = _unflatten(skeleton, iter(leaves))

        def total(points: Any) -> tuple[Any, Any]:
            values = quantity(points, caution)
            return values.sum(), values

        gradient, values = jax.grad(total, has_aux=True)(x)  # the points are independent
        return jnp.hstack([values[:, None], gradient])

    return jax.jit(derivatives, static_argnums=0)


def _flatten(node: Any, leaves: list[Any]) -> Any:
    """Move the numbers of a tree of dataclasses into `leaves`. The rest is hashable."""
    if isinstance(node, np.ndarray | float):
        leaves.append(node)
        return ...
    if isinstance(node, tuple):
        return (tuple, *(_flatten(item, leaves) for item in node))
    if dataclasses.is_dataclass(node) and not isinstance(node, Expression | Channel):
        fields = [getattr(node, field.name) for field in dataclasses.fields(node)]
        return (type(node), *(_flatten(field, leaves) for field in fields))
    return node


def _unflatten(skeleton: Any, leaves: Iterator[Any]) -> Any:
    if skeleton is ...:
        return next(leaves)
    if not isinstance(skeleton, tuple):
        return skeleton
    kind, *children = skeleton
    parts = [_unflatten(child, leaves) for child in children]
    if kind is tuple:
        return tuple(parts)
    return kind(*parts)
