"""A table of named channels, which remembers where each row came from."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, fields, make_dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.notebook import html_table
from kennfeld.core.stored import stored
from kennfeld.core.units import convert, could_be_a_difference, split_header

UNNAMED = "data"  # the source of a table that comes from no file


@stored("channel")
@dataclass(frozen=True)
class Channel:
    """A named quantity and its unit.

    Attributes:
        name: As formulas and settings call it.
        unit: As engineers write it, such as "Nm" or "deg BTDC". It may be empty.

    Example:
        >>> Channel("torque", "Nm").header
        'torque [Nm]'
    """

    name: str
    unit: str = ""

    @property
    def header(self) -> str:
        """`torque [Nm]`, or the bare name."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(frozen=True)
class RowOrigin:
    """The file that a row came from, and its number there, as an editor or spreadsheet shows it."""

    file: str
    row: int


@dataclass(frozen=True, eq=False)
class Samples:
    """Where a channel's readings come from, in a table whose rows hold the latest of them.

    Attributes:
        seconds: The time of each reading, never decreasing.
        rows: The number of the row that it came in.
        held_at: The time of each row of the table.
    """

    seconds: Floats
    rows: Integers
    held_at: Floats


class Dataset:
    """Columns of equal length: numbers (NaN where missing) or text. Immutable.

    `data["torque"]` is a column, `len(data)` counts the rows, and iterating gives the channels' names.

    Args:
        columns: Arrays by header, or a data frame. A header `torque [Nm]` gives name and unit;
            a `Channel` as the key is taken as it is. A single number fills its column. Durations
            become seconds, and dates the seconds since the first one's midnight.
        rows: The number of each row in its file, as an editor or spreadsheet shows it. Default: from 1.
        source: The file's name, for messages.
        files: For a table that is stacked from several files, each file's name by the offset that was
            added to the numbers of its rows. A part of a log names its file at offset 0. Otherwise empty.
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
        source: str = UNNAMED,
        files: Mapping[int, str] | None = None,
        faults: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
        advanced: Iterable[str] = (),
    ) -> None:
        if not hasattr(columns, "items"):
            raise InputError(f"expected columns by name, not a {type(columns).__name__}", place=source)
        faults = faults or {}
        self.source = source
        self.files = dict(files or {})
        self.notes = tuple(notes)
        self.advanced = frozenset(advanced)
        self.samples: Mapping[str, Samples] = {}

        self._channels: dict[str, Channel] = {}
        arrays: dict[str, NDArray[Any]] = {}
        for header, values in columns.items():
            channel = as_channel(header)
            name = channel.name
            if name in arrays:
                problem = f'two columns are named "{name}"'
                raise InputError(problem, place=source, value=name, remedy="rename one")
            if is_temporal(values):
                channel = Channel(name, "s")
                values = in_seconds(values)
            self._channels[name] = channel
            # A column with a fault stays text, even if Python could read its `1.234` or `1_0`.
            arrays[name] = _as_column(values, is_text=name in faults)

        length = _common_length(arrays, source)
        self._columns = {name: np.broadcast_to(array, length) for name, array in arrays.items()}
        self._faults = {
            name: fault for name, fault in faults.items() if name in arrays and not self.is_numeric(name)
        }
        if rows is None:
            rows = np.arange(1, length + 1)
        self.rows: Integers = np.asarray(rows, dtype=np.int64)

    @property
    def names(self) -> list[str]:
        """The channels' names, in column order."""
        return list(self._channels)

    @property
    def is_unnamed(self) -> bool:
        """Was it made without a `source`, such as a file's name?"""
        return self.source == UNNAMED

    @property
    def faults(self) -> Mapping[str, str]:
        """For each column that could not be read as numbers, the cause."""
        return self._faults

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._channels)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[self.channel(name).name]

    def __repr__(self) -> str:
        return f"<Dataset: {len(self)} rows of {listing(self._headers)}>"

    def _repr_html_(self) -> str:
        rows = zip(self.rows, *self._columns.values(), strict=True)
        return html_table(f"{self.source}: {len(self):,} rows", ["row", *self._headers], rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Each row as a record, which is what `pandas.DataFrame(data)` reads.

        Without this, pandas would iterate, and so get only the names. `to_pandas` is much faster.
        """
        if dtype is not None or copy is False:
            raise InputError("a dataset is not one array", remedy="use its matrix(names) or to_pandas()")
        rows = zip(*(column.tolist() for column in self._columns.values()), strict=True)
        return np.array(_as_records(self._headers, rows), dtype=object)

    def to_pandas(self, *, units: bool = True) -> Any:
        """A copy as a `pandas.DataFrame`. Needs pandas, which nothing else here does.

        Args:
            units: Label the columns with headers such as "torque [Nm]", so that a model that is given the
                frame still converts its units. If False, with the bare names.

        Example:
            >>> Dataset({"speed [rpm]": [1000, 2000], "state": ["cold", "warm"]}).to_pandas()
               speed [rpm] state
            0       1000.0  cold
            1       2000.0  warm
        """
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas needs pandas", remedy="install it with: pip install pandas") from None
        labels = self._headers if units else self.names
        return pandas.DataFrame(dict(zip(labels, self._columns.values(), strict=True)), copy=True)

    def items(self) -> Iterator[tuple[Channel, NDArray[Any]]]:
        """Each channel with its column."""
        return zip(self._channels.values(), self._columns.values(), strict=True)

    def channel(self, name: str) -> Channel:
        """The channel of this name or header. Case and stray spaces do not matter where only one fits."""
        matches = self._matches(name)
        if not matches:
            remedy = suggestion(name, self._channels)
            raise InputError(f'{self.source} has no channel "{name}"', value=name, remedy=remedy)
        if len(matches) > 1:
            spellings = listing(f'"{match.name}"' for match in matches)
            problem = f'"{name}" could be any of {spellings}'
            raise InputError(problem, place=self.source, value=name, remedy="write it exactly")
        return matches[0]

    def unit(self, name: str) -> str:
        """The channel's unit, or an empty string."""
        return self.channel(name).unit

    def origin(self, row: int) -> RowOrigin:
        """The file of the row with this number (one of `rows`), and its number in that file."""
        offsets = [offset for offset in self.files if offset <= row]
        if not offsets:
            return RowOrigin(file=self.source, row=int(row))
        offset = max(offsets)
        return RowOrigin(file=self.files[offset], row=int(row) - offset)

    def is_numeric(self, name: str) -> bool:
        """Does the column hold only numbers and missing values?"""
        return self[name].dtype.kind == "f"

    def numbers(self, name: str, unit: str = "") -> Floats:
        """The column as numbers, converted to `unit` if one is given. Text in it is an error."""
        channel = self.channel(name)
        column = self[name]
        if channel.name in self._faults:
            raise InputError(self._faults[channel.name])
        if not self.is_numeric(name):
            position = _first_text(column)
            raise InputError(
                f'"{column[position]}" is not a number',
                place=f'{self.source}, row {self.rows[position]}, "{channel.name}"',
                value=column[position],
                remedy="correct it, or make it NaN",
            )
        with located(f'{self.source}, "{channel.name}"'):
            return convert(column, channel.unit, unit, channel.name)

    def matrix(self, names: Sequence[str]) -> Floats:
        """These channels side by side, shape (rows, channels)."""
        return np.column_stack([self.numbers(name) for name in names])

    def select(self, index: ArrayLike) -> "Dataset":
        """The rows picked by a mask or by positions. They keep their row numbers.

        Args:
            index: True or False for each row; or positions, counted from 0, in the order wanted.

        Example:
            >>> data = Dataset({"speed [rpm]": [1000, 2000, 3000]})
            >>> data.select(data["speed"] > 1500)["speed"].tolist()
            [2000.0, 3000.0]
            >>> data.select([2, 0])["speed"].tolist()
            [3000.0, 1000.0]
        """
        picked = np.asarray(index)
        if picked.size == 0:  # NumPy takes an empty list for floats
            picked = picked.astype(int)
        columns = {channel: column[picked] for channel, column in self.items()}
        return self._like(columns, self.rows[picked])

    def with_column(self, channel: Channel, values: ArrayLike) -> "Dataset":
        """A copy with this column added, or replaced where the name exists."""
        return self.with_columns({channel: values})

    def with_columns(self, columns: Mapping[Channel, ArrayLike]) -> "Dataset":
        """A copy with these columns added, or replaced where the names exist."""
        new = {channel.name: channel for channel in columns}
        # A replaced column keeps its position, and takes the new channel's unit.
        kept: dict[Channel, ArrayLike] = {new.get(old.name, old): column for old, column in self.items()}
        return self._like(kept | dict(columns), self.rows)

    def marked_advanced(self, names: Iterable[str]) -> "Dataset":
        """A copy in which these channels too count as having had their delay undone."""
        marked = self._like(self, self.rows)
        marked.advanced |= frozenset(names)
        return marked

    def with_samples(self, samples: Mapping[str, Samples]) -> "Dataset":
        """A copy that knows the `Samples` of these channels. Tables that are made from it do not."""
        traced = shallow_copy(self)
        traced.samples = samples
        return traced

    def with_alias(self, channel: Channel, original: Channel) -> "Dataset":
        """A copy in which `original` also goes by the name, and in the unit, of `channel`.

        The unit of `original` is assumed where the column states none.
        """
        source = self.channel(original.name)
        column = self[source.name]
        if not self.is_numeric(source.name):
            texts = self._like(self, self.rows)
            if source.name in self._faults:
                texts._faults[channel.name] = self._faults[source.name]
            return texts.with_column(channel, column)
        # Either name can raise the question whether the values are differences of temperatures.
        name = channel.name if could_be_a_difference(channel.name) else source.name
        with located(f'{self.source}, "{source.name}"'):
            values = convert(column, source.unit or original.unit, channel.unit, name)
        aliased = self.with_column(channel, values)
        if source.name in self.advanced:
            return aliased.marked_advanced([channel.name])
        return aliased

    def digest(self) -> str:
        """SHA-256 of names, units, row numbers and values."""
        digest = hashlib.sha256(self.rows.tobytes())
        for channel, column in self.items():
            digest.update(repr(channel).encode())
            if column.dtype.kind == "f":
                digest.update(column.tobytes())
            else:
                digest.update(repr(column.tolist()).encode())
        return digest.hexdigest()

    @property
    def _headers(self) -> list[str]:
        return [channel.header for channel in self._channels.values()]

    def _like(self, columns: Any, rows: Integers) -> "Dataset":
        return Dataset(
            columns,
            rows=rows,
            source=self.source,
            files=self.files,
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
    channels = list(channels)
    exact = [channel for channel in channels if channel.name == name]
    if exact:
        return exact
    # The unit may be written as in the file: `Coolant (F)` finds `Coolant [F]`.
    wanted = {_folded(name), _folded(as_channel(name).header)}
    return [channel for channel in channels if wanted & {_folded(channel.name), _folded(channel.header)}]


def has_reading(column: NDArray[Any]) -> Flags:
    """Which cells of a column are not empty?"""
    is_read: Flags = ~np.isnan(column) if column.dtype.kind == "f" else column != ""
    return is_read


def blank_like(column: NDArray[Any]) -> float | str:
    """What stands for a missing value in this column."""
    return np.nan if column.dtype.kind == "f" else ""


def as_dataset(data: Any) -> Dataset:
    """A Dataset, from one, a dict or a data frame."""
    return data if isinstance(data, Dataset) else Dataset(data)


def as_channel(header: Any) -> Channel:
    """A Channel, from one or from a header such as `torque [Nm]`."""
    if isinstance(header, Channel):
        return header
    name, unit = split_header(str(header))
    return Channel(name, unit)


def is_temporal(values: Any) -> bool:
    """Is it an array or a series of dates or durations?"""
    return getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m")


def in_seconds(times: Any) -> Floats:
    """Durations in seconds, or dates as the seconds since the first one's midnight. NaT becomes NaN."""
    times = np.asarray(times, dtype=times.dtype.base)  # a series with a time zone is then in UTC
    if times.dtype.kind == "M":
        known = times[~np.isnat(times)]
        times = times - (known[0].astype("datetime64[D]") if len(known) else times)
    return np.asarray(times / np.timedelta64(1, "s"))


def _as_records(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Any]:
    """Rows as dataclasses: the only items of an array from which pandas takes the names of columns."""
    record_type = make_dataclass("Row", [f"column{at}" for at in range(len(headers))], init=False, repr=False)
    # A header is no identifier, so the fields get their names afterwards.
    for field, header in zip(fields(record_type), headers, strict=True):
        field.name = header
    records = []
    for row in rows:
        record = record_type()
        vars(record).update(zip(headers, row, strict=True))
        records.append(record)
    return records


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _common_length(arrays: Mapping[str, NDArray[Any]], source: str) -> int:
    """The number of rows. Single numbers fit any length, and by themselves make one row."""
    lengths = {len(array) for array in arrays.values() if array.ndim > 0}
    if len(lengths) > 1 or any(array.ndim > 1 for array in arrays.values()):
        shapes = listing(f'"{name}" {array.shape}' for name, array in arrays.items())
        raise InputError(f"columns must be flat and of one length, not {shapes}", place=source)
    if lengths:
        return lengths.pop()
    return 1 if arrays else 0


def _first_text(column: NDArray[Any]) -> int:
    """The position of the first cell that is neither empty nor a number."""
    for position, cell in enumerate(column):
        if cell and _as_column(cell).dtype.kind != "f":
            return position
    return 0


def _as_column(values: Any, is_text: bool = False) -> NDArray[Any]:
    """An array that nobody can change: float, with infinities as missing, if all are numbers; else text."""
    if is_text and isinstance(values, np.ndarray) and values.dtype == object:
        return values.copy()
    if _is_frozen(values) and values.dtype == float and not np.isinf(values).any():
        return values  # type: ignore[no-any-return]  # shared, so that a long log is in memory once
    try:
        column = np.array(values, dtype=float)
        column[np.isinf(column)] = np.nan
        if isinstance(values, np.ndarray) and hasattr(values, "mask"):  # a masked array
            column[values.mask] = np.nan
    except (TypeError, ValueError):
        column = np.vectorize(str, otypes=[object])(np.array(values, dtype=object))
    column.flags.writeable = False
    return column


def _is_frozen(values: Any) -> bool:
    is_locked = type(values) is np.ndarray and not values.flags.writeable
    return is_locked and (values.base is None or _is_frozen(values.base))
