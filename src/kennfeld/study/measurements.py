"""The `[data]` and `[channels]` sections: from files to the rows that a study uses."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import located
from kennfeld.core.timebase import has_clock, resample
from kennfeld.formats.prepare.combining import align, require_stated_units, stack
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.reading import ReadOptions, read
from kennfeld.report.sections.data import data_section
from kennfeld.study.job import Job
from kennfeld.study.preparing import Preparation, Preparer

ORIGIN, SIMULATED = "origin", "simulated"
_PREPARATION = "preparation"  # held in the summary until the Data section is written


class _Reading(ReadOptions):
    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `read`."""
        return {name: getattr(self, name) for name in ReadOptions.model_fields}

    def read(self, job: Job, path: Path) -> Dataset:
        """A file, read with these settings. The DBC is relative to the study, like the file."""
        options: dict[str, Any] = self.options | {"dbc": job.input(self.dbc) if self.dbc else None}
        return read(path, **options)


class DataFile(_Reading):
    """A table, and how to read it.

    Attributes:
        file: Relative to the study file.
    """

    file: str


class DataSection(_Reading, Preparation):
    """The measurements.

    Attributes:
        file: Names or patterns, relative to the study file.
        simulated: Label the results as resting on simulated data.
    """

    file: str | Annotated[tuple[str, ...], Field(min_length=1)]
    simulated: bool = False


def read_data(job: Job) -> None:
    """Read the files, and reduce them to the rows that the study uses."""
    if (section := job.study.data) is None:
        return
    with job.within("data"):
        paths = job.inputs(section.file)
        tables = [section.read(job, path) for path in paths]
        require_stated_units(tables, job.study, job.study.channels)
        tables = align(tables)
        preparer = Preparer(section, job.study.channels, section.time)
        data = stack(preparer.prepare(tables, paths)).marked_advanced(preparer.delays)
        reading = Preprocessing.of(section, job.input(section.dbc) if section.dbc else None)
    job.preprocessing = replace(reading, time_unit=preparer.time_unit, delays=preparer.delays)
    job.notes += [*preparer.notes, *data.notes]
    job.result.data = data
    job.result.simulated = section.simulated or any(map(_is_labelled_simulated, tables))
    job.result.summary[_PREPARATION] = preparer.steps


def read_like_data(job: Job, file: str, sheet: str | None) -> Dataset:
    """Another file of the campaign, such as a test set, with the marks, delays and filters of `[data]`."""
    if (section := job.study.data) is None:
        return read(job.input(file), sheet=sheet)
    own = {"sheet": sheet, "header_row": None, "delimiter": None, "exclude": ()}
    section, path = section.model_copy(update=own), job.input(file)
    data = section.model_copy(update={"step": None, "time": None}).read(job, path)
    if not has_clock(data, section.time):  # points, and no log
        section = section.model_copy(update={"delay": {}, "steady": None})
    elif section.step:
        data = resample(data, section.step, section.time)
    preparer = Preparer(section, job.study.channels, section.time)
    (data,) = preparer.prepare([data], [path])
    counts = [f"{step.action}: {step.rows:,} {step.effect}" for step in preparer.steps[1:] if step.rows]
    job.notes += [*data.notes, *([f"Rows of {data.source}. {'; '.join(counts)}."] if counts else [])]
    return data


def add_channels(job: Job) -> None:
    """Add the study's short names and derived channels."""
    if job.result.data is not None:
        with located(job.path.name):
            job.result.data, job.derivations = define_channels(job.result.data, job.study.channels)
        job.preprocessing = replace(job.preprocessing, delays=_delays_by_every_name(job, job.result.data))


def _delays_by_every_name(job: Job, data: Dataset) -> dict[str, float]:
    """Another log may hold a lagging channel under its short name."""
    delays = dict(job.preprocessing.delays)
    for derivation in job.derivations:
        if not derivation.formula:
            source = data.channel(derivation.operands[0].name).name
            if source in delays:
                delays[derivation.channel.name] = delays[source]
    return delays


def describe_data(job: Job) -> None:
    """Report what was read and what could not be used."""
    if (data := job.result.data) is None:
        return
    inputs = [channel.name for channel in job.training.inputs] if job.training else []
    notes = [*job.notes, *(job.training.notes if job.training else ())]
    steps = job.result.summary.pop(_PREPARATION, [])
    summary = {
        "source": data.source,
        "rows": len(data),
        "simulated": job.result.simulated,
        "sha256": data.digest(),
        "notes": notes,
        "steps": steps,
    }
    job.record("data", summary, data_section(data, inputs, notes, steps, simulated=job.result.simulated))


def _is_labelled_simulated(data: Dataset) -> bool:
    return ORIGIN in data.names and SIMULATED in data[ORIGIN].tolist()
