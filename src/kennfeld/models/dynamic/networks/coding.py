"""What a sequence network sees: scaled inputs, and the start values as they fade."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.trips import Trips


@stored("dynamic.coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """Inputs are held within their training range, so a network's outputs are bounded.

    Attributes:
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
    def of(cls, trips: Trips, memory: int) -> "Coding":
        """For filled trips, and a network that sees `memory` steps."""
        x, y = trips.x, trips.y
        scale, output_scale = (np.where(s > 0, s, 1.0) for s in (x.std(axis=0), np.nanstd(y, axis=0)))
        fade = float(np.exp(-2 / max(memory, time_scale(trips))))
        return cls(x.min(0), x.max(0), x.mean(0), scale, np.nanmean(y, axis=0), output_scale, fade)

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

    def values(self, coded: Array) -> Array:
        """The reverse of `outputs`."""
        xp = coded.__array_namespace__()
        return coded * xp.asarray(self.output_scale) + xp.asarray(self.output_centre)

    def features(self, initial: Floats, x: Floats) -> Floats:
        """Those of a whole trip, shape (steps, width)."""
        return np.hstack([self.inputs(x), self.anchors(initial, len(x))[:, :-1]])

    def anchor(self, initial: Array) -> Array:
        """The coded start values, then a one. Times `fade`, it is the anchor of the next step."""
        xp = initial.__array_namespace__()
        return xp.concat([self.outputs(initial), xp.ones(1, dtype=initial.dtype)])

    def anchors(self, initial: Floats, steps: int) -> Floats:
        """Those of a whole trip."""
        return np.asarray(self.anchor(initial) * self.fade ** np.arange(steps)[:, None])


def anchored(coded: Array, anchors: Array) -> Array:
    """A network takes over as the start values fade, so that a run begins exactly at its reading."""
    return anchors[..., :-1] + (1 - anchors[..., -1:]) * coded


def time_scale(trips: Trips) -> int:
    """The steps over which the slowest output typically changes by its standard deviation."""
    spread, lag = np.nanvar(trips.y, axis=0), 1
    while lag < np.median([len(trip.y) for trip in trips.trips]) / 2:
        changes = np.concatenate([trip.y[lag:] - trip.y[:-lag] for trip in trips.trips]) ** 2
        if (np.nansum(changes, axis=0) >= spread * np.isfinite(changes).sum(axis=0)).all():
            break
        lag = max(lag + 1, round(1.2 * lag))
    return lag
