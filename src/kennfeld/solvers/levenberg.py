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
from kennfeld.solvers.normal_equations import Primal, System

Stop: TypeAlias = Literal["converged", "damping at its limit", "epoch limit", "diverged"]

_MOST_DAMPING, _LEAST_DAMPING = 1e10, 1e-18  # in units of the largest entry of J'J
_FLAT = 1e-6  # the cosine between r and each column of J; below it, rounding hides any further gain
_SMALLEST_GAIN = 1e-16


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The loss r'r at a point, with J'r and J'J.

    Attributes:
        probe: For another point, its loss and J' r(there), with J still that of this point.
    """

    loss: float
    gradient: Floats
    system: System
    probe: Callable[[Floats], tuple[float, Floats]]


class Problem(Protocol):
    """A sum of squares."""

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
    system: System
    stop: Stop | None = None


def descend(problem: Problem, x: Floats, damping: float, *, scaled: bool = False) -> Iterator[Epoch]:
    """Epoch after epoch, until one has a `stop`. Every other reason to end is the caller's.

    Args:
        scaled: Damp each unknown by the largest that its diagonal entry of J'J has been, so that
            its unit does not matter.
    """
    scale: Floats | float = 0.0 if scaled else 1.0
    while True:
        with np.errstate(all="ignore"):  # a wild trial may overflow, and is then refused
            here = problem.linearise(x)
            if scaled:
                scale = np.maximum(scale, np.where(here.system.diagonal > 0, here.system.diagonal, 1e-300))
            epoch = _advance(problem, here, x, damping, scale)
        yield epoch
        if epoch.stop:
            return
        x, damping = epoch.x, epoch.damping
        del here, epoch  # or two matrices would be held while the next is formed


def _advance(
    problem: Problem, here: Linearisation, x: Floats, damping: float, scale: Floats | float
) -> Epoch:
    system, gradient = here.system, here.gradient
    if not np.isfinite(here.loss + gradient.sum() + system.diagonal.sum()):
        return Epoch(x, np.inf, damping, system, "diverged")
    unit = float(np.max(system.diagonal / scale)) or 1.0
    trying, growth = min(max(damping, _LEAST_DAMPING * unit), _MOST_DAMPING * unit), 2.0
    while trying <= _MOST_DAMPING * unit:
        if solve := system.solver(shift := trying * scale):
            step = -solve(gradient)
            predicted = step @ (shift * step - gradient)
            if predicted <= _SMALLEST_GAIN * here.loss:
                break
            loss, pull = here.probe(x + step)
            correction = -solve(pull + shift * step)
            trial = x + step
            is_modest = correction @ (shift * correction) <= step @ (shift * step)
            if is_modest and (corrected := problem.loss(trial + correction)) < loss:
                trial, loss = trial + correction, corrected
            if loss < here.loss and is_modest:
                gain = min(float((here.loss - loss) / predicted), 1.0)
                return Epoch(trial, loss, trying * max(0.2, 1 - (2 * gain - 1) ** 3), system)
            del solve
        trying, growth = trying * growth, growth * 2
    is_flat = np.all(gradient**2 <= _FLAT**2 * system.diagonal * here.loss)
    return Epoch(x, here.loss, damping, system, "converged" if is_flat else "damping at its limit")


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
    path = descend(_Explicit(residuals, jacobian), np.array(start, dtype=np.float64), 1.0, scaled=True)
    losses = []
    for epoch in islice(path, epochs):
        losses.append(epoch.loss)
    return Descent(epoch.x, np.array(losses), epoch.stop or "epoch limit")


@dataclass(frozen=True)
class _Explicit:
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

        return Linearisation(*probe(x), Primal(jacobian.T @ jacobian), probe)
