"""The state of a simulator's folder while a batch of runs was made, and what has changed in it since.

A simulator writes files as well as reading them, and what it writes is no change. A file counts as its
output if most runs of a batch rewrote it. So does one that appeared during a batch, but only until somebody
edits it: it may be a default configuration that the first run laid down.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kennfeld.core.files import write_atomically


@dataclass(eq=False)
class Batch:
    """The runs of one call.

    Attributes:
        name: Batches sort by it, in the order in which they were made.
        files: The fingerprint of each file beside the simulator, before the first run.
        outputs: The files that its runs kept writing, whose content therefore says nothing.
        created: The fingerprint of each file that appeared during it, at its end.
        is_closed: False if the process was killed, so that the last outputs were never noted.
    """

    name: str
    files: dict[str, str]
    outputs: list[str] = field(default_factory=list)
    created: dict[str, str] = field(default_factory=dict)
    is_closed: bool = False

    def note_outputs(self, names: Iterable[str]) -> None:
        """Add to the files that its runs wrote."""
        self.outputs = sorted({*self.outputs, *names})

    def save(self, folder: Path) -> None:
        """Write it where `load_batches` finds it."""
        write_atomically(folder / f"{self.name}.json", json.dumps(asdict(self), indent=1).encode())


def load_batches(folder: Path) -> list[Batch]:
    """The batches in this folder, oldest first. A damaged file counts as none."""
    batches = []
    for path in sorted(folder.glob("*.json")):
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(path.read_bytes())
            batch = Batch(
                name=path.stem,
                files=dict(stored["files"]),
                outputs=list(stored["outputs"]),
                created=dict(stored["created"]),
                is_closed=bool(stored["is_closed"]),
            )
            batches.append(batch)
    return batches


def changes_since(batch: Batch, batches: Sequence[Batch], now: Mapping[str, str], base: Path) -> list[str]:
    """The files that were added, edited or deleted since the batch began, other than by the simulator.

    Args:
        batches: All that there are, oldest first, this one included.
        now: The fingerprint of each file beside the simulator.
        base: Where the names start.
    """
    since = [other for other in batches if other.name >= batch.name]
    written_since = {name for other in since for name in other.outputs}
    ever_written = {name for other in batches for name in (*other.outputs, *other.created)}
    expected = dict(batch.files)
    for other in since:
        expected |= other.created
    edited = {name for name, content in now.items() if expected.get(name) != content}
    deleted = {name for name in batch.files if name not in now and not (base / name).exists()}
    return sorted((edited - written_since) | (deleted - ever_written))
