"""Trips packed side by side, so that one scan simulates them all."""

from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.models.sequences.trips import Trips
from kennfeld.thermal.network import Network


class Lanes(NamedTuple):
    """Time is on the first axis and the lanes on the last. A lane holds trips one after another.

    Attributes:
        y: NaN where there is no reading, and after a lane's last trip.
        initial: The start values of the trip that each step belongs to.
        trip: The position of that trip.
    """

    x: Array
    y: Array
    initial: Array
    is_first: Array
    trip: Array

    @classmethod
    def of(cls, trips: Trips, stride: int = 1, phase: int = 0) -> "Lanes":
        """Every `stride`th step of filled trips. The inputs are those from `phase` steps later."""
        lengths = np.array([len(trip.y[::stride]) for trip in trips.trips])
        used, places = list[int](), {}
        for position in np.argsort(-lengths, kind="stable").tolist():
            lane = next((k for k, n in enumerate(used) if n + lengths[position] <= lengths.max()), len(used))
            used += [0] * (lane == len(used))
            places[position] = lane, used[lane]
            used[lane] += lengths[position]
        steps, outputs = lengths.max(), len(trips.outputs)
        x, y = np.zeros((steps, len(trips.inputs), len(used))), np.full((steps, outputs, len(used)), np.nan)
        lanes = cls(
            x, y, np.zeros_like(y), np.zeros((steps, len(used)), bool), np.zeros((steps, len(used)), int)
        )
        for position, (lane, first) in places.items():
            trip = trips.trips[position]
            x[first:, :, lane] = trip.x[
                np.minimum(np.arange(steps - first) * stride + phase, len(trip.x) - 1)
            ]
            y[first : first + lengths[position], :, lane] = trip.y[::stride]
            lanes.initial[first:, :, lane], lanes.trip[first:, lane] = trip.y[0], position
            lanes.is_first[first, lane] = True
        return lanes


def simulate(network: Network, lanes: Lanes, *, recompute: bool = False) -> Array:
    """The free runs, shape (steps, outputs, lanes), or (steps, outputs, members, lanes). For JAX only.

    Args:
        recompute: A gradient repeats each step, and so keeps only the states.
    """
    import jax
    import jax.numpy as xp

    def advance(state: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        inputs, initial, is_first = row
        state = xp.where(is_first, network.start(initial)[0], state)
        return network.later(state, inputs), network.readings(state, xp)

    rows = lanes.x, lanes.initial, lanes.is_first
    step = jax.checkpoint(advance, prevent_cse=False) if recompute else advance
    return jax.lax.scan(step, network.start(xp.asarray(lanes.initial[0]))[0], rows)[1]
