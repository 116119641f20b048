"""The cells that a table's settings name, and their neighbours. Cells are numbered with x running fastest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import grid_points
from kennfeld.ecu.settings import Cell, TableSettings


@dataclass(frozen=True, eq=False)
class Edges:
    """Each pair of neighbouring cells: first those along x, and then those along y.

    Attributes:
        axis: The axis between the `lower` cell and the `upper` one; 0 for x.
        gaps: The distance between their breakpoints.
    """

    lower: Integers
    upper: Integers
    axis: Integers
    gaps: Floats

    @classmethod
    def of(cls, breakpoints: tuple[Floats, ...]) -> "Edges":
        positions = grid_points(breakpoints)
        width = len(breakpoints[0]) if breakpoints else 1
        cells = np.arange(len(positions)).reshape(-1, width)
        lower = np.append(cells[:, :-1], cells[:-1])
        upper = np.append(cells[:, 1:], cells[1:])
        return cls(
            lower=lower,
            upper=upper,
            axis=np.repeat([0, 1], [cells[:, 1:].size, cells[1:].size]),
            gaps=(positions[upper] - positions[lower]).sum(axis=1),
        )


def given_values(breakpoints: tuple[Floats, ...], cells: Sequence[Cell]) -> Floats:
    """The values of these cells, and NaN for the table's others."""
    positions = grid_points(breakpoints)
    values = np.full(len(positions), np.nan)
    for cell in cells:
        is_there = np.zeros(len(positions), dtype=bool)
        if len(cell.at) == len(breakpoints):
            is_there[:] = np.isclose(positions, cell.at, rtol=1e-12, atol=0).all(axis=1)
        if not is_there.any():
            raise InputError(f"no cell lies at {list(cell.at)}", remedy="give its breakpoints, x first")
        earlier = values[is_there][0]
        if not np.isnan(earlier) and earlier != cell.value:
            raise InputError(
                f"the cell at {list(cell.at)} is given both {earlier:g} and {cell.value:g}",
                remedy="remove one",
            )
        values[is_there] = cell.value
    return values


def pinned_values(breakpoints: tuple[Floats, ...], settings: TableSettings) -> Floats:
    """The values of the pinned cells, and NaN for the others."""
    with located("pinned"):
        return given_values(breakpoints, settings.pinned)


def locked_cells(
    breakpoints: tuple[Floats, ...], settings: TableSettings, axis_of: Callable[[str], int]
) -> Flags:
    """The cells that `locked` covers. `axis_of` gives the number of an axis from its name there."""
    positions = grid_points(breakpoints)
    if isinstance(settings.locked, bool):
        return np.full(len(positions), settings.locked)
    locked = np.zeros(len(positions), dtype=bool)
    with located("locked"):
        for block in settings.locked:
            inside = np.ones(len(positions), dtype=bool)
            for name, ends in block.items():
                along = positions[:, axis_of(name)]
                inside &= (along >= np.min(ends)) & (along <= np.max(ends))
            if not inside.any():
                raise InputError(f"no cell lies at {block}", remedy="give a breakpoint, or [from, to]")
            locked |= inside
    return locked
