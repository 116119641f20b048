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
from kennfeld.models.dynamic.system import State, System
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.heat_network import CircuitRecipe


@stored("thermal.residual")
@dataclass(frozen=True, eq=False, repr=False)
class PhysicsPlusResidual(System):
    """The sum of a heat network, whose state is the first array, and a network that sees its outputs."""

    physics: System
    residual: System

    def describe(self) -> str:
        return f"{self.physics.describe()}, plus a {self.residual.describe()}"

    def start(self, initial: Array) -> State:
        return (*self.physics.start(initial), *self.residual.start(0 * initial))

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        first, base = self.physics.step(state[:1], inputs)
        rest, missed = self.residual.step(state[1:], inputs.__array_namespace__().concat([inputs, base]))
        return (*first, *rest), base + missed

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        base, variance = self.physics.run(initial, x)
        return base + self.residual.run(0 * initial, np.hstack([x, base]))[0], variance


class ResidualTCN(CircuitRecipe):
    """The fitted heat network plus a TCN of its errors. Unlike `Hybrid`, it does not conserve energy."""

    kind: Literal["residual"] = "residual"
    tcn: TCN = TCN()

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        trips.require_several()
        return self.improve(self.physics(trips, progress), trips, progress)

    def improve(self, physics: DynamicModel, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit_trips`, from the plain network that was fitted on the same trips."""
        missed = []
        for trip in trips.trips:
            base = physics.run(trip).values
            missed.append(replace(trip, x=np.hstack([trip.x, base]), y=trip.y - base))
        inputs = (*trips.inputs, *(Channel(f"{c.name} by physics", c.unit) for c in trips.outputs))
        tcn = (
            self.tcn
            if "seed" in self.tcn.model_fields_set
            else self.tcn.model_copy(update={"seed": self.seed})
        )
        learnt = tcn.fit_trips(replace(trips, inputs=inputs, trips=tuple(missed)), progress)
        system = PhysicsPlusResidual(physics.system, learnt.system)
        return DynamicModel.calibrated(system, trips, held_out_runs(system, tcn.split(trips)[1]))
