"""The role of each model input, and the values that it may take. Points and maps share both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import Derivation
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.scope import match_name
from kennfeld.core.maps import round_to_step
from kennfeld.core.storable import StorableValues

STEP_TOLERANCE = 1e-9  # in steps: 0.3 / 0.1 must count as 3

_FAR_OUTSIDE = 0.1  # of an input's range: so far beyond the runs, no measured region reaches
_MAX_LISTED_VALUES = 100_000


def assign_roles(roles: Mapping[str, Iterable[str]], inputs: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the positions among `inputs` of the names that the settings give it.

    Raises:
        InputError: If a name is no input, or has two roles.
    """
    role_of: dict[str, str] = {}
    columns: dict[str, list[int]] = {}
    for role, names in roles.items():
        columns[role] = []
        for given in names:
            with located(role):
                name = match_name(given, inputs, "an input")
            if name in role_of:
                raise InputError(f'"{name}" is in both {role_of[name]} and {role}; keep one')
            role_of[name] = role
            columns[role].append(inputs.index(name))
    return columns


def category_levels(derivations: Iterable[Derivation]) -> dict[str, tuple[float, ...]]:
    """By channel, the numbers that stand for its words. Nothing between those can be set."""
    return {
        derivation.channel.name: tuple(sorted(value for _, value in derivation.categories))
        for derivation in derivations
        if derivation.categories
    }


def require_category(what: str, value: float, levels: Sequence[float] | None) -> None:
    """Refuse a value between two categories. `levels` is None for an input that has none."""
    if levels and value not in levels:
        raise InputError(
            f"{what} is not one of its categories",
            value=value,
            remedy=f"choose from {', '.join(f'{level:g}' for level in levels)}",
        )


def far_outside(points: Floats, low: Floats, high: Floats) -> Flags:
    """The points that are outside the measured region, whatever its shape within these ranges."""
    margin = _FAR_OUTSIDE * (high - low)
    return np.asarray(((points < low - margin) | (points > high + margin)).any(axis=1))


@dataclass(frozen=True)
class AllowedValues:
    """What the settings allow an input to be, in its unit.

    Attributes:
        range: The least and the greatest value.
        resolution: Every value is a multiple of it.
        levels: Only these values.
        storable: What the ECU can store, if an A2L file says so.
    """

    range: tuple[float, float] | None = None
    resolution: float | None = None
    levels: tuple[float, ...] | None = None
    storable: StorableValues | None = None

    @property
    def ends(self) -> tuple[float, float]:
        """The range; infinite if none is given."""
        low, high = self.range or (-np.inf, np.inf)
        if self.storable:
            return max(low, self.storable.ends[0]), min(high, self.storable.ends[1])
        return low, high

    @property
    def is_discrete(self) -> bool:
        return bool(self.levels or self.resolution)

    def narrowed(self, low: Any, high: Any) -> tuple[Any, Any]:
        """These bounds, cut to the range."""
        return np.maximum(self.ends[0], low), np.minimum(self.ends[1], high)

    def on_steps(self, low: Any, high: Any) -> tuple[Any, Any]:
        """These bounds, moved inwards to multiples of the resolution, or to storable values."""
        step = self.resolution
        if step:
            low, high = inwards_to_steps(np.asarray(low), np.asarray(high), np.asarray(step))
            return self.rounded(low), self.rounded(high)
        if self.storable:
            is_empty = low > high
            low = np.where(is_empty, low, self.storable.at_or_above(low))
            high = np.where(is_empty, high, self.storable.at_or_below(high))
        return low, high

    def rounded(self, values: Floats) -> Floats:
        """The nearest levels, or multiples of the resolution."""
        if self.levels:
            levels = np.sort(self.levels)
            return np.asarray(levels[np.searchsorted(midpoints(levels), values)])
        if self.resolution:
            values = round_to_step(values, self.resolution)
        if self.storable:
            is_within = (self.storable.ends[0] <= values) & (values <= self.storable.ends[1])
            if self.resolution:  # a bound beyond the ends must stay there, so that it is seen to be empty
                return np.where(is_within, self.storable.nearest(values), values)
            return self.storable.nearest(values)
        return values

    def listed(self, low: float, high: float) -> Floats:
        """Within these bounds and rising: all values of a discrete input, or the ends of a continuous one."""
        low, high = self.narrowed(low, high)
        values = np.unique(self.levels or (low, high))
        step = self.resolution
        if step:
            if (high - low) / step > _MAX_LISTED_VALUES:
                raise InputError(f"the resolution gives more than {_MAX_LISTED_VALUES:,} values; remove it")
            multiples = np.arange(np.floor(low / step), np.ceil(high / step) + 1)
            values = round_to_step(multiples * step, step)
        return np.asarray(values[(low <= values) & (values <= high)])


def inwards_to_steps(low: Floats, high: Floats, step: Floats) -> tuple[Floats, Floats]:
    """The bounds moved inwards to multiples of `step`, where that is not zero."""
    has_step = step > 0
    size = np.where(has_step, step, 1)
    raised = np.ceil(low / size - STEP_TOLERANCE) * size
    lowered = np.floor(high / size + STEP_TOLERANCE) * size
    return np.where(has_step, raised, low), np.where(has_step, lowered, high)


def midpoints(values: Floats) -> Floats:
    """Halfway between each two neighbours."""
    return (values[1:] + values[:-1]) / 2
