"""The turbodiesel in time: the cycle of the steady engine, between manifolds that lag.

Each state x follows the value x* that it would have in steady running, dx/dt = (x* - x) / tau. So the
engine settles to the steady one. With m the mass flow into the cylinders:

- The turbocharger. The compressor's work is cp dT = psi (r w)², for the temperature rise dT, the wheel's
  radius r and its speed w. The rotor's energy J w² / 2 is therefore proportional to dT. It grows by the
  turbine's power less the compressor's, m cp (dT* - dT), which gives tau = J / (2 psi r² m).
- The intake's pressure follows the compressor's, with tau the mass in the intake over m.
- Recirculated gas, and the burnt fuel in it, arrive with tau the mass in the EGR path over m. After a
  stretch of overrun, what returns is air.
- The walls are too cold in proportion to how far their heat flow is above its lagged value.

A cycle costs far more than a step of these states, and many cycles side by side cost little more than one.
So a stretch of time is solved by waveform relaxation: the states run through it with a guess of each
cycle's fuel and heat, all its cycles run at once and correct that guess, and this is repeated.
"""

import logging
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.engines.virtual.constants import Diesel
from kennfeld.engines.virtual.dynamics import Dynamics
from kennfeld.engines.virtual.equations import diesel
from kennfeld.engines.virtual.equations.air_path import air_path
from kennfeld.engines.virtual.equations.compiled import as_numbers, compile_for, from_numbers
from kennfeld.engines.virtual.equations.diesel import ManifoldStates
from kennfeld.engines.virtual.equations.four_stroke import SteadyState, firing_frequency, heat_released
from kennfeld.engines.virtual.equations.gas_exchange import GasState, cooled_in_port
from kennfeld.physics import AIR

logger = logging.getLogger(__name__)

_STRETCH = 128  # steps that are solved together
_SWEEPS = 6
_SETTLING_STRETCHES = 4
_WORK_COEFFICIENT = 0.65  # psi
_EXHAUST_FILLING_S = 0.08
_SHARE_TO_WORK = 0.43  # of the heat of a little more fuel
_SHARE_TO_EXHAUST = 0.36
_MIN_FUEL = 1e-8  # kg. The burn's equations need some fuel, so this much stands for none.
_MAX_WALL_OFFSET = 150.0  # K


class _Inertias(NamedTuple):
    """The constants of `Dynamics` in SI units, for one length of a step.

    Attributes:
        rotor_mass: J / (2 psi r²), in kg.
        wall_share: The share of its gap that the walls' lagged heat flow closes in a step.
    """

    step: Array
    rotor_mass: Array
    intake_volume: Array
    egr_volume: Array
    wall_share: Array
    wall_resistance: Array
    min_lambda: Array


class _State(NamedTuple):
    """What the engine remembers.

    Attributes:
        recirculated: The share of the intake's mass that is exhaust gas.
        burnt_fuel: The share of the intake's mass that is burnt fuel.
        wall_heat: The lagged heat flow into the walls, in W.
    """

    manifolds: ManifoldStates
    compressor_rise: Array
    recirculated: Array
    burnt_fuel: Array
    wall_heat: Array


class _Guess(NamedTuple):
    """For each step, what the states need to know of its cycle: in kg, J and W."""

    fuel: Array
    exhaust_heat: Array
    wall_heat: Array


class _Conditions(NamedTuple):
    """What a cycle runs in."""

    state: _State
    fuel: Array
    wall_temperature: Array


def run(constants: Diesel, dynamics: Dynamics, inputs: Floats, demand: Floats, step: float) -> SteadyState:
    """Each step's cycle as NumPy arrays, from steady running at the first.

    Args:
        inputs: What the actuators have reached, shape (inputs, steps) in the order of `DOMAINS`.
        demand: The torque that a controller holds by the fuel. NaN where the fuel is an input.
        step: In seconds.
    """
    count = len(demand)
    rows = np.pad(np.vstack([inputs, demand]), ((0, 0), (0, -count % _STRETCH)), mode="edge")
    numbers = as_numbers(constants)
    inertias = _inertias(dynamics, step)
    stretches = []
    with jax.enable_x64(True):
        solve_stretch = _compiled(constants.steps, len(numbers))
        state = _first_guess()
        without_wall_lag = inertias._replace(wall_share=np.float64(1))
        held = np.repeat(rows[:, :1], _STRETCH, axis=1)
        for _ in range(_SETTLING_STRETCHES):
            state, _ = solve_stretch(numbers, without_wall_lag, state, held)
        for first in range(0, count, _STRETCH):
            state, cycles = solve_stretch(numbers, inertias, state, rows[:, first : first + _STRETCH])
            stretches.append(cycles)
        joined: SteadyState = jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *stretches)
    return joined


def _inertias(dynamics: Dynamics, step: float) -> _Inertias:
    radius = dynamics.compressor_diameter_mm / 2000
    inertias = _Inertias(
        step=step,
        rotor_mass=dynamics.turbo_inertia_kg_m2 / (2 * _WORK_COEFFICIENT * radius**2),
        intake_volume=dynamics.intake_volume_l / 1000,
        egr_volume=dynamics.egr_volume_l / 1000,
        wall_share=-np.expm1(-step / dynamics.wall_time_constant_s),
        wall_resistance=dynamics.wall_resistance_k_kw / 1000,
        min_lambda=dynamics.min_lambda,
    )
    return _Inertias(*map(np.float64, inertias))


def _first_guess() -> _State:
    state = _State(
        manifolds=ManifoldStates(intake=GasState(1.2e5, 310.0), exhaust=GasState(1.3e5, 700.0)),
        compressor_rise=20.0,
        recirculated=0.0,
        burnt_fuel=0.0,
        wall_heat=0.0,
    )
    as_doubles: _State = jax.tree.map(np.float64, state)
    return as_doubles


@cache
def _compiled(steps: int, constant_count: int) -> Callable[..., Any]:
    logger.info("Compiling the equations of a diesel engine in time")
    rows = np.zeros((len(Diesel.DOMAINS) + 1, _STRETCH))
    examples = (np.zeros(constant_count), _inertias(Dynamics(), 1.0), _first_guess(), rows)
    return compile_for(partial(_solve_stretch, steps), *examples)


def _solve_stretch(
    steps: int, numbers: Array, inertias: _Inertias, start: _State, rows: Array
) -> tuple[_State, SteadyState]:
    """The state after a stretch, and its cycles."""
    engine = from_numbers(Diesel, steps, numbers)
    points = dict(zip(Diesel.DOMAINS, rows[:-1], strict=True))
    demand = rows[-1]
    holds_torque = ~jnp.isnan(demand)
    heating_value = heat_released(engine, 1.0, 0.0)
    torque_per_kg = _SHARE_TO_WORK * heating_value * engine.cylinders / (4 * jnp.pi)

    def sweep(guess: _Guess, _: None) -> tuple[_Guess, tuple[_State, SteadyState]]:
        advance = partial(_advance, engine, inertias)
        end, conditions = jax.lax.scan(advance, start, (points, guess, holds_torque))
        cycles, exhaust_heat = _run_cycles(engine, points, conditions)

        # A Newton step of the torque controller. A cycle that misfires has no torque to go by.
        missing_torque = jnp.nan_to_num(demand - cycles.readings["torque"])
        extra_fuel = missing_torque / torque_per_kg
        corrected = _Guess(
            fuel=conditions.fuel + extra_fuel,
            exhaust_heat=jnp.nan_to_num(exhaust_heat) + _SHARE_TO_EXHAUST * heating_value * extra_fuel,
            wall_heat=1000 * jnp.nan_to_num(cycles.readings["wall_heat"]),
        )
        return corrected, (end, cycles)

    given_fuel = diesel.injected_fuel(engine, points)
    fuel = jnp.where(holds_torque, 1.2 * demand / torque_per_kg, given_fuel)
    first = _Guess(
        fuel=fuel,
        exhaust_heat=_SHARE_TO_EXHAUST * heating_value * fuel,
        wall_heat=jnp.full_like(fuel, start.wall_heat),
    )
    _, results = jax.lax.scan(sweep, first, length=_SWEEPS)
    last: tuple[_State, SteadyState] = jax.tree.map(lambda stacked: stacked[-1], results)
    return last


def _advance(
    engine: Diesel, inertias: _Inertias, state: _State, row: tuple[Mapping[str, Array], _Guess, Array]
) -> tuple[_State, _Conditions]:
    """One step of the states, and the conditions of the cycle at its beginning."""
    point, guess, holds_torque = row
    wall_heat = state.wall_heat + inertias.wall_share * (guess.wall_heat - state.wall_heat)
    wall_offset = inertias.wall_resistance * (wall_heat - guess.wall_heat)
    wall_temperature = engine.walls.temperature_k + jnp.clip(wall_offset, -_MAX_WALL_OFFSET, _MAX_WALL_OFFSET)
    engine = _with_wall_temperature(engine, wall_temperature)

    trapped = diesel.fill(engine, point, state.manifolds)
    air = trapped.fresh * (1 - state.recirculated)
    smoke_limit = air / (inertias.min_lambda * engine.fuel.stoichiometric_ratio)
    fuel = jnp.where(holds_torque, jnp.minimum(guess.fuel, smoke_limit), guess.fuel)
    fuel = jnp.maximum(fuel, _MIN_FUEL)
    exhaust_heat = guess.exhaust_heat + _SHARE_TO_EXHAUST * heat_released(engine, fuel - guess.fuel, 0.0)
    all_fuel = fuel + trapped.fresh * state.burnt_fuel
    leaving = diesel.leaving_temperature(
        engine, state.manifolds, trapped, fuel=fuel, all_fuel=all_fuel, exhaust_heat=exhaust_heat
    )

    path = air_path(engine.turbocharger, point)
    frequency = firing_frequency(engine, point["speed"] / 60)
    flow = trapped.fresh * frequency
    turbine_inlet = cooled_in_port(engine, leaving, flow + fuel * frequency)
    balanced_rise, back_pressure = path.turbine(flow, fuel * frequency, turbine_inlet)

    def towards(value: Array, target: Array, time_constant: Array) -> Array:
        return value - jnp.expm1(-inertias.step / time_constant) * (target - value)

    intake = state.manifolds.intake
    volume_flow = flow * AIR.constant * intake.temperature / intake.pressure
    filling_time = inertias.intake_volume / volume_flow
    transport_time = inertias.egr_volume / volume_flow
    compressor_rise = towards(state.compressor_rise, balanced_rise, inertias.rotor_mass / flow)
    delivered = path.compressor(flow, compressor_rise)
    manifolds = ManifoldStates(
        intake=GasState(
            pressure=towards(intake.pressure, delivered.pressure, filling_time),
            temperature=towards(intake.temperature, delivered.temperature, filling_time),
        ),
        exhaust=GasState(
            pressure=towards(state.manifolds.exhaust.pressure, back_pressure, _EXHAUST_FILLING_S),
            temperature=leaving,
        ),
    )
    burnt_in_exhaust = all_fuel / (trapped.fresh + fuel)
    after = _State(
        manifolds=manifolds,
        compressor_rise=compressor_rise,
        recirculated=towards(state.recirculated, path.recirculated, transport_time),
        burnt_fuel=towards(state.burnt_fuel, path.recirculated * burnt_in_exhaust, transport_time),
        wall_heat=wall_heat,
    )
    return after, _Conditions(state=state, fuel=fuel, wall_temperature=wall_temperature)


def _run_cycles(
    engine: Diesel, points: Mapping[str, Array], conditions: _Conditions
) -> tuple[SteadyState, Array]:
    """All cycles of a stretch, and the heat that each leaves in the exhaust."""
    engine = _with_wall_temperature(engine, conditions.wall_temperature)
    state = conditions.state
    returned_air = jnp.maximum(state.recirculated - state.burnt_fuel, 1e-12)
    cycle = diesel.run_cycle(
        engine,
        points,
        state.manifolds,
        fuel=conditions.fuel,
        recirculated=state.recirculated,
        returned_fuel_ratio=state.burnt_fuel / returned_air,
    )
    found = diesel.outcome(engine, points, cycle, mismatch=jnp.zeros_like(conditions.fuel))

    # In overrun nothing burns, so nothing can burn badly.
    is_fired = conditions.fuel > _MIN_FUEL
    readings = dict(found.readings)
    for name in ("fuel", "fuel_flow", "nox", "soot"):
        readings[name] = jnp.where(is_fired, readings[name], 0.0)
    faults = jax.tree.map(lambda where: where & is_fired, found.faults)
    return found._replace(readings=readings, faults=faults, history=()), cycle.exhaust_heat


def _with_wall_temperature(engine: Diesel, temperature: Array) -> Diesel:
    return engine.model_copy(update={"walls": engine.walls.model_copy(update={"temperature_k": temperature})})
