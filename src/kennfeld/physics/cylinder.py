"""Slider-crank geometry.

With R the rod's length in crank radii, the piston at the crank angle θ lies

    s(θ) = R + 1 - cos θ - sqrt(R² - sin² θ)

crank radii below top dead centre, and the volume is `clearance + displacement s / 2`.
"""

import math
from typing import Self

from pydantic import Field, model_validator

from kennfeld.core.arrays import Array
from kennfeld.core.settings import Settings
from kennfeld.physics.namespace import namespace


class Cylinder(Settings):
    """The geometry of one cylinder, with no pin offset.

    Its methods take radians after top dead centre and return SI units.

    Attributes:
        bore_mm: The cylinder's diameter.
        stroke_mm: The piston's travel, which is twice the crank radius.
        rod_mm: The connecting rod's length between centres.
        compression_ratio: The volume at bottom dead centre over that at top dead centre.

    Example:
        >>> cylinder = Cylinder(bore_mm=86, stroke_mm=75, rod_mm=118, compression_ratio=21.2)
        >>> round(float(cylinder.volume(math.pi) / cylinder.volume(0.0)), 6)
        21.2
    """

    bore_mm: float = Field(ge=10)  # less is a length in metres or inches
    stroke_mm: float = Field(ge=10)
    rod_mm: float = Field(gt=0)
    compression_ratio: float = Field(gt=1)

    @model_validator(mode="after")
    def _crank_can_turn(self) -> Self:
        if self.rod_mm <= self.stroke_mm / 2:
            raise ValueError(
                f"rod_mm = {self.rod_mm:g} is no longer than the crank radius of {self.stroke_mm / 2:g} mm, "
                "so the crank cannot turn; give the rod's length between centres, in mm"
            )
        return self

    @property
    def bore(self) -> float:
        """In m."""
        return self.bore_mm / 1000

    @property
    def stroke(self) -> float:
        """In m."""
        return self.stroke_mm / 1000

    @property
    def piston_area(self) -> float:
        """In m²."""
        return math.pi / 4 * self.bore**2

    @property
    def displacement(self) -> float:
        """Swept volume in m³."""
        return self.piston_area * self.stroke

    @property
    def clearance(self) -> float:
        """Volume at top dead centre in m³."""
        return self.displacement / (self.compression_ratio - 1)

    def volume(self, angle: Array) -> Array:
        """In m³."""
        cosine = namespace(angle).cos(angle)
        travel = self._rod_ratio + 1 - cosine - self._rod_height(cosine)
        return self.clearance + self.displacement / 2 * travel

    def volume_slope(self, angle: Array) -> Array:
        """Derivative of the volume in m³/rad."""
        xp = namespace(angle)
        cosine = xp.cos(angle)
        return self.displacement / 2 * xp.sin(angle) * (1 + cosine / self._rod_height(cosine))

    def wall_area(self, volume: Array) -> Array:
        """Head, piston crown and uncovered liner in m², for a disc-shaped chamber of this volume."""
        return 2 * self.piston_area + 4 * volume / self.bore

    def piston_speed(self, speed: Array) -> Array:
        """Mean piston speed in m/s at `speed` revolutions a second."""
        return 2 * self.stroke * speed

    @property
    def _rod_ratio(self) -> float:
        return 2 * self.rod_mm / self.stroke_mm

    def _rod_height(self, cosine: Array) -> Array:
        """The rod's length along the cylinder axis, in crank radii."""
        return namespace(cosine, self.rod_mm).sqrt(self._rod_ratio**2 - 1 + cosine**2)
