"""Fitted models under noise and under a drifting sensor."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kennfeld.combustion.model import MIN_RETRAINING_ROWS, CombustionModel
from kennfeld.combustion.regressors import BurnAngle, Corrected, Stage, uncorrected
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.dataset import Dataset
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.response import Response
from kennfeld.models.base.training import Training

DRIFTED = 0.2  # the share of the rows by which the drift is complete
RETRAINED = 0.6  # and that at which the correctors are retrained


class Trial(NamedTuple):
    """Predictions by model, shape (rows, outputs), and the rows that count."""

    predicted: dict[str, Floats]
    scored: Flags


@dataclass(frozen=True, eq=False)
class _NoisyStage(Stage):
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
            predicted |= _static_and_adaptive(name, model, model.responses, x, rows.y)
        elif any(isinstance(uncorrected(response.regressor), BurnAngle) for response in model.responses):
            responses = tuple(
                replace(response, regressor=_with_noisy_stages(response.regressor))
                for response in model.responses
            )
            x = np.hstack([model.boundary.code(rows.x), draws[:, -2:]])
            predicted |= _static_and_adaptive(name, model, responses, x, rows.y)
    return Trial(predicted, np.ones(len(rows.x), dtype=bool))


def drifted(
    models: dict[str, CombustionModel], rows: Training, drifts: dict[str, float], seed: int
) -> tuple[Trial, Floats]:
    """With sensors that drift and then stay off; and the measurements as those sensors give them."""
    channels = rows.inputs + rows.outputs
    along = np.arange(len(rows.x)) / len(rows.x)
    ramp = np.minimum(along / DRIFTED, 1)
    sizes = np.array([drifts.get(channel.name, 0.0) for channel in channels])
    table = np.hstack([rows.x, rows.y]) + ramp[:, None] * sizes
    x, y = np.hsplit(table, [len(rows.inputs)])
    recent = (along >= DRIFTED) & (along < RETRAINED)
    recent_measurements = (~np.isnan(y[recent])).sum(axis=0).min()
    can_retrain = any(drifts.values()) and recent_measurements >= MIN_RETRAINING_ROWS
    predicted: dict[str, Floats] = {}
    for name, model in models.items():
        predicted |= _static_and_adaptive(name, model, model.responses, model.boundary.code(x), y)
        has_corrector = any(isinstance(response.regressor, Corrected) for response in model.responses)
        if has_corrector and can_retrain:
            fresh = model.retrained(Dataset(dict(zip(channels, table[recent].T, strict=True))), seed=seed)
            predicted[f"{name}, retrained"] = fresh.predict(model.as_data(x)).matrix(model.outputs)
    return Trial(predicted, along >= RETRAINED), y


def _static_and_adaptive(
    name: str, model: CombustionModel, responses: tuple[Response, ...], x: Floats, y: Floats
) -> dict[str, Floats]:
    static = np.column_stack([response.value(response.regressor.mean(x)) for response in responses])
    return {name: static, f"{name}, adaptive": model.follow(x, y, responses).predicted.matrix(model.outputs)}


def _with_noisy_stages(regressor: Regressor) -> Regressor:
    if isinstance(regressor, Corrected):
        return replace(regressor, base=_with_noisy_stages(regressor.base))
    if not isinstance(regressor, BurnAngle):
        return regressor
    start = _NoisyStage(**vars(regressor.start), column=-2)
    duration = _NoisyStage(**vars(regressor.duration), column=-1)
    return replace(regressor, start=start, duration=duration)
