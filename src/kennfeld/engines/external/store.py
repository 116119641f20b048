"""Finished runs on disk, so that a plan can be resumed. No run is ever deleted or overwritten by another."""

import hashlib
import json
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import require_unchanged, write_atomically
from kennfeld.engines.external.batches import Batch, changes_since, load_batches
from kennfeld.engines.external.neighbours import Neighbours

# Runs in doubt that took less than this, added up, are simply repeated. Beyond it, the user is asked.
MAX_SECONDS_REPEATED = 120.0

_BATCHES = "batches"


@dataclass(frozen=True)
class Run:
    """A point of a plan. Repeats of a point are runs of their own, and are counted from 0."""

    point: Mapping[Channel, float]
    repeat: int

    @property
    def by_header(self) -> dict[str, float]:
        """The point, as it is stored."""
        return {channel.header: value for channel, value in self.point.items()}


@dataclass(frozen=True)
class _Stored:
    responses: dict[str, float]
    seconds: float
    changes: list[str]


class Store:
    """One JSON file a run, named by the hash of the simulator and the point, and by its batch.

    Args:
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
        self._folder = folder
        self._simulator = simulator
        self._sources = sources
        self.neighbours = neighbours
        files = neighbours.fingerprints()
        self._earlier = load_batches(folder / _BATCHES)
        for batch in self._earlier:
            if not batch.is_closed:
                batch.note_outputs(files.keys() - batch.files.keys())
                batch.is_closed = True
                batch.save(folder / _BATCHES)
        number = max((int(b.name[:6]) for b in self._earlier if b.name[:6].isdecimal()), default=0) + 1
        self.batch = Batch(name=f"{number:06}{uuid.uuid4().hex[:6]}", files=files)
        self.changed: list[str] = []
        self._earlier_outputs = {name for batch in self._earlier for name in (*batch.outputs, *batch.created)}
        self._changes_by_batch: dict[str, list[str]] = {}
        self._rewrites = Counter[str]()
        self._runs_made = 0
        self._is_saved = False

    def find(self, runs: Sequence[Run]) -> dict[int, dict[str, float]]:
        """The responses of those runs that are stored and still valid, by position.

        Raises:
            InputError: A file has changed that may or may not matter, and repeating the runs would take long.
        """
        files_by_key = defaultdict(list)
        for path in sorted(self._folder.glob("*.json"), reverse=True):
            files_by_key[path.stem.partition("-")[0]].append(path)
        found, doubtful = {}, []
        for position, run in enumerate(runs):
            versions = [stored for path in files_by_key[self._key(run)] if (stored := self._read(path))]
            closest = min(versions, key=lambda stored: len(stored.changes), default=None)
            if closest and closest.changes:
                doubtful.append(closest)
            elif closest:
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

    def keep(self, run: Run, responses: Mapping[str, float], seconds: float) -> None:
        """Write one finished run."""
        require_unchanged(self._sources)
        outputs = self._rewritten_outputs()
        if not self._is_saved or outputs != self.batch.outputs:
            self.batch.outputs = outputs
            self._save_batch()
        record = {"simulated": True, "point": run.by_header, "responses": responses, "seconds": seconds}
        path = self._folder / f"{self._key(run)}-{self.batch.name}.json"
        write_atomically(path, json.dumps(record, indent=1).encode())

    def close(self, *, is_complete: bool) -> list[str]:
        """End the batch. Returns the files that somebody else changed while it ran."""
        if not self._is_saved and not self._earlier:
            return []
        now = self.neighbours.fingerprints()
        self.batch.outputs = self._rewritten_outputs()
        created = {name: content for name, content in now.items() if name not in self.batch.files}
        if is_complete:
            self.batch.created = created
        else:  # runs that are still ending may yet write to them
            self.batch.note_outputs(created)
        self.batch.is_closed = True
        if self._is_saved or self.batch.outputs or created:
            self._save_batch()
        return self._changes_since(self.batch, now) if self._is_saved else []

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
        self.batch.save(self._folder / _BATCHES)
        self._is_saved = True

    def _read(self, path: Path) -> _Stored | None:
        """A damaged file counts as none."""
        try:
            record = json.loads(path.read_bytes())
            responses = {header: float(value) for header, value in record["responses"].items()}
            seconds = float(record.get("seconds", math.inf))
            return _Stored(responses=responses, seconds=seconds, changes=self._changes_since_run(path))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def _changes_since_run(self, path: Path) -> list[str]:
        name = path.stem.partition("-")[2]
        if name not in self._changes_by_batch:
            batch = next((batch for batch in self._earlier if batch.name == name), None)
            if batch is None:
                return self._newer_than(path)
            self._changes_by_batch[name] = self._changes_since(batch, self.batch.files)
        return self._changes_by_batch[name]

    def _changes_since(self, batch: Batch, now: Mapping[str, str]) -> list[str]:
        changes = changes_since(batch, [*self._earlier, self.batch], now, self.neighbours.base)
        return [name for name in changes if not self.neighbours.is_declared_irrelevant(name)]

    def _newer_than(self, path: Path) -> list[str]:
        """For a run without the record of its batch, only the files' times can tell."""
        stored_at = path.stat().st_mtime_ns
        return [
            name
            for name in self.batch.files
            if name not in self._earlier_outputs
            and (self.neighbours.base / name).stat().st_mtime_ns > stored_at
        ]

    def _key(self, run: Run) -> str:
        key = json.dumps([self._simulator, run.by_header, run.repeat], sort_keys=True)
        return hashlib.sha256(key.encode()).hexdigest()[:32]
