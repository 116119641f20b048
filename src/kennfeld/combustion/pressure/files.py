"""Pressure traces in files: one file gives its cycles, and a folder gives one row for each file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.combustion.pressure.analysis import Cycles, analyze
from kennfeld.combustion.pressure.level import TopDeadCentre, find_tdc
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.files import PathLike
from kennfeld.core.progress import Progress, silent
from kennfeld.core.units import convert, same_unit
from kennfeld.formats.reading import read
from kennfeld.physics import Cylinder

FILE = "file"
_ENDINGS = (".csv", ".txt", ".tsv", ".dat", ".asc", ".xlsx", ".xls", ".ods", ".mat")
_PRESSURE_UNITS = ("bar", "Pa", "hPa", "kPa", "MPa", "psi")


class TraceFiles(Analysis):
    """How to read and analyse files with a column of crank angles and one of pressure for each cycle.

    Attributes:
        angle: The column of angles. Default: the first.
        channels: The columns of pressure. Default: those in a unit of pressure; if none is, all others.
        unit: Of pressure, where a column states none.
        sheet: The worksheet.
        loss_angle_deg: For a motored trace; see `find_tdc`.
    """

    cylinder: Cylinder
    angle: str | None = None
    channels: tuple[str, ...] = ()
    unit: str = "bar"
    sheet: str | None = None
    loss_angle_deg: float = 0.7

    def read(self, path: PathLike) -> tuple[Floats, Floats]:
        """Angles in degrees and pressure in bar. Cycles that follow each other down a column are cut up."""
        data = read(path, sheet=self.sheet)
        lead = data.channel(self.angle or data.names[0])
        others = [name for name in data.names if name != lead.name]
        stated = [
            n for n in others if data.unit(n) and any(same_unit(data.unit(n), u) for u in _PRESSURE_UNITS)
        ]
        if not (names := self.channels or stated or others):
            raise InputError(f"{data.source} has only one column; give the angles and the pressure")
        # Benches write degrees in many ways, such as "deg ATDC".
        is_degrees = (
            lead.unit.casefold().startswith(("deg", "°", "ca")) and "btdc" not in lead.unit.casefold()
        )
        angle = data.numbers(lead.name, "" if is_degrees else "deg")
        columns = [(data.numbers(name), data.unit(name) or self.unit) for name in names]
        with located(data.source):
            pressure = np.stack([convert(column, unit, "bar") for column, unit in columns])
        length = int(np.argmax(np.diff(angle) < 0)) + 1
        if length > 1 and np.allclose(angle, np.resize(angle[:length], len(angle)), atol=1e-3):
            padded = np.pad(pressure, ((0, 0), (0, -len(angle) % length)), constant_values=np.nan)
            return angle[:length], padded.reshape(-1, length)
        return angle, pressure

    def find_tdc(self, motored: PathLike) -> TopDeadCentre:
        """Top dead centre, from a file of motored cycles."""
        traces = self.read(motored)
        with located(Path(motored).name):
            return find_tdc(*traces, loss_angle_deg=self.loss_angle_deg)

    def analyze(self, path: PathLike, **changes: Any) -> Cycles:
        """The cycles of one file. `changes` replace settings of `Analysis`."""
        traces, settings = self.read(path), {name: getattr(self, name) for name in Analysis.model_fields}
        with located(Path(path).name):
            cycles = analyze(*traces, self.cylinder, **settings | changes)
        cycles.source = Path(path).name
        return cycles

    def tabulate(
        self, files: Sequence[Path], points: Dataset | None = None, progress: Progress = silent
    ) -> "TraceTable":
        """One row of means for each file.

        Args:
            points: Operating points, with each one's file name in a column `file`. The figures join them,
                and a column `speed` with a unit gives each point's `speed_rpm`.
        """
        chosen = list(files) if points is None else _named(files, points)
        speeds = np.full(len(chosen), np.nan)
        if points is not None and "speed" in points and points.unit("speed"):
            speeds = points.numbers("speed", "rpm")
        found: list[Cycles] = []
        for path, speed in zip(chosen, speeds.tolist(), strict=True):
            progress("Analysing pressure", len(found), len(chosen))
            found.append(self.analyze(path, **({"speed_rpm": speed} if speed > 0 else {})))
        summaries = [cycles.summary() for cycles in found]
        table = points or Dataset(
            {FILE: np.array([path.name for path in chosen], dtype=object)}, source="traces"
        )
        for channel in summaries[0]:
            if channel.name in table:
                raise InputError(f'{table.source} already has a column "{channel.name}"; rename or remove it')
            table = table.with_column(channel, [summary[channel] for summary in summaries])
        unused = [path.name for path in files if path not in chosen]
        notes = [f"{cycles.source}: {note}" for cycles in found for note in cycles.notes]
        notes += [f"No operating point names {listing(unused)}."] if unused else []
        return TraceTable(table, tuple(found), tuple(notes))


@dataclass(frozen=True, eq=False)
class TraceTable:
    """A `table` with one row a file, and each file's `cycles`."""

    table: Dataset
    cycles: tuple[Cycles, ...]
    notes: tuple[str, ...]

    def each_cycle(self) -> Dataset:
        """One row a cycle, led by its file and its number there."""
        labels = {
            Channel(FILE): np.concatenate([np.full(len(c), c.source, dtype=object) for c in self.cycles]),
            Channel("cycle"): np.concatenate([c.rows for c in self.cycles]),
        }
        channels = [channel for channel, _ in self.cycles[0].items()]
        return Dataset(labels | {k: np.concatenate([c[k.name] for c in self.cycles]) for k in channels})


def trace_files(path: PathLike, but: Sequence[Path] = ()) -> list[Path]:
    """A file; or the tables in a folder by name, without hidden ones and those in `but`."""
    if not (path := Path(path)).is_dir():
        return [path]
    tables = [f for f in sorted(path.iterdir()) if f.suffix.lower() in _ENDINGS and f.name[0] not in ".~"]
    if not (files := [f for f in tables if not any(other.exists() and f.samefile(other) for other in but)]):
        raise InputError(f"{path} holds no traces; they are files that end in {listing(_ENDINGS)}")
    return files


def _named(files: Sequence[Path], points: Dataset) -> list[Path]:
    """The file of each point, whose name may lack the ending."""
    chosen = []
    for row, cell in zip(points.rows, points[FILE].tolist(), strict=True):
        is_number = isinstance(cell, float)
        name = f"{cell:.15g}" if is_number else cell.strip()
        plain = [f for f in files if name in (f.name, f.stem.lstrip("0") if is_number else f.stem)]
        if len(plain) != 1:
            remedy = "add the ending" if plain else suggestion(name, [f.name for f in files])
            raise InputError(f'{points.source}, row {row}: "{name}" names {len(plain)} traces; {remedy}')
        chosen += plain
    return chosen
