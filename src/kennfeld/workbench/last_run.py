"""What the page shows of a study's last run. It is kept in the run folder, so it outlives the server."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration, edited
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.archive import pack, unpack
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, require_within, stamps, write_atomically
from kennfeld.core.generated import RESULTS, digest
from kennfeld.core.progress import Progress
from kennfeld.core.store import content_key
from kennfeld.model_files import load
from kennfeld.report.page import Overview, fragment
from kennfeld.study.folder import MODEL, RunFolder
from kennfeld.study.result import Result, plain
from kennfeld.study.runner import default_folder, execute
from kennfeld.study.schema import Study, load_study

_VIEW = "view.json"
_MAPS = "view-maps.zip"


def run_and_keep(path: Path, root: Path, progress: Progress) -> None:
    """Run the study as the command line does, but only on files within `root`."""
    study = load_study(path)
    folder = RunFolder(default_folder(path), root=root)
    result = execute(study, path, folder, None, progress)
    if result.optimised:
        write_atomically(folder.cache / _MAPS, pack(result.optimised))
    view = {
        "code": content_key(),  # the stored maps are of no use to another version
        "study": _described(study),
        "unedited": _described(_unedited(study)),
        "inputs": stamps([source for source in folder.inputs if source != path]),
        "results": digest(folder.path / RESULTS),
        "overview": plain(Overview.of(result.sections)),
        "sections": [
            {"key": section.key, "title": section.title, "html": fragment(section.blocks)}
            for section in result.sections
        ],
        "files": {file.name: digest(file) for file in result.files},
        "optimum": _chosen_settings(result),
        "has_maps": result.optimised is not None,
    }
    write_atomically(folder.cache / _VIEW, json.dumps(view).encode())


@dataclass(eq=False)
class LastRun:
    """One finished run.

    Attributes:
        view: What `run_and_keep` wrote.
    """

    folder: RunFolder
    view: dict[str, Any]
    _problem: MapProblem | None = None

    @classmethod
    def of(cls, path: Path, root: Path, known: "LastRun | None") -> "LastRun | None":
        """The run that this version of the workbench made there, or None. `known` is reused if it is that."""
        folder = RunFolder(default_folder(path), root=root)
        with suppress(InputError, ValueError, KeyError, TypeError):
            require_within(folder.cache / _VIEW, root)
            current = digest(folder.path / RESULTS)
            if known and known.view["results"] == current:
                return known
            view = json.loads(read_bytes(folder.cache / _VIEW))
            if view["results"] == current and view["code"] == content_key():
                return cls(folder, view)
        return None

    def is_of(self, study: Study | None, *, but_for_edits: bool = False) -> bool:
        """Would a run of this study give these results?"""
        if study is None or stamps(list(map(Path, self.view["inputs"]))) != self.view["inputs"]:
            return False
        if but_for_edits:
            return bool(self.view["unedited"] == _described(_unedited(study)))
        return bool(self.view["study"] == _described(study))

    def unchanged_file(self, name: str) -> Path:
        """One of the run's files, if it is as the run wrote it."""
        if name not in self.view["files"]:
            raise InputError(f"the last run wrote no {name}")
        path = self.folder.confine(self.folder.path / name)
        if digest(path) != self.view["files"][name]:
            raise InputError(f"{name} was changed after the run", remedy="run the study again")
        return path

    @cached_property
    def model(self) -> Any:
        """The run's model, unless its file was changed."""
        return load(self.unchanged_file(MODEL))

    def calibration(self, settings: Calibrate) -> Calibration:
        """The optimised maps with the hand edits of these settings, which are otherwise the run's."""
        if not any(table.edits for table in settings.optimised):
            return self.optimised
        if self._problem is None:
            self._problem = MapProblem.of(self.model, settings.unedited())
        return edited(self.optimised, self._problem, settings)

    @cached_property
    def optimised(self) -> Calibration:
        """The maps before any hand edit."""
        path = self.folder.confine(self.folder.cache / _MAPS)
        found: Calibration = unpack(read_bytes(path))
        return found


def _chosen_settings(result: Result) -> list[Any] | None:
    """The inputs of the optimum at each operating point that has one."""
    if result.optimisation is None:
        return None
    return [plain(optimum.x[optimum.chosen]) for optimum in result.optimisation.optima if len(optimum.x)]


def _unedited(study: Study) -> Study:
    if study.calibrate is None:
        return study
    return study.model_copy(update={"calibrate": study.calibrate.unedited()})


def _described(study: Study) -> str:
    """The text of a cycle that is given by its columns holds only their names."""
    cycles = (study.calibrate.cycle, *study.calibrate.cycles.values()) if study.calibrate else ()
    return repr([study, *(cycle.data.digest() for cycle in cycles if cycle and cycle.data)])
