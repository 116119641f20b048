"""Sparse nonlinear programmes, by Uno's interior-point method with exact second derivatives."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kennfeld.core.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A programme at one point.

    Attributes:
        jacobian: The constraints' derivatives, in the order of the programme's pattern.
        hessian: From the objective's weight and the multipliers to the Hessian of their weighted sum.
    """

    objective: float
    gradient: Floats
    constraints: Floats
    jacobian: Floats
    hessian: Callable[[float, Floats], Floats]


class Programme(Protocol):
    """Minimise an objective with bounds on the variables and on the constraints.

    A pattern holds the rows and the columns of the non-zeros; the Hessian's is its lower triangle.
    """

    bounds: tuple[Floats, Floats]
    constraint_bounds: tuple[Floats, Floats]
    jacobian_pattern: tuple[Integers, Integers]
    hessian_pattern: tuple[Integers, Integers]

    def evaluate(self, x: Floats) -> Evaluation: ...


@dataclass(frozen=True, eq=False)
class Solution:
    """The last iterate. It is a local optimum only if `converged`.

    Attributes:
        multipliers: Positive where a constraint's upper bound binds, negative where its lower one does.
    """

    x: Floats
    objective: float
    multipliers: Floats
    converged: bool
    iterations: int


def minimise(
    programme: Programme, start: Floats, *, barrier: float = 0.1, evaluations: int = 250
) -> Solution:
    """Solve from `start`. A smaller `barrier` stays closer to a start that is good already.

    It stops after about `evaluations` points: a stalled line search tries dozens in each iteration.
    """
    import unopy

    stops: list[BaseException] = []
    latest: dict[bytes, Evaluation] = {}
    tried: list[None] = []

    def at(x: Floats) -> Evaluation:
        if (key := x.tobytes()) not in latest:
            latest.clear()
            tried.append(None)
            try:
                latest[key] = programme.evaluate(np.array(x))
            except Exception as error:  # Uno would take it for a bad trial point and carry on
                stops.append(error)
                raise
        return latest[key]

    size, count = len(start), len(programme.constraint_bounds[0])

    def filler(part: str) -> Callable[[Floats, Floats], None]:
        return lambda x, out: np.copyto(out, getattr(at(x[:size]), part))

    def hessian(x: Floats, weight: float, multipliers: Floats, out: Floats) -> None:
        out[:] = at(x[:size]).hessian(weight, multipliers)

    def listed(*arrays: Any) -> list[list[Any]]:
        return [array.tolist() for array in arrays]

    model = unopy.Model(unopy.PROBLEM_NONLINEAR, size, *listed(*programme.bounds), unopy.ZERO_BASED_INDEXING)
    model.set_objective(unopy.MINIMIZE, lambda x: at(x[:size]).objective, filler("gradient"))
    if count:
        rows, columns = listed(*programme.jacobian_pattern)
        limits = listed(*programme.constraint_bounds)
        model.set_constraints(
            count, filler("constraints"), *limits, len(rows), rows, columns, filler("jacobian")
        )
    rows, columns = listed(*programme.hessian_pattern)
    model.set_lagrangian_hessian(len(rows), unopy.LOWER_TRIANGLE, rows, columns, hessian)
    model.set_lagrangian_sign_convention(unopy.MULTIPLIER_POSITIVE)
    model.set_initial_primal_iterate(start.tolist())

    solver = unopy.UnoSolver()
    solver.set_preset("ipopt")
    options = {
        "logger": "SILENT",
        "max_iterations": evaluations,
        "barrier_initial_parameter": barrier,
        "primal_tolerance": 1e-7,
        "dual_tolerance": 1e-6,
    }
    for name, value in options.items():
        solver.set_option(name, value)
    solver.set_termination_callback(lambda *_: bool(stops) or len(tried) > evaluations)
    with _deferred_interrupt(stops):
        result = solver.optimize(model)
    if stops:
        raise stops[0]
    # `optimization_status` says SUCCESS at an infeasible point too.
    converged = int(result.solution_status) == int(unopy.FEASIBLE_KKT_POINT)
    x = np.clip(np.array(result.primal_solution)[:size], *programme.bounds)
    multipliers = np.array(result.constraint_dual_solution)[:count]
    return Solution(x, result.solution_objective, multipliers, converged, result.number_iterations)


@contextmanager
def _deferred_interrupt(stops: list[BaseException]) -> Iterator[None]:
    """Turn Ctrl-C into a request to stop: raised inside a callback, it would be swallowed."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: stops.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
