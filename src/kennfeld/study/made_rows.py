"""Rows that a run makes itself: by simulating, at a live bench, or from pressure traces.

Making them takes long, so whoever only shows them reads them from the run's table. In that file the rows have
other numbers than in the report, so the run also keeps its own numbers.
"""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes
from kennfeld.core.generated import CACHE
from kennfeld.formats.reading import read
from kennfeld.study.folder import RunFolder
from kennfeld.study.schema import Study
from kennfeld.study.stages.bench import RUNS
from kennfeld.study.stages.pressure import MEANS
from kennfeld.study.stages.simulate import SIMULATED_RUNS

NUMBERING = "record-rows.json"


class Numbering(BaseModel):
    """What a run called its rows: their source, and the number of each."""

    model_config = ConfigDict(defer_build=True)

    source: str
    rows: list[int]


def table_of_made_rows(study: Study) -> str | None:
    """The file of these rows in the run folder. None if the study makes no rows."""
    if study.pressure:
        return MEANS
    if study.data or study.logs:
        return None
    if study.simulate:
        return SIMULATED_RUNS
    return RUNS if study.bench else None


def read_made_rows(study: Study, folder: RunFolder, run_folder: Path) -> Dataset | None:
    """The rows of the run in `run_folder`, numbered as in its report. `folder` limits what may be read."""
    name = table_of_made_rows(study)
    if name is None or not folder.confine(run_folder / name).exists():
        return None
    table = read(run_folder / name)
    try:
        numbering = Numbering.model_validate_json(read_bytes(folder.confine(run_folder / CACHE / NUMBERING)))
    except (InputError, ValueError):
        return table
    if len(numbering.rows) != len(table):  # someone has edited the file
        return table
    return Dataset(table, rows=numbering.rows, source=numbering.source, faults=table.faults)
