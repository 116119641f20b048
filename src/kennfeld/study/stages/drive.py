"""The `[drive]` section: drives of the virtual vehicle, in place of `[logs]`."""

from pydantic import Field

from kennfeld.engines.vehicle import VirtualVehicle
from kennfeld.formats.source import Source
from kennfeld.study.source import load_table
from kennfeld.study.stage import Job, StageOutput
from kennfeld.study.stages.logs import Drives


class DriveCycle(Source):
    """A speed trace to drive. A bare name is short for `file`.

    Attributes:
        ambient: The temperature of the air, in degC.
        start: That of the engine at the start, in degC. Default: `ambient`.
    """

    ambient: float = Field(default=23, ge=-40, le=60)
    start: float | None = Field(default=None, ge=-40, le=130)


class DriveSection(VirtualVehicle):
    """Drives of the virtual vehicle.

    Attributes:
        trips: How many synthetic trips it makes.
        duration: About how long each is, in seconds.
        cycles: The test trips. Default: a quarter of the synthetic ones.
    """

    trips: int = Field(default=16, ge=3, le=1000)
    duration: int = Field(default=1500, ge=100, le=100_000)
    cycles: tuple[DriveCycle, ...] = ()


def drive_vehicle(job: Job, section: DriveSection) -> StageOutput:
    """Drive the cycles and the synthetic trips."""
    vehicle = job.seeded(section)
    test_logs = []
    notes = []
    with job.within("drive"):
        for cycle in section.cycles:
            trace, trace_notes = load_table(job, cycle)
            test_logs.append(vehicle.drive(trace, cycle.ambient, cycle.start))
            notes += trace_notes
        logs = vehicle.synthetic_trips(section.trips, section.duration)
    return StageOutput(results=[Drives(logs=logs, test_logs=test_logs, notes=notes)])
