"""Leaving a sensor's spikes out of the training readings.

A loose contact or a logger's error code puts single readings far from the signal. Least squares follows them,
in the search for the delays and time constants as in the fit. But real peaks, as of soot after a tip-in, can
be just as sharp, and a model without them would pass a limit on them.

A sharp peak lies further from the running median than half the whole range of that median, and than noise
reaches. It has no flanks: the readings before and after it lie on the signal. Each one is judged on its own:

- It is real if an input explains it. Two tests look for an input that precedes more of the sharp peaks than
  chance would. The first needs one fixed delay. The second needs the input's largest changes, but fewer
  peaks, and allows for a delay that varies with the flow. Only the peaks that the input precedes count.
- It is also real if it is at most twice as high as the highest of those; on the other side of the signal, if
  it is smaller than all of them. The tests miss some real peaks, and a fault of that size does little harm.
- Any other is a spike. So is a repeated error code, and a peak that is ten times as high as the real ones,
  even where it happens to follow an input.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import listing
from kennfeld.models.dynamic.timing import MAX_DELAY_S
from kennfeld.models.dynamic.trips import Trip, Trips, clock_text

_MEDIAN_READINGS = 7  # so a spike may last for three
_MIN_SHARE_OF_RANGE = 0.5
_MIN_NOISE_RATIO = 10.0  # over the distance from the running median that 90% of the readings keep
_MIN_RESOLUTION_STEPS = 1.5  # a sensor that flickers between two neighbouring values has no spikes
_MAX_FLANK = 0.05  # of the spike's height, beyond the noise
_MIN_LEVEL = 0.8  # of its height: a lower reading within a spike is a flank too
_SPIKES_PER_PEAK = 4  # with more, a peak with flanks is taken for two spikes that happen to touch
_MIN_RATIO_TO_PEAKS = 2.0
_MAX_RATIO_TO_NEXT_PEAK = 10.0
_MOVING_QUANTILE = 0.9  # of an input's changes, above which it counts as moving
_FALSE_ALARM = 0.01  # the chance of keeping spikes that no input causes
# The same for the second test. It is higher, since a model without its real peaks would pass a limit on them.
_FALSE_ALARM_OF_LARGE_CHANGES = 0.05
_WINDOWS_S = (3.0, 10.0, MAX_DELAY_S)  # before a spike, in which its cause is sought


@dataclass(frozen=True, eq=False, kw_only=True)
class _SharpPeak:
    """Up to three readings in a row that are far from the signal, and have no flanks.

    Attributes:
        trip: The position of its trip.
        steps: Those of its readings.
        reading: The one that is farthest from the running median.
        height: That reading less the running median.
    """

    trip: int
    steps: Integers
    reading: float
    height: float


def without_spikes(trips: Trips) -> Trips:
    """The trips without the readings that are spikes, and a note on each output that has any."""
    readings = [trip.y.copy() for trip in trips.trips]
    notes = []
    for output, channel in enumerate(trips.outputs):
        peaks = _sharp_peaks([y[:, output] for y in readings])
        if not peaks:
            continue
        spikes, doubtful, cause = _judged(peaks, trips)
        if doubtful:
            notes.append(
                f'Sharp peaks of "{channel.name}" are kept, since they follow large changes of "{cause}" or '
                f"resemble peaks that do, at {_places(doubtful, trips)}. If they are faults of the sensor, "
                "empty those cells."
            )
        if spikes:
            extreme = max((spike.reading for spike in spikes), key=abs)
            notes.append(
                f'Spikes of "{channel.name}" that no input explains are left out, at '
                f"{_places(spikes, trips)}. They reach {extreme:.4g}. If they are real, neither the model "
                "nor its band shows them; choose a shorter time step, at which they have flanks."
            )
        for spike in spikes:
            readings[spike.trip][spike.steps, output] = np.nan
    notes = [note for note in notes if note not in trips.notes]
    if not notes:
        return trips
    cleaned = [replace(trip, y=y).started() for trip, y in zip(trips.trips, readings, strict=True)]
    return replace(trips, trips=tuple(cleaned), notes=(*trips.notes, *notes))


def _judged(peaks: list[_SharpPeak], trips: Trips) -> tuple[list[_SharpPeak], list[_SharpPeak], str]:
    """The spikes, the peaks that are kept though no fixed delay explains them, and the input behind those."""
    at_fixed_delay, cause = _follow_at_fixed_delay(peaks, trips)
    is_code = _error_codes(np.array([peak.reading for peak in peaks]), at_fixed_delay)
    is_explained = at_fixed_delay & ~is_code
    if not is_code.all():
        after_large_change, changing_input = _follow_large_changes(_selected(peaks, ~is_code), trips)
        is_explained[~is_code] |= after_large_change
        cause = changing_input or cause

    is_real = ~is_code & _resemble(np.array([peak.height for peak in peaks]), is_explained)
    return _selected(peaks, ~is_real), _selected(peaks, is_real & ~at_fixed_delay), cause


def _selected(peaks: Sequence[_SharpPeak], flags: Flags) -> list[_SharpPeak]:
    return [peak for peak, is_selected in zip(peaks, flags, strict=True) if is_selected]


def _places(peaks: Sequence[_SharpPeak], trips: Trips) -> str:
    places = []
    for peak in peaks:
        trip = trips.trips[peak.trip]
        places += [f"{clock_text(time)} s of {trip.name}" for time in trip.part(peak.steps).clock]
    return listing(places)


def _error_codes(readings: Floats, is_explained: Flags) -> Flags:
    """The peaks with one exact value that at least half of the unexplained ones repeat.

    Real peaks differ in height, unless the sensor saturates. Most peaks with that value are then explained.
    """
    none = np.zeros(len(readings), dtype=bool)
    values, counts = np.unique(readings[~is_explained], return_counts=True)
    if counts.max(initial=0) < max(2, counts.sum() / 2):
        return none
    is_code: Flags = readings == values[counts.argmax()]
    if is_explained[is_code].mean() >= 0.5:
        return none
    return is_code


def _resemble(heights: Floats, is_explained: Flags) -> Flags:
    """Which peaks are about as high as the explained ones, by the rule of the module's docstring?

    A fault can follow an input by chance. So where the upper half of the explained peaks' sizes has a gap
    of a factor of ten, those above it do not count.
    """
    if not is_explained.any():
        return is_explained
    explained = heights[is_explained]
    sizes = np.sort(abs(explained))[(len(explained) - 1) // 2 :]
    below_gap = sizes[:-1][sizes[1:] > _MAX_RATIO_TO_NEXT_PEAK * sizes[:-1]]
    explained = explained[abs(explained) <= below_gap.min(initial=np.inf)]
    smallest = abs(explained).min()
    lowest = min(_MIN_RATIO_TO_PEAKS * explained.min(), -smallest)
    highest = max(_MIN_RATIO_TO_PEAKS * explained.max(), smallest)
    return np.asarray((heights >= lowest) & (heights <= highest))


def _sharp_peaks(columns: list[Floats]) -> list[_SharpPeak]:
    """Those among one output's readings in each trip."""
    from scipy.ndimage import find_objects, label, median_filter

    positions = [np.flatnonzero(np.isfinite(column)) for column in columns]
    known = [column[own] for column, own in zip(columns, positions, strict=True)]
    medians = [median_filter(values, _MEDIAN_READINGS, mode="mirror") for values in known]
    distances = [abs(values - median) for values, median in zip(known, medians, strict=True)]
    noise = np.quantile(np.concatenate(distances), 0.9)
    # A few spikes in a row can pass the median, and must not count for its range.
    low, high = np.quantile(np.concatenate(medians), [0.001, 0.999])
    if high == low:  # the peaks are all that this output has
        return []
    resolution = np.diff(np.unique(np.concatenate(known))).min()
    min_height = max(
        _MIN_SHARE_OF_RANGE * (high - low), _MIN_NOISE_RATIO * noise, _MIN_RESOLUTION_STEPS * resolution
    )

    sharp = []
    heights_with_flanks = []
    for trip, distance in enumerate(distances):
        for (run,) in find_objects(label(distance > min_height)[0]):
            top = run.start + distance[run].argmax()
            if _has_flanks(distance, run, noise):
                heights_with_flanks.append(distance[top])
                continue
            reading = known[trip][top]
            height = reading - medians[trip][top]
            sharp.append(_SharpPeak(trip=trip, steps=positions[trip][run], reading=reading, height=height))
    # A long time step can miss the flanks of a real peak. So where real ones are common, a spike must be
    # clearly higher than all of them.
    if _SPIKES_PER_PEAK * len(heights_with_flanks) >= len(sharp):
        min_height = _MIN_RATIO_TO_PEAKS * max(heights_with_flanks, default=0.0)
    return [peak for peak in sharp if abs(peak.height) > min_height]


def _has_flanks(distance: Floats, run: slice, noise: float) -> bool:
    """Does this run of readings rise or fall gradually? `distance` is from the running median."""
    height = distance[run].max()
    neighbours = np.r_[distance[: run.start][-1:], distance[run.stop :][:1]]
    is_level = distance[run].min() >= _MIN_LEVEL * height
    return bool(not is_level or neighbours.max(initial=0) > _MAX_FLANK * height + 3 * noise)


def _follow_at_fixed_delay(peaks: Sequence[_SharpPeak], trips: Trips) -> tuple[Flags, str]:
    """The peaks before which an input moves at a delay that chance does not explain, and that input, if any.

    If an input moves in a share p of the steps, the count of n random spikes that it precedes by a given
    delay is binomial. The test is repeated for each input and delay, so its level is divided by their number.
    """
    from scipy.stats import binom

    changes = [abs(_changes(trip)) for trip in trips.trips]
    threshold = np.quantile(np.concatenate(changes), _MOVING_QUANTILE, axis=0)
    moving = [own > threshold for own in changes]
    delays = np.arange(round(MAX_DELAY_S / trips.sampling.step) + 1)
    # Its shape is (peaks, delays, inputs).
    is_preceded = np.array([moving[peak.trip][np.maximum(peak.steps[0] - delays, 0)] for peak in peaks])
    chances = binom.sf(is_preceded.sum(axis=0) - 1, len(peaks), np.concatenate(moving).mean(axis=0))
    is_significant = chances < _FALSE_ALARM / chances.size
    if not is_significant.any():
        return np.zeros(len(peaks), dtype=bool), ""
    cause = trips.inputs[int(chances.min(axis=0).argmin())]
    return np.asarray(is_preceded[:, is_significant].any(axis=1)), cause.name


def _follow_large_changes(peaks: Sequence[_SharpPeak], trips: Trips) -> tuple[Flags, str]:
    """The peaks after an input's rises, or falls, if those are larger than chance explains, and that input.

    Take the largest change within a window before each step. For a peak, let p be the share of all steps
    at which that is at least as large. For n random spikes, -2 sum(log p) is at most chi-squared with 2n
    degrees of freedom (Fisher's method). The level is again divided by the number of tests. In the most
    significant test, a peak follows the input if its p is at most a tenth, or at most the median.
    """
    from scipy.ndimage import maximum_filter1d
    from scipy.stats import chi2

    changes = [_changes(trip) for trip in trips.trips]
    tests = []
    for window_s in _WINDOWS_S:
        steps = round(window_s / trips.sampling.step) + 1
        for sign in (1, -1):
            # This origin makes the window end at its step.
            largest = [
                maximum_filter1d(sign * own, steps, axis=0, mode="nearest", origin=(steps - 1) // 2)
                for own in changes
            ]
            at_all_steps = np.concatenate(largest)
            at_peaks = [largest[peak.trip][peak.steps[0]] for peak in peaks]
            tests.append([np.mean(at_all_steps >= at_peak, axis=0) for at_peak in at_peaks])
    shares = np.array(tests)  # (tests, peaks, inputs)
    chances = chi2.sf(-2 * np.log(shares).sum(axis=1), 2 * len(peaks))
    if chances.min() >= _FALSE_ALARM_OF_LARGE_CHANGES / chances.size:
        return np.zeros(len(peaks), dtype=bool), ""
    test, cause = np.unravel_index(chances.argmin(), chances.shape)
    own = shares[test, :, cause]
    return own <= max(1 - _MOVING_QUANTILE, np.median(own)), trips.inputs[cause].name


def _changes(trip: Trip) -> Floats:
    """Each input's change from the step before."""
    return np.asarray(np.nan_to_num(np.diff(trip.x, axis=0, prepend=trip.x[:1])))
