"""Files in and out: measured tables and logs, and ECU datasets as DCM, CDFX or xlsx."""

from kennfeld.formats.ecu.calibration import Calibration, read_calibration
from kennfeld.formats.ecu.comparison import Difference, compare_calibrations
from kennfeld.formats.map_files import write_maps
from kennfeld.formats.table_files import write_table
from kennfeld.formats.tables import ReadOptions, read

__all__ = [
    "Calibration",
    "Difference",
    "ReadOptions",
    "compare_calibrations",
    "read",
    "read_calibration",
    "write_maps",
    "write_table",
]
