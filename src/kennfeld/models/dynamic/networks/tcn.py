"""The temporal convolutional network: residual blocks of two causal, dilated convolutions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.networks.coding import Coding, anchored, time_scale
from kennfeld.models.dynamic.networks.training import (
    Lesson,
    NetworkRecipe,
    Weights,
    draw_weights,
    dropout_mask,
)
from kennfeld.models.dynamic.system import State, System, padded
from kennfeld.models.dynamic.trips import Trips

MAX_FIELD = 2**17
_TIME_SCALES_SEEN = 3
_CHUNK = 16384


def receptive_field(kernel: int, dilations: Sequence[int]) -> int:
    """How many samples an output depends on, the newest included."""
    return 1 + 2 * (kernel - 1) * sum(dilations)


def _forward(
    weights: Weights, dilations: Sequence[int], x: Array, convolve: Callable[[Array, Array, int], Array]
) -> Array:
    """`convolve(signal, taps, dilation)` sums `taps[k]` times the signal of k dilations ago."""
    xp = x.__array_namespace__()
    w = {name: xp.asarray(value) for name, value in weights.items()}
    for block, dilation in enumerate(dilations):
        h = x
        for layer in (2 * block, 2 * block + 1):
            h = convolve(h, w[f"taps {layer}"], dilation) + w[f"bias {layer}"]
            h = xp.where(h > 0, h, 0)
        x = h + (x if block else x @ w["shortcut"] + w["shortcut bias"])
    return x @ w["head"] + w["head bias"]


def whole_sequences(weights: Weights, dilations: Sequence[int], features: Array, age: Array) -> Array:
    """The coded outputs for trips below each other; `age` counts each row from its trip's start."""
    xp = features.__array_namespace__()

    def convolve(signal: Array, taps: Array, dilation: int) -> Array:
        total = signal @ taps[0]
        for k in range(1, len(taps)):
            if (delay := k * dilation) < len(signal):
                earlier = xp.pad((signal @ taps[k])[:-delay], ((delay, 0), (0, 0)))
                total = total + xp.where(age[:, None] >= delay, earlier, 0)
        return total

    return _forward(weights, dilations, features, convolve)


@stored("dynamic.tcn")
@dataclass(frozen=True, eq=False, repr=False)
class Convolutions(System):
    """A fitted TCN. Its state is the fading start values, and one delay line for each convolution."""

    coding: Coding
    dilations: tuple[int, ...]
    weights: Weights

    @property
    def receptive_field(self) -> int:
        """How many samples an output depends on, the newest included."""
        return receptive_field(len(self.weights["taps 0"]), self.dilations)

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(w.size for w in self.weights.values())

    def describe(self) -> str:
        return f"TCN of {self.size:,} weights that sees {self.receptive_field:,} steps"

    def start(self, initial: Array) -> State:
        xp, lines = initial.__array_namespace__(), []
        for layer in range(2 * len(self.dilations)):
            kernel, width, _ = self.weights[f"taps {layer}"].shape
            lines.append(xp.zeros(((kernel - 1) * self.dilations[layer // 2], width), dtype=initial.dtype))
        return (self.coding.anchor(initial), *lines)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp, later = inputs.__array_namespace__(), [state[0] * self.coding.fade]

        def convolve(signal: Array, taps: Array, dilation: int) -> Array:
            line = state[len(later)]
            later.append(xp.concat([line[1:], signal[None]]))
            return sum(
                (line[len(line) - k * dilation] @ taps[k] for k in range(1, len(taps))), signal @ taps[0]
            )

        coded = _forward(
            self.weights, self.dilations, xp.concat([self.coding.inputs(inputs), state[0][:-1]]), convolve
        )
        return tuple(later), self.coding.values(anchored(coded, state[0]))

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        features, parts = self.coding.features(initial, x), []
        for first in range(0, len(x), _CHUNK):
            context = min(first, self.receptive_field - 1)
            rows = features[first - context : first + _CHUNK]
            parts.append(whole_sequences(self.weights, self.dilations, rows, np.arange(len(rows)))[context:])
        values = self.coding.values(anchored(np.concatenate(parts), self.coding.anchors(initial, len(x))))
        return values, np.zeros_like(values)


class TCN(NetworkRecipe):
    """A temporal convolutional network, trained on whole sequences. Its start values are further inputs.

    Attributes:
        dilations: One for each block. Default: 1, 2, 4 and so on, until the network sees three times as
            far back as the outputs take to change by a standard deviation.
    """

    kind: Literal["tcn"] = "tcn"
    filters: int = Field(default=16, ge=1, le=1024)
    kernel: int = Field(default=2, ge=2, le=64)
    dilations: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1, max_length=32)

    def lesson(self, trips: Trips, held_out: Trips) -> Lesson:
        dilations = self.dilations or self._dilations(trips)
        if (field := receptive_field(self.kernel, dilations)) > MAX_FIELD:
            raise InputError(f"the TCN would see {field:,} steps, and the limit is {MAX_FIELD:,}; raise step")
        coding = Coding.of(trips, field // 2)
        longest = max(len(trip.x) for trip in trips.trips)
        size = min(max(4096, 2 * field), 256 * -(-longest // 256))
        masks = (2 * len(dilations), self.filters)

        def predict(weights: Weights, batch: Any) -> Array:
            features, age, kept = batch
            # A ReLU passes a positive factor, so whole channels are dropped in the weights, at no cost.
            dropped = {
                f"{n} {k}": weights[f"{n} {k}"] * kept[k] for k in range(masks[0]) for n in ("taps", "bias")
            }
            anchors = [features[:, len(trips.inputs) :], coding.fade ** age[:, None].astype(features.dtype)]
            coded = whole_sequences(weights | dropped, dilations, features, age)
            return anchored(coded, features.__array_namespace__().concat(anchors, axis=1))

        def batches(rng: np.random.Generator) -> Iterator[tuple[Any, Array]]:
            for features, age, targets in _packed(trips, coding, size, rng):
                yield (features, age, dropout_mask(rng, self.dropout, masks)), targets

        features = np.concatenate([coding.features(t.y[0], t.x) for t in held_out.trips], dtype=np.float32)
        age = np.concatenate([np.arange(len(trip.x), dtype=np.int32) for trip in held_out.trips])
        checks = [((features, age, dropout_mask(None, 0, masks)), coding.outputs(held_out.y))]
        weights = self._weights(coding.width, len(trips.outputs), len(dilations))
        return Lesson(weights, predict, batches, checks, lambda w: Convolutions(coding, dilations, w))

    def _dilations(self, trips: Trips) -> tuple[int, ...]:
        wanted, dilations = _TIME_SCALES_SEEN * time_scale(trips), [1]
        while receptive_field(self.kernel, dilations) < wanted:
            dilations.append(2 * dilations[-1])
        return tuple(dilations)

    def _weights(self, inputs: int, outputs: int, blocks: int) -> Weights:
        f = self.filters
        shapes: dict[str, tuple[int, ...]] = {"shortcut": (inputs, f), "shortcut bias": (f,)}
        for layer in range(2 * blocks):
            shapes |= {f"taps {layer}": (self.kernel, f if layer else inputs, f), f"bias {layer}": (f,)}
        weights = draw_weights(shapes | {"head": (f, outputs), "head bias": (outputs,)}, self.seed)
        return weights | {"head": 0.1 * weights["head"]}


def _packed(trips: Trips, coding: Coding, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, ...]]:
    """Features, ages and targets of the shuffled trips, `size` rows at a time.

    A trip that is cut starts again from its reading there, which also teaches the network warm starts.
    """
    pieces, room = [], size
    for position in rng.permutation(len(trips)):
        trip, first = trips.trips[position], 0
        while len(read := np.flatnonzero(~np.isnan(trip.y[first:]).any(axis=1))):
            first += read[0]
            x, y = trip.x[first : first + room], trip.y[first : first + room]
            pieces.append((coding.features(y[0], x), np.arange(len(x)), coding.outputs(y)))
            first, room = first + len(x), room - len(x)
            if not room:
                yield _joined(pieces, size)
                pieces, room = [], size
    if pieces:
        yield _joined(pieces, size)


def _joined(pieces: list[Any], size: int) -> tuple[Array, ...]:
    features, age, targets = (np.concatenate(part) for part in zip(*pieces, strict=True))
    targets = np.pad(targets, ((0, size - len(targets)), (0, 0)), constant_values=np.nan)
    return np.float32(padded(features, size)), np.int32(padded(age, size)), np.float32(targets)
