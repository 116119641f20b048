"""The `[validation]` section: which rows are fitted and which are scored, and what is accepted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Flags
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.progress import Progress
from kennfeld.core.timebase import has_clock, resample
from kennfeld.design.plan import VALIDATION, has_role
from kennfeld.formats.source import FileNames, Source
from kennfeld.models.base.training import Training
from kennfeld.models.recipe import Recipe
from kennfeld.models.validation import Validation
from kennfeld.models.validation.acceptance import (
    Acceptance,
    LearningCurve,
    Tolerance,
    acceptance,
    learning_curve,
    split,
)
from kennfeld.report.sections.validation import acceptance_section, learning_section
from kennfeld.study.source import read_tables, with_paths
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import DataSection, Measurements
from kennfeld.study.stages.model import ModelSection, RowSplit
from kennfeld.study.stages.sweeps import SweepRows

DEFAULT_FOLDS = 5

_METHODS = ("folds", "holdout", "file", "train_share")
# Keys of [data] that hold for its own files only, and not for the other files of the campaign.
_NOT_INHERITED = ("file", "sheet", "header_row", "delimiter", "exclude")


class ValidationSection(Source):
    """Which rows the scores come from. By default: a plan's validation runs, or else five folds.

    Attributes:
        file: A second file to score on. It is read and prepared like that of `[data]`, unless keys here say
            otherwise. `sheet`, `header_row`, `delimiter` and `exclude` are never taken from there.
        folds: Into how many parts the rows are cut, each of which is held out in turn.
        groups: A column; rows with the same value in it are held out together.
        holdout: For a column, the value that marks the rows to be held out.
        train_share: Fit to this share of the rows, drawn at random by whole groups, and score on the rest.
        tolerances: By response, the largest error that is accepted: a number, or a percentage such as "5%".
        required_share: The share of the held-out rows that must lie within each tolerance.
        learning_curve: Also fit to parts of the rows, to show how many were needed.
    """

    file: FileNames | None = None  # type: ignore[assignment]
    folds: int | None = Field(default=None, ge=2, le=100)
    groups: str | None = None
    holdout: dict[str, str | float] = Field(default_factory=dict)
    train_share: float | None = Field(default=None, gt=0, lt=1)
    tolerances: dict[str, float | str] = Field(default_factory=dict)
    required_share: float = Field(default=0.95, gt=0, le=1)
    learning_curve: bool = False

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        methods = [name for name in _METHODS if getattr(self, name)]
        if len(methods) > 1:
            raise InputError(f"{' and '.join(methods)} are different ways to validate", remedy="keep one")
        return self

    @model_validator(mode="after")
    def _reading_needs_a_file(self) -> Self:
        if not self.file:
            for key in Source.model_fields:
                if getattr(self, key):
                    raise InputError(f"{key} belongs to a file", remedy="add the file")
        return self


@dataclass(frozen=True, eq=False)
class Acceptances:
    """For each response with a tolerance, how many of the unseen rows lie within it."""

    responses: dict[str, Acceptance]


def split_rows(
    job: Job,
    model: ModelSection,
    measurements: Measurements,
    section: ValidationSection | None,
    data_section: DataSection | None,
    sweeps: SweepRows | None,
) -> StageOutput:
    """Find the rows to be fitted, so that mistakes show before the wait."""
    section = section or ValidationSection()
    data = sweeps.data if sweeps else measurements.data
    with job.within("validation"):
        if section.file:
            test: Dataset | None
            test, notes = _read_test_file(job, section, data_section)
            test = _with_model_channels(test, model, measurements)
            if sweeps:
                test = sweeps.of_further(test)
            _refuse_seen_rows(data, test, model)
            measurements = measurements.with_notes(notes)
        else:
            data, test = _hold_out(data, section, model, job.seed)
    with job.within("model"):
        training = job.cache.call_in_memory(
            Training.collect, data, model.inputs, model.outputs, section.groups
        )
        model.recipe_to_check(job).check(training)
        held_out = None
        if test is not None:
            held_out = Training.collect(test, model.inputs, model.outputs)
    rows = RowSplit(
        inputs=model.inputs,
        outputs=model.outputs,
        groups=section.groups,
        folds=section.folds or DEFAULT_FOLDS,
        training=training,
        held_out=held_out,
        data=data,
        test=test,
    )
    return StageOutput(results=[measurements, training, rows])


def check_tolerances(job: Job, section: ValidationSection, training: Training) -> None:
    """Refuse a wrong tolerance before the fit."""
    outputs = [channel.name for channel in training.outputs]
    for name, given in section.tolerances.items():
        with job.within("validation"), located(f"tolerances.{name}"):
            if name not in outputs:
                raise InputError("it is no output of the model", remedy=suggestion(name, outputs))
            Tolerance.parse(given)


def count_accepted_rows(section: ValidationSection, validation: Validation) -> StageOutput | None:
    """Count the unseen rows within the tolerances."""
    if not section.tolerances:
        return None
    responses = acceptance(validation, section.tolerances)
    summary = {
        "accepted": all(each.share >= section.required_share for each in responses.values()),
        "required_share": section.required_share,
        "responses": responses,
    }
    report = acceptance_section(validation, responses, section.required_share)
    return StageOutput(results=[Acceptances(responses)], entries=[ReportEntry("acceptance", summary, report)])


def draw_learning_curve(
    job: Job, section: ValidationSection, model: ModelSection, rows: RowSplit
) -> StageOutput | None:
    """Fit to ever more of the rows."""
    if not section.learning_curve:
        return None
    recipe = model.recipe_for(job)
    with job.within("validation"):
        curve = job.cache.call("learning", _learning_curve, recipe, rows, section.tolerances)
    entry = ReportEntry("learning_curve", curve, learning_section(curve, section.required_share))
    return StageOutput(results=[curve], entries=[entry])


def _learning_curve(
    recipe: Recipe, rows: RowSplit, tolerances: Mapping[str, float | str], *, progress: Progress
) -> LearningCurve:
    return learning_curve(
        recipe,
        rows.data,
        inputs=rows.inputs,
        outputs=rows.outputs,
        groups=rows.groups,
        test=rows.test,
        tolerances=tolerances,
        progress=progress,
    )


def _hold_out(
    data: Dataset, section: ValidationSection, model: ModelSection, seed: int
) -> tuple[Dataset, Dataset | None]:
    """The rows to fit on, and those to score on unless folds are used."""
    if section.train_share:
        rows = Training.collect(data, model.inputs, model.outputs, section.groups)
        return split(data, rows, section.train_share, seed)
    if section.holdout:
        marks = [_marked_rows(data, column, value) for column, value in section.holdout.items()]
        held = np.all(marks, axis=0)
    elif section.folds or section.groups:
        return data, None
    else:
        held = has_role(data, VALIDATION)
    if not held.any():
        return data, None
    return data.select(~held), data.select(held)


def _read_test_file(
    job: Job, section: ValidationSection, data_section: DataSection | None
) -> tuple[Dataset, list[str]]:
    """The prepared rows, and notes on them. What `[data]` does to logs is not done to a table of points."""
    own = {key: getattr(section, key) for key in Source.model_fields if key in section.model_fields_set}
    inherited = {}
    if data_section:
        keys = [key for key in Source.model_fields if key not in _NOT_INHERITED]
        inherited = {key: getattr(data_section, key) for key in keys}
    source = with_paths(job, Source(**inherited | own))

    tables = read_tables(job, source.model_copy(update={"step": None, "time": None}))
    if not all(has_clock(table, source.time) for table in tables):
        only_own = {"step": section.step, "delay": section.delay, "steady": section.steady}
        source = source.model_copy(update=only_own)
    if source.step:
        tables = [resample(table, source.step, source.time) for table in tables]
    prepared = source.prepare(tables, job.channels, base=job.base)
    test = prepared.stacked()
    return test, [*test.notes, *prepared.counts()]


def _with_model_channels(test: Dataset, model: ModelSection, measurements: Measurements) -> Dataset:
    """The test file needs only those of the study's `[channels]` that the model uses."""
    used = {name.casefold() for name in (*model.inputs, *model.outputs)}
    names = [derivation.channel.name for derivation in measurements.derivations]
    return derive(test, [name for name in names if name.casefold() in used], measurements.derivations)


def _refuse_seen_rows(data: Dataset, test: Dataset, model: ModelSection) -> None:
    names = (*model.inputs, *model.outputs)
    if not all(name in data and name in test for name in names):
        return
    seen = {tuple(cells) for cells in data.matrix(names).tolist()}
    test_rows = zip(test.rows, test.matrix(names).tolist(), strict=True)
    repeated = [row for row, cells in test_rows if tuple(cells) in seen]
    # A few equal rows can be true repeats of a coarsely rounded measurement.
    if 2 * len(repeated) > len(test):
        raise InputError(
            f"rows {listing(repeated)} are also in {data.source}, so the scores would be training errors",
            place=test.source,
            remedy="give a file of other measurements",
        )


def _marked_rows(data: Dataset, column: str, value: str | float) -> Flags:
    cells = [_as_text(cell) for cell in data[column].tolist()]
    mark = _as_text(value)
    marked = np.array([cell.casefold() == mark.casefold() for cell in cells], dtype=bool)
    if not marked.any():
        raise InputError(
            f'no row has "{mark}" in "{column}"', place="holdout", remedy=suggestion(mark, cells)
        )
    return marked


def _as_text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return f"{cell:.15g}"
