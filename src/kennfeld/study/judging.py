"""Maps made from a virtual engine's data are run on that engine, without its noise."""

from collections.abc import Callable

import numpy as np

from kennfeld.calibrate.truth import true_loss
from kennfeld.core.dataset import Dataset
from kennfeld.core.store import fingerprint
from kennfeld.engines.bench.dynamometer import TORQUE
from kennfeld.report.page import Section, Text
from kennfeld.report.sections.calibrate import truth_section
from kennfeld.study.calibrating import map_settings, settings_key
from kennfeld.study.job import Job


def true_engine(job: Job) -> Callable[[Dataset], Dataset] | None:
    """The noise-free engine behind the data, if the model's inputs are all that the plan varied on it."""
    engine, simulation, model, section = (
        job.result.engine,
        job.result.simulation,
        job.result.model,
        job.study.simulate,
    )
    if not (engine and simulation and model and section) or section.rules:
        return None
    runs = simulation.data
    planned = [name for name in (*engine.inputs, TORQUE) if name in runs and name not in simulation.responses]
    held = {runs.channel(name): runs[name] for name in planned if runs.channel(name).name not in model.inputs}
    if len(planned) != len(held) + len(model.inputs) or any(np.ptp(column) for column in held.values()):
        return None
    return lambda points: engine.run(
        dict(points.items()) | {channel: column[0] for channel, column in held.items()}
    )


def judge_maps(job: Job) -> None:
    """State the true loss."""
    result, settings = job.result, map_settings(job)
    engine, runs, model, maps = result.engine, result.data, result.model, result.calibration
    if not (engine and result.simulation and runs and model and maps and settings) or result.failure:
        return
    if (run := true_engine(job)) is None:
        reason = "That needs a model whose inputs are all that the plan varied, under their own names."
        result.sections.append(Section("True loss", [Text(f"The maps were not run on the engine. {reason}")]))
        return
    with job.within("calibrate"):
        result.true_loss = loss = job.cache.get(
            "truth",
            job.cache.key(fingerprint(model), settings_key(settings), repr(engine.constants), runs.digest()),
            lambda: true_loss(maps, model, settings, run, progress=job.progress),
        )
    job.record("true_loss", loss, truth_section(loss, maps, settings.goal))
