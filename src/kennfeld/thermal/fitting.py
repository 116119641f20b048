"""How far a heat network's free runs are from the logs, as a function of its constants."""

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

SMOOTH_K = 1.0  # larger errors count by their size: a log holds events that no input explains
_PRIOR = 2.0  # a guess is taken to be right within a factor of e to this power
_INDEPENDENT_S = 200.0  # errors closer in time say much the same
_SETTLED = 1e-4
_WIDEST = 25.0
_FINEST_K = 0.02
_DECADES = (-6, -4, -3, -2, -1, 1, 2, 3, 4, 6)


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

    def sharpened(self, x: Floats) -> "Mismatch":
        """The same, with readings that count for more if the errors at `x` are below a kelvin."""
        error = min(max(self.rms(x), _FINEST_K), SMOOTH_K)
        return replace(self, weight=self.network.seconds / _INDEPENDENT_S / error**2)

    def rms(self, x: Floats) -> float:
        """Of the errors, in kelvins."""
        return float(np.sqrt(np.sum(self._at(self.errors, x) ** 2) / np.isfinite(self.lanes.y).sum()))

    @property
    def spread(self) -> float:
        """The readings' standard deviation in kelvins, as a mean over the outputs."""
        gains = [self.network.celsius[name][0] for name in self.network.outputs]
        return float(np.mean(np.nanstd(self.lanes.y, axis=(0, 2)) * gains))

    def jump(self, x: Floats) -> Floats | None:
        """The best change of one constant by powers of ten, if any helps: a guess in kW has no slope in W."""
        trials = [x + decades * np.log(10) * unit for unit in np.eye(len(x)) for decades in _DECADES]
        best: Floats = min([x, *trials], key=lambda trial: np.nan_to_num(self.loss(trial), nan=np.inf))
        return None if best is x else best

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
        """The unknowns' standard errors and the held-out errors, from leaving out one trip after another.

        Errors within a trip are far from independent, so the usual covariance would be much too small.
        Each trip costs one Gauss-Newton step. The spread of a guess remains wherever the logs say nothing.
        The errors are shaped like `lanes.y`, in the outputs' units. With one trip they are training errors.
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
        gains = np.array([self.network.celsius[name][0] for name in self.network.outputs])
        return np.sqrt(variance), unseen.reshape(errors.shape) / gains[:, None]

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
