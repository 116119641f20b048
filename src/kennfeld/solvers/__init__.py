"""Numerical solvers on plain arrays. They know nothing of engines, models or maps."""

from kennfeld.solvers.front import Front
from kennfeld.solvers.pareto import NoFeasiblePointError, nsga2

__all__ = ["Front", "NoFeasiblePointError", "nsga2"]
