"""From the raw numbers in an ECU to physical values, as a COMPU_METHOD says."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.storable import ConvertedValues, ListedValues, StorableValues
from kennfeld.formats.ecu.a2l.description import A2lObject, Description, number_type, unsupported

_MAX_LISTED_VALUES = 2**16
_MAX_EXACT_INTEGER = 2**53
# Other operators and functions, such as ^ and log, changed their meaning between versions of the standard.
_ARITHMETIC = re.compile(r"(?:[-+*/()\s\d.]|(?<=[\d.])[eE](?=[-+\d])|\b(?:X1?|abs|exp|sqrt)\b)+")


@dataclass(frozen=True, kw_only=True)
class RawType:
    """A data type, of which a label may use only the bits of a mask."""

    name: str
    bit_mask: int | None = None

    @property
    def partial_mask(self) -> int | None:
        """The mask, unless it covers all bits."""
        dtype = number_type(self.name)
        all_bits = 2 ** (8 * dtype.itemsize) - 1
        if self.bit_mask is None or self.bit_mask & all_bits == all_bits:
            return None
        mask = self.bit_mask & all_bits
        if dtype.kind != "u" or not re.fullmatch("1+0*", f"{mask:b}"):
            raise unsupported(f"BIT_MASK {self.bit_mask:#x} on the data type {self.name}")
        return int(mask)

    @property
    def float_bytes(self) -> int:
        """The size of a floating-point type; 0 for integers."""
        dtype = number_type(self.name)
        return dtype.itemsize if dtype.kind == "f" else 0

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest raw number. Of 64-bit integers, those that a float holds exactly."""
        dtype = number_type(self.name)
        mask = self.partial_mask
        if mask:
            return 0.0, float(2 ** mask.bit_count() - 1)
        if self.float_bytes:
            return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
        whole = np.iinfo(dtype)
        return float(max(whole.min, -_MAX_EXACT_INTEGER)), float(min(whole.max, _MAX_EXACT_INTEGER))

    def masked(self, stored: NDArray[Any]) -> Floats:
        """The raw numbers within those that are stored."""
        mask = self.partial_mask
        if mask:
            lowest_bit = mask & -mask
            stored = (stored & mask) // lowest_bit
        with np.errstate(invalid="ignore"):  # erased memory may hold a signalling NaN
            return np.asarray(stored, dtype=float)


class Conversion:
    """The conversion of a label's values, or of one of its axes.

    Args:
        a2l: The file.
        owner: The CHARACTERISTIC, AXIS_PTS or AXIS_DESCR.
    """

    def __init__(self, a2l: Description, owner: A2lObject) -> None:
        self._a2l = a2l
        self._owner = owner
        self._method: A2lObject = None
        self._kind = "IDENTICAL"
        if owner.conversion != "NO_COMPU_METHOD":
            self._method = a2l.find("COMPU_METHOD", owner.conversion, a2l.module.compu_method_dict)
            self._kind = self._method.conversion_type

    @property
    def unit(self) -> str:
        """PHYS_UNIT overrides the conversion's REF_UNIT, which overrides its own unit."""
        if self._owner.phys_unit or self._method is None:
            return str(self._owner.phys_unit or "").strip()
        referred = self._a2l.module.unit_dict.get(self._method.ref_unit)
        return str(referred.display if referred else self._method.unit).strip()

    @property
    def is_verbal(self) -> bool:
        """Are the physical values the words of an enumeration?"""
        return self._kind == "TAB_VERB"

    def physical(self, raw: Floats) -> NDArray[Any]:
        """Numbers or words. Raises if a raw number has no physical value."""
        if self.is_verbal:
            return np.array([self._word(number) for number in raw.ravel()], dtype=object).reshape(raw.shape)
        values = self._numbers(raw)
        has_value = np.isfinite(values)
        if not has_value.all():
            raise self._no_value(raw[~has_value][0])
        return values

    def storable(self, raw_type: RawType) -> StorableValues | None:
        """The physical values of this data type within the owner's limits; None for an enumeration."""
        if self.is_verbal:
            return None
        limits = (self._owner.lower_limit, self._owner.upper_limit)
        if not limits[0] <= limits[1]:
            raise InputError(
                f"its lower limit {limits[0]:g} is not below its upper limit {limits[1]:g}",
                value=limits,
                remedy="correct the A2L",
            )
        ratio = self._ratio()
        if ratio is None:
            return ListedValues(data_type=raw_type.name, limits=limits, values=self._listing(raw_type))
        a, b, c, d = ratio
        return ConvertedValues(
            data_type=raw_type.name,
            limits=limits,
            raw_range=_beside_pole(raw_type, ratio, limits),
            float_bytes=raw_type.float_bytes,
            numerator=(a, b),
            denominator=(c, d),
        )

    def _numbers(self, raw: Floats) -> Floats:
        """NaN or infinite where a raw number has no physical value."""
        ratio = self._ratio()
        with np.errstate(all="ignore"):
            if ratio is not None:
                a, b, c, d = ratio
                values = (a * raw + b) / (c * raw + d)
            elif self._kind == "RAT_FUNC":
                values = self._by_quadratic(raw)
            elif self._kind in ("TAB_INTP", "TAB_NOINTP"):
                values = self._by_table(raw)
            elif self._kind == "FORM":
                values = self._by_formula(raw)
            else:
                raise unsupported(f"its conversion of the type {self._kind}")
        return np.asarray(values + 0.0)  # adding 0 turns -0 into 0

    def _ratio(self) -> tuple[float, ...] | None:
        """The a, b, c and d of physical = (a * raw + b) / (c * raw + d), if the conversion has this form.

        RAT_FUNC states the other direction: raw = (A p^2 + B p + C) / (D p^2 + E p + F).
        """
        if self._kind == "IDENTICAL":
            return 1.0, 0.0, 0.0, 1.0
        if self._kind == "LINEAR":
            slope, offset = self._stated("coeffs_linear")
            ratio = (slope, offset, 0.0, 1.0)
        elif self._kind == "RAT_FUNC":
            A, B, C, D, E, F = self._stated("coeffs")
            if A or D:
                return None
            ratio = (F, 0.0 - C, 0.0 - E, B)  # subtracting from 0 avoids -0
        else:
            return None
        a, b, c, d = ratio
        if a * d == b * c or not all(map(math.isfinite, ratio)):
            raise InputError(
                f"its conversion {self._method.name} gives no distinct values", remedy="correct it"
            )
        return _as_whole_numbers(ratio)

    def _by_quadratic(self, raw: Floats) -> Floats:
        """Solve RAT_FUNC for the physical value. Of two roots, the one nearer to the limits is meant."""
        A, B, C, D, E, F = self._stated("coeffs")
        # Multiplied out, it is square * p^2 + slope * p + offset = 0.
        square = A - D * raw
        slope = B - E * raw
        offset = C - F * raw
        # This form of the roots loses no digits, and holds where the square term vanishes.
        half_sum = -(slope + np.copysign(np.sqrt(slope**2 - 4 * square * offset), slope)) / 2
        roots = np.stack([half_sum / square, offset / half_sum])
        outside = np.abs(roots - np.clip(roots, self._owner.lower_limit, self._owner.upper_limit))
        outside = np.where(np.isfinite(roots), outside, np.inf)
        if ((outside == 0).all(axis=0) & ~np.isclose(roots[0], roots[1])).any():
            raise unsupported(f"its conversion {self._method.name}, with two values for one raw number,")
        return np.asarray(np.where(outside[0] <= outside[1], roots[0], roots[1]))

    def _by_table(self, raw: Floats) -> Floats:
        """A raw number that the table does not cover has no value: a default could not be written back."""
        known_raw, known_physical = self._table().T
        values = np.interp(raw, known_raw, known_physical, left=np.nan, right=np.nan)
        if self._kind == "TAB_NOINTP":
            return np.where(np.isin(raw, known_raw), values, np.nan)
        return np.asarray(values)

    def _table(self) -> Floats:
        """The pairs of a raw number and its physical value, by rising raw number."""
        table = self._a2l.find("COMPU_TAB", self._stated("compu_tab_ref"), self._a2l.module.compu_tab_dict)
        if not table.pair_values or not np.isfinite(table.pair_values).all():
            raise InputError(f"its COMPU_TAB {table.name} lacks numbers", remedy="correct the A2L")
        return np.array(sorted(table.pair_values), dtype=float)

    def _by_formula(self, raw: Floats) -> Floats:
        text = self._stated("formula").expression
        if not _ARITHMETIC.fullmatch(text):
            raise unsupported(f'its conversion by the formula "{text}"')
        values = Expression.parse(text)({"X1": raw, "X": raw})
        return np.broadcast_to(values, raw.shape).astype(float)

    def _word(self, raw: float) -> str:
        name = self._stated("compu_tab_ref")
        module = self._a2l.module
        if name in module.compu_vtab_range_dict:
            ranges = module.compu_vtab_range_dict[name].triple_values
        else:
            pairs = self._a2l.find("COMPU_VTAB", name, module.compu_vtab_dict).pair_values
            ranges = [(number, number, word) for number, word in pairs]
        for first, last, word in ranges:
            if first <= raw <= last:
                return str(word)
        raise self._no_value(raw)

    def _listing(self, raw_type: RawType) -> Floats:
        """The physical value of every raw number that has one."""
        key: tuple[Any, ...] = (self._method.name, raw_type)
        if self._kind == "RAT_FUNC":  # the limits choose the root
            key += (self._owner.lower_limit, self._owner.upper_limit)
        if key not in self._a2l.listings:
            values = self._numbers(self._raw_numbers(raw_type))
            self._a2l.listings[key] = np.unique(values[np.isfinite(values)])
        listing: Floats = self._a2l.listings[key]
        if not len(listing):
            raise InputError(f"its conversion {self._method.name} gives no values", remedy="correct it")
        return listing

    def _raw_numbers(self, raw_type: RawType) -> Floats:
        """All that may have a physical value."""
        low, high = raw_type.range
        if self._kind in ("TAB_INTP", "TAB_NOINTP"):
            known = self._table()[:, 0]
            if self._kind == "TAB_NOINTP":
                return known[(low <= known) & (known <= high)]
            low = max(low, math.ceil(known[0]))
            high = min(high, math.floor(known[-1]))
        if raw_type.float_bytes or high - low >= _MAX_LISTED_VALUES:
            raise unsupported(f"its conversion {self._method.name} on the data type {raw_type.name}")
        return np.arange(low, high + 1, dtype=float)

    def _stated(self, keyword: str) -> Any:
        value = getattr(self._method, keyword)
        if value is None:
            raise InputError(
                f"its conversion {self._method.name} has no {keyword.upper()}", remedy="correct the A2L"
            )
        return value

    def _no_value(self, raw: float) -> InputError:
        return InputError(
            f"it holds the raw number {raw:g}, for which {self._owner.conversion} has no value",
            value=float(raw),
            remedy="use the A2L of this software version",
        )


def _as_whole_numbers(ratio: tuple[float, ...]) -> tuple[float, ...]:
    """The same ratio with integer coefficients, so that 3 steps of 0.1 give exactly the float 0.3."""
    decimals = [Fraction(repr(float(coefficient))) for coefficient in ratio]
    scale = math.lcm(*(decimal.denominator for decimal in decimals))
    whole = [decimal * scale for decimal in decimals]
    is_exact_in_binary = scale.bit_count() == 1
    if is_exact_in_binary or max(map(abs, whole)) * _MAX_LISTED_VALUES > _MAX_EXACT_INTEGER:
        return ratio
    return tuple(map(float, whole))


def _beside_pole(
    raw_type: RawType, ratio: tuple[float, ...], limits: tuple[float, float]
) -> tuple[float, float]:
    """The raw numbers on that side of the denominator's zero where the middle of the limits lies."""
    a, b, c, d = ratio
    low, high = raw_type.range
    if c == 0 or not low <= -d / c <= high:
        return low, high
    if raw_type.float_bytes:
        raise unsupported(f"a conversion with a pole on the data type {raw_type.name}")
    pole = -d / c
    middle = sum(limits) / 2
    # physical - a / c = (b * c - a * d) / (c^2 * (raw - pole))
    is_above_pole = (middle - a / c) * (b * c - a * d) > 0
    if pole == low or (is_above_pole and pole < high):
        return math.floor(pole) + 1, high
    return low, math.ceil(pole) - 1
