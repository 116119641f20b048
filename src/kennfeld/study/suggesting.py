"""The `[suggest]` section: the next runs to measure, and the loop that runs them on a simulator."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from kennfeld.calibrate.suggestion import MAX_COUNT, suggest
from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.design.plan import DESIGN, ROLE, VALIDATION, has_role
from kennfeld.engines import Simulation
from kennfeld.formats.reading import read
from kennfeld.formats.writing import write_table
from kennfeld.models.model import Model
from kennfeld.models.training import Training
from kennfeld.report.sections.suggest import suggestion_section
from kennfeld.study.calibrating import map_settings, settings_key
from kennfeld.study.folder import SUGGESTED
from kennfeld.study.job import Job
from kennfeld.study.modelling import study_recipe
from kennfeld.study.simulating import run_plan

_ROUNDS = 3


class SuggestSection(Settings):
    """Further runs for the study's `[calibrate]`.

    Attributes:
        count: The runs of one batch.
        rounds: How many batches `[simulate]` runs by itself, refitting after each. Default: 3.
    """

    count: int = Field(default=20, ge=1, le=MAX_COUNT)
    rounds: int | None = Field(default=None, ge=0, le=100)


def measure_more(job: Job) -> None:
    """Fit, suggest and simulate in turn, and add the runs to the study's data."""
    if (section := job.study.suggest) is None:
        return
    with job.within("suggest"):
        if job.result.simulation is None:
            if section.rounds:
                raise InputError("rounds need a simulator to run them; add [simulate], or remove rounds")
            return
        rounds, simulation = _ROUNDS if section.rounds is None else section.rounds, job.result.simulation
        for done in range(rounds):
            job.progress("Suggesting and simulating", done, rounds)
            batch = _next_batch(job, section, simulation.data, done)
            simulation = _joined(simulation, run_plan(job, batch, job.study.seed + 1 + done))
            job.progress("Suggesting and simulating", done + 1, rounds)
    job.result.simulation, job.result.data = simulation, simulation.data


def propose(job: Job) -> None:
    """Write the batch to measure next."""
    section, model, data = job.study.suggest, job.result.model, job.result.data
    if section is None or model is None or data is None:
        return
    with job.within("suggest"):
        job.result.suggested = runs = _suggest(job, model, data, section.count, job.study.seed)
    write_table(job.output(SUGGESTED), runs)
    aborted = np.asarray(np.isnan(data.matrix(model.outputs)).all(axis=1))
    looped = len(data) - len(job.result.plan.runs) if job.result.plan and job.result.simulation else 0
    summary = {"runs": len(runs), "aborted": int(aborted.sum()), "added_by_the_loop": looped}
    job.record(
        "suggestion", summary, suggestion_section(runs, data, aborted, looped, job.study.design is not None)
    )


def _suggest(job: Job, model: Model, data: Dataset, count: int, seed: int) -> Dataset:
    design, settings = job.study.design, map_settings(job)
    assert settings is not None  # the schema requires it
    boundary = read(job.input(design.boundary)) if design and design.boundary else None
    return suggest(model, settings, count, design=design, runs=data, boundary=boundary, seed=seed)


def _next_batch(job: Job, section: SuggestSection, raw: Dataset, done: int) -> Dataset:
    study, settings = job.study, map_settings(job)
    assert study.model is not None
    assert settings is not None
    recipe, channels = study_recipe(job, study.model), (study.model.inputs, study.model.outputs)

    def compute() -> Any:
        data, derivations = define_channels(raw, study.channels)
        training = Training.collect(data.select(~has_role(data, VALIDATION)), *channels, design=study.design)
        model = replace(recipe.train(training), derivations=derivations)
        runs = _suggest(job, model, data, section.count, study.seed + done)
        return {channel.header: column for channel, column in runs.items() if channel.name != ROLE}

    described = repr((recipe, channels, study.design, study.channels, section.count, study.seed))
    columns = job.cache.get(
        f"batch{done}", job.cache.key(raw.digest(), described, settings_key(settings)), compute
    )
    return Dataset(
        columns | {ROLE: DESIGN}, rows=raw.rows[-1] + 1 + np.arange(section.count), source="suggested runs"
    )


def _joined(first: Simulation, second: Simulation) -> Simulation:
    """A column that only the first plan had is left empty for the later runs."""
    old, new = first.data, second.data
    columns = {
        channel: np.r_[column, new[channel.name] if channel.name in new else np.full(len(new), np.nan)]
        for channel, column in old.items()
    }
    failures = (
        *first.failures,
        *(replace(failure, index=len(old) + failure.index) for failure in second.failures),
    )
    data = Dataset(columns, rows=np.r_[old.rows, new.rows], source=old.source)
    return Simulation(data, first.responses, failures, first.reused + second.reused)
