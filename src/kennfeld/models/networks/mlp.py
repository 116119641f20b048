"""A multilayer perceptron of a given shape."""

from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from kennfeld.core.arrays import Integers
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import parallel_map, team
from kennfeld.core.progress import Progress
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Training
from kennfeld.models.networks.layers import Activation, Architecture
from kennfeld.models.networks.network import network_fits
from kennfeld.models.networks.objective import Rows
from kennfeld.models.networks.recipe import PerceptronRecipe
from kennfeld.models.networks.trainer import Trained, TrainingProblem, require_size


class MLP(PerceptronRecipe):
    """A network with linear outputs, trained by Levenberg-Marquardt from a Nguyen-Widrow start.

    Attributes:
        hidden: The number of units in each hidden layer.
        activation: The activation function of all hidden layers, or one for each.
        epochs: The maximum number of epochs for one network.
        restarts: How many networks to train, each from its own start. Default: `ensemble`.
        ensemble: How many of the best of them are averaged.

    Example:
        >>> x = np.linspace(0, 3, 30)
        >>> model = MLP(hidden=(3,), epochs=20).fit({"x": x, "y": np.sin(x)}, inputs=["x"], outputs=["y"])
        >>> model.response("y").regressor.describe()
        'Network 1-3-1 tansig'
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["mlp"] = "mlp"
    hidden: tuple[PositiveInt, ...] = Field(default=(12, 12), min_length=1, max_length=20)
    activation: Activation | tuple[Activation, ...] = "tansig"
    epochs: PositiveInt = 300
    restarts: int | None = Field(default=None, ge=1, le=1000)
    ensemble: int = Field(default=1, ge=1, le=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.activation, tuple) and len(self.activation) != len(self.hidden):
            raise InputError(
                f"{len(self.hidden)} hidden layers cannot have {len(self.activation)} activations",
                remedy="give one for each, or a single name",
            )
        if self.restarts and self.restarts < self.ensemble:
            raise InputError(
                f"an ensemble of {self.ensemble} needs as many restarts", remedy="raise or remove restarts"
            )
        return self

    def architecture(self, inputs: int, outputs: int) -> Architecture:
        """The network for so many channels."""
        names = self.activation
        if isinstance(names, str):
            names = (names,) * len(self.hidden)
        return Architecture(inputs=inputs, hidden=self.hidden, activations=names, outputs=outputs)

    def check(self, training: Training) -> None:
        super().check(training)
        require_size(self.architecture(len(training.inputs), len(training.outputs)))

    def _fit_rows(self, rows: Rows, groups: Integers, workers: int | None, progress: Progress) -> list[Fit]:
        held = np.zeros(len(rows), dtype=bool)
        if self.trainer == "lm":
            held = self._validation_rows(rows, groups)
        problem = TrainingProblem(rows[~held], rows[held], self.patience)
        architecture = self.architecture(rows.x.shape[1], rows.y.shape[1])
        starts = [
            Trained.start(architecture, self.trainer, (self.seed, k))
            for k in range(self.restarts or self.ensemble)
        ]
        if len(starts) == 1:
            useful_threads = max(len(problem.rows.chunks()), architecture.size // 500)
            with team(workers, useful_threads) as spread:
                trained = [problem.train(starts[0], self.epochs, spread, progress)]
        else:
            work = partial(problem.train, epochs=self.epochs)
            trained = parallel_map(
                work, starts, workers=workers, label="Training", progress=progress, portable=True
            )
        return network_fits(best_networks(trained, self.ensemble), rows, held, np.arange(rows.x.shape[1]))


def best_networks(trained: list[Trained], count: int, max_error_ratio: float = 2) -> list[Trained]:
    """Up to `count` of least cost. One with far more than the best one's error would spoil their mean."""
    sound = [network for network in trained if network.cost < np.inf]
    if not sound:
        raise InputError(
            "the training diverged", remedy="check the responses for extreme values, or try another seed"
        )
    ranked = sorted(sound, key=lambda network: network.cost)[:count]
    return [network for network in ranked if _error(network) <= max_error_ratio * _error(ranked[0])]


def _error(network: Trained) -> float:
    """The mean squared error on the validation rows or, without any, on the training rows."""
    if len(network.validation_error):
        return network.cost
    return float(network.training_error[-1])
