"""Cylinder pressure analysis, physical, neural and hybrid models of CA50 and IMEP, and their control."""

from kennfeld.combustion.comparison import CombustionComparison, Compare, compare
from kennfeld.combustion.control.controller import Controller
from kennfeld.combustion.control.settings import Scenario
from kennfeld.combustion.control.trial import ControlTrial, try_controller
from kennfeld.combustion.correlations.charge import EngineData
from kennfeld.combustion.formula import Formula
from kennfeld.combustion.model import CombustionModel, Track
from kennfeld.combustion.pressure.analysis import Cycles, analyze
from kennfeld.combustion.pressure.files import TraceFiles, TraceTable, trace_files
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.combustion.pressure.tdc import TopDeadCentre, find_tdc
from kennfeld.combustion.pressure.wiebe_fit import WiebeFit, fit_wiebe
from kennfeld.combustion.recipe import Combustion
from kennfeld.combustion.roles import Roles
from kennfeld.combustion.settings import Adapt

Comparison = CombustionComparison  # as `combustion.Comparison`, the short name is clear

__all__ = [
    "Adapt",
    "Analysis",
    "Combustion",
    "CombustionComparison",
    "CombustionModel",
    "Compare",
    "Comparison",
    "ControlTrial",
    "Controller",
    "Cycles",
    "EngineData",
    "Formula",
    "Roles",
    "Scenario",
    "TopDeadCentre",
    "TraceFiles",
    "TraceTable",
    "Track",
    "WiebeFit",
    "analyze",
    "compare",
    "find_tdc",
    "fit_wiebe",
    "trace_files",
    "try_controller",
]
