"""The turbodiesel: charge, ignition delay, two-stage burn and emissions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Diesel
from kennfeld.engines.virtual.equations.air_path import air_path
from kennfeld.engines.virtual.equations.closed_cycle import Burn
from kennfeld.engines.virtual.equations.flame_zones import end_gas_temperature, flame_temperature, free_oxygen
from kennfeld.engines.virtual.equations.four_stroke import (
    ZERO_CELSIUS,
    Firing,
    Solution,
    fire,
    firings,
    heat_released,
    settle,
    solution,
)
from kennfeld.engines.virtual.equations.gas_exchange import (
    DEGREE,
    Events,
    Trapped,
    compressed,
    cooled_in_port,
    soft_positive,
    trap,
    valve_events,
)
from kennfeld.physics import AIR, PRODUCTS, Wiebe, burnt_gas, hiroyasu, ignition_delay, zeldovich

_PASSES = 3
_MATCHING_STEPS = 14
_RELAXATION = 0.7  # undamped, the matching rings where the compressor nears choke
_FUEL_DENSITY = 830.0  # kg/m³


class _Manifolds(NamedTuple):
    intake_pressure: Array
    intake_temperature: Array
    exhaust_pressure: Array
    leaving_temperature: Array


def solve(engine: Diesel, point: Mapping[str, Array]) -> Solution:
    """Steady running at a batch of points, given in the inputs' units. NaN marks an input that is not set."""
    stoichiometric, displacement = engine.fuel.stoichiometric_ratio, engine.cylinder.displacement
    speed = point["speed"] / 60
    fuel = 1e-6 * jnp.where(jnp.isnan(point["fuel"]), _full_load(engine, point), point["fuel"])
    frequency, path = firings(engine, speed), air_path(engine.turbocharger, point)
    events = valve_events(engine, speed, point["intake_cam"] * DEGREE, point["exhaust_cam"] * DEGREE)
    supplied = heat_released(engine, fuel, 0.0)

    def fill(state: _Manifolds) -> Trapped:
        return trap(engine, events, speed, fresh=AIR, intake=state[:2], exhaust=state[2:])

    def leaving_enthalpy(state: _Manifolds, trapped: Trapped, left_over: Array) -> Array:
        pumping = (state.exhaust_pressure - state.intake_pressure) * displacement
        return trapped.fresh * AIR.enthalpy(trapped.fresh_temperature) + pumping + left_over

    def match(state: _Manifolds, left_over: Array) -> _Manifolds:
        """Bring engine and turbocharger closer, given the heat that the last cycle left in the exhaust."""
        trapped = fill(state)
        exhaust = burnt_gas(trapped.fresh, fuel / (1 - path.recirculated), stoichiometric)
        exhaust = exhaust.times((trapped.fresh + fuel) / (trapped.fresh + fuel / (1 - path.recirculated)))
        gap = leaving_enthalpy(state, trapped, left_over) - exhaust.enthalpy(state.leaving_temperature)
        leaving = state.leaving_temperature + gap / exhaust.cp(state.leaving_temperature)
        hot = cooled_in_port(engine, leaving, (trapped.fresh + fuel) * frequency)
        wanted = *path.respond(trapped.fresh * frequency, fuel * frequency, hot), leaving
        return _Manifolds(*(old + _RELAXATION * (new - old) for old, new in zip(state, wanted, strict=True)))

    def repeat(last: tuple[_Manifolds, Array]) -> tuple[tuple[_Manifolds, Array], tuple[Any, ...]]:
        state = lax.fori_loop(0, _MATCHING_STEPS, lambda _, state: match(state, last[1]), last[0])
        trapped = fill(state)
        air = trapped.fresh * (1 - path.recirculated)
        excess = air / (fuel * stoichiometric)
        # A spray leaves fuel short of air well before the mean is rich.
        missing = fuel * stoichiometric * soft_positive(1 - excess, engine.spray.mixture_spread)
        exhaust = burnt_gas(air, fuel, stoichiometric, missing)
        returned = exhaust.times(trapped.fresh * path.recirculated / (air + fuel))
        # Recirculated and residual gas still hold the air that the fuel left over.
        unused = (air + missing - fuel * stoichiometric) / (air + fuel)
        air_share = (air + (trapped.mass - air) * unused) / trapped.mass
        firing = fire(
            engine,
            events,
            speed,
            trapped,
            fresh=AIR.times(air).plus(returned),
            products=exhaust.plus(returned),
            fuel_added=fuel,
            heat=heat_released(engine, fuel, missing),
            burn=_burn(engine, point, events, trapped, fuel, air_share),
            manifolds=(state.intake_pressure, state.exhaust_pressure),
        )
        left_over = exhaust.plus(returned).enthalpy(firing.leaving_temperature)
        left_over -= leaving_enthalpy(state, trapped, 0.0)
        # More heat in the exhaust means more boost, a faster burn and then less heat: a full step overshoots.
        return (state, last[1] + 0.85 * (left_over - last[1])), (firing, state, excess, air_share)

    guess = _Manifolds(1.3 * path.ambient, path.inlet + 30, 1.4 * path.ambient, jnp.full_like(speed, 800))
    firing, manifolds, excess, air_share = settle(repeat, (guess, 0.33 * supplied), _PASSES)
    boost, _, _ = path.respond(firing.trapped.fresh * frequency, fuel * frequency, firing.exhaust_temperature)
    change = jnp.hypot(
        firing.leaving_temperature / manifolds.leaving_temperature - 1, boost / manifolds.intake_pressure - 1
    )

    nox, soot = _emissions(engine, point, firing, fuel, air_share)
    start = firing.burn.stages[0].start
    readings = {
        "fuel": 1e6 * fuel,
        "fuel_flow": 3600 * fuel * frequency,
        "air_flow": 3600 * excess * stoichiometric * fuel * frequency,
        "lambda": excess,
        "egr_rate": 100 * path.recirculated,
        "intake_pressure": manifolds.intake_pressure / 1000,
        "intake_temp": manifolds.intake_temperature - ZERO_CELSIUS,
        "soc": start / DEGREE,
        "nox": 3.6e6 * nox * frequency,
        "soot": 3.6e6 * soot * frequency,
    }
    faults = {
        "the full-load schedule gives no fuel here; correct [full_load]": fuel <= 0,
        "too little air: lambda is below 1; lower the fuel or the EGR, or raise the boost": excess < 1,
        "misfire: the fuel has not ignited by 30 deg after top dead centre; inject earlier": ~(
            start <= 30 * DEGREE
        ),
    }
    return solution(engine, speed, firing, change, readings, faults)


def _full_load(engine: Diesel, point: Mapping[str, Array]) -> Array:
    """Fuel in mg."""
    schedule = engine.full_load
    slower = (schedule.rated_speed_rpm - point["speed"]) / 1000
    cut = (schedule.cut_per_1000m + schedule.cut_rise_per_1000rpm_less * slower) * point["altitude"] / 1000
    return schedule.fuel_mg * (1 + schedule.rise_per_1000rpm_less * slower) * (1 - cut)


def _burn(
    engine: Diesel,
    point: Mapping[str, Array],
    events: Events,
    trapped: Trapped,
    fuel: Array,
    air_share: Array,
) -> Burn:
    """Fuel injected during the ignition delay burns premixed, and the rest as fast as it mixes."""
    cylinder, spray = engine.cylinder, engine.spray
    speed, injection = point["speed"] / 60, -point["injection"] * DEGREE
    piston_speed = cylinder.piston_speed(speed)
    # The correlation is stated for top dead centre; half the way to the middle of the delay adds the timing.
    state = compressed(cylinder, events, trapped, injection / 2 + 2 * DEGREE)
    delay = ignition_delay(*state, piston_speed, spray.cetane) / air_share
    jet = jnp.sqrt(2 * _FUEL_DENSITY * 1e5 * point["rail_pressure"])
    injecting = 2 * math.pi * speed * fuel / (1e-6 * spray.nozzle_area_mm2 * jet)
    premixed = 0.7 * (1 - jnp.exp(-0.6 * delay / injecting))
    oxygen_used = fuel * engine.fuel.stoichiometric_ratio / (air_share * trapped.mass)
    stirring = (piston_speed / 10) ** 0.3 * (point["rail_pressure"] / 1000) ** -0.25
    stirring *= (trapped.mass / cylinder.clearance / 25) ** -spray.density_exponent
    mixing = spray.mixing_duration_deg * DEGREE * stirring * (0.75 + oxygen_used**2) / jnp.sqrt(air_share)
    start = injection + delay
    first = Wiebe(start, jnp.full_like(start, spray.premixed_duration_deg * DEGREE), 3.0)
    return Burn((premixed, 1 - premixed), (first, Wiebe(start, injecting + mixing, spray.exponent)))


def _emissions(
    engine: Diesel, point: Mapping[str, Array], firing: Firing, fuel: Array, air_share: Array
) -> tuple[Array, Array]:
    """Nitrogen oxides (as NO2) and soot of one cycle, in kg."""
    spray, cycle, burn, trapped = engine.spray, firing.cycle, firing.burn, firing.trapped
    stoichiometric, turning = engine.fuel.stoichiometric_ratio, 2 * math.pi * point["speed"] / 60
    # Each parcel of fuel burns with just enough charge, and makes nitric oxide until it is mixed away.
    parcel = 1 + stoichiometric / air_share
    enthalpy = heat_released(engine, 1.0, 0.0) + (parcel - 1) * AIR.enthalpy(end_gas_temperature(firing))
    flame = flame_temperature(PRODUCTS.temperature(enthalpy / parcel))
    equilibrium, rate = zeldovich(cycle.pressure, flame, free_oxygen(1.0, flame))
    made = equilibrium * (1 - jnp.exp(-rate * spray.nox_residence_ms / 1000))
    nox = fuel * parcel * 46 / 28.6 * cycle.integral(made * burn.rate(cycle.angle))

    spare = soft_positive(air_share - fuel * stoichiometric * cycle.fraction / trapped.mass, 0.02)
    formation, oxidation = hiroyasu(cycle.pressure, (flame + cycle.temperature) / 2, 0.21 * spare)
    # A faster jet draws in more air before it burns, and so does one in a charge richer in oxygen.
    rich_core = 1000 / point["rail_pressure"] / air_share**4
    source = (
        spray.soot_formation
        * rich_core
        * formation
        * fuel
        * burn.shares[1]
        * burn.stages[1].rate(cycle.angle)
    )
    return nox, cycle.accumulated(source, 1000 * spray.soot_oxidation_per_ms * oxidation / turning)
