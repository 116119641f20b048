"""Running an engine's equations under JAX, compiled once for each kind of engine."""

import logging
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, TypeVar

import jax
import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.parallel import team
from kennfeld.engines.virtual.constants import Diesel, EngineConstants, SparkIgnition
from kennfeld.engines.virtual.equations import diesel, spark_ignition
from kennfeld.engines.virtual.equations.four_stroke import SteadyState

logger = logging.getLogger(__name__)

Constants = TypeVar("Constants", bound=EngineConstants)

# One size means one compilation, and a point's result does not depend on its neighbours.
CHUNK_SIZE = 128
_TASK_SIZE = 4 * CHUNK_SIZE
_MIN_POINTS_TO_LOG = 2048
# With these XLA compiles in about half the time, and its code runs faster.
_XLA_OPTIONS: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_SOLVERS: dict[type[EngineConstants], Callable[[Any, Mapping[str, Array]], SteadyState]] = {
    SparkIgnition: spark_ignition.solve,
    Diesel: diesel.solve,
}


def solve(constants: EngineConstants, inputs: Floats, *, traces: bool) -> SteadyState:
    """The solution as NumPy arrays, for inputs of shape (inputs, points) in the order of `DOMAINS`.

    The pressure history is kept only with `traces`, since it takes most of the memory.
    """
    count = inputs.shape[1]
    padded = np.pad(inputs, ((0, 0), (0, -count % CHUNK_SIZE)), mode="edge")
    numbers = as_numbers(constants)
    compiled = _compiled(type(constants), constants.steps)

    def solve_task(first: int) -> list[SteadyState]:
        chunks = []
        with jax.enable_x64(True):
            for start in range(first, min(first + _TASK_SIZE, count), CHUNK_SIZE):
                chunk = compiled(numbers, padded[:, start : start + CHUNK_SIZE])
                if not traces:
                    chunk = chunk._replace(history=())
                chunks.append(jax.tree.map(np.asarray, chunk))
        return chunks

    def join(*pieces: Floats) -> Floats:
        return np.concatenate(pieces, axis=-1)[..., :count]

    if count <= _TASK_SIZE:
        chunks = solve_task(0)
    else:
        if count > _MIN_POINTS_TO_LOG:
            logger.info("Simulating %d points on the virtual engine %s", count, constants.name)
        firsts = range(0, count, _TASK_SIZE)
        with team(None, len(firsts)) as map_in_threads:
            chunks = [chunk for task in map_in_threads(solve_task, firsts) for chunk in task]
    joined: SteadyState = jax.tree.map(join, *chunks)
    return joined


@cache
def _compiled(kind: type[EngineConstants], steps: int) -> Callable[[Floats, Floats], SteadyState]:
    constant_count = sum(len(section.model_fields) for section in kind.sections().values())
    numbers = np.zeros(1 + constant_count)  # the number of cylinders comes first
    inputs = np.zeros((len(kind.DOMAINS), CHUNK_SIZE))
    logger.info("Compiling the equations of a %s engine", kind.__name__)
    with jax.enable_x64(True):
        return compile_for(partial(_equations, kind, steps), numbers, inputs)


def compile_for(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """The function, compiled for arguments of these shapes."""
    lowered = jax.jit(function).lower(*arguments)
    try:
        return lowered.compile(_XLA_OPTIONS)
    except jax.errors.JaxRuntimeError:  # XLA's options come and go; the results do not depend on them
        return lowered.compile()


def _equations(kind: type[EngineConstants], steps: int, numbers: Array, inputs: Array) -> SteadyState:
    """The constants arrive as an argument, so changing one compiles nothing."""
    constants = from_numbers(kind, steps, numbers)
    return _SOLVERS[kind](constants, dict(zip(kind.DOMAINS, inputs, strict=True)))


def as_numbers(constants: EngineConstants) -> Floats:
    """The number of cylinders, and then every physical constant."""
    return np.array([constants.cylinders, *constants.numbers().values()], dtype=float)


def from_numbers(kind: type[Constants], steps: int, numbers: Array) -> Constants:
    """The reverse of `as_numbers`, for numbers that JAX traces."""
    remaining = iter(numbers)
    cylinders = next(remaining)
    sections: dict[str, Any] = {}
    for name, section in kind.sections().items():
        values: dict[str, Any] = {key: next(remaining) for key in section.model_fields}
        sections[name] = section.model_construct(**values)
    return kind.model_construct(cylinders=cylinders, steps=steps, **sections)
