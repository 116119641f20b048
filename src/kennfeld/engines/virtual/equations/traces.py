"""Cylinder pressure on an even grid, from the nodes of the integration."""

import math
from collections.abc import Container
from operator import itemgetter

import jax
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from kennfeld.core.arrays import Floats
from kennfeld.engines.virtual.equations.four_stroke import SteadyState
from kennfeld.physics import Cylinder


def pressure_traces(cylinder: Cylinder, state: SteadyState, angle: Floats, *, skip: Container[int]) -> Floats:
    """Pressure in Pa, shape (points, angles), at angles in rad; NaN for the points in `skip`."""
    count = state.history[0].shape[1]
    traces = np.full((count, len(angle)), np.nan)
    for index in range(count):
        if index in skip:
            continue
        history, exchange = jax.tree.map(itemgetter((..., index)), (state.history, state.exchange))
        # The simulated cycle begins when the cylinder seals, so earlier angles lie at its end.
        in_cycle = np.where(angle < exchange.events.sealed, angle + 4 * math.pi, angle)
        is_closed = in_cycle <= exchange.events.opened
        traces[index, is_closed] = CubicHermiteSpline(*history)(in_cycle[is_closed])
        traces[index, ~is_closed] = exchange.pressure(cylinder, in_cycle[~is_closed])
    return traces
