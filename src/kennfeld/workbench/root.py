"""The one folder whose files the page may touch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath

from kennfeld.core.errors import InputError
from kennfeld.core.files import require_within
from kennfeld.formats.registry import DATASET_READERS, MEASUREMENT_ENDINGS
from kennfeld.study.folder import MODEL

DATASET_ENDINGS = tuple(DATASET_READERS)
MODEL_ENDING = ".kfm"
KNOWN_ENDINGS = (*MEASUREMENT_ENDINGS, *DATASET_ENDINGS, MODEL_ENDING, ".dbc", ".a2l")
MAX_FOLDER_DEPTH = 4
MAX_LISTED_FILES = 500
MAX_NAME_LENGTH = 150


@dataclass(frozen=True)
class Root:
    """A folder, with its symbolic links resolved."""

    folder: Path

    def path(self, name: str | Path) -> Path:
        """The file of this relative name. It must lie within, wherever any link leads."""
        path = self.folder / name
        require_within(path, self.folder)
        return Path(os.path.normpath(path))

    def name(self, path: Path) -> str:
        """The relative name of this file."""
        return path.relative_to(self.folder).as_posix()

    def study(self, name: str) -> Path:
        """The study file of this relative name."""
        path = self.path(name)
        if path.suffix != ".toml":
            raise InputError(f"{name} is no study file", remedy="choose one that ends in .toml")
        return path

    def unused(self, folder: Path, name: str) -> Path:
        """A new file of this name in `folder`, numbered if the name is taken."""
        wanted = Path(PureWindowsPath(name).name.lstrip(". "))
        if not wanted.stem or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError("that cannot be the name of a file", remedy="rename it")
        path = folder / wanted
        number = 1
        while os.path.lexists(path):
            number += 1
            path = folder / f"{wanted.stem}-{number}{wanted.suffix}"
        return self.path(path)

    def files(self) -> list[str]:
        """Studies, data and datasets. Of a run folder, only the model is listed."""
        return sorted(islice(self._walk(self.folder, 0), MAX_LISTED_FILES))

    def _walk(self, folder: Path, depth: int) -> Iterator[str]:
        if not os.access(folder, os.R_OK | os.X_OK):
            return
        for path in sorted(folder.iterdir()):
            if path.name.startswith((".", "~$")) or path.is_symlink() or path.name == "pyproject.toml":
                continue
            if path.is_dir():
                if path.name.endswith("-run"):
                    if os.path.lexists(path / MODEL):
                        yield self.name(path / MODEL)
                elif depth < MAX_FOLDER_DEPTH and not os.path.lexists(path / "pyvenv.cfg"):
                    yield from self._walk(path, depth + 1)
            elif path.suffix.lower() in (".toml", *KNOWN_ENDINGS):
                yield self.name(path)
