"""Runs in a process of their own: the page stays alive, and a crash or a cancel loses nothing.

The process is `kennfeld.workbench.worker_process`. It takes a line of JSON for each run, and answers with
lines of progress and one that says how the run ended.
"""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from kennfeld.core.errors import InputError
from kennfeld.engines.external.processes import kill_process_tree
from kennfeld.workbench.wording import for_page

MAX_CANCEL_WAIT_S = 1.0

_CRASHED = "The run crashed, perhaps for want of memory. Earlier results are untouched."
_CRASHED_AT_BENCH = "CHECK THE ENGINE: the run crashed, and could not ask the bench for the safe settings."


class TaskProgress(BaseModel):
    """How far a part of the run has come."""

    done: int
    total: int


class RunStatus(BaseModel):
    """The latest run.

    Attributes:
        number: Counts the runs of this server, so that a tab notices one that it did not start.
        version: Of the study file when the run began.
        message: Why it failed; and for a live test that ended early, whether the engine is safe.
    """

    number: int
    study: str
    version: str = ""
    drives_bench: bool = False
    state: Literal["idle", "running", "cancelling", "done", "failed", "cancelled"]
    tasks: dict[str, TaskProgress] = {}
    message: str = ""

    @property
    def is_active(self) -> bool:
        """Has it yet to end?"""
        return self.state in ("running", "cancelling")


class Worker:
    """One run at a time. The process stays between runs, and with it the compiled code."""

    def __init__(self, root: Path) -> None:
        self.status = RunStatus(number=0, study="", state="idle")
        self._root = root
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None
        # The process of a cancelled live test, which ends by itself.
        self._stopping: subprocess.Popen[str] | None = None

    def prepare(self) -> "subprocess.Popen[str]":
        """Start the process unless it is there, so that its imports are done before a run needs them."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                # With -P, no file in the working folder can pass for a module.
                line = [sys.executable, "-P", "-m", "kennfeld.workbench.worker_process", str(self._root)]
                self._process = subprocess.Popen(
                    line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                )
            return self._process

    def require_idle(self) -> None:
        """Raise while a run is going on."""
        if self.status.is_active:
            raise InputError(f"{self.status.study} is running", remedy="wait, or cancel it")

    def start(self, study: str, version: str, *, drives_bench: bool = False) -> None:
        """Run the study of this relative name in the background, and follow it in `status`."""
        with self._lock:
            self.require_idle()
            process = self.prepare()
            self.status = RunStatus(
                number=self.status.number + 1,
                study=study,
                version=version,
                drives_bench=drives_bench,
                state="running",
            )
            assert process.stdin is not None
            with suppress(OSError):  # the process has ended, which `_follow` will report
                process.stdin.write(self.status.model_dump_json() + "\n")
                process.stdin.flush()
            threading.Thread(target=_follow, args=(process, self.status), daemon=True).start()

    def cancel(self) -> None:
        """Stop the run, if there is one. A live test stays "cancelling" until its bench has answered."""
        with self._lock:
            if self.status.state == "running":
                self._stop()
                self.prepare()

    def close(self) -> None:
        """End the process. This waits for a live test to make its engine safe."""
        with self._lock:
            self._stop()
        if self._stopping is not None:
            self._stopping.wait()

    def _stop(self) -> None:
        process = self._process
        self._process = None
        if process is None:
            return
        was_running = self.status.state == "running"
        if was_running:
            self.status.state = "cancelling"
        if was_running and self.status.drives_bench:
            # It is never killed: reaching the safe settings may take minutes. The end of its input stops it.
            assert process.stdin is not None
            with suppress(OSError):
                process.stdin.close()
            self._stopping = process
        else:
            # It gets a moment to tidy up. Any simulator that it has started goes with it.
            kill_process_tree(process, grace_s=MAX_CANCEL_WAIT_S if was_running else 0.0)
            if was_running:
                self.status.state = "cancelled"


def _follow(process: "subprocess.Popen[str]", status: RunStatus) -> None:
    """Copy the process's messages into `status` until the run ends."""
    assert process.stdout is not None
    for line in process.stdout:
        update = json.loads(line)
        if "task" in update:
            progress = TaskProgress(done=update["done"], total=update["total"])
            status.tasks = status.tasks | {update["task"]: progress}
        else:
            status.message = for_page(update["message"])
            status.state = update["state"]
            if status.state == "cancelled":
                process.wait()
            return
    if status.drives_bench or status.state == "running":
        status.message = _CRASHED_AT_BENCH if status.drives_bench else _CRASHED
        status.state = "failed"
