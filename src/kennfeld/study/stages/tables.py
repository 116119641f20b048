"""What a model of the kind "tables" adds to a run: its tables and parameters, as files and in the report."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.files import write_atomically
from kennfeld.formats.ecu.dataset import EcuDataset
from kennfeld.formats.ecu.map_files import write_maps
from kennfeld.formats.ecu.parameters import Parameter
from kennfeld.formats.registry import DATASET_WRITERS
from kennfeld.models.model import Model
from kennfeld.models.tables.lookups import FittedParameter, FittedTable
from kennfeld.models.tables.recipe import fitted_parameters, fitted_tables
from kennfeld.report.page import Section, Text, Verdict
from kennfeld.report.sections.tables import parameters_section, tables_section
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import labelled


def write_tables(job: Job, model: Model) -> StageOutput | None:
    """Write a model's tables. If the data do not determine them, the run ends with the model alone."""
    tables = fitted_tables(model)
    try:
        maps = [table.map for table in tables]
        parameters = fitted_parameters(model)
    except InputError as ambiguity:
        caution = f"No tables were written, since {ambiguity}."
        verdict = Verdict("bad", "The tables are not determined.", caution)
        entry = ReportEntry("tables", [], Section("Tables", [Text(caution)], verdict=verdict))
        return StageOutput(entries=[entry], refusal=f"{job.name}: [model]: {ambiguity}")
    if not tables and not parameters:
        return None

    title = labelled(job.title, simulated=model.simulated)
    values = [_as_label(parameter) for parameter in parameters]
    with job.within("model"):
        if job.base is None or not _began_at(job.base, tables):
            _write_new_dataset(job, [*map(Parameter.from_map, maps), *values], title)
        else:
            labels = [table.label for table in maps] + [value.label for value in values]
            dataset = job.base.with_maps(maps, add=True).with_values(values)
            _write_into_base(job, dataset, labels, title)

    entries = []
    if tables:
        marks = {table.label: _marks(table) for table in tables}
        write_maps(job.output("tables.xlsx"), maps, title=title, marks=marks)
        entries.append(ReportEntry("tables", tables, tables_section(tables)))
    if parameters:
        entries.append(ReportEntry("parameters", parameters, parameters_section(parameters)))
    return StageOutput(entries=entries)


def _began_at(base: EcuDataset, tables: Sequence[FittedTable]) -> bool:
    """A saved model may have corrected another dataset, whose unvisited cells must not replace these."""
    shared = [table for table in tables if table.label in base.parameters]
    return all(
        table.base is not None and np.array_equal(table.base, base[table.label].values) for table in shared
    )


def _as_label(parameter: FittedParameter) -> Parameter:
    quantity = Channel(parameter.name, parameter.unit)
    return Parameter(label=parameter.name, kind="value", values=np.array(parameter.value), quantity=quantity)


def _write_new_dataset(job: Job, labels: Sequence[Parameter], title: str) -> None:
    write = DATASET_WRITERS[".dcm"].write_dataset
    assert write is not None
    write_atomically(job.output("tables.dcm"), write(labels, title))


def _write_into_base(job: Job, dataset: EcuDataset, labels: Sequence[str], title: str) -> None:
    """In the base's own format, the whole dataset is written. In any other, only the model's labels are."""
    for ending in DATASET_WRITERS:
        if ending == dataset.path.suffix.lower():
            dataset.write(job.output(f"tables{ending}"))
        else:
            dataset.write(job.output(f"tables{ending}"), labels=labels, title=title)


def _marks(table: FittedTable) -> NDArray[np.str_]:
    return np.select([table.hits == 0, ~table.visited], ["no hits", "too few hits"], "")
