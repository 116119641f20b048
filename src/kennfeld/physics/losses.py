"""Wall heat and friction."""

from pydantic import Field

from kennfeld.core.arrays import Array
from kennfeld.core.settings import Settings
from kennfeld.physics.namespace import namespace


def woschni(bore: Array, pressure: Array, temperature: Array, piston_speed: Array, rise: Array) -> Array:
    """Woschni's heat transfer coefficient for the closed cylinder, in W/(m² K).

        h = 3.26 bore^-0.2 (p / 1 kPa)^0.8 T^-0.55 w^0.8,    w = 2.28 piston_speed + 0.00324 rise

    Args:
        bore: In m.
        pressure: In Pa.
        temperature: In K.
        piston_speed: Its mean, in m/s.
        rise: Pressure above the motored one, times displacement, over the charge's `m R`; in K.

    Returns:
        The coefficient in W/(m² K).

    Example:
        >>> round(float(woschni(bore=0.08, pressure=40e5, temperature=900, piston_speed=10, rise=0)), -2)
        1200.0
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

    Example:
        >>> friction = Friction(constant_bar=0.5, peak_pressure_share=0.005, linear_bar=0.4, quadratic_bar=0)
        >>> round(friction.mean_pressure(peak_pressure=60e5, piston_speed=10) / 1e5, 2)
        1.2
    """

    constant_bar: float = Field(ge=0)
    peak_pressure_share: float = Field(ge=0)
    linear_bar: float = Field(ge=0)
    quadratic_bar: float = Field(ge=0)

    def mean_pressure(self, peak_pressure: Array, piston_speed: Array) -> Array:
        """In Pa, at a peak cylinder pressure in Pa and a mean piston speed in m/s."""
        relative_speed = piston_speed / 10
        by_speed = (
            self.constant_bar + self.linear_bar * relative_speed + self.quadratic_bar * relative_speed**2
        )
        return 1e5 * by_speed + self.peak_pressure_share * peak_pressure
