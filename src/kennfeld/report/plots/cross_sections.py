"""Cross-sections of a model: each response along each input, through one point.

The report draws them once. The workbench asks for them again at every move of a slider.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.parallel import team
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model
from kennfeld.models.prediction_cache import with_temporary_cache

Z_90 = 1.6448536269514722  # standard deviations to each side of a 90% interval


@dataclass(frozen=True, eq=False)
class CrossSections:
    """A quantile axis holds the 5% quantile, the median and the 95% quantile.

    Attributes:
        x: The values through which each input moves, shape (inputs, points).
        curves: Shape (responses, quantiles, inputs, points).
        inside: Whether each point lies in the measured region, shape (inputs, points).
        at_point: The prediction at the common point, shape (responses, quantiles).
        is_point_inside: Whether that point lies in the measured region.
    """

    x: Floats
    curves: Floats
    inside: Flags
    at_point: Floats
    is_point_inside: bool

    def extrapolated(self, column: int) -> list[tuple[float, float]]:
        """Along one input, each interval outside the measured region, up to the next points inside."""
        x = self.x[column]
        changes = np.flatnonzero(np.diff(np.r_[True, self.inside[column], True]))
        return [(x[max(first - 1, 0)], x[min(end, len(x) - 1)]) for first, end in changes.reshape(-1, 2)]


def cross_sections(model: Model, at: Floats, points: int) -> CrossSections:
    """Move each input over its measured range in so many points, while the others stay as in `at`."""
    model = with_temporary_cache(model)  # the curves and the region both need sigma
    box = model.boundary
    inputs = len(model.inputs)
    x = np.linspace(box.low, box.high, points).T
    rows = np.vstack([*(sweep(at, column, x[column]) for column in range(inputs)), at])
    coded = box.code(rows)
    z = np.array([[-Z_90], [0], [Z_90]])

    def quantiles(response: Response) -> Floats:
        return np.asarray(response.value(response.regressor.mean(coded) + z * response.sigma(coded)))

    with team(None, len(model.responses)) as map_in_threads:
        values = np.array(list(map_in_threads(quantiles, model.responses)))
    inside = model.region().contains(rows)
    return CrossSections(
        x=x,
        curves=values[..., :-1].reshape(len(values), len(z), inputs, points),
        inside=inside[:-1].reshape(inputs, points),
        at_point=values[..., -1],
        is_point_inside=bool(inside[-1]),
    )


def sweep(at: Floats, column: int, values: Floats) -> Floats:
    """Rows of inputs in which one column takes these values, and the others stay as in `at`."""
    rows = np.tile(np.asarray(at, dtype=float), (len(values), 1))
    rows[:, column] = values
    return rows


def centre(model: Model) -> Floats:
    """The mean of the measured inputs, rounded to about a hundredth of each one's range."""
    box = model.boundary
    step = 10 ** np.floor(np.log10(box.span / 100))
    rounded = np.round(box.points.mean(axis=0) / step) * step
    return np.asarray(np.clip(rounded, box.low, box.high))
