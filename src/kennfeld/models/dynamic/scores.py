"""How well a dynamic model follows trips: running free, some steps ahead, and one step ahead."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.units import convert, is_temperature
from kennfeld.models.dynamic.model import DynamicModel, Run
from kennfeld.models.dynamic.trips import Trip, Trips

WARM_DEGC, HOT_DEGC, HORIZON = 70.0, 85.0, 60
LARGE_PERCENT = 1


@dataclass(frozen=True)
class FreeRunErrors:
    """The free run's errors in one output, in that output's unit. What does not apply is NaN.

    Attributes:
        hot_underestimate: The most by which the model reads too low while the measurement is hot.
        warm_up_s: How much later than the measurement the model gets warm; infinite if it never does.
            Over several trips, the mean size of that.
        within_2_std: The share of the readings within two standard deviations of the prediction.
        outside: The share of the steps that are not `inside`.
        large: The size that the largest `LARGE_PERCENT` of the errors exceed.
        large_within_2_std: The share of those that lie within two standard deviations.
        worst_std: The standard deviation at the step of the worst error.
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


@dataclass(frozen=True)
class Ahead:
    """The mean absolute error of predictions from earlier readings, and of simply repeating those."""

    steps: int
    mae: float
    mae_of_repeating: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's scores, each by output.

    Attributes:
        free_run: Pooled over the trips. This is what a virtual sensor achieves.
        per_trip: The same, in the order of the trips.
        ahead: For the horizon, and for one step.
    """

    trips: Trips
    runs: tuple[Run, ...]
    free_run: dict[str, FreeRunErrors]
    per_trip: dict[str, tuple[FreeRunErrors, ...]]
    ahead: dict[str, tuple[Ahead, ...]]


def evaluate(
    model: DynamicModel, logs: Any, *, horizon: int = HORIZON, warm: float = WARM_DEGC, hot: float = HOT_DEGC
) -> Evaluation:
    """Score a model on logs, which it should not have been fitted on.

    Args:
        horizon: How many steps ahead the middle mode predicts.
        warm: The temperature that ends the warm-up, in degC.
        hot: From which temperature an underestimate counts, in degC.
    """
    empty = Trips(model.input_channels, model.output_channels, model.sampling, ())
    trips = logs if isinstance(logs, Trips) else empty.of(logs)
    runs, pooled, each = tuple(map(model.run, trips.trips)), {}, {}
    for at, channel in enumerate(trips.outputs):
        limits, pairs = (
            (threshold(channel, warm), threshold(channel, hot)),
            list(zip(trips.trips, runs, strict=True)),
        )
        each[channel.name] = tuple(_errors([pair], at, *limits) for pair in pairs)
        pooled[channel.name] = _errors(pairs, at, *limits)
    modes = [_ahead(model, trips, steps) for steps in dict.fromkeys((horizon, 1))]
    ahead = {name: tuple(mode[at] for mode in modes) for at, name in enumerate(model.outputs)}
    return Evaluation(trips, runs, pooled, each, ahead)


def threshold(channel: Channel, degc: float) -> float:
    """A temperature in the channel's unit; NaN if the channel is something else."""
    if channel.unit and not is_temperature(channel.unit):
        return np.nan
    return float(convert(np.array([degc]), "degC", channel.unit)[0])


def time_to_reach(time: Floats, values: Floats, level: float) -> float:
    """Seconds from the start until the values first reach the level; infinite if they never do."""
    return float(time[np.argmax(values >= level)] - time[0]) if (values >= level).any() else np.inf


def _errors(pairs: list[tuple[Trip, Run]], at: int, warm: float, hot: float) -> FreeRunErrors:
    measured = np.concatenate([trip.y[:, at] for trip, _ in pairs])
    read = np.isfinite(measured)
    errors = (np.concatenate([run.values[:, at] for _, run in pairs]) - measured)[read]
    std, when_hot = np.concatenate([run.std[:, at] for _, run in pairs])[read], errors[measured[read] >= hot]
    delays = [
        time_to_reach(trip.time, run.values[:, at], warm) - truly
        for trip, run in pairs
        if 0 < (truly := time_to_reach(trip.time, trip.y[:, at], warm)) < np.inf
    ]
    sizes = np.abs(errors)
    large = float(np.percentile(sizes, 100 - LARGE_PERCENT))
    return FreeRunErrors(
        mae=_mean(np.abs(errors)),
        mse=_mean(errors**2),
        worst=float(np.abs(errors).max()),
        hot_underestimate=max(float(-when_hot.min()), 0.0) if len(when_hot) else np.nan,
        warm_up_s=_mean(np.abs(delays) if len(pairs) > 1 else np.array(delays)),
        within_2_std=_mean(np.abs(errors) <= 2 * std),
        outside=_mean(~np.concatenate([run.inside for _, run in pairs])),
        large=large,
        large_within_2_std=_mean((sizes <= 2 * std)[sizes >= large]),
        worst_std=float(std[sizes.argmax()]),
    )


def _ahead(model: DynamicModel, trips: Trips, steps: int) -> list[Ahead]:
    errors = np.concatenate([(model.ahead(trip, steps) - trip.y)[steps:] for trip in trips.trips])
    changes = np.concatenate([trip.y[steps:] - trip.y[:-steps] for trip in trips.trips])
    pairs = zip(np.abs(errors.T), np.abs(changes.T), np.isfinite(changes.T), strict=True)
    return [Ahead(steps, _mean(error[read]), _mean(change[read])) for error, change, read in pairs]


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else np.nan
