"""Converting between units. One that `spellings` does not know is a label, and agrees only with itself."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.units.spellings import (
    ABSOLUTE_KELVIN,
    AFTER_TDC,
    BEFORE_TDC,
    DEFINITIONS,
    TEMPERATURES,
    compact,
    meaning,
)

_LABELS = {"-", "fsn", "bits", "counts", "db", "dba", "db(a)", "afr", "l/100km", "ppmc", "ppmc1"}
COLDEST_KELVIN = 150  # no bench is colder, and most differences are smaller
_LONGEST_HEADER = 1000

# Square brackets always hold a unit, unless they index an array as in `p_cyl[2]`.
_BRACKETED = re.compile(r"(.*?\S)(?:\s+\[([^\[\]]*)\]|\[(?!\d+\])([^\[\]]*)\])")
_PARENTHESISED = re.compile(r"(.*\S)\s*\(((?:[^()]|\([^()]*\))+)\)")
_SCALED = re.compile(r"[x*×]? ?(?:10\^(-?\d)|(10+|0[.,]0*1)) ?([^\d.,].*)")

# What a channel's name tells of a difference of temperatures.
_CERTAIN = re.compile(
    r"(?:(?<![a-z])d_?T|(?<![A-Za-z])(?:d_?t|D_?T)(?=emp))(?:emp|(?![a-z]))|[Δ∆]"
    r"|(?i:delta|differen(?:ce|z(?!ial))|(?<!^t)(?<!^temp)_std$)"
)
_WORDS = re.compile(r"[A-ZÄÖÜ]?[a-zäöüß]+|[A-ZÄÖÜ]+(?![a-zäöüß])")
_TEMPERATURE = "t|temp|temperature?"
_DOUBTFUL = re.compile(
    rf"(?:{_TEMPERATURE})?(?:dt|dtemp|diff?|rise|drop|spread|offset|err|error|superheat|subcool(?:ing)?|margin"
    r"|dev|deviation|std|stdd?ev|sigma|increase|decrease|gain|loss|bias|residual|anstieg|abfall|hub"
    rf"|spreizung|abweichung|(?:ü|ue)berhitzung)(?:{_TEMPERATURE})?"
)
_SPELLED_OUT = re.compile(r"(?i)^d_t(?![a-z])|^t\w* ?(?:[-−]|_minus_) ?t(?:emp|[_\d]|in|out|amb)")
_AXLE, _OIL = {"differential", "differenzial"}, {"oil", "oel", "öl"}


def is_unit(text: str) -> bool:
    """Is this a unit that engineers commonly write?"""
    return meaning(text) is not None or compact(text).casefold() in _LABELS


def is_multiple(text: str) -> bool:
    """Is it a power of ten of a unit, such as `100 kPa`, `x1000 rpm` or `10^3/min`?"""
    return unscaled(text)[1] != text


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


def says_more(unit: str, other: str) -> bool:
    """Does the unit settle what the other leaves open, as `deg BTDC` does for `deg`, and any for none?"""
    has_datum = meaning(unit) in (BEFORE_TDC, AFTER_TDC) and meaning(other) == "degree_"
    return has_datum or (bool(unit) and not other)


def is_difference(name: str) -> bool:
    """Does the name say that the channel is a difference, as `dT_oil` and `CAC_dT` do?"""
    return bool(_CERTAIN.search(name))


def could_be_a_difference(name: str) -> bool:
    """Does the name leave it open? `TDiff` could be the differential's temperature, and `DT1` a sensor."""
    if is_difference(name):
        return False
    words = {word.lower() for word in (*_WORDS.findall(name), *re.findall(r"[^\W\d_]+", name))}
    is_open = bool(words & _AXLE) and not words & _OIL
    return is_open or any(map(_DOUBTFUL.fullmatch, words)) or bool(_SPELLED_OUT.search(name))


def could_be_a_margin(values: Floats, unit: str) -> bool:
    """Are these kelvins too few for a temperature at a test bench?"""
    known = np.asarray(values)[~np.isnan(values)]
    return meaning(unit) == "kelvin" and len(known) > 0 and bool(known.max() < COLDEST_KELVIN)


def is_convertible(source: str, target: str) -> bool:
    """Can values in the one unit be given in the other?"""
    try:
        convert(np.zeros(0), source, target)
    except InputError:
        return False
    return True


def is_proportional(source: str, target: str) -> bool:
    """Do the units have the same zero and the same direction, unlike degC and K?"""
    if not is_convertible(source, target):
        return False
    one, two = convert(np.array([1000.0, 2000.0]), source, target)
    return bool(one > 0 and np.isclose(two, 2 * one))


def convert(values: Floats, source: str, target: str, name: str = "") -> Floats:
    """`values` in the unit `target`. An empty unit on either side is taken to agree.

    The channel's `name` can show that its degrees are a difference of temperatures.
    """
    if same_unit(source, target):
        return values
    (factor, base), (divisor, wanted) = unscaled(source), unscaled(target)
    if (base, wanted) != (source, target):
        return convert(values * factor, base, wanted, name) / divisor
    have, want = meaning(source), meaning(target)
    if {have, want} == {BEFORE_TDC, AFTER_TDC}:
        return -values
    if have and want and not {have, want} & {BEFORE_TDC, AFTER_TDC}:
        have, want = _as_temperatures(values, have, want, name)
        quantity = registry().Quantity(values, have)
        if ("delta" in have) == ("delta" in want) and quantity.is_compatible_with(want):
            return np.asarray(quantity.to(want).magnitude, dtype=float)
        if ("delta" in have and want in TEMPERATURES) or ("delta" in want and have in TEMPERATURES):
            raise InputError(
                f'of "{source}" and "{target}", one is a temperature and one a difference; correct the unit'
            )
    raise InputError(f'"{source}" cannot be converted to "{target}"; correct the unit')


def unscaled(unit: str) -> tuple[float, str]:
    """The factor and the unit in `100 kPa` or `1000/min`."""
    if (found := _SCALED.fullmatch(unit)) and meaning(found[3]):
        return float(f"1e{found[1]}" if found[1] else found[2].replace(",", ".")), found[3]
    return 1.0, unit


def _as_temperatures(values: Floats, have: str, want: str, name: str) -> tuple[str, str]:
    """Both units as readings or both as differences, as far as the units, name and values tell."""
    if ABSOLUTE_KELVIN in (have, want):
        return have.replace(ABSOLUTE_KELVIN, "kelvin"), want.replace(ABSOLUTE_KELVIN, "kelvin")
    is_doubtful = could_be_a_difference(name)
    is_stated = (is_doubtful or "kelvin" in (have, want)) and "delta" in have + want
    if is_stated or is_difference(name):
        return TEMPERATURES.get(have, have), TEMPERATURES.get(want, want)
    if have in TEMPERATURES and want in TEMPERATURES:
        is_cold = have == "kelvin" and could_be_a_margin(values, "K")
        if is_cold or is_doubtful:
            raise InputError(
                "it could be a difference of temperatures; in the file or in [channels], write its unit as "
                '"delta K" or "delta degC" if it is, and as "K abs" or under a plainer name if it is not'
            )
    return have, want


@cache
def registry() -> Any:
    """Pint's units, with those of `spellings`. It is slow to load, so only a real conversion does."""
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in DEFINITIONS:
        registry.define(definition)
    return registry
