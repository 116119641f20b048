"""From a recording's signals, each on its own time base, to one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.timebase import TIME, even_times, hold, resample
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, distinct


@dataclass(frozen=True)
class Signal:
    """The samples of one channel and, where the format has them, their times in seconds."""

    channel: Channel
    values: NDArray[Any]
    time: Floats | None = None


def library(module: str, extra: str, source: str) -> Any:
    """A format's library, or the command that installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'{source} needs {module}; install it with: pip install "kennfeld[{extra}]"'
        ) from None


@contextmanager
def refusing_damage(source: str, kind: str) -> Iterator[None]:
    """The libraries raise anything at all on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error)[:120] or type(error).__name__
        raise InputError(f"{source} cannot be opened as {kind} ({cause}); export it again") from None


def split_array(channel: Channel, values: NDArray[Any], time: Floats | None, first: int = 0) -> list[Signal]:
    """A signal for each element of an array channel, as `p_cyl[0]`, counted from `first`."""
    if values.ndim == 1:
        return [Signal(channel, values, time)]
    check_table(len(values), int(np.prod(values.shape[1:])), f'"{channel.name}"')
    return [
        Signal(
            Channel(channel.name + "".join(f"[{i + first}]" for i in at), channel.unit), values[:, *at], time
        )
        for at in np.ndindex(values.shape[1:])
    ]


def as_table(signals: Sequence[Signal], source: str, options: ReadOptions) -> Dataset:
    """The signals side by side. Different time bases give a row for every instant of any of them."""
    if not any(len(signal.values) for signal in signals):
        raise InputError(f"{source} holds no samples; check that it is the right file")
    signals = [_in_seconds(signal) for signal in signals]
    times = list({id(s.time): s.time for s in signals if s.time is not None}.values())
    is_timed = all(signal.time is not None for signal in signals)
    if not is_timed and (len({len(signal.values) for signal in signals}) > 1 or not _are_equal(times)):
        by_length = {len(signal.values): signal.channel.name for signal in reversed(signals)}
        lengths = listing(f'"{name}" has {length}' for length, name in reversed(by_length.items()))
        raise InputError(
            f"{source}: its channels share no clock and no number of samples ({lengths}); "
            "choose some with the setting channels or sheet"
        )
    channels = distinct([*[TIME] * bool(times), *(signal.channel for signal in signals)])
    if times and channels[0] != TIME:  # the clock keeps its name
        channels[0] = TIME
    columns = (_plain(signal.values, options) for signal in signals)
    if is_timed and (options.step or not _are_equal(times)):
        instants = np.unique(np.concatenate(times))
        with located(source):
            at = (
                even_times(instants[0], instants[-1], options.step, len(channels))
                if options.step
                else instants
            )
        check_table(len(at), len(channels), source)
        held = (_held(signal, column, at) for signal, column in zip(signals, columns, strict=True))
        return Dataset(dict(zip(channels, [at, *held], strict=True)), source=source)
    check_table(len(signals[0].values), len(channels), source)
    data = Dataset(dict(zip(channels, [*times[:1], *columns], strict=True)), source=source)
    return resample(data, options.step, options.time) if options.step else data


def _in_seconds(signal: Signal) -> Signal:
    """Dates and durations as seconds, counted as for a clock in a text file."""
    values = signal.values
    if values.dtype.kind == "M":
        known = values[~np.isnat(values)]
        values = values - (known[0].astype("datetime64[D]") if len(known) else values)
    if values.dtype.kind != "m":
        return signal
    return Signal(Channel(signal.channel.name, "s"), values / np.timedelta64(1, "s"), signal.time)


def _are_equal(times: Sequence[Floats]) -> bool:
    return all(np.array_equal(time, times[0]) for time in times[1:])


def _held(signal: Signal, column: NDArray[Any], at: Floats) -> NDArray[Any]:
    assert signal.time is not None
    order = np.argsort(signal.time, kind="stable")
    held = hold(signal.time[order], column[order], at)
    held.flags.writeable = False
    return held


def _plain(values: NDArray[Any], options: ReadOptions) -> NDArray[Any]:
    """Floats or text, with the declared marks as missing."""
    if values.dtype.kind in "OU":
        return values.astype(object)
    numbers = values.astype(float)
    with np.errstate(over="ignore"):  # -999.9 in single precision is another number than in double
        marks = np.array(options.sentinels, values.dtype if values.dtype.kind == "f" else float)
    numbers[np.isin(values, marks)] = np.nan
    numbers.flags.writeable = False
    return numbers
