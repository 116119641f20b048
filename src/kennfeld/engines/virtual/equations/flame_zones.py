"""The states ahead of and behind the flame, estimated from the single-zone cycle."""

import jax.numpy as jnp

from kennfeld.core.arrays import Array
from kennfeld.engines.virtual.equations.four_stroke import Firing


def end_gas_temperature(firing: Firing) -> Array:
    """History of the charge that has not burnt yet, compressed without heat loss."""
    cycle = firing.cycle
    # T / T0 = (p / p0)^((gamma - 1) / gamma). The heat capacity is taken midway through the compression.
    exponent = 1 - 1 / firing.charge.unburnt.gamma(1.7 * cycle.temperature[0])
    return cycle.temperature[0] * jnp.exp(exponent * jnp.log(cycle.pressure / cycle.pressure[0]))


def flame_temperature(undissociated: Array) -> Array:
    """Temperature of burnt gas: above about 2200 K, dissociation takes up a third of any further heat."""
    excess = undissociated - 2200
    # (x + sqrt(x² + 200²)) / 2 is max(x, 0) with its corner rounded.
    return undissociated - (excess + jnp.sqrt(excess**2 + 200**2)) / 6


def free_oxygen(equivalence: Array, temperature: Array, spread: Array = 0.0) -> Array:
    """Mole share of oxygen in burnt gas: the excess of a lean mixture, and what dissociation frees.

    Args:
        spread: Unevenness of the equivalence ratio, which leaves oxygen even in a rich mixture.
    """
    excess = 0.195 * (1 - equivalence)
    freed = 0.1 * spread + 0.004 * jnp.exp(22_000 * (1 / 2600 - 1 / temperature))
    # It tends to `excess` in a lean mixture and to zero in a rich one, and is `freed` in between.
    return (excess + jnp.sqrt(excess**2 + 4 * freed**2 + 1e-12)) / 2
