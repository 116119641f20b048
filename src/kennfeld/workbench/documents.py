"""A study file as the page edits it: comments stay, and no other writer's change is lost."""

import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel
from tomlkit.items import AoT

from kennfeld.core.errors import InputError, KennfeldError
from kennfeld.core.files import read_bytes, require_within, write_atomically
from kennfeld.study.schema import parse_study, study_text
from kennfeld.workbench.mistakes import mistakes_in
from kennfeld.workbench.root import Root

# What a study runs. The page can change none of it.
_PROGRAMS = ("command", "function", "fmu", "depends_on")
_TABLES_WITH_PROGRAMS = ("simulate", "bench", "prior")
# Keys whose text never names a file.
_PROSE = ("title", "description", "reason", "unit")

MAX_UNDO_STEPS = 100
MAX_PATH_LENGTH = 250


class ConflictError(KennfeldError):
    """The file is no longer what the page has seen."""


class Change(BaseModel):
    """A new value for the key at `path`. None removes it."""

    path: list[str | int]
    value: Any = None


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
        return hashlib.sha256(read_bytes(self.path)).hexdigest()[:16]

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
        self._require_version(version)
        old_content = self.content()
        old_bytes = read_bytes(self.path)
        document = tomlkit.parse(study_text(self.path))
        for change in changes:
            self._refuse_outside_files(change)
            _apply(document, change)
        text = tomlkit.dumps(document)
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
        self._require_version(version)
        if not self.can_undo:
            raise InputError("there is nothing to undo")
        old_bytes, _ = self._history.pop()
        write_atomically(self.path, old_bytes)

    def _refuse_outside_files(self, change: Change) -> None:
        key = change.path[-1] if change.path else ""
        for text in _texts(change.value, key):
            path = self.path.parent / Path(text.replace("\\", "/")).expanduser()
            require_within(path, self._root.folder)

    def _require_version(self, version: str) -> None:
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
            if name in _TABLES_WITH_PROGRAMS and key in _PROGRAMS:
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


def _apply(document: tomlkit.TOMLDocument, change: Change) -> None:
    if not change.path:
        raise InputError("a change needs the key that it changes")
    *parents, key = change.path
    table: Any = document
    for depth, name in enumerate(parents):
        if not isinstance(table.get(name), dict):
            if change.value is None:
                return
            table[name] = tomlkit.inline_table() if depth else tomlkit.table()
        table = table[name]
    if change.value is None:
        table.pop(key, None)
    elif isinstance(table.get(key), list) and isinstance(change.value, list):
        _patch(table[key], change.value)
    elif isinstance(change.value, dict) and not parents:
        table[key] = _section(change.value)
    else:
        table[key] = _item(change.value)


def _patch(items: Any, wanted: list[Any]) -> None:
    """Change only the items that differ, so that the others keep their comments.

    It works from the end, so that the positions of the items still to be changed stay as they are.
    """
    make = _section if isinstance(items, AoT) else _item
    matcher = SequenceMatcher(None, _comparable(items.unwrap()), _comparable(wanted), autojunk=False)
    for action, old_start, old_end, new_start, new_end in reversed(matcher.get_opcodes()):
        if action == "equal":
            continue
        old_count = old_end - old_start
        new_count = new_end - new_start
        for offset in reversed(range(max(old_count, new_count))):
            if offset >= new_count:
                del items[old_start + offset]
            elif offset >= old_count:
                items.insert(old_end, make(wanted[new_start + offset]))
            else:
                items[old_start + offset] = make(wanted[new_start + offset])


def _comparable(items: list[Any]) -> list[str]:
    return [json.dumps(item, sort_keys=True, default=str) for item in items]


def _section(content: dict[str, Any]) -> Any:
    section = tomlkit.table()
    section.update({key: _item(value) for key, value in content.items() if value is not None})
    return section


def _item(value: Any) -> Any:
    """Tables within a section stay on their line, so that a change never adds a heading."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(item) for key, item in value.items() if item is not None})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(_item(item) for item in value if item is not None)
        return array
    return tomlkit.item(value)
