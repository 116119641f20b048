"""Runs in a process of their own: the page stays alive, and a crash or a cancel loses nothing."""

import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kennfeld.core.errors import InputError, KennfeldError

_PATIENCE_S = 1.0


@dataclass
class Status:
    """The latest run."""

    study: str = ""
    state: Literal["idle", "running", "done", "failed", "cancelled"] = "idle"
    tasks: dict[str, tuple[int, int]] = field(default_factory=dict)
    message: str = ""
    cancelling: bool = False


class Worker:
    """One run at a time. The process stays between runs, and with it the compiled code."""

    def __init__(self, root: Path) -> None:
        self._root, self.status, self._lock = root, Status(), threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def start(self, name: str, study: Path) -> None:
        with self._lock:
            if self.status.state == "running":
                raise InputError(f"{self.status.study} is running; wait, or cancel it")
            if self._process is None or self._process.poll() is not None:
                # With -P, no file in the working folder can pass for a module.
                line = [sys.executable, "-P", "-m", __name__, str(self._root)]
                self._process = subprocess.Popen(
                    line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                )
            self.status = Status(name, "running")
            threading.Thread(target=_follow, args=(self._process, study, self.status), daemon=True).start()

    def cancel(self) -> None:
        """Stop the process. It first gets a moment to end any simulator that it has started."""
        with self._lock:
            self.status.cancelling = True
            process, self._process = self._process, None
            if process is not None:
                with suppress(ValueError, subprocess.TimeoutExpired):  # Windows has no such signal
                    process.send_signal(signal.SIGINT)
                    process.wait(_PATIENCE_S)
                process.kill()
                process.wait()
            if self.status.state == "running":
                self.status.state = "cancelled"


def _follow(process: "subprocess.Popen[str]", study: Path, status: Status) -> None:
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(OSError):
        process.stdin.write(json.dumps(str(study)) + "\n")
        process.stdin.flush()
    for line in process.stdout:
        news = json.loads(line)
        if "task" in news:
            status.tasks = status.tasks | {news["task"]: (news["done"], news["total"])}
        else:
            status.message, status.state = news["message"], news["state"]
            return
    if not status.cancelling:
        status.message = "The run crashed, perhaps for want of memory. Earlier results are untouched."
        status.state = "failed"


def _serve(root: Path) -> None:
    """Take a study's path from each line of the input. Users' functions may print, so the pipes move."""
    from kennfeld.workbench.results import run_and_keep

    orders, pipe = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def tell(**news: Any) -> None:
        pipe.write(json.dumps(news) + "\n")

    def progress(task: str, done: int, total: int) -> None:
        if task:
            tell(task=task, done=done, total=total)

    for line in orders:
        try:
            run_and_keep(Path(json.loads(line)), root, progress)
            tell(state="done", message="")
        except KennfeldError as error:
            tell(state="failed", message=str(error))
        except Exception as error:
            traceback.print_exc()
            tell(state="failed", message=f"kennfeld failed ({error!r}); the terminal shows where.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve(Path(sys.argv[1]))
