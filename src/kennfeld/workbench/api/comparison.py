"""Named variants of a study, and datasets side by side."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from kennfeld.core.errors import InputError
from kennfeld.report.serialised import ReportOut, report_out
from kennfeld.workbench.api.context import NamedStudy, TheWorkbench
from kennfeld.workbench.api.study import StudyState, Versioned, study_state
from kennfeld.workbench.maps import comparison
from kennfeld.workbench.maps.comparison import Candidate, DatasetChoice
from kennfeld.workbench.maps.variants import (
    changes_between,
    delete_variant,
    differences_in_words,
    keep_variant,
    open_variant,
    result_in_words,
    variant_paths,
)
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.wording import for_page

router = APIRouter()

MAX_COMPARED = 8


class VariantOut(BaseModel):
    """A kept variant.

    Attributes:
        file: Its study file, relative to the served folder.
        differences: Its settings that are not those of the study as it stands.
        result: Its verdict and its objective, by its own settings; empty if there is a `problem`.
        problem: Why its maps cannot be compared, or "".
    """

    name: str
    file: str
    differences: list[str]
    result: list[str]
    problem: str


class VariantRequest(Versioned):
    """A variant, by its name."""

    name: str


class CandidatesOut(BaseModel):
    """What can be compared.

    Attributes:
        descriptions: The folder's A2L files.
        obstacle: Why no limits can be audited, or "".
    """

    candidates: list[Candidate]
    descriptions: list[str]
    obstacle: str


class ComparisonRequest(BaseModel):
    """The others are compared with the first.

    Attributes:
        audit: Audit them against the study's limits. Otherwise only their differences are listed.
        a2l: For differences without a study, the A2L file that describes the datasets.
    """

    study: str | None
    datasets: list[DatasetChoice] = Field(min_length=1, max_length=MAX_COMPARED)
    audit: bool
    a2l: str | None


class ComparisonOut(BaseModel):
    """An audit has one report. A list of differences has one for each dataset after the first."""

    reports: list[ReportOut]
    commands: list[str]


@router.get("/variants")
def variants(study: NamedStudy) -> list[VariantOut]:
    """The study's variants, oldest first."""
    return [_variant_out(study, name) for name in variant_paths(study)]


@router.post("/variants")
def keep(study: NamedStudy, request: VariantRequest) -> StudyState:
    """Keep the study as it stands, with its results."""
    keep_variant(study, request.name)
    return study_state(study)


@router.post("/variants/restore")
def restore(study: NamedStudy, request: VariantRequest) -> StudyState:
    """Give the study a variant's settings, as one step to undo."""
    with study.lock:
        kept = open_variant(study, request.name).document.content()
        study.document.change(changes_between(study.document.content(), kept), request.version)
        return study_state(study)


@router.delete("/variants")
def delete(study: NamedStudy, name: str) -> str:
    """Take a variant off the list. The answer is the folder into which its files were moved."""
    return study.root.name(delete_variant(study, name))


@router.get("/comparison")
def candidates(workbench: TheWorkbench, study: str | None = None) -> CandidatesOut:
    """The datasets on offer. Without a study, they are the files of the folder."""
    opened = workbench.open(study) if study else None
    return CandidatesOut(
        candidates=comparison.candidates(workbench.root, opened),
        descriptions=[name for name in workbench.root.files() if name.lower().endswith(".a2l")],
        obstacle=comparison.obstacle_to_audit(opened),
    )


@router.post("/comparison")
def compare(workbench: TheWorkbench, request: ComparisonRequest) -> ComparisonOut:
    """What `kennfeld evaluate` or `kennfeld diff` would report. Nothing is written."""
    study = workbench.open(request.study) if request.study else None
    if not request.audit:
        compared = comparison.diff_datasets(workbench.root, study, request.datasets, request.a2l)
    elif study:
        compared = comparison.audit_datasets(study, request.datasets)
    else:
        raise InputError(comparison.obstacle_to_audit(None))
    reports = [report_out(section.title, "", [section]) for section in compared.sections]
    return ComparisonOut(reports=reports, commands=compared.commands)


def _variant_out(study: OpenStudy, name: str) -> VariantOut:
    variant = open_variant(study, name)
    differences = []
    result = []
    problem = ""
    try:
        differences = differences_in_words(study.document.content(), variant.document.content())
        comparison.written_maps(variant)
        result = result_in_words(variant)
    except InputError as error:
        problem = for_page(str(error))
    file = study.root.name(variant.path)
    return VariantOut(name=name, file=file, differences=differences, result=result, problem=problem)
