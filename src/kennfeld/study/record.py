"""What a run leaves in its cache, so that the workbench can show it and tell whether it is still current.

Every run writes the record, whether it was started from Python, the command line or the workbench.
File names in it are relative to the study, so it stays true when both are moved together.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from kennfeld.core.archive import pack
from kennfeld.core.errors import InputError
from kennfeld.core.files import stamps, write_atomically
from kennfeld.core.generated import RESULTS, recorded
from kennfeld.core.store import content_key
from kennfeld.formats.prepare.combining import find_files
from kennfeld.report.page import Overview
from kennfeld.report.serialised import FileOut, OverviewOut, ReportOut
from kennfeld.study.file_names import relative_name
from kennfeld.study.made_rows import NUMBERING, Numbering, table_of_made_rows
from kennfeld.study.residuals import residuals_of
from kennfeld.study.result import Result
from kennfeld.study.schema import Study
from kennfeld.study.stage import Job, latest
from kennfeld.study.stages.data import Measurements

RECORD = "record.json"
REPORT_DATA = "record-report.json"
OPTIMISED_MAPS = "record-maps.zip"
RESIDUALS = "record-residuals.zip"

# The sections of the report that a hand edit of the maps makes out of date.
_ABOUT_THE_MAPS = ("calibration", "true_loss", "true_cycles")


class RunRecord(BaseModel):
    """One finished run.

    Attributes:
        study: The study file, relative to the run folder.
        results: The hash of its `results.json`, which identifies the run.
        settings: The `settings_key` of its study.
        unedited_settings: The same without the maps' hand edits.
        inputs: The size and the time of each file that it read.
        patterns: The names or patterns by which it found several of them.
        hashes: Of each file that it wrote.
        cautions_beside_maps: Those of the data, the model and so on, which hold for edited maps too.
        optima: The inputs of the chosen optimum, at each operating point that has one.
        has_maps: Did it optimise maps?
    """

    model_config = ConfigDict(defer_build=True)

    study: str
    results: str
    settings: str
    unedited_settings: str
    inputs: dict[str, list[int]]
    patterns: list[str]
    hashes: dict[str, str]
    files: list[FileOut]
    overview: OverviewOut
    cautions_beside_maps: list[str]
    optima: list[list[float]]
    has_maps: bool

    def has_same_inputs(self, home: Path) -> bool:
        """Would a study in the folder `home` read the same files, with the same content?"""
        try:
            matching = {relative_name(path, home) for path in find_files(self.patterns, home)}
        except InputError:
            return False
        now = stamps(home / name for name in self.inputs)
        return matching <= self.inputs.keys() and list(now.values()) == list(self.inputs.values())


def write_record(job: Job, study: Study, result: Result, report: ReportOut) -> None:
    """Record a run whose files have been published."""
    folder = job.folder
    hashes = recorded(folder.path)
    inputs = [path for path in folder.inputs if path != job.path]
    optima = result.optimisation.optima if result.optimisation else []
    beside_maps = [section for section in result.sections if section.key not in _ABOUT_THE_MAPS]
    record = RunRecord(
        study=relative_name(job.home / job.name, folder.path),
        results=hashes.get(RESULTS, ""),
        settings=settings_key(study),
        unedited_settings=settings_key(unedited(study)),
        inputs={relative_name(path, job.home): folder.stamps[str(path)] for path in inputs},
        patterns=folder.patterns,
        hashes={file.name: hashes.get(file.name, "") for file in result.files},
        files=report.files,
        overview=report.overview,
        cautions_beside_maps=list(Overview.of(beside_maps).cautions),
        optima=[optimum.x[optimum.chosen].tolist() for optimum in optima if len(optimum.x)],
        has_maps=result.optimised is not None,
    )
    measurements = latest(Measurements, result.results)
    # The record comes last. Without it, the workbench merely asks for another run.
    with suppress(InputError):
        if result.optimised:
            write_atomically(folder.cache / OPTIMISED_MAPS, pack(result.optimised))
        if measurements and table_of_made_rows(study):
            numbering = Numbering(source=measurements.data.source, rows=measurements.data.rows.tolist())
            write_atomically(folder.cache / NUMBERING, numbering.model_dump_json().encode())
        write_atomically(folder.cache / RESIDUALS, pack(residuals_of(result.results)))
        write_atomically(folder.cache / REPORT_DATA, report.model_dump_json().encode())
        write_atomically(folder.cache / RECORD, record.model_dump_json().encode())


def settings_key(study: Study) -> str:
    """Changes with any setting, and with the version of kennfeld, but not with comments or layout."""
    # A section without a seed of its own takes that of the study, so it matters which keys are given.
    return content_key(study, [section.model_fields_set for section in study.sections])


def unedited(study: Study) -> Study:
    """The study without the hand edits of its maps."""
    if study.calibrate is None:
        return study
    return study.model_copy(update={"calibrate": study.calibrate.unedited()})
