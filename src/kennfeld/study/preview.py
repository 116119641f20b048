"""A study's data and its first mistake, found without running it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.progress import silent
from kennfeld.formats.reading import read
from kennfeld.study import calibrating, measurements
from kennfeld.study.folder import RunFolder
from kennfeld.study.job import Job
from kennfeld.study.result import Result
from kennfeld.study.runner import CHECKS, default_folder
from kennfeld.study.schema import Study
from kennfeld.study.study_file import load_study


@dataclass(frozen=True, eq=False)
class Preview:
    """As far as the study could be followed.

    Attributes:
        data: The measurements; or the rows of the last run, where a stage makes them.
        calibrate: That section, with its files found.
        inputs: The files that were read.
    """

    study: Study | None = None
    data: Dataset | None = None
    calibrate: Calibrate | None = None
    problem: str = ""
    inputs: list[Path] = field(default_factory=list)


def preview(path: Path, root: Path) -> Preview:
    """Read the data and make the checks that precede the fit. Only files within `root` are read."""
    try:
        study = load_study(path)
    except InputError as error:
        return Preview(problem=str(error))
    folder = RunFolder(default_folder(path), root=root)
    job, found = (
        Job(study, path, folder, silent, Result("", folder.path)),
        Preview(study, inputs=folder.inputs),
    )
    try:
        made = folder.path / ("pressure.csv" if study.pressure else "simulated.csv")
        if study.pressure or not study.data:
            folder.confine(made)
            job.result.data = read(made) if made.exists() and (study.pressure or study.simulate) else None
        else:
            measurements.read_data(job)
        found = replace(found, calibrate=calibrating.map_settings(job))
        for check in CHECKS if job.result.data is not None else ():
            check(job)
    except InputError as error:
        found = replace(found, problem=str(error))
    return replace(found, data=job.result.data)
