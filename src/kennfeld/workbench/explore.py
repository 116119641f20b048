"""The numbers behind the intersection plots, fast enough to follow a drag."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, listing
from kennfeld.models.model import Model
from kennfeld.report.plots.cross_sections import centre, cross_sections
from kennfeld.report.plots.limit_lines import limit_lines

SWEEP_POINTS = 25
MAX_NEARBY_ROWS = 12
MAX_NEARBY_DISTANCE = 0.22  # RMS over the other inputs, as a share of their ranges


class ExploredInput(BaseModel):
    """An input, its measured range, and the middle of the measurements."""

    name: str
    unit: str
    low: float
    high: float
    start: float


class ExploredResponse(BaseModel):
    """A response, and the levels of its limits."""

    name: str
    unit: str
    limits: list[float]


class Frame(BaseModel):
    """What does not move during a drag."""

    inputs: list[ExploredInput]
    responses: list[ExploredResponse]


class NearbyRows(BaseModel):
    """The measurements nearest to the section along one input.

    Attributes:
        y: A list for each response. It has None where that response was not measured.
        nearness: From 1 for a row on the section, to 0 for one that is barely near.
    """

    x: list[float]
    y: list[list[float | None]]
    nearness: list[float]


class Intersections(BaseModel):
    """Each response along each input through one point. The quantiles are 5%, 50% and 95%.

    Attributes:
        curves: By response, quantile, input and position.
        here: The prediction at the point, by response and quantile.
        is_inside: Does the point lie in the measured region?
        unmeasured: By input, the start and the end of each interval outside it.
        nearby: By input.
    """

    curves: list[list[list[list[float | None]]]]
    here: list[list[float | None]]
    is_inside: bool
    unmeasured: list[list[list[float]]]
    nearby: list[NearbyRows]


def frame(model: Model, limits: Sequence[str]) -> Frame:
    """The model's channels and ranges, with the limits that can be drawn."""
    box = model.boundary
    start = centre(model)
    inputs = [
        ExploredInput(
            name=channel.name, unit=channel.unit, low=box.low[at], high=box.high[at], start=start[at]
        )
        for at, channel in enumerate(model.input_channels)
    ]
    channels = [response.channel for response in model.responses]
    lines = limit_lines(limits, channels)
    responses = [
        ExploredResponse(name=channel.name, unit=channel.unit, limits=lines.get(channel.name, []))
        for channel in channels
    ]
    return Frame(inputs=inputs, responses=responses)


def point_of(model: Model, values: Mapping[str, float]) -> Floats:
    """Values by name, in the order of the model's inputs."""
    if set(values) != set(model.inputs) or not np.isfinite(list(values.values())).all():
        raise InputError(f"give a number for each of the model's inputs: {listing(model.inputs)}")
    return np.array([values[name] for name in model.inputs])


def intersections(model: Model, at: Floats) -> Intersections:
    """The sections through `at`. A number that is not finite reaches the page as null."""
    count = len(model.inputs)
    found = cross_sections(model, at, SWEEP_POINTS)
    squares = ((model.boundary.points - at) / model.boundary.span) ** 2
    nearby = []
    for column in range(count):
        other_squares = np.maximum(squares.sum(axis=1) - squares[:, column], 0)
        distances = np.sqrt(other_squares / max(count - 1, 1))
        nearby.append(_nearby_rows(model, column, distances, found.x[column], found.curves[:, 1, column]))
    return Intersections(
        curves=found.curves.tolist(),
        here=found.at_point.tolist(),
        is_inside=found.is_point_inside,
        unmeasured=[list(map(list, found.extrapolated(column))) for column in range(count)],
        nearby=nearby,
    )


def _nearby_rows(model: Model, column: int, distances: Floats, sweep: Floats, means: Floats) -> NearbyRows:
    """`means` has a curve over `sweep` for each response.

    A nearby row differs in the other inputs too. It is therefore shown as far from the curve as it lies
    from its own leave-one-out prediction.
    """
    rows = np.argsort(distances)[:MAX_NEARBY_ROWS]
    rows = rows[distances[rows] < MAX_NEARBY_DISTANCE]
    x = model.boundary.points[rows, column]
    y = []
    for response, curve in zip(model.responses, means, strict=True):
        residuals = response.measured - response.leave_one_out
        y.append((np.interp(x, sweep, curve) + residuals[rows]).tolist())
    nearness = 1 - distances[rows] / MAX_NEARBY_DISTANCE
    return NearbyRows(x=x.tolist(), y=y, nearness=nearness.tolist())
