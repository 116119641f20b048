"""The reference point, which is measured again and again to show noise and drift."""

from typing import Any

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.design.region import Region


class Reference(Settings):
    """The `reference` entry of `[design]`. A bare number is short for `repeats`.

    Attributes:
        repeats: How often it is run: first, last and evenly between.
        at: Its factor values. A factor that is left out takes the middle of its range. If all are left
            out and the middle is forbidden, the point lies at the middle of the allowed region.
    """

    repeats: int = Field(ge=2, le=10_000)
    at: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, given: Any) -> Any:
        return {"repeats": given} if isinstance(given, int) else given

    def point(self, region: Region, pool: Floats) -> Floats:
        """The point, given a uniform sample of the region."""
        values = []
        for name, factor in region.factors.items():
            wanted = np.array([self.at.get(name, (factor.low + factor.high) / 2)])
            values.append(value := factor.nearest(wanted)[0])
            if name in self.at and abs(value - wanted[0]) > 1e-9 * (factor.high - factor.low):
                raise InputError(
                    f"reference: {name} cannot be set to {wanted[0]:g}; the nearest is {value:g}"
                )
        point = np.array(values)
        if region.contains(point[None])[0]:
            return point
        if self.at:
            raise InputError(f"reference: {region.objection(point)}; move it with reference.at")
        scaled = region.scaled(pool)
        return np.asarray(pool[np.linalg.norm(scaled - scaled.mean(axis=0), axis=1).argmin()])
