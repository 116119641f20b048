"""Products with a network's Jacobian J, for tables with fewer values than the network has weights.

Let a be a layer's input with a one appended, and d[o] the derivative of output o by that layer's weighted
sums. The row of J for output o at the point r holds, for each layer, the outer product of a and d[o] at r.
The inner product of two outer products is the product of two inner products, so

    (J J')[(o, r), (p, s)] = sum over layers of (a(r) . a(s)) (d[o](r) . d[p](s)).

Its cost grows with the number of units and not with that of the weights. J itself is never formed.
"""

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.networks.layers import Architecture, Signals


class LayeredJacobian:
    """J as each layer's a and d. Its rows are all points of the first output, then of the second, and so on.

    Args:
        architecture: The network's.
        signals: A pass of the points.
        seed: Shape (outputs, outputs, points), as for `Signals.back`.
    """

    def __init__(self, architecture: Architecture, signals: Signals, seed: Floats) -> None:
        self._architecture = architecture
        self._outputs, _, self._points = seed.shape
        self._inputs = [np.vstack([fed, np.ones(self._points)]) for fed in signals.inputs]
        self._deltas = signals.back(seed)  # each (outputs, units, points)

    def times(self, vector: Floats) -> Floats:
        product = np.zeros((self._outputs, self._points))
        for layer, fed, delta in zip(
            self._architecture.layers(vector), self._inputs, self._deltas, strict=True
        ):
            product += np.einsum("our,ur->or", delta, layer.T @ fed)
        return product.ravel()

    def transposed_times(self, vector: Floats) -> Floats:
        by_output = vector.reshape(self._outputs, self._points)
        parts = [
            fed @ np.einsum("our,or->ur", delta, by_output).T
            for fed, delta in zip(self._inputs, self._deltas, strict=True)
        ]
        return np.concatenate(parts, axis=None)

    def column_squares(self) -> Floats:
        parts = [
            fed**2 @ np.einsum("our,our->ur", delta, delta).T
            for fed, delta in zip(self._inputs, self._deltas, strict=True)
        ]
        return np.concatenate(parts, axis=None)

    def row_products(self) -> Floats:
        points = self._points
        matrix = np.zeros((self._outputs * points,) * 2)
        for fed, delta in zip(self._inputs, self._deltas, strict=True):
            input_products = fed.T @ fed
            by_row = delta.swapaxes(1, 2).reshape(len(matrix), -1)
            # One output's columns at a time, from the diagonal down.
            for first in range(0, len(matrix), points):
                own = slice(first, first + points)
                strip = by_row[first:] @ by_row[own].T
                blocks = strip.reshape(-1, points, points)
                blocks *= input_products
                matrix[first:, own] += strip
        return matrix
