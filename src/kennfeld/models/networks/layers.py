"""The arithmetic of a multilayer perceptron, on the array API.

Signals have shape (units, points), so that every element-wise product runs along the points. All
weights are one vector: layer after layer, each a matrix (inputs + 1, units) whose last row is the bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored

Activation: TypeAlias = Literal["elliotsig", "logsig", "radbas", "tansig"]


def activate(name: Activation, u: Array) -> Array:
    """A unit's output."""
    xp = u.__array_namespace__()
    match name:
        case "elliotsig":
            return u / (1 + xp.abs(u))
        case "logsig":
            return 0.5 + 0.5 * xp.tanh(0.5 * u)  # 1 / (1 + exp(-u)), which could overflow
        case "radbas":
            return xp.exp(-u * u)
    return xp.tanh(u)


def slope(name: Activation, u: Array, output: Array) -> Array:
    """The derivative of that output."""
    match name:
        case "elliotsig":
            return (1 - u.__array_namespace__().abs(output)) ** 2
        case "logsig":
            return output * (1 - output)
        case "radbas":
            return -2 * u * output
    return 1 - output * output


@stored("network.architecture")
@dataclass(frozen=True)
class Architecture:
    """Hidden layers and their activations, between the inputs and linear outputs."""

    inputs: int
    hidden: tuple[int, ...]
    activations: tuple[Activation, ...]
    outputs: int

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer's matrix."""
        return [(fan_in + 1, units) for fan_in, units in pairwise((self.inputs, *self.hidden, self.outputs))]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each layer lies among the weights."""
        ends = np.cumsum([0, *(fan_in * units for fan_in, units in self.shapes)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def size(self) -> int:
        """The number of weights, biases included."""
        return sum(fan_in * units for fan_in, units in self.shapes)

    def __str__(self) -> str:
        names = self.activations
        if len(set(names)) == 1:
            names = names[:1]
        sizes = (self.inputs, *self.hidden, self.outputs)
        return f"{'-'.join(map(str, sizes))} {'/'.join(names)}"

    def layers(self, weights: Array) -> list[Array]:
        """Each layer's matrix, as a view."""
        return [weights[span].reshape(shape) for span, shape in zip(self.spans, self.shapes, strict=True)]

    def start(self, rng: np.random.Generator) -> Floats:
        """Nguyen and Widrow's start: the units' steep parts tile the range of their inputs."""
        layers = []
        # The range of what the layer is fed.
        centre = 0.0
        half_range = 1.0
        for (fan_in, units), name in zip(self.shapes, self.activations, strict=False):
            length = 0.7 * units ** (1 / (fan_in - 1))  # of each unit's vector of weights
            if name == "logsig":  # its steep part is twice as wide
                length *= 2
            directions = rng.uniform(-1, 1, (fan_in - 1, units))
            matrix = directions * (length / half_range / np.linalg.norm(directions, axis=0))
            positions = np.linspace(-1, 1, units) if units > 1 else 0
            bias = length * positions * np.sign(matrix[0])
            layers.append(np.vstack([matrix, bias - centre * matrix.sum(axis=0)]))
            lowest_output = 0.0 if name in ("logsig", "radbas") else -1.0
            centre = (1 + lowest_output) / 2
            half_range = (1 - lowest_output) / 2
        layers.append(rng.uniform(-0.5, 0.5, self.shapes[-1]) / np.sqrt(self.shapes[-1][0]))
        return np.concatenate([layer.ravel() for layer in layers])


class Signals:
    """One pass of the points `x`, (inputs, points), through the layers.

    Attributes:
        inputs: What each layer is fed.
        outputs: Shape (outputs, points).
    """

    def __init__(self, layers: Sequence[Array], activations: Sequence[Activation], x: Array) -> None:
        self.layers = layers
        self._activations = activations
        self.inputs: list[Array] = [x]
        self._sums: list[Array] = []
        self._slopes: list[Array] = []  # of the activations, once `back` has needed them
        for layer, name in zip(layers, activations, strict=False):
            self._sums.append(_weighted_sums(layer, self.inputs[-1]))
            self.inputs.append(activate(name, self._sums[-1]))
        self.outputs: Array = _weighted_sums(layers[-1], self.inputs[-1])

    def back(self, seed: Array) -> list[Array]:
        """The derivative of `seed` . outputs by each layer's weighted sums.

        `seed` has shape (..., outputs, points); leading axes are kept, and so is its precision.
        """
        xp = self.outputs.__array_namespace__()
        if not self._slopes:
            self._slopes = list(map(slope, self._activations, self._sums, self.inputs[1:]))
        deltas = [seed]
        for at in reversed(range(len(self._sums))):
            onward = xp.astype(self.layers[at + 1][:-1], seed.dtype, copy=False)
            # NumPy's matrix product is slow where it sums over a single term.
            by_output = onward * deltas[0] if onward.shape[1] == 1 else onward @ deltas[0]
            by_output *= xp.astype(self._slopes[at], seed.dtype, copy=False)
            deltas.insert(0, by_output)
        return deltas

    def jacobian(self, seed: Array) -> Array:
        """The derivative of `seed` . outputs by the weights, shape (..., weights, points)."""
        xp = self.outputs.__array_namespace__()
        parts = []
        for fed, delta in zip(self.inputs, self.back(seed), strict=True):
            products = fed[:, None, :] * delta[..., None, :, :]
            size = fed.shape[0] * delta.shape[-2]
            parts += [xp.reshape(products, (*delta.shape[:-2], size, delta.shape[-1])), delta]
        return xp.concat(parts, axis=-2)


def _weighted_sums(layer: Array, fed: Array) -> Array:
    sums = layer[:-1].T @ fed
    sums += layer[-1][:, None]
    return sums
