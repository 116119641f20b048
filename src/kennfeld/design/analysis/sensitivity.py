"""Sobol indices: how much of a model's variance each input causes.

A and B are two independent samples of the inputs, and A_i is A with input i taken from B. With the
output f centred, and V its variance:

    first order (Saltelli)   S_i = mean( f(B) (f(A_i) - f(A)) ) / V
    total (Jansen)           T_i = mean( (f(A_i) - f(A))^2 ) / (2 V)

The samples come in independently scrambled batches, whose scatter gives the margins.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored

logger = logging.getLogger(__name__)

MIN_SAMPLES = 64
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


@stored("sobol.output")
@dataclass(frozen=True)
class OutputSensitivity:
    """The indices of one output, by input. All are 0 if the output is constant.

    Attributes:
        variance: Of the output over the box, in its unit squared.
        first_order: The share of the variance that an input causes alone.
        total: The share that it causes alone and in interactions.
        first_order_margin: Half the width of the 95% interval from sampling, without the model's own error.
        total_margin: The same for `total`.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 2, 0, 1, 2], "y": [0, 1, 2, 1, 2, 3]}
        >>> model = Polynomial(degree=1).fit(data, inputs=["a", "b"], outputs=["y"])
        >>> round(sobol_indices(model)["y"].total["a"], 2)
        0.2
    """

    variance: float
    first_order: dict[str, float]
    total: dict[str, float]
    first_order_margin: dict[str, float]
    total_margin: dict[str, float]


@stored("sobol")
@dataclass(frozen=True)
class SobolIndices:
    """The indices of each output, for inputs that are independent and uniform over `ranges`.

    Attributes:
        outputs: The indices by output. `indices["torque"]` is short for `indices.outputs["torque"]`.
        ranges: Each input's minimum and maximum, in the model's units.
        outside_share: How much of that box lies outside the measured region, where the model extrapolates.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 2, 0, 1, 2], "y": [0, 1, 2, 1, 2, 3]}
        >>> model = Polynomial(degree=1).fit(data, inputs=["a", "b"], outputs=["y"])
        >>> sobol_indices(model, ranges={"b": [0, 1]}).ranges
        {'a': (0.0, 1.0), 'b': (0.0, 1.0)}
    """

    outputs: dict[str, OutputSensitivity]
    ranges: dict[str, tuple[float, float]]
    outside_share: float

    def __getitem__(self, output: str) -> OutputSensitivity:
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
        model: A fitted static model.
        ranges: `[low, high]` for inputs that should not span their measured range. Equal ends hold one still.
        samples: A power of two. The model is asked for `samples * (inputs + 2)` points.
        seed: The same seed gives the same indices.
        progress: Called with the task, the steps finished and the steps in all.

    Returns:
        For each output, the share of its variance that each input causes, from 0 to 1.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 2, 0, 1, 2], "y": [0, 1, 2, 1, 2, 3]}
        >>> model = Polynomial(degree=1).fit(data, inputs=["a", "b"], outputs=["y"])
        >>> round(sobol_indices(model)["y"].first_order["b"], 2)
        0.8
    """
    from scipy.stats import qmc

    is_power_of_two = samples & (samples - 1) == 0
    if samples < MIN_SAMPLES or not is_power_of_two:
        raise InputError(
            f"samples = {samples} must be a power of two from {MIN_SAMPLES}, such as 4096", value=samples
        )
    box = _box(model, ranges or {})
    names = list(box)
    low, high = np.transpose(list(box.values()))
    # For A, B and each A_i: which inputs come from B.
    takes_from_b = np.vstack([np.zeros(len(names)), np.ones(len(names)), np.eye(len(names))]).astype(bool)
    logger.info("Sampling the model at %d points", samples * len(takes_from_b))

    batches = []
    inside = []
    for rng in np.random.default_rng(seed).spawn(_BATCHES):
        shares = qmc.Sobol(2 * len(names), rng=rng).random(samples // _BATCHES)
        shares_a, shares_b = np.hsplit(shares, 2)
        a = low + (high - low) * shares_a
        b = low + (high - low) * shares_b
        points = np.where(takes_from_b[:, None], b, a).reshape(-1, len(names))
        predicted = model.predict(dict(zip(names, points.T, strict=True)))
        batches.append([np.reshape(predicted[name], (len(takes_from_b), -1)) for name in model.outputs])
        inside.append(model.inside(dict(zip(names, a[:_TESTED_FOR_INSIDE].T, strict=True))))
        progress("Sampling the model", len(batches), _BATCHES)

    values = np.moveaxis(np.array(batches, dtype=float), 0, 2)  # (outputs, 2 + inputs, batches, points)
    outputs = {name: _sensitivity(name, y, names) for name, y in zip(model.outputs, values, strict=True)}
    return SobolIndices(outputs=outputs, ranges=box, outside_share=1 - float(np.mean(inside)))


def _box(model: Predictor, ranges: Mapping[str, Sequence[float]]) -> dict[str, tuple[float, float]]:
    measured = zip(model.inputs, model.boundary.low, model.boundary.high, strict=True)
    box = {name: (float(low), float(high)) for name, low, high in measured}
    for name, ends in ranges.items():
        if name not in box:
            raise InputError(f'"{name}" is not an input', place="ranges", remedy=suggestion(name, box))
        if np.shape(ends) != (2,) or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise InputError(f'{ends} is no range for "{name}"', place="ranges", remedy="write [low, high]")
        box[name] = (float(ends[0]), float(ends[1]))
    return box


def _sensitivity(output: str, values: Floats, names: list[str]) -> OutputSensitivity:
    """From the output at A, at B, and at A with each input from B, shape (2 + inputs, batches, points)."""
    if not np.isfinite(values).all():
        raise InputError(
            f'the model gives no number for "{output}" in part of the box', remedy="narrow the ranges"
        )
    centred = values - values[:2].mean()
    at_a = centred[0]
    at_b = centred[1]
    at_mixed = centred[2:]
    is_constant = np.ptp(values) <= 1e-13 * np.abs(values).max()
    variance = 0.0 if is_constant else float(np.mean(centred[:2] ** 2))
    divisor = variance or math.inf  # which makes every index of a constant 0

    first_order_terms = at_b * (at_mixed - at_a)
    total_terms = (at_mixed - at_a) ** 2 / 2
    by_batch = np.mean([first_order_terms, total_terms], axis=-1) / divisor
    indices = by_batch.mean(axis=-1)
    # An index is a ratio, and the variance below the line is estimated too (the delta method).
    batch_variances = np.mean(centred[:2] ** 2, axis=(0, 2))
    errors = by_batch - indices[..., None] * batch_variances / divisor
    margins = _STUDENT_95 * errors.std(axis=-1, ddof=1) / math.sqrt(_BATCHES)

    def by_input(row: Floats) -> dict[str, float]:
        return dict(zip(names, row.tolist(), strict=True))

    return OutputSensitivity(
        variance=variance,
        first_order=by_input(indices[0]),
        total=by_input(indices[1]),
        first_order_margin=by_input(margins[0]),
        total_margin=by_input(margins[1]),
    )
