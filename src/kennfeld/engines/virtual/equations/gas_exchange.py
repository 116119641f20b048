"""Gas exchange, taken as quasi-steady: what the cylinder traps, and what pumping it costs."""

import math
from typing import NamedTuple

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import EngineConstants
from kennfeld.physics import PRODUCTS, Cylinder, Gas
from kennfeld.physics.namespace import namespace

DEGREE = math.pi / 180
_BURNT_INDEX = 1.3  # polytropic index of burnt gas
_COMPRESSION_INDEX = 1.35
_OVERLAP_TDC = 2 * math.pi  # the top dead centre between the exhaust and the intake stroke
_REFERENCE_PISTON_SPEED = 10  # m/s, at which the engines' constants are stated
_GAUSS_NODES = 12


class GasState(NamedTuple):
    """A pressure in Pa and a temperature in K."""

    pressure: Array
    temperature: Array


class ValveEvents(NamedTuple):
    """Valve events in rad. The cylinder is closed from `sealed` to `opened`, around firing top dead centre.

    Attributes:
        exhaust_closed: After the other top dead centre.
        overlap: The angle over which both valves are open.
        blowdown: The angle over which the pressure falls to that of the exhaust.
    """

    sealed: Array
    opened: Array
    exhaust_closed: Array
    overlap: Array
    blowdown: Array


class TrappedCharge(NamedTuple):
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


class GasExchange(NamedTuple):
    """The cylinder pressures in Pa that shape the open part of the cycle."""

    events: ValveEvents
    at_opening: Array
    exhaust_stroke: Array
    intake_stroke: Array
    at_sealing: Array

    def pressure(self, cylinder: Cylinder, angle: Array) -> Array:
        """Cylinder pressure from exhaust opening until the cylinder seals for the next cycle.

        Smooth weights blend four pressures: that of the expansion, as if the cylinder were still closed,
        those of the exhaust and the intake stroke, and the one at sealing.
        """
        xp = namespace(angle, self.at_opening)
        events = self.events
        exhaust_weight = 1 / (1 + xp.exp((angle - _OVERLAP_TDC) / (6 * DEGREE)))
        sealing_weight = xp.exp(-(((angle - events.sealed - 4 * math.pi) / (30 * DEGREE)) ** 2))
        intake = self.intake_stroke + sealing_weight * (self.at_sealing - self.intake_stroke)
        after_blowdown = intake + exhaust_weight * (self.exhaust_stroke - intake)

        log_volume_ratio = xp.log(cylinder.volume(events.opened) / cylinder.volume(angle))
        still_closed = self.at_opening * xp.exp(_BURNT_INDEX * log_volume_ratio)
        closed_weight = exhaust_weight * xp.exp(-(((angle - events.opened) / events.blowdown) ** 2))
        return after_blowdown + closed_weight * (still_closed - after_blowdown)

    def work(self, cylinder: Cylinder) -> Array:
        """Work on the piston over that part, in J: Gauss's rule on either side of top dead centre."""
        xp = namespace(self.at_opening)
        nodes, weights = np.polynomial.legendre.leggauss(_GAUSS_NODES)
        # The arrays below have the shape (nodes, 2 sides, points).
        nodes = nodes[:, None, None]
        weights = weights[:, None, None]
        spans = xp.stack([self.events.opened, self.events.sealed + 4 * math.pi]) - _OVERLAP_TDC
        angle = _OVERLAP_TDC + spans * (nodes + 1) / 2
        work_per_radian = self.pressure(cylinder, angle) * cylinder.volume_slope(angle)
        return xp.sum(work_per_radian * weights * xp.abs(spans) / 2, axis=(0, 1))


def soft_positive(value: Array, width: Array) -> Array:
    """`max(value, 0)` with the corner rounded over about `width`."""
    return width * namespace(value, width).logaddexp(value / width, 0.0)


def relative_piston_speed(engine: EngineConstants, speed: Array) -> Array:
    """The mean piston speed over 10 m/s."""
    return engine.cylinder.piston_speed(speed) / _REFERENCE_PISTON_SPEED


def valve_events(engine: EngineConstants, speed: Array, intake_cam: Array, exhaust_cam: Array) -> ValveEvents:
    """The events with the intake cam advanced and the exhaust cam retarded by these crank angles."""
    valves = engine.valves
    # A closing valve throttles the flow before it seats, and the more so the faster the engine turns.
    # The factor 0.06 turns revolutions a second into thousands of rpm.
    lead = valves.sealing_lead_deg + valves.sealing_lead_deg_per_1000rpm * speed * 0.06
    exhaust_closed = valves.exhaust_closes_atdc_deg * DEGREE + exhaust_cam
    overlap = valves.intake_opens_btdc_deg * DEGREE + intake_cam + exhaust_closed
    return ValveEvents(
        sealed=-math.pi + (valves.intake_closes_abdc_deg - lead) * DEGREE - intake_cam,
        opened=math.pi - valves.exhaust_opens_bbdc_deg * DEGREE + exhaust_cam,
        exhaust_closed=exhaust_closed,
        overlap=soft_positive(overlap, 6 * DEGREE),
        blowdown=valves.blowdown_deg * DEGREE * relative_piston_speed(engine, speed) ** 0.5,
    )


def valve_loss(engine: EngineConstants, speed: Array) -> Array:
    """The pressure ratio across a valve during its stroke."""
    return 1 + engine.valves.pressure_loss * relative_piston_speed(engine, speed) ** 2


def trap(
    engine: EngineConstants,
    events: ValveEvents,
    speed: Array,
    *,
    fresh: Gas,
    intake: GasState,
    exhaust: GasState,
    ram: Array = 1.0,
) -> TrappedCharge:
    """Fill the cylinder: residual gas takes its room first, and fresh charge the rest.

    Args:
        fresh: One kilogram of what the intake delivers.
        intake: Pressure and temperature in the manifold.
        exhaust: Pressure in the manifold, and temperature of the gas as it leaves the cylinder.
        ram: The factor by which the intake's pressure wave raises the pressure at sealing.
    """
    cylinder = engine.cylinder
    walls = engine.walls
    relative_speed = relative_piston_speed(engine, speed)
    pressure = intake.pressure * ram / valve_loss(engine, speed) ** 0.5

    # Exhaust flows back during the overlap. Its open area and its duration both grow with it, hence a square.
    driving_force = soft_positive(1 - intake.pressure / exhaust.pressure, 0.05) ** 0.5
    relative_overlap = events.overlap / (40 * DEGREE)
    backflow = engine.valves.overlap_flow * relative_overlap**2 * driving_force / relative_speed
    residual_volume = cylinder.volume(events.exhaust_closed) + backflow * cylinder.displacement
    residual = exhaust.pressure * residual_volume / (PRODUCTS.constant * exhaust.temperature)

    # The residual gas expands polytropically to the trapped pressure.
    volume = cylinder.volume(events.sealed)
    fresh_volume = volume - residual_volume * (exhaust.pressure / pressure) ** (1 / _BURNT_INDEX)
    gap_to_walls = intake.temperature - walls.temperature_k
    share_of_gap_left = (1 - walls.intake_heating) ** relative_speed**-0.3
    fresh_temperature = walls.temperature_k + gap_to_walls * share_of_gap_left
    fresh_mass = pressure * fresh_volume / (fresh.constant * fresh_temperature)
    return TrappedCharge(
        fresh=fresh_mass,
        residual=residual,
        pressure=pressure,
        temperature=pressure * volume / (fresh_mass * fresh.constant + residual * PRODUCTS.constant),
        fresh_temperature=fresh_temperature,
    )


def compressed(cylinder: Cylinder, events: ValveEvents, trapped: TrappedCharge, angle: Array) -> GasState:
    """Polytropic pressure and temperature at this angle, on which the ignition correlations are based."""
    volume_ratio = cylinder.volume(events.sealed) / cylinder.volume(angle)
    temperature_ratio = volume_ratio ** (_COMPRESSION_INDEX - 1)
    return GasState(
        pressure=trapped.pressure * volume_ratio * temperature_ratio,
        temperature=trapped.temperature * temperature_ratio,
    )


def cooled_in_port(engine: EngineConstants, temperature: Array, flow: Array) -> Array:
    """Exhaust temperature after the port, for the whole engine's flow in kg/s.

    The gap to the wall's temperature shrinks by exp(-NTU), where NTU = `exhaust_cooling` flux^-0.4.
    """
    flux = flow / (engine.cylinders * engine.cylinder.piston_area)
    share_of_gap_left = namespace(flux).exp(-engine.walls.exhaust_cooling * flux**-0.4)
    return engine.walls.temperature_k + (temperature - engine.walls.temperature_k) * share_of_gap_left
