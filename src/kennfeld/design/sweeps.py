"""Plans of sweeps: the design places the operating points, and one factor is stepped through at each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.settings import Settings
from kennfeld.design.region import Region

MIN_POINTS = 3
DEFAULT_POINTS = 9

_TRIALS = 101  # values of the swept factor, among which the allowed stretch is sought


class SweepPlan(Settings):
    """The `sweep` entry of `[design]`. A bare name is short for `over`.

    Attributes:
        over: The factor to sweep. Each sweep spans as much of its range as the constraints allow.
        points: The runs of each sweep, evenly spaced. Default: 9, or the factor's levels if it has some.
        direction: The direction in which the factor moves. A rising spark advance starts far from knock.

    Example:
        >>> from kennfeld.design import Design
        >>> factors = {"speed": [1000, 3000], "spark": [0, 30]}
        >>> design = Design(runs=5, factors=factors, sweep=SweepPlan(over="spark", points=4))
        >>> design.plan().runs["spark"][:5].tolist()
        [0.0, 10.0, 20.0, 30.0, 0.0]
    """

    over: str
    points: int | None = Field(default=None, ge=MIN_POINTS, le=1000)
    direction: Literal["rising", "falling"] = "rising"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"over": given} if isinstance(given, str) else given


@dataclass(frozen=True, eq=False)
class SweepRoom:
    """How far a sweep can go at each operating point.

    Attributes:
        region: Of all factors, the swept one included.
    """

    sweep: SweepPlan
    region: Region

    @property
    def column(self) -> int:
        """The position of the swept factor among all."""
        return list(self.region.factors).index(self.sweep.over)

    @property
    def points(self) -> int:
        """The runs of a sweep, unless the constraints leave fewer of the factor's levels."""
        factor = self.region.factors[self.sweep.over]
        return self.sweep.points or len(factor.choices) or int(min(DEFAULT_POINTS, factor.count))

    def operating_region(self) -> Region:
        """That of the other factors, less the points at which the constraints leave no room for a sweep."""
        region = self.region
        over = self.sweep.over
        limits = [limit for limit in region.limits if over not in limit.excess.names]
        full_load = region.full_load
        if full_load and over in (full_load.factor, full_load.over):
            full_load = None
        further = []
        if len(limits) < len(region.limits) or full_load is not region.full_load:
            further = [(f"the room for a sweep of {over}", self._shortfall)]
        return Region(
            factors={name: factor for name, factor in region.factors.items() if name != over},
            limits=limits,
            full_load=full_load,
            boundary=region.boundary,
            boundary_factors=region.boundary_factors,
            notes=region.notes,
            further=further,
        )

    def operating_points(self, runs: Floats) -> Floats:
        """The different settings of the other factors among these runs."""
        return np.unique(np.delete(runs, self.column, axis=1), axis=0)

    def at_random_places(self, operating_points: Floats, rng: np.random.Generator) -> Floats:
        """Each operating point with an allowed value of the swept factor."""
        allowed = self._allowed(operating_points)
        values = self._trials[np.argmax(allowed * (1 + rng.random(allowed.shape)), axis=1)]
        return np.insert(operating_points, self.column, values, axis=1)

    def _shortfall(self, values: Mapping[str, Floats]) -> Floats:
        """Positive where there is no room for a sweep: by how many values it is too short."""
        operating_points = np.column_stack(list(values.values()))
        has_levels = bool(self.region.factors[self.sweep.over].choices)
        needed = self.sweep.points or (MIN_POINTS if has_levels else self.points)
        lengths = _stretch_lengths(self._allowed(operating_points))
        return np.asarray(needed - lengths.max(axis=1), dtype=float)

    def runs(self, operating_point: Floats) -> Floats:
        """The sweep at one operating point, over the longest unbroken stretch that is allowed."""
        factor = self.region.factors[self.sweep.over]
        lengths = _stretch_lengths(self._allowed(operating_point[None]))[0]
        last = int(lengths.argmax())
        stretch = self._trials[last + 1 - int(lengths[last]) : last + 1]
        if factor.choices:
            values = stretch[np.unique(np.linspace(0, len(stretch) - 1, self.points).round().astype(int))]
        else:
            values = factor.nearest(np.linspace(stretch[0], stretch[-1], self.points))
        if self.sweep.direction == "falling":
            values = values[::-1]
        runs = np.insert(np.tile(operating_point, (len(values), 1)), self.column, values, axis=1)
        # A forbidden band may be narrow enough to lie between two trials.
        return runs[replace(self.region, boundary=None).contains(runs)]

    @property
    def _trials(self) -> Floats:
        factor = self.region.factors[self.sweep.over]
        if factor.choices:
            return np.array(factor.choices)
        return np.unique(factor.between(np.linspace(0, 1, max(_TRIALS, 2 * self.points))))

    def _allowed(self, operating_points: Floats) -> Flags:
        """Shape (operating points, trials)."""
        trials = self._trials
        repeated = np.repeat(operating_points, len(trials), axis=0)
        points = np.insert(repeated, self.column, np.tile(trials, len(operating_points)), axis=1)
        # The boundary is slow to test, and says nothing of the swept factor.
        return replace(self.region, boundary=None).contains(points).reshape(-1, len(trials))


def _stretch_lengths(allowed: Flags) -> Floats:
    """For each entry, how many in its row are true without a break up to it."""
    counts = np.cumsum(allowed, axis=1)
    return np.asarray(counts - np.maximum.accumulate(np.where(allowed, 0, counts), axis=1))
