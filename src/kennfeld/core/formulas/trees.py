"""The tree of a formula: its nodes, its evaluation, and its way back to text.

`a * 2 + 150 kPa` is `("Add", ("Mult", "a", 2.0), Amount(150.0, "kPa"))`. Trees are stored in models, so the
names of the operations never change.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError
from kennfeld.core.lookup import look_up_anywhere
from kennfeld.core.maps import Map

# By the names of Python's `ast` nodes.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "USub": operator.neg,
    "UAdd": operator.pos,
}
FUNCTIONS_OF_ONE = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh")
FUNCTIONS_OF_MANY = {"min": "minimum", "max": "maximum"}  # with their names in the array API

_SIGNS = {"Add": " + ", "Sub": " - ", "Mult": " * ", "Div": " / ", "Pow": " ** ", "USub": "-", "UAdd": "+"}


@dataclass(frozen=True)
class Amount:
    """A number with a unit, such as `150 kPa`."""

    value: float
    unit: str


# A number, a channel name, or an operation followed by its operands. A caller's function is `(name,)`,
# and the operation of a lookup in a known table is that `Map` itself.
Tree: TypeAlias = float | Amount | str | tuple[Any, ...]


def evaluate(
    tree: Tree, values: Mapping[str, Array], xp: Any, functions: Mapping[str, Array] | None = None
) -> Array:
    """The tree's value on the array module `xp`. The caller's `functions` are by default among the values."""
    if isinstance(tree, str):
        return xp.asarray(values[tree], dtype=float)
    if isinstance(tree, Amount):
        raise InputError(
            f'"{tree.value:g} {tree.unit}": a number cannot have a unit here', remedy="leave it off"
        )
    if not isinstance(tree, tuple):
        return xp.asarray(tree)
    operation = tree[0]
    operands = [evaluate(operand, values, xp, functions) for operand in tree[1:]]
    if isinstance(operation, Map):
        return look_up_anywhere(operation.breakpoints, operation.values, xp, *operands)
    if isinstance(operation, tuple):
        return (functions or values)[operation[0]](*operands)
    if operation == "Pow" and _is_small_integer(tree[2]):
        return operands[0] ** int(tree[2])  # unlike a float power, this has derivatives at zero
    if operation in OPERATORS:
        return OPERATORS[operation](*operands)
    if operation in FUNCTIONS_OF_MANY:
        return reduce(getattr(xp, FUNCTIONS_OF_MANY[operation]), operands)
    return getattr(xp, operation)(*operands)


def names_in(tree: Tree) -> list[str]:
    """Its channels, from left to right, with repeats."""
    if isinstance(tree, str):
        return [tree]
    if isinstance(tree, tuple):
        return [name for operand in tree[1:] for name in names_in(operand)]
    return []


def numbers_in(tree: Tree) -> list[float]:
    """Its numbers without a unit, other than exponents."""
    if isinstance(tree, float):
        return [tree]
    if not isinstance(tree, tuple):
        return []
    if tree[0] == "Pow":
        return numbers_in(tree[1])
    return [number for operand in tree[1:] for number in numbers_in(operand)]


def tables_in(tree: Tree) -> list[Map]:
    """The known tables that it looks up, with repeats."""
    if not isinstance(tree, tuple):
        return []
    own = [tree[0]] if isinstance(tree[0], Map) else []
    return own + [table for operand in tree[1:] for table in tables_in(operand)]


def function_name(operation: str | tuple[str] | Map) -> str:
    """The name of a built-in operation, of a caller's function or of a table."""
    if isinstance(operation, Map):
        return operation.label
    return operation if isinstance(operation, str) else operation[0]


def as_operand(name: str) -> str:
    """A channel's name as a formula takes it."""
    return name if name.isidentifier() else f"`{name}`"


def written(tree: Tree, *, outermost: bool = True) -> str:
    """A part of a formula as text. Unless it is `outermost`, it is bracketed where it needs to be."""
    if isinstance(tree, str):
        return as_operand(tree)
    if isinstance(tree, Amount):
        return f"{tree.value:.15g} [{tree.unit}]"
    if not isinstance(tree, tuple):
        return f"{tree:.15g}" if outermost or tree >= 0 else f"({tree:.15g})"
    operation, *operands = tree
    if operation not in _SIGNS:
        return f"{function_name(operation)}({', '.join(map(written, operands))})"
    texts = [written(operand, outermost=False) for operand in operands]
    sign = _SIGNS[operation]
    text = sign.join(texts) if len(texts) > 1 else sign + texts[0]
    return text if outermost else f"({text})"


def _is_small_integer(tree: Tree) -> bool:
    return isinstance(tree, float) and tree.is_integer() and tree < 100
