"""A table of named channels, which remembers where each row came from."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.notebook import html_table
from kennfeld.core.stored import stored
from kennfeld.core.units import convert, is_difference, split_header


@stored("channel")
@dataclass(frozen=True)
class Channel:
    """A named quantity and its unit, which may be empty."""

    name: str
    unit: str = ""

    @property
    def header(self) -> str:
        """`torque [Nm]`, or the bare name."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name


class Dataset:
    """Columns of equal length: numbers (NaN where missing) or text. Immutable.

    Args:
        columns: Arrays by header, or a data frame. A header `torque [Nm]` gives name and unit;
            a `Channel` as the key is taken as it is. A single number fills its column.
        rows: The number of each row in its file, as an editor or spreadsheet shows it. Default: from 1.
        source: The file's name, for messages.
        faults: For a column that could not be read as numbers, the error to raise when it is used as such.
        notes: What the reader left out, for the report.
        advanced: The channels whose delay has been undone, so that a model does not undo it again.

    Example:
        >>> data = Dataset({"speed [rpm]": [1000, 2000], "torque [Nm]": [80, 95]})
        >>> data.names, len(data), data.unit("torque")
        (['speed', 'torque'], 2, 'Nm')
    """

    def __init__(
        self,
        columns: Any,
        *,
        rows: ArrayLike | None = None,
        source: str = "data",
        faults: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
        advanced: Iterable[str] = (),
    ) -> None:
        if not hasattr(columns, "items"):
            raise InputError(f"{source}: expected columns by name, not a {type(columns).__name__}")
        self.source, self.notes = source, tuple(notes)
        self.advanced = frozenset(advanced)
        self._channels: dict[str, Channel] = {}
        arrays: dict[str, NDArray[Any]] = {}
        for header, values in columns.items():
            channel = header if isinstance(header, Channel) else Channel(*split_header(str(header)))
            if channel.name in arrays:
                raise InputError(f'{source}: two columns are named "{channel.name}"; rename one')
            self._channels[channel.name] = channel
            is_text = channel.name in (faults or {})  # even if Python could read `1.234` or `1_0`
            arrays[channel.name] = _as_column(values, is_text)
        lengths = {len(array) for array in arrays.values() if array.ndim} or {1 if arrays else 0}
        if len(lengths) > 1 or any(array.ndim > 1 for array in arrays.values()):
            shapes = listing(f'"{name}" {array.shape}' for name, array in arrays.items())
            raise InputError(f"{source}: columns must be flat and of one length, not {shapes}")
        length = lengths.pop()
        self._columns = {name: np.broadcast_to(array, length) for name, array in arrays.items()}
        self._faults = {
            n: fault for n, fault in (faults or {}).items() if n in arrays and not self.is_numeric(n)
        }
        self.rows: Integers = np.arange(1, length + 1) if rows is None else np.asarray(rows, dtype=np.int64)

    @property
    def names(self) -> list[str]:
        """The channels' names, in column order."""
        return list(self._channels)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._channels)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[self.channel(name).name]

    def __repr__(self) -> str:
        return f"<Dataset: {len(self)} rows of {listing(c.header for c in self._channels.values())}>"

    def _repr_html_(self) -> str:
        rows = zip(self.rows, *(column for _, column in self.items()), strict=True)
        return html_table(
            f"{self.source}: {len(self):,} rows", ["row", *(c.header for c, _ in self.items())], rows
        )

    def items(self) -> Iterator[tuple[Channel, NDArray[Any]]]:
        """Each channel with its column."""
        return zip(self._channels.values(), self._columns.values(), strict=True)

    def channel(self, name: str) -> Channel:
        """The channel of this name or header. Case and stray spaces do not matter where only one fits."""
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            spellings = listing(f'"{match.name}"' for match in matches)
            raise InputError(f'{self.source}: "{name}" could be any of {spellings}; write it exactly')
        raise InputError(f'{self.source} has no channel "{name}"; {suggestion(name, self._channels)}')

    def unit(self, name: str) -> str:
        """The channel's unit, or an empty string."""
        return self.channel(name).unit

    @property
    def faults(self) -> Mapping[str, str]:
        """For each column that could not be read as numbers, the cause."""
        return self._faults

    def is_numeric(self, name: str) -> bool:
        """Does the column hold only numbers and missing values?"""
        return self[name].dtype.kind == "f"

    def numbers(self, name: str, unit: str = "") -> Floats:
        """The column as numbers, converted to `unit` if one is given. Text in it is an error."""
        channel, column = self.channel(name), self[name]
        if channel.name in self._faults:
            raise InputError(self._faults[channel.name])
        if not self.is_numeric(name):
            at = next((i for i, cell in enumerate(column) if _as_column(cell or None).dtype.kind != "f"), 0)
            raise InputError(
                f'{self.source}, row {self.rows[at]}, "{channel.name}": "{column[at]}" is not a number; '
                "correct it, or make it NaN"
            )
        with located(f'{self.source}, "{channel.name}"'):
            return convert(column, channel.unit, unit, channel.name)

    def matrix(self, names: Sequence[str]) -> Floats:
        """These channels side by side, shape (rows, channels)."""
        return np.column_stack([self.numbers(name) for name in names])

    def select(self, index: ArrayLike) -> "Dataset":
        """The rows picked by a mask or by positions. They keep their row numbers."""
        picked = np.asarray(index)
        columns = {channel: column[picked] for channel, column in self.items()}
        return self._like(columns, self.rows[picked])

    def with_column(self, channel: Channel, values: ArrayLike) -> "Dataset":
        """A copy with this column added, or replaced where the name exists."""
        return self.with_columns({channel: values})

    def with_columns(self, columns: Mapping[Channel, ArrayLike]) -> "Dataset":
        """A copy with these columns added, or replaced where the names exist."""
        new = {channel.name: channel for channel in columns}
        kept: dict[Channel, ArrayLike] = {new.get(old.name, old): column for old, column in self.items()}
        return self._like(kept | dict(columns), self.rows)

    def marked_advanced(self, names: Iterable[str]) -> "Dataset":
        """A copy in which these channels too count as having had their delay undone."""
        marked = self._like(self, self.rows)
        marked.advanced |= frozenset(names)
        return marked

    def with_alias(self, channel: Channel, original: Channel) -> "Dataset":
        """A copy in which `original` also goes by the name, and in the unit, of `channel`.

        The unit of `original` is assumed where the column states none.
        """
        source = self.channel(original.name)
        if self.is_numeric(source.name):
            name = channel.name if is_difference(channel.name) else source.name
            with located(f'{self.source}, "{source.name}"'):
                values = convert(self[source.name], source.unit or original.unit, channel.unit, name)
            aliased = self.with_column(channel, values)
            return aliased.marked_advanced([channel.name]) if source.name in self.advanced else aliased
        fault = {channel.name: self._faults[source.name]} if source.name in self._faults else {}
        faulty = self._like(self, self.rows)
        faulty._faults |= fault
        return faulty.with_column(channel, self[source.name])

    def digest(self) -> str:
        """SHA-256 of names, units, row numbers and values."""
        digest = hashlib.sha256(self.rows.tobytes())
        for channel, column in self.items():
            digest.update(repr(channel).encode())
            digest.update(column.tobytes() if column.dtype.kind == "f" else repr(column.tolist()).encode())
        return digest.hexdigest()

    def _like(self, columns: Any, rows: Integers) -> "Dataset":
        return Dataset(
            columns,
            rows=rows,
            source=self.source,
            faults=self._faults,
            notes=self.notes,
            advanced=self.advanced,
        )

    def _matches(self, name: str) -> list[Channel]:
        if name in self._channels:
            return [self._channels[name]]
        return matching(name, self._channels.values())


def matching(name: str, channels: Iterable[Channel]) -> list[Channel]:
    """The channels with exactly this name; else those whose name or header differs in case and spaces."""
    wanted, channels = _folded(name), list(channels)
    exact = [c for c in channels if c.name == name]
    return exact or [c for c in channels if wanted in (_folded(c.name), _folded(c.header))]


def blank_like(column: NDArray[Any]) -> float | str:
    """What stands for a missing value in this column."""
    return np.nan if column.dtype.kind == "f" else ""


def as_dataset(data: Any) -> Dataset:
    """A Dataset, from one, a dict or a data frame."""
    return data if isinstance(data, Dataset) else Dataset(data)


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _as_column(values: Any, is_text: bool = False) -> NDArray[Any]:
    """An array that nobody can change: float, with infinities as missing, if all are numbers; else text."""
    if is_text and isinstance(values, np.ndarray) and values.dtype == object:
        return values.copy()
    if _is_frozen(values) and values.dtype == float and not np.isinf(values).any():
        return values  # type: ignore[no-any-return]  # shared, so that a long log is in memory once
    try:
        column = np.array(values, dtype=float)
        column[np.isinf(column)] = np.nan
    except (TypeError, ValueError):
        column = np.vectorize(str, otypes=[object])(np.array(values, dtype=object))
    column.flags.writeable = False
    return column


def _is_frozen(values: Any) -> bool:
    is_locked = type(values) is np.ndarray and not values.flags.writeable
    return is_locked and (values.base is None or _is_frozen(values.base))
