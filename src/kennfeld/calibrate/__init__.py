"""From a model, an objective and limits to optimal settings and audited ECU maps."""

from kennfeld.calibrate.audit import Audit, Violation
from kennfeld.calibrate.confirmation import Confirmation, confirm
from kennfeld.calibrate.optimiser import Calibration, optimise_maps
from kennfeld.calibrate.points.optimiser import Optimisation, optimise_points
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.settings import Calibrate, MapSettings
from kennfeld.calibrate.truth import TrueLoss, true_loss

__all__ = [
    "Audit",
    "Calibrate",
    "Calibration",
    "Confirmation",
    "MapSettings",
    "Optimisation",
    "Optimize",
    "TrueLoss",
    "Violation",
    "confirm",
    "optimise_maps",
    "optimise_points",
    "true_loss",
]
