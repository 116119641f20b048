"""Loops through time, on NumPy or on JAX."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array

_WIDE = (("xla_cpu_prefer_vector_width", 512),)
# With these XLA compiles a loop of small steps in about half the time.
_PLAIN = (("xla_cpu_use_fusion_emitters", False), ("xla_cpu_experimental_ynn_fusion_type", ""))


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


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, tuned for the CPU."""
    import jax

    return jax.jit(function, compiler_options=_accepted(_WIDE))


def compiled_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, for a long scan of small steps. It runs on the CPU, which is fastest at those."""
    import jax

    jitted, processor = jax.jit(function, compiler_options=_accepted(_WIDE + _PLAIN)), jax.devices("cpu")[0]

    def call(*arguments: Any) -> Any:
        with jax.default_device(processor):
            return jitted(*arguments)

    return call


@cache
def _accepted(options: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    import jax

    try:
        jax.jit(lambda x: x + 1).lower(0).compile(dict(options))
    except jax.errors.JaxRuntimeError:  # XLA's options come and go; the results do not depend on them
        return {}
    return dict(options)
