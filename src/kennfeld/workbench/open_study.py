"""One open study: its file, its data and its last run."""

import threading
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.core.files import stamps
from kennfeld.study.preview import Preview, preview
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
        self._preview_key: object = None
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
            last_run = self.last_run
            version = (self.document.version, last_run.record.results if last_run else None)
            if self._preview is None or self._preview_key != (version, self._stamps_of(self._preview)):
                run_folder = last_run.folder.path if last_run else None
                self._preview = preview(self.path, self.root.folder, run_folder)
                self._preview_key = (version, self._stamps_of(self._preview))
            return self._preview

    def _stamps_of(self, found: Preview) -> dict[str, list[int]]:
        """Of the files that were read, and of their folders, in which a new file may match a pattern."""
        folders = {source.parent for source in (self.path, *found.inputs)}
        return stamps([*found.inputs, *folders])

    def finished(self) -> LastRun:
        """The last run; an error if there is none."""
        last_run = self.last_run
        if last_run is None:
            raise InputError("there are no results yet", remedy="run the study")
        return last_run

    def current_run(self) -> LastRun:
        """The last run; an error unless the study as it stands would give its results."""
        last_run = self.finished()
        if not last_run.is_of(self.preview.study):
            raise InputError("the study has changed since its last run", remedy="run it again")
        return last_run
