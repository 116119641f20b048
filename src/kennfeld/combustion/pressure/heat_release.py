"""The first law for one zone, on a grid of whole degrees. Arrays have one column a cycle.

The heat released up to an angle is `Q = U(T) - U(T_start) + integral of p dV + Q_wall`, with
`T = p V / (m R)`. Without the last term it is the apparent heat release.

With a fixed ratio of heat capacities and no wall heat, CA50 is wrong by up to several degrees. So the
gas follows its temperature and what has burnt, and Woschni's wall heat is scaled, cycle by cycle, until
the release dies away as such a burn does. Each needs the other's result, hence a few passes.
"""

import math
from typing import NamedTuple

import numpy as np

from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.core.arrays import Array, Floats
from kennfeld.physics import AIR, FUEL_VAPOUR, PRODUCTS, Cylinder, woschni

PASSES = 4
DEFAULT_PISTON_SPEED = 7.0  # m/s: the first guess, where the speed is not given
WALL_TEMPERATURE_K = 450.0
STOICHIOMETRIC_RATIO = 14.6
HEAT_PER_AIR = 2.93e6  # J a kg of air, alike for all hydrocarbons
LAST_DEG = 25  # the end of the closed part, which sets the wall heat
DECAY_RANGE_DEG = (5.0, 30.0)  # of what still burns there
TAIL_PRIOR_STD = 0.01  # of the heat
WALL_PRIOR_STD = 0.4  # of Woschni's wall heat
WALL_FACTOR_RANGE = (0.5, 1.8)
# Ripple marks a real sensor, whose slow errors are far larger and would pass for wall heat.
RIPPLE_WEIGHT = 6000
FIRST_DEG = 20  # the start of the closed part, which gives the level of the pressure
FLOOR_WINDOW_DEG = 9  # the level before combustion is a mean over this, or noise would set it


class Release(NamedTuple):
    """Cumulative heat in J from the start of the grid; the share burnt; and each cycle's total."""

    apparent: Array
    burnt: Array
    heat: Array


class FirstLaw:
    """What all cycles share. It works in single precision, which is far finer than any sensor.

    Attributes:
        polytrope: The pressure of polytropic compression over that at bottom dead centre, at each angle.
        speed: In revolutions a second.
    """

    def __init__(self, cylinder: Cylinder, angle: Floats, settings: Analysis) -> None:
        self.cylinder = cylinder
        self.angle = angle
        self.settings = settings
        self.premixed = cylinder.compression_ratio < 13 if settings.premixed is None else settings.premixed
        self.index = settings.peg_index or (1.32 if self.premixed else 1.35)
        self.charge_temperature = settings.charge_temp_k or (410.0 if self.premixed else 360.0)
        self.speed = (
            settings.speed_rpm / 60 if settings.speed_rpm else DEFAULT_PISTON_SPEED / 2 / cylinder.stroke
        )
        volume = cylinder.volume(np.radians(angle))
        self.volume = volume.astype(np.float32)[:, None]
        self.polytrope = ((cylinder.volume(math.pi) / volume) ** self.index).astype(np.float32)[:, None]
        # Integrals and moving means are matrices: a product is several times faster than a cumulative sum.
        count = len(angle)
        trapezoids = (np.eye(count) + np.eye(count, k=-1))[1:] / 2
        running_sum = np.tri(count, count - 1, -1)
        self._work = (running_sum @ (np.diff(volume)[:, None] * trapezoids)).astype(np.float32)
        exposure = cylinder.wall_area(volume) / 360
        self._wall = (running_sum @ trapezoids * exposure).astype(np.float32)
        early = np.flatnonzero((angle >= -60) & (angle <= 40))
        self._first = int(early[0])
        window = abs(early[:, None] - np.arange(count)) <= FLOOR_WINDOW_DEG // 2
        self._moving_mean = (window / FLOOR_WINDOW_DEG).astype(np.float32)

    def release(self, pressure: Array, ripple: Array) -> Release:
        """For absolute pressure in Pa, shape (angles, cycles), with noise of this variance at its end."""
        cylinder = self.cylinder
        sensor_variance = RIPPLE_WEIGHT * ripple * self.volume[-1] ** 2
        at_bottom = (pressure[:FIRST_DEG] / self.polytrope[:FIRST_DEG]).mean(axis=0)
        charge = at_bottom * float(cylinder.volume(math.pi) / self.charge_temperature)  # m R
        mass = charge / AIR.constant
        work = self._work @ pressure
        pv = pressure * self.volume
        # Woschni's combustion term, from the pressure above the motored one.
        rise = np.maximum(pressure - at_bottom * self.polytrope, 0) * (cylinder.displacement / charge)
        # For each kg of air: the vapour of a stoichiometric charge, and what burning it changes.
        vapour = FUEL_VAPOUR.times(1 / STOICHIOMETRIC_RATIO if self.premixed else 0.0)
        change = PRODUCTS.times(1 + 1 / STOICHIOMETRIC_RATIO).plus(AIR.plus(vapour).times(-1))

        burnt = 0 * mass
        heat = 0 * mass
        speed = 0 * mass + self.speed
        for iteration in range(PASSES):
            equivalence = np.clip(heat / (mass * HEAT_PER_AIR), 0, 1)
            unburnt = AIR.plus(vapour.times(equivalence)).times(mass)
            gas = unburnt.plus(change.times(burnt * (equivalence * mass)))
            temperature = pv / gas.constant
            apparent = gas.energy(temperature) + work
            apparent -= apparent[0].copy()
            if not self.settings.wall_heat:
                burnt, heat = self._burnt_share(apparent, apparent[self._first :].max(axis=0))
                continue
            if iteration != 1:  # the first pass changes little that the wall heat depends on
                transfer = woschni(cylinder.bore, pressure, temperature, cylinder.piston_speed(speed), rise)
                wall = self._wall @ (transfer * (temperature - WALL_TEMPERATURE_K)) / speed
            released = apparent + wall
            if iteration == 0:
                burnt, heat = self._burnt_share(released, released[-LAST_DEG // 2 :].mean(axis=0))
                continue
            extra, final = _fit_ending(
                released[-LAST_DEG:], wall[-LAST_DEG:], _decay(burnt), heat, sensor_variance
            )
            burnt, heat = self._burnt_share(released + extra * wall, final)
            if self.settings.speed_rpm is None:  # more wall heat than expected points to a lower speed
                speed = np.clip(speed / (1 + extra), self.speed / 5, self.speed * 2.5)
        return Release(apparent=apparent, burnt=burnt, heat=heat)

    def _burnt_share(self, released: Array, final: Array) -> tuple[Array, Array]:
        """The share burnt and the total heat, counted from the release's minimum to its `final` level."""
        smoothed = self._moving_mean @ released
        floor = smoothed.min(axis=0)
        lowest = self._first + smoothed.argmin(axis=0)
        heat = np.maximum(final - floor, 1e-6)
        burnt = np.clip((released - floor) / heat, 0, 1.5)
        burnt *= np.arange(len(released))[:, None] >= lowest  # nothing burns before the minimum
        return burnt, heat


def _decay(burnt: Array) -> Array:
    """The degrees in which the last of the burn falls by e: about those from 60 to 75% burnt."""

    def mean_crossing(end: float, span: float) -> Array:
        """The mean position at which the shares from `end - span` to `end` are reached."""
        return np.clip((end - burnt) / span, 0, 1).sum(axis=0)

    return np.clip(mean_crossing(0.9, 0.3) - mean_crossing(0.65, 0.1), *DECAY_RANGE_DEG)


def _fit_ending(
    released: Array, wall: Array, decay: Array, heat: Array, sensor_variance: Array
) -> tuple[Array, Array]:
    """The share of further wall heat, and the final level, with which the release ends in that decay.

    The release so far, plus the missing wall heat, plus what has yet to burn, must be a constant:

        released + a WALL_PRIOR_STD wall + b TAIL_PRIOR_STD heat exp(-angle / decay) = final

    Subtracting the means removes `final`. Then a and b, which have standard normal priors, are a ridge
    regression whose penalty is the noise variance: that of a first fit's misfit, plus the sensor's.
    """
    shapes = np.stack([wall, np.exp(-np.arange(len(wall))[:, None] / decay)])
    shapes = shapes * np.array([WALL_PRIOR_STD, 1])[:, None, None]
    shapes[1] *= TAIL_PRIOR_STD * heat
    loss, tail = shapes - shapes.mean(axis=1, keepdims=True)
    rise = released - released.mean(axis=0, dtype=float)
    min_a, max_a = ((factor - 1) / WALL_PRIOR_STD for factor in WALL_FACTOR_RANGE)

    def dot(one: Array, other: Array) -> Array:
        return np.sum(one * other, axis=0)

    def solve(penalty: Array) -> tuple[Array, Array]:
        """The normal equations by Cramer's rule; b follows a when that is clipped."""
        tail_tail = dot(tail, tail) + penalty
        loss_tail = dot(loss, tail)
        determinant = tail_tail * (dot(loss, loss) + penalty) - loss_tail**2
        a = (loss_tail * dot(tail, rise) - tail_tail * dot(loss, rise)) / determinant
        a = np.clip(a, min_a, max_a)
        return a, -dot(tail, rise + a * loss) / tail_tail

    min_penalty = 1e-14 * (dot(loss, loss) + dot(tail, tail)) + 1e-30
    a, b = solve(min_penalty)
    misfit = rise + a * loss + b * tail
    a, b = solve(min_penalty + 4 * np.mean(misfit**2, axis=0) + sensor_variance)
    final = (released + a * shapes[0] + b * shapes[1]).mean(axis=0)
    return (WALL_PRIOR_STD * a).astype(np.float32), final.astype(np.float32)


def burn_angle(angle: Floats, burnt: Array, share: float) -> Floats:
    """Where each cycle has burnt this share.

    Noise crosses a level many times. Early on the last crossing counts, and later their middle.
    """
    below = burnt < share
    if share < 0.5:
        from_end = below[::-1].argmax(axis=0)
        last = len(angle) - 1 - from_end
    else:
        last = below.sum(axis=0) - 1
    last = np.clip(last, 0, len(angle) - 2)
    cycles = np.arange(burnt.shape[1])
    before = burnt[last, cycles]
    after = burnt[last + 1, cycles]
    return np.asarray(angle[last] + np.clip((share - before) / np.maximum(after - before, 1e-9), 0, 1))
