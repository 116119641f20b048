"""Stopwatches that the benchmarks share."""

import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED = REPOSITORY.parent / "shared"
RELEASE = "934c739"


def timed(work, repeats=1):
    """The least wall time in seconds, and the last result."""
    least = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        least = min(least, time.perf_counter() - start)
    return least, result


def release_environment(folder):
    """Unpack the last release into `folder`. A process with the returned variables imports that one."""
    line = ["git", "-C", str(REPOSITORY), "archive", RELEASE, "src"]
    archive = subprocess.run(line, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(Path(folder) / "src")}


def command(*arguments, repeats=1, environment=None):
    """The wall time of `kennfeld ARGUMENTS` in a new process."""
    line = [sys.executable, "-m", "kennfeld", *map(str, arguments)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True, env=environment), repeats)[0]
