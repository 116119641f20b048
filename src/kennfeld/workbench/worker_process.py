"""The process in which the workbench runs studies. `worker.Worker` starts it, and speaks to it."""

import _thread
import json
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from kennfeld.core.errors import InputError, KennfeldError
from kennfeld.core.garbage import collect_rarely
from kennfeld.study.folder import RunFolder
from kennfeld.study.runner import default_folder, execute
from kennfeld.study.schema import load_study
from kennfeld.workbench.documents import version_of
from kennfeld.workbench.worker import RunStatus


def serve(root: Path) -> None:
    """Run a study for each line of the input, until the input ends."""
    # Users' functions may read and print, so the pipes move to other descriptors.
    lines = os.fdopen(os.dup(0))
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A server that was started in the background passes on that Ctrl-C is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    requests: queue.Queue[RunStatus] = queue.Queue()
    try:
        threading.Thread(target=_read_requests, args=(lines, requests), daemon=True).start()
        while True:
            # It waits in slices, since on Windows no interrupt ends a wait.
            with suppress(queue.Empty):
                _run(requests.get(timeout=0.5), root, replies)
    except KeyboardInterrupt as interrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _send(replies, state="cancelled", message=" ".join([*map(str, interrupt.args), *_notes(interrupt)]))


def _read_requests(lines: TextIO, requests: "queue.Queue[RunStatus]") -> None:
    """The input ends on a cancel, and if the server dies. A live test then stops as it does on Ctrl-C."""
    for line in lines:
        requests.put(RunStatus.model_validate_json(line))
    if sys.platform == "win32":
        _thread.interrupt_main()
    else:
        # Unlike the above, a real signal also ends a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _run(request: RunStatus, root: Path, replies: TextIO) -> None:
    def progress(task: str, done: int, total: int) -> None:
        if task:
            _send(replies, task=task, done=done, total=total)

    path = root / request.study
    try:
        study = load_study(path)
        if request.drives_bench and version_of(path) != request.version:
            raise InputError("the study was changed after the test was confirmed", remedy="start it again")
        folder = RunFolder(default_folder(path), root=root, may_drive_bench=request.drives_bench)
        execute(study, path, folder, None, progress)
        _send(replies, state="done", message="")
    except KennfeldError as error:
        _send(replies, state="failed", message=" ".join([str(error), *_notes(error)]))
    except Exception as error:
        traceback.print_exc()
        message = f"kennfeld failed ({error!r}); the terminal shows where."
        _send(replies, state="failed", message=" ".join([message, *_notes(error)]))


def _notes(error: BaseException) -> list[str]:
    """A live test notes on whatever ends it whether the engine is safe."""
    return list(getattr(error, "__notes__", ()))


def _send(replies: TextIO, **update: Any) -> None:
    with suppress(OSError):  # the server is gone
        replies.write(json.dumps(update) + "\n")


if __name__ == "__main__":
    collect_rarely()
    serve(Path(sys.argv[1]))
