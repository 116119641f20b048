"""A convolutional LSTM, followed by a bidirectional LSTM, within a window of the past.

The window is cut into segments. The ConvLSTM steps from segment to segment and convolves along each;
the bidirectional LSTM reads its flattened states in both directions. Nothing later than now is in it.

Both use one cell. From the four parts (i, f, o, g) of its drive, and with peephole weights p:

    c' = σ(f + p₁·c + 1) · c + σ(i + p₀·c) · activation(g)
    h' = σ(o + p₂·c') · activation(c')
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.loops import padded, scan
from kennfeld.models.dynamic.networks.scaling import SequenceScaling, anchored
from kennfeld.models.dynamic.networks.training import (
    MAX_STEPS_SEEN,
    Batch,
    SequenceProblem,
    SequenceRecipe,
    Weights,
    draw_weights,
    dropout_mask,
)
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Trips
from kennfeld.models.protocol import State

_BATCH_WINDOWS = 64
_CHUNK = 256
_VALIDATION_WINDOWS = 1024
_TIME_SCALES_SEEN = 2
_DIRECTIONS = ("forward", "backward")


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

    def running_sums(self, features: Floats) -> Floats:
        """Those of a trip, after a window of zeros. Any window is taken from them without storing all."""
        return np.cumsum(np.pad(features, ((self.steps, 0), (0, 0))), axis=0)

    def ending_at(self, sums: Floats, rows: Integers) -> Floats:
        """The windows that end with these rows, shape (rows, samples, features)."""
        edges: Floats = sums[rows[:, None] + np.arange(0, self.steps + 1, self.pool)]
        return np.diff(edges, axis=1) / self.pool


class _DropoutMasks(NamedTuple):
    """Factors on the ConvLSTM's state, on its flattened outputs, and on the bidirectional LSTM's state."""

    conv_state: Array
    flattened: Array
    lstm_state: Array


_NO_DROPOUT = _DropoutMasks(conv_state=1, flattened=1, lstm_state=1)


def _forward(weights: Weights, window: Window, samples: Array, masks: _DropoutMasks = _NO_DROPOUT) -> Array:
    """The network's outputs for windows of the shape (count, samples, features)."""
    xp = samples.__array_namespace__()
    weights = {name: xp.asarray(array) for name, array in weights.items()}
    segments = xp.reshape(samples, (len(samples), window.segments, window.length, -1))
    segments = xp.permute_dims(segments, (1, 0, 2, 3))
    flattened = _conv_lstm(weights, window, segments, masks.conv_state) * masks.flattened
    ends = [_lstm(weights, direction, flattened, masks.lstm_state) for direction in _DIRECTIONS]
    return xp.concat(ends, axis=-1) @ weights["head"] + weights["head bias"]


def _conv_lstm(weights: Weights, window: Window, segments: Array, mask: Array) -> Array:
    """From (segments, count, samples, features) to the flattened output after each segment."""
    xp = segments.__array_namespace__()
    peepholes = [weights[f"peephole {k}"] for k in range(3)]

    def advance(state: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], Array]:
        output, cell = state
        drive = drive + _convolve(output * mask, weights["state taps"], stride=1)
        output, cell = _cell(drive, cell, peepholes, window.activation)
        return (output, cell), xp.reshape(output, (len(output), -1))

    drives = _convolve(segments, weights["input taps"], window.stride) + weights["bias"]
    zeros = xp.zeros((*drives.shape[1:-1], len(peepholes[0])), dtype=drives.dtype)
    _, outputs = scan(advance, (zeros, zeros), drives)
    return outputs


def _lstm(weights: Weights, direction: str, sequence: Array, mask: Array) -> Array:
    """The last output of a plain LSTM that reads (segments, count, features) in this direction."""
    xp = sequence.__array_namespace__()
    recurrent = weights[f"{direction} state"]

    def advance(state: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], Array]:
        output, cell = state
        output, cell = _cell(drive + (output * mask) @ recurrent, cell, (0, 0, 0), "tanh")
        return (output, cell), output

    drives = sequence @ weights[f"{direction} input"] + weights[f"{direction} bias"]
    if direction == "backward":
        drives = xp.stack([drives[k] for k in reversed(range(len(drives)))])
    zeros = xp.zeros((sequence.shape[1], len(recurrent)), dtype=drives.dtype)
    (last_output, _), _ = scan(advance, (zeros, zeros), drives)
    return last_output


def _cell(drive: Array, cell: Array, peepholes: Any, activation: str) -> tuple[Array, Array]:
    """The h' and c' of the module's docstring."""
    xp = drive.__array_namespace__()
    units = cell.shape[-1]

    def gate(part: int, cell: Array, bias: float = 0) -> Array:
        x = drive[..., part * units : (part + 1) * units] + peepholes[part] * cell + bias
        return 0.5 + 0.5 * xp.tanh(0.5 * x)  # σ(x)

    remembered = gate(1, cell, bias=1) * cell  # the bias lets the forget gate start out open
    cell = remembered + gate(0, cell) * _activated(drive[..., 3 * units :], activation)
    return gate(2, cell) * _activated(cell, activation), cell


def _activated(x: Array, activation: str) -> Array:
    xp = x.__array_namespace__()
    if activation == "tanh":
        return xp.tanh(x)
    if activation == "softplus":  # log(1 + exp(x)), without overflow
        return xp.maximum(x, 0) + xp.log(1 + xp.exp(-xp.abs(x)))
    return xp.maximum(x, 0)


def _convolve(signal: Array, taps: Array, stride: int) -> Array:
    """Along the last axis but one, with zeros beyond both ends. The last position ends on the last sample."""
    xp = signal.__array_namespace__()
    *batch, length, channels = signal.shape
    kernel = len(taps)
    zeros_before = xp.zeros((*batch, (kernel - 1) // 2, channels), dtype=signal.dtype)
    zeros_after = xp.zeros((*batch, kernel, channels), dtype=signal.dtype)
    extended = xp.concat([zeros_before, signal, zeros_after], axis=-2)
    first = (length - 1) % stride
    patches = xp.concat([extended[..., first + k : length + k : stride, :] for k in range(kernel)], axis=-1)
    products = xp.reshape(patches, (-1, patches.shape[-1])) @ xp.reshape(taps, (-1, taps.shape[-1]))
    return xp.reshape(products, (*patches.shape[:-1], -1))


@stored("dynamic.convlstm", renamed={"coding": "scaling"})
@dataclass(frozen=True, eq=False, repr=False)
class ConvLSTMSystem(DynamicSystem):
    """A fitted ConvLSTM. Its state is the anchor, and the window as one delay line."""

    scaling: SequenceScaling
    window: Window
    weights: Weights

    @property
    def memory(self) -> float:
        return self.window.steps

    def describe(self) -> str:
        size = sum(array.size for array in self.weights.values())
        return f"ConvLSTM of {size:,} weights that sees {self.window.steps:,} steps"

    def start(self, initial: Array) -> State:
        xp = initial.__array_namespace__()
        line = xp.zeros((self.window.steps, self.scaling.width), dtype=initial.dtype)
        return self.scaling.anchor(initial), line

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        anchor, line = state
        pool = self.window.pool
        line = xp.concat([line[1:], self.scaling.step_features(anchor, inputs)[None]])
        samples = xp.sum(xp.reshape(line, (1, -1, pool, self.scaling.width)), axis=2) / pool
        outputs = _forward(self.weights, self.window, samples)[0]
        return (anchor * self.scaling.fade, line), self.scaling.values(anchored(outputs, anchor))

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        import jax

        sums = self.window.running_sums(self.scaling.features(initial, x))
        chunks = []
        with jax.enable_x64(True):
            for first in range(0, len(x), _CHUNK):
                rows = padded(np.arange(first, min(first + _CHUNK, len(x))), _CHUNK)
                chunks.append(np.asarray(self._compiled(self.weights, self.window.ending_at(sums, rows))))
        values = self.scaling.trip_values(initial, np.concatenate(chunks)[: len(x)])
        return values, np.zeros_like(values)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        import jax

        return jax.jit(lambda weights, samples: _forward(weights, self.window, samples))


class _TripWindows:
    """The window that ends at each row of some trips, with that row's anchor and targets."""

    def __init__(self, trips: Trips, scaling: SequenceScaling, window: Window) -> None:
        self._window = window
        features = (scaling.features(trip.y[0], trip.x) for trip in trips.trips)
        self._sums = np.concatenate([window.running_sums(of_trip) for of_trip in features])
        anchors = [scaling.anchors(trip.y[0], len(trip.x)) for trip in trips.trips]
        self._anchors = np.concatenate(anchors, dtype=np.float32)
        self._targets = scaling.outputs(trips.y).astype(np.float32)
        # Each trip's sums are longer than the trip by one window.
        trip_of_row = np.repeat(np.arange(len(trips)), [len(trip.x) for trip in trips.trips])
        self._rows_of_sums = np.arange(len(trip_of_row)) + window.steps * trip_of_row

    def __len__(self) -> int:
        return len(self._targets)

    def batch(self, rows: Integers, masks: _DropoutMasks) -> Batch:
        samples = self._window.ending_at(self._sums, self._rows_of_sums[rows]).astype(np.float32)
        return (self._anchors[rows], samples, masks), self._targets[rows]


class ConvLSTM(SequenceRecipe):
    """A ConvLSTM and a bidirectional LSTM, trained on windows that are drawn as they are needed.

    Attributes:
        filters: The channels of the ConvLSTM.
        kernel: The samples that each of its convolutions reads.
        stride: The samples from one position of its convolution to the next.
        activation: The activation function of the ConvLSTM's cell.
        units: The units of each direction of the bidirectional LSTM.
        segments: The parts of the window.
        length: The samples in each segment.
        pool: The steps averaged into one sample. Default: so that the window is twice as long as the
            outputs take to change by a standard deviation.
        dropout: The share of the units that is switched off in each window, recurrent ones included.
        windows: How many are drawn in each epoch.

    Example:
        >>> import kennfeld as kf
        >>> logs = kf.engines.VirtualVehicle().synthetic_trips(2, duration=200)
        >>> recipe = ConvLSTM(filters=2, units=2, segments=1, length=3, pool=4, windows=64, epochs=1)
        >>> recipe.fit(logs, inputs=["rpm", "load"], outputs=["coolant"]).system.describe()
        'ConvLSTM of 219 weights that sees 12 steps'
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

    def problem(self, trips: Trips, held_out: Trips) -> SequenceProblem:
        """The untrained network and its batches, for filled trips."""
        window = self._window(trips)
        scaling = SequenceScaling.of(trips, window.steps)
        training_windows = _TripWindows(trips, scaling, window)

        def predict(weights: Weights, batch: Any) -> Array:
            anchors, samples, masks = batch
            return anchored(_forward(weights, window, samples, masks), anchors)

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            for _ in range(math.ceil(self.windows / _BATCH_WINDOWS)):
                rows = rng.integers(len(training_windows), size=_BATCH_WINDOWS)
                yield training_windows.batch(rows, self._masks(rng, _BATCH_WINDOWS))

        held_out_windows = _TripWindows(held_out, scaling, window)
        read_rows = np.flatnonzero(np.isfinite(held_out.y).any(axis=1))
        evenly_spread = read_rows[np.linspace(0, len(read_rows) - 1, _VALIDATION_WINDOWS).astype(int)]
        no_dropout = self._masks(None, _CHUNK)
        return SequenceProblem(
            weights=draw_weights(self._shapes(scaling.width, len(trips.outputs)), self.seed),
            predict=predict,
            batches=batches,
            validation=[
                held_out_windows.batch(rows, no_dropout) for rows in evenly_spread.reshape(-1, _CHUNK)
            ],
            system=lambda weights: ConvLSTMSystem(scaling=scaling, window=window, weights=weights),
        )

    @property
    def _flattened_size(self) -> int:
        """Of the ConvLSTM's output for one segment."""
        return self.filters * math.ceil(self.length / self.stride)

    def _window(self, trips: Trips) -> Window:
        samples = self.segments * self.length
        window = Window(
            segments=self.segments,
            length=self.length,
            pool=self.pool or math.ceil(_TIME_SCALES_SEEN * trips.time_scale() / samples),
            stride=self.stride,
            activation=self.activation,
        )
        if window.steps > MAX_STEPS_SEEN:
            raise InputError(
                f"the window has {window.steps:,} steps, and the limit is {MAX_STEPS_SEEN:,}",
                remedy="shorten it",
            )
        return window

    def _masks(self, rng: np.random.Generator | None, windows: int) -> _DropoutMasks:
        return _DropoutMasks(
            conv_state=dropout_mask(rng, self.dropout, (windows, 1, self.filters)),
            flattened=dropout_mask(rng, self.dropout, (windows, self._flattened_size)),
            lstm_state=dropout_mask(rng, self.dropout, (windows, self.units)),
        )

    def _shapes(self, features: int, outputs: int) -> dict[str, tuple[int, ...]]:
        """A cell's drive has four parts."""
        shapes: dict[str, tuple[int, ...]] = {f"peephole {k}": (self.filters,) for k in range(3)}
        shapes["input taps"] = (self.kernel, features, 4 * self.filters)
        shapes["state taps"] = (self.kernel, self.filters, 4 * self.filters)
        shapes["bias"] = (4 * self.filters,)
        for direction in _DIRECTIONS:
            shapes[f"{direction} input"] = (self._flattened_size, 4 * self.units)
            shapes[f"{direction} state"] = (self.units, 4 * self.units)
            shapes[f"{direction} bias"] = (4 * self.units,)
        shapes["head"] = (2 * self.units, outputs)
        shapes["head bias"] = (outputs,)
        return shapes
