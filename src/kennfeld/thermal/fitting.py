"""How far a heat network's free runs are from the logs, as a function of its constants.

The unknowns x are logarithms, so that each constant stays positive: constant = guess · exp(scale · x).
With the errors e of all free runs in kelvins, the loss is

    L(x) = w Σ 2s² (√(1 + (e/s)²) − 1) + |x|² / σ²

The first term is the pseudo-Huber loss: the square of an error below s = 1 K, and its size above, since a
log holds events that no input explains. The weight w counts one independent reading in 200 s. The second
term is a weak prior on the guesses. With the Jacobian J = ∂e/∂x and W = w / √(1 + (e/s)²), half the
gradient is Jᵀ W e + x / σ², and Gauss-Newton's curvature is Jᵀ W J + I / σ².
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.parallel import one_blas_thread, parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.dynamic.trips import Trips
from kennfeld.solvers.levenberg import Linearisation, descend
from kennfeld.solvers.normal_equations import Primal
from kennfeld.thermal.lanes import Lanes, simulate
from kennfeld.thermal.system import CircuitSystem

logger = logging.getLogger(__name__)

MAX_UNKNOWN = 25.0
MIN_NOISE_K = 0.02
MIN_RELATIVE_GAIN = 1e-4  # of an epoch, for the fit to go on

_SMOOTHING_K = 1.0  # s
_PRIOR_STD = 2.0  # σ: a guess is taken to be right within a factor of e to this power
_INDEPENDENT_S = 200.0  # errors closer in time say much the same
_SET_POINT_SCALE = 0.05
_DECADES = (-6, -4, -3, -2, -1, 1, 2, 3, 4, 6)
_TASK = "Fitting the heat network"


def unknown_scales(names: list[str]) -> Floats:
    """By what share a unit of each unknown moves its constant. A set point is known best."""
    return np.array([_SET_POINT_SCALE if name.endswith(".opens") else 1.0 for name in names])


def constants_at(network: CircuitSystem, names: list[str], x: Array) -> dict[str, Array]:
    """The named constants at the unknowns `x`. At zero they are the network's own."""
    xp = x.__array_namespace__()
    constants = {}
    for position, (name, scale) in enumerate(zip(names, unknown_scales(names).tolist(), strict=True)):
        unknown = xp.clip(x[position], -MAX_UNKNOWN, MAX_UNKNOWN)
        constants[name] = network.constants[name] * xp.exp(scale * unknown)
    return constants


@dataclass(frozen=True, eq=False, kw_only=True)
class FreeRunLoss:
    """The loss of the module's docstring.

    Attributes:
        network: With its first guesses.
        names: The constants that are fitted.
        errors: From x and the lanes to e, shaped like `lanes.y`, and zero where there is no reading.
        jacobian: The same for ∂e/∂x, with the unknowns on a first axis.
        weight: w.
    """

    network: CircuitSystem
    names: list[str]
    lanes: Lanes
    errors: Callable[..., Any]
    jacobian: Callable[..., Any]
    weight: float

    @classmethod
    def of(cls, network: CircuitSystem, trips: Trips) -> "FreeRunLoss":
        """The loss over filled trips, compiled."""
        import jax
        import jax.numpy as xp

        names = network.circuit.free()

        def errors(x: Array, lanes: Lanes) -> Array:
            runs = simulate(network.with_constants(constants_at(network, names, x)), lanes)
            return xp.where(xp.isnan(lanes.y), 0, (runs - lanes.y) * network.kelvins_per_unit[:, None])

        def jacobian(x: Array, lanes: Lanes) -> Array:
            def derivative(direction: Array) -> Array:
                return jax.jvp(partial(errors, lanes=lanes), (x,), (direction,))[1]

            return jax.vmap(derivative)(xp.eye(len(x)))

        loss = cls(
            network=network,
            names=names,
            lanes=Lanes.of(trips),
            errors=compiled_loop(errors),
            jacobian=compiled_loop(jacobian),
            weight=_reading_weight(network.seconds, _SMOOTHING_K),
        )
        # Compiling is most of a fit, and XLA does it without the interpreter's lock.
        parallel_map(partial(loss._evaluated, x=np.zeros(len(names))), [loss.jacobian, loss.errors])
        return loss

    def without(self, trips: Flags) -> "FreeRunLoss":
        """The same, without the readings of the marked trips. Nothing is compiled again."""
        y = np.where(trips[self.lanes.trip][:, None], np.nan, self.lanes.y)
        return replace(self, lanes=self.lanes._replace(y=y))

    def reweighted(self, x: Floats) -> "FreeRunLoss":
        """The same, with readings that count for more if the errors at `x` are below a kelvin."""
        noise = min(max(self.rms(x), MIN_NOISE_K), _SMOOTHING_K)
        return replace(self, weight=_reading_weight(self.network.seconds, noise))

    def rms(self, x: Floats) -> float:
        """Of the errors, in kelvins."""
        squares = np.sum(self._evaluated(self.errors, x) ** 2)
        return float(np.sqrt(squares / np.isfinite(self.lanes.y).sum()))

    @property
    def spread(self) -> float:
        """The readings' standard deviation in kelvins, as a mean over the outputs."""
        return float(np.mean(np.nanstd(self.lanes.y, axis=(0, 2)) * self.network.kelvins_per_unit))

    def best_decade_change(self, x: Floats) -> Floats | None:
        """The best change of one constant by powers of ten, if any helps: a guess in kW has no slope in W."""
        trials = [x + decades * np.log(10) * unit for unit in np.eye(len(x)) for decades in _DECADES]
        best: Floats = min([x, *trials], key=lambda trial: np.nan_to_num(self.loss(trial), nan=np.inf))
        return None if best is x else best

    def minimum(self, x: Floats, epochs: int, progress: Progress = silent) -> Floats:
        """The best unknowns, by Levenberg-Marquardt from `x`."""
        if not len(x):
            progress(_TASK, epochs, epochs)
            return x
        previous_loss = np.inf
        with one_blas_thread():
            for count, epoch in enumerate(islice(descend(self, x, 1.0), epochs)):
                progress(_TASK, count, epochs)
                logger.info("%s: epoch %d, loss %.5g", _TASK, count + 1, epoch.loss)
                x = epoch.x
                if previous_loss - epoch.loss < MIN_RELATIVE_GAIN * epoch.loss:
                    break
                previous_loss = epoch.loss
        progress(_TASK, epochs, epochs)
        return x

    def loss(self, x: Floats) -> float:
        """L(x)."""
        return self._loss(x, self._evaluated(self.errors, x))

    def linearise(self, x: Floats) -> Linearisation:
        """The loss, half its gradient and its curvature, for Levenberg-Marquardt."""
        errors = self._evaluated(self.errors, x)
        jacobian = self._evaluated(self.jacobian, x).reshape(len(x), -1)
        weights = self._weights(errors)

        def loss_and_gradient(trial: Floats, errors: Floats) -> tuple[float, Floats]:
            gradient = jacobian @ (weights * errors.ravel()) + trial / _PRIOR_STD**2
            return self._loss(trial, errors), gradient

        def probe(trial: Floats) -> tuple[float, Floats]:
            return loss_and_gradient(trial, self._evaluated(self.errors, trial))

        loss, gradient = loss_and_gradient(x, errors)
        return Linearisation(loss, gradient, Primal(_curvature(jacobian, weights)), probe)

    def jackknife(self, x: Floats) -> tuple[Floats, Floats]:
        """The unknowns' standard errors and the held-out errors, from leaving out one trip after another.

        Errors within a trip are far from independent, so the usual covariance H⁻¹ would be much too small.
        Without trip t, one Gauss-Newton step moves x by dₜ = (H − Jₜᵀ Wₜ Jₜ)⁻¹ Jₜᵀ Wₜ eₜ, and that trip's
        errors by Jₜ dₜ. Over n trips the variance is (n − 1) var(dₜ), plus the diagonal of H⁻² / σ², which
        is what remains of the prior wherever the logs say nothing.

        The errors are shaped like `lanes.y`, in the outputs' units. With one trip they are training errors.
        """
        errors = self._evaluated(self.errors, x)
        jacobian = self._evaluated(self.jacobian, x).reshape(len(x), errors.size)
        weights = self._weights(errors)
        curvature = _curvature(jacobian, weights)
        inverse = np.linalg.inv(curvature)
        to_kelvins = self.network.kelvins_per_unit[:, None]
        trip_count = self.lanes.trip.max() + 1
        if trip_count == 1:
            return np.sqrt(np.diag(inverse)), errors / to_kelvins

        trip_of_error = np.broadcast_to(self.lanes.trip[:, None], errors.shape).ravel()
        held_out = errors.ravel().copy()
        shifts = []
        for trip in range(trip_count):
            rows = trip_of_error == trip
            own = jacobian[:, rows]
            own_curvature = (own * weights[rows]) @ own.T
            shift = np.linalg.solve(curvature - own_curvature, own @ (weights[rows] * held_out[rows]))
            held_out[rows] += shift @ own
            shifts.append(shift)
        variance = np.var(shifts, axis=0) * (trip_count - 1) + np.sum(inverse**2, axis=0) / _PRIOR_STD**2
        return np.sqrt(variance), held_out.reshape(errors.shape) / to_kelvins

    def _evaluated(self, function: Callable[..., Any], x: Floats) -> Floats:
        import jax

        with jax.enable_x64(True):
            return np.asarray(function(x, self.lanes))

    def _loss(self, x: Floats, errors: Floats) -> float:
        huber = 2 * _SMOOTHING_K**2 * (np.sqrt(1 + (errors / _SMOOTHING_K) ** 2) - 1)
        return float(self.weight * huber.sum() + x @ x / _PRIOR_STD**2)

    def _weights(self, errors: Floats) -> Floats:
        """W, for the flattened errors."""
        return np.asarray(self.weight / np.sqrt(1 + (errors.ravel() / _SMOOTHING_K) ** 2))


def _reading_weight(seconds: float, noise: float) -> float:
    """w, for readings this far apart, whose errors are of this many kelvins."""
    return seconds / _INDEPENDENT_S / noise**2


def _curvature(jacobian: Floats, weights: Floats) -> Floats:
    """H, from the transposed Jacobian."""
    return np.asarray((jacobian * weights) @ jacobian.T + np.eye(len(jacobian)) / _PRIOR_STD**2)
