"""Bench results for proposed points, beside what the model predicted for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.models.acceptance import Tolerance
from kennfeld.models.model import Model


@dataclass(frozen=True, eq=False)
class Check:
    """One response at each bench point; NaN where it was not measured.

    Attributes:
        errors: Predicted less measured, in the tolerance's unit.
    """

    channel: Channel
    tolerance: Tolerance
    measured: Floats
    predicted: Floats
    errors: Floats

    @property
    def missed(self) -> Flags:
        """The points beyond the tolerance."""
        return np.asarray(abs(self.errors) > self.tolerance.size)


@dataclass(frozen=True, eq=False)
class Confirmation:
    """A `Check` for each response that the bench measured.

    Attributes:
        points: The inputs, with the bench's row numbers.
        fitted: Which of them the model was fitted at, so that they test it less than a new point does.
        inside: Which lie in the measured region.
    """

    points: Dataset
    fitted: Flags
    inside: Flags
    checks: dict[str, Check]

    @property
    def passed(self) -> bool:
        """Is every measured value within its tolerance?"""
        return not any(check.missed.any() for check in self.checks.values())


def confirm(
    model: Model,
    bench: Any,
    tolerance: float | str | Mapping[str, float | str] = "6%",
    *,
    responses: Mapping[str, str] | None = None,
) -> Confirmation:
    """Compare the model with new measurements.

    Args:
        tolerance: For all responses, or by name: a number in the response's unit, or a percentage.
        responses: The bench's column for each response whose name differs. All that it has are checked.
    """
    bench = derive(as_dataset(bench), model.outputs, model.derivations)
    columns = {name: name for name in model.outputs if name in bench} | dict(responses or {})
    if isinstance(tolerance, Mapping):
        columns = {model.response(name).channel.name: name for name in tolerance} | columns
    if not columns:
        raise InputError(
            f"{bench.source} has none of {listing(model.outputs)}; name its columns under responses"
        )
    x = model.input_matrix(bench)
    if len(lacking := bench.rows[np.isnan(x).any(axis=1)]):
        raise InputError(
            f"{bench.source}: an input is missing in row {listing(lacking)}; complete or remove it"
        )
    predicted, checks = model.predict(bench), {}
    for name, column in columns.items():
        channel = model.response(name).channel
        with located(f'the tolerance of "{name}"'):
            allowed = Tolerance.parse(
                tolerance.get(name, "none") if isinstance(tolerance, Mapping) else tolerance
            )
        if np.isnan(measured := bench.numbers(column, channel.unit)).all():
            raise InputError(f'{bench.source}: "{column}" has no values; fill it in, or remove it')
        if f"{column}_std" in bench:
            raise InputError(
                f'{bench.source} has a column "{column}_std", so "{column}" may still hold predictions; '
                "delete the predicted columns, and enter the measurements in new ones"
            )
        checks[name] = Check(
            channel, allowed, measured, predicted[name], allowed.errors(measured, predicted[name])
        )
    seen = set(map(tuple, model.boundary.points.tolist()))
    points = Dataset(dict(model.as_data(x).items()), rows=bench.rows, source=bench.source)
    return Confirmation(
        points, np.array([tuple(row) in seen for row in x.tolist()]), model.inside(bench), checks
    )
