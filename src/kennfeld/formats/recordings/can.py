"""CAN logs: frames from python-can, decoded by cantools with a DBC."""

import io
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import read_document
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.recordings.signals import Signal, library, refusing_damage

# Seconds, bus, identifier, whether that is extended, and the data.
Frame: TypeAlias = tuple[float, Any, int, bool, bytes]

_NO_VALUE = re.compile(r"sna|n/?a|init|error|fehler|invalid|.*not[ _]?(available|valid).*", re.IGNORECASE)
_LARGEST_J1939_BYTE = 0xFA
_A_MEASUREMENT = 8  # bits; in a narrower signal, "error" is a state


def read_can_log(path: Path, options: ReadOptions) -> list[Signal]:
    """The signals of a BLF or ASC log, timed from the start of the recording."""
    if options.dbc is None:
        raise InputError(f"{path.name} holds raw CAN frames; name their database in the setting dbc")
    can, database = library("can", "can", path.name), Database(options.dbc, path.name)
    wanted = options.wanted(database.channels, path.name)
    with refusing_damage(path.name, "a CAN log"), path.open("rb") as stream:
        is_binary = stream.peek(4).startswith(b"LOGG") or path.suffix.lower() == ".blf"
        # All that matters in an ASC file is ASCII.
        reader = can.BLFReader(stream) if is_binary else can.ASCReader(io.TextIOWrapper(stream, "latin-1"))
        start = reader.start_timestamp if is_binary else 0
        frames = (
            (round(m.timestamp - start, 6), m.channel, m.arbitration_id, m.is_extended_id, bytes(m.data))
            for m in reader
            if not m.is_error_frame and not m.is_remote_frame
        )
        if is_binary or not _counts_differences(path):
            return database.decode(frames, wanted)
    raise InputError(f"{path.name} has relative time stamps; export it with absolute ones")


class Database:
    """The signals that a DBC file describes. One that several messages hold is named `message.signal`."""

    def __init__(self, file: str, source: str) -> None:
        cantools, path = library("cantools", "can", source), Path(file)
        text = decode(read_document(path), path.name)
        with refusing_damage(path.name, "a DBC file"):
            messages = cantools.database.load_string(text, "dbc", strict=False).messages
        self._source, self._name = source, path.name
        self._signals = [(message, signal) for message in messages for signal in message.signals]
        counts = Counter(signal.name for _, signal in self._signals)
        self.channels = [
            Channel(s.name if counts[s.name] == 1 else f"{m.name}.{s.name}", s.unit or "")
            for m, s in self._signals
        ]

    def decode(self, frames: Iterable[Frame], wanted: Sequence[int]) -> list[Signal]:
        """The samples of the channels at these positions. Each bus and each J1939 sender gets its own."""
        positions: dict[Any, dict[str, int]] = defaultdict(dict)
        for at in wanted:
            positions[self._signals[at][0]][self._signals[at][1].name] = at
        exact = {(m.frame_id, m.is_extended_frame): m for m, _ in self._signals}
        by_group = {_parameter_group(m.frame_id): m for m, _ in self._signals if m.protocol == "j1939"}
        samples: dict[tuple[int, Any, int], array[float]] = defaultdict(lambda: array("d"))
        for time, bus, identifier, is_extended, data in frames:
            message = exact.get((identifier, is_extended))
            if message is None and is_extended:
                message = by_group.get(_parameter_group(identifier))
            if message is not None and message in positions:
                sender = identifier & 0xFF if message.protocol == "j1939" else 0
                for name, raw in _raw_values(message, data).items():
                    if (at := positions[message].get(name, -1)) >= 0:
                        samples[at, bus, sender].extend((time, raw))
        if not samples:
            raise InputError(
                f"{self._source} has no frame that {self._name} describes; check dbc and channels"
            )
        origins, signals = Counter(at for at, _, _ in samples), []
        for at, bus, sender in sorted(samples):
            time_stamps, raws = np.array(samples[at, bus, sender]).reshape(-1, 2).T
            name, unit = self.channels[at].name, self.channels[at].unit
            name += f" #{bus}.{sender}" if origins[at] > 1 else ""
            signals.append(Signal(Channel(name, unit), _physical(raws, *self._signals[at]), time_stamps))
        return signals


def _raw_values(message: Any, data: bytes) -> dict[str, float]:
    from cantools.database import DecodeError

    try:
        return message.decode(data, decode_choices=False, scaling=False, allow_truncated=True)  # type: ignore[no-any-return]
    except DecodeError:  # a multiplexer value that the database does not describe
        return {}


def _physical(raws: Floats, message: Any, signal: Any) -> Floats:
    """Scaled, and missing where the sender says that it has no value."""
    is_void = np.zeros(len(raws), bool)
    if signal.length >= _A_MEASUREMENT:
        marks = [raw for raw, text in (signal.choices or {}).items() if _NO_VALUE.fullmatch(str(text))]
        is_void = np.isin(raws, marks)
        values = signal.scale * raws + signal.offset
        if message.protocol == "j1939" and signal.length % 8 == 0 and not signal.is_signed:
            is_allowed = values <= (signal.maximum if signal.maximum is not None else -np.inf)
            is_void |= (raws // 2 ** (signal.length - 8) > _LARGEST_J1939_BYTE) & ~is_allowed
    return np.where(is_void, np.nan, signal.scale * raws + signal.offset)


def _parameter_group(identifier: int) -> int:
    """The J1939 PGN: without priority and sender, and without the receiver of an addressed message."""
    group = identifier >> 8 & 0x3FFFF
    return group if group >> 8 & 0xFF >= 0xF0 else group & 0x3FF00


def _counts_differences(path: Path) -> bool:
    with path.open("rb") as stream:
        return b"timestamps relative" in stream.read(200)
