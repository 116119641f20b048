"""Running an engine's equations under JAX, compiled once for each kind of engine."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.parallel import parallel_map
from kennfeld.engines.virtual.constants import Constants, Diesel, SparkIgnition
from kennfeld.engines.virtual.equations import diesel, spark_ignition
from kennfeld.engines.virtual.equations.four_stroke import Solution

# One size means one compilation, and a point's result does not depend on its neighbours.
CHUNK = 128
_TASK = 16 * CHUNK
# With these XLA compiles in about half the time, and its code runs faster.
_TUNING: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_SOLVERS: dict[type[Constants], Callable[[Any, Mapping[str, Array]], Solution]] = {
    SparkIgnition: spark_ignition.solve,
    Diesel: diesel.solve,
}


def solve(constants: Constants, inputs: Floats, *, traces: bool) -> Solution:
    """The solution as NumPy arrays, for inputs of shape (inputs, points) in the order of `DOMAINS`.

    The pressure history is kept only with `traces`, since it takes most of the memory.
    """
    count = inputs.shape[1]
    padded = np.pad(inputs, ((0, 0), (0, -count % CHUNK)), mode="edge")
    numbers = np.array([constants.cylinders, *constants.numbers().values()], dtype=float)
    compiled = _compiled(type(constants), constants.steps)

    def work(first: int) -> list[Solution]:
        with jax.enable_x64(True):
            solved = []
            for at in range(first, min(first + _TASK, count), CHUNK):
                chunk = compiled(numbers, padded[:, at : at + CHUNK])
                solved.append(jax.tree.map(np.asarray, chunk if traces else chunk._replace(history=())))
            return solved

    tasks = range(0, count, _TASK)
    parts = [work(0)] if len(tasks) == 1 else parallel_map(work, tasks)
    chunks = [chunk for part in parts for chunk in part]
    joined: Solution = jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1)[..., :count], *chunks)
    return joined


@cache
def _compiled(kind: type[Constants], steps: int) -> Callable[[Floats, Floats], Solution]:
    shapes = (
        np.zeros(1 + sum(len(s.model_fields) for s in kind.sections().values())),
        np.zeros((len(kind.DOMAINS), CHUNK)),
    )
    with jax.enable_x64(True):
        lowered = jax.jit(partial(_equations, kind, steps)).lower(*shapes)
        try:
            return lowered.compile(_TUNING)
        except jax.errors.JaxRuntimeError:  # XLA's options come and go; the results do not depend on them
            return lowered.compile()


def _equations(kind: type[Constants], steps: int, numbers: Array, inputs: Array) -> Solution:
    """The constants arrive as an argument, so changing one compiles nothing."""
    remaining = iter(numbers)
    cylinders = next(remaining)
    sections: dict[str, Any] = {
        name: section.model_construct(**{key: next(remaining) for key in section.model_fields})
        for name, section in kind.sections().items()
    }
    constants = kind.model_construct(cylinders=cylinders, steps=steps, **sections)
    return _SOLVERS[kind](constants, dict(zip(kind.DOMAINS, inputs, strict=True)))
