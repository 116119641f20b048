"""Two operations that JAX records whole, for numbers that may change after the code was compiled."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array

LOOKUP = "kennfeld_lookup"
SNAPSHOT = "kennfeld_snapshot"


def traced_lookup(breakpoints: Sequence[Array], values: Array, *position: Array) -> Array:
    """A table's value at one point. `values` is flat, with x running fastest."""
    import jax.numpy as jnp

    operands = [values]
    for axis, coordinate in zip(breakpoints, position, strict=True):
        operands += [axis, jnp.reshape(coordinate, (1,))]
    return _primitive(LOOKUP).bind(*operands)


def snapshot(numbers: Array) -> Array:
    """A copy, so that the code reads each of these numbers only once."""
    return _primitive(SNAPSHOT).bind(numbers)


@cache
def _primitive(name: str) -> Any:
    """One that can only be recorded. Its result has the shape of its last operand."""
    from jax.core import ShapedArray
    from jax.extend.core import Primitive

    primitive: Any = Primitive(name)
    primitive.def_abstract_eval(lambda *operands: ShapedArray(operands[-1].shape, np.dtype(float)))
    return primitive
