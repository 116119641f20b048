"""One whole cycle of either kind of engine, repeated until it feeds itself."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Constants
from kennfeld.engines.virtual.equations.closed_cycle import Burn, Charge, Cycle, closed_cycle
from kennfeld.engines.virtual.equations.gas_exchange import (
    DEGREE,
    Events,
    Exchange,
    Trapped,
    cooled_in_port,
    valve_loss,
)
from kennfeld.physics import Gas

State = TypeVar("State")
Result = TypeVar("Result")

ZERO_CELSIUS = 273.15
_OXYGEN_HEAT_RATIO = 1.33  # carbon monoxide and hydrogen hold this much more heat per oxygen than fuel


class Firing(NamedTuple):
    """One cycle of one cylinder.

    Attributes:
        work: Net indicated work in J.
        leaving_temperature: Mean temperature of the gas as it leaves the cylinder.
        exhaust_temperature: The same after the port.
    """

    trapped: Trapped
    charge: Charge
    burn: Burn
    cycle: Cycle
    exchange: Exchange
    work: Array
    exhaust_pressure: Array
    leaving_temperature: Array
    exhaust_temperature: Array


class Solution(NamedTuple):
    """What an engine's equations give for a batch of points.

    Attributes:
        readings: By name, in the units of the engine's outputs.
        faults: By cause, the points that cannot run. The first that holds is the one reported.
        history: Angle, pressure and pressure slope at the nodes of the closed cycle.
    """

    readings: dict[str, Array]
    faults: list[dict[str, Array]]
    history: tuple[Array, ...]
    exchange: Exchange


def heat_released(engine: Constants, fuel: Array, missing_air: Array) -> Array:
    """Heat in J from `fuel` kg that lack `missing_air` kg."""
    unreleased = _OXYGEN_HEAT_RATIO * missing_air / engine.fuel.stoichiometric_ratio
    return 1e6 * engine.fuel.heating_value_mj_kg * (fuel - unreleased)


def fire(
    engine: Constants,
    events: Events,
    speed: Array,
    trapped: Trapped,
    *,
    fresh: Gas,
    products: Gas,
    fuel_added: Array,
    heat: Array,
    burn: Burn,
    manifolds: tuple[Array, Array],
) -> Firing:
    """Run the closed cycle and the gas exchange; the first law then gives the exhaust temperature.

    Args:
        fresh: The fresh charge of one cycle.
        products: What it and the `fuel_added` in kg become, and so what leaves.
        manifolds: Intake and exhaust pressure.
    """
    mass = trapped.fresh + fuel_added
    residual = products.times(trapped.residual / mass)
    charge = Charge(fresh.plus(residual), products.plus(residual), trapped.pressure, heat)
    cycle = closed_cycle(
        engine.cylinder,
        engine.walls,
        charge,
        burn,
        start=events.sealed,
        end=events.opened,
        speed=speed,
        steps=engine.steps,
    )
    loss = valve_loss(engine, speed)
    exchange = Exchange(
        events, cycle.pressure[-1], manifolds[1] * loss, manifolds[0] / loss, trapped.pressure
    )
    work = cycle.work + exchange.work(engine.cylinder)
    brought = fresh.enthalpy(trapped.fresh_temperature) + heat * cycle.fraction[-1]
    leaving = products.temperature(brought - work - cycle.wall_heat)
    exhaust = cooled_in_port(engine, leaving, mass * firings(engine, speed))
    return Firing(trapped, charge, burn, cycle, exchange, work, manifolds[1], leaving, exhaust)


def firings(engine: Constants, speed: Array) -> Array:
    """Firings a second of the whole four-stroke engine."""
    return engine.cylinders * speed / 2


def settle(repeat: Callable[[State], tuple[State, Result]], guess: State, passes: int) -> Result:
    """The last result of `repeat`, which is fed its own state.

    The count of passes is fixed, since stopping at a tolerance would put steps into the outputs.
    """
    last: Result = jax.tree.map(
        lambda stacked: stacked[-1], jax.lax.scan(lambda s, _: repeat(s), guess, length=passes)[1]
    )
    return last


def solution(
    engine: Constants,
    speed: Array,
    firing: Firing,
    change: Array,
    readings: dict[str, Array],
    faults: dict[str, Array],
) -> Solution:
    """One kind's own readings and faults, with those that all engines have.

    Args:
        change: The relative gap between the manifold states that the cycle assumed and those it gave.
    """
    cylinder, cycle, trapped = engine.cylinder, firing.cycle, firing.trapped
    peak, imep = cycle.peak_pressure(), firing.work / cylinder.displacement
    bmep = imep - engine.friction.mean_pressure(peak, cylinder.piston_speed(speed))
    ca10, ca50, ca90 = firing.burn.angle(jnp.array([[0.1], [0.5], [0.9]])) / DEGREE
    shared = {
        "torque": bmep * cylinder.displacement * engine.cylinders / (4 * jnp.pi),
        "imep": imep / 1e5,
        "peak_pressure": peak / 1e5,
        "wall_heat": cycle.wall_heat * firings(engine, speed) / 1000,
        "exhaust_pressure": firing.exhaust_pressure / 1000,
        "exhaust_temp": firing.exhaust_temperature - ZERO_CELSIUS,
        "residual": 100 * trapped.dilution,
        "burn_duration": ca90 - ca10,
        "ca10": ca10,
        "ca50": ca50,
        "ca90": ca90,
    }
    sound = jnp.abs(cycle.imbalance) <= 0.005 * firing.charge.heat
    start, events = firing.burn.stages[0].start, firing.exchange.events
    causes = faults | {
        "combustion starts while a valve is open; correct the timing": (
            (start <= events.sealed) | (start >= events.opened)
        ),
        "misfire: burnt gas fills the cylinder; lower the valve overlap or raise the load": ~(
            trapped.fresh > trapped.residual
        ),
        "partial burn: over 10% of the fuel is unburnt when the exhaust opens; start combustion earlier": (
            cycle.fraction[-1] < 0.9
        ),
        "no steady state: each cycle differs from the last; move towards the middle of the ranges": (
            ~(jnp.abs(change) <= 0.03)
        ),
        "the energy balance is off by over 0.5%; raise `steps` in the engine's file": ~sound,
    }
    # A list keeps the order of the causes, which JAX would sort in a single dict.
    ordered = [{cause: points} for cause, points in causes.items()]
    return Solution(shared | readings, ordered, (cycle.angle, cycle.pressure, cycle.slope), firing.exchange)
