"""Test plans, and screening of what they measured."""

from kennfeld.design.design import Design
from kennfeld.design.drifting import Drift, drift
from kennfeld.design.effects import Effect, ErrorTerm, Screening, Variation
from kennfeld.design.factors import Factor
from kennfeld.design.orthogonal import orthogonal_array
from kennfeld.design.plan import Plan, Quality
from kennfeld.design.reference import Reference
from kennfeld.design.region import FullLoad
from kennfeld.design.screening import screen
from kennfeld.design.sensitivity import Sensitivity, SobolIndices, sobol_indices

__all__ = [
    "Design",
    "Drift",
    "Effect",
    "ErrorTerm",
    "Factor",
    "FullLoad",
    "Plan",
    "Quality",
    "Reference",
    "Screening",
    "Sensitivity",
    "SobolIndices",
    "Variation",
    "drift",
    "orthogonal_array",
    "screen",
    "sobol_indices",
]
