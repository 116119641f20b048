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

# Each entry lists roles of which one must be filled.
_NEEDED = (
    ("speed",),
    ("injection_btdc", "injection_atdc"),
    ("fuel", "fuel_flow"),
    ("intake_pressure",),
    ("intake_temp",),
)
_ACTUATORS = ("vane", "egr", "exhaust_flap")
_OPTIONAL = ("charge_flow", "air_flow", "excess_air", "exhaust_pressure", "exhaust_temp", *_ACTUATORS)
_DENSITY = ("speed", "intake_pressure", "intake_temp")

MIN_RATIO = 0.02  # of a typical value; powers and logarithms need a positive one
MIN_TEMPERATURE_K = 100.0
MIN_EXCESS_AIR = 0.1
DEFAULT_EXHAUST_TEMPERATURE_K = 700


class EngineData(Cylinder):
    """What the physics models must know of a four-stroke engine. Angles are after firing top dead centre.

    Attributes:
        cylinders: How many the engine has.
        intake_closes_deg: Where compression begins.
        exhaust_opens_deg: Where expansion ends.
        volumetric_efficiency: Gives the charge from the intake's density, where no flow is measured.
        heating_value_mj_kg: The fuel's lower heating value.
        stoichiometric_ratio: The mass of air that burns a unit mass of fuel.
        n_compression: The polytropic index of compression.
        n_expansion: The polytropic index of expansion.

    Example:
        >>> engine = EngineData(bore_mm=81, stroke_mm=95.5, rod_mm=144, compression_ratio=16.5, cylinders=4)
        >>> round(1e3 * engine.cylinders * engine.displacement, 2)  # litres
        1.97
    """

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


class OperatingPoint(NamedTuple):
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
    """From coded inputs to an `OperatingPoint`.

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
            filled = [role for role in either if role in positions]
            if not filled:
                raise InputError(
                    f"the physics model needs the role {' or '.join(either)}",
                    remedy='name its input in roles, or use family = "hybrid"',
                )
            roles.append(filled[0])
        sensors = Sensors.of(training, positions, [*roles, *_OPTIONAL])
        # The typical values set the floors of the conditions, so they are found without floors.
        intake = cls(sensors, tuple(engine.model_dump().items()), np.full(len(Conditions._fields), 1e-12))
        conditions = intake.point(training.coded).at
        typical = Conditions(*np.median(conditions, axis=1))
        if not 0.03 <= typical.equivalence <= 2:
            raise InputError(
                f"fuel and air give a lambda of {1 / typical.equivalence:.3g}",
                remedy="check their units, the engine's size, and that fuel is for one cylinder and cycle",
            )
        return replace(intake, typical=np.array(typical))

    def point(self, x: Array) -> OperatingPoint:
        """The conditions at coded inputs."""
        xp = x.__array_namespace__()
        readings = self.sensors.read(x)
        engine = EngineData.model_construct(None, **dict(self.engine))
        floors = Conditions(*(MIN_RATIO * self.typical[at] for at in range(len(Conditions._fields))))
        raw = _conditions(readings, engine, floors)
        at = Conditions(*(xp.maximum(value, floor) for value, floor in zip(raw, floors, strict=True)))
        # The typical value is floor / MIN_RATIO.
        ratio = Conditions(*(value * MIN_RATIO / floor for value, floor in zip(at, floors, strict=True)))
        return OperatingPoint(
            engine=engine,
            at=at,
            ratio=ratio,
            injection=readings["injection"],
            actuators=self._actuators(readings, zero=0 * raw.speed),
            pumping=readings.get("exhaust_pressure", raw.pressure) - raw.pressure,
        )

    def _actuators(self, readings: dict[str, Array], zero: Array) -> Array:
        """The product of the actuators, each over its largest value; zero if there are none."""
        sensors = self.sensors
        places = [place for place, role in enumerate(sensors.roles) if role in _ACTUATORS]
        if not places:
            return zero
        product = zero + 1
        for place in places:
            largest = sensors.gains[place] + abs(sensors.offsets[place])
            product = product * readings[sensors.roles[place]] / largest
        return product


def _conditions(readings: dict[str, Array], engine: EngineData, floors: Conditions) -> Conditions:
    """Each quantity from its own sensor, or else estimated. `floors` keep the divisors positive."""
    xp = readings["speed"].__array_namespace__()
    speed = xp.maximum(readings["speed"], floors.speed)
    temperature = xp.maximum(readings["intake_temp"], MIN_TEMPERATURE_K)
    pressure = readings["intake_pressure"]
    firings_per_second = speed * engine.cylinders / 2
    fuel = readings["fuel"] if "fuel" in readings else readings["fuel_flow"] / firings_per_second
    if "charge_flow" in readings:
        charge = readings["charge_flow"] / firings_per_second
    else:
        charge = engine.volumetric_efficiency * engine.displacement * pressure / (AIR.constant * temperature)
    if "excess_air" in readings:
        equivalence = 1 / xp.maximum(readings["excess_air"], MIN_EXCESS_AIR)
    else:
        air = readings["air_flow"] / firings_per_second if "air_flow" in readings else charge
        equivalence = engine.stoichiometric_ratio * fuel / xp.maximum(air, floors.charge)
    return Conditions(
        speed=speed,
        pressure=pressure,
        temperature=temperature,
        fuel=fuel,
        charge=charge,
        equivalence=equivalence,
        exhaust_temperature=readings.get("exhaust_temp", DEFAULT_EXHAUST_TEMPERATURE_K + 0 * speed),
    )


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
        flow = raw.coded(training.coded)
        if not np.ptp(flow):
            return None
        return replace(raw, centre=float(flow.mean()), scale=float(np.ptp(flow) / 2))

    def coded(self, x: Array) -> Array:
        """From about -1 to 1."""
        readings = self.sensors.read(x)
        flow = readings["speed"] * readings["intake_pressure"] / readings["intake_temp"]
        return (flow - self.centre) / self.scale
