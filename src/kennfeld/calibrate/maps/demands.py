"""Axes that are no inputs of the model, such as the torque that the driver demands.

With `torque == demand +- 1` among the limits, a table over such an axis is the inverse of the model. A row
of inputs holds the *demands* behind the model's own inputs, so formulas can name them. The regressors and
the measured region do not see them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.region.measured import MeasuredRegion


def demand_names(settings: Calibrate, inputs: Sequence[str]) -> list[str]:
    """The axes that are no inputs, but the mode, or named by the objective or a limit."""
    folded = {name.casefold() for name in inputs}
    others = [name for name in settings.axes if name.casefold() not in folded]
    return [name for name in others if name in settings.modes or name in settings.names_used]


@dataclass(frozen=True, eq=False)
class RegionWithDemands:
    """A measured region over rows that end with demands, which may take any value.

    Attributes:
        ends: The least and greatest breakpoint of each demand, shape (demands, 2).
    """

    region: MeasuredRegion
    ends: Floats

    @property
    def low(self) -> Floats:
        return np.append(self.region.low, self.ends[:, 0])

    @property
    def high(self) -> Floats:
        return np.append(self.region.high, self.ends[:, 1])

    @property
    def _width(self) -> int:
        return len(self.region.low)

    def contains(self, x: Floats) -> Flags:
        return self.region.contains(x[:, : self._width])

    def admits(self, x: Floats, free: Flags) -> Flags:
        if free[: self._width].all():
            return np.ones(len(x), dtype=bool)
        return self.region.admits(x[:, : self._width], free[: self._width])

    def nearest(self, x: Floats, free: Flags) -> Floats:
        nearest = self.region.nearest(x[:, : self._width], free[: self._width])
        return np.hstack([nearest, x[:, self._width :]])

    def planes(self, x: Floats, free: Flags) -> tuple[Floats, Floats]:
        normals, offsets = self.region.planes(x[:, : self._width], free[: self._width])
        return np.hstack([normals, np.zeros((len(x), len(self.ends)))]), offsets
