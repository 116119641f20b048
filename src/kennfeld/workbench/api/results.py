"""The report and the files of the last run."""

import io
import zipfile
from typing import Annotated

from fastapi import APIRouter, Query

from kennfeld.core.files import read_bytes
from kennfeld.export import Export, export
from kennfeld.export.exporter import Format
from kennfeld.report.order import Topic
from kennfeld.report.serialised import SectionOut
from kennfeld.workbench.api.binary import BinaryResponse
from kennfeld.workbench.api.context import NamedStudy

router = APIRouter()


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


@router.get("/file", response_class=BinaryResponse)
def file(study: NamedStudy, name: str) -> BinaryResponse:
    """A file of the last run, if the study as it stands would give it."""
    return BinaryResponse(read_bytes(study.current_run().unchanged_file(name)))


@router.get("/export", response_class=BinaryResponse)
def exported_model(study: NamedStudy, to: Format) -> BinaryResponse:
    """The model in this format, as a ZIP of its files. The study's `[export]` settings apply."""
    model = study.current_run().model
    settings = study.preview.study
    given = settings.export.model_dump(exclude_unset=True) if settings and settings.export else {}
    exported = export(model, Export.model_validate(given | {"to": to}))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in exported.files.items():
            archive.writestr(name, content)
    return BinaryResponse(stream.getvalue())
