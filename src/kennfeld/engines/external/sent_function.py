"""A study's function on a worker of a cluster."""

import atexit
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from threading import Condition, Lock
from typing import Any

from kennfeld.core.errors import located
from kennfeld.core.files import read_bytes, write_atomically
from kennfeld.engines.external.attempt import other_files_error
from kennfeld.engines.external.loading import call_function, load_function


@dataclass(frozen=True)
class SentFunction:
    """A named function on its way to a worker, which loads it anew.

    Pickle would send only the names of its modules, and the worker would import whatever it has by those.

    Attributes:
        files: The path and content of its own modules.
        token: New for each batch, since loading the function may read further files.
    """

    reference: str
    folder: Path
    home: Path
    files: tuple[tuple[Path, bytes], ...]
    source: bytes
    current_folder: Path
    token: str

    def __call__(self, point: dict[str, float]) -> object:
        # A relative path in the function must mean what it means in a local run, or nothing at all.
        with _working_in(self.current_folder if self.current_folder.is_dir() else _scratch_folder()):
            with _LOADING:
                target = _load_on_worker(self)
            return call_function(target, point)


_LOADING = Lock()


@lru_cache(maxsize=4)
def _load_on_worker(sent: SentFunction) -> Callable[..., Any]:
    """From the study's folder if the worker can see it, and else from a copy of the function's modules."""
    reference, folder = sent.reference, sent.folder
    present = [(path, content) for path, content in sent.files if path.is_file()]
    for path, content in present:
        if read_bytes(path) != content:
            raise other_files_error(socket.gethostname(), path)
    if len(present) < len(sent.files):
        folder = _scratch_folder() / sent.token
        for path, content in sent.files:
            if not path.is_relative_to(sent.home):
                raise other_files_error(socket.gethostname(), path)
            write_atomically(folder / path.relative_to(sent.home), content)
        reference = Path(reference).name
    with located(f"the worker on {socket.gethostname()}"):
        loaded = load_function(reference, folder)
    if loaded.source != sent.source:
        raise other_files_error(socket.gethostname(), f"the module of {sent.reference}")
    return loaded.target


@cache
def _scratch_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="kennfeld-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder).resolve()


class _CurrentFolder:
    """It is the whole process's, so the first thread in sets it and the last one out restores it."""

    changed = Condition()
    holders = 0
    wanted = Path()
    original = Path()


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    with _CurrentFolder.changed:
        _CurrentFolder.changed.wait_for(lambda: not _CurrentFolder.holders or _CurrentFolder.wanted == folder)
        if not _CurrentFolder.holders:
            _CurrentFolder.original = Path.cwd()
            _CurrentFolder.wanted = folder
            os.chdir(folder)
        _CurrentFolder.holders += 1
    try:
        yield
    finally:
        with _CurrentFolder.changed:
            _CurrentFolder.holders -= 1
            if not _CurrentFolder.holders:
                _CurrentFolder.changed.notify_all()
                os.chdir(_CurrentFolder.original)
