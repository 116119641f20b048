"""Networks of polynomial neurons with two inputs each: their arithmetic and their least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.regressor import ParametricRegressor

# The powers of a neuron's two inputs in each term. A quadratic neuron has the first six.
POWERS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (3, 0), (0, 3))
TERM_COUNTS = {"quadratic": 6, "cubic": len(POWERS)}

_RIDGE = 1e-12  # of the trace of A'A


@stored("gmdh")
@dataclass(frozen=True, eq=False)
class Neurons(ParametricRegressor):
    """The signals are the inputs and then each neuron's output; the last is the prediction.

    Attributes:
        sources: For each neuron, its two signals.
        coefficients: Shape (neurons, terms).
        bounds: The least and greatest output of any neuron. Unbounded, layers of them would run away.
        covariance_root: R, where R R' is their covariance. It has a column for each effective parameter.
    """

    sources: tuple[tuple[int, int], ...]
    coefficients: Floats
    bounds: Floats
    covariance_root: Floats
    lack_of_fit: float

    def mean(self, x: Array) -> Array:
        return self._signals(x)[-1]

    def variance(self, x: Array) -> Array:
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        return self.jacobian(x) @ x.__array_namespace__().asarray(self.covariance_root)

    def describe(self) -> str:
        kind = "quadratic" if self.coefficients.shape[1] < len(POWERS) else "cubic"
        noun = "neurons" if len(self.sources) > 1 else "neuron"
        return f"GMDH, {len(self.sources)} {kind} {noun}"

    def jacobian(self, x: Array) -> Array:
        """The derivative of the prediction by every coefficient, by back-propagation through the neurons."""
        xp = x.__array_namespace__()
        signals = self._signals(x)
        count = self.coefficients.shape[1]
        gradients = [xp.zeros_like(signal) for signal in signals[:-1]]  # of the prediction by each signal
        gradients.append(xp.ones_like(signals[0]))
        blocks = []
        for at, (one, other) in reversed(list(enumerate(self.sources))):
            u = signals[one]
            v = signals[other]
            gradient = gradients[x.shape[1] + at]
            blocks.append(terms(u, v, count) * gradient[:, None])
            for c, (p, q) in zip(self.coefficients[at], POWERS, strict=False):  # the term c u^p v^q
                gradients[one] = gradients[one] + gradient * c * p * u ** max(p - 1, 0) * v**q
                gradients[other] = gradients[other] + gradient * c * q * u**p * v ** max(q - 1, 0)
        return xp.concat(blocks[::-1], axis=1)

    def _signals(self, x: Array) -> list[Array]:
        xp = x.__array_namespace__()
        signals = [x[:, at] for at in range(x.shape[1])]
        for at, (one, other) in enumerate(self.sources):
            coefficients = xp.asarray(self.coefficients[at])
            output = terms(signals[one], signals[other], len(coefficients)) @ coefficients
            signals.append(xp.clip(output, self.bounds[0], self.bounds[1]))
        return signals


def terms(u: Array, v: Array, count: int, axis: int = 1) -> Array:
    """The first `count` terms of a neuron, along a new axis."""
    xp = u.__array_namespace__()
    uu = u * u
    vv = v * v
    cubes = []
    if count == TERM_COUNTS["cubic"]:
        cubes = [uu * v, u * vv, uu * u, vv * v]
    return xp.stack([xp.ones_like(u), u, v, u * v, uu, vv, *cubes], axis=axis)


@dataclass(frozen=True, eq=False)
class Layer:
    """A neuron of `count` terms on each of some pairs of signals, which are fitted all at once.

    With A the terms of a neuron in each row, every entry of A'A is a sum of u^p v^q over the rows. One
    product of all the signals' powers therefore holds the normal equations of every pair. In the matrix
    of those powers, signal s to the power k is the row s + k * signals.

    Attributes:
        pairs: Positions among the signals, shape (neurons, 2).
    """

    signals: int
    pairs: Integers
    count: int

    def powers(self, signals: Floats) -> Floats:
        """The matrix of powers. `signals` has the shape (signals, rows)."""
        powers = np.empty((2 * self._degree + 1, *signals.shape))
        powers[0] = 1
        for power in range(1, len(powers)):
            np.multiply(powers[power - 1], signals, out=powers[power])
        return powers.reshape(-1, signals.shape[1])

    def normal_equations(self, powers: Floats, target: Floats) -> tuple[Floats, Floats]:
        """A'A and A'y of each neuron."""
        low_powers = powers[: (self._degree + 1) * self.signals]
        moments = powers @ powers.T
        moments_with_target = (low_powers * target) @ low_powers.T
        gram_entries, right_entries = self._entries
        return moments.take(gram_entries), moments_with_target.take(right_entries)

    @property
    def _degree(self) -> int:
        return sum(POWERS[self.count - 1])

    @cached_property
    def _entries(self) -> tuple[Integers, Integers]:
        """Where A'A and A'y lie in the flattened matrices of moments."""
        p_offsets, q_offsets = self.signals * np.array(POWERS[: self.count]).T
        u_rows = self.pairs[:, :1] + p_offsets
        v_rows = self.pairs[:, 1:] + q_offsets
        all_powers = (2 * self._degree + 1) * self.signals
        low_powers = (self._degree + 1) * self.signals
        gram = (u_rows[:, :, None] + p_offsets) * all_powers + v_rows[:, :, None] + q_offsets
        return gram, u_rows * low_powers + v_rows


def solve(gram: Floats, right: Floats) -> Floats:
    """The coefficients of one neuron, or of a stack of them.

    A slight ridge keeps them small where terms coincide, as 1 and u^2 do for an input with two levels.
    """
    regularised = gram.copy()
    diagonal = np.einsum("...ii->...i", regularised)  # a view
    diagonal += _RIDGE * diagonal.sum(axis=-1, keepdims=True)
    return np.asarray(np.linalg.solve(regularised, right[..., None])[..., 0])
