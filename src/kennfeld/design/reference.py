"""The reference point, which is measured again and again to show noise and drift."""

from typing import Any

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.design.factors import Factor
from kennfeld.design.region import Region


class Reference(Settings):
    """The `reference` entry of `[design]`. A bare number is short for `repeats`.

    Attributes:
        repeats: How often it is run: first, last and evenly between.
        at: Its factor values. A factor that is left out takes the middle of its range. If all are left
            out and the middle is forbidden, the point lies at the middle of the allowed region.

    Example:
        >>> from kennfeld.design import Design
        >>> reference = Reference(repeats=2, at={"speed": 1500})
        >>> runs = Design(runs=4, factors={"speed": [1000, 3000]}, reference=reference).plan().runs
        >>> runs["speed"][runs["role"] == "reference"].tolist()
        [1500.0, 1500.0]
    """

    repeats: int = Field(ge=2, le=10_000)
    at: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, given: Any) -> Any:
        return {"repeats": given} if isinstance(given, int) else given

    def point(self, region: Region, sample: Floats) -> Floats:
        """The point, given a uniform sample of the region."""
        point = np.array([self._value(name, factor) for name, factor in region.factors.items()])
        if region.contains(point[None])[0]:
            return point
        if self.at:
            raise InputError(
                region.describe_violation(point), place="reference", remedy="move it with reference.at"
            )
        scaled = region.scaled(sample)
        distances_from_middle = np.linalg.norm(scaled - scaled.mean(axis=0), axis=1)
        return np.asarray(sample[distances_from_middle.argmin()])

    def _value(self, name: str, factor: Factor) -> float:
        wanted = self.at.get(name, (factor.low + factor.high) / 2)
        nearest = float(factor.nearest(np.array([wanted]))[0])
        if name in self.at and abs(nearest - wanted) > 1e-9 * (factor.high - factor.low):
            raise InputError(
                f"{name} cannot be set to {wanted:g}",
                place="reference",
                remedy=f"the nearest is {nearest:g}",
                value=wanted,
            )
        return nearest
