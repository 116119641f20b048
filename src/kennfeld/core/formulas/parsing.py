"""From the text of a formula to its tree.

Names and numbers with units are swapped for placeholders, so that `lambda` and `µ` can be channels. The rest
is parsed with `ast`, against a list of allowed nodes. Nothing is ever executed.
"""

import ast
import math
import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import TypeAlias

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.formulas.trees import FUNCTIONS_OF_MANY, FUNCTIONS_OF_ONE, OPERATORS, Amount, Tree
from kennfeld.core.units import is_unit

MAX_LENGTH = 2000
MAX_DEPTH = 100
CYCLE_MEAN = "cycle_mean"
# The functions that only a log's formulas have, each with its operands.
TIME_FUNCTIONS = {"delay": ("x", "seconds"), "lowpass": ("x", "seconds"), "ddt": ("x",)}

# The channel, caller's function or amount behind each placeholder.
Placeholders: TypeAlias = dict[str, str | Amount]

_FUNCTIONS = (*FUNCTIONS_OF_ONE, *FUNCTIONS_OF_MANY)
_CALL = "call"  # begins the placeholder of a caller's function

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# The label of a table that is called may have further parts, as in `Air.VE[0](speed, load)`.
_NAME = r"[^\W\d]\w*(?:(?:\.[^\W\d]\w*|\[\d+\])+(?=\s*\())?"
_TOKEN = re.compile(rf"`(?P<quoted>[^`]+)`|(?P<number>{NUMBER})|(?P<name>{_NAME})(?P<call>\s*\()?")
# Up to three words, as in `deg CA BTDC`, and then the divisors, as in `g/kWh`. Brackets take any text.
_WORD = r"(?:[^\W\d]|[°%∆])[\w°%.]*(?:\^\d)?"
_UNIT = re.compile(
    rf"\s*(?:\[(?P<bracketed>[^\[\]]+)\]|(?P<bare>(?:1(?=/)|{_WORD}(?: {_WORD}){{0,2}})(?:/{_WORD})*))"
)


def parse_tree(text: str, calls: Collection[str] = ()) -> Tree:
    """The tree of a formula, which may call the functions `calls` besides the built-in ones."""
    node, placeholders = _syntax(text, calls)
    return _tree(node, placeholders)


def further_calls(text: str) -> list[str]:
    """The names of the functions that a text calls, other than the built-in ones."""
    names = [token["name"] for token in _TOKEN.finditer(text[:MAX_LENGTH]) if token["call"]]
    return [name for name in dict.fromkeys(names) if name not in _FUNCTIONS]


def calls_time_function(text: str) -> bool:
    """Does a text call `delay`, `lowpass` or `ddt`?"""
    return any(name in TIME_FUNCTIONS for name in further_calls(text))


def parse_comparison(text: str, calls: Collection[str]) -> tuple[ast.Compare, Placeholders]:
    """The syntax of `a <= b` or `a <= b <= c`, for `sides_of`."""
    node, placeholders = _syntax(text, calls)
    if not isinstance(node, ast.Compare):
        _tree(node, placeholders)  # a stray comma has a message of its own
        raise InputError("a limit needs <=, >= or ==, as in NOx <= 400")
    return node, placeholders


def sides_of(comparison: ast.Compare, placeholders: Placeholders) -> list[Tree]:
    """The tree of each side."""
    return [_tree(side, placeholders) for side in (comparison.left, *comparison.comparators)]


def _syntax(text: str, calls: Collection[str]) -> tuple[ast.expr, Placeholders]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"longer than {MAX_LENGTH} characters", remedy="split it into derived channels")
    source, placeholders = _with_placeholders(text.replace("≤", "<=").replace("≥", ">="), calls)
    source = " ".join(source.replace("^", "**").split())
    invalid = InputError(
        "not a valid formula",
        remedy="check the operators and brackets, use a decimal point, "
        "and put names with spaces or signs in `backticks`",
        value=text,
    )
    if "#" in source:  # Python would drop the rest as a comment
        raise invalid
    try:
        return ast.parse(source, mode="eval").body, placeholders
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise invalid from None


def _with_placeholders(text: str, calls: Collection[str]) -> tuple[str, Placeholders]:
    placeholders: Placeholders = {}
    source = ""
    position = 0
    while True:
        token = _TOKEN.search(text, position)
        if token is None:
            return source + text[position:], placeholders
        source += text[position : token.start()]
        position = token.end()
        key = f"_{len(placeholders)}"
        if token["number"]:
            unit, position = _unit_at(text, position)
            if unit:
                placeholders[key] = Amount(_finite(token["number"]), unit)
                source += f" {key} "
            else:
                source += token[0]
        elif not token["call"]:
            placeholders[key] = token["quoted"] or token["name"]
            source += f" {key} "
        elif token["name"] in calls:
            placeholders[key] = token["name"]
            source += f" {_CALL}{key}("
        else:
            _require_function(token["name"], calls)
            source += token[0]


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
            f'"{found["bare"]}" follows a number, but is not a known unit',
            remedy=f"put an operator between them or, if it is a unit, write [{found['bare']}]",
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
    if name in TIME_FUNCTIONS:
        raise InputError(
            f"{name}() serves only in [channels] and keep",
            remedy="give it an entry in [channels]",
            value=name,
        )
    if name not in _FUNCTIONS:
        remedy = suggestion(name, (*_FUNCTIONS, *calls))
        if not get_close_matches(name.casefold(), [known.casefold() for known in (*_FUNCTIONS, *calls)]):
            remedy += ". A table needs its dataset in [ecu], and can then be looked up in [channels]"
        raise InputError(f'unknown function "{name}"', remedy=remedy, value=name)


def _tree(node: ast.expr, placeholders: Placeholders, depth: int = 0) -> Tree:
    if depth > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} deep", remedy="split it into derived channels")
    match node:
        case ast.Constant(value=int() | float() as value):
            return _finite(str(value))
        case ast.Name(id=key) if key in placeholders:
            return placeholders[key]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id=key)) if key in placeholders:
            amount = placeholders[key]
            if isinstance(amount, Amount):
                return Amount(-amount.value, amount.unit)  # -5 degC is not the negative of 278.15 K
    operation, operands = _operation(node, placeholders)
    return (operation, *(_tree(operand, placeholders, depth + 1) for operand in operands))


def _operation(node: ast.expr, placeholders: Placeholders) -> tuple[Tree, list[ast.expr]]:
    """What an inner node does, and to what."""
    match node:
        case ast.BinOp(op=op) if type(op).__name__ in OPERATORS:
            return type(op).__name__, [node.left, node.right]
        case ast.UnaryOp(op=op) if type(op).__name__ in OPERATORS:
            return type(op).__name__, [node.operand]
        case ast.Call(func=ast.Name(id=key), keywords=[]) if key.startswith(_CALL):
            return (placeholders[key.removeprefix(_CALL)],), node.args
        case ast.Call(func=ast.Name(id=function), keywords=[]) if function not in placeholders:
            if function in FUNCTIONS_OF_ONE and len(node.args) != 1:
                raise InputError(f"{function}() takes one value")
            if function not in FUNCTIONS_OF_ONE and len(node.args) < 2:
                raise InputError(f"{function}() takes two or more")
            return function, node.args
        case ast.Tuple():
            raise InputError(
                "a comma is out of place", remedy="use a decimal point, and one formula a string"
            )
    raise InputError(f"only numbers, channel names, + - * / ** and {', '.join(_FUNCTIONS)} are allowed")
