"""The first state of a study for each job. What cannot be guessed is left for the page to ask for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import write_atomically
from kennfeld.formats.reading import read
from kennfeld.study.demo import MAIN_STUDY, copy_demo
from kennfeld.study.roles import guess_roles
from kennfeld.study.starter import relative_to_study
from kennfeld.workbench.changes import Change, changed_text
from kennfeld.workbench.root import Root

Job: TypeAlias = Literal["maps", "sweeps", "table", "transient", "pressure", "plan", "live", "study"]
Content: TypeAlias = dict[str, Any]

_PLAN: Content = {
    "title": "Test plan",
    "design": {
        "runs": 100,
        "factors": {
            "speed": {"range": [1000, 5000], "unit": "rpm", "resolution": 50},
            "load": {"range": [10, 100], "unit": "%", "resolution": 1},
        },
    },
}
_REHEARSAL: Content = {
    "title": "Live test",
    "design": {
        "runs": 20,
        "factors": {
            "speed": {"range": [1200, 5200], "unit": "rpm", "resolution": 50},
            "manifold_pressure": {"range": [42, 98], "unit": "kPa", "resolution": 1},
            "spark": {"range": [0, 55], "unit": "deg", "resolution": 0.75},
        },
    },
    "bench": {
        "engine": "si",
        "noise": 1,
        "start": {"speed": 2500, "manifold_pressure": 60, "spark": 24},
        "protect": ["knock <= 1.2", "exhaust_temp <= 950"],
    },
}
_WITHOUT_FILES = {"plan": _PLAN, "live": _REHEARSAL, "study": {"title": "New study"}}


def from_demo(root: Root, name: str) -> Path:
    """A fresh copy each time, so that no earlier work is touched."""
    folder = root.unused(root.folder, name)
    copy_demo(name, folder)
    return folder / MAIN_STUDY


def for_job(root: Root, job: Job, names: Sequence[str], options: Content) -> Path:
    """A new study beside the first of the files.

    Args:
        root: The served folder.
        job: What the study is for.
        names: Its data files, relative to that folder.
        options: How they are read.
    """
    if job in _WITHOUT_FILES:
        return _write(root.unused(root.folder, f"{job}.toml"), _WITHOUT_FILES[job])
    if not names:
        raise InputError("this job needs a data file", remedy="choose one")
    files = [root.path(name) for name in names]
    study = root.unused(files[0].parent, f"{files[0].stem}.toml")

    reading = dict(options)
    source = dict(options)
    if "dbc" in options:
        reading["dbc"] = str(root.path(options["dbc"]))
        source["dbc"] = relative_to_study(root.path(options["dbc"]), study)
    # Each is read, so that one that cannot be is named now.
    tables = [read(file, **reading) for file in files]
    relative = [relative_to_study(file, study) for file in files]
    source = {"file": relative[0] if len(files) == 1 else relative} | source
    return _write(study, {"title": files[0].stem} | _SECTIONS[job](source, tables[0]))


def _guessed_model(data: Dataset) -> Content:
    inputs, outputs = guess_roles(data)
    return {"inputs": inputs, "outputs": outputs}


def _maps(source: Content, data: Dataset) -> Content:
    return {"data": source, "model": _guessed_model(data)}


def _sweeps(source: Content, _data: Dataset) -> Content:
    return {"data": source, "sweeps": {}}


def _table(source: Content, _data: Dataset) -> Content:
    return {"ecu": {}, "data": source, "model": {"kind": "tables"}}


def _transient(source: Content, data: Dataset) -> Content:
    return {"logs": source, "model": _guessed_model(data)}


def _pressure(source: Content, _data: Dataset) -> Content:
    # `[pressure]` has no other settings of the reader. Without them it might read other numbers.
    if source.keys() - {"file", "sheet"}:
        raise InputError(
            "for pressure traces only the sheet can be chosen",
            remedy="save them with one header row and decimal points",
        )
    return {"pressure": {"traces": source["file"], "sheet": source.get("sheet"), "cylinder": {}}}


_SECTIONS: dict[str, Callable[[Content, Dataset], Content]] = {
    "maps": _maps,
    "sweeps": _sweeps,
    "table": _table,
    "transient": _transient,
    "pressure": _pressure,
}


def _write(study: Path, content: Content) -> Path:
    changes = [Change(path=[key], value=value) for key, value in content.items()]
    write_atomically(study, changed_text("", changes).encode())
    return study
