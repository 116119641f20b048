"""A factor of a test plan, and the values that the bench can set it to."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.maps import round_to_step
from kennfeld.core.settings import Settings

_SLACK = 1e-9  # in steps: 0.3 / 0.1 must count as 3


class Factor(Settings):
    """One entry of `[design.factors]`. A bare `[low, high]` is short for `range`.

    Attributes:
        range: The minimum and the maximum. No run lies outside them.
        levels: The only values allowed; or, with `range`, how many to space evenly over it.
        unit: Shown in the run sheet. Existing runs and a measured boundary are converted to it.
        resolution: The actuator's step. Every value is a multiple of it.

    Example:
        >>> Factor(range=(0, 10), levels=4, resolution=0.5, unit="deg").choices
        (0.0, 3.5, 6.5, 10.0)
    """

    range: tuple[float, float] | None = None
    levels: int | tuple[float, ...] | None = None
    unit: str = ""
    resolution: float | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        if len(given) != 2:
            raise InputError(f"{list(given)} is not [low, high]; write {{ levels = {list(given)} }}")
        return {"range": given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_list = isinstance(self.levels, tuple)
        has_range = self.range is not None
        if has_list == has_range:
            raise InputError("give either range = [low, high] or a list of levels")
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(f"range {list(self.range)} must rise", remedy="write [low, high]")
        if isinstance(self.levels, tuple):
            self._check_listed_levels(self.levels)
        else:
            self._check_level_count(self.levels)
        return self

    def _check_listed_levels(self, levels: tuple[float, ...]) -> None:
        if len(levels) < 2 or len(set(levels)) < len(levels):
            raise InputError(f"levels {list(levels)} must be two or more different values")
        if self.resolution is None:
            return
        for level in levels:
            if abs(math.remainder(level / self.resolution, 1)) > _SLACK:
                raise InputError(
                    f"level {level:g} is no multiple of the resolution {self.resolution:g}",
                    remedy="change either",
                )

    def _check_level_count(self, levels: int | None) -> None:
        if levels is not None and levels < 2:
            raise InputError(f"levels = {levels} is too few", remedy="use at least 2")
        needed = levels or 2
        if self.resolution and (self.high - self.low) / self.resolution < needed - 1 - _SLACK:
            raise InputError(
                f"the range holds fewer than {needed} multiples of the resolution {self.resolution:g}",
                remedy="widen the range or use a finer resolution",
            )

    @cached_property
    def low(self) -> float:
        """The minimum value that can be set."""
        if self.range is None:
            return self.choices[0]
        if self.resolution is None:
            return self.range[0]
        steps = math.ceil(self.range[0] / self.resolution - _SLACK)
        return float(self._rounded(np.array([steps * self.resolution]))[0])

    @cached_property
    def high(self) -> float:
        """The maximum value that can be set."""
        if self.range is None:
            return self.choices[-1]
        if self.resolution is None:
            return self.range[1]
        steps = math.floor(self.range[1] / self.resolution + _SLACK)
        return float(self._rounded(np.array([steps * self.resolution]))[0])

    @cached_property
    def choices(self) -> tuple[float, ...]:
        """The levels, rising. Empty for a factor without levels."""
        if not isinstance(self.levels, int):
            return tuple(sorted(self.levels or ()))
        # Without rounding errors, so that the run sheet shows 0.3 and 0.
        even = [float(f"{value:.14g}") for value in np.linspace(self.low, self.high, self.levels)]
        is_zero = np.abs(even) < 1e-14 * (self.high - self.low)
        return tuple(self._rounded(np.where(is_zero, 0, even)).tolist())

    @property
    def count(self) -> float:
        """How many values can be set; infinite without levels or a resolution."""
        if self.choices:
            return len(self.choices)
        if self.resolution is None:
            return math.inf
        return round((self.high - self.low) / self.resolution) + 1

    def nearest(self, values: Floats) -> Floats:
        """The nearest values that can be set."""
        if self.choices:
            levels = np.array(self.choices)
            midpoints = (levels[1:] + levels[:-1]) / 2
            return np.asarray(levels[np.searchsorted(midpoints, values)])
        return np.clip(self._rounded(values), self.low, self.high)

    def between(self, shares: Floats) -> Floats:
        """The values that can be set nearest to these shares of the way from `low` to `high`."""
        return self.nearest(self.low * (1 - shares) + self.high * shares)

    def at(self, shares: Floats) -> Floats:
        """Map shares in [0, 1] to values, giving every value that can be set an equal part."""
        if not math.isfinite(self.count):
            return self.between(shares)
        index = np.clip(np.floor(shares * self.count), 0, self.count - 1)
        if self.choices:
            return np.asarray(np.take(self.choices, index.astype(int)))
        return self.nearest(self.low + index * (self.resolution or 0))

    def _rounded(self, values: Floats) -> Floats:
        if not self.resolution:
            return values
        # Writing a decimal is slow, so each multiple is written once.
        steps, inverse = np.unique(np.floor(values / self.resolution + 0.5), return_inverse=True)
        return np.asarray(round_to_step(steps * self.resolution, self.resolution)[inverse])
