"""A turbocharger with a charge-air cooler and low-pressure exhaust gas recirculation."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Turbocharger
from kennfeld.physics import PRODUCTS, standard_atmosphere
from kennfeld.physics.atmosphere import SEA_LEVEL_PRESSURE

_EGR_TEMPERATURE = 400.0  # K, after its cooler


class AirPath(NamedTuple):
    """The air path with its actuators set. Areas are effective ones in m².

    Attributes:
        recirculated: The share of the exhaust that returns.
        inlet: Temperature ahead of the compressor.
        best_flow: The mass flow at which the compressor is most efficient.
    """

    turbo: Turbocharger
    ambient: Array
    recirculated: Array
    inlet: Array
    outlet_area: Array
    nozzle_area: Array
    turbine_efficiency: Array
    best_flow: Array
    cooler: Array

    def respond(self, flow: Array, fuel_flow: Array, hot: Array) -> tuple[Array, Array, Array]:
        """Intake pressure, intake temperature and exhaust pressure, where the turbine drives the compressor.

        Args:
            flow: What the engine takes in, in kg/s.
            hot: Temperature ahead of the turbine.
        """
        exhaust_flow = flow + fuel_flow
        # Stodola's ellipse for the tailpipe and then the turbine: the squares of the pressures add up.
        push = exhaust_flow**2 * PRODUCTS.constant * hot
        behind = self.ambient**2 + push / self.outlet_area**2
        ahead = behind + push / self.nozzle_area**2
        drop = self.turbine_efficiency * hot * (1 - jnp.exp(0.13 * jnp.log(behind / ahead)))
        rise = drop * 1.1 * exhaust_flow / flow  # exhaust has 1.1 times the heat capacity of air
        efficiency = self.turbo.compressor_efficiency / (1 + 0.4 * (flow / self.best_flow - 1) ** 2)
        ratio, delivered = 1 + efficiency * rise / self.inlet, self.inlet + rise
        cooled = delivered + self.cooler * (self.turbo.coolant_temperature_k - delivered)
        return self.ambient * ratio**3 * jnp.sqrt(ratio), cooled, jnp.sqrt(ahead)


def air_path(turbo: Turbocharger, point: Mapping[str, Array]) -> AirPath:
    """The air path at these settings of the actuators."""
    ambient, outside = standard_atmosphere(point["altitude"])
    valve = 1e-4 * turbo.egr_area_cm2 * point["egr"] / 100
    tailpipe = 1e-4 * turbo.tailpipe_area_cm2 * (1 - point["exhaust_flap"] / 100)
    recirculated = valve / (valve + tailpipe)  # two orifices under one pressure drop
    inlet = outside + recirculated * (_EGR_TEMPERATURE - outside)
    closing = point["vane"] / 100 - 0.5
    correction = ambient / SEA_LEVEL_PRESSURE * jnp.sqrt(288.15 / inlet)
    return AirPath(
        turbo=turbo,
        ambient=ambient,
        recirculated=recirculated,
        inlet=inlet,
        outlet_area=valve + tailpipe,
        nozzle_area=1e-4 * turbo.turbine_area_cm2 * turbo.vane_authority**-closing,
        turbine_efficiency=turbo.turbine_efficiency * (1 - 0.6 * closing**2),
        best_flow=turbo.compressor_flow_kg_s * point["compressor"] * correction,
        cooler=point["cooler"] / 100,
    )
