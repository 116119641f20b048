"""The one reader behind `kf.read`."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike
from kennfeld.core.timebase import resample
from kennfeld.formats.excel.workbook import read_workbook
from kennfeld.formats.limits import MAX_FILE_BYTES, check_size
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.recordings.can import read_can_log
from kennfeld.formats.recordings.matlab import read_matlab
from kennfeld.formats.recordings.mdf import read_mdf
from kennfeld.formats.recordings.parquet import read_parquet
from kennfeld.formats.recordings.signals import Signal, as_table
from kennfeld.formats.recordings.tdms import read_tdms
from kennfeld.formats.text.reader import read_text

__all__ = ["ReadOptions", "read"]

# Endings mislead: INCA writes MDF as .dat, and many benches write text as .xls.
_RECORDINGS: dict[tuple[bytes, ...], Callable[[Path, ReadOptions], list[Signal]]] = {
    (b"MDF     ", b"UnFinMF "): read_mdf,
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): read_matlab,
    (b"TDSm",): read_tdms,
    (b"PAR1\x15",): read_parquet,
    (b"LOGG\x90",): read_can_log,
}
_BY_ENDING = {".mf4": read_mdf, ".mdf": read_mdf, ".mat": read_matlab, ".tdms": read_tdms}
_BY_ENDING |= {".parquet": read_parquet, ".blf": read_can_log}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class WrongFormatError(InputError):
    """A setting was given that belongs to another format than the file's."""


def read(
    path: PathLike,
    *,
    sheet: str | None = None,
    missing_values: Sequence[float | str] = (),
    decimal: Literal[".", ","] | None = None,
    header_row: int | None = None,
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None,
    day_first: bool | None = None,
    channels: Sequence[str] = (),
    dbc: PathLike | None = None,
    step: float | None = None,
    time: str | None = None,
) -> Dataset:
    """Read a table or a log.

    Title lines, a unit row, the delimiter and decimal commas are found without being asked for. Clock
    times become seconds since the first row's midnight.

    Args:
        path: Delimited text, a workbook (xlsx, xls, ods), MDF, a CAN log, MATLAB, TDMS or Parquet.
        sheet: The worksheet, MATLAB struct or TDMS group; needed where several hold a table.
        missing_values: Further cells that mean "not measured", such as -9999.
        decimal: The decimal sign; needed only where the file does not show it, as with `1,234`.
        header_row: The row that holds the names; needed only where it is not found.
        delimiter: What parts the cells; needed only where it is not found.
        day_first: Is `01/02/2025` in February? Needed only where the dates do not show it.
        channels: Load only these, and the clock.
        dbc: The database that decodes a CAN log.
        step: Give a row every so many seconds, each channel holding its latest reading.
        time: The log's clock, if it is not named like one.

    Example:
        >>> data = read("bench.xlsx", sheet="data")  # doctest: +SKIP
    """
    options = ReadOptions(
        sheet=sheet,
        missing_values=_several(missing_values),
        decimal=decimal,
        header_row=header_row,
        delimiter=delimiter,
        day_first=day_first,
        channels=_several(channels),
        dbc=None if dbc is None else os.fspath(dbc),
        step=step,
        time=time,
    )
    path = Path(path)
    check_size(path, MAX_FILE_BYTES)
    with path.open("rb") as stream:
        start = stream.read(200)
    recording = next((reader for marks, reader in _RECORDINGS.items() if start.startswith(marks)), None)
    if start.startswith(b"date ") and b"\nbase " in start:
        recording = read_can_log
    recording = recording or _BY_ENDING.get(path.suffix.lower())
    if sheet is not None and not is_workbook(path) and recording not in (read_matlab, read_tdms):
        raise WrongFormatError(
            f'{path.name} is not a workbook and has no sheet "{sheet}"; remove the setting'
        )
    if dbc is not None and recording not in (read_mdf, read_can_log):
        raise WrongFormatError(f"{path.name} is not a CAN log in MF4, BLF or ASC; remove the setting dbc")
    if start.startswith(b"MLVLG"):
        raise InputError(f"{path.name} is a binary MegaSquirt log; save it as .msl in MegaLogViewer")
    if recording:
        return as_table(recording(path, options), path.name, options)
    data = read_workbook(path, options) if is_workbook(path) else read_text(path, options)
    return resample(data, step, time) if step else data


def is_workbook(path: Path) -> bool:
    """Does the file begin as spreadsheets do? One that cannot be opened is left for `read` to refuse."""
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(4).startswith(_WORKBOOKS)
    return False


def _several(given: Any) -> tuple[Any, ...]:
    """A single name or number stands for a list of one."""
    return (given,) if isinstance(given, str | int | float) else tuple(given)
