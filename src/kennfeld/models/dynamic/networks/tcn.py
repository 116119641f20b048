"""The temporal convolutional network: residual blocks of two causal, dilated convolutions.

A convolution with dilation d gives Σₖ signal[t − k·d] · taps[k], with zeros before a trip's start. A block
adds two of them, each followed by a ReLU, to its input. A linear head reads the last block.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.loops import padded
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
from kennfeld.models.dynamic.trips import Trip, Trips
from kennfeld.models.protocol import State

MIN_BATCH_ROWS = 4096  # unless every trip is shorter

_TIME_SCALES_SEEN = 3
_CHUNK = 16384
_BATCH_MULTIPLE = 256


def receptive_field(kernel: int, dilations: Sequence[int]) -> int:
    """How many samples an output depends on, the newest included."""
    return 1 + 2 * (kernel - 1) * sum(dilations)


def whole_sequences(weights: Weights, dilations: Sequence[int], features: Array, age: Array) -> Array:
    """The network's outputs for trips below each other; `age` counts each row from its trip's start.

    Signals have the shape (channels, rows), and a convolution is one product with a stack of delayed
    copies. The gradient by the taps is then a sum along memory, which is twice as fast as one across it.
    """
    xp = features.__array_namespace__()

    def delayed(signal: Array, delay: int) -> Array:
        if delay >= len(age):
            return xp.zeros_like(signal)
        return xp.where(age >= delay, xp.pad(signal[:, :-delay], ((0, 0), (delay, 0))), 0)

    def multiply(signal: Array, matrix: Array, bias: Array) -> Array:
        return matrix.T @ signal + bias[:, None]

    def convolve(signal: Array, taps: Array, bias: Array, layer: int) -> Array:
        earlier = [delayed(signal, k * dilations[layer // 2]) for k in range(1, len(taps))]
        # A row of ones takes the bias into the product, which saves a pass over the signal each way.
        stack = xp.concat([signal, *earlier, xp.ones_like(signal[:1])])
        matrix = xp.concat([*taps, bias[None]])
        return matrix.T @ stack

    return _forward(weights, len(dilations), features.T, multiply, convolve).T


def _forward(
    weights: Weights,
    blocks: int,
    x: Array,
    multiply: Callable[[Array, Array, Array], Array],
    convolve: Callable[[Array, Array, Array, int], Array],
) -> Array:
    """The network, for whole trips or for one step.

    Those differ in `multiply(signal, matrix, bias)` and in `convolve(signal, taps, bias, layer)`.
    """
    xp = x.__array_namespace__()
    weights = {name: xp.asarray(array) for name, array in weights.items()}
    for block in range(blocks):
        hidden = x
        for layer in (2 * block, 2 * block + 1):
            hidden = convolve(hidden, weights[f"taps {layer}"], weights[f"bias {layer}"], layer)
            hidden = xp.where(hidden > 0, hidden, 0)
        if block == 0:  # the features are not as many as the filters
            x = multiply(x, weights["shortcut"], weights["shortcut bias"])
        x = hidden + x
    return multiply(x, weights["head"], weights["head bias"])


@stored("dynamic.tcn", renamed={"coding": "scaling"})
@dataclass(frozen=True, eq=False, repr=False)
class TCNSystem(DynamicSystem):
    """A fitted TCN. Its state is the anchor, and one delay line for each convolution."""

    scaling: SequenceScaling
    dilations: tuple[int, ...]
    weights: Weights

    @property
    def receptive_field(self) -> int:
        """How many samples an output depends on, the newest included."""
        return receptive_field(len(self.weights["taps 0"]), self.dilations)

    @property
    def memory(self) -> float:
        return self.receptive_field

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(array.size for array in self.weights.values())

    def describe(self) -> str:
        return f"TCN of {self.size:,} weights that sees {self.receptive_field:,} steps"

    def start(self, initial: Array) -> State:
        xp = initial.__array_namespace__()
        lines = []
        for layer in range(2 * len(self.dilations)):
            kernel, width, _ = self.weights[f"taps {layer}"].shape
            length = (kernel - 1) * self.dilations[layer // 2]
            lines.append(xp.zeros((length, width), dtype=initial.dtype))
        return (self.scaling.anchor(initial), *lines)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        anchor, *lines = state
        next_anchor = anchor * self.scaling.fade
        next_lines = list(lines)

        def multiply(signal: Array, matrix: Array, bias: Array) -> Array:
            return signal @ matrix + bias

        def convolve(signal: Array, taps: Array, bias: Array, layer: int) -> Array:
            line = lines[layer]  # with the newest row last
            next_lines[layer] = xp.concat([line[1:], signal[None]])
            total = signal @ taps[0]
            for k in range(1, len(taps)):
                total = total + line[len(line) - k * self.dilations[layer // 2]] @ taps[k]
            return total + bias

        features = self.scaling.step_features(anchor, inputs)
        outputs = _forward(self.weights, len(self.dilations), features, multiply, convolve)
        return (next_anchor, *next_lines), self.scaling.values(anchored(outputs, anchor))

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        features = self.scaling.features(initial, x)
        chunks = []
        for first in range(0, len(x), _CHUNK):
            overlap = min(first, self.receptive_field - 1)
            rows = features[first - overlap : first + _CHUNK]
            chunks.append(whole_sequences(self.weights, self.dilations, rows, np.arange(len(rows)))[overlap:])
        values = self.scaling.trip_values(initial, np.concatenate(chunks))
        return values, np.zeros_like(values)


class TCN(SequenceRecipe):
    """A temporal convolutional network, trained on whole sequences. Its start values are further inputs.

    Attributes:
        filters: The channels of each convolution.
        kernel: The samples that each convolution reads.
        dilations: The dilation of each block. Default: 1, 2, 4 and so on, until the network sees three times
            as far back as the outputs take to change by a standard deviation.

    Example:
        >>> import kennfeld as kf
        >>> logs = kf.engines.VirtualVehicle().synthetic_trips(2, duration=200)
        >>> recipe = TCN(filters=4, dilations=[1], epochs=2)
        >>> recipe.fit(logs, inputs=["rpm", "load"], outputs=["coolant"])
        <DynamicModel: rpm, load -> coolant; TCN of 85 weights that sees 3 steps; every 1 s>
    """

    kind: Literal["tcn"] = "tcn"
    filters: int = Field(default=16, ge=1, le=1024)
    kernel: int = Field(default=2, ge=2, le=64)
    dilations: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1, max_length=32)

    def problem(self, trips: Trips, held_out: Trips) -> SequenceProblem:
        """The untrained network and its batches, for filled trips."""
        dilations = self.dilations or self._default_dilations(trips)
        field = receptive_field(self.kernel, dilations)
        if field > MAX_STEPS_SEEN:
            raise InputError(
                f"the TCN would see {field:,} steps, and the limit is {MAX_STEPS_SEEN:,}",
                remedy="raise step",
            )
        scaling = SequenceScaling.of(trips, field // 2)
        longest = max(len(trip.x) for trip in trips.trips)
        batch_rows = min(
            max(MIN_BATCH_ROWS, 2 * field), _BATCH_MULTIPLE * math.ceil(longest / _BATCH_MULTIPLE)
        )
        mask_shape = (2 * len(dilations), self.filters)

        def predict(weights: Weights, batch: Any) -> Array:
            features, age, masks = batch
            weights = _with_dropout(weights, masks)
            faded_starts = features[:, len(trips.inputs) :]
            fading = scaling.fade ** age[:, None].astype(features.dtype)
            outputs = whole_sequences(weights, dilations, features, age)
            return anchored(outputs, features.__array_namespace__().concat([faded_starts, fading], axis=1))

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            for pieces in _shuffled_pieces(trips, batch_rows, rng):
                features, age, targets = _stacked(pieces, scaling)
                missing_rows = ((0, batch_rows - len(targets)), (0, 0))
                targets = np.pad(targets, missing_rows, constant_values=np.nan).astype(np.float32)
                masks = dropout_mask(rng, self.dropout, mask_shape)
                yield (padded(features, batch_rows), padded(age, batch_rows), masks), targets

        features, age, targets = _stacked(held_out.trips, scaling)
        return SequenceProblem(
            weights=self._first_weights(scaling.width, len(trips.outputs), len(dilations)),
            predict=predict,
            batches=batches,
            validation=[((features, age, dropout_mask(None, 0, mask_shape)), targets)],
            system=lambda weights: TCNSystem(scaling=scaling, dilations=dilations, weights=weights),
        )

    def _default_dilations(self, trips: Trips) -> tuple[int, ...]:
        wanted = _TIME_SCALES_SEEN * trips.time_scale()
        dilations = [1]
        while receptive_field(self.kernel, dilations) < wanted:
            dilations.append(2 * dilations[-1])
        return tuple(dilations)

    def _first_weights(self, features: int, outputs: int, blocks: int) -> Weights:
        filters = self.filters
        shapes: dict[str, tuple[int, ...]] = {"shortcut": (features, filters), "shortcut bias": (filters,)}
        for layer in range(2 * blocks):
            width = filters if layer else features
            shapes[f"taps {layer}"] = (self.kernel, width, filters)
            shapes[f"bias {layer}"] = (filters,)
        shapes["head"] = (filters, outputs)
        shapes["head bias"] = (outputs,)
        weights = draw_weights(shapes, self.seed)
        weights["head"] *= 0.1  # so that the first predictions lie near the mean
        return weights


def _with_dropout(weights: Weights, masks: Array) -> Weights:
    """A ReLU passes a positive factor, so whole channels are dropped in the weights, at no cost."""
    masked = dict(weights)
    for layer in range(len(masks)):
        for name in (f"taps {layer}", f"bias {layer}"):
            masked[name] = weights[name] * masks[layer]
    return masked


def _shuffled_pieces(trips: Trips, batch_rows: int, rng: np.random.Generator) -> Iterator[list[Trip]]:
    """The shuffled trips, cut so that each batch but the last is full.

    A trip that is cut starts again from its next reading, which also teaches the network warm starts.
    """
    pieces = []
    room = batch_rows
    for position in rng.permutation(len(trips)):
        trip = trips.trips[position]
        starts = np.flatnonzero(~np.isnan(trip.y).any(axis=1))
        while len(starts):
            rows = slice(starts[0], starts[0] + room)
            piece = trip.part(rows)
            pieces.append(piece)
            starts = starts[starts >= rows.stop]
            room -= len(piece.x)
            if room == 0:
                yield pieces
                pieces = []
                room = batch_rows
    if pieces:
        yield pieces


def _stacked(trips: Sequence[Trip], scaling: SequenceScaling) -> tuple[Array, Array, Array]:
    """The features, ages and targets of these trips, below each other."""
    features = np.concatenate([scaling.features(trip.y[0], trip.x) for trip in trips], dtype=np.float32)
    age = np.concatenate([np.arange(len(trip.x), dtype=np.int32) for trip in trips])
    targets = np.concatenate([scaling.outputs(trip.y) for trip in trips])
    return features, age, targets
