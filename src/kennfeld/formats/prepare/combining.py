"""Many files of one campaign: finding them by pattern, and giving them the same names and units."""

import glob
import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from kennfeld.core.channels import ChannelSettings
from kennfeld.core.dataset import Channel, Dataset, matching
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import PathLike
from kennfeld.core.formulas.bare_numbers import bare_numbers
from kennfeld.core.units import is_convertible, is_proportional, same_unit, says_more
from kennfeld.formats.reading import read
from kennfeld.formats.text.cells import as_text

FILE = Channel("file")


def find_files(patterns: PathLike | Sequence[PathLike], folder: Path = Path()) -> list[Path]:
    """The files that names or patterns such as `trips/*.csv` stand for, each once, relative to `folder`."""
    found: dict[Path, Path] = {}
    for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
        name = Path(os.fspath(pattern).replace("\\", "/")).expanduser()
        paths = [folder / name]
        if not paths[0].exists() and any(sign in str(name) for sign in "*?"):
            # Brackets are part of a name, as in `run [2].csv`.
            matches = sorted(glob.glob(str(name).replace("[", "[[]"), root_dir=folder, recursive=True))  # noqa: PTH207
            # Excel keeps a lock file beside an open workbook.
            paths = [
                p for match in matches if (p := folder / match).is_file() and not p.name.startswith("~$")
            ]
            if not paths:
                raise InputError(f"no file matches {folder / name}; check the folder and the pattern")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())


def read_many(patterns: PathLike | Sequence[PathLike], **options: Any) -> list[Dataset]:
    """Read each file, in the order of their names. `options` go to `read`.

    Example:
        >>> trips = read_many("trips/*.csv", step=1.0)  # doctest: +SKIP
    """
    return align([read(path, **options) for path in find_files(patterns)])


def align(tables: Sequence[Dataset]) -> list[Dataset]:
    """The tables with each channel spelled as in the first that has it, in the first unit fully stated."""
    known: dict[str, Channel] = {}
    names: list[dict[str, Channel]] = []
    for table in tables:
        names.append({})
        for channel, _ in table.items():
            matches = matching(channel.name, known.values()) if channel.name not in known else []
            is_respelled = len(matches) == 1 and matches[0].name not in table.names
            name = matches[0].name if is_respelled and matches[0].name not in names[-1] else channel.name
            unit = known.get(name, channel).unit
            known[name] = Channel(name, channel.unit if says_more(channel.unit, unit) else unit)
            names[-1][name] = channel
    for name, channel in known.items():
        having = [(t, own[name]) for t, own in zip(tables, names, strict=True) if name in own]
        _refuse_open_units(channel.unit, [(t.source, c) for t, c in having if t.is_numeric(c.name)])
    return [
        _conformed(table, {known[n]: c for n, c in own.items()})
        for table, own in zip(tables, names, strict=True)
    ]


def require_stated_units(
    tables: Sequence[Dataset], study: BaseModel, entries: Mapping[str, ChannelSettings]
) -> None:
    """Refuse files whose order would decide what a number in the study means.

    `align` takes the first file's unit, and a new file can sort first.
    """
    if len(tables) < 2:
        return
    for use in bare_numbers(study, entries, lambda name: any(name in table for table in tables)):
        stated = [(source, unit) for source, unit in _units_by_file(tables, use.name) if unit]
        for (source, unit), (other_source, other) in combinations(stated, 2):
            if same_unit(unit, other) or (use.is_zero and is_proportional(unit, other)):
                continue
            if is_convertible(unit, other):  # else `align` reports the wrong unit
                raise InputError(
                    f'"{use.name}" is in {unit} in {source} and in {other} in {other_source}, so the numbers '
                    f"of {use.place} could be in either; state their unit under [channels], as in "
                    f'"{use.name}" = {{ unit = "{other}" }}'
                )
    # An entry labels a column that has no unit, and must not turn into a conversion for a new file's sake.
    for name, entry in entries.items():
        units = _units_by_file(tables, entry.source or name)
        lacking = [source for source, unit in units if not unit]
        others = [(source, unit) for source, unit in units if not same_unit(unit, entry.unit)]
        if lacking and others:
            source, unit = others[0]
            raise InputError(
                f'{lacking[0]}: "{entry.source or name}" has no unit, and could be in {entry.unit} as '
                f"[channels] says or in {unit} as in {source}; state its unit in the file"
            )


def _units_by_file(tables: Sequence[Dataset], name: str) -> list[tuple[str, str]]:
    """Each unit that a numeric column has, possibly none, after the first file in which it does."""
    sources: dict[str, str] = {}
    for table in tables:
        for channel in matching(name, (channel for channel, _ in table.items())):
            if table.is_numeric(channel.name):
                sources.setdefault(channel.unit, table.source)
    return [(source, unit) for unit, source in sources.items()]


def stack(tables: Sequence[Dataset]) -> Dataset:
    """The tables below each other, with a channel `file`. A channel that a file lacks is missing there.

    Row 14 of the second file becomes row 2014, with as many zeros as the longest file needs.
    """
    if len(tables) == 1:
        return tables[0]
    if not tables:
        raise InputError("there are no tables to stack; give at least one")
    tables = align(tables)
    notes = [note for table in tables for note in table.notes]
    columns: dict[Channel, Any] = {}
    for channel in dict.fromkeys(channel for table in tables for channel, _ in table.items()):
        parts = [table[channel.name] if channel.name in table.names else None for table in tables]
        if lacking := [table.source for table, part in zip(tables, parts, strict=True) if part is None]:
            notes.append(f'"{channel.name}" is missing from {listing(lacking)}.')
        is_text = any(part is not None and part.dtype.kind != "f" for part in parts)
        filled = [np.full(len(t), np.nan) if p is None else p for t, p in zip(tables, parts, strict=True)]
        columns[channel] = np.concatenate([_as_texts(part) if is_text else part for part in filled])
    if not any(FILE.name in table.names for table in tables):
        columns[FILE] = np.repeat(np.array([t.source for t in tables], object), [len(t) for t in tables])
    base = 10 ** max(3, len(str(max(table.rows.max(initial=0) for table in tables))))
    rows = np.concatenate([base * number + table.rows for number, table in enumerate(tables, start=1)])
    notes.append(f"Rows are numbered by file: row {2 * base + 14} would be row 14 of {tables[1].source}.")
    faults = {name: fault for table in reversed(tables) for name, fault in table.faults.items()}
    source = f"{tables[0].source} and {len(tables) - 1} more"
    files = {base * number: table.source for number, table in enumerate(tables, start=1)}
    return Dataset(columns, rows=rows, source=source, files=files, faults=faults, notes=notes)


def _refuse_open_units(unit: str, channels: list[tuple[str, Channel]]) -> None:
    """Plain `deg`, or no unit, can be taken to agree with the other files only if those agree."""
    if other := next((channel.unit for _, channel in channels if not same_unit(channel.unit, unit)), None):
        for source, channel in channels:
            if says_more(unit, channel.unit):
                raise InputError(
                    f'{source}: "{channel.header}" could be in {unit} or in {other}, as the other files '
                    f'are; state which, as in "{channel.name} [{unit}]"'
                )


def _conformed(table: Dataset, originals: dict[Channel, Channel]) -> Dataset:
    columns, notes = {}, list(table.notes)
    for channel, own in originals.items():
        is_numeric = table.is_numeric(own.name)
        columns[channel] = table.numbers(own.name, channel.unit) if is_numeric else table[own.name]
        if is_numeric and channel.unit and not own.unit:
            notes.append(f'"{own.name}" has no unit in {table.source}, and is taken to be in {channel.unit}.')
        elif is_numeric and says_more(channel.unit, own.unit):
            notes.append(f'"{own.header}" of {table.source} is taken to be in {channel.unit}.')
        elif is_numeric and not same_unit(own.unit, channel.unit):
            notes.append(f'"{own.name}" of {table.source} is converted from {own.unit} to {channel.unit}.')
    faults = {c.name: table.faults[own.name] for c, own in originals.items() if own.name in table.faults}
    return Dataset(columns, rows=table.rows, source=table.source, faults=faults, notes=notes)


def _as_texts(column: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if column.dtype.kind != "f":
        return column
    return np.array(["" if np.isnan(value) else as_text(value) for value in column.tolist()], object)
