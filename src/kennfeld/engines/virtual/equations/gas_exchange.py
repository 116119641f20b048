"""Gas exchange, taken as quasi-steady: what the cylinder traps, and what pumping it costs."""

import math
from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Constants
from kennfeld.physics import PRODUCTS, Cylinder, Gas
from kennfeld.physics.namespace import namespace

DEGREE = math.pi / 180
_BURNT_INDEX = 1.3  # polytropic index of burnt gas
_COMPRESSION_INDEX = 1.35
_OVERLAP_TDC = 2 * math.pi


class Events(NamedTuple):
    """Valve events in rad. The cylinder is closed from `sealed` to `opened`, around firing top dead centre.

    Attributes:
        exhaust_closed: After the other top dead centre.
        blowdown: The angle over which the pressure falls to that of the exhaust.
    """

    sealed: Array
    opened: Array
    exhaust_closed: Array
    overlap: Array
    blowdown: Array


class Trapped(NamedTuple):
    """The cylinder's content when it seals: masses in kg, Pa and K.

    Attributes:
        fresh_temperature: Of the fresh charge, warmed by the walls and not yet mixed with the residual gas.
    """

    fresh: Array
    residual: Array
    pressure: Array
    temperature: Array
    fresh_temperature: Array

    @property
    def mass(self) -> Array:
        """Fresh charge and residual gas together."""
        return self.fresh + self.residual

    @property
    def dilution(self) -> Array:
        """The residual gas's share of the mass."""
        return self.residual / self.mass


class Exchange(NamedTuple):
    """The cylinder pressures in Pa that shape the open part of the cycle."""

    events: Events
    at_opening: Array
    exhaust_stroke: Array
    intake_stroke: Array
    at_sealing: Array

    def pressure(self, cylinder: Cylinder, angle: Array) -> Array:
        """Cylinder pressure from exhaust opening until the cylinder seals for the next cycle."""
        xp, events = namespace(angle, self.at_opening), self.events
        exhausting = 1 / (1 + xp.exp((angle - _OVERLAP_TDC) / (6 * DEGREE)))
        ramming = xp.exp(-(((angle - events.sealed - 4 * math.pi) / (30 * DEGREE)) ** 2))
        intake = self.intake_stroke + ramming * (self.at_sealing - self.intake_stroke)
        level = intake + exhausting * (self.exhaust_stroke - intake)
        expansion = xp.log(cylinder.volume(events.opened) / cylinder.volume(angle))
        still_closed = self.at_opening * xp.exp(_BURNT_INDEX * expansion)
        remaining = exhausting * xp.exp(-(((angle - events.opened) / events.blowdown) ** 2))
        return level + remaining * (still_closed - level)

    def work(self, cylinder: Cylinder) -> Array:
        """Work on the piston over that part, in J: Gauss's rule on either side of top dead centre."""
        xp = namespace(self.at_opening)
        nodes, weights = (column[:, None, None] for column in np.polynomial.legendre.leggauss(12))
        reach = xp.stack([self.events.opened, self.events.sealed + 4 * math.pi]) - _OVERLAP_TDC
        angle = _OVERLAP_TDC + reach * (nodes + 1) / 2
        power = self.pressure(cylinder, angle) * cylinder.volume_slope(angle)
        return xp.sum(power * weights * xp.abs(reach) / 2, axis=(0, 1))


def soft_positive(value: Array, width: Array) -> Array:
    """`max(value, 0)` with the corner rounded over about `width`."""
    return width * namespace(value, width).logaddexp(value / width, 0.0)


def valve_events(engine: Constants, speed: Array, intake_cam: Array, exhaust_cam: Array) -> Events:
    """The events with the intake cam advanced and the exhaust cam retarded by these crank angles."""
    valves = engine.valves
    # A closing valve throttles the flow before it seats, and the more so the faster the engine turns.
    lead = valves.sealing_lead_deg + valves.sealing_lead_deg_per_1000rpm * speed * 0.06
    exhaust_closed = valves.exhaust_closes_atdc_deg * DEGREE + exhaust_cam
    return Events(
        sealed=-math.pi + (valves.intake_closes_abdc_deg - lead) * DEGREE - intake_cam,
        opened=math.pi - valves.exhaust_opens_bbdc_deg * DEGREE + exhaust_cam,
        exhaust_closed=exhaust_closed,
        overlap=soft_positive(
            valves.intake_opens_btdc_deg * DEGREE + intake_cam + exhaust_closed, 6 * DEGREE
        ),
        blowdown=valves.blowdown_deg * DEGREE * (engine.cylinder.piston_speed(speed) / 10) ** 0.5,
    )


def valve_loss(engine: Constants, speed: Array) -> Array:
    """The pressure ratio across a valve during its stroke."""
    return 1 + engine.valves.pressure_loss * (engine.cylinder.piston_speed(speed) / 10) ** 2


def trap(
    engine: Constants,
    events: Events,
    speed: Array,
    *,
    fresh: Gas,
    intake: tuple[Array, Array],
    exhaust: tuple[Array, Array],
    ram: Array = 1.0,
) -> Trapped:
    """Fill the cylinder: residual gas takes its room first, and fresh charge the rest.

    Args:
        fresh: One kilogram of what the intake delivers.
        intake: Pressure and temperature in the manifold.
        exhaust: Pressure in the manifold, and temperature of the gas as it leaves the cylinder.
        ram: The factor by which the intake's pressure wave raises the pressure at sealing.
    """
    cylinder, walls = engine.cylinder, engine.walls
    pace = cylinder.piston_speed(speed) / 10
    pressure = intake[0] * ram / valve_loss(engine, speed) ** 0.5
    # Both the open area and its duration grow with the overlap, hence the square.
    drive = soft_positive(1 - intake[0] / exhaust[0], 0.05) ** 0.5
    backflow = engine.valves.overlap_flow * (events.overlap / (40 * DEGREE)) ** 2 * drive / pace
    kept = cylinder.volume(events.exhaust_closed) + backflow * cylinder.displacement
    residual = exhaust[0] * kept / (PRODUCTS.constant * exhaust[1])
    volume = cylinder.volume(events.sealed)
    room = volume - kept * (exhaust[0] / pressure) ** (1 / _BURNT_INDEX)
    warmed = (
        walls.temperature_k + (intake[1] - walls.temperature_k) * (1 - walls.intake_heating) ** pace**-0.3
    )
    mass = pressure * room / (fresh.constant * warmed)
    temperature = pressure * volume / (mass * fresh.constant + residual * PRODUCTS.constant)
    return Trapped(mass, residual, pressure, temperature, warmed)


def compressed(cylinder: Cylinder, events: Events, trapped: Trapped, angle: Array) -> tuple[Array, Array]:
    """Polytropic pressure and temperature at this angle, on which the ignition correlations are based."""
    ratio = cylinder.volume(events.sealed) / cylinder.volume(angle)
    heating = ratio ** (_COMPRESSION_INDEX - 1)
    return trapped.pressure * ratio * heating, trapped.temperature * heating


def cooled_in_port(engine: Constants, temperature: Array, flow: Array) -> Array:
    """Exhaust temperature after the port, for the whole engine's flow in kg/s."""
    flux = flow / (engine.cylinders * engine.cylinder.piston_area)
    kept = namespace(flux).exp(-engine.walls.exhaust_cooling * flux**-0.4)
    return engine.walls.temperature_k + (temperature - engine.walls.temperature_k) * kept
