"""The `[validation]` section: which rows are fitted, and which are scored."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Flags
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.settings import Settings
from kennfeld.design.plan import VALIDATION, has_role
from kennfeld.models.acceptance import split
from kennfeld.models.training import Training
from kennfeld.study.job import Job
from kennfeld.study.measurements import read_like_data


class ValidationSection(Settings):
    """Which rows the scores come from. By default: a plan's validation runs, or else five folds.

    Attributes:
        groups: A column; rows with the same value in it are held out together.
        holdout: For a column, the value that marks the rows to be held out.
        file: A second file to score on, read with the `missing_values` and `decimal` of `[data]`.
        sheet: Its worksheet.
        train_share: Fit to this share of the rows, drawn at random by whole groups, and score on the rest.
        tolerances: By response, the largest error that is accepted: a number, or a percentage such as "5%".
        required_share: Of the held-out rows, within each tolerance.
        learning_curve: Also fit to parts of the rows, to show how many were needed.
    """

    folds: int | None = Field(default=None, ge=2, le=100)
    groups: str | None = None
    holdout: dict[str, str | float] = Field(default_factory=dict)
    file: str | None = None
    sheet: str | None = None
    train_share: float | None = Field(default=None, gt=0, lt=1)
    tolerances: dict[str, float | str] = Field(default_factory=dict)
    required_share: float = Field(default=0.95, gt=0, le=1)
    learning_curve: bool = False

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if (
            len(
                given := [name for name in ("folds", "holdout", "file", "train_share") if getattr(self, name)]
            )
            > 1
        ):
            raise InputError(f"{' and '.join(given)} are different ways to validate; keep one")
        if self.sheet and not self.file:
            raise InputError("sheet belongs to a file; add the file")
        return self


def validation_scheme(job: Job) -> ValidationSection:
    """The study's section, or the default."""
    return job.study.validation or ValidationSection()


def fitted_and_unseen(job: Job) -> tuple[Dataset, Dataset | None]:
    """The rows to fit on, and those to score on unless folds are used."""
    data, scheme = job.result.data, validation_scheme(job)
    assert data is not None  # the schema requires a source of data
    with job.within("validation"):
        if scheme.file:
            test = read_like_data(job, scheme.file, scheme.sheet)
            test = derive(
                test,
                [d.channel.name for d in job.derivations if _is_used(job, d.channel.name)],
                job.derivations,
            )
            _refuse_seen_rows(job, data, test)
            return data, test
        if scheme.train_share and (section := job.study.model):
            rows = Training.collect(data, section.inputs, section.outputs, scheme.groups)
            return split(data, rows, scheme.train_share, job.study.seed)
        if scheme.holdout:
            held = np.all([_marked(data, column, value) for column, value in scheme.holdout.items()], axis=0)
        else:
            held = has_role(data, VALIDATION) & (not scheme.folds and not scheme.groups)
        return (data.select(~held), data.select(held)) if held.any() else (data, None)


def _is_used(job: Job, name: str) -> bool:
    section = job.study.model
    used = (*section.inputs, *section.outputs) if section else ()
    return name.casefold() in map(str.casefold, used)


def _refuse_seen_rows(job: Job, data: Dataset, test: Dataset) -> None:
    section = job.study.model
    names = (*section.inputs, *section.outputs) if section else ()
    if all(name in data and name in test for name in names):
        seen = set(map(tuple, data.matrix(names).tolist()))
        twice = [
            row
            for row, cells in zip(test.rows, test.matrix(names).tolist(), strict=True)
            if tuple(cells) in seen
        ]
        # A few equal rows can be true repeats of a coarsely rounded measurement.
        if 2 * len(twice) > len(test):
            raise InputError(
                f"{test.source}: rows {listing(twice)} are also in {data.source}, so the scores would be "
                "training errors; give a file of other measurements"
            )


def _marked(data: Dataset, column: str, value: str | float) -> Flags:
    cells = [
        f"{cell:.15g}" if isinstance(cell, float) else cell.strip()
        for cell in [*data[column].tolist(), value]
    ]
    marked = np.array([cell.casefold() == cells[-1].casefold() for cell in cells[:-1]], dtype=bool)
    if not marked.any():
        raise InputError(
            f'holdout: no row has "{cells[-1]}" in "{column}"; {suggestion(cells[-1], cells[:-1])}'
        )
    return marked
