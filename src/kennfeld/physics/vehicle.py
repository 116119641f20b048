"""Road load and a gearbox: from a vehicle's speed to its engine's speed and torque."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings

_GRAVITY, _AIR_DENSITY = 9.81, 1.2


class Drive(NamedTuple):
    """The engine's operating points. The torque is negative where the wheels turn it. Gear 0 is neutral."""

    speed_rpm: Floats
    torque_nm: Floats
    gear: Integers


class Vehicle(Settings):
    """A car on a level road. It takes the highest gear that keeps `shift_rpm` and `max_torque_nm`.

    Attributes:
        rolling: The coefficient of rolling resistance.
        drag_area_m2: The drag coefficient times the frontal area.
        road_load: Or the coast-down coefficients f0, f1 and f2, in N, N/(km/h) and N/(km/h)².
        rotating_mass: What wheels and driveline add to the mass in acceleration, as a share of it.
        idle_torque_nm: What the auxiliaries take whenever the engine fires.
    """

    mass_kg: float = Field(default=1500, ge=50)
    rolling: NonNegativeFloat = 0.01
    drag_area_m2: NonNegativeFloat = 0.68
    road_load: tuple[float, float, float] | None = None
    rotating_mass: NonNegativeFloat = 0.03
    wheel_radius_m: PositiveFloat = 0.315
    gears: tuple[PositiveFloat, ...] = Field(default=(3.77, 2.09, 1.32, 0.98, 0.78, 0.65), min_length=1)
    final_drive: PositiveFloat = 3.65
    efficiency: float = Field(default=0.92, gt=0, le=1)
    idle_rpm: PositiveFloat = 850
    idle_torque_nm: NonNegativeFloat = 10
    shift_rpm: PositiveFloat = 1300
    max_torque_nm: PositiveFloat = 250

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(low <= high for low, high in pairwise(self.gears)):
            raise InputError("list the gears' ratios from the first gear on, so that they fall")
        if self.road_load and self.model_fields_set & {"rolling", "drag_area_m2"}:
            raise InputError("road_load stands in for rolling and drag_area_m2; remove one or the others")
        return self

    def drive(self, time_s: Floats, speed_kph: Floats) -> Drive:
        """The operating point at each sample of a speed trace."""
        speed = speed_kph / 3.6
        usual = (self.mass_kg * _GRAVITY * self.rolling, 0, _AIR_DENSITY * self.drag_area_m2 / 2 / 3.6**2)
        force = np.polynomial.polynomial.polyval(speed_kph, self.road_load or usual)
        force = (force + self.mass_kg * (1 + self.rotating_mass) * np.gradient(speed, time_s)) * (speed > 0)
        ratios = np.array(self.gears)[:, None] * self.final_drive / self.wheel_radius_m
        rpm = speed * ratios * 30 / np.pi
        torque = force / ratios * np.where(force > 0, 1 / self.efficiency, self.efficiency)
        torque += self.idle_torque_nm
        suits = (rpm >= self.shift_rpm) & (torque <= self.max_torque_nm)
        gear, each = np.max(suits * np.arange(len(ratios))[:, None], axis=0), np.arange(len(speed))
        rpm, torque = rpm[gear, each], torque[gear, each]
        # Below idle speed the clutch slips, or is open: it passes no braking torque.
        declutched = (rpm < self.idle_rpm) & (force <= 0)
        torque[declutched] = self.idle_torque_nm
        return Drive(np.maximum(rpm, self.idle_rpm), torque, np.where(declutched, 0, gear + 1))
