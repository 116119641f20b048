"""The report and the files of the last run."""

from fastapi import APIRouter

router = APIRouter()
