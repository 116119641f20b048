"""`read`, which takes a table or a log from a file of any measurement format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike
from kennfeld.core.timebase import resample
from kennfeld.formats.limits import MAX_FILE_BYTES, check_size
from kennfeld.formats.options import ReadOptions, as_tuple
from kennfeld.formats.recordings.signals import as_table
from kennfeld.formats.recordings.tables import signals_in
from kennfeld.formats.registry import SIGNATURE_BYTES, is_dataset_file, measurement_format

_MEGASQUIRT_SIGNATURE = b"MLVLG"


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
    encoding: str | None = None,
    day_first: bool | None = None,
    channels: Sequence[str] = (),
    dbc: PathLike | None = None,
    step: float | None = None,
    time: str | None = None,
) -> Dataset:
    r"""Read a table or a log.

    Title lines, a unit row, the delimiter and decimal commas are found without being asked for. Clock
    times become seconds since the first row's midnight.

    Args:
        path: Delimited text, a workbook (xlsx, xls, ods), MDF, a CAN log, MATLAB, TDMS or Parquet.
        sheet: The worksheet, MATLAB struct or TDMS group; needed where several hold a table.
        missing_values: Further cells that mean "not measured", such as -9999.
        decimal: The decimal sign; needed only where the file does not show it, as with `1,234`.
        header_row: The row that holds the names; needed only where it is not found.
        delimiter: What separates the cells; needed only where it is not found.
        encoding: The code page of a text file, such as "cp1250"; needed only where it is not found.
        day_first: Is `01/02/2025` in February? Needed only where the dates do not show it.
        channels: Load only these, and the clock.
        dbc: The database that decodes a CAN log.
        step: Give a row every so many seconds, each channel holding its latest reading.
        time: The log's clock, if it is not named like one.

    Returns:
        The channels in the units that the file states, with NaN for missing values. Its `notes` say what
        was not read as data.

    Example:
        >>> _ = Path("bench.csv").write_text("speed;torque\nrpm;Nm\n1000;80,5\n2000;-9999\n")
        >>> data = read("bench.csv", missing_values=[-9999])
        >>> data["torque"].tolist(), data.unit("torque")
        ([80.5, nan], 'Nm')
    """
    settings: dict[str, Any] = {
        "sheet": sheet,
        "missing_values": as_tuple(missing_values),
        "decimal": decimal,
        "header_row": header_row,
        "delimiter": delimiter,
        "encoding": encoding,
        "day_first": day_first,
        "channels": as_tuple(channels),
        "dbc": None if dbc is None else os.fspath(dbc),
        "step": step,
        "time": time,
    }
    if all(value is None or value == () for value in settings.values()):
        options = ReadOptions.model_construct()  # building the validator takes as long as reading 5 MB
    else:
        options = ReadOptions(**settings)
    path = Path(path)
    check_size(path, MAX_FILE_BYTES)
    with path.open("rb") as stream:
        start = stream.read(SIGNATURE_BYTES)

    file_format = measurement_format(start, path.suffix.lower())
    if sheet is not None and not file_format.has_sheets:
        raise WrongFormatError(
            f'{path.name} is not a workbook and has no sheet "{sheet}"; remove the setting'
        )
    if dbc is not None and not file_format.has_can_frames:
        raise WrongFormatError(f"{path.name} is not a CAN log in MF4, BLF or ASC; remove the setting dbc")
    if start.startswith(_MEGASQUIRT_SIGNATURE):
        raise InputError(f"{path.name} is a binary MegaSquirt log", remedy="save it as .msl in MegaLogViewer")

    if is_dataset_file(path):
        raise InputError(
            f"{path.name} is an ECU dataset, not a table of measurements",
            remedy="name it as a study's base or under [ecu], or open it with read_calibration",
        )

    content = file_format.read(path, options)
    if not isinstance(content, Dataset):
        return as_table(content, path.name, options)
    signals = signals_in(content, options)
    if signals:
        joined = as_table(signals, path.name, options)
        note = f"Each channel of {path.name} has its own times, and holds its latest reading in every row."
        noted = Dataset(joined, source=path.name, faults=content.faults, notes=[*content.notes, note])
        return noted.with_samples(joined.samples)
    if options.channels:
        content = _only_wanted(content, options)
    if step:
        return resample(content, step, time)
    return content


def _only_wanted(data: Dataset, options: ReadOptions) -> Dataset:
    """Without the columns that were loaded only to look for channels with their own times."""
    columns = list(data.items())
    wanted = options.wanted([channel for channel, _ in columns], data.source)
    kept = dict(columns[at] for at in wanted)
    return Dataset(kept, rows=data.rows, source=data.source, faults=data.faults, notes=data.notes)
