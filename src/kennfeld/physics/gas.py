"""Ideal gases whose heat capacity rises with temperature.

The rise is that of a harmonic oscillator (Einstein's function). All gases share one vibration
temperature, so a mixture is the sum of three numbers and costs one exponential. From 300 to 2500 K the
heat capacities of air and products are within 1.5% of the JANAF tables. Dissociation is left out.
"""

import math
from typing import NamedTuple

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

REFERENCE_TEMPERATURE = 298.15  # K; heating values are stated here, so enthalpy is zero here
_VIBRATION_TEMPERATURE = 3100.0
_REFERENCE_VIBRATION = _VIBRATION_TEMPERATURE / math.expm1(_VIBRATION_TEMPERATURE / REFERENCE_TEMPERATURE)
_OXYGEN_IN_AIR = 0.2315 * 259.8  # J/K: the share of a kilogram of air's gas constant


class Gas(NamedTuple):
    """An amount of gas. Each field is in J/K, so the constants below are for one kilogram.

    Attributes:
        constant: Mass times specific gas constant: `p V = constant T`.
        cold: Heat capacity at constant volume with vibration frozen.
        vibration: What vibration adds to that when fully excited. Zero gives a perfect gas.
    """

    constant: Array
    cold: Array
    vibration: Array

    def times(self, factor: Array) -> "Gas":
        """`factor` times as much."""
        return Gas(*(factor * part for part in self))

    def plus(self, other: "Gas") -> "Gas":
        """The mixture of both."""
        return Gas(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def cv(self, temperature: Array) -> Array:
        """Heat capacity at constant volume in J/K."""
        quanta = _quanta(temperature)
        excited = (_VIBRATION_TEMPERATURE / temperature) ** 2 * quanta * (quanta + 1)
        return self.cold + self.vibration * excited

    def cp(self, temperature: Array) -> Array:
        """Heat capacity at constant pressure in J/K."""
        return self.cv(temperature) + self.constant

    def gamma(self, temperature: Array) -> Array:
        """Ratio of the heat capacities."""
        return 1 + self.constant / self.cv(temperature)

    def enthalpy(self, temperature: Array) -> Array:
        """Sensible enthalpy in J, from 298.15 K."""
        vibrating = _VIBRATION_TEMPERATURE * _quanta(temperature) - _REFERENCE_VIBRATION
        frozen = (self.cold + self.constant) * (temperature - REFERENCE_TEMPERATURE)
        return frozen + self.vibration * vibrating

    def energy(self, temperature: Array) -> Array:
        """Sensible internal energy in J, on the same datum as the enthalpy."""
        return self.enthalpy(temperature) - self.constant * temperature

    def temperature(self, enthalpy: Array) -> Array:
        """The temperature in K at which the gas has this enthalpy, to within 0.01 K."""
        temperature = REFERENCE_TEMPERATURE + enthalpy / self.cp(900.0)
        for _ in range(2):
            temperature = temperature + (enthalpy - self.enthalpy(temperature)) / self.cp(temperature)
        return temperature


AIR = Gas(287.05, 717.6, 301.0)
PRODUCTS = Gas(290.7, 797.0, 424.0)  # of a hydrocarbon burnt in just enough air
FUEL_VAPOUR = Gas(80.0, 1900.0, 4000.0)  # a petrol-like alkane, up to 900 K


def burnt_gas(air: Array, fuel: Array, stoichiometric_ratio: Array, missing_air: Array = 0.0) -> Gas:
    """What `fuel` kg burnt in `air` kg become.

    Args:
        missing_air: The air in kg that the fuel lacked. The carbon monoxide and hydrogen that remain
            are as many molecules as the products would have been, from less oxygen.
    """
    needed = fuel * stoichiometric_ratio
    gas = PRODUCTS.times(fuel + needed).plus(AIR.times(air - needed))
    return gas._replace(constant=gas.constant + _OXYGEN_IN_AIR * missing_air)


def _quanta(temperature: Array) -> Array:
    """Mean number of vibrational quanta in a molecule."""
    return 1 / (namespace(temperature).exp(_VIBRATION_TEMPERATURE / temperature) - 1)
