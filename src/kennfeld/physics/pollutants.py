"""Rates at which nitric oxide and soot form."""

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

_NITROGEN = 0.74  # mole share in burnt gas


def zeldovich(pressure: Array, temperature: Array, oxygen: Array) -> tuple[Array, Array]:
    """Thermal nitric oxide in burnt gas that holds the mole share `oxygen`.

    Args:
        pressure: In Pa.
        temperature: Of the burnt gas, in K.
        oxygen: Its mole share of O2.

    Returns:
        Its mole share at equilibrium, and the rate in 1/s at which it approaches that from zero.

    Example:
        >>> equilibrium, rate = zeldovich(50e5, 2500, oxygen=0.02)
        >>> round(1e6 * float(equilibrium), -2)  # ppm
        7200.0
    """
    xp = namespace(pressure, temperature, oxygen)
    moles_per_cm3 = pressure / (8.314e6 * temperature)
    equilibrium = xp.sqrt(20.3 * oxygen * _NITROGEN) * xp.exp(-10_825 / temperature)
    # The initial rate, 6e16 exp(-69090 / T) sqrt([O2] / T) [N2], over the equilibrium: oxygen cancels.
    rate = 6e16 * xp.sqrt(_NITROGEN / 20.3 * moles_per_cm3 / temperature) * xp.exp(-58_265 / temperature)
    return equilibrium, rate


def hiroyasu(pressure: Array, temperature: Array, oxygen: Array) -> tuple[Array, Array]:
    """Hiroyasu's two soot rates, each 1 at 100 bar, 2000 K and 10% oxygen.

    Formation grows as p^0.5 exp(-6290 K / T), and oxidation as oxygen p^1.8 exp(-7045 K / T).

    Args:
        pressure: In Pa.
        temperature: In K.
        oxygen: The mole share of O2.

    Returns:
        Formation per unit of fuel, and oxidation per unit of soot. Their scales belong to an engine.

    Example:
        >>> formation, oxidation = hiroyasu(100e5, 2000, oxygen=0.05)
        >>> float(formation), float(oxidation)
        (1.0, 0.5)
    """
    xp = namespace(pressure, temperature, oxygen)
    log_pressure = xp.log(pressure / 100e5)
    inverse_temperature = 1 / temperature - 1 / 2000
    formation = xp.exp(0.5 * log_pressure - 6290 * inverse_temperature)
    oxidation = oxygen / 0.1 * xp.exp(1.8 * log_pressure - 7045 * inverse_temperature)
    return formation, oxidation
