import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Served:
    folder: Path
    origin: str
    token: str
    process: subprocess.Popen


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """`kennfeld serve` on a folder of its own, which has a sibling that it must not reach."""
    (folder := tmp_path_factory.mktemp("served") / "work").mkdir()
    (folder.parent / "private.csv").write_text("a,b\n1,2\n3,5\n")
    line = [sys.executable, "-m", "kennfeld", "serve", folder]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        origin, token = re.search(r"(http://127.0.0.1:\d+)/\?token=(\S+)", process.stdout.readline()).groups()
        yield Served(folder, origin, token, process)
        process.terminate()
