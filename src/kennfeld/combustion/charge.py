"""The state of the charge that the physics models start from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.combustion.roles import Sensors
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.models.base.training import Training
from kennfeld.physics import AIR, Cylinder

_NEEDED = (("speed",), ("injection_btdc", "injection_atdc"), ("fuel", "fuel_flow"),
           ("intake_pressure",), ("intake_temp",))  # fmt: skip
_ACTUATORS = ("vane", "egr", "exhaust_flap")
_OPTIONAL = ("charge_flow", "air_flow", "excess_air", "exhaust_pressure", "exhaust_temp", *_ACTUATORS)
_DENSITY = ("speed", "intake_pressure", "intake_temp")
_LEAST_RATIO = 0.02  # of a typical value; powers and logarithms need a positive one


class EngineData(Cylinder):
    """What the physics models must know of a four-stroke engine. Angles are after firing top dead centre."""

    cylinders: PositiveInt
    intake_closes_deg: float = Field(default=-140.0, ge=-180, le=-60)
    exhaust_opens_deg: float = Field(default=130.0, ge=70, le=180)
    volumetric_efficiency: float = Field(default=0.9, ge=0.3, le=1.3)
    heating_value_mj_kg: float = Field(default=42.8, ge=10, le=125)
    stoichiometric_ratio: float = Field(default=14.5, ge=3, le=40)
    n_compression: float = Field(default=1.35, ge=1.1, le=1.45)
    n_expansion: float = Field(default=1.3, ge=1.1, le=1.45)


class Conditions(NamedTuple):
    """In SI units, with masses for one cylinder and cycle. All are positive."""

    speed: Array
    pressure: Array
    temperature: Array
    fuel: Array
    charge: Array
    equivalence: Array
    exhaust_temperature: Array


class Point(NamedTuple):
    """Operating points.

    Attributes:
        ratio: The conditions over their typical values, which keeps the constants near 1.
        injection: In degrees after top dead centre.
        actuators: The product of the air path's actuators, each over its largest value.
        pumping: Exhaust less intake pressure in Pa.
    """

    engine: EngineData
    at: Conditions
    ratio: Conditions
    injection: Array
    actuators: Array
    pumping: Array


@stored("combustion.intake")
@dataclass(frozen=True, eq=False)
class Intake:
    """From coded inputs to a `Point`.

    Attributes:
        engine: The values of `EngineData`, by name.
        typical: The median of each of `Conditions` in the training rows.
    """

    sensors: Sensors
    engine: tuple[tuple[str, float], ...]
    typical: Floats

    @classmethod
    def of(cls, training: Training, positions: dict[str, int], engine: EngineData) -> "Intake":
        """Raises for a role that is missing, or whose values are implausible."""
        roles = []
        for either in _NEEDED:
            if not (filled := [role for role in either if role in positions]):
                raise InputError(
                    f"the physics model needs the role {' or '.join(either)}; "
                    'name its input in roles, or use family = "hybrid"'
                )
            roles.append(filled[0])
        sensors = Sensors.of(training, positions, [*roles, *_OPTIONAL])
        intake = cls(sensors, tuple(engine.model_dump().items()), np.full(len(Conditions._fields), 1e-12))
        conditions = intake.point(training.boundary.code(training.x)).at
        typical = Conditions(*np.median(conditions, axis=1))
        if not 0.03 <= typical.equivalence <= 2:
            raise InputError(
                f"fuel and air give a lambda of {1 / typical.equivalence:.3g}; check their units, the "
                "engine's size, and that fuel is for one cylinder and cycle"
            )
        return replace(intake, typical=np.array(typical))

    def point(self, x: Array) -> Point:
        """The conditions at coded inputs."""
        xp, read = x.__array_namespace__(), self.sensors.read(x)
        engine = EngineData.model_construct(None, **dict(self.engine))
        least = Conditions(*(_LEAST_RATIO * self.typical[at] for at in range(len(Conditions._fields))))
        speed, temperature = xp.maximum(read["speed"], least.speed), xp.maximum(read["intake_temp"], 100.0)
        pressure, firings = read["intake_pressure"], speed * engine.cylinders / 2
        fuel = read["fuel"] if "fuel" in read else read["fuel_flow"] / firings
        filled = engine.volumetric_efficiency * engine.displacement * pressure / (AIR.constant * temperature)
        charge = read["charge_flow"] / firings if "charge_flow" in read else filled
        air = xp.maximum(read["air_flow"] / firings if "air_flow" in read else charge, least.charge)
        equivalence = engine.stoichiometric_ratio * fuel / air
        if "excess_air" in read:
            equivalence = 1 / xp.maximum(read["excess_air"], 0.1)
        exhaust = read.get("exhaust_temp", 700 + 0 * speed)
        raw = speed, pressure, temperature, fuel, charge, equivalence, exhaust
        at = Conditions(*(xp.maximum(value, floor) for value, floor in zip(raw, least, strict=True)))
        ratio = Conditions(*(value * _LEAST_RATIO / floor for value, floor in zip(at, least, strict=True)))
        actuators = 0 * speed + any(role in read for role in _ACTUATORS)
        for place, role in enumerate(self.sensors.roles):
            if role in _ACTUATORS:
                actuators = (
                    actuators * read[role] / (self.sensors.gains[place] + abs(self.sensors.offsets[place]))
                )
        pumping = read.get("exhaust_pressure", pressure) - pressure
        return Point(engine, at, ratio, read["injection"], actuators, pumping)


@stored("combustion.charge_flow")
@dataclass(frozen=True, eq=False)
class ChargeFlow:
    """Speed times intake density, as a further input of a network. Its scale needs no geometry."""

    sensors: Sensors
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, training: Training, positions: dict[str, int]) -> "ChargeFlow | None":
        """None where the flow is an input already, or cannot be worked out."""
        if "charge_flow" in positions or not all(role in positions for role in _DENSITY):
            return None
        raw = cls(Sensors.of(training, positions, _DENSITY))
        flow = raw.coded(training.boundary.code(training.x))
        return (
            replace(raw, centre=float(flow.mean()), scale=float(np.ptp(flow) / 2)) if np.ptp(flow) else None
        )

    def coded(self, x: Array) -> Array:
        """From about -1 to 1."""
        read = self.sensors.read(x)
        return (read["speed"] * read["intake_pressure"] / read["intake_temp"] - self.centre) / self.scale
