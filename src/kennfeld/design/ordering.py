"""A run order that moves the slow factors little."""

import numpy as np

from kennfeld.core.arrays import Floats, Integers

_NEXT_COSTS = 0.2  # what moving a slow factor costs, relative to the one listed before it
_MOST_PASSES = 10


def short_path(slow: Floats) -> Integers:
    """An order of the rows of `slow`, shape (runs, slow factors), scaled to 0 to 1 with the slowest first.

    Nearest neighbours from the low end give a path, and reversing stretches of it shortens it (2-opt).
    Runs that agree in the slow factors keep their order.
    """
    stops, stop_of_run = np.unique(
        slow * _NEXT_COSTS ** np.arange(slow.shape[1]), axis=0, return_inverse=True
    )
    path = np.arange(len(stops))
    if slow.shape[1] > 1:
        for place in range(1, len(path)):
            nearest = place + int(_cost(stops[path[place:]], stops[path[place - 1]]).argmin())
            path[[place, nearest]] = path[[nearest, place]]
        for _ in range(_MOST_PASSES):
            if not _reverse_stretches(stops, path):
                break
    return np.argsort(np.argsort(path)[stop_of_run.ravel()], kind="stable")


def _reverse_stretches(stops: Floats, path: Integers) -> bool:
    """One pass over `path`, in place. Did it get shorter? The ends are free, so they cost nothing."""
    improved = False
    for first in range(len(path) - 1):
        ahead = stops[path[first:]]
        saving = np.append(_cost(ahead[:-1], ahead[1:]) - _cost(ahead[0], ahead[1:]), 0)
        if first:
            joins = _cost(stops[path[first - 1]], ahead)
            saving += joins[0] - joins
        if saving.max() > 1e-12:
            end = first + saving.argmax() + 1
            path[first:end], improved = path[first:end][::-1].copy(), True
    return improved


def _cost(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.abs(a - b).sum(axis=-1))
