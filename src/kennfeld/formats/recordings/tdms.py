"""LabVIEW's TDMS, through npTDMS."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.units import split_header
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, choose_sheet
from kennfeld.formats.recordings.signals import Signal, import_library, refusing_damage

_LABVIEW_EPOCH = np.datetime64("1904-01-02")  # a start before it means that there is none


def read_tdms(path: Path, options: ReadOptions) -> list[Signal]:
    """The scaled channels. A waveform is timed from the earliest start in the file."""
    nptdms = import_library("nptdms", extra="tdms", source=path.name)
    with refusing_damage(path.name, "TDMS"), path.open("rb") as stream, nptdms.TdmsFile.open(stream) as file:
        groups = file.groups()
        if options.sheet is not None:
            name = choose_sheet([group.name for group in groups], options.sheet, path.name)
            groups = [file[name]]
        stored = [entry for group in groups for entry in group.channels() if len(entry)]
        channels = _channels(stored)
        wanted = options.wanted(channels, path.name)
        check_table(sum(len(stored[at]) for at in wanted), 1, path.name)
        earliest_start = min((start for start in map(_start, stored) if start is not None), default=None)
        return [Signal(channels[at], stored[at][:], _times(stored[at], earliest_start)) for at in wanted]


def _channels(stored: list[Any]) -> list[Channel]:
    """A channel that several groups hold is named `group.channel`."""
    name_counts = Counter(entry.name for entry in stored)
    channels = []
    for entry in stored:
        name, unit = split_header(entry.name)
        if name_counts[entry.name] > 1:
            name = f"{entry.group_name}.{name}"
        channels.append(Channel(name, str(entry.properties.get("unit_string") or unit)))
    return channels


def _start(entry: Any) -> Any:
    """The date and time at which a waveform starts, or None."""
    start = entry.properties.get("wf_start_time", _LABVIEW_EPOCH)
    if start > _LABVIEW_EPOCH:
        return start
    return None


def _times(entry: Any, earliest_start: Any) -> Floats | None:
    """In seconds; None unless the channel is a waveform."""
    if "wf_increment" not in entry.properties:
        return None
    first_time = entry.properties.get("wf_start_offset", 0)
    start = _start(entry)
    if start is not None:
        first_time += (start - earliest_start) / np.timedelta64(1, "s")
    return np.asarray(first_time + entry.properties["wf_increment"] * np.arange(len(entry), dtype=float))
