"""The one cache: results on disk, named by a hash of whatever they were computed from.

A store may be deleted or damaged at any time, which costs only a recomputation: an entry that cannot be
read counts as absent. Entries are written whole or not at all, so a killed process leaves none half done.

    store = Store(folder)
    model = store.get_or_compute("model", content_key(data, recipe), fit, keep=8)

Work that is resumed part-way calls `get` and `put` itself. Results that must outlive this version of
kennfeld, such as a simulator's runs, have names of the caller's making, and are stored as `JSON`.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from kennfeld.core.archive import pack, unpack
from kennfeld.core.dataset import Dataset
from kennfeld.core.files import write_atomically
from kennfeld.core.stored import stored_fields

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class EntryFormat:
    """How an entry becomes a file. `decode` raises ValueError if the bytes are damaged."""

    suffix: str
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


# Arrays and the types of `core.stored`. Sequences come back as tuples.
ARCHIVE = EntryFormat(suffix=".zip", encode=pack, decode=unpack)
# Plain data that a person can read.
JSON = EntryFormat(suffix=".json", encode=lambda data: json.dumps(data, indent=1).encode(), decode=json.loads)


@dataclass(frozen=True)
class Store:
    """A folder with one file for each entry. It is created by the first `put`."""

    folder: Path
    entry_format: EntryFormat = ARCHIVE

    def path(self, name: str) -> Path:
        """The file of the entry with this name."""
        return self.folder / f"{name}{self.entry_format.suffix}"

    def names(self) -> list[str]:
        """The names of all entries, sorted."""
        return sorted(path.stem for path in self.folder.glob(f"*{self.entry_format.suffix}"))

    def get(self, name: str) -> Any:
        """The entry, or None if it is absent or damaged."""
        try:
            return self.entry_format.decode(self.path(name).read_bytes())
        except (OSError, ValueError):
            return None

    def put(self, name: str, entry: Any) -> None:
        """Write an entry, in place of any of the same name."""
        write_atomically(self.path(name), self.entry_format.encode(entry))

    def get_or_compute(
        self, kind: str, key: str, compute: Callable[[], Entry], *, keep: int | None = None
    ) -> Entry:
        """The stored entry; or else `compute()`, which is then stored.

        Args:
            kind: What the entry is, such as the name of a stage.
            key: The `content_key` of everything that `compute` depends on.
            keep: How many entries of this kind remain, the most recently used. Default: all.
        """
        name = entry_name(kind, key)
        found: Entry | None = self.get(name)
        if found is not None:
            with suppress(OSError):
                self.path(name).touch()
            return found
        entry = compute()
        self.put(name, entry)
        if keep is not None:
            self.delete_oldest(kind, keep)
        return entry

    def delete_oldest(self, kind: str, keep: int) -> None:
        """Of the entries named `<kind>-<key>`, leave only the `keep` most recently used."""
        paths = [self.path(name) for name in self.names() if name.rpartition("-")[0] == kind]
        with suppress(OSError):  # another process may be tidying too
            paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
            for path in paths[keep:]:
                path.unlink()


def entry_name(kind: str, key: str) -> str:
    """The name under which `Store.get_or_compute` keeps a result."""
    return f"{kind}-{key}"


def content_key(*inputs: Any) -> str:
    """A name for the result of this code on these inputs, which are whatever `fingerprint` takes."""
    return hashlib.sha256(_code_digest() + fingerprint(inputs)).hexdigest()[:32]


def fingerprint(tree: Any) -> bytes:
    """A hash of the content of a tree.

    It may hold numbers, text, bytes, paths, None, arrays, datasets, settings, dataclasses (registered or
    not), and sequences, sets and dicts of these. A setting declared with `repr=False` does not count.
    """
    pieces: list[bytes] = []
    _add_pieces(tree, pieces)
    digest = hashlib.sha256()
    for piece in pieces:
        # With its length in front, no piece can run into the next.
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    return digest.digest()


def _add_pieces(node: Any, pieces: list[bytes]) -> None:
    """Add the node as a series of bytes, in which every part says what it is and how many parts it has."""
    if isinstance(node, np.generic):
        node = node.item()
    if node is None or isinstance(node, str | int | float | PurePath):
        pieces.append(repr(node).encode())
    elif isinstance(node, bytes):
        pieces += [b"bytes", node]
    elif isinstance(node, np.ndarray) and node.dtype != object:
        pieces += [f"array {node.dtype.str} {node.shape}".encode(), hashlib.sha256(node.tobytes()).digest()]
    else:
        label, parts = _parts(node)
        pieces.append(f"{label} of {len(parts)}".encode())
        for part in parts:
            _add_pieces(part, pieces)


def _parts(node: Any) -> tuple[str, list[Any]]:
    """What a container is, and what it holds."""
    if isinstance(node, Dataset):
        return "dataset", [node.digest(), node.source, node.files, node.advanced]
    if isinstance(node, BaseModel):
        names = [name for name, field in type(node).model_fields.items() if field.repr]
        return type(node).__qualname__, [(name, getattr(node, name)) for name in names]
    if dataclasses.is_dataclass(node):
        return type(node).__qualname__, list(stored_fields(node).items())
    if isinstance(node, Mapping):
        return "dict", list(node.items())
    if isinstance(node, Set):
        return "set", sorted(map(fingerprint, node))
    if isinstance(node, tuple | list | np.ndarray):
        return "sequence", list(node)
    raise TypeError(f"a {type(node).__name__} cannot be part of a cache key")


@cache
def _code_digest() -> bytes:
    """Two checkouts can differ under one version number, so the source itself is hashed."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
