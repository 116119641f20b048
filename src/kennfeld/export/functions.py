"""What is exported: the functions of a model or of maps, each with a status beside its outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kennfeld.combustion import Controller
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.ecu.strategy import Strategy, shared_axes_of
from kennfeld.export.fitted_labels import calibratable_model
from kennfeld.export.labels import Calibratable, Label, LabelAxis, labels_of_maps, read_map
from kennfeld.export.strategies import calibratable_strategy, function_of_strategy, nearest_mode
from kennfeld.models.protocol import STATIC_PROBES, FittedModel, ModelFunction, State

VALID = 0.0
OUT_OF_RANGE = 1.0
NOT_FINITE = 2.0

_RANGE_TOLERANCE = 1e-6  # of each range, and of its size: a float cannot hold its ends exactly


def functions_of(subject: Any) -> list[ModelFunction]:
    """Those of a model or a controller; or the one of a strategy, of maps, or of anything that has `maps`."""
    if isinstance(subject, FittedModel | Controller):
        return subject.functions()
    strategy = _strategy_in(subject)
    if strategy:
        return [function_of_strategy(strategy, _stepped_in(subject))]
    return [_function_of_maps(_maps_in(subject), _stepped_in(subject))]


def calibratable_of(subject: Any) -> Calibratable | None:
    """The subject's one function in terms of its labels; None for a model without tables."""
    if isinstance(subject, FittedModel):
        return calibratable_model(subject)
    if isinstance(subject, Controller):
        return None
    strategy = _strategy_in(subject)
    if strategy:
        return calibratable_strategy(strategy, _stepped_in(subject))
    maps = _maps_in(subject)
    shared_axes = shared_axes_of(subject, [table.label for table in maps])
    return _calibratable_maps(maps, shared_axes, _stepped_in(subject))


def step_with_status(function: ModelFunction, *arrays: Array) -> tuple[Array, ...]:
    """From the state's arrays and the inputs to the next state's arrays, the outputs and the status."""
    *state, inputs = arrays
    xp = inputs.__array_namespace__()
    count = int(np.isfinite(function.low).sum())  # the inputs with a range come first
    is_not_finite, is_outside = _checks(function, inputs[:count], function.low[:count], function.high[:count])
    if function.flags_its_state:
        extrapolation = state[0][0]
        is_not_finite = is_not_finite | ~xp.isfinite(extrapolation)
        is_outside = is_outside | (extrapolation > function.max_extrapolation)

    next_state, outputs = function.step(tuple(state), inputs)
    if not state:  # a function with a state handles missing inputs itself
        outputs = xp.where(is_not_finite, xp.nan, outputs)
    return (*next_state, outputs, _status(is_not_finite, is_outside))


def calibratable_step(function: ModelFunction, calibratable: Calibratable, *arrays: Array) -> list[Array]:
    """From the arrays of the labels and the inputs to the outputs and the status. It can only be traced."""
    *members, inputs = arrays
    xp = inputs.__array_namespace__()
    low, high = calibratable.traced_ranges(members, function.low, function.high)
    is_not_finite, is_outside = _checks(function, inputs, low, high)
    outputs = xp.where(is_not_finite, xp.nan, calibratable.traced_outputs(members, inputs))
    return [outputs, _status(is_not_finite, is_outside)]


def _checks(function: ModelFunction, inputs: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Is any input not finite, and is any beyond its range or between two modes?"""
    xp = inputs.__array_namespace__()
    size = low.__array_namespace__().maximum(abs(low), abs(high))
    tolerance = _RANGE_TOLERANCE * (high - low + size)
    is_not_finite = xp.any(~xp.isfinite(inputs))
    is_outside = xp.any((inputs < low - tolerance) | (inputs > high + tolerance))
    for at, modes in function.modes.items():
        value = inputs[at : at + 1]
        rounding = _RANGE_TOLERANCE * max(map(abs, modes))
        is_outside = is_outside | xp.any(abs(value - nearest_mode(value, modes)) > rounding)
    return is_not_finite, is_outside


def _status(is_not_finite: Array, is_outside: Array) -> Array:
    xp = is_outside.__array_namespace__()
    return xp.where(is_not_finite, NOT_FINITE, xp.where(is_outside, OUT_OF_RANGE, VALID))


def _strategy_in(subject: Any) -> Strategy | None:
    """The subject itself, or that of a calibration with functions."""
    if isinstance(subject, Strategy):
        return subject
    if getattr(subject, "maps", None) != ():  # a calibration may have optimised only parameters
        _maps_in(subject)  # one that failed its audit raises
    return getattr(subject, "strategy", None)


def _stepped_in(subject: Any) -> Collection[str]:
    """The labels of a calibration's maps with levels, which its audit did not interpolate."""
    return getattr(subject, "stepped", ())


def _maps_in(subject: Any) -> Sequence[Map]:
    if isinstance(subject, Map):
        return [subject]
    maps = getattr(subject, "maps", subject)
    if isinstance(maps, Mapping):
        maps = list(maps.values())
    if isinstance(maps, Sequence) and maps and all(isinstance(table, Map) for table in maps):
        return maps
    raise InputError(
        f"there is nothing to export in this {type(subject).__name__}",
        remedy="give a model, a controller, maps or a strategy",
    )


def _inputs_of_maps(maps: Sequence[Map]) -> tuple[list[Channel], list[list[int]]]:
    """The inputs, and for each map the position of each of its axes among them.

    Axes of one name are one input. A dataset's unnamed "x" and "y" belong to their map alone.
    """
    inputs: dict[Channel, int] = {}
    input_positions = []
    for table in maps:
        positions = []
        for axis in table.axes:
            if axis.name in ("x", "y"):
                axis = Channel(f"{table.label} {axis.name}", axis.unit)
            positions.append(inputs.setdefault(axis, len(inputs)))
        input_positions.append(positions)
    return list(inputs), input_positions


def _calibratable_maps(
    maps: Sequence[Map], shared_axes: Mapping[str, Sequence[str]], stepped: Collection[str]
) -> Calibratable:
    labels = labels_of_maps(maps, shared_axes, stepped)
    _, input_positions = _inputs_of_maps(maps)
    range_axes: dict[int, list[LabelAxis]] = {}
    for label, positions in zip(labels, input_positions, strict=True):
        for axis, position in zip(label.axes, positions, strict=True):
            range_axes.setdefault(position, []).append(axis)

    def outputs(readings: Mapping[Label, Any], inputs: Array) -> Array:
        values = []
        for label, positions in zip(labels, input_positions, strict=True):
            values.append(readings[label](*(inputs[position] for position in positions)))
        return inputs.__array_namespace__().concat(values)

    return Calibratable(labels=labels, outputs=outputs, range_axes=range_axes)


def _function_of_maps(maps: Sequence[Map], stepped: Collection[str]) -> ModelFunction:
    channels, input_positions = _inputs_of_maps(maps)
    breakpoints: list[list[Floats]] = [[] for _ in channels]
    for table, positions in zip(maps, input_positions, strict=True):
        for points, position in zip(table.breakpoints, positions, strict=True):
            breakpoints[position].append(points)

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        values = []
        for table, positions in zip(maps, input_positions, strict=True):
            coordinates = [inputs[position : position + 1] for position in positions]
            values.append(read_map(table, table.label in stepped, *coordinates))
        return state, inputs.__array_namespace__().concat(values)

    low = np.array([np.concatenate(points).min() for points in breakpoints])
    high = np.array([np.concatenate(points).max() for points in breakpoints])
    random_points = np.random.default_rng(0).uniform(low, high, (STATIC_PROBES, len(low)))
    description = "Maps, linear between breakpoints and constant beyond them"
    if stepped:
        description += f". The nearest breakpoint holds in {', '.join(stepped)}"
    return ModelFunction(
        description=description,
        inputs=tuple(channels),
        outputs=tuple(Channel(table.label, table.quantity.unit) for table in maps),
        low=low,
        high=high,
        step=step,
        probes=np.vstack([low, high, random_points]),
    )
