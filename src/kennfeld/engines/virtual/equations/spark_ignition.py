"""The spark-ignition engine: charge, flame, knock, stability and emissions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import SparkIgnition
from kennfeld.engines.virtual.equations.closed_cycle import Burn
from kennfeld.engines.virtual.equations.flame_zones import end_gas_temperature, flame_temperature, free_oxygen
from kennfeld.engines.virtual.equations.four_stroke import (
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
    compressed,
    relative_piston_speed,
    soft_positive,
    trap,
    valve_events,
)
from kennfeld.physics import AIR, FUEL_VAPOUR, Wiebe, autoignition_time, burnt_gas, flame_speed, zeldovich
from kennfeld.physics.atmosphere import SEA_LEVEL_PRESSURE

_ITERATIONS = 3
_REFERENCE_FLAME_SPEED = 0.7  # m/s
_MAX_COV_IMEP = 25  # %


class _SparkIterate(NamedTuple):
    """What one cycle needs to know of the one before."""

    exhaust: GasState
    burn_duration: Array


def solve(engine: SparkIgnition, point: Mapping[str, Array]) -> SteadyState:
    """Steady running at a batch of points, given in the inputs' units. NaN marks an input that is not set.

    Throughout, `slowness` is the reference flame speed over the laminar flame speed of the charge.
    """
    cylinder = engine.cylinder
    flame = engine.flame
    manifolds = engine.manifolds
    stoichiometric = engine.fuel.stoichiometric_ratio
    speed = point["speed"] / 60
    intake_pressure = point["manifold_pressure"] * 1000

    equivalence = jnp.where(
        jnp.isnan(point["lambda"]), point["fuel_air_ratio"] * stoichiometric, 1 / point["lambda"]
    )
    fuel_share = equivalence / (equivalence + stoichiometric)
    mixture = AIR.times(1 - fuel_share).plus(FUEL_VAPOUR.times(fuel_share))
    # Some of a mixture is rich even when its mean is not.
    missing_air_share = fuel_share * stoichiometric * soft_positive(1 - 1 / equivalence, flame.mixture_spread)
    intake = GasState(
        pressure=intake_pressure,
        temperature=manifolds.air_temperature_k - manifolds.evaporation_cooling_k * equivalence,
    )
    events = valve_events(engine, speed, point["intake_cam"] * DEGREE, point["exhaust_cam"] * DEGREE)
    ram = _ram(engine, speed, point["intake_length"] / 1000)
    relative_speed = relative_piston_speed(engine, speed)
    share_to_ca50 = Wiebe(start=0.0, duration=1.0, exponent=flame.exponent).angle(0.5)

    def spark_angle(duration: Array) -> Array:
        for_target_ca50 = flame.target_ca50_deg * DEGREE - share_to_ca50 * duration
        return jnp.where(jnp.isnan(point["spark"]), for_target_ca50, -point["spark"] * DEGREE)

    def run_cycle(last: _SparkIterate) -> tuple[_SparkIterate, tuple[Firing, Array, Array]]:
        trapped = trap(engine, events, speed, fresh=mixture, intake=intake, exhaust=last.exhaust, ram=ram)
        kernel = compressed(cylinder, events, trapped, spark_angle(last.burn_duration) / 2)
        laminar_speed = flame_speed(kernel.pressure, kernel.temperature, equivalence, trapped.dilution)
        slowness = _REFERENCE_FLAME_SPEED / laminar_speed
        # Turbulence grows almost as fast as the speed, and wrinkles the flame more finely in a dense charge.
        duration = flame.duration_deg * DEGREE * relative_speed**0.22
        duration = duration * slowness**0.4 * (trapped.pressure / 1e5) ** -0.2
        fuel = trapped.fresh * fuel_share
        missing_air = trapped.fresh * missing_air_share
        wiebe = Wiebe(start=spark_angle(duration), duration=duration, exponent=flame.exponent)
        firing = fire(
            engine,
            events,
            speed,
            trapped,
            fresh=mixture.times(trapped.fresh),
            products=burnt_gas(trapped.fresh - fuel, fuel, stoichiometric, missing_air),
            fuel_added=0.0,
            heat=heat_released(engine, fuel, missing_air),
            burn=Burn(shares=(1.0,), stages=(wiebe,)),
            intake_pressure=intake_pressure,
            exhaust_pressure=last.exhaust.pressure,
        )
        exhaust = GasState(
            pressure=_exhaust_pressure(engine, trapped.fresh * firing_frequency(engine, speed)),
            temperature=firing.leaving_temperature,
        )
        mismatch = firing.leaving_temperature / last.exhaust.temperature - 1
        return _SparkIterate(exhaust=exhaust, burn_duration=duration), (firing, slowness, mismatch)

    # The first guess has the displacement filled with air at 380 K.
    guessed_flow = (
        intake_pressure * cylinder.displacement / (AIR.constant * 380) * firing_frequency(engine, speed)
    )
    guess = _SparkIterate(
        exhaust=GasState(
            pressure=_exhaust_pressure(engine, guessed_flow), temperature=1100 * relative_speed**0.08
        ),
        burn_duration=flame.duration_deg * DEGREE * relative_speed**0.22,
    )
    firing, slowness, mismatch = fixed_point(run_cycle, guess, _ITERATIONS)

    flow_kg_h = firing.trapped.fresh * firing_frequency(engine, speed) * 3600
    readings = {
        "spark": -firing.burn.start / DEGREE,
        "fuel": flow_kg_h * fuel_share,
        "air_flow": flow_kg_h * (1 - fuel_share),
        "knock": _knock(engine, speed, firing),
        "cov_imep": 100 * _cyclic_variation(engine, firing, slowness),
        "nox": 1e6 * _nitric_oxide(engine, speed, firing, equivalence),
        # Counted as carbon atoms, of which a gram of fuel has 2.08 times as many as exhaust has molecules.
        "hc": 1e6 * 2.08 * fuel_share * _unburnt_share(engine, firing, equivalence, slowness),
    }
    misfires = readings["cov_imep"] > _MAX_COV_IMEP
    faults = {f"misfire: IMEP scatters by over {_MAX_COV_IMEP}%; lower the valve overlap or enrich": misfires}
    return steady_state(engine, speed, firing, mismatch=mismatch, readings=readings, faults=faults)


def _ram(engine: SparkIgnition, speed: Array, length: Array) -> Array:
    """Engelman's rule: filling peaks where runner and cylinder resonate at 2.1 times the engine speed."""
    manifolds = engine.manifolds
    speed_of_sound = jnp.sqrt(1.4 * AIR.constant * manifolds.air_temperature_k)
    area = math.pi / 4 * (manifolds.runner_diameter_mm / 1000) ** 2
    mean_volume = engine.cylinder.clearance + engine.cylinder.displacement / 2
    helmholtz_frequency = speed_of_sound / (2 * math.pi) * jnp.sqrt(area / length / mean_volume)
    ratio = 2.1 * speed / helmholtz_frequency
    return 1 + manifolds.ram_gain / (1 + (manifolds.ram_sharpness * (ratio - 1 / ratio)) ** 2)


def _exhaust_pressure(engine: SparkIgnition, flow: Array) -> Array:
    """The back pressure grows with the square of the flow in kg/s, and is stated at 50 g/s."""
    return SEA_LEVEL_PRESSURE + 1000 * engine.manifolds.back_pressure_kpa * (flow / 0.05) ** 2


def _knock(engine: SparkIgnition, speed: Array, firing: Firing) -> Array:
    """Livengood and Wu's integral. It fades out as the flame takes the last tenth of the end gas."""
    cycle = firing.cycle
    time = autoignition_time(cycle.pressure, end_gas_temperature(firing), engine.flame.octane)
    return cycle.integral((1 - cycle.fraction**6) / time) / (2 * math.pi * speed)


def _cyclic_variation(engine: SparkIgnition, firing: Firing, slowness: Array) -> Array:
    """Scatter of IMEP: a slow flame scatters the burn, which costs work where the piston moves fast."""
    cylinder = engine.cylinder
    wiebe = firing.burn.stages[0]
    scatter = engine.flame.cyclic_variation * jnp.sqrt(slowness)
    ca50 = wiebe.angle(0.5)
    volume = cylinder.volume(ca50)
    # Heat released at CA50 has the Otto efficiency 1 - r^-0.3, whose elasticity to r is 0.3 / (r^0.3 - 1).
    expansion_ratio = cylinder.volume(firing.exchange.events.opened) / volume
    elasticity = 0.3 / (expansion_ratio**0.3 - 1)
    by_phasing = elasticity * cylinder.volume_slope(ca50) / volume * (ca50 - wiebe.start)
    by_quenching = 0.1 * slowness * (1 + (firing.trapped.dilution / 0.2) ** 4)
    return scatter * jnp.sqrt(by_phasing**2 + by_quenching**2 + 0.1**2)


def _nitric_oxide(engine: SparkIgnition, speed: Array, firing: Firing, equivalence: Array) -> Array:
    """Mole share in the exhaust, from Zeldovich kinetics in the burnt zone."""
    cycle = firing.cycle
    charge = firing.charge
    # The zones differ by the heat of combustion, and their mean is the cycle's temperature.
    jump = charge.heat / charge.burnt.cp(1800.0)
    behind_flame = flame_temperature(cycle.temperature + (1 - cycle.fraction) * jump)
    oxygen = free_oxygen(equivalence, behind_flame, engine.flame.mixture_spread)
    equilibrium, rate = zeldovich(cycle.pressure, behind_flame, oxygen)
    rate_per_radian = engine.flame.nox_factor * rate / (2 * math.pi * speed)
    return cycle.accumulated(rate_per_radian * equilibrium * cycle.fraction, rate_per_radian)


def _unburnt_share(engine: SparkIgnition, firing: Firing, equivalence: Array, slowness: Array) -> Array:
    """Fuel that the flame misses, in crevices, at the walls or for lack of time, and that then survives."""
    cycle = firing.cycle
    crevice_volume = engine.flame.crevice_share * engine.cylinder.clearance
    crevice_mass = cycle.peak_pressure() * crevice_volume / (AIR.constant * engine.walls.temperature_k)
    quenched = 0.004 * slowness**2
    missed = crevice_mass / firing.trapped.mass + quenched + 1 - cycle.fraction[-1]
    # Some of it burns up in the exhaust, at an Arrhenius rate.
    oxygen = jnp.sqrt(soft_positive(1.1 - equivalence, 0.08))
    by_temperature = jnp.exp(3000 * (1 / 1100 - 1 / firing.leaving_temperature))
    return missed * jnp.exp(-2.5 * oxygen * by_temperature)
