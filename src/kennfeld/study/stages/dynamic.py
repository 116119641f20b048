"""The `[model]` section of a study with logs: fit a dynamic model, score it on other trips, and save it."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kennfeld.core.errors import InputError, located
from kennfeld.core.progress import Progress
from kennfeld.dynamic.auto import Auto, Kind, selection_of
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.candidate import DEFAULT_FOLDS
from kennfeld.models.dynamic.memory import memory_warnings
from kennfeld.models.dynamic.networks.filter_bank import FilterBank
from kennfeld.models.dynamic.networks.state_space import StateSpace
from kennfeld.models.dynamic.networks.tcn import TCN
from kennfeld.models.dynamic.recipe import Signals
from kennfeld.models.dynamic.scores import TripEvaluation, evaluate
from kennfeld.models.dynamic.trips import Trips
from kennfeld.models.model import Model
from kennfeld.report.sections.dynamic import dynamic_section
from kennfeld.study.folder import MODEL
from kennfeld.study.loading import open_steady_model
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.drive import DriveSection
from kennfeld.study.stages.logs import Drives
from kennfeld.study.stages.trips import cut_trips, describe_trips, write_sample_log
from kennfeld.thermal.hybrid import Hybrid

_OWN_KEYS = ("inputs", "outputs", "kind", "base")  # all others are keys of `Auto`


class DynamicModelSection(Signals):
    """In a study with logs, `[model]` fits a dynamic model: one whose outputs depend on earlier inputs.

    Attributes:
        inputs: The channels that the model is given at each step.
        outputs: The signals that it predicts.
        kind: "auto" picks or blends the candidates for each output. Any other kind is the only candidate.
        candidates: The kinds that "auto" tries. Default: "lag", "bank" and "state_space"; and "hybrid"
            where the channels are those of a cooling circuit.
        folds: The number of folds, and so of each ensemble's members.
        base: The `.kfm` file of a steady-state model. Its predictions become further inputs.
        seed: The seed of every random choice of the fit. Default: the study's.
        bank: The settings of the kind "bank".
        state_space: The settings of the kind "state_space".
        tcn: The settings of the kind "tcn".
        hybrid: The settings of the kind "hybrid", with the `roles` of the channels or a `network`.
    """

    kind: Literal["auto", Kind] = "auto"
    candidates: tuple[Kind, ...] | None = Field(default=None, min_length=1)
    folds: int = Field(default=DEFAULT_FOLDS, ge=2, le=20)
    base: str | None = Field(default=None, min_length=1)
    seed: int | None = Field(default=None, ge=0)
    bank: FilterBank = FilterBank()
    state_space: StateSpace = StateSpace()
    tcn: TCN = TCN()
    hybrid: Hybrid = Hybrid()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.kind != "auto" and self.candidates:
            raise InputError("kind and candidates both choose the kinds", remedy="keep one")
        self.recipe(seed=0)
        return self

    def recipe(self, seed: int) -> Auto:
        """Without the base, and with this seed unless the section has its own."""
        keys = {key: getattr(self, key) for key in self.model_fields_set if key not in _OWN_KEYS}
        keys["seed"] = seed if self.seed is None else self.seed
        if self.kind != "auto":
            keys["candidates"] = (self.kind,)
        return Auto(**keys)


def fit_dynamic_model(
    job: Job, section: DynamicModelSection, drives: Drives, virtual: DriveSection | None
) -> StageOutput:
    """Fit the model, or take it from the cache. The test trips play no part until it is fitted."""
    cut = cut_trips(job, drives, section.inputs, section.outputs, may_cut_trips=virtual is None)
    if virtual:
        write_sample_log(job, drives, cut.test)
    with job.within("model"):
        with located("base"):
            base = open_steady_model(job, section.base) if section.base else None
        fitted = job.cache.call("dynamic_model", _fit, section.recipe(job.seed), base, cut.training)
    model = replace(fitted, preprocessing=cut.preprocessing, simulated=drives.simulated)
    model.save(job.output(MODEL))
    scores = evaluate(model, cut.test, horizon=None)
    warnings = memory_warnings(model, selection_of(model).timing, cut.training)
    entries = [
        describe_trips(drives, cut),
        ReportEntry("dynamic", _summary(model, scores), dynamic_section(model, scores, warnings)),
    ]
    return StageOutput(results=[cut, model, scores], entries=entries)


def _fit(recipe: Auto, base: Model | None, trips: Trips, *, progress: Progress) -> DynamicModel:
    return recipe.model_copy(update={"base": base}).fit_trips(trips, progress)


def _summary(model: DynamicModel, scores: TripEvaluation) -> dict[str, Any]:
    selection = selection_of(model)
    outputs = {}
    for at, channel in enumerate(model.output_channels):
        timing = selection.timing[at]
        outputs[channel.name] = {
            "unit": channel.unit,
            "free_run": scores.free_run[channel.name],
            "per_trip": scores.per_trip[channel.name],
            "delay_s": timing.delay * model.time_step if timing.is_determined else None,
            "time_constant_s": timing.time_constant * model.time_step if timing.fits else None,
            "held_out_rmse": {kind: errors[at] for kind, errors in selection.errors.items()},
            "weights": {kind: weights[at] for kind, weights in selection.weights.items()},
        }
    return {"description": model.system.describe(), "inputs": model.inputs, "outputs": outputs}
