"""ASAM MDF 3 and 4, through asammdf."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel, blank_like
from kennfeld.core.errors import InputError
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, distinct
from kennfeld.formats.recordings.can import Database, Frame
from kennfeld.formats.recordings.signals import Signal, library, refusing_damage, split_array

_BUS_EVENT, _SYNCHRONISED_BY_TIME = 2, (0, 1)
_FRAME = "CAN_DataFrame"


def read_mdf(path: Path, options: ReadOptions) -> list[Signal]:
    """The channels in physical values, and the signals that a DBC finds in logged CAN frames."""
    asammdf = library("asammdf", "mdf", path.name)
    with refusing_damage(path.name, "MDF"), asammdf.MDF(path, process_bus_logging=False) as mdf:
        places = [
            (group, index)
            for group, content in enumerate(mdf.groups)
            for index in range(len(content.channels))
            if content.channel_group.cycles_nr
            and not getattr(content.channel_group, "flags", 0) & _BUS_EVENT
            and not _is_clock(mdf, group, index)
        ]
        buses = [
            g for g, _ in mdf.channels_db.get(f"{_FRAME}.ID", ()) if mdf.groups[g].channel_group.cycles_nr
        ]
        places = [place for place in places if place[0] not in buses]
        if buses and not places and options.dbc is None:
            raise InputError(f"{path.name} holds raw CAN frames; name their database in the setting dbc")
        if options.dbc is not None and not buses:
            raise InputError(f"{path.name} holds no raw CAN frames; remove the setting dbc")
        channels = distinct([_channel(mdf, *place) for place in places])
        database = Database(options.dbc, path.name) if options.dbc else None
        wanted = options.wanted(channels + (database.channels if database else []), path.name)
        own = [at for at in wanted if at < len(places)]
        check_table(sum(mdf.groups[places[at][0]].channel_group.cycles_nr for at in own), 1, path.name)
        loaded = mdf.select([(None, *places[at]) for at in own], copy_master=False) if own else []
        signals = []
        for at, samples in zip(own, loaded, strict=True):
            group = places[at][0]
            is_timed = group in mdf.masters_db and _is_clock(mdf, group, mdf.masters_db[group])
            if (values := _values(samples)) is not None:
                signals += split_array(channels[at], values, samples.timestamps if is_timed else None)
        if database and (decoded := [at - len(places) for at in wanted if at >= len(places)]):
            signals += database.decode((frame for group in buses for frame in _frames(mdf, group)), decoded)
        return signals


def _is_clock(mdf: Any, group: int, index: int) -> bool:
    """A master in crank angle or distance is a channel like any other."""
    kind = getattr(mdf.groups[group].channels[index], "sync_type", 0)
    return mdf.masters_db.get(group) == index and kind in _SYNCHRONISED_BY_TIME


def _channel(mdf: Any, group: int, index: int) -> Channel:
    channel = mdf.groups[group].channels[index]
    unit = getattr(channel, "unit", "") or (channel.conversion.unit if channel.conversion else "")
    # INCA adds the device, as in `nmot\ETKC:1`.
    return Channel(channel.name.split("\\")[0].strip() or channel.name, " ".join(unit.split()))


def _values(samples: Any) -> NDArray[Any] | None:
    """Numbers or text, with invalid samples missing. None for a structure: its members are channels."""
    values = samples.samples
    if values.dtype.names:
        if values.dtype.names[0] != samples.name:
            return None
        values = values[samples.name]
    if values.dtype.kind in "SO":
        encoding = samples.encoding or "utf-8"
        texts = {raw: _text(raw, encoding) for raw in set(values.ravel().tolist())}
        values = np.array([texts[raw] for raw in values.ravel().tolist()], object).reshape(values.shape)
    elif values.dtype.kind not in "fiub":
        return None
    if samples.invalidation_bits is not None:
        values = values.astype(values.dtype if values.dtype.kind in "fO" else float)
        values[np.asarray(samples.invalidation_bits, bool)] = blank_like(values)
    return values  # type: ignore[no-any-return]


def _text(raw: Any, encoding: str) -> str:
    if not isinstance(raw, bytes):
        return str(raw)
    padded = raw + b"\0" * (len(raw) % 2)  # NumPy drops the zero that ends a UTF-16 character
    return padded.decode(encoding, "replace").split("\0")[0]


def _frames(mdf: Any, group: int) -> Iterator[Frame]:
    names = [f"{_FRAME}.{member}" for member in ("BusChannel", "ID", "IDE", "DataLength", "DataBytes")]
    present = {channel.name for channel in mdf.groups[group].channels}
    found = {name: mdf.get(name, group, raw=True) for name in names if name in present}
    time, identifiers = found[names[1]].timestamps, found[names[1]].samples.astype(np.int64)
    bus, _, extended, length, data = (found[n].samples if n in found else None for n in names)
    assert data is not None
    is_extended = identifiers > 0x7FF if extended is None else (extended > 0) | (identifiers > 0x7FF)
    return zip(
        time.tolist(),
        [0] * len(time) if bus is None else bus.tolist(),
        (identifiers & 0x1FFF_FFFF).tolist(),
        is_extended.tolist(),
        (bytes(row)[: None if length is None else length[at]] for at, row in enumerate(data)),
        strict=True,
    )
