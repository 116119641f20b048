"""Fitting an engine's constants to bench points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset, as_dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.engines.comparison import Comparison, Names, compared, renamed
from kennfeld.engines.virtual.engine import Engine

# Moving a constant across its bounds costs as much as missing one value by 1%. That only decides
# between constants which the data cannot tell apart.
_PULL_TO_START = 0.01
_FAILED_RUN = 10.0  # the relative error charged for it
_AT_BOUND = 1e-3


@dataclass(frozen=True)
class EngineFit:
    """A fitted engine and how well it does.

    Attributes:
        constants: The fitted values by name.
        at_bounds: Constants that ended on a bound: the data ask for more than it allows.
        converged: False if a search ran out of evaluations.
        training: Errors at the points that were fitted. They flatter the engine.
        idle: Constants that, from bound to bound, change no response by a thousandth.
        left_out: Errors at each point when it was left out of the fit, if that was asked for.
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
        constants: The lower and upper bound of each one to fit, by a name such as `friction.constant_bar`.
        leave_one_out: Also fit without each point in turn, from the same start, and score that point.
    """
    bench = as_dataset(bench)
    points, measured = renamed(bench, inputs), renamed(bench, responses)
    _check_bounds(engine, constants)
    if failures := engine.measure(points).failures:
        raise InputError(f"{bench.source}, {failures[0]} (the starting engine must run at every point)")
    per_point = np.isfinite(measured.matrix(measured.names)).sum(axis=1)
    if (values := per_point.sum() - leave_one_out * per_point.max()) < len(constants):
        raise InputError(
            f"{values} measured values cannot fix {len(constants)} constants; fit fewer, or measure more"
        )
    whole = _search(engine, points, measured, constants)
    if not leave_one_out:
        return whole

    def without(index: int) -> EngineFit:
        others = np.arange(len(points)) != index
        return _search(engine, points.select(others), measured.select(others), constants)

    folds = parallel_map(without, range(len(points)), label="Leaving each point out", progress=progress)
    scores = [_score(fold.engine, points.select([i]), measured.select([i])) for i, fold in enumerate(folds)]
    errors = {
        name: replace(seen, simulated=np.concatenate([score[name].simulated for score in scores]))
        for name, seen in whole.training.responses.items()
    }
    failed = tuple(replace(failure, index=i) for i, score in enumerate(scores) for failure in score.failures)
    left_out = Comparison("leave-one-out error", points, errors, failed)
    return replace(whole, left_out=left_out, converged=all(each.converged for each in (whole, *folds)))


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
                engine.with_constants({name: bound})


def _score(engine: Engine, points: Dataset, measured: Dataset) -> Comparison:
    return compared("training error", points, measured, engine.measure(points))


def _search(
    engine: Engine, points: Dataset, measured: Dataset, constants: Mapping[str, Sequence[float]]
) -> EngineFit:
    from scipy.optimize import least_squares

    low, high = np.array(list(constants.values()), dtype=float).T
    start = (np.array([engine.constant(name) for name in constants]) - low) / (high - low)

    def values(shares: Floats) -> dict[str, float]:
        return dict(zip(constants, np.clip(low + shares * (high - low), low, high).tolist(), strict=True))

    def residuals(shares: Floats) -> Floats:
        parts = [_PULL_TO_START * (shares - start)]
        for errors in _score(engine.with_constants(values(shares)), points, measured).responses.values():
            if (known := ~np.isnan(errors.measured)).any():
                size = np.abs(errors.measured[known]).mean() or 1.0
                parts.append(np.nan_to_num(errors.error[known] / size, nan=_FAILED_RUN))
        return np.concatenate(parts)

    found = least_squares(residuals, start, bounds=(0, 1), ftol=1e-4, xtol=1e-6, gtol=1e-10, max_nfev=100)
    fitted = engine.with_constants(values(found.x))
    at_bounds = [
        name for name, x in zip(constants, found.x, strict=True) if not _AT_BOUND < x < 1 - _AT_BOUND
    ]
    effects = abs(found.jac[len(constants) :]).max(axis=0)
    idle = tuple(name for name, effect in zip(constants, effects, strict=True) if effect < 1e-3)
    return EngineFit(
        fitted, values(found.x), tuple(at_bounds), found.success, _score(fitted, points, measured), idle
    )
