"""A study's models and their residuals."""

from fastapi import APIRouter

router = APIRouter()
