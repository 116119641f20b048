"""Stage results, kept by the hash of their inputs, their settings and the code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from kennfeld.core.archive import pack, unpack
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, write_atomically

Stored = TypeVar("Stored")

_KEPT_A_STAGE = 8


@dataclass(frozen=True)
class Cache:
    """A folder that may be deleted or damaged at any time: that costs only a recomputation."""

    folder: Path

    def key(self, *parts: str | bytes) -> str:
        """A name for the result of this code on these inputs."""
        digest = hashlib.sha256(_code_digest())
        for part in parts:
            digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        return digest.hexdigest()[:32]

    def get(self, stage: str, key: str, compute: Callable[[], Stored]) -> Stored:
        """The stored result, a tree of registered types; or `compute()`, which is stored."""
        path = self.folder / f"{stage}-{key}.zip"
        with suppress(InputError):
            stored: Stored = unpack(read_bytes(path))
            path.touch()
            return stored
        result = compute()
        write_atomically(path, pack(result))
        entries = sorted(self.folder.glob(f"{stage}-*.zip"), key=lambda entry: entry.stat().st_mtime_ns)
        for stale in entries[:-_KEPT_A_STAGE]:
            stale.unlink()
        return result


@cache
def _code_digest() -> bytes:
    """Two checkouts can differ under one version number, so the source itself is hashed."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
