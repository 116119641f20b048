"""The study file: its state, changes to it, and their undoing."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from kennfeld.report.serialised import FileOut, OverviewOut
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.documents import Change
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.wording import for_page

router = APIRouter()


class ChannelOut(BaseModel):
    """A channel of the study's data."""

    name: str
    unit: str
    is_numeric: bool


class LastRunOut(BaseModel):
    """The results that the run folder holds.

    Attributes:
        id: Differs between runs whose results differ.
        is_current: Would the study, as it stands, give these results?
    """

    id: str
    is_current: bool
    overview: OverviewOut
    files: list[FileOut]
    has_maps: bool


class StudyState(BaseModel):
    """What every view needs.

    Attributes:
        version: Of the file. A change must name the version that it changes.
        content: The file's tables.
        problem: The first reason why the study cannot be run; empty if there is none.
    """

    name: str
    version: str
    content: dict[str, Any]
    can_undo: bool
    problem: str
    channels: list[ChannelOut]
    last_run: LastRunOut | None


class Versioned(BaseModel):
    """The base of every request that changes the file."""

    version: str


class Changes(Versioned):
    """Changes that are made, and undone, together."""

    changes: list[Change]


@router.get("/study")
def study_state(study: NamedStudy) -> StudyState:
    """The study as it stands. Every route that changes the file answers with this."""
    with study.lock:
        return StudyState(
            name=study.root.name(study.path),
            version=study.document.version,
            content=study.document.content(),
            can_undo=study.document.can_undo,
            problem=for_page(study.preview.problem),
            channels=_channels(study),
            last_run=_last_run(study),
        )


@router.post("/study")
def change_study(study: NamedStudy, request: Changes) -> StudyState:
    """Save changes in the file."""
    with study.lock:
        study.document.change(request.changes, request.version)
        return study_state(study)


@router.post("/study/undo")
def undo(study: NamedStudy, request: Versioned) -> StudyState:
    """Take the page's last change back."""
    with study.lock:
        study.document.undo(request.version)
        return study_state(study)


def _channels(study: OpenStudy) -> list[ChannelOut]:
    data = study.preview.data
    if data is None:
        return []
    return [
        ChannelOut(name=channel.name, unit=channel.unit, is_numeric=data.is_numeric(channel.name))
        for channel, _ in data.items()
    ]


def _last_run(study: OpenStudy) -> LastRunOut | None:
    last_run = study.last_run
    if last_run is None:
        return None
    record = last_run.record
    return LastRunOut(
        id=record.results,
        is_current=last_run.is_of(study.preview.study),
        overview=record.overview,
        files=record.files,
        has_maps=record.has_maps,
    )
