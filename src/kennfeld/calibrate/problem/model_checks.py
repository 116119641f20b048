"""Whether, and where, a model gives grounds to optimise on."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.errors import InputError, listing
from kennfeld.core.formulas.expressions import Expression
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model
from kennfeld.models.region.measured import MeasuredRegion

_LEAST_R2, _BROKEN_R2 = 0.1, -0.5
_SAMPLED_ROWS = 2000


def measured_region(
    model: Model, objectives: Sequence[Expression], others: Sequence[Expression]
) -> MeasuredRegion:
    """The region in which every response that the formulas use was measured.

    Raises:
        InputError: If the model of such a response knows nothing.
    """
    formulas = [*objectives, *others]
    used = [r for r in model.responses if any(r.channel.name in formula.names for formula in formulas)]
    for response in used:
        name = response.channel.name
        if not response.transform.scale:
            raise InputError(
                f'"{name}" is {response.transform.centre:g} in every row, so no setting can be judged by it; '
                "check its sensor, or leave it out of the objective and the limits"
            )
        if _left_out_r2(response) < _BROKEN_R2:
            worst = model.rows[np.nanargmax(abs(response.leave_one_out - response.measured))]
            raise InputError(
                f'the model of "{name}" predicts rows that it has not seen worse than their mean '
                f"does, most of all row {worst}; correct or exclude that row, or choose another kind of model"
            )
    for objective in objectives:
        scores = {r.channel.name: _left_out_r2(r) for r in used if r.channel.name in objective.names}
        if scores and max(scores.values()) < _LEAST_R2:
            raise InputError(
                f'"{objective.text}" cannot be optimised: the inputs explain under '
                f"{_LEAST_R2:.0%} of the variance of {listing(scores)}; "
                "check the data, or add the inputs that it depends on"
            )
    names = [response.channel.name for response in used]
    region = model.region(names)
    sample = model.boundary.points[:: 1 + len(model.rows) // _SAMPLED_ROWS]
    is_partial = any(np.isnan(response.measured).any() for response in used)
    if is_partial and region.contains(sample).sum() <= len(model.inputs):
        raise InputError(
            f"{listing(names)} were measured in regions that hardly overlap; measure them together"
        )
    return region


def _left_out_r2(response: Response) -> float:
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(response.measured)), response.discounted)
    measured = response.measured[rows]
    return float(1 - np.mean((response.leave_one_out[rows] - measured) ** 2) / measured.var())
