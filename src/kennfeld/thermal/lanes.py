"""Trips packed side by side, so that one scan simulates them all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.models.dynamic.system import padded
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.system import CircuitSystem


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
    def of(cls, trips: Trips, stride: int = 1) -> "Lanes":
        """Every `stride`th step of filled trips. The inputs are their means over each stride."""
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
            strides = padded(trip.x, lengths[position] * stride).reshape(lengths[position], stride, -1)
            x[first:, :, lane] = padded(strides.mean(axis=1), steps - first)
            y[first : first + lengths[position], :, lane] = trip.y[::stride]
            lanes.initial[first:, :, lane], lanes.trip[first:, lane] = trip.y[0], position
            lanes.is_first[first, lane] = True
        return lanes

    def of_trip(self, values: Array, position: int) -> Array:
        """One trip's rows of an array like `y`. The last trip of a lane comes with the lane's padding."""
        return np.moveaxis(values, 1, 2)[self.trip == position]


def simulate(network: CircuitSystem, lanes: Lanes, shifts: Array | None = None) -> Array:
    """The free runs, shape (steps, outputs, lanes), or (steps, outputs, members, lanes). For JAX only.

    Args:
        shifts: For a hybrid, what is added to its networks' outputs, shape (steps, members, flows, lanes).
    """
    import jax
    import jax.numpy as xp

    def advance(state: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        inputs, initial, is_first, shift = row
        state, now = xp.where(is_first, network.start(initial)[0], state), network
        if network.correction and shift is not None:
            now = replace(network, correction=network.correction.shifted(shift))
        return now.later(state, inputs), network.readings(state, xp)

    # A gradient repeats each step, and so keeps only the states.
    step, rows = jax.checkpoint(advance, prevent_cse=False), (lanes.x, lanes.initial, lanes.is_first, shifts)
    return jax.lax.scan(step, network.start(xp.asarray(lanes.initial[0]))[0], rows)[1]
