"""The rows of a study, and their exclusion."""

from fastapi import APIRouter

router = APIRouter()
