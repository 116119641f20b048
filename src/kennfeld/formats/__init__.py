"""Files in and out: measured tables and logs, and ECU datasets as DCM, CDFX or xlsx."""

from kennfeld.core.timebase import advance, resample
from kennfeld.formats.ecu.comparison import Difference, compare_calibrations
from kennfeld.formats.ecu.dataset import EcuDataset, read_calibration
from kennfeld.formats.ecu.map_files import write_maps
from kennfeld.formats.options import ReadOptions
from kennfeld.formats.prepare.combining import read_many, stack
from kennfeld.formats.prepare.steady import steady_points
from kennfeld.formats.reading import read
from kennfeld.formats.source import Source
from kennfeld.formats.writing import write_table

# The name under which `EcuDataset` was released.
Calibration = EcuDataset

__all__ = [
    "Calibration",
    "Difference",
    "EcuDataset",
    "ReadOptions",
    "Source",
    "advance",
    "compare_calibrations",
    "read",
    "read_calibration",
    "read_many",
    "resample",
    "stack",
    "steady_points",
    "write_maps",
    "write_table",
]
