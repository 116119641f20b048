"""What a sequence network sees: standardised inputs, and the start values as they fade.

With z₀ the standardised start values, the anchor of step k is fadeᵏ · (z₀, 1). Its first part goes into
the network as further features. Its last number blends the network's output n into the start values:

    z[k] = fadeᵏ · z₀ + (1 − fadeᵏ) · n[k]

So a run begins exactly at its reading, and the network takes over as that fades.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.trips import Trips


@stored("dynamic.coding")
@dataclass(frozen=True, eq=False)
class SequenceScaling:
    """Between engineering units and a network's numbers.

    Attributes:
        low: With `high`, the inputs' training range. They are held within it, so the outputs are bounded.
        centre: The inputs' means; `scale` holds their standard deviations.
        output_centre: With `output_scale`, the same for the outputs.
        fade: The share of the start values that is left after each step.
    """

    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    output_centre: Floats
    output_scale: Floats
    fade: float

    @classmethod
    def of(cls, trips: Trips, memory: int) -> "SequenceScaling":
        """For filled trips, and a network that sees `memory` steps."""
        x = trips.x
        y = trips.y
        return cls(
            low=x.min(axis=0),
            high=x.max(axis=0),
            centre=x.mean(axis=0),
            scale=_positive(x.std(axis=0)),
            output_centre=np.nanmean(y, axis=0),
            output_scale=_positive(np.nanstd(y, axis=0)),
            fade=float(np.exp(-2 / max(memory, trips.time_scale()))),
        )

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centre) + len(self.output_centre)

    def inputs(self, x: Array) -> Array:
        """Engineering units to standard deviations."""
        xp = x.__array_namespace__()
        within = xp.minimum(xp.maximum(x, xp.asarray(self.low)), xp.asarray(self.high))
        return (within - xp.asarray(self.centre)) / xp.asarray(self.scale)

    def outputs(self, y: Array) -> Array:
        """Engineering units to standard deviations."""
        xp = y.__array_namespace__()
        return (y - xp.asarray(self.output_centre)) / xp.asarray(self.output_scale)

    def values(self, standardised: Array) -> Array:
        """The reverse of `outputs`."""
        xp = standardised.__array_namespace__()
        return standardised * xp.asarray(self.output_scale) + xp.asarray(self.output_centre)

    def anchor(self, initial: Array) -> Array:
        """That of the first step. Times `fade`, an anchor is that of the next step."""
        xp = initial.__array_namespace__()
        return xp.concat([self.outputs(initial), xp.ones(1, dtype=initial.dtype)])

    def anchors(self, initial: Floats, steps: int) -> Floats:
        """Those of a whole trip."""
        return np.asarray(self.anchor(initial) * self.fade ** np.arange(steps)[:, None])

    def step_features(self, anchor: Array, inputs: Array) -> Array:
        """Those of one step."""
        return inputs.__array_namespace__().concat([self.inputs(inputs), anchor[:-1]])

    def features(self, initial: Floats, x: Floats) -> Floats:
        """Those of a whole trip, shape (steps, width)."""
        return np.hstack([self.inputs(x), self.anchors(initial, len(x))[:, :-1]])

    def trip_values(self, initial: Floats, network_outputs: Floats) -> Floats:
        """From a network's outputs over a whole trip to engineering units."""
        anchors = self.anchors(initial, len(network_outputs))
        return np.asarray(self.values(anchored(network_outputs, anchors)))


def anchored(network_outputs: Array, anchors: Array) -> Array:
    """The z of the module's docstring."""
    return anchors[..., :-1] + (1 - anchors[..., -1:]) * network_outputs


def _positive(scale: Floats) -> Floats:
    return np.where(scale > 0, scale, 1.0)
