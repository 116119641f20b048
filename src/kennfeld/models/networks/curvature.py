"""J'J of a network, without J.

Let a be a layer's input with a one appended, and d[o] the derivative of output o by that layer's
weighted sums. The block of J'J between two layers is

    H[(i, j), (k, n)] = sum over rows of a[i] a'[k] G[j, n],   G = sum over o of d[o] d'[o]',

one matrix product whose cost does not grow with the number of outputs. Within one layer both
factors are symmetric, so only half of each is formed: a quarter of the work.

With one output, or few weights, the factors of the blocks have more entries than J has. A strip of J is
then formed for the rows at hand, and multiplied by itself. Only a wide layer's own block is left to the
symmetric form.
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
_MIN_WIDE_LAYER = 200  # weights
_MAX_STRIP_WEIGHTS = 2000


def products(architecture: Architecture, signals: Signals, seed: Matrix, spread: Spread) -> Iterable[Matrix]:
    """What these rows add to J'J, in the precision of `seed`: (outputs, outputs, rows), as for `back`."""
    inputs = [
        _without_denormals(np.vstack([fed, np.ones(fed.shape[1])], dtype=seed.dtype))
        for fed in signals.inputs
    ]
    deltas = [_without_denormals(delta) for delta in signals.back(seed.copy())]
    if _prefers_strip(architecture):
        return _strip_products(architecture, inputs, deltas)

    def block(pair: tuple[int, int]) -> Matrix:
        one, other = pair
        if one == other:
            return _own_block(inputs[one], deltas[one])
        fed = inputs[one][:, None] * inputs[other]
        return _over_rows(fed, _over_outputs(deltas[one][:, :, None], deltas[other][:, None]))

    return spread(block, list(_pairs(architecture)))


def assemble(architecture: Architecture, parts: Iterable[Iterable[Matrix]]) -> Matrix:
    """The lower triangle of J'J from the `products` of all rows, which are summed in their order."""
    parts = iter(parts)
    blocks = list(next(parts))
    for part in parts:
        for block, addend in zip(blocks, part, strict=True):
            block += addend
    if _prefers_strip(architecture):
        return _from_strip_products(architecture, blocks)
    shapes = architecture.shapes
    spans = architecture.spans
    matrix = np.zeros((architecture.size,) * 2, blocks[0].dtype)
    for (one, other), block in zip(_pairs(architecture), blocks, strict=True):
        if one == other:
            block = _with_all_pairs(block, shapes[one])
        _place(block, matrix[spans[one], spans[other]], shapes[one], shapes[other])
    return matrix


def _strip_products(architecture: Architecture, inputs: list[Matrix], deltas: list[Matrix]) -> list[Matrix]:
    """The thin layers' part of J'J; then for each wide layer, its part with all before it and its own."""
    outputs, _, rows = deltas[0].shape
    spans = _strip_spans(architecture)
    strip = np.empty((architecture.size, outputs * rows), deltas[0].dtype)
    for span, fed, delta in zip(spans, inputs, deltas, strict=True):
        target = strip[span].reshape(len(fed), -1, outputs, rows)
        np.multiply(fed[:, None, None], delta.swapaxes(0, 1), out=target)

    wide = _wide_layers(architecture)
    thin = strip[: spans[wide[0]].start] if wide else strip
    blocks = [thin @ thin.T]  # NumPy sees the transpose, and calls syrk
    for layer in wide:
        blocks.append(strip[spans[layer]] @ strip[: spans[layer].start].T)
        blocks.append(_own_block(inputs[layer], deltas[layer]))
    return blocks


def _from_strip_products(architecture: Architecture, blocks: list[Matrix]) -> Matrix:
    thin, *others = blocks
    if not others:
        return thin
    spans = _strip_spans(architecture)
    in_strip_order = np.empty((architecture.size,) * 2, thin.dtype)
    in_strip_order[: len(thin), : len(thin)] = thin
    for layer, mixed, own in zip(_wide_layers(architecture), others[::2], others[1::2], strict=True):
        span = spans[layer]
        shape = architecture.shapes[layer]
        in_strip_order[span, : span.start] = mixed
        in_strip_order[: span.start, span] = mixed.T
        _place(_with_all_pairs(own, shape), in_strip_order[span, span], shape, shape)
    return np.block([[in_strip_order[one, other] for other in spans] for one in spans])


@cache
def _prefers_strip(architecture: Architecture) -> bool:
    """Is it quicker to form a strip of J than the factors of the blocks?"""
    shapes = architecture.shapes
    outputs = architecture.outputs
    if outputs == 1:
        return architecture.size <= _MAX_STRIP_WEIGHTS
    cost = 0.0  # of the blocks, for each row
    for one, other in _pairs(architecture):
        share = 0.55 if one == other else 1
        fed = share * shapes[one][0] * shapes[other][0]
        gradients = share * shapes[one][1] * shapes[other][1]
        cost += 2 * fed * gradients + _ELEMENT_COST * (fed + outputs * gradients)
    return outputs * architecture.size * (architecture.size + _ELEMENT_COST) < cost


def _wide_layers(architecture: Architecture) -> list[int]:
    return [layer for layer, (fan, units) in enumerate(architecture.shapes) if fan * units >= _MIN_WIDE_LAYER]


@cache
def _strip_spans(architecture: Architecture) -> tuple[slice, ...]:
    """Where each layer lies in the strip. The thin ones come first, so that one product covers them all."""
    wide = _wide_layers(architecture)
    thin = [layer for layer in range(len(architecture.shapes)) if layer not in wide]
    spans = {}
    start = 0
    for layer in thin + wide:
        fan, units = architecture.shapes[layer]
        spans[layer] = slice(start, start + fan * units)
        start += fan * units
    return tuple(spans[layer] for layer in sorted(spans))


def _own_block(fed: Matrix, delta: Matrix) -> Matrix:
    """A layer's block with itself, for each pair of inputs and each pair of units in one order only."""
    return _over_rows(fed * _rotations(fed), _over_outputs(delta[:, None], _rotations(delta)))


def _with_all_pairs(own_block: Matrix, shape: tuple[int, int]) -> Matrix:
    fan, units = shape
    return own_block.take(_pair_positions(fan), axis=0).take(_pair_positions(units), axis=1)


def _place(block: Matrix, target: Matrix, shape: tuple[int, int], other_shape: tuple[int, int]) -> None:
    """Copy block[(i, k), (j, n)] to target[(i, j), (k, n)]."""
    fan, units = shape
    other_fan, other_units = other_shape
    view = target.reshape(fan, units, other_fan, other_units, copy=False)
    view[...] = block.reshape(fan, other_fan, units, other_units).swapaxes(1, 2)


def _over_rows(fed: Matrix, gradients: Matrix) -> Matrix:
    """The product of each entry of one with each of the other, summed over the last axis."""
    rows = fed.shape[-1]
    return np.asarray(fed.reshape(-1, rows) @ gradients.reshape(-1, rows).T)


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
