"""A study's rows for browsing: as far as they can be read, and with the files that they come from.

A run stops at the first mistake. Someone who is to correct that mistake must still see the data, so here a
filter or a channel that fails is passed over, and named in `problem`.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.timebase import seconds
from kennfeld.formats.prepare.exclusions import Exclusion
from kennfeld.formats.source import UNUSED, PreparationStep, PreparedFile, PreparedTables
from kennfeld.study.file_names import distinct_name
from kennfeld.study.made_rows import read_made_rows
from kennfeld.study.schema import Study
from kennfeld.study.stage import Job
from kennfeld.study.stages.data import DataSection, Measurements, measurements_of
from kennfeld.study.stages.logs import LogsSection, drives_of

_NO_PREPARATION: dict[str, object] = {"delay": {}, "exclude": (), "keep": (), "steady": None}


@dataclass(frozen=True, eq=False)
class Log:
    """A file that has a clock, with all its rows.

    Attributes:
        data: With those of the study's `[channels]` that can be made from it.
        seconds: The time of each row.
        used_as: For each row, its number among the study's rows, or that of its steady point; or `UNUSED`.
    """

    file: PreparedFile
    data: Dataset
    seconds: Floats
    used_as: Integers


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyRows:
    """The rows of `[data]` or `[logs]`, or those that a stage made in the last run.

    Attributes:
        data: The rows of all files as one table, with the study's `[channels]`.
        measurements: The same as the stages take them; None for `[logs]`.
        source: The section that names the files; None if a stage made the rows.
        problem: The mistake that was passed over.
        is_prepared: False if that mistake lies in the preparation. The rows are then as they were read.
    """

    job: Job
    data: Dataset
    measurements: Measurements | None
    source: DataSection | LogsSection | None = None
    files: Sequence[PreparedFile] = ()
    steps: Sequence[PreparationStep] = ()
    notes: Sequence[str] = ()
    problem: str = ""
    is_prepared: bool = True

    @property
    def section(self) -> Literal["data", "logs"] | None:
        """The name of `source` in the study file."""
        if self.source is None:
            return None
        return "logs" if isinstance(self.source, LogsSection) else "data"

    @property
    def are_steady_points(self) -> bool:
        """Is each row the mean of a settled window?"""
        return bool(self.is_prepared and self.source and self.source.steady)

    @cached_property
    def logs(self) -> list[Log]:
        """Those of the files that have a usable clock."""
        time = self.source.time if self.source else None
        logs = []
        for file, offset in zip(self.files, self._offsets, strict=False):
            data, _ = _with_channels(self.job, file.whole, time)
            with suppress(InputError):
                used_as = np.where(file.used_as == UNUSED, UNUSED, file.used_as + offset)
                logs.append(Log(file=file, data=data, seconds=seconds(data, time), used_as=used_as))
        return logs

    @cached_property
    def digest(self) -> str:
        """Changes with any number or text of the rows and the logs."""
        digest = hashlib.sha256(self.data.digest().encode())
        for log in self.logs:
            digest.update(log.data.digest().encode())
            digest.update(log.used_as.tobytes())
        return digest.hexdigest()

    def exclusions_of_rows(self, numbers: Sequence[int], reason: str) -> list[Exclusion]:
        """The entries of `exclude` that leave out these of the study's rows.

        There is one for each file, or one for each steady point. A point is named by the seconds of its
        window, which stay excluded when other settings move or split the windows.
        """
        self._require_files()
        unknown = np.setdiff1d(numbers, self.data.rows)
        if len(unknown):
            raise InputError(f"row {unknown[0]} is not among the data", remedy="it may be excluded already")
        self._require_rows_beside(numbers)
        entries = []
        for file, offset in zip(self.files, self._offsets, strict=True):
            own = np.intersect1d(np.subtract(numbers, offset), file.used.rows).tolist()
            if not own:
                continue
            name = self.name_of(file)
            if self.are_steady_points:
                assert self.source
                times = seconds(file.whole, self.source.time)
                for point in own:
                    window = times[file.used_as == point]
                    entries.append(Exclusion(seconds=(window[0], window[-1]), reason=reason, file=name))
            else:
                entries.append(Exclusion(rows=own, reason=reason, file=name))
        return entries

    def exclusion_of_stretch(self, log: Log, start: float, end: float, reason: str) -> Exclusion:
        """The entry of `exclude` that leaves out these seconds of a log."""
        self._require_files()
        is_within = (log.seconds >= start) & (log.seconds <= end)
        if not is_within.any():
            raise InputError(
                f"{log.data.source} has no row from {start:.15g} s to {end:.15g} s",
                remedy="choose a longer stretch",
            )
        self._require_rows_beside(np.setdiff1d(log.used_as[is_within], log.used_as[~is_within]))
        return Exclusion(seconds=(start, end), reason=reason, file=self.name_of(log.file))

    def name_of(self, file: PreparedFile) -> str | None:
        """The shortest end of the file's path that tells it from the others; None if it is the only one."""
        if len(self.files) == 1:
            return None
        return distinct_name(file.path, [other.path for other in self.files])

    @property
    def _offsets(self) -> list[int]:
        """For each file, what was added to the numbers of its rows when the files were stacked."""
        return sorted(self.data.files) or [0]

    def _require_files(self) -> None:
        if not self.files:
            raise InputError("the study makes these rows itself, so they cannot be excluded")
        if not self.is_prepared:
            raise InputError("the filters have a mistake", remedy="correct it before you exclude anything")

    def _require_rows_beside(self, excluded: ArrayLike) -> None:
        if np.isin(self.data.rows, excluded).all():
            raise InputError("no row would be left", remedy="select fewer")


def read_rows(job: Job, study: Study, run_folder: Path) -> StudyRows | None:
    """None if there are no rows yet. Raises only if the files themselves cannot be read."""
    source = study.logs or study.data
    if source is None or study.pressure:
        return _rows_of_last_run(job, study, run_folder)
    try:
        return _prepared_rows(job, source)
    except InputError as error:
        if not source.has_preparation and not job.channels:
            raise
        as_read = _prepared_rows(replace(job, channels={}), source.model_copy(update=_NO_PREPARATION))
        data, _ = _with_channels(job, as_read.data, source.time)
        return replace(as_read, job=job, data=data, source=source, problem=str(error), is_prepared=False)


def _prepared_rows(job: Job, source: DataSection | LogsSection) -> StudyRows:
    prepared: PreparedTables
    if isinstance(source, LogsSection):
        measurements = None
        drives, prepared = drives_of(job, source)
        stacked = prepared.stacked()
        counts = prepared.counts()  # `steps` has these
        notes = [*(note for note in drives.notes if note not in counts), *stacked.notes]
    else:
        measurements, prepared = measurements_of(job, source)
        stacked = measurements.data
        notes = list(measurements.notes)
    data, problem = _with_channels(job, stacked, source.time)
    return StudyRows(
        job=job,
        data=data,
        measurements=measurements,
        source=source,
        files=prepared.files,
        steps=prepared.steps,
        notes=notes,
        problem=problem,
    )


def _rows_of_last_run(job: Job, study: Study, run_folder: Path) -> StudyRows | None:
    made = read_made_rows(study, job.folder, run_folder)
    if made is None:
        return None
    data, problem = _with_channels(job, made, time=None)
    return StudyRows(job=job, data=data, measurements=Measurements(made), problem=problem)


def _with_channels(job: Job, data: Dataset, time: str | None) -> tuple[Dataset, str]:
    """The data with every entry of `[channels]` that can be made, and why the first of the others cannot."""
    try:
        with located(job.name):
            extended, _ = define_channels(data, job.channels, time=time, base=job.base)
    except InputError as error:
        problem = str(error)
    else:
        return extended, ""

    extended = data
    working: dict[str, ChannelSettings] = {}
    for name, entry in job.channels.items():
        with suppress(InputError):
            extended, _ = define_channels(data, working | {name: entry}, time=time, base=job.base)
            working[name] = entry
    return extended, problem
