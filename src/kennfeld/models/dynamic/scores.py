"""How well a dynamic model follows trips: running free, some steps ahead, and one step ahead."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.units import convert, is_temperature, same_unit
from kennfeld.models.dynamic.error_scale import Z_OF_COVERAGE
from kennfeld.models.dynamic.model import DynamicModel, FreeRun
from kennfeld.models.dynamic.trips import Trip, Trips, as_logs

WARM_DEGC = 70.0
HOT_DEGC = 85.0
HORIZON = 60
LARGE_PERCENT = 1

_MIN_SHARE_OF_ONE_SIGN = 0.9


@dataclass(frozen=True)
class FreeRunErrors:
    """The free run's errors in one output, in that output's unit. What does not apply is NaN.

    Attributes:
        mae: The mean absolute error.
        mse: The mean squared error.
        worst: The largest absolute error.
        hot_underestimate: The most by which the model reads too low while the measurement is hot.
        warm_up_s: How much later than the measurement the model gets warm; infinite if it never does.
            Over several trips, the mean size of that.
        within_2_std: The share of the readings within two standard deviations of the prediction.
        outside: The share of the steps that are not `inside`.
        large: The size that the largest `LARGE_PERCENT` of the errors exceed.
        large_within_2_std: The share of those that lie within two standard deviations.
        worst_std: The standard deviation at the step of the worst error.
        r2: The share of the readings' variance that the run explains.
        cumulative: The sum of the errors over the sum of the readings, for a signal that can be added up.
        within_90: The share of the readings within 1.645 standard deviations of the prediction.
    """

    mae: float
    mse: float
    worst: float
    hot_underestimate: float
    warm_up_s: float
    within_2_std: float
    outside: float
    large: float
    large_within_2_std: float
    worst_std: float
    r2: float
    cumulative: float
    within_90: float


@dataclass(frozen=True)
class AheadErrors:
    """The mean absolute error of predictions from readings `steps` earlier, and of repeating those."""

    steps: int
    mae: float
    mae_of_repeating: float


@dataclass(frozen=True, eq=False)
class TripEvaluation:
    """A model's scores, each by output.

    `evaluate` returns it, and has an example.

    Attributes:
        trips: Those that were scored.
        runs: The free run over each.
        free_run: Pooled over the trips. This is what a virtual sensor achieves.
        per_trip: The same, in the order of the trips.
        ahead: For the horizon, and for one step.
    """

    trips: Trips
    runs: tuple[FreeRun, ...]
    free_run: dict[str, FreeRunErrors]
    per_trip: dict[str, tuple[FreeRunErrors, ...]]
    ahead: dict[str, tuple[AheadErrors, ...]]


def evaluate(
    model: DynamicModel,
    logs: Any,
    *,
    horizon: int | None = HORIZON,
    warm: float = WARM_DEGC,
    hot: float = HOT_DEGC,
) -> TripEvaluation:
    """Score a model on logs, which it should not have been fitted on.

    Args:
        model: A dynamic model of any kind.
        logs: Datasets, dicts or data frames with a clock; or `Trips`. In a log, the channels to which the
            model's study gave a `delay` are first moved earlier, as for `predict`.
        horizon: How many steps ahead the middle mode predicts. With None, only the free run is scored.
        warm: The temperature that ends the warm-up, in degC.
        hot: From which temperature an underestimate counts, in degC.

    Returns:
        The errors of each output, in its own unit.

    Example:
        >>> import kennfeld as kf
        >>> *logs, unseen = kf.engines.VirtualVehicle().synthetic_trips(3, duration=200)
        >>> recipe = kf.thermal.TCN(filters=4, dilations=[1], epochs=2)
        >>> sensor = recipe.fit(logs, inputs=["rpm", "load"], outputs=["coolant"])
        >>> errors = evaluate(sensor, [unseen]).free_run["coolant"]
        >>> errors.mae < errors.worst
        True
    """
    if isinstance(logs, Trips):
        trips = logs
    else:
        empty = Trips(
            inputs=model.input_channels, outputs=model.output_channels, sampling=model.sampling, trips=()
        )
        trips = empty.of([model.preprocessing.aligned(log) for log in as_logs(logs)])
    runs = tuple(model.run(trip) for trip in trips.trips)
    pairs = list(zip(trips.trips, runs, strict=True))
    modes = []
    if horizon is not None:
        modes = [_ahead_errors(model, trips, steps) for steps in dict.fromkeys((horizon, 1))]

    pooled = {}
    per_trip = {}
    ahead = {}
    for output, channel in enumerate(trips.outputs):
        warm_level = threshold(channel, warm)
        hot_level = threshold(channel, hot)
        pooled[channel.name] = _free_run_errors(pairs, output, channel, warm_level, hot_level)
        per_trip[channel.name] = tuple(
            _free_run_errors([pair], output, channel, warm_level, hot_level) for pair in pairs
        )
        ahead[channel.name] = tuple(mode[output] for mode in modes)
    return TripEvaluation(trips=trips, runs=runs, free_run=pooled, per_trip=per_trip, ahead=ahead)


def threshold(channel: Channel, degc: float) -> float:
    """A temperature in the channel's unit; NaN if the channel is something else."""
    if channel.unit and not is_temperature(channel.unit):
        return np.nan
    return float(convert(np.array([degc]), "degC", channel.unit)[0])


def has_total(channel: Channel, readings: Floats) -> bool:
    """Does a sum of these readings mean something? That of a temperature, or of mixed signs, does not."""
    if channel.unit and is_temperature(channel.unit):
        return False
    return bool(abs(np.nansum(readings)) > _MIN_SHARE_OF_ONE_SIGN * np.nansum(np.abs(readings)))


def error_unit(channel: Channel) -> str:
    """The unit of a difference of two values: kelvins for degrees Celsius, and else the channel's own."""
    if channel.unit and same_unit(channel.unit, "degC"):
        return "K"
    return channel.unit


def time_to_reach(time: Floats, values: Floats, level: float) -> float:
    """Seconds from the start until the values first reach the level; infinite if they never do."""
    has_reached = values >= level
    if not has_reached.any():
        return np.inf
    return float(time[has_reached.argmax()] - time[0])


def _free_run_errors(
    pairs: Sequence[tuple[Trip, FreeRun]], output: int, channel: Channel, warm: float, hot: float
) -> FreeRunErrors:
    measured = np.concatenate([trip.y[:, output] for trip, _ in pairs])
    predicted = np.concatenate([run.values[:, output] for _, run in pairs])
    is_read = np.isfinite(measured)
    readings = measured[is_read]
    errors = (predicted - measured)[is_read]
    std = np.concatenate([run.std[:, output] for _, run in pairs])[is_read]
    sizes = np.abs(errors)
    is_within_2_std = sizes <= 2 * std
    large = float(np.percentile(sizes, 100 - LARGE_PERCENT))
    return FreeRunErrors(
        mae=_mean(sizes),
        mse=_mean(errors**2),
        worst=float(sizes.max()),
        hot_underestimate=_worst_underestimate(errors[readings >= hot]),
        warm_up_s=_warm_up_delay(pairs, output, warm),
        within_2_std=_mean(is_within_2_std),
        outside=_mean(~np.concatenate([run.inside for _, run in pairs])),
        large=large,
        large_within_2_std=_mean(is_within_2_std[sizes >= large]),
        worst_std=float(std[sizes.argmax()]),
        r2=1 - _mean(errors**2) / float(readings.var()) if np.ptp(readings) else np.nan,
        cumulative=float(errors.sum() / readings.sum()) if has_total(channel, readings) else np.nan,
        within_90=_mean(sizes <= Z_OF_COVERAGE * std),
    )


def _worst_underestimate(errors: Floats) -> float:
    if not len(errors):
        return np.nan
    return max(float(-errors.min()), 0.0)


def _warm_up_delay(pairs: Sequence[tuple[Trip, FreeRun]], output: int, warm: float) -> float:
    """Only trips that start cold and get warm count."""
    delays = []
    for trip, run in pairs:
        measured = time_to_reach(trip.time, trip.y[:, output], warm)
        if 0 < measured < np.inf:
            delays.append(time_to_reach(trip.time, run.values[:, output], warm) - measured)
    if len(pairs) > 1:
        return _mean(np.abs(delays))
    return _mean(delays)


def _ahead_errors(model: DynamicModel, trips: Trips, steps: int) -> list[AheadErrors]:
    """Those of each output."""
    errors = np.concatenate([(model.ahead(trip, steps) - trip.y)[steps:] for trip in trips.trips])
    changes = np.concatenate([trip.y[steps:] - trip.y[:-steps] for trip in trips.trips])
    scores = []
    for error, change in zip(np.abs(errors.T), np.abs(changes.T), strict=True):
        is_read = np.isfinite(change)
        scores.append(
            AheadErrors(steps=steps, mae=_mean(error[is_read]), mae_of_repeating=_mean(change[is_read]))
        )
    return scores


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else np.nan
