"""What a test bench adds to the true values: noise, drift and lost runs."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.settings import Settings


class Noise(Settings):
    """The standard deviation of a bench reading, in two independent parts.

    Attributes:
        relative: A share of the value.
        absolute: A part in the output's unit.
    """

    relative: float = Field(default=0.0, ge=0)
    absolute: float = Field(default=0.0, ge=0)


class Bench(Settings):
    """The faults of a virtual bench. By default it has none.

    Attributes:
        noise: A factor on the standard deviations in the engine's `[noise]`; 1 is a good bench.
        drift: How many of those standard deviations each reading moves from the first run to the last.
        failure_rate: The chance that a run is lost.

    Example:
        >>> from kennfeld.engines import load
        >>> repeats = {"speed": [3000] * 100, "manifold_pressure": 80}
        >>> torque = load("si").measure(repeats, Bench(noise=1), seed=0).data["torque"]
        >>> round(float(torque.std()), 1)  # Nm
        0.2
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
            rng = np.random.default_rng([seed, *name.encode()])
            direction = rng.choice([-1, 1])
            trend = direction * self.drift * np.linspace(0, 1, count)
            gain, offset = trend + self.noise * rng.standard_normal((count, 2)).T
            # The exponential keeps a positive reading positive at any noise.
            readings[name] = truth[name] * np.exp(level.relative * gain) + level.absolute * offset
        lost = np.random.default_rng(seed).random(count) < self.failure_rate
        return readings, lost
