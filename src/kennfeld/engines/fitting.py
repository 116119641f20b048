"""Fitting a virtual engine's constants to bench points.

Each constant is scaled to run from 0 at its lower bound to 1 at its upper one. A residual is the error of
one response at one point, over that response's mean size, so that responses in different units weigh alike.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset, as_dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.engines.comparison import Comparison, Names, compare_simulation, select_columns
from kennfeld.engines.virtual.engine import Engine
from kennfeld.solvers.bounded_fit import Stopping, fit_bounded

logger = logging.getLogger(__name__)

# Moving a constant across its bounds costs as much as missing one value by 1%. That only decides
# between constants which the data cannot tell apart.
_PRIOR_WEIGHT = 0.01
_FAILED_RUN_ERROR = 10.0  # the relative error that is charged for a run that fails
_MIN_SENSITIVITY = 1e-3  # the relative change of a response, from a constant's lower bound to its upper
_STOPPING = Stopping(max_evaluations=100, cost_tolerance=1e-4, step_tolerance=1e-6, gradient_tolerance=1e-10)


@dataclass(frozen=True)
class EngineFit:
    """A fitted engine and how well it does.

    Attributes:
        engine: The engine with the fitted constants.
        constants: The fitted values by name.
        at_bounds: Constants that ended on a bound: the data ask for more than it allows.
        converged: False if a search ran out of evaluations.
        training: Errors at the points that were fitted. They are smaller than those at new points.
        idle: Constants that, from bound to bound, change no response by a thousandth.
        left_out: Errors at each point when it was left out of the fit, if that was asked for.

    Example:
        >>> from kennfeld.engines import load
        >>> bench = load("si").run({"speed": [2000, 4000], "manifold_pressure": 80})
        >>> names = {"inputs": ["speed", "manifold_pressure"], "responses": ["torque"]}
        >>> result = fit(load("si"), bench, constants={"friction.constant_bar": (0, 2)}, **names)
        >>> result.converged, result.at_bounds
        (True, ())
    """

    engine: Engine
    constants: Mapping[str, float]
    at_bounds: tuple[str, ...]
    converged: bool
    training: Comparison
    idle: tuple[str, ...]
    left_out: Comparison | None = None


def fit(
    engine: Engine,
    bench: Any,
    *,
    inputs: Names,
    responses: Names,
    constants: Mapping[str, Sequence[float]],
    leave_one_out: bool = False,
    progress: Progress = silent,
) -> EngineFit:
    """Bounded least squares from the engine's own constants, on errors relative to each response's size.

    Args:
        engine: The engine to start from. It must run at every point.
        bench: The measurements: a Dataset, dict or data frame. Columns with units are converted.
        inputs: The engine's inputs that the bench set; or, for each, the bench's name for it.
        responses: Likewise, the outputs to match.
        constants: The lower and upper bound of each one to fit, by a name such as `friction.constant_bar`.
        leave_one_out: Also fit without each point in turn, from the same start, and score that point.
        progress: Told of each point that has been left out.

    Returns:
        The fitted engine, its constants and its errors.

    Example:
        >>> from kennfeld.engines import load
        >>> worn = load("si").with_constants({"friction.constant_bar": 1.2})
        >>> bench = worn.run({"speed": [2000, 4000], "manifold_pressure": 80})
        >>> result = fit(
        ...     load("si"),
        ...     bench,
        ...     inputs=["speed", "manifold_pressure"],
        ...     responses=["torque"],
        ...     constants={"friction.constant_bar": (0, 2)},
        ... )
        >>> round(result.constants["friction.constant_bar"], 1)
        1.2
    """
    bench = as_dataset(bench)
    points = select_columns(bench, inputs)
    measured = select_columns(bench, responses)
    _check_bounds(engine, constants)
    failures = engine.measure(points).failures
    if failures:
        raise InputError(f"{bench.source}, {failures[0]} (the starting engine must run at every point)")
    _check_enough_values(measured, len(constants), leave_one_out=leave_one_out)

    logger.info("Fitting %d constants of the engine to %d points", len(constants), len(points))
    whole = _fit_constants(engine, points, measured, constants)
    if not leave_one_out:
        return whole

    def fit_without(index: int) -> EngineFit:
        others = np.arange(len(points)) != index
        return _fit_constants(engine, points.select(others), measured.select(others), constants)

    logger.info("Fitting again with each of the %d points left out", len(points))
    folds = parallel_map(fit_without, range(len(points)), label="Leaving each point out", progress=progress)
    return replace(
        whole,
        left_out=_leave_one_out_errors(whole.training, folds, measured),
        converged=whole.converged and all(fold.converged for fold in folds),
    )


def _check_bounds(engine: Engine, constants: Mapping[str, Sequence[float]]) -> None:
    if not isinstance(constants, Mapping) or not constants:
        raise InputError('constants needs bounds by name, as in {"friction.constant_bar": (0.1, 2)}')
    for name, bounds in constants.items():
        start = engine.constant(name)
        if np.shape(bounds) != (2,) or not bounds[0] <= start <= bounds[1] or bounds[0] == bounds[1]:
            raise InputError(
                f"{name}: give a lower and an upper bound around its value of {start:g}, not {bounds}"
            )
        with located("bounds"):
            for bound in bounds:
                engine.with_constants({name: bound})  # raises if no engine can have this value


def _check_enough_values(measured: Dataset, unknowns: int, *, leave_one_out: bool) -> None:
    per_point = np.isfinite(measured.matrix(measured.names)).sum(axis=1)
    values = per_point.sum()
    if leave_one_out:
        values -= per_point.max()
    if values < unknowns:
        raise InputError(
            f"{values} measured values cannot fix {unknowns} constants", remedy="fit fewer, or measure more"
        )


def _fit_constants(
    engine: Engine, points: Dataset, measured: Dataset, constants: Mapping[str, Sequence[float]]
) -> EngineFit:
    names = list(constants)
    low, high = np.array(list(constants.values()), dtype=float).T
    initial = np.array([engine.constant(name) for name in names])
    start = (initial - low) / (high - low)

    def unscaled(scaled: Floats) -> dict[str, float]:
        values = np.clip(low + scaled * (high - low), low, high)
        return dict(zip(names, values.tolist(), strict=True))

    def residuals(scaled: Floats) -> Floats:
        trial = engine.with_constants(unscaled(scaled))
        return _relative_errors(_score(trial, points, measured))

    result = fit_bounded(
        residuals,
        start,
        bounds=(0, 1),
        prior=start,
        prior_weight=_PRIOR_WEIGHT,
        stopping=_STOPPING,
        prior_first=True,
    )
    values = unscaled(result.x)
    fitted = engine.with_constants(values)
    is_idle = abs(result.jacobian).max(axis=0) < _MIN_SENSITIVITY
    return EngineFit(
        engine=fitted,
        constants=values,
        at_bounds=tuple(names[index] for index in np.flatnonzero(result.at_bound)),
        converged=result.converged,
        training=_score(fitted, points, measured),
        idle=tuple(names[index] for index in np.flatnonzero(is_idle)),
    )


def _score(engine: Engine, points: Dataset, measured: Dataset) -> Comparison:
    return compare_simulation("training error", points, measured, engine.measure(points))


def _relative_errors(comparison: Comparison) -> Floats:
    """The error at each measured value, over the mean size of its response."""
    parts = []
    for errors in comparison.responses.values():
        is_measured = ~np.isnan(errors.measured)
        if is_measured.any():
            size = np.abs(errors.measured[is_measured]).mean() or 1.0
            parts.append(np.nan_to_num(errors.error[is_measured] / size, nan=_FAILED_RUN_ERROR))
    return np.concatenate(parts)


def _leave_one_out_errors(training: Comparison, folds: Sequence[EngineFit], measured: Dataset) -> Comparison:
    """Score each point with the engine that was fitted without it."""
    scores = []
    failures = []
    for index, fold in enumerate(folds):
        score = _score(fold.engine, training.points.select([index]), measured.select([index]))
        scores.append(score)
        failures += [replace(failure, index=index) for failure in score.failures]

    responses = {}
    for name, errors in training.responses.items():
        simulated = np.concatenate([score[name].simulated for score in scores])
        responses[name] = replace(errors, simulated=simulated)
    return Comparison(
        label="leave-one-out error", points=training.points, responses=responses, failures=tuple(failures)
    )
