"""A TCN that is given the heat network's prediction, and learns what that misses."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.held_out import held_out_runs
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.networks.tcn import TCN
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Trips
from kennfeld.models.protocol import State
from kennfeld.thermal.heat_network import CircuitRecipe


@stored("thermal.residual")
@dataclass(frozen=True, eq=False, repr=False)
class PhysicsPlusResidual(DynamicSystem):
    """The sum of a heat network, whose state is the first array, and a network that sees its outputs.

    The heat network starts at the reading, so the residual starts at zero.
    """

    physics: DynamicSystem
    residual: DynamicSystem

    def describe(self) -> str:
        return f"{self.physics.describe()}, plus a {self.residual.describe()}"

    def start(self, initial: Array) -> State:
        return (*self.physics.start(initial), *self.residual.start(0 * initial))

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        physics_state, by_physics = self.physics.step(state[:1], inputs)
        residual_state, residual = self.residual.step(state[1:], xp.concat([inputs, by_physics]))
        return (*physics_state, *residual_state), by_physics + residual

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        by_physics, variance = self.physics.run(initial, x)
        residual, _ = self.residual.run(0 * initial, np.hstack([x, by_physics]))
        return by_physics + residual, variance


class ResidualTCN(CircuitRecipe):
    """The fitted heat network plus a TCN of its errors. Unlike `Hybrid`, it does not conserve energy.

    Attributes:
        tcn: The network of the errors. Unless it has a seed of its own, it takes this recipe's.

    Example:
        >>> ResidualTCN(tcn=TCN(filters=8, epochs=100)).tcn.filters
        8

        Its `fit` is that of `HeatNetwork`, and needs at least two trips.
    """

    kind: Literal["residual"] = "residual"
    tcn: TCN = TCN()

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        trips.require_several()
        return self.improve(self.physics(trips, progress), trips, progress)

    def improve(self, physics: DynamicModel, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit_trips`, from the plain network that was fitted on the same trips."""
        tcn = self.tcn
        if "seed" not in tcn.model_fields_set:
            tcn = tcn.model_copy(update={"seed": self.seed})
        residual = tcn.fit_trips(_residual_trips(physics, trips), progress)
        system = PhysicsPlusResidual(physics=physics.system, residual=residual.system)
        _, held_out = tcn.split(trips)
        return DynamicModel.calibrated(system, trips, held_out_runs(system, held_out))


def _residual_trips(physics: DynamicModel, trips: Trips) -> Trips:
    """With the heat network's outputs as further inputs, and its errors as the outputs."""
    residuals = []
    for trip in trips.trips:
        by_physics = physics.run(trip).values
        residuals.append(replace(trip, x=np.hstack([trip.x, by_physics]), y=trip.y - by_physics))
    predictions = (Channel(f"{channel.name} by physics", channel.unit) for channel in trips.outputs)
    return replace(trips, inputs=(*trips.inputs, *predictions), trips=tuple(residuals))
