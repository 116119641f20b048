"""What the data-driven kinds share: folds, the outputs' timing, and ensembles of one member per fold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.floor import Floor
from kennfeld.models.dynamic.folds import Folds
from kennfeld.models.dynamic.held_out import HeldOutFit
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.recipe import AnySignalRecipe
from kennfeld.models.dynamic.signals import Standardisation
from kennfeld.models.dynamic.timing import Timing, estimate_timing
from kennfeld.models.dynamic.trips import Trips

DEFAULT_FOLDS = 5

_MIN_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class FoldedTrips:
    """Filled trips, with what every kind needs to know about them."""

    trips: Trips
    folds: Folds
    timing: tuple[Timing, ...]

    @classmethod
    def of(cls, trips: Trips, folds: int, seed: int) -> "FoldedTrips":
        """Fill the trips, deal them into folds, and estimate the outputs' timing."""
        filled = trips.filled()
        return cls(trips=filled, folds=Folds.of(filled, folds, seed), timing=estimate_timing(filled))

    @cached_property
    def inputs(self) -> Standardisation:
        """The scaling of the inputs."""
        return Standardisation.of(self.trips.x)

    @cached_property
    def outputs(self) -> Standardisation:
        """The scaling of the outputs."""
        return Standardisation.of(self.trips.y)

    @cached_property
    def floor(self) -> Floor:
        """Which outputs cannot be negative."""
        return Floor.of(self.trips, self.outputs, self.timing)

    @property
    def rows(self) -> int:
        """The number of steps in all trips."""
        return sum(len(trip.x) for trip in self.trips.trips)

    @property
    def time_constants(self) -> Floats:
        """Those of the outputs, in steps."""
        return np.array([timing.time_constant for timing in self.timing])

    @property
    def usual_errors(self) -> Array:
        """For each output, the RMS error of a plain delay and lag, in its standard deviations."""
        return np.array([max(timing.error, _MIN_ERROR) for timing in self.timing], dtype=np.float32)

    def folds_of(self, output: int) -> Folds:
        """The folds in which this output's errors are about independent."""
        return self.folds.coarse() if self.timing[output].is_slow else self.folds

    def readings(self) -> list[Floats]:
        """Each trip's outputs, standardised."""
        return [self.outputs.standardised(trip.y) for trip in self.trips.trips]

    def with_outputs(self, positions: tuple[int, ...]) -> "FoldedTrips":
        """The same for only these outputs."""
        timing = tuple(self.timing[position] for position in positions)
        return replace(self, trips=self.trips.with_outputs(positions), timing=timing)


class FoldedRecipe(AnySignalRecipe):
    """A kind that is fitted once without each fold, and so has held-out free runs of all trips.

    Attributes:
        folds: The number of folds, which is also that of an ensemble's members.
    """

    folds: int = Field(default=DEFAULT_FOLDS, ge=2, le=20)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        folded = FoldedTrips.of(trips, self.folds, self.seed)
        fit = self.fit_folds(folded, progress)
        model = DynamicModel.calibrated(fit.system, trips, fit.runs(folded.trips))
        # These kinds are for any signal, and most inputs that move with an output are its cause.
        return replace(model, commands=(), is_checked_for_commands=False)

    def fit_folds(self, folded: FoldedTrips, progress: Progress) -> HeldOutFit:
        """The system, and its held-out free runs."""
        raise NotImplementedError


def mean_and_variance(members: Array) -> tuple[Array, Array]:
    """Over the first axis."""
    xp = members.__array_namespace__()
    mean = xp.sum(members, axis=0) / len(members)
    return mean, xp.sum((members - mean) ** 2, axis=0) / len(members)


def one_step_later(variance: Floats) -> Floats:
    """A state holds the variance of the step before it, and the first state holds none."""
    return np.concatenate([np.zeros_like(variance[:1]), variance[:-1]])
