"""Many files of one campaign: finding them by pattern, giving them the same names and units, and stacking."""

import glob
import logging
import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from kennfeld.core.channels import ChannelSettings
from kennfeld.core.dataset import Channel, Dataset, matching
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.files import PathLike, typed_path
from kennfeld.core.formulas.bare_numbers import bare_numbers
from kennfeld.core.units import is_convertible, is_proportional, same_unit, says_more
from kennfeld.formats.cells import as_text
from kennfeld.formats.reading import read

logger = logging.getLogger(__name__)

FILE = Channel("file")
MIN_ROW_DIGITS = 3

_EXCEL_LOCK_FILE = "~$"  # starts the name of a file that Excel keeps beside an open workbook


def find_files(patterns: PathLike | Sequence[PathLike], folder: Path = Path()) -> list[Path]:
    """The files that names or patterns such as `trips/*.csv` stand for, each once, relative to `folder`."""
    if isinstance(patterns, str | os.PathLike):
        patterns = [patterns]
    found = {path.resolve(): path for pattern in patterns for path in _matching_files(pattern, folder)}
    return list(found.values())


def _matching_files(pattern: PathLike, folder: Path) -> list[Path]:
    name = typed_path(pattern)
    has_wildcard = "*" in str(name) or "?" in str(name)
    if (folder / name).exists() or not has_wildcard:
        return [folder / name]
    escaped = str(name).replace("[", "[[]")  # brackets are part of a name, as in `run [2].csv`
    matches = sorted(glob.glob(escaped, root_dir=folder, recursive=True))  # noqa: PTH207
    paths = [folder / match for match in matches]
    files = [path for path in paths if path.is_file() and not path.name.startswith(_EXCEL_LOCK_FILE)]
    if not files:
        raise InputError(f"no file matches {folder / name}", remedy="check the folder and the pattern")
    return files


def read_many(
    patterns: PathLike | Sequence[PathLike],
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
    units: Mapping[str, str] | None = None,
) -> list[Dataset]:
    r"""Read each file, in the order of their names, with the settings of `read`.

    Args:
        patterns: Names of files, or patterns such as `trips/*.csv`.
        sheet: The worksheet, MATLAB struct or TDMS group; needed where several hold a table.
        missing_values: Further cells that mean "not measured", such as -9999.
        decimal: The decimal sign; needed only where a file does not show it, as with `1,234`.
        header_row: The row that holds the names; needed only where it is not found.
        delimiter: What separates the cells; needed only where it is not found.
        encoding: The code page of a text file, such as "cp1250"; needed only where it is not found.
        day_first: Is `01/02/2025` in February? Needed only where the dates do not show it.
        channels: Load only these, and the clock.
        dbc: The database that decodes a CAN log.
        step: Give a row every so many seconds, each channel holding its latest reading.
        time: The logs' clock, if it is not named like one.
        units: The unit to give a channel. It is needed where files that a pattern finds differ in that
            channel's unit, since a new file could sort first and change what your numbers mean.

    Returns:
        A table for each file. A channel is converted to one unit in all: that of `units`, or else that of
        the first file that states one. It is spelled as in the first file that has it.

    Example:
        >>> _ = Path("trip1.csv").write_text("time [s],boost [bar]\n0,1.5\n1,2.0\n")
        >>> _ = Path("trip2.csv").write_text("time [s],boost [kPa]\n0,100\n1,200\n")
        >>> [trip["boost"].tolist() for trip in read_many("trip*.csv", units={"boost": "bar"})]
        [[1.5, 2.0], [1.0, 2.0]]
    """
    patterns = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
    paths = find_files(patterns)
    if not paths:
        raise InputError("there are no files to read", remedy="give at least one name or pattern")
    tables = []
    for number, path in enumerate(paths, start=1):
        logger.info("Reading %s (%d of %d)", path.name, number, len(paths))
        table = read(
            path,
            sheet=sheet,
            missing_values=missing_values,
            decimal=decimal,
            header_row=header_row,
            delimiter=delimiter,
            encoding=encoding,
            day_first=day_first,
            channels=channels,
            dbc=dbc,
            step=step,
            time=time,
        )
        tables.append(table)
    for name, unit in (units or {}).items():
        tables = _in_unit(tables, name, unit)
    if not all(Path(pattern).exists() for pattern in patterns):
        _refuse_differing_units(tables)
    return align(tables)


def _in_unit(tables: Sequence[Dataset], name: str, unit: str) -> list[Dataset]:
    if not any(name in table for table in tables):
        known = (other for table in tables for other in table)
        raise InputError(f'the files have no channel "{name}"', place="units", remedy=suggestion(name, known))
    _refuse_label_or_conversion(tables, name, unit, stated_by="units")
    return [
        table.with_column(Channel(table.channel(name).name, unit), table.numbers(name, unit))
        if name in table
        else table
        for table in tables
    ]


def _refuse_differing_units(tables: Sequence[Dataset]) -> None:
    for name in dict.fromkeys(name for table in tables for name in table):
        files = _first_file_by_unit(tables, name)
        for unit, other in combinations(files, 2):
            if not same_unit(unit, other) and is_convertible(unit, other):  # else `align` reports the unit
                raise InputError(
                    f'"{name}" is in {unit} in {files[unit]} and in {other} in {files[other]}',
                    remedy=f'say which you want, as in units={{"{name}": "{other}"}}',
                )


# The same names and units in every table


def align(tables: Sequence[Dataset]) -> list[Dataset]:
    """The tables with each channel spelled as in the first that has it, in the first unit fully stated."""
    common: dict[str, Channel] = {}
    # For each table, its own channels by their common names.
    originals: list[dict[str, Channel]] = []
    for table in tables:
        own: dict[str, Channel] = {}
        for channel, _ in table.items():
            name = _common_name(channel.name, table, common, taken=own)
            if name not in common or says_more(channel.unit, common[name].unit):
                common[name] = Channel(name, channel.unit)
            own[name] = channel
        originals.append(own)

    for name, channel in common.items():
        by_file = [
            (table.source, own[name])
            for table, own in zip(tables, originals, strict=True)
            if name in own and table.is_numeric(own[name].name)
        ]
        _refuse_ambiguous_units(channel.unit, by_file)
    return [_converted(table, own, common) for table, own in zip(tables, originals, strict=True)]


def _common_name(name: str, table: Dataset, common: dict[str, Channel], taken: dict[str, Channel]) -> str:
    """An earlier table's spelling of this name, if there is just one, and this table does not use it."""
    if name in common:
        return name
    matches = matching(name, common.values())
    if len(matches) == 1 and matches[0].name not in table.names and matches[0].name not in taken:
        return matches[0].name
    return name


def _refuse_ambiguous_units(unit: str, by_file: list[tuple[str, Channel]]) -> None:
    """Plain `deg`, or no unit, can be taken to agree with the other files only if those agree."""
    other_units = [channel.unit for _, channel in by_file if not same_unit(channel.unit, unit)]
    if not other_units:
        return
    for source, channel in by_file:
        if says_more(unit, channel.unit):
            raise InputError(
                f'"{channel.header}" could be in {unit} or in {other_units[0]}, as the other files are',
                place=source,
                remedy=f'state which, as in "{channel.name} [{unit}]"',
            )


def _converted(table: Dataset, originals: dict[str, Channel], common: dict[str, Channel]) -> Dataset:
    columns = {}
    faults = {}
    notes = list(table.notes)
    for name, own in originals.items():
        channel = common[name]
        if own.name in table.faults:
            faults[name] = table.faults[own.name]
        if not table.is_numeric(own.name):
            columns[channel] = table[own.name]
            continue
        columns[channel] = table.numbers(own.name, channel.unit)
        if channel.unit and not own.unit:
            notes.append(f'"{own.name}" has no unit in {table.source}, and is taken to be in {channel.unit}.')
        elif says_more(channel.unit, own.unit):
            notes.append(f'"{own.header}" of {table.source} is taken to be in {channel.unit}.')
        elif not same_unit(own.unit, channel.unit):
            notes.append(f'"{own.name}" of {table.source} is converted from {own.unit} to {channel.unit}.')
    advanced = [name for name, own in originals.items() if own.name in table.advanced]
    samples = {name: table.samples[own.name] for name, own in originals.items() if own.name in table.samples}
    converted = Dataset(
        columns, rows=table.rows, source=table.source, faults=faults, notes=notes, advanced=advanced
    )
    return converted.with_samples(samples)


def require_stated_units(
    tables: Sequence[Dataset], study: BaseModel, entries: Mapping[str, ChannelSettings]
) -> None:
    """Refuse files whose order would decide what a number in the study means.

    `align` takes the first file's unit, and a new file can sort first.
    """
    if len(tables) < 2:
        return
    _refuse_numbers_in_either_unit(tables, study, entries)
    for name, entry in entries.items():
        _refuse_label_or_conversion(tables, entry.source or name, entry.unit, stated_by="[channels]")


def _refuse_numbers_in_either_unit(
    tables: Sequence[Dataset], study: BaseModel, entries: Mapping[str, ChannelSettings]
) -> None:
    for use in bare_numbers(study, entries, lambda name: any(name in table for table in tables)):
        files = _first_file_by_unit(tables, use.name)
        stated_units = [unit for unit in files if unit]
        for unit, other in combinations(stated_units, 2):
            if same_unit(unit, other) or (use.is_zero and is_proportional(unit, other)):
                continue
            if is_convertible(unit, other):  # else `align` reports the wrong unit
                raise InputError(
                    f'"{use.name}" is in {unit} in {files[unit]} and in {other} in {files[other]}, so the '
                    f"numbers of {use.place} could be in either",
                    remedy=f'state their unit under [channels], as in "{use.name}" = {{ unit = "{other}" }}, '
                    "or after each number of a formula",
                )


def _refuse_label_or_conversion(
    tables: Sequence[Dataset], name: str, stated_unit: str, stated_by: str
) -> None:
    """An entry labels a column that has no unit, and a new file must not turn it into a conversion."""
    files = _first_file_by_unit(tables, name)
    other_units = [unit for unit in files if not same_unit(unit, stated_unit)]
    if "" in files and other_units:
        other = other_units[0]
        raise InputError(
            f'"{name}" has no unit, and could be in {stated_unit} as '
            f"{stated_by} says or in {other} as in {files[other]}",
            place=files[""],
            remedy="state its unit in the file",
        )


def _first_file_by_unit(tables: Sequence[Dataset], name: str) -> dict[str, str]:
    """For each unit that a numeric column has, "" for none, the first file in which it does."""
    files: dict[str, str] = {}
    for table in tables:
        for channel in matching(name, (channel for channel, _ in table.items())):
            if table.is_numeric(channel.name):
                files.setdefault(channel.unit, table.source)
    return files


# One table of all


def stack(tables: Sequence[Dataset]) -> Dataset:
    """The tables below each other, with a channel `file`. A channel that a file lacks is missing there.

    Args:
        tables: At least one. A single table is returned as it is.

    Returns:
        One table, with each channel in the unit of the first that has it. Row 14 of the second file becomes
        row 2014, with as many zeros as the longest file needs.

    Example:
        >>> monday = Dataset({"boost [bar]": [1.5]}, source="monday.csv")
        >>> friday = Dataset({"boost [kPa]": [200]}, source="friday.csv")
        >>> both = stack([monday, friday])
        >>> both["boost"].tolist(), both["file"].tolist()
        ([1.5, 2.0], ['monday.csv', 'friday.csv'])
    """
    if not tables:
        raise InputError("there are no tables to stack", remedy="give at least one")
    if len(tables) == 1:
        return tables[0]
    tables = align(tables)
    notes = [note for table in tables for note in table.notes]

    columns: dict[Channel, Any] = {}
    for channel in dict.fromkeys(channel for table in tables for channel, _ in table.items()):
        columns[channel] = _stacked_column(tables, channel.name)
        lacking = [table.source for table in tables if channel.name not in table.names]
        if lacking:
            notes.append(f'"{channel.name}" is missing from {listing(lacking)}.')
    if not any(FILE.name in table.names for table in tables):
        sources = np.array([table.source for table in tables], object)
        columns[FILE] = np.repeat(sources, [len(table) for table in tables])

    highest_row = max(table.rows.max(initial=0) for table in tables)
    rows_per_file = 10 ** max(MIN_ROW_DIGITS, len(str(highest_row)))
    by_offset = {rows_per_file * number: table for number, table in enumerate(tables, start=1)}
    example = 2 * rows_per_file + 14
    notes.append(f"Rows are numbered by file: row {example} would be row 14 of {tables[1].source}.")
    return Dataset(
        columns,
        rows=np.concatenate([offset + table.rows for offset, table in by_offset.items()]),
        source=f"{tables[0].source} and {len(tables) - 1} more",
        files={offset: table.source for offset, table in by_offset.items()},
        faults={name: fault for table in reversed(tables) for name, fault in table.faults.items()},
        notes=notes,
        advanced=(name for table in tables for name in table.advanced),
    )


def _stacked_column(tables: Sequence[Dataset], name: str) -> NDArray[Any]:
    """Text, if it is text in any of the tables."""
    parts = [table[name] if name in table.names else np.full(len(table), np.nan) for table in tables]
    if any(part.dtype.kind != "f" for part in parts):
        parts = [_as_texts(part) for part in parts]
    return np.concatenate(parts)


def _as_texts(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "f":
        return column
    return np.array(["" if np.isnan(value) else as_text(value) for value in column.tolist()], object)
