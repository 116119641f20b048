"""Short names for files, in study files, records and reports."""

import os
from collections.abc import Sequence
from pathlib import Path


def relative_name(path: Path, folder: Path) -> str:
    """The name by which the file is found from this folder."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on Windows, the file is on another drive
        return path.resolve().as_posix()


def distinct_name(path: Path, paths: Sequence[Path]) -> str:
    """The file's name, with as many of its folders as tell it from the other `paths`."""
    depth = 1
    while any(other != path and other.parts[-depth:] == path.parts[-depth:] for other in paths):
        depth += 1
    return Path(*path.parts[-depth:]).as_posix()
