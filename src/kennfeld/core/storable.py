"""The values that an ECU can store in a table, given its data type, its conversion and its limits.

The ECU stores raw numbers, such as the integers 0 to 255, and a conversion turns each into a physical value.
Where the conversion is not linear, the physical values are not evenly spaced. So a value is never rounded as
a raw number: the few storable values around it are found, and compared with it in the physical unit.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.stored import stored

_ROUND_OFF = 1e-6  # of the gap between two storable values: 0.1 + 0.2 must count as 0.3
_NO_LIMITS = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class StorableValues(ABC):
    """The physical values that a label can hold. Every method takes and returns arrays of any shape.

    No result lies outside `ends`: where there is no such value, it is the nearer end.

    Attributes:
        data_type: As the A2L file names it, such as "UBYTE".
        limits: The lower and the upper limit in the A2L file, which need not be storable themselves.

    Example:
        >>> spark = ConvertedValues(
        ...     data_type="UBYTE", limits=(-10, 60), raw_range=(0, 255), numerator=(0.75, -35.625)
        ... )
        >>> spark.ends, spark.step
        ((-9.375, 59.625), 0.75)
        >>> spark.nearest([10, 99]).tolist()
        [10.125, 59.625]
        >>> float(spark.next_below(10.125)), float(spark.next_above(10.125))
        (9.375, 10.875)
    """

    data_type: str
    limits: tuple[float, float] = _NO_LIMITS

    @property
    def step(self) -> float | None:
        """The gap between any two neighbours; None if it varies. The values need not be its multiples."""
        return None

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest storable value within the limits. If there is none, they fall."""
        around, round_off = self._around_with_round_off(np.array(self.limits, dtype=float))
        lowest = around[0].min(where=around[0] >= self.limits[0] - round_off[0], initial=np.inf)
        highest = around[1].max(where=around[1] <= self.limits[1] + round_off[1], initial=-np.inf)
        return float(lowest), float(highest)

    def describe(self) -> str:
        """A sentence for reports."""
        steps = "uneven steps" if self.step is None else f"steps of {self.step:g}"
        return f"The ECU stores it as {self.data_type}, from {self.ends[0]:g} to {self.ends[1]:g} in {steps}."

    def without_limits(self) -> Self:
        """All that the data type can hold."""
        return replace(self, limits=_NO_LIMITS)

    def nearest(self, values: ArrayLike) -> Floats:
        """The nearest storable values."""
        wanted = np.clip(np.asarray(values, dtype=float), *self.ends)
        around = self._around(wanted)
        best = np.abs(around - wanted[..., None]).argmin(axis=-1)
        return self._within_ends(np.take_along_axis(around, best[..., None], axis=-1)[..., 0])

    def holds(self, values: ArrayLike) -> Flags:
        """Which of these values are storable, but for round-off?"""
        wanted = np.asarray(values, dtype=float)
        _, round_off = self._around_with_round_off(wanted)
        return np.asarray(np.abs(self.nearest(wanted) - wanted) <= round_off[..., 0])

    def at_or_above(self, values: ArrayLike) -> Floats:
        """The values rounded up, as for a lower bound."""
        return np.where(self.holds(values), self.nearest(values), self.next_above(values))

    def at_or_below(self, values: ArrayLike) -> Floats:
        """The values rounded down, as for an upper bound."""
        return np.where(self.holds(values), self.nearest(values), self.next_below(values))

    def next_above(self, values: ArrayLike) -> Floats:
        """For each value, the least storable one that is greater."""
        wanted = np.asarray(values, dtype=float)
        around, round_off = self._around_with_round_off(wanted)
        is_greater = around > wanted[..., None] + round_off
        return self._within_ends(around.min(axis=-1, where=is_greater, initial=np.inf))

    def next_below(self, values: ArrayLike) -> Floats:
        """For each value, the greatest storable one that is less."""
        wanted = np.asarray(values, dtype=float)
        around, round_off = self._around_with_round_off(wanted)
        is_less = around < wanted[..., None] - round_off
        return self._within_ends(around.max(axis=-1, where=is_less, initial=-np.inf))

    def step_at(self, values: ArrayLike) -> Floats:
        """The wider of the two gaps beside each value. Rounding moves it by at most half of that."""
        nearest = self.nearest(values)
        return np.asarray(np.maximum(self.next_above(nearest) - nearest, nearest - self.next_below(nearest)))

    @abstractmethod
    def _around(self, values: Floats) -> Floats:
        """Along a new last axis, the values of the data type that lie nearest: two or more on each side."""

    def _around_with_round_off(self, values: Floats) -> tuple[Floats, Floats]:
        around = self._around(values)
        gaps = np.abs(np.diff(around, axis=-1))
        smallest_gap = gaps.min(axis=-1, where=gaps > 0, initial=np.inf, keepdims=True)
        return around, _ROUND_OFF * np.where(np.isfinite(smallest_gap), smallest_gap, 0)

    def _within_ends(self, values: Floats) -> Floats:
        return np.asarray(np.clip(values, *self.ends) + 0.0)  # adding 0 turns -0 into 0


@stored("converted_values")
@dataclass(frozen=True, eq=False, kw_only=True)
class ConvertedValues(StorableValues):
    """The values (a * raw + b) / (c * raw + d). They are linear in the raw number if c is 0.

    Attributes:
        raw_range: The least and the greatest raw number. The denominator has no zero between them.
        float_bytes: The size of a raw floating-point number; 0 for integers.
        numerator: a and b.
        denominator: c and d.
    """

    raw_range: tuple[float, float]
    float_bytes: int = 0
    numerator: tuple[float, float] = (1.0, 0.0)
    denominator: tuple[float, float] = (0.0, 1.0)

    @property
    def step(self) -> float | None:
        if self.float_bytes or self.denominator[0]:
            return None
        return abs(self.numerator[0] / self.denominator[1])

    def _physical(self, raw: Floats) -> Floats:
        a, b = self.numerator
        c, d = self.denominator
        return (a * raw + b) / (c * raw + d)

    def _around(self, values: Floats) -> Floats:
        a, b = self.numerator
        c, d = self.denominator
        with np.errstate(over="ignore", divide="ignore"):  # at the ends of a floating-point type
            values = np.clip(values, *np.sort(self._physical(np.array(self.raw_range, dtype=float))))
            raw = np.clip((d * values - b) / (a - c * values), *self.raw_range)
            return self._physical(np.clip(self._raw_around(raw), *self.raw_range))

    def _raw_around(self, raw: Floats) -> Floats:
        if not self.float_bytes:
            return np.asarray(np.round(raw)[..., None] + np.arange(-2, 3))
        middle = np.asarray(raw).astype(f"f{self.float_bytes}")
        infinity = np.full_like(middle, np.inf)
        below = np.nextafter(middle, -infinity)
        above = np.nextafter(middle, infinity)
        in_order = [np.nextafter(below, -infinity), below, middle, above, np.nextafter(above, infinity)]
        return np.stack(in_order, axis=-1).astype(float)


@stored("listed_values")
@dataclass(frozen=True, eq=False, kw_only=True)
class ListedValues(StorableValues):
    """The values of a conversion by a table or a formula.

    Attributes:
        values: The physical value of every raw number, rising and without repeats.
    """

    values: Floats

    def _around(self, values: Floats) -> Floats:
        positions = np.asarray(np.searchsorted(self.values, values))[..., None] + np.arange(-2, 3)
        return np.asarray(self.values[np.clip(positions, 0, len(self.values) - 1)])
