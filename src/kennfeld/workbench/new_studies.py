"""The ways to a new study: a demo, a data file, or an empty plan."""

from pathlib import Path
from typing import Any

import tomlkit

from kennfeld.core.errors import InputError
from kennfeld.core.files import write_atomically
from kennfeld.study.demo import MAIN_STUDY, copy_demo
from kennfeld.study.starter import write_starter
from kennfeld.workbench.root import KNOWN_ENDINGS, Root

_PLAN: dict[str, Any] = {
    "runs": 100,
    "factors": {
        "speed": {"range": [1000, 5000], "unit": "rpm", "resolution": 50},
        "load": {"range": [10, 100], "unit": "%", "resolution": 1},
    },
}


def from_demo(root: Root, name: str) -> Path:
    """A fresh copy each time, so that no earlier work is touched."""
    folder = root.unused(root.folder, name)
    copy_demo(name, folder)
    return folder / MAIN_STUDY


def from_data(root: Root, name: str, options: dict[str, Any]) -> Path:
    """A starting study beside the file."""
    file = root.path(name)
    study = root.unused(file.parent, f"{file.stem}.toml")
    write_starter(file, study, **options)
    return study


def from_nothing(root: Root) -> Path:
    """A test plan to be filled in."""
    study = root.unused(root.folder, "plan.toml")
    write_atomically(study, tomlkit.dumps({"title": "Test plan", "design": _PLAN}).encode())
    return study


def upload_place(root: Root, folder: Path, name: str) -> Path:
    """Where an uploaded file goes. It replaces nothing, and is never a study or a program."""
    if Path(name).suffix.lower() not in KNOWN_ENDINGS:
        raise InputError(
            f"{name} is no table, log or ECU dataset", remedy="copy other files into the folder yourself"
        )
    return root.unused(folder, name)
