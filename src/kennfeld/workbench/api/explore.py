"""Predictions of the last run's model."""

from fastapi import APIRouter

router = APIRouter()
