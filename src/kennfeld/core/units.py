"""Units as engineers write them, converted by pint.

Only spellings in the table are converted. Left to itself, pint reads `Nm` as a yarn count and
`PS` as petasiemens. Any other unit is a label, which agrees only with itself.
"""

import re
from functools import cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError

_SPELLINGS = {
    "1/minute": "rpm RPM 1/min U/min r/min rev/min min-1 min^-1",
    "1/second": "1/s Hz",
    "newton*meter": "Nm N.m N*m N·m N-m",
    "kilonewton*meter": "kNm kN.m kN*m kN·m",
    "foot*force_pound": "ft.lb ft-lb ftlb lb.ft lb-ft lbft lbf.ft ft.lbf",
    "watt": "W Watt",
    "kilowatt": "kW",
    "metric_horsepower": "PS",
    "horsepower": "hp bhp",
    "degC": "degC °C Â°C C",
    "degF": "degF °F Â°F",
    "kelvin": "K",
    "degree": "deg ° Â° degCA °CA °KW CAD",
    "radian": "rad",
    "pascal": "Pa",
    "hectopascal": "hPa mbar",
    "kilopascal": "kPa",
    "megapascal": "MPa",
    "bar": "bar",
    "psi": "psi PSI",
    "milligram": "mg mg/stroke mg/hub mg/Hub",
    "gram": "g",
    "kilogram": "kg",
    "gram/second": "g/s",
    "gram/hour": "g/h",
    "kilogram/second": "kg/s",
    "kilogram/hour": "kg/h",
    "gram/kilowatt_hour": "g/kWh g/(kWh) g/kW.h",
    "millimeter": "mm",
    "meter": "m",
    "foot": "ft",
    "millisecond": "ms",
    "second": "s sec",
    "minute": "min",
    "hour": "h",
    "kilometer/hour": "km/h kph",
    "mile/hour": "mph",
    "meter/second": "m/s",
}
_KNOWN = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}

# Square brackets always hold a unit, unless they index an array as in `p_cyl[2]`.
_BRACKETED = re.compile(r"(.*?\S)(?:\s+\[([^\[\]]*)\]|\[(?!\d+\])([^\[\]]*)\])")
_PARENTHESISED = re.compile(r"(.*?\S)\s*\((.+)\)")


def is_unit(text: str) -> bool:
    """Is this a unit that engineers commonly write?"""
    return _canonical(text) in _SPELLINGS or text.strip() in {"%", "-", "ppm", "FSN", "V", "A", "L", "l/h"}


def split_header(header: str) -> tuple[str, str]:
    """Name and unit of a column header such as `torque [Nm]` or `Speed (rpm)`.

    Parentheses count only around a known unit: `Port Temp (Cyl 1)` is all name.
    """
    header = " ".join(header.split())
    if match := _BRACKETED.fullmatch(header):
        return match[1], (match[2] or match[3] or "").strip()
    if (match := _PARENTHESISED.fullmatch(header)) and is_unit(match[2]):
        return match[1], match[2].strip()
    return header, ""


def same_unit(one: str, other: str) -> bool:
    """Are these spellings of one unit? An empty unit agrees with any."""
    return _canonical(one) == _canonical(other) or not _canonical(one) or not _canonical(other)


def is_convertible(source: str, target: str) -> bool:
    """Can values in the one unit be given in the other?"""
    try:
        convert(np.zeros(1), source, target)
    except InputError:
        return False
    return True


def convert(values: Floats, source: str, target: str) -> Floats:
    """`values` in the unit `target`. An empty unit on either side is taken to agree."""
    have, want = _canonical(source), _canonical(target)
    if same_unit(source, target):
        return values
    if have in _SPELLINGS and want in _SPELLINGS:
        quantity = _registry().Quantity(values, have)
        if quantity.is_compatible_with(want):
            return np.asarray(quantity.to(want).magnitude, dtype=float)
    raise InputError(f'"{source}" cannot be converted to "{target}"; correct the unit')


def _canonical(unit: str) -> str:
    compact = "".join(unit.split())
    return _KNOWN.get(compact, compact)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
