"""Bringing the two sides of a sum, a difference or a comparison to one unit."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from kennfeld.core.errors import InputError
from kennfeld.core.formulas.terms import (
    DIFFERENCE,
    EITHER,
    Term,
    cancelled,
    cannot_include_conversion,
    converted,
    count_in_opposite_directions,
    factors_left_after,
    is_gauge,
    is_modest,
    offset_between,
    unclear_conversion,
)

Relation = Literal["Add", "Sub", "Compare"]

MAX_WEIGHTS = 8  # a sum that could have more counts as a reading or a difference


@dataclass(frozen=True)
class Sides:
    """Two terms in one unit.

    Attributes:
        result: What is known of their sum, their difference or the greater of them. Its tree is a side's.
    """

    left: Term
    right: Term
    result: Term


def in_one_unit(left: Term, right: Term, relation: Relation, *, in_literal_unit: bool = False) -> Sides:
    """Convert one side to the other's unit, or refuse.

    Args:
        in_literal_unit: If one side is a number with a unit, convert the other side to that unit.
    """
    _refuse_gauge_against_absolute(left, right, relation)
    left, right = _with_fitting_weights(left, right, relation)
    weights = _combined(left.weights, right.weights, relation)
    if relation == "Add" and count_in_opposite_directions(left, right):
        weights = DIFFERENCE  # such as the angle from the spark to CA50
    if relation == "Add" and (_may_make_absolute(left, right) or _may_make_absolute(right, left)):
        weights = EITHER
    if _keeps_left(left, right, in_literal_unit):
        right, left, result = _reconciled(right, left, relation, weights)
    else:
        left, right, result = _reconciled(left, right, relation, weights)
    is_literal = left.is_literal and right.is_literal
    return Sides(left=left, right=right, result=replace(result, weights=weights, is_literal=is_literal))


def _may_make_absolute(pressure: Term, added: Term) -> bool:
    """Could this be the ambient pressure that is added to a gauge pressure?"""
    if not is_gauge(pressure) or is_gauge(added):
        return False
    return added.number is not None or added.is_literal or 1 in added.weights


def _combined(left: frozenset[float], right: frozenset[float], relation: Relation) -> frozenset[float]:
    """The weights that the result can have."""
    if relation == "Compare":
        common = left & right
        return common or (left | right)
    sign = 1 if relation == "Add" else -1
    weights = frozenset(round(one + sign * other, 9) for one in left for other in right)
    if len(weights) > MAX_WEIGHTS:
        return EITHER
    return weights


def _with_fitting_weights(left: Term, right: Term, relation: Relation) -> tuple[Term, Term]:
    """Settle from the other side whether one is a reading or a difference.

    Like is compared with like. A number in a sum is whatever makes the sum a reading or a difference.
    """
    if relation == "Compare":
        common = left.weights & right.weights
        if not common:
            return left, right
        return replace(left, weights=common), replace(right, weights=common)
    if right.number is not None or right.is_literal:
        fitting = {w for w in right.weights if _combined(left.weights, frozenset({w}), relation) & EITHER}
        right = replace(right, weights=frozenset(fitting) or right.weights)
    elif left.number is not None or left.is_literal:
        fitting = {w for w in left.weights if _combined(frozenset({w}), right.weights, relation) & EITHER}
        left = replace(left, weights=frozenset(fitting) or left.weights)
    return left, right


def _keeps_left(left: Term, right: Term, in_literal_unit: bool) -> bool:
    """Is the result in the left side's unit? It is, unless the right side says more."""
    if left.number is not None or right.number is not None:
        return left.number is None
    if left.is_literal != right.is_literal:
        return left.is_literal == in_literal_unit
    if left.is_unknown != right.is_unknown:
        return right.is_unknown
    if bool(left.factors) != bool(right.factors):
        return not left.factors
    is_rise_of_right = left.weights == DIFFERENCE and right.weights != DIFFERENCE
    return not (left.is_temperature and is_rise_of_right)


def _reconciled(
    source: Term, target: Term, relation: Relation, weights: frozenset[float]
) -> tuple[Term, Term, Term]:
    """The source in the target's unit, the target, and the result, whose `weights` are given."""
    if source.number is not None:
        target = _beside_number(target, source.number, relation)
        return source, target, target
    if source.is_unknown or target.is_unknown:
        if source.is_literal or target.is_literal:
            raise InputError(
                f"{source.doubt or target.doubt}, so a number with a unit cannot be converted",
                remedy="state the unit in [channels], or leave it off the number",
            )
        return source, target, target
    conversion = source.unit.factor_to(target.unit)
    if conversion is None:
        return _with_coefficients(source, target, relation)
    _refuse_reading_against_difference(source, target, relation)
    return _of_one_dimension(source, target, conversion, relation, weights)


def _of_one_dimension(
    source: Term, target: Term, conversion: float, relation: Relation, weights: frozenset[float]
) -> tuple[Term, Term, Term]:
    """As `_reconciled`, for units that differ by the factor `conversion`, and perhaps in their zeros."""
    has_literal = source.is_literal or target.is_literal
    offset = offset_between(source, target)
    factors = (*source.factors, *(1 / factor for factor in target.factors))
    scale = math.prod(factors)
    result = replace(target, mixed=target.mixed or source.mixed)
    if conversion != 1 and not math.isclose(scale, 1) and factors_left_after(factors, conversion) is not None:
        # The formula converts by hand, so a number with a unit fits the other side as it is.
        if source.is_literal:
            result = replace(source, tree=target.tree)
        return source, target, result
    if conversion != 1 or offset:
        if relation != "Compare" and source.factors and target.factors and not math.isclose(scale, 1):
            return _with_coefficients(source, target, relation)
        doubt = source.doubt or target.doubt
        is_clear = conversion == 1 or cannot_include_conversion(scale, conversion)
        if has_literal and is_modest(scale) and not is_modest(scale / conversion):
            is_clear = True  # as in `1.1 * p <= 6.6 MPa`: with the conversion from bar, 1.1 would mean 11
        if doubt or not is_clear:
            raise unclear_conversion(source.unit, target.unit, conversion, doubt)
    elif has_literal and not is_modest(scale):
        raise InputError(
            f'its bare numbers may change the unit "{target.unit}"',
            remedy="leave the unit off the number, or give the formula a channel with a unit in [channels]",
        )

    can_be_positions = 1 in source.weights and 1 in target.weights
    if relation != "Add" and can_be_positions and count_in_opposite_directions(source, target):
        conversion = -conversion
    # A bare number that later meets the result would mean different things in the two units.
    are_readings = DIFFERENCE not in (source.weights, target.weights, weights)
    differ_in_size = abs(conversion) != 1
    differ_in_datum = are_readings and (offset != 0 or conversion == -1)
    if not has_literal and (differ_in_size or differ_in_datum):
        result = replace(result, mixed=f"{target.unit} and {source.unit}")
    return converted(source, target, conversion), target, result


def _beside_number(term: Term, number: float, relation: Relation) -> Term:
    """A bare number is in the unit of the term that it meets."""
    term = cancelled(term)
    is_reading = term.is_temperature and term.weights != DIFFERENCE
    if number == 0 and not is_reading:  # zero in one unit is zero in any
        return term
    if term.is_literal:
        raise InputError(f'{number:g} meets a number in "{term.unit}"', remedy="give both a unit, or neither")
    term.require_one_unit()
    ratio = term.unit.customary_ratio
    if ratio and not term.factors and relation == "Compare":
        raise InputError(
            f"{number:g} could be in {ratio} or a pure ratio",
            remedy=f'write "{number:g} {ratio}" or "{number:g} [-]"',
        )
    return term


def _with_coefficients(source: Term, target: Term, relation: Relation) -> tuple[Term, Term, Term]:
    """Terms of different kinds agree if bare factors can carry the units, as in `spark <= speed / 200`."""
    source = cancelled(source)
    target = cancelled(target)
    plain = [term for term in (source, target) if not term.factors and not term.doubt]
    if len(plain) == 2 or (relation == "Compare" and (source.is_literal or target.is_literal)):
        raise InputError(
            f'"{source.unit}" cannot be converted to "{target.unit}"',
            remedy="correct a unit or, if the two are "
            'meant to be weighed against each other, write a coefficient, as in "1 * name"',
        )
    for term in (source, target):
        if term not in plain:
            term.require_one_unit()
    if plain:
        return source, target, plain[0]
    return source, target, Term(target.tree, doubt="a sum with bare coefficients has no unit")


def _refuse_reading_against_difference(source: Term, target: Term, relation: Relation) -> None:
    """On one scale the numbers can be compared anyway; between two scales no conversion would be right."""
    are_unlike = relation == "Compare" and not source.weights & target.weights
    if are_unlike and source.is_temperature and source.meaning != target.meaning:
        raise InputError(
            f'it compares a temperature with a difference of two, in "{target.unit}" and "{source.unit}"',
            remedy='if one of them is mistaken for the other, give it the unit "K abs" or "delta K"',
        )


def _refuse_gauge_against_absolute(left: Term, right: Term, relation: Relation) -> None:
    """The ambient pressure that lies between them is not known. A pressure drop suits both."""
    if relation == "Add" or is_gauge(left) == is_gauge(right) or left.unit.factor_to(right.unit) is None:
        return
    channels = [term for term in (left, right) if not term.is_literal]
    is_margin = relation == "Sub" and len(channels) < 2
    if not is_margin and not any(0 in term.weights for term in channels):
        raise InputError(
            f'of "{left.unit}" and "{right.unit}", only one is a gauge pressure',
            remedy="add the ambient pressure to it, or correct the unit",
        )
