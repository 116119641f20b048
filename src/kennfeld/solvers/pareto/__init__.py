"""Minimising several objectives at once, by NSGA-II and NSGA-III."""

from kennfeld.solvers.pareto.nsga import NoFeasiblePointError, nsga2

__all__ = ["NoFeasiblePointError", "nsga2"]
