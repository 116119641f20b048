"""Leaving a sensor's spikes out of the training readings.

A loose contact or a logger's error code puts single readings far from the signal. Least squares follows them,
in the search for the delays and time constants as in the fit. Such a spike is told from a real peak, as of
soot after a tip-in, in three ways:

- It lies further from the running median than half the whole range of that median, and than noise reaches.
- It has no flanks: the readings before and after it lie on the signal. If the output often has peaks
  with flanks, it is also twice as high as those.
- The spikes of an output do not follow changes of an input after one and the same delay.
"""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import listing
from kennfeld.models.dynamic.timing import MAX_DELAY_S
from kennfeld.models.dynamic.trips import Trip, Trips

_MEDIAN_READINGS = 7  # so a spike may last for three
_MIN_SHARE_OF_RANGE = 0.5
_MIN_NOISE_RATIO = 10.0  # over the distance from the running median that 90% of the readings keep
_MAX_FLANK = 0.05  # of the spike's height, beyond the noise
_MIN_LEVEL = 0.8  # of its height: a lower reading within a spike is a flank too
_SPIKES_PER_PEAK = 4  # with more, a peak with flanks is taken for two spikes that happen to touch
_MIN_RATIO_TO_PEAKS = 2.0
_MOVING_QUANTILE = 0.9  # of an input's changes, above which it counts as moving
_FALSE_ALARM = 0.01  # the chance of keeping spikes that no input causes


def without_spikes(trips: Trips) -> Trips:
    """The trips without the readings that are spikes, and a note on each output that has any."""
    readings = [trip.y.copy() for trip in trips.trips]
    notes = []
    for output, channel in enumerate(trips.outputs):
        spikes = _find_spikes([y[:, output] for y in readings])
        if not any(own.any() for own in spikes) or _follow_an_input(spikes, trips):
            continue
        places = []
        for trip, y, is_spike in zip(trips.trips, readings, spikes, strict=True):
            y[is_spike, output] = np.nan
            places += [f"{time:g} s of {trip.name}" for time in trip.time[is_spike]]
        notes.append(f'Spikes of "{channel.name}" that no input explains are left out, at {listing(places)}.')
    if not notes:
        return trips
    cleaned = [replace(trip, y=y).started() for trip, y in zip(trips.trips, readings, strict=True)]
    return replace(trips, trips=tuple(cleaned), notes=(*trips.notes, *notes))


def _find_spikes(columns: list[Floats]) -> list[Flags]:
    """For one output's readings in each trip: those that are far from the signal, and have no flanks."""
    from scipy.ndimage import find_objects, label, median_filter

    positions = [np.flatnonzero(np.isfinite(column)) for column in columns]
    known = [column[own] for column, own in zip(columns, positions, strict=True)]
    medians = [median_filter(values, _MEDIAN_READINGS, mode="mirror") for values in known]
    distances = [abs(values - median) for values, median in zip(known, medians, strict=True)]
    noise = np.quantile(np.concatenate(distances), 0.9)
    # A few spikes in a row can pass the median, and must not count for its range.
    low, high = np.quantile(np.concatenate(medians), [0.001, 0.999])
    least_height = max(_MIN_SHARE_OF_RANGE * (high - low), _MIN_NOISE_RATIO * noise)

    spikes = [np.zeros(len(column), dtype=bool) for column in columns]
    if high == low:  # the peaks are all that this output has
        return spikes
    sharp = []
    heights_with_flanks = []
    for trip, distance in enumerate(distances):
        for (run,) in find_objects(label(distance > least_height)[0]):
            height = distance[run].max()
            if _has_flanks(distance, run, noise):
                heights_with_flanks.append(height)
            else:
                sharp.append((trip, run, height))
    # A long time step can miss the flanks of a real peak. So where real ones are common, a spike must be
    # clearly higher than all of them.
    if _SPIKES_PER_PEAK * len(heights_with_flanks) >= len(sharp):
        least_height = _MIN_RATIO_TO_PEAKS * max(heights_with_flanks, default=0.0)
    for trip, run, height in sharp:
        if height > least_height:
            spikes[trip][positions[trip][run]] = True
    return spikes


def _has_flanks(distance: Floats, run: slice, noise: float) -> bool:
    """Does this run of readings rise or fall gradually? `distance` is from the running median."""
    height = distance[run].max()
    neighbours = np.r_[distance[: run.start][-1:], distance[run.stop :][:1]]
    is_level = distance[run].min() >= _MIN_LEVEL * height
    return bool(not is_level or neighbours.max(initial=0) > _MAX_FLANK * height + 3 * noise)


def _follow_an_input(spikes: list[Flags], trips: Trips) -> bool:
    """Is some input moving at some delay before more of the spikes than chance explains?

    If an input moves in a share p of the steps, the count of n random spikes that it precedes by a given
    delay is binomial. The test is repeated for each input and delay, so its level is divided by their number.
    """
    from scipy.stats import binom

    changes = [_changes(trip) for trip in trips.trips]
    threshold = np.quantile(np.concatenate(changes), _MOVING_QUANTILE, axis=0)
    moving = [own > threshold for own in changes]
    delays = np.arange(round(MAX_DELAY_S / trips.sampling.step) + 1)
    preceded = np.zeros((len(delays), len(trips.inputs)))
    count = 0
    for is_spike, is_moving in zip(spikes, moving, strict=True):
        begins = np.flatnonzero(np.diff(is_spike.astype(int), prepend=0) > 0)
        preceded += is_moving[np.maximum(begins[:, None] - delays, 0)].sum(axis=0)
        count += len(begins)
    chances = binom.sf(preceded - 1, count, np.concatenate(moving).mean(axis=0))
    return bool(chances.min() < _FALSE_ALARM / chances.size)


def _changes(trip: Trip) -> Floats:
    """The size of each input's change from the step before."""
    return np.asarray(np.nan_to_num(abs(np.diff(trip.x, axis=0, prepend=trip.x[:1]))))
