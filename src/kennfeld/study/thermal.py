"""The `[thermal]` section: fit dynamic models to trips, score them on others, and save one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kennfeld.core.errors import located
from kennfeld.core.store import fingerprint
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.networks.search import SequenceSearch, Sweep
from kennfeld.models.dynamic.scores import evaluate
from kennfeld.models.dynamic.trips import Trips
from kennfeld.report.sections.logs import trips_section
from kennfeld.report.sections.thermal import thermal_section
from kennfeld.study.folder import MODEL
from kennfeld.study.job import Job
from kennfeld.study.logs import gather_trips
from kennfeld.thermal import ResidualTCN
from kennfeld.thermal.comparison import Kind, Thermal, ThermalComparison, flow_kind
from kennfeld.thermal.strategies import network_of


def model_trips(job: Job) -> None:
    """Fit each kind, or take it from the cache. The test trips play no part until all are fitted."""
    if (settings := job.study.thermal) is None:
        return
    trips, test = gather_trips(job, settings.inputs, settings.outputs)
    models: dict[str, DynamicModel] = {}
    sweeps: dict[str, Sweep] = {}
    with job.within("thermal"):
        _check(settings, trips)
        for kind in settings.kinds:
            with located(kind):
                fitted = _fit(job, settings, kind, trips, models)
            if isinstance(fitted, Sweep):
                sweeps[kind], fitted = fitted, fitted.model
            models[kind] = fitted
        limits = {"warm": settings.warm, "hot": settings.hot}
        scores = {kind: evaluate(m, test, horizon=settings.horizon, **limits) for kind, m in models.items()}
        outcomes = settings.outcomes(models[flow_kind(models)], test) if settings.strategies else {}
    comparison = ThermalComparison(trips, test, settings.model, models, scores, sweeps, outcomes)
    model = replace(models[settings.model], preprocessing=job.preprocessing)
    model.save(job.output(MODEL))
    job.result.thermal, job.result.dynamic_model = comparison, model
    names = {"training": [t.name for t in trips.trips], "test": [t.name for t in test.trips]}
    summary = names | {"step": model.time_step, "simulated": job.result.simulated, "notes": job.notes}
    job.record("trips", summary, trips_section(trips, test, job.notes, simulated=job.result.simulated))
    job.record("thermal", _summary(comparison), thermal_section(comparison, settings))


def _check(settings: Thermal, trips: Trips) -> None:
    """Refuse what would fail only after a long fit."""
    if settings.kinds != ["physics"]:
        trips.require_several()
    if "physics" in settings.kinds:
        guess = settings.physics.guess(trips.filled())
        settings.strategy_models(DynamicModel.of(guess, trips, np.zeros(len(trips.outputs))))


def _fit(
    job: Job, settings: Thermal, kind: Kind, trips: Trips, earlier: dict[str, DynamicModel]
) -> DynamicModel | Sweep:
    def progress(task: str, done: int, total: int) -> None:
        job.progress(f"{task} ({kind})", done, total)

    recipe: Any
    work: Callable[..., DynamicModel | Sweep]
    network = job.seeded(settings.convlstm if kind == "convlstm" else settings.tcn)
    network = network.model_copy(update={"store": job.folder.cache / "training"})
    if kind == "physics":
        work = (recipe := settings.physics).fit_trips
    elif kind in ("hybrid", "residual"):
        recipe = job.seeded(settings.hybrid) if kind == "hybrid" else ResidualTCN(tcn=network)  # type: ignore[arg-type]
        work = partial(recipe.improve, earlier["physics"])
    elif settings.search:
        work = (recipe := SequenceSearch(network=network, seed=network.seed, **dict(settings.search))).sweep
    else:
        work = (recipe := network).fit_trips
    key = job.cache.key(
        fingerprint(trips), repr(recipe), repr(settings.physics) * (kind in ("hybrid", "residual"))
    )
    return job.cache.get(f"dynamic_{kind}", key, lambda: work(trips, progress))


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
    sweeps = {kind: dict(zip(s.shapes, s.errors, strict=True)) for kind, s in comparison.sweeps.items()}
    strategies = {
        name: [
            {"peak": o.peak, "mean": o.mean, "warm_up_s": o.warm_up_s, "commands": o.commands} for o in each
        ]
        for name, each in comparison.outcomes.items()
    }
    return summary | {"sweeps": sweeps, "strategies": strategies}
