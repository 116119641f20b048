"""A network's weighted errors plus a penalty on its weights, as a problem for Levenberg-Marquardt.

Rows are visited a chunk at a time, so memory does not grow with their number. The chunks do not
depend on the number of threads and are summed in order, so neither does the result.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.parallel import Spread
from kennfeld.models.networks import curvature
from kennfeld.models.networks.jacobian import LayeredJacobian
from kennfeld.models.networks.layers import Architecture, Signals
from kennfeld.solvers.levenberg import Linearisation
from kennfeld.solvers.normal_equations import Dual, Guard, Primal

Part = TypeVar("Part")

_CHUNK = 2048  # rows at a time
_KEPT_PASSES = 3  # an epoch's start, its trial step, and the corrected step
_MAX_KEPT_SIGNALS = 600_000  # rows times units; the kept passes then take about 40 MB
_LARGE_NETWORK = 2000  # weights
_MIN_SINGLE_OPERATIONS = 2e8  # operations for J'J; below, double precision costs next to nothing more


@dataclass(frozen=True, eq=False)
class Rows:
    """Coded inputs (rows, inputs) and standardised targets (rows, outputs), NaN where missing."""

    x: Floats
    y: Floats

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.x[which], self.y[which])

    def with_inputs(self, columns: Integers) -> "Rows":
        """The same rows, with only these inputs."""
        return Rows(self.x[:, columns], self.y)

    def chunks(self) -> list["Rows"]:
        """Views of equal length. An even number keeps two cores busy to the end."""
        if len(self) <= _CHUNK:
            return [self]
        count = 2 * math.ceil(len(self) / (2 * _CHUNK))
        return [self[len(self) * k // count : len(self) * (k + 1) // count] for k in range(count)]

    def counts(self) -> Floats:
        """How many values each output has."""
        return np.asarray(sum(np.sum(~np.isnan(chunk.y), axis=0, dtype=float) for chunk in self.chunks()))


@dataclass(eq=False)
class Objective:
    """The sum of (emphasis * error)^2 over rows and outputs, plus decay * |weights|^2.

    Attributes:
        emphasis: A factor for each output's errors.
        single: Whether the next J'J may be formed in single precision.
    """

    architecture: Architecture
    rows: Rows
    emphasis: Floats
    decay: float = 0.0
    spread: Spread = map
    single: bool = False
    guard: Guard = field(default_factory=Guard)

    def __post_init__(self) -> None:
        self._chunks = self.rows.chunks()
        # An epoch needs the pass at its start several times, and the epoch before has made it already.
        kept = _KEPT_PASSES * len(self._chunks)
        if len(self.rows) * sum(self.architecture.hidden) > _MAX_KEPT_SIGNALS:
            kept = 0
        self._pass = lru_cache(maxsize=kept)(partial(_forward_pass, self.architecture))

    def squares(self, weights: Floats) -> Floats:
        """Each output's sum of squared errors, without emphasis."""

        def chunk(rows: Rows) -> Floats:
            errors = self.errors(self.signals(weights, rows), rows)
            return np.asarray(np.einsum("or,or->o", errors, errors))

        return np.asarray(sum(self.each(chunk)))

    def loss(self, x: Floats) -> float:
        return float(self.squares(x) @ self.emphasis**2 + self.decay * (x @ x))

    def linearise(self, x: Floats) -> Linearisation:
        system: Primal | Dual
        if self.rows.y.size < len(x):  # with fewer values than weights, J J' is the smaller matrix
            jacobian = LayeredJacobian(self.architecture, self.signals(x, self.rows), self._seed(self.rows))
            system = Dual(jacobian, self.decay)
        else:
            single = self.single and len(self.rows) * len(x) ** 2 > _MIN_SINGLE_OPERATIONS
            matrix = self.curvature(x, np.float32 if single else np.float64)
            in_double = partial(self.curvature, x, np.float64)
            system = Primal(matrix, self.decay, in_double, self.guard, self.spread)
        return Linearisation(*self._loss_and_gradient(x, x), system, partial(self._loss_and_gradient, x))

    def curvature(self, weights: Floats, precision: type) -> curvature.Matrix:
        """The lower triangle of J'J."""

        def chunk(rows: Rows, spread: Spread = map) -> Iterable[curvature.Matrix]:
            seed: curvature.Matrix = self._seed(rows).astype(precision)
            return curvature.products(self.architecture, self.signals(weights, rows), seed, spread)

        if len(weights) > _LARGE_NETWORK:
            # The threads share one chunk's blocks, so that only one J'J is held.
            return curvature.assemble(self.architecture, (chunk(rows, self.spread) for rows in self._chunks))
        return curvature.assemble(self.architecture, self.each(lambda rows: list(chunk(rows))))

    def signals(self, weights: Floats, rows: Rows) -> Signals:
        """A pass of these rows."""
        return self._pass(weights.tobytes(), rows)

    @staticmethod
    def errors(signals: Signals, rows: Rows) -> Floats:
        """Prediction less target, shape (outputs, rows); zero where the target is missing."""
        errors: Floats = signals.outputs - rows.y.T
        errors[np.isnan(rows.y.T)] = 0
        return errors

    def each(self, work: Callable[[Rows], Part]) -> Iterator[Part]:
        """`work` on each chunk of the rows, in order."""

        def quietly(rows: Rows) -> Part:
            with np.errstate(all="ignore"):  # each thread has its own; the caller sees the NaN
                return work(rows)

        if len(self._chunks) == 1:
            return map(quietly, self._chunks)
        return self.spread(quietly, self._chunks)

    def _seed(self, rows: Rows) -> Floats:
        """For `Signals.back`: each output's emphasis, and zero where its value is missing."""
        return np.diag(self.emphasis)[:, :, None] * ~np.isnan(rows.y.T)

    def _loss_and_gradient(self, weights: Floats, trial: Floats) -> tuple[float, Floats]:
        """The loss at `trial`, and J' times the errors at `trial` with J taken at `weights`."""

        def chunk(rows: Rows) -> Floats:
            """The gradient, with the loss appended."""
            signals = self.signals(weights, rows)
            at_trial = signals if trial is weights else self.signals(trial, rows)
            errors = self.errors(at_trial, rows)
            weighted = errors * self.emphasis[:, None] ** 2
            parts = []
            for fed, delta in zip(signals.inputs, signals.back(weighted), strict=True):
                parts.append((fed @ delta.T).ravel())
                parts.append(delta.sum(axis=1))  # of the biases
            return np.concatenate([*parts, [np.vdot(errors, weighted)]])

        total = np.zeros(len(weights) + 1)
        for part in self.each(chunk):
            total += part
        loss = float(total[-1] + self.decay * (trial @ trial))
        return loss, total[:-1] + self.decay * trial


def _forward_pass(architecture: Architecture, weights: bytes, rows: Rows) -> Signals:
    """The weights come as bytes, which can be the key of a cache."""
    return Signals(architecture.layers(np.frombuffer(weights)), architecture.activations, rows.x.T)
