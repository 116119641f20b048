"""Results that stay in memory, so that the next run of the same process need not read or make them again."""

import hashlib
from typing import Any

from kennfeld.core.store import ARCHIVE, EntryFormat, fingerprint

MAX_ENTRIES = 16  # about two runs' worth


class Memory:
    """The most recently used entries, by a key that must follow from all that they were made from.

    The caller of a run gets the same objects, and could change an array in one. So an entry counts only
    while it has the fingerprint that it came with.
    """

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Any, bytes]] = {}  # the least recently used comes first

    def get(self, key: str) -> Any:
        """The entry, or None if it is absent or was changed."""
        kept = self._entries.pop(key, None)
        if kept is None:
            return None
        entry, original = kept
        if fingerprint(entry) != original:
            return None
        self._entries[key] = kept
        return entry

    def put(self, key: str, entry: Any) -> None:
        """Keep an entry, and forget the oldest if there are too many."""
        self._entries[key] = (entry, fingerprint(entry))
        for oldest in list(self._entries)[:-MAX_ENTRIES]:
            self._entries.pop(oldest, None)

    def archive_format(self) -> EntryFormat:
        """`ARCHIVE`, but a file whose very bytes were written or read before is not unpacked again."""

        def encode(entry: Any) -> bytes:
            content = ARCHIVE.encode(entry)
            self.put(hashlib.sha256(content).hexdigest(), entry)
            return content

        def decode(content: bytes) -> Any:
            key = hashlib.sha256(content).hexdigest()
            entry = self.get(key)
            if entry is None:
                entry = ARCHIVE.decode(content)
                self.put(key, entry)
            return entry

        return EntryFormat(suffix=ARCHIVE.suffix, encode=encode, decode=decode)
