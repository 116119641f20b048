"""The `[screen]` section, and the check for drift that any data with reference runs gets."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.core.settings import Settings
from kennfeld.design import Drift, Screening, SobolIndices, drift, screen, sobol_indices
from kennfeld.design.plan import REFERENCE, has_role
from kennfeld.engines import Simulation
from kennfeld.models.model import Model
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.report.sections.screen import drift_section, screening_section, sobol_section
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.design import DesignSection
from kennfeld.study.stages.model import ModelSection

Method = Literal["anova", "sobol"]

_KEYS_OF_METHOD: dict[Method, tuple[str, ...]] = {
    "anova": ("factors", "responses", "pool"),
    "sobol": ("ranges",),
}


class ScreenSection(Settings):
    """Which factors matter.

    Attributes:
        methods: The analyses to make. Default: "sobol" if there is a `[model]`; "anova" if there is none, or
            if `factors`, `responses` or `pool` is given.
        factors: The factors of the analysis of variance. Default: those of `[design]`, or the model's inputs.
        responses: The responses to analyse. Default: the model's outputs, or the simulator's.
        pool: Factors declared negligible, whose variation counts as error.
        ranges: The box of the Sobol indices. Default: each input's measured range.
    """

    methods: tuple[Method, ...] | None = Field(default=None, min_length=1)
    factors: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()
    pool: tuple[str, ...] = ()
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def chosen_methods(self, *, has_model: bool) -> tuple[Method, ...]:
        """The methods to run. A key that none of them would use is refused."""
        given_keys = {
            method: [key for key in keys if getattr(self, key)] for method, keys in _KEYS_OF_METHOD.items()
        }
        usual = "sobol" if has_model else "anova"
        implied = tuple(method for method, keys in given_keys.items() if keys or method == usual)
        methods = self.methods or implied
        if "sobol" in methods and not has_model:
            raise InputError("Sobol indices and their ranges need a fitted model", remedy="add [model]")
        for method, keys in given_keys.items():
            if keys and method not in methods:
                raise InputError(f'{keys[0]} has no effect without "{method}"', remedy="add that to methods")
        return methods


@dataclass(frozen=True, eq=False)
class Screenings:
    """The analysis of variance of each response."""

    responses: dict[str, Screening]


@dataclass(frozen=True, eq=False)
class Drifts:
    """The drift of each response that could be tested."""

    responses: dict[str, Drift]


def check_drift(
    measurements: Measurements,
    section: ScreenSection | None,
    model: ModelSection | None,
    simulation: Simulation | None,
    sweeps: FittedSweeps | None,
) -> StageOutput | None:
    """Test whether the reference point moved. A response that cannot be tested is noted, not refused."""
    if not has_role(measurements.data, REFERENCE).any():
        return None
    drifts = {}
    notes = []
    names = list(_responses(section, model, simulation))
    if sweeps:  # a single point has no features, so the responses behind them are tested
        features = [channel.name for channel in sweeps.features]
        names = [name for name in names if name not in features]
        names += [channel.name for channel in sweeps.responses if channel.name not in names]
    for name in names:
        try:
            drifts[name] = drift(measurements.data, name)
        except InputError as error:
            notes.append(f"{name} was not tested: {error}.")
    if drifts:
        entry = ReportEntry("drift", drifts, drift_section(list(drifts.values()), notes))
        return StageOutput(results=[Drifts(drifts)], entries=[entry])
    if notes:
        return StageOutput(results=[measurements.with_notes([f"Drift: {notes[0]}"])])
    return None


def analyse_variance(
    job: Job,
    section: ScreenSection,
    measurements: Measurements,
    design: DesignSection | None,
    model: ModelSection | None,
    simulation: Simulation | None,
) -> StageOutput | None:
    """Test each factor's main effect on each response."""
    with job.within("screen"):
        if "anova" not in section.chosen_methods(has_model=model is not None):
            return None
        factors = _factors(section, design, model)
        responses = _responses(section, model, simulation)
        for key, names in (("factors", factors), ("responses", responses)):
            if not names:
                raise InputError(f"{key} is missing", remedy="add it, with names of columns")
        screenings = {name: screen(measurements.data, factors, name, pool=section.pool) for name in responses}
    entry = ReportEntry("screening", screenings, screening_section(list(screenings.values())))
    return StageOutput(results=[Screenings(screenings)], entries=[entry])


def rank_inputs(job: Job, section: ScreenSection, model: Model) -> StageOutput | None:
    """Sobol indices of the fitted model."""
    with job.within("screen"):
        if "sobol" not in section.chosen_methods(has_model=True):
            return None
        indices = job.cache.call("sobol", _sobol_indices, model, section, job.seed)
    return StageOutput(results=[indices], entries=[ReportEntry("sobol", indices, sobol_section(indices))])


def _sobol_indices(model: Model, section: ScreenSection, seed: int, *, progress: Progress) -> SobolIndices:
    return sobol_indices(model, ranges=section.ranges, seed=seed, progress=progress)


def _factors(
    section: ScreenSection, design: DesignSection | None, model: ModelSection | None
) -> tuple[str, ...]:
    if section.factors:
        return section.factors
    if design:
        return tuple(design.factors)
    if model:
        return model.inputs
    return ()


def _responses(
    section: ScreenSection | None, model: ModelSection | None, simulation: Simulation | None
) -> tuple[str, ...]:
    if section and section.responses:
        return section.responses
    if model:
        return model.outputs
    if simulation:
        return simulation.responses
    return ()
