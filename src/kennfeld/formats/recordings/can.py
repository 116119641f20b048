"""CAN logs: frames from python-can, decoded by cantools with a DBC."""

import io
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import read_document
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.recordings.signals import Signal, import_library, refusing_damage

# Seconds, bus, identifier, whether that is extended, and the data. A bare tuple, for speed.
Frame: TypeAlias = tuple[float, Any, int, bool, bytes]

# A channel's position in the database, its bus, and its J1939 sender (else 0).
_Origin: TypeAlias = tuple[int, Any, int]

MIN_MEASUREMENT_BITS = 8  # in a narrower signal, "error" is a state
MAX_J1939_BYTE = 0xFA  # a higher leading byte means "error" or "not available"

_NO_VALUE = re.compile(r"sna|n/?a|init|error|fehler|invalid|.*not[ _]?(available|valid).*", re.IGNORECASE)
_FIRST_BROADCAST_FORMAT = 0xF0


def read_can_log(path: Path, options: ReadOptions) -> list[Signal]:
    """The signals of a BLF or ASC log, timed from the start of the recording."""
    if options.dbc is None:
        raise InputError(f"{path.name} holds raw CAN frames", remedy="name their database in the setting dbc")
    can = import_library("can", extra="can", source=path.name)
    database = CanDatabase(options.dbc, path.name)
    wanted = options.wanted(database.channels, path.name)
    with refusing_damage(path.name, "a CAN log"), path.open("rb") as stream:
        head = stream.read(200)
        stream.seek(0)
        if head.startswith(b"LOGG") or path.suffix.lower() == ".blf":
            reader = can.BLFReader(stream)
            return database.decode(_frames(reader, start=reader.start_timestamp), wanted)
        if b"timestamps relative" in head:
            raise InputError(f"{path.name} has relative time stamps", remedy="export it with absolute ones")
        reader = can.ASCReader(io.TextIOWrapper(stream, "latin-1"))  # all that matters in it is ASCII
        return database.decode(_frames(reader, start=0), wanted)


def _frames(messages: Iterable[Any], start: float) -> Iterator[Frame]:
    for message in messages:
        if not message.is_error_frame and not message.is_remote_frame:
            time = round(message.timestamp - start, 6)
            yield time, message.channel, message.arbitration_id, message.is_extended_id, bytes(message.data)


class CanDatabase:
    """The signals that a DBC file describes. One that several messages hold is named `message.signal`."""

    def __init__(self, file: str, source: str) -> None:
        cantools = import_library("cantools", extra="can", source=source)
        path = Path(file)
        text = decode(read_document(path), path.name)
        with refusing_damage(path.name, "a DBC file"):
            messages = cantools.database.load_string(text, "dbc", strict=False).messages
        self._log_name = source
        self._dbc_name = path.name
        self._definitions = [(message, signal) for message in messages for signal in message.signals]

        name_counts = Counter(signal.name for _, signal in self._definitions)
        self.channels = []
        for message, signal in self._definitions:
            name = signal.name
            if name_counts[name] > 1:
                name = f"{message.name}.{name}"
            self.channels.append(Channel(name, signal.unit or ""))

    def decode(self, frames: Iterable[Frame], wanted: Sequence[int]) -> list[Signal]:
        """The samples of the channels at these positions. Each bus and each J1939 sender gets its own."""
        samples = self._raw_samples(frames, wanted)
        if not samples:
            raise InputError(
                f"{self._log_name} has no frame that {self._dbc_name} describes",
                remedy="check dbc and channels",
            )
        origin_counts = Counter(position for position, _, _ in samples)
        signals = []
        for position, bus, sender in sorted(samples):
            time, raw = np.array(samples[position, bus, sender]).reshape(-1, 2).T
            channel = self.channels[position]
            if origin_counts[position] > 1:
                channel = Channel(f"{channel.name} #{bus}.{sender}", channel.unit)
            message, signal = self._definitions[position]
            signals.append(Signal(channel, _physical_values(raw, message, signal), time))
        return signals

    def _raw_samples(self, frames: Iterable[Frame], wanted: Sequence[int]) -> "dict[_Origin, array[float]]":
        """For each origin, its times and raw values in turn."""
        positions_by_message: dict[Any, dict[str, int]] = defaultdict(dict)
        for position in wanted:
            message, signal = self._definitions[position]
            positions_by_message[message][signal.name] = position
        messages = [message for message, _ in self._definitions]
        by_identifier = {(m.frame_id, m.is_extended_frame): m for m in messages}
        by_parameter_group = {_parameter_group(m.frame_id): m for m in messages if m.protocol == "j1939"}

        samples: dict[_Origin, array[float]] = defaultdict(lambda: array("d"))
        for time, bus, identifier, is_extended, data in frames:
            message = by_identifier.get((identifier, is_extended))
            if message is None and is_extended:
                message = by_parameter_group.get(_parameter_group(identifier))
            if message is None or message not in positions_by_message:
                continue
            positions = positions_by_message[message]
            sender = identifier & 0xFF if message.protocol == "j1939" else 0
            for name, raw in _raw_values(message, data).items():
                if name in positions:
                    samples[positions[name], bus, sender].extend((time, raw))
        return samples


def _raw_values(message: Any, data: bytes) -> dict[str, float]:
    from cantools.database import DecodeError

    try:
        values: dict[str, float] = message.decode(
            data, decode_choices=False, scaling=False, allow_truncated=True
        )
    except DecodeError:  # a multiplexer value that the database does not describe
        return {}
    return values


def _physical_values(raw: Floats, message: Any, signal: Any) -> Floats:
    """Scaled, and missing where the sender says that it has no value."""
    values: Floats = signal.scale * raw + signal.offset
    if signal.length < MIN_MEASUREMENT_BITS:
        return values
    codes = [code for code, text in (signal.choices or {}).items() if _NO_VALUE.fullmatch(str(text))]
    is_missing = np.isin(raw, codes)
    if message.protocol == "j1939" and signal.length % 8 == 0 and not signal.is_signed:
        is_missing |= _is_j1939_error(raw, values, signal)
    return np.where(is_missing, np.nan, values)


def _is_j1939_error(raw: Floats, values: Floats, signal: Any) -> Flags:
    """The highest raw values are reserved, unless the database's range includes them."""
    leading_byte = raw // 2 ** (signal.length - 8)
    is_reserved: Flags = leading_byte > MAX_J1939_BYTE
    if signal.maximum is not None:
        is_reserved &= values > signal.maximum
    return is_reserved


def _parameter_group(identifier: int) -> int:
    """The J1939 PGN: without priority and sender, and without the receiver of an addressed message."""
    group = (identifier >> 8) & 0x3FFFF
    pdu_format = (group >> 8) & 0xFF
    if pdu_format >= _FIRST_BROADCAST_FORMAT:
        return group
    return group & 0x3FF00
