"""Finished runs on disk, so that a plan can be resumed. No run is ever deleted or overwritten by another.

A run may have taken hours, so the names and contents of these files stay the same in every version:

    KEY-BATCH.json      one run; KEY is a hash of the simulator, the point and its repeat
    KEY.json            a run without a batch, which is judged by the files' times
    batches/BATCH.json  the state of the simulator's folder while the runs of one call were made

A stored run is in doubt if a file beside the simulator has changed since its batch. But a simulator writes
files as well as reading them, and what it writes is no change. A file counts as its output if most runs of
a batch rewrote it. So does one that appeared during a batch, but only until somebody edits it: it may be a
default configuration that the first run laid down.
"""

import hashlib
import json
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import require_unchanged
from kennfeld.core.store import JSON, Store
from kennfeld.engines.external.neighbours import Neighbours

# Runs in doubt that took less than this, added up, are simply repeated. Beyond it, the user is asked.
MAX_SECONDS_REPEATED = 120.0

_BATCH_DIGITS = 6  # of the serial number with which a batch's name begins


@dataclass(frozen=True)
class PlannedRun:
    """A point of a plan. Repeats of a point are runs of their own, and are counted from 0."""

    point: Mapping[Channel, float]
    repeat: int

    @property
    def by_name(self) -> dict[str, float]:
        """The point, as a simulator is given it."""
        return {channel.name: value for channel, value in self.point.items()}

    @property
    def by_header(self) -> dict[str, float]:
        """The point, as it is stored."""
        return {channel.header: value for channel, value in self.point.items()}


@dataclass(frozen=True)
class _StoredRun:
    """A finished run, with the files that have changed beside the simulator since."""

    responses: dict[str, float]
    seconds: float
    changes: list[str]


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


class RunStore:
    """The stored runs of one simulator, as one call of `run_plan` sees them.

    Args:
        folder: Where they are kept.
        simulator: Changes whenever the simulator's code, or a file that it is known to read, does.
        sources: The `stamps` of those files. A run is kept only while they hold.
        neighbours: The other files that it could read. A change among them puts stored runs in doubt.

    Attributes:
        batch: That of the runs which are about to be made.
        changed: The files because of which `find` has passed over stored runs.
    """

    def __init__(
        self, folder: Path, simulator: str, sources: dict[str, list[int]], neighbours: Neighbours
    ) -> None:
        self._runs = Store(folder, JSON)
        self._batches = Store(folder / "batches", JSON)
        self._simulator = simulator
        self._sources = sources
        self._neighbours = neighbours
        files = neighbours.fingerprints()
        self._earlier = _load_batches(self._batches)
        for batch in self._earlier:
            if not batch.is_closed:
                batch.note_outputs(files.keys() - batch.files.keys())
                batch.is_closed = True
                self._batches.put(batch.name, asdict(batch))
        self.batch = Batch(name=_next_batch_name(self._earlier), files=files)
        self.changed: list[str] = []
        self._earlier_outputs = _ever_written(self._earlier)
        self._changes_by_batch: dict[str, list[str]] = {}
        self._rewrites = Counter[str]()
        self._runs_made = 0
        self._is_saved = False

    def find(self, runs: Sequence[PlannedRun]) -> dict[int, dict[str, float]]:
        """The responses of those runs that are stored and still valid, by position.

        Raises:
            InputError: A file has changed that may or may not matter, and repeating the runs would take long.
        """
        entries_by_key = defaultdict(list)
        for entry in sorted(self._runs.names(), key=self._runs.path, reverse=True):
            key, _, _ = entry.partition("-")
            entries_by_key[key].append(entry)

        found = {}
        doubtful = []
        for position, run in enumerate(runs):
            versions = [self._read(entry) for entry in entries_by_key[self._key(run)]]
            readable = [version for version in versions if version is not None]
            if not readable:
                continue
            closest = min(readable, key=lambda version: len(version.changes))
            if closest.changes:
                doubtful.append(closest)
            else:
                found[position] = closest.responses
        self.changed = sorted({name for stored in doubtful for name in stored.changes})
        if sum(stored.seconds for stored in doubtful) > MAX_SECONDS_REPEATED:
            raise InputError(
                f"{listing(self.changed)} changed beside the simulator since {len(doubtful):,} of the stored "
                "runs were made. List each file that it reads under depends_on, which repeats the runs, and "
                "each other under independent_of, which keeps them"
            )
        return found

    def note_rewritten(self, names: Iterable[str]) -> None:
        """Count a run, finished or failed, with the files that changed while it lasted."""
        self._runs_made += 1
        self._rewrites.update(names)

    def keep(self, run: PlannedRun, responses: Mapping[str, float], seconds: float) -> None:
        """Write one finished run."""
        require_unchanged(self._sources)
        outputs = self._rewritten_outputs()
        if not self._is_saved or outputs != self.batch.outputs:
            self.batch.outputs = outputs
            self._save_batch()
        record = {"simulated": True, "point": run.by_header, "responses": responses, "seconds": seconds}
        self._runs.put(f"{self._key(run)}-{self.batch.name}", record)

    def close(self, *, is_complete: bool) -> list[str]:
        """End the batch. Returns the files that somebody else changed while it ran."""
        if not self._is_saved and not self._earlier:
            return []
        now = self._neighbours.fingerprints()
        self.batch.outputs = self._rewritten_outputs()
        created = {name: content for name, content in now.items() if name not in self.batch.files}
        if is_complete:
            self.batch.created = created
        else:  # runs that are still ending may yet write to them
            self.batch.note_outputs(created)
        self.batch.is_closed = True
        if self._is_saved or self.batch.outputs or created:
            self._save_batch()
        if not self._is_saved:
            return []
        return self._changes_since(self.batch, now)

    def is_output(self, name: str) -> bool:
        """Has the simulator been seen to write this file?"""
        return name in self._earlier_outputs or name in self._rewrites

    def _rewritten_outputs(self) -> list[str]:
        """A user's edit falls into few runs. So may a rewrite of a file that an earlier batch made."""
        return sorted(
            name
            for name, count in self._rewrites.items()
            if 2 * count > self._runs_made or name in self._earlier_outputs
        )

    def _save_batch(self) -> None:
        self._batches.put(self.batch.name, asdict(self.batch))
        self._is_saved = True

    def _read(self, entry: str) -> _StoredRun | None:
        """A damaged file counts as none."""
        record = self._runs.get(entry)
        try:
            return _StoredRun(
                responses={header: float(value) for header, value in record["responses"].items()},
                seconds=float(record.get("seconds", math.inf)),
                changes=self._changes_since_run(entry),
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def _changes_since_run(self, entry: str) -> list[str]:
        _, _, batch_name = entry.partition("-")
        if batch_name not in self._changes_by_batch:
            batch = next((batch for batch in self._earlier if batch.name == batch_name), None)
            if batch is None:
                return self._newer_than(self._runs.path(entry))
            self._changes_by_batch[batch_name] = self._changes_since(batch, self.batch.files)
        return self._changes_by_batch[batch_name]

    def _changes_since(self, batch: Batch, now: Mapping[str, str]) -> list[str]:
        """The files that were added, edited or deleted since the batch began, other than by the simulator.

        Args:
            now: The fingerprint of each file beside the simulator.
        """
        batches = [*self._earlier, self.batch]
        expected = dict(batch.files)
        written_since: set[str] = set()
        for other in batches:
            if other.name >= batch.name:
                expected |= other.created
                written_since.update(other.outputs)
        edited = {name for name, content in now.items() if expected.get(name) != content}
        base = self._neighbours.base
        deleted = {name for name in batch.files if name not in now and not (base / name).exists()}
        changes = (edited - written_since) | (deleted - _ever_written(batches))
        return [name for name in sorted(changes) if not self._neighbours.is_declared_irrelevant(name)]

    def _newer_than(self, path: Path) -> list[str]:
        """For a run without the record of its batch, only the files' times can tell."""
        stored_at = path.stat().st_mtime_ns
        sources = [name for name in self.batch.files if name not in self._earlier_outputs]
        return [name for name in sources if (self._neighbours.base / name).stat().st_mtime_ns > stored_at]

    def _key(self, run: PlannedRun) -> str:
        key = json.dumps([self._simulator, run.by_header, run.repeat], sort_keys=True)
        return hashlib.sha256(key.encode()).hexdigest()[:32]


def _load_batches(store: Store) -> list[Batch]:
    """The batches, oldest first. A damaged file counts as none."""
    batches = []
    for name in store.names():
        record = store.get(name)
        with suppress(ValueError, TypeError, KeyError):
            batch = Batch(
                name=name,
                files=dict(record["files"]),
                outputs=list(record["outputs"]),
                created=dict(record["created"]),
                is_closed=bool(record["is_closed"]),
            )
            batches.append(batch)
    return batches


def _next_batch_name(earlier: Sequence[Batch]) -> str:
    """The next serial number, and a random part in case two processes start at once."""
    prefixes = [batch.name[:_BATCH_DIGITS] for batch in earlier]
    last = max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=0)
    return f"{last + 1:0{_BATCH_DIGITS}}{uuid.uuid4().hex[:6]}"


def _ever_written(batches: Sequence[Batch]) -> set[str]:
    """The files that the simulator has created or kept writing in any of these batches."""
    return {name for batch in batches for name in (*batch.outputs, *batch.created)}
