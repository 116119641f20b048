"""The `[model]` section with `file`: a saved model in place of a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field, model_validator

from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.channels import Derivation
from kennfeld.core.errors import InputError, listing
from kennfeld.core.generated import digest
from kennfeld.core.settings import Settings
from kennfeld.core.units import same_unit
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.report.plots.limit_lines import limit_lines
from kennfeld.report.sections.model import saved_model_section
from kennfeld.report.sections.transient import saved_dynamic_model_section
from kennfeld.study.folder import MODEL
from kennfeld.study.loading import open_model
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.confirm import ConfirmSection
from kennfeld.study.stages.control import ControlSection
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.model import limits_of
from kennfeld.study.stages.suggest import SuggestSection
from kennfeld.study.stages.torque_structure import TorqueStructureSection


class SavedModelSection(Settings):
    """A model that an earlier run saved. It is used as it is, and needs no `[data]`.

    Attributes:
        file: The `.kfm` file.
        inputs: If given, the model must have just these inputs.
        outputs: If given, the model must have at least these responses.
    """

    file: str = Field(min_length=1)
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys_of_a_fit(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise InputError(
                        f'"{key}" cannot stand beside file, since a saved model is not fitted again',
                        value=key,
                        remedy="remove one of them",
                    )
        return given


def load_model(
    job: Job,
    section: SavedModelSection,
    measurements: Measurements | None,
    calibrate: Calibrate | None,
    optimize: Optimize | None,
    confirm: ConfirmSection | None,
    suggest: SuggestSection | None,
    control: ControlSection | None,
    torque_structure: TorqueStructureSection | None,
) -> StageOutput:
    """Open the file. Where the study has rows, its further `[channels]` can be used in formulas too."""
    with job.within("model"):
        model = open_model(job, section.file)
        assert isinstance(model, Model | DynamicModel)
        steady_work = (measurements, optimize, confirm, suggest, control, torque_structure)
        only_calibrates = calibrate and not any(steady_work)
        if not isinstance(model, Model) and not only_calibrates:
            raise InputError(
                f"{section.file} holds a dynamic model, which a study can use only to calibrate maps",
                value=section.file,
                remedy="keep just [calibrate] beside it, or use `kennfeld predict` or `kennfeld export`",
            )
        _require_channels(section, model)
        if measurements and isinstance(model, Model):
            model = replace(model, derivations=_with_further(model, measurements.derivations))
    return StageOutput(results=[model])


def describe_saved_model(
    job: Job,
    section: SavedModelSection,
    model: Model,
    measurements: Measurements | None,
    calibrate: Calibrate | None,
    optimize: Optimize | None,
) -> StageOutput:
    """Report where the model comes from, and put it into the run folder as a fit would."""
    model.save(job.output(MODEL))
    outputs = [response.channel for response in model.responses]
    summary = {
        "file": section.file,
        "sha256": digest(job.locate(section.file)),
        "rows": len(model.rows),
        "simulated": model.simulated,
        "inputs": model.inputs,
        "responses": {
            response.channel.name: {
                "unit": response.channel.unit,
                "model": response.regressor.describe(),
                "transform": response.transform.kind,
            }
            for response in model.responses
        },
    }
    report = saved_model_section(
        model,
        section.file,
        limits=limit_lines(limits_of(calibrate, optimize), outputs),
        has_data=measurements is not None,
    )
    return StageOutput(entries=[ReportEntry("model", summary, report)])


def describe_saved_dynamic_model(job: Job, section: SavedModelSection, model: DynamicModel) -> StageOutput:
    """The same for a dynamic model."""
    model.save(job.output(MODEL))
    summary = {
        "file": section.file,
        "sha256": digest(job.locate(section.file)),
        "simulated": model.simulated,
        "inputs": model.inputs,
        "outputs": model.outputs,
    }
    return StageOutput(
        entries=[ReportEntry("model", summary, saved_dynamic_model_section(model, section.file))]
    )


def _require_channels(section: SavedModelSection, model: Model | DynamicModel) -> None:
    if section.inputs and _folded(section.inputs) != _folded(model.inputs):
        raise InputError(
            f"{section.file} has the inputs {listing(model.inputs)}, not {listing(section.inputs)}",
            remedy="check the file, or remove inputs",
        )
    if not _folded(section.outputs) <= _folded(model.outputs):
        raise InputError(
            f"{section.file} has the outputs {listing(model.outputs)}, not {listing(section.outputs)}",
            remedy="check the file, or remove outputs",
        )


def _folded(names: Sequence[str]) -> set[str]:
    return {name.casefold() for name in names}


def _with_further(model: Model, of_study: Sequence[Derivation]) -> tuple[Derivation, ...]:
    """The model's channels, then those that only the study has. One name must have one meaning."""
    by_name = {derivation.channel.name: derivation for derivation in model.derivations}
    modelled = [*model.input_channels, *(response.channel for response in model.responses)]
    units = {channel.name: channel.unit for channel in modelled}
    for derivation in of_study:
        name = derivation.channel.name
        earlier = by_name.setdefault(name, derivation)
        has_other_formula = bool(earlier.formula or derivation.formula) and not earlier.computes_as(
            derivation
        )
        has_other_unit = not same_unit(units.get(name, earlier.channel.unit), derivation.channel.unit)
        if has_other_formula or has_other_unit:
            raise InputError(
                f'"{name}" has another formula or unit in the saved model than in [channels], '
                "or looks up other values",
                value=name,
                remedy="give the study's channel another name",
            )
    return tuple(by_name.values())
