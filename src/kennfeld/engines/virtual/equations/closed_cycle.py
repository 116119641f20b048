"""The closed cylinder: one zone, integrated over the crank angle θ.

With the burnt share x(θ) and the heat Q, the first law and the gas law give

    m cv dT/dθ = (Q - ΔU(T)) dx/dθ - p dV/dθ - h A (T - T_wall) / ω,    p V = m R T

ΔU is the internal energy of the burnt charge less that of the unburnt one, and h is Woschni's coefficient.
That needs Δp, the pressure above the motored one, which is integrated alongside:

    V dΔp/dθ = (gamma - 1) (Q - ΔU(T)) dx/dθ - gamma Δp dV/dθ

Arrays have one column for each operating point. The grid is tied to each point's own events (valves and
start of combustion), so results move smoothly with them instead of jumping from node to node.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.constants import Walls
from kennfeld.physics import Cylinder, Gas, Wiebe, woschni

_COMPRESSION_SPREAD = math.radians(35)  # steps shrink over about this angle before combustion starts
_PEAK_SHARPNESS = 64
_PEAK_SAMPLES = 6  # in each step
_BISECTIONS = 14


class Burn(NamedTuple):
    """Wiebe stages that start together, each with its share of the heat. The shortest comes first."""

    shares: tuple[Array, ...]
    stages: tuple[Wiebe, ...]

    @property
    def start(self) -> Array:
        """The start of combustion."""
        return self.stages[0].start

    def fraction(self, angle: Array) -> Array:
        """The share burnt by this angle."""
        return sum(
            share * stage.fraction(angle) for share, stage in zip(self.shares, self.stages, strict=True)
        )

    def rate(self, angle: Array) -> Array:
        """Its derivative in 1/rad."""
        return sum(share * stage.rate(angle) for share, stage in zip(self.shares, self.stages, strict=True))

    def angle(self, fraction: Array) -> Array:
        """The angle by which this share has burnt. It lies between those of the single stages."""
        by_stage = jnp.stack([stage.angle(fraction) for stage in self.stages])
        if len(self.stages) == 1:
            return by_stage[0]

        def bisect(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            is_early = self.fraction(middle) < fraction
            return jnp.where(is_early, middle, low), jnp.where(is_early, high, middle)

        low, high = lax.fori_loop(0, _BISECTIONS, bisect, (by_stage.min(axis=0), by_stage.max(axis=0)))
        middle = (low + high) / 2
        # One Newton step removes the staircase that bisection leaves.
        return middle + (fraction - self.fraction(middle)) / self.rate(middle)


class Charge(NamedTuple):
    """What the cylinder holds before and after combustion, its first pressure, and the heat released."""

    unburnt: Gas
    burnt: Gas
    pressure: Array
    heat: Array


class ClosedCycle(NamedTuple):
    """Histories of shape (nodes, points), and totals for one cylinder, in SI units.

    Attributes:
        slope: Derivative of the pressure in Pa/rad.
        fraction: The share that has burnt.
        imbalance: Heat released, less work, wall heat and the gain in internal energy; in J.
    """

    angle: Array
    pressure: Array
    slope: Array
    temperature: Array
    fraction: Array
    work: Array
    wall_heat: Array
    imbalance: Array

    def integral(self, values: Array) -> Array:
        """The integral of a history over crank angle."""
        return jnp.trapezoid(values, self.angle, axis=0)

    def peak_pressure(self) -> Array:
        """The greatest pressure, without the kink where one hump of the trace overtakes another.

        With `I(k)` the integral of `p ** k`, a bell of height `P` has `I(2k) / I(k) = P ** k / sqrt(2)`.
        """
        step = jnp.diff(self.angle, axis=0)
        scale = self.pressure.max(axis=0)

        # Hermite's cubic, at the middles of equal parts of each step.
        along = (jnp.arange(_PEAK_SAMPLES)[:, None, None] + 0.5) / _PEAK_SAMPLES
        rise = jnp.diff(self.pressure, axis=0)
        bend = (1 - along) * (step * self.slope[:-1] - rise) - along * (step * self.slope[1:] - rise)
        samples = self.pressure[:-1] + along * (rise + (1 - along) * bend)

        sharpened = (samples / scale) ** _PEAK_SHARPNESS
        single = jnp.sum(step * sharpened, axis=(0, 1))
        double = jnp.sum(step * sharpened**2, axis=(0, 1))
        return scale * (math.sqrt(2) * double / single) ** (1 / _PEAK_SHARPNESS)

    def accumulated(self, source: Array, decay: Array) -> Array:
        """The last value of `y`, from zero, where `dy/dangle = source - decay y`.

        Each step is solved exactly for constant coefficients, so it is stable at any decay.
        """
        step = jnp.diff(self.angle, axis=0)
        exponent = _midpoints(decay) * step + 1e-12
        gained = _midpoints(source) * step * -jnp.expm1(-exponent) / exponent
        surviving = jnp.exp(-exponent)

        def advance(y: Array, terms: tuple[Array, Array]) -> tuple[Array, None]:
            share, gain = terms
            return y * share + gain, None

        last, _ = lax.scan(advance, jnp.zeros_like(exponent[0]), (surviving, gained))
        return last


class _CylinderState(NamedTuple):
    """What is integrated, or its derivative. `pressure_rise` is the pressure above the motored one."""

    temperature: Array
    pressure_rise: Array
    work: Array
    wall_heat: Array

    def plus(self, slope: "_CylinderState", step: Array) -> "_CylinderState":
        return _CylinderState(*(value + step * change for value, change in zip(self, slope, strict=True)))


class _Prescribed(NamedTuple):
    """What depends on the crank angle alone."""

    volume: Array
    volume_slope: Array
    fraction: Array
    burn_rate: Array

    @classmethod
    def at(cls, cylinder: Cylinder, burn: Burn, angle: Array) -> "_Prescribed":
        return cls(
            volume=cylinder.volume(angle),
            volume_slope=cylinder.volume_slope(angle),
            fraction=burn.fraction(angle),
            burn_rate=burn.rate(angle),
        )

    def rows(self, rows: slice) -> "_Prescribed":
        return _Prescribed(*(values[rows] for values in self))


def closed_cycle(
    cylinder: Cylinder,
    walls: Walls,
    charge: Charge,
    burn: Burn,
    *,
    start: Array,
    end: Array,
    speed: Array,
    steps: int,
) -> ClosedCycle:
    """Integrate the first law from the angle `start` to `end` with classical Runge-Kutta steps."""
    angle = _grid(start, burn.stages[0], end, steps)
    gas_change = charge.burnt.plus(charge.unburnt.times(-1))
    piston_speed = cylinder.piston_speed(speed)
    wall_factor = walls.woschni_factor / (2 * math.pi * speed)
    kelvin_per_pascal = cylinder.displacement / charge.unburnt.constant

    def derivatives(state: _CylinderState, here: _Prescribed) -> _CylinderState:
        temperature = state.temperature
        rise = state.pressure_rise
        gas = charge.unburnt.plus(gas_change.times(here.fraction))
        pressure = gas.constant * temperature / here.volume
        capacity = gas.cv(temperature)
        transfer = woschni(cylinder.bore, pressure, temperature, piston_speed, kelvin_per_pascal * rise)
        wall_area = cylinder.wall_area(here.volume)
        wall_heat = wall_factor * transfer * wall_area * (temperature - walls.temperature_k)
        released = (charge.heat - gas_change.energy(temperature)) * here.burn_rate
        work = pressure * here.volume_slope
        gamma_less_one = gas.constant / capacity
        rise_slope = (
            gamma_less_one * released - (1 + gamma_less_one) * rise * here.volume_slope
        ) / here.volume
        return _CylinderState(
            temperature=(released - work - wall_heat) / capacity,
            pressure_rise=rise_slope,
            work=work,
            wall_heat=wall_heat,
        )

    def runge_kutta(
        state: _CylinderState, interval: tuple[Array, _Prescribed, _Prescribed, _Prescribed]
    ) -> tuple[_CylinderState, tuple[Array, Array, Array]]:
        """The next state. It records this temperature, and dT/dθ at both ends of the step."""
        step, before, middle, after = interval
        k1 = derivatives(state, before)
        k2 = derivatives(state.plus(k1, step / 2), middle)
        k3 = derivatives(state.plus(k2, step / 2), middle)
        k4 = derivatives(state.plus(k3, step), after)
        weighted_sum = k1.plus(k2, 2).plus(k3, 2).plus(k4, 1)
        return state.plus(weighted_sum, step / 6), (state.temperature, k1.temperature, k4.temperature)

    nodes = _Prescribed.at(cylinder, burn, angle)
    middles = _Prescribed.at(cylinder, burn, _midpoints(angle))
    first_temperature = charge.pressure * nodes.volume[0] / charge.unburnt.constant
    intervals = (jnp.diff(angle, axis=0), nodes.rows(slice(None, -1)), middles, nodes.rows(slice(1, None)))
    zero = jnp.zeros(len(first_temperature))
    first = _CylinderState(temperature=first_temperature, pressure_rise=zero, work=zero, wall_heat=zero)
    last, (temperatures, slopes_before, slopes_after) = lax.scan(runge_kutta, first, intervals)
    temperature = jnp.vstack([temperatures, last.temperature])
    temperature_slope = jnp.vstack([slopes_before, slopes_after[-1]])

    # The gas law, and its logarithmic derivative: dp / p = dT / T + d(m R) / (m R) - dV / V.
    gas_constant = charge.unburnt.constant + gas_change.constant * nodes.fraction
    pressure = gas_constant * temperature / nodes.volume
    slope = pressure * (
        temperature_slope / temperature
        + gas_change.constant * nodes.burn_rate / gas_constant
        - nodes.volume_slope / nodes.volume
    )

    last_gas = charge.unburnt.plus(gas_change.times(nodes.fraction[-1]))
    energy_gain = last_gas.energy(last.temperature) - charge.unburnt.energy(first_temperature)
    return ClosedCycle(
        angle=angle,
        pressure=pressure,
        slope=slope,
        temperature=temperature,
        fraction=nodes.fraction,
        work=last.work,
        wall_heat=last.wall_heat,
        imbalance=charge.heat * nodes.fraction[-1] - last.work - last.wall_heat - energy_gain,
    )


def _grid(start: Array, shortest: Wiebe, end: Array, steps: int) -> Array:
    """Nodes that spread out geometrically on both sides of the start of combustion."""

    def offsets(length: Array, scale: Array, count: int) -> Array:
        shares = jnp.arange(count + 1)[:, None] / count
        return scale * (jnp.exp(shares * jnp.log1p(length / scale)) - 1)

    compression_steps = steps // 4
    before = offsets(shortest.start - start, _COMPRESSION_SPREAD, compression_steps)
    after = offsets(end - shortest.start, shortest.duration, steps - compression_steps)
    return shortest.start + jnp.concatenate([-before[:0:-1], after])


def _midpoints(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2
