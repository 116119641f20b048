"""The `[combustion]` section: compare the families of combustion models on the study's rows."""

from typing import Any

from kennfeld.combustion import Combustion, Comparison
from kennfeld.combustion.comparison import run_comparison
from kennfeld.core.errors import InputError
from kennfeld.core.store import fingerprint
from kennfeld.models.training import Training
from kennfeld.report.sections.combustion import comparison_section
from kennfeld.study.holding_out import validation_scheme
from kennfeld.study.job import Job


def check_comparison(job: Job) -> None:
    """Refuse a missing role before the first fit."""
    if settings := job.study.combustion:
        with job.within("combustion"):
            settings.recipes(*_recipe_and_rows(job))


def compare_families(job: Job) -> None:
    """Fit and score each family, or take the result from the cache."""
    if (settings := job.study.combustion) is None:
        return
    with job.within("combustion"):
        recipe, training = _recipe_and_rows(job)
        job.result.combustion = comparison = job.cache.get(
            "combustion",
            job.cache.key(fingerprint(training), repr(recipe), repr(settings)),
            lambda: run_comparison(recipe, training, settings, job.progress),
        )
    section = comparison_section(comparison, recipe.roles, is_virtual=job.result.simulated)
    job.record("combustion", _summary(comparison), section)


def _recipe_and_rows(job: Job) -> tuple[Combustion, Training]:
    """All rows, in the file's order: the comparison holds out its own."""
    section, data = job.study.model, job.result.data
    if not (section and data and isinstance(section.recipe, Combustion)):
        raise InputError('it takes its channels and roles from [model]; give that kind = "combustion"')
    rows = Training.collect(data, section.inputs, section.outputs, validation_scheme(job).groups)
    return job.seeded(section.recipe), rows


def _summary(comparison: Comparison) -> dict[str, Any]:
    tables = {
        "cross_validated": comparison.folded,
        "in_time_order": comparison.in_time,
        "after_drift": comparison.drift,
        "extrapolated": comparison.beyond,
    }
    noise = {
        f"{place}_noise": {
            level: trial.table() for level, trial in zip(comparison.levels, trials, strict=True)
        }
        for place, trials in comparison.noise.items()
    }
    errors = {name: scored.table() for name, scored in tables.items() if scored} | noise
    return {"rmse": errors, "drift": comparison.drifts, "constants": comparison.constants}
