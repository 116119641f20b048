"""The one folder whose files the page may touch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path, PureWindowsPath

from kennfeld.core.errors import InputError
from kennfeld.core.files import require_within

DATA_ENDINGS = (
    ".csv", ".txt", ".tsv", ".dat", ".msl", ".xlsx", ".xlsm", ".xls", ".ods", ".mf4", ".mdf", ".mat", ".tdms",
    ".parquet", ".blf", ".asc",
)  # fmt: skip
DATASET_ENDINGS = (".dcm", ".cdfx", ".dbc")
_DEEPEST, _MOST_LISTED = 4, 500


@dataclass(frozen=True)
class Root:
    """A folder, with its symbolic links resolved."""

    folder: Path

    def path(self, name: str | Path) -> Path:
        """The file of this relative name. It must lie within, wherever any link leads."""
        require_within(path := self.folder / name, self.folder)
        return Path(os.path.normpath(path))

    def name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def study(self, name: str) -> Path:
        if (path := self.path(name)).suffix != ".toml":
            raise InputError(f"{name} is no study file; choose one that ends in .toml")
        return path

    def unused(self, folder: Path, name: str) -> Path:
        """A new file of this name in `folder`, numbered if the name is taken."""
        wanted = Path(PureWindowsPath(name).name.lstrip(". "))
        if not wanted.stem or not name.isprintable() or len(name) > 150:
            raise InputError("that cannot be the name of a file; rename it")
        names = (f"{wanted.stem}{f'-{number}' * (number > 1)}{wanted.suffix}" for number in count(1))
        return self.path(next(folder / name for name in names if not os.path.lexists(folder / name)))

    def files(self) -> list[str]:
        """Studies, data and datasets, without those in run folders."""
        return sorted(islice(self._walk(self.folder, 0), _MOST_LISTED))

    def _walk(self, folder: Path, depth: int) -> Iterator[str]:
        for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else ():
            if path.name.startswith((".", "~$")) or path.is_symlink() or path.name == "pyproject.toml":
                continue
            if path.is_dir():
                is_ours = path.name.endswith("-run") or (path / "pyvenv.cfg").exists()
                yield from () if is_ours or depth == _DEEPEST else self._walk(path, depth + 1)
            elif path.suffix.lower() in (".toml", *DATA_ENDINGS, *DATASET_ENDINGS):
                yield self.name(path)
