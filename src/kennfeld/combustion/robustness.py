"""Fitted models under noise and under a drifting sensor."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kennfeld.combustion.model import CombustionModel
from kennfeld.combustion.regressors import BurnAngle, Corrected, Stage, uncorrected
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.dataset import Dataset
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.response import Response
from kennfeld.models.base.training import Training

DRIFTED, RETRAINED = 0.2, 0.6  # shares of the rows by which the drift is complete, and the correctors are new
_LEAST_RETRAINING_ROWS = 10


class Trial(NamedTuple):
    """Predictions by model, shape (rows, outputs), and the rows that count."""

    predicted: dict[str, Floats]
    scored: Flags


@dataclass(frozen=True, eq=False)
class _Shaken(Stage):
    """A stage with noise added from a column beyond the model's inputs, in its standard deviations."""

    column: int

    def value(self, x: Array) -> Array:
        return super().value(x) + self.scale * x[:, self.column]


def noisy(models: dict[str, CombustionModel], rows: Training, place: str, level: float, seed: int) -> Trial:
    """With noise on the inputs ("internal"), or on the predicted SOC and burn duration ("external").

    Every model and level gets the same draws, so that their differences are not chance.
    """
    draws = level * np.random.default_rng(seed).standard_normal((len(rows.x), rows.x.shape[1] + 2))
    predicted: dict[str, Floats] = {}
    for name, model in models.items():
        if place == "internal":
            x = model.boundary.code(rows.x + draws[:, :-2] * model.boundary.points.std(axis=0))
            predicted |= _both(name, model, model.responses, x, rows.y)
        elif any(isinstance(uncorrected(r.regressor), BurnAngle) for r in model.responses):
            shaken = tuple(replace(r, regressor=_shaken(r.regressor)) for r in model.responses)
            predicted |= _both(
                name, model, shaken, np.hstack([model.boundary.code(rows.x), draws[:, -2:]]), rows.y
            )
    return Trial(predicted, np.ones(len(rows.x), dtype=bool))


def drifted(
    models: dict[str, CombustionModel], rows: Training, drifts: dict[str, float], seed: int
) -> tuple[Trial, Floats]:
    """With sensors that drift and then stay off; and the measurements as those sensors give them."""
    along, channels = np.arange(len(rows.x)) / len(rows.x), rows.inputs + rows.outputs
    shifts = np.minimum(along / DRIFTED, 1)[:, None] * [drifts.get(channel.name, 0.0) for channel in channels]
    table = np.hstack([rows.x, rows.y]) + shifts
    (x, y), recent = np.hsplit(table, [len(rows.inputs)]), (along >= DRIFTED) & (along < RETRAINED)
    predicted: dict[str, Floats] = {}
    for name, model in models.items():
        predicted |= _both(name, model, model.responses, model.boundary.code(x), y)
        has_corrector = any(isinstance(response.regressor, Corrected) for response in model.responses)
        if (
            has_corrector
            and any(drifts.values())
            and (~np.isnan(y[recent])).sum(axis=0).min() >= _LEAST_RETRAINING_ROWS
        ):
            fresh = model.retrained(Dataset(dict(zip(channels, table[recent].T, strict=True))), seed=seed)
            predicted[f"{name}, retrained"] = fresh.predict(model.as_data(x)).matrix(model.outputs)
    return Trial(predicted, along >= RETRAINED), y


def _both(
    name: str, model: CombustionModel, responses: tuple[Response, ...], x: Floats, y: Floats
) -> dict[str, Floats]:
    static = np.column_stack([response.value(response.regressor.mean(x)) for response in responses])
    return {name: static, f"{name}, adaptive": model.follow(x, y, responses).predicted.matrix(model.outputs)}


def _shaken(regressor: Regressor) -> Regressor:
    if isinstance(regressor, Corrected):
        return replace(regressor, base=_shaken(regressor.base))
    if not isinstance(regressor, BurnAngle):
        return regressor
    start, duration = (
        _Shaken(**vars(regressor.start), column=-2),
        _Shaken(**vars(regressor.duration), column=-1),
    )
    return replace(regressor, start=start, duration=duration)
