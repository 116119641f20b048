"""The Levenberg-Marquardt loop, for any sum of squares that can be linearised.

An epoch forms J'J once, which is nearly all of its cost, and then gets the most out of it. The step
d solves (J'J + mu) d = -J'r. The same factor then corrects d for the curvature of the residuals:
(J'J + mu) c = -(J' r(x + d) + mu d), which is zero for a linear problem. This is the geodesic
acceleration of Transtrum and Sethna, without a second derivative. Nielsen's rule sets mu from the
share of the predicted gain that came true.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Protocol, TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.solvers.normal_equations import NormalEquations, Primal, Solve

Stop: TypeAlias = Literal["converged", "damping at its limit", "epoch limit", "diverged"]

# Both in units of the largest entry of J'J.
MAX_DAMPING = 1e10
MIN_DAMPING = 1e-18
_GRADIENT_TOLERANCE = 1e-6  # the cosine between r and each column of J; below it, rounding hides any gain
_MIN_GAIN = 1e-16  # as a share of the loss


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The loss r'r at a point, with J'r and J'J.

    Attributes:
        probe: For another point, its loss and J' r(there), with J still that of this point.
    """

    loss: float
    gradient: Floats
    system: NormalEquations
    probe: Callable[[Floats], tuple[float, Floats]]


class SumOfSquares(Protocol):
    """A loss r'r that can be evaluated and linearised at any point."""

    def loss(self, x: Floats) -> float: ...

    def linearise(self, x: Floats) -> Linearisation: ...


@dataclass(frozen=True, eq=False)
class Epoch:
    """Where one epoch ended. With a `stop`, it found no better point.

    Attributes:
        system: J'J where the epoch began.
    """

    x: Floats
    loss: float
    damping: float
    system: NormalEquations
    stop: Stop | None = None


def descend(problem: SumOfSquares, x: Floats, damping: float, *, scaled: bool = False) -> Iterator[Epoch]:
    """Epoch after epoch, until one has a `stop`. Every other reason to end is the caller's.

    Args:
        problem: What to minimise.
        x: The start.
        damping: The first mu.
        scaled: Damp each unknown by the largest that its diagonal entry of J'J has been, so that
            its unit does not matter.
    """
    scale: Floats | float = 0.0 if scaled else 1.0
    while True:
        with np.errstate(all="ignore"):  # a wild trial may overflow, and is then refused
            here = problem.linearise(x)
            if scaled:
                scale = np.maximum(scale, np.where(here.system.diagonal > 0, here.system.diagonal, 1e-300))
            epoch = _run_epoch(problem, here, x, damping, scale)
        yield epoch
        if epoch.stop:
            return
        x = epoch.x
        damping = epoch.damping
        del here, epoch  # or two matrices would be held while the next is formed


def _run_epoch(
    problem: SumOfSquares, here: Linearisation, x: Floats, damping: float, scale: Floats | float
) -> Epoch:
    """Raise the damping, ever faster, until a step lowers the loss."""
    system = here.system
    if not np.isfinite(here.loss + here.gradient.sum() + system.diagonal.sum()):
        return Epoch(x=x, loss=np.inf, damping=damping, system=system, stop="diverged")
    unit = float(np.max(system.diagonal / scale)) or 1.0
    mu = min(max(damping, MIN_DAMPING * unit), MAX_DAMPING * unit)
    growth = 2.0
    while mu <= MAX_DAMPING * unit:
        shift = mu * scale
        solve = system.solver(shift)
        if solve is not None:
            step = -solve(here.gradient)
            predicted_gain = step @ (shift * step - here.gradient)
            if predicted_gain <= _MIN_GAIN * here.loss:
                break
            trial, loss = _corrected_step(problem, here, x + step, step, shift, solve)
            if loss < here.loss:
                gain_ratio = min(float((here.loss - loss) / predicted_gain), 1.0)
                nielsen_factor = max(0.2, 1 - (2 * gain_ratio - 1) ** 3)
                return Epoch(x=trial, loss=loss, damping=mu * nielsen_factor, system=system)
            del solve  # or two factors would be held while the next is formed
        mu *= growth
        growth *= 2

    is_stationary = np.all(here.gradient**2 <= _GRADIENT_TOLERANCE**2 * system.diagonal * here.loss)
    stop: Stop = "converged" if is_stationary else "damping at its limit"
    return Epoch(x=x, loss=here.loss, damping=damping, system=system, stop=stop)


def _corrected_step(
    problem: SumOfSquares,
    here: Linearisation,
    trial: Floats,
    step: Floats,
    shift: Floats | float,
    solve: Solve,
) -> tuple[Floats, float]:
    """The better of the trial point and its geodesic correction, and the loss there.

    A correction that is longer than the step shows that the linearisation does not reach so far. The loss
    is then given as infinite, which refuses the step.
    """
    loss, gradient = here.probe(trial)
    correction = -solve(gradient + shift * step)
    is_short = correction @ (shift * correction) <= step @ (shift * step)
    if not is_short:
        return trial, np.inf
    corrected = trial + correction
    corrected_loss = problem.loss(corrected)
    if corrected_loss < loss:
        return corrected, corrected_loss
    return trial, loss


@dataclass(frozen=True, eq=False)
class Descent:
    """The best point, the sum of squares after each epoch, and why there were no more."""

    x: Floats
    losses: Floats
    stop: Stop


def least_squares(
    residuals: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    start: Floats,
    *,
    epochs: int = 1000,
) -> Descent:
    """Minimise the sum of squares of `residuals`. `jacobian` gives the shape (residuals, unknowns)."""
    if epochs < 1:
        raise InputError(f"epochs must be at least 1, not {epochs}")
    problem = _WithJacobian(residuals, jacobian)
    path = descend(problem, np.array(start, dtype=np.float64), damping=1.0, scaled=True)
    losses = []
    for epoch in islice(path, epochs):
        losses.append(epoch.loss)
    return Descent(x=epoch.x, losses=np.array(losses), stop=epoch.stop or "epoch limit")


@dataclass(frozen=True)
class _WithJacobian:
    residuals: Callable[[Floats], Floats]
    jacobian: Callable[[Floats], Floats]

    def loss(self, x: Floats) -> float:
        residuals = np.asarray(self.residuals(x))
        return float(residuals @ residuals)

    def linearise(self, x: Floats) -> Linearisation:
        jacobian = np.asarray(self.jacobian(x), dtype=np.float64)

        def probe(trial: Floats) -> tuple[float, Floats]:
            residuals = np.asarray(self.residuals(trial))
            return float(residuals @ residuals), residuals @ jacobian

        loss, gradient = probe(x)
        return Linearisation(loss=loss, gradient=gradient, system=Primal(jacobian.T @ jacobian), probe=probe)
