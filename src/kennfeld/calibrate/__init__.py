"""From a model, an objective and limits to optimal settings and audited ECU maps."""

from kennfeld.calibrate.maps.audit import Audit, Violation
from kennfeld.calibrate.maps.optimiser import optimise_maps
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.next_runs.suggestion import suggest
from kennfeld.calibrate.points.optimiser import Optimisation, optimise_points
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.cycles import Cycle
from kennfeld.calibrate.problem.settings import Calibrate, MapSettings
from kennfeld.calibrate.verify.confirmation import Confirmation, confirm
from kennfeld.calibrate.verify.confirmation_plan import confirmation_plan
from kennfeld.calibrate.verify.true_loss import TrueLoss, true_loss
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
