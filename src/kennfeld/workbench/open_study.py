"""One open study: its file, its data and its last run."""

import threading
from pathlib import Path

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes
from kennfeld.study.folder import MAP_FILES
from kennfeld.study.preview import Preview, preview
from kennfeld.study.schema import Study
from kennfeld.workbench.documents import Document
from kennfeld.workbench.last_run import LastRun
from kennfeld.workbench.root import Root


class OpenStudy:
    """Everything is read anew when its file has changed.

    Attributes:
        lock: Held while the file is changed.
    """

    def __init__(self, root: Root, path: Path) -> None:
        self.root = root
        self.path = path
        self.document = Document(root, path)
        self.lock = threading.RLock()
        self._preview: Preview | None = None
        self._preview_version: object = None
        self._last_run: LastRun | None = None

    @property
    def last_run(self) -> LastRun | None:
        """None if the study has not been run."""
        self._last_run = LastRun.of(self.path, self.root.folder, self._last_run)
        return self._last_run

    @property
    def preview(self) -> Preview:
        """The study's data and its first mistake."""
        with self.lock:
            if self._preview is None or self._preview_version != self._version_of(self._preview):
                last_run = self.last_run
                run_folder = last_run.folder.path if last_run else None
                self._preview = preview(self.path, self.root.folder, run_folder)
                self._preview_version = self._version_of(self._preview)
            return self._preview

    def _version_of(self, found: Preview) -> object:
        """Changes with the study, with a file that it reads, and with each run."""
        times = [source.stat().st_mtime_ns if source.exists() else None for source in found.inputs]
        last_run = self.last_run
        return self.document.version, times, last_run.record.results if last_run else None

    def data(self) -> tuple[Dataset, Study]:
        """The rows and the study; an error if there are no rows yet."""
        found = self.preview
        if found.data is None or found.study is None:
            raise InputError(found.problem or "there are no data yet; run the study")
        return found.data, found.study

    def finished(self) -> LastRun:
        """The last run; an error if there is none."""
        last_run = self.last_run
        if last_run is None:
            raise InputError("there are no results yet", remedy="run the study")
        return last_run

    def download(self, name: str) -> bytes:
        """A result, but never one that the study as it stands would not give."""
        return read_bytes(self.current_file(name))

    def current_file(self, name: str) -> Path:
        """The last run's file of this name, if it is what the study would give now."""
        last_run = self.finished()
        if not last_run.is_of(self.preview.study):
            what = "maps, which are audited when they are written" if name in MAP_FILES else "files"
            raise InputError("the study has changed since its last run", remedy=f"run it to get its {what}")
        return last_run.unchanged_file(name)
