"""Blocks of consecutive rows that belong together, as the order of a test shows them.

The order is evidence that the settings alone do not give: it reveals a sweep even if a measured input
follows the swept one. Every function takes rows of inputs that are scaled to a range of 1, and gives the
positions of each block's rows.
"""

from itertools import pairwise

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers

_SAME_SETTING = 0.025
_MIN_SWEEP_ROWS = 4
_MIN_SWEPT_RANGE = 0.15
_MIN_LOCAL_TEST_ROWS = 5
_MAX_SCATTER = 0.08  # of a held input within a block
_MIN_JUMP = 0.005


def moves(x: Floats) -> Flags:
    """For each row but the last, whether the next has another setting."""
    return np.asarray((abs(np.diff(x, axis=0)) > _SAME_SETTING).any(axis=1))


def repeats(x: Floats) -> list[Integers]:
    """Rows at one setting. A row without a repeat is a block of its own."""
    blocks = []
    for rows in _split(moves(x)):
        if len(rows) == 1 or np.ptp(x[rows], axis=0).max() <= _SAME_SETTING:
            blocks.append(rows)
        else:
            blocks += list(rows[:, None])
    return blocks


def ramps(x: Floats, swept: int) -> list[Integers]:
    """Rows through which one input moves in one direction, while another is held and none moves further."""
    steps = np.diff(x, axis=0)
    direction = np.sign(steps[:, swept])
    # A step leaves the sweep if some other input makes a larger one, or if the swept input stands still.
    leaves = (abs(steps).max(axis=1) > np.maximum(abs(steps[:, swept]), _MAX_SCATTER)) | (direction == 0)
    # The loop reads lists several times as fast as arrays. A direction of zero ends a block.
    directions = [*np.where(leaves, 0, direction).tolist(), 0]
    blocks = []
    start = 0
    for at, onward in enumerate(directions):
        if onward != 0 and onward == directions[start]:
            continue
        if at + 1 - start >= _MIN_SWEEP_ROWS:
            ranges = np.ptp(x[start : at + 1], axis=0)
            if ranges[swept] >= max(_MIN_SWEPT_RANGE, ranges.max()) and ranges.min() <= _SAME_SETTING:
                blocks.append(np.arange(start, at + 1))
        start = at + 1
    return blocks


def local_tests(x: Floats) -> tuple[list[Integers], Flags]:
    """Rows in which two or more inputs are held, as when testing point by point; and those inputs.

    An input is held if its usual step from row to row is small. A block ends where one of them jumps
    by many times that step. An input that only creeps, as in a plan that is sorted by it, never jumps.
    """
    steps = abs(np.diff(x, axis=0))
    usual = np.median(steps, axis=0)
    jumps = steps > np.maximum(6 * usual, _MIN_JUMP)
    travel_in_jumps = np.sum(steps * jumps, axis=0)
    is_held = (
        (usual < _SAME_SETTING) & (jumps.mean(axis=0) <= 1 / _MIN_LOCAL_TEST_ROWS) & (travel_in_jumps > 0.8)
    )
    if is_held.sum() < 2 or is_held.all():
        return [], is_held
    blocks = [
        rows
        for rows in _split(np.asarray(jumps[:, is_held].any(axis=1)))
        if len(rows) >= _MIN_LOCAL_TEST_ROWS and np.ptp(x[rows][:, is_held], axis=0).max() <= _MAX_SCATTER
    ]
    return blocks, is_held


def _split(ends: Flags) -> list[Integers]:
    """The blocks, given for each row but the last whether it ends one."""
    rows = np.arange(len(ends) + 1)
    edges = [0, *(np.flatnonzero(ends) + 1).tolist(), len(rows)]
    return [rows[start:stop] for start, stop in pairwise(edges)]
