"""A static function of the inputs, followed by a first-order lag and a dead time for each output.

This is a Hammerstein model. `timing` finds the delays and the time constants, and explains why the
function's weights then follow from linear least squares.

A slow output averages its inputs over minutes, so a trip of a thousand steps holds only a few independent
readings of it, far fewer than the function has terms. Its weights are therefore drawn towards zero, by the
ridge that predicts whole held-out trips best.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.progress import Progress
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.candidate import FoldedRecipe, FoldedTrips
from kennfeld.models.dynamic.folds import Folds
from kennfeld.models.dynamic.held_out import HeldOutFit
from kennfeld.models.dynamic.signals import (
    Standardisation,
    advanced,
    delay_line,
    delay_step,
    each_delayed,
    lag_gain,
    lagged,
)
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.timing import StaticBasis, ridge_solution
from kennfeld.models.protocol import State

_TASK = "Fitting delays and lags"
_RIDGES = np.r_[0, np.geomspace(1e-4, 10, 6)]  # for a slow output, in its terms' mean sum of squares
_LINEAR_RIDGE_SHARE = 0.01  # a straight line is the last thing to give up


@stored("dynamic.lag")
@dataclass(frozen=True, eq=False, repr=False)
class LagSystem(DynamicSystem):
    """Its state is the lags' values and their delay line, both standardised.

    Attributes:
        weights: Of the basis, shape (terms, outputs).
        time_constants: Of each output, in steps; likewise `delays`.
    """

    inputs: Standardisation
    outputs: Standardisation
    basis: StaticBasis
    weights: Floats
    time_constants: Floats
    delays: tuple[int, ...]

    def describe(self) -> str:
        return f"static function of {len(self.weights)} terms, with a delay and a lag"

    def start(self, initial: Array) -> State:
        lags = self.outputs.standardised(initial)
        return lags, delay_line(lags, self.delays)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        lags, line = state
        lags = lags + lag_gain(self.time_constants) * (self._static(inputs) - lags)
        line, outputs = delay_step(line, lags, self.delays)
        return (lags, line), self.outputs.values(outputs)

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        start = self.outputs.standardised(initial)
        columns = zip(self._static(x).T, self.time_constants, start, strict=True)
        lags = np.column_stack([lagged(static, constant, before) for static, constant, before in columns])
        values = self.outputs.values(each_delayed(lags, self.delays, start))
        return values, np.zeros_like(values)

    def _static(self, x: Array) -> Array:
        return self.basis(self.inputs.clipped(x)) @ self.weights


class DelayAndLag(FoldedRecipe):
    """A static function of the inputs, followed by a dead time and a first-order lag for each output.

    It is the smallest kind, and its fit needs no iteration.

    Example:
        >>> import kennfeld as kf
        >>> logs = kf.engines.VirtualVehicle().synthetic_trips(2, duration=200)
        >>> DelayAndLag().fit(logs, inputs=["rpm", "load"], outputs=["coolant"]).outputs
        ['coolant']
    """

    kind: Literal["lag"] = "lag"

    def fit_folds(self, folded: FoldedTrips, progress: Progress) -> HeldOutFit:
        """The system, and its held-out free runs."""
        basis = StaticBasis.of(folded.trips)
        delays = tuple(timing.delay for timing in folded.timing)
        folds = [folded.folds_of(output) for output in range(len(delays))]
        grams, moments = _normal_equations(folded, folds, basis, progress)
        weights = []
        for output, timing in enumerate(folded.timing):
            used = slice(folds[output].count)
            ridges = _RIDGES if timing.is_slow else _RIDGES[:1]
            weights.append(
                _weights(grams[used, output], moments[used, output], ridges, len(folded.trips.inputs))
            )

        system = LagSystem(
            inputs=folded.inputs,
            outputs=folded.outputs,
            basis=basis,
            weights=np.column_stack([own[-1] for own in weights]),
            time_constants=folded.time_constants,
            delays=delays,
        )
        held_out = [np.empty(trip.y.shape) for trip in folded.trips.trips]
        for fold in range(folded.folds.count):
            # An output with fewer folds holds nothing out here, so any of its weights will do.
            without_fold = replace(
                system, weights=np.column_stack([own[min(fold, len(own) - 1)] for own in weights])
            )
            for position, (trip, values) in enumerate(zip(folded.trips.trips, held_out, strict=True)):
                is_held_out = np.column_stack([own.of_steps[position] == fold for own in folds])
                if is_held_out.any():
                    values[is_held_out] = without_fold.run(trip.y[0], trip.x)[0][is_held_out]
        return HeldOutFit(system=system, values=tuple(held_out))


def _weights(grams: Floats, moments: Floats, ridges: Floats, input_count: int) -> Floats:
    """One output's weights without each fold, and then with all; shape (folds + 1, terms).

    Each fit chooses its own ridge, so that a fold has no say in its held-out run.
    """
    folds = np.arange(len(grams))
    subsets = [*(folds != fold for fold in folds), folds >= 0]
    return np.array([_ridge_fit(grams[seen], moments[seen], ridges, input_count) for seen in subsets])


def _ridge_fit(grams: Floats, moments: Floats, ridges: Floats, input_count: int) -> Floats:
    """The weights from these folds, with the ridge that predicts each of them best from the others.

    For a fold with the Gram matrix G and the moments m, the squared error is wᵀGw − 2mᵀw plus a constant.
    A single fold cannot choose, and takes the middle ridge.
    """
    all_grams = grams.sum(axis=0)
    all_moments = moments.sum(axis=0)
    shares = np.ones(len(all_moments))
    shares[0] = 0  # the constant
    shares[1 : 1 + input_count] = _LINEAR_RIDGE_SHARE
    penalty = np.diag(shares * all_grams.diagonal()[1:].mean())

    def held_out_error(ridge: float) -> float:
        error = 0.0
        for gram, moment in zip(grams, moments, strict=True):
            weights = ridge_solution(all_grams - gram + ridge * penalty, all_moments - moment)
            error += weights @ gram @ weights - 2 * moment @ weights
        return error

    ridge = ridges[len(ridges) // 2]
    if len(ridges) > 1 and len(grams) > 1:
        ridge = min(ridges, key=held_out_error)
    return ridge_solution(all_grams + ridge * penalty, all_moments)


def _normal_equations(
    folded: FoldedTrips, folds: list[Folds], basis: StaticBasis, progress: Progress
) -> tuple[Floats, Floats]:
    """ΦᵀΦ and Φᵀy, with the folds on the first axis and the outputs on the second."""
    trips = folded.trips.trips
    delays = tuple(timing.delay for timing in folded.timing)
    time_constants = folded.time_constants
    size = len(basis(np.zeros(len(folded.trips.inputs))))
    grams = np.zeros((folded.folds.count, len(delays), size, size))
    moments = np.zeros((folded.folds.count, len(delays), size))
    for position, (trip, readings) in enumerate(zip(trips, folded.readings(), strict=True)):
        progress(_TASK, position, len(trips))
        terms = basis(folded.inputs.standardised(trip.x))
        age = np.arange(1, len(terms) + 1)[:, None]
        targets = advanced(readings, delays) - readings[0] * np.exp(-age / time_constants)
        for output, delay in enumerate(delays):
            through_lag = lagged(terms, time_constants[output], 0.0)
            fold_of_target = np.roll(folds[output].of_steps[position], -delay)
            for fold in np.unique(fold_of_target):
                rows = (fold_of_target == fold) & np.isfinite(targets[:, output])
                own_terms = through_lag[rows]
                grams[fold, output] += own_terms.T @ own_terms
                moments[fold, output] += targets[rows, output] @ own_terms
    progress(_TASK, len(trips), len(trips))
    return grams, moments
