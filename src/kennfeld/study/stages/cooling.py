"""The `[cooling]` section: a predictive strategy over the study's dynamic model, tried on the test trips."""

from typing import Any

from kennfeld.core.errors import InputError
from kennfeld.formats.writing import write_table
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.recipe import Signals
from kennfeld.report.sections.cooling import broken_limits, cooling_section
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.drive import DriveSection, Routes
from kennfeld.study.stages.trips import StudyTrips
from kennfeld.thermal.predictive.controller import CoolingController
from kennfeld.thermal.predictive.settings import PredictiveCooling
from kennfeld.thermal.predictive.trials import (
    CoolingTrial,
    CoolingTrials,
    cool_model,
    cool_vehicle,
    require_vehicle_channels,
)

_TASK = "Cooling in closed loop"


def check_cooling(
    job: Job, settings: PredictiveCooling, signals: Signals, virtual: DriveSection | None
) -> None:
    """Find the mistakes in the settings that show before the fit."""
    with job.within("cooling"):
        settings.check_names(signals.inputs, signals.outputs)
        if virtual:
            require_vehicle_channels(settings, signals.inputs, signals.outputs)


def try_cooling(
    job: Job,
    settings: PredictiveCooling,
    model: DynamicModel,
    cut: StudyTrips,
    routes: Routes | None,
) -> StageOutput:
    """Run the controller on each test trip: on the virtual vehicle if there is one, else on the model."""
    trips = cut.test.trips
    trials = []
    try:
        with job.within("cooling"):
            controller = CoolingController(model, settings, cut.training)
            for done, trip in enumerate(trips):
                job.progress(_TASK, done, len(trips))
                if routes:
                    route = routes.cycles[done] if routes.cycles else routes.synthetic[trip.name]
                    trials.append(cool_vehicle(controller, routes.vehicle, *route))
                else:
                    trials.append(cool_model(controller, trip))
    except InputError as error:  # the model took long to fit, and is of use without the controller
        return StageOutput(refusal=str(error))
    job.progress(_TASK, len(trips), len(trips))

    for number, trial in enumerate(trials, start=1):
        write_table(job.output(f"cooling-{number}.csv"), trial.predictive.table)
    found = CoolingTrials(controller=controller, trials=tuple(trials), on_vehicle=routes is not None)
    summary = {
        "settings": settings,
        "margins": controller.margins,
        "on_vehicle": found.on_vehicle,
        "trips": [_summary(trial) for trial in trials],
    }
    entry = ReportEntry("cooling", summary, cooling_section(found))
    return StageOutput(results=[found], entries=[entry], failure="\n".join(broken_limits(found)))


def _summary(trial: CoolingTrial) -> dict[str, Any]:
    runs: dict[str, dict[str, Any]] = {}
    for strategy, run in trial.runs.items():
        runs[strategy] = {"peaks": run.peaks, "watts": run.watts, "fuel_j": run.fuel_j, "fan_j": run.fan_j}
        if run.thermostat:
            runs[strategy] |= run.thermostat._asdict()
    return {
        "name": trial.name,
        "runs": runs,
        "broken": trial.broken,
        "full_cooling_s": trial.full_cooling_s,
        "outside_share": trial.outside_share,
    }
