"""Bench results for proposed points, beside what the model predicted for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.expressions import CYCLE_MEAN, parse_limits
from kennfeld.core.maps import Map
from kennfeld.models.model import Model
from kennfeld.models.validation.acceptance import Tolerance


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


@dataclass(frozen=True)
class Breach:
    """A limit that the bench broke at a point where the model predicts it to hold.

    Attributes:
        excess: By how much, in the limit's unit.
        beyond_tolerance: Whether one of the limit's responses also missed its tolerance there.
            If not, the scatter of the measurement may explain it.
    """

    limit: str
    row: int
    excess: float
    beyond_tolerance: bool


def in_words(breaches: Sequence[Breach]) -> str:
    """Each limit once, with its worst excess and its rows."""
    parts = []
    for limit in dict.fromkeys(breach.limit for breach in breaches):
        own = [breach for breach in breaches if breach.limit == limit]
        amount = f"{max(breach.excess for breach in own):.3g}"
        if len(own) > 1:
            amount = f"up to {amount}"
        parts.append(f'"{limit}" is broken by {amount} in row {listing(breach.row for breach in own)}')
    return "; ".join(parts)


@dataclass(frozen=True, eq=False)
class Confirmation:
    """A `Check` for each response that the bench measured.

    Attributes:
        points: The inputs, with the bench's row numbers.
        fitted: Which of them the model was fitted at, so that they test it less than a new point does.
        inside: Which lie in the measured region.
        checks: By response, the measurements beside the predictions.
        breaches: The limits that the bench broke where the model predicts them to hold.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"load": list(range(1, 11)), "torque": list(range(20, 201, 20))}
        >>> model = Polynomial(degree=1).fit(data, inputs=["load"], outputs=["torque"])
        >>> confirm(model, {"load": [2.5], "torque": [51]}).passed
        True
    """

    points: Dataset
    fitted: Flags
    inside: Flags
    checks: dict[str, Check]
    breaches: tuple[Breach, ...] = ()

    @property
    def passed(self) -> bool:
        """Is every measured value within its tolerance, and no limit broken?"""
        return not self.breaches and not any(check.missed.any() for check in self.checks.values())

    @property
    def failure(self) -> str:
        """Where the bench shows that this model cannot be trusted with a limit; empty if nowhere."""
        clear = [breach for breach in self.breaches if breach.beyond_tolerance]
        if not clear:
            return ""
        return (
            f"In {self.points.source}, {in_words(clear)}. The model does not foresee this, and misses "
            "its tolerance there. Check these rows; if they are right, add them to the data."
        )


def confirm(
    model: Model,
    bench: Any,
    tolerance: float | str | Mapping[str, float | str] = "6%",
    *,
    responses: Mapping[str, str] | None = None,
    limits: Sequence[str] = (),
    tables: Mapping[str, Map] | None = None,
) -> Confirmation:
    """Compare the model with new measurements.

    Args:
        model: A fitted model.
        bench: A table with the model's inputs and some of its responses. Units are converted.
        tolerance: For all responses, or by name: a number in the response's unit, or a percentage.
        responses: The bench's column for each response whose name differs. All that it has are checked.
        limits: To be checked on the measured values. Single points cannot judge a cycle's budget.
        tables: By label, those that the limits look up.

    Returns:
        Each response's errors, the limits that were broken, and whether all `passed`.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"load": list(range(1, 11)), "torque": list(range(20, 201, 20))}
        >>> model = Polynomial(degree=1).fit(data, inputs=["load"], outputs=["torque"])
        >>> confirm(model, {"load": [2.5, 7.5], "torque": [51, 170]}, "5%").checks["torque"].missed.tolist()
        [False, True]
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
    lacking = bench.rows[np.isnan(x).any(axis=1)]
    if len(lacking):
        raise InputError(
            f"{bench.source}: an input is missing in row {listing(lacking)}; complete or remove it"
        )
    predicted = model.predict(bench)
    checks = {}
    for name, column in columns.items():
        channel = model.response(name).channel
        with located(f'the tolerance of "{name}"'):
            allowed = _tolerance_of(name, tolerance)
        measured = bench.numbers(column, channel.unit)
        if np.isnan(measured).all():
            raise InputError(f'{bench.source}: "{column}" has no values; fill it in, or remove it')
        if f"{column}_std" in bench:
            raise InputError(
                f'{bench.source} has a column "{column}_std", so "{column}" may still hold predictions; '
                "delete the predicted columns, and enter the measurements in new ones"
            )
        checks[name] = Check(
            channel=channel,
            tolerance=allowed,
            measured=measured,
            predicted=predicted[name],
            errors=allowed.errors(measured, predicted[name]),
        )
    seen = set(map(tuple, model.boundary.points.tolist()))
    points = Dataset(dict(model.as_data(x).items()), rows=bench.rows, source=bench.source)
    fitted = np.array([tuple(row) in seen for row in x.tolist()])
    breaches = []
    for text in dict.fromkeys(limits):
        breaches += _breaches(model, text, points, checks, tables)
    return Confirmation(
        points=points, fitted=fitted, inside=model.inside(bench), checks=checks, breaches=tuple(breaches)
    )


def _tolerance_of(name: str, tolerance: float | str | Mapping[str, float | str]) -> Tolerance:
    if not isinstance(tolerance, Mapping):
        return Tolerance.parse(tolerance)
    if name not in tolerance:
        raise InputError(
            "it is missing, though the bench measured this response",
            remedy=f'add it to tolerance, as in {name} = "6%", or give one tolerance for all responses',
        )
    return Tolerance.parse(tolerance[name])


def _breaches(
    model: Model, text: str, points: Dataset, checks: Mapping[str, Check], tables: Mapping[str, Map] | None
) -> list[Breach]:
    by_name = {check.channel.name: check for check in checks.values()}
    inputs = {name: points[name] for name in model.inputs}
    measured = inputs | {name: check.measured for name, check in by_name.items()}
    predicted = inputs | {name: check.predicted for name, check in by_name.items()}
    breaches = []
    for limit in parse_limits(text, [CYCLE_MEAN], base=tables):
        if limit.excess.calls(CYCLE_MEAN):
            continue
        excess = scope_of(model).limit(limit).excess
        if not set(excess.names) <= set(measured):
            continue
        own_checks = [by_name[name] for name in excess.names if name in by_name]
        amounts = excess(measured)
        for at in np.flatnonzero((amounts > 0) & (excess(predicted) <= 0)):
            breach = Breach(
                limit=text,
                row=int(points.rows[at]),
                excess=float(amounts[at]),
                beyond_tolerance=any(check.missed[at] for check in own_checks),
            )
            breaches.append(breach)
    return breaches
