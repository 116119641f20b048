"""The small networks that scale a heat network's flows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.stored import stored

LAGS_S = (4.0, 60.0)


def remember(
    signals: Mapping[str, Array], lags: Sequence[Array], seconds: float
) -> tuple[dict[str, Array], list[Array]]:
    """Each signal's trend and recent mean, and the two lags behind those one step later.

    A trend shows what a single reading cannot, such as the power that accelerates the car.
    """
    features, later = dict[str, Array](), []
    for k, (name, value) in enumerate(signals.items()):
        before = lags[2 * k : 2 * k + 2]
        after = [
            value + (lag - value) * math.exp(-seconds / s) for lag, s in zip(before, LAGS_S, strict=True)
        ]
        # The middle of the step hardly depends on the step's length, which differs in training.
        quick, slow = ((one + other) / 2 for one, other in zip(before, after, strict=True))
        features |= {f"`trend of {name}`": value - quick, f"`mean of {name}`": slow}
        later += after
    return features, later


@stored("thermal.flow_correction")
@dataclass(frozen=True, eq=False)
class Correction:
    """For each member of an ensemble, a network that multiplies each flow by 1/`bound` to `bound`.

    It sees the inputs with their trends and recent means, the thermostats and the nodes' temperatures,
    each within its training range.

    Attributes:
        weights: Each with the members on its first axis.
    """

    low: Floats
    high: Floats
    centre: Floats
    scale: Floats
    bound: float
    weights: dict[str, Array]

    def shifted(self, shift: Array) -> "Correction":
        """With this added to each network's outputs, before they are bounded."""
        return replace(self, weights=self.weights | {"head bias": self.weights["head bias"] + shift})

    def factors(self, features: Sequence[Array], xp: Any) -> Array:
        """From features of shape (members, lanes) to (members, flows, lanes)."""
        w = {name: xp.asarray(value) for name, value in self.weights.items()}
        ranges = (self.low, self.high, self.centre, self.scale)
        low, high, centre, scale = (xp.asarray(a, dtype=features[-1].dtype)[:, None] for a in ranges)
        coded = (xp.minimum(xp.maximum(xp.stack(features, axis=1), low), high) - centre) / scale
        hidden = xp.tanh(w["hidden"] @ coded + w["hidden bias"])
        return xp.exp(math.log(self.bound) * xp.tanh(w["head"] @ hidden + w["head bias"]))
