"""Pressure traces in files: one file gives its cycles, and a folder gives one row for each file."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kennfeld.combustion.pressure.analysis import Cycles, analyze_with
from kennfeld.combustion.pressure.crank_angles import MAX_STEP_DEG
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.combustion.pressure.tdc import TopDeadCentre, find_tdc
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.files import PathLike
from kennfeld.core.progress import Progress, silent
from kennfeld.core.timebase import is_time_name
from kennfeld.core.units import convert, is_unit, same_unit, says_more, unit_in_name
from kennfeld.formats.options import LayoutOptions
from kennfeld.formats.reading import read
from kennfeld.formats.registry import MEASUREMENT_ENDINGS
from kennfeld.physics import Cylinder

logger = logging.getLogger(__name__)

FILE = "file"
_MAX_ISOLATED_GAP = 0.5  # from the lowest or highest value to the next, over the range of the others
_LOG_ENDINGS = (".mf4", ".mdf", ".blf", ".msl")  # a bench saves such logs over time beside its traces
_MAX_GAS_EXCHANGE_SHARE = 0.15  # of the pressure at firing TDC, both above the lowest
_PRESSURE_UNITS = ("bar", "Pa", "hPa", "kPa", "MPa", "psi")


class TraceFiles(Analysis, LayoutOptions):
    """How to read and analyse files with a column of crank angles and one of pressure for each cycle.

    Attributes:
        cylinder: The geometry.
        angle: The column of angles. Default: the first.
        channels: The columns of pressure. Default: those in a unit of pressure; if none is, all without a
            known unit but a clock.
        unit: The unit of the pressure, where a column states none.
        loss_angle_deg: By how much the pressure of a motored cycle peaks before top dead centre.

    Example:
        >>> import tempfile
        >>> cylinder = Cylinder(bore_mm=86, stroke_mm=86, rod_mm=143, compression_ratio=10)
        >>> angle = np.arange(-180.0, 181)
        >>> motored = (cylinder.volume(np.pi) / cylinder.volume(np.radians(angle))) ** 1.32
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "point.csv")
        ...     np.savetxt(path, np.c_[angle, motored], delimiter=",", header="angle,p", comments="")
        ...     traces = TraceFiles(cylinder=cylinder).tabulate(trace_files(folder))
        >>> traces.table["peak_pressure"].round()
        array([21.])
    """

    cylinder: Cylinder
    angle: str | None = None
    channels: tuple[str, ...] = ()
    unit: str = "bar"
    loss_angle_deg: float = 0.7

    def read(self, path: PathLike) -> tuple[Floats, Floats]:
        """Angles in degrees, and pressure in bar with shape (cycles, angles)."""
        return self._traces(self._table(path))

    def _table(self, path: PathLike) -> Dataset:
        options = {name: getattr(self, name) for name in LayoutOptions.model_fields}
        return read(path, **options)

    def _traces(self, data: Dataset) -> tuple[Floats, Floats]:
        lead = data.channel(self.angle or data.names[0])
        others = [name for name in data.names if name != lead.name]
        if not others:
            raise InputError(f"{data.source} has only one column", remedy="give the angles and the pressure")
        pressures = [name for name in others if _is_pressure(data.unit(name))]
        without_unit = [name for name in others if not is_unit(data.unit(name)) and not is_time_name(name)]
        names = self.channels or pressures or without_unit or others
        angle = _degrees_after_tdc(data, lead)
        for name in names:
            suggested = unit_in_name(name)
            if not data.unit(name) and _is_pressure(suggested) and not same_unit(suggested, self.unit):
                raise InputError(
                    f'"{name}" has no unit, and its name suggests {suggested} rather than {self.unit}',
                    place=data.source,
                    remedy=f"set unit, or end the name with [{suggested}]",
                )
        columns = [(data.numbers(name), data.unit(name) or self.unit) for name in names]
        with located(data.source):
            pressure = np.stack([convert(column, unit, "bar") for column, unit in columns])
        angle, cycles = _split_repeats(_with_revolutions_paired(angle, pressure), pressure)
        _refuse_isolated_extremes(data, names, cycles)
        return angle, cycles

    def find_tdc(self, motored: PathLike) -> TopDeadCentre:
        """Top dead centre, from a file of motored cycles."""
        traces = self.read(motored)
        with located(Path(motored).name):
            return find_tdc(*traces, loss_angle_deg=self.loss_angle_deg)

    def analyze(self, path: PathLike, *, speed_rpm: float | None = None) -> Cycles:
        """The cycles of one file, as `analyze` gives them.

        Args:
            path: The file.
            speed_rpm: The engine's speed in this file, in place of the setting.
        """
        data = self._table(path)
        angle, pressure = self._traces(data)
        settings = {name: getattr(self, name) for name in Analysis.model_fields}
        if speed_rpm is not None:
            settings["speed_rpm"] = speed_rpm
        with located(Path(path).name):
            cycles = analyze_with(angle, pressure, self.cylinder, Analysis(**settings))
        cycles.source = Path(path).name
        cycles.notes = (*data.notes, *cycles.notes)
        return cycles

    def tabulate(
        self, files: Sequence[Path], points: Dataset | None = None, progress: Progress = silent
    ) -> "TraceTable":
        """One row of means for each file.

        Args:
            files: The traces, as `trace_files` lists them.
            points: Operating points, with each one's file name in a column `file`. The figures join them,
                and a column `speed` with a unit gives each point's `speed_rpm`.
            progress: Called before each file.
        """
        chosen = list(files) if points is None else _named(files, points)
        if not chosen:
            raise InputError("there are no traces to analyse", remedy="give at least one file, or one point")
        speeds = np.full(len(chosen), np.nan)
        if points is not None and "speed" in points and points.unit("speed"):
            speeds = points.numbers("speed", "rpm")
        found: list[Cycles] = []
        for path, speed in zip(chosen, speeds.tolist(), strict=True):
            progress("Analysing pressure", len(found), len(chosen))
            logger.info("Analysing %s", path.name)
            found.append(self.analyze(path, speed_rpm=speed if speed > 0 else None))
        summaries = [cycles.summary() for cycles in found]
        table = points or Dataset(
            {FILE: np.array([path.name for path in chosen], dtype=object)}, source="traces"
        )
        for channel in summaries[0]:
            if channel.name in table:
                raise InputError(
                    f'{table.source} already has a column "{channel.name}"', remedy="rename or remove it"
                )
            table = table.with_column(channel, [summary[channel] for summary in summaries])
        unused = [path.name for path in files if path not in chosen]
        notes = [f"{cycles.source}: {note}" for cycles in found for note in cycles.notes]
        if unused:
            notes.append(f"No operating point names {listing(unused)}.")
        return TraceTable(table, tuple(found), tuple(notes))


@dataclass(frozen=True, eq=False)
class TraceTable:
    """A `table` with one row a file, and each file's `cycles`.

    See `TraceFiles` for an example.
    """

    table: Dataset
    cycles: tuple[Cycles, ...]
    notes: tuple[str, ...]

    def each_cycle(self) -> Dataset:
        """One row a cycle, led by its file and its number there."""
        files = [np.full(len(cycles), cycles.source, dtype=object) for cycles in self.cycles]
        columns = {
            Channel(FILE): np.concatenate(files),
            Channel("cycle"): np.concatenate([cycles.rows for cycles in self.cycles]),
        }
        for channel, _ in self.cycles[0].items():
            columns[channel] = np.concatenate([cycles[channel.name] for cycles in self.cycles])
        return Dataset(columns)


def trace_files(path: PathLike, but: Sequence[Path] = ()) -> list[Path]:
    """A file; or the tables in a folder by name, without hidden ones and those in `but`.

    MDF, BLF and MegaSquirt logs count only in a folder without other tables.

    Args:
        path: A file or a folder.
        but: Files to leave out, such as the list of operating points.

    Returns:
        The paths, for `TraceFiles.tabulate`.

    Example:
        >>> [file.name for file in trace_files("point_1.csv")]
        ['point_1.csv']
    """
    path = Path(path)
    if not path.is_dir():
        return [path]
    excluded = [other for other in but if other.exists()]
    files = []
    for file in sorted(path.iterdir()):
        is_table = file.suffix.lower() in MEASUREMENT_ENDINGS and not file.name.startswith((".", "~"))
        if is_table and not any(file.samefile(other) for other in excluded):
            files.append(file)
    if not files:
        raise InputError(
            f"{path} holds no traces", remedy=f"they are files that end in {listing(MEASUREMENT_ENDINGS)}"
        )
    tables = [file for file in files if file.suffix.lower() not in _LOG_ENDINGS]
    return tables or files


def _is_pressure(unit: str) -> bool:
    return bool(unit) and any(same_unit(unit, known) for known in _PRESSURE_UNITS)


def _degrees_after_tdc(data: Dataset, angle: Channel) -> Floats:
    if says_more(angle.unit, "deg"):
        return data.numbers(angle.name, "deg ATDC")
    # Benches write degrees in more ways than the units know, such as "CA".
    folded = angle.unit.casefold()
    is_degrees = folded.startswith(("deg", "°", "ca")) and "btdc" not in folded
    return data.numbers(angle.name, "" if is_degrees else "deg")


def _refuse_isolated_extremes(data: Dataset, names: Sequence[str], cycles: Floats) -> None:
    """Raise for a value far from all others, such as -9999 for a lost sample.

    A cycle that is stuck at one value does not count, since the analysis reports it as a dead sensor.
    """
    is_stuck = np.fmin.reduce(cycles, axis=1) == np.fmax.reduce(cycles, axis=1)
    pressure = np.where(is_stuck[:, None], np.nan, cycles).reshape(len(names), -1)  # a row for each name
    values = pressure[np.isfinite(pressure)]
    if not len(values):
        return
    for extreme in (values.min(), values.max()):
        others = values[values != extreme]
        if len(others) and 0 < _MAX_ISOLATED_GAP * np.ptp(others) < abs(others - extreme).min():
            column, row = np.argwhere(pressure == extreme)[0]
            raise InputError(
                f"{data[names[column]][row]:g} lies far from every other pressure",
                place=f'{data.source}, row {data.rows[row]}, "{names[column]}"',
                remedy="correct it, or add it to missing_values",
            )


def _with_revolutions_paired(angle: Floats, pressure: Floats) -> Floats:
    """Angles that start again with each revolution, counted on so that firing TDC is at multiples of 720.

    Every other revolution then has the gas exchange, in which the pressure at TDC stays low. Where none
    has, the file holds only the closed part of each cycle, and the angles stay as they are.
    """
    steps = np.diff(angle)
    restarts = steps[steps < 0]
    if not len(restarts) or np.isnan(angle).any() or not np.allclose(restarts, -360, atol=MAX_STEP_DEG):
        return angle
    running = np.unwrap(angle, period=360)
    revolutions = np.arange(np.ceil(running[0] / 360), running[-1] // 360 + 1)
    trace = pressure[0] - np.nanmin(pressure[0])
    at_tdc = np.interp(360 * revolutions, running, trace)
    if len(at_tdc) < 2:
        return angle
    even = np.nanmedian(at_tdc[revolutions % 2 == 0])
    odd = np.nanmedian(at_tdc[revolutions % 2 == 1])
    if not min(even, odd) < _MAX_GAS_EXCHANGE_SHARE * max(even, odd):
        return angle
    return running if even > odd else running - 360


def _split_repeats(angle: Floats, pressure: Floats) -> tuple[Floats, Floats]:
    """Cycles that follow each other down a column, with the angles repeated, each get a row."""
    length = int(np.argmax(np.diff(angle) < 0)) + 1
    if length == 1 or not np.allclose(angle, np.resize(angle[:length], len(angle)), atol=1e-3):
        return angle, pressure
    missing = -len(angle) % length
    padded = np.pad(pressure, ((0, 0), (0, missing)), constant_values=np.nan)
    return angle[:length], padded.reshape(-1, length)


def _named(files: Sequence[Path], points: Dataset) -> list[Path]:
    """The file of each point, whose name may lack the ending. The number 7 also names `007.csv`."""
    chosen = []
    for row, cell in zip(points.rows, points[FILE].tolist(), strict=True):
        if isinstance(cell, float):
            name = f"{cell:.15g}"
            matches = [file for file in files if name in (file.name, _without_leading_zeros(file.stem))]
        else:
            name = cell.strip()
            matches = [file for file in files if name in (file.name, file.stem)]
        if len(matches) != 1:
            remedy = "add the ending" if matches else suggestion(name, [file.name for file in files])
            raise InputError(
                f'"{name}" names {len(matches)} traces', place=f"{points.source}, row {row}", remedy=remedy
            )
        chosen.append(matches[0])
    return chosen


def _without_leading_zeros(name: str) -> str:
    return re.sub(r"^0+(?=\d)", "", name)
