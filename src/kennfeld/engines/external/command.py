"""A program as a simulator: the point goes to its standard input, and its last line is the answer."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO

from kennfeld.core.errors import InputError
from kennfeld.engines.external.attempt import RunError
from kennfeld.engines.external.imports import module_files, with_imports
from kennfeld.engines.external.runner import Simulator

_TAIL = 1 << 20  # bytes of output that are read, however much a solver logs
_QUOTED = 300


@contextlib.contextmanager
def command_simulator(command: Sequence[str], folder: Path, timeout_s: float) -> Iterator[Simulator]:
    """One process a run, started in `folder` without a shell. None outlives the context.

    The folder must be absolute, since a worker of a cluster has a current folder of its own.
    """
    program = shutil.which(str(folder.resolve() / command[0])) or shutil.which(command[0])
    if program is None:
        raise InputError(
            f'command: "{command[0]}" is not a program in {folder} or on the PATH; '
            'give the program and each argument as a string of its own, as in ["python", "model.py"]'
        )
    arguments = [str(Path(program).absolute()), *command[1:]]
    files = [folder / word for word in arguments if os.path.isfile(folder / word)]  # noqa: PTH113  (never raises)
    for script in [file.resolve() for file in files if file.suffix == ".py"]:
        files += with_imports([script], script.parent)[1:]
    for module in (word for flag, word in pairwise(command) if flag == "-m"):
        files += with_imports(module_files(f"{module}.__main__", folder.resolve()), folder.resolve())
    # A script may lie outside the study's folder, and read the files beside itself.
    scripts = [folder / word for word in command if os.path.isfile(folder / word)]  # noqa: PTH113
    folders = (folder, *(script.parent for script in scripts if _is_script(script)))
    running: set[subprocess.Popen[bytes]] = set()

    def call(point: dict[str, float]) -> object:
        # Files instead of pipes: a solver's own child may hold a pipe open long after the solver has ended.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    arguments,
                    cwd=folder,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise RunError(f"{command[0]} cannot be started ({error.strerror})") from None
            running.add(process)
            try:
                process.communicate(json.dumps(point).encode() + b"\n", timeout=timeout_s)
            except subprocess.TimeoutExpired:
                raise RunError(f"no answer within {timeout_s:g} s; raise timeout_s") from None
            finally:
                _stop(process)
                running.discard(process)
            if process.returncode:
                last_words = (_last_line(errors) or _last_line(output))[:_QUOTED]
                raise RunError(f"exit code {process.returncode}: {last_words}".removesuffix(": "))
            line = _last_line(output)
        try:
            return json.loads(line)
        except ValueError:
            raise RunError(
                f'its last line, "{line[:_QUOTED]}", is not JSON; print the responses last'
            ) from None

    try:
        identity = (json.dumps(list(command)).encode(),)
        yield Simulator(
            f"the command {' '.join(command)}", call, identity, files=tuple(files), folders=folders
        )
    finally:
        for process in list(running):
            _stop(process)


def _is_script(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as stream:
        is_text = b"\0" not in stream.read(1024)
        return is_text and not file.is_relative_to(sys.prefix) and shutil.which(file.name) != str(file)
    return False


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End a process that is still running, and on POSIX whatever it started."""
    if process.poll() is None:
        if sys.platform == "win32":
            process.kill()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _last_line(stream: IO[bytes]) -> str:
    stream.seek(max(stream.seek(0, os.SEEK_END) - _TAIL, 0))
    return stream.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
