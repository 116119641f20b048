"""What is exported: the functions of a model or of maps, each with a status beside its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.ecu.lookup import look_up
from kennfeld.models.protocol import STATIC_PROBES, FittedModel, ModelFunction, State

VALID = 0.0
OUT_OF_RANGE = 1.0
NOT_FINITE = 2.0

_RANGE_TOLERANCE = 1e-6  # of each range, and of its size: a float cannot hold its ends exactly


def functions_of(subject: Any) -> list[ModelFunction]:
    """Those of a model; or the one of a map, of several, or of anything that has `maps`."""
    if isinstance(subject, FittedModel):
        return subject.functions()
    return [_function_of_maps(_maps_in(subject))]


def step_with_status(function: ModelFunction, *arrays: Array) -> tuple[Array, ...]:
    """From the state's arrays and the inputs to the next state's arrays, the outputs and the status."""
    *state, inputs = arrays
    xp = inputs.__array_namespace__()
    count = int(np.isfinite(function.low).sum())  # the inputs with a range come first
    low = function.low[:count]
    high = function.high[:count]
    checked = inputs[:count]
    tolerance = _RANGE_TOLERANCE * (high - low + np.maximum(abs(low), abs(high)))
    is_not_finite = xp.any(~xp.isfinite(checked))
    is_outside = xp.any((checked < low - tolerance) | (checked > high + tolerance))
    if function.flags_its_state:
        extrapolation = state[0][0]
        is_not_finite = is_not_finite | ~xp.isfinite(extrapolation)
        is_outside = is_outside | (extrapolation > function.max_extrapolation)

    next_state, outputs = function.step(tuple(state), inputs)
    if not state:  # a function with a state handles missing inputs itself
        outputs = xp.where(is_not_finite, xp.nan, outputs)
    status = xp.where(is_not_finite, NOT_FINITE, xp.where(is_outside, OUT_OF_RANGE, VALID))
    return (*next_state, outputs, status)


def _maps_in(subject: Any) -> Sequence[Map]:
    if isinstance(subject, Map):
        return [subject]
    maps = getattr(subject, "maps", subject)
    if hasattr(maps, "values"):
        maps = list(maps.values())
    if isinstance(maps, Sequence) and maps and all(isinstance(table, Map) for table in maps):
        return maps
    raise InputError(
        f"there is nothing to export in this {type(subject).__name__}", remedy="give a model or maps"
    )


def _function_of_maps(maps: Sequence[Map]) -> ModelFunction:
    """Axes of one name are one input. A dataset's unnamed "x" and "y" belong to their map alone."""
    breakpoints: dict[Channel, list[Floats]] = {}
    input_positions = []  # of each map's axes
    for table in maps:
        positions = []
        for axis, points in zip(table.axes, table.breakpoints, strict=True):
            if axis.name in ("x", "y"):
                axis = Channel(f"{table.label} {axis.name}", axis.unit)
            breakpoints.setdefault(axis, []).append(points)
            positions.append(list(breakpoints).index(axis))
        input_positions.append(positions)

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        values = []
        for table, positions in zip(maps, input_positions, strict=True):
            coordinates = [inputs[position : position + 1] for position in positions]
            values.append(look_up(table.breakpoints, table.values, *coordinates))
        return state, inputs.__array_namespace__().concat(values)

    low = np.array([np.concatenate(points).min() for points in breakpoints.values()])
    high = np.array([np.concatenate(points).max() for points in breakpoints.values()])
    random_points = np.random.default_rng(0).uniform(low, high, (STATIC_PROBES, len(low)))
    return ModelFunction(
        description="Maps, linear between breakpoints and constant beyond them",
        inputs=tuple(breakpoints),
        outputs=tuple(Channel(table.label, table.quantity.unit) for table in maps),
        low=low,
        high=high,
        step=step,
        probes=np.vstack([low, high, random_points]),
    )
