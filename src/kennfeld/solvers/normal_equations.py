"""Ways to solve (J'J + decay + damping) x = b, where the decay is a penalty on the unknowns' size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.parallel import Spread
from kennfeld.solvers import cholesky

Solve: TypeAlias = Callable[[Floats], Floats]

_STRIP_ROWS = 256


class NormalEquations(Protocol):
    """J'J + decay, in whatever form."""

    @property
    def diagonal(self) -> Floats: ...

    def solver(self, damping: Floats | float) -> Solve | None:
        """None where rounding has left the damped matrix indefinite."""


@dataclass(eq=False)
class Guard:
    """Remembers how small a damping single precision has failed at."""

    fails_at: float = -1.0

    def allows(self, damping: float) -> bool:
        """Is single precision worth a try? Rounding bends the step well before it breaks the factor."""
        return damping > 4 * self.fails_at


class Primal:
    """J'J itself, of which only the lower triangle is read.

    The matrix may be in single precision: the gradient is not, so that changes the path but not the
    optimum. Once the damping no longer covers its rounding, `precise` forms it again in double.

    Args:
        matrix: J'J.
        decay: The weight of the penalty on the unknowns' size.
        precise: Forms J'J in double precision. A matrix in single precision needs it.
        guard: Is told of the damping at which single precision fails.
        spread: A `map` that shares the factorisation among threads.
    """

    def __init__(
        self,
        matrix: NDArray[Any],
        decay: float = 0.0,
        precise: Callable[[], Floats] | None = None,
        guard: Guard | None = None,
        spread: Spread = map,
    ) -> None:
        self.matrix = matrix
        self.decay = decay
        self._precise = precise
        self._guard = guard or Guard()
        self._spread = spread
        self.diagonal: Floats = matrix.diagonal().astype(np.float64) + decay

    def solver(self, damping: Floats | float) -> Solve | None:
        lower = _factor(self.matrix, damping + self.decay, self._spread)
        if lower is not None:
            return lambda right: cholesky.solve(lower, right.astype(lower.dtype)).astype(np.float64)
        if self.matrix.dtype == np.float64:
            return None
        self._guard.fails_at = max(self._guard.fails_at, float(np.min(damping)) + self.decay)
        return self.refined().solver(damping)

    def refined(self) -> "Primal":
        """This system, in double precision from now on."""
        if self.matrix.dtype != np.float64 and self._precise:
            self.matrix = self._precise()
        return self

    def inverse_root(self, decay: float) -> tuple[Floats, float]:
        """The inverse Cholesky factor of J'J + decay, and that decay: raised, if rounding demands it."""
        return _inverse_root(self.refined().matrix, decay)


class Jacobian(Protocol):
    """J, known by its products."""

    def times(self, vector: Floats) -> Floats:
        """J v."""

    def transposed_times(self, vector: Floats) -> Floats:
        """J' v."""

    def column_squares(self) -> Floats:
        """The diagonal of J'J."""

    def row_products(self) -> Floats:
        """J J', of which only the lower triangle is read."""


class Dual:
    """For fewer residuals than unknowns, where J J' is the smaller matrix."""

    def __init__(self, jacobian: Jacobian, decay: float = 0.0) -> None:
        self.jacobian = jacobian
        self.decay = decay
        self.matrix = jacobian.row_products()
        self.diagonal: Floats = jacobian.column_squares() + decay

    def solver(self, damping: Floats | float) -> Solve | None:
        """By Woodbury's identity, so the damping must be one number.

        With s the damping plus the decay, (J'J + s)^-1 b = (b - J' (J J' + s)^-1 J b) / s.
        """
        jacobian = self.jacobian
        shift = float(damping) + self.decay
        lower = _factor(self.matrix, shift)
        if lower is None:
            return None

        def solve(right: Floats) -> Floats:
            dual = cholesky.solve(lower, jacobian.times(right))
            return (right - jacobian.transposed_times(dual)) / shift

        return solve

    def inverse_root(self, decay: float) -> tuple[Floats, float]:
        """As for `Primal`, but of J J' + decay."""
        return _inverse_root(self.matrix, decay)


def _factor(matrix: NDArray[Any], shift: Floats | float, spread: Spread = map) -> NDArray[Any] | None:
    """The Cholesky factor of the matrix with `shift` added to its diagonal, if that is positive definite."""
    lower = matrix.copy()
    lower.flat[:: len(lower) + 1] += shift
    if not cholesky.factor_in_tiles(lower, spread):
        return None
    return lower


def _inverse_root(matrix: Floats, decay: float) -> tuple[Floats, float]:
    decay = max(decay, 1e-14 * float(matrix.diagonal().max()), 1e-300)
    lower = _factor(matrix, decay)
    while lower is None:
        decay *= 10
        if not np.isfinite(decay):
            raise FloatingPointError("J'J is not finite")
        lower = _factor(matrix, decay)
    cholesky.invert_factor(lower)
    # The upper triangle is cleared in strips, since a mask of the whole would be as large again.
    for row in range(0, len(lower), _STRIP_ROWS):
        strip = slice(row, row + _STRIP_ROWS)
        lower[strip] = np.tril(lower[strip], row)
    return lower, decay
