"""The `[data]` and `[channels]` sections: from a file to the rows that a study uses."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.settings import Settings
from kennfeld.formats.tables import ReadOptions, read
from kennfeld.report.data import data_section
from kennfeld.study.job import Job

ORIGIN, SIMULATED = "origin", "simulated"


class Exclusion(Settings):
    """Rows to leave out, by their numbers in the file. A bare number is short for one row."""

    rows: tuple[PositiveInt, ...] = Field(min_length=1)
    reason: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Exclusion) else {"rows": [given]}


class DataFile(ReadOptions):
    """A table, and how to read it.

    Attributes:
        file: Relative to the study file.
    """

    file: str

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `read`."""
        return {
            name: getattr(self, name) for name in ReadOptions.model_fields if name in self.model_fields_set
        }


class DataSection(DataFile):
    """The measurements.

    Attributes:
        simulated: Label the results as resting on simulated data.
    """

    exclude: tuple[Exclusion, ...] = ()
    simulated: bool = False


def read_data(job: Job) -> None:
    """Read the file, and leave out the excluded rows."""
    if (section := job.study.data) is None:
        return
    with job.within("data"):
        data = read(job.input(section.file), **section.options)
        for exclusion in section.exclude:
            if unknown := sorted(set(exclusion.rows) - set(data.rows.tolist())):
                raise InputError(
                    f"exclude: {data.source} has no data in row {unknown[0]}; "
                    f"rows are numbered as in the file, from {data.rows[0]} to {data.rows[-1]}"
                )
            reason = f": {exclusion.reason.rstrip('.')}" if exclusion.reason else ""
            job.notes.append(f"The study excludes row {listing(exclusion.rows)}{reason}.")
    excluded = [row for exclusion in section.exclude for row in exclusion.rows]
    job.result.data = data.select(~np.isin(data.rows, excluded))
    job.result.simulated = section.simulated or _is_labelled_simulated(data)


def add_channels(job: Job) -> None:
    """Add the study's short names and derived channels."""
    if job.result.data is not None:
        with located(job.path.name):
            job.result.data, job.derivations = define_channels(job.result.data, job.study.channels)


def describe_data(job: Job) -> None:
    """Report what was read and what could not be used."""
    if (data := job.result.data) is None:
        return
    inputs = [channel.name for channel in job.training.inputs] if job.training else []
    notes = [*job.notes, *(job.training.notes if job.training else ())]
    summary = {
        "source": data.source,
        "rows": len(data),
        "simulated": job.result.simulated,
        "sha256": data.digest(),
        "notes": notes,
    }
    job.record("data", summary, data_section(data, inputs, notes, simulated=job.result.simulated))


def _is_labelled_simulated(data: Dataset) -> bool:
    return ORIGIN in data.names and SIMULATED in data[ORIGIN].tolist()
