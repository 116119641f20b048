"""What every kind of outside simulator looks like to the runner."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kennfeld.core.errors import InputError


class RunError(Exception):
    """One run gave no result. The message is its cause."""


@dataclass(frozen=True)
class Simulator:
    """Something that answers one point at a time.

    Attributes:
        name: For messages and for the source of its data, as in "the FMU engine.fmu".
        call: From inputs by name to responses by header. It raises RunError for a failed run.
        identity: Bytes that change whenever its answers could. Stored runs are named after them, so
            another way of forming them would void every user's stored runs.
        portable: Whether a worker of a cluster can call it.
        files: Those that it reads for each run. They add to `identity`.
        modules: The Python files that it was loaded from, which are already in `identity`.
        folders: Where it may read further files.
    """

    name: str
    call: Callable[[dict[str, float]], object]
    identity: tuple[bytes, ...]
    portable: bool = True
    files: tuple[Path, ...] = ()
    modules: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()


def other_files_error(host: str, path: Path | str) -> InputError:
    """For a worker that would run something else than the study names."""
    return InputError(
        f"the worker on {host} lacks {path}, or has another version of it",
        remedy="give every worker the study's files under the same paths, or run without a scheduler",
    )
