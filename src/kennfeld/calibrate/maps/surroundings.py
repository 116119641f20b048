"""The operating points beyond the audit at which the tables still act.

A study may fix the altitude at 200 m, while a factor in its function runs to 3000 m. A correction that this
factor multiplies hardly shows in the audit, and has its full effect at 3000 m. The *surroundings* are such
points: the cells, continued along every axis and fixed input as far as the functions' tables reach.

The limits do not apply there. But a setting that the base keeps within its measured range must stay in it,
and every function must have a value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from kennfeld.calibrate.maps.kinks import SAME_PLACE
from kennfeld.calibrate.maps.logic import Logic
from kennfeld.calibrate.maps.tables import place
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.maps import grid_points
from kennfeld.core.stored import stored

_MAX_POINTS = 200_000  # beyond them, not every combination is visited
_SEARCH_WIDTH = 10  # measured ranges to each side, within which a table's breakpoints are looked for


@stored("calibration.unaudited_change")
@dataclass(frozen=True)
class UnauditedChange:
    """The largest change of a setting from the base's, at a `place` where the limits were not checked."""

    setting: Channel
    change: float
    place: str


@dataclass(frozen=True, eq=False)
class Variable:
    """An axis or a fixed input.

    Attributes:
        cells: Its breakpoints, or its fixed value.
        measured: Its range; None for the mode, which has no other values.
    """

    channel: Channel
    cells: Floats
    measured: Floats | None


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Positions with a column for each axis, and then one for each fixed input."""

    variables: Sequence[Variable]
    positions: Floats

    @classmethod
    def of(cls, logic: Logic, variables: Sequence[Variable]) -> "Surroundings":
        continued = [_continued(logic, variable) for variable in variables]
        positions = _combinations([variable.cells for variable in variables], continued)
        is_cell = [np.isin(column, own.cells) for column, own in zip(positions.T, variables, strict=True)]
        return cls(variables=variables, positions=positions[~np.all(is_cell, axis=0)])

    def widened(self, positions: Floats) -> Floats:
        """Positions on the axes, with the columns of the fixed inputs too."""
        fixed = [variable.cells[0] for variable in self.variables[positions.shape[1] :]]
        return np.hstack([positions, np.tile(fixed, (len(positions), 1))])

    def place(self, point: int) -> str:
        """One of the positions in words."""
        return self.describe(self.positions[point])

    def describe(self, position: Floats) -> str:
        """Any such position in words, without the fixed inputs that have their own value."""
        channels = []
        values = []
        for variable, value in zip(self.variables, position, strict=True):
            if variable.cells.tolist() != [value]:
                channels.append(variable.channel)
                values.append(value)
        return place(channels, np.array(values))


def _combinations(cells: Sequence[Floats], continued: Sequence[Floats]) -> Floats:
    """All of the continued values or, if they are too many, one variable at a time and all of their ends."""
    if prod(map(len, continued)) <= _MAX_POINTS:
        return grid_points(tuple(continued))
    grids = [(*cells[:at], own, *cells[at + 1 :]) for at, own in enumerate(continued)]
    ends = tuple(np.union1d(inner, own[[0, -1]]) for inner, own in zip(cells, continued, strict=True))
    if prod(map(len, ends)) <= _MAX_POINTS:
        grids.append(ends)
    return np.unique(np.vstack([grid_points(axes) for axes in grids]), axis=0)


def _continued(logic: Logic, variable: Variable) -> Floats:
    """A variable's cells, and beyond them the ends of its reach and the kinks up to those."""
    if variable.measured is None:
        return variable.cells
    name = variable.channel.name
    width = np.ptp(variable.measured)
    low = variable.measured[0] - _SEARCH_WIDTH * width
    high = variable.measured[1] + _SEARCH_WIDTH * width
    reach = [variable.cells, logic.kinks_along(name, low, high, only_breakpoints=True)]
    if name in logic.computed_with:
        reach.append(variable.measured)
    ends = np.concatenate(reach)
    found = np.r_[ends, logic.kinks_along(name, ends.min(), ends.max())]
    beyond = np.maximum(variable.cells[0] - found, found - variable.cells[-1]) > SAME_PLACE * width
    return np.union1d(variable.cells, found[beyond])
