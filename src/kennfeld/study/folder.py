"""The run folder. Results are staged and appear together; nothing that a user wrote is ever deleted."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, refuse_overwriting, require_within, stamps, write_atomically

RESULTS, REPORT, MODEL = "results.json", "report.html", "model.kfm"
CONFIRMATION, SUGGESTED = "confirmation.csv", "suggested.csv"
MAP_FILES = ("maps.dcm", "maps.cdfx", "maps.xlsx", "maps.csv", "changed.dcm", "changed.cdfx")
TABLE_FILES = ("tables.dcm", "tables.xlsx")
INFEASIBLE = "infeasible"
_PUBLISHED, _KEPT = "published.json", ".kept-"

# Left standing, any of these would pass for a result of the latest run.
_RESERVED = (*MAP_FILES, *TABLE_FILES, "optimum.csv", MODEL, REPORT, RESULTS)


@dataclass(frozen=True)
class RunFolder:
    """Where one run writes.

    Attributes:
        inputs: The files that the run has read. They are neither moved nor overwritten.
        stamps: What they were like when the run first came to them.
        root: If given, the only folder in which the run may read and write.
    """

    path: Path
    inputs: list[Path] = field(default_factory=list)
    root: Path | None = None
    stamps: dict[str, list[int]] = field(default_factory=dict)

    @property
    def cache(self) -> Path:
        """For anything that can be computed again."""
        return self.path / ".cache"

    @property
    def runs(self) -> Path:
        """For the finished runs of an outside simulator, which may have taken days."""
        return self.path / "runs"

    @property
    def _staging(self) -> Path:
        return self.cache / "staging"

    @property
    def _previous(self) -> Path:
        return self.path / "previous"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. What is staged and not published within is thrown away."""
        for path in (self._staging, self._previous, self.runs, self.cache / "lock", self.cache / "networks"):
            self.confine(path)
        was_there, lock = self.path.exists(), FileLock(self.cache / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.path} is in use by another run; wait, or choose another --out") from None
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror}); choose another --out"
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
        refuse_overwriting([*(self.path / name for name in _RESERVED), *self._previous.glob("*")], [source])
        self.inputs.append(source)
        self.stamps.setdefault(str(source), stamps([source])[str(source)])

    def staged(self, name: str) -> Path:
        """Where to write the result of this file name, so that `publish` finds it."""
        refuse_overwriting([self.path / name], self.inputs)
        return self._staging / name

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
        strays = self._published()
        write_atomically(self.cache / _PUBLISHED, json.dumps([*dict.fromkeys([*strays, *files])]).encode())
        moves = self._clearing([*strays, *files])
        _move_all_or_none([*moves, *((self._staging / name, self.path / name) for name in names)])
        with suppress(InputError):
            write_atomically(self.cache / _PUBLISHED, json.dumps([*files]).encode())
        return [self.path / name for name in names], [to for _, to in moves if _KEPT in to.name]

    def _published(self) -> list[str]:
        with suppress(InputError, ValueError, TypeError):
            names = json.loads(read_bytes(self.cache / _PUBLISHED))
            return [name for name in names if name == Path(name).name]
        return []

    def _clearing(self, names: list[str]) -> list[tuple[Path, Path]]:
        """The moves that make room. What is to be deleted goes into the staging folder."""
        status, written = _record(self.path)
        # A failed run's report must not push the last good maps out of previous/.
        keep, moves = bool(written) and status != INFEASIBLE, []

        def clear(path: Path, known: dict[str, str], aside: Path) -> None:
            if path.is_file() and not any(s.exists() and path.samefile(s) for s in self.inputs):
                kept = self._previous / f"{path.stem}{_KEPT}{(content := digest(path))[:8]}{path.suffix}"
                moves.append((path, (aside / path.name) if content == known.get(path.name) else kept))

        older = _record(self._previous)[1]
        for name in dict.fromkeys([*older, *written]) if keep else ():
            clear(self._previous / name, older, self._staging / "older")
        for name in [*sorted({*_RESERVED, *names, *written} - {RESULTS}), RESULTS]:
            clear(self.path / name, written, self._previous if keep else self._staging / "failed")
        return moves


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(exist_ok=True)
            source.replace(target)
    except BaseException as error:
        for source, target in reversed(begun):
            if not source.exists():
                with suppress(OSError):
                    target.replace(source)
        if isinstance(error, OSError):
            raise InputError(
                f"{error.filename}: cannot be moved ({error.strerror}); close it, and run the study again"
            ) from None
        raise


def digest(path: Path) -> str:
    """The file's SHA-256."""
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _record(folder: Path) -> tuple[str, dict[str, str]]:
    """The status of the run in this folder, and the hash of each file that it wrote."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        results = json.loads(read_bytes(folder / RESULTS))
        files = {name: content for name, content in results["files"].items() if name == Path(name).name}
        return results["status"], files | {RESULTS: digest(folder / RESULTS)}
    return "", {}
