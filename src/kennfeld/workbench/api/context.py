"""What routes ask for by the types of their parameters: the whole workbench, or the open study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.root import Root
from kennfeld.workbench.uploads import Uploads
from kennfeld.workbench.worker import Worker


@dataclass
class Workbench:
    """What one server holds. All of it can be rebuilt from the files, except the steps to undo."""

    root: Root
    worker: Worker
    uploads: Uploads
    _opened: dict[Path, OpenStudy] = field(default_factory=dict)

    def open(self, name: str) -> OpenStudy:
        """The study of this relative name. All tabs share it."""
        path = self.root.study(name)
        return self._opened.setdefault(path, OpenStudy(self.root, path))


def _workbench(request: Request) -> Workbench:
    workbench: Workbench = request.app.state.workbench
    return workbench


def _named_study(request: Request, study: str) -> OpenStudy:
    return _workbench(request).open(study)


TheWorkbench = Annotated[Workbench, Depends(_workbench)]
NamedStudy = Annotated[OpenStudy, Depends(_named_study)]
"""The study that the query's parameter `study` names."""
