"""One open study: its file, its data and its last run."""

import threading
from pathlib import Path
from typing import Any

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.study.folder import MAP_FILES
from kennfeld.study.preview import Preview, preview
from kennfeld.study.schema import Study
from kennfeld.workbench.documents import Document
from kennfeld.workbench.results import Results
from kennfeld.workbench.root import Root


class OpenStudy:
    """Everything is read anew when its file has changed.

    Attributes:
        lock: Held while the file is changed.
    """

    def __init__(self, root: Root, path: Path) -> None:
        self.root, self.path, self.document, self.lock = root, path, Document(root, path), threading.RLock()
        self._preview: tuple[Any, Preview] | None = None
        self._results: Results | None = None

    @property
    def results(self) -> Results | None:
        self._results = Results.of(self.path, self.root.folder, self._results)
        return self._results

    @property
    def preview(self) -> Preview:
        def key(found: Preview) -> Any:
            stamps = [source.stat().st_mtime_ns if source.exists() else None for source in found.inputs]
            return self.document.version, stamps, (results := self.results) and results.view["results"]

        with self.lock:
            if self._preview is None or self._preview[0] != key(self._preview[1]):
                found = preview(self.path, self.root.folder)
                self._preview = key(found), found
            return self._preview[1]

    def state(self) -> dict[str, Any]:
        """What every view needs."""
        with self.lock:
            version, content, found, results = (
                self.document.version,
                self.document.content(),
                self.preview,
                self.results,
            )
        numeric = [c for c, _ in found.data.items() if found.data.is_numeric(c.name)] if found.data else []
        view = results.view if results else {}
        return {
            "name": self.root.name(self.path),
            "version": version,
            "study": content,
            "can_undo": self.document.can_undo,
            "problem": found.problem,
            "channels": numeric,
            "run": view.get("results"),
            "current": bool(results and results.is_of(found.study)),
            "overview": view.get("overview"),
            "files": list(view.get("files", ())),
            "optimum": view.get("optimum"),
        }

    def data(self) -> tuple[Dataset, Study]:
        found = self.preview
        if found.data is None or found.study is None:
            raise InputError(found.problem or "there are no data yet; run the study")
        return found.data, found.study

    def finished(self) -> Results:
        if (results := self.results) is None:
            raise InputError("there are no results yet; run the study")
        return results

    def maps(self) -> tuple[Calibration, Calibrate]:
        """The last run's maps, with the hand edits as they stand now."""
        results, found = self.finished(), self.preview
        if not (
            results.view["has_maps"] and found.calibrate and results.is_of(found.study, but_for_edits=True)
        ):
            raise InputError("the maps do not belong to the study as it stands; run it")
        return results.calibration(found.calibrate), found.calibrate

    def download(self, name: str) -> bytes:
        """A result, but never one that the study as it stands would not give."""
        results = self.finished()
        if not results.is_of(self.preview.study):
            what = "maps, which are audited when they are written" if name in MAP_FILES else "files"
            raise InputError(f"the study has changed since its last run; run it to get its {what}")
        return results.content(name)
