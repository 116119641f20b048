"""How well predictions match measurements."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.groups import shared_rows

_COVERAGE_Z = 1.6448536269514722  # 90% of a normal distribution lie within so many standard deviations


@stored("validation.scores")
@dataclass(frozen=True)
class Scores:
    """Errors in the response's units. A score that has no meaning for the data is None.

    Attributes:
        mape: Mean absolute percentage error; None unless all measurements have one sign.
        r: Pearson's correlation of predicted and measured.
        r2: One minus the squared error over the measurements' variance.
        coverage: The share of measurements within their 90% prediction interval.
    """

    rows: int
    rmse: float
    mae: float
    mape: float | None
    r: float | None
    r2: float | None
    coverage: float

    @classmethod
    def of(cls, measured: Floats, predicted: Floats, deviations: Floats) -> "Scores":
        """Score predictions; `deviations` are their errors in standard deviations."""
        errors = predicted - measured
        mape = None
        if measured.min() > 0 or measured.max() < 0:
            mape = float(100 * np.mean(abs(errors / measured)))
        r = None
        if np.ptp(measured) and np.ptp(predicted):
            r = float(np.corrcoef(measured, predicted)[0, 1])
        r2 = None
        if np.ptp(measured):
            r2 = float(1 - np.mean(errors**2) / measured.var())
        return cls(
            rows=len(errors),
            rmse=float(np.sqrt(np.mean(errors**2))),
            mae=float(np.mean(abs(errors))),
            mape=mape,
            r=r,
            r2=r2,
            coverage=float(np.mean(abs(deviations) <= _COVERAGE_Z)),
        )


def pure_error(values: Floats, set_points: Integers) -> tuple[float | None, int]:
    """The pooled standard deviation within repeated set points, and its degrees of freedom.

    No model's held-out RMSE can be expected to fall below it.
    """
    known = ~np.isnan(values)
    repeats = [values[known][rows] for rows in shared_rows(set_points[known])]
    freedom = sum(len(group) - 1 for group in repeats)
    if not freedom:
        return None, 0
    squares = sum(float(group.var()) * len(group) for group in repeats)
    return (squares / freedom) ** 0.5, freedom
