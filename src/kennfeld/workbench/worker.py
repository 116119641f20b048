"""Runs in a process of their own: the page stays alive, and a crash or a cancel loses nothing."""

import json
import os
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from kennfeld.core.errors import InputError, KennfeldError
from kennfeld.engines.external.processes import kill_process_tree
from kennfeld.workbench.wording import for_page

MAX_CANCEL_WAIT_S = 1.0


class TaskProgress(BaseModel):
    """How far a part of the run has come."""

    done: int
    total: int


class RunStatus(BaseModel):
    """The latest run.

    Attributes:
        number: Counts the runs of this server, so that a tab notices one that it did not start.
        message: Why it failed.
    """

    number: int
    study: str
    state: Literal["idle", "running", "cancelling", "done", "failed", "cancelled"]
    tasks: dict[str, TaskProgress] = {}
    message: str = ""


class Worker:
    """One run at a time. The process stays between runs, and with it the compiled code."""

    def __init__(self, root: Path) -> None:
        self.status = RunStatus(number=0, study="", state="idle")
        self._root = root
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None

    def prepare(self) -> "subprocess.Popen[str]":
        """Start the process unless it is there, so that its imports are done before a run needs them."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                # With -P, no file in the working folder can pass for a module.
                line = [sys.executable, "-P", "-m", __name__, str(self._root)]
                self._process = subprocess.Popen(
                    line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                )
            return self._process

    def start(self, name: str, study: Path) -> None:
        """Run the study in the background, and follow it in `status`."""
        with self._lock:
            if self.status.state in ("running", "cancelling"):
                raise InputError(f"{self.status.study} is running", remedy="wait, or cancel it")
            process = self.prepare()
            self.status = RunStatus(number=self.status.number + 1, study=name, state="running")
            threading.Thread(target=_follow, args=(process, study, self.status), daemon=True).start()

    def cancel(self) -> None:
        """Stop the run, if there is one."""
        with self._lock:
            if self.status.state == "running":
                self.close()
                self.prepare()

    def close(self) -> None:
        """Stop the process, and any simulator that it has started. It first gets a moment to tidy up."""
        with self._lock:
            if self.status.state == "running":
                self.status.state = "cancelling"
            if self._process is not None:
                kill_process_tree(self._process, grace_s=MAX_CANCEL_WAIT_S)
                self._process = None
            if self.status.state == "cancelling":
                self.status.state = "cancelled"


def _follow(process: "subprocess.Popen[str]", study: Path, status: RunStatus) -> None:
    """Send the study's path to the process, and copy its messages into `status` until the run ends."""
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(OSError):
        process.stdin.write(json.dumps(str(study)) + "\n")
        process.stdin.flush()
    for line in process.stdout:
        update = json.loads(line)
        if "task" in update:
            progress = TaskProgress(done=update["done"], total=update["total"])
            status.tasks = status.tasks | {update["task"]: progress}
        else:
            status.message = for_page(update["message"])
            status.state = update["state"]
            return
    if status.state == "running":
        status.message = "The run crashed, perhaps for want of memory. Earlier results are untouched."
        status.state = "failed"


def _serve(root: Path) -> None:
    """Take a study's path from each line of the input. Users' functions may print, so the pipes move."""
    from kennfeld.study.folder import RunFolder
    from kennfeld.study.runner import default_folder, execute
    from kennfeld.study.schema import load_study

    requests = os.fdopen(os.dup(0))
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(**update: Any) -> None:
        pipe.write(json.dumps(update) + "\n")

    def progress(task: str, done: int, total: int) -> None:
        if task:
            send(task=task, done=done, total=total)

    for line in requests:
        path = Path(json.loads(line))
        try:
            execute(load_study(path), path, RunFolder(default_folder(path), root=root), None, progress)
            send(state="done", message="")
        except KennfeldError as error:
            send(state="failed", message=str(error))
        except Exception as error:
            traceback.print_exc()
            send(state="failed", message=f"kennfeld failed ({error!r}); the terminal shows where.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve(Path(sys.argv[1]))
