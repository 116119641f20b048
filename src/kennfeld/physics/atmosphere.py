"""The International Standard Atmosphere."""

from kennfeld.core.arrays import Array

SEA_LEVEL_PRESSURE = 101_325.0  # Pa
SEA_LEVEL_TEMPERATURE = 288.15  # K
_LAPSE_RATE = 0.0065  # K/m
_PRESSURE_EXPONENT = 5.25588  # gravity over the lapse rate and air's gas constant


def standard_atmosphere(altitude: Array) -> tuple[Array, Array]:
    """Pressure in Pa and temperature in K at an altitude in m, up to 11 km.

    Args:
        altitude: Above sea level, in m.

    Returns:
        The pressure and the temperature.

    Example:
        >>> pressure, temperature = standard_atmosphere(2000)
        >>> round(pressure), round(temperature, 2)
        (79495, 275.15)
    """
    temperature = SEA_LEVEL_TEMPERATURE - _LAPSE_RATE * altitude
    pressure = SEA_LEVEL_PRESSURE * (temperature / SEA_LEVEL_TEMPERATURE) ** _PRESSURE_EXPONENT
    return pressure, temperature
