"""The search for a sequence network's shape."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.networks.convlstm import ConvLSTM
from kennfeld.models.dynamic.networks.tcn import TCN
from kennfeld.models.dynamic.recipe import DynamicRecipe
from kennfeld.models.dynamic.trips import Trips
from kennfeld.solvers.genetic import Choice, Genetic, evolve

logger = logging.getLogger(__name__)


def _doubling(blocks: int) -> tuple[int, ...]:
    return tuple(2**block for block in range(blocks))


# For each kind, the settings that are searched, and the values that the genetic algorithm chooses from.
_CHOICES: dict[str, dict[str, tuple[Any, ...]]] = {
    "tcn": {
        "filters": (8, 16, 32),
        "kernel": (2, 3),
        "dilations": (None, _doubling(6), _doubling(8), _doubling(10)),
    },
    "convlstm": {
        "filters": (8, 12, 24),
        "kernel": (1, 3, 5),
        "stride": (1, 3, 5),
        "activation": ("relu", "softplus", "tanh"),
    },
}
# The shapes of the published comparison, with their values in the order of those settings.
PUBLISHED: dict[str, tuple[tuple[Any, ...], ...]] = {
    "tcn": (
        (128, 2, _doubling(6)),
        (64, 2, _doubling(6)),
        (32, 2, _doubling(6)),
        (32, 4, _doubling(6)),
        (32, 3, _doubling(6)),
        (32, 2, _doubling(5)),
        (64, 4, _doubling(6)),
        (64, 2, _doubling(7)),
        (81, 3, (1, 3, 9, 27, 81)),
    ),
    "convlstm": (
        (256, 20, 5, "softplus"),
        (256, 3, 5, "relu"),
        (256, 1, 5, "relu"),
        (128, 5, 5, "relu"),
        (128, 10, 1, "softplus"),
        (128, 20, 3, "softplus"),
        (128, 40, 5, "relu"),
        (64, 20, 3, "softplus"),
        (64, 20, 3, "relu"),
        (32, 20, 3, "relu"),
    ),
}


@stored("dynamic.search")
@dataclass(frozen=True, eq=False)
class Sweep:
    """The record of a search.

    Attributes:
        model: The best.
        shapes: Each that was tried, best first.
        errors: The free run's RMSE on the validation trips, in standard deviations of the outputs.
    """

    model: DynamicModel
    shapes: tuple[str, ...]
    errors: Floats


class SequenceSearch(DynamicRecipe):
    """Finds a TCN's or ConvLSTM's shape by the free run on its validation trips, the same for each.

    Attributes:
        network: Every setting that is not searched. With its `store`, a stopped search resumes.
        scheme: "published" trains the nine TCNs or ten ConvLSTMs of a published comparison.
        population: The shapes in each generation of the genetic algorithm.
        generations: How many generations follow the first.

    Example:
        >>> search = SequenceSearch(network=TCN(epochs=50), population=6)
        >>> search.scheme, search.network.epochs
        ('genetic', 50)

        Its `fit` is that of `TCN`, and trains up to twelve networks here.
    """

    network: TCN | ConvLSTM = Field(default=TCN(), discriminator="kind")
    scheme: Literal["genetic", "published"] = "genetic"
    population: int = Field(default=4, ge=4, le=1000)
    generations: int = Field(default=1, ge=0, le=1000)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        return self.sweep(trips, progress).model

    def sweep(self, trips: Trips, progress: Progress = silent) -> Sweep:
        """`fit_trips`, with the record of the search."""
        spread = np.maximum(np.nanstd(trips.y, axis=0), 1e-12)
        errors: dict[str, float] = {}
        best: DynamicModel | None = None

        def error_of(values: tuple[Any, ...]) -> float:
            nonlocal best
            shape = dict(zip(_CHOICES[self.network.kind], values, strict=True))
            model = self.network.model_copy(update=shape).fit_trips(trips, progress)
            error = float(np.mean(model.error / spread))
            if best is None or error < min(errors.values()):
                best = model
            settings = ", ".join(f"{key} {value}" for key, value in shape.items() if value is not None)
            logger.info("With %s, the validation error is %.4g", settings, error)
            errors[f"{settings}: {model.system.describe()}"] = error
            return error

        if self.scheme == "published":
            for values in PUBLISHED[self.network.kind]:
                error_of(values)
        else:
            self._evolve(error_of)
        assert best is not None
        ranked = sorted(errors, key=errors.__getitem__)
        return Sweep(model=best, shapes=tuple(ranked), errors=np.array([errors[shape] for shape in ranked]))

    def _evolve(self, error_of: Callable[[tuple[Any, ...]], float]) -> None:
        """Each gene is the position of a setting's value among its choices."""
        choices = list(_CHOICES[self.network.kind].values())

        def decoded(genome: Floats) -> tuple[Any, ...]:
            return tuple(values[int(gene)] for values, gene in zip(choices, genome, strict=True))

        evolve(
            lambda genomes: np.array([error_of(decoded(genome)) for genome in genomes]),
            [Choice(len(values)) for values in choices],
            Genetic(population=self.population, generations=self.generations),
            seed=self.seed,
        )
