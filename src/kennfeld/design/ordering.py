"""A run order that moves the slow factors little: an open travelling-salesman path through their values."""

import numpy as np

from kennfeld.core.arrays import Floats, Integers

MAX_PASSES = 10
_RELATIVE_COST = 0.2  # what moving a slow factor costs, relative to the one listed before it


def short_path(slow: Floats) -> Integers:
    """An order of the rows of `slow`, shape (runs, slow factors), scaled to 0 to 1 with the slowest first.

    Nearest neighbours from the low end give a path, and reversing stretches of it shortens it (2-opt).
    Runs that agree in the slow factors keep their order.
    """
    factors = slow.shape[1]
    weighted = slow * _RELATIVE_COST ** np.arange(factors)
    stops, stop_of_run = np.unique(weighted, axis=0, return_inverse=True)
    path = np.arange(len(stops))  # sorted, which for one factor is the shortest path
    if factors > 1:
        _visit_nearest_first(stops, path)
        for _ in range(MAX_PASSES):
            if not _reverse_stretches(stops, path):
                break
    position_of_stop = np.argsort(path)
    return np.argsort(position_of_stop[stop_of_run.ravel()], kind="stable")


def _visit_nearest_first(stops: Floats, path: Integers) -> None:
    """Reorder `path` in place, so that each stop is the nearest of those that remain."""
    for position in range(1, len(path)):
        costs = _cost(stops[path[position:]], stops[path[position - 1]])
        nearest = position + int(costs.argmin())
        path[[position, nearest]] = path[[nearest, position]]


def _reverse_stretches(stops: Floats, path: Integers) -> bool:
    """One pass of 2-opt over `path`, in place. Did it get shorter?

    Reversing a stretch changes only the step into it and the step out of it. The path's ends are free.
    """
    improved = False
    for first in range(len(path) - 1):
        ahead = stops[path[first:]]
        # For each possible last stop of the stretch, what the step out of it saves.
        saving = np.append(_cost(ahead[:-1], ahead[1:]) - _cost(ahead[0], ahead[1:]), 0)
        if first > 0:
            steps_in = _cost(stops[path[first - 1]], ahead)
            saving += steps_in[0] - steps_in
        if saving.max() > 1e-12:
            end = first + saving.argmax() + 1
            path[first:end] = path[first:end][::-1].copy()
            improved = True
    return improved


def _cost(start: Floats, end: Floats) -> Floats:
    return np.asarray(np.abs(start - end).sum(axis=-1))
