"""The folder's files, uploads, and new studies."""

import secrets

from fastapi import APIRouter, Request
from pydantic import BaseModel

from kennfeld.core.errors import InputError
from kennfeld.study.demo import demo_titles
from kennfeld.workbench import new_studies
from kennfeld.workbench.api.context import TheWorkbench

router = APIRouter()


class FolderOut(BaseModel):
    """The served folder.

    Attributes:
        demos: The title of each demo, by its name.
        files: Studies, data and datasets, relative to the folder.
    """

    name: str
    demos: dict[str, str]
    files: list[str]


class Named(BaseModel):
    """A file, relative to the served folder; or a demo."""

    name: str


@router.get("/folder")
def folder(workbench: TheWorkbench) -> FolderOut:
    """What can be opened."""
    root = workbench.root
    return FolderOut(name=root.folder.name, demos=demo_titles(), files=root.files())


@router.post("/new/demo")
def new_demo(workbench: TheWorkbench, demo: Named) -> Named:
    """Copy a demo, and name its study."""
    return Named(name=workbench.root.name(new_studies.from_demo(workbench.root, demo.name)))


@router.put("/upload")
async def upload(workbench: TheWorkbench, request: Request, name: str, study: str | None = None) -> Named:
    """Save the body as a new file, beside the study if one is named."""
    root = workbench.root
    path = new_studies.upload_place(root, root.study(study).parent if study else root.folder, name)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            async for chunk in request.stream():
                stream.write(chunk)
        path = root.unused(path.parent, path.name)  # the name may have been taken meanwhile
        partial.rename(path)
    except OSError as error:
        raise InputError(f"{name} cannot be saved ({error.strerror})") from None
    finally:
        partial.unlink(missing_ok=True)
    return Named(name=root.name(path))
