"""Converting between units. One that `spellings` does not know is a label, and agrees only with itself."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.spellings import (
    ABSOLUTE_KELVIN,
    AFTER_TDC,
    BEFORE_TDC,
    DEFINITIONS,
    TEMPERATURES,
    compact,
    meaning,
)

_LABELS = {"-", "fsn", "bits", "counts", "db", "dba", "db(a)", "afr", "l/100km", "ppmc", "ppmc1"}
_COLDEST_KELVIN = 150  # no bench is colder, and most differences are smaller
_LONGEST_HEADER = 1000

# Square brackets always hold a unit, unless they index an array as in `p_cyl[2]`.
_BRACKETED = re.compile(r"(.*?\S)(?:\s+\[([^\[\]]*)\]|\[(?!\d+\])([^\[\]]*)\])")
_PARENTHESISED = re.compile(r"(.*\S)\s*\(((?:[^()]|\([^()]*\))+)\)")
_A_DIFFERENCE = re.compile(r"^[dD]_?T(?![a-z])|^d_?[tT]emp|^dt(?![a-z])|[Δ∆]|(?i:delta|differen(ce|z)|_std$)")
_PERHAPS_A_DIFFERENCE = re.compile(r"(?i)(?<![a-z])(diff|rise|drop|spread|offset|error|superheat)(?![a-z])")


def is_unit(text: str) -> bool:
    """Is this a unit that engineers commonly write?"""
    return meaning(text) is not None or compact(text).casefold() in _LABELS


def split_header(header: str) -> tuple[str, str]:
    """Name and unit of a column header such as `torque [Nm]` or `Speed (rpm)`.

    Parentheses count only around a known unit: `Port Temp (Cyl 1)` is all name.
    """
    header = " ".join(unicodedata.normalize("NFC", header).split())
    if len(header) > _LONGEST_HEADER:
        return header, ""
    if match := _BRACKETED.fullmatch(header):
        return match[1], (match[2] or match[3] or "").strip()
    if (match := _PARENTHESISED.fullmatch(header)) and is_unit(match[2]):
        return match[1], match[2].strip()
    return header, ""


def same_unit(one: str, other: str) -> bool:
    """Are these spellings of one unit? An empty unit agrees with any."""
    first, second = meaning(one) or compact(one), meaning(other) or compact(other)
    # Plain degrees do not say from where they count.
    is_unspecific = {first, second} in ({"degree_", BEFORE_TDC}, {"degree_", AFTER_TDC})
    return first == second or not first or not second or is_unspecific


def is_temperature(unit: str) -> bool:
    """Is it a scale such as degC, on which a difference converts differently from a reading?"""
    return meaning(unit) in TEMPERATURES


def is_difference(name: str) -> bool:
    """Does the name say that the channel is a difference, as `dT_oil` does?"""
    return bool(_A_DIFFERENCE.search(name))


def could_be_a_margin(values: Floats, unit: str) -> bool:
    """Are these kelvins too few for a temperature at a test bench?"""
    known = np.asarray(values)[~np.isnan(values)]
    return meaning(unit) == "kelvin" and len(known) > 0 and bool(known.max() < _COLDEST_KELVIN)


def is_convertible(source: str, target: str) -> bool:
    """Can values in the one unit be given in the other?"""
    try:
        convert(np.zeros(0), source, target)
    except InputError:
        return False
    return True


def convert(values: Floats, source: str, target: str, name: str = "") -> Floats:
    """`values` in the unit `target`. An empty unit on either side is taken to agree.

    The channel's `name` can show that its degrees are a difference of temperatures.
    """
    if same_unit(source, target):
        return values
    have, want = meaning(source), meaning(target)
    if {have, want} == {BEFORE_TDC, AFTER_TDC}:
        return -values
    if have and want and not {have, want} & {BEFORE_TDC, AFTER_TDC}:
        have, want = _as_temperatures(values, have, want, name)
        quantity = _registry().Quantity(values, have)
        if ("delta" in have) == ("delta" in want) and quantity.is_compatible_with(want):
            return np.asarray(quantity.to(want).magnitude, dtype=float)
        if ("delta" in have and want in TEMPERATURES) or ("delta" in want and have in TEMPERATURES):
            raise InputError(
                f'of "{source}" and "{target}", one is a temperature and one a difference; correct the unit'
            )
    raise InputError(f'"{source}" cannot be converted to "{target}"; correct the unit')


def _as_temperatures(values: Floats, have: str, want: str, name: str) -> tuple[str, str]:
    """Both units as readings or both as differences, as far as the units, name and values tell."""
    if ABSOLUTE_KELVIN in (have, want):
        return have.replace(ABSOLUTE_KELVIN, "kelvin"), want.replace(ABSOLUTE_KELVIN, "kelvin")
    is_stated = "kelvin" in (have, want) and "delta" in have + want
    if is_stated or is_difference(name):
        return TEMPERATURES.get(have, have), TEMPERATURES.get(want, want)
    if have in TEMPERATURES and want in TEMPERATURES:
        is_cold = have == "kelvin" and could_be_a_margin(values, "K")
        if is_cold or _PERHAPS_A_DIFFERENCE.search(name):
            remedy = 'as "K abs" if it is not' if is_cold else "rename the channel if it is not"
            raise InputError(
                "it could be a difference of temperatures; write both units as in "
                f'"delta K" or "delta degC" if it is, and {remedy}'
            )
    return have, want


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in DEFINITIONS:
        registry.define(definition)
    return registry
