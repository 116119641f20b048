"""The turbodiesel: charge, ignition delay, two-stage burn and emissions.

Two loops find the steady state. The inner one matches the turbocharger to the flow, for a given heat that
the cycle leaves in the exhaust. The outer one runs the cycle, which is costly, to correct that heat.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Diesel
from kennfeld.engines.virtual.equations.air_path import air_path
from kennfeld.engines.virtual.equations.closed_cycle import Burn
from kennfeld.engines.virtual.equations.flame_zones import end_gas_temperature, flame_temperature, free_oxygen
from kennfeld.engines.virtual.equations.four_stroke import (
    ZERO_CELSIUS,
    Firing,
    SteadyState,
    fire,
    firing_frequency,
    fixed_point,
    heat_released,
    steady_state,
)
from kennfeld.engines.virtual.equations.gas_exchange import (
    DEGREE,
    GasState,
    TrappedCharge,
    ValveEvents,
    compressed,
    cooled_in_port,
    soft_positive,
    trap,
    valve_events,
)
from kennfeld.physics import AIR, PRODUCTS, Gas, Wiebe, burnt_gas, hiroyasu, ignition_delay, zeldovich

_ITERATIONS = 3
_MATCHING_STEPS = 14
_MATCHING_RELAXATION = 0.7  # undamped, the matching oscillates where the compressor nears choke
# More heat in the exhaust means more boost, a faster burn and then less heat: a full step overshoots.
_HEAT_RELAXATION = 0.85
_FUEL_DENSITY = 830.0  # kg/m³


class ManifoldStates(NamedTuple):
    """The exhaust's temperature is that at which it leaves the cylinder."""

    intake: GasState
    exhaust: GasState


class _DieselIterate(NamedTuple):
    """What one cycle needs to know of the one before.

    Attributes:
        exhaust_heat: The J that combustion leaves in the exhaust.
    """

    manifolds: ManifoldStates
    exhaust_heat: Array


class DieselCycle(NamedTuple):
    """One cycle, with the conditions that it ran in.

    Attributes:
        fuel: In kg.
        recirculated: The share of the fresh charge that is exhaust gas.
        excess_air: Lambda.
        air_share: The share of the trapped mass that is unburnt air.
        exhaust_heat: The J that combustion left in the exhaust.
    """

    firing: Firing
    manifolds: ManifoldStates
    fuel: Array
    recirculated: Array
    excess_air: Array
    air_share: Array
    exhaust_heat: Array


class _BurntCharge(NamedTuple):
    """Some air after fuel has burnt in it.

    Attributes:
        missing_air: The kg that the fuel lacked.
        air_share: The share of the mass that is still air.
    """

    gas: Gas
    mass: Array
    missing_air: Array
    air_share: Array


def solve(engine: Diesel, point: Mapping[str, Array]) -> SteadyState:
    """Steady running at a batch of points, given in the inputs' units. NaN marks an input that is not set."""
    speed = point["speed"] / 60
    fuel = injected_fuel(engine, point)
    frequency = firing_frequency(engine, speed)
    path = air_path(engine.turbocharger, point)
    fuel_energy = heat_released(engine, fuel, 0.0)

    def match(manifolds: ManifoldStates, exhaust_heat: Array) -> ManifoldStates:
        """One step towards the state in which engine and turbocharger agree."""
        trapped = fill(engine, point, manifolds)
        # The exhaust also holds the products of earlier cycles, which recirculation has brought back.
        all_fuel = fuel / (1 - path.recirculated)
        leaving = leaving_temperature(
            engine, manifolds, trapped, fuel=fuel, all_fuel=all_fuel, exhaust_heat=exhaust_heat
        )
        turbine_inlet = cooled_in_port(engine, leaving, (trapped.fresh + fuel) * frequency)
        intake, back_pressure = path.manifold_states(
            trapped.fresh * frequency, fuel * frequency, turbine_inlet
        )
        target = ManifoldStates(intake=intake, exhaust=GasState(pressure=back_pressure, temperature=leaving))
        relaxed: ManifoldStates = jax.tree.map(
            lambda old, new: old + _MATCHING_RELAXATION * (new - old), manifolds, target
        )
        return relaxed

    def next_iterate(last: _DieselIterate) -> tuple[_DieselIterate, DieselCycle]:
        manifolds = jax.lax.fori_loop(
            0, _MATCHING_STEPS, lambda _, states: match(states, last.exhaust_heat), last.manifolds
        )
        cycle = run_cycle(engine, point, manifolds, fuel=fuel, recirculated=path.recirculated)
        relaxed_heat = last.exhaust_heat + _HEAT_RELAXATION * (cycle.exhaust_heat - last.exhaust_heat)
        return _DieselIterate(manifolds=manifolds, exhaust_heat=relaxed_heat), cycle

    guessed_manifolds = ManifoldStates(
        intake=GasState(pressure=1.3 * path.ambient, temperature=path.inlet + 30),
        exhaust=GasState(pressure=1.4 * path.ambient, temperature=jnp.full_like(speed, 800)),
    )
    guess = _DieselIterate(manifolds=guessed_manifolds, exhaust_heat=0.33 * fuel_energy)
    cycle = fixed_point(next_iterate, guess, _ITERATIONS)

    firing = cycle.firing
    flow = firing.trapped.fresh * frequency
    next_intake, _ = path.manifold_states(flow, fuel * frequency, firing.exhaust_temperature)
    temperature_mismatch = firing.leaving_temperature / cycle.manifolds.exhaust.temperature - 1
    boost_mismatch = next_intake.pressure / cycle.manifolds.intake.pressure - 1
    return outcome(engine, point, cycle, mismatch=jnp.hypot(temperature_mismatch, boost_mismatch))


def fill(engine: Diesel, point: Mapping[str, Array], manifolds: ManifoldStates) -> TrappedCharge:
    """What a cylinder traps between these manifolds."""
    events = _valve_events(engine, point)
    speed = point["speed"] / 60
    return trap(engine, events, speed, fresh=AIR, intake=manifolds.intake, exhaust=manifolds.exhaust)


def leaving_temperature(
    engine: Diesel,
    manifolds: ManifoldStates,
    trapped: TrappedCharge,
    *,
    fuel: Array,
    all_fuel: Array,
    exhaust_heat: Array,
) -> Array:
    """One Newton step for the temperature of the exhaust, from that in `manifolds`.

    Args:
        all_fuel: The kg that have burnt in the trapped charge: `fuel`, and that of the recirculated gas.
    """
    exhaust = burnt_gas(trapped.fresh, all_fuel, engine.fuel.stoichiometric_ratio)
    exhaust = exhaust.times((trapped.fresh + fuel) / (trapped.fresh + all_fuel))
    enthalpy = _motored_enthalpy(engine, manifolds, trapped) + exhaust_heat
    assumed = manifolds.exhaust.temperature
    return assumed + (enthalpy - exhaust.enthalpy(assumed)) / exhaust.cp(assumed)


def run_cycle(
    engine: Diesel,
    point: Mapping[str, Array],
    manifolds: ManifoldStates,
    *,
    fuel: Array,
    recirculated: Array,
    returned_fuel_ratio: Array | None = None,
) -> DieselCycle:
    """One cycle between these manifolds.

    Args:
        fuel: In kg.
        recirculated: The share of the fresh charge that is exhaust gas.
        returned_fuel_ratio: The fuel-air ratio at which that gas was burnt. Default: this cycle's.
    """
    trapped = fill(engine, point, manifolds)
    air = trapped.fresh * (1 - recirculated)
    exhaust = _burnt_charge(engine, air, fuel)
    returned = exhaust
    if returned_fuel_ratio is not None:
        returned = _burnt_charge(engine, air, air * returned_fuel_ratio)
    returned_mass = trapped.fresh * recirculated
    returned_gas = returned.gas.times(returned_mass / returned.mass)
    # Recirculated and residual gas still hold the air that the fuel left over.
    all_air = air + returned_mass * returned.air_share + trapped.residual * exhaust.air_share
    air_share = all_air / trapped.mass
    products = exhaust.gas.plus(returned_gas)
    events = _valve_events(engine, point)
    firing = fire(
        engine,
        events,
        point["speed"] / 60,
        trapped,
        fresh=AIR.times(air).plus(returned_gas),
        products=products,
        fuel_added=fuel,
        heat=heat_released(engine, fuel, exhaust.missing_air),
        burn=_burn(engine, point, events, trapped, fuel, air_share),
        intake_pressure=manifolds.intake.pressure,
        exhaust_pressure=manifolds.exhaust.pressure,
    )
    motored = _motored_enthalpy(engine, manifolds, trapped)
    return DieselCycle(
        firing=firing,
        manifolds=manifolds,
        fuel=fuel,
        recirculated=recirculated,
        excess_air=air / (fuel * engine.fuel.stoichiometric_ratio),
        air_share=air_share,
        exhaust_heat=products.enthalpy(firing.leaving_temperature) - motored,
    )


def outcome(
    engine: Diesel, point: Mapping[str, Array], cycle: DieselCycle, *, mismatch: Array
) -> SteadyState:
    """The readings and the faults of a cycle. `mismatch` is that of `steady_state`."""
    speed = point["speed"] / 60
    frequency = firing_frequency(engine, speed)
    stoichiometric = engine.fuel.stoichiometric_ratio
    firing = cycle.firing
    manifolds = cycle.manifolds
    fuel = cycle.fuel
    excess_air = cycle.excess_air
    nox, soot = _emissions(engine, point, firing, fuel, cycle.air_share)
    readings = {
        "fuel": 1e6 * fuel,
        "fuel_flow": 3600 * fuel * frequency,
        "air_flow": 3600 * excess_air * stoichiometric * fuel * frequency,
        "lambda": excess_air,
        "egr_rate": 100 * cycle.recirculated,
        "intake_pressure": manifolds.intake.pressure / 1000,
        "intake_temp": manifolds.intake.temperature - ZERO_CELSIUS,
        "soc": firing.burn.start / DEGREE,
        "nox": 3.6e6 * nox * frequency,
        "soot": 3.6e6 * soot * frequency,
    }
    ignites = firing.burn.start <= 30 * DEGREE  # false for NaN too
    faults = {
        "the full-load schedule gives no fuel here; correct [full_load]": fuel <= 0,
        "too little air: lambda is below 1; lower the fuel or the EGR, or raise the boost": excess_air < 1,
        "misfire: the fuel has not ignited by 30 deg after top dead centre; inject earlier": ~ignites,
    }
    return steady_state(engine, speed, firing, mismatch=mismatch, readings=readings, faults=faults)


def _valve_events(engine: Diesel, point: Mapping[str, Array]) -> ValveEvents:
    speed = point["speed"] / 60
    return valve_events(engine, speed, point["intake_cam"] * DEGREE, point["exhaust_cam"] * DEGREE)


def _motored_enthalpy(engine: Diesel, manifolds: ManifoldStates, trapped: TrappedCharge) -> Array:
    """What the exhaust would carry without combustion."""
    pumping_work = (manifolds.exhaust.pressure - manifolds.intake.pressure) * engine.cylinder.displacement
    return trapped.fresh * AIR.enthalpy(trapped.fresh_temperature) + pumping_work


def _burnt_charge(engine: Diesel, air: Array, fuel: Array) -> _BurntCharge:
    needed_air = fuel * engine.fuel.stoichiometric_ratio
    # A spray leaves fuel short of air well before the mean is rich.
    shortage = soft_positive((needed_air - air) / jnp.maximum(needed_air, 1e-30), engine.spray.mixture_spread)
    missing_air = needed_air * shortage
    return _BurntCharge(
        gas=burnt_gas(air, fuel, engine.fuel.stoichiometric_ratio, missing_air),
        mass=air + fuel,
        missing_air=missing_air,
        air_share=(air + missing_air - needed_air) / (air + fuel),
    )


def injected_fuel(engine: Diesel, point: Mapping[str, Array]) -> Array:
    """In kg: as given, or else that of full load."""
    return 1e-6 * jnp.where(jnp.isnan(point["fuel"]), _full_load(engine, point), point["fuel"])


def _full_load(engine: Diesel, point: Mapping[str, Array]) -> Array:
    """Fuel in mg."""
    schedule = engine.full_load
    below_rated = (schedule.rated_speed_rpm - point["speed"]) / 1000
    cut_per_1000m = schedule.cut_per_1000m + schedule.cut_rise_per_1000rpm_less * below_rated
    cut = cut_per_1000m * point["altitude"] / 1000
    return schedule.fuel_mg * (1 + schedule.rise_per_1000rpm_less * below_rated) * (1 - cut)


def _burn(
    engine: Diesel,
    point: Mapping[str, Array],
    events: ValveEvents,
    trapped: TrappedCharge,
    fuel: Array,
    air_share: Array,
) -> Burn:
    """Fuel injected during the ignition delay burns premixed, and the rest as fast as it mixes."""
    cylinder = engine.cylinder
    spray = engine.spray
    speed = point["speed"] / 60
    injection_start = -point["injection"] * DEGREE
    piston_speed = cylinder.piston_speed(speed)

    # The correlation is stated for top dead centre; half the way to the middle of the delay adds the timing.
    charge = compressed(cylinder, events, trapped, injection_start / 2 + 2 * DEGREE)
    delay = ignition_delay(charge.pressure, charge.temperature, piston_speed, spray.cetane) / air_share
    nozzle_flux = jnp.sqrt(2 * _FUEL_DENSITY * 1e5 * point["rail_pressure"])  # Bernoulli, in kg/(m² s)
    injection_duration = 2 * math.pi * speed * fuel / (1e-6 * spray.nozzle_area_mm2 * nozzle_flux)
    premixed_share = 0.7 * (1 - jnp.exp(-0.6 * delay / injection_duration))

    # The mixing duration is stated at 10 m/s, 1000 bar and 25 kg/m³.
    oxygen_used = fuel * engine.fuel.stoichiometric_ratio / (air_share * trapped.mass)
    by_turbulence = (piston_speed / 10) ** 0.3 * (point["rail_pressure"] / 1000) ** -0.25
    by_density = (trapped.mass / cylinder.clearance / 25) ** -spray.density_exponent
    mixing_duration = spray.mixing_duration_deg * DEGREE * (by_turbulence * by_density)
    mixing_duration = mixing_duration * (0.75 + oxygen_used**2) / jnp.sqrt(air_share)

    start = injection_start + delay
    premixed_duration = jnp.full_like(start, spray.premixed_duration_deg * DEGREE)
    premixed = Wiebe(start=start, duration=premixed_duration, exponent=3.0)
    diffusion = Wiebe(start=start, duration=injection_duration + mixing_duration, exponent=spray.exponent)
    return Burn(shares=(premixed_share, 1 - premixed_share), stages=(premixed, diffusion))


def _emissions(
    engine: Diesel, point: Mapping[str, Array], firing: Firing, fuel: Array, air_share: Array
) -> tuple[Array, Array]:
    """Nitrogen oxides (as NO2) and soot of one cycle, in kg."""
    spray = engine.spray
    cycle = firing.cycle
    burn = firing.burn
    stoichiometric = engine.fuel.stoichiometric_ratio
    angular_speed = 2 * math.pi * point["speed"] / 60

    # Each parcel of fuel burns with just enough charge, and makes nitric oxide until it is mixed away.
    parcel_mass = 1 + stoichiometric / air_share  # for each kg of fuel
    enthalpy = heat_released(engine, 1.0, 0.0) + (parcel_mass - 1) * AIR.enthalpy(end_gas_temperature(firing))
    flame = flame_temperature(PRODUCTS.temperature(enthalpy / parcel_mass))
    equilibrium, rate = zeldovich(cycle.pressure, flame, free_oxygen(1.0, flame))
    mole_share = equilibrium * (1 - jnp.exp(-rate * spray.nox_residence_ms / 1000))
    # The molar masses of NO2 and of burnt gas are 46 and 28.6 g/mol.
    nox = fuel * parcel_mass * 46 / 28.6 * cycle.integral(mole_share * burn.rate(cycle.angle))

    # Soot forms in the diffusion flame, and is oxidised by the air that is still unburnt.
    air_left = soft_positive(air_share - fuel * stoichiometric * cycle.fraction / firing.trapped.mass, 0.02)
    formation, oxidation = hiroyasu(cycle.pressure, (flame + cycle.temperature) / 2, 0.21 * air_left)
    # A faster jet draws in more air before it burns, and so does one in a charge richer in oxygen.
    rich_core = 1000 / point["rail_pressure"] / air_share**4
    soot_yield = spray.soot_formation * rich_core * formation
    source = soot_yield * fuel * burn.shares[1] * burn.stages[1].rate(cycle.angle)
    decay = 1000 * spray.soot_oxidation_per_ms * oxidation / angular_speed
    return nox, cycle.accumulated(source, decay)
