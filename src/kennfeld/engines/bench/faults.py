"""What a test bench does to the truth."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.settings import Settings
from kennfeld.engines.virtual.constants import Noise


class Bench(Settings):
    """The faults of a virtual bench. By default it has none.

    Attributes:
        noise: A factor on the standard deviations in the engine's `[noise]`; 1 is a good bench.
        drift: How many of those standard deviations each reading moves from the first run to the last.
        failure_rate: The chance that a run is lost.
    """

    noise: float = Field(default=0.0, ge=0)
    drift: float = Field(default=0.0, ge=0)
    failure_rate: float = Field(default=0.0, ge=0, lt=1)

    def disturb(
        self, truth: Mapping[str, Floats], levels: Mapping[str, Noise], seed: int
    ) -> tuple[dict[str, Floats], Flags]:
        """The readings as this bench records them, and which runs it loses."""
        count = len(next(iter(truth.values())))
        readings = dict(truth)
        for name, level in levels.items():
            # A stream for each reading, so that editing one level leaves the other readings as they were.
            random = np.random.default_rng([seed, *name.encode()])
            trend = random.choice([-1, 1]) * self.drift * np.linspace(0, 1, count)
            gain, offset = trend + self.noise * random.standard_normal((count, 2)).T
            # The exponential keeps a positive reading positive at any noise.
            readings[name] = truth[name] * np.exp(level.relative * gain) + level.absolute * offset
        return readings, np.random.default_rng(seed).random(count) < self.failure_rate
