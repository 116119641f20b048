"""Formulas and limits over channel names, evaluated on NumPy or JAX arrays.

A number in one may have a unit, which `unit_inference` removes before the formula is evaluated.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.parsing import (
    CYCLE_MEAN,
    MAX_LENGTH,
    NUMBER,
    TIME_FUNCTIONS,
    further_calls,
    parse_comparison,
    parse_tree,
    sides_of,
)
from kennfeld.core.formulas.trees import Amount, Tree, as_operand, evaluate, names_in, numbers_in, written
from kennfeld.core.maps import Map
from kennfeld.core.stored import stored

__all__ = [
    "CYCLE_MEAN",
    "MAX_LENGTH",
    "Amount",
    "Expression",
    "Limit",
    "Tree",
    "as_operand",
    "parse_limits",
    "written",
]

_WITH_TOLERANCE = re.compile(rf"(?P<equality>.*==.*)(?:±|\+/?-)\s*(?P<tolerance>{NUMBER}.*)", re.DOTALL)


@stored("formula")
@dataclass(frozen=True)
class Expression:
    """A parsed formula.

    Example:
        >>> float(Expression.parse("`brake torque` * speed / 9549")({"brake torque": 95.49, "speed": 1000}))
        10.0
    """

    text: str
    tree: Tree

    @classmethod
    def parse(
        cls, text: str, calls: Collection[str] = (), *, base: Mapping[str, Map] | None = None
    ) -> "Expression":
        """Parse `+ - * / ** ^`, numbers, names (in backticks if need be) and the listed functions.

        Args:
            calls: Further functions, which the caller replaces, or supplies among the values.
            base: The tables of a dataset, which the formula may look up by their labels.
        """
        with located(_quoted(text)):
            tables = looked_up(text, calls, base)
            return cls(text, parse_tree(text, [*calls, *tables])).with_tables(tables)

    def with_tables(self, tables: Mapping[str, Map]) -> "Expression":
        """The same text, with each call of one of these labels bound to its table."""
        expression = self
        for label, table in tables.items():
            expression = expression.with_calls(label, partial(_lookup, table))
        return expression

    @property
    def names(self) -> tuple[str, ...]:
        """The channels it uses, in order of appearance."""
        return tuple(dict.fromkeys(names_in(self.tree)))

    def __call__(
        self, values: Mapping[str, Array], xp: Any = np, *, functions: Mapping[str, Array] | None = None
    ) -> Array:
        """Evaluate with the array module `xp`. Undefined results are NaN or infinite, without a warning.

        Args:
            functions: The caller's, where a channel could have the same name as one of them.
        """
        with np.errstate(all="ignore"):
            return evaluate(self.tree, values, xp, functions)

    @property
    def numbers(self) -> tuple[float, ...]:
        """Its numbers without a unit, other than exponents."""
        return tuple(numbers_in(self.tree))

    def require_names(self) -> None:
        """Raise if the formula is a mere number."""
        if not self.names:
            raise InputError(f"{_quoted(self.text)} uses no channel", remedy="name one")

    def substitute(self, replacements: Mapping[str, "Expression"]) -> "Expression":
        """The same text, with names standing for other expressions."""

        def swap(tree: Tree) -> Tree:
            if isinstance(tree, tuple):
                return (tree[0], *map(swap, tree[1:]))
            if isinstance(tree, str) and tree in replacements:
                return replacements[tree].tree
            return tree

        return Expression(self.text, swap(self.tree))

    def calls(self, function: str) -> bool:
        """Does it call this one of the caller's functions?"""
        return self.with_calls(function, lambda *_: 0.0) != self

    def with_calls(self, function: str, replacement: Callable[..., Tree]) -> "Expression":
        """The same text, with `replacement(*operands)` for each call of `function`, inner ones first."""

        def swap(tree: Tree) -> Tree:
            if not isinstance(tree, tuple):
                return tree
            operands = [swap(operand) for operand in tree[1:]]
            if tree[0] == (function,):
                return replacement(*operands)
            return (tree[0], *operands)

        return Expression(self.text, swap(self.tree))


@dataclass(frozen=True)
class Limit:
    """One inequality, met where `excess` is at most zero.

    Attributes:
        text: The limit as the user wrote it.
        excess: By how much it is broken, in the unit of its sides.
        tolerance: For either side of an equality, its tolerance; otherwise None. `excess` is then the
            difference of the sides, less the tolerance.
    """

    text: str
    excess: Expression
    tolerance: float | None = None


def parse_limits(
    text: str, calls: Collection[str] = (), *, base: Mapping[str, Map] | None = None
) -> list[Limit]:
    """The inequalities in `a <= b`, `a >= b`, `a <= b <= c` or `a == b +- tolerance`.

    `calls` and `base` are as for `Expression.parse`.
    """
    with located(_quoted(text)):
        tables = looked_up(text, calls, base)
        comparison_text, tolerance_text = _split_tolerance(text)
        comparison, placeholders = parse_comparison(comparison_text, [*calls, *tables])
        tolerance = parse_tree(tolerance_text) if tolerance_text else None
        sides = [
            Expression(text, side).with_tables(tables).tree for side in sides_of(comparison, placeholders)
        ]
        limits = []
        for relation, (left, right) in zip(comparison.ops, pairwise(sides), strict=True):
            if isinstance(relation, ast.LtE | ast.Lt):
                limits.append(Limit(text=text, excess=Expression(text, ("Sub", left, right))))
            elif isinstance(relation, ast.GtE | ast.Gt):
                limits.append(Limit(text=text, excess=Expression(text, ("Sub", right, left))))
            elif isinstance(relation, ast.Eq):
                limits += _equality(text, sides, tolerance)
            else:
                raise InputError("compare with <=, >= or ==")
    for limit in limits:
        limit.excess.require_names()
    return limits


def _split_tolerance(text: str) -> tuple[str, str]:
    """What stands before and after the `+-` of an equality. Without one, the second part is empty."""
    if len(text) > MAX_LENGTH:  # which the parser refuses
        return text, ""
    found = _WITH_TOLERANCE.fullmatch(text)
    if not found:
        return text, ""
    return found["equality"], found["tolerance"]


def _equality(text: str, sides: list[Tree], tolerance: Tree | None) -> list[Limit]:
    """`a == b +- t` as the two limits a - b - t <= 0 and b - a - t <= 0."""
    size = tolerance.value if isinstance(tolerance, Amount) else tolerance
    if not isinstance(size, float) or size == 0 or len(sides) > 2:
        raise InputError("an equality needs a tolerance, as in ca50 == 8 +- 0.5")
    left, right = sides
    return [
        Limit(text=text, excess=Expression(text, ("Sub", difference, tolerance)), tolerance=size)
        for difference in (("Sub", left, right), ("Sub", right, left))
    ]


def looked_up(text: str, calls: Collection[str], base: Mapping[str, Map] | None) -> dict[str, Map]:
    """The tables of `base` that a text calls, other than `calls`. Raises for a label that it lacks."""
    if base is None:
        return {}
    labels = [name for name in further_calls(text) if name not in (*calls, *TIME_FUNCTIONS, CYCLE_MEAN)]
    if isinstance(base, dict):  # it cannot say why it lacks a table, as a dataset does; the parser will
        labels = [label for label in labels if label in base]
    return {label: base[label] for label in labels}


def looked_up_in(texts: Iterable[str], base: Mapping[str, Map] | None) -> dict[str, Map]:
    """The tables of `base` that any of these formulas or limits calls."""
    tables = {}
    for text in texts:
        with located(_quoted(text)):
            tables.update(looked_up(text, (), base))
    return tables


def _lookup(table: Map, *operands: Tree) -> Tree:
    table.check_operand_count(len(operands))
    table.check_axis_order([operand if isinstance(operand, str) else "" for operand in operands])
    return (table, *operands)


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 200 else f'"{text[:60]}..."'
