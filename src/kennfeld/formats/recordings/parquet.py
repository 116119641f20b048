"""Parquet, through Arrow."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.units import split_header
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, number_duplicates
from kennfeld.formats.recordings.signals import Signal, refusing_damage

_UNNAMED_INDEX = "__index_level_0__"  # of a pandas data frame; it is read only if it holds times


def read_parquet(path: Path, options: ReadOptions) -> list[Signal]:
    """The columns, with units from their names or their metadata."""
    from pyarrow import parquet, types

    with refusing_damage(path.name, "Parquet"), path.open("rb") as stream:
        file = parquet.ParquetFile(stream)
        fields = [f for f in file.schema_arrow if f.name != _UNNAMED_INDEX or types.is_temporal(f.type)]
        channels = number_duplicates([_channel(field) for field in fields])
        wanted = options.wanted(channels, path.name)
        check_table(file.metadata.num_rows, len(wanted), path.name)
        # One column at a time, so that Arrow's copy of the whole table is never held.
        return [Signal(channels[at], _values(file.read([fields[at].name]).columns[0])) for at in wanted]


def _channel(field: Any) -> Channel:
    name, unit = split_header("time" if field.name == _UNNAMED_INDEX else field.name)
    if not unit:
        metadata = field.metadata or {}
        unit = (metadata.get(b"unit") or metadata.get(b"units") or b"").decode()
    return Channel(name, unit)


def _values(column: Any) -> NDArray[Any]:
    """Floats, dates or durations; any other type as text."""
    import pyarrow
    from pyarrow import types

    kind = column.type
    if types.is_floating(kind) or types.is_timestamp(kind) or types.is_duration(kind):
        return np.asarray(column.to_numpy())
    if types.is_time(kind):
        nanoseconds = column.cast(pyarrow.time64("ns")).cast(pyarrow.int64())
        return np.asarray(nanoseconds.cast(pyarrow.duration("ns")).to_numpy())
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        return np.asarray(column.cast(pyarrow.float64(), safe=False).to_numpy())
    return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], object)
