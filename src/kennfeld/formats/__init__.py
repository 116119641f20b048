"""Files in and out: measured tables and logs, and ECU datasets as DCM, CDFX or xlsx."""

from kennfeld.core.timebase import advance, resample
from kennfeld.formats.batches import read_many, stack
from kennfeld.formats.ecu.calibration import Calibration, read_calibration
from kennfeld.formats.ecu.comparison import Difference, compare_calibrations
from kennfeld.formats.map_files import write_maps
from kennfeld.formats.steady import steady_points
from kennfeld.formats.table_files import write_table
from kennfeld.formats.tables import ReadOptions, read

__all__ = [
    "Calibration",
    "Difference",
    "ReadOptions",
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
