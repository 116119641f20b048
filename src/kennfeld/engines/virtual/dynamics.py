"""The constants by which the virtual diesel lags behind its steady state."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.settings import Settings
from kennfeld.engines.virtual.constants import Diesel

_ACTUATOR_LAGS_S = {
    "rail_pressure": 0.3,
    "egr": 0.2,
    "vane": 0.3,
    "exhaust_flap": 0.3,
    "intake_cam": 0.2,
    "exhaust_cam": 0.2,
}


class Sensor(Settings):
    """How a reading follows the true value.

    Attributes:
        delay: The dead time in seconds, such as that of an analyser's sampling line.
        lag: The time constant of a first-order lag, in seconds.
    """

    delay: NonNegativeFloat = 0.0
    lag: NonNegativeFloat = 0.0


_SENSORS = {
    "nox": Sensor(delay=1.0, lag=0.5),
    "soot": Sensor(delay=0.6, lag=0.3),
    "lambda": Sensor(delay=0.1, lag=0.2),
    "exhaust_temp": Sensor(lag=3.0),
    "intake_temp": Sensor(lag=2.0),
}


class Dynamics(Settings):
    """The inertias of a turbodiesel and its bench. The defaults are plausible for 2 L, and fitted to none.

    Attributes:
        turbo_inertia_kg_m2: The rotor's moment of inertia.
        compressor_diameter_mm: The diameter of the compressor's wheel.
        intake_volume_l: The volume from the compressor to the valves. It delays the boost pressure.
        egr_volume_l: The volume from the EGR valve to the cylinders. It delays the recirculated gas.
        wall_time_constant_s: The time constant with which the walls' temperature follows the load.
        wall_resistance_k_kw: By how many kelvins the walls are too cold just after their heat rose by 1 kW.
        min_lambda: The smoke limit. A controller that holds the torque gives no more fuel than this allows.
        actuators: By input, the time constant of its lag in seconds. Others keep their defaults.
        sensors: By output, its `delay` and `lag` in seconds. Others keep their defaults.

    Example:
        >>> Dynamics(sensors={"nox": {"delay": 2.5}}).sensor("nox").delay
        2.5
    """

    turbo_inertia_kg_m2: PositiveFloat = 2e-5
    compressor_diameter_mm: PositiveFloat = 46
    intake_volume_l: PositiveFloat = 6
    egr_volume_l: PositiveFloat = 15
    wall_time_constant_s: PositiveFloat = 8
    wall_resistance_k_kw: float = Field(default=4, ge=0, le=10)
    min_lambda: float = Field(default=1.1, ge=1.01)
    actuators: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    sensors: dict[str, Sensor] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        for name in self.actuators:
            if name not in Diesel.DOMAINS:
                raise InputError(
                    f'"{name}" is not an input', place="actuators", remedy=suggestion(name, Diesel.DOMAINS)
                )
        for name in self.sensors:
            if name not in Diesel.OUTPUTS:
                raise InputError(
                    f'"{name}" is not an output', place="sensors", remedy=suggestion(name, Diesel.OUTPUTS)
                )
        return self

    def actuator_lag(self, name: str) -> float:
        """The time constant of an input, in seconds."""
        return (_ACTUATOR_LAGS_S | self.actuators).get(name, 0.0)

    def sensor(self, name: str) -> Sensor:
        """That of an output."""
        return (_SENSORS | self.sensors).get(name, Sensor())
