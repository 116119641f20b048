"""The states ahead of and behind the flame, estimated from the single-zone cycle."""

import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.equations.four_stroke import Firing


def end_gas_temperature(firing: Firing) -> Array:
    """History of the charge that has not burnt yet, compressed without heat loss."""
    cycle = firing.cycle
    # The heat capacity is taken midway through the compression.
    index = 1 - 1 / firing.charge.unburnt.gamma(1.7 * cycle.temperature[0])
    return cycle.temperature[0] * jnp.exp(index * jnp.log(cycle.pressure / cycle.pressure[0]))


def flame_temperature(undissociated: Array) -> Array:
    """Temperature of burnt gas: above about 2200 K, dissociation takes up a third of any further heat."""
    excess = undissociated - 2200
    return undissociated - (excess + jnp.sqrt(excess**2 + 200**2)) / 6


def free_oxygen(equivalence: Array, temperature: Array, spread: Array = 0.0) -> Array:
    """Mole share of oxygen in burnt gas: the excess of a lean mixture, and what dissociation frees.

    Args:
        spread: Unevenness of the equivalence ratio, which leaves oxygen even in a rich mixture.
    """
    excess = 0.195 * (1 - equivalence)
    freed = 0.1 * spread + 0.004 * jnp.exp(22_000 * (1 / 2600 - 1 / temperature))
    return (excess + jnp.sqrt(excess**2 + 4 * freed**2 + 1e-12)) / 2
