"""From a recording's signals, each on its own time base, to one table."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset, Samples, in_seconds, is_temporal
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.extras import install_remedy
from kennfeld.core.timebase import INSTANT_S, TIME, even_times_over, hold, longest_hold, resample
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, number_duplicates


@dataclass(frozen=True)
class Signal:
    """The samples of one channel and, where the format has them, their times in seconds."""

    channel: Channel
    values: NDArray[Any]
    time: Floats | None = None


def import_library(module: str, *, extra: str, source: str) -> Any:
    """A format's library. If it is missing, the error gives the command that installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{source} needs {module}", remedy=install_remedy(extra)) from None


@contextmanager
def refusing_damage(source: str, kind: str) -> Iterator[None]:
    """Turn any error into an InputError: the libraries raise anything at all on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error)[:120] or type(error).__name__
        raise InputError(f"{source} cannot be opened as {kind} ({cause})", remedy="export it again") from None


def split_array(channel: Channel, values: NDArray[Any], time: Floats | None, first: int = 0) -> list[Signal]:
    """A signal for each element of an array channel, as `p_cyl[0]`, counted from `first`."""
    if values.ndim == 1:
        return [Signal(channel, values, time)]
    check_table(len(values), int(np.prod(values.shape[1:])), f'"{channel.name}"')
    signals = []
    for indices in np.ndindex(values.shape[1:]):
        name = channel.name + "".join(f"[{index + first}]" for index in indices)
        signals.append(Signal(Channel(name, channel.unit), values[:, *indices], time))
    return signals


def as_table(signals: Sequence[Signal], source: str, options: ReadOptions) -> Dataset:
    """The signals side by side. Different time bases give a row for every instant of any of them."""
    if not any(len(signal.values) for signal in signals):
        raise InputError(f"{source} holds no samples", remedy="check that it is the right file")
    signals = [_with_times_in_seconds(signal) for signal in signals]
    # The signals of one group share one array of times, which is taken only once.
    time_bases = list(
        {id(signal.time): signal.time for signal in signals if signal.time is not None}.values()
    )

    all_have_times = all(signal.time is not None for signal in signals)
    if all_have_times and (options.step or not _are_equal(time_bases)):
        return _on_one_time_base(signals, time_bases, source, options)
    if not all_have_times:
        _require_same_samples(signals, time_bases, source)

    channels = _channels(signals, has_clock=bool(time_bases))
    check_table(len(signals[0].values), len(channels), source)
    columns = [*time_bases[:1], *(_as_column(signal.values, options) for signal in signals)]
    data = Dataset(dict(zip(channels, columns, strict=True)), source=source)
    if options.step:
        return resample(data, options.step, options.time)
    return data


def _on_one_time_base(
    signals: Sequence[Signal], time_bases: list[Floats], source: str, options: ReadOptions
) -> Dataset:
    """At each instant, every channel holds its latest sample."""
    channels = _channels(signals, has_clock=True)
    instants = np.unique(np.concatenate(time_bases))
    if options.step:
        with located(source):
            instants = even_times_over(instants, options.step, len(channels))
    check_table(len(instants), len(channels), source)
    columns = [instants, *(_held(signal, instants, options) for signal in signals)]
    table = Dataset(dict(zip(channels, columns, strict=True)), source=source)

    by_time_base = {id(time): _samples(time, instants) for time in time_bases}
    samples = {}
    for channel, signal in zip(channels[1:], signals, strict=True):
        own = by_time_base[id(signal.time)]
        if own:
            samples[channel.name] = own
    return table.with_samples(samples)


def _samples(time: Floats, instants: Floats) -> Samples | None:
    """A sample belongs to the first row that holds it. Events have none: they are as true of later rows."""
    time = np.sort(time)
    if math.isinf(longest_hold(time)):
        return None
    positions = np.searchsorted(instants, time - INSTANT_S)
    return Samples(seconds=time, rows=np.minimum(positions + 1, len(instants)), held_at=instants)


def _held(signal: Signal, instants: Floats, options: ReadOptions) -> NDArray[Any]:
    assert signal.time is not None
    order = np.argsort(signal.time, kind="stable")
    held = hold(signal.time[order], _as_column(signal.values, options)[order], instants)
    held.flags.writeable = False
    return held


def _require_same_samples(signals: Sequence[Signal], time_bases: list[Floats], source: str) -> None:
    """Signals without times can only stand beside others that were sampled with them."""
    name_by_length = {len(signal.values): signal.channel.name for signal in reversed(signals)}
    if len(name_by_length) > 1 or not _are_equal(time_bases):
        lengths = listing(f'"{name}" has {length}' for length, name in reversed(name_by_length.items()))
        raise InputError(
            f"its channels share no clock and no number of samples ({lengths})",
            place=source,
            remedy="choose some with the setting channels or sheet",
        )


def _channels(signals: Sequence[Signal], *, has_clock: bool) -> list[Channel]:
    channels = [signal.channel for signal in signals]
    if not has_clock:
        return number_duplicates(channels)
    # The clock keeps its name, even if a signal has that too.
    _, *numbered = number_duplicates([TIME, *channels])
    return [TIME, *numbered]


def _with_times_in_seconds(signal: Signal) -> Signal:
    """Dates and durations as seconds, counted as for a clock in a text file."""
    if not is_temporal(signal.values):
        return signal
    return replace(signal, channel=Channel(signal.channel.name, "s"), values=in_seconds(signal.values))


def _are_equal(time_bases: Sequence[Floats]) -> bool:
    return all(np.array_equal(time, time_bases[0]) for time in time_bases[1:])


def _as_column(values: NDArray[Any], options: ReadOptions) -> NDArray[Any]:
    """Floats or text, with NaN for the numbers that mean "not measured"."""
    if values.dtype.kind in "OU":
        return values.astype(object)
    numbers = values.astype(float)
    # -999.9 in single precision is another number than in double.
    precision = values.dtype if values.dtype.kind == "f" else float
    with np.errstate(over="ignore"):
        missing = np.array(options.missing_numbers, precision)
    numbers[np.isin(values, missing)] = np.nan
    numbers.flags.writeable = False
    return numbers
