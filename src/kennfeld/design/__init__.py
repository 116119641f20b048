"""Test plans, and screening of what they measured."""

from kennfeld.design.analysis.drift import Drift, drift
from kennfeld.design.analysis.screening import Effect, ErrorTerm, Screening, Variation, screen
from kennfeld.design.analysis.sensitivity import OutputSensitivity, SobolIndices, sobol_indices
from kennfeld.design.design import Design
from kennfeld.design.factors import Factor
from kennfeld.design.kinds.orthogonal_arrays import orthogonal_array
from kennfeld.design.plan import Plan, Quality
from kennfeld.design.reference import Reference
from kennfeld.design.region import FullLoad
from kennfeld.design.sweeps import SweepPlan
from kennfeld.design.transient import TransientDesign, TransientPlan

Sensitivity = OutputSensitivity  # a short name

__all__ = [
    "Design",
    "Drift",
    "Effect",
    "ErrorTerm",
    "Factor",
    "FullLoad",
    "OutputSensitivity",
    "Plan",
    "Quality",
    "Reference",
    "Screening",
    "Sensitivity",
    "SobolIndices",
    "SweepPlan",
    "TransientDesign",
    "TransientPlan",
    "Variation",
    "drift",
    "orthogonal_array",
    "screen",
    "sobol_indices",
]
