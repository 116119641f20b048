"""Cutting training trips where an input has long had no reading.

A model holds a lost input at its last value, while the outputs go on to follow the true one. A fit on such
steps would learn that the input matters less than it does, and so be wrong on sound logs too.
"""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags
from kennfeld.core.errors import InputError
from kennfeld.models.dynamic.trips import Trips, clock_text


def without_lost_inputs(trips: Trips) -> Trips:
    """The stretches between the losses that last longer than the sampling's gap, and a note on each loss."""
    longest_steps = trips.sampling.gap / trips.sampling.step
    kept = []
    notes = []
    for trip in trips.trips:
        is_lost = np.zeros(len(trip.time), dtype=bool)
        for channel, column in zip(trips.inputs, trip.x.T, strict=True):
            for rows in _spans(np.isnan(column)):
                if rows.stop - rows.start > longest_steps:
                    is_lost[rows] = True
                    first, last = map(clock_text, trip.clock[[rows.start, rows.stop - 1]])
                    notes.append(
                        f'{trip.name} has no reading of "{channel.name}" from {first} to {last} s, '
                        "and that stretch is left out."
                    )
        if not is_lost.any():
            kept.append(trip)
            continue
        for rows in _spans(~is_lost):
            part = trip.named_part(rows)
            fault = trips.fault(part)
            if fault:
                notes.append(f"{part.name} {fault}, and is left out.")
            else:
                kept.append(part.started())
    if not kept:
        raise InputError(
            f"no trip is left to fit on: {notes[0].removesuffix('.')}",
            remedy="remove that input, or raise gap to hold its last reading",
        )
    return replace(trips, trips=tuple(kept), notes=(*trips.notes, *notes))


def _spans(flags: Flags) -> list[slice]:
    """Each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]
