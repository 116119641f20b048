"""Changes to a TOML document that leave its comments and its layout alone."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import tomlkit
from pydantic import BaseModel
from tomlkit.container import OutOfOrderTableProxy
from tomlkit.items import AoT, InlineTable, Table

from kennfeld.core.errors import InputError


class Change(BaseModel):
    """A new value for the key at `path`, in which a number is a position in a list.

    Attributes:
        value: None removes the key.
        new_name: In place of a value: the key gets this name, and keeps its place and its comment.
    """

    path: list[str | int]
    value: Any = None
    new_name: str | None = None


def changed_text(text: str, changes: Sequence[Change]) -> str:
    """The TOML with these changes. It is read back, since a key in the wrong table would go unnoticed."""
    document = tomlkit.parse(text)
    for change in changes:
        _apply(document, change)
    changed = tomlkit.dumps(document)
    with suppress(tomllib.TOMLDecodeError):
        if _without_empty_tables(tomllib.loads(changed)) == _without_empty_tables(document.unwrap()):
            return changed
    raise InputError(
        "this change does not fit the way that the study file is laid out",
        remedy="make it in the file itself",
    )


def _without_empty_tables(value: Any) -> Any:
    """A table that is written as dotted keys goes with the last of them."""
    if not isinstance(value, dict):
        return _comparable([value])
    pruned = {key: _without_empty_tables(item) for key, item in value.items()}
    return {key: item for key, item in pruned.items() if item != {}}


def _apply(document: tomlkit.TOMLDocument, change: Change) -> None:
    """Make the change in place. Tables on the way to its key are added as they are needed."""
    if not change.path or not isinstance(change.path[0], str):
        raise InputError("a change needs the key that it changes")
    parent = _parent_of(document, change.path, create=change.value is not None)
    key = change.path[-1]
    if parent is None:
        return
    adds_key = change.new_name is not None or (change.value is not None and key not in parent)
    if adds_key and _is_dotted(parent):
        parent = _gather(document, change.path[:-1])
    if isinstance(key, int):
        wanted = parent.unwrap()
        wanted[key : key + 1] = [] if change.value is None else [change.value]
        _patch(parent, wanted)
    elif change.new_name is not None:
        _rename(document, change.path, change.new_name)
    elif change.value is None:
        parent.pop(key, None)
    elif isinstance(parent.get(key), list) and isinstance(change.value, list) and change.value:
        _patch(parent[key], change.value)
    elif isinstance(change.value, dict) and parent is document:
        parent[key] = _section(change.value)
    else:
        parent[key] = _item(change.value)


def _parent_of(document: tomlkit.TOMLDocument, path: list[str | int], *, create: bool) -> Any:
    """The table or the list that holds the path's last key; None if it is not there."""
    parent: Any = document
    for key, next_key in pairwise(path):
        is_there = key in parent if isinstance(key, str) else 0 <= key < len(parent)
        needed = dict if isinstance(next_key, str) else list
        if not is_there or not isinstance(parent[key], needed):
            if not create:
                return None
            if isinstance(key, int) or needed is list:
                raise InputError("the list that was to be changed is no longer there")
            parent[key] = tomlkit.table() if parent is document else tomlkit.inline_table()
        parent = parent[key]
    return parent


def _is_dotted(table: Any) -> bool:
    """Is it spread over lines such as `axes.speed = ...`?"""
    return isinstance(table, OutOfOrderTableProxy) and not any(
        isinstance(item, Table | AoT | OutOfOrderTableProxy) for item in table.values()
    )


def _gather(document: tomlkit.TOMLDocument, path: list[str | int]) -> Any:
    """Give a table of dotted keys a heading. Else a new key would land after its first, and not its last."""
    owner = _parent_of(document, path, create=True)
    table = tomlkit.inline_table() if isinstance(owner, InlineTable) else tomlkit.table()
    for key, item in owner.pop(path[-1]).items():
        table[key] = item
    _parent_of(document, path, create=True)[path[-1]] = table
    return table


def _rename(document: tomlkit.TOMLDocument, path: list[str | int], new: str) -> None:
    """The order of keys has a meaning, as for axes. So the keys after this one are taken out and put back."""

    def table() -> Any:
        """Of a table that is written as dotted keys, tomlkit gives a view that does not survive a change."""
        return _parent_of(document, path, create=True)

    old = path[-1]
    names = list(table())
    if new in names:
        raise InputError(f'there is already one named "{new}"', remedy="choose another name")
    if old not in names:
        raise InputError(f'"{old}" is no longer there')
    moved = {name: table().pop(name) for name in names[names.index(old) :]}
    for name, item in moved.items():
        if isinstance(item, Table):
            item.invalidate_display_name()
        table()[new if name == old else name] = item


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
