"""Replacing generated files without losing a user's edits.

Each folder that kennfeld writes into gets a small record with the hash of every file as it was written.
A file that still has that hash may be replaced. Any other is first moved to `previous/`, under a name
that nothing ever overwrites or deletes. So a lost record costs only some needless copies.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, write_atomically

RECORD = ".kennfeld.json"
PREVIOUS = "previous"
KEPT = ".kept-"
# What makes a folder a run folder.
CACHE = ".cache"
RESULTS = "results.json"


def digest(path: Path) -> str:
    """The file's SHA-256."""
    return hashlib.sha256(read_bytes(path)).hexdigest()


def recorded(folder: Path) -> dict[str, str]:
    """The hash with which each generated file in this folder was written."""
    with suppress(InputError, ValueError, AttributeError, OSError):
        if (folder / RECORD).is_file():
            return dict(json.loads(read_bytes(folder / RECORD)).items())
    return {}


def record(folder: Path, hashes: Mapping[str, str]) -> None:
    """Add files to the folder's record, and drop those that are gone."""
    standing = {name: content for name, content in recorded(folder).items() if (folder / name).is_file()}
    with suppress(InputError):  # the files are in place, and without a record they are merely kept
        write_atomically(folder / RECORD, json.dumps(standing | dict(hashes), indent=1).encode())


def is_run_folder(folder: Path) -> bool:
    """Has a study been run into this folder?"""
    with suppress(OSError):
        marks = (folder / CACHE / "lock", folder / CACHE / "published.json")
        has_results = (folder / RESULTS).is_file() and (folder / "report.html").is_file()
        return has_results or any(mark.exists() for mark in marks)
    return False


def kept_path(path: Path, folder: Path) -> Path:
    """Where a file in or below `folder` goes to be kept for good."""
    name = f"{path.stem}{KEPT}{digest(path)[:8]}{path.suffix}"
    return folder / PREVIOUS / path.parent.relative_to(folder) / name


def refuse_foreign(paths: Sequence[Path], is_generated: Callable[[Path], bool], complaint: str) -> None:
    """Raise if one of these places is taken by something that is not kennfeld's, even in edited form."""
    for path in paths:
        if path.exists() and not is_generated(path):
            raise InputError(f"{path} {complaint}")


def write_generated(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write all of these files into the folder, or none. Returns where edited ones were moved to."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    known = recorded(folder)
    staging = folder / f".{uuid.uuid4().hex}.partial"
    moves = []
    kept = []
    for name in files:
        path = folder / name
        if path.is_file() and digest(path) in (known.get(name), hashes[name]):
            moves.append((path, staging / PREVIOUS / name))
        elif path.is_file():
            kept.append(kept_path(path, folder))
            moves.append((path, kept[-1]))
        moves.append((staging / name, path))
    try:
        for name, content in files.items():
            write_atomically(staging / name, content, shown_as=folder / name)
        move_all_or_none(moves)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    record(folder, hashes)
    return kept


def move_all_or_none(moves: Sequence[tuple[Path, Path]]) -> None:
    """Move each file to its target. After an error or Ctrl-C, those that were moved are put back."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    except BaseException as error:
        for source, target in reversed(begun):
            if not source.exists():
                with suppress(OSError):
                    target.replace(source)
        if isinstance(error, OSError):
            raise InputError(
                f"{error.filename}: cannot be moved ({error.strerror})", remedy="close it, and try again"
            ) from None
        raise
