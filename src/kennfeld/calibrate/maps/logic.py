"""From the tables' values to the settings, in a linear step and a pointwise one.

At an operating point p, each lookup of an optimised table is a weighted mean of its values v. These
*readings* are z_p = L_p v, with a sparse matrix that depends on p alone. The settings are a formula of the
readings, s_p = f(p, z_p), in which the tables that are kept are constants. For `maps`, s_p = z_p.

If a lookup's position on one axis depends on an optimised table, its weights would move with v. Such a
lookup has a reading for each breakpoint of that axis, and f interpolates between those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.kinks import Evaluator, crossings_on_line, switches_in
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.uses import as_lookup
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import Expression, Tree
from kennfeld.core.lookup import hats
from kennfeld.core.maps import Map, grid_points
from kennfeld.ecu.functions import Lookup, lookups_in

_KEPT_LOOKUPS = 8
_MAX_READINGS = 100
_MAX_READINGS_FOR_CURVATURE = 8  # of one function; its cost grows with their square
_DIFFERENCE_STEP = 1e-4  # of a table's scale
_SEARCH_POINTS = 1025  # along one variable, between which its kinks are looked for


@dataclass(frozen=True, eq=False)
class _Call:
    """A lookup of an optimised table.

    Attributes:
        table: The table's number.
        moving: Its axes on which the position depends on an optimised table.
        readings: The numbers of its readings, with the first moving axis running fastest.
    """

    lookup: Lookup
    table: int
    moving: tuple[int, ...]
    readings: range


class Logic:
    """The ECU's functions of some optimised tables.

    Args:
        trees: The formula of each control.
        kept: By label, the tables that stay as they are.
        axes: The names of the columns of a position.
        held: The names of the fixed inputs. A position may give them other values, in further columns.
        constants: The fixed inputs, and the parameters that are not optimised.

    Attributes:
        table_of_reading: The number of each reading's table.
        readings_of: For each control, the numbers of the readings that it depends on.
        is_identity: Each setting is simply the reading of the same number.
        switches: The parts of the formulas that make kinks.
        divisors: For each control, the parts of its formula that it divides by, other than numbers.
        computed_with: The names that the formulas use other than as the whole position in a table.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        tables: Sequence[CalibratedTable],
        *,
        kept: Mapping[str, Map],
        axes: Sequence[str],
        held: Sequence[str],
        constants: Mapping[str, float],
    ) -> None:
        self._tables = tables
        self._axes = axes
        self._held = held
        self._constants = constants
        self._kept = kept
        self._numbers = {table.table.label: number for number, table in enumerate(tables)}
        self._latest_lookups: dict[tuple[tuple[int, ...], bytes], Any] = {}
        self._calls: dict[Lookup, _Call] = {}
        self.readings_of: list[list[int]] = []
        for tree in trees:
            calls = [self._call(lookup) for lookup in lookups_in(tree) if lookup.label in self._numbers]
            self.readings_of.append(sorted({reading for call in calls for reading in call.readings}))
        self.table_of_reading: Integers = np.array(
            [call.table for call in self._calls.values() for _ in call.readings]
        )
        self.width = len(self.table_of_reading)
        self.is_identity = self.width == len(trees) and list(map(as_lookup, trees)) == list(self._calls)
        self._formulas = [Expression("", self._of_readings(tree)) for tree in trees]
        breakpoints = {label: table.breakpoints for label, table in kept.items()}
        breakpoints |= {table.table.label: table.table.breakpoints for table in tables}
        self.switches = switches_in(trees, breakpoints)
        self.divisors = [_divisors(tree) for tree in trees]
        self.computed_with = {name for tree in trees for name in _computed_with(tree)}

    def evaluator(self, parts: Sequence[Floats]) -> Evaluator:
        """What evaluates any part of the formulas, with these values for each optimised table."""
        tables: dict[str, Any] = dict(self._kept)
        for table, values in zip(self._tables, parts, strict=True):
            tables[table.table.label] = partial(_read, table, values)

        def evaluate(tree: Tree, positions: Floats) -> Floats:
            found = Expression("", tree)(self._names(positions), functions=tables)
            return np.broadcast_to(found, len(positions))

        return evaluate

    def kinks_along(self, name: str, low: float, high: float, *, only_breakpoints: bool = False) -> Floats:
        """The kinks within a range of one variable that no other axis or optimised value can move."""
        others = set(self._axes) - {name}
        switches = []
        for switch in self.switches:
            if only_breakpoints and not switch.is_position:
                continue
            names = set(Expression("", switch.tree).names)
            if name in names and not names & others and not self._moves(switch.tree):
                switches.append(switch)

        def evaluate(tree: Tree, positions: Floats) -> Floats:
            names = {**self._constants, name: positions[:, 0]}
            return np.asarray(Expression("", tree)(names, functions=self._kept))

        return crossings_on_line(switches, evaluate, np.linspace(low, high, _SEARCH_POINTS))

    def _call(self, lookup: Lookup) -> _Call:
        if lookup not in self._calls:
            number = self._numbers[lookup.label]
            breakpoints = self._tables[number].table.breakpoints
            moving = tuple(axis for axis, operand in enumerate(lookup.operands) if self._moves(operand))
            first = sum(len(call.readings) for call in self._calls.values())
            stop = first + int(np.prod([len(breakpoints[axis]) for axis in moving]))
            if moving and stop > _MAX_READINGS:
                raise InputError(
                    f"too many cells, up to those of {lookup.label}, are looked up at positions that "
                    "depend on other optimised tables",
                    place="functions",
                    remedy="use fewer breakpoints on those axes, or optimise the tables one after another",
                )
            self._calls[lookup] = _Call(lookup, table=number, moving=moving, readings=range(first, stop))
        return self._calls[lookup]

    def _moves(self, operand: Tree) -> bool:
        return any(inner.label in self._numbers for inner in lookups_in(operand))

    def _of_readings(self, tree: Tree) -> Tree:
        """The formula, with each optimised lookup as a function of its moving operands alone."""
        if not isinstance(tree, tuple):
            return tree
        lookup = as_lookup(tree)
        if lookup is None or lookup not in self._calls:
            return (tree[0], *map(self._of_readings, tree[1:]))
        call = self._calls[lookup]
        return ((_key(call),), *(self._of_readings(lookup.operands[axis]) for axis in call.moving))

    def _names(self, positions: Floats) -> dict[str, Any]:
        return {**self._constants, **dict(zip([*self._axes, *self._held], positions.T, strict=False))}

    def lookup(self, positions: Floats) -> Any:
        """The sparse matrix L from the values to the readings at these positions, point after point.

        A solver asks for the same few positions in every round, so the latest matrices are kept and shared.
        """
        key = (positions.shape, positions.astype(float).tobytes())
        matrix = self._latest_lookups.pop(key, None)
        if matrix is None:
            matrix = self._lookup(positions)
        self._latest_lookups[key] = matrix
        for oldest in list(self._latest_lookups)[:-_KEPT_LOOKUPS]:
            self._latest_lookups.pop(oldest, None)
        return matrix

    def _lookup(self, positions: Floats) -> Any:
        names = self._names(positions)
        starts = np.cumsum([0, *(table.size for table in self._tables)])
        blocks = []
        for call in self._calls.values():
            table = self._tables[call.table]
            own = np.zeros((len(positions), len(call.lookup.operands)))
            for axis, operand in enumerate(call.lookup.operands):
                if axis not in call.moving:
                    own[:, axis] = Expression("", operand)(names, functions=self._kept)
            if np.isnan(own).any():
                raise InputError(
                    f"the position at which {table.table.label} is looked up has no value at some points",
                    place="functions",
                    remedy="look for a division by zero, or a root or logarithm of a negative number",
                )
            for node in self._nodes(call):
                own[:, call.moving] = node
                block = table.lookup(own)
                entries = (block.data, block.indices + starts[call.table], block.indptr)
                blocks.append(sparse.csr_array(entries, shape=(len(positions), starts[-1])))
        by_point = np.arange(self.width * len(positions)).reshape(self.width, -1).T.ravel()
        return sparse.vstack(blocks, format="csr")[by_point]

    def _moving_axes(self, call: _Call) -> tuple[Floats, ...]:
        return tuple(self._tables[call.table].table.breakpoints[axis] for axis in call.moving)

    def _nodes(self, call: _Call) -> Floats:
        """For each of a call's readings, its breakpoints on the moving axes."""
        return grid_points(self._moving_axes(call))

    def settings(self, positions: Floats, readings: Floats) -> Floats:
        """The function f: from the shape (..., points, readings) to (..., points, controls)."""
        if self.is_identity:
            return readings
        controls = range(len(self._formulas))
        return np.stack([self._setting(control, positions, readings) for control in controls], axis=-1)

    def _setting(self, control: int, positions: Floats, readings: Floats) -> Floats:
        tables: dict[str, Any] = dict(self._kept)
        for call in self._calls.values():
            own = readings[..., call.readings.start : call.readings.stop]
            tables[_key(call)] = partial(_interpolated, self._moving_axes(call), own)
        setting = self._formulas[control](self._names(positions), functions=tables)
        return np.broadcast_to(setting, readings.shape[:-1])

    def slopes(self, positions: Floats, readings: Floats, scales: Floats) -> Floats:
        """The derivatives of f by the readings over their `scales`; shape (points, controls, readings).

        They are central differences, which are exact for sums and products.
        """
        slopes = np.zeros((len(positions), len(self._formulas), self.width))
        if self.is_identity:
            return slopes + np.diag(scales)
        for control, own in enumerate(self.readings_of):
            moves = _DIFFERENCE_STEP * np.diag(scales)[own, None]
            up = self._setting(control, positions, readings + moves)
            down = self._setting(control, positions, readings - moves)
            with np.errstate(invalid="ignore"):  # the audit reports a setting without a value
                slopes[:, control, own] = ((up - down) / (2 * _DIFFERENCE_STEP)).T
        return np.asarray(np.nan_to_num(slopes, posinf=0, neginf=0))

    def weighted_curvature(
        self, positions: Floats, readings: Floats, scales: Floats, weights: Floats
    ) -> Floats:
        """The sum over the controls of `weights` times the Hessian of f; shape (points, readings, readings).

        It is left out for a function of very many readings. That changes a solver's path, not its optimum.
        """
        hessian = np.zeros((len(positions), self.width, self.width))
        moves = _DIFFERENCE_STEP * np.diag(scales)
        for control, own in enumerate(self.readings_of):
            if not own or len(own) > _MAX_READINGS_FOR_CURVATURE:
                continue
            first, second = np.transpose([*zip(own, own, strict=True), *combinations(own, 2)])
            along = (moves[first] + moves[second])[:, None]
            across = (moves[first] - moves[second])[:, None]
            corners = self._setting(control, positions, readings + np.array([along, -along, across, -across]))
            mixed = (corners[0] + corners[1] - corners[2] - corners[3]) / (2 * _DIFFERENCE_STEP) ** 2
            entries = np.nan_to_num(mixed.T, posinf=0, neginf=0) * weights[:, control, None]
            hessian[:, first, second] += entries
            hessian[:, second, first] += entries * (first != second)
        return hessian


def _divisors(tree: Tree) -> list[Tree]:
    if not isinstance(tree, tuple):
        return []
    found = [divisor for operand in tree[1:] for divisor in _divisors(operand)]
    if tree[0] == "Div" and isinstance(tree[2], tuple | str):
        found.append(tree[2])
    has_negative_exponent = tree[0] == "Pow" and isinstance(tree[2], tuple) and tree[2][0] == "USub"
    if has_negative_exponent and isinstance(tree[1], tuple | str):
        found.append(tree[1])
    return found


def _computed_with(tree: Tree) -> list[str]:
    if isinstance(tree, str):
        return [tree]
    if not isinstance(tree, tuple):
        return []
    operands = tree[1:]
    if as_lookup(tree):
        operands = tuple(operand for operand in operands if not isinstance(operand, str))
    return [name for operand in operands for name in _computed_with(operand)]


def _read(table: CalibratedTable, values: Floats, *position: Floats) -> Floats:
    """An optimised table with these values, as the ECU reads it."""
    if not position:
        return values
    own = np.column_stack(np.broadcast_arrays(*position))
    return np.asarray(table.lookup(own) @ values)


def _key(call: _Call) -> str:
    """A name that no table or channel can have."""
    return f"\0{call.readings.start}"


def _interpolated(axes: tuple[Floats, ...], readings: Floats, *position: Floats) -> Floats:
    """A call's value: its one reading, or its readings interpolated along the moving axes."""
    points = readings.shape[:-1]
    weights = np.ones((int(np.prod(points)), 1))
    if not axes:
        return readings[..., 0]
    for axis, along in zip(axes, position, strict=True):
        shares = hats(axis, np.broadcast_to(along, points).ravel())
        weights = (shares[:, :, None] * weights[:, None]).reshape(len(weights), -1)
    return np.asarray(np.sum(weights.reshape(readings.shape) * readings, axis=-1))
