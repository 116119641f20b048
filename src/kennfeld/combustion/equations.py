"""Correlations for the start of combustion, the burn duration and IMEP, with their constants' bounds.

Quantities under a power are ratios to their typical values, and factors that span decades are held as
logarithms. The constants `c` have the shape (constants, sets, 1), so many sets are evaluated at once.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kennfeld.combustion.charge import Point
from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

_ELECTRIC_DELAY_DEG = 1.0
_CV = 900.0  # J/(kg K), a mean over the cycle


class Unknown(NamedTuple):
    """A constant to be fitted."""

    name: str
    start: float
    low: float
    high: float


class Equation(NamedTuple):
    """`evaluate(c, point, *earlier)`, where the earlier results are the SOC and the burn duration."""

    title: str
    unknowns: tuple[Unknown, ...]
    evaluate: Callable[..., Array]


def start_of_combustion(c: Array, point: Point, *, printed: bool) -> Array:
    """In degrees. Two reactions in series compete with a third; the printed form adds their inverses."""
    xp, ratio = namespace(c, point.injection), point.ratio
    c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13, c14, c15 = (c[at] for at in range(15))
    pressure, mixture, chill = xp.log(ratio.pressure), xp.log(ratio.equivalence), 1 / ratio.temperature - 1
    first = xp.exp(c1 + c3 * mixture + c2 * pressure + c10 * chill)
    second = xp.exp(c4 + c5 * xp.log(ratio.temperature) + c6 * pressure + c11 * chill)
    third = xp.exp(c7 + c8 * mixture + c9 * pressure + c12 * chill)
    rates = 1 / (first + second) + 1 / third
    chemical = rates if printed else 0.36 * point.at.speed / rates  # from ms
    physical = c13 * point.at.pressure / 1e5 + c14 * point.engine.piston_speed(point.at.speed) + c15
    return point.injection + _ELECTRIC_DELAY_DEG + chemical + physical


def burn_duration(c: Array, point: Point, soc: Array) -> Array:
    """In degrees. The temperature at top dead centre is in proportion to the intake's."""
    xp, ratio, phi = namespace(c, soc), point.ratio, point.at.equivalence
    d1, d2, d3, d4, d5, d6, d7, d8, d9, d10, d11, d12, d13, d14, d15, d16, d17 = (c[at] for at in range(17))
    flows = d3 * xp.log(ratio.fuel * ratio.speed) + d4 * xp.log(ratio.charge * ratio.speed)
    heat = -d5 / d6 * (1 / ratio.exhaust_temperature - 1) - xp.log(ratio.exhaust_temperature)
    mixing = xp.exp(d7 * (d2 + xp.log(ratio.temperature) + (flows + heat) / 2))
    timing = (d8 * soc * phi) ** 2 + d9 * point.injection + (d10 * soc * point.injection) ** 2
    mixture = d12 * phi + d13 * ratio.equivalence**d14 + d15 * ratio.temperature * ratio.equivalence**-d16
    return d1 + mixing + timing + d11 + mixture + d17 * point.actuators


def cycle_constants(c: Array, point: Point) -> list[Array]:
    """C1, a0, a1 and a2: as they are, or each from its 19 constants and the operating point."""
    if c.shape[0] < 19:
        return [c[at] for at in range(4)]
    xp, ratio = namespace(c, point.injection), point.ratio
    speed, phi = xp.log(ratio.speed), xp.log(ratio.equivalence)
    charge, fuel = xp.log(ratio.charge) + speed, xp.log(ratio.fuel) + speed
    constants = []
    for first in range(0, 76, 19):
        g = {number: c[first + number - 1] for number in range(1, 20)}
        joint = g[15] * charge + g[16] * phi + g[17] * speed + g[18] * (fuel - charge) + g[19] * fuel
        logs = speed, phi, charge, fuel - charge, fuel, joint
        total = sum(g[3 + 2 * at] * xp.exp(g[4 + 2 * at] * log) for at, log in enumerate(logs))
        constants.append(g[1] * total ** g[2])
    return constants


def cycle_terms(point: Point, soc: Array, duration: Array) -> tuple[Array, Array]:
    """In Pa: the mean pressure without combustion, and what the whole adiabatic temperature rise adds."""
    xp, engine, at = namespace(soc), point.engine, point.at

    def volume(degrees: Array) -> Array:
        return engine.volume(math.pi / 180 * degrees)

    opening = engine.exhaust_opens_deg
    compressed = at.temperature * (volume(engine.intake_closes_deg) / volume(soc)) ** (
        engine.n_compression - 1
    )
    expansion = (volume(xp.minimum(soc + duration, opening)) / volume(opening)) ** (engine.n_expansion - 1)
    rise = 1e6 * engine.heating_value_mj_kg * at.fuel / (_CV * (at.fuel + at.charge))
    capacity = (at.charge + at.fuel) * _CV / engine.displacement
    return capacity * (at.temperature - compressed * expansion), capacity * rise * (1 - expansion)


def mean_pressure(c: Array, point: Point, soc: Array, duration: Array) -> Array:
    """IMEP in Pa. The last constant is the share of the manifolds' difference that pumping takes."""
    (scale, a0, a1, a2), (motored, fired) = cycle_constants(c, point), cycle_terms(point, soc, duration)
    return scale * (motored + (a0 + a1 * soc + a2 * soc**2) * fired) - c[-1] * point.pumping


def _delay(level: float) -> tuple[Unknown, ...]:
    factor, power, activation = (level, level - 5, level + 5), (0, -6, 6), (0, -20, 20)
    ranges = [factor, power, power, factor, power, power, factor, power, power, *[activation] * 3]
    ranges += [(0, -5, 5), (0, -1.5, 1.5), (0, -15, 15)]
    return tuple(Unknown(f"{'ln ' * (r is factor)}c{n}", *r) for n, r in enumerate(ranges, 1))


def _regressor(factor: Unknown) -> tuple[Unknown, ...]:
    weight, power = (1 / 6, 0.001, 1), (0, -3, 3)
    ranges = [factor[1:], (1, -2, 2), *[weight, power] * 5, weight, (1, -2, 2), *[(0, -1, 1)] * 5]
    return tuple(Unknown(f"{factor.name} G{n}", *r) for n, r in enumerate(ranges, 1))


_DURATION = (
    Unknown("d1", 0, -40, 40), Unknown("ln d2", 2.5, 0, 4.5), Unknown("d3", 0, -6, 6),
    Unknown("d4", 0, -6, 6), Unknown("d5", 0, -10, 10), Unknown("d6", 1, 0.5, 2),
    Unknown("d7", 1, 0.1, 1.5), Unknown("d8", 0.1, 0, 1), Unknown("d9", 0, -2, 2),
    Unknown("d10", 0.003, 0, 0.05), Unknown("d11", 0, -40, 40), Unknown("d12", 0, -80, 80),
    Unknown("d13", 5, -50, 50), Unknown("d14", 2, -3, 5), Unknown("d15", 5, -50, 50),
    Unknown("d16", 0, -3, 3), Unknown("d17", 0, -30, 30),
)  # fmt: skip
CYCLE = (Unknown("C1", 1, 0.3, 2.5), Unknown("a0", 1, 0.2, 2.5), Unknown("a1", 0, -0.05, 0.05),
         Unknown("a2", 0, -0.003, 0.003))  # fmt: skip
_PUMPING = Unknown("pumping", 1, -0.5, 3)

EQUATIONS = {
    "soc-corrected": Equation("Ignition delay", _delay(-1), partial(start_of_combustion, printed=False)),
    "soc-printed": Equation(
        "Ignition delay as printed", _delay(-1), partial(start_of_combustion, printed=True)
    ),
    "duration": Equation("Burn duration correlation", _DURATION, burn_duration),
    "imep-constant": Equation("Ideal cycle", (*CYCLE, _PUMPING), mean_pressure),
    "imep-regressor": Equation(
        "Ideal cycle with regressed constants",
        (*(unknown for factor in CYCLE for unknown in _regressor(factor)), _PUMPING),
        mean_pressure,
    ),
}
