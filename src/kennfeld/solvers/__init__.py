"""Numerical solvers on plain arrays. They know nothing of engines, models or maps.

| Problem | Module |
|---|---|
| Several objectives at once | `pareto` |
| One objective without derivatives, in real, whole or categorical unknowns | `genetic`, `swarms` |
| A large sum of squares | `levenberg`, with `normal_equations` and `cholesky` |
| A few physical constants within bounds | `bounded_fit` |
| A sparse nonlinear programme | `nlp` |
| A small convex quadratic programme | `quadratic` |
"""

from kennfeld.solvers.pareto import NoFeasiblePointError, nsga2
from kennfeld.solvers.pareto.front import Front

__all__ = ["Front", "NoFeasiblePointError", "nsga2"]
