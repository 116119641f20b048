"""Fitting a heat network's constants to logs, through the simulation."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.held_out import HeldOutRun
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.recipe import DynamicRecipe
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.cooling_circuit import Roles, cooling_circuit
from kennfeld.thermal.fitting import Mismatch, moved, paces
from kennfeld.thermal.system import CircuitSystem
from kennfeld.thermal.units import celsius_lines, converted_formulas

_LOST, _RESCUES = 0.5, 3  # a fit that misses by this share of the readings' spread looks further afield


class CircuitRecipe(DynamicRecipe):
    """A recipe with a heat network in it.

    Attributes:
        network: The circuit. Default: that of a car, from the `roles`.
    """

    network: Circuit | None = None
    roles: Roles = Roles()

    @model_validator(mode="after")
    def _one_circuit(self) -> Self:
        if self.network and self.roles != Roles():
            raise InputError("roles build the usual circuit, and network declares another; keep one")
        return self

    def guess(self, trips: Trips) -> CircuitSystem:
        """The network with its first guesses, for filled trips."""
        circuit = self.network or cooling_circuit(self.roles, trips)
        inputs, outputs = (tuple(c.name for c in channels) for channels in (trips.inputs, trips.outputs))
        circuit.check(inputs, outputs)
        around = [inputs.index(name) for name in circuit.surroundings]
        celsius = celsius_lines(trips.outputs, trips.y)
        celsius |= celsius_lines([trips.inputs[k] for k in around], trips.x[:, around])
        return CircuitSystem(
            declaration=circuit.model_dump_json(),
            inputs=inputs,
            outputs=outputs,
            celsius=celsius,
            seconds=trips.sampling.step,
            constants=circuit.guesses(),
            # The usual circuit only multiplies channels, and scales its guesses to their numbers.
            conversions=converted_formulas(circuit, trips) if self.network else {},
        )

    def physics(self, trips: Trips, progress: Progress) -> DynamicModel:
        """The plain network of this recipe, fitted."""
        return HeatNetwork(network=self.network, roles=self.roles).fit_trips(trips, progress)


class HeatNetwork(CircuitRecipe):
    """A lumped heat network, whose positive constants are fitted so that its free runs match the logs.

    Attributes:
        epochs: The most steps of Levenberg-Marquardt.
    """

    kind: Literal["physics"] = "physics"
    epochs: PositiveInt = 40

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        mismatch = Mismatch.of(self.guess(filled := trips.filled()), filled)
        if not np.isfinite(mismatch.loss(x := np.zeros(len(mismatch.names)))):
            raise InputError("the network's first guesses give no finite temperatures; check its formulas")
        x = mismatch.minimum(x, self.epochs, progress)
        for _ in range(_RESCUES):
            if mismatch.rms(x) < _LOST * mismatch.spread or (jumped := mismatch.jump(x)) is None:
                break
            x = mismatch.minimum(jumped, self.epochs, progress)
        while (sharper := mismatch.sharpened(x)).weight > 4 * mismatch.weight:
            mismatch, x = sharper, sharper.minimum(x, self.epochs, progress)
        spread, errors = mismatch.jackknife(x)
        constants = {name: float(v) for name, v in moved(mismatch.network, mismatch.names, x).items()}
        uncertainty = dict(zip(mismatch.names, (spread * paces(mismatch.names)).tolist(), strict=True))
        network = replace(mismatch.network.with_constants(constants), uncertainty=uncertainty)
        runs = [
            HeldOutRun(trip, trip.y + mismatch.lanes.of_trip(errors, position)[: len(trip.y)])
            for position, trip in enumerate(filled.trips)
        ]
        return DynamicModel.calibrated(network, trips, runs)
