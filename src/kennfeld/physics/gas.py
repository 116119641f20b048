"""Ideal gases whose heat capacity rises with temperature.

The rise is that of a harmonic oscillator (Einstein's function). With the vibration temperature Θ, a
molecule holds n = 1 / (exp(Θ / T) - 1) quanta, and

    cv(T) = cold + vibration (Θ / T)² n (n + 1)
    h(T) = (cold + constant) T + vibration Θ n, less its value at 298.15 K

All gases share one Θ, so a mixture is the sum of three numbers and costs one exponential. From 300 to
2500 K the heat capacities of air and products are within 1.5% of the JANAF tables. Dissociation is left out.
"""

import math
from typing import NamedTuple

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

REFERENCE_TEMPERATURE = 298.15  # K; heating values are stated here, so enthalpy is zero here
_VIBRATION_TEMPERATURE = 3100.0  # K
_REFERENCE_VIBRATION = _VIBRATION_TEMPERATURE / math.expm1(_VIBRATION_TEMPERATURE / REFERENCE_TEMPERATURE)
_OXYGEN_IN_AIR = 0.2315 * 259.8  # J/K: the share of a kilogram of air's gas constant


class Gas(NamedTuple):
    """An amount of gas. Each field is in J/K, so the constants below are for one kilogram.

    Attributes:
        constant: Mass times specific gas constant: `p V = constant T`.
        cold: Heat capacity at constant volume with vibration frozen.
        vibration: What vibration adds to that when fully excited. Zero gives a perfect gas.

    Example:
        >>> round(float(AIR.cp(300.0))), round(float(AIR.times(2).gamma(300.0)), 2)
        (1006, 1.4)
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
        for _ in range(2):  # Newton's method
            temperature = temperature + (enthalpy - self.enthalpy(temperature)) / self.cp(temperature)
        return temperature


AIR = Gas(constant=287.05, cold=717.6, vibration=301.0)
PRODUCTS = Gas(constant=290.7, cold=797.0, vibration=424.0)  # of a hydrocarbon burnt in just enough air
FUEL_VAPOUR = Gas(constant=80.0, cold=1900.0, vibration=4000.0)  # a petrol-like alkane, up to 900 K


def burnt_gas(air: Array, fuel: Array, stoichiometric_ratio: Array, missing_air: Array = 0.0) -> Gas:
    """What `fuel` kg burnt in `air` kg become.

    Args:
        air: Its mass in kg.
        fuel: Its mass in kg.
        stoichiometric_ratio: The kg of air that one kg of fuel needs.
        missing_air: The air in kg that the fuel lacked. The carbon monoxide and hydrogen that remain
            are as many molecules as the products would have been, from less oxygen.

    Returns:
        The products, together with the air that is left over.

    Example:
        >>> exhaust = burnt_gas(air=14.5, fuel=1.0, stoichiometric_ratio=14.5)
        >>> round(exhaust.constant / 15.5, 1)  # J/(kg K)
        290.7
    """
    needed = fuel * stoichiometric_ratio
    gas = PRODUCTS.times(fuel + needed).plus(AIR.times(air - needed))
    return gas._replace(constant=gas.constant + _OXYGEN_IN_AIR * missing_air)


def _quanta(temperature: Array) -> Array:
    """Mean number of vibrational quanta in a molecule."""
    return 1 / (namespace(temperature).exp(_VIBRATION_TEMPERATURE / temperature) - 1)
