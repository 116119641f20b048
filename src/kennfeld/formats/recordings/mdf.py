"""ASAM MDF 3 and 4, through asammdf."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel, blank_like
from kennfeld.core.errors import InputError
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, number_duplicates
from kennfeld.formats.recordings.can import CanDatabase, Frame
from kennfeld.formats.recordings.signals import Signal, import_library, refusing_damage, split_array

# A channel's group, and its index in that group.
_Address: TypeAlias = tuple[int, int]

MAX_STANDARD_IDENTIFIER = 0x7FF

_IDENTIFIER_BITS = 0x1FFF_FFFF
_BUS_EVENT_FLAG = 2
_SYNCHRONISED_BY_TIME = (0, 1)
_CAN_FRAME = "CAN_DataFrame"


def read_mdf(path: Path, options: ReadOptions) -> list[Signal]:
    """The channels in physical values, and the signals that a DBC finds in logged CAN frames."""
    asammdf = import_library("asammdf", extra="mdf", source=path.name)
    with refusing_damage(path.name, "MDF"), asammdf.MDF(path, process_bus_logging=False) as mdf:
        can_groups = _can_groups(mdf)
        addresses = _measured_channels(mdf, can_groups)
        if can_groups and not addresses and options.dbc is None:
            raise InputError(
                f"{path.name} holds raw CAN frames", remedy="name their database in the setting dbc"
            )
        if options.dbc is not None and not can_groups:
            raise InputError(f"{path.name} holds no raw CAN frames", remedy="remove the setting dbc")

        # The file's own channels come first, and then those of the database.
        channels = number_duplicates([_channel(mdf, address) for address in addresses])
        database = None
        if options.dbc:
            database = CanDatabase(options.dbc, path.name)
            channels += database.channels
        wanted = options.wanted(channels, path.name)
        own = {addresses[at]: channels[at] for at in wanted if at < len(addresses)}
        in_database = [at - len(addresses) for at in wanted if at >= len(addresses)]

        signals = _load(mdf, own, path.name)
        if database and in_database:
            frames = (frame for group in can_groups for frame in _frames(mdf, group))
            signals += database.decode(frames, in_database)
        return signals


def _sample_count(mdf: Any, group: int) -> int:
    return int(mdf.groups[group].channel_group.cycles_nr)


def _can_groups(mdf: Any) -> list[int]:
    """The groups that hold raw CAN frames."""
    addresses = mdf.channels_db.get(f"{_CAN_FRAME}.ID", ())
    return [group for group, _ in addresses if _sample_count(mdf, group)]


def _measured_channels(mdf: Any, can_groups: list[int]) -> list[_Address]:
    """All channels with samples, other than clocks and the parts of bus frames."""
    addresses = []
    for group, content in enumerate(mdf.groups):
        is_bus_traffic = group in can_groups or getattr(content.channel_group, "flags", 0) & _BUS_EVENT_FLAG
        if is_bus_traffic or not _sample_count(mdf, group):
            continue
        clock = _clock_index(mdf, group)
        addresses += [(group, index) for index in range(len(content.channels)) if index != clock]
    return addresses


def _clock_index(mdf: Any, group: int) -> int | None:
    """The group's master channel, if that is a time. One in crank angle or distance is like any other."""
    master: int | None = mdf.masters_db.get(group)
    if master is None:
        return None
    if getattr(mdf.groups[group].channels[master], "sync_type", 0) not in _SYNCHRONISED_BY_TIME:
        return None
    return master


def _channel(mdf: Any, address: _Address) -> Channel:
    group, index = address
    channel = mdf.groups[group].channels[index]
    unit = getattr(channel, "unit", "") or ""
    if not unit and channel.conversion:
        unit = channel.conversion.unit
    # INCA adds the device, as in `nmot\ETKC:1`.
    name = channel.name.split("\\")[0].strip() or channel.name
    return Channel(name, " ".join(unit.split()))


def _load(mdf: Any, channels: dict[_Address, Channel], source: str) -> list[Signal]:
    if not channels:
        return []
    check_table(sum(_sample_count(mdf, group) for group, _ in channels), 1, source)
    loaded = mdf.select([(None, group, index) for group, index in channels], copy_master=False)
    signals = []
    for ((group, _), channel), samples in zip(channels.items(), loaded, strict=True):
        values = _values(samples)
        if values is not None:
            time = None if _clock_index(mdf, group) is None else samples.timestamps
            signals += split_array(channel, values, time)
    return signals


def _values(samples: Any) -> NDArray[Any] | None:
    """Numbers or text, with invalid samples missing. None for a structure: its members are channels."""
    values: NDArray[Any] = samples.samples
    if values.dtype.names:
        if values.dtype.names[0] != samples.name:
            return None
        values = values[samples.name]
    if values.dtype.kind in "SO":
        values = _texts(values, samples.encoding or "utf-8")
    elif values.dtype.kind not in "fiub":
        return None
    if samples.invalidation_bits is not None:
        values = values.astype(values.dtype if values.dtype.kind in "fO" else float)
        values[np.asarray(samples.invalidation_bits, bool)] = blank_like(values)
    return values


def _texts(values: NDArray[Any], encoding: str) -> NDArray[Any]:
    raw_texts = values.ravel().tolist()
    decoded = {raw: _text(raw, encoding) for raw in set(raw_texts)}
    return np.array([decoded[raw] for raw in raw_texts], object).reshape(values.shape)


def _text(raw: Any, encoding: str) -> str:
    if not isinstance(raw, bytes):
        return str(raw)
    if len(raw) % 2 == 1:  # NumPy drops the zero that ends a UTF-16 character
        raw += b"\0"
    return str(raw.decode(encoding, "replace").split("\0")[0])


def _frames(mdf: Any, group: int) -> Iterator[Frame]:
    """The CAN frames of a group. Only their identifiers and data are always logged."""
    present = {channel.name for channel in mdf.groups[group].channels}
    members = {}
    for member in ("BusChannel", "ID", "IDE", "DataLength", "DataBytes"):
        if f"{_CAN_FRAME}.{member}" in present:
            members[member] = mdf.get(f"{_CAN_FRAME}.{member}", group, raw=True)

    time = members["ID"].timestamps.tolist()
    identifiers = members["ID"].samples.astype(np.int64)
    is_extended = identifiers > MAX_STANDARD_IDENTIFIER
    if "IDE" in members:
        is_extended |= members["IDE"].samples > 0
    buses = [0] * len(time)
    if "BusChannel" in members:
        buses = members["BusChannel"].samples.tolist()
    data: Iterator[bytes] = map(bytes, members["DataBytes"].samples)
    if "DataLength" in members:
        data = (padded[:length] for padded, length in zip(data, members["DataLength"].samples, strict=True))
    return zip(
        time, buses, (identifiers & _IDENTIFIER_BITS).tolist(), is_extended.tolist(), data, strict=True
    )
