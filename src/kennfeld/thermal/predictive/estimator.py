"""The model's error as the sensors show it, and the margin that covers what cannot be foreseen of it.

The model runs free beside the engine. An alpha-beta filter follows the error e = reading - model with an
offset and a drift, and both are added to every prediction. So a wrong heat flow in the model leaves no
lasting error in the temperature. The drift is trusted only for a while: h seconds ahead, the correction is

    offset + drift * T * (1 - exp(-h / T))
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.trips import Trip

_FILTER_TIME_S = 2.0
_DRIFT_TIME_S = 15.0  # T
_HOT_SHARE = 0.5  # of the readings: a warm-up says little about the errors near a limit


class ErrorEstimate(NamedTuple):
    """For each output, in its unit and in its unit per second."""

    offset: Floats
    drift: Floats

    def updated(self, error: Floats, seconds: float) -> "ErrorEstimate":
        """The estimate so much later, where this error was seen. NaN stands for a lost reading."""
        # These gains put both poles of the filter at `pole`, so that it does not ring.
        pole = np.exp(-seconds / _FILTER_TIME_S)
        alpha = 1 - pole**2
        beta = (1 - pole) ** 2
        expected = self.offset + seconds * self.drift
        is_read = np.isfinite(error)
        innovation = np.where(is_read, error - expected, 0.0)
        kept_drift = np.where(is_read, self.drift, self.drift * np.exp(-seconds / _DRIFT_TIME_S))
        return ErrorEstimate(
            offset=expected + alpha * innovation, drift=kept_drift + beta * innovation / seconds
        )

    def ahead(self, seconds: Floats | float) -> Floats:
        """The correction so far ahead. For several times, give them as a column."""
        return np.asarray(self.offset + self.drift * _DRIFT_TIME_S * (1 - np.exp(-seconds / _DRIFT_TIME_S)))


def margins(model: DynamicModel, trips: Sequence[Trip], steps: int, confidence: float) -> Floats:
    """By how much each output rose above its corrected prediction, at this quantile of the hotter readings.

    Returns:
        For predictions from 0 to `steps` steps ahead, shape (steps + 1, outputs). NaN for an output whose
        readings are too few to tell.
    """
    count = len(model.outputs)
    hot = np.nanquantile(np.concatenate([trip.y for trip in trips]), 1 - _HOT_SHARE, axis=0)
    prediction_errors: list[list[Floats]] = [[] for _ in range(steps)]
    for trip in trips:
        errors = trip.y - model.run(trip).values
        estimate = ErrorEstimate(offset=np.zeros(count), drift=np.zeros(count))
        history = []
        for error in errors:
            estimate = estimate.updated(error, model.time_step)
            history.append(estimate)
        estimates = ErrorEstimate(*np.swapaxes(history, 0, 1))
        hot_errors = np.where(trip.y >= hot, errors, np.nan)
        for ahead in range(1, steps + 1):
            expected = estimates.ahead(ahead * model.time_step)
            prediction_errors[ahead - 1].append(hot_errors[ahead:] - expected[:-ahead])

    quantiles = np.zeros((steps + 1, count))
    for ahead, parts in enumerate(prediction_errors, start=1):
        for output, column in enumerate(np.concatenate(parts).T):
            seen = column[np.isfinite(column)]
            is_enough = len(seen) * (1 - confidence) >= 1
            quantiles[ahead, output] = np.quantile(seen, confidence) if is_enough else np.nan
    return np.maximum.accumulate(quantiles, axis=0)
