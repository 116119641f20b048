"""Cylinder pressure on an even grid, from the nodes of the integration."""

import math
from collections.abc import Container
from typing import TYPE_CHECKING

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.physics import Cylinder

if TYPE_CHECKING:
    from kennfeld.engines.virtual.equations.four_stroke import Solution


def pressure_traces(
    cylinder: Cylinder, solution: "Solution", angle: Floats, *, skip: Container[int]
) -> Floats:
    """Pressure in Pa, shape (points, angles), at angles in rad; NaN for the points in `skip`."""
    from jax import tree
    from scipy.interpolate import CubicHermiteSpline

    traces = np.full((solution.history[0].shape[1], len(angle)), np.nan)
    for index, trace in enumerate(traces):
        if index in skip:
            continue
        history, exchange = tree.map(lambda a, at=index: a[..., at], (solution.history, solution.exchange))
        turned = np.where(angle < exchange.events.sealed, angle + 4 * math.pi, angle)
        closed = turned <= exchange.events.opened
        trace[closed] = CubicHermiteSpline(*history)(turned[closed])
        trace[~closed] = exchange.pressure(cylinder, turned[~closed])
    return traces
