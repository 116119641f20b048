"""Trips packed side by side, so that one scan simulates them all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Array, Integers
from kennfeld.models.dynamic.loops import padded
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.system import CircuitSystem


class Lanes(NamedTuple):
    """Time is on the first axis and the lanes on the last. A lane holds trips one after another.

    Attributes:
        x: The inputs. After a lane's last trip they keep their last value.
        y: The readings; NaN where there is none, and after a lane's last trip.
        initial: The start values of the trip that each step belongs to.
        is_first: Does a trip begin at this step?
        trip: The position of the trip that each step belongs to.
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
        places = _first_fit_places(lengths)
        steps = lengths.max()
        width = 1 + max(lane for lane, _ in places.values())
        lanes = cls(
            x=np.zeros((steps, len(trips.inputs), width)),
            y=np.full((steps, len(trips.outputs), width), np.nan),
            initial=np.zeros((steps, len(trips.outputs), width)),
            is_first=np.zeros((steps, width), dtype=bool),
            trip=np.zeros((steps, width), dtype=int),
        )
        # Each trip fills its lane to the end, and the next one in that lane overwrites the excess.
        for position, (lane, first) in places.items():
            trip = trips.trips[position]
            length = lengths[position]
            inputs = padded(trip.x, length * stride).reshape(length, stride, -1).mean(axis=1)
            lanes.x[first:, :, lane] = padded(inputs, steps - first)
            lanes.y[first : first + length, :, lane] = trip.y[::stride]
            lanes.initial[first:, :, lane] = trip.y[0]
            lanes.is_first[first, lane] = True
            lanes.trip[first:, lane] = position
        return lanes

    def of_trip(self, values: Array, position: int) -> Array:
        """One trip's rows of an array like `y`. The last trip of a lane comes with the lane's padding."""
        return np.moveaxis(values, 1, 2)[self.trip == position]


def simulate(network: CircuitSystem, lanes: Lanes, shifts: Array | None = None) -> Array:
    """The free runs, shape (steps, outputs, lanes), or (steps, outputs, members, lanes). For JAX only.

    Args:
        shifts: For a hybrid, what is added to its networks' head bias, shape (steps, members, flows, lanes).
    """
    import jax
    import jax.numpy as xp

    def advance(rows: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
        inputs, initial, is_first, shift = given
        rows = xp.where(is_first, network.first_rows(initial), rows)
        shifted = network
        if network.correction and shift is not None:
            shifted = replace(network, correction=network.correction.shifted(shift))
        return shifted.next_rows(rows, inputs), network.member_outputs(rows, xp)

    # A gradient repeats each step, and so keeps only the states.
    step = jax.checkpoint(advance, prevent_cse=False)
    first_rows = network.first_rows(xp.asarray(lanes.initial[0]))
    _, outputs = jax.lax.scan(step, first_rows, (lanes.x, lanes.initial, lanes.is_first, shifts))
    return outputs


def _first_fit_places(lengths: Integers) -> dict[int, tuple[int, int]]:
    """Each trip's lane and first step. Longest first, each goes into the first lane that has room."""
    longest = int(lengths.max())
    used = [0] * len(lengths)  # at worst each trip needs a lane
    places = {}
    for position in np.argsort(-lengths, kind="stable").tolist():
        length = int(lengths[position])
        lane = next(lane for lane, steps in enumerate(used) if steps + length <= longest)
        places[position] = (lane, used[lane])
        used[lane] += length
    return places
