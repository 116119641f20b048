"""A study's last run, as its record in the run folder tells it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.core.archive import unpack
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes
from kennfeld.core.generated import RESULTS, digest
from kennfeld.model_files import load
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.report.serialised import ReportOut
from kennfeld.study.folder import MODEL, RunFolder
from kennfeld.study.record import OPTIMISED_MAPS, RECORD, REPORT_DATA, RunRecord, settings_key, unedited
from kennfeld.study.runner import default_folder
from kennfeld.study.schema import Study


@dataclass(eq=False)
class LastRun:
    """One finished run.

    Attributes:
        home: The folder of the study.
    """

    home: Path
    folder: RunFolder
    record: RunRecord

    @classmethod
    def of(cls, path: Path, root: Path, known: "LastRun | None") -> "LastRun | None":
        """The run in the study's run folder, or None. `known` is reused if it is that run."""
        folder = RunFolder(default_folder(path), root=root)
        try:
            results = digest(folder.confine(folder.path / RESULTS))
            record = RunRecord.model_validate_json(read_bytes(folder.confine(folder.cache / RECORD)))
        except (InputError, ValueError):
            return None
        if record.results != results:
            # A run is between its files and its record, or the record is of an earlier run.
            return None
        if known and known.record == record:
            return known
        return cls(path.parent, folder, record)

    def is_of(self, study: Study | None, *, but_for_edits: bool = False) -> bool:
        """Would a run of this study give these results?"""
        if study is None or not self.record.has_same_inputs(self.home):
            return False
        if but_for_edits:
            return self.record.unedited_settings == settings_key(unedited(study))
        return self.record.settings == settings_key(study)

    def unchanged_file(self, name: str) -> Path:
        """One of the run's files, if it is as the run wrote it."""
        if name not in self.record.hashes:
            raise InputError(f"the last run wrote no {name}")
        path = self.folder.confine(self.folder.path / name)
        if digest(path) != self.record.hashes[name]:
            raise InputError(f"{name} was changed after the run", remedy="run the study again")
        return path

    @cached_property
    def report(self) -> ReportOut:
        """The run's report."""
        return ReportOut.model_validate_json(self._cached(REPORT_DATA))

    @cached_property
    def model(self) -> Model | DynamicModel:
        """The run's model, unless its file was changed."""
        model: Model | DynamicModel = load(self.unchanged_file(MODEL))
        return model

    @cached_property
    def optimised(self) -> Calibration:
        """The maps before any hand edit."""
        calibration: Calibration = unpack(self._cached(OPTIMISED_MAPS))
        return calibration

    def _cached(self, name: str) -> bytes:
        return read_bytes(self.folder.confine(self.folder.cache / name))
