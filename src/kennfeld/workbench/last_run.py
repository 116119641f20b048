"""A study's last run, as its record in the run folder tells it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.core.archive import unpack
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, stamps
from kennfeld.core.generated import CACHE, RESULTS, digest
from kennfeld.model_files import load
from kennfeld.models.protocol import FittedModel
from kennfeld.report.serialised import ReportOut
from kennfeld.study.folder import MODEL, RunFolder
from kennfeld.study.record import (
    OPTIMISED_MAPS,
    RECORD,
    REPORT_DATA,
    RESIDUALS,
    RunRecord,
    settings_key,
    unedited,
)
from kennfeld.study.residuals import Residuals
from kennfeld.study.schema import Study


@dataclass(eq=False)
class LastRun:
    """One finished run.

    Attributes:
        home: The folder of the study.
        evidence: The `_evidence` from which it was found to be the latest run.
    """

    home: Path
    folder: RunFolder
    record: RunRecord
    evidence: object

    @classmethod
    def of(cls, path: Path, root: Path, known: "LastRun | None") -> "LastRun | None":
        """The study's latest run, or None. `known` is reused if it is that run."""
        places = _run_folders(path)
        evidence = _evidence(places)
        if known and known.evidence == evidence:
            return known
        for place in places:
            folder = RunFolder(place, root=root)
            record = _read_record(folder)
            if record is None or (place / record.study).resolve() != path.resolve():
                continue
            if known and known.folder.path == place and known.record == record:
                known.evidence = evidence
                return known
            return cls(home=path.parent, folder=folder, record=record, evidence=evidence)
        return None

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
    def model(self) -> FittedModel:
        """The run's model, unless its file was changed."""
        return load(self.unchanged_file(MODEL))

    @cached_property
    def optimised(self) -> Calibration:
        """The maps before any hand edit."""
        calibration: Calibration = unpack(self._cached(OPTIMISED_MAPS))
        return calibration

    @cached_property
    def residuals(self) -> Residuals | None:
        """The predictions of unseen rows or trips; None if the run fitted no model."""
        residuals: Residuals | None = unpack(self._cached(RESIDUALS))
        return residuals

    def _cached(self, name: str) -> bytes:
        return read_bytes(self.folder.confine(self.folder.cache / name))


def _run_folders(study: Path) -> list[Path]:
    """The folders that may hold a run of the study, the latest first.

    Besides the default, `--out` may have named another folder beside the study. A demo runs into its own.
    """
    times = {}
    for place in (study.parent, *study.parent.glob("*/")):
        with suppress(OSError):
            times[place] = (place / CACHE / RECORD).stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)


def _evidence(places: list[Path]) -> object:
    """Changes with each run into one of these folders, and with any other change to its `results.json`.

    A record counts by its bytes, since two quick runs may leave files of the same size and time.
    """
    records = {}
    for place in places:
        with suppress(OSError):
            records[place] = (place / CACHE / RECORD).read_bytes()
    return places, records, stamps(place / RESULTS for place in places)


def _read_record(folder: RunFolder) -> RunRecord | None:
    """None unless the record belongs to the results that stand in the folder."""
    try:
        results = digest(folder.confine(folder.path / RESULTS))
        record = RunRecord.model_validate_json(read_bytes(folder.confine(folder.cache / RECORD)))
    except (InputError, ValueError):
        return None
    return record if record.results == results else None
