"""The forms of a study's settings."""

from fastapi import APIRouter

from kennfeld.workbench.forms.derivation import study_forms
from kennfeld.workbench.forms.shapes import StudyForms

router = APIRouter()


@router.get("/forms")
def forms() -> StudyForms:
    """They are the same for every study."""
    return study_forms()
