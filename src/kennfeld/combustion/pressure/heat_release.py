"""The first law for one zone, on a grid of whole degrees. Arrays have one column a cycle.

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

_PASSES = 4
_PISTON_SPEED = 7.0  # m/s: the first guess, where the speed is not given
_WALL_TEMPERATURE = 450.0
_STOICHIOMETRIC, _HEAT_OF_AIR = 14.6, 2.93e6  # kg and J a kg of air, alike for all hydrocarbons
LAST_DEG, _DECAYS_DEG = 25, (5.0, 30.0)  # the stretch that sets the wall heat; the decay of what burns there
_TAIL_DOUBT = 0.01  # of the heat
# Ripple marks a real sensor, whose slow errors are far larger and would pass for wall heat.
_RIPPLE_WEIGHT = 6000
_WALL_DOUBT, _WALL_FACTORS = 0.4, (0.5, 1.8)
_FLOOR_DEG = 9  # the level before combustion is a mean over this, or noise would set it


class Release(NamedTuple):
    """Cumulative heat in J from the start of the grid; the share burnt; and each cycle's total."""

    apparent: Array
    burnt: Array
    heat: Array


class FirstLaw:
    """What all cycles share. It works in single precision, which is far finer than any sensor."""

    def __init__(self, cylinder: Cylinder, angle: Floats, settings: Analysis) -> None:
        self.cylinder, self.angle, self.settings = cylinder, angle, settings
        self.premixed = cylinder.compression_ratio < 13 if settings.premixed is None else settings.premixed
        self.index = settings.peg_index or (1.32 if self.premixed else 1.35)
        self.charge_temperature = settings.charge_temp_k or (410.0 if self.premixed else 360.0)
        self.speed = settings.speed_rpm / 60 if settings.speed_rpm else _PISTON_SPEED / 2 / cylinder.stroke
        volume = cylinder.volume(np.radians(angle))
        self.volume = volume.astype(np.float32)[:, None]
        self.squeeze = ((cylinder.volume(math.pi) / volume) ** self.index).astype(np.float32)[:, None]
        # Integrals and moving means are matrices: a product is several times faster than a cumulative sum.
        count = len(angle)
        steps = (np.eye(count) + np.eye(count, k=-1))[1:] / 2
        running = np.tri(count, count - 1, -1)
        self._work = (running @ (np.diff(volume)[:, None] * steps)).astype(np.float32)
        exposure = cylinder.wall_area(volume) / 360
        self._wall = (running @ steps * exposure).astype(np.float32)
        early = np.flatnonzero((angle >= -60) & (angle <= 40))
        self._first = int(early[0])
        self._level = ((abs(early[:, None] - np.arange(count)) <= _FLOOR_DEG // 2) / _FLOOR_DEG).astype("f4")

    def release(self, pressure: Array, ripple: Array) -> Release:
        """For absolute pressure in Pa, shape (angles, cycles), with noise of this variance at its end."""
        doubt = _RIPPLE_WEIGHT * ripple * self.volume[-1] ** 2
        cylinder, settings = self.cylinder, self.settings
        start = (pressure[:20] / self.squeeze[:20]).mean(axis=0)
        charge = start * float(cylinder.volume(math.pi) / self.charge_temperature)  # m R
        mass, work, energy = charge / AIR.constant, self._work @ pressure, pressure * self.volume
        rise = np.maximum(pressure - start * self.squeeze, 0) * (cylinder.displacement / charge)
        vapour = FUEL_VAPOUR.times(self.premixed / _STOICHIOMETRIC)
        change = PRODUCTS.times(1 + 1 / _STOICHIOMETRIC).plus(AIR.plus(vapour).times(-1))
        burnt, heat, speed = 0 * mass, 0 * mass, 0 * mass + self.speed
        for attempt in range(_PASSES):
            equivalence = np.clip(heat / (mass * _HEAT_OF_AIR), 0, 1)
            unburnt = AIR.plus(vapour.times(equivalence)).times(mass)
            gas = unburnt.plus(change.times(burnt * (equivalence * mass)))
            temperature = energy / gas.constant
            apparent = gas.energy(temperature) + work
            apparent -= apparent[0].copy()
            if not settings.wall_heat:
                burnt, heat = self._share(apparent, apparent[self._first :].max(axis=0))
                continue
            if attempt != 1:  # the first pass changes little that the wall heat depends on
                transfer = woschni(cylinder.bore, pressure, temperature, cylinder.piston_speed(speed), rise)
                wall = self._wall @ (transfer * (temperature - _WALL_TEMPERATURE)) / speed
            released = apparent + wall
            if not attempt:
                burnt, heat = self._share(released, released[-LAST_DEG // 2 :].mean(axis=0))
                continue
            extra, top = _ending(released[-LAST_DEG:], wall[-LAST_DEG:], _decay(burnt), heat, doubt)
            burnt, heat = self._share(released + extra * wall, top)
            if settings.speed_rpm is None:  # more wall heat than expected points to a lower speed
                speed = np.clip(speed / (1 + extra), self.speed / 5, self.speed * 2.5)
        return Release(apparent, burnt, heat)

    def _share(self, released: Array, top: Array) -> tuple[Array, Array]:
        levels = self._level @ released
        floor, lowest = levels.min(axis=0), self._first + levels.argmin(axis=0)
        heat = np.maximum(top - floor, 1e-6)
        begun = np.arange(len(released))[:, None] >= lowest
        return np.clip((released - floor) / heat, 0, 1.5) * begun, heat


def _decay(burnt: Array) -> Array:
    """The degrees in which the last of the burn falls by e: about those from 60 to 75% burnt."""
    later, earlier = (
        np.clip((end - burnt) / span, 0, 1).sum(axis=0) for end, span in ((0.9, 0.3), (0.65, 0.1))
    )
    return np.clip(later - earlier, *_DECAYS_DEG)


def _ending(released: Array, wall: Array, decay: Array, heat: Array, doubt: Array) -> tuple[Array, Array]:
    """The share of further wall heat, and the final level, with which the release ends in that decay.

    Both the wall heat and the size of the tail are drawn towards the usual as far as the trace is noisy:
    by its misfit, and by the variance `doubt`.
    """
    shapes = (
        np.stack([wall, np.exp(-np.arange(len(wall))[:, None] / decay)])
        * np.array([_WALL_DOUBT, 1])[:, None, None]
    )
    shapes[1] *= _TAIL_DOUBT * heat
    (loss, tail), rise = (
        shapes - shapes.mean(axis=1, keepdims=True),
        released - released.mean(axis=0, dtype=float),
    )

    fewest, most = ((factor - 1) / _WALL_DOUBT for factor in _WALL_FACTORS)

    def dot(one: Array, other: Array) -> Array:
        return np.sum(one * other, axis=0)

    def solve(noise: Array) -> tuple[Array, Array]:
        own, shared = dot(tail, tail) + noise, dot(loss, tail)
        more = (shared * dot(tail, rise) - own * dot(loss, rise)) / (
            own * (dot(loss, loss) + noise) - shared**2
        )
        more = np.clip(more, fewest, most)
        return more, -dot(tail, rise + more * loss) / own

    least = 1e-14 * (dot(loss, loss) + dot(tail, tail)) + 1e-30
    more, left = solve(least)
    misfit = rise + more * loss + left * tail
    more, left = solve(least + 4 * np.mean(misfit**2, axis=0) + doubt)
    top = (released + more * shapes[0] + left * shapes[1]).mean(axis=0)
    return (_WALL_DOUBT * more).astype(np.float32), top.astype(np.float32)


def burn_angle(angle: Floats, burnt: Array, share: float) -> Floats:
    """Where each cycle has burnt this share.

    Noise crosses a level many times. Early on the last crossing counts, and later their middle.
    """
    below = burnt < share
    last = len(angle) - 1 - below[::-1].argmax(axis=0) if share < 0.5 else below.sum(axis=0) - 1
    last, cycles = np.clip(last, 0, len(angle) - 2), np.arange(burnt.shape[1])
    before, after = burnt[last, cycles], burnt[last + 1, cycles]
    return np.asarray(angle[last] + np.clip((share - before) / np.maximum(after - before, 1e-9), 0, 1))
