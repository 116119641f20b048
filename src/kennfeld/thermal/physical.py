"""Fitting a heat network's constants to logs, through the simulation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import one_blas_thread, parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.sequences.loops import compiled_loop
from kennfeld.models.sequences.recipe import DynamicRecipe
from kennfeld.models.sequences.trips import Trips
from kennfeld.solvers.levenberg import Linearisation, descend
from kennfeld.solvers.normal_equations import Primal
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.lanes import Lanes, simulate
from kennfeld.thermal.network import CircuitSystem
from kennfeld.thermal.preset import Roles, cooling_circuit
from kennfeld.thermal.scales import celsius_lines

SMOOTH_K = 1.0  # larger errors count by their size: a log holds events that no input explains
_PRIOR = 2.0  # a guess is taken to be right within a factor of e to this power
_INDEPENDENT_S = 200.0  # errors closer in time say much the same
_SETTLED = 1e-4
_WIDEST = 25.0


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
        declaration = circuit.model_dump_json()
        return CircuitSystem(declaration, inputs, outputs, celsius, trips.sampling.step, circuit.guesses())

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
        spread, error = mismatch.jackknife(x)
        constants = {name: float(v) for name, v in moved(mismatch.network, mismatch.names, x).items()}
        uncertainty = dict(zip(mismatch.names, (spread * paces(mismatch.names)).tolist(), strict=True))
        network = replace(mismatch.network.with_constants(constants), uncertainty=uncertainty)
        return DynamicModel.of(network, trips, error)


def paces(names: list[str]) -> Floats:
    """By what share a unit of each unknown moves its constant. A set point is known best."""
    return np.array([0.05 if name.endswith(".opens") else 1.0 for name in names])


def moved(network: CircuitSystem, names: list[str], x: Array) -> dict[str, Array]:
    """The constants at the unknowns `x`, which are logarithms, so that each stays positive."""
    xp = x.__array_namespace__()
    steps = zip(names, paces(names).tolist(), strict=True)
    return {
        n: network.constants[n] * xp.exp(p * xp.clip(x[k], -_WIDEST, _WIDEST))
        for k, (n, p) in enumerate(steps)
    }


@dataclass(frozen=True, eq=False)
class Mismatch:
    """The smoothed absolute error of all free runs plus a weak pull to the guesses, as a sum of squares.

    Attributes:
        weight: What one reading counts against that pull.
    """

    network: CircuitSystem
    names: list[str]
    lanes: Lanes
    errors: Callable[..., Any]
    slopes: Callable[..., Any]
    weight: float

    @classmethod
    def of(cls, network: CircuitSystem, trips: Trips) -> "Mismatch":
        import jax

        names, gains = network.circuit.free(), np.array([network.celsius[n][0] for n in network.outputs])

        def errors(x: Array, lanes: Lanes) -> Array:
            runs = simulate(network.with_constants(moved(network, names, x)), lanes)
            return jax.numpy.where(jax.numpy.isnan(lanes.y), 0, (runs - lanes.y) * gains[:, None])

        def slopes(x: Array, lanes: Lanes) -> Array:
            directions = jax.numpy.eye(len(x))
            return jax.vmap(lambda v: jax.jvp(lambda at: errors(at, lanes), (x,), (v,))[1])(directions)

        weight = network.seconds / _INDEPENDENT_S / SMOOTH_K**2
        mismatch = cls(network, names, Lanes.of(trips), compiled_loop(errors), compiled_loop(slopes), weight)
        # Compiling is most of a fit, and XLA does it without the interpreter's lock.
        parallel_map(partial(mismatch._at, x=np.zeros(len(names))), [mismatch.slopes, mismatch.errors])
        return mismatch

    def without(self, trips: Flags) -> "Mismatch":
        """The same, blind to the marked trips. Nothing is compiled again."""
        y = np.where(trips[self.lanes.trip][:, None], np.nan, self.lanes.y)
        return replace(self, lanes=self.lanes._replace(y=y))

    def minimum(self, x: Floats, epochs: int, progress: Progress = silent) -> Floats:
        """The best unknowns, by Levenberg-Marquardt from `x`."""
        last = np.inf
        with one_blas_thread():
            for count, epoch in enumerate(islice(descend(self, x, 1.0), epochs if len(x) else 0)):
                progress("Fitting the heat network", count, epochs)
                x, gain, last = epoch.x, last - epoch.loss, epoch.loss
                if gain < _SETTLED * last:
                    break
        progress("Fitting the heat network", epochs, epochs)
        return x

    def loss(self, x: Floats) -> float:
        return self._loss(x, self._at(self.errors, x))

    def linearise(self, x: Floats) -> Linearisation:
        errors, jacobian = self._at(self.errors, x), self._at(self.slopes, x).reshape(len(x), -1)

        def probe(trial: Floats, errors: Floats | None = None) -> tuple[float, Floats]:
            errors = self._at(self.errors, trial) if errors is None else errors
            return self._loss(trial, errors), jacobian @ (weights * errors.ravel()) + trial / _PRIOR**2

        weights = self._weights(errors)
        return Linearisation(*probe(x, errors), Primal(self._curvature(jacobian, weights)), probe)

    def jackknife(self, x: Floats) -> tuple[Floats, Floats]:
        """The unknowns' standard errors and each output's RMSE, from leaving out one trip after another.

        Errors within a trip are far from independent, so the usual covariance would be much too small.
        Each trip costs one Gauss-Newton step. The spread of a guess remains wherever the logs say nothing.
        With only one trip, the RMSE is a training error.
        """
        errors = self._at(self.errors, x)
        jacobian, weights = self._at(self.slopes, x).reshape(len(x), errors.size), self._weights(errors)
        curvature, unseen = self._curvature(jacobian, weights), errors.ravel().copy()
        inverse, owner = (
            np.linalg.inv(curvature),
            np.broadcast_to(self.lanes.trip[:, None], errors.shape).ravel(),
        )
        variance, shifts = np.diag(inverse), []
        if owner.max() > 0:
            for rows in (owner == trip for trip in range(owner.max() + 1)):
                own, w = jacobian[:, rows], weights[rows]
                shifts.append(np.linalg.solve(curvature - (own * w) @ own.T, own @ (w * unseen[rows])))
                unseen[rows] += shifts[-1] @ own
            variance = np.var(shifts, axis=0) * (len(shifts) - 1) + np.sum(inverse**2, axis=0) / _PRIOR**2
        squares = np.sum(unseen.reshape(errors.shape) ** 2, axis=(0, 2)) / np.isfinite(self.lanes.y).sum(
            axis=(0, 2)
        )
        return np.sqrt(variance), np.sqrt(squares) / [
            self.network.celsius[name][0] for name in self.network.outputs
        ]

    def _at(self, function: Callable[..., Any], x: Floats) -> Floats:
        import jax

        with jax.enable_x64(True):
            return np.asarray(function(x, self.lanes))

    def _loss(self, x: Floats, errors: Floats) -> float:
        smoothed = 2 * SMOOTH_K**2 * (np.sqrt(1 + (errors / SMOOTH_K) ** 2) - 1)
        return float(self.weight * smoothed.sum() + x @ x / _PRIOR**2)

    def _weights(self, errors: Floats) -> Floats:
        return np.asarray(self.weight / np.sqrt(1 + (errors.ravel() / SMOOTH_K) ** 2))

    def _curvature(self, jacobian: Floats, weights: Floats) -> Floats:
        return np.asarray((jacobian * weights) @ jacobian.T + np.eye(len(jacobian)) / _PRIOR**2)
