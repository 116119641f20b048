"""A model that computes each of its predictions only once.

The map optimiser asks for the same points again and again: within a run, and in the next run after a limit
or a cell was changed. A Gaussian process takes a hundred times as long for a point as a dictionary does.

The key is the point's exact bytes, and the value is what the regressor returned for it. Nothing is
interpolated, and a model is immutable, so no entry can become stale. Only the last digits of a prediction
may depend on the points that were computed together with it, as they do without a cache.
The entries belong to one `Response` object, and are freed with it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Array, Floats
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model

MAX_POINTS = 100_000  # of one mean or variance, which then takes about 15 MB

# BLAS multiplies blocks of 4 to 24 rows, and sums any rows that are left over in another order. With whole
# blocks only, the last digits of a prediction do not depend on which other points were new.
_BLOCK_ROWS = 24


@dataclass(frozen=True, eq=False)
class CachedRegressor(Regressor):
    """A regressor that keeps the mean and the variance of each point that it was asked for."""

    regressor: Regressor
    means: dict[bytes, float] = field(default_factory=dict, repr=False)
    variances: dict[bytes, float] = field(default_factory=dict, repr=False)

    def mean(self, x: Array) -> Array:
        return _looked_up(self.means, self.regressor.mean, x)

    def variance(self, x: Array) -> Array:
        return _looked_up(self.variances, self.regressor.variance, x)

    def describe(self) -> str:
        return self.regressor.describe()

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        return self.regressor.covariance_with(points)

    def noise_factor(self, x: Floats) -> Floats:
        return self.regressor.noise_factor(x)

    def smooth(self) -> "CachedRegressor":
        return self._smooth or self

    def mean_only(self) -> Regressor:
        return self.regressor.mean_only()

    def with_capped_length_scales(self) -> Regressor:
        return self.regressor.with_capped_length_scales()

    @cached_property
    def _smooth(self) -> "CachedRegressor | None":
        """None if the regressor is its own smooth form."""
        smooth = self.regressor.smooth()
        if smooth is self.regressor:
            return None
        return CachedRegressor(smooth)


_CACHED_REGRESSORS: WeakKeyDictionary[Response, CachedRegressor] = WeakKeyDictionary()


def with_cached_predictions(model: Model) -> Model:
    """The same model, for NumPy only. All calls for one model share the predictions made so far."""
    responses = [replace(response, regressor=_cached(response)) for response in model.responses]
    return replace(model, responses=tuple(responses))


def prediction_count(model: Model) -> int:
    """How many means and variances are kept for this model."""
    return sum(map(len, _tables(model)))


def cached_predictions(model: Model) -> list[Floats]:
    """All of them as arrays, each row of which is a point and then its value."""
    arrays = []
    for known in _tables(model):
        points = np.frombuffer(b"".join(known)).reshape(len(known), len(model.inputs))
        arrays.append(np.column_stack([points, list(known.values())]))
    return arrays


def add_predictions(model: Model, arrays: Sequence[Floats]) -> None:
    """Add the `cached_predictions` of an equal model."""
    for known, rows in zip(_tables(model), arrays, strict=True):
        known.update(zip(_keys(rows[:, :-1]).tolist(), rows[:, -1].tolist(), strict=True))


def _cached(response: Response) -> CachedRegressor:
    return _CACHED_REGRESSORS.setdefault(response, CachedRegressor(response.regressor))


def _tables(model: Model) -> list[dict[bytes, float]]:
    """The means and the variances of each response, and those of its smooth form."""
    tables = []
    for response in model.responses:
        own = _cached(response)
        for regressor in dict.fromkeys([own, own.smooth()]):
            tables += [regressor.means, regressor.variances]
    return tables


def _keys(x: Floats) -> NDArray[np.void]:
    """The bytes of each row."""
    rows = np.ascontiguousarray(x, dtype=float)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def _looked_up(known: dict[bytes, float], predict: Callable[[Floats], Floats], x: Floats) -> Floats:
    """`predict(x)`, of which only the rows that are not `known` are computed, and then added."""
    keys = _keys(x)
    values = np.fromiter(map(known.get, keys.tolist(), repeat(math.nan)), dtype=float, count=len(x))
    new = np.flatnonzero(np.isnan(values))
    if not len(new):
        return values

    in_whole_blocks = np.resize(new, _BLOCK_ROWS * math.ceil(len(new) / _BLOCK_ROWS))
    values[new] = predict(x[in_whole_blocks])[: len(new)]
    if len(known) + len(new) > MAX_POINTS:
        known.clear()
    known.update(zip(keys[new].tolist(), values[new].tolist(), strict=True))
    return values
