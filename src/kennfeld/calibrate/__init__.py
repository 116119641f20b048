"""From a model, an objective and limits to optimal settings and audited ECU maps."""

from kennfeld.calibrate.audit import Audit, Violation
from kennfeld.calibrate.calibration import Calibration
from kennfeld.calibrate.checklist import confirmation_plan
from kennfeld.calibrate.confirmation import Confirmation, confirm
from kennfeld.calibrate.cycles import Cycle
from kennfeld.calibrate.optimiser import optimise_maps
from kennfeld.calibrate.points.optimiser import Optimisation, optimise_points
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.settings import Calibrate, MapSettings
from kennfeld.calibrate.suggestion import suggest
from kennfeld.calibrate.truth import TrueLoss, true_loss
from kennfeld.physics.vehicle import Vehicle

__all__ = [
    "Audit",
    "Calibrate",
    "Calibration",
    "Confirmation",
    "Cycle",
    "MapSettings",
    "Optimisation",
    "Optimize",
    "TrueLoss",
    "Vehicle",
    "Violation",
    "confirm",
    "confirmation_plan",
    "optimise_maps",
    "optimise_points",
    "suggest",
    "true_loss",
]
