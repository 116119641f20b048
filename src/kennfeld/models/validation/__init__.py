"""Scores on unseen rows, acceptance against tolerances, and learning curves."""

from kennfeld.models.validation.held_out import HeldOut, Outlier, Validation, validate

__all__ = ["HeldOut", "Outlier", "Validation", "validate"]
