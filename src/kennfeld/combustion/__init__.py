"""Cylinder pressure analysis, and physical, neural and hybrid models of CA50 and IMEP."""

from kennfeld.combustion.comparison import CombustionComparison, Compare, compare
from kennfeld.combustion.correlations.charge import EngineData
from kennfeld.combustion.model import CombustionModel, Track
from kennfeld.combustion.pressure.analysis import Cycles, analyze
from kennfeld.combustion.pressure.files import TraceFiles, TraceTable, trace_files
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.combustion.pressure.tdc import TopDeadCentre, find_tdc
from kennfeld.combustion.pressure.wiebe_fit import WiebeFit, fit_wiebe
from kennfeld.combustion.recipe import Combustion
from kennfeld.combustion.roles import Roles
from kennfeld.combustion.settings import Adapt

# Short names, which are clear after the package's own.
Comparison = CombustionComparison

__all__ = [
    "Adapt",
    "Analysis",
    "Combustion",
    "CombustionComparison",
    "CombustionModel",
    "Compare",
    "Comparison",
    "Cycles",
    "EngineData",
    "Roles",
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
]
