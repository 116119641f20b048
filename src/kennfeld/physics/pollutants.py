"""Rates at which nitric oxide and soot form."""

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

_NITROGEN = 0.74  # mole share in burnt gas


def zeldovich(pressure: Array, temperature: Array, oxygen: Array) -> tuple[Array, Array]:
    """Thermal nitric oxide in burnt gas that holds the mole share `oxygen`.

    Returns:
        Its mole share at equilibrium, and the rate in 1/s at which it approaches that from zero.
    """
    xp = namespace(pressure, temperature, oxygen)
    moles_per_cm3 = pressure / (8.314e6 * temperature)
    equilibrium = xp.sqrt(20.3 * oxygen * _NITROGEN) * xp.exp(-10_825 / temperature)
    # The initial rate, 6e16 exp(-69090 / T) sqrt([O2] / T) [N2], over the equilibrium: oxygen cancels.
    rate = 6e16 * xp.sqrt(_NITROGEN / 20.3 * moles_per_cm3 / temperature) * xp.exp(-58_265 / temperature)
    return equilibrium, rate


def hiroyasu(pressure: Array, temperature: Array, oxygen: Array) -> tuple[Array, Array]:
    """Hiroyasu's two soot rates, each 1 at 100 bar, 2000 K and 10% oxygen.

    Returns:
        Formation per unit of fuel, and oxidation per unit of soot. Their scales belong to an engine.
    """
    xp = namespace(pressure, temperature, oxygen)
    squeeze, chill = xp.log(pressure / 100e5), 1 / temperature - 1 / 2000
    return xp.exp(0.5 * squeeze - 6290 * chill), oxygen / 0.1 * xp.exp(1.8 * squeeze - 7045 * chill)
