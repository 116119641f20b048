"""A Newton step within bounds and within a trust region."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats

_MIN_DAMPING = 0.1


@dataclass(frozen=True)
class QuadraticModel:
    """Of the cost, as a function of a step that lies between `lower` and `upper`."""

    gradient: Floats
    curvature: Floats
    lower: Floats
    upper: Floats

    def gain(self, step: Floats) -> float:
        """By how much the step is expected to lower the cost."""
        return float(-self.gradient @ step - step @ self.curvature @ step / 2)

    def step(self, radius: float) -> Floats:
        """The Newton step, damped until it moves no parameter by more than `radius`.

        Damping holds back only the parameters that the data hardly determine. Scaling the step would let
        one of them slow down all the others.
        """
        damping = 0.0
        while True:
            step = self._within_bounds(self.curvature + damping * np.eye(len(self.gradient)))
            if not abs(step).max() > radius:  # NaN ends the loop too
                return step
            damping = max(2 * damping, _MIN_DAMPING)

    def _within_bounds(self, curvature: Floats) -> Floats:
        """A parameter that reaches its bound stays there, and the others' step is solved again."""
        step = np.zeros_like(self.gradient)
        free = np.where(self.gradient > 0, self.lower < 0, self.upper > 0)
        while True:
            remaining_gradient = self.gradient + curvature @ np.where(free, 0, step)
            step[free] = -np.linalg.solve(curvature[free][:, free], remaining_gradient[free])
            beyond = free & ((step < self.lower) | (step > self.upper))
            if not beyond.any():
                return step
            step = np.clip(step, self.lower, self.upper)
            free &= ~beyond


def secant_update(curvature: Floats, step: Floats, gradient_change: Floats) -> None:
    """BFGS, in place. It corrects the curvature along the last step, where convergence is slowest."""
    expected_change = curvature @ step
    observed = gradient_change @ step
    expected = expected_change @ step
    if observed > 0.1 * expected > 0:
        curvature += np.outer(gradient_change, gradient_change) / observed
        curvature -= np.outer(expected_change, expected_change) / expected
