"""From a log to steady points: the windows in which it has settled, averaged, with their spread."""

import heapq
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import longest_hold, readings, seconds, time_channel

DURATION, SAMPLES = Channel("steady_duration", "s"), Channel("steady_samples")
_ROUNDING = 1e-9


class Steady(Settings):
    """When a log counts as settled.

    Attributes:
        band: For each watched channel, the largest difference between its readings within a window.
        duration: The shortest window, in seconds.
        average: Average only over so many seconds at the end of each window, when slow channels have
            caught up. Default: all of it.
    """

    band: dict[str, NonNegativeFloat] = Field(min_length=1)
    duration: PositiveFloat = 10
    average: PositiveFloat | None = None

    @model_validator(mode="after")
    def _fits_the_window(self) -> Self:
        if self.average and self.average > self.duration:
            raise InputError("average is longer than duration; lower it, or raise duration")
        return self

    def points(self, log: Dataset, watched: Dataset, time: str | None, usable: Flags) -> Dataset:
        """A row for each settled window of `log`, judged on `watched`, which may have further channels."""
        stamps = seconds(log, time)
        signals = [readings(stamps, watched.numbers(name), stamps) for name in self.band]
        usable = usable & ~np.isnan(signals).any(axis=0)
        starts = _unbroken_since(stamps, usable)
        for signal, band in zip(signals, self.band.values(), strict=True):
            starts = np.maximum(starts, _within_band_since(signal, band * (1 + _ROUNDING)))
        windows = _longest_first(stamps, starts, self.duration * (1 - _ROUNDING))
        if self.average:
            latest = np.searchsorted(
                stamps, [stamps[w.stop - 1] - self.average * (1 + _ROUNDING) for w in windows]
            )
            windows = [slice(max(w.start, at), w.stop) for w, at in zip(windows, latest, strict=True)]
        return _averaged(log, stamps, windows, time_channel(log, time).name)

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

    The arguments are those of `Steady`; `time` names the clock if it is not named like one. A point keeps
    the number of its window's first row.

    Example:
        >>> points = steady_points(log, {"speed": 30, "torque": 2}, duration=20)  # doctest: +SKIP
    """
    data, settings = as_dataset(log), Steady(band=dict(band), duration=duration, average=average)
    if not len(points := settings.points(data, data, time, np.ones(len(data), bool))):
        raise InputError(settings.explain_none(data.source))
    return points


def _unbroken_since(time: Floats, usable: Flags) -> Integers:
    """For each row, the first of its run without a gap in time or an unusable row."""
    positions = np.arange(len(time))
    is_after_gap = np.diff(time, prepend=time[0]) > longest_hold(time, is_cyclic=True)
    return np.maximum.accumulate(np.where(usable, positions * is_after_gap, positions + 1))


def _within_band_since(signal: Floats, band: float) -> Integers:
    """For each row, the earliest one since which the signal has stayed within the band. Linear in time."""
    values, start, starts = signal.tolist(), 0, []
    highs, lows = deque[int](), deque[int]()
    for at, value in enumerate(values):
        if value == value:
            while highs and values[highs[-1]] <= value:
                highs.pop()
            while lows and values[lows[-1]] >= value:
                lows.pop()
            highs.append(at)
            lows.append(at)
            while values[highs[0]] - values[lows[0]] > band:
                start = (highs if highs[0] < lows[0] else lows).popleft() + 1
        starts.append(start)
    return np.array(starts)


def _longest_first(time: Floats, starts: Integers, duration: float) -> list[slice]:
    """Windows that do not overlap. Taken in order of time, one that began on a ramp would split a plateau."""
    ends = np.flatnonzero((np.diff(starts, append=len(time) + 1) > 0) & (starts <= np.arange(len(time))))
    queue = [(time[a] - time[b], a, b) for a, b in zip(starts[ends].tolist(), ends.tolist(), strict=True)]
    queue = sorted(entry for entry in queue if -entry[0] >= duration)
    is_free, windows = np.ones(len(time), bool), []
    while queue:
        _, first, last = heapq.heappop(queue)
        free = first + np.flatnonzero(is_free[first : last + 1])
        if len(free) == last + 1 - first:
            is_free[free] = False
            windows.append(slice(first, last + 1))
        elif (
            len(free) and (length := time[free[-1]] - time[free[0]]) >= duration and np.ptp(free) < len(free)
        ):
            # Longer windows took its ends, and could not have fitted in between.
            heapq.heappush(queue, (-length, int(free[0]), int(free[-1])))
    return sorted(windows, key=lambda window: window.start)


def _averaged(log: Dataset, time: Floats, windows: list[slice], clock: str) -> Dataset:
    means: dict[Channel, Any] = {}
    spreads: dict[Channel, Any] = {}
    for channel, column in log.items():
        if channel.name == clock:
            means[Channel(clock, "s")] = [time[window.start] for window in windows]
        elif column.dtype.kind == "f":
            moments = np.array([_moments(time[window], column[window]) for window in windows]).reshape(-1, 2)
            means[channel], spreads[Channel(f"{channel.name}_std", channel.unit)] = moments.T
        else:
            labels = [", ".join(label for label in dict.fromkeys(column[w]) if label) for w in windows]
            means[channel] = np.array(labels, object)
    spreads[DURATION] = [time[window.stop - 1] - time[window.start] for window in windows]
    spreads[SAMPLES] = [window.stop - window.start for window in windows]
    columns = means | {
        channel: values for channel, values in spreads.items() if channel.name not in log.names
    }
    rows = [log.rows[window.start] for window in windows]
    return Dataset(columns, rows=rows, source=log.source, faults=log.faults, notes=log.notes)


def _moments(time: Floats, values: Floats) -> tuple[float, float]:
    """Mean and standard deviation. A reading counts for as long as it stands, since rows may be uneven."""
    time, values = time[~np.isnan(values)], values[~np.isnan(values)]
    if len(values) < 2:
        return values[0] if len(values) else np.nan, np.nan
    steps = np.diff(time)
    weights = np.append(steps, np.median(steps)) if steps.any() else None
    mean = values[0] + np.average(values - values[0], weights=weights)  # exact for a constant
    variance = np.average((values - mean) ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance * len(values) / (len(values) - 1)))
