"""Products of units, such as the g/kWh that dividing g/h by kW gives.

Only a unit's size and dimension count here. Where its zero lies, as for degC or a gauge pressure, is the
concern of `formulas.terms`.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from kennfeld.core.units.conversion import registry
from kennfeld.core.units.spellings import (
    ABSOLUTE_KELVIN,
    AFTER_TDC,
    BEFORE_TDC,
    GAUGE,
    TEMPERATURES,
    compact,
    identity,
    meaning,
    unscaled,
)

_SHARE = "[share]"  # the dimension of % and ppm
_WITHOUT_ZERO = TEMPERATURES | {ABSOLUTE_KELVIN: "delta_degC", BEFORE_TDC: "degree_", AFTER_TDC: "degree_"}
# Ratios of like quantities that engineers use as they are, by their size.
_CUSTOMARY_RATIOS = {1e-3: "g/kg", 1e-4: "ppm/%", 1e-6: "mg/kg"}


@dataclass(frozen=True)
class Unit:
    """Units as the user spelled them, each with its exponent. Without any, it is that of a pure number.

    Example:
        >>> specific = Unit.of("kg/h") * Unit.of("kW") ** -1
        >>> specific.factor_to(Unit.of("g/kWh"))
        1000.0
    """

    powers: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, spelling: str) -> "Unit":
        """The unit that is spelled like this."""
        if compact(spelling) in ("", "-", "1"):
            return cls()
        return cls(((spelling, 1.0),))

    def __mul__(self, other: "Unit") -> "Unit":
        spellings: dict[str, str] = {}
        exponents: dict[str, float] = {}
        for spelling, exponent in (*self.powers, *other.powers):
            first = spellings.setdefault(identity(spelling), spelling)
            exponents[first] = exponents.get(first, 0.0) + exponent
        return Unit(tuple((spelling, exponent) for spelling, exponent in exponents.items() if exponent))

    def __pow__(self, power: float) -> "Unit":
        return Unit() * Unit(tuple((spelling, exponent * power) for spelling, exponent in self.powers))

    def __str__(self) -> str:
        if self.spelling:
            return self.spelling
        parts = []
        for text, power in self.powers:
            parts.append(f"({text})" if power == 1 else f"({text})^{power:g}")
        return " ".join(parts) or "-"

    @property
    def spelling(self) -> str:
        """As the user wrote it; empty for a product, a power or a pure number."""
        if len(self.powers) != 1:
            return ""
        spelling, exponent = self.powers[0]
        return spelling if exponent == 1 else ""

    @property
    def is_amount(self) -> bool:
        """Is it made of masses and concentrations, which can be of different substances?"""
        meanings = [meaning(spelling) or "" for spelling, _ in self.powers]
        return all(any(word in text for word in ("gram", "percent_", "ppm_")) for text in meanings)

    @property
    def has_share(self) -> bool:
        """Is it that of a pure number, or is % or ppm part of it?"""
        return not self.powers or any(_SHARE in _dimension_of(spelling) for spelling, _ in self.powers)

    @property
    def customary_ratio(self) -> str:
        """The name of a ratio such as g/kg, which is as often meant as the pure number is; else empty."""
        if self.is_amount and self.cancelled() == Unit():
            return _CUSTOMARY_RATIOS.get(self.factor_to(Unit()) or 0.0, "")
        return ""

    def factor_to(self, other: "Unit") -> float | None:
        """What a value is multiplied by to be in the other unit; None if their dimensions differ."""
        quotient = self * other**-1
        if quotient._dimension().keys() - {_SHARE}:
            return None
        logarithm = sum(exponent * math.log(_size_of(text)) for text, exponent in quotient.powers)
        if abs(logarithm) > 700:  # beyond the range of a float
            return None
        return rounded(math.prod(_size_of(text) ** exponent for text, exponent in quotient.powers))

    def cancelled(self) -> "Unit":
        """The unit without like quantities above and below the line, such as bar over kPa."""
        above = [spelling for spelling, exponent in self.powers if exponent > 0]
        if len(above) in (0, len(self.powers)):
            return self
        if not self._dimension():
            return Unit()
        result = Unit()
        for spelling, exponent in self.powers:
            replacement = spelling if exponent > 0 else _cancelling_unit(spelling, above)
            result *= Unit.of(replacement) ** exponent
        return result

    def _dimension(self) -> dict[str, float]:
        total: dict[str, float] = {}
        for spelling, exponent in self.powers:
            for base, power in _dimension_of(spelling).items():
                total[base] = total.get(base, 0.0) + power * exponent
        return {base: power for base, power in total.items() if abs(power) > 1e-9}


def _cancelling_unit(divisor: str, above: list[str]) -> str:
    """The first unit above the line that has the divisor's dimension; or else the divisor itself."""
    alike = [other for other in above if _dimension_of(other) == _dimension_of(divisor)]
    if not alike:
        return divisor
    ratio = Unit.of(alike[0]) * Unit.of(divisor) ** -1
    return divisor if ratio.customary_ratio else alike[0]


def rounded(value: float) -> float:
    """The value without the last digits, in which a conversion leaves its rounding errors."""
    return float(f"{value:.14g}")


def _size_of(spelling: str) -> float:
    return _measure(spelling)[0]


def _dimension_of(spelling: str) -> dict[str, float]:
    return _measure(spelling)[1]


@lru_cache(maxsize=1024)
def _measure(spelling: str) -> tuple[float, dict[str, float]]:
    """A unit's size in base units, and its dimension. An unknown unit has a dimension of its own."""
    multiple, base = unscaled(spelling)
    known = meaning(base)
    if known is None:
        return 1.0, {compact(spelling): 1.0}
    quantity = registry().Quantity(multiple, _WITHOUT_ZERO.get(known, known).removesuffix(GAUGE))
    return float(quantity.to_base_units().magnitude), dict(quantity.dimensionality)
