"""Road load and a gearbox: from a vehicle's speed to its engine's speed and torque."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings

_GRAVITY = 9.81  # m/s²
_AIR_DENSITY = 1.2  # kg/m³


class Drive(NamedTuple):
    """The engine's operating points. The torque is negative where the wheels turn it. Gear 0 is neutral."""

    speed_rpm: Floats
    torque_nm: Floats
    gear: Integers


class Vehicle(Settings):
    """A car on a level road. It takes the highest gear that keeps `shift_rpm` and `max_torque_nm`.

    It shifts down no further than `max_rpm` allows, even if the torque is then above `max_torque_nm`.

    Attributes:
        mass_kg: The mass, with the driver and the load.
        rolling: The coefficient of rolling resistance.
        drag_area_m2: The drag coefficient times the frontal area.
        road_load: In place of `rolling` and `drag_area_m2`, the coast-down coefficients f0, f1 and f2, in N,
            N/(km/h) and N/(km/h)².
        rotating_mass: What wheels and driveline add to the mass in acceleration, as a share of it.
        wheel_radius_m: The rolling radius.
        gears: The ratio of each gear, from the first on.
        final_drive: The ratio of the final drive.
        efficiency: The efficiency of the driveline, in either direction.
        idle_rpm: The lowest engine speed. Below it, the clutch slips or is open.
        idle_torque_nm: What the auxiliaries take whenever the engine fires.
        shift_rpm: The lowest engine speed at which a gear other than the first is used.
        max_torque_nm: The engine torque above which the car shifts down.
        max_rpm: The highest engine speed at which a gear other than the top one is used.

    Example:
        >>> drive = Vehicle().drive(time_s=np.arange(3.0), speed_kph=np.full(3, 100.0))
        >>> int(drive.gear[0]), round(drive.speed_rpm[0]), round(drive.torque_nm[0])
        (6, 1998, 77)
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
    max_rpm: PositiveFloat = 6500

    @model_validator(mode="after")
    def _check_gears_and_road_load(self) -> Self:
        if any(ratio <= next_ratio for ratio, next_ratio in pairwise(self.gears)):
            raise InputError("list the gears' ratios from the first gear on, so that they fall")
        if self.road_load and self.model_fields_set & {"rolling", "drag_area_m2"}:
            raise InputError(
                "road_load stands in for rolling and drag_area_m2", remedy="remove one or the others"
            )
        return self

    def drive(self, time_s: Floats, speed_kph: Floats) -> Drive:
        """The operating point at each sample of a speed trace, given in s and km/h."""
        force = self._tractive_force(time_s, speed_kph)

        # What each gear would ask of the engine, in arrays of shape (gears, samples).
        ratios = np.array(self.gears)[:, None] * self.final_drive / self.wheel_radius_m
        rpm_by_gear = speed_kph / 3.6 * ratios * 30 / np.pi
        torque_by_gear = force / ratios * np.where(force > 0, 1 / self.efficiency, self.efficiency)
        torque_by_gear += self.idle_torque_nm

        is_usable = (rpm_by_gear >= self.shift_rpm) & (torque_by_gear <= self.max_torque_nm)
        gear_indices = np.arange(len(ratios))[:, None]
        gear = np.where(is_usable, gear_indices, 0).max(axis=0)
        # The gears that would overspeed are the lowest, so their count is the index of the first safe one.
        lowest_safe_gear = (rpm_by_gear[:-1] > self.max_rpm).sum(axis=0)
        gear = np.maximum(gear, lowest_safe_gear)
        samples = np.arange(len(speed_kph))
        rpm = rpm_by_gear[gear, samples]
        torque = torque_by_gear[gear, samples]

        # Below idle speed the clutch slips, or is open: it passes no braking torque.
        declutched = (rpm < self.idle_rpm) & (force <= 0)
        torque[declutched] = self.idle_torque_nm
        return Drive(
            speed_rpm=np.maximum(rpm, self.idle_rpm), torque_nm=torque, gear=np.where(declutched, 0, gear + 1)
        )

    def _tractive_force(self, time_s: Floats, speed_kph: Floats) -> Floats:
        """f0 + f1 v + f2 v² + m dv/dt at the wheels, in N; zero at a standstill."""
        coefficients = self.road_load
        if coefficients is None:
            rolling_resistance = self.mass_kg * _GRAVITY * self.rolling
            drag = _AIR_DENSITY * self.drag_area_m2 / 2 / 3.6**2
            coefficients = (rolling_resistance, 0, drag)
        road_load = np.polynomial.polynomial.polyval(speed_kph, coefficients)
        speed = speed_kph / 3.6
        inertia = self.mass_kg * (1 + self.rotating_mass) * np.gradient(speed, time_s)
        return np.where(speed > 0, road_load + inertia, 0.0)
