"""The study file: its state, changes to it, and their undoing."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from kennfeld.report.serialised import FileOut, OverviewOut
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.changes import Change
from kennfeld.workbench.forms.derivation import model_form
from kennfeld.workbench.mistakes import mistakes_in
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.wording import for_page, section_in

router = APIRouter()


class ChannelOut(BaseModel):
    """A channel of the study's data."""

    name: str
    unit: str
    is_numeric: bool


class MistakeOut(BaseModel):
    """What is wrong or missing at these keys."""

    path: list[str | int]
    message: str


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


class StudyState(BaseModel):
    """What every view needs.

    Attributes:
        version: Of the file. A change must name the version that it changes.
        content: The file's tables.
        problem: The first mistake that is known; empty if there is none.
        problem_section: The key of the section that it names, if it names one.
        mistakes: Those of the settings themselves. The study cannot be run while there are any.
        model_form: Which of the forms of `[model]` applies.
    """

    name: str
    version: str
    content: dict[str, Any]
    can_undo: bool
    problem: str
    problem_section: str
    mistakes: list[MistakeOut]
    model_form: str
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
        # The version is read first. If the file changes meanwhile, the next change is then refused.
        version = study.document.version
        content = study.document.content()
        found = study.preview
        mistakes = [] if found.study else mistakes_in(content)
        return StudyState(
            name=study.root.name(study.path),
            version=version,
            content=content,
            can_undo=study.document.can_undo,
            problem=for_page(found.problem),
            problem_section=section_in(found.problem),
            mistakes=[MistakeOut(path=list(each.path), message=for_page(each.message)) for each in mistakes],
            model_form=model_form(content),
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
    )
