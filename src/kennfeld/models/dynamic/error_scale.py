"""A standard deviation that follows the situation, from the held-out errors of all training steps.

A transient model errs little at a steady point and much after a load step, so one figure for all steps
would be wrong nearly everywhere. The logarithm of each output's mean absolute error is therefore taken to
be linear in these features:

- the inputs, and the predicted outputs with their squares,
- how much each of them has moved lately, on a short and a long time scale,
- how far the start has been forgotten.

That is a gamma regression with a logarithmic link. Its Fisher scoring repeats one least-squares problem,
with the target η + |e| / exp(η) − 1 for the current prediction η.

Errors have heavier tails than a normal distribution. So the result is scaled until ±1.645 standard
deviations hold 90% of the errors, each fold being judged by the regression on the other folds.

The error of a slow output hardly changes within a trip, so its size is known from only a few independent
values. With n of them, a new error follows Student's t with n degrees of freedom, and the result is widened
by the ratio of that distribution's quantile to the normal one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.signals import lag_gain, lagged
from kennfeld.models.protocol import State

COVERAGE = 0.9
Z_OF_COVERAGE = 1.6449

_TIME_SCALES = (8.0, 80.0)  # in steps
_AT_REST = 0.01  # a movement, in standard deviations
_MAX_ROWS = 60_000
_ITERATIONS = 10
_MAX_RATIO = 8.0  # of an error to its expected size: a spike counts for no more
_RIDGES = (0.003, 0.1, 3.0)
_MIN_ERROR = 1e-6


@stored("dynamic.error_scale")
@dataclass(frozen=True, eq=False)
class ErrorScale:
    """From the standardised inputs and predictions to the outputs' standard deviations, standardised too.

    Attributes:
        time_scales: Over which movements are measured, in steps.
        weights: Of the features, shape (features, outputs).
        low: With `high`, the range of the logarithm of each standard deviation in training.
    """

    time_scales: Floats
    weights: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(
        cls,
        signals: Sequence[Floats],
        errors: Sequence[Floats],
        folds: Sequence[Sequence[Integers]],
        independent: Sequence[float],
    ) -> "ErrorScale":
        """From each trip's signals and its held-out errors.

        Args:
            folds: For each output and trip, the fold of each step.
            independent: For each output, how many of its errors are about independent.
        """
        from scipy.special import ndtri, stdtrit

        time_scales = np.array(_TIME_SCALES)
        stride = math.ceil(sum(map(len, errors)) / _MAX_ROWS)
        # A step's standard deviation comes from the features of the step before.
        tables = (_features_of_trip(trip, time_scales) for trip in signals)
        features = np.concatenate([table[:-1:stride].copy() for table in tables])
        sizes = np.abs(np.concatenate([trip[1::stride] for trip in errors])) + _MIN_ERROR
        quantile = (1 + COVERAGE) / 2
        columns = []
        for size, own_folds, count in zip(sizes.T, folds, independent, strict=True):
            fold_of_row = np.concatenate([trip[1::stride] for trip in own_folds])
            is_read = np.isfinite(size)
            own_weights = _calibrated_weights(features[is_read], size[is_read], fold_of_row[is_read])
            own_weights[0] += math.log(stdtrit(count, quantile) / ndtri(quantile))
            columns.append(own_weights)
        weights = np.column_stack(columns)
        logarithms = features @ weights
        return cls(
            time_scales=time_scales, weights=weights, low=logarithms.min(axis=0), high=logarithms.max(axis=0)
        )

    @property
    def first_std(self) -> Floats:
        """That of the first step, which has no features yet."""
        return np.asarray(np.exp((self.low + self.high) / 2))

    def start(self, signals: Array) -> State:
        """The recent means and movements, and the share of the start that is remembered."""
        xp = signals.__array_namespace__()
        zeros = xp.zeros((len(self.time_scales), len(signals)), dtype=signals.dtype)
        return zeros, zeros, xp.ones(1, dtype=signals.dtype)

    def step(self, state: State, signals: Array) -> tuple[State, Array]:
        """The next state, and the standard deviations of the next step."""
        xp = signals.__array_namespace__()
        means, movements, remembered = state
        gains = lag_gain(self.time_scales)[:, None]
        means = xp.where(remembered < 1, means + gains * (signals - means), signals)
        movements = movements + gains * (xp.abs(signals - means) - movements)
        remembered = remembered * math.exp(-1 / self.time_scales[-1])
        features = _features(signals, xp.reshape(movements, (-1,)), remembered)
        return (means, movements, remembered), self._std(features)

    def run(self, signals: Floats) -> Floats:
        """The standard deviations over a whole trip."""
        std = self._std(_features_of_trip(signals, self.time_scales))
        return np.vstack([self.first_std, std[:-1]])

    def _std(self, features: Array) -> Array:
        xp = features.__array_namespace__()
        return xp.exp(xp.minimum(xp.maximum(features @ self.weights, self.low), self.high))


def _features(signals: Array, movements: Array, remembered: Array) -> Array:
    """On the last axis, with a constant first."""
    xp = signals.__array_namespace__()
    bounded = 3 * xp.tanh(signals / 3)
    parts = [xp.ones_like(remembered), remembered, bounded, bounded**2, xp.log(movements + _AT_REST)]
    return xp.concat(parts, axis=-1)


def _features_of_trip(signals: Floats, time_scales: Floats) -> Floats:
    movements = []
    for steps in time_scales:
        movements.append(lagged(np.abs(signals - lagged(signals, steps, signals[0])), steps, 0.0))
    remembered = np.exp(-np.arange(1, len(signals) + 1) / time_scales[-1])
    return np.asarray(_features(signals, np.hstack(movements), remembered[:, None]))


def _calibrated_weights(features: Floats, sizes: Floats, folds: Integers) -> Floats:
    """Those of one output, with the ridge that predicts the other folds best."""
    centre = np.r_[0, features[:, 1:].mean(axis=0)]
    scale = np.r_[1, np.maximum(features[:, 1:].std(axis=0), 0.1)]
    standardised = ((features - centre) / scale).astype(np.float32)
    # Each column of `is_seen` is one regression: without a fold, or in the last column with all rows.
    present, fold_of_row = np.unique(folds, return_inverse=True)
    is_seen = np.ones((len(sizes), len(present) + 1), dtype=bool)
    if len(present) > 1:
        is_seen[np.arange(len(sizes)), fold_of_row] = False
    grams = np.array([standardised[rows].T @ standardised[rows] for rows in is_seen.T], dtype=np.float64)

    trials = []
    for ridge in _RIDGES:
        weights = _gamma_regressions(standardised, sizes, is_seen, grams, ridge)
        expected = np.exp(np.einsum("ij,ji->i", standardised, weights[:, fold_of_row]))
        factor = np.quantile(sizes / expected, COVERAGE)
        shortfall = sizes - factor * expected
        pinball_loss = np.mean(np.maximum(COVERAGE * shortfall, (COVERAGE - 1) * shortfall))
        trials.append((pinball_loss, factor, weights[:, -1]))
    _, factor, best = min(trials, key=lambda trial: trial[0])
    best = best / scale
    best[0] += math.log(factor / Z_OF_COVERAGE) - centre @ best
    return np.asarray(best)


def _gamma_regressions(features: Array, sizes: Floats, is_seen: Array, grams: Floats, ridge: float) -> Floats:
    """One on the rows of each column of `is_seen`. The result has the shape (features, regressions)."""
    is_penalised = np.r_[0, np.ones(features.shape[1] - 1)]
    inverses = np.linalg.inv(grams + ridge * grams[:, :1, :1] * np.diag(is_penalised))
    logarithms = np.log(sizes).astype(np.float32)[:, None]
    targets = logarithms
    for _ in range(_ITERATIONS):
        weights = np.einsum("rij,jr->ir", inverses, features.T @ (is_seen * targets))
        predicted = features @ np.float32(weights)
        targets = predicted + np.exp(np.minimum(logarithms - predicted, math.log(_MAX_RATIO))) - 1
    return np.asarray(weights)
