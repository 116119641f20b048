"""A study's data and its first mistake, found without running it."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.progress import silent
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.study.folder import RunFolder
from kennfeld.study.rows import StudyRows, read_rows
from kennfeld.study.runner import CHECKS, default_folder, make_job
from kennfeld.study.schema import Study, load_study, study_text
from kennfeld.study.stage import Job, Pipeline, latest
from kennfeld.study.stages.ecu import read_ecu

# What decides a study's rows and sweeps.
_SECTIONS_OF_ROWS = ("data", "logs", "pressure", "simulate", "bench", "ecu", "channels", "sweeps")


@dataclass(frozen=True, eq=False)
class Preview:
    """As far as the study could be followed.

    Attributes:
        study: None if the file is no valid study, as when it is unfinished. It may still have `rows`.
        rows: The measurements; or the rows of the last run, where a stage makes them.
        sweeps: Those of `[sweeps]`, with their curves.
        calibrate: That section, with its files found.
        problem: The first mistake.
        inputs: The files that were read.
    """

    study: Study | None = None
    rows: StudyRows | None = None
    sweeps: FittedSweeps | None = None
    calibrate: Calibrate | None = None
    problem: str = ""
    inputs: list[Path] = field(default_factory=list)

    @property
    def data(self) -> Dataset | None:
        """The rows, with the study's `[channels]`."""
        return self.rows.data if self.rows else None


def preview(path: Path, root: Path, run_folder: Path | None = None) -> Preview:
    """Read the data and make the checks that precede the fit. Only files within `root` are read.

    Args:
        run_folder: Of the last run, for the rows that a stage made. Default: the study's usual one.
    """
    problems = []
    study = None
    try:
        study = load_study(path)
    except InputError as error:
        problems.append(str(error))
    settings = study or _valid_sections_of_rows(path)
    job = make_job(settings, path, RunFolder(default_folder(path), root=root), silent)
    pipeline = Pipeline([job, *settings.sections])

    try:
        pipeline.run([read_ecu])
    except InputError as error:
        problems.append(str(error))
    rows = None
    try:
        rows = read_rows(latest(Job, pipeline.results) or job, settings, run_folder or job.folder.path)
    except InputError as error:
        problems.append(str(error))
    if rows and rows.problem:
        problems.append(rows.problem)

    calibrate = None
    if study and not problems:
        if rows and rows.measurements:
            pipeline.results.append(rows.measurements)
        try:
            if study.calibrate:
                calibrate = study.calibrate.with_paths(job.input)
            pipeline.run(CHECKS)
        except InputError as error:
            problems.append(str(error))

    sweeps = latest(FittedSweeps, pipeline.results)
    if sweeps is None and settings.sweeps and rows:
        with suppress(InputError):  # the checks report it, once they get that far
            sweeps = settings.sweeps.fit(rows.data)
    return Preview(
        study=study,
        rows=rows,
        sweeps=sweeps,
        calibrate=calibrate,
        problem=problems[0] if problems else "",
        inputs=job.folder.inputs,
    )


def _valid_sections_of_rows(path: Path) -> Study:
    """Of a study that has a mistake, those sections that give rows and are valid by themselves."""
    try:
        document = tomllib.loads(study_text(path))
    except (InputError, tomllib.TOMLDecodeError, RecursionError):
        document = {}
    sections = {}
    for name in _SECTIONS_OF_ROWS:
        if name in document:
            with suppress(InputError, ValidationError):
                section_type = TypeAdapter(Study.model_fields[name].annotation)
                sections[name] = section_type.validate_python(document[name])
    return Study.model_construct(**sections)
