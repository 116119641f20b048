"""Parquet, through Arrow."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.units import split_header
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, distinct
from kennfeld.formats.recordings.signals import Signal, refusing_damage

_UNNAMED_INDEX = "__index_level_0__"  # of a pandas data frame


def read_parquet(path: Path, options: ReadOptions) -> list[Signal]:
    """The columns, with units from their names or their metadata."""
    from pyarrow import parquet, types

    with refusing_damage(path.name, "Parquet"), path.open("rb") as stream:
        file = parquet.ParquetFile(stream)
        fields = [f for f in file.schema_arrow if f.name != _UNNAMED_INDEX or types.is_temporal(f.type)]
        channels = distinct([_channel(field) for field in fields])
        wanted = options.wanted(channels, path.name)
        check_table(file.metadata.num_rows, len(wanted), path.name)
        return [Signal(channels[at], _values(file.read([fields[at].name]).columns[0])) for at in wanted]


def _channel(field: Any) -> Channel:
    name, unit = split_header("time" if field.name == _UNNAMED_INDEX else field.name)
    stated = field.metadata or {}
    return Channel(name, unit or (stated.get(b"unit") or stated.get(b"units") or b"").decode())


def _values(column: Any) -> NDArray[Any]:
    import pyarrow
    from pyarrow import types

    kind = column.type
    if types.is_time(kind):
        column = column.cast(pyarrow.time64("ns")).cast(pyarrow.int64()).cast(pyarrow.duration("ns"))
    elif types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        column = column.cast(pyarrow.float64(), safe=False)
    elif not (types.is_floating(kind) or types.is_timestamp(kind) or types.is_duration(kind)):
        return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], object)
    return np.asarray(column.to_numpy())
