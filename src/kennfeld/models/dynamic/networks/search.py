"""The search for a sequence network's shape."""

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

_TO_32 = (1, 2, 4, 8, 16, 32)
_KEYS = {"tcn": ("filters", "kernel", "dilations"), "convlstm": ("filters", "kernel", "stride", "activation")}
PUBLISHED: dict[str, tuple[tuple[Any, ...], ...]] = {
    "tcn": (
        (128, 2, _TO_32), (64, 2, _TO_32), (32, 2, _TO_32), (32, 4, _TO_32), (32, 3, _TO_32),
        (32, 2, _TO_32[:-1]), (64, 4, _TO_32), (64, 2, (*_TO_32, 64)), (81, 3, (1, 3, 9, 27, 81)),
    ),
    "convlstm": (
        (256, 20, 5, "softplus"), (256, 3, 5, "relu"), (256, 1, 5, "relu"), (128, 5, 5, "relu"),
        (128, 10, 1, "softplus"), (128, 20, 3, "softplus"), (128, 40, 5, "relu"), (64, 20, 3, "softplus"),
        (64, 20, 3, "relu"), (32, 20, 3, "relu"),
    ),
}  # fmt: skip
_OPTIONS: dict[str, tuple[tuple[Any, ...], ...]] = {
    "tcn": ((8, 16, 32), (2, 3), (None, *(tuple(2**k for k in range(blocks)) for blocks in (6, 8, 10)))),
    "convlstm": ((8, 12, 24), (1, 3, 5), (1, 3, 5), ("relu", "softplus", "tanh")),
}


@stored("dynamic.search")
@dataclass(frozen=True, eq=False)
class Sweep:
    """The best model, and each shape that was tried, best first.

    Attributes:
        errors: The free run's RMSE on the validation trips, in standard deviations of the outputs.
    """

    model: DynamicModel
    shapes: tuple[str, ...]
    errors: Floats


class SequenceSearch(DynamicRecipe):
    """Finds a TCN's or ConvLSTM's shape by the free run on its validation trips, the same for each.

    Attributes:
        network: Every setting that is not searched. With its `store`, a stopped search resumes.
        scheme: "published" trains the nine TCNs or ten ConvLSTMs of the paper's sweep.
        generations: After the first.
    """

    network: TCN | ConvLSTM = Field(default=TCN(), discriminator="kind")
    scheme: Literal["genetic", "published"] = "genetic"
    population: int = Field(default=4, ge=4, le=1000)
    generations: int = Field(default=1, ge=0, le=1000)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        return self.sweep(trips, progress).model

    def sweep(self, trips: Trips, progress: Progress = silent) -> Sweep:
        """`fit_trips`, with the record of the search."""
        kind, is_published = self.network.kind, self.scheme == "published"
        rows, options, spread = PUBLISHED[kind], _OPTIONS[kind], np.maximum(np.nanstd(trips.y, axis=0), 1e-12)
        costs: dict[str, float] = {}
        best: list[DynamicModel] = []

        def cost(genome: Floats) -> float:
            genes = genome.astype(int).tolist()
            values = rows[genes[0]] if is_published else [o[k] for o, k in zip(options, genes, strict=True)]
            shape = dict(zip(_KEYS[kind], values, strict=True))
            model = self.network.model_copy(update=shape).fit_trips(trips, progress)
            error = float(np.mean(model.error / spread))
            if error < min(costs.values(), default=np.inf):
                best[:] = [model]
            named = ", ".join(f"{key} {value}" for key, value in shape.items() if value)
            costs[f"{named}: {model.system.describe()}"] = error
            return error

        sizes = (len(rows), 0) if is_published else (self.population, self.generations)
        evolve(
            lambda genomes: np.array([cost(genome) for genome in genomes]),
            [Choice(len(choices)) for choices in ([rows] if is_published else options)],
            Genetic(population=sizes[0], generations=sizes[1]),
            seed=self.seed,
            start=np.arange(len(rows), dtype=float)[:, None] if is_published else None,
        )
        ranked = sorted(costs, key=costs.__getitem__)
        return Sweep(best[0], tuple(ranked), np.array([costs[shape] for shape in ranked]))
