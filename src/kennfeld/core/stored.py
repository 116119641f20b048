"""The registry of stored types: each dataclass that goes into a `.kfm` file or the cache has a stable tag.

A file names a type by its tag, never by its class or module, and only registered types are built from it.
Nothing that a file says causes an import: a type is known once its module has been imported, which
`kennfeld.model_files` does for the built-in kinds of model.

Saved models must open in every later version, so change a stored class like this:

- To rename or move the class, just do so. Never change its tag, and never reuse one.
- To rename a field, declare it: `@stored("kriging", renamed={"alpha": "weights"})`. If it is renamed
  again, point every earlier name at the newest.
- To add a field, give it a default that means what older files meant.
- To remove a field, or for anything else, give `upgrade`: a function from the fields as stored to the
  fields as they are now. It runs after `renamed`, on every file, so it must leave current fields alone.

A subclass inherits the renamings and upgrades of its registered bases, which run before its own.
Types that only the cache holds need none of this, since the cache forgets them when the code changes.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from kennfeld.core.errors import InputError

Fields: TypeAlias = dict[str, Any]
Class = TypeVar("Class", bound=type)

# Metadata of a field that its class computes again, and that is therefore not stored.
RECOMPUTED = {"recomputed": True}


@dataclass(frozen=True)
class StoredType:
    """A registered dataclass, and how to read what earlier versions stored of it."""

    tag: str
    python_class: type
    renamed: Mapping[str, str]
    upgrade: Callable[[Fields], Fields] | None

    def upgraded(self, fields: Fields) -> Fields:
        """Stored fields after the changes that this class declares."""
        fields = {self.renamed.get(name, name): value for name, value in fields.items()}
        if self.upgrade is None:
            return fields
        return self.upgrade(fields)

    def build(self, fields: Fields) -> Any:
        """An instance, from the fields that this or an earlier version stored."""
        for ancestor in reversed(self.python_class.__mro__):
            if ancestor in _TAGS_BY_CLASS:
                fields = _TYPES_BY_TAG[_TAGS_BY_CLASS[ancestor]].upgraded(fields)
        known = {field.name for field in dataclasses.fields(self.python_class)}
        for name in fields:
            if name not in known:
                raise InputError(
                    f'its "{self.tag}" has a field "{name}", which this version lacks',
                    remedy="upgrade kennfeld",
                )
        return self.python_class(**fields)


_TYPES_BY_TAG: dict[str, StoredType] = {}
_TAGS_BY_CLASS: dict[type, str] = {}


def stored(
    tag: str,
    *,
    renamed: Mapping[str, str] | None = None,
    upgrade: Callable[[Fields], Fields] | None = None,
) -> Callable[[Class], Class]:
    """Register a dataclass, so that a model that holds one can be saved and loaded.

    Its fields may hold numbers, text, None, NumPy arrays, other registered dataclasses, and tuples and
    dicts (with text as keys) of these. A subclass needs a tag of its own.

    Args:
        tag: The type's name in files, which never changes. Begin your own with your package's name.
        renamed: The present name of each field that was once stored under another.
        upgrade: Turns the fields that an earlier version stored into the present ones.

    Returns:
        A class decorator, to be written above `@dataclass`.

    Example:
        >>> from dataclasses import dataclass
        >>> @stored("example.line", renamed={"gain": "slope"})
        ... @dataclass(frozen=True)
        ... class Line:
        ...     slope: float
    """

    def register(python_class: Class) -> Class:
        name = _full_name(python_class)
        if "__dataclass_fields__" not in vars(python_class):
            raise TypeError(f"{name} is not a dataclass; write @stored above @dataclass")
        earlier = _TYPES_BY_TAG.get(tag)
        # A notebook defines the same class again whenever its cell is run.
        if earlier is not None and _full_name(earlier.python_class) != name:
            owner = _full_name(earlier.python_class)
            raise ValueError(f'the tag "{tag}" of {name} belongs to {owner}; choose another')
        _TYPES_BY_TAG[tag] = StoredType(
            tag=tag, python_class=python_class, renamed=renamed or {}, upgrade=upgrade
        )
        _TAGS_BY_CLASS[python_class] = tag
        return python_class

    return register


def tag_of(python_class: type) -> str:
    """The tag under which this class is stored."""
    if python_class not in _TAGS_BY_CLASS:
        raise InputError(
            f"{_full_name(python_class)} cannot be saved, since it has no tag",
            remedy='write @kennfeld.stored("your_package.its_name") above its @dataclass',
        )
    return _TAGS_BY_CLASS[python_class]


def stored_type(tag: str) -> StoredType:
    """The registered type with this tag."""
    if tag not in _TYPES_BY_TAG:
        raise InputError(
            f'it holds a "{tag}", which is not a registered type',
            remedy="import the module that defines it before loading, or upgrade kennfeld",
        )
    return _TYPES_BY_TAG[tag]


def stored_fields(instance: Any) -> Fields:
    """The fields of a dataclass, without those that it computes again."""
    names = [field.name for field in dataclasses.fields(instance) if field.metadata != RECOMPUTED]
    return {name: getattr(instance, name) for name in names}


def _full_name(python_class: type) -> str:
    return f"{python_class.__module__}.{python_class.__qualname__}"
