"""The recipe of a plain heat network, whose constants are fitted to logs through the simulation."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, listing
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.held_out import HeldOutRun
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.recipe import DynamicRecipe
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.cooling_circuit import CoolingRoles, cooling_circuit
from kennfeld.thermal.fitting import FreeRunLoss, constants_at, unknown_scales
from kennfeld.thermal.system import CircuitSystem
from kennfeld.thermal.units import celsius_lines, converted_formulas

MAX_RELATIVE_RMS = 0.5  # of the readings' spread: a fit that misses by more starts again elsewhere
MAX_RESTARTS = 3
MIN_WEIGHT_GAIN = 4  # by which the readings' weight must rise to be worth another fit


class CircuitRecipe(DynamicRecipe):
    """A recipe with a heat network in it.

    Attributes:
        network: The circuit. Default: that of a car, from the `roles`.
        roles: Which channel is what, in the circuit of a car.
    """

    network: Circuit | None = None
    roles: CoolingRoles = CoolingRoles()

    @model_validator(mode="after")
    def _one_circuit(self) -> Self:
        if self.network and self.roles != CoolingRoles():
            raise InputError("roles build the usual circuit, and network declares another", remedy="keep one")
        return self

    def temperatures(self, trips: Trips) -> tuple[int, ...]:
        """The positions of the outputs that are nodes of the circuit. Raises if there is none."""
        if self.network:
            nodes = list(self.network.nodes)
        else:
            nodes = [self.roles.coolant or "coolant", self.roles.oil or "oil"]
        folded = [name.casefold() for name in nodes]
        positions = tuple(at for at, channel in enumerate(trips.outputs) if channel.name.casefold() in folded)
        if not positions:
            raise InputError(f"no output is one of {listing(nodes)}", remedy="set roles, or give a network")
        return positions

    def guess(self, trips: Trips) -> CircuitSystem:
        """The network with its first guesses, for filled trips."""
        circuit = self.network or cooling_circuit(self.roles, trips)
        inputs = tuple(channel.name for channel in trips.inputs)
        outputs = tuple(channel.name for channel in trips.outputs)
        circuit.check(inputs, outputs)
        surroundings = [inputs.index(name) for name in circuit.surroundings]
        celsius = celsius_lines(trips.outputs, trips.y)
        celsius |= celsius_lines([trips.inputs[column] for column in surroundings], trips.x[:, surroundings])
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
        epochs: The maximum number of steps of Levenberg-Marquardt.

    Example:
        A mass of 10 kJ/K loses 50 W/K, and so cools with a time constant of 200 s:

        >>> time = np.arange(300.0)
        >>> log = {"time": time, "air": 20 + 1e-6 * time, "oil": 20 + 70 * np.exp(-time / 200)}
        >>> sump = {"between": ["oil", "air"], "watts_per_kelvin": 20}
        >>> circuit = Circuit(nodes={"oil": {"capacity": 10e3}}, conductances={"sump": sump})
        >>> sensor = HeatNetwork(network=circuit).fit(log, inputs=["air"], outputs=["oil"])
        >>> round(sensor.system.constants["sump.watts_per_kelvin[1]"])
        50
    """

    kind: Literal["physics"] = "physics"
    epochs: PositiveInt = 40

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        filled = trips.filled()
        loss = FreeRunLoss.of(self.guess(filled), filled)
        x = self._first_minimum(loss, progress)
        # Where the network follows the logs closely, they outweigh the guesses by more.
        reweighted = loss.reweighted(x)
        while reweighted.weight > MIN_WEIGHT_GAIN * loss.weight:
            loss = reweighted
            x = loss.minimum(x, self.epochs, progress)
            reweighted = loss.reweighted(x)

        standard_errors, held_out_errors = loss.jackknife(x)
        constants = {name: float(value) for name, value in constants_at(loss.network, loss.names, x).items()}
        relative_errors = standard_errors * unknown_scales(loss.names)
        uncertainty = dict(zip(loss.names, relative_errors.tolist(), strict=True))
        network = replace(loss.network.with_constants(constants), uncertainty=uncertainty)
        runs = []
        for position, trip in enumerate(filled.trips):
            errors = loss.lanes.of_trip(held_out_errors, position)[: len(trip.y)]
            runs.append(HeldOutRun(trip=trip, values=trip.y + errors))
        return DynamicModel.calibrated(network, trips, runs)

    def _first_minimum(self, loss: FreeRunLoss, progress: Progress) -> Floats:
        """From the guesses and, while the fit is poor, from one constant at another power of ten."""
        x = np.zeros(len(loss.names))
        if not np.isfinite(loss.loss(x)):
            raise InputError(
                "the network's first guesses give no finite temperatures", remedy="check its formulas"
            )
        x = loss.minimum(x, self.epochs, progress)
        for _ in range(MAX_RESTARTS):
            if loss.rms(x) < MAX_RELATIVE_RMS * loss.spread:
                break
            restart = loss.best_decade_change(x)
            if restart is None:
                break
            x = loss.minimum(restart, self.epochs, progress)
        return x
