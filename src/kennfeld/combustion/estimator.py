"""Recursive least squares as one pure step: predict, then learn from whatever was measured.

Outputs are counted in their held-out errors, and each constant in the change that moves an output by
that much. The covariance then has the natural ceiling I, towards which forgetting moves it:
`P + g (P - P P)` grows like `P / forgetting` where the data are informative, and cannot wind up elsewhere.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored

_FIRST_VARIANCE = 0.05  # the constants come from a fit, so the first few measurements must not upset them
_SCATTER_MEMORY = 0.98
_MISFIRE = 0.5  # of the predicted IMEP
_CHUNK = 256  # every other count of rows would compile again


class State(NamedTuple):
    """The parts of the state vector.

    Attributes:
        shifts: Of the constants, from their fitted values.
        scatter: Each output's recent mean squared error. It widens the gate after a lasting change.
        errors: Of the latest steps, the newest first.
        last: 1 once there has been a step; then that step's coded inputs and static predictions.
    """

    shifts: Array
    covariance: Array
    scatter: Array
    errors: Array
    last: Array


class Outcome(NamedTuple):
    """One step's prediction, the shifts behind it, its errors, and which measurements were learnt from."""

    predicted: Array
    shifts: Array
    errors: Array
    used: Array


@stored("combustion.estimator")
@dataclass(frozen=True, eq=False)
class Estimator:
    """The numbers of the step.

    Attributes:
        sigma: Each output's held-out error, in its units.
        bounds: The largest shift of each constant.
        reach: How far those shifts can move each output. A measurement beyond that is never believed.
        coupled: 1 where a constant is forgotten as an output is measured; shape (constants, outputs).
        is_imep: 1 for the output that shows a misfire.
        by_errors: The weights of the latest errors, shape (outputs, memory * outputs).
        by_changes: Those of the changes of the inputs and the static predictions.
    """

    sigma: Floats
    bounds: Floats
    reach: Floats
    coupled: Floats
    is_imep: Floats
    by_errors: Floats
    by_changes: Floats
    forgetting: float
    outlier: float

    def start(self) -> Floats:
        """The state before any measurement."""
        constants, outputs = self.coupled.shape
        rest = np.zeros(self.by_errors.shape[1] + self.by_changes.shape[1] + 1)
        covariance = _FIRST_VARIANCE * np.eye(constants)
        return np.concatenate([np.zeros(constants), covariance.ravel(), np.ones(outputs), rest])

    def split(self, state: Array) -> State:
        """The parts of a state vector."""
        constants, outputs = self.coupled.shape
        ends = np.cumsum([0, constants, constants**2, outputs, self.by_errors.shape[1]]).tolist()
        shifts, covariance, *rest = (state[a:b] for a, b in zip(ends, [*ends[1:], None], strict=True))
        return State(shifts, state.__array_namespace__().reshape(covariance, (constants, constants)), *rest)

    def step(
        self, state: Array, x: Array, static: Array, effects: Array, measured: Array
    ) -> tuple[Array, Outcome]:
        """The next state, and a prediction that does not depend on `measured`.

        Args:
            x: Coded inputs.
            static: The predictions with the fitted constants, in the outputs' units.
            effects: Of each shift on each output, in sigmas; shape (outputs, constants).
            measured: NaN where there is no measurement.
        """
        xp = static.__array_namespace__()
        shifts, covariance, scatter, errors, last = self.split(xp.asarray(state))
        sigma, bounds = xp.asarray(self.sigma), xp.asarray(self.bounds)
        now = xp.concat([x, static / sigma])
        echo = xp.asarray(self.by_errors) @ errors + last[0] * (
            xp.asarray(self.by_changes) @ (now - last[1:])
        )
        adapted = static / sigma + effects @ shifts
        predicted = sigma * (adapted + echo)

        gate, error = self.outlier * xp.sqrt(scatter), measured / sigma - adapted
        is_low = (measured < _MISFIRE * predicted) & (error < -gate) & (xp.asarray(self.is_imep) > 0)
        # A comparison with NaN is false, so a missing measurement is never believed.
        believed = (xp.abs(measured - static) / sigma <= xp.asarray(self.reach) + self.outlier) & ~xp.any(
            is_low
        )
        error = xp.where(believed, error, echo)
        used, clipped = believed & (xp.abs(error) <= gate), xp.minimum(xp.maximum(error, -gate), gate)
        recent = xp.maximum(_SCATTER_MEMORY * scatter + (1 - _SCATTER_MEMORY) * clipped**2, 1.0)

        weights = xp.where(used, 1.0, 0.0)
        fading = xp.minimum(xp.asarray(self.coupled) @ weights, 1.0) * (1 / self.forgetting - 1)
        covariance = covariance + fading[:, None] * (covariance - covariance @ covariance)
        covariance, moved = (covariance + covariance.T) / 2, 0 * shifts
        for output in range(sigma.shape[0]):
            effect = effects[output, :] * weights[output]
            pull = covariance @ effect
            gain = pull / (1 + effect @ pull)
            moved = moved + gain * (clipped[output] - effect @ moved)
            covariance = covariance - gain[:, None] * pull[None, :]
        following = xp.concat([
            xp.minimum(xp.maximum(shifts + moved, -bounds), bounds),
            xp.reshape(covariance, (-1,)),
            xp.where(believed, recent, scatter),
            xp.concat([clipped, errors])[: errors.shape[0]],
            xp.ones_like(last[:1]),
            now,
        ])  # fmt: skip
        is_sound = xp.all(xp.isfinite(now)) & xp.all(xp.isfinite(following))
        outcome = Outcome(xp.where(is_sound, predicted, xp.nan), shifts, clipped, used & is_sound)
        return xp.where(is_sound, following, state), outcome

    def scan(self, state: Floats, *rows: Floats) -> tuple[Floats, Outcome]:
        """`step` over rows of its arguments, compiled. The outcome has a row for each."""
        import jax

        count, parts = len(rows[0]), []
        # A row of NaN leaves the state as it is.
        spare = -count % _CHUNK if count else _CHUNK
        padded = [np.concatenate([part, np.full((spare, *part.shape[1:]), np.nan)]) for part in rows]
        with jax.enable_x64(True):
            for at in range(0, count + spare, _CHUNK):
                state, outcome = _compiled()(vars(self), state, [part[at : at + _CHUNK] for part in padded])
                parts.append(outcome)
            return np.asarray(state), Outcome(*(np.concatenate(p)[:count] for p in zip(*parts, strict=True)))


@cache
def _compiled() -> Any:
    import jax

    def scan(numbers: dict[str, Array], state: Array, rows: list[Array]) -> Any:
        return jax.lax.scan(lambda state, row: Estimator(**numbers).step(state, *row), state, rows)

    return jax.jit(scan)
