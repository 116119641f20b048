"""Loops through time, on NumPy or on JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array


def scan(step: Callable[[Any, Array], tuple[Any, Array]], carry: Any, rows: Array) -> tuple[Any, Array]:
    """`lax.scan` over the rows of one array; for NumPy, a plain loop."""
    if not isinstance(rows, np.ndarray):
        from jax import lax

        return lax.scan(step, carry, rows)
    results = []
    for row in rows:
        carry, result = step(carry, row)
        results.append(result)
    return carry, np.stack(results)


def compiled_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` for a scan whose steps are small. It runs on the CPU, where such steps are fastest."""
    import jax

    jitted = jax.jit(function)
    processor = jax.devices("cpu")[0]

    def call(*arguments: Any) -> Any:
        with jax.default_device(processor):
            return jitted(*arguments)

    return call
