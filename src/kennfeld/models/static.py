"""What a static model gives to export and to `kennfeld predict`."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.timebase import has_clock, seconds, time_channel
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.prepare.steady import SAMPLES
from kennfeld.models.base.response import Response
from kennfeld.models.protocol import STATIC_PROBES, ModelFunction, State


def static_function(
    inputs: tuple[Channel, ...], boundary: Boundary, responses: Sequence[Response]
) -> ModelFunction:
    """The prediction of one row. Up to half its probes are measured rows, and the rest lie between them."""

    def step(state: State, row: Array) -> tuple[State, Array]:
        coded = boundary.code(row[None])
        outputs = [response.value(response.regressor.mean(coded)) for response in responses]
        return state, row.__array_namespace__().concat(outputs)

    points = boundary.points
    half = STATIC_PROBES // 2
    return ModelFunction(
        description="; ".join(dict.fromkeys(response.regressor.describe() for response in responses)),
        inputs=inputs,
        outputs=tuple(response.channel for response in responses),
        low=boundary.low,
        high=boundary.high,
        step=step,
        probes=np.vstack([points[:: 1 + len(points) // half], between_rows(points, half)]),
    )


def between_rows(points: Floats, count: int, seed: int = 0) -> Floats:
    """Random points within the hull of the rows: each a mixture of three, mostly near one or two of them."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(3, 0.4), count)
    corners = points[random.integers(len(points), size=(count, 3))]
    return np.asarray(np.einsum("pk,pki->pi", shares, corners))


def resampled_times(preprocessing: Preprocessing, data: Dataset, time: str | None) -> Floats | None:
    """The rows' times if the model resampled the file, so that they are no longer the file's rows."""
    clock = time or preprocessing.time
    if clock and clock not in data:
        clock = None
    if preprocessing.step and has_clock(data, clock) and SAMPLES.name not in data.names:
        return seconds(data, time_channel(data, clock).name)
    return None


def delay_notes(preprocessing: Preprocessing, data: Dataset) -> list[str]:
    """Which of the study's delays were undone in these rows."""
    delays = preprocessing.delays
    moved = [name for name in delays if name in data.advanced]
    if moved:
        return [f'"{name}" was moved {delays[name]:g} s earlier, as in the study' for name in moved]
    if any(name in data for name in delays):
        return [f"{data.source} is no log, so its rows count as settled and the study's delay is not applied"]
    return []
