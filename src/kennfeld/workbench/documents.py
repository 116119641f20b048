"""A study file as the page edits it: comments stay, and no other writer's change is lost."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kennfeld.core.errors import InputError, KennfeldError
from kennfeld.core.files import read_bytes, require_within, typed_path, write_atomically
from kennfeld.core.generated import digest
from kennfeld.study.schema import parse_study, study_text
from kennfeld.workbench.changes import Change, changed_text
from kennfeld.workbench.mistakes import mistakes_in
from kennfeld.workbench.root import Root

# What a study runs. The page can change none of it.
PROGRAM_KEYS = ("command", "function", "fmu", "depends_on")
_TABLES_WITH_PROGRAMS = ("simulate", "bench", "prior")
# Keys whose text never names a file.
_PROSE = ("title", "description", "reason", "unit")

MAX_UNDO_STEPS = 100
MAX_PATH_LENGTH = 250


class ConflictError(KennfeldError):
    """The file is no longer what the page has seen."""


def version_of(path: Path) -> str:
    """Changes whenever the file does."""
    return digest(path)[:16]


class Document:
    """One study file."""

    def __init__(self, root: Root, path: Path) -> None:
        self._root = root
        self.path = path
        # For each change, the file's content before it and its version after it.
        self._history: list[tuple[bytes, str]] = []

    @property
    def version(self) -> str:
        """Changes whenever the file does."""
        return version_of(self.path)

    @property
    def can_undo(self) -> bool:
        """Is the latest change to the file one of the page's?"""
        return bool(self._history) and self._history[-1][1] == self.version

    def content(self) -> dict[str, Any]:
        """The file as plain tables."""
        text = study_text(self.path)
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            parse_study(text, self.path.name)  # it explains the mistake
            raise

    def change(self, changes: Sequence[Change], version: str) -> None:
        """Make all of these changes or, if one gives a key a value that it cannot take, none."""
        self.require_version(version)
        old_content = self.content()
        old_bytes = read_bytes(self.path)
        for change in changes:
            self._refuse_outside_files(change)
        text = changed_text(study_text(self.path), changes)
        new_content = tomllib.loads(text)
        if _programs(new_content) != _programs(old_content):
            raise InputError(
                "the page cannot change a command, function or FMU", remedy="edit the study file itself"
            )
        _refuse_wrong_values(changes, new_content)
        newline = "\r\n" if b"\r\n" in old_bytes else "\n"
        write_atomically(self.path, text.replace("\r\n", "\n").replace("\n", newline).encode())
        self._history = [*self._history[-MAX_UNDO_STEPS:], (old_bytes, self.version)]

    def undo(self, version: str) -> None:
        """Take the page's last change back."""
        self.require_version(version)
        if not self.can_undo:
            raise InputError("there is nothing to undo")
        old_bytes, _ = self._history.pop()
        write_atomically(self.path, old_bytes)

    def _refuse_outside_files(self, change: Change) -> None:
        key = str(change.path[-1]) if change.path else ""
        for text in _texts(change.value, key):
            require_within(self.path.parent / typed_path(text), self._root.folder)

    def require_version(self, version: str) -> None:
        """Raise a `ConflictError` unless the file is as the page has seen it."""
        if version != self.version:
            raise ConflictError(
                f"{self.path.name} was changed on disk or in another tab. It is shown as it is now; "
                "make your change again"
            )


def _refuse_wrong_values(changes: Sequence[Change], content: dict[str, Any]) -> None:
    """A mistake in a key that was not changed does not count, or two mistakes could never be cured."""
    changed = [tuple(change.path) for change in changes]
    for mistake in mistakes_in(content):
        is_changed = any(mistake.path[: len(path)] == path for path in changed)
        if is_changed and not mistake.is_unfinished:
            raise InputError(mistake.message)


def _programs(value: Any, name: str = "") -> list[Any]:
    """Whatever the study would run, from anywhere within the value of this name."""
    found = []
    if isinstance(value, list):
        for item in value:
            found += _programs(item, name)
    if isinstance(value, dict):
        for key, item in value.items():
            if name in _TABLES_WITH_PROGRAMS and key in PROGRAM_KEYS:
                found.append((name, key, item))
            found += _programs(item, key)
    return found


def _texts(value: Any, key: str) -> Iterator[str]:
    """Every text that might name a file."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _texts(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) and key not in _PROSE and len(value) < MAX_PATH_LENGTH:
        yield value
