"""One pass over a formula that works out its unit, and inserts the conversions that it needs.

What comes out is a formula of plain numbers, so that evaluators, derivatives and exports know no units.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.expressions import Amount, Expression, Limit, Tree
from kennfeld.core.formulas.parsing import TIME_FUNCTIONS
from kennfeld.core.formulas.sums import Relation, Sides, in_one_unit
from kennfeld.core.formulas.terms import (
    DIFFERENCE,
    EITHER,
    READING,
    Term,
    cancelled,
    in_stated_unit,
    offset_between,
)
from kennfeld.core.formulas.trees import function_name, names_in
from kennfeld.core.maps import Map
from kennfeld.core.units.dimensions import Unit, rounded

Lookup: TypeAlias = Callable[[str], Term]  # from a name in the formula

MAX_EXPONENT = 8  # a higher power has no unit

_ZERO_POINTS = {273.0, 273.15, 273.16, 459.67}
_FAHRENHEIT_FACTORS = {1.8, 9.0, 0.555, 0.556, 0.5555, 0.5556}
_OF_AN_ANGLE = ("sin", "cos", "tan")


def term_of(tree: Tree, lookup: Lookup, *, is_objective: bool = False) -> Term:
    """A formula with its unit. In an objective, a number before a mass or a concentration is its weight."""
    return _Inference(lookup, shifts_zero=_shifts_zero(tree), is_objective=is_objective).term(tree)


def compared(left: Tree, right: Tree, lookup: Lookup, *, in_literal_unit: bool = False) -> Sides:
    """The two sides of a comparison, in one unit."""
    inference = _Inference(lookup, shifts_zero=_shifts_zero(left) or _shifts_zero(right))
    return in_one_unit(
        inference.term(left), inference.term(right), "Compare", in_literal_unit=in_literal_unit
    )


def converted_limit(limit: Limit, lookup: Lookup) -> Limit:
    """The limit with its sides in one unit: that of its tolerance or its bound, if that has one."""
    tree: Any = limit.excess.tree
    if limit.tolerance is None:
        _, left, right = tree
        sides = compared(left, right, lookup, in_literal_unit=True)
        return replace(limit, excess=Expression(limit.text, ("Sub", sides.left.tree, sides.right.tree)))

    # An equality is (left - right) - tolerance. Both its parts are differences.
    _, (_, left, right), tolerance_tree = tree
    sides = compared(left, right, lookup, in_literal_unit=True)
    deviation = replace(sides.result, tree=("Sub", sides.left.tree, sides.right.tree), weights=DIFFERENCE)
    if sides.left.is_literal or sides.right.is_literal:
        deviation = replace(deviation, mixed="")
    tolerance = replace(term_of(tolerance_tree, lookup), weights=DIFFERENCE)
    sides = in_one_unit(deviation, tolerance, "Compare", in_literal_unit=True)
    size = float(Expression(limit.text, sides.right.tree)({}))
    return Limit(
        text=limit.text, excess=Expression(limit.text, ("Sub", sides.left.tree, size)), tolerance=size
    )


@dataclass(frozen=True)
class _Inference:
    """Makes a `Term` of each node of a tree, from the leaves up.

    Attributes:
        shifts_zero: The formula has a constant such as 273.15, and so converts its temperatures by hand.
    """

    lookup: Lookup
    shifts_zero: bool
    is_objective: bool = False

    def term(self, tree: Tree) -> Term:
        if isinstance(tree, str):
            return self._channel(tree)
        if isinstance(tree, Amount):
            return Term.of_amount(tree)
        if not isinstance(tree, tuple):
            return _number(tree, float(tree))
        operation = tree[0]
        if operation in ("Add", "Sub"):
            return self._sum(tree)
        operands = [self.term(operand) for operand in tree[1:]]
        if isinstance(operation, str) and all(operand.number is not None for operand in operands):
            return _constant(tree, operands)
        match operation:
            case "Mult" | "Div":
                return _product(operation, *operands)
            case "Pow":
                return _power(*operands)
            case "sqrt":
                base = cancelled(operands[0])
                return replace(_power(base, _number(0.5, 0.5)), tree=("sqrt", base.tree))
            case "UAdd" | "USub" | "abs":
                return _signed(operation, operands[0])
            case "min" | "max":
                return _extreme(operation, operands)
            case Map():
                return _looked_up(operation, operands)
            case (name,) if name in TIME_FUNCTIONS:
                return _function_of_time(name, operands)
        return _function(operation, operands)

    def _channel(self, name: str) -> Term:
        term = self.lookup(name)
        if self.shifts_zero and term.is_temperature:
            return replace(term, unit=Unit(), doubt="a temperature that is converted by hand has no unit")
        return term

    def _sum(self, tree: Tree) -> Term:
        """A chain such as `a + b - c`, from the left."""
        chain: list[tuple[Relation, Tree]] = []
        while isinstance(tree, tuple) and tree[0] in ("Add", "Sub"):
            chain.insert(0, (tree[0], tree[2]))
            tree = tree[1]
        relations = [relation for relation, _ in chain]
        terms = [self.term(part) for part in (tree, *(part for _, part in chain))]
        if self.is_objective and any(term.factors for term in terms if term.number is None):
            terms = _as_weighted_amounts(terms)
        if "Sub" not in relations and _is_weighted_mean(terms):
            terms = [replace(term, factors=()) for term in terms]
        total = terms[0]
        for relation, term in zip(relations, terms[1:], strict=True):
            total = self._added(total, term, relation)
        return total

    def _added(self, left: Term, right: Term, relation: Relation) -> Term:
        if left.number is not None and right.number is not None:
            return _constant((relation, left.tree, right.tree), [left, right])
        sides = in_one_unit(left, right, relation)
        total = replace(sides.result, tree=(relation, sides.left.tree, sides.right.tree))
        # `T_out - T_in + 5` stays a difference, whereas in `20 + dT` the number can be a temperature.
        if right.number is not None and left.weights == DIFFERENCE and self._has_reading(left):
            return replace(total, weights=DIFFERENCE)
        if left.number is not None and right.weights == DIFFERENCE and self._has_reading(right):
            return replace(total, weights=DIFFERENCE)
        return total

    def _has_reading(self, term: Term) -> bool:
        return any(self.lookup(name).weights == READING for name in names_in(term.tree))


def _number(tree: Tree, value: float) -> Term:
    factor = abs(value) if math.isfinite(value) and value != 0 else 1.0
    return Term(tree, factors=(factor,), number=value)


def _constant(tree: Tree, operands: Sequence[Term]) -> Term:
    """Bare numbers. Those of a product stay apart, since only some of them may be a conversion."""
    assert isinstance(tree, tuple)
    term = _number(tree, float(Expression("", tree)({})))
    if tree[0] in ("Mult", "Div"):
        return replace(term, factors=_factors(tree[0], *operands))
    return term


def _factors(operation: str, left: Term, right: Term) -> tuple[float, ...]:
    if operation == "Mult":
        return (*left.factors, *right.factors)
    return (*left.factors, *(1 / factor for factor in right.factors))


def _product(operation: str, left: Term, right: Term) -> Term:
    """A product or a quotient."""
    if right.number is not None:
        return _scaled(operation, left, right, term=left, number=right.number)
    if left.number is not None and operation == "Mult":
        return _scaled(operation, left, right, term=right, number=left.number)
    left = _share_as_number(left)
    right = _share_as_number(right)
    is_difference = any(
        term.weights == DIFFERENCE and (term.is_temperature or term.is_unknown) for term in (left, right)
    )
    if operation == "Div" and offset_between(left, right) and not is_difference:
        raise InputError(
            f'it divides temperatures in "{left.unit}" and "{right.unit}"',
            remedy='give both the unit "K" in [channels]',
        )
    exponent = 1 if operation == "Mult" else -1
    product = Term(
        tree=(operation, left.tree, right.tree),
        unit=left.unit * right.unit**exponent,
        weights=DIFFERENCE if is_difference else EITHER,
        doubt=left.doubt or right.doubt,
    )
    if product.unit.powers:
        product = replace(product, mixed=left.mixed or right.mixed)
    if right.is_literal and (left.is_literal or left.number is not None):
        return replace(product, is_literal=True)
    return replace(product, factors=_factors(operation, left, right))


def _scaled(operation: str, left: Term, right: Term, *, term: Term, number: float) -> Term:
    """A product or quotient whose two sides are `term` and a bare `number`."""
    if operation == "Div" and number != 0:
        number = 1 / number
    weights = frozenset(round(weight * number, 9) for weight in term.weights)
    is_mean = weights == READING and term.weights != READING and not term.factors  # as in (a + b) / 2
    factors = () if is_mean or term.is_literal else _factors(operation, left, right)
    return replace(term, tree=(operation, left.tree, right.tree), factors=factors, weights=weights)


def _share_as_number(term: Term) -> Term:
    """The `90 %` of `90 % * p` as 0.9, so that the product keeps the unit of `p`."""
    if term.is_literal and isinstance(term.tree, float) and term.meaning in ("percent_", "ppm_"):
        return replace(term, tree=rounded(term.tree * (term.unit.factor_to(Unit()) or 1.0)), unit=Unit())
    return term


def _power(base: Term, exponent: Term) -> Term:
    if exponent.is_literal:
        raise InputError(f'an exponent cannot be in "{exponent.unit}"', remedy="put the power in brackets")
    if exponent.number is None or not abs(exponent.number) <= MAX_EXPONENT:
        return _function("Pow", [base, exponent])
    base = cancelled(base)
    return replace(
        base,
        tree=("Pow", base.tree, exponent.tree),
        unit=base.unit**exponent.number,
        factors=tuple(_bounded(factor) ** exponent.number for factor in base.factors),
        weights=EITHER,
    )


def _bounded(factor: float) -> float:
    """No conversion is as extreme as these bounds, and powers of them do not overflow."""
    return min(max(factor, 1e-30), 1e30)


def _signed(operation: str, term: Term) -> Term:
    weights = term.weights
    if operation == "USub":
        weights = frozenset(-weight for weight in weights)
    elif operation == "abs" and 0 in weights:  # abs(T - 90) is a distance
        weights = DIFFERENCE
    return replace(term, tree=(operation, term.tree), weights=weights)


def _extreme(operation: str, operands: Sequence[Term]) -> Term:
    """The minimum or maximum of several. Each conversion applies to all that went before."""
    total = operands[0]
    trees = [total.tree]
    for operand in operands[1:]:
        if total.number is not None and operand.number is not None:
            trees.append(operand.tree)
            total = _constant((operation, *trees), [])
            continue
        sides = in_one_unit(total, operand, "Compare")
        if sides.left.tree != total.tree:
            trees = [sides.left.tree]
        trees.append(sides.right.tree)
        total = replace(sides.result, tree=(operation, *trees))
    return total


def _function(operation: Any, operands: Sequence[Term]) -> Term:
    """A function of plain numbers, such as a logarithm or a table."""
    radians = Term(0.0, Unit.of("rad"))
    trees = []
    for operand in operands:
        if operation in _OF_AN_ANGLE and operand.unit.powers and operand.unit.factor_to(radians.unit):
            trees.append(in_stated_unit(operand, radians).tree)
        else:
            plain = cancelled(operand)
            plain.require_one_unit()
            trees.append(plain.tree)
    name = function_name(operation).replace("Pow", "a power")
    return Term((operation, *trees), doubt=f"the result of {name} has no unit")


def _looked_up(table: Map, operands: Sequence[Term]) -> Term:
    """A lookup in a known table: each operand in the unit of its axis, and the result in the table's."""
    trees = []
    for letter, axis, operand in zip("xy", table.axes, operands, strict=False):
        with located(f"the {letter} axis of {table.label}"):
            position = in_stated_unit(operand, Term.of_channel(axis)) if axis.unit else cancelled(operand)
            if not axis.unit:
                position.require_one_unit()
        trees.append(position.tree)
    return replace(Term.of_channel(Channel(table.label, table.quantity.unit)), tree=(table, *trees))


def _function_of_time(name: str, operands: Sequence[Term]) -> Term:
    """`delay` and `lowpass` keep the unit of their signal, and `ddt` divides it by seconds."""
    if len(operands) != len(TIME_FUNCTIONS[name]) or not names_in(operands[0].tree):
        raise InputError(
            f"{name}() is not called as it must be",
            remedy=f"write {name}({', '.join(TIME_FUNCTIONS[name])}), with a channel in x",
        )
    signal = operands[0]
    second = Term(1.0, Unit.of("s"))
    if name == "ddt":
        return replace(
            signal, tree=((name,), signal.tree), unit=signal.unit * second.unit**-1, weights=EITHER
        )
    return replace(signal, tree=((name,), signal.tree, in_stated_unit(operands[1], second).tree))


def _is_weighted_mean(terms: Sequence[Term]) -> bool:
    """Are these the parts of `0.3 * a + 0.7 * b`, with `a` and `b` of one kind?"""
    if any(term.number is not None or term.doubt or not term.factors for term in terms):
        return False
    if not math.isclose(sum(term.scale for term in terms), 1):
        return False
    return all(term.unit.factor_to(terms[0].unit) for term in terms)


def _as_weighted_amounts(terms: list[Term]) -> list[Term]:
    """In the objective `fuel + 2 * nox`, the 2 weighs the numbers as they are, whatever their units."""
    amounts = [term for term in terms if term.unit.powers and term.unit.is_amount and not term.is_literal]
    if all(term.unit.factor_to(amounts[0].unit) == 1 for term in amounts):
        return terms
    doubt = "a weighted sum has no unit"
    return [Term(cancelled(term).tree, doubt=doubt) if term in amounts else term for term in terms]


def _shifts_zero(tree: Tree) -> bool:
    """Does the formula add a constant such as 273.15, or the 32 of Fahrenheit?"""
    added = set(_numbers_under(tree, ("Add", "Sub")))
    multiplied = set(_numbers_under(tree, ("Mult", "Div")))
    return bool(added & _ZERO_POINTS) or (32 in added and bool(multiplied & _FAHRENHEIT_FACTORS))


def _numbers_under(tree: Tree, operations: tuple[str, ...]) -> Iterator[float]:
    """The bare numbers that are operands of these operations, with or without a sign."""
    if not isinstance(tree, tuple):
        return
    for operand in tree[1:]:
        is_negated = isinstance(operand, tuple) and operand[0] == "USub"
        number = operand[1] if is_negated else operand
        if isinstance(number, float) and tree[0] in operations:
            yield number
        yield from _numbers_under(operand, operations)
