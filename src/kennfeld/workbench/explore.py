"""The numbers behind the intersection plots, fast enough to follow a drag."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import team
from kennfeld.models.model import Model
from kennfeld.models.response import Response
from kennfeld.report.plots.models import centre, unmeasured_stretches

_SWEEP, _Z = 25, 1.645
_NEARBY, _REACH = 12, 0.22  # rows, and their RMS distance in the other inputs as a share of the ranges


def frame(model: Any, limits: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """What does not move: channels, ranges and limits."""
    if not isinstance(model, Model):
        raise InputError("a model with a memory has no intersection plots; its free runs are under Models")
    box = model.boundary
    inputs = [
        {"name": c.name, "unit": c.unit, "low": low, "high": high, "start": start}
        for c, low, high, start in zip(model.input_channels, box.low, box.high, centre(model), strict=True)
    ]
    outputs = [{**vars(r.channel), "limits": limits.get(r.channel.name, ())} for r in model.responses]
    return {"inputs": inputs, "outputs": outputs}


def sections(model: Model, at: Floats) -> dict[str, Any]:
    """Each response along each input through `at`, with its 90% interval and the measurements nearby.

    A nearby row differs in the other inputs too. It is therefore shown as far from the curve as it lies
    from its own leave-one-out prediction.
    """
    box, count = model.boundary, len(model.inputs)
    if at.shape != (count,) or not np.isfinite(at).all():
        raise InputError(f"give a number for each of the {count} inputs")
    sweeps = np.tile(at, (count, _SWEEP, 1))
    sweeps[np.arange(count), :, np.arange(count)] = np.linspace(box.low, box.high, _SWEEP).T
    x = np.vstack([sweeps.reshape(-1, count), at])
    coded, inside = box.code(x), model.region().contains(x)

    def curves(response: Response) -> Floats:
        return np.asarray(
            response.value(
                response.regressor.mean(coded) + np.array([[-_Z], [0], [_Z]]) * response.sigma(coded)
            )
        )

    with team(None, len(model.responses)) as spread:
        found = np.array(list(spread(curves, model.responses)))
    squares = ((box.points - at) / box.span) ** 2
    nearby, lines = [], found[..., :-1].reshape(len(found), 3, count, _SWEEP)
    for column in range(count):
        distances = np.sqrt(np.maximum(squares.sum(axis=1) - squares[:, column], 0) / max(count - 1, 1))
        rows = np.argsort(distances)[:_NEARBY]
        rows = rows[distances[rows] < _REACH]
        measured = [
            np.interp(box.points[rows, column], sweeps[column, :, column], line)
            + (r.measured - r.leave_one_out)[rows]
            for r, line in zip(model.responses, lines[:, 1, column], strict=True)
        ]
        nearness = 1 - distances[rows] / _REACH
        nearby.append(
            {"rows": model.rows[rows], "x": box.points[rows, column], "y": measured, "nearness": nearness}
        )
    return {
        "curves": lines,
        "here": found[..., -1],
        "inside": bool(inside[-1]),
        "unmeasured": [
            unmeasured_stretches(sweeps[column, :, column], along)
            for column, along in enumerate(inside[:-1].reshape(count, _SWEEP))
        ],
        "nearby": nearby,
    }
