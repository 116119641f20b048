"""The cells of a log that hold an excluded reading.

Leaving out an excluded row is not enough, since its readings can also stand in other rows: `step` and the
readers of recordings hold a reading until the next one, and `delay` moves it to an earlier row.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Channel, Dataset, Samples, has_reading
from kennfeld.core.timebase import advance, could_be_a_clock, hold, longest_hold, seconds
from kennfeld.formats.prepare.exclusions import Exclusion

_MAX_SHARE_OF_EVENTS = 0.5  # of a file's rows; a channel in more of them is sampled, with some readings lost


def excluded_cells(
    log: Dataset,
    samples: Mapping[str, Samples],
    exclusions: Sequence[Exclusion],
    *,
    delays: Mapping[str, float],
    time: str | None,
) -> dict[Channel, Flags]:
    """For each channel but the clock, the rows in which it is excluded once its delay is undone.

    Args:
        log: Before its delays are undone.
        samples: Those of the channels whose readings were held on the log's rows.
        exclusions: Those of its file.
        delays: In seconds, by the name of the log's column.
        time: The log's clock, if it is not named like one.
    """
    rows = [row for exclusion in exclusions for row in exclusion.rows]
    stretches = [exclusion for exclusion in exclusions if exclusion.seconds]
    # Only stretches need a clock, which a table may lack.
    times = seconds(log, time) if stretches else np.arange(len(log), dtype=float)
    is_named_row = np.isin(log.rows, rows)
    file_length = max((len(own.rows) for own in samples.values()), default=len(log))

    cells = {}
    for channel, column in log.items():
        if could_be_a_clock(channel) or (time and time in log and log.channel(time) == channel):
            continue
        delay = delays.get(channel.name, 0)
        is_read = has_reading(column)
        own = samples.get(channel.name)
        if own is None:
            own = Samples(seconds=times[is_read], rows=log.rows[is_read], held_at=times)
            is_sparse = len(own.rows) <= _MAX_SHARE_OF_EVENTS * len(log)
        else:
            is_sparse = len(own.rows) <= _MAX_SHARE_OF_EVENTS * file_length
        # An event, such as a new set value, states what holds until the next. It still does after a stretch.
        are_events = is_sparse and math.isinf(longest_hold(own.seconds))

        is_excluded_sample = np.isin(own.rows, rows)
        is_excluded_row = is_named_row
        if stretches and not are_events:
            # The stretches are on the clock `time`, and after the delay.
            read_at = np.interp(own.seconds, own.held_at, times) - delay
            for stretch in stretches:
                is_excluded_sample |= stretch.contains(read_at)
                is_excluded_row = is_excluded_row | stretch.contains(times)

        if channel.name in samples:
            marks = hold(own.seconds, is_excluded_sample.astype(float), own.held_at, math.inf)
        else:
            marks = np.zeros(len(log))
            marks[is_read] = is_excluded_sample
        if channel.name in delays:
            # With the channel's empty cells, the marks move exactly as its readings do.
            marked = log.with_column(channel, np.where(is_read, marks, np.nan))
            marks = advance(marked, {channel.name: delay}, time)[channel.name]
        cells[channel] = (marks == 1) | is_excluded_row
    return cells
