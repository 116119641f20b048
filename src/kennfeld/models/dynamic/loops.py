"""Loops through time, on NumPy or on JAX."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.models.protocol import State

# Each new length of an array would compile again, so trips are scanned in chunks of one of two lengths.
_SHORT_CHUNK = 2048
_LONG_CHUNK = 65536

_WIDE_VECTORS = (("xla_cpu_prefer_vector_width", 512),)
# With these XLA compiles a loop of small steps in about half the time.
_NO_FUSION = (("xla_cpu_use_fusion_emitters", False), ("xla_cpu_experimental_ynn_fusion_type", ""))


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

    return jax.jit(function, compiler_options=_accepted_options(_WIDE_VECTORS))


def compiled_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, for a long scan of small steps. It runs on the CPU, which is fastest at those."""
    import jax

    jitted = jax.jit(function, compiler_options=_accepted_options(_WIDE_VECTORS + _NO_FUSION))
    processor = jax.devices("cpu")[0]

    def call(*arguments: Any) -> Any:
        with jax.default_device(processor):
            return jitted(*arguments)

    return call


def compiled_scan(step: Callable[[State, Array], tuple[State, Array]]) -> Callable[[State, Floats], Floats]:
    """A function from a first state and any number of rows to `step`'s result at each, in double."""
    import jax

    scan_chunk = compiled_loop(lambda state, rows: jax.lax.scan(step, state, rows))

    def through_time(state: State, rows: Floats) -> Floats:
        size = _SHORT_CHUNK if len(rows) < 4 * _LONG_CHUNK else _LONG_CHUNK
        with jax.enable_x64(True):
            state, running = scan_chunk(state, padded(rows[:size], size))
            results = np.empty((len(rows), *running.shape[1:]))
            for first in range(0, len(rows), size):
                finished = running
                next_rows = rows[first + size : first + 2 * size]
                if len(next_rows):  # JAX returns at once, so this chunk runs while the last is copied
                    state, running = scan_chunk(state, padded(next_rows, size))
                results[first : first + size] = np.asarray(finished)[: len(rows) - first]
        return results

    return through_time


def padded(rows: Array, length: int) -> Array:
    """With the last row repeated up to this length."""
    if len(rows) == length:
        return rows
    return np.concatenate([rows, np.repeat(rows[-1:], length - len(rows), axis=0)])


@cache
def _accepted_options(options: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    import jax

    try:
        jax.jit(lambda x: x + 1).lower(0).compile(dict(options))
    except jax.errors.JaxRuntimeError:  # XLA's options come and go; the results do not depend on them
        return {}
    return dict(options)
