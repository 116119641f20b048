"""The run folder. Results are staged and appear together; nothing that a user wrote is ever deleted."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, refuse_overwriting, require_within, stamps, write_atomically
from kennfeld.core.generated import (
    CACHE,
    KEPT,
    PREVIOUS,
    RESULTS,
    digest,
    is_run_folder,
    kept_path,
    move_all_or_none,
    record,
    recorded,
)
from kennfeld.export.recognising import ENDINGS, is_export
from kennfeld.formats.registry import DATASET_WRITERS, MAP_WRITERS

REPORT = "report.html"
MODEL = "model.kfm"
OPTIMUM = "optimum.csv"
CONFIRMATION = "confirmation.csv"
SUGGESTED = "suggested.csv"
MAP_FILES = (
    *(f"maps{ending}" for ending in MAP_WRITERS),
    *(f"changed{ending}" for ending in DATASET_WRITERS),
)
TABLE_FILES = ("tables.dcm", "tables.cdfx", "tables.xlsx")
TORQUE_STRUCTURE_FILES = ("torque_structure.dcm", "torque_structure.cdfx", "torque_structure.xlsx")

# The status of a run, in results.json.
DONE = "done"
INFEASIBLE = "infeasible"
INCOMPLETE = "incomplete"

_PUBLISHED = "published.json"

# Left standing, any of these would pass for a result of the latest run.
_RESERVED = (*MAP_FILES, *TABLE_FILES, *TORQUE_STRUCTURE_FILES, OPTIMUM, MODEL, REPORT, RESULTS)


@dataclass(frozen=True)
class RunFolder:
    """Where one run writes.

    Attributes:
        inputs: The files that the run has read. They are neither moved nor overwritten.
        stamps: What they were like when the run first came to them.
        planned: The names of results that the run has staged, or is known to write later.
        root: If given, the only folder in which the run may read and write.
        patterns: The names and patterns by which the run looked for several files.
        may_drive_bench: May a run that is confined to `root` drive a real bench? Any other run may.
    """

    path: Path
    inputs: list[Path] = field(default_factory=list)
    root: Path | None = None
    stamps: dict[str, list[int]] = field(default_factory=dict)
    planned: set[str] = field(default_factory=set)
    patterns: list[str] = field(default_factory=list)
    may_drive_bench: bool = False

    @property
    def cache(self) -> Path:
        """For anything that can be computed again."""
        return self.path / CACHE

    @property
    def runs(self) -> Path:
        """For the finished runs of an outside simulator, which may have taken days."""
        return self.path / "runs"

    @property
    def _staging(self) -> Path:
        return self.cache / "staging"

    @property
    def _previous(self) -> Path:
        return self.path / PREVIOUS

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. What is staged and not published within is thrown away."""
        for path in (self._staging, self._previous, self.runs, self.cache / "lock", self.cache / "networks"):
            self.confine(path)
        was_there = self.path.exists()
        lock = FileLock(self.cache / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.path} is in use by another run", remedy="wait, or choose another --out"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot be written ({error.strerror})", place=f"{self.path}", remedy="choose another --out"
            ) from None
        try:
            shutil.rmtree(self._staging, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
            is_unused = not was_there and set(self.path.rglob("*")) <= {self.cache, self.cache / "lock"}
            lock.release()
            if is_unused:
                shutil.rmtree(self.path, ignore_errors=True)

    def confine(self, path: Path) -> Path:
        """The path, if the run may touch it."""
        if self.root:
            require_within(path, self.root)
        return path

    def protect(self, source: Path) -> None:
        """Note a file that the run reads."""
        self.confine(source)
        results = [self.path / name for name in (*_RESERVED, *self.planned)]
        refuse_overwriting([*results, *self._previous.glob("*")], [source])
        self.inputs.append(source)
        self.stamps.setdefault(str(source), stamps([source])[str(source)])

    def staged(self, name: str) -> Path:
        """Where to write the result of this file name, so that `publish` finds it."""
        refuse_overwriting([self.path / name], self.inputs)
        self.planned.add(name)
        return self._staging / name

    def staged_names(self) -> list[str]:
        """The results that have been written so far."""
        return [path.name for path in self._staging.glob("*")]

    def publish(self, results: dict[str, Any]) -> tuple[list[Path], list[Path]]:
        """Move the earlier results aside, and put the staged files and `results.json` in their place.

        Returns these, and where the files went that are not as a run wrote them.
        """
        files = {path.name: digest(path) for path in sorted(self._staging.iterdir())}
        text = json.dumps(results | {"files": files}, indent=2, ensure_ascii=False, allow_nan=False)
        write_atomically(self.staged(RESULTS), text.encode())
        names = [*files, RESULTS]
        refuse_overwriting([self.path / name for name in names], self.inputs)
        # Should results.json never arrive, or be deleted, the next run still knows what to clear away.
        published = list(dict.fromkeys([*self._published(), *files]))
        write_atomically(self.cache / _PUBLISHED, json.dumps(published).encode())
        clearing = self._clearing(published)
        arriving = [(self._staging / name, self.path / name) for name in names]
        hashes = files | {RESULTS: digest(self._staging / RESULTS)}
        move_all_or_none([*clearing, *arriving])
        record(self.path, hashes)
        with suppress(InputError):
            write_atomically(self.cache / _PUBLISHED, json.dumps([*files]).encode())
        written = [target for _, target in arriving]
        kept = [target for _, target in clearing if KEPT in target.name]
        return written, kept

    def _published(self) -> list[str]:
        with suppress(InputError, ValueError, TypeError):
            names = json.loads(read_bytes(self.cache / _PUBLISHED))
            return [name for name in names if name == Path(name).name]
        return []

    def _clearing(self, names: list[str]) -> list[tuple[Path, Path]]:
        """The moves that make room. What is to be deleted goes into the staging folder."""
        status, written = _record(self.path)
        moves = []
        # A failed run's report must not push the last good maps out of previous/.
        if written and status == DONE:
            destination = self._previous
            _, older = _record(self._previous)
            for name in dict.fromkeys([*older, *written]):
                moves.append(self._move_aside(self._previous / name, older, self._staging / "older"))
        else:
            destination = self._staging / "failed"

        others = sorted({*_RESERVED, *names, *written} - {RESULTS})
        results = [self.path / name for name in [*others, RESULTS]]
        for path in self._exports():
            if path not in results:
                moves.append(self._move_aside(path, {}, self._previous))
        for path in results:
            moves.append(self._move_aside(path, written, destination))
        return [move for move in moves if move]

    def _move_aside(self, path: Path, digests: dict[str, str], destination: Path) -> tuple[Path, Path] | None:
        """A file that is as a run wrote it goes to `destination`. Any other is kept for good, or stays."""
        if not path.is_file() or any(source.exists() and path.samefile(source) for source in self.inputs):
            return None
        if digest(path) == digests.get(path.name):
            return path, destination / path.name
        if path.parent == self._previous:
            return path, path.with_name(kept_path(path, self.path).name)
        return path, self.confine(kept_path(path, self.path))

    def _exports(self) -> Iterator[Path]:
        """Exported models and maps anywhere in the folder. Left there, they would pass for this run's."""
        for place, subfolders, names in os.walk(self.path):
            folder = Path(place)
            subfolders[:] = sorted(name for name in subfolders if self._holds_our_results(folder / name))
            generated = recorded(folder)
            for path in (folder / name for name in sorted(names)):
                is_candidate = path.suffix in ENDINGS and KEPT not in path.name and path.is_file()
                if is_candidate and (path.name in generated or is_export(path)):
                    yield path

    def _holds_our_results(self, subfolder: Path) -> bool:
        """Hidden folders belong to tools, and another run folder to its own study."""
        return not (subfolder.name.startswith(".") or subfolder == self._previous or is_run_folder(subfolder))


def _record(folder: Path) -> tuple[str, dict[str, str]]:
    """The status of the run in this folder, and the hash of each file that it wrote."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        results = json.loads(read_bytes(folder / RESULTS))
        files = {name: content for name, content in results["files"].items() if name == Path(name).name}
        return results["status"], files | {RESULTS: digest(folder / RESULTS)}
    return "", {}
