"""The limits that a plot can draw as level lines: those that compare a response with a constant."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import CYCLE_MEAN, Limit, parse_limits
from kennfeld.core.formulas.trees import Amount, Tree, evaluate, names_in
from kennfeld.core.units import convert


def limit_lines(limits: Sequence[str], outputs: Sequence[Channel]) -> dict[str, list[float]]:
    """For each response, the constants that the limits compare it with, in its own unit."""
    units = {channel.name: channel.unit for channel in outputs}
    lines: dict[str, list[float]] = {}
    for text in dict.fromkeys(limits):
        with suppress(InputError):  # its own section reports the mistake
            for limit in parse_limits(text, [CYCLE_MEAN]):
                for name, level in _level_lines(limit, units):
                    lines.setdefault(name, []).append(level)
    return lines


def _level_lines(limit: Limit, units: dict[str, str]) -> list[tuple[str, float]]:
    """The response and its level, if one side of the limit is a response and the other a constant.

    The limit holds where `lower - upper <= tolerance`. Only an equality has a tolerance.
    """
    difference = limit.excess.tree
    tolerance = 0.0
    if limit.tolerance is not None:
        match difference:
            case ("Sub", inner, float(tolerance)):
                difference = inner
            case _:
                return []
    match difference:
        case ("Sub", str(lower), upper) if lower in units and not names_in(upper):
            return [(lower, _constant(upper, units[lower]) + tolerance)]
        case ("Sub", lower, str(upper)) if upper in units and not names_in(lower):
            return [(upper, _constant(lower, units[upper]) - tolerance)]
    return []


def _constant(tree: Tree, unit: str) -> float:
    if isinstance(tree, Amount):
        return float(convert(np.array([tree.value]), tree.unit, unit)[0])
    return float(evaluate(tree, {}, np))
