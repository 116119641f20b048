"""The folder's files, uploads, and new studies."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from kennfeld.formats.options import ReadOptions, SeveralSheetsError
from kennfeld.formats.registry import MEASUREMENT_ENDINGS
from kennfeld.study.demo import demo_titles
from kennfeld.workbench import new_studies
from kennfeld.workbench.api.context import TheWorkbench
from kennfeld.workbench.root import DATASET_ENDINGS

router = APIRouter()


class FolderOut(BaseModel):
    """The served folder.

    Attributes:
        demos: The title of each demo, by its name.
        files: Studies, data, datasets and saved models, relative to the folder.
        data_endings: Those of the files that may hold measurements.
        dataset_endings: Those of ECU datasets.
    """

    name: str
    demos: dict[str, str]
    files: list[str]
    data_endings: list[str]
    dataset_endings: list[str]


class Named(BaseModel):
    """A file, relative to the served folder; or a demo."""

    name: str


class FileNames(BaseModel):
    """Files, relative to the served folder."""

    files: list[str]


class NewStudy(FileNames):
    """A job, its data files, and settings of their reader."""

    job: new_studies.Job
    options: dict[str, str]


class NewStudyOut(BaseModel):
    """The new study; or else the sheets among which the user must choose first."""

    study: str | None
    sheets: list[str]


@router.get("/folder")
def folder(workbench: TheWorkbench) -> FolderOut:
    """What can be opened."""
    root = workbench.root
    return FolderOut(
        name=root.folder.name,
        demos=demo_titles(),
        files=root.files(),
        data_endings=list(MEASUREMENT_ENDINGS),
        dataset_endings=list(DATASET_ENDINGS),
    )


@router.post("/new/demo")
def new_demo(workbench: TheWorkbench, demo: Named) -> Named:
    """Copy a demo, and name its study."""
    return Named(name=workbench.root.name(new_studies.from_demo(workbench.root, demo.name)))


@router.post("/new/study")
def new_study(workbench: TheWorkbench, request: NewStudy) -> NewStudyOut:
    """Begin a study."""
    options = ReadOptions(**request.options).model_dump(exclude_defaults=True)  # type: ignore[arg-type]
    try:
        study = new_studies.for_job(workbench.root, request.job, request.files, options)
    except SeveralSheetsError as error:
        return NewStudyOut(study=None, sheets=error.sheets)
    workbench.uploads.keep([*request.files, options.get("dbc", "")])
    return NewStudyOut(study=workbench.root.name(study), sheets=[])


@router.put("/upload")
async def upload(workbench: TheWorkbench, request: Request, name: str, study: str | None = None) -> Named:
    """Save the body as a new file, beside the study if one is named."""
    root = workbench.root
    path = await workbench.uploads.save(name, request.stream(), root.study(study) if study else None)
    return Named(name=root.name(path))


@router.post("/upload/discard")
def discard_uploads(workbench: TheWorkbench, request: FileNames) -> None:
    """Take back uploads of which no study could be made. Other files are left alone."""
    workbench.uploads.discard(request.files)
