"""The keys of `[validation]` that judge a fitted model: tolerances and the learning curve."""

from typing import Any

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.store import fingerprint
from kennfeld.models.acceptance import Tolerance, acceptance, learning_curve
from kennfeld.report.sections.validation import acceptance_section, learning_section
from kennfeld.study.holding_out import fitted_and_unseen
from kennfeld.study.job import Job
from kennfeld.study.modelling import study_recipe


def check_tolerances(job: Job) -> None:
    """Refuse a wrong one before the fit."""
    if (scheme := job.study.validation) and job.training:
        outputs = [channel.name for channel in job.training.outputs]
        for name, given in scheme.tolerances.items():
            with job.within("validation"), located(f"tolerances.{name}"):
                if name not in outputs:
                    raise InputError(f"it is no output of the model; {suggestion(name, outputs)}")
                Tolerance.parse(given)


def judge_model(job: Job) -> None:
    """Count the unseen rows within the tolerances, and draw the learning curve."""
    scheme, section, validation = job.study.validation, job.study.model, job.result.validation
    if not (scheme and section and validation):
        return
    if scheme.tolerances:
        job.result.acceptance = found = acceptance(validation, scheme.tolerances)
        accepted = all(each.share >= scheme.required_share for each in found.values())
        summary = {"accepted": accepted, "required_share": scheme.required_share, "responses": found}
        job.record("acceptance", summary, acceptance_section(validation, found, scheme.required_share))
    if scheme.learning_curve:
        recipe, (data, test) = study_recipe(job, section), fitted_and_unseen(job)
        given: dict[str, Any] = {
            "inputs": section.inputs,
            "outputs": section.outputs,
            "groups": scheme.groups,
        }
        with job.within("validation"):
            job.result.learning_curve = curve = job.cache.get(
                "learning",
                job.cache.key(
                    fingerprint(job.training), test.digest() if test else "", repr(recipe), repr(scheme)
                ),
                lambda: learning_curve(
                    recipe, data, **given, test=test, tolerances=scheme.tolerances, progress=job.progress
                ),
            )
        job.record("learning_curve", curve, learning_section(curve, scheme.required_share))
