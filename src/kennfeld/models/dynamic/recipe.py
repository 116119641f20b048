"""What the recipes of all dynamic models share."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt

from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.models.base.training import DataWarning
from kennfeld.models.dynamic.lost_inputs import without_lost_inputs
from kennfeld.models.dynamic.memory import memory_warnings
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.spikes import without_spikes
from kennfeld.models.dynamic.timing import estimate_timing
from kennfeld.models.dynamic.trips import GAP_S, Sampling, Trips


class Signals(Settings):
    """What every section of a study that fits a dynamic model names.

    Attributes:
        inputs: The channels that the model is given at each step.
        outputs: Those that it predicts.
    """

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)


def usable_for_training(trips: Trips) -> Trips:
    """The stretches in which the inputs are known, without a sensor's spikes."""
    return without_spikes(without_lost_inputs(trips))


class DynamicRecipe(Settings):
    """Frozen settings, whose `fit` returns an immutable `DynamicModel`.

    Attributes:
        seed: The seed of every random choice, such as first weights and held-out trips.
    """

    seed: NonNegativeInt = 0

    def fit(
        self,
        logs: Any,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        step: float = 1.0,
        gap: float = GAP_S,
        time: str | None = None,
        progress: Progress = silent,
    ) -> DynamicModel:
        """Fit a model that runs free from the first reading of its outputs.

        Args:
            logs: Datasets, dicts or data frames, each with a clock. They may be unevenly sampled.
            inputs: The names of the channels that the model is given at each step.
            outputs: The names of those that it predicts.
            step: The model's time step, in seconds.
            gap: A longer silence in a log, in seconds, begins a new trip.
            time: The clock, if it is not named like one.
            progress: Called with the task, the steps done and their number.

        Returns:
            The model, in the units of the first log. A `DataWarning` names each stretch that is left out,
            and each output that settles more slowly than the model or the logs can show.
        """
        if not (0 < step < np.inf and gap > 0):
            raise InputError(f"step and gap must be positive numbers of seconds, not {step} and {gap}")
        sampling = Sampling(step=step, gap=gap, time=time)
        trips = usable_for_training(Trips.collect(logs, inputs, outputs, sampling))
        for note in trips.notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        model = self.fit_trips(trips, progress)
        for caution in self.cautions(model, trips):
            warnings.warn(caution, DataWarning, stacklevel=2)
        return model

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        raise NotImplementedError

    def cautions(self, model: DynamicModel, trips: Trips) -> list[str]:
        """A sentence for each output whose memory is longer than the fitted model's."""
        if np.isinf(model.system.memory).all():
            return []
        return memory_warnings(model, estimate_timing(trips.filled()), trips)


class AnySignalRecipe(DynamicRecipe):
    """A kind that knows no physics, so that all its knowledge of the dynamics comes from the logs."""

    def cautions(self, model: DynamicModel, trips: Trips) -> list[str]:
        """Also for each output whose memory is longer than the trips."""
        return memory_warnings(model, estimate_timing(trips.filled()), trips)
