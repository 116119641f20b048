"""Correlations for the start of combustion, the burn duration, the Wiebe factor and IMEP.

Quantities under a power are ratios to their typical values, and factors that span decades are held as
logarithms. The constants `c` have the shape (constants, sets, 1), so many sets are evaluated at once.
Some act only together, such as d1 + d11 and d5 / d6. The prior of the fit decides between those.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kennfeld.combustion.correlations.charge import OperatingPoint
from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

_ELECTRIC_DELAY_DEG = 1.0
_TYPICAL_DELAY_DEG = 10.0
_TYPICAL_DURATION_DEG = 40.0
_CV = 900.0  # J/(kg K), a mean over the cycle
_REGRESSOR_SIZE = 19  # constants G1 to G19, for each constant of the cycle


class BoundedConstant(NamedTuple):
    """A constant to be fitted."""

    name: str
    start: float
    low: float
    high: float


class Equation(NamedTuple):
    """`evaluate(c, point, *earlier)`, where the earlier results are the SOC and the burn duration."""

    title: str
    unknowns: tuple[BoundedConstant, ...]
    evaluate: Callable[..., Array]


def start_of_combustion(c: Array, point: OperatingPoint, *, printed: bool) -> Array:
    """In degrees: the injection plus an electric, a chemical and a physical delay.

    The chemical delay comes from three Arrhenius times in ms, each `exp(ln c + powers + activation)`. Two
    reactions in series compete with the third: `1 / delay = 1 / (first + second) + 1 / third`. The
    `printed` form takes that sum of inverses itself as the delay in degrees.
    """
    xp = namespace(c, point.injection)
    ratio = point.ratio
    c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13, c14, c15 = (c[at] for at in range(15))
    pressure = xp.log(ratio.pressure)
    mixture = xp.log(ratio.equivalence)
    arrhenius = 1 / ratio.temperature - 1
    first = xp.exp(c1 + c3 * mixture + c2 * pressure + c10 * arrhenius)
    second = xp.exp(c4 + c5 * xp.log(ratio.temperature) + c6 * pressure + c11 * arrhenius)
    third = xp.exp(c7 + c8 * mixture + c9 * pressure + c12 * arrhenius)
    rates = 1 / (first + second) + 1 / third
    chemical = rates if printed else 0.36 * point.at.speed / rates  # 0.36 deg a ms at 1 revolution a second
    physical = c13 * point.at.pressure / 1e5 + c14 * point.engine.piston_speed(point.at.speed) + c15
    return point.injection + _ELECTRIC_DELAY_DEG + chemical + physical


def burn_duration(c: Array, point: OperatingPoint, soc: Array) -> Array:
    """In degrees: the sum of terms for mixing, timing, the mixture and the air path's actuators.

    The temperature at top dead centre is taken as proportional to the intake's.
    """
    xp = namespace(c, soc)
    ratio = point.ratio
    phi = point.at.equivalence
    d1, d2, d3, d4, d5, d6, d7, d8, d9, d10, d11, d12, d13, d14, d15, d16, d17 = (c[at] for at in range(17))
    flows = d3 * xp.log(ratio.fuel * ratio.speed) + d4 * xp.log(ratio.charge * ratio.speed)
    heat = -d5 / d6 * (1 / ratio.exhaust_temperature - 1) - xp.log(ratio.exhaust_temperature)
    mixing = xp.exp(d7 * (d2 + xp.log(ratio.temperature) + (flows + heat) / 2))
    timing = (d8 * soc * phi) ** 2 + d9 * point.injection + (d10 * soc * point.injection) ** 2
    mixture = d12 * phi + d13 * ratio.equivalence**d14 + d15 * ratio.temperature * ratio.equivalence**-d16
    return d1 + mixing + timing + d11 + mixture + d17 * point.actuators


def wiebe_factor(c: Array, point: OperatingPoint, soc: Array, duration: Array) -> Array:
    """The share of the burn duration from the start of combustion to a burn angle.

    Fuel that is injected during the ignition delay burns premixed, and fast. Its share grows with the delay
    over the length of the injection, which in degrees is proportional to fuel times speed. The factor is
    a quadratic in that ratio, plus a term for each of the conditions and for the duration.
    """
    xp = namespace(c, soc)
    ratio = point.ratio
    delay = (soc - point.injection) / _TYPICAL_DELAY_DEG
    premixed = xp.tanh(delay / (2 * ratio.fuel * ratio.speed))  # like a share, it cannot exceed 1
    factor = c[0] + c[1] * premixed + c[2] * premixed**2
    conditions = (ratio.speed, ratio.fuel, ratio.equivalence, ratio.pressure, ratio.temperature)
    for at, condition in enumerate(conditions):
        factor = factor + c[3 + at] * xp.log(condition)
    return factor + c[8] * duration / _TYPICAL_DURATION_DEG


def cycle_constants(c: Array, point: OperatingPoint) -> list[Array]:
    """C1, a0, a1 and a2: as they are, or each regressed on the operating point with 19 constants G.

    The regressor is `G1 (G3 z1^G4 + G5 z2^G6 + ... + G13 z6^G14)^G2`. Its variables z are the speed, the
    equivalence ratio, the charge flow, fuel over charge, the fuel flow, and a product of their powers.
    """
    are_plain_constants = c.shape[0] < _REGRESSOR_SIZE
    if are_plain_constants:
        return [c[at] for at in range(4)]
    xp = namespace(c, point.injection)
    # All of these are logarithms.
    speed = xp.log(point.ratio.speed)
    phi = xp.log(point.ratio.equivalence)
    charge = xp.log(point.ratio.charge) + speed
    fuel = xp.log(point.ratio.fuel) + speed
    constants = []
    for first in range(0, 4 * _REGRESSOR_SIZE, _REGRESSOR_SIZE):
        g = {at + 1: c[first + at] for at in range(_REGRESSOR_SIZE)}
        product = g[15] * charge + g[16] * phi + g[17] * speed + g[18] * (fuel - charge) + g[19] * fuel
        logs = [speed, phi, charge, fuel - charge, fuel, product]
        total = sum(g[3 + 2 * at] * xp.exp(g[4 + 2 * at] * log) for at, log in enumerate(logs))
        constants.append(g[1] * total ** g[2])
    return constants


def cycle_terms(point: OperatingPoint, soc: Array, duration: Array) -> tuple[Array, Array]:
    """In Pa: the mean pressure without combustion, and what the whole adiabatic temperature rise adds.

    The cycle is polytropic compression to the start of combustion, a temperature rise, and polytropic
    expansion from the end of combustion. By the first law its work is `m cv (T_intake + rise - T_exhaust)`,
    where `T_exhaust = (T_compressed + rise) * expansion`.
    """
    xp = namespace(soc)
    engine = point.engine
    at = point.at

    def volume(degrees: Array) -> Array:
        return engine.volume(math.pi / 180 * degrees)

    opening = engine.exhaust_opens_deg
    compression = volume(engine.intake_closes_deg) / volume(soc)
    compressed = at.temperature * compression ** (engine.n_compression - 1)
    expansion = (volume(xp.minimum(soc + duration, opening)) / volume(opening)) ** (engine.n_expansion - 1)
    rise = 1e6 * engine.heating_value_mj_kg * at.fuel / (_CV * (at.fuel + at.charge))
    capacity = (at.charge + at.fuel) * _CV / engine.displacement
    return capacity * (at.temperature - compressed * expansion), capacity * rise * (1 - expansion)


def mean_pressure(c: Array, point: OperatingPoint, soc: Array, duration: Array) -> Array:
    """IMEP in Pa. The last constant is the share of the manifolds' difference that pumping takes."""
    scale, a0, a1, a2 = cycle_constants(c, point)
    motored, fired = cycle_terms(point, soc, duration)
    return scale * (motored + (a0 + a1 * soc + a2 * soc**2) * fired) - c[-1] * point.pumping


def _regressor(cycle_constant: BoundedConstant) -> tuple[BoundedConstant, ...]:
    """G1 to G19 of one constant of the cycle. They start where the regressor equals its start."""
    # Each is a start, a lower and an upper bound.
    ranges = {1: cycle_constant[1:], 2: (1, -2, 2), 14: (1, -2, 2)}
    ranges |= dict.fromkeys((3, 5, 7, 9, 11, 13), (1 / 6, 0.001, 1))  # weights
    ranges |= dict.fromkeys((4, 6, 8, 10, 12), (0, -3, 3))  # powers
    ranges |= dict.fromkeys((15, 16, 17, 18, 19), (0, -1, 1))  # powers within the product
    return tuple(
        BoundedConstant(f"{cycle_constant.name} G{number}", *ranges[number]) for number in sorted(ranges)
    )


_DELAY = (
    # For each of the three reactions, a factor and two powers.
    BoundedConstant("ln c1", -1, -6, 4),
    BoundedConstant("c2", 0, -6, 6),
    BoundedConstant("c3", 0, -6, 6),
    BoundedConstant("ln c4", -1, -6, 4),
    BoundedConstant("c5", 0, -6, 6),
    BoundedConstant("c6", 0, -6, 6),
    BoundedConstant("ln c7", -1, -6, 4),
    BoundedConstant("c8", 0, -6, 6),
    BoundedConstant("c9", 0, -6, 6),
    # Their activation temperatures, over the typical intake temperature.
    *(BoundedConstant(f"c{number}", 0, -20, 20) for number in (10, 11, 12)),
    # The physical delay in degrees: for each bar, for each m/s of the piston, and a constant.
    BoundedConstant("c13", 0, -5, 5),
    BoundedConstant("c14", 0, -1.5, 1.5),
    BoundedConstant("c15", 0, -15, 15),
)
_DURATION = (
    BoundedConstant("d1", 0, -40, 40),
    # Mixing.
    BoundedConstant("ln d2", 2.5, 0, 4.5),
    BoundedConstant("d3", 0, -6, 6),
    BoundedConstant("d4", 0, -6, 6),
    BoundedConstant("d5", 0, -10, 10),
    BoundedConstant("d6", 1, 0.5, 2),
    BoundedConstant("d7", 1, 0.1, 1.5),
    # Timing.
    BoundedConstant("d8", 0.1, 0, 1),
    BoundedConstant("d9", 0, -2, 2),
    BoundedConstant("d10", 0.003, 0, 0.05),
    BoundedConstant("d11", 0, -40, 40),
    # The mixture.
    BoundedConstant("d12", 0, -80, 80),
    BoundedConstant("d13", 5, -50, 50),
    BoundedConstant("d14", 2, -3, 5),
    BoundedConstant("d15", 5, -50, 50),
    BoundedConstant("d16", 0, -3, 3),
    # The air path's actuators.
    BoundedConstant("d17", 0, -30, 30),
)
_FACTOR = (
    BoundedConstant("k1", 0.5, -3, 4),
    *(BoundedConstant(f"k{number}", 0, -4, 4) for number in (2, 3)),
    *(BoundedConstant(f"k{number}", 0, -1, 1) for number in range(4, 10)),
)
CYCLE = (
    BoundedConstant("C1", 1, 0.3, 2.5),
    BoundedConstant("a0", 1, 0.2, 2.5),
    BoundedConstant("a1", 0, -0.05, 0.05),
    BoundedConstant("a2", 0, -0.003, 0.003),
)
_PUMPING = BoundedConstant("pumping", 1, -0.5, 3)

EQUATIONS = {
    "soc-corrected": Equation("Ignition delay", _DELAY, partial(start_of_combustion, printed=False)),
    "soc-printed": Equation("Ignition delay as printed", _DELAY, partial(start_of_combustion, printed=True)),
    "duration": Equation("Burn duration correlation", _DURATION, burn_duration),
    "factor": Equation("Wiebe factor", _FACTOR, wiebe_factor),
    "imep-constant": Equation("Ideal cycle", (*CYCLE, _PUMPING), mean_pressure),
    "imep-regressor": Equation(
        "Ideal cycle with regressed constants",
        (*(unknown for constant in CYCLE for unknown in _regressor(constant)), _PUMPING),
        mean_pressure,
    ),
}
