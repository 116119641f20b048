"""Models with a memory: trips, the step through time, its uncertainty, and the scores of free runs."""

from kennfeld.models.dynamic.model import DynamicModel

__all__ = ["DynamicModel"]
