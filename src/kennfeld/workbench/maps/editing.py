"""What the editor does to cells, as changes of the study file.

A cell is in one of four states:

- free: the optimiser or the fit finds its value;
- edited (`edits`): its value was entered after the optimisation, and the others stay as they were;
- locked at a value (`pinned`), so that the others are found around it;
- locked at the base's value (`locked`).

A fitted table and a scalar take no edits, so a value that is entered there locks its cell.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from kennfeld.calibrate.problem.settings import OptimisedParameter
from kennfeld.core.errors import InputError
from kennfeld.ecu.settings import ParameterSettings
from kennfeld.workbench.changes import Change
from kennfeld.workbench.maps.tables import ShownTable

_ROUND_OFF = 1e-9  # relative: a spreadsheet shows 0.1 + 0.2 as 0.3


@dataclass
class CellStates:
    """The cells of one table that are not free. `changes` gives what the methods have done to them."""

    table: ShownTable
    edits: dict[int, float]
    pinned: dict[int, float]
    kept_at_base: set[int]

    @classmethod
    def of(cls, table: ShownTable) -> "CellStates":
        if not table.key:
            raise InputError(f"{table.label} is {table.origin}, so its cells cannot be changed")
        return cls(table, edits=table.edits, pinned=table.pinned, kept_at_base=table.kept_at_base)

    def enter(self, values: Mapping[int, float], *, rounding: bool) -> None:
        """Give cells these values. Unless `rounding`, one that the ECU cannot store is refused."""
        table = self.table
        self._require_cells(values)
        for cell, wanted in values.items():
            if _is_same(wanted, table.values[cell]):
                continue
            # Where every entered value locks its cell, another value may replace it.
            is_locked = cell in self.kept_at_base or (cell in self.pinned and table.unedited is not None)
            if is_locked:
                raise InputError("the cell is locked", place=table.place(cell), remedy="free it first")
            if table.unedited is not None and _is_same(wanted, table.unedited[cell]):
                self.edits.pop(cell, None)
                continue
            value = self._storable(cell, wanted, rounding=rounding)
            if table.unedited is None:
                self._pin(cell, value)
            elif _is_same(value, table.unedited[cell]):
                self.edits.pop(cell, None)
            else:
                self.edits[cell] = value

    def lock(self, cells: Iterable[int]) -> None:
        """Keep these cells at the values that they have now."""
        table = self.table
        for cell in self._require_cells(cells):
            if cell in self.kept_at_base or cell in self.pinned:
                continue
            value = float(table.values[cell])
            if table.base is not None and value == table.base[cell]:
                # A base may lie between the steps or beyond the range, where no cell can be pinned.
                self.kept_at_base.add(cell)
            else:
                self._pin(cell, value)
            self.edits.pop(cell, None)

    def lock_at_base(self, cells: Iterable[int]) -> None:
        """Give these cells the base's values, and keep them there."""
        if self.table.base is None:
            raise InputError(f"{self.table.label} has no base", remedy="choose a base dataset")
        chosen = self._require_cells(cells)
        self.free(chosen)
        self.kept_at_base.update(chosen)

    def free(self, cells: Iterable[int]) -> None:
        """Take back the edits and the locks of these cells."""
        for cell in self._require_cells(cells):
            self.edits.pop(cell, None)
            self.pinned.pop(cell, None)
            self.kept_at_base.discard(cell)

    def changes(self) -> list[Change]:
        """The keys of the study file that must change. The others keep their form and their comments."""
        table = self.table
        are_locks_changed = self.kept_at_base != table.kept_at_base
        are_pins_changed = self.pinned != table.pinned
        keys: dict[str, object] = {}
        if isinstance(table.settings, ParameterSettings):
            if are_locks_changed or are_pins_changed:
                keys = self._keys_of_scalar()
        else:
            if self.edits != table.edits:
                keys["edits"] = self._cell_list(self.edits)
            if are_pins_changed:
                keys["pinned"] = self._cell_list(self.pinned)
            if are_locks_changed:
                keys |= {"locked": self._locked_blocks(), "fixed": None}
        return [Change(path=[*table.key, key], value=value) for key, value in keys.items()]

    def _require_cells(self, cells: Iterable[int]) -> list[int]:
        chosen = list(cells)
        for cell in chosen:
            if not 0 <= cell < self.table.values.size:
                raise InputError(f"{self.table.label} has no cell {cell}", remedy="reload the page")
        return chosen

    def _storable(self, cell: int, wanted: float, *, rounding: bool) -> float:
        nearest = float(self.table.allowed.rounded(np.array([wanted]))[0])
        if not rounding and not _is_same(nearest, wanted):
            raise InputError(
                f"the table cannot hold {wanted:.10g}",
                place=self.table.place(cell),
                value=wanted,
                remedy=f"the nearest value is {nearest:.10g}",
            )
        return nearest

    def _pin(self, cell: int, value: float) -> None:
        table = self.table
        low, high = table.allowed.ends
        if not low <= value <= high:
            raise InputError(
                f"{value:.10g} is outside its range of {low:g} to {high:g}",
                place=table.place(cell),
                value=value,
                remedy="change the value or the range",
            )
        self.pinned[cell] = value

    def _keys_of_scalar(self) -> dict[str, object]:
        value = _plain(self.pinned[0]) if self.pinned else None
        if isinstance(self.table.settings, OptimisedParameter):
            return {"pinned": value, "fixed": True if self.kept_at_base else None}

        # A fit has no `pinned` for a scalar. It holds a fixed one at its `start`.
        if self.pinned:
            return {"start": value, "fixed": True}
        if self.kept_at_base:
            assert self.table.base is not None
            return {"start": _plain(self.table.base[0]), "fixed": True}
        return {"fixed": None}

    def _cell_list(self, values: Mapping[int, float]) -> list[dict[str, object]] | None:
        positions = self.table.positions
        cells: list[dict[str, object]] = [
            {"at": [_plain(at) for at in positions[cell]], "value": _plain(values[cell])}
            for cell in sorted(values)
        ]
        return cells or None

    def _locked_blocks(self) -> list[dict[str, object]] | bool | None:
        """A block for each run of neighbouring cells in a row."""
        table = self.table
        if len(self.kept_at_base) == table.values.size:
            return True
        names = _axis_keys(table)
        x = table.breakpoints[0]
        is_kept = np.isin(np.arange(table.values.size), list(self.kept_at_base)).reshape(-1, len(x))
        blocks = []
        for row, flags in enumerate(is_kept):
            for first, last in _runs(flags.tolist()):
                across = _plain(x[first]) if first == last else [_plain(x[first]), _plain(x[last])]
                block: dict[str, object] = {names[0]: across}
                if len(names) > 1:
                    block[names[1]] = _plain(table.breakpoints[1][row])
                blocks.append(block)
        return blocks or None


def _axis_keys(table: ShownTable) -> list[str]:
    """The axes' own names stay right if x and y are swapped. One that is a formula goes by its letter."""
    return [
        axis.name if axis.name.isidentifier() else letter
        for axis, letter in zip(table.axes, "xy", strict=False)
    ]


def _runs(flags: Sequence[bool]) -> list[tuple[int, int]]:
    """The first and the last position of each run of true flags."""
    runs = []
    for is_set, group in groupby(range(len(flags)), key=flags.__getitem__):
        positions = list(group)
        if is_set:
            runs.append((positions[0], positions[-1]))
    return runs


def _is_same(one: float, other: float) -> bool:
    return abs(one - other) <= _ROUND_OFF * max(abs(one), abs(other))


def _plain(value: float) -> float:
    """A whole number without its ".0", as a person would write it in the file."""
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
