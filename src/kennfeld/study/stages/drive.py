"""The `[drive]` section: drives of the virtual vehicle, in place of `[logs]`."""

from dataclasses import dataclass

from pydantic import Field

from kennfeld.engines.vehicle import STROKES, Route, VirtualVehicle
from kennfeld.formats.source import Source
from kennfeld.models.dynamic.recipe import Signals
from kennfeld.study.source import load_table
from kennfeld.study.stage import Job, StageOutput
from kennfeld.study.stages.logs import Drives


class DriveCycle(Source):
    """A speed trace to drive. A bare name is short for `file`.

    Attributes:
        ambient: The temperature of the air, in degC.
        start: The temperature of the engine at the start, in degC. Default: `ambient`.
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


@dataclass(frozen=True, eq=False)
class Routes:
    """The vehicle and what it drove, so that a later stage can drive it again.

    Attributes:
        cycles: Those of the test trips, in their order.
        synthetic: The others, by the name of their log.
    """

    vehicle: VirtualVehicle
    cycles: list[Route]
    synthetic: dict[str, Route]


def drive_vehicle(job: Job, section: DriveSection, signals: Signals) -> StageOutput:
    """Drive the cycles and the synthetic trips. Those vary the actuators that the model is given."""
    vehicle = job.seeded(section)
    actuators = [name for name in STROKES if name in signals.inputs]
    cycles = []
    notes = []
    with job.within("drive"):
        for cycle in section.cycles:
            trace, trace_notes = load_table(job, cycle)
            cycles.append(Route(trace=trace, ambient=cycle.ambient, start=cycle.start))
            notes += trace_notes
        test_logs = [vehicle.drive(*route) for route in cycles]
        logs = vehicle.synthetic_trips(section.trips, section.duration, vary=actuators)
    synthetic = {
        route.trace.source: route for route in vehicle.synthetic_routes(section.trips, section.duration)
    }
    drives = Drives(logs=logs, test_logs=test_logs, notes=notes)
    return StageOutput(results=[drives, Routes(vehicle=vehicle, cycles=cycles, synthetic=synthetic)])
