"""The `[screen]` section, and the check for drift that any data with reference runs gets."""

from typing import Literal

from pydantic import Field

from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.design import drift, screen, sobol_indices
from kennfeld.design.plan import REFERENCE, has_role
from kennfeld.report.sections.screen import drift_section, screening_section, sobol_section
from kennfeld.study.job import Job

Method = Literal["anova", "sobol"]


class ScreenSection(Settings):
    """Which factors matter.

    Attributes:
        methods: Default: "sobol" if there is a `[model]`; "anova" if there is none, or if `factors`,
            `responses` or `pool` is given.
        factors: For the analysis of variance. Default: those of `[design]`, or the model's inputs.
        responses: Default: the model's outputs, or the simulator's.
        pool: Factors declared negligible, whose variation counts as error.
        ranges: The box of the Sobol indices. Default: each input's measured range.
    """

    methods: tuple[Method, ...] | None = Field(default=None, min_length=1)
    factors: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()
    pool: tuple[str, ...] = ()
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)


def analyse_variance(job: Job) -> None:
    """Test each factor's main effect on each response."""
    section, data = job.study.screen, job.result.data
    if section is None or data is None or "anova" not in _methods(job, section):
        return
    design, model = job.study.design, job.study.model
    factors = section.factors or tuple(design.factors if design else model.inputs if model else ())
    with job.within("screen"):
        for key, names in (("factors", factors), ("responses", _responses(job))):
            if not names:
                raise InputError(f"{key} is missing; add it, with names of columns")
        screenings = {name: screen(data, factors, name, pool=section.pool) for name in _responses(job)}
    job.result.screenings = screenings
    job.record("screening", screenings, screening_section(list(screenings.values())))


def check_drift(job: Job) -> None:
    """Test whether the reference point moved. A response that cannot be tested is noted, not refused."""
    if (data := job.result.data) is None or not has_role(data, REFERENCE).any():
        return
    notes = []
    for name in _responses(job):
        try:
            job.result.drifts[name] = drift(data, name)
        except InputError as error:
            notes.append(f"{name} was not tested: {error}.")
    if drifts := job.result.drifts:
        job.record("drift", drifts, drift_section(list(drifts.values()), notes))
    else:
        job.notes += [f"Drift: {note}" for note in notes[:1]]


def rank_inputs(job: Job) -> None:
    """Sobol indices of the fitted model."""
    section, model = job.study.screen, job.result.model
    if section is None or model is None or "sobol" not in _methods(job, section):
        return
    with job.within("screen"):
        indices = sobol_indices(model, ranges=section.ranges, seed=job.study.seed, progress=job.progress)
    job.result.sobol = indices
    job.record("sobol", indices, sobol_section(indices))


def _methods(job: Job, section: ScreenSection) -> tuple[Method, ...]:
    keys: dict[Method, list[str]] = {
        "anova": [key for key in ("factors", "responses", "pool") if getattr(section, key)],
        "sobol": ["ranges"] if section.ranges else [],
    }
    usual: Method = "sobol" if job.study.model else "anova"
    methods = section.methods or tuple(method for method in keys if keys[method] or method == usual)
    with job.within("screen"):
        if "sobol" in methods and job.study.model is None:
            raise InputError("Sobol indices and their ranges need a fitted model; add [model]")
        for method, given in keys.items():
            if given and method not in methods:
                raise InputError(f'{given[0]} has no effect without "{method}"; add that to methods')
    return methods


def _responses(job: Job) -> tuple[str, ...]:
    study, simulation = job.study, job.result.simulation
    if study.screen and study.screen.responses:
        return study.screen.responses
    return study.model.outputs if study.model else simulation.responses if simulation else ()
