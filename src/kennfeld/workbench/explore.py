"""The numbers behind the intersection plots, fast enough to follow a drag."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.models.model import Model
from kennfeld.report.plots.cross_sections import centre, cross_sections
from kennfeld.study.stages.model import limit_lines

SWEEP_POINTS = 25
MAX_NEARBY_ROWS = 12
MAX_NEARBY_DISTANCE = 0.22  # RMS over the other inputs, as a share of their ranges


def frame(model: Any, limits: Sequence[str]) -> dict[str, Any]:
    """What does not move: channels, ranges and limits."""
    if not isinstance(model, Model):
        raise InputError(
            "a model with a memory has no intersection plots", remedy="its free runs are under Models"
        )
    ranges = zip(model.input_channels, model.boundary.low, model.boundary.high, centre(model), strict=True)
    inputs = [
        {"name": channel.name, "unit": channel.unit, "low": low, "high": high, "start": start}
        for channel, low, high, start in ranges
    ]
    channels = [response.channel for response in model.responses]
    lines = limit_lines(limits, channels)
    outputs = [{**vars(channel), "limits": lines.get(channel.name, ())} for channel in channels]
    return {"inputs": inputs, "outputs": outputs}


def sections(model: Model, at: Floats) -> dict[str, Any]:
    """Each response along each input through `at`, with its 90% interval and the measurements nearby."""
    count = len(model.inputs)
    if at.shape != (count,) or not np.isfinite(at).all():
        raise InputError(f"give a number for each of the {count} inputs")
    found = cross_sections(model, at, SWEEP_POINTS)
    squares = ((model.boundary.points - at) / model.boundary.span) ** 2
    nearby = []
    for column in range(count):
        other_squares = np.maximum(squares.sum(axis=1) - squares[:, column], 0)
        distances = np.sqrt(other_squares / max(count - 1, 1))
        nearby.append(_nearby_rows(model, column, distances, found.x[column], found.curves[:, 1, column]))
    return {
        "curves": found.curves,
        "here": found.at_point,
        "inside": found.is_point_inside,
        "unmeasured": [found.extrapolated(column) for column in range(count)],
        "nearby": nearby,
    }


def _nearby_rows(
    model: Model, column: int, distances: Floats, sweep: Floats, means: Floats
) -> dict[str, Any]:
    """The measurements nearest to the section along one input. `means` has a curve for each response.

    A nearby row differs in the other inputs too. It is therefore shown as far from the curve as it lies
    from its own leave-one-out prediction.
    """
    rows = np.argsort(distances)[:MAX_NEARBY_ROWS]
    rows = rows[distances[rows] < MAX_NEARBY_DISTANCE]
    x = model.boundary.points[rows, column]
    y = []
    for response, curve in zip(model.responses, means, strict=True):
        residuals = response.measured - response.leave_one_out
        y.append(np.interp(x, sweep, curve) + residuals[rows])
    return {"rows": model.rows[rows], "x": x, "y": y, "nearness": 1 - distances[rows] / MAX_NEARBY_DISTANCE}
