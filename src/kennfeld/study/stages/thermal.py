"""The `[thermal]` section: fit dynamic models to trips, score them on others, and save one."""

from dataclasses import replace
from typing import Any

import numpy as np

from kennfeld.core.errors import located
from kennfeld.core.progress import Progress
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.networks.search import SequenceSearch, Sweep
from kennfeld.models.dynamic.scores import evaluate
from kennfeld.models.dynamic.trips import Trips
from kennfeld.report.sections.thermal import thermal_section
from kennfeld.study.folder import MODEL
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.drive import DriveSection
from kennfeld.study.stages.logs import Drives
from kennfeld.study.stages.trips import cut_trips, describe_trips, write_sample_log
from kennfeld.thermal import ResidualTCN
from kennfeld.thermal.comparison import Kind, Thermal, ThermalComparison, flow_kind
from kennfeld.thermal.strategies import network_of

_BUILT_ON_PHYSICS = ("hybrid", "residual")


def model_trips(job: Job, settings: Thermal, drives: Drives, virtual: DriveSection | None) -> StageOutput:
    """Fit each kind, or take it from the cache. The test trips play no part until all are fitted."""
    cut = cut_trips(job, drives, settings.inputs, settings.outputs)
    if virtual:
        write_sample_log(job, drives, cut.test)
    with job.within("thermal"):
        _check(settings, cut.training)
        comparison = _compare(job, settings, cut.training, cut.test)

    chosen = comparison.models[settings.model]
    model = replace(chosen, preprocessing=cut.preprocessing, simulated=drives.simulated)
    model.save(job.output(MODEL))
    entries = [
        describe_trips(drives, cut),
        ReportEntry("thermal", _summary(comparison), thermal_section(comparison, settings)),
    ]
    return StageOutput(results=[cut, comparison, model], entries=entries)


def _check(settings: Thermal, trips: Trips) -> None:
    """Refuse what would fail only after a long fit."""
    if settings.kinds != ["physics"]:
        trips.require_several()
    if "physics" in settings.kinds:
        guess = settings.physics.guess(trips.filled())
        settings.strategy_models(DynamicModel.of(guess, trips, np.zeros(len(trips.outputs))))


def _compare(job: Job, settings: Thermal, trips: Trips, test: Trips) -> ThermalComparison:
    models: dict[str, DynamicModel] = {}
    sweeps: dict[str, Sweep] = {}
    for kind in settings.kinds:
        physics = models["physics"] if kind in _BUILT_ON_PHYSICS else None
        with located(kind):
            fitted = job.cache.call(
                f"dynamic_{kind}",
                _fit,
                kind,
                _recipe(job, settings, kind),
                trips,
                physics,
            )
        if isinstance(fitted, Sweep):
            sweeps[kind] = fitted
            models[kind] = fitted.model
        else:
            models[kind] = fitted

    scores = {
        kind: evaluate(model, test, horizon=settings.horizon, warm=settings.warm, hot=settings.hot)
        for kind, model in models.items()
    }
    outcomes = {}
    if settings.strategies:
        outcomes = settings.outcomes(models[flow_kind(models)], test)
    return ThermalComparison(
        trips, test, chosen=settings.model, models=models, scores=scores, sweeps=sweeps, outcomes=outcomes
    )


def _recipe(job: Job, settings: Thermal, kind: Kind) -> Any:
    if kind == "physics":
        return settings.physics
    if kind == "hybrid":
        return job.seeded(settings.hybrid)
    network: Any = settings.convlstm if kind == "convlstm" else settings.tcn
    network = job.seeded(network).model_copy(update={"store": job.folder.cache / "training"})
    if kind == "residual":
        return ResidualTCN(tcn=network)
    if settings.search:
        return SequenceSearch(network=network, seed=network.seed, **dict(settings.search))
    return network


def _fit(
    kind: Kind, recipe: Any, trips: Trips, physics: DynamicModel | None, *, progress: Progress
) -> DynamicModel | Sweep:
    def progress_of_kind(task: str, done: int, total: int) -> None:
        progress(f"{task} ({kind})", done, total)

    model: DynamicModel | Sweep
    if isinstance(recipe, SequenceSearch):
        model = recipe.sweep(trips, progress_of_kind)
    elif physics is None:
        model = recipe.fit_trips(trips, progress_of_kind)
    else:
        model = recipe.improve(physics, trips, progress_of_kind)
    return model


def _summary(comparison: ThermalComparison) -> dict[str, Any]:
    summary: dict[str, Any] = {"model": comparison.chosen, "models": {}}
    for kind, scores in comparison.scores.items():
        model = comparison.models[kind]
        summary["models"][kind] = {
            "description": model.system.describe(),
            "commands": {model.inputs[law.command]: model.outputs[law.output] for law in model.commands},
            "free_run": scores.free_run,
            "per_trip": scores.per_trip,
            "ahead": scores.ahead,
        }
    if "physics" in comparison.models:
        network = network_of(comparison.models["physics"])
        summary["constants"] = {
            name: {"value": value, "relative_error": network.uncertainty.get(name)}
            for name, value in network.constants.items()
        }
    summary["sweeps"] = {
        kind: dict(zip(sweep.shapes, sweep.errors, strict=True)) for kind, sweep in comparison.sweeps.items()
    }
    summary["strategies"] = {}
    for name, outcomes in comparison.outcomes.items():
        summary["strategies"][name] = [
            {"peak": each.peak, "mean": each.mean, "warm_up_s": each.warm_up_s, "commands": each.commands}
            for each in outcomes
        ]
    return summary
