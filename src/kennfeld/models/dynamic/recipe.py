"""What the recipes of all dynamic models share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.trips import GAP_S, Sampling, Trips


class DynamicRecipe(Settings):
    """Frozen settings, whose `fit` returns an immutable `DynamicModel`.

    Attributes:
        seed: Of every random choice, such as first weights and held-out trips.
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
            The model, in the units of the first log.
        """
        if not (0 < step < np.inf and gap > 0):
            raise InputError(f"step and gap must be positive numbers of seconds, not {step} and {gap}")
        sampling = Sampling(step=step, gap=gap, time=time)
        return self.fit_trips(Trips.collect(logs, inputs, outputs, sampling), progress)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        raise NotImplementedError
