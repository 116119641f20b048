"""The arithmetic of a dynamic model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.models.dynamic.loops import compiled_loop

State: TypeAlias = tuple[Array, ...]

_SHORT, _LONG = 2048, 65536  # steps at a time: each new length would compile again


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """A state and its step, on the array API and in engineering units. Inputs are never missing here."""

    def start(self, initial: Array) -> State:
        """The state in which the outputs are `initial`."""
        raise NotImplementedError

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        """The state one step later, and the outputs at the instant of `inputs`."""
        raise NotImplementedError

    def variance(self, state: State) -> Array:
        """How much an ensemble's members disagree on the outputs of the next `step`."""
        return 0.0

    def describe(self) -> str:
        """The kind and size, in a few words."""
        raise NotImplementedError

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        """The outputs and their `variance` over a whole trip: a scan of `step`, or something equal to it."""
        both = through_time(self._scan, self.start(initial), x)
        return both[:, 0], both[:, 1] if both.shape[1] > 1 else np.zeros((len(x), both.shape[2]))

    def ahead(self, x: Floats, y: Floats, steps: int) -> Floats:
        """Row k is the prediction for row k + `steps`, from the readings up to row k and all inputs.

        Unless a system can correct its state, this is the reading plus the change in the free run.
        """
        free = self.run(y[0], x)[0]
        return y[:-steps] + free[steps:] - free[:-steps]

    @cached_property
    def _scan(self) -> Callable[..., Any]:
        def advance(state: State, inputs: Array) -> tuple[State, Array]:
            later, outputs = self.step(state, inputs)
            variance = self.variance(state)
            parts = [outputs] if isinstance(variance, float) else [outputs, variance]
            return later, outputs.__array_namespace__().stack(parts)

        return scanner(advance)


def scanner(advance: Callable[[State, Array], tuple[State, Array]]) -> Callable[..., Any]:
    """`advance`, compiled for `through_time`."""
    from jax import lax

    return compiled_loop(lambda state, rows: lax.scan(advance, state, rows))


def through_time(scan: Callable[..., Any], state: State, rows: Floats) -> Floats:
    """What a `scanner` gives for each row, in double precision."""
    import jax

    size = _SHORT if len(rows) < 4 * _LONG else _LONG
    with jax.enable_x64(True):
        state, result = scan(state, padded(rows[:size], size))
        results = np.empty((len(rows), *result.shape[1:]))
        for first in range(0, len(rows), size):
            finished = result
            if len(coming := rows[first + size : first + 2 * size]):  # runs while the last is copied
                state, result = scan(state, padded(coming, size))
            results[first : first + size] = np.asarray(finished)[: len(rows) - first]
    return results


def padded(rows: Array, length: int) -> Array:
    """With the last row repeated up to this length."""
    if len(rows) == length:
        return rows
    return np.concatenate([rows, np.repeat(rows[-1:], length - len(rows), axis=0)])
