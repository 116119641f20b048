"""The closed cylinder: one zone, integrated over crank angle.

Arrays have one column an operating point. The grid is tied to each point's own events (valves and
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


class Burn(NamedTuple):
    """Wiebe stages that start together, each with its share of the heat. The shortest comes first."""

    shares: tuple[Array, ...]
    stages: tuple[Wiebe, ...]

    def fraction(self, angle: Array) -> Array:
        """The share burnt by this angle."""
        return sum(s * stage.fraction(angle) for s, stage in zip(self.shares, self.stages, strict=True))

    def rate(self, angle: Array) -> Array:
        """Its derivative in 1/rad."""
        return sum(s * stage.rate(angle) for s, stage in zip(self.shares, self.stages, strict=True))

    def angle(self, fraction: Array) -> Array:
        """The angle by which this share has burnt."""
        bounds = jnp.stack([stage.angle(fraction) for stage in self.stages])
        if len(self.stages) == 1:
            return bounds[0]

        def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (bracket[0] + bracket[1]) / 2
            early = self.fraction(middle) < fraction
            return jnp.where(early, middle, bracket[0]), jnp.where(early, bracket[1], middle)

        middle = sum(lax.fori_loop(0, 14, halve, (bounds.min(axis=0), bounds.max(axis=0)))) / 2
        # One Newton step removes the staircase that halving leaves.
        return middle + (fraction - self.fraction(middle)) / self.rate(middle)


class Charge(NamedTuple):
    """What the cylinder holds before and after combustion, its first pressure, and the heat released."""

    unburnt: Gas
    burnt: Gas
    pressure: Array
    heat: Array


class Cycle(NamedTuple):
    """Histories of shape (nodes, points), and totals for one cylinder.

    Attributes:
        slope: Derivative of the pressure in Pa/rad.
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
        step, scale = jnp.diff(self.angle, axis=0), self.pressure.max(axis=0)
        # Hermite's cubic, at the middle of each sixth of a step.
        along, rise = (jnp.arange(6)[:, None, None] + 0.5) / 6, jnp.diff(self.pressure, axis=0)
        bend = (1 - along) * (step * self.slope[:-1] - rise) - along * (step * self.slope[1:] - rise)
        sharpened = ((self.pressure[:-1] + along * (rise + (1 - along) * bend)) / scale) ** _PEAK_SHARPNESS
        first, second = (jnp.sum(step * sharpened**k, axis=(0, 1)) for k in (1, 2))
        return scale * (math.sqrt(2) * second / first) ** (1 / _PEAK_SHARPNESS)

    def accumulated(self, source: Array, decay: Array) -> Array:
        """The last value of `y`, from zero, where `dy/dangle = source - decay y`; stable at any decay."""
        step = jnp.diff(self.angle, axis=0)
        lost = _between(decay) * step + 1e-12
        gained = _between(source) * step * -jnp.expm1(-lost) / lost
        terms = (jnp.exp(-lost), gained)
        return lax.scan(lambda y, term: (y * term[0] + term[1], None), jnp.zeros_like(lost[0]), terms)[0]


class _State(NamedTuple):
    """What is integrated, or its derivative. `rise` is the pressure above the motored one."""

    temperature: Array
    rise: Array
    work: Array
    wall_heat: Array

    def moved(self, slope: "_State", step: Array) -> "_State":
        return _State(*(value + step * change for value, change in zip(self, slope, strict=True)))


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
) -> Cycle:
    """Integrate the first law from the angle `start` to `end` with classical Runge-Kutta steps."""
    angle = _grid(start, burn.stages[0], end, steps)
    change = charge.burnt.plus(charge.unburnt.times(-1))
    piston_speed = cylinder.piston_speed(speed)
    wall_factor = walls.woschni_factor / (2 * math.pi * speed)
    expansion = cylinder.displacement / charge.unburnt.constant

    def derivatives(state: _State, here: tuple[Array, ...]) -> _State:
        temperature, rise, _, _ = state
        volume, volume_slope, fraction, rate = here
        gas = charge.unburnt.plus(change.times(fraction))
        pressure, capacity = gas.constant * temperature / volume, gas.cv(temperature)
        transfer = woschni(cylinder.bore, pressure, temperature, piston_speed, expansion * rise)
        wall = wall_factor * transfer * cylinder.wall_area(volume) * (temperature - walls.temperature_k)
        released, work = (charge.heat - change.energy(temperature)) * rate, pressure * volume_slope
        stiffness = gas.constant / capacity
        rising = (stiffness * released - (1 + stiffness) * rise * volume_slope) / volume
        return _State((released - work - wall) / capacity, rising, work, wall)

    def advance(state: _State, interval: tuple[Array, ...]) -> tuple[_State, tuple[Array, ...]]:
        step, before, middle, after = interval
        first = derivatives(state, before)
        second = derivatives(state.moved(first, step / 2), middle)
        third = derivatives(state.moved(second, step / 2), middle)
        fourth = derivatives(state.moved(third, step), after)
        mean = first.moved(second, 2).moved(third, 2).moved(fourth, 1)
        return state.moved(mean, step / 6), (state.temperature, first.temperature, fourth.temperature)

    nodes, middles = (
        (cylinder.volume(at), cylinder.volume_slope(at), burn.fraction(at), burn.rate(at))
        for at in (angle, _between(angle))
    )
    volume, volume_slope, fraction, rate = nodes
    initial = charge.pressure * volume[0] / charge.unburnt.constant
    intervals = jnp.diff(angle, axis=0), [n[:-1] for n in nodes], middles, [n[1:] for n in nodes]
    last, history = lax.scan(advance, _State(initial, *jnp.zeros((3, len(initial)))), intervals)
    temperature = jnp.vstack([history[0], last.temperature])
    warming = jnp.vstack([history[1], history[2][-1]])

    constant = charge.unburnt.constant + change.constant * fraction
    pressure = constant * temperature / volume
    slope = pressure * (warming / temperature + change.constant * rate / constant - volume_slope / volume)
    final = charge.unburnt.plus(change.times(fraction[-1]))
    gain = final.energy(last.temperature) - charge.unburnt.energy(initial)
    imbalance = charge.heat * fraction[-1] - last.work - last.wall_heat - gain
    return Cycle(angle, pressure, slope, temperature, fraction, last.work, last.wall_heat, imbalance)


def _grid(start: Array, shortest: Wiebe, end: Array, steps: int) -> Array:
    """Nodes that spread out geometrically on both sides of the start of combustion."""

    def spread(length: Array, scale: Array, count: int) -> Array:
        shares = jnp.arange(count + 1)[:, None] / count
        return scale * (jnp.exp(shares * jnp.log1p(length / scale)) - 1)

    before = spread(shortest.start - start, _COMPRESSION_SPREAD, steps // 4)
    after = spread(end - shortest.start, shortest.duration, steps - steps // 4)
    return shortest.start + jnp.concatenate([-before[:0:-1], after])


def _between(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2
