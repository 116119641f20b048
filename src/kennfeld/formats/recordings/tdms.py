"""LabVIEW's TDMS, through npTDMS."""

from collections import Counter
from pathlib import Path

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.units import split_header
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, choose_sheet
from kennfeld.formats.recordings.signals import Signal, library, refusing_damage

_LABVIEW_EPOCH = np.datetime64("1904-01-02")  # a start before it means that there is none


def read_tdms(path: Path, options: ReadOptions) -> list[Signal]:
    """The scaled channels. A waveform is timed from the earliest start in the file."""
    nptdms = library("nptdms", "tdms", path.name)
    with refusing_damage(path.name, "TDMS"), path.open("rb") as stream, nptdms.TdmsFile.open(stream) as file:
        groups = file.groups()
        if options.sheet is not None:
            groups = [file[choose_sheet([group.name for group in groups], options.sheet, path.name)]]
        found = [channel for group in groups for channel in group.channels() if len(channel)]
        counts = Counter(channel.name for channel in found)
        channels = []
        for channel in found:
            name, unit = split_header(channel.name)
            name = name if counts[channel.name] == 1 else f"{channel.group_name}.{name}"
            channels.append(Channel(name, str(channel.properties.get("unit_string") or unit)))
        wanted = options.wanted(channels, path.name)
        check_table(sum(len(found[at]) for at in wanted), 1, path.name)
        starts = {at: c.properties.get("wf_start_time", _LABVIEW_EPOCH) for at, c in enumerate(found)}
        starts = {at: start for at, start in starts.items() if start > _LABVIEW_EPOCH}
        signals = []
        for at in wanted:
            properties, time = found[at].properties, None
            if "wf_increment" in properties:
                late = (starts[at] - min(starts.values())) / np.timedelta64(1, "s") if at in starts else 0
                time = late + properties.get("wf_start_offset", 0)
                time += properties["wf_increment"] * np.arange(len(found[at]), dtype=float)
            signals.append(Signal(channels[at], found[at][:], time))
        return signals
