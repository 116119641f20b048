"""A study's maps, and their editing."""

from fastapi import APIRouter

router = APIRouter()
