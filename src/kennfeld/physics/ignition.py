"""How fast a charge ignites and burns: the standard correlations, in SI units."""

import math

from kennfeld.core.arrays import Array
from kennfeld.physics.atmosphere import SEA_LEVEL_PRESSURE
from kennfeld.physics.namespace import namespace


def flame_speed(pressure: Array, temperature: Array, equivalence: Array, dilution: Array) -> Array:
    """Laminar flame speed of petrol in m/s, after Metghalchi, Keck and Rhodes.

    Their parabola in the equivalence ratio and their dilution factor turn negative beyond the
    measurements. Exponentials that follow them within the measurements stand in for both.

    Args:
        pressure: In Pa.
        temperature: Of the unburnt gas, in K.
        equivalence: The equivalence ratio, 1 / lambda.
        dilution: Mass share of burnt gas in the charge.

    Returns:
        The speed in m/s.

    Example:
        >>> round(float(flame_speed(101_325, 298, equivalence=1.21, dilution=0)), 3)
        0.305
    """
    xp = namespace(pressure, temperature, equivalence, dilution)
    at_room = 0.305 * xp.exp(-2.1 * (equivalence - 1.21) ** 2 - 4.5 * dilution)
    by_temperature = (temperature / 298) ** (2.4 - 0.271 * equivalence**3.51)
    by_pressure = (pressure / SEA_LEVEL_PRESSURE) ** (-0.357 + 0.14 * equivalence**2.77)
    return at_room * by_temperature * by_pressure


def autoignition_time(pressure: Array, temperature: Array, octane: Array) -> Array:
    """Douaud and Eyzat's induction time of end gas in s. Knock sets in when `∫ dt / time` reaches 1.

        time = 17.68 ms (octane / 100)^3.402 (p / 1 atm)^-1.7 exp(3800 K / T)

    Args:
        pressure: In Pa.
        temperature: Of the end gas, in K.
        octane: The fuel's octane number.

    Returns:
        The time in s.

    Example:
        >>> round(1000 * float(autoignition_time(40e5, 850, octane=95)), 1)  # ms
        2.5
    """
    xp = namespace(pressure, temperature, octane)
    by_state = xp.exp(3800 / temperature - 1.7 * xp.log(pressure / SEA_LEVEL_PRESSURE))
    return 17.68e-3 * (octane / 100) ** 3.402 * by_state


def ignition_delay(pressure: Array, temperature: Array, piston_speed: Array, cetane: Array) -> Array:
    """Hardenberg and Hase's diesel ignition delay in rad. It is NaN below 12.4 bar, where nothing ignites.

    With the pressure p in bar and the activation energy E = 618,840 J/mol / (cetane + 25), it is

        (0.36 + 0.22 piston_speed) exp(E (1 / (R T) - 1 / 17,190) + (21.2 / (p - 12.4))^0.63) degrees

    Args:
        pressure: Of the charge at top dead centre, in Pa.
        temperature: Likewise, in K.
        piston_speed: Its mean, in m/s.
        cetane: The fuel's cetane number.

    Returns:
        The crank angle from injection to the start of combustion, in rad.

    Example:
        >>> round(math.degrees(ignition_delay(50e5, 900, piston_speed=8, cetane=50)), 1)
        7.9
    """
    xp = namespace(pressure, temperature, piston_speed, cetane)
    activation = 618_840 / (cetane + 25)
    excess_bar = xp.where(pressure > 12.4e5, pressure / 1e5 - 12.4, xp.nan)
    exponent = activation * (1 / (8.314 * temperature) - 1 / 17_190) + (21.2 / excess_bar) ** 0.63
    return math.pi / 180 * (0.36 + 0.22 * piston_speed) * xp.exp(exponent)
