"""The report and the files of the last run."""

import io
import zipfile
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from kennfeld.export import Export, export
from kennfeld.export.exporter import Format
from kennfeld.report.order import Topic
from kennfeld.report.serialised import SectionOut
from kennfeld.study.folder import MODEL
from kennfeld.workbench.api.context import NamedStudy

router = APIRouter()

_BYTES = "application/octet-stream"
_AS_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}


@router.get("/sections")
def sections(
    study: NamedStudy,
    keys: Annotated[list[str] | None, Query()] = None,
    topics: Annotated[list[Topic] | None, Query()] = None,
) -> list[SectionOut]:
    """The report's sections that have one of these keys or topics, in reading order. Default: all."""
    found = study.finished().report.sections
    if keys is None and topics is None:
        return found
    return [section for section in found if section.key in (keys or ()) or section.topic in (topics or ())]


@router.get("/file", response_class=Response, responses=_AS_DOWNLOAD)
def file(study: NamedStudy, name: str) -> Response:
    """A file of the last run, if the study as it stands would give it."""
    return Response(study.download(name), media_type=_BYTES)


@router.get("/export", response_class=Response, responses=_AS_DOWNLOAD)
def exported_model(study: NamedStudy, to: Format) -> Response:
    """The model in this format, as a ZIP of its files. The study's `[export]` settings apply."""
    study.current_file(MODEL)
    settings = study.preview.study
    given = settings.export.model_dump(exclude_unset=True) if settings and settings.export else {}
    exported = export(study.finished().model, Export.model_validate(given | {"to": to}))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in exported.files.items():
            archive.writestr(name, content)
    return Response(stream.getvalue(), media_type=_BYTES)
