"""The spark-ignition engine: charge, flame, knock, stability and emissions."""

import math
from collections.abc import Mapping

import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import SparkIgnition
from kennfeld.engines.virtual.equations.closed_cycle import Burn
from kennfeld.engines.virtual.equations.flame_zones import end_gas_temperature, flame_temperature, free_oxygen
from kennfeld.engines.virtual.equations.four_stroke import (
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
    compressed,
    soft_positive,
    trap,
    valve_events,
)
from kennfeld.physics import AIR, FUEL_VAPOUR, Wiebe, autoignition_time, burnt_gas, flame_speed, zeldovich
from kennfeld.physics.atmosphere import SEA_LEVEL_PRESSURE

_PASSES = 3
_REFERENCE_FLAME_SPEED = 0.7  # m/s


def solve(engine: SparkIgnition, point: Mapping[str, Array]) -> Solution:
    """Steady running at a batch of points, given in the inputs' units. NaN marks an input that is not set."""
    cylinder, flame, manifolds = engine.cylinder, engine.flame, engine.manifolds
    speed, intake_pressure = point["speed"] / 60, point["manifold_pressure"] * 1000
    stoichiometric = engine.fuel.stoichiometric_ratio
    richness = jnp.where(
        jnp.isnan(point["lambda"]), point["fuel_air_ratio"] * stoichiometric, 1 / point["lambda"]
    )
    fuel_share = richness / (richness + stoichiometric)
    mixture = AIR.times(1 - fuel_share).plus(FUEL_VAPOUR.times(fuel_share))
    # Some of a mixture is rich even when its mean is not.
    missing_share = fuel_share * stoichiometric * soft_positive(1 - 1 / richness, flame.mixture_spread)
    intake = intake_pressure, manifolds.air_temperature_k - manifolds.evaporation_cooling_k * richness
    events = valve_events(engine, speed, point["intake_cam"] * DEGREE, point["exhaust_cam"] * DEGREE)
    ram = _ram(engine, speed, point["intake_length"] / 1000)
    pace = cylinder.piston_speed(speed) / 10
    half_burnt = Wiebe(0.0, 1.0, flame.exponent).angle(0.5)

    def ignition(duration: Array) -> Array:
        on_target = flame.target_ca50_deg * DEGREE - half_burnt * duration
        return jnp.where(jnp.isnan(point["spark"]), on_target, -point["spark"] * DEGREE)

    def repeat(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], tuple[Firing, Array, Array]]:
        *exhaust, duration = state
        trapped = trap(
            engine, events, speed, fresh=mixture, intake=intake, exhaust=(exhaust[0], exhaust[1]), ram=ram
        )
        kernel = compressed(cylinder, events, trapped, ignition(duration) / 2)
        slowness = _REFERENCE_FLAME_SPEED / flame_speed(*kernel, richness, trapped.dilution)
        # Turbulence grows almost as fast as the speed, and wrinkles the flame more finely in a dense charge.
        duration = flame.duration_deg * DEGREE * pace**0.22 * slowness**0.4 * (trapped.pressure / 1e5) ** -0.2
        fuel, missing = trapped.fresh * fuel_share, trapped.fresh * missing_share
        firing = fire(
            engine,
            events,
            speed,
            trapped,
            fresh=mixture.times(trapped.fresh),
            products=burnt_gas(trapped.fresh - fuel, fuel, stoichiometric, missing),
            fuel_added=0.0,
            heat=heat_released(engine, fuel, missing),
            burn=Burn((1.0,), (Wiebe(ignition(duration), duration, flame.exponent),)),
            manifolds=(intake_pressure, exhaust[0]),
        )
        back_pressure = _exhaust_pressure(engine, trapped.fresh * firings(engine, speed))
        change = firing.leaving_temperature / exhaust[1] - 1
        return (back_pressure, firing.leaving_temperature, duration), (firing, slowness, change)

    swept = intake_pressure * cylinder.displacement / (AIR.constant * 380) * firings(engine, speed)
    guess = _exhaust_pressure(engine, swept), 1100 * pace**0.08, flame.duration_deg * DEGREE * pace**0.22
    firing, slowness, change = settle(repeat, tuple(guess), _PASSES)

    flow = firing.trapped.fresh * firings(engine, speed) * 3600
    readings = {
        "spark": -firing.burn.stages[0].start / DEGREE,
        "fuel": flow * fuel_share,
        "air_flow": flow * (1 - fuel_share),
        "knock": _knock(engine, speed, firing),
        "cov_imep": 100 * _cyclic_variation(engine, firing, slowness),
        "nox": 1e6 * _nitric_oxide(engine, speed, firing, richness),
        # Counted as carbon atoms, of which a gram of fuel has 2.08 times as many as exhaust has molecules.
        "hc": 1e6 * 2.08 * fuel_share * _unburnt_share(engine, firing, richness, slowness),
    }
    faults = {
        "misfire: IMEP scatters by over 25%; lower the valve overlap or enrich": readings["cov_imep"] > 25
    }
    return solution(engine, speed, firing, change, readings, faults)


def _ram(engine: SparkIgnition, speed: Array, length: Array) -> Array:
    """Engelman's rule: filling peaks where runner and cylinder resonate at 2.1 times the engine speed."""
    cylinder, manifolds = engine.cylinder, engine.manifolds
    sound = jnp.sqrt(1.4 * AIR.constant * manifolds.air_temperature_k)
    area = math.pi / 4 * (manifolds.runner_diameter_mm / 1000) ** 2
    helmholtz = (
        sound / (2 * math.pi) * jnp.sqrt(area / length / (cylinder.clearance + cylinder.displacement / 2))
    )
    ratio = 2.1 * speed / helmholtz
    return 1 + manifolds.ram_gain / (1 + (manifolds.ram_sharpness * (ratio - 1 / ratio)) ** 2)


def _exhaust_pressure(engine: SparkIgnition, flow: Array) -> Array:
    return SEA_LEVEL_PRESSURE + 1000 * engine.manifolds.back_pressure_kpa * (flow / 0.05) ** 2


def _knock(engine: SparkIgnition, speed: Array, firing: Firing) -> Array:
    """Livengood and Wu's integral. It fades out as the flame takes the last tenth of the end gas."""
    cycle = firing.cycle
    time = autoignition_time(cycle.pressure, end_gas_temperature(firing), engine.flame.octane)
    return cycle.integral((1 - cycle.fraction**6) / time) / (2 * math.pi * speed)


def _cyclic_variation(engine: SparkIgnition, firing: Firing, slowness: Array) -> Array:
    """Scatter of IMEP: a slow flame scatters the burn, which costs work where the piston moves fast."""
    cylinder, wiebe = engine.cylinder, firing.burn.stages[0]
    scatter, middle = engine.flame.cyclic_variation * jnp.sqrt(slowness), wiebe.angle(0.5)
    volume = cylinder.volume(middle)
    efficiency_loss = 0.3 / ((cylinder.volume(firing.exchange.events.opened) / volume) ** 0.3 - 1)
    by_phasing = efficiency_loss * cylinder.volume_slope(middle) / volume * (middle - wiebe.start)
    by_quenching = 0.1 * slowness * (1 + (firing.trapped.dilution / 0.2) ** 4)
    return scatter * jnp.sqrt(by_phasing**2 + by_quenching**2 + 0.1**2)


def _nitric_oxide(engine: SparkIgnition, speed: Array, firing: Firing, richness: Array) -> Array:
    """Mole share in the exhaust, from Zeldovich kinetics in the burnt zone."""
    cycle, charge = firing.cycle, firing.charge
    # The zones differ by the heat of combustion, and their mean is the cycle's temperature.
    jump = charge.heat / charge.burnt.cp(1800.0)
    behind_flame = flame_temperature(cycle.temperature + (1 - cycle.fraction) * jump)
    oxygen = free_oxygen(richness, behind_flame, engine.flame.mixture_spread)
    equilibrium, rate = zeldovich(cycle.pressure, behind_flame, oxygen)
    rate = engine.flame.nox_factor * rate / (2 * math.pi * speed)
    return cycle.accumulated(rate * equilibrium * cycle.fraction, rate)


def _unburnt_share(engine: SparkIgnition, firing: Firing, richness: Array, slowness: Array) -> Array:
    """Fuel that the flame misses, in crevices, at the walls or for lack of time, and that then survives."""
    cycle, trapped = firing.cycle, firing.trapped
    crevice = engine.flame.crevice_share * engine.cylinder.clearance
    hidden = cycle.peak_pressure() * crevice / (AIR.constant * engine.walls.temperature_k)
    missed = hidden / trapped.mass + 0.004 * slowness**2 + 1 - cycle.fraction[-1]
    oxygen = jnp.sqrt(soft_positive(1.1 - richness, 0.08))
    return missed * jnp.exp(-2.5 * oxygen * jnp.exp(3000 * (1 / 1100 - 1 / firing.leaving_temperature)))
