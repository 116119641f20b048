"""The files beside a simulator. Any of them could be a parameter file or a script that it reads."""

import hashlib
import os
import sys
import tomllib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from kennfeld.core.generated import PREVIOUS, RECORD, is_run_folder, recorded

MAX_FILES = 5000
_MAX_HASHED_BYTES = 16 << 20  # a larger file is known by its size and time, which are quicker to read
_TOOL_FOLDERS = ("__pycache__", "node_modules")
_TOOL_FILES = (
    RECORD,
    "*.log",
    "nohup.out",
    "*.partial",
    "*.ipynb",
    "*~",
    "~$*",
    ".*.sw?",
    ".~lock.*",
    ".DS_Store",
)
_SIMULATOR_KEYS = {"engine", "function", "command", "fmu"}


@dataclass(frozen=True)
class Neighbours:
    """The files in and below a simulator's folders, without studies, results and the files of tools.

    Attributes:
        base: The study's folder, absolute. Files are named relative to it.
        folders: Where to look.
        known: Files and folders that are accounted for otherwise: the simulator's code, and the store.
        patterns: Names or patterns of the files and folders that the user has declared irrelevant.
    """

    base: Path
    folders: tuple[Path, ...] = ()
    known: frozenset[Path] = frozenset()
    patterns: tuple[str, ...] = ()

    def names(self) -> list[str]:
        """Up to `MAX_FILES` of them, nearest first."""
        found: dict[str, None] = {}
        for path in self._walk():
            if len(found) == MAX_FILES:
                break
            found[self._name(path)] = None
        return list(found)

    def fingerprints(self) -> dict[str, str]:
        """For each, a text that changes when its content does."""
        return {name: fingerprint(self.base / name) for name in self.names()}

    def is_declared_irrelevant(self, name: str) -> bool:
        """Does a pattern match this name, or a folder above it?"""
        places = [name, *(parent.as_posix() for parent in Path(name).parents[:-1])]
        return any(fnmatch(place, pattern) for place in places for pattern in self.patterns)

    def _name(self, path: Path) -> str:
        try:
            return Path(os.path.relpath(path, self.base)).as_posix()
        except ValueError:  # on another drive
            return path.as_posix()

    def _walk(self) -> Iterator[Path]:
        """Breadth first, and through each folder once, however many links lead to it."""
        known = {os.path.realpath(path) for path in (*self.known, *_calling_script())}
        visited = set()
        pending = deque(self.folders)
        while pending:
            folder = pending.popleft()
            real_folder = os.path.realpath(folder)
            if real_folder in visited:
                continue
            visited.add(real_folder)
            generated = recorded(folder)
            for path in _entries(folder):
                if os.path.realpath(path) in known or self.is_declared_irrelevant(self._name(path)):
                    continue
                with suppress(OSError):
                    if path.is_dir() and _may_hold_sources(path):
                        pending.append(path)
                    elif path.is_file() and path.name not in generated and _may_be_a_source(path):
                        yield path


def fingerprint(path: Path) -> str:
    """The hash of a file's content; empty if it cannot be read."""
    try:
        status = path.stat()
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    except OSError:
        return ""


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _may_hold_sources(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _TOOL_FOLDERS:
        return False
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
        return False
    holds_earlier_results = folder.name == PREVIOUS and (folder.parent / RECORD).exists()
    return not holds_earlier_results and not is_run_folder(folder)


def _may_be_a_source(file: Path) -> bool:
    if any(fnmatch(file.name, pattern) for pattern in _TOOL_FILES):
        return False
    return not _is_our_output_stream(file) and not _is_study(file)


def _is_our_output_stream(file: Path) -> bool:
    """As after `kennfeld run study.toml > progress.txt`."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(file.stat(), os.fstat(descriptor)):
                return True
    return False


def _is_study(file: Path) -> bool:
    """Several studies often share one simulator, and its folder."""
    if file.suffix == ".toml":
        with suppress(ValueError):
            section = tomllib.loads(file.read_text("utf-8-sig")).get("simulate")
            return isinstance(section, dict) and not _SIMULATOR_KEYS.isdisjoint(section)
    return False


def _calling_script() -> list[Path]:
    """In Python, the user's script stands where the study file does."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return [Path(script)] if script else []
