"""The numbers behind the intersection plots, fast enough to follow a drag."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.models.model import Model
from kennfeld.report.plots.cross_sections import centre, cross_sections
from kennfeld.study.stages.model import limit_lines

_SWEEP = 25
_NEARBY, _REACH = 12, 0.22  # rows, and their RMS distance in the other inputs as a share of the ranges


def frame(model: Any, limits: Sequence[str]) -> dict[str, Any]:
    """What does not move: channels, ranges and limits."""
    if not isinstance(model, Model):
        raise InputError("a model with a memory has no intersection plots; its free runs are under Models")
    box = model.boundary
    inputs = [
        {"name": c.name, "unit": c.unit, "low": low, "high": high, "start": start}
        for c, low, high, start in zip(model.input_channels, box.low, box.high, centre(model), strict=True)
    ]
    channels = [response.channel for response in model.responses]
    lines = limit_lines(limits, channels)
    outputs = [{**vars(channel), "limits": lines.get(channel.name, ())} for channel in channels]
    return {"inputs": inputs, "outputs": outputs}


def sections(model: Model, at: Floats) -> dict[str, Any]:
    """Each response along each input through `at`, with its 90% interval and the measurements nearby.

    A nearby row differs in the other inputs too. It is therefore shown as far from the curve as it lies
    from its own leave-one-out prediction.
    """
    box, count = model.boundary, len(model.inputs)
    if at.shape != (count,) or not np.isfinite(at).all():
        raise InputError(f"give a number for each of the {count} inputs")
    found = cross_sections(model, at, _SWEEP)
    squares = ((box.points - at) / box.span) ** 2
    nearby = []
    for column in range(count):
        distances = np.sqrt(np.maximum(squares.sum(axis=1) - squares[:, column], 0) / max(count - 1, 1))
        rows = np.argsort(distances)[:_NEARBY]
        rows = rows[distances[rows] < _REACH]
        measured = [
            np.interp(box.points[rows, column], found.x[column], line) + (r.measured - r.leave_one_out)[rows]
            for r, line in zip(model.responses, found.curves[:, 1, column], strict=True)
        ]
        nearness = 1 - distances[rows] / _REACH
        nearby.append(
            {"rows": model.rows[rows], "x": box.points[rows, column], "y": measured, "nearness": nearness}
        )
    return {
        "curves": found.curves,
        "here": found.at_point,
        "inside": found.is_point_inside,
        "unmeasured": [found.extrapolated(column) for column in range(count)],
        "nearby": nearby,
    }
