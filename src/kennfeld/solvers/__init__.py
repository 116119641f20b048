"""Numerical solvers on plain arrays. They know nothing of engines, models or maps."""

from kennfeld.solvers.pareto import NoFeasiblePointError, nsga2
from kennfeld.solvers.pareto.front import Front

__all__ = ["Front", "NoFeasiblePointError", "nsga2"]
