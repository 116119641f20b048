"""Sobol indices: how much of a model's variance each input causes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.progress import Progress, silent

_BATCHES = 8
_STUDENT_95 = 2.365  # for the mean of eight batches
_TESTED_FOR_INSIDE = 256  # of each batch


class Predictor(Protocol):
    """What the indices need of a fitted model."""

    @property
    def inputs(self) -> Sequence[str]: ...
    @property
    def outputs(self) -> Sequence[str]: ...
    @property
    def boundary(self) -> Boundary: ...
    def predict(self, data: Any, /) -> Any: ...
    def inside(self, data: Any, /) -> Flags: ...


@dataclass(frozen=True)
class Sensitivity:
    """The indices of one output, by input. All are 0 if the output is constant.

    Attributes:
        first_order: The share of the variance that an input causes alone.
        total: The share that it causes alone and in interactions.
        first_order_margin: Half the width of the 95% interval from sampling, as is `total_margin`.
            Neither includes the model's own error.
    """

    variance: float
    first_order: dict[str, float]
    total: dict[str, float]
    first_order_margin: dict[str, float]
    total_margin: dict[str, float]


@dataclass(frozen=True)
class SobolIndices:
    """The indices of each output, for inputs that are independent and uniform over `ranges`.

    Attributes:
        outside_share: How much of that box lies outside the measured region, where the model extrapolates.
    """

    outputs: dict[str, Sensitivity]
    ranges: dict[str, tuple[float, float]]
    outside_share: float

    def __getitem__(self, output: str) -> Sensitivity:
        return self.outputs[output]


def sobol_indices(
    model: Predictor,
    *,
    ranges: Mapping[str, Sequence[float]] | None = None,
    samples: int = 4096,
    seed: int = 0,
    progress: Progress = silent,
) -> SobolIndices:
    """First-order (Saltelli's estimator) and total (Jansen's) indices of every output.

    Args:
        ranges: `[low, high]` for inputs that should not span their measured range. Equal ends hold one still.
        samples: A power of two. The model is asked for `samples * (inputs + 2)` points.
    """
    from scipy.stats import qmc

    if samples < 64 or samples & (samples - 1):
        raise InputError(f"samples = {samples} must be a power of two from 64, such as 4096")
    box = _box(model, ranges or {})
    names, (low, high) = list(box), np.transpose(list(box.values()))
    takes_from_b = np.vstack([np.zeros(len(names)), np.ones(len(names)), np.eye(len(names))]).astype(bool)
    batches, inside = [], []
    for rng in np.random.default_rng(seed).spawn(_BATCHES):
        shares = qmc.Sobol(2 * len(names), rng=rng).random(samples // _BATCHES)
        a, b = (low + (high - low) * half for half in np.hsplit(shares, 2))
        points = np.where(takes_from_b[:, None], b, a).reshape(-1, len(names))
        predicted = model.predict(dict(zip(names, points.T, strict=True)))
        batches.append([np.reshape(predicted[name], (len(takes_from_b), -1)) for name in model.outputs])
        inside.append(model.inside(dict(zip(names, a[:_TESTED_FOR_INSIDE].T, strict=True))))
        progress("Sampling the model", len(batches), _BATCHES)
    values = np.moveaxis(np.array(batches, dtype=float), 0, 2)
    outputs = {name: _sensitivity(name, y, names) for name, y in zip(model.outputs, values, strict=True)}
    return SobolIndices(outputs, box, 1 - float(np.mean(inside)))


def _box(model: Predictor, ranges: Mapping[str, Sequence[float]]) -> dict[str, tuple[float, float]]:
    measured = zip(model.inputs, model.boundary.low, model.boundary.high, strict=True)
    box = {name: (float(low), float(high)) for name, low, high in measured}
    for name, ends in ranges.items():
        if name not in box:
            raise InputError(f'ranges: "{name}" is not an input; {suggestion(name, box)}')
        if np.shape(ends) != (2,) or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise InputError(f'ranges: {ends} is no range for "{name}"; write [low, high]')
        box[name] = (float(ends[0]), float(ends[1]))
    return box


def _sensitivity(output: str, values: Floats, names: list[str]) -> Sensitivity:
    """From the output at A, at B, and at A with each input from B, shape (2 + inputs, batches, points)."""
    if not np.isfinite(values).all():
        raise InputError(f'the model gives no number for "{output}" in part of the box; narrow the ranges')
    centred = values - values[:2].mean()
    a, b, mixed = centred[0], centred[1], centred[2:]
    is_constant = np.ptp(values) <= 1e-13 * np.abs(values).max()
    variance = 0.0 if is_constant else float(np.mean(centred[:2] ** 2))
    estimates = np.mean([b * (mixed - a), (mixed - a) ** 2 / 2], axis=-1) / (variance or math.inf)
    indices = estimates.mean(axis=-1)
    # An index is a ratio, and the variance below the line is estimated too.
    errors = estimates - indices[..., None] * np.mean(centred[:2] ** 2, axis=(0, 2)) / (variance or math.inf)
    rows = (*indices, *(_STUDENT_95 * errors.std(axis=-1, ddof=1) / math.sqrt(_BATCHES)))
    return Sensitivity(variance, *(dict(zip(names, row.tolist(), strict=True)) for row in rows))
