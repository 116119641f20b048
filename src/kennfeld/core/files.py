"""Reading and writing whole files, with errors that name the file."""

import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from kennfeld.core.errors import InputError, suggestion

PathLike: TypeAlias = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    """The file's content."""
    path = Path(path)
    try:
        return path.read_bytes()
    except FileNotFoundError:
        siblings = sorted(other.name for other in path.parent.glob(f"*{path.suffix}") if other.is_file())
        remedy = suggestion(path.name, siblings) if siblings else "check the path"
        raise InputError("no such file", place=f"{path}", remedy=remedy) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", place=f"{path}") from None


def typed_path(name: PathLike) -> Path:
    """A path as users type it: with either kind of slash, and with `~` for the home folder."""
    # `Path.expanduser` would raise for a name such as "~old.csv", which names no user.
    return Path(os.path.expanduser(os.fspath(name).replace("\\", "/")))  # noqa: PTH111


def refuse_escapes(name: str) -> str:
    """A path from a study file. In double quotes, TOML turns the start of `\\tests` into a tab."""
    if re.search(r"[\x00-\x1f]", name):
        raise InputError(
            f"the path {name!r} holds a backslash escape", remedy="write it with / or in 'single quotes'"
        )
    return name


def write_atomically(path: PathLike, content: bytes, *, shown_as: Path | None = None) -> None:
    """Write the file whole or not at all. An error names `shown_as`, if the path is only a temporary one."""
    path = Path(path)
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror})",
            place=f"{shown_as or path}",
            remedy="choose another place",
        ) from None


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if any of the outputs is one of the inputs, under whatever name."""
    sources = [source for source in inputs if source.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(
                f"{output} is an input and would be overwritten",
                remedy="move it elsewhere, or choose another --out",
            )


def require_within(path: Path, folder: Path) -> None:
    """Raise unless the path lies in this resolved folder, wherever its symbolic links lead."""
    if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(folder):
        raise InputError(
            f"{path.name!r} lies outside the folder that is served",
            remedy="copy it there, or serve a folder above",
        )


def stamps(paths: Iterable[Path]) -> dict[str, list[int]]:
    """For each path, what changes when its file does."""
    found: dict[str, list[int]] = {}
    for path in paths:
        found[str(path)] = []
        with suppress(OSError):
            status = path.stat()
            found[str(path)] = [status.st_size, status.st_mtime_ns]
    return found


def require_unchanged(earlier: dict[str, list[int]]) -> None:
    """Raise if a file has other `stamps` by now."""
    for name, stamp in stamps(map(Path, earlier)).items():
        if stamp != earlier[name]:
            raise InputError(f"{name} changed while the run was using it", remedy="run the study again")
