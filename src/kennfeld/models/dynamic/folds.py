"""Folds of trips. Each member of an ensemble is fitted without the readings of one fold.

A fold holds whole trips. Where trips are too few for that, or one is too long, they are cut into
stretches. A member still runs free through the stretches that it holds out, since only their readings are
hidden from it.
"""

import math
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.dynamic.trips import Trips

_STRETCHES_PER_FOLD = 4
_PIECES_OF_ONE_TRIP = 3
_MAX_TRIP_SHARE = 1.5  # of a fold's rows; a longer trip is cut


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold of each step.

    Attributes:
        of_steps: One array for each trip.
        has_whole_trips: Does every trip lie in one fold?
    """

    count: int
    of_steps: tuple[Integers, ...]
    has_whole_trips: bool

    @classmethod
    def of(cls, trips: Trips, count: int, seed: int) -> "Folds":
        """Trips or stretches in a random order, each into the fold that has the fewest rows so far."""
        lengths = [len(trip.y) for trip in trips.trips]
        rows_per_fold = sum(lengths) / count
        of_steps = tuple(np.zeros(length, dtype=int) for length in lengths)
        stretches = []
        for steps in of_steps:
            pieces = 1
            if len(trips) < count or len(steps) > _MAX_TRIP_SHARE * rows_per_fold:
                pieces = math.ceil(_STRETCHES_PER_FOLD * len(steps) / rows_per_fold)
            stretches += np.array_split(steps, pieces)  # these are views

        sizes = np.zeros(count, dtype=int)
        for position in np.random.default_rng(seed).permutation(len(stretches)):
            fold = int(sizes.argmin())
            stretches[position][:] = fold
            sizes[fold] += len(stretches[position])
        return cls(count=count, of_steps=of_steps, has_whole_trips=len(stretches) == len(trips))

    def coarse(self) -> "Folds":
        """Folds for a slow output: whole trips, and long pieces only of a trip that has most of the rows.

        A slow output's error lasts for minutes or for a whole trip. So a fit that knows the stretches
        before and after a short one also knows most of the error within it.
        """
        if self.has_whole_trips:
            return self
        lengths = [len(steps) for steps in self.of_steps]
        longest_piece = _MAX_TRIP_SHARE * sum(lengths) / 2
        of_steps = tuple(np.zeros(length, dtype=int) for length in lengths)
        pieces = []
        for steps in of_steps:
            pieces += np.array_split(steps, _PIECES_OF_ONE_TRIP if len(steps) > longest_piece else 1)
        sizes = np.zeros(min(self.count, len(pieces)), dtype=int)
        for piece in sorted(pieces, key=len, reverse=True):
            fold = int(sizes.argmin())
            piece[:] = fold  # a view of its trip's array
            sizes[fold] += len(piece)
        return Folds(count=len(sizes), of_steps=of_steps, has_whole_trips=len(pieces) == len(lengths))

    def held_out(self, members: Floats, trip: int) -> Floats:
        """From a trip's outputs of shape (members, steps, outputs), those that were held out."""
        folds = self.of_steps[trip]
        return members[folds, np.arange(len(folds))]
