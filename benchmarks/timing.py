"""Stopwatches that the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


def timed(work, repeats=1):
    """The least wall time in seconds, and the last result."""
    least = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        least = min(least, time.perf_counter() - start)
    return least, result


def command(*arguments, repeats=1):
    """The wall time of `kennfeld ARGUMENTS` in a new process."""
    line = [sys.executable, "-m", "kennfeld", *map(str, arguments)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True), repeats)[0]
