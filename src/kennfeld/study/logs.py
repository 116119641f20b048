"""The `[logs]` and `[drive]` sections: measured or simulated drives, as trips to fit on and to test on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, model_validator

from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.settings import Settings
from kennfeld.engines.vehicle import VirtualVehicle
from kennfeld.formats.prepare.combining import require_stated_units
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.reading import ReadOptions, read
from kennfeld.formats.writing import write_table
from kennfeld.models.dynamic.trips import GAP_S, Sampling, Trips
from kennfeld.study.job import Job
from kennfeld.study.measurements import ORIGIN, SIMULATED

_Patterns = str | Annotated[tuple[str, ...], Field(min_length=1)]
_SAMPLE_LOG = "test-trip.csv"


class LogsSection(ReadOptions):
    """Measured drives.

    Attributes:
        file: Names or patterns of the logs to fit on, relative to the study file.
        test: Those of the logs that are only scored.
        test_share: Or, the share of the trips that is drawn for that. Default: a quarter.
        step: The model's time step, in seconds. Default: 1.
        gap: A longer silence, in seconds, begins a new trip.
    """

    file: _Patterns
    test: _Patterns | None = None
    test_share: float | None = Field(default=None, gt=0, lt=1)
    gap: PositiveFloat = GAP_S

    @model_validator(mode="after")
    def _one_test(self) -> "LogsSection":
        if self.test and self.test_share:
            raise InputError("test and test_share both choose the test trips; keep one")
        return self

    def load(self, job: Job, patterns: str | Sequence[str]) -> list[Dataset]:
        """The logs as they were recorded: trips are found before anything is resampled."""
        options: dict[str, Any] = {name: getattr(self, name) for name in ReadOptions.model_fields}
        options |= {"step": None, "dbc": job.input(self.dbc) if self.dbc else None}
        return [read(path, **options) for path in job.inputs(patterns)]


class Cycle(Settings):
    """A speed trace to drive. A bare string is short for `file`. Temperatures are in degC."""

    file: str
    ambient: float = Field(default=23, ge=-40, le=60)
    start: float | None = Field(default=None, ge=-40, le=130)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


class DriveSection(VirtualVehicle):
    """Drives of the virtual vehicle.

    Attributes:
        trips: How many synthetic trips it makes, of about `duration` seconds.
        cycles: The test trips. Default: a quarter of the synthetic ones.
    """

    trips: int = Field(default=16, ge=3, le=1000)
    duration: int = Field(default=1500, ge=100, le=100_000)
    cycles: tuple[Cycle, ...] = ()


def gather_trips(job: Job, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Trips, Trips]:
    """The trips to fit on, and those to test on. No trip is in both."""
    section = job.study.logs
    with job.within("logs" if section else "drive"):
        if section:
            logs, tests = section.load(job, section.file), section.load(job, section.test or ())
            require_stated_units([*logs, *tests], job.study, job.study.channels)
            sampling = Sampling(section.step or 1.0, section.gap, section.time)
            reading = Preprocessing.of(section, job.input(section.dbc) if section.dbc else None)
            job.preprocessing = replace(reading, step=None)  # the sampling finds trips first
        else:
            (logs, tests), sampling = _simulated(job), Sampling()
    job.result.simulated = any(ORIGIN in log.names and log[ORIGIN][0] == SIMULATED for log in logs)
    with located(job.path.name):
        job.derivations = define_channels(logs[0], job.study.channels)[1]
        trips = Trips.collect(logs, inputs, outputs, replace(sampling, derivations=job.derivations))
        if tests:
            test = trips.of(tests)
        else:
            trips, test = trips.split((section and section.test_share) or 0.25, job.study.seed)
        test.require_unseen(trips)
    job.notes += dict.fromkeys(
        [*(n for log in (*logs, *tests) for n in log.notes), *trips.notes, *test.notes]
    )
    if not section:
        first = next(log for log in (*tests, *logs) if log.source == test.trips[0].name)
        write_table(job.output(_SAMPLE_LOG), first)
    return trips, test


def _simulated(job: Job) -> tuple[list[Dataset], list[Dataset]]:
    assert job.study.drive
    car = job.seeded(job.study.drive)
    cycles = [car.drive(read(job.input(cycle.file)), cycle.ambient, cycle.start) for cycle in car.cycles]
    return car.synthetic_trips(car.trips, car.duration), cycles
