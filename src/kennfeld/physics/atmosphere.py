"""The International Standard Atmosphere."""

from kennfeld.core.arrays import Array

SEA_LEVEL_PRESSURE = 101_325.0  # Pa


def standard_atmosphere(altitude: Array) -> tuple[Array, Array]:
    """Pressure in Pa and temperature in K at an altitude in m, up to 11 km."""
    temperature = 288.15 - 0.0065 * altitude
    return SEA_LEVEL_PRESSURE * (temperature / 288.15) ** 5.25588, temperature
