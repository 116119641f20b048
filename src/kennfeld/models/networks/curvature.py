"""J'J of a network, without J.

Let a be a layer's input with a one appended, and d[o] the derivative of output o by that layer's
weighted sums. The block of J'J between two layers is

    H[(i, j), (k, n)] = sum over rows of a[i] a'[k] G[j, n],   G = sum over o of d[o] d'[o]',

one matrix product whose cost does not grow with the number of outputs. Within one layer both
factors are symmetric, so only half of each is formed: a quarter of the work.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kennfeld.core.arrays import Integers
from kennfeld.core.parallel import Spread
from kennfeld.models.networks.layers import Architecture, Signals

Matrix: TypeAlias = NDArray[Any]

_ELEMENT_COST = 40  # forming one element of a factor takes about as long as so many operations inside BLAS


def products(architecture: Architecture, signals: Signals, seed: Matrix, spread: Spread) -> Iterable[Matrix]:
    """What these rows add to J'J, in the precision of `seed`: (outputs, outputs, rows), as for `back`."""
    inputs = [
        _without_denormals(np.vstack([fed, np.ones(fed.shape[1])], dtype=seed.dtype))
        for fed in signals.inputs
    ]
    deltas = [_without_denormals(delta) for delta in signals.back(seed.copy())]
    if prefers_syrk(architecture):
        strip = np.empty((architecture.size, *seed.shape[::2]), seed.dtype)
        for span, fed, delta in zip(architecture.spans, inputs, deltas, strict=True):
            target = strip[span].reshape(len(fed), -1, *strip.shape[1:])
            np.multiply(fed[:, None, None], delta.swapaxes(0, 1), out=target)
        strip = strip.reshape(len(strip), -1)
        return [strip @ strip.T]  # NumPy sees the transpose, and calls syrk

    def block(pair: tuple[int, int]) -> Matrix:
        one, other = pair
        if one == other:
            fed = inputs[one] * _rotations(inputs[one])
            gradients = _over_outputs(deltas[one][:, None], _rotations(deltas[one]))
        else:
            fed = inputs[one][:, None] * inputs[other]
            gradients = _over_outputs(deltas[one][:, :, None], deltas[other][:, None])
        return np.asarray(fed.reshape(-1, seed.shape[-1]) @ gradients.reshape(-1, seed.shape[-1]).T)

    return spread(block, list(_pairs(architecture)))


def assemble(architecture: Architecture, parts: Iterable[Iterable[Matrix]]) -> Matrix:
    """The lower triangle of J'J from the `products` of all rows, which are summed in their order."""
    parts = iter(parts)
    blocks = list(next(parts))
    for part in parts:
        for block, addend in zip(blocks, part, strict=True):
            block += addend
    if prefers_syrk(architecture):
        return blocks[0]
    shapes = architecture.shapes
    spans = architecture.spans
    matrix = np.zeros((architecture.size,) * 2, blocks[0].dtype)
    for (one, other), block in zip(_pairs(architecture), blocks, strict=True):
        fan, units = shapes[one]
        other_fan, other_units = shapes[other]
        if one == other:
            block = block.take(_pair_positions(fan), axis=0).take(_pair_positions(units), axis=1)
        target = matrix[spans[one], spans[other]].reshape(fan, units, other_fan, other_units, copy=False)
        target[...] = block.reshape(fan, other_fan, units, other_units).swapaxes(1, 2)
    return matrix


@cache
def prefers_syrk(architecture: Architecture) -> bool:
    """Is it quicker to form a strip of J and square it? So it is for thin layers with one output."""
    shapes = architecture.shapes
    outputs = architecture.outputs
    cost = 0.0  # of the blocks, for each row
    for one, other in _pairs(architecture):
        share = 0.55 if one == other else 1
        fed = share * shapes[one][0] * shapes[other][0]
        gradients = share * shapes[one][1] * shapes[other][1]
        cost += 2 * fed * gradients + _ELEMENT_COST * (fed + outputs * gradients)
    return outputs * architecture.size * (architecture.size + _ELEMENT_COST) < cost


def _over_outputs(one: Matrix, other: Matrix) -> Matrix:
    """The product, summed over the first axis."""
    if len(one) == 1:
        return np.asarray(one[0] * other[0])
    return np.asarray(np.einsum("o...,o...->...", one, other))


def _pairs(architecture: Architecture) -> Iterator[tuple[int, int]]:
    """The pairs of layers whose blocks lie in the lower triangle."""
    return ((one, other) for one in range(len(architecture.shapes)) for other in range(one + 1))


def _rotations(signal: Matrix) -> Matrix:
    """A view [..., k, i, row] of unit (i + k) mod n, for k up to n / 2: with unit i, that is every pair."""
    units = signal.shape[-2]
    wrapped = np.concatenate([signal, signal[..., : units // 2, :]], axis=-2)
    return sliding_window_view(wrapped, units, axis=-2).swapaxes(-1, -2)


@cache
def _pair_positions(units: int) -> Integers:
    """Where `_rotations` puts each pair of units."""
    one, other = np.divmod(np.arange(units * units), units)
    shift = (other - one) % units
    return np.asarray(np.where(shift <= units // 2, shift * units + one, (units - shift) * units + other))


def _without_denormals(signal: Matrix) -> Matrix:
    """Round single precision to multiples of 1e-10: products of smaller numbers are denormal, and slow."""
    if signal.dtype == np.float32:
        signal += 2.0**-10
        signal -= 2.0**-10
    return signal
