"""A function of the ECU: a formula of operating variables, scalar parameters and lookups in tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.formulas.expressions import Expression, Tree
from kennfeld.core.formulas.parsing import further_calls
from kennfeld.core.lookup import look_up_anywhere
from kennfeld.core.maps import Map


@dataclass(frozen=True)
class Lookup:
    """One call of a table in a formula: its label, and the formula of each axis, x first."""

    label: str
    operands: tuple[Tree, ...]


@dataclass(frozen=True)
class EcuFunction:
    """A formula in which every call that is not built in looks up a table.

    Example:
        >>> function = EcuFunction.parse("KL_SOI(speed) + gain * KL_ALT(altitude)")
        >>> function.labels, function.names
        (('KL_SOI', 'KL_ALT'), ('speed', 'gain', 'altitude'))
        >>> tables = {
        ...     "KL_SOI": Map("KL_SOI", [1000, 3000], None, [4, 8]),
        ...     "KL_ALT": Map("KL_ALT", [0, 3000], None, [0, 1]),
        ... }
        >>> function({"speed": [2000], "altitude": [1500], "gain": 3}, tables).tolist()
        [7.5]
    """

    expression: Expression

    @classmethod
    def parse(cls, text: str) -> "EcuFunction":
        """Raises InputError unless each table is called with one or two values, and always as many."""
        function = cls(Expression.parse(text, called_labels(text)))
        counts: dict[str, int] = {}
        for lookup in function.lookups:
            count = len(lookup.operands)
            if count not in (1, 2) or counts.setdefault(lookup.label, count) != count:
                raise InputError(
                    f"{lookup.label} is looked up with {count} values",
                    place=f'"{text}"',
                    value=lookup.label,
                    remedy="give a curve one and a map two, the same in each call",
                )
        return function

    @property
    def lookups(self) -> list[Lookup]:
        """Each call of a table, from left to right, and inner calls first."""
        return lookups_in(self.expression.tree)

    @property
    def labels(self) -> tuple[str, ...]:
        """Its tables."""
        return tuple(dict.fromkeys(lookup.label for lookup in self.lookups))

    @property
    def names(self) -> tuple[str, ...]:
        """Its operating variables and parameters."""
        return self.expression.names

    def __call__(self, values: Mapping[str, Array], tables: Mapping[str, Map], xp: Any = np) -> Array:
        """Evaluate on the array module `xp`. Each of `values` is a scalar or has one value for each point."""
        bound: dict[str, Any] = dict(values)
        for label in self.labels:
            if label not in tables:
                raise InputError(
                    f'there is no table "{label}"', value=label, remedy=suggestion(label, tables)
                )
            bound[label] = partial(_read, tables[label], xp)
        self.check_axis_order(tables)
        return self.expression(bound, xp)

    def check_axis_order(self, tables: Mapping[str, Map]) -> None:
        """Raise if a table is looked up with the input quantities of its A2L file in the wrong order."""
        for lookup in self.lookups:
            if lookup.label in tables:
                names = [operand if isinstance(operand, str) else "" for operand in lookup.operands]
                tables[lookup.label].check_axis_order(names)


def called_labels(text: str) -> tuple[str, ...]:
    """The names that a formula calls, other than the built-in functions."""
    return tuple(further_calls(text))


def lookups_in(tree: Tree) -> list[Lookup]:
    """Each call of a table in a part of a formula, from left to right, and inner calls first."""
    if not isinstance(tree, tuple):
        return []
    operation, *operands = tree
    found = [lookup for operand in operands for lookup in lookups_in(operand)]
    if isinstance(operation, tuple):
        found.append(Lookup(label=operation[0], operands=tuple(operands)))
    return found


def _read(table: Map, xp: Any, *position: Array) -> Array:
    table.check_operand_count(len(position))
    return look_up_anywhere(table.breakpoints, table.values, xp, *position)
