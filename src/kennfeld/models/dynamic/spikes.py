"""Leaving a sensor's spikes out of the training readings.

A loose contact or a logger's error code puts single readings far from the signal. Least squares follows them,
in the search for the delays and time constants as in the fit. Such a spike is told from a real peak, as of
soot after a tip-in, in three ways:

- It lies further from the running median than half the whole range of that median, and than noise reaches.
- It has no flanks: the readings before and after it lie on the signal. If the output often has peaks
  with flanks, it is also twice as high as those.
- The spikes of an output follow neither the changes of an input after one and the same delay, nor its
  largest changes after any delay. The second test needs fewer peaks, and allows for a delay that varies
  with the flow. It does not save readings that repeat one value, as an error code does.
"""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import listing
from kennfeld.models.dynamic.timing import MAX_DELAY_S
from kennfeld.models.dynamic.trips import Trip, Trips, clock_text

_MEDIAN_READINGS = 7  # so a spike may last for three
_MIN_SHARE_OF_RANGE = 0.5
_MIN_NOISE_RATIO = 10.0  # over the distance from the running median that 90% of the readings keep
_MAX_FLANK = 0.05  # of the spike's height, beyond the noise
_MIN_LEVEL = 0.8  # of its height: a lower reading within a spike is a flank too
_SPIKES_PER_PEAK = 4  # with more, a peak with flanks is taken for two spikes that happen to touch
_MIN_RATIO_TO_PEAKS = 2.0
_MOVING_QUANTILE = 0.9  # of an input's changes, above which it counts as moving
_FALSE_ALARM = 0.01  # the chance of keeping spikes that no input causes
# The same for the second test. It is higher, since a model without its real peaks would pass a limit on them.
_FALSE_ALARM_OF_LARGE_CHANGES = 0.05
_WINDOWS_S = (3.0, 10.0, MAX_DELAY_S)  # before a spike, in which its cause is sought


def without_spikes(trips: Trips) -> Trips:
    """The trips without the readings that are spikes, and a note on each output that has any."""
    readings = [trip.y.copy() for trip in trips.trips]
    notes = []
    for output, channel in enumerate(trips.outputs):
        columns = [y[:, output] for y in readings]
        spikes = _find_spikes(columns)
        if not _any(spikes) or _follow_an_input(spikes, trips):
            continue

        codes = _error_codes(spikes, columns)
        others = [is_spike & ~is_code for is_spike, is_code in zip(spikes, codes, strict=True)]
        cause = _input_with_large_changes_before(others, trips) if _any(others) else None
        if cause:
            notes.append(
                f'Sharp peaks of "{channel.name}" are kept, since they follow large changes of "{cause}", '
                f"at {_places(others, trips)}. If they are faults of the sensor, empty those cells."
            )
            spikes = codes
        if not _any(spikes):
            continue

        extreme = max(_readings_at(spikes, columns), key=abs)
        notes.append(
            f'Spikes of "{channel.name}" that no input explains are left out, at {_places(spikes, trips)}. '
            f"They reach {extreme:.4g}. If they are real, neither the model nor its band shows them; "
            "choose a shorter time step, at which they have flanks."
        )
        for y, is_spike in zip(readings, spikes, strict=True):
            y[is_spike, output] = np.nan
    notes = [note for note in notes if note not in trips.notes]
    if not notes:
        return trips
    cleaned = [replace(trip, y=y).started() for trip, y in zip(trips.trips, readings, strict=True)]
    return replace(trips, trips=tuple(cleaned), notes=(*trips.notes, *notes))


def _any(flags: list[Flags]) -> bool:
    return any(own.any() for own in flags)


def _readings_at(flags: list[Flags], columns: list[Floats]) -> Floats:
    return np.concatenate([column[own] for column, own in zip(columns, flags, strict=True)])


def _places(flags: list[Flags], trips: Trips) -> str:
    places = []
    for trip, own in zip(trips.trips, flags, strict=True):
        places += [f"{clock_text(time)} s of {trip.name}" for time in trip.clock[own]]
    return listing(places)


def _error_codes(spikes: list[Flags], columns: list[Floats]) -> list[Flags]:
    """The spikes that repeat exactly one value, if at least half of them do. Real peaks differ in height."""
    values, counts = np.unique(_readings_at(spikes, columns), return_counts=True)
    if counts.max() < max(2, counts.sum() / 2):
        return [np.zeros_like(is_spike) for is_spike in spikes]
    code = values[counts.argmax()]
    return [is_spike & (column == code) for is_spike, column in zip(spikes, columns, strict=True)]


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
        begins = _first_steps(is_spike)
        preceded += is_moving[np.maximum(begins[:, None] - delays, 0)].sum(axis=0)
        count += len(begins)
    chances = binom.sf(preceded - 1, count, np.concatenate(moving).mean(axis=0))
    return bool(chances.min() < _FALSE_ALARM / chances.size)


def _input_with_large_changes_before(spikes: list[Flags], trips: Trips) -> str | None:
    """The input whose rises, or falls, just before the spikes are larger than chance explains, if any.

    Take the largest change within a window before each step. For a spike, let p be the share of all steps
    at which that is at least as large. For n random spikes, -2 sum(log p) is at most chi-squared with 2n
    degrees of freedom (Fisher's method). The level is again divided by the number of tests.
    """
    from scipy.ndimage import maximum_filter1d
    from scipy.stats import chi2

    changes = [np.nan_to_num(np.diff(trip.x, axis=0, prepend=trip.x[:1])) for trip in trips.trips]
    chances = []
    for window_s in _WINDOWS_S:
        steps = round(window_s / trips.sampling.step) + 1
        for sign in (1, -1):
            # This origin makes the window end at its step.
            largest = [
                maximum_filter1d(sign * own, steps, axis=0, mode="nearest", origin=(steps - 1) // 2)
                for own in changes
            ]
            at_all_steps = np.concatenate(largest)
            at_spikes = np.concatenate(
                [own[_first_steps(is_spike)] for own, is_spike in zip(largest, spikes, strict=True)]
            )
            shares = np.array([np.mean(at_all_steps >= at_spike, axis=0) for at_spike in at_spikes])
            chances.append(chi2.sf(-2 * np.log(shares).sum(axis=0), 2 * len(shares)))
    by_input = np.min(chances, axis=0)
    if by_input.min() >= _FALSE_ALARM_OF_LARGE_CHANGES / np.size(chances):
        return None
    return trips.inputs[int(by_input.argmin())].name


def _first_steps(is_spike: Flags) -> Integers:
    return np.flatnonzero(np.diff(is_spike.astype(int), prepend=0) > 0)


def _changes(trip: Trip) -> Floats:
    """The size of each input's change from the step before."""
    return np.asarray(np.nan_to_num(abs(np.diff(trip.x, axis=0, prepend=trip.x[:1]))))
