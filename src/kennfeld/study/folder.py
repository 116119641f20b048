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
from kennfeld.core.files import read_bytes, refuse_overwriting, require_within, write_atomically

RESULTS, REPORT, MODEL = "results.json", "report.html", "model.kfm"
CONFIRMATION, SUGGESTED = "confirmation.csv", "suggested.csv"
MAP_FILES = ("maps.dcm", "maps.cdfx", "maps.xlsx", "maps.csv", "changed.dcm", "changed.cdfx")
TABLE_FILES = ("tables.dcm", "tables.xlsx")
INFEASIBLE = "infeasible"

# Left standing, any of these would pass for a result of the latest run.
_RESERVED = (*MAP_FILES, *TABLE_FILES, "optimum.csv", MODEL, REPORT, RESULTS)


@dataclass(frozen=True)
class RunFolder:
    """Where one run writes.

    Attributes:
        inputs: The files that the run has read. They are neither moved nor overwritten.
        root: If given, the only folder in which the run may read and write.
    """

    path: Path
    inputs: list[Path] = field(default_factory=list)
    root: Path | None = None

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

    def staged(self, name: str) -> Path:
        """Where to write the result of this file name, so that `publish` finds it."""
        refuse_overwriting([self.path / name], self.inputs)
        return self._staging / name

    def publish(self, results: dict[str, Any]) -> list[Path]:
        """Move the earlier results aside, and put the staged files and `results.json` in their place."""
        files = {path.name: digest(path) for path in sorted(self._staging.iterdir())}
        text = json.dumps(results | {"files": files}, indent=2, ensure_ascii=False, allow_nan=False)
        write_atomically(self.staged(RESULTS), text.encode())
        names = [*files, RESULTS]
        refuse_overwriting([self.path / name for name in names], self.inputs)
        try:
            self._make_room(names)
            return [(self._staging / name).replace(self.path / name) for name in names]
        except OSError as error:
            raise InputError(
                f"{error.filename}: cannot be moved ({error.strerror}); close it, and run the study again"
            ) from None

    def _make_room(self, names: list[str]) -> None:
        status, written = _record(self.path)
        # A failed run's report must not push the last good maps out of previous/.
        keep = bool(written) and status != INFEASIBLE
        if keep:
            older = _record(self._previous)[1]
            for name in dict.fromkeys([*older, *written]):
                if self._is_ours(self._previous / name, older):
                    (self._previous / name).unlink()
        for name in dict.fromkeys([*_RESERVED[:-1], *names[:-1], *written, RESULTS]):
            path = self.path / name
            if self._is_ours(path, written):
                if keep:
                    self._previous.mkdir(exist_ok=True)
                    path.replace(self._previous / name)
                else:
                    path.unlink()

    def _is_ours(self, path: Path, written: dict[str, str]) -> bool:
        """Is the file as a run wrote it? One that is not is saved under a name that no run touches."""
        if not path.is_file() or any(source.exists() and path.samefile(source) for source in self.inputs):
            return False
        if (content := digest(path)) == written.get(path.name):
            return True
        self._previous.mkdir(exist_ok=True)
        path.replace(self._previous / f"{path.stem}.kept-{content[:8]}{path.suffix}")
        return False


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
