"""The `[logs]` section: measured drives, as trips to fit on and to test on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import seconds
from kennfeld.design.plan import ORIGIN, SIMULATED
from kennfeld.formats.prepare.combining import require_stated_units
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.source import UNUSED, FileNames, PreparedFile, PreparedTables, Source
from kennfeld.models.dynamic.trips import GAP_S, MIN_STEPS, Sampling, Trip
from kennfeld.study.source import preprocessing_of, with_paths
from kennfeld.study.stage import Job, StageOutput

DEFAULT_STEP_S = 1.0
DEFAULT_TEST_SHARE = 0.25


class LogsSection(Source):
    """Measured drives.

    Attributes:
        file: Names or patterns of the logs to fit on, relative to the study file.
        test: Names or patterns of the logs that are only scored.
        test_share: Without `test`, the share of the trips that is drawn for scoring. Default: a quarter.
        step: The model's time step, in seconds. Default: 1.
        gap: A longer silence, in seconds, begins a new trip.
        steady: Not for drives, whose transients are what is modelled.
    """

    test: FileNames | None = None
    test_share: float | None = Field(default=None, gt=0, lt=1)
    gap: PositiveFloat = GAP_S

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if self.test and self.test_share:
            raise InputError("test and test_share both choose the test trips", remedy="keep one")
        return self

    @model_validator(mode="after")
    def _not_steady(self) -> Self:
        if self.steady:
            raise InputError(
                "steady would remove the transients of the drives", remedy="remove it, or use [data]"
            )
        return self


@dataclass(frozen=True, eq=False)
class Drives:
    """Logs for a dynamic model: from `[logs]` or `[drive]`.

    Attributes:
        test_logs: Those that are only scored. If there are none, `test_share` of the trips are.
        notes: On the preparation of the logs.
    """

    logs: Sequence[Dataset]
    test_logs: Sequence[Dataset]
    test_share: float = DEFAULT_TEST_SHARE
    sampling: Sampling = field(default_factory=Sampling)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    notes: Sequence[str] = ()

    @property
    def simulated(self) -> bool:
        """Is a log labelled as simulated?"""
        return any(ORIGIN in log.names and log[ORIGIN][0] == SIMULATED for log in self.logs)

    def logs_of(self, trip: Trip) -> list[Dataset]:
        """The logs that a trip can have been cut from, going by its name. Test logs come first."""
        return [
            log
            for log in (*self.test_logs, *self.logs)
            if trip.name == log.source or trip.name.startswith(f"{log.source} from ")
        ]


def read_logs(job: Job, section: LogsSection) -> StageOutput:
    """Read the logs as they were recorded: trips are found before anything is resampled."""
    drives, _ = drives_of(job, section)
    return StageOutput(results=[drives])


def drives_of(job: Job, section: LogsSection) -> tuple[Drives, PreparedTables]:
    """The study's logs, and the whole files behind them, which a run need not keep in memory."""
    sampling = Sampling(step=section.step or DEFAULT_STEP_S, gap=section.gap, time=section.time)
    with job.within("logs"):
        source = with_paths(job, section.model_copy(update={"step": None}))
        test_paths = job.inputs(Source(file=section.test).patterns) if section.test else []
        paths = source.paths()
        tables = source.tables()
        if test_paths:
            tables += source.model_copy(update={"file": tuple(test_paths)}).tables()
        require_stated_units(tables, job.settings, job.channels)
        prepared = source.prepare(tables, job.channels, paths=[*paths, *test_paths], base=job.base)
        logs, notes = _usable_logs(prepared.files[: len(paths)], sampling, "file")
        test_logs, test_notes = _usable_logs(prepared.files[len(paths) :], sampling, "test")
        preprocessing = preprocessing_of(source, prepared)
    drives = Drives(
        logs=logs,
        test_logs=test_logs,
        test_share=section.test_share or DEFAULT_TEST_SHARE,
        sampling=sampling,
        preprocessing=preprocessing,
        notes=[*prepared.notes, *prepared.counts(), *notes, *test_notes],
    )
    return drives, prepared


def _usable_logs(
    files: Sequence[PreparedFile], sampling: Sampling, key: str
) -> tuple[list[Dataset], list[str]]:
    """What the preparation left of these files, and notes on parts that are too short for a trip."""
    logs = []
    notes = []
    for file in files:
        if not len(file.used):
            continue
        if not file.in_excluded_stretch.any():
            logs.append(file.used)
            continue
        for part in _parts_between_stretches(file, sampling.time):
            if np.ptp(seconds(part, sampling.time)) >= MIN_STEPS * sampling.step:
                logs.append(part)
            else:
                notes.append(f"{part.source} is too short for a trip, and is left out.")
    if files and not logs:
        raise InputError(
            f"{key}: keep and exclude leave no trip in its logs", remedy="check their values and units"
        )
    return logs, notes


def _parts_between_stretches(file: PreparedFile, time: str | None) -> list[Dataset]:
    """The log as a table for each part between its excluded stretches.

    Were only the rows removed, a trip would run on through a short stretch, with readings that were
    never taken: the last ones before it.
    """
    log = file.used
    # The count of excluded rows so far is the same for all the rows of one part.
    excluded_so_far = np.cumsum(file.in_excluded_stretch)[file.used_as != UNUSED]
    parts = []
    for count in np.unique(excluded_so_far):
        part = log.select(excluded_so_far == count)
        times = seconds(part, time)
        name = f"{log.source} ({times[0]:.10g} to {times[-1]:.10g} s)"
        parts.append(
            Dataset(
                part,
                rows=part.rows,
                source=name,
                files={0: log.source},
                faults=log.faults,
                notes=log.notes,
                advanced=log.advanced,
            )
        )
    return parts
