"""Recursive least squares as one pure step: predict, then learn from whatever was measured.

Each output is scaled by its held-out error sigma, and each constant by the change that moves an output by
one sigma. In those units the measurement noise is 1, and with the shifts s of the constants, the effects
H of the shifts and the covariance P, one step is:

    predict     y = static + H s + memory
    gate        e = measured - (static + H s); learn only if |e| <= outlier * recent RMS error
    forget      P <- P + g (P - P P),  g = 1 / forgetting - 1
    update      for each output's row h of H:  K = P h / (1 + h' P h),  s <- s + K e,  P <- P - K (P h)'

Forgetting moves P towards the ceiling I. It grows like `P / forgetting` where the data are informative,
and cannot wind up elsewhere. The memory term is a linear prediction of e from the latest errors and from
the last change of the inputs. There are no branches, so that JAX can trace and export the step.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.loops import compiled_loop

INITIAL_VARIANCE = 0.05  # small, since the constants come from a fit
SCATTER_FORGETTING = 0.98
MISFIRE_SHARE = 0.5  # of the predicted IMEP
CHUNK_ROWS = 256  # every other count of rows would compile again


class EstimatorState(NamedTuple):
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


class StepResult(NamedTuple):
    """One step's prediction, the shifts behind it, its errors, and which measurements were learnt from."""

    predicted: Array
    shifts: Array
    errors: Array
    used: Array


@stored("combustion.estimator", renamed={"reach": "max_corrections"})
@dataclass(frozen=True, eq=False)
class Estimator:
    """The fixed parameters of the step.

    Attributes:
        sigma: Each output's held-out error, in its units.
        bounds: The largest shift of each constant.
        max_corrections: How far those shifts can move each output. A measurement beyond that is implausible.
        coupled: 1 where a constant is forgotten as an output is measured; shape (constants, outputs).
        is_imep: 1 for the output that shows a misfire.
        by_errors: The weights of the latest errors, shape (outputs, memory * outputs).
        by_changes: Those of the changes of the inputs and the static predictions.
    """

    sigma: Floats
    bounds: Floats
    max_corrections: Floats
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
        covariance = INITIAL_VARIANCE * np.eye(constants)
        return np.concatenate([np.zeros(constants), covariance.ravel(), np.ones(outputs), rest])

    def split(self, state: Array) -> EstimatorState:
        """The parts of a state vector."""
        constants, outputs = self.coupled.shape
        covariance_end = constants + constants**2
        scatter_end = covariance_end + outputs
        errors_end = scatter_end + self.by_errors.shape[1]
        return EstimatorState(
            shifts=state[:constants],
            covariance=state.__array_namespace__().reshape(
                state[constants:covariance_end], (constants, constants)
            ),
            scatter=state[covariance_end:scatter_end],
            errors=state[scatter_end:errors_end],
            last=state[errors_end:],
        )

    def step(
        self, state: Array, x: Array, static: Array, effects: Array, measured: Array
    ) -> tuple[Array, StepResult]:
        """The next state, and a prediction that does not depend on `measured`.

        Args:
            x: Coded inputs.
            static: The predictions with the fitted constants, in the outputs' units.
            effects: Of each shift on each output, in sigmas; shape (outputs, constants).
            measured: NaN where there is no measurement.
        """
        xp = static.__array_namespace__()
        shifts, covariance, scatter, errors, last = self.split(xp.asarray(state))
        sigma = xp.asarray(self.sigma)
        bounds = xp.asarray(self.bounds)

        # Predict. `last[0]` is 0 at the first step, where no change is known.
        now = xp.concat([x, static / sigma])
        from_changes = xp.asarray(self.by_changes) @ (now - last[1:])
        memory = xp.asarray(self.by_errors) @ errors + last[0] * from_changes
        adapted = static / sigma + effects @ shifts
        predicted = sigma * (adapted + memory)

        # Gate. A comparison with NaN is false, so a missing measurement is never plausible.
        gate = self.outlier * xp.sqrt(scatter)
        error = measured / sigma - adapted
        misfired = (measured < MISFIRE_SHARE * predicted) & (error < -gate) & (xp.asarray(self.is_imep) > 0)
        in_range = xp.abs(measured - static) / sigma <= xp.asarray(self.max_corrections) + self.outlier
        plausible = in_range & ~xp.any(misfired)
        error = xp.where(plausible, error, memory)
        used = plausible & (xp.abs(error) <= gate)
        clipped = xp.minimum(xp.maximum(error, -gate), gate)
        recent = xp.maximum(SCATTER_FORGETTING * scatter + (1 - SCATTER_FORGETTING) * clipped**2, 1.0)

        # Forget and update.
        change, covariance = self._update(covariance, effects, clipped, xp.where(used, 1.0, 0.0))
        following = xp.concat(
            [
                xp.minimum(xp.maximum(shifts + change, -bounds), bounds),
                xp.reshape(covariance, (-1,)),
                xp.where(plausible, recent, scatter),
                xp.concat([clipped, errors])[: errors.shape[0]],
                xp.ones_like(last[:1]),
                now,
            ]
        )
        is_finite = xp.all(xp.isfinite(now)) & xp.all(xp.isfinite(following))
        result = StepResult(
            predicted=xp.where(is_finite, predicted, xp.nan),
            shifts=shifts,
            errors=clipped,
            used=used & is_finite,
        )
        return xp.where(is_finite, following, state), result

    def _update(
        self, covariance: Array, effects: Array, errors: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The change of the shifts and the new covariance, from the outputs whose weight is 1."""
        xp = effects.__array_namespace__()
        growth = xp.minimum(xp.asarray(self.coupled) @ weights, 1.0) * (1 / self.forgetting - 1)
        covariance = covariance + growth[:, None] * (covariance - covariance @ covariance)
        covariance = (covariance + covariance.T) / 2
        change = xp.zeros_like(growth)
        for output in range(effects.shape[0]):
            effect = effects[output, :] * weights[output]
            cross_covariance = covariance @ effect
            gain = cross_covariance / (1 + effect @ cross_covariance)
            change = change + gain * (errors[output] - effect @ change)
            covariance = covariance - gain[:, None] * cross_covariance[None, :]
        return change, covariance

    def scan(self, state: Floats, *rows: Floats) -> tuple[Floats, StepResult]:
        """`step` over rows of its arguments, compiled. The result has a row for each."""
        import jax

        count = len(rows[0])
        total = max(math.ceil(count / CHUNK_ROWS), 1) * CHUNK_ROWS
        # A row of NaN leaves the state as it is.
        padded = [np.concatenate([part, np.full((total - count, *part.shape[1:]), np.nan)]) for part in rows]
        results = []
        with jax.enable_x64(True):
            for first in range(0, total, CHUNK_ROWS):
                chunk = [part[first : first + CHUNK_ROWS] for part in padded]
                state, result = _compiled()(vars(self), state, chunk)
                results.append(result)
            joined = [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]
            return np.asarray(state), StepResult(*joined)


@cache
def _compiled() -> Any:
    import jax

    def scan(numbers: dict[str, Array], state: Array, rows: list[Array]) -> Any:
        return jax.lax.scan(lambda state, row: Estimator(**numbers).step(state, *row), state, rows)

    return compiled_loop(scan)
