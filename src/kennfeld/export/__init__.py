"""Any model, or maps, as C for an ECU, as ONNX or as an FMU."""

from kennfeld.ecu.strategy import Strategy
from kennfeld.export.distilling import Distil, Distilled, distil
from kennfeld.export.exporter import Export, Exported, export

__all__ = ["Distil", "Distilled", "Export", "Exported", "Strategy", "distil", "export"]
