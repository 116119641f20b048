"""Reading a `Source` for a study: its files are found beside the study, and protected from overwriting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from kennfeld.core.channels import ChannelSettings
from kennfeld.core.dataset import Dataset
from kennfeld.formats.prepare.combining import align, require_stated_units
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.source import PreparedTables, Source
from kennfeld.report.page import Section
from kennfeld.study.stage import Job

AnySource = TypeVar("AnySource", bound=Source)

_MAX_BYTES_IN_MEMORY = 20_000_000  # of files whose tables are kept for the next run


def with_paths(job: Job, source: AnySource) -> AnySource:
    """The source with the paths of its files and its DBC in place of their names."""
    paths = tuple(job.inputs(source.patterns))
    dbc = str(job.input(source.dbc)) if source.dbc else None
    return source.model_copy(update={"file": paths, "dbc": dbc})


def read_tables(job: Job, source: Source) -> list[Dataset]:
    """The files of a source that has its paths, with the same names and units in all."""
    files = list(source.paths())
    if source.dbc:
        files.append(Path(source.dbc))
    if sum(path.stat().st_size for path in files if path.is_file()) <= _MAX_BYTES_IN_MEMORY:
        tables = list(job.cache.call_in_memory(_tables_of, source, files))
    else:
        tables = source.tables()
    require_stated_units(tables, job.settings, job.channels)
    return align(tables)


def _tables_of(source: Source, _files: Sequence[Path]) -> list[Dataset]:
    """The files are an argument so that their contents are part of the cache's key."""
    return source.tables()


def load_table(
    job: Job, source: Source, channels: Mapping[str, ChannelSettings] | None = None
) -> tuple[Dataset, list[str]]:
    """The prepared rows of all the source's files, and notes on what the preparation did to them."""
    source = with_paths(job, source)
    prepared = source.prepare(read_tables(job, source), channels, base=job.base)
    return prepared.stacked(), [*prepared.notes, *prepared.counts()]


def preprocessing_of(source: Source, prepared: PreparedTables) -> Preprocessing:
    """What a model must store to treat other files as this source, which has its paths, was treated."""
    reading = Preprocessing.of(source, Path(source.dbc) if source.dbc else None)
    return replace(reading, time_unit=prepared.time_unit, delays=prepared.delays)


def with_notes(section: Section, notes: Sequence[str]) -> Section:
    """A section of the report that also tells what was done to the rows of its sources."""
    return replace(section, cautions=[*section.cautions, *notes])
