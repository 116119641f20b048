"""Sparse nonlinear programmes, by Uno's interior-point method with exact second derivatives."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kennfeld.core.arrays import Floats, Integers

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ProgrammeValues:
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

    def evaluate(self, x: Floats) -> ProgrammeValues: ...


@dataclass(frozen=True, eq=False)
class NlpSolution:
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
) -> NlpSolution:
    """Solve from `start`. A smaller `barrier` stays closer to a start that is good already.

    Args:
        programme: What to minimise.
        start: The first iterate.
        barrier: The first value of the barrier parameter.
        evaluations: It stops after about so many points. Iterations would be a poor measure, since a
            stalled line search tries dozens of points in each.
    """
    import unopy

    callbacks = _Callbacks(programme, size=len(start))
    model = _uno_model(programme, callbacks, start)
    solver = unopy.UnoSolver()
    solver.set_preset("ipopt")
    options = {
        "logger": "SILENT",
        "max_iterations": evaluations,
        "barrier_initial_parameter": barrier,
        # With these two, maps take a tenth to a fifth fewer iterations: a barrier problem counts as solved
        # sooner, and the first steps are cut short less often at the bounds.
        "barrier_k_epsilon": 1000.0,
        "barrier_default_multiplier": 3.0,
        "primal_tolerance": 1e-7,
        "dual_tolerance": 1e-6,
    }
    for name, value in options.items():
        solver.set_option(name, value)
    solver.set_termination_callback(lambda *_: bool(callbacks.errors) or callbacks.evaluations > evaluations)

    constraint_count = len(programme.constraint_bounds[0])
    logger.info("Solving a programme of %d unknowns and %d constraints", len(start), constraint_count)
    with _deferred_interrupt(callbacks.errors):
        result = solver.optimize(model)
    if callbacks.errors:
        raise callbacks.errors[0]
    x = np.array(result.primal_solution)[: len(start)]
    return NlpSolution(
        x=np.clip(x, *programme.bounds),
        objective=result.solution_objective,
        multipliers=np.array(result.constraint_dual_solution)[:constraint_count],
        # `optimization_status` says SUCCESS at an infeasible point too.
        converged=int(result.solution_status) == int(unopy.FEASIBLE_KKT_POINT),
        iterations=result.number_iterations,
    )


class _Callbacks:
    """The functions that Uno calls. It asks for each part by itself, so the last evaluation is kept.

    Attributes:
        evaluations: How many points have been evaluated.
        errors: What has been raised. Uno would take an error for a bad trial point, and carry on.
    """

    def __init__(self, programme: Programme, size: int) -> None:
        self._programme = programme
        self._size = size
        self._latest: dict[bytes, ProgrammeValues] = {}
        self.evaluations = 0
        self.errors: list[BaseException] = []

    def objective(self, x: Floats) -> float:
        return self._at(x).objective

    def gradient(self, x: Floats, out: Floats) -> None:
        np.copyto(out, self._at(x).gradient)

    def constraints(self, x: Floats, out: Floats) -> None:
        np.copyto(out, self._at(x).constraints)

    def jacobian(self, x: Floats, out: Floats) -> None:
        np.copyto(out, self._at(x).jacobian)

    def hessian(self, x: Floats, weight: float, multipliers: Floats, out: Floats) -> None:
        out[:] = self._at(x).hessian(weight, multipliers)

    def _at(self, x: Floats) -> ProgrammeValues:
        x = x[: self._size]  # Uno appends its slack variables
        key = x.tobytes()
        if key not in self._latest:
            self._latest.clear()
            self.evaluations += 1
            try:
                self._latest[key] = self._programme.evaluate(np.array(x))
            except Exception as error:
                self.errors.append(error)
                raise
        return self._latest[key]


def _uno_model(programme: Programme, callbacks: _Callbacks, start: Floats) -> Any:
    import unopy

    lower, upper = _as_lists(programme.bounds)
    model = unopy.Model(unopy.PROBLEM_NONLINEAR, len(start), lower, upper, unopy.ZERO_BASED_INDEXING)
    model.set_objective(unopy.MINIMIZE, callbacks.objective, callbacks.gradient)

    lower, upper = _as_lists(programme.constraint_bounds)
    if lower:
        rows, columns = _as_lists(programme.jacobian_pattern)
        model.set_constraints(
            len(lower), callbacks.constraints, lower, upper, len(rows), rows, columns, callbacks.jacobian
        )

    rows, columns = _as_lists(programme.hessian_pattern)
    model.set_lagrangian_hessian(len(rows), unopy.LOWER_TRIANGLE, rows, columns, callbacks.hessian)
    model.set_lagrangian_sign_convention(unopy.MULTIPLIER_POSITIVE)
    model.set_initial_primal_iterate(start.tolist())
    return model


def _as_lists(arrays: tuple[Any, Any]) -> list[list[Any]]:
    return [array.tolist() for array in arrays]


@contextmanager
def _deferred_interrupt(errors: list[BaseException]) -> Iterator[None]:
    """Turn Ctrl-C into a request to stop: raised inside a callback, it would be swallowed."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: errors.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
