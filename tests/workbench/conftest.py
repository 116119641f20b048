import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import map_studies
import pytest

import kennfeld as kf


@dataclass
class Served:
    folder: Path
    origin: str
    token: str
    process: subprocess.Popen


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """`kennfeld serve` on a folder of its own, which has a sibling that it must not reach."""
    folder = tmp_path_factory.mktemp("served") / "work"
    folder.mkdir()
    (folder.parent / "private.csv").write_text("a,b\n1,2\n3,5\n")
    line = [sys.executable, "-m", "kennfeld", "serve", folder]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        origin, token = re.search(r"(http://127.0.0.1:\d+)/\?token=(\S+)", process.stdout.readline()).groups()
        yield Served(folder, origin, token, process)
        process.terminate()


@pytest.fixture(scope="session")
def finished_maps(tmp_path_factory):
    """A folder, to be copied, in which maps were optimised from a base and over a cycle."""
    folder = tmp_path_factory.mktemp("finished")
    kf.run(map_studies.write_study(folder, map_studies.FROM_BASE))
    return folder
