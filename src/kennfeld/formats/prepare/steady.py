"""From a log to steady points: the windows in which it has settled, averaged, with their spread.

A window is a run of rows without a gap, in which max - min of each watched channel is within its band. For
each row, one pass finds the earliest start of a window that ends there. Of these windows, the longest are
then taken, so that none overlap.
"""

import heapq
import math
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError
from kennfeld.core.settings import OneOrMoreTexts, Settings
from kennfeld.core.timebase import longest_hold, readings, seconds, time_channel
from kennfeld.core.units import difference_unit

DURATION = Channel("steady_duration", "s")
SAMPLES = Channel("steady_samples")
SPREAD_ENDING = "_std"

_RELATIVE_TOLERANCE = 1e-9  # so that a band or a duration that is met exactly counts as met


class Steady(Settings):
    """When a log counts as settled.

    Attributes:
        band: For each watched channel, the largest difference between its readings within a window.
        duration: The shortest window, in seconds.
        average: Average only over so many seconds at the end of each window, when slow channels have
            caught up. Default: all of it.
        keep: Conditions that a steady point must meet, such as "NOx_std <= 5" for its spread.
    """

    band: dict[str, NonNegativeFloat] = Field(min_length=1)
    duration: PositiveFloat = 10
    average: PositiveFloat | None = None
    keep: OneOrMoreTexts = ()

    @model_validator(mode="after")
    def _check_average_fits_window(self) -> Self:
        if self.average and self.average > self.duration:
            raise InputError("average is longer than duration", remedy="lower it, or raise duration")
        return self

    def windows(self, log: Dataset, time: str | None, usable: Flags) -> list[slice]:
        """The positions of the rows of each settled window, in order of time."""
        times = seconds(log, time)
        signals = [readings(times, log.numbers(name), times) for name in self.band]
        usable = usable & ~np.isnan(signals).any(axis=0)
        starts = _unbroken_since(times, usable)
        for signal, band in zip(signals, self.band.values(), strict=True):
            starts = np.maximum(starts, _within_band_since(signal, band * (1 + _RELATIVE_TOLERANCE)))
        return _choose_windows(times, starts, self.duration * (1 - _RELATIVE_TOLERANCE))

    def points(self, log: Dataset, windows: list[slice], time: str | None) -> Dataset:
        """A row for each of the log's settled windows."""
        times = seconds(log, time)
        if self.average:
            duration = self.average * (1 + _RELATIVE_TOLERANCE)
            windows = [_last_seconds(window, times, duration) for window in windows]
        return _averaged(log, times, windows, time_channel(log, time).name)

    def explain_none(self, source: str) -> str:
        """The message for a log without a settled window."""
        return (
            f"{source} stays within the band for {self.duration:g} s nowhere; widen band, or lower duration"
        )


def steady_points(
    log: Any,
    band: Mapping[str, float],
    *,
    duration: float = 10,
    average: float | None = None,
    time: str | None = None,
) -> Dataset:
    """A row for each settled window: each channel's mean, and its standard deviation as `<name>_std`.

    Args:
        log: A Dataset, data frame or dict of columns, with a clock.
        band: For each watched channel, the largest difference between its readings within a window, in
            that channel's unit.
        duration: The shortest window, in seconds.
        average: Average only over so many seconds at the end of each window. Default: all of it.
        time: The clock, if it is not named like one.

    Returns:
        The points, also with `steady_duration` in seconds and `steady_samples`. Each keeps the time and the
        row number of its window's start.

    Example:
        >>> log = {"time [s]": np.arange(60), "speed [rpm]": np.repeat([1000, 2000], 30)}
        >>> steady_points(log, {"speed": 30}, duration=20)["speed"].tolist()
        [1000.0, 2000.0]
    """
    data = as_dataset(log)
    settings = Steady(band=dict(band), duration=duration, average=average)
    windows = settings.windows(data, time, usable=np.ones(len(data), bool))
    if not windows:
        raise InputError(settings.explain_none(data.source))
    return settings.points(data, windows, time)


def _unbroken_since(times: Floats, usable: Flags) -> Integers:
    """For each row, the first of its run without a gap in time or an unusable row."""
    positions = np.arange(len(times))
    is_after_gap = np.diff(times, prepend=times[0]) > longest_hold(times, is_cyclic=True)
    starts = np.where(is_after_gap, positions, 0)
    starts = np.where(usable, starts, positions + 1)
    return np.maximum.accumulate(starts)


def _within_band_since(signal: Floats, band: float) -> Integers:
    """For each row, the earliest one since which the signal has stayed within the band.

    This is the sliding-window maximum and minimum, in linear time. `maxima` holds the rows of the window
    that are higher than all after them, so its first is the window's maximum; likewise `minima`.
    """
    values = signal.tolist()
    maxima = deque[int]()
    minima = deque[int]()
    start = 0
    starts = []
    for row, value in enumerate(values):
        if not math.isnan(value):
            while maxima and values[maxima[-1]] <= value:
                maxima.pop()
            while minima and values[minima[-1]] >= value:
                minima.pop()
            maxima.append(row)
            minima.append(row)
            while values[maxima[0]] - values[minima[0]] > band:
                earlier_extreme = maxima if maxima[0] < minima[0] else minima
                start = earlier_extreme.popleft() + 1
        starts.append(start)
    return np.array(starts)


def _choose_windows(times: Floats, starts: Integers, min_duration: float) -> list[slice]:
    """Windows that do not overlap, chosen longest first.

    Taken in order of time, a window that began on a ramp would split a plateau.
    """
    cannot_grow = np.diff(starts, append=len(times) + 1) > 0
    has_rows = starts <= np.arange(len(times))
    ends = np.flatnonzero(cannot_grow & has_rows)
    queue = []  # of negative durations, since a heap gives its smallest entry first
    for first, last in zip(starts[ends].tolist(), ends.tolist(), strict=True):
        duration = times[last] - times[first]
        if duration >= min_duration:
            queue.append((-duration, first, last))
    heapq.heapify(queue)

    is_free = np.ones(len(times), bool)
    windows = []
    while queue:
        _, first, last = heapq.heappop(queue)
        free = first + np.flatnonzero(is_free[first : last + 1])
        if len(free) == last + 1 - first:
            is_free[free] = False
            windows.append(slice(first, last + 1))
        elif len(free) > 0:
            # Longer windows took its ends. What is left competes again.
            duration = times[free[-1]] - times[free[0]]
            is_contiguous = free[-1] - free[0] < len(free)
            if duration >= min_duration and is_contiguous:
                heapq.heappush(queue, (-duration, int(free[0]), int(free[-1])))
    return sorted(windows, key=lambda window: window.start)


def _last_seconds(window: slice, times: Floats, duration: float) -> slice:
    first = np.searchsorted(times, times[window.stop - 1] - duration)
    return slice(max(window.start, first), window.stop)


def _averaged(log: Dataset, times: Floats, windows: list[slice], clock: str) -> Dataset:
    columns: dict[Channel, Any] = {}
    statistics: dict[Channel, Any] = {}
    for channel, column in log.items():
        if channel.name == clock:
            columns[Channel(clock, "s")] = [times[window.start] for window in windows]
        elif column.dtype.kind == "f":
            moments = [_mean_and_deviation(times[window], column[window]) for window in windows]
            means, deviations = np.array(moments).reshape(-1, 2).T
            columns[channel] = means
            statistics[Channel(channel.name + SPREAD_ENDING, difference_unit(channel.unit))] = deviations
        else:
            columns[channel] = np.array([_joined_labels(column[window]) for window in windows], object)
    statistics[DURATION] = [times[window.stop - 1] - times[window.start] for window in windows]
    statistics[SAMPLES] = [window.stop - window.start for window in windows]
    for channel, values in statistics.items():
        if channel.name not in log.names:
            columns[channel] = values
    rows = [log.rows[window.start] for window in windows]
    return Dataset(columns, rows=rows, source=log.source, faults=log.faults, notes=log.notes)


def _joined_labels(labels: Any) -> str:
    return ", ".join(label for label in dict.fromkeys(labels) if label)


def _mean_and_deviation(times: Floats, values: Floats) -> tuple[float, float]:
    """Each of the n readings x_i is weighted by the time w_i for which it stands, since rows may be uneven.

    mean = sum(w_i x_i) / sum(w_i),  variance = n / (n - 1) * sum(w_i (x_i - mean)^2) / sum(w_i)
    """
    is_known = ~np.isnan(values)
    times = times[is_known]
    values = values[is_known]
    count = len(values)
    if count == 0:
        return np.nan, np.nan
    if count == 1:
        return values[0], np.nan
    steps = np.diff(times)
    weights = None
    if steps.any():
        weights = np.append(steps, np.median(steps))  # the last reading stands for a usual step
    mean = values[0] + np.average(values - values[0], weights=weights)  # exact for a constant
    variance = np.average((values - mean) ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance * count / (count - 1)))
