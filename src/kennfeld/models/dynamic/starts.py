"""Where the free runs over a user's log begin: at its first readings, or at given values."""

from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.models.dynamic.trips import Sampling, Trip


def trips_to_run(
    log: Dataset,
    sampling: Sampling,
    inputs: Sequence[Channel],
    outputs: Sequence[Channel],
    start: Mapping[str, float] | None,
) -> list[Trip]:
    """Every trip of the log, however short. Raises if one has no start, or an input is never read."""
    names = [channel.name for channel in outputs]
    if start is not None:
        if set(start) != set(names) or not np.isfinite(list(start.values())).all():
            raise InputError(f"start needs a number for each of {listing(names)}, and no more")
        trip, *more = sampling.cut(log, inputs, ())
        if more:
            raise InputError(f"{more[0].name} is a second trip, which start cannot begin; split the log")
        y = np.full((len(trip.x), len(names)), np.nan)
        y[0] = [start[name] for name in names]
        trips = [Trip(trip.name, trip.time, trip.x, y)]
    else:
        for name in names:
            if name not in log and not all(source in log for source in sampling.sources(name)):
                raise InputError(_no_start(log.source, name))
        trips = sampling.cut(log, inputs, outputs)
    for at, channel in enumerate(inputs):
        if all(np.isnan(trip.x[:, at]).all() for trip in trips):
            raise InputError(f'{log.source} has no reading of "{channel.name}", which the model needs')
    for trip in trips:
        if (unread := np.isnan(trip.y).all(axis=0)).any():
            raise InputError(_no_start(trip.name, names[int(unread.argmax())]))
    return trips


def _no_start(source: str, name: str) -> str:
    return f'{source} has no start value of "{name}"; a free run needs one reading of it in each trip'
