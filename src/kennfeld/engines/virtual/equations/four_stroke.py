"""One whole cycle of either kind of engine, and the steady state in which each cycle repeats the last."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import EngineConstants
from kennfeld.engines.virtual.equations.closed_cycle import Burn, Charge, ClosedCycle, closed_cycle
from kennfeld.engines.virtual.equations.gas_exchange import (
    DEGREE,
    GasExchange,
    TrappedCharge,
    ValveEvents,
    cooled_in_port,
    valve_loss,
)
from kennfeld.physics import Gas

State = TypeVar("State")
Result = TypeVar("Result")

ZERO_CELSIUS = 273.15
_OXYGEN_HEAT_RATIO = 1.33  # carbon monoxide and hydrogen hold this much more heat per oxygen than fuel
_MIN_BURNT_FRACTION = 0.9
_MAX_MISMATCH = 0.03
_MAX_ENERGY_IMBALANCE = 0.005


class Firing(NamedTuple):
    """One cycle of one cylinder.

    Attributes:
        work: Net indicated work in J.
        leaving_temperature: Mean temperature of the gas as it leaves the cylinder.
        exhaust_temperature: The same after the port.
    """

    trapped: TrappedCharge
    charge: Charge
    burn: Burn
    cycle: ClosedCycle
    exchange: GasExchange
    work: Array
    exhaust_pressure: Array
    leaving_temperature: Array
    exhaust_temperature: Array


class SteadyState(NamedTuple):
    """What an engine's equations give for a batch of points.

    Attributes:
        readings: By name, in the units of the engine's outputs.
        faults: By cause, the points that cannot run. The first that holds is the one reported.
        history: Angle, pressure and pressure slope at the nodes of the closed cycle.
        exchange: The pressures of the rest of the cycle.
    """

    readings: dict[str, Array]
    faults: list[dict[str, Array]]
    history: tuple[Array, ...]
    exchange: GasExchange


def heat_released(engine: EngineConstants, fuel: Array, missing_air: Array) -> Array:
    """Heat in J from `fuel` kg that lack `missing_air` kg."""
    unreleased = _OXYGEN_HEAT_RATIO * missing_air / engine.fuel.stoichiometric_ratio
    return 1e6 * engine.fuel.heating_value_mj_kg * (fuel - unreleased)


def firing_frequency(engine: EngineConstants, speed: Array) -> Array:
    """Firings a second of the whole four-stroke engine."""
    return engine.cylinders * speed / 2


def fire(
    engine: EngineConstants,
    events: ValveEvents,
    speed: Array,
    trapped: TrappedCharge,
    *,
    fresh: Gas,
    products: Gas,
    fuel_added: Array,
    heat: Array,
    burn: Burn,
    intake_pressure: Array,
    exhaust_pressure: Array,
) -> Firing:
    """Run the closed cycle and the gas exchange.

    The first law over the whole cycle then gives the exhaust's enthalpy, and so its temperature: it is the
    enthalpy of the fresh charge, plus the heat released, less the work and the wall heat.

    Args:
        fresh: The fresh charge of one cycle.
        products: What it and the `fuel_added` become, and so what leaves.
        fuel_added: The kg that are injected into the cylinder.
        heat: The J that a complete burn releases.
    """
    leaving_mass = trapped.fresh + fuel_added
    residual = products.times(trapped.residual / leaving_mass)
    charge = Charge(
        unburnt=fresh.plus(residual), burnt=products.plus(residual), pressure=trapped.pressure, heat=heat
    )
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
    exchange = GasExchange(
        events=events,
        at_opening=cycle.pressure[-1],
        exhaust_stroke=exhaust_pressure * loss,
        intake_stroke=intake_pressure / loss,
        at_sealing=trapped.pressure,
    )
    work = cycle.work + exchange.work(engine.cylinder)
    energy_in = fresh.enthalpy(trapped.fresh_temperature) + heat * cycle.fraction[-1]
    leaving_temperature = products.temperature(energy_in - work - cycle.wall_heat)
    exhaust_flow = leaving_mass * firing_frequency(engine, speed)
    return Firing(
        trapped=trapped,
        charge=charge,
        burn=burn,
        cycle=cycle,
        exchange=exchange,
        work=work,
        exhaust_pressure=exhaust_pressure,
        leaving_temperature=leaving_temperature,
        exhaust_temperature=cooled_in_port(engine, leaving_temperature, exhaust_flow),
    )


def fixed_point(run_cycle: Callable[[State], tuple[State, Result]], guess: State, iterations: int) -> Result:
    """The last result of `run_cycle`, which is fed the state that it returned before.

    The number of iterations is fixed, since stopping at a tolerance would put steps into the outputs.
    """
    _, results = jax.lax.scan(lambda state, _: run_cycle(state), guess, length=iterations)
    last: Result = jax.tree.map(lambda stacked: stacked[-1], results)
    return last


def steady_state(
    engine: EngineConstants,
    speed: Array,
    firing: Firing,
    *,
    mismatch: Array,
    readings: dict[str, Array],
    faults: dict[str, Array],
) -> SteadyState:
    """One kind's own readings and faults, with those that all engines have.

    Args:
        mismatch: The relative gap between the manifold states that the cycle assumed and those it gave.
    """
    cycle = firing.cycle
    all_readings = _shared_readings(engine, speed, firing) | readings
    all_faults = faults | _shared_faults(firing, mismatch)
    return SteadyState(
        readings=all_readings,
        # A list keeps the order of the causes, which JAX would sort in a single dict.
        faults=[{cause: points} for cause, points in all_faults.items()],
        history=(cycle.angle, cycle.pressure, cycle.slope),
        exchange=firing.exchange,
    )


def _shared_readings(engine: EngineConstants, speed: Array, firing: Firing) -> dict[str, Array]:
    cylinder = engine.cylinder
    peak_pressure = firing.cycle.peak_pressure()
    imep = firing.work / cylinder.displacement
    bmep = imep - engine.friction.mean_pressure(peak_pressure, cylinder.piston_speed(speed))
    ca10, ca50, ca90 = firing.burn.angle(jnp.array([[0.1], [0.5], [0.9]])) / DEGREE
    return {
        "torque": bmep * cylinder.displacement * engine.cylinders / (4 * jnp.pi),
        "imep": imep / 1e5,
        "peak_pressure": peak_pressure / 1e5,
        "wall_heat": firing.cycle.wall_heat * firing_frequency(engine, speed) / 1000,
        "exhaust_pressure": firing.exhaust_pressure / 1000,
        "exhaust_temp": firing.exhaust_temperature - ZERO_CELSIUS,
        "residual": 100 * firing.trapped.dilution,
        "burn_duration": ca90 - ca10,
        "ca10": ca10,
        "ca50": ca50,
        "ca90": ca90,
    }


def _shared_faults(firing: Firing, mismatch: Array) -> dict[str, Array]:
    """Conditions are stated as what must hold, and then negated, where a NaN is to count as the fault."""
    events = firing.exchange.events
    valve_is_open = (firing.burn.start <= events.sealed) | (firing.burn.start >= events.opened)
    is_ignitable = firing.trapped.fresh > firing.trapped.residual
    burns_partly = firing.cycle.fraction[-1] < _MIN_BURNT_FRACTION
    is_steady = jnp.abs(mismatch) <= _MAX_MISMATCH
    is_balanced = jnp.abs(firing.cycle.imbalance) <= _MAX_ENERGY_IMBALANCE * firing.charge.heat
    return {
        "combustion starts while a valve is open; correct the timing": valve_is_open,
        "misfire: burnt gas fills the cylinder; lower the valve overlap or raise the load": ~is_ignitable,
        "partial burn: over 10% of the fuel is unburnt when the exhaust opens; start combustion earlier": (
            burns_partly
        ),
        "no steady state: each cycle differs from the last; move towards the middle of the ranges": (
            ~is_steady
        ),
        "the energy balance is off by over 0.5%; raise `steps` in the engine's file": ~is_balanced,
    }
