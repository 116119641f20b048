"""Wall heat and friction."""

from pydantic import Field

from kennfeld.core.arrays import Array
from kennfeld.core.settings import Settings
from kennfeld.physics.namespace import namespace


def woschni(bore: Array, pressure: Array, temperature: Array, piston_speed: Array, rise: Array) -> Array:
    """Woschni's heat transfer coefficient for the closed cylinder, in W/(m² K).

    Args:
        rise: Pressure above the motored one, times displacement, over the charge's `m R`; in K.
    """
    xp = namespace(bore, pressure, temperature, piston_speed, rise)
    gas_speed = 2.28 * piston_speed + 3.24e-3 * rise
    # p^0.8 w^0.8 T^-0.55 with a single logarithm: this is the innermost line of a cycle simulation.
    flux = xp.exp(0.8 * xp.log(pressure / 1000 * gas_speed / temperature))
    return 3.26 * bore**-0.2 * flux * xp.sqrt(xp.sqrt(temperature))


class Friction(Settings):
    """Chen and Flynn's friction mean effective pressure, accessories included.

    Attributes:
        constant_bar: The part that depends on nothing.
        peak_pressure_share: The share of peak cylinder pressure that is added.
        linear_bar: The part proportional to mean piston speed, at 10 m/s.
        quadratic_bar: The part proportional to its square, at 10 m/s.
    """

    constant_bar: float = Field(ge=0)
    peak_pressure_share: float = Field(ge=0)
    linear_bar: float = Field(ge=0)
    quadratic_bar: float = Field(ge=0)

    def mean_pressure(self, peak_pressure: Array, piston_speed: Array) -> Array:
        """In Pa."""
        pace = piston_speed / 10
        by_speed = self.constant_bar + self.linear_bar * pace + self.quadratic_bar * pace**2
        return 1e5 * by_speed + self.peak_pressure_share * peak_pressure
