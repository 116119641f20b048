"""Arithmetic over channel names: objectives, limits and derived channels.

The text is parsed with `ast` against a list of allowed nodes and interpreted here, on NumPy or JAX
arrays. Nothing is ever executed. A number may have a unit, which `conversions` removes before that.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.stored import stored
from kennfeld.core.units import is_unit

MAX_LENGTH = 2000
MAX_DEPTH = 100
CYCLE_MEAN = "cycle_mean"

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "USub": operator.neg,
    "UAdd": operator.pos,
}
_SIGNS = {"Add": " + ", "Sub": " - ", "Mult": " * ", "Div": " / ", "Pow": " ** ", "USub": "-", "UAdd": "+"}
_OF_ONE = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh")
_OF_MANY = {"min": "minimum", "max": "maximum"}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Names are swapped for placeholders before parsing, so that `lambda` and `µ` can be channels.
_TOKEN = re.compile(rf"`(?P<quoted>[^`]+)`|(?P<number>{_NUMBER})|(?P<name>[^\W\d]\w*)(?P<call>\s*\()?")
# Up to three words, as in `deg CA BTDC`, and then the divisors, as in `g/kWh`. Brackets take any text.
_WORD = r"(?:[^\W\d]|[°%∆])[\w°%.]*(?:\^\d)?"
_UNIT = re.compile(
    rf"\s*(?:\[(?P<bracketed>[^\[\]]+)\]|(?P<bare>(?:1(?=/)|{_WORD}(?: {_WORD}){{0,2}})(?:/{_WORD})*))"
)
_TOLERANCE = re.compile(rf"(.*==.*)(?:±|\+/?-)\s*({_NUMBER}.*)", re.DOTALL)


@dataclass(frozen=True)
class Amount:
    """A number with a unit, such as `150 kPa`."""

    value: float
    unit: str


# A number, a channel name, or an operation followed by its operands. A caller's function is `(name,)`.
Tree: TypeAlias = float | Amount | str | tuple[Any, ...]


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
    def parse(cls, text: str, calls: Collection[str] = ()) -> "Expression":
        """Parse `+ - * / ** ^`, numbers, names (in backticks if need be) and the listed functions.

        Args:
            calls: Further functions, which the caller replaces, or supplies among the values.
        """
        with located(_quoted(text)):
            node, names = _syntax(text, calls)
            return cls(text, _tree(node, names))

    @property
    def names(self) -> tuple[str, ...]:
        """The channels it uses, in order of appearance."""
        return tuple(dict.fromkeys(_names(self.tree)))

    def __call__(self, values: Mapping[str, Array], xp: Any = np) -> Array:
        """Evaluate with the array module `xp`. Undefined results are NaN or infinite, without a warning."""
        with np.errstate(all="ignore"):
            return _evaluate(self.tree, values, xp)

    @property
    def numbers(self) -> tuple[float, ...]:
        """Its numbers without a unit, other than exponents."""
        return tuple(_numbers(self.tree))

    def require_names(self) -> None:
        """Raise if the formula is a mere number."""
        if not self.names:
            raise InputError(f"{_quoted(self.text)} uses no channel; name one")

    def substitute(self, replacements: Mapping[str, "Expression"]) -> "Expression":
        """The same text, with names standing for other expressions."""

        def swap(tree: Tree) -> Tree:
            if isinstance(tree, tuple):
                return (tree[0], *map(swap, tree[1:]))
            return replacements[tree].tree if isinstance(tree, str) and tree in replacements else tree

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
            return replacement(*operands) if tree[0] == (function,) else (tree[0], *operands)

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


def parse_limits(text: str, calls: Collection[str] = ()) -> list[Limit]:
    """The inequalities in `a <= b`, `a >= b`, `a <= b <= c` or `a == b +- tolerance`."""
    with located(_quoted(text)):
        match = _TOLERANCE.fullmatch(text[: MAX_LENGTH + 1])
        node, names = _syntax(match[1] if match and len(text) <= MAX_LENGTH else text, calls)
        if not isinstance(node, ast.Compare):
            _tree(node, names)  # a stray comma has a message of its own
            raise InputError("a limit needs <=, >= or ==, as in NOx <= 400")
        tolerance = _tolerance(match[2]) if match else None
        sides = [_tree(side, names) for side in (node.left, *node.comparators)]
        limits = []
        for relation, (left, right) in zip(node.ops, pairwise(sides), strict=True):
            over, under = ("Sub", left, right), ("Sub", right, left)
            if isinstance(relation, ast.Eq):
                size = tolerance.value if isinstance(tolerance, Amount) else tolerance
                if not size or len(node.ops) > 1:
                    raise InputError("an equality needs a tolerance, as in ca50 == 8 +- 0.5")
                limits += [Limit(text, Expression(text, ("Sub", s, tolerance)), size) for s in (over, under)]
            elif isinstance(relation, ast.LtE | ast.Lt | ast.GtE | ast.Gt):
                is_cap = isinstance(relation, ast.LtE | ast.Lt)
                limits.append(Limit(text, Expression(text, over if is_cap else under)))
            else:
                raise InputError("compare with <=, >= or ==")
    for limit in limits:
        limit.excess.require_names()
    return limits


def _tolerance(text: str) -> float | Amount | None:
    """What follows `+-`, if it is one number."""
    tree = _tree(*_syntax(text, ()))
    return tree if isinstance(tree, float | Amount) else None


def as_operand(name: str) -> str:
    """A channel's name as a formula takes it."""
    return name if name.isidentifier() else f"`{name}`"


def written(tree: Tree, *, outermost: bool = True) -> str:
    """A part of a formula as text."""
    if isinstance(tree, str):
        return as_operand(tree)
    if isinstance(tree, Amount):
        return f"{tree.value:.15g} [{tree.unit}]"
    if not isinstance(tree, tuple):
        return f"{tree:.15g}" if outermost or tree >= 0 else f"({tree:.15g})"
    if (sign := _SIGNS.get(tree[0])) is None:
        function = tree[0] if isinstance(tree[0], str) else tree[0][0]
        return f"{function}({', '.join(map(written, tree[1:]))})"
    operands = [written(operand, outermost=False) for operand in tree[1:]]
    text = sign.join(operands) if len(operands) > 1 else sign + operands[0]
    return text if outermost else f"({text})"


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 200 else f'"{text[:60]}..."'


def _syntax(text: str, calls: Collection[str]) -> tuple[ast.expr, dict[str, str | Amount]]:
    """The syntax tree, and the channel, function or amount behind each placeholder in it."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"longer than {MAX_LENGTH} characters; split it into derived channels")
    text = text.translate({ord("≤"): "<=", ord("≥"): ">="})
    names: dict[str, str | Amount] = {}
    source = ""
    position = 0
    while token := _TOKEN.search(text, position):
        source += text[position : token.start()]
        position = token.end()
        key = f"_{len(names)}"
        if token["number"]:
            unit, position = _unit_at(text, position)
            if unit:
                names[key] = Amount(_finite(token["number"]), unit)
            source += f" {key} " if unit else token[0]
        elif not token["call"]:
            names[key] = token["quoted"] or token["name"]
            source += f" {key} "
        elif token["name"] in calls:
            names[key] = token["name"]
            source += f" call{key}("
        else:
            _require_function(token["name"], calls)
            source += token[0]
    source += text[position:]
    try:
        if "#" in source:  # Python would drop the rest as a comment
            raise SyntaxError
        return ast.parse(" ".join(source.replace("^", "**").split()), mode="eval").body, names
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            "not a valid formula; check the operators and brackets, use a decimal point, "
            "and put names with spaces or signs in `backticks`"
        ) from None


def _unit_at(text: str, position: int) -> tuple[str, int]:
    """The unit that follows a number, or an empty string, and where the formula goes on."""
    found = _UNIT.match(text, position)
    if found is None:
        return "", position
    if found["bracketed"]:
        return found["bracketed"].strip(), found.end()
    unit = found["bare"]
    while "/" in unit and not is_unit(unit):  # in `100 Nm/speed`, the divisor is a channel
        unit = unit.rpartition("/")[0]
    if not is_unit(unit):
        raise InputError(
            f'"{found["bare"]}" follows a number, but is not a known unit; put an operator between them or, '
            f"if it is a unit, write [{found['bare']}]"
        )
    return unit, found.start("bare") + len(unit)


def _finite(digits: str) -> float:
    number = float(digits)
    if not math.isfinite(number):
        raise InputError("a number in it is too large")
    return number


def _require_function(name: str, calls: Collection[str]) -> None:
    if name == CYCLE_MEAN:
        raise InputError(f"{CYCLE_MEAN}() serves only in the objective and the limits of [calibrate]")
    if name not in (*_OF_ONE, *_OF_MANY):
        raise InputError(f'unknown function "{name}"; {suggestion(name, (*_OF_ONE, *_OF_MANY, *calls))}')


def _tree(node: ast.expr, names: dict[str, str | Amount], depth: int = 0) -> Tree:
    if depth > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} deep; split it into derived channels")
    match node:
        case ast.Constant(value=int() | float() as value):
            return _finite(str(value))
        case ast.Name(id=key) if key in names:
            return names[key]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id=key)) if isinstance(names.get(key), Amount):
            amount = names[key]
            assert isinstance(amount, Amount)
            return Amount(-amount.value, amount.unit)  # -5 degC is not the negative of 278.15 K
        case ast.BinOp(op=op) if type(op).__name__ in _OPERATORS:
            operation, operands = type(op).__name__, [node.left, node.right]
        case ast.UnaryOp(op=op) if type(op).__name__ in _OPERATORS:
            operation, operands = type(op).__name__, [node.operand]
        case ast.Call(func=ast.Name(id=key), args=operands, keywords=[]) if key.startswith("call"):
            return ((names[key.removeprefix("call")],), *(_tree(o, names, depth + 1) for o in operands))
        case ast.Call(func=ast.Name(id=operation), args=operands, keywords=[]) if operation not in names:
            if not operands or (len(operands) == 1) != (operation in _OF_ONE):
                raise InputError(
                    f"{operation}() takes {'one value' if operation in _OF_ONE else 'two or more'}"
                )
        case ast.Tuple():
            raise InputError("a comma is out of place; use a decimal point, and one formula a string")
        case _:
            functions = ", ".join((*_OF_ONE, *_OF_MANY))
            raise InputError(f"only numbers, channel names, + - * / ** and {functions} are allowed")
    return (operation, *(_tree(operand, names, depth + 1) for operand in operands))


def _names(tree: Tree) -> list[str]:
    if isinstance(tree, tuple):
        return [name for operand in tree[1:] for name in _names(operand)]
    return [tree] if isinstance(tree, str) else []


def _numbers(tree: Tree) -> list[float]:
    if isinstance(tree, tuple):
        operands = tree[1:2] if tree[0] == "Pow" else tree[1:]
        return [number for operand in operands for number in _numbers(operand)]
    return [tree] if isinstance(tree, float) else []


def _evaluate(tree: Tree, values: Mapping[str, Array], xp: Any) -> Array:
    if isinstance(tree, str):
        return xp.asarray(values[tree], dtype=float)
    if isinstance(tree, Amount):
        raise InputError(f'"{tree.value:g} {tree.unit}": a number cannot have a unit here; leave it off')
    if not isinstance(tree, tuple):
        return xp.asarray(tree)
    operation, operands = tree[0], [_evaluate(operand, values, xp) for operand in tree[1:]]
    if isinstance(operation, tuple):
        return values[operation[0]](*operands)
    if operation == "Pow" and isinstance(tree[2], float) and tree[2].is_integer() and tree[2] < 100:
        return operands[0] ** int(tree[2])  # unlike a float power, this has derivatives at zero
    if operation in _OF_MANY:
        return reduce(getattr(xp, _OF_MANY[operation]), operands)
    return (_OPERATORS.get(operation) or getattr(xp, operation))(*operands)
