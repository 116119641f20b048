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
from kennfeld.workbench.root import Root

# What a study runs. The page can change none of it.
_PROGRAMS = ("command", "function", "fmu", "depends_on")
_PROSE = ("title", "description", "reason", "unit")
_MOST_UNDONE = 100


class ConflictError(KennfeldError):
    """The file is no longer what the page has seen."""


class Change(BaseModel):
    """A new value for the key at `path`. None removes it."""

    path: list[str]
    value: Any = None


class Document:
    """One study file."""

    def __init__(self, root: Root, path: Path) -> None:
        self._root, self.path = root, path
        self._history: list[tuple[bytes, str]] = []

    @property
    def version(self) -> str:
        return hashlib.sha256(read_bytes(self.path)).hexdigest()[:16]

    @property
    def can_undo(self) -> bool:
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
        """Make all of these changes or, if the result is no valid study, none."""
        self._require(version)
        before, old = self.content(), read_bytes(self.path)
        document = tomlkit.parse(study_text(self.path))
        for change in changes:
            for text in _texts(change.value, change.path[-1] if change.path else ""):
                require_within(
                    self.path.parent / Path(text.replace("\\", "/")).expanduser(), self._root.folder
                )
            _apply(document, change)
        text = tomlkit.dumps(document)
        parse_study(text, self.path.name)
        if _programs(tomllib.loads(text)) != _programs(before):
            raise InputError("the page cannot change a command, function or FMU; edit the study file itself")
        text = text.replace("\r\n", "\n").replace("\n", "\r\n" if b"\r\n" in old else "\n")
        write_atomically(self.path, text.encode())
        self._history = [*self._history[-_MOST_UNDONE:], (old, self.version)]

    def undo(self, version: str) -> None:
        """Take the page's last change back."""
        self._require(version)
        if not self.can_undo:
            raise InputError("there is nothing to undo")
        write_atomically(self.path, self._history.pop()[0])

    def _require(self, version: str) -> None:
        if version != self.version:
            raise ConflictError(
                f"{self.path.name} was changed on disk or in another tab. It is shown as it is now; "
                "make your change again"
            )


def _programs(content: dict[str, Any]) -> list[Any]:
    section = content.get("simulate")
    return [section.get(key) if isinstance(section, dict) else None for key in _PROGRAMS]


def _texts(value: Any, key: str) -> Iterator[str]:
    """Every text that might name a file."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _texts(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) and key not in _PROSE and len(value) < 250:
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
    else:
        table[key] = (
            _item(change.value) if parents or not isinstance(change.value, dict) else _section(change.value)
        )


def _patch(items: Any, wanted: list[Any]) -> None:
    """Change only the items that differ, so that the others keep their comments."""
    old, new = (
        [json.dumps(item, sort_keys=True, default=str) for item in side] for side in (items.unwrap(), wanted)
    )
    make = _section if isinstance(items, AoT) else _item
    for action, start, end, first, last in reversed(SequenceMatcher(None, old, new, False).get_opcodes()):
        for step in reversed(range(max(end - start, last - first) if action != "equal" else 0)):
            if first + step >= last:
                del items[start + step]
            elif start + step >= end:
                items.insert(end, make(wanted[first + step]))
            else:
                items[start + step] = make(wanted[first + step])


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
