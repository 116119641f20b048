"""Output transforms: a model is fitted to the transformed, standardised response."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored

Kind: TypeAlias = Literal["none", "log", "shifted-log", "sqrt", "reciprocal"]

_MAX_LOGARITHM = 300.0  # so that the square of its exponential does not overflow
_FAR_BELOW = -6.0  # standardised


@stored("transform")
@dataclass(frozen=True)
class Transform:
    """The rising map from a response y to `(f(y) - centre) / scale`.

    Attributes:
        shift: For the logarithms, c in log(y + c). For the reciprocal, the largest value it predicts.
    """

    kind: Kind
    shift: float = 0.0
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, kind: Kind, y: Floats) -> "Transform":
        """The transform of this kind that standardises `y`."""
        if not suits(kind, y):
            raise InputError(
                f'the transform "{kind}" cannot take the value {y.min():g}',
                remedy='use "shifted-log" or "none"',
            )
        shift = 0.0
        if kind == "log" and y.min() == 0:
            shift = float(y[y > 0].min()) / 2  # a zero is a reading below the least that was resolved
        elif kind == "shifted-log":
            shift = float(y.std() / 2 - y.min())
        elif kind == "reciprocal":
            shift = 100 * float(y.max())
        raw = cls(kind=kind, shift=shift).forward(y)
        return cls(kind=kind, shift=shift, centre=float(raw.mean()), scale=float(raw.std()))

    def forward(self, y: Floats) -> Floats:
        """From the response's units to standardised ones. NaN outside the transform's domain."""
        with np.errstate(all="ignore"):
            match self.kind:
                case "log" | "shifted-log":
                    y = np.log(y + self.shift)
                case "sqrt":
                    y = np.sqrt(y)
                case "reciprocal":
                    y = np.where(y > 0, -1 / y, np.nan)
        return (y - self.centre) / self.scale

    def inverse(self, standardised: Array) -> Array:
        """Back to the response's units."""
        xp = standardised.__array_namespace__()
        raw = standardised * self.scale + self.centre
        match self.kind:
            case "log" | "shifted-log":
                return xp.exp(xp.minimum(raw, _MAX_LOGARITHM)) - self.shift
            case "sqrt":
                return xp.maximum(raw, 0.0) ** 2
            case "reciprocal":
                return -1 / xp.minimum(raw, -1 / self.shift)
        return raw

    def spread(self, mean: Floats, sigma: Floats) -> Floats:
        """A standardised sigma in the response's units: half the width of `mean +- sigma`.

        Where the inverse is flat, that width would be zero however large sigma is. So a mean that lies there
        is moved to the nearest place where the inverse still rises.
        """
        if not self.scale:  # the response was constant
            return np.zeros(np.shape(mean))
        mean = np.clip(mean, *self._rising_range())
        return np.asarray((self.inverse(mean + sigma) - self.inverse(mean - sigma)) / 2)

    def _rising_range(self) -> tuple[float, float]:
        """The standardised values between which the inverse is neither cut off nor all but flat."""

        def standardised(raw: float) -> float:
            return (raw - self.centre) / self.scale

        match self.kind:
            case "log" | "shifted-log":
                return _FAR_BELOW, standardised(_MAX_LOGARITHM)
            case "sqrt":
                return standardised(0.0), np.inf
            case "reciprocal":
                return _FAR_BELOW, standardised(-1 / self.shift)
        return -np.inf, np.inf

    def describe(self) -> str:
        """The transform as a formula."""
        if self.kind not in ("log", "shifted-log"):
            return {"none": "none", "sqrt": "sqrt(y)", "reciprocal": "1/y"}[self.kind]
        if not self.shift:
            return "log(y)"
        sign = "+" if self.shift > 0 else "−"
        return f"log(y {sign} {abs(self.shift):.3g})"


def suits(kind: Kind, y: Floats) -> bool:
    """Is every value in the transform's domain?"""
    if kind in ("none", "shifted-log"):
        return True
    if kind == "reciprocal":
        return bool(y.min() > 0)
    return bool(y.min() >= 0)
