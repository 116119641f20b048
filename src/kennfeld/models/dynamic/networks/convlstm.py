"""A convolutional LSTM, followed by a bidirectional LSTM, within a window of the past.

The window is cut into segments. The ConvLSTM steps from segment to segment and convolves along each;
the bidirectional LSTM reads its flattened states in both directions. Nothing later than now is in it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.loops import scan
from kennfeld.models.dynamic.networks.coding import Coding, anchored, time_scale
from kennfeld.models.dynamic.networks.tcn import MAX_FIELD
from kennfeld.models.dynamic.networks.training import (
    Lesson,
    NetworkRecipe,
    Weights,
    draw_weights,
    dropout_mask,
)
from kennfeld.models.dynamic.system import State, System, padded
from kennfeld.models.dynamic.trips import Trips

_BATCH, _CHUNK = 64, 256
_TIME_SCALES_SEEN = 2
_MOST_CHECKED = 1024


@stored("dynamic.window")
@dataclass(frozen=True)
class Window:
    """`segments` times `length` samples, each the mean of `pool` steps; and how the ConvLSTM treats them."""

    segments: int
    length: int
    pool: int
    stride: int
    activation: str

    @property
    def steps(self) -> int:
        """How many steps an output depends on, the newest included."""
        return self.segments * self.length * self.pool

    def sums(self, features: Floats) -> Floats:
        """A trip's running sums, from which any window is taken without storing them all."""
        return np.cumsum(np.pad(features, ((self.steps, 0), (0, 0))), axis=0)

    def ending_at(self, sums: Floats, rows: Integers) -> Floats:
        """The windows that end with these rows, shape (rows, samples, features)."""
        edges: Floats = sums[rows[:, None] + np.arange(0, self.steps + 1, self.pool)]
        return np.diff(edges, axis=1) / self.pool


def _convolve(signal: Array, taps: Array, stride: int) -> Array:
    """Along the last axis but one, with zeros beyond both ends. The last position ends on the last sample."""
    xp, length = signal.__array_namespace__(), signal.shape[-2]
    before = (len(taps) - 1) // 2
    edges = [
        xp.zeros((*signal.shape[:-2], n, signal.shape[-1]), dtype=signal.dtype) for n in (before, len(taps))
    ]
    wide, first = xp.concat([edges[0], signal, edges[1]], axis=-2), (length - 1) % stride
    patches = xp.concat([wide[..., first + k : length + k : stride, :] for k in range(len(taps))], axis=-1)
    flat = xp.reshape(patches, (-1, patches.shape[-1])) @ xp.reshape(taps, (-1, taps.shape[-1]))
    return xp.reshape(flat, (*patches.shape[:-1], -1))


def _cell(drive: Array, c: Array, peepholes: Any, squash: Callable[[Array], Array]) -> tuple[Array, Array]:
    """An LSTM's next output and cell. The forget gate starts out open."""
    xp, n = drive.__array_namespace__(), c.shape[-1]

    def gate(k: int, cell: Array, shift: float = 0) -> Array:
        return 0.5 + 0.5 * xp.tanh(0.5 * (drive[..., k * n : (k + 1) * n] + peepholes[k] * cell + shift))

    c = gate(1, c, 1) * c + gate(0, c) * squash(drive[..., 3 * n :])
    return gate(2, c) * squash(c), c


def _forward(weights: Weights, window: Window, samples: Array, kept: tuple[Any, ...] = (1, 1, 1)) -> Array:
    """The coded outputs of windows (count, samples, features). `kept` holds the dropout masks."""
    xp, count = samples.__array_namespace__(), len(samples)
    w = {name: xp.asarray(value) for name, value in weights.items()}
    segments = xp.permute_dims(xp.reshape(samples, (count, window.segments, window.length, -1)), (1, 0, 2, 3))
    peepholes = [w[f"peephole {k}"] for k in range(3)]

    def squash(x: Array) -> Array:
        if window.activation == "tanh":
            return xp.tanh(x)
        return xp.maximum(x, 0) + (xp.log(1 + xp.exp(-xp.abs(x))) if window.activation == "softplus" else 0)

    def convolving(state: Any, drive: Array) -> tuple[Any, Array]:
        state = _cell(drive + _convolve(state[0] * kept[0], w["state taps"], 1), state[1], peepholes, squash)
        return state, xp.reshape(state[0], (count, -1))

    drives = _convolve(segments, w["input taps"], window.stride) + w["bias"]
    zeros = xp.zeros((*drives.shape[1:-1], len(peepholes[0])), dtype=drives.dtype)
    flattened, ends = scan(convolving, (zeros, zeros), drives)[1] * kept[1], []
    for way in ("forward", "backward"):

        def reading(state: Any, drive: Array, way: str = way) -> tuple[Any, Array]:
            state = _cell(drive + (state[0] * kept[2]) @ w[f"{way} state"], state[1], (0, 0, 0), xp.tanh)
            return state, state[0]

        drives = flattened @ w[f"{way} input"] + w[f"{way} bias"]
        if way == "backward":
            drives = xp.stack([drives[k] for k in reversed(range(window.segments))])
        zeros = xp.zeros((count, len(w[f"{way} state"])), dtype=drives.dtype)
        ends.append(scan(reading, (zeros, zeros), drives)[0][0])
    return xp.concat(ends, axis=-1) @ w["head"] + w["head bias"]


@stored("dynamic.convlstm")
@dataclass(frozen=True, eq=False, repr=False)
class Recurrences(System):
    """A fitted ConvLSTM. Its state is the fading start values, and the window as one delay line."""

    coding: Coding
    window: Window
    weights: Weights

    def describe(self) -> str:
        size = sum(w.size for w in self.weights.values())
        return f"ConvLSTM of {size:,} weights that sees {self.window.steps:,} steps"

    def start(self, initial: Array) -> State:
        line = initial.__array_namespace__().zeros(
            (self.window.steps, self.coding.width), dtype=initial.dtype
        )
        return self.coding.anchor(initial), line

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp, (fading, line), pool = inputs.__array_namespace__(), state, self.window.pool
        line = xp.concat([line[1:], xp.concat([self.coding.inputs(inputs), fading[:-1]])[None]])
        samples = xp.sum(xp.reshape(line, (1, -1, pool, self.coding.width)), axis=2) / pool
        coded = _forward(self.weights, self.window, samples)[0]
        return (fading * self.coding.fade, line), self.coding.values(anchored(coded, fading))

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        import jax

        sums, rows = self.window.sums(self.coding.features(initial, x)), np.arange(len(x))
        chunks = (padded(rows[first : first + _CHUNK], _CHUNK) for first in range(0, len(x), _CHUNK))
        with jax.enable_x64(True):
            coded = [np.asarray(self._windows(self.weights, self.window.ending_at(sums, c))) for c in chunks]
        values = self.coding.values(
            anchored(np.concatenate(coded)[: len(x)], self.coding.anchors(initial, len(x)))
        )
        return values, np.zeros_like(values)

    @cached_property
    def _windows(self) -> Callable[..., Any]:
        import jax

        return jax.jit(lambda weights, samples: _forward(weights, self.window, samples))


class ConvLSTM(NetworkRecipe):
    """A ConvLSTM and a bidirectional LSTM, trained on windows that are drawn as they are needed.

    Attributes:
        units: Of each direction of the bidirectional LSTM.
        segments: The parts of the window, of `length` samples each.
        pool: The steps averaged into one sample. Default: so that the window is twice as long as the
            outputs take to change by a standard deviation.
        dropout: Also the recurrent dropout.
        windows: How many are drawn in each epoch.
    """

    kind: Literal["convlstm"] = "convlstm"
    filters: int = Field(default=12, ge=1, le=1024)
    kernel: int = Field(default=3, ge=1, le=256)
    stride: int = Field(default=3, ge=1, le=256)
    activation: Literal["relu", "softplus", "tanh"] = "relu"
    units: int = Field(default=16, ge=1, le=1024)
    segments: int = Field(default=6, ge=1, le=256)
    length: int = Field(default=12, ge=1, le=1024)
    pool: PositiveInt | None = None
    windows: PositiveInt = 2048
    epochs: PositiveInt = 80
    patience: PositiveInt = 30
    dropout: float = Field(default=0.2, ge=0, lt=1)

    def lesson(self, trips: Trips, held_out: Trips) -> Lesson:
        pool = self.pool or math.ceil(_TIME_SCALES_SEEN * time_scale(trips) / (self.segments * self.length))
        window = Window(self.segments, self.length, pool, self.stride, self.activation)
        if window.steps > MAX_FIELD:
            raise InputError(
                f"the window has {window.steps:,} steps, and the limit is {MAX_FIELD:,}; shorten it"
            )
        coding, flat = Coding.of(trips, window.steps), self.filters * math.ceil(self.length / self.stride)

        def source(part: Trips) -> Callable[[Integers, np.random.Generator | None], tuple[Any, Array]]:
            sums = np.concatenate([window.sums(coding.features(t.y[0], t.x)) for t in part.trips])
            lengths, targets = [len(trip.x) for trip in part.trips], np.float32(coding.outputs(part.y))
            anchors = np.concatenate([coding.anchors(t.y[0], len(t.x)) for t in part.trips], dtype=np.float32)
            places = np.arange(sum(lengths)) + window.steps * np.repeat(np.arange(len(part)), lengths)

            def batch(rows: Integers, rng: np.random.Generator | None) -> tuple[Any, Array]:
                shapes = (len(rows), 1, self.filters), (len(rows), flat), (len(rows), self.units)
                kept = tuple(dropout_mask(rng, self.dropout, shape) for shape in shapes)
                samples = np.float32(window.ending_at(sums, places[rows]))
                return (anchors[rows], samples, kept), np.asarray(targets)[rows]

            return batch

        draw, check, count = source(trips), source(held_out), len(trips.y)

        def batches(rng: np.random.Generator) -> Iterator[tuple[Any, Array]]:
            return (draw(rng.integers(count, size=_BATCH), rng) for _ in range(0, self.windows, _BATCH))

        read = np.flatnonzero(np.isfinite(held_out.y).any(axis=1))
        checked = read[np.linspace(0, len(read) - 1, _MOST_CHECKED).astype(int)]
        return Lesson(
            draw_weights(self._shapes(coding.width, flat, len(trips.outputs)), self.seed),
            lambda weights, batch: anchored(_forward(weights, window, *batch[1:]), batch[0]),
            batches,
            [check(rows, None) for rows in checked.reshape(-1, _CHUNK)],
            lambda weights: Recurrences(coding, window, weights),
        )

    def _shapes(self, inputs: int, flat: int, outputs: int) -> dict[str, tuple[int, ...]]:
        f, u = self.filters, self.units
        shapes: dict[str, tuple[int, ...]] = {f"peephole {k}": (f,) for k in range(3)}
        shapes |= {"input taps": (self.kernel, inputs, 4 * f), "state taps": (self.kernel, f, 4 * f)}
        for way in ("forward", "backward"):
            shapes |= {f"{way} input": (flat, 4 * u), f"{way} state": (u, 4 * u), f"{way} bias": (4 * u,)}
        return shapes | {"bias": (4 * f,), "head": (2 * u, outputs), "head bias": (outputs,)}
